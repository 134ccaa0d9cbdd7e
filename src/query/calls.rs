//! Calls chosen by frame, name, object and label.

use super::index::keys::{self, Chunk};
use super::json::{Dialect, JsonWriter};
use super::registry::enum_name;
use super::stream;
use super::{Capture, Names, Result, Site, Slice};
use crate::codec::{Id, walk};
use crate::finding::ObjectRef;
use crate::schema::{COMMANDS, EnumId};
use serde::Serialize;
use serde_json::value::RawValue;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use wildmatch::WildMatch;

/// Which calls to list. An empty part lets everything through.
#[derive(Clone, Debug, Default)]
pub struct CallFilter {
    pub slice: Slice,
    /// Commands, with `*` and `?` as wildcards.
    pub names: Vec<String>,
    /// An id or debug name that must be among the arguments.
    pub object: Option<String>,
    /// A debug label that must be open, with wildcards.
    pub label: Option<String>,
    /// The least index.
    pub from: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallRecord {
    #[serde(flatten)]
    pub site: Site,
    pub thread: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// Outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// The arguments that have debug names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ObjectRef>,
    /// Handles are ids, and flags are named.
    pub args: Box<RawValue>,
}

impl Capture {
    /// Hands `visit` each call that matches, in order, until it breaks.
    pub fn calls(
        &self,
        filter: &CallFilter,
        names: &mut Names,
        mut visit: impl FnMut(CallRecord) -> ControlFlow<()>,
    ) -> Result<()> {
        self.check(&filter.slice)?;
        let commands = self.commands_matching(&filter.names)?;
        let objects = filter.object.as_deref().map(|object| self.find(object)).transpose()?;
        let label = filter.label.as_deref().map(WildMatch::new_case_insensitive);
        let mut chunks: Vec<Chunk> = self.chunks_of(&filter.slice).collect();
        let first = self.chunk_of(filter.from);
        chunks.retain(|chunk| *chunk >= first);
        let mut narrow = |holders: BTreeSet<Chunk>| chunks.retain(|chunk| holders.contains(chunk));
        if let Some(commands) = &commands {
            narrow(
                commands
                    .iter()
                    .flat_map(|it| self.outline.list(keys::chunks_calling(*it)))
                    .collect(),
            );
        }
        if let Some(label) = &label {
            narrow(self.chunks_with_label(label)?);
        }
        // Building this part of the index reads the whole file, so a slice is searched without it.
        if let Some(objects) = objects.as_ref().filter(|_| filter.slice == Slice::All) {
            narrow(self.chunks_naming(objects)?);
        }
        let mut writer = JsonWriter::new(Dialect::Readable);
        self.read("searching", chunks, |item, recording| {
            let labels = recording.map_or(&[][..], |recording| &recording.labels);
            let Some(call) = item.call.as_ref().filter(|call| {
                item.entry.index >= filter.from
                    && filter.slice.contains(call.frame, item.counts.submits)
                    && commands.as_ref().is_none_or(|it| it.contains(&call.command.position))
                    && label.as_ref().is_none_or(|it| labels.iter().any(|open| it.matches(open)))
            }) else {
                return Ok(ControlFlow::Continue(()));
            };
            let mut has_object = objects.is_none();
            if let Some(objects) = &objects {
                let found = |_, id| has_object |= objects.binary_search(&id).is_ok();
                stream::is_decoded(call, walk::handles(call.command, call.payload, found))?;
            }
            if !has_object
                || !stream::is_decoded(call, writer.arguments(call.command, call.payload))?
            {
                return Ok(ControlFlow::Continue(()));
            }
            let ids: BTreeSet<Id> = writer.handles.iter().map(|handle| handle.1).collect();
            let objects = ids.into_iter().map(|id| names.at(id, item.entry.index));
            Ok(visit(CallRecord {
                objects: objects.filter(|object| object.name.is_some()).collect(),
                site: names.site(item.moment(call)),
                thread: call.position.thread,
                result: stream::result_of(call).map(|code| enum_name(EnumId::RESULT, code as u32)),
                labels: labels.to_vec(),
                args: writer.take_raw(),
            }))
        })
        .map(drop)
    }

    /// By position; `None` for all.
    fn commands_matching(&self, patterns: &[String]) -> Result<Option<BTreeSet<u16>>> {
        let mut positions = BTreeSet::new();
        for text in patterns {
            let pattern = WildMatch::new_case_insensitive(text);
            let named = COMMANDS.iter().filter(|command| pattern.matches(command.name));
            let ops: BTreeSet<_> = named.map(|command| command.op).collect();
            if ops.is_empty() {
                return Err(self.lacks(format!(
                    "no Vulkan command matches '{text}'; try a pattern such as '*Barrier*'"
                )));
            }
            // A command's other names are meant too.
            positions
                .extend(COMMANDS.iter().filter(|it| ops.contains(&it.op)).map(|it| it.position));
        }
        Ok((!patterns.is_empty()).then_some(positions))
    }

    fn chunks_with_label(&self, pattern: &WildMatch) -> Result<BTreeSet<Chunk>> {
        let labels = || self.outline.list(keys::labels());
        let chunks: BTreeSet<_> =
            labels().filter(|it| pattern.matches(&it.1)).map(|it| it.0).collect();
        if chunks.is_empty() {
            let offer = super::objects::closest(&pattern.to_string(), labels().map(|it| it.1));
            let offer =
                offer.map_or("the capture has none".into(), |it| format!("the closest are {it}"));
            return Err(self.lacks(format!("no debug label matches '{pattern}'; {offer}")));
        }
        Ok(chunks)
    }
}
