//! What is kept about a capture, so that only the first question reads all of it.
//!
//! The [`outline`] is made on opening. It cuts the file into *chunks*, from which reading can
//! resume, and lists objects and their names. Findings and histories take the auditor, and get
//! tables of their own when they are first asked for.

mod cache;
pub mod outline;
mod table;

pub use cache::{Cache, hash_of};
pub use table::{Table, Writer};

/// Every list in the index.
pub(super) mod keys {
    use super::hash_of;
    use super::outline::{Life, Period};
    use super::table::Key;
    use crate::codec::Id;
    use crate::finding::Frame;
    use crate::format::annotation::StackId;
    use crate::query::history::Entry;
    use crate::query::recordings::Recording;
    use crate::query::stream::Mark;

    /// A chunk's number.
    pub type Chunk = u32;

    /// Where each chunk starts.
    pub fn marks() -> Key<Mark> {
        Key::new(0, 0)
    }

    /// The command buffers and queues that a chunk uses, as they are at its start.
    pub fn recordings(chunk: Chunk) -> Key<(u64, Recording)> {
        Key::new(1, chunk.into())
    }

    /// The chunks that hold a command, by its position.
    pub fn chunks_calling(command: u16) -> Key<Chunk> {
        Key::new(2, command.into())
    }

    /// Each debug label, once for every chunk in which it is open.
    pub fn labels() -> Key<(Chunk, String)> {
        Key::new(3, 0)
    }

    /// Every object's id and handle type, in the order of creation.
    pub fn objects() -> Key<(u64, u8)> {
        Key::new(4, 0)
    }

    pub fn life(object: Id) -> Key<Life> {
        Key::new(5, object.0)
    }

    /// The objects that ever had this name, or one with the same hash.
    pub fn named(name: &str) -> Key<u64> {
        Key::new(6, hash_of(name))
    }

    /// Every debug name, with repeats.
    pub fn names() -> Key<String> {
        Key::new(7, 0)
    }

    pub fn stack(id: StackId) -> Key<Frame> {
        Key::new(8, id.0.into())
    }

    pub fn periods() -> Key<Period> {
        Key::new(9, 0)
    }

    pub fn events(object: Id) -> Key<Entry> {
        Key::new(11, object.0)
    }

    /// The frames and submits in which the auditor's finding with this number occurs.
    pub fn occurrences(finding: usize) -> Key<(u64, u64)> {
        Key::new(12, finding as u64)
    }

    /// The numbers of the findings with this fingerprint.
    pub fn findings_with(fingerprint: &str) -> Key<usize> {
        Key::new(13, hash_of(fingerprint))
    }

    /// The chunks in which a call has the object among its arguments.
    pub fn chunks_naming(object: Id) -> Key<Chunk> {
        Key::new(10, object.0)
    }
}
