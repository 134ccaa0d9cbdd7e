//! Executes the barriers of one call: their dependencies, transitions and ownership transfers.

use super::writer::{TrackId, Writer};
use crate::codec::Id;
use crate::lower::barrier::{Barrier as Spelled, Families, Target};
use crate::lower::image::Subresources;
use crate::lower::scope::{self, ALL_COMMANDS, Dependency, Masks, Usage};
use crate::range::{self, Area, Span};
use crate::schema::vk;
use crate::state::contents::{Discarder, Effect, NO_LAYOUT, Operation};
use crate::state::effects::DeviceUse;
use crate::state::hazard::{Barrier, Traits};
use crate::state::order::{Link, Occurrence, Time};
use crate::state::recording::{Action, Note, Setting, Transfer};

/// Beyond this many distinct dependencies in one recording, a new one is taken to order everything.
const MAX_LINKS: usize = 512;

impl Writer<'_> {
    #[inline]
    pub(super) fn execute_barriers(&mut self, events: impl Iterator<Item = Id>) {
        let mut pending = std::mem::take(&mut self.tracker.pending_barriers);
        let now = self.next_phase();
        let awaits_host = || pending.iter().any(|it| it.masks.src_stages & scope::HOST != 0);
        let before =
            events.map(|event| self.await_event(event, awaits_host())).max().unwrap_or(now);
        if let [only] = &pending[..] {
            let barrier = self.log_execution(only, before);
            self.apply(only, barrier);
        } else {
            // The log must have all of them before any resource catches up with it.
            pending.iter().for_each(|it| _ = self.log_execution(it, before));
            pending.iter().for_each(|it| {
                self.apply(it, Barrier { dependency: Dependency::new(&it.masks), before })
            });
        }
        pending.clear();
        self.tracker.pending_barriers = pending;
    }

    /// The time that the event's first scope ends at. One that is set elsewhere covers nothing here.
    fn await_event(&mut self, event: Id, awaits_host: bool) -> Time {
        self.keep(event);
        let recording = self.recording();
        recording.events.get(&event).map(|it| it.0).unwrap_or_else(|| {
            if awaits_host && !recording.gates.contains(&event) {
                recording.gates.push(event);
            }
            1
        })
    }

    /// Every barrier orders all work; only a global one has access scopes for all memory.
    #[inline]
    fn log_execution(&mut self, spelled: &Spelled, before: Time) -> Barrier {
        let dependency = Dependency::new(&spelled.masks);
        match &spelled.target {
            // Which buffer an address means is not known yet.
            Target::Memory | Target::Buffer(crate::lower::Bytes { of: None, .. }, _) => {
                self.log_global(&spelled.masks, before);
            }
            _ => self.log(dependency.execution(), before),
        }
        Barrier { dependency, before }
    }

    pub(super) fn log_global(&mut self, masks: &Masks, before: Time) {
        self.log(Dependency::new(masks), before);
        self.note(masks, Id::NULL, range::EVERYTHING);
    }

    #[inline]
    fn log(&mut self, mut dependency: Dependency, before: Time) {
        if !self.env.settings.rules {
            return;
        }
        let at = self.now();
        let order = &mut self.recording().order;
        if order.links().len() >= MAX_LINKS {
            dependency = Dependency::new(&Masks::EVERYTHING);
        }
        let occurrences = order.occurrences(Link::Barrier(0, dependency));
        match occurrences.last_mut() {
            Some(last) if last.at == at => last.before = last.before.max(before),
            _ => occurrences.push(Occurrence { at, before }),
        }
    }

    #[inline]
    fn note(&mut self, masks: &Masks, resource: Id, span: Span) {
        if self.env.settings.rules {
            let at = self.now();
            self.recording().notes.push(Note { at, masks: *masks, resource, span });
        }
    }

    #[inline]
    fn apply(&mut self, spelled: &Spelled, barrier: Barrier) {
        match &spelled.target {
            Target::Memory => {}
            Target::Buffer(bytes, families) => {
                if let Some(place) = self.locate(bytes.clone()).filter(|_| self.env.settings.rules)
                    && let Some(track) = place.track
                {
                    self.note(&spelled.masks, self.object(track).id, place.span.clone());
                    let transfer = self.transfer(track, *families, [NO_LAYOUT; 2]);
                    let barrier = self.hand_over(track, &place.span, transfer, barrier);
                    self.flush(track, &place.span, &barrier);
                }
            }
            Target::Image { image, part, layouts, families } => {
                if let Some(track) = self.track(*image) {
                    self.apply_to_image(track, part, *layouts, *families, &spelled.masks, barrier);
                }
            }
        }
    }

    #[inline]
    fn apply_to_image(
        &mut self,
        track: TrackId,
        part: &Subresources,
        layouts: [u32; 2],
        families: Families,
        masks: &Masks,
        barrier: Barrier,
    ) {
        let Some(image) = self.image_of(track) else { return };
        let changes_layout = layouts[0] != layouts[1];
        if changes_layout {
            self.expose(track, &range::EVERYTHING, DeviceUse::MayWrite);
        }
        if !self.env.settings.rules {
            return;
        }
        let (id, transfer) = (self.object(track).id, self.transfer(track, families, layouts));
        // The release has done the transition, unless there is nothing to keep and so no need for one.
        let is_done =
            transfer.is_some_and(|it| !it.is_release) && layouts[0] != vk::IMAGE_LAYOUT_UNDEFINED;
        let mut operation = Operation::transition(layouts, Discarder::Barrier);
        if is_done {
            operation.expects = NO_LAYOUT;
        }
        image.spans(part, |span| {
            self.note(masks, id, span.clone());
            if changes_layout && !is_done {
                let barrier = widened(transfer, barrier);
                self.transition(
                    track,
                    &span,
                    &operation,
                    &barrier,
                    Usage::TRANSITION,
                    Traits::empty(),
                );
                self.hand_over(track, &span, transfer, barrier);
            } else {
                let barrier = self.hand_over(track, &span, transfer, barrier);
                self.flush(track, &span, &barrier);
                if is_done {
                    self.operate(track, &span, &operation);
                }
            }
            if transfer.is_some_and(|it| it.families.iter().any(|family| is_outside(*family))) {
                self.operate(
                    track,
                    &span,
                    &Operation::new(NO_LAYOUT, Effect::ForgetAll, Area::WHOLE),
                );
            }
        });
    }

    /// A layout transition, as a write of `usage` and as an operation.
    #[inline]
    pub(super) fn transition(
        &mut self,
        track: TrackId,
        span: &Span,
        operation: &Operation,
        barrier: &Barrier,
        usage: Usage,
        mut traits: Traits,
    ) {
        traits.set(Traits::DISCARDS, matches!(operation.effect, Effect::Discard(_)));
        let access =
            self.access_now(usage, traits | Traits::TRANSITION, Area::WHOLE, Setting::ALONE);
        self.access(track, span, &access, Some(barrier));
        self.operate(track, span, operation);
    }

    #[inline]
    fn transfer(&self, track: TrackId, families: Families, layouts: [u32; 2]) -> Option<Transfer> {
        let [from, to] = families;
        if from == to || families.contains(&vk::QUEUE_FAMILY_IGNORED) {
            return None;
        }
        let is_exclusive =
            self.object(track).resource()?.is_exclusive || is_outside(from) || is_outside(to);
        let own = self.tracker.family;
        (is_exclusive && families.contains(&own)).then_some(Transfer {
            families,
            layouts,
            is_release: from == own,
        })
    }

    /// Leaves a transfer for the submit to match, and returns the barrier that it amounts to.
    #[inline]
    fn hand_over(
        &mut self,
        track: TrackId,
        span: &Span,
        transfer: Option<Transfer>,
        barrier: Barrier,
    ) -> Barrier {
        if let Some(transfer) = transfer {
            let now = self.now();
            self.step_on(track, span.clone(), Action::Transfer(now, transfer));
        }
        widened(transfer, barrier)
    }
}

fn is_outside(family: u32) -> bool {
    matches!(family, vk::QUEUE_FAMILY_EXTERNAL | vk::QUEUE_FAMILY_FOREIGN_EXT)
}

/// An acquire has no first scope of its own: it follows whatever has brought the release to its queue.
/// A release is taken to finish before any signal.
#[inline]
fn widened(transfer: Option<Transfer>, mut barrier: Barrier) -> Barrier {
    match transfer {
        Some(Transfer { is_release: false, .. }) => {
            barrier.dependency.after = scope::first_scope(ALL_COMMANDS)
        }
        Some(_) => barrier.dependency.before |= scope::SIGNAL,
        None => {}
    }
    barrier
}
