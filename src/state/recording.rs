//! What a finished command buffer leaves for its submits.

use super::contents::{Contents, Layout, Operation};
use super::descriptors::Descriptor;
use super::effects::DeviceUse;
use super::fault::{Fault, Gap, NearMiss, Tally};
use super::hazard::{Access, Barrier, Past, Traits, Writes};
use super::object::Object;
use super::order::{Occurrence, Order, Time};
use super::site::{Labels, Origin, Site};
use crate::codec::{Id, IdMap};
use crate::lower::Certainty;
use crate::lower::barrier::Families;
use crate::lower::scope::{Dependency, Masks, Usage};
use crate::range::{self, Span};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;

/// Stands for no position in a vector.
pub const NONE: u32 = u32::MAX;

/// An object that must outlive the command buffer's execution.
pub struct Used {
    pub object: Arc<Object>,
    /// When it was first used.
    pub at: Time,
    /// The view, resource, set or framebuffer that brought it in, or null.
    pub via: Id,
    /// The recorder's state for it.
    pub local: u32,
    /// It was dead already, and has had its finding.
    pub is_reported: bool,
    /// Every access to it is a step.
    pub is_verbatim: bool,
}

#[derive(Default)]
pub struct Uses {
    pub list: Vec<Used>,
    positions: IdMap<u32>,
}

impl Uses {
    #[inline]
    pub fn position(&self, id: Id) -> Option<u32> {
        self.positions.get(&id).copied()
    }

    pub fn find(&self, id: Id) -> Option<&Used> {
        self.position(id).map(|position| &self[position])
    }

    #[inline]
    pub fn add(&mut self, object: Arc<Object>, at: Time, via: Id) -> u32 {
        let position = self.list.len() as u32;
        self.positions.insert(object.id, position);
        self.list.push(Used {
            object,
            at,
            via,
            local: NONE,
            is_reported: false,
            is_verbatim: false,
        });
        position
    }

    fn clear(&mut self) {
        self.list.clear();
        self.positions.clear();
    }
}

impl std::ops::Index<u32> for Uses {
    type Output = Used;

    #[inline]
    fn index(&self, position: u32) -> &Used {
        &self.list[position as usize]
    }
}

impl std::ops::IndexMut<u32> for Uses {
    #[inline]
    fn index_mut(&mut self, position: u32) -> &mut Used {
        &mut self.list[position as usize]
    }
}

/// Something to do to a resource's real state.
pub struct Step {
    /// A position in [`Recording::objects`], or [`NONE`].
    pub resource: u32,
    pub span: Span,
    pub action: Action,
}

/// Numbers are positions in the recording's vector of that name.
pub enum Action {
    /// It stands for equal reads up to the time `last`. `previous` is the recorder's.
    Read {
        access: Access,
        last: Time,
        previous: u32,
    },
    /// A transition has a barrier; otherwise it is [`NONE`].
    Write {
        access: Access,
        barrier: u32,
    },
    Flush {
        at: Time,
        barrier: u32,
    },
    MayWrite(Time),
    Operate(Time, Operation),
    Transfer(Time, Transfer),
    /// The state that a closed range is left in.
    Writes(u32),
    Subresources(u32),
    /// The recorder started afresh here, so it did not check later accesses against earlier ones.
    Checkpoint(Time),
    Secondaries(u32),
    Lates(u32),
    Faults(u32),
}

/// One half of a queue family ownership transfer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub families: Families,
    pub layouts: [u32; 2],
    pub is_release: bool,
}

/// How the accesses of a draw or dispatch relate to those around it.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// See [`Access::since`]; `None` outside a pass.
    pub since: Option<Time>,
    pub traits: Traits,
    /// No fragment shader runs.
    pub discards_primitives: bool,
}

impl Setting {
    pub const ALONE: Self =
        Self { since: None, traits: Traits::empty(), discards_primitives: false };
}

/// Accesses whose resource is known only at the submit.
pub struct Late {
    pub at: Time,
    pub setting: Setting,
    pub what: Lookup,
}

pub enum Lookup {
    /// Update-after-bind descriptors. The numbers are positions in [`Recording::programs`].
    Set {
        set: u32,
        pipeline: u32,
        number: u32,
    },
    Address(Span, Usage, Certainty),
}

pub struct Secondary {
    pub recording: Arc<Recording>,
    /// What is added to its times.
    pub base: Time,
    pub setting: Setting,
    pub labels: Labels,
}

/// A barrier as the application spelled it, kept to explain hazards.
pub struct Note {
    pub at: Time,
    pub masks: Masks,
    /// Null for a global barrier.
    pub resource: Id,
    pub span: Span,
}

bitflags::bitflags! {
    /// What a recording may write without naming it.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Wild: u8 {
        /// Any buffer whose device address is known.
        const ADDRESSED = 1;
        /// Any storage image.
        const IMAGES = 1 << 1;
        /// Storage resources through descriptors that were not followed.
        const DESCRIPTORS = 1 << 2;
    }
}

#[derive(Default)]
pub struct Recording {
    /// The time of its last command.
    pub end: Time,
    /// Pipelines, shader objects and descriptor sets.
    pub programs: Uses,
    pub objects: Uses,
    pub steps: Vec<Step>,
    pub order: Order<Vec<Occurrence>>,
    /// The first time of each call that has one, and a position in `labels` or [`NONE`].
    pub marks: Vec<(Time, Site, u32)>,
    pub labels: Vec<Labels>,
    pub notes: Vec<Note>,
    pub barriers: Vec<Barrier>,
    pub writes: Vec<Writes>,
    pub subresources: Vec<(Option<Layout>, Option<Contents>)>,
    pub secondaries: Vec<Secondary>,
    pub lates: Vec<Late>,
    /// Faults in contents, which hold only if nothing turns out to write the image unseen.
    pub faults: Vec<Fault>,
    /// What it does to exposed resources, by position in `objects`.
    pub memory: Vec<((u32, DeviceUse), Span)>,
    /// Descriptors that it may write through, by position of the set in `programs`.
    pub arrays: Vec<(u32, Span)>,
    /// The same for pushed descriptors.
    pub pushed: Vec<Descriptor>,
    pub wild: Wild,
    /// The events that it sets, with the last time and whether that waits for any stage.
    pub events: FxHashMap<Id, (Time, bool)>,
    /// The events that it waits for the host to set.
    pub gates: SmallVec<[Id; 2]>,
    /// How many secondaries it runs, theirs included, and how deeply they nest.
    pub descendants: u32,
    pub depth: u32,
    /// What it draws to in the pass that it continues.
    pub draws: super::record::Draws,
    pub unchecked: Tally,
}

impl Recording {
    /// Keeps the allocations, and `labels` for the next recording to reuse.
    pub fn clear(&mut self) {
        macro_rules! clear {
            ($($field:ident)*) => { $(self.$field.clear();)* };
        }
        clear!(programs objects steps marks notes barriers writes subresources secondaries lates faults memory arrays pushed events gates);
        self.order.trim(|_, occurrences, _| occurrences.clear());
        (self.end, self.descendants, self.depth) = (0, 0, 0);
        (self.wild, self.draws, self.unchecked) = Default::default();
    }

    pub fn uses(&self) -> impl Iterator<Item = &Used> {
        self.programs.list.iter().chain(&self.objects.list)
    }

    pub fn find(&self, id: Id) -> Option<&Used> {
        self.objects.find(id).or_else(|| self.programs.find(id))
    }

    /// The objects through which it came to use one, nearest first.
    pub fn route(&self, used: &Used) -> Vec<Arc<Object>> {
        const LONGEST: usize = 4;
        let route = std::iter::successors(self.find(used.via), |used| self.find(used.via));
        route.take(LONGEST).map(|used| used.object.clone()).collect()
    }

    fn secondary_at(&self, time: Time) -> Option<&Secondary> {
        let started = self.secondaries.partition_point(|it| it.base < time);
        self.secondaries[..started].last().filter(|it| time <= it.base + it.recording.end)
    }

    /// The call at a time, which may be in a secondary.
    #[inline]
    pub fn origin(&self, time: Time) -> Option<Origin> {
        if let Some(secondary) = self.secondary_at(time) {
            let Origin { site, labels } = secondary.recording.origin(time - secondary.base)?;
            return Some(Origin { site, labels: labels.under(&secondary.labels) });
        }
        // Most calls take one time each, so counting from either end tends to find the mark.
        let guesses = [
            time.wrapping_sub(1),
            (self.marks.len() as Time).wrapping_add(time).wrapping_sub(self.end + 1),
        ];
        let is_at = |guess: &usize| {
            self.marks.get(*guess).is_some_and(|mark| mark.0 <= time)
                && self.marks.get(guess + 1).is_none_or(|next| time < next.0)
        };
        let position = guesses.map(|guess| guess as usize).into_iter().find(is_at);
        let searched = || self.marks.partition_point(|mark| mark.0 <= time).checked_sub(1);
        let (_, site, label) = &self.marks[position.or_else(searched)?];
        Some(Origin {
            site: *site,
            labels: self.labels.get(*label as usize).cloned().unwrap_or_default(),
        })
    }

    pub fn site(&self, time: Time) -> Option<Site> {
        self.origin(time).map(|origin| origin.site)
    }

    /// Offers its barriers between two accesses to `search`. Its times start at `base`.
    pub fn search_barriers(&self, base: Time, search: &mut BarrierSearch) {
        let [from, to] =
            [search.first.born, search.second.born].map(|time| time.saturating_sub(base));
        let between = &self.notes[..self.notes.partition_point(|note| note.at <= to)];
        let between = &between[between.partition_point(|note| note.at < from)..];
        // The barrier that was meant is close to one of the accesses.
        let (early, rest) = between.split_at(between.len().min(BarrierSearch::NEARBY));
        for note in early.iter().chain(&rest[rest.len().saturating_sub(BarrierSearch::NEARBY)..]) {
            search.offer(note, note.at + base, || self.site(note.at));
        }
        let started = &self.secondaries[..self.secondaries.partition_point(|it| it.base < to)];
        for it in started
            .iter()
            .rev()
            .take(BarrierSearch::NEARBY)
            .filter(|it| it.base + it.recording.end >= from)
        {
            it.recording.search_barriers(base + it.base, search);
        }
    }
}

/// Looks for the barrier that comes closest to ordering two accesses.
pub struct BarrierSearch<'a> {
    pub first: &'a Past,
    pub second: &'a Past,
    pub resource: Id,
    pub span: &'a Span,
    /// With its score, then its time.
    best: Option<((i32, Time), NearMiss)>,
}

impl<'a> BarrierSearch<'a> {
    pub const NEARBY: usize = 32;

    pub fn new(first: &'a Past, second: &'a Past, resource: Id, span: &'a Span) -> Self {
        Self { first, second, resource, span, best: None }
    }

    pub fn finish(self) -> Gap {
        self.best.map_or(Gap::NoBarrier, |best| Gap::Barrier(best.1))
    }

    fn offer(&mut self, note: &Note, at: Time, site: impl FnOnce() -> Option<Site>) {
        let (first, second) = (self.first, self.second);
        let is_here = note.resource == self.resource && range::overlap(&note.span, self.span);
        let is_elsewhere = !is_here && !note.resource.is_null();
        let [is_first, is_second] = [first, second].map(|it| it.born == at && !is_elsewhere);
        let dependency = Dependency::new(&note.masks);
        // A mask's stage must be named outright where its access type matters.
        let lacks = |it: &Past, stages: u64, needs_access: bool, named: [u64; 2]| {
            let has =
                |stages, access| it.usage.is_in(crate::lower::scope::access_scope(stages, access));
            let has_stage =
                if needs_access { has(named[0], !0) } else { stages & it.usage.stages() != 0 };
            let has_access = !needs_access || has(!0, named[1]);
            let stage = it.usage.stages();
            [if has_stage { 0 } else { stage }, if has_access { 0 } else { it.usage.access() }]
        };
        let masks = note.masks;
        let [src_stages, src_access] = match is_first || first.usage == Usage::TRANSITION {
            true => [0; 2],
            false => lacks(
                first,
                dependency.after,
                first.is_write(),
                [masks.src_stages, masks.src_access],
            ),
        };
        let [dst_stages, dst_access] = match is_second || second.usage == Usage::TRANSITION {
            true => [0; 2],
            false => lacks(
                second,
                dependency.before,
                !second.is_write(),
                [masks.dst_stages, masks.dst_access],
            ),
        };
        let flaws =
            [src_stages, src_access, dst_stages, dst_access].iter().filter(|it| **it != 0).count()
                as i32;
        if is_elsewhere && (flaws > 0 || !first.is_write()) {
            return;
        }
        let is_flawless = flaws == 0 && !is_elsewhere;
        let score = 4 * i32::from(is_here) + 8 * i32::from(is_second) + 4 * i32::from(is_first)
            - flaws
            - 2 * i32::from(is_elsewhere)
            - 16 * i32::from(is_flawless && !is_second);
        if self.best.is_none_or(|best| best.0 < (score, at))
            && let Some(site) = site()
        {
            let lacks = Masks { src_stages, src_access, dst_stages, dst_access };
            self.best = Some(((score, at), NearMiss { site, masks, lacks, is_elsewhere }));
        }
    }
}
