//! What is known of each buffer and image while a command buffer records.

use super::drafts::Draft;
use crate::lower::barrier::Barrier as Spelled;
use crate::lower::scope::Usage;
use crate::range::{self, Area, RangeMap, Span};
use crate::schema::vk;
use crate::state::hazard::{Access, Exported, Hazards, Past, Race, Traits};
use crate::state::object::Shape;
use crate::state::order::Time;
use crate::state::recording::{Action, NONE, Recording, Step};
use rustc_hash::FxHashMap;

const RECENT_READ_BITS: u32 = 8;

/// A position among a recording's buffers and images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrackId(pub(super) u32);

pub(super) struct Track {
    /// A position in [`Recording::objects`].
    pub used: u32,
    pub shape: Shape,
    pub is_verbatim: bool,
    pub is_exposed: bool,
    pub is_foreign: bool,
    /// It is listed in [`Tracker::dirty`].
    pub is_dirty: bool,
    /// When it last became an attachment or a shader's output.
    pub targeted: Option<Time>,
    /// Counts its writes; a read shares a step only with one of the same generation.
    pub generation: u32,
    /// The last of the read steps that are not in `hazards` yet.
    pub last_read: u32,
    /// Its last entry in [`Recording::memory`], for each kind of use.
    pub last_memory: [u32; 3],
    pub hazards: Hazards,
    pub drafts: RangeMap<Draft>,
}

type ReadKey = (TrackId, u32, Span, Usage, Traits, Area);

#[derive(Default)]
pub struct Tracker {
    pub recording: Recording,
    pub family: u32,
    /// Every access becomes a step, and nothing is checked here.
    is_verbatim: bool,
    /// Those from `track_count` on are spares.
    pub(super) tracks: Vec<Track>,
    track_count: usize,
    dirty: Vec<TrackId>,
    pub(super) read_steps: FxHashMap<ReadKey, u32>,
    /// The time of the last checkpoint.
    pub(super) floor: Time,
    /// Positions in [`Recording::labels`] of the open labels, and how many of those are in use.
    pub(super) open_labels: Vec<u32>,
    pub(super) label_count: usize,
    /// `recording.memory` is coalesced when it has grown to this length.
    pub(super) memory_limit: usize,
    pub pending_barriers: Vec<Spelled>,
    pub(super) races: Vec<Race>,
    /// Counts the stretches of a subpass without a barrier.
    pub interval: u64,
    /// Some reads that draws have made, each with its interval, by a hash. Empty until the first.
    recent_reads: Vec<(u64, TrackId, Span, Usage)>,
}

impl Tracker {
    pub fn new(family: u32) -> Self {
        Self { family, ..Self::default() }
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
    pub(super) fn export(&mut self) {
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
            track.drafts.drain(|span, Draft { layout, contents, .. }| {
                if layout.is_some() || contents.is_some() {
                    step(span, Action::Subresources(subresources.len() as u32));
                    subresources.push((layout, contents));
                }
            });
            track.is_dirty = false;
        }
    }

    /// Whether a draw of this interval has made the same read, which then stands for this one.
    #[inline]
    pub fn repeats_read(&mut self, id: TrackId, span: &Span, usage: Usage) -> bool {
        if self.recent_reads.is_empty() && !self.is_verbatim {
            self.make_room_for_reads();
        }
        let mixed = (span.start ^ span.end << 24 ^ u64::from(id.0) << 48)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let read = (self.interval, id, span.clone(), usage);
        let entry = self.recent_reads.get_mut((mixed >> (u64::BITS - RECENT_READ_BITS)) as usize);
        entry.is_some_and(|entry| std::mem::replace(entry, read.clone()) == read)
    }

    #[cold]
    fn make_room_for_reads(&mut self) {
        let none = (0, TrackId(NONE), 0..0, Usage::TRANSITION);
        self.recent_reads = vec![none; 1 << RECENT_READ_BITS];
    }

    #[inline]
    pub(super) fn track(&mut self, TrackId(position): TrackId) -> &mut Track {
        &mut self.tracks[position as usize]
    }

    #[inline]
    pub(super) fn mark_dirty(&mut self, id: TrackId) {
        if !std::mem::replace(&mut self.track(id).is_dirty, true) {
            self.dirty.push(id);
        }
    }

    pub(super) fn add_track(&mut self, used: u32, keeps_history: bool) -> Option<TrackId> {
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
            targeted: None,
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
