//! A capture as the JSON lines that `gfxrecon-convert --format jsonl` writes.

mod meta;

pub(super) use meta::c_string;

use super::json::{Dialect, JsonWriter};
use super::recordings::Recording;
use super::stream::{self, Item};
use super::{Capture, Error, Names, Result, Slice, Symbolizer};
use crate::audit::Call;
use crate::format::{Block, Cause, Marker};
use serde_json::json;
use std::collections::BTreeMap;
use std::io::Write;
use std::ops::ControlFlow;

/// How much output is gathered before it is written.
const BATCH_SIZE: usize = 128 << 10;

/// What to convert.
#[derive(Clone, Debug, Default)]
pub struct Conversion {
    pub slice: Slice,
    /// Adds `names` to each call that has objects with debug names: an object from id to name.
    pub names: bool,
}

impl Capture {
    /// Writes a header line, then a line for each block.
    pub fn convert(&self, conversion: &Conversion, out: &mut dyn Write) -> Result<()> {
        self.check(&conversion.slice)?;
        let mut converter = Converter::new(self, conversion);
        converter.writer.value(&json!({"header": {
            "source-path": self.path().to_string_lossy(),
            "vkwitness-version": env!("CARGO_PKG_VERSION"),
        }}));
        converter.writer.raw("\n");
        let failure =
            self.read("converting", self.chunks_of(&conversion.slice), |item, recording| {
                converter.line(item, recording)?;
                let batch = &mut converter.writer.out;
                if batch.len() >= BATCH_SIZE {
                    if let Err(error) = out.write_all(batch) {
                        return Ok(ControlFlow::Break(error));
                    }
                    batch.clear();
                }
                Ok(ControlFlow::Continue(()))
            })?;
        failure.map_or_else(|| out.write_all(&converter.writer.out), Err).map_err(Error::Output)
    }

    /// Hands `visit` the index and line of each block from index `from` on, until it breaks.
    pub fn convert_each(
        &self,
        conversion: &Conversion,
        from: u64,
        mut visit: impl FnMut(u64, serde_json::Value) -> ControlFlow<()>,
    ) -> Result<()> {
        self.check(&conversion.slice)?;
        let (mut converter, first) = (Converter::new(self, conversion), self.chunk_of(from));
        let chunks = self.chunks_of(&conversion.slice).filter(|chunk| *chunk >= first);
        self.read("converting", chunks, |item, recording| {
            if item.entry.index >= from {
                converter.line(item, recording)?;
            }
            Ok(match converter.writer.out.is_empty() {
                true => ControlFlow::Continue(()),
                false => visit(item.entry.index, converter.writer.take_value()),
            })
        })
        .map(drop)
    }
}

struct Converter<'a> {
    writer: JsonWriter,
    slice: &'a Slice,
    names: Option<Names<'a>>,
}

impl<'a> Converter<'a> {
    fn new(capture: &'a Capture, conversion: &'a Conversion) -> Self {
        let names = conversion.names.then(|| capture.names(Symbolizer::default()));
        Self { writer: JsonWriter::new(Dialect::Peer), slice: &conversion.slice, names }
    }

    /// Appends nothing for a block outside the slice, or one that has no line.
    #[inline]
    fn line(
        &mut self,
        item: &Item,
        recording: Option<&Recording>,
    ) -> std::result::Result<(), Cause> {
        if !self.slice.contains(item.entry.frame, item.counts.submits) {
            return Ok(());
        }
        if let Some(call) = &item.call {
            return self.call(item, call, recording);
        }
        let marker = |marker: Marker| {
            let kind = if marker.is_end { "EndMarker" } else { "BeginMarker" };
            json!({"marker_type": kind, "frame_number": marker.frame})
        };
        let (key, value) = match item.entry.block {
            Block::Meta(block) => match meta::describe(block) {
                Some(value) => ("meta", value),
                None => return Ok(()),
            },
            Block::Annotation { kind, label, data } => {
                let kinds = ["kUnknown", "kText", "kJson", "kXml"];
                let [label, data] = [label, data].map(String::from_utf8_lossy);
                let kind = kinds.get(kind as usize).unwrap_or(&kinds[0]);
                ("annotation", json!({"type": kind, "label": label, "data": data}))
            }
            Block::Frame(frame) if frame.is_end => ("frame", marker(frame)),
            Block::State(state) => ("state", marker(state)),
            _ => return Ok(()),
        };
        let has_index = !matches!(item.entry.block, Block::Frame(_) | Block::State(_));
        let index =
            if has_index { format!("\"index\":{},", item.entry.index) } else { String::new() };
        self.writer.raw(&format!("{{{index}\"{key}\":{value}}}\n"));
        Ok(())
    }

    #[inline]
    fn call(
        &mut self,
        item: &Item,
        call: &Call,
        recording: Option<&Recording>,
    ) -> std::result::Result<(), Cause> {
        let (writer, command) = (&mut self.writer, call.command);
        let start = writer.out.len();
        writer.raw("{\"index\":");
        writer.integer(item.entry.index);
        writer.raw(",\"function\":{\"name\":\"");
        writer.raw(command.name);
        writer.raw("\",\"thread\":");
        writer.integer(call.position.thread);
        if command.name.starts_with("vkCmd") {
            writer.raw(",\"cmd_index\":");
            writer.integer(recording.map_or(0, |recording| recording.commands));
        } else if stream::is_queue_call(command) {
            writer.raw(",\"sub_index\":");
            writer.integer(item.counts.queue_calls + 1);
        }
        writer.raw(",\"args\":");
        if let Err(error) = writer.arguments(call.command, call.payload) {
            writer.out.truncate(start);
            return stream::is_decoded(call, Err(error)).map(drop);
        }
        if command.result.is_some() {
            writer.raw(",\"return\":");
            writer.return_value(call);
        }
        writer.raw("}");
        if let Some(names) = &mut self.names {
            let named = writer
                .handles
                .iter()
                .filter_map(|(_, id)| Some((id.0, names.at(*id, item.entry.index).name?)));
            let named: BTreeMap<_, _> = named.collect();
            if !named.is_empty() {
                writer.raw(",\"names\":");
                writer.value(&named);
            }
        }
        writer.raw("}\n");
        Ok(())
    }
}
