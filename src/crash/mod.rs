//! What is kept while a program runs, so that the death of its GPU can be explained.
//!
//! ```text
//! encoded calls -> Journal -> Arena --assemble--> Dump -> X.vkdump
//!                     |
//!                     +-> marks, which the layer has the GPU write as it passes them
//! ```
//!
//! The journal is a capture that forgets. It holds the calls that made each live or lately destroyed
//! object, and the submits and command buffers that were not seen to finish. They stay encoded, so
//! keeping one is a copy, and all interpretation waits until someone reads the dump.
//!
//! Under `vkwitness run` the arena is a set of files, and the launcher assembles the dump of a
//! process that died. The layer installs no signal handler.

mod arena;
mod assemble;
mod calls;
pub mod commands;
pub mod dump;
mod journal;
mod objects;
mod queues;
pub mod record;
mod recording;

pub use assemble::{left_behind, written_during_run};
pub use dump::Dump;
pub use journal::{Entry, Journal};
pub use queues::Backlog;
pub use recording::{Mark, Marking, SLOT_COUNT, SLOT_SIZE, Trail};
