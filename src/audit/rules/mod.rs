//! The rules: how severe each kind of fault is, what tells its causes apart, and how it is worded.

mod hazard;
mod host_write_in_flight;
mod in_flight;
mod layout_mismatch;
mod leak;
mod missing_flush;
mod queue_ownership;
mod semaphore_reuse;
mod undefined_discard;
mod undefined_retransition;
mod uninitialized_read;
mod use_after_destroy;

use crate::finding::Severity;
use crate::format::annotation::StackId;
use crate::state::fault::{Fault, Kind};
use crate::state::site::Site;

/// What is needed of every fault. It must be cheap, since most faults are repeats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cause {
    pub rule: &'static str,
    pub severity: Severity,
    /// Tells mistakes at one place apart. It enters the fingerprint, so it holds no id or address.
    pub detail: u64,
}

pub struct Story {
    pub message: String,
    pub fix: String,
    /// Each with its role.
    pub related: Vec<(&'static str, Site)>,
}

pub trait Rule {
    fn cause(&self) -> Cause;

    /// The place in the program that the mistake is made at.
    fn stack(&self, fault: &Fault) -> StackId {
        fault.at.site.stack
    }

    fn tell(&self, fault: &Fault) -> Story;
}

pub fn of(kind: &Kind) -> &dyn Rule {
    match kind {
        Kind::Discard(it) => it,
        Kind::Retransition(it) => it,
        Kind::Uninitialized(it) => it,
        Kind::Layout(it) => it,
        Kind::Ownership(it) => it,
        Kind::Dead(it) => it,
        Kind::InFlight(it) => it,
        Kind::Leak(it) => it,
        Kind::Hazard(it) => &**it,
        Kind::HostWrite(it) => it,
        Kind::Unflushed(it) => it,
        Kind::SemaphoreReuse(it) => it,
    }
}

/// An error needs certainty.
fn error_if(is_certain: bool) -> Severity {
    if is_certain { Severity::Error } else { Severity::Warning }
}

/// The related calls that are known.
fn known<const N: usize>(calls: [(&'static str, Option<Site>); N]) -> Vec<(&'static str, Site)> {
    calls.into_iter().filter_map(|(role, site)| Some((role, site?))).collect()
}
