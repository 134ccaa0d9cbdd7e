//! What an access means for hazards, for contents, and for memory that the host can see.

use super::{Located, TrackId, Tracker, Writer};
use crate::codec::Id;
use crate::lower::barrier::Barrier as Spelled;
use crate::lower::image::{Image, Subresources};
use crate::lower::scope::Usage;
use crate::lower::{Bytes, Certainty, Texels, Transfers};
use crate::range::{self, Area, Span};
use crate::state::contents::{Effect, NO_LAYOUT, Operation, Reader};
use crate::state::effects::DeviceUse;
use crate::state::hazard::{Access, Past, Traits};
use crate::state::order::Time;
use crate::state::recording::{Action, Lookup, Setting};

impl Writer<'_> {
    /// An access by a fixed function to bytes of a buffer.
    #[inline]
    pub fn access_place(
        &mut self,
        place: &Located,
        usage: Usage,
        certainty: Certainty,
        setting: Setting,
    ) {
        let Some(track) = place.track else {
            return self.defer(Lookup::Address(place.span.clone(), usage, certainty), setting);
        };
        let mut span = place.span.clone();
        if usage == Usage::FILL_WRITE {
            span.end -= (span.end - span.start) % 4;
        }
        let mut traits = match (certainty, usage) {
            (Certainty::May, _) if usage.is_write() => return self.may_write(track, &span),
            (Certainty::May, _) => return,
            (Certainty::Likely, _) => Traits::LIKELY,
            (_, Usage::COPY_READ) => Traits::NEEDS_ALL,
            (_, Usage::INDEX_READ | Usage::VERTEX_READ | Usage::INDIRECT_READ) => {
                Traits::NEEDS_SOME
            }
            _ => Traits::empty(),
        };
        if matches!(usage, Usage::COPY_READ | Usage::COPY_WRITE | Usage::FILL_WRITE) {
            traits.set(Traits::SLOT, place.span != (0..self.size(track)));
        }
        match (certainty, usage) {
            (Certainty::Must, Usage::COPY_WRITE | Usage::FILL_WRITE) => {
                self.expose(track, &span, DeviceUse::Overwrites)
            }
            _ if usage.is_write() => self.expose(track, &span, DeviceUse::MayWrite),
            (Certainty::Must, _) => self.expose(track, &span, DeviceUse::Reads),
            _ => {}
        }
        let access = self.access_now(usage, traits, Area::WHOLE, setting);
        self.access(track, &span, &access, None);
    }

    #[inline]
    pub fn access_now(
        &mut self,
        usage: Usage,
        traits: Traits,
        area: Area,
        setting: Setting,
    ) -> Access {
        let born = self.now();
        let it = Past { born, area, traits: traits | setting.traits, usage, queue: 0 };
        Access { it, since: setting.since.unwrap_or(born) }
    }

    /// An access to subresources, with what it does to their layout and contents.
    #[inline]
    pub fn access_image(
        &mut self,
        id: TrackId,
        part: &Subresources,
        access: Option<&Access>,
        operation: Option<&Operation>,
    ) {
        let Some(image) = self.image_of(id) else { return };
        if access.is_some_and(|access| access.it.is_write()) {
            self.expose(id, &range::EVERYTHING, DeviceUse::MayWrite);
        }
        if self.env.settings.rules {
            image.spans(part, |span| {
                access.into_iter().for_each(|access| self.access(id, &span, access, None));
                operation.into_iter().for_each(|operation| self.operate(id, &span, operation));
            });
        }
    }

    /// Notes that the dispatch or subpass writes some part of an image.
    #[inline]
    pub fn make_target(&mut self, id: TrackId) {
        self.tracker.track(id).targeted = Some(self.now());
    }

    #[inline]
    pub fn is_target(&mut self, id: TrackId, since: Time) -> bool {
        self.tracker.track(id).targeted >= Some(since)
    }

    /// A write that may or may not happen, anywhere in `span`.
    pub fn may_write(&mut self, id: TrackId, span: &Span) {
        self.expose(id, span, DeviceUse::MayWrite);
        if self.env.settings.rules {
            let now = self.now();
            self.step_on(id, span.clone(), Action::MayWrite(now));
            self.access_image(
                id,
                &Subresources::ALL,
                None,
                Some(&Operation::new(NO_LAYOUT, Effect::Forget, Area::WHOLE)),
            );
        }
    }

    /// Notes a use of bytes that the host may be able to see.
    #[inline]
    pub fn expose(&mut self, id: TrackId, span: &Span, kind: DeviceUse) {
        let Tracker { tracks, recording, memory_limit, .. } = self.tracker;
        let track = &mut tracks[id.0 as usize];
        if !track.is_exposed || span.is_empty() {
            return;
        }
        let (key, last) = ((track.used, kind), &mut track.last_memory[kind as usize]);
        match recording.memory.get_mut(*last as usize) {
            Some((known, earlier))
                if *known == key && span.start <= earlier.end && earlier.start <= span.end =>
            {
                *earlier = range::hull(earlier, span);
            }
            _ => {
                if recording.memory.len() > *memory_limit + (1 << 14) {
                    range::coalesce(&mut recording.memory);
                    *memory_limit = 2 * recording.memory.len();
                }
                *last = recording.memory.len() as u32;
                recording.memory.push((key, span.clone()));
            }
        }
    }
}

impl Transfers for Writer<'_> {
    #[inline]
    fn image(&mut self, image: Id) -> Option<Image> {
        self.track(image).and_then(|track| self.image_of(track))
    }

    #[inline]
    fn bytes(&mut self, bytes: Bytes, usage: Usage, certainty: Certainty) {
        if let Some(place) = self.locate(bytes) {
            self.access_place(&place, usage, certainty, Setting::ALONE);
        }
    }

    #[inline]
    fn texels(&mut self, Texels { image, layout, part, area }: Texels, usage: Usage) {
        let Some(track) = self.track(image) else { return };
        let effect = match usage {
            _ if usage.is_write() => Effect::Overwrite { is_rendered: false },
            Usage::RESOLVE_READ => Effect::Read(Reader::Resolve),
            Usage::PRESENT_READ => Effect::Read(Reader::Present),
            _ => Effect::Read(Reader::Transfer),
        };
        let access = self.access_now(usage, Traits::empty(), area, Setting::ALONE);
        self.access_image(track, &part, Some(&access), Some(&Operation::new(layout, effect, area)));
    }

    #[inline]
    fn barrier(&mut self, barrier: Spelled) {
        self.tracker.pending_barriers.push(barrier);
    }

    #[inline]
    fn end_barriers(&mut self, events: impl Iterator<Item = Id>) {
        self.execute_barriers(events);
    }
}
