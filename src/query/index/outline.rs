//! The first read of a capture.

use super::keys::{self, Chunk};
use super::{Writer, hash_of};
use crate::audit::Call;
use crate::codec::{self, Id, view, walk};
use crate::format::annotation::Annotation;
use crate::format::{Block, Cause, MetaKind};
use crate::query::info::{Info, Survey};
use crate::query::recordings::{self, Recording};
use crate::query::stream::{self, Item, Mark, Moment, Stream};
use crate::query::target::{Capabilities, Need, Needs};
use crate::query::{Flaw, Result};
use crate::schema::{COMMANDS, Field, Lifecycle, Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// About how much is read to reach any one block.
const CHUNK_SIZE: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub info: Info,
    pub(in crate::query) needs: Vec<Need>,
    /// Of the GPU that the program used.
    pub capabilities: Capabilities,
    /// Where the readable part ends.
    pub end: u64,
    pub flaw: Option<Flaw>,
}

/// A step in an object's life.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::query) enum Life {
    /// With its handle type.
    Created(Moment, u8),
    /// From the block with this index on.
    Named(u64, String),
    Destroyed(Moment),
}

/// The calls up to a submit or to the end of a frame, whichever comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    pub frame: u64,
    pub submit: u64,
    pub calls: u64,
    pub draws: u64,
    pub dispatches: u64,
    pub barriers: u64,
    pub uploaded_bytes: u64,
}

pub(in crate::query) fn scan(mut stream: Stream, writer: &mut Writer) -> Result<Summary> {
    let mut scan = Scan::new(writer, Survey::new(stream.header()));
    let mut chunk_end = 0;
    let (end, flaw) = loop {
        let offset = stream.offset();
        if let Some(mark) = stream.mark().filter(|_| offset >= chunk_end) {
            scan.start_chunk(mark);
            chunk_end = offset + CHUNK_SIZE;
        }
        match stream.next(|item| scan.block(item)) {
            Ok(Some(())) => {}
            Ok(None) => break (offset, None),
            Err(error) => break (offset, Some(Flaw::from_error(error)?)),
        }
    };
    scan.end_period();
    let (info, capabilities) = scan.survey.finish();
    Ok(Summary { info, needs: scan.needs.finish(), capabilities, end, flaw })
}

struct Scan<'a, 'w> {
    writer: &'a mut Writer<'w>,
    survey: Survey,
    needs: Needs,
    /// How many have been started, so that 0 below means none.
    chunks: Chunk,
    /// By command position: the count of chunks when it was last called.
    last_called: Vec<Chunk>,
    /// Likewise with the count of chunks when each was last used.
    recordings: FxHashMap<u64, (Chunk, Recording)>,
    labels_in_chunk: FxHashSet<String>,
    /// Objects such as queues, which are returned many times.
    retrieved: FxHashSet<Id>,
    /// Hashes of the names of live objects, as some programs set the same name in every frame.
    names: FxHashMap<Id, u64>,
    period: Period,
}

impl<'a, 'w> Scan<'a, 'w> {
    fn new(writer: &'a mut Writer<'w>, survey: Survey) -> Self {
        Self {
            writer,
            survey,
            needs: Needs::default(),
            chunks: 0,
            last_called: vec![0; COMMANDS.len()],
            recordings: FxHashMap::default(),
            labels_in_chunk: FxHashSet::default(),
            retrieved: FxHashSet::default(),
            names: FxHashMap::default(),
            period: Period::default(),
        }
    }

    fn start_chunk(&mut self, mark: Mark) {
        self.writer.push(keys::marks(), &mark);
        self.labels_in_chunk.clear();
        self.chunks += 1;
    }

    fn end_period(&mut self) {
        if self.period.calls > 0 || self.period.uploaded_bytes > 0 {
            self.writer.push(keys::periods(), &self.period);
        }
    }

    #[inline]
    fn block(&mut self, item: &Item) -> std::result::Result<(), Cause> {
        let (frame, submit) = (item.entry.frame, item.counts.submits);
        if (frame, submit) != (self.period.frame, self.period.submit) {
            self.end_period();
            self.period = Period { frame, submit, ..Period::default() };
        }
        match (&item.call, &item.annotation, item.entry.block) {
            (Some(call), ..) => {
                let is_decoded = stream::is_decoded(call, self.call(item, call))?;
                self.survey.info.undecoded_calls += u64::from(!is_decoded);
            }
            (_, Some(Annotation::Stack { id, frames }), _) => {
                frames.iter().for_each(|frame| self.writer.push(keys::stack(*id), frame));
            }
            (.., Block::Meta(meta)) if meta.kind == MetaKind::FILL_MEMORY => {
                let size = meta.fill_memory()?.data.size;
                self.period.uploaded_bytes = self.period.uploaded_bytes.saturating_add(size);
            }
            _ => {}
        }
        self.survey.block(item);
        Ok(())
    }

    #[inline]
    fn call(&mut self, item: &Item, call: &Call) -> codec::Result<()> {
        let (command, moment) = (call.command, item.moment(call));
        let last_called = &mut self.last_called[usize::from(command.position)];
        if std::mem::replace(last_called, self.chunks) != self.chunks {
            self.writer.push(keys::chunks_calling(command.position), &(self.chunks - 1));
        }
        let is = |prefix| u64::from(command.name.starts_with(prefix));
        self.period.calls += 1;
        self.period.draws += is("vkCmdDraw");
        self.period.dispatches += is("vkCmdDispatch") + is("vkCmdTraceRays");
        self.period.barriers += is("vkCmdPipelineBarrier") + is("vkCmdWaitEvents");
        match recordings::target(call) {
            Some(target) => self.recorded(target, call)?,
            None => self.objects(moment, call)?,
        }
        self.survey.call(moment, call)?;
        self.needs.call(moment, call)
    }

    #[inline]
    fn recorded(&mut self, target: u64, call: &Call) -> codec::Result<()> {
        let (last_used, recording) = self.recordings.entry(target).or_default();
        let mut known_labels = recording.labels.len();
        if std::mem::replace(last_used, self.chunks) != self.chunks {
            self.writer.push(keys::recordings(self.chunks - 1), &(target, recording.clone()));
            known_labels = 0;
        }
        recording.step(call)?;
        for label in recording.labels.iter().skip(known_labels) {
            if self.labels_in_chunk.insert(label.clone()) {
                self.writer.push(keys::labels(), &(self.chunks - 1, label.clone()));
            }
        }
        Ok(())
    }

    fn objects(&mut self, moment: Moment, call: &Call) -> codec::Result<()> {
        let command = call.command;
        match (command.op, command.lifecycle) {
            (Op::SetDebugUtilsObjectNameEXT, _) => {
                let set: view::SetDebugUtilsObjectNameEXT = view::decode(call.payload)?;
                set.name_info.inspect(|it| self.name(it.object_handle, it.object_name, moment));
            }
            (Op::DebugMarkerSetObjectNameEXT, _) => {
                let set: view::DebugMarkerSetObjectNameEXT = view::decode(call.payload)?;
                set.name_info.inspect(|it| self.name(it.object, it.object_name, moment));
            }
            (_, Lifecycle::Destroys(position)) => {
                let ended = &command.parameters[usize::from(position)];
                walk::handles(command, call.payload, |field, id| {
                    if std::ptr::eq(field, ended) {
                        self.writer.push(keys::life(id), &Life::Destroyed(moment));
                        self.recordings.remove(&id.0);
                        self.names.remove(&id);
                    }
                })?;
            }
            (_, lifecycle) => returned_objects(call, |field, id| {
                if let Type::Handle(ty) = field.ty
                    && (lifecycle == Lifecycle::Creates || self.retrieved.insert(id))
                {
                    self.writer.push(keys::life(id), &Life::Created(moment, ty.0));
                    self.writer.push(keys::objects(), &(id.0, ty.0));
                    self.survey.count_object(ty);
                }
            })?,
        }
        Ok(())
    }

    fn name(&mut self, id: Id, name: view::Text, moment: Moment) {
        let name = name.lossy().into_owned();
        let hash = hash_of(&name);
        if !id.is_null() && !name.is_empty() && self.names.insert(id, hash) != Some(hash) {
            self.writer.push(keys::named(&name), &id.0);
            self.writer.push(keys::names(), &name);
            self.writer.push(keys::life(id), &Life::Named(moment.index, name));
        }
    }
}

/// Calls `found` with each handle in a call's output parameters.
pub fn returned_objects(call: &Call, found: impl FnMut(&'static Field, Id)) -> codec::Result<()> {
    struct Outputs<F> {
        /// How many output fields are open.
        depth: u32,
        found: F,
    }

    impl<F: FnMut(&'static Field, Id)> walk::Visitor<'_> for Outputs<F> {
        fn wants(&self, ty: Type) -> bool {
            self.depth > 0 && matches!(ty, Type::Handle(_) | Type::Struct(_))
        }

        fn begin_field(&mut self, field: &'static Field) {
            self.depth += u32::from(field.output);
        }

        fn end_field(&mut self, field: &'static Field) {
            self.depth -= u32::from(field.output);
        }

        fn scalar(&mut self, field: &'static Field, bits: u64) {
            if bits != 0 {
                (self.found)(field, Id(bits));
            }
        }
    }

    if call.command.parameters.iter().any(|parameter| parameter.output) {
        walk::call(call.command, call.payload, &mut Outputs { depth: 0, found })?;
    }
    Ok(())
}
