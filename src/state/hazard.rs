//! The last accesses to each range of one resource, and whether a new one races with them.
//!
//! A range keeps its last write and, for each queue and stage, its last read since. By Vulkan's memory
//! model:
//!
//! | Then | needs the earlier write to be | and each earlier read to be |
//! |---|---|---|
//! | a read | visible to it | |
//! | a write | available before its stage | ordered before its stage |
//! | a transition | available by its barrier | in its barrier's first scope |
//!
//! Accesses to different areas of one subresource do not conflict, so a range keeps a few partial
//! writes. Whatever does not fit is dropped, which can hide a hazard but never invent one.

use super::order::{Lane, Occurrences, Order, QueueIndex, Reach, Time};
use super::sweeps::{FEW_WRITES, Kind, Sweeps};
use crate::lower::scope::{self, Dependency, Stages, Usage};
use crate::range::{Area, EVERYTHING, RangeMap, Span};
use smallvec::{SmallVec, smallvec};

const MAX_PARTIAL_WRITES: usize = 4;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Traits: u16 {
        /// It need not happen, or not to all of its range.
        const LIKELY = 1;
        /// By a shader that probably touches a different part on each run.
        const STEERED = 1 << 1;
        const ATOMIC = 1 << 2;
        const TRANSITION = 1 << 3;
        /// In a resumed pass, whose earlier parts it is ordered with.
        const RESUMED = 1 << 4;
        /// It is only recorded: something else orders it, or it was checked already.
        const UNCHECKED = 1 << 5;
        /// It has had its finding, and one is enough.
        const REPORTED = 1 << 6;
        /// A transition that does not need the contents.
        const DISCARDS = 1 << 7;
        /// A read of a buffer that needs some of its range to have been written.
        const NEEDS_SOME = 1 << 8;
        const NEEDS_ALL = 1 << 9;
        /// A pass's load or store operation, or its resolve.
        const LOAD = 1 << 10;
        const STORE = 1 << 11;
        /// Which bytes it touches, of a buffer that is bound up to its end, is decided on the device.
        const ROAMING = 1 << 12;
        /// A transfer of a part of a buffer.
        const SLOT = 1 << 13;
    }
}

/// An access that has happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Past {
    pub born: Time,
    pub area: Area,
    pub traits: Traits,
    pub usage: Usage,
    pub queue: QueueIndex,
}

impl Past {
    #[inline]
    pub fn is_write(&self) -> bool {
        self.usage.is_write()
    }

    #[inline]
    fn moved(self, base: Time, queue: QueueIndex) -> Self {
        Self { born: self.born + base, queue, ..self }
    }
}

/// An access that is happening.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub it: Past,
    /// Accesses from this time on are part of the same command or subpass, and no hazard to it.
    pub since: Time,
}

impl Access {
    #[inline]
    pub fn moved(self, base: Time, queue: QueueIndex) -> Self {
        Self { it: self.it.moved(base, queue), since: self.since + base }
    }

    #[inline]
    fn conflicts_with<O: Occurrences>(&self, prior: &Past, order: &Order<O>) -> bool {
        let (either, both) = (self.it.traits | prior.traits, self.it.traits & prior.traits);
        let is_same_queue = prior.queue == self.it.queue;
        let are_shader_writes =
            || [prior.usage, self.it.usage].iter().all(|it| it.is_shader() && it.is_write());
        !(prior.born >= self.since
            || order.is_complete(prior)
            || !prior.area.overlaps(self.it.area)
            || self.it.traits.contains(Traits::UNCHECKED)
            || prior.traits.contains(Traits::REPORTED)
            || both.contains(Traits::ATOMIC)
            // A queue executes its transitions in submission order.
            || both.contains(Traits::TRANSITION) && is_same_queue
            || either.contains(Traits::STEERED) && are_shader_writes()
            // Rings and pools refill or drain one slot while work roams over the others. Only a
            // write that its own queue goes on to use is surely meant for that use.
            || either.contains(Traits::ROAMING | Traits::SLOT) && !(is_same_queue && prior.is_write())
            || self.it.traits.contains(Traits::RESUMED) && is_same_queue && prior.usage.stages() & scope::GRAPHICS != 0)
    }

    /// Whether a prior access that has reached `lane` is out of its way.
    #[inline]
    fn follows(&self, prior: &Past, lane: &Lane, barrier: Option<&Barrier>) -> bool {
        let stages = self.it.usage.stages();
        match barrier {
            Some(barrier) => {
                barrier.gain(prior, lane).is_some_and(|gain| !prior.is_write() || gain.flushed != 0)
            }
            None if !prior.is_write() => lane.ordered & stages != 0,
            None => {
                lane.flushed & stages != 0
                    && (self.it.is_write()
                        || self.it.usage.is_in(lane.visible)
                        || lane.awaited & stages != 0)
            }
        }
    }
}

/// A barrier on one resource.
#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    pub dependency: Dependency,
    /// It covers accesses from before this time.
    pub before: Time,
}

impl Barrier {
    #[inline]
    fn gain(&self, prior: &Past, lane: &Lane) -> Option<Lane> {
        lane.through(prior, &self.dependency).filter(|_| prior.born < self.before)
    }

    /// What it gives a write that it makes available.
    #[inline]
    fn full_gain(&self, queue: QueueIndex) -> Lane {
        let (Dependency { before, reveals, .. }, mut lane) = (self.dependency, Lane::empty(queue));
        (lane.ordered, lane.flushed, lane.visible) = (before, before, reveals);
        lane
    }
}

/// An earlier access that a new one races with.
#[derive(Clone, Debug)]
pub struct Race {
    pub span: Span,
    pub prior: Past,
    /// Some dependency leads from it to the new access's queue.
    pub has_arrived: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Write {
    past: Past,
    reach: Reach,
}

/// The writes that a range still holds, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Writes {
    list: SmallVec<[Write; 1]>,
    /// One of them covered the whole area, so nothing earlier matters.
    is_closed: bool,
}

impl Writes {
    #[inline]
    fn closed(write: Write) -> Self {
        Self { list: smallvec![write], is_closed: true }
    }
}

#[derive(Default)]
pub struct Hazards {
    writes: RangeMap<Writes>,
    reads: Vec<((QueueIndex, Stages), RangeMap<Past>)>,
    sweeps: Sweeps,
}

impl Hazards {
    #[inline]
    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    #[inline]
    pub fn has_writes_in(&self, span: &Span) -> bool {
        self.writes.get(span).next().is_some()
    }

    #[inline]
    pub fn pieces(&self) -> usize {
        self.writes.len() + self.reads.iter().map(|reads| reads.1.len()).sum::<usize>()
    }

    /// Calls `found` with the parts of `span` that no write has covered.
    #[inline]
    pub fn open_parts(&self, span: &Span, found: impl FnMut(Span)) {
        self.writes.gaps(span, |writes| writes.is_closed, found);
    }

    /// The same, but with all of `span` at once if it is crowded.
    #[inline]
    pub fn cover_open_parts(&self, span: &Span, mut found: impl FnMut(Span)) {
        match self.is_crowded(span) {
            true => found(span.clone()),
            false => self.open_parts(span, found),
        }
    }

    #[inline]
    fn is_crowded(&self, span: &Span) -> bool {
        self.writes.has_more_than(FEW_WRITES, span)
    }

    /// Runs `work` on the parts of `span` that earlier sweeps of its kind have not settled.
    #[inline(never)]
    fn sweep(
        &mut self,
        span: &Span,
        (kind, since): (Kind, Time),
        mut work: impl FnMut(&mut RangeMap<Writes>, &Span),
        is_settled: impl Fn(&Write) -> bool,
    ) {
        let sweep = self.sweeps.of(kind, since);
        for part in sweep.take_unsettled(span) {
            work(&mut self.writes, &part);
            for (piece, writes) in self.writes.get(&part) {
                for Write { past, .. } in writes.list.iter().filter(|write| !is_settled(write)) {
                    match past.born >= since {
                        true => sweep.excuse(past.born),
                        false => sweep.unsettle(&piece),
                    }
                }
            }
        }
    }

    /// Finds what an access races with. A transition comes with its `barrier`.
    #[inline]
    pub fn check<O: Occurrences>(
        &mut self,
        span: &Span,
        access: &Access,
        barrier: Option<&Barrier>,
        order: &Order<O>,
        races: &mut Vec<Race>,
    ) {
        let queue = access.it.queue;
        let mut judge = |span, prior: &mut Past, reach: &mut Reach| {
            if access.follows(prior, &reach.on(queue), barrier) {
                return;
            }
            order.advance(prior, reach, access.it.born - 1);
            let lane = reach.on(queue);
            if !access.follows(prior, &lane, barrier) {
                races.push(Race { span, prior: *prior, has_arrived: lane.ordered != 0 });
                prior.traits |= Traits::REPORTED;
            }
        };
        if access.it.is_write() {
            for (_, reads) in &mut self.reads {
                reads.visit(span, |span, read| {
                    if access.conflicts_with(read, order) {
                        judge(span, read, &mut Reach::new(read));
                    }
                });
            }
        }
        let mut judge_writes = |all: &mut RangeMap<Writes>, span: &Span| {
            all.visit(span, |span, writes| {
                for Write { past, reach } in &mut writes.list {
                    if access.conflicts_with(past, order) {
                        judge(span.clone(), past, reach);
                    }
                }
            })
        };
        if !access.it.is_write() && self.is_crowded(span) {
            let kind = Kind::Read(queue, access.it.usage);
            self.sweep(span, (kind, access.since), judge_writes, |Write { past, reach }| {
                order.is_complete(past)
                    || past.traits.contains(Traits::REPORTED)
                    || access.follows(past, &reach.on(queue), None)
            });
        } else {
            judge_writes(&mut self.writes, span);
        }
        if !races.is_empty() && access.it.traits.contains(Traits::ROAMING) {
            self.excuse_unused_parts(span, races);
        }
    }

    /// Between two roaming accesses, a barrier on a part says which part is in use.
    #[cold]
    fn excuse_unused_parts(&self, span: &Span, races: &mut Vec<Race>) {
        let is_partly_ordered = |prior: &Past| {
            self.writes.get(span).flat_map(|it| &it.1.list).any(|write| write.past == *prior)
        };
        races.retain(|it| {
            !(it.prior.traits.contains(Traits::ROAMING) && is_partly_ordered(&it.prior))
        });
    }

    #[inline]
    fn reads_like(&mut self, read: &Past) -> &mut RangeMap<Past> {
        let key = (read.queue, read.usage.stages());
        let position = self.reads.iter().position(|reads| reads.0 == key).unwrap_or_else(|| {
            self.reads.push((key, RangeMap::default()));
            self.reads.len() - 1
        });
        &mut self.reads[position].1
    }

    #[inline]
    pub fn add_read(&mut self, span: &Span, read: Past) {
        self.reads_like(&read).set(span, read);
    }

    /// Adds a read where no later one is known, for reads that arrive out of order.
    #[inline]
    pub fn add_later_read(&mut self, span: &Span, read: Past) {
        self.reads_like(&read).update(
            span,
            || read,
            |_, known| {
                if known.born < read.born {
                    *known = read;
                }
            },
        );
    }

    /// A transition is available at once, and visible to its barrier's second scope.
    #[inline]
    pub fn add_write(&mut self, span: &Span, past: Past, barrier: Option<&Barrier>) {
        let mut write = Write { past, reach: Reach::new(&past) };
        if let Some(barrier) = barrier {
            write.reach.add(&barrier.full_gain(past.queue));
        }
        if past.area.is_whole() {
            return self.replace(span, Writes::closed(write));
        }
        self.sweeps.note_write(span);
        self.writes.update(span, Writes::default, |_, Writes { list, .. }| {
            list.retain(|earlier| !past.area.contains(earlier.past.area));
            if list.len() == MAX_PARTIAL_WRITES {
                list.remove(0);
            }
            list.push(write.clone());
        });
    }

    #[inline]
    fn replace(&mut self, span: &Span, writes: Writes) {
        self.sweeps.note_write(span);
        self.writes.set(span, writes);
        self.reads.iter_mut().for_each(|reads| reads.1.remove(span));
    }

    /// Applies a barrier's access scopes. Its execution dependency is in `order` already.
    #[inline]
    pub fn flush<O: Occurrences>(
        &mut self,
        span: &Span,
        barrier: &Barrier,
        queue: QueueIndex,
        at: Time,
        order: &Order<O>,
    ) {
        let apply = |all: &mut RangeMap<Writes>, span: &Span| {
            all.change(span, |_, writes| {
                for Write { past, reach } in
                    writes.list.iter_mut().filter(|it| !order.is_complete(&it.past))
                {
                    order.advance(past, reach, at - 1);
                    let gain = barrier.gain(past, &reach.on(queue));
                    order.advance(past, reach, at);
                    gain.iter().for_each(|gain| reach.add(gain));
                }
            })
        };
        if !self.is_crowded(span) {
            return apply(&mut self.writes, span);
        }
        let kind = Kind::Barrier(queue, barrier.dependency);
        self.sweep(span, (kind, Time::MAX), apply, |Write { past, reach }| {
            order.is_complete(past) || reach.on(queue).has(&barrier.full_gain(queue))
        });
    }

    pub fn forget(&mut self, span: &Span) {
        self.writes.remove(span);
        self.reads.iter_mut().for_each(|reads| reads.1.remove(span));
    }

    pub fn forget_completed<O: Occurrences>(&mut self, order: &Order<O>) {
        self.sweeps.clear();
        self.writes.retain(|writes| !writes.list.iter().all(|it| order.is_complete(&it.past)));
        self.reads.iter_mut().for_each(|reads| reads.1.retain(|read| !order.is_complete(read)));
    }

    /// Empties a recording's state, and hands over the closed ranges' writes and then their reads.
    pub fn export(&mut self, mut written: impl FnMut(Span, Exported)) {
        for (span, writes) in self.writes.get(&EVERYTHING).filter(|it| it.1.is_closed) {
            written(span.clone(), Exported::Writes(writes));
            for (span, read) in self.reads.iter().flat_map(|reads| reads.1.get(&span)) {
                written(span, Exported::Read(*read));
            }
        }
        self.clear();
    }

    #[inline]
    pub fn clear(&mut self) {
        self.sweeps.clear();
        self.writes.clear();
        self.reads.iter_mut().for_each(|reads| reads.1.clear());
    }

    /// Takes over exported writes of a recording that starts at `base` on `queue`.
    #[inline]
    pub fn import(&mut self, span: &Span, writes: &Writes, base: Time, queue: QueueIndex) {
        let moved = |it: &Write| Write {
            past: it.past.moved(base, queue),
            reach: it.reach.moved(base, queue),
        };
        self.replace(
            span,
            Writes { list: writes.list.iter().map(moved).collect(), is_closed: true },
        );
    }
}

pub enum Exported<'a> {
    Writes(&'a Writes),
    Read(Past),
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lower::scope::{Masks, ShaderAccess};
    use crate::schema::vk;
    use crate::state::order::{Link, Occurrence};

    const CELLS: u64 = 8 * FEW_WRITES as u64;

    /// Each byte that races, with the time of its earlier access.
    fn by_byte(races: Vec<Race>) -> Vec<(u64, Time)> {
        let bytes = races.iter().flat_map(|it| it.span.clone().map(|at| (at, it.prior.born)));
        let mut bytes = Vec::from_iter(bytes);
        bytes.sort_unstable();
        bytes
    }

    #[test]
    fn remembered_sweeps_find_what_fresh_ones_do() {
        let shader = |access| Usage::shader(vk::SHADER_STAGE_COMPUTE_BIT, access);
        let writes = [Usage::FILL_WRITE, shader(ShaderAccess::StorageWrite)];
        let reads = [shader(ShaderAccess::StorageRead), shader(ShaderAccess::Uniform)];
        let (mut random, mut raced) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..60 {
            let (mut order, mut both) =
                (Order::<Vec<Occurrence>>::default(), <[Hazards; 2]>::default());
            let mut since = 1;
            for born in 1..400 {
                since = if random.u8(..3) == 0 { since } else { born };
                let wide = [0..CELLS, random.u64(..CELLS / 2)..CELLS][random.usize(..2)].clone();
                let (write, read) = (writes[random.usize(..2)], reads[random.usize(..2)]);
                both[1].sweeps.clear();
                let (usage, span) = match random.u8(..10) {
                    0..4 => (write, crate::range::span(random.u64(..CELLS), 1)),
                    4..6 => (read, wide),
                    _ => {
                        let dependency = Dependency::new(&Masks {
                            src_stages: write.stages(),
                            src_access: write.access(),
                            dst_stages: read.stages(),
                            dst_access: read.access(),
                        });
                        let link = Link::Barrier(0, dependency.execution());
                        order.occurrences(link).push(Occurrence { at: born, before: born });
                        let barrier = Barrier { dependency, before: born };
                        both.iter_mut().for_each(|it| it.flush(&wide, &barrier, 0, born, &order));
                        continue;
                    }
                };
                let it = Past { born, area: Area::WHOLE, traits: Traits::empty(), usage, queue: 0 };
                let [remembered, fresh] = both.each_mut().map(|hazards| {
                    let mut races = Vec::new();
                    hazards.check(&span, &Access { it, since }, None, &order, &mut races);
                    if it.is_write() {
                        hazards.add_write(&span, it, None);
                    }
                    by_byte(races)
                });
                assert_eq!(remembered, fresh);
                raced += usize::from(!fresh.is_empty() && both[0].is_crowded(&span));
            }
        }
        assert!(raced > 100, "only {raced} sweeps met a race");
    }
}
