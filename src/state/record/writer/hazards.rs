//! Checks accesses to closed ranges for races, and leaves those to open ones as steps.

use super::tracker::Track;
use super::{TrackId, Tracker, Writer};
use crate::range::Span;
use crate::state::fault::{Fault, Hazard, Kind};
use crate::state::hazard::{Access, Barrier, Hazards, Past, Traits};
use crate::state::order::Time;
use crate::state::recording::{Action, BarrierSearch, NONE, Recording, Step};
use std::collections::hash_map::Entry;

/// A resource with more ranges than this forces a checkpoint, to keep its map fast.
const MAX_PIECES: usize = 1024;

impl Writer<'_> {
    /// Checks and records an access. A transition comes with its barrier.
    #[inline]
    pub fn access(&mut self, id: TrackId, span: &Span, access: &Access, barrier: Option<&Barrier>) {
        if !self.env.settings.rules || span.is_empty() || access.it.area.is_empty() {
            return;
        }
        match access.it.is_write() {
            true => self.write(id, span, access, barrier),
            false => self.read(id, span, access),
        }
        if !self.tracker.races.is_empty() {
            self.report_races(id, &access.it);
        }
    }

    #[inline]
    fn read(&mut self, id: TrackId, span: &Span, access: &Access) {
        let Tracker { tracks, recording, read_steps, races, floor, .. } = self.tracker;
        let track = &mut tracks[id.0 as usize];
        let Track { used, is_verbatim, generation, last_read, hazards, .. } = track;
        let mut access = *access;
        // The submit sees only the open parts, and need not find any of those written.
        if access.it.traits.contains(Traits::NEEDS_SOME) && hazards.has_writes_in(span) {
            access.it.traits -= Traits::NEEDS_SOME;
        }
        let Past { born, usage, traits, area, .. } = access.it;
        let steps = &mut recording.steps;
        let mut log = |span: Span| {
            let mut shares = |position: u32| match steps.get_mut(position as usize) {
                Some(Step {
                    span: known,
                    action: Action::Read { access: first, last, .. },
                    ..
                }) if *known == span
                    && first.it.born >= *floor
                    && first.it == Past { born: first.it.born, ..access.it } =>
                {
                    *last = born;
                    true
                }
                _ => false,
            };
            let mut position = NONE;
            let slot = match *last_read == NONE || *is_verbatim {
                true => &mut position,
                false if shares(*last_read) => return,
                false => {
                    match read_steps.entry((id, *generation, span.clone(), usage, traits, area)) {
                        Entry::Occupied(known) if shares(*known.get()) => return,
                        entry => entry.or_default(),
                    }
                }
            };
            *slot = steps.len() as u32;
            let previous = std::mem::replace(last_read, *slot);
            steps.push(Step {
                resource: *used,
                span,
                action: Action::Read { access, last: born, previous },
            });
        };
        if !hazards.has_writes() {
            return log(span.clone());
        }
        hazards.check(span, &access, None, &recording.order, races);
        hazards.cover_open_parts(span, log);
        hazards.add_read(span, access.it);
        self.limit_pieces(id);
    }

    #[inline]
    fn write(&mut self, id: TrackId, span: &Span, access: &Access, barrier: Option<&Barrier>) {
        self.tracker.mark_dirty(id);
        let Tracker { tracks, recording, races, floor, .. } = self.tracker;
        let track = &mut tracks[id.0 as usize];
        let Recording { steps, barriers, order, .. } = recording;
        let unfolded = std::mem::replace(&mut track.last_read, NONE);
        if unfolded != NONE && !track.is_verbatim {
            track.generation += 1;
            fold_reads(&mut track.hazards, steps, unfolded, *floor);
        }
        track.hazards.open_parts(span, |span| {
            let position = barrier.map_or(NONE, |_| barriers.len() as u32);
            barriers.extend(barrier);
            steps.push(Step {
                resource: track.used,
                span,
                action: Action::Write { access: *access, barrier: position },
            });
        });
        if !track.is_verbatim {
            track.hazards.check(span, access, barrier, order, races);
            track.hazards.add_write(span, access.it, barrier);
            self.limit_pieces(id);
        }
    }

    #[inline]
    fn limit_pieces(&mut self, id: TrackId) {
        if self.tracker.track(id).hazards.pieces() > MAX_PIECES {
            self.tracker.export();
            self.tracker.floor = self.now() + 1;
            self.step(NONE, 0..0, Action::Checkpoint(self.tracker.floor));
        }
    }

    /// Applies a barrier without a transition.
    #[inline]
    pub fn flush(&mut self, id: TrackId, span: &Span, barrier: &Barrier) {
        let at = self.now();
        let Tracker { tracks, recording, .. } = self.tracker;
        let track = &mut tracks[id.0 as usize];
        track.hazards.cover_open_parts(span, |span| {
            let action = Action::Flush { at, barrier: recording.barriers.len() as u32 };
            recording.barriers.push(*barrier);
            recording.steps.push(Step { resource: track.used, span, action });
        });
        track.hazards.flush(span, barrier, 0, at, &recording.order);
    }

    #[cold]
    fn report_races(&mut self, id: TrackId, second: &Past) {
        let mut races = std::mem::take(&mut self.tracker.races);
        for race in races.drain(..) {
            let (recording, subject) = (&self.tracker.recording, self.object(id));
            let Some(first_site) = recording.site(race.prior.born) else { continue };
            let mut search = BarrierSearch::new(&race.prior, second, subject.id, &race.span);
            recording.search_barriers(0, &mut search);
            let hazard =
                Hazard { first: race.prior, first_site, second: *second, gap: search.finish() };
            let fault =
                Fault::in_part(self.origin(), subject, &race.span, Kind::Hazard(Box::new(hazard)));
            self.env.faults.push(fault);
        }
        self.tracker.races = races;
    }
}

/// Puts a chain of read steps, which runs backwards in time, into `hazards`.
fn fold_reads(hazards: &mut Hazards, steps: &mut [Step], mut position: u32, floor: Time) {
    // The links are turned round first, so that the map is appended to.
    let mut next = NONE;
    while let Some(Step { action: Action::Read { previous, .. }, .. }) =
        steps.get_mut(position as usize)
    {
        (next, position) = (position, std::mem::replace(previous, next));
    }
    while let Some(Step { span, action: Action::Read { access, last, previous }, .. }) =
        steps.get(next as usize)
    {
        if *last >= floor {
            hazards.add_later_read(span, Past { born: *last, ..access.it });
        }
        next = *previous;
    }
}
