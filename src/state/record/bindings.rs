//! Bound pipelines and descriptor sets, and the accesses that they make of a draw or dispatch.
//!
//! Draws in one *interval*, a stretch of a subpass without a barrier, cannot be told apart by any rule.
//! So a set is applied once for each interval and way of using it. Its descriptors are looked up once
//! and remembered, so that new dynamic offsets take no lock that other threads share.

use super::shader::{Resolved, Timing};
use super::writer::Writer;
use crate::codec::Id;
use crate::codec::view::List;
use crate::lower::descriptor::{self, BindPoint, Place, Source};
use crate::lower::pipeline::{MAX_SETS, Pipeline, SetUses};
use crate::range::{self, Span};
use crate::state::Env;
use crate::state::descriptors::Descriptors;
use crate::state::fault::Unchecked;
use crate::state::object::Body;
use crate::state::recording::{Lookup, NONE, Setting, Uses, Wild};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Default, PartialEq)]
enum BoundSet {
    #[default]
    Nothing,
    /// A position in the recording's programs, with its dynamic offsets.
    Set(u32, SmallVec<[u32; 4]>),
    Pushed,
    DescriptorBuffer,
}

#[derive(Default)]
struct Bound {
    /// The pipeline under stage 0, or shader objects under theirs, as positions in the recording's
    /// programs. A dead or unknown one is [`NONE`].
    programs: SmallVec<[(u32, u32); 2]>,
    sets: Vec<BoundSet>,
    pushed: Descriptors,
    /// A bit for each set that the current interval has seen as it is.
    settled: u32,
    /// A bit for each [`Unchecked`] reason that applies to the work.
    unchecked: u32,
    /// How a settled pipeline uses its first sets; 0 where that is not known.
    keys: [u64; 8],
}

/// How a set was last used.
struct Memo {
    key: u64,
    /// `u64::MAX` until it is applied.
    interval: u64,
    resolved: Range<u32>,
    has_late: bool,
    has_arrays: bool,
}

/// A descriptor, with the positions of its use and of its dynamic offset.
type Entry = (Resolved, u32, Option<u32>);

#[derive(Default)]
pub struct Bindings {
    points: [Bound; 3],
    interval: u64,
    memos: Vec<Memo>,
    entries: Vec<Entry>,
}

/// The pipeline or shader object at a position in the recording's programs.
#[inline]
pub fn pipeline_at(programs: &Uses, position: u32) -> Option<&Pipeline> {
    match &programs.list.get(position as usize)?.object.body {
        Body::Pipeline(pipeline) => Some(pipeline),
        _ => None,
    }
}

const REASONS: [Unchecked; 4] = [
    Unchecked::DescriptorArray,
    Unchecked::DeviceAddress,
    Unchecked::DescriptorBuffer,
    Unchecked::UnknownShader,
];

impl Bound {
    #[inline]
    fn set_mut(&mut self, number: u32) -> Option<&mut BoundSet> {
        if number >= MAX_SETS {
            return None;
        }
        if self.sets.len() <= number as usize {
            self.sets.resize(number as usize + 1, BoundSet::Nothing);
        }
        self.sets.get_mut(number as usize)
    }

    #[inline]
    fn bind(&mut self, number: u32, set: BoundSet) {
        if let Some(bound) =
            self.set_mut(number).filter(|bound| **bound != set || set == BoundSet::Pushed)
        {
            *bound = set;
            self.settled &= !(1 << number);
        }
    }

    fn flag(&mut self, reason: Unchecked) {
        self.unchecked |= 1 << reason as u32;
    }

    /// Whatever a shader could write through the bound sets may be written.
    fn run_unknown(&mut self, writer: &mut Writer) {
        self.flag(Unchecked::UnknownShader);
        let recording = writer.recording();
        recording.wild |= Wild::ADDRESSED | Wild::DESCRIPTORS;
        for set in &self.sets {
            match set {
                BoundSet::Nothing => {}
                BoundSet::Set(position, _) => recording.arrays.push((*position, range::EVERYTHING)),
                BoundSet::Pushed => {
                    recording.pushed.extend(self.pushed.exposed(&range::EVERYTHING).cloned())
                }
                BoundSet::DescriptorBuffer => recording.wild = Wild::all(),
            }
        }
    }
}

impl Bindings {
    pub fn reset(&mut self) {
        for bound in &mut self.points {
            bound.programs.clear();
            bound.sets.clear();
            bound.pushed.reset(None);
        }
        self.memos.clear();
        self.entries.clear();
        self.begin_interval();
    }

    #[inline]
    pub fn begin_interval(&mut self) {
        self.interval += 1;
        self.points.iter_mut().for_each(|bound| bound.settled = 0);
    }

    /// A position in the recording's programs; [`NONE`] with shader objects.
    #[inline]
    pub fn graphics_pipeline(&self) -> u32 {
        match self.points[BindPoint::Graphics as usize].programs[..] {
            [(0, position)] => position,
            _ => NONE,
        }
    }

    /// Returns whether anything changed.
    #[inline]
    pub fn bind_pipeline(
        &mut self,
        point: Option<BindPoint>,
        pipeline: Id,
        writer: &mut Writer,
    ) -> bool {
        let program = (0, writer.keep_program(pipeline).unwrap_or(NONE));
        let bound = point.map(|point| &mut self.points[point as usize]);
        let Some(bound) = bound.filter(|bound| bound.programs[..] != [program]) else {
            return false;
        };
        bound.programs.clear();
        bound.programs.push(program);
        bound.settled = 0;
        true
    }

    pub fn bind_shader(&mut self, stage: u32, shader: Id, writer: &mut Writer) {
        let position = (!shader.is_null()).then(|| writer.keep_program(shader).unwrap_or(NONE));
        if let Some(point) = BindPoint::of_stages(stage).next().filter(|_| stage.is_power_of_two())
        {
            let bound = &mut self.points[point as usize];
            bound.programs.retain(|program| program.0 != 0 && program.0 != stage);
            bound.programs.extend(position.map(|position| (stage, position)));
            bound.settled = 0;
        }
    }

    #[inline]
    pub fn bind_sets(
        &mut self,
        place: Place,
        sets: List<Id>,
        mut offsets: List<u32>,
        writer: &mut Writer,
    ) {
        for (id, number) in sets.zip(place.set..MAX_SETS) {
            let position = if id.is_null() { None } else { writer.keep_program(id) };
            if let Some((point, position)) = place.point.zip(position)
                && self.rebind(point, number, position, writer)
            {
                continue;
            }
            let set = position.map_or(BoundSet::Nothing, |position| {
                let count = match &writer.recording().programs[position].object.body {
                    Body::Set { dynamic_offsets, .. } => *dynamic_offsets,
                    _ => 0,
                };
                let mut own = SmallVec::new();
                offsets.by_ref().take(count as usize).for_each(|offset| own.push(offset));
                BoundSet::Set(position, own)
            });
            if let Some(point) = place.point {
                self.points[point as usize].bind(number, set);
            }
        }
    }

    /// Binds a set that this interval has already seen used in the same way, which leaves nothing for
    /// the next draw to do. Returns whether it is one.
    #[inline]
    fn rebind(
        &mut self,
        point: BindPoint,
        number: u32,
        position: u32,
        writer: &mut Writer,
    ) -> bool {
        let (bound, used) =
            (&mut self.points[point as usize], &writer.recording().programs[position]);
        let is_seen = |memo: &Memo| {
            memo.interval == self.interval && bound.keys.get(number as usize) == Some(&memo.key)
        };
        if bound.settled >> number & 1 != 0
            && matches!(used.object.body, Body::Set { dynamic_offsets: 0, .. })
            && self.memos.get(used.local as usize).is_some_and(is_seen)
            && let Some(BoundSet::Set(bound, _)) = bound.sets.get_mut(number as usize)
        {
            *bound = position;
            return true;
        }
        false
    }

    pub fn bind_buffers(&mut self, place: Place, count: u32) {
        if let Some(point) = place.point {
            for number in (place.set..MAX_SETS).take(count as usize) {
                self.points[point as usize].bind(number, BoundSet::DescriptorBuffer);
            }
        }
    }

    pub fn push(&mut self, place: Place, source: Source, env: &mut Env) {
        let template =
            if let Source::Template(id, _) = source { env.live(id).cloned() } else { None };
        let template = template
            .as_ref()
            .and_then(|it| if let Body::Template(it) = &it.body { Some(it) } else { None });
        let Some(point) = place.point.or(template.and_then(|it| it.point)) else { return };
        let bound = &mut self.points[point as usize];
        let layout = match env.live(place.layout).map(|it| &it.body) {
            Some(Body::PipelineLayout(sets)) => {
                sets.get(place.set as usize).and_then(Option::as_ref)
            }
            _ => None,
        };
        // Earlier pushes survive under a layout that is defined alike.
        let is_alike =
            |known: &Arc<_>| layout.is_some_and(|it| Arc::ptr_eq(known, it) || known == it);
        if !bound.pushed.layout.as_ref().is_some_and(is_alike) {
            bound.pushed.reset(layout.cloned());
        }
        let mut write = |written| bound.pushed.write(written, env);
        match (source, template) {
            (Source::Writes(writes), _) => {
                writes.for_each(|it| descriptor::written(&it, &mut write))
            }
            (Source::Template(_, data), Some(template)) => template.written(&data, write),
            _ => {}
        }
        for stale in bound.sets.iter_mut().filter(|set| **set == BoundSet::Pushed) {
            *stale = BoundSet::Nothing;
        }
        bound.bind(place.set, BoundSet::Pushed);
    }

    /// For work that chooses its own pipelines.
    pub fn run_unknown(&mut self, writer: &mut Writer) {
        self.points.iter_mut().for_each(|bound| bound.run_unknown(writer));
        self.begin_interval();
    }

    /// Makes the accesses of one draw or dispatch.
    #[inline]
    pub fn run(&mut self, point: BindPoint, setting: Setting, writer: &mut Writer) {
        if self.points[point as usize].settled != !0 {
            self.settle(point, setting, writer);
        }
        let unchecked = self.points[point as usize].unchecked;
        if unchecked != 0 {
            for reason in REASONS.into_iter().filter(|it| unchecked >> *it as u32 & 1 != 0) {
                writer.recording().unchecked.add(reason, 1);
            }
        }
    }

    fn settle(&mut self, point: BindPoint, setting: Setting, writer: &mut Writer) {
        // The pipelines and sets are read in place while the writer adds other objects.
        let mut programs = std::mem::take(&mut writer.recording().programs);
        let faults_before = writer.env.faults.len();
        let Self { points, memos, entries, interval } = self;
        let bound = &mut points[point as usize];
        let settled = std::mem::replace(&mut bound.settled, !0);
        if settled == 0 {
            (bound.unchecked, bound.keys) = Default::default();
        }
        for position in 0..bound.programs.len() {
            let pipeline = bound.programs[position].1;
            let Some(shaders) = pipeline_at(&programs, pipeline).map(|it| &it.shaders) else {
                bound.run_unknown(writer);
                continue;
            };
            if shaders.is_unknown {
                bound.run_unknown(writer);
            }
            if shaders.reads_by_address || shaders.writes_by_address {
                bound.flag(Unchecked::DeviceAddress);
                writer.recording().wild |=
                    if shaders.writes_by_address { Wild::ADDRESSED } else { Wild::empty() };
            }
            let mut new_memos = SmallVec::<[(u32, u32); 4]>::new();
            for uses in shaders.sets.iter().filter(|uses| settled >> uses.set & 1 == 0) {
                if let Some(key) = bound.keys.get_mut(uses.set as usize)
                    && bound.programs.len() == 1
                    && !shaders.is_unknown
                {
                    *key = uses.key;
                }
                let mut work = SetWork { uses, setting, entries, writer };
                let (memo, reason) = match bound
                    .sets
                    .get(uses.set as usize)
                    .unwrap_or(&BoundSet::Nothing)
                {
                    BoundSet::Nothing => continue,
                    BoundSet::DescriptorBuffer => (None, Some(work.through_buffer())),
                    BoundSet::Pushed => (None, work.pushed(&bound.pushed)),
                    BoundSet::Set(set, offsets) => {
                        let used = &programs[*set];
                        let Body::Set { descriptors, .. } = &used.object.body else { continue };
                        let known =
                            memos.get(used.local as usize).is_some_and(|memo| memo.key == uses.key);
                        let memo = if known { used.local } else { memos.len() as u32 };
                        if !known {
                            let arrays = |writer: &mut Writer, positions| {
                                writer.recording().arrays.push((*set, positions))
                            };
                            memos.push(work.resolve(&descriptors.lock(), used.object.id, arrays));
                        }
                        let state = &mut memos[memo as usize];
                        let is_new = std::mem::replace(&mut state.interval, *interval) != *interval;
                        if is_new && state.has_late {
                            work.writer.defer(
                                Lookup::Set { set: *set, pipeline, number: uses.set },
                                setting,
                            );
                        }
                        work.apply(state, offsets, is_new);
                        (
                            (!known).then_some((*set, memo)),
                            state.has_arrays.then_some(Unchecked::DescriptorArray),
                        )
                    }
                };
                new_memos.extend(memo);
                reason.into_iter().for_each(|reason| bound.flag(reason));
            }
            new_memos.into_iter().for_each(|(set, memo)| programs[set].local = memo);
        }
        let recording = &mut writer.tracker.recording;
        recording.programs = programs;
        for fault in &mut writer.env.faults[faults_before..] {
            // The route to a dead object could not name its set meanwhile.
            if let (crate::state::fault::Kind::Dead(_), Some(used)) =
                (&fault.kind, recording.objects.find(fault.subject.id))
            {
                fault.others = recording.route(used);
            }
        }
    }
}

/// One pipeline's use of one set.
struct SetWork<'a, 'w> {
    uses: &'a SetUses,
    setting: Setting,
    entries: &'a mut Vec<Entry>,
    writer: &'a mut Writer<'w>,
}

impl SetWork<'_, '_> {
    /// Looks up the descriptors that are known now, and tells `may_write` of those that never are.
    #[inline]
    fn resolve(
        &mut self,
        descriptors: &Descriptors,
        set: Id,
        mut may_write: impl FnMut(&mut Writer, Span),
    ) -> Memo {
        let first = self.entries.len() as u32;
        let mut memo = Memo {
            key: self.uses.key,
            interval: u64::MAX,
            resolved: first..first,
            has_late: false,
            has_arrays: false,
        };
        for (item, position) in self.uses.uses.iter().zip(0..) {
            let Some(binding) = descriptors.binding(item.what.binding).filter(|it| it.count > 0)
            else {
                continue;
            };
            match Timing::of(item, binding) {
                Timing::Now(at) => {
                    let offset = binding
                        .first_offset
                        .map(|first| first.saturating_add((at - binding.first) as u32));
                    let resolved = descriptors.get(at).and_then(|it| self.writer.resolve(it, set));
                    self.entries.extend(resolved.map(|resolved| (resolved, position, offset)));
                }
                Timing::AtSubmit(_) => memo.has_late = true,
                Timing::Never(positions) => {
                    memo.has_arrays = true;
                    if !item.what.writes.is_empty() || item.what.escapes {
                        may_write(self.writer, positions);
                    }
                }
            }
        }
        memo.resolved.end = self.entries.len() as u32;
        memo
    }

    /// Unless the set `is_new` to the interval, only its dynamic offsets can have changed.
    #[inline]
    fn apply(&mut self, memo: &Memo, offsets: &[u32], is_new: bool) {
        for (resolved, position, offset) in
            &self.entries[memo.resolved.start as usize..memo.resolved.end as usize]
        {
            if (is_new || offset.is_some())
                && let Some(item) = self.uses.uses.get(*position as usize)
            {
                let offset = offset.and_then(|at| offsets.get(at as usize)).copied().unwrap_or(0);
                self.writer.use_descriptor(resolved, item, offset, self.setting);
            }
        }
    }

    fn pushed(&mut self, descriptors: &Descriptors) -> Option<Unchecked> {
        let memo = self.resolve(descriptors, Id::NULL, |writer, positions| {
            writer.recording().pushed.extend(descriptors.exposed(&positions).cloned());
        });
        self.apply(&memo, &[], true);
        self.entries.truncate(memo.resolved.start as usize);
        memo.has_arrays.then_some(Unchecked::DescriptorArray)
    }

    fn through_buffer(&mut self) -> Unchecked {
        if self.uses.uses.iter().any(|item| !item.what.writes.is_empty() || item.what.escapes) {
            self.writer.recording().wild = Wild::all();
        }
        Unchecked::DescriptorBuffer
    }
}
