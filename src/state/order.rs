//! Dependencies, applied lazily.
//!
//! Everything happens at a [`Time`]. A barrier, signal or wait changes no resource's state; it is only
//! logged, under its [`Link`]. When an earlier access matters again, its [`Reach`] is brought up to
//! date: what the access is ordered before, available to and visible to, on each queue.
//!
//! A reach only grows, and a program has few distinct links. So catching up does not walk the log. It
//! asks which links would add anything, jumps to the first time that one of them occurs, and repeats.
//! Links at one time all see the reach as it was before, as the barriers of one call do not chain.

use super::hazard::Past;
use crate::lower::scope::{Dependency, Stages, Usages};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Counts from 1 within a recording, and on through everything that the queues have executed.
pub type Time = u64;
/// A position among the world's queues; 0 within a recording.
pub type QueueIndex = u8;

const NEVER: Time = Time::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    Barrier(QueueIndex, Dependency),
    /// A semaphore's signal, which covers all that earlier signals of its queue cover.
    Signal(QueueIndex, Stages),
    Wait {
        from: QueueIndex,
        to: QueueIndex,
        stages: Stages,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Occurrence {
    pub at: Time,
    /// A barrier covers accesses from before this time, and a wait covers signals from before it.
    pub before: Time,
}

/// When a link occurs.
pub trait Occurrences: Default {
    /// 0 if it never does.
    fn last(&self) -> Time;
    /// The first time later than `after` at which it covers what happened at `key`.
    fn first(&self, after: Time, key: Time) -> Option<Time>;
}

impl Occurrences for Vec<Occurrence> {
    #[inline]
    fn last(&self) -> Time {
        self.as_slice().last().map_or(0, |it| it.at)
    }

    #[inline]
    fn first(&self, after: Time, key: Time) -> Option<Time> {
        let later = match self.as_slice() {
            [.., earlier, _] if earlier.at > after => self.partition_point(|it| it.at <= after),
            _ => self.len().saturating_sub(1),
        };
        self[later..].iter().find(|it| it.at > after && key < it.before).map(|it| it.at)
    }
}

/// What an access has reached on one queue.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(Rust, packed(8))]
pub struct Lane {
    pub queue: QueueIndex,
    /// The stages that wait for it.
    pub ordered: Stages,
    /// The stages that wait for its being made available.
    pub flushed: Stages,
    pub visible: Usages,
    /// The stages that follow a semaphore's wait for it, which makes it visible to every access.
    pub awaited: Stages,
    /// The time of the first signal that covers it.
    signalled: Time,
}

impl Lane {
    #[inline]
    pub fn empty(queue: QueueIndex) -> Self {
        Self { queue, ordered: 0, flushed: 0, visible: 0, awaited: 0, signalled: NEVER }
    }

    /// What `dependency` adds for an access that has come this far, if it covers it at all.
    #[inline]
    pub fn through(&self, past: &Past, dependency: &Dependency) -> Option<Self> {
        let is_home = past.queue == self.queue;
        let own = if is_home { past.usage.stages() } else { 0 };
        if (own | self.ordered) & dependency.after == 0 {
            return None;
        }
        let mut gain = Self { ordered: dependency.before, ..Self::empty(self.queue) };
        if self.flushed & dependency.after != 0 || is_home && past.usage.is_in(dependency.flushes) {
            (gain.flushed, gain.visible) = (dependency.before, dependency.reveals);
            gain.awaited = if self.awaited & dependency.after != 0 { dependency.before } else { 0 };
        }
        Some(gain)
    }

    #[inline]
    pub fn has(&self, gain: &Self) -> bool {
        (gain.ordered & !self.ordered) | (gain.flushed & !self.flushed) == 0
            && gain.visible & !self.visible == 0
            && gain.awaited & !self.awaited == 0
    }

    #[inline]
    fn add(&mut self, gain: &Self) {
        self.ordered |= gain.ordered;
        self.flushed |= gain.flushed;
        self.visible |= gain.visible;
        self.awaited |= gain.awaited;
        self.signalled = self.signalled.min(gain.signalled);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// The log has been applied up to and including this time.
    seen: Time,
    home: Lane,
    abroad: Vec<Lane>,
}

impl Reach {
    #[inline]
    pub fn new(past: &Past) -> Self {
        Self { seen: past.born, home: Lane::empty(past.queue), abroad: Vec::new() }
    }

    /// For an access of a recording that starts at `base` on `queue`.
    #[inline]
    pub fn moved(&self, base: Time, queue: QueueIndex) -> Self {
        Self { seen: self.seen + base, home: Lane { queue, ..self.home }, abroad: Vec::new() }
    }

    #[inline]
    pub fn on(&self, queue: QueueIndex) -> Lane {
        match queue == self.home.queue {
            true => self.home,
            false => self
                .abroad
                .iter()
                .copied()
                .find(|it| it.queue == queue)
                .unwrap_or(Lane::empty(queue)),
        }
    }

    #[inline]
    pub fn add(&mut self, gain: &Lane) {
        if gain.queue == self.home.queue {
            return self.home.add(gain);
        }
        match self.abroad.iter_mut().find(|lane| lane.queue == gain.queue) {
            Some(lane) => lane.add(gain),
            None => self.abroad.push(*gain),
        }
    }

    /// What a link would add, with the time that its occurrence must cover.
    #[inline]
    fn gain(&self, past: &Past, link: &Link) -> Option<(Lane, Time)> {
        match *link {
            Link::Barrier(queue, ref dependency) => {
                let lane = self.on(queue);
                lane.through(past, dependency)
                    .filter(|gain| !lane.has(gain))
                    .map(|gain| (gain, past.born))
            }
            Link::Signal(queue, after) => {
                let lane = self.on(queue);
                lane.through(past, &Dependency { after, ..Dependency::default() })?;
                (lane.signalled == NEVER)
                    .then_some((Lane { signalled: 0, ..Lane::empty(queue) }, 0))
            }
            // A semaphore's access scopes hold every access, so only order is left to establish.
            Link::Wait { from, to, stages } => {
                let gain =
                    Lane { ordered: stages, flushed: stages, awaited: stages, ..Lane::empty(to) };
                let signalled = self.on(from).signalled;
                (signalled != NEVER && !self.on(to).has(&gain)).then_some((gain, signalled))
            }
        }
    }
}

/// The log of dependencies.
#[derive(Default)]
pub struct Order<O> {
    links: Vec<(Link, O)>,
    positions: FxHashMap<Link, usize>,
    /// By queue: the host has seen everything up to this time complete.
    pub completed: Vec<Time>,
}

impl<O: Occurrences> Order<O> {
    pub fn links(&self) -> &[(Link, O)] {
        &self.links
    }

    #[inline]
    pub fn occurrences(&mut self, link: Link) -> &mut O {
        /// Comparing is faster than hashing, up to about here.
        const FEW: usize = 4;
        let near = self.links.iter().take(FEW).position(|known| known.0 == link);
        let position = near.unwrap_or_else(|| {
            *self.positions.entry(link).or_insert_with(|| {
                self.links.push((link, O::default()));
                self.links.len() - 1
            })
        });
        &mut self.links[position].1
    }

    /// Lets `trim` drop occurrences. Links that no longer occur are kept for reuse while they are few.
    pub fn trim(&mut self, mut trim: impl FnMut(&Link, &mut O, &[Time])) {
        const IDLE_LINKS: usize = 32;
        let mut idle = 0;
        for (link, occurrences) in &mut self.links {
            trim(link, occurrences, &self.completed);
            idle += usize::from(occurrences.last() == 0);
        }
        if idle > IDLE_LINKS {
            self.links.retain(|link| link.1.last() != 0);
            self.positions.clear();
            self.positions.extend(self.links.iter().map(|link| link.0).zip(0..));
        }
    }

    #[inline]
    pub fn is_complete(&self, past: &Past) -> bool {
        self.completed.get(usize::from(past.queue)).is_some_and(|time| past.born <= *time)
    }

    /// Applies the log to `reach`, up to and including the time `to`.
    #[inline]
    pub fn advance(&self, past: &Past, reach: &mut Reach, to: Time) {
        while reach.seen < to {
            let (mut soonest, mut gains) = (to, SmallVec::<[Lane; 2]>::new());
            for (link, occurrences) in &self.links {
                if occurrences.last() > reach.seen
                    && let Some((gain, key)) = reach.gain(past, link)
                    && let Some(at) = occurrences.first(reach.seen, key).filter(|at| *at <= soonest)
                {
                    if at < soonest {
                        gains.clear();
                    }
                    soonest = at;
                    gains.push(Lane { signalled: gain.signalled.max(at), ..gain });
                }
            }
            reach.seen = soonest;
            gains.iter().for_each(|gain| reach.add(gain));
        }
    }
}
