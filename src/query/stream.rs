//! Reads blocks with what every query wants to know about them.

use super::Flaw;
use crate::audit::Call;
use crate::codec::{self, Id, walk};
use crate::finding::Position;
use crate::format::annotation::{Annotation, StackId};
use crate::format::{self, Block, CaptureReader, Cause, Cursor, Entry, Header, Inflater};
use crate::schema::{COMMANDS, Command, Op};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const PROGRESS_STEP: u64 = 4 << 20;
/// The most objects that a capture may have at once. Each costs the auditor memory.
pub const MAX_OBJECTS: usize = 1 << 22;

/// How far a long read has come, in bytes of the file.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub task: &'static str,
    pub done: u64,
    pub total: u64,
}

/// Called now and then during a long read, and with `done == total` after it.
pub type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;

/// A place from which a stream can resume.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Mark {
    pub cursor: Cursor,
    pub counts: Counts,
}

/// What has passed so far.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Counts {
    /// The application's own: not those of a snapshot, but those before it, if the file says.
    pub submits: u64,
    /// Every submit and present, as `gfxrecon-convert` counts them.
    pub queue_calls: u64,
    pub in_snapshot: bool,
}

/// A call, in the few bytes that the index spends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Moment {
    pub index: u64,
    pub frame: u64,
    pub submit: u64,
    /// A position in [`COMMANDS`].
    pub command: u16,
    pub stack: StackId,
}

impl Moment {
    pub fn command(self) -> &'static Command {
        &COMMANDS[usize::from(self.command) % COMMANDS.len()]
    }
}

pub(super) struct Item<'a> {
    pub entry: Entry<'a>,
    /// From before this block.
    pub counts: Counts,
    /// For a call that we know. Its ordinal is right only in a stream that never jumped.
    pub call: Option<Call<'a>>,
    /// One of ours, other than those that went into the calls.
    pub annotation: Option<Annotation>,
}

impl Item<'_> {
    /// Whether it is the last block of one of the application's frames.
    pub fn ends_frame(&self) -> bool {
        self.entry.ends_frame && !self.counts.in_snapshot
    }

    pub fn moment(&self, call: &Call) -> Moment {
        let Entry { index, frame, .. } = self.entry;
        let (command, stack) = (call.command.position, call.stack);
        Moment { index, frame, submit: self.counts.submits, command, stack }
    }
}

pub(super) fn is_submit(command: &Command) -> bool {
    matches!(command.op, Op::QueueSubmit | Op::QueueSubmit2)
}

pub(super) fn is_queue_call(command: &Command) -> bool {
    is_submit(command) || command.op == Op::QueuePresentKHR
}

/// A call's `VkResult`, which ends its payload.
pub(super) fn result_of(call: &Call) -> Option<i32> {
    let last = call.payload.last_chunk().filter(|_| call.command.returns_vk_result());
    last.copied().map(i32::from_le_bytes)
}

/// Whether a call could be decoded. A struct from a later Vulkan spoils only its call; anything
/// else means that the file is damaged.
pub(super) fn is_decoded(call: &Call, outcome: codec::Result<()>) -> Result<bool, Cause> {
    match outcome {
        Ok(()) => Ok(true),
        Err(codec::Error::UnknownStruct(_)) => Ok(false),
        Err(error) => Err(Cause::Payload(format!("{}: {error}", call.command.name))),
    }
}

/// Refuses a single call that makes too many objects, before anything is spent on them.
#[cold]
fn check_object_count(command: &'static Command, payload: &[u8]) -> Result<(), Cause> {
    let mut count = 0;
    let _ = walk::handles(command, payload, |field, _| count += usize::from(field.output));
    if count > MAX_OBJECTS { Err(Cause::TooManyObjects(MAX_OBJECTS)) } else { Ok(()) }
}

pub(super) struct Stream {
    path: PathBuf,
    reader: CaptureReader,
    inflater: Inflater,
    counts: Counts,
    calls_by_thread: FxHashMap<u32, u64>,
    /// Of the call blocks that come next.
    stacks: std::vec::IntoIter<StackId>,
    progress: Option<(OnProgress, Progress)>,
}

impl Stream {
    pub fn open(path: &Path) -> Result<Self, format::Error> {
        Ok(Self {
            path: path.into(),
            reader: CaptureReader::open(path)?.without_bulk_data(),
            inflater: Inflater::default(),
            counts: Counts::default(),
            calls_by_thread: FxHashMap::default(),
            stacks: Default::default(),
            progress: None,
        })
    }

    pub fn report_progress(&mut self, listener: OnProgress, task: &'static str, total: u64) {
        self.progress = Some((listener, Progress { task, done: 0, total }));
    }

    pub fn header(&self) -> Header {
        self.reader.header()
    }

    pub fn offset(&self) -> u64 {
        self.reader.cursor().offset
    }

    /// `None` among calls whose stacks were listed earlier.
    pub fn mark(&self) -> Option<Mark> {
        (self.stacks.len() == 0).then(|| Mark { cursor: self.reader.cursor(), counts: self.counts })
    }

    pub fn jump(&mut self, mark: Mark) -> Result<(), format::Error> {
        if self.offset() != mark.cursor.offset {
            (self.counts, self.stacks) = (mark.counts, Default::default());
            self.reader.seek(mark.cursor)?;
        }
        Ok(())
    }

    /// Hands the next block to `visit`, whose error counts as damage in that block.
    #[inline]
    pub fn next<T>(
        &mut self,
        visit: impl FnOnce(&Item) -> Result<T, Cause>,
    ) -> Result<Option<T>, format::Error> {
        let Some(entry) = self.reader.next_block()? else { return Ok(None) };
        let offset = entry.offset;
        let damage = |cause| format::Error { path: self.path.clone(), offset: Some(offset), cause };
        let mut item = Item { entry, counts: self.counts, call: None, annotation: None };
        match entry.block {
            Block::Call { thread, payload, .. } => {
                let count = self.calls_by_thread.entry(thread as u32).or_default();
                let position = Position { thread: thread as u32, ordinal: *count };
                *count = count.wrapping_add(1);
                let stack = self.stacks.next().unwrap_or_default();
                if let Some(command) = entry.command {
                    let payload = self.inflater.bytes(payload).map_err(damage)?;
                    if payload.len() > MAX_OBJECTS * size_of::<Id>() {
                        check_object_count(command, payload).map_err(damage)?;
                    }
                    let (frame, index) = (entry.frame, Some(entry.index));
                    item.call = Some(Call { command, payload, position, frame, index, stack });
                    let is_counted = is_submit(command) && !self.counts.in_snapshot;
                    self.counts.submits = self.counts.submits.saturating_add(is_counted.into());
                    self.counts.queue_calls += u64::from(is_queue_call(command));
                }
            }
            Block::Annotation { label, data, .. } => match Annotation::parse(label, data) {
                Some(Annotation::Calls(stacks)) => self.stacks = stacks.into_iter(),
                Some(Annotation::Resumed(next)) => {
                    self.calls_by_thread.insert(next.thread, next.ordinal);
                }
                annotation => {
                    if let Some(Annotation::Trimmed { submit, .. }) = annotation {
                        self.counts.submits = submit;
                    }
                    item.annotation = annotation;
                }
            },
            Block::State(marker) => self.counts.in_snapshot = !marker.is_end,
            _ => {}
        }
        if let Some((listener, progress)) = &mut self.progress
            && (progress.done + PROGRESS_STEP..progress.total).contains(&offset)
        {
            progress.done = offset;
            listener(*progress);
        }
        visit(&item).map(Some).map_err(damage)
    }

    /// Reads to the end, or to the flaw that it returns.
    pub fn drain(
        &mut self,
        mut visit: impl FnMut(&Item) -> Result<(), Cause>,
    ) -> Result<Option<Flaw>, format::Error> {
        loop {
            match self.next(&mut visit) {
                Ok(Some(())) => {}
                Ok(None) => return Ok(None),
                Err(error) => return Flaw::from_error(error).map(Some),
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some((listener, progress)) = self.progress.take().filter(|it| it.1.done > 0) {
            listener(Progress { done: progress.total, ..progress });
        }
    }
}
