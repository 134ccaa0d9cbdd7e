//! The facts behind a finding, before any wording, and the reasons for not checking.

use super::contents::{Loss, Reader};
use super::hazard::Past;
use super::object::Object;
use super::site::{Origin, Site};
use crate::lower::barrier::Families;
use crate::lower::image::Subresources;
use crate::lower::scope::Masks;
use crate::range::Span;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Part {
    Bytes(Span),
    Image(Subresources),
}

#[derive(Clone)]
pub struct Fault {
    /// The call to change.
    pub at: Origin,
    pub subject: Arc<Object>,
    pub part: Option<Part>,
    /// The objects through which the subject is involved, nearest first.
    pub others: Vec<Arc<Object>>,
    pub count: u64,
    pub kind: Kind,
}

impl Fault {
    pub fn new(at: Origin, subject: &Arc<Object>, kind: Kind) -> Self {
        Self { at, subject: subject.clone(), part: None, others: Vec::new(), count: 1, kind }
    }

    /// A fault in some bytes or subresources of a buffer or image.
    pub fn in_part(at: Origin, subject: &Arc<Object>, span: &Span, kind: Kind) -> Self {
        Self { part: subject.part(span), ..Self::new(at, subject, kind) }
    }
}

#[derive(Clone)]
pub enum Kind {
    Discard(Discard),
    Retransition(Retransition),
    Uninitialized(Uninitialized),
    Layout(LayoutMismatch),
    Ownership(Ownership),
    Dead(Dead),
    InFlight(InFlight),
    Leak(Leak),
    Hazard(Box<Hazard>),
    HostWrite(HostWrite),
    Unflushed(Unflushed),
    SemaphoreReuse(SemaphoreReuse),
}

/// Discarded contents were read.
#[derive(Clone)]
pub struct Discard {
    pub loss: Loss,
    pub read: Site,
    pub reader: Reader,
}

/// An image that held data left `UNDEFINED`.
#[derive(Clone)]
pub struct Retransition(pub Loss);

#[derive(Clone)]
pub struct Uninitialized(pub Reader);

#[derive(Clone)]
pub struct LayoutMismatch {
    pub stated: u32,
    pub actual: u32,
    /// The last transition, if there was one.
    pub set_by: Option<Site>,
    pub is_transition: bool,
    pub is_descriptor: bool,
}

#[derive(Clone)]
pub enum Ownership {
    /// Read on the second family while the first owns it, since `taken`.
    NotTransferred {
        families: Families,
        taken: Site,
    },
    NotAcquired {
        families: Families,
        release: Site,
    },
    NotReleased {
        families: Families,
        taken: Site,
    },
    /// The acquire names other families or layouts than the release.
    Unmatched {
        families: Families,
        layouts: [u32; 2],
        release: Site,
    },
}

/// A destroyed object was used.
#[derive(Clone, Default)]
pub struct Dead {
    /// The command that uses it, when the fault is at the submit of its command buffer.
    pub recorded: Option<Site>,
}

#[derive(Clone)]
pub struct InFlight {
    pub is_reset: bool,
    pub submit: Site,
    pub recorded: Option<Site>,
}

#[derive(Clone)]
pub struct Leak;

#[derive(Clone)]
pub struct Hazard {
    pub first: Past,
    pub first_site: Site,
    pub second: Past,
    pub gap: Gap,
}

/// What stands between two accesses, and is not enough.
#[derive(Clone)]
pub enum Gap {
    NoBarrier,
    Barrier(NearMiss),
    /// They are on different queues, with no semaphore between them.
    NoSemaphore,
    /// A semaphore reaches the second queue, but does not hold back the second access.
    WaitStages,
}

#[derive(Clone, Copy)]
pub struct NearMiss {
    pub site: Site,
    pub masks: Masks,
    /// The bits that each mask lacks.
    pub lacks: Masks,
    /// It names another resource, or another part of this one.
    pub is_elsewhere: bool,
}

/// Work reads bytes that the host changed.
#[derive(Clone)]
pub struct HostWrite {
    pub read: Option<Site>,
    pub is_certain: bool,
}

#[derive(Clone)]
pub struct Unflushed(pub HostWrite);

#[derive(Clone)]
pub struct SemaphoreReuse {
    pub present: Site,
}

macro_rules! reasons {
    ($($name:ident: $text:literal,)*) => {
        /// Why something went unchecked.
        #[derive(Clone, Copy, Debug)]
        pub enum Unchecked { $($name),* }
        const REASONS: &[&str] = &[$($text),*];
    };
}

reasons! {
    DescriptorArray: "draws and dispatches that index a descriptor array or use a partially bound one",
    DeviceAddress: "draws and dispatches that reach memory through device addresses",
    DescriptorBuffer: "draws and dispatches that use descriptor buffers",
    UnknownShader: "draws and dispatches whose SPIR-V is unknown",
    VertexRange: "draws whose vertex range is decided on the device",
    OpaqueCommand: "commands whose accesses are not modelled",
    UnknownObject: "uses of an object that the capture does not identify",
    UnknownAddress: "device addresses that belong to no known buffer",
    ForeignMemory: "sparse, external or heavily aliased buffers and images",
    ExternalSync: "submissions that signal an external fence or semaphore",
    Unobserved: "submissions taken as complete because the program never waited for them",
    Fragmented: "times that a resource had too many ranges in flight to follow",
    UnrecordableExtension: "enabled extensions whose commands cannot be seen",
    Unrecorded: "things that the program did and the capture lacks",
    Snapshot: "buffers and images whose history precedes the capture",
    TooManyFindings: "faults left out because there are too many findings",
}

/// How often each reason applied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally([u64; REASONS.len()]);

impl Tally {
    #[inline]
    pub fn add(&mut self, reason: Unchecked, count: u64) {
        self.0[reason as usize] += count;
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }

    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        REASONS.iter().copied().zip(self.0).filter(|(_, count)| *count > 0)
    }
}
