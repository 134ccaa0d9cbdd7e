//! What the state tells its caller besides faults.

use super::fault::Part;
use super::site::Origin;
use crate::codec::Id;
use std::ops::Range;

/// Names one batch of submitted work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Work(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceUse {
    /// It does read these bytes, so the host must leave them alone.
    Reads,
    /// It may write any of these bytes.
    MayWrite,
    /// It writes every one of these bytes.
    Overwrites,
}

/// What work does to host-visible memory, through buffers and linear images.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceAccess {
    pub work: Work,
    pub memory: Id,
    /// From the start of the allocation.
    pub bytes: Range<u64>,
    pub kind: DeviceUse,
}

/// Signals that another API or process can see. None may come before its work's results are in
/// mapped memory.
#[derive(Debug, Default)]
pub struct SharedSignals {
    /// A submit has a shared fence or binary semaphore, and its work needs nothing more from the host.
    pub are_prompt: bool,
    /// A submit's other shared semaphores and fence, whose work cannot be waited for.
    pub late: Vec<Id>,
    /// Binary semaphores, late in this or an earlier call, that others may wait for from now on.
    pub awaitable: Vec<Id>,
}

impl SharedSignals {
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.are_prompt && self.late.len() | self.awaitable.len() == 0
    }
}

/// Something that happened to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Happening {
    /// A submitted command buffer uses it, and it is no buffer or image. The call is its first use.
    Use,
    /// With the `VkPipelineStageFlags2` and `VkAccessFlags2` of the access.
    Read {
        stages: u64,
        access: u64,
    },
    Write {
        stages: u64,
        access: u64,
    },
    /// It may have been written in some way that cannot be followed.
    MayWrite,
    /// Between two `VkImageLayout`s.
    Transition {
        from: u32,
        to: u32,
    },
    Discard,
    Destroy,
}

#[derive(Clone, Debug)]
pub struct Moment {
    pub object: Id,
    pub what: Happening,
    pub at: Origin,
    pub part: Option<Part>,
}
