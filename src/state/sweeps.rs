//! Remembers where a read or a barrier that spans many writes has nothing left to do.
//!
//! Engines write a slot of a large buffer, then name the whole buffer in a barrier and a shader, and
//! repeat that. What a write has reached only grows, so once such a *sweep* has found it in order, the
//! next of its kind can pass it by. Each then costs by what was written since the last.

use super::order::{QueueIndex, Time};
use crate::lower::scope::{Dependency, Usage};
use crate::range::{RangeMap, Span};

/// A span is crowded if it holds more writes than this.
pub const FEW_WRITES: usize = 16;
const KINDS_KEPT: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Read(QueueIndex, Usage),
    Barrier(QueueIndex, Dependency),
}

pub struct Sweep {
    kind: Kind,
    settled: RangeMap<()>,
    /// The earliest write that counts as settled only for being part of the same command.
    excused_from: Time,
}

impl Sweep {
    /// The parts of `span` that are not settled. They count as settled from now on.
    pub fn take_unsettled(&mut self, span: &Span) -> Vec<Span> {
        let mut parts = Vec::new();
        self.settled.gaps(span, |()| true, |part| parts.push(part));
        self.settled.set(span, ());
        parts
    }

    pub fn unsettle(&mut self, span: &Span) {
        self.settled.remove(span);
    }

    pub fn excuse(&mut self, born: Time) {
        self.excused_from = self.excused_from.min(born);
    }
}

/// The one that was used last comes first.
#[derive(Default)]
pub struct Sweeps(Vec<Sweep>);

impl Sweeps {
    /// For a command that writes from `since` on are part of.
    pub fn of(&mut self, kind: Kind, since: Time) -> &mut Sweep {
        let known = self.0.iter().position(|sweep| sweep.kind == kind).map(|at| self.0.remove(at));
        let fresh = || Sweep { kind, settled: RangeMap::default(), excused_from: Time::MAX };
        self.0.truncate(KINDS_KEPT - 1);
        self.0.insert(0, known.filter(|sweep| since <= sweep.excused_from).unwrap_or_else(fresh));
        &mut self.0[0]
    }

    #[inline]
    pub fn note_write(&mut self, span: &Span) {
        self.0.iter_mut().for_each(|sweep| sweep.unsettle(span));
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
