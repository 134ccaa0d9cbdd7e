//! What a log holds: records, each a kind, a call stack, a size and that many bytes.
//!
//! | Log | Records | Its word |
//! |---|---|---|
//! | a call on an object | the call | a resource's handle; a semaphore's or event's known value |
//! | a command buffer | `vkBeginCommandBuffer`, then commands and marks | its slot for marks, from 1 |
//! | a submit | the call, then perhaps the labels open on its queue | 1 once seen to finish |
//! | a note | the note | |

use super::arena::Log;
use super::dump::{Binding, Blob, Device, Fault, Program};
use crate::codec::Reader;
use crate::format::annotation::{Annotation, StackId};
use crate::schema::{self, Command};
use serde::{Deserialize, Serialize};

pub use super::arena::Copied;

/// Any other kind is a command's wire id.
const NOTE: u32 = 0;
const MARK: u32 = 1;

/// What no call says.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Program(Program),
    Device(Device),
    Stack(Annotation),
    Blob(Blob),
    Binding(Binding),
    Fault(Fault),
    Labels(Vec<String>),
}

#[derive(Clone, Debug)]
pub enum Record<'a> {
    Call {
        command: &'static Command,
        payload: &'a [u8],
        stack: StackId,
    },
    /// The GPU writes the next number here; a command buffer's marks count from 1.
    Mark,
    Note(Box<Note>),
}

#[inline(always)]
fn header(kind: u32, stack: StackId, bytes: &[u8]) -> [u8; 12] {
    let words = [kind, stack.0, bytes.len() as u32].map(u32::to_le_bytes);
    std::array::from_fn(|at| words[at / 4][at % 4])
}

fn write(log: &Log, kind: u32, bytes: &[u8]) {
    log.append(header(kind, StackId::default(), bytes), bytes);
}

#[inline(always)]
pub(super) fn call_header(command: &Command, payload: &[u8], stack: StackId) -> [u8; 12] {
    header(command.wire_id, stack, payload)
}

#[inline(always)]
pub(super) fn write_call(log: &Log, command: &Command, payload: &[u8], stack: StackId) {
    log.append(call_header(command, payload, stack), payload);
}

pub(super) fn write_mark(log: &Log) {
    write(log, MARK, &[]);
}

pub(super) fn write_note(log: &Log, note: &Note) {
    write(log, NOTE, &serde_json::to_vec(note).unwrap_or_default());
}

impl Copied {
    /// Its whole records, without those that this release does not know.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut reader = Reader::new(&self.bytes);
        let framed = std::iter::from_fn(move || {
            let (kind, stack) = (reader.read::<u32>().ok()?, StackId(reader.read().ok()?));
            let size = reader.read::<u32>().ok()?;
            Some((kind, stack, reader.take(size as usize).ok()?))
        });
        framed.filter_map(|(kind, stack, payload)| match kind {
            NOTE => serde_json::from_slice(payload).ok().map(Record::Note),
            MARK => Some(Record::Mark),
            _ => Some(Record::Call { command: schema::command_by_wire_id(kind)?, payload, stack }),
        })
    }

    /// The note that it starts with.
    pub fn note(&self) -> Option<Note> {
        let Record::Note(note) = self.records().next()? else { return None };
        Some(*note)
    }

    /// The call that it starts with.
    pub fn call(&self) -> Option<(&'static Command, &[u8], StackId)> {
        self.records().next()?.call()
    }
}

impl<'a> Record<'a> {
    pub fn call(self) -> Option<(&'static Command, &'a [u8], StackId)> {
        let Self::Call { command, payload, stack } = self else { return None };
        Some((command, payload, stack))
    }
}
