//! Captures parts of a run, each as a file that starts with a snapshot of all that came before.
//!
//! ```text
//! encoded calls -> Tap -> Ledger ---(a range opens)---> snapshot -+
//!                   |                                             +-> that range's Stream
//!                   +-------------(while it is open)--------------+
//! ```
//!
//! The ledger reads the same bytes as the auditor and keeps what would rebuild the living objects,
//! so it is as large as they are, however long the run. Only contents are read from the GPU.
//!
//! A range opens or closes when a present or a submit has returned, and starts a new *epoch*. A thread
//! checks the epoch while it holds the lock of the recording that it appends to, and the snapshot
//! takes that lock after it has changed the epoch. So a command that another thread records
//! meanwhile is in the snapshot or follows it, never both and never neither.

mod amend;
mod compose;
mod contents;
mod descriptors;
mod drawing;
mod events;
mod labels;
mod layouts;
mod ledger;
mod memory;
mod objects;
mod queries;
mod recordings;
mod regions;
mod samples;
mod schedule;
mod script;
pub mod shaders;
mod signals;
mod sparse;
mod structures;
mod swapchains;
mod tap;
mod trigger;
mod trimmer;

pub use contents::{Reading, Readout, write_blocks};
pub use layouts::{Image, Run};
pub use objects::is_binding;
pub use regions::Region;
pub use samples::Twin;
pub use schedule::Unit;
pub use script::{Needs, Queue, fields};
pub use tap::Tap;
pub use trimmer::{Next, Opening, Trimmer};

use crate::codec::Id;
use crate::format::annotation::StackId;
use crate::schema::Command;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub command: &'static Command,
    pub payload: &'a [u8],
    pub stack: StackId,
}

/// What only a device can tell. It is idle while it is asked.
pub trait Gpu {
    /// The queue with the highest rank does the work that needs no particular one.
    fn rank(&self, queue: Queue) -> i64;
    /// Gives `deliver` the part of an allocation that the host has mapped, and its offset.
    fn read_mapped(&mut self, memory: Id, deliver: &mut dyn FnMut(u64, &[u8]));
    /// Gives `deliver` the bytes of each resource that can be read, in order.
    fn read(&mut self, readings: &[Reading], deliver: &mut dyn FnMut(&Reading, Readout));
    fn event_is_set(&mut self, event: Id) -> bool;
    /// The first number of its result, if that is available.
    fn query_result(&mut self, pool: Id, query: u32) -> Option<u64>;
}
