//! Turns accesses to resources into checks and steps.
//!
//! A range starts *open*: its state comes from outside the command buffer, so each access to it becomes
//! a step for the submit to check. A write that covers it *closes* it. From then on the recording
//! knows all there is to know, checks accesses itself, and leaves only the final state as a step.
//! Layouts and contents close in the same way, by a transition and by a full overwrite.
//!
//! Most resources are only read. Their reads are never put in a map here: equal ones share a step, and
//! the steps are folded in only if a write follows.
//!
//! A *checkpoint* hands over all closed state and opens everything again. It precedes whatever the
//! recording cannot see into: a secondary, or descriptors and addresses that are resolved at submit.

use crate::codec::Id;
use crate::lower::barrier::Barrier as Spelled;
use crate::lower::image::{Image, Subresources};
use crate::lower::scope::Usage;
use crate::lower::{Bytes, Certainty, Texels, Transfers};
use crate::range::{self, Area, RangeMap, Span};
use crate::schema::{HandleType, vk};
use crate::state::Env;
use crate::state::contents::{
    Circumstances, Contents, Effect, Layout, NO_LAYOUT, Operation, Reader,
};
use crate::state::effects::DeviceUse;
use crate::state::fault::{Dead, Fault, Hazard, Kind, Unchecked};
use crate::state::hazard::{Access, Barrier, Exported, Hazards, Past, Race, Traits};
use crate::state::object::{Body, Object, Shape, Window};
use crate::state::order::Time;
use crate::state::recording::{
    Action, BarrierSearch, Late, Lookup, NONE, Recording, Setting, Step,
};
use crate::state::site::{Labels, Origin, Site};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

const RECENT_READ_BITS: u32 = 8;
/// A resource with more ranges than this forces a checkpoint, to keep its map fast.
const MAX_PIECES: usize = 1024;
/// Further faults in one recording's contents are only counted.
const MAX_FAULTS: usize = 4096;

/// A position among a recording's buffers and images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrackId(u32);

/// Bytes whose buffer has been looked up, if that is possible yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Located {
    /// `None` when `span` holds device addresses.
    pub track: Option<TrackId>,
    pub span: Span,
}

/// What a recording knows of some subresources.
#[derive(Clone, PartialEq)]
struct Draft {
    layout: Option<Layout>,
    contents: Option<Contents>,
    /// The last layout that a command said they were in.
    stated: u32,
    /// The last operation that became a step.
    logged: Option<Operation>,
    /// A discard has emptied them, and nothing was written since.
    is_wiped: bool,
}

impl Draft {
    const OPEN: Self =
        Self { layout: None, contents: None, stated: NO_LAYOUT, logged: None, is_wiped: false };
}

struct Track {
    /// A position in [`Recording::objects`].
    used: u32,
    shape: Shape,
    is_verbatim: bool,
    is_exposed: bool,
    is_foreign: bool,
    /// It is listed in [`Tracker::dirty`].
    is_dirty: bool,
    /// Counts its writes; a read shares a step only with one of the same generation.
    generation: u32,
    /// The last of the read steps that are not in `hazards` yet.
    last_read: u32,
    /// Its last entry in [`Recording::memory`], for each kind of use.
    last_memory: [u32; 3],
    hazards: Hazards,
    drafts: RangeMap<Draft>,
}

type ReadKey = (TrackId, u32, Span, Usage, Traits, Area);

#[derive(Default)]
pub struct Tracker {
    pub recording: Recording,
    pub(super) family: u32,
    /// Every access becomes a step, and nothing is checked here.
    is_verbatim: bool,
    /// Those from `track_count` on are spares.
    tracks: Vec<Track>,
    track_count: usize,
    dirty: Vec<TrackId>,
    read_steps: FxHashMap<ReadKey, u32>,
    /// The time of the last checkpoint.
    floor: Time,
    /// Positions in [`Recording::labels`] of the open labels, and how many of those are in use.
    open_labels: Vec<u32>,
    label_count: usize,
    /// `recording.memory` is coalesced when it has grown to this length.
    memory_limit: usize,
    pub(super) pending_barriers: Vec<Spelled>,
    races: Vec<Race>,
    /// Counts the stretches of a subpass without a barrier.
    pub(super) interval: u64,
    /// Some reads that draws have made, each with its interval, by a hash.
    recent_reads: Vec<(u64, TrackId, Span, Usage)>,
}

impl Tracker {
    pub fn new(family: u32) -> Self {
        let recent_reads = vec![(0, TrackId(NONE), 0..0, Usage::TRANSITION); 1 << RECENT_READ_BITS];
        Self { family, recent_reads, ..Self::default() }
    }

    /// For work that is put together at its submit.
    pub fn verbatim() -> Self {
        Self { is_verbatim: true, family: vk::QUEUE_FAMILY_IGNORED, ..Self::default() }
    }

    pub fn reset(&mut self, family: u32) {
        self.recording.clear();
        for TrackId(position) in self.dirty.drain(..) {
            let track = &mut self.tracks[position as usize];
            track.hazards.clear();
            track.drafts.clear();
        }
        self.read_steps.clear();
        self.interval += 1;
        self.open_labels.clear();
        (self.family, self.track_count, self.floor, self.label_count, self.memory_limit) =
            (family, 0, 0, 0, 0);
    }

    pub fn finish(&mut self) -> Recording {
        self.export();
        self.recording.labels.truncate(self.label_count);
        range::coalesce(&mut self.recording.memory);
        range::coalesce(&mut self.recording.arrays);
        std::mem::take(&mut self.recording)
    }

    /// Turns all closed state into steps.
    fn export(&mut self) {
        let Recording { steps, writes, subresources, .. } = &mut self.recording;
        for TrackId(position) in self.dirty.drain(..) {
            let track = &mut self.tracks[position as usize];
            let mut step = |span, action| steps.push(Step { resource: track.used, span, action });
            track.hazards.export(|span, exported| match exported {
                Exported::Writes(closed) => {
                    step(span, Action::Writes(writes.len() as u32));
                    writes.push(closed.clone());
                }
                Exported::Read(read) => {
                    let it = Past { traits: read.traits | Traits::UNCHECKED, ..read };
                    step(
                        span,
                        Action::Read {
                            access: Access { it, since: 0 },
                            last: it.born,
                            previous: NONE,
                        },
                    );
                }
            });
            for (span, draft) in
                track.drafts.drain().filter(|it| it.1.layout.is_some() || it.1.contents.is_some())
            {
                step(span, Action::Subresources(subresources.len() as u32));
                subresources.push((draft.layout, draft.contents));
            }
            track.is_dirty = false;
        }
    }

    #[inline]
    fn track(&mut self, TrackId(position): TrackId) -> &mut Track {
        &mut self.tracks[position as usize]
    }

    #[inline]
    fn mark_dirty(&mut self, id: TrackId) {
        if !std::mem::replace(&mut self.track(id).is_dirty, true) {
            self.dirty.push(id);
        }
    }

    fn add_track(&mut self, used: u32, keeps_history: bool) -> Option<TrackId> {
        let entry = &mut self.recording.objects[used];
        let resource = entry.object.resource()?;
        entry.is_verbatim = self.is_verbatim || resource.is_aliased.get() || keeps_history;
        let spare = self.tracks.get_mut(self.track_count);
        let (hazards, drafts) = spare
            .map(|it| (std::mem::take(&mut it.hazards), std::mem::take(&mut it.drafts)))
            .unwrap_or_default();
        let track = Track {
            used,
            shape: resource.shape,
            is_verbatim: entry.is_verbatim,
            is_exposed: resource.is_exposed.get(),
            is_foreign: resource.is_foreign.get(),
            is_dirty: false,
            generation: 0,
            last_read: NONE,
            last_memory: [NONE; 3],
            hazards,
            drafts,
        };
        match self.tracks.get_mut(self.track_count) {
            Some(spare) => *spare = track,
            None => self.tracks.push(track),
        }
        self.track_count += 1;
        Some(TrackId(self.track_count as u32 - 1))
    }
}

/// A tracker, during one call.
pub struct Writer<'a> {
    pub(super) tracker: &'a mut Tracker,
    pub env: Env<'a>,
    /// The call has been given a time.
    is_marked: bool,
    /// The time of an earlier call that operations are put down to.
    behalf: Option<Time>,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(tracker: &'a mut Tracker, env: Env<'a>) -> Self {
        Self { tracker, env, is_marked: false, behalf: None }
    }

    #[inline]
    pub fn recording(&mut self) -> &mut Recording {
        &mut self.tracker.recording
    }

    /// The time of the call.
    #[inline]
    pub fn now(&mut self) -> Time {
        let Tracker { recording, open_labels, .. } = self.tracker;
        if !std::mem::replace(&mut self.is_marked, true) {
            recording.end += 1;
            recording.marks.push((
                recording.end,
                self.env.site,
                open_labels.last().copied().unwrap_or(NONE),
            ));
        }
        recording.end
    }

    /// Starts the next phase of a call that has several, and returns its time.
    #[inline]
    pub fn next_phase(&mut self) -> Time {
        self.tracker.recording.end += Time::from(self.is_marked);
        self.now()
    }

    /// Has the call at the time `at` answer for the operations of `body`.
    pub fn on_behalf_of(&mut self, at: Time, body: impl FnOnce(&mut Self)) {
        self.behalf = Some(at);
        body(self);
        self.behalf = None;
    }

    /// Leaves room for a secondary's times.
    pub fn skip(&mut self, length: Time) {
        self.tracker.recording.end += length;
        self.is_marked = false;
        self.checkpoint();
    }

    /// Takes on the time and labels of a call of another recording, whose site is in `env`.
    pub fn resume_at(&mut self, time: Time, labels: Labels) {
        self.tracker.open_labels = vec![self.tracker.recording.labels.len() as u32];
        self.tracker.recording.labels.push(labels);
        self.tracker.label_count += 1;
        (self.tracker.recording.end, self.is_marked) = (time - 1, false);
        self.now();
    }

    pub fn labels(&self) -> Labels {
        let innermost = self.tracker.open_labels.last();
        innermost
            .map(|position| self.tracker.recording.labels[*position as usize].clone())
            .unwrap_or_default()
    }

    #[inline]
    fn origin(&self) -> Origin {
        Origin { site: self.env.site, labels: self.labels() }
    }

    /// A command buffer mostly repeats its last recording's labels, which are then reused.
    pub fn begin_label(&mut self, name: &str) {
        let (outer, position) = (self.labels(), self.tracker.label_count);
        let labels = &mut self.tracker.recording.labels;
        match labels.get_mut(position) {
            Some(earlier) if earlier.is(&outer, name) => {}
            Some(earlier) => *earlier = outer.with(name),
            None => labels.push(outer.with(name)),
        }
        self.tracker.open_labels.push(position as u32);
        self.tracker.label_count += 1;
    }

    pub fn end_label(&mut self) {
        self.tracker.open_labels.pop();
    }

    #[inline]
    pub fn step(&mut self, resource: u32, span: Span, action: Action) {
        self.tracker.recording.steps.push(Step { resource, span, action });
    }

    pub(super) fn step_on(&mut self, id: TrackId, span: Span, action: Action) {
        let resource = self.tracker.track(id).used;
        self.step(resource, span, action);
    }

    pub fn checkpoint(&mut self) {
        self.tracker.export();
        self.tracker.floor = self.next_phase();
        self.step(NONE, 0..0, Action::Checkpoint(self.tracker.floor));
    }

    /// Leaves accesses to be resolved at the submit.
    pub fn defer(&mut self, what: Lookup, setting: Setting) {
        let setting = Setting { since: setting.since.or(Some(self.call_start())), ..setting };
        self.tracker.export();
        let (at, position) = (self.now(), self.tracker.recording.lates.len() as u32);
        self.tracker.floor = at + 1;
        self.recording().lates.push(Late { at, setting, what });
        self.step(NONE, 0..0, Action::Checkpoint(at + 1));
        self.step(NONE, 0..0, Action::Lates(position));
    }

    fn call_start(&mut self) -> Time {
        self.now();
        self.tracker.recording.marks.last().map_or(0, |mark| mark.0)
    }

    /// Reports an object of the recording if it is dead, and says whether it is.
    #[inline]
    fn report_if_dead(&mut self, is_program: bool, position: u32) -> bool {
        let recording = &self.tracker.recording;
        let used =
            if is_program { &recording.programs[position] } else { &recording.objects[position] };
        let is_dead = used.object.is_dead();
        if is_dead {
            self.report_dead(is_program, position);
        }
        is_dead
    }

    #[cold]
    fn report_dead(&mut self, is_program: bool, position: u32) {
        let at = self.origin();
        let recording = &mut self.tracker.recording;
        let uses = if is_program { &mut recording.programs } else { &mut recording.objects };
        uses[position].is_reported = true;
        let used =
            if is_program { &recording.programs[position] } else { &recording.objects[position] };
        // A call looks some of its objects up twice.
        if self.env.faults.last().is_none_or(|last| last.subject.id != used.object.id) {
            let fault = Fault::new(at, &used.object, Kind::Dead(Dead::default()));
            self.env.faults.push(Fault { others: recording.route(used), ..fault });
        }
    }

    #[inline]
    fn look_up(&mut self, id: Id) -> Option<Arc<Object>> {
        let object = self.env.peek(id).cloned();
        if object.is_none() {
            self.recording().unchecked.add(Unchecked::UnknownObject, 1);
        }
        object
    }

    /// The position in [`Recording::programs`] of a living pipeline, shader object or set.
    #[inline]
    pub fn keep_program(&mut self, id: Id) -> Option<u32> {
        let position = match self.tracker.recording.programs.position(id) {
            Some(position) => position,
            None => {
                let (object, now) = (self.look_up(id)?, self.now());
                self.recording().programs.add(object, now, Id::NULL)
            }
        };
        (!self.report_if_dead(true, position)).then_some(position)
    }

    /// The position in [`Recording::objects`] of a living object that the call names.
    #[inline]
    pub fn keep(&mut self, id: Id) -> Option<u32> {
        match self.tracker.recording.objects.position(id) {
            Some(position) => (!self.report_if_dead(false, position)).then_some(position),
            None => self.look_up(id).and_then(|object| self.keep_new(object, Id::NULL)),
        }
    }

    /// The same for an object that the call reaches through another.
    #[inline]
    pub fn keep_through(&mut self, object: &Arc<Object>, via: Id) -> Option<u32> {
        match self.tracker.recording.objects.position(object.id) {
            Some(position) => (!self.report_if_dead(false, position)).then_some(position),
            None => self.keep_new(object.clone(), via),
        }
    }

    /// Also keeps what the object stands on, and gives a buffer or image, or a view of one, its track.
    fn keep_new(&mut self, object: Arc<Object>, via: Id) -> Option<u32> {
        let (id, now) = (object.id, self.now());
        let (is_view, base) = match &object.body {
            Body::View(view) => (true, Some(&view.resource)),
            Body::Resource(resource) => (false, resource.binding.get().map(|it| &it.memory)),
            _ => (false, None),
        };
        let recording = &mut self.tracker.recording;
        let base = base.map(|it| recording.objects.position(it.id).ok_or_else(|| it.clone()));
        let position = recording.objects.add(object, now, via);
        if self.report_if_dead(false, position) {
            return None;
        }
        let base = base.and_then(|base| match base {
            Ok(known) => (!self.report_if_dead(false, known)).then_some(known),
            Err(new) => self.keep_new(new, id),
        });
        self.recording().objects[position].local = match is_view {
            true => base.map_or(NONE, |base| self.tracker.recording.objects[base].local),
            false => self
                .tracker
                .add_track(position, self.env.settings.keeps_history)
                .map_or(NONE, |track| track.0),
        };
        Some(position)
    }

    /// The resource that a kept object is or shows, and which part.
    #[inline]
    pub fn window(&self, position: u32) -> Option<(TrackId, Window)> {
        let used = &self.tracker.recording.objects[position];
        let track = self.tracker.tracks.get(used.local as usize)?;
        let window = match (&used.object.body, track.shape) {
            (Body::View(view), _) => view.window.clone(),
            (_, Shape::Buffer { size }) => Window::Bytes(0..size),
            (_, Shape::Image(_)) => Window::Image(Subresources::ALL),
        };
        Some((TrackId(used.local), window))
    }

    #[inline]
    pub fn track(&mut self, id: Id) -> Option<TrackId> {
        let position = self.keep(id)?;
        Some(self.tracker.recording.objects[position].local).filter(|it| *it != NONE).map(TrackId)
    }

    #[inline]
    pub fn shape(&self, TrackId(position): TrackId) -> Shape {
        self.tracker.tracks[position as usize].shape
    }

    #[inline]
    pub fn image_of(&self, id: TrackId) -> Option<Image> {
        if let Shape::Image(image) = self.shape(id) { Some(image) } else { None }
    }

    #[inline]
    pub fn object(&self, TrackId(position): TrackId) -> &Arc<Object> {
        &self.tracker.recording.objects[self.tracker.tracks[position as usize].used].object
    }

    #[inline]
    pub fn locate(&mut self, bytes: Bytes) -> Option<Located> {
        let Some(id) = bytes.of else { return Some(Located { track: None, span: bytes.span }) };
        let position = self.keep(id)?;
        let Some((track, Window::Bytes(window))) = self.window(position) else {
            // A structure that was created from an address.
            if self.tracker.recording.objects[position].object.ty
                == HandleType::ACCELERATION_STRUCTURE_KHR
            {
                self.recording().wild |= crate::state::recording::Wild::ADDRESSED;
            }
            return None;
        };
        Some(Located { track: Some(track), span: range::within(&window, &bytes.span) })
    }

    /// Whether a draw of this interval has made the same read, which then stands for this one.
    #[inline]
    pub fn repeats_read(&mut self, id: TrackId, span: &Span, usage: Usage) -> bool {
        let mixed = (span.start ^ span.end << 24 ^ u64::from(id.0) << 48)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let read = (self.tracker.interval, id, span.clone(), usage);
        let entry =
            self.tracker.recent_reads.get_mut((mixed >> (u64::BITS - RECENT_READ_BITS)) as usize);
        entry.is_some_and(|entry| std::mem::replace(entry, read.clone()) == read)
    }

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
        let traits = match (certainty, usage) {
            (Certainty::May, _) if usage.is_write() => return self.may_write(track, &span),
            (Certainty::May, _) => return,
            (Certainty::Likely, _) => Traits::LIKELY,
            (_, Usage::COPY_READ) => Traits::NEEDS_ALL,
            (_, Usage::INDEX_READ | Usage::VERTEX_READ | Usage::INDIRECT_READ) => {
                Traits::NEEDS_SOME
            }
            _ => Traits::empty(),
        };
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
                action: Action::Read { access: *access, last: born, previous },
            });
        };
        if !hazards.has_writes() {
            return log(span.clone());
        }
        hazards.check(span, access, None, &recording.order, races);
        hazards.open_parts(span, log);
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
    pub(super) fn flush(&mut self, id: TrackId, span: &Span, barrier: &Barrier) {
        let at = self.now();
        let Tracker { tracks, recording, .. } = self.tracker;
        let track = &mut tracks[id.0 as usize];
        track.hazards.open_parts(span, |span| {
            let action = Action::Flush { at, barrier: recording.barriers.len() as u32 };
            recording.barriers.push(*barrier);
            recording.steps.push(Step { resource: track.used, span, action });
        });
        track.hazards.flush(span, barrier, 0, at, &recording.order);
    }

    #[cold]
    fn report_races(&mut self, id: TrackId, second: &Past) {
        for race in std::mem::take(&mut self.tracker.races) {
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
    }

    /// Applies an operation to what is closed, and leaves the rest as steps.
    #[inline]
    pub(super) fn operate(&mut self, id: TrackId, span: &Span, operation: &Operation) {
        let is_plain = |it: &mut Draft| it.apply_plainly(operation, &self.env.site);
        if !self.tracker.track(id).drafts.only(span).is_some_and(is_plain) {
            self.operate_in_full(id, span, operation);
        }
    }

    fn operate_in_full(&mut self, id: TrackId, span: &Span, operation: &Operation) {
        let earlier =
            self.behalf.and_then(|time| Some((time, self.tracker.recording.origin(time)?)));
        let (now, at) = earlier.unwrap_or_else(|| (self.now(), self.origin()));
        let track = self.tracker.track(id);
        let (resource, Shape::Image(image)) = (track.used, track.shape) else { return };
        if track.is_foreign || operation.area.is_empty() {
            return;
        }
        if track.is_verbatim {
            return self.step(resource, span.clone(), Action::Operate(now, *operation));
        }
        self.tracker.mark_dirty(id);
        let Tracker { tracks, recording, .. } = self.tracker;
        let Recording { steps, faults, objects, unchecked, .. } = recording;
        let subject = &objects[resource].object;
        tracks[id.0 as usize].drafts.update(
            span,
            || Draft::OPEN,
            |span, draft| {
                let outcome = draft.apply(operation, &image, span.start, &at);
                if let Some(rest) = outcome.rest {
                    steps.push(Step {
                        resource,
                        span: span.clone(),
                        action: Action::Operate(now, rest),
                    });
                }
                self.env.faults.extend(
                    outcome.layout.map(|kind| Fault::in_part(at.clone(), subject, span, kind)),
                );
                let Some((at, kind)) = outcome.contents else { return };
                let is_repeat = |last: &&mut Fault| {
                    matches!((&last.kind, &kind), (Kind::Retransition(_), Kind::Retransition(_)))
                        && last.subject.id == subject.id
                        && (last.at.site.stack, &last.at.labels) == (at.site.stack, &at.labels)
                        && last.at.site != at.site
                        && std::ptr::eq(last.at.site.command, at.site.command)
                };
                if let Some(last) = faults.last_mut().filter(is_repeat) {
                    last.count += 1;
                } else if faults.len() < MAX_FAULTS {
                    steps.push(Step {
                        resource,
                        span: span.clone(),
                        action: Action::Faults(faults.len() as u32),
                    });
                    faults.push(Fault::in_part(at, subject, span, kind));
                } else {
                    unchecked.add(Unchecked::TooManyFindings, 1);
                }
            },
        );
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

struct Outcome {
    /// What is left for the submit.
    rest: Option<Operation>,
    layout: Option<Kind>,
    contents: Option<(Origin, Kind)>,
}

impl Draft {
    /// The usual case: all is closed, the layout is as stated and nothing is lost.
    #[inline]
    fn apply_plainly(&mut self, operation: &Operation, site: &Site) -> bool {
        let (Some(layout), Some(contents)) = (&mut self.layout, &mut self.contents) else {
            return false;
        };
        let is_plain = [NO_LAYOUT, layout.value].contains(&operation.expects)
            && contents.apply_plainly(operation, site);
        if is_plain && operation.becomes != NO_LAYOUT {
            *layout = Layout { value: operation.becomes, set_by: Some(*site) };
        }
        is_plain
    }

    #[inline]
    fn apply(&mut self, operation: &Operation, image: &Image, number: u64, at: &Origin) -> Outcome {
        let mut outcome = Outcome { rest: None, layout: None, contents: None };
        let mut rest =
            Operation { was: self.layout.map_or(self.stated, |it| it.value), ..*operation };
        let around = Circumstances { at, layout: rest.was, is_all_unwritten: false };
        let is_whole = operation.area.is_whole();
        if let Some(contents) = &mut self.contents {
            outcome.contents = contents.apply(operation, &around);
            rest.effect = Effect::None;
        } else {
            let closes = match operation.effect {
                Effect::Overwrite { .. } => is_whole,
                Effect::Draw => is_whole && self.is_wiped,
                Effect::Forget | Effect::ForgetAll => true,
                _ => false,
            };
            if closes {
                self.contents.insert(Contents::UNKNOWN).apply(operation, &around);
            }
            match operation.effect {
                Effect::Discard(_) => self.is_wiped |= is_whole,
                Effect::Overwrite { .. } | Effect::Draw => self.is_wiped = false,
                _ => {}
            }
        }
        if let Some(layout) = &mut self.layout {
            outcome.layout = layout.apply(operation, image, number, &at.site);
            (rest.expects, rest.becomes) = (NO_LAYOUT, NO_LAYOUT);
        } else if operation.becomes != NO_LAYOUT || operation.effect == Effect::ForgetAll {
            self.layout.insert(Layout::UNKNOWN).apply(operation, image, number, &at.site);
        } else if !operation.is_descriptor && operation.expects != NO_LAYOUT {
            if self.stated == operation.expects {
                rest.expects = NO_LAYOUT;
            }
            self.stated = operation.expects;
        }
        let matters = rest.effect != Effect::None || rest.expects != NO_LAYOUT;
        if matters && self.logged != Some(rest) {
            (self.logged, outcome.rest) = (Some(rest), Some(rest));
        }
        outcome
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
