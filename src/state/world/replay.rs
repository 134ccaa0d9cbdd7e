//! Applies a batch's steps to the real state of its buffers and images.

use super::queue::{FIRST_REAL, Point, Queue};
use super::run::Run;
use super::timeline::Runs;
use super::{Slots, State, Subresource, Tracked, World, ownership};
use crate::lower::image::Image;
use crate::range::{self, EVERYTHING, Span};
use crate::schema::vk;
use crate::state::Env;
use crate::state::contents::{
    Circumstances, Contents, Effect, Layout, NO_LAYOUT, Operation, Reader,
};
use crate::state::effects::{Happening, Moment};
use crate::state::fault::{Fault, Gap, Hazard, Kind, Ownership, Tally, Unchecked, Uninitialized};
use crate::state::hazard::{Access, Barrier, Past, Race, Traits};
use crate::state::object::{Object, Resource};
use crate::state::order::{Order, QueueIndex, Time};
use crate::state::recording::{Action, BarrierSearch, Recording, Setting, Step, Used};
use crate::state::site::{Labels, Origin};
use smallvec::SmallVec;
use std::sync::Arc;

/// A resource with more ranges in flight than this has them forgotten.
const MAX_PIECES: usize = 1 << 15;

struct Replay<'a, 'e> {
    slots: &'a mut Slots,
    queues: &'a [Queue],
    order: &'a Order<Runs>,
    unchecked: &'a mut Tally,
    history: &'a mut Vec<Moment>,
    has_lost_descriptors: bool,
    queue: QueueIndex,
    races: Vec<Race>,
    env: &'a mut Env<'e>,
}

/// Where a recording runs.
#[derive(Clone, Copy)]
struct Frame<'a> {
    recording: &'a Recording,
    base: Time,
    /// The recorder has checked its accesses from this time on against each other.
    floor: Time,
    /// Of the pass that it continues.
    setting: Setting,
    labels: &'a Labels,
}

impl Frame<'_> {
    #[inline]
    fn origin(&self, time: Time) -> Option<Origin> {
        self.recording
            .origin(time)
            .map(|Origin { site, labels }| Origin { site, labels: labels.under(self.labels) })
    }

    #[inline]
    fn place(&self, access: &Access, queue: QueueIndex) -> Access {
        let mut placed = access.moved(self.base, queue);
        if let (0, Some(since)) = (access.since, self.setting.since) {
            (placed.since, placed.it.traits) = (since, placed.it.traits | self.setting.traits);
        }
        placed
    }

    #[inline]
    fn barrier(&self, position: u32) -> Option<Barrier> {
        self.recording
            .barriers
            .get(position as usize)
            .map(|it| Barrier { before: it.before + self.base, ..*it })
    }
}

/// The resource and range of a step.
#[derive(Clone, Copy)]
struct Subject<'a> {
    used: &'a Used,
    resource: &'a Resource,
    span: &'a Span,
}

impl Subresource {
    fn created(image: &Image) -> Self {
        let is_blank = image.initial_layout == vk::IMAGE_LAYOUT_UNDEFINED;
        let contents = if is_blank { Contents::NEVER } else { Contents::UNKNOWN };
        Self { layout: Layout { value: image.initial_layout, set_by: None }, contents }
    }
}

impl World {
    pub(super) fn replay(&mut self, point: Point, env: &mut Env) {
        let Self { slots, queues, order, unchecked, output, has_lost_descriptors, .. } = self;
        let Some(batch) = queues[usize::from(point.queue)].batch(point.serial) else { return };
        let (history, has_lost_descriptors) = (&mut output.history, *has_lost_descriptors);
        let mut replay = Replay {
            slots,
            queues,
            order,
            unchecked,
            history,
            has_lost_descriptors,
            queue: point.queue,
            races: Vec::new(),
            env,
        };
        for run in &batch.runs {
            replay.run(run, run.base, Setting::ALONE, &batch.at.labels);
        }
    }
}

impl Replay<'_, '_> {
    fn run(&mut self, run: &Run, base: Time, setting: Setting, labels: &Labels) {
        let mut frame = Frame { recording: &run.recording, base, floor: base + 1, setting, labels };
        for step in &run.recording.steps {
            match step.action {
                Action::Checkpoint(time) => frame.floor = base + time,
                Action::Secondaries(position) => {
                    let secondary = &run.recording.secondaries[position as usize];
                    let setting = match secondary.setting.since {
                        Some(0) => setting,
                        since => {
                            Setting { since: since.map(|time| time + base), ..secondary.setting }
                        }
                    };
                    self.run(
                        &run.children[position as usize],
                        base + secondary.base,
                        setting,
                        &secondary.labels.under(labels),
                    );
                }
                Action::Lates(position) => {
                    let Some(late) = &run.late else { continue };
                    let start =
                        position.checked_sub(1).map_or(0, |earlier| late.ends[earlier as usize]);
                    let frame = Frame { recording: &late.recording, ..frame };
                    late.recording.steps[start..late.ends[position as usize]]
                        .iter()
                        .for_each(|step| _ = self.step(step, &frame));
                }
                _ => _ = self.step(step, &frame),
            }
        }
    }

    #[inline]
    fn step(&mut self, step: &Step, frame: &Frame) -> Option<()> {
        let (recording, span) = (frame.recording, &step.span);
        let used = recording.objects.list.get(step.resource as usize)?;
        let subject = Subject { used, resource: used.object.resource()?, span };
        if self.env.settings.keeps_history {
            self.remember(step, subject, frame);
        }
        let tracked = self.slots.tracked(&used.object)?;
        match step.action {
            Action::Read { ref access, last, .. } => {
                let access = frame.place(access, self.queue);
                self.access(subject, &access, None, frame);
                self.slots
                    .tracked(&used.object)?
                    .hazards
                    .add_read(span, Past { born: last + frame.base, ..access.it });
            }
            Action::Write { ref access, barrier } => {
                let (access, barrier) = (frame.place(access, self.queue), frame.barrier(barrier));
                self.access(subject, &access, barrier.as_ref(), frame);
                self.slots.tracked(&used.object)?.hazards.add_write(
                    span,
                    access.it,
                    barrier.as_ref(),
                );
                // A block's last member may be followed by padding, which is copied along with it.
                let padding =
                    if access.it.usage.is_shader() { span.end.wrapping_neg() % 16 } else { 0 };
                let span = &(span.start..span.end.saturating_add(padding));
                self.mark_written(Subject { span, ..subject });
            }
            Action::Flush { at, barrier } => {
                let (barrier, at, queue, order) =
                    (frame.barrier(barrier)?, at + frame.base, self.queue, self.order);
                tracked.hazards.flush(span, &barrier, queue, at, order);
                self.each_alias(subject, |_, tracked, span| {
                    tracked.hazards.flush(span, &barrier, queue, at, order)
                });
            }
            Action::MayWrite(_) => {
                tracked.owners.remove(span);
                self.mark_written(subject);
            }
            Action::Operate(time, ref operation) => {
                self.operate(subject, operation, &frame.origin(time)?)?
            }
            Action::Transfer(time, half) => {
                let at = frame.origin(time)?;
                let (span, fault) = ownership::transfer(&mut tracked.owners, span, half, at.site)?;
                self.report_ownership(subject, &span, fault, at);
            }
            Action::Writes(position) => tracked.hazards.import(
                span,
                &recording.writes[position as usize],
                frame.base,
                self.queue,
            ),
            Action::Subresources(position) => {
                let ((layout, contents), image) =
                    (&recording.subresources[position as usize], subject.resource.image()?);
                tracked.subresources.update(
                    span,
                    || Subresource::created(image),
                    |_, it| {
                        it.layout = layout.unwrap_or(it.layout);
                        if let Some(contents) = contents {
                            it.contents.clone_from(contents);
                            it.contents.relabel(frame.labels);
                        }
                    },
                );
            }
            Action::Faults(position) if self.knows_contents(subject.resource) => {
                let mut fault = recording.faults[position as usize].clone();
                fault.at.labels = fault.at.labels.under(frame.labels);
                self.env.faults.push(fault);
            }
            _ => {}
        }
        Some(())
    }

    #[inline]
    fn knows_contents(&self, resource: &Resource) -> bool {
        !(resource.is_opaque.get() || resource.is_storage && self.has_lost_descriptors)
    }

    /// Checks an access against earlier ones, the owner of its range and, for a buffer, its contents.
    #[inline]
    fn access(
        &mut self,
        subject: Subject,
        access: &Access,
        barrier: Option<&Barrier>,
        frame: &Frame,
    ) -> Option<()> {
        let Subject { used, resource, span } = subject;
        let (order, it, time) = (self.order, &access.it, access.it.born - frame.base);
        let tracked = self.slots.tracked(&used.object)?;
        if tracked.hazards.pieces() > tracked.tidy_at {
            tracked.hazards.forget_completed(order);
            if tracked.hazards.pieces() > MAX_PIECES {
                tracked.hazards.clear();
                self.unchecked.add(Unchecked::Fragmented, 1);
            }
            tracked.tidy_at = 2 * tracked.hazards.pieces() + 16;
        }
        let since = if used.is_verbatim { access.since } else { access.since.min(frame.floor) };
        tracked.hazards.check(span, &Access { since, ..*access }, barrier, order, &mut self.races);
        let misowned = (resource.device.has_several_families
            && resource.is_exclusive
            && !it.traits.contains(Traits::UNCHECKED))
        .then(|| {
            change_owner(tracked, span, it, &self.queues[usize::from(self.queue)], || {
                frame.recording.site(time)
            })
        });
        if !self.races.is_empty() {
            self.report_races(subject, it, None, frame);
        }
        if let Some((span, fault)) = misowned.flatten() {
            self.report_ownership(subject, &span, fault, frame.origin(time)?);
        }
        if resource.is_aliased.get() {
            self.check_aliases(subject, access, barrier, frame);
        }
        if it.traits.intersects(Traits::NEEDS_SOME | Traits::NEEDS_ALL)
            && !it.traits.contains(Traits::UNCHECKED)
        {
            self.check_written(subject, it, frame);
        }
        Some(())
    }

    #[inline]
    fn check_written(
        &mut self,
        Subject { used, resource, span }: Subject,
        read: &Past,
        frame: &Frame,
    ) -> Option<()> {
        let binding = resource.binding.get().filter(|_| self.knows_contents(resource))?;
        let (bytes, mut unwritten) = (range::within(&binding.bytes, span), None);
        self.slots.allocation(&binding.memory)?.written.gaps(
            &bytes,
            |()| true,
            |gap| _ = unwritten.get_or_insert(gap),
        );
        let gap =
            unwritten.filter(|gap| *gap == bytes || read.traits.contains(Traits::NEEDS_ALL))?;
        let mut is_written_unseen = false;
        self.each_alias(Subject { used, resource, span }, |alias, _, _| {
            is_written_unseen |=
                alias.resource().is_some_and(|it| it.is_opaque.get() || it.is_storage);
        });
        let reader = match read.traits {
            traits if traits.contains(Traits::NEEDS_ALL) => Reader::Transfer,
            _ if read.usage.is_shader() => {
                Reader::Shader { is_unconditional: true, is_one_subresource: false }
            }
            _ => Reader::Input,
        };
        let span = gap.start - binding.bytes.start..gap.end - binding.bytes.start;
        let fault = Fault::in_part(
            frame.origin(read.born - frame.base)?,
            &used.object,
            &span,
            Kind::Uninitialized(Uninitialized(reader)),
        );
        self.env.faults.extend((!is_written_unseen).then_some(fault));
        Some(())
    }

    /// Notes written memory. Images that share it no longer hold what they did.
    #[inline]
    fn mark_written(&mut self, subject: Subject) {
        if let Some(binding) =
            subject.resource.binding.get().filter(|_| subject.resource.image().is_none())
            && let Some(allocation) = self.slots.allocation(&binding.memory)
        {
            allocation.write(&range::within(&binding.bytes, subject.span));
        }
        let is_buffer = subject.resource.image().is_none();
        if !is_buffer && let Some(own) = self.slots.tracked(&subject.used.object) {
            own.is_overlaid = false;
        }
        self.each_alias(subject, |alias, tracked, span| {
            tracked.owners.remove(span);
            if alias.resource().is_some_and(|it| it.image().is_some()) {
                tracked.forget_subresources();
                tracked.is_overlaid |= is_buffer;
            }
        });
    }

    /// Visits the other resources over a subject's memory, each with its own span there.
    #[inline]
    fn each_alias(
        &mut self,
        subject: Subject,
        mut visit: impl FnMut(&Arc<Object>, &mut Tracked, &Span),
    ) -> Option<()> {
        let binding =
            subject.resource.binding.get().filter(|_| subject.resource.is_aliased.get())?;
        let bytes = binding.bytes_of(subject.resource, subject.span);
        let mut numbers = SmallVec::<[u32; 8]>::new();
        self.slots.allocation(&binding.memory)?.bound.overlapping(&bytes, |_, number| {
            numbers.extend((number != subject.used.object.slot).then_some(number));
        });
        numbers.sort_unstable();
        for number in numbers {
            if let Some(super::Slot { object, state: State::Resource(tracked), .. }) =
                self.slots.at(number)
                && let Some((resource, Some(own))) =
                    object.resource().map(|it| (it, it.binding.get()))
            {
                let shared = range::common(&bytes, &own.bytes);
                let span =
                    shared.start - own.bytes.start..shared.end.saturating_sub(own.bytes.start);
                visit(
                    object,
                    tracked,
                    if resource.image().is_some() { &EVERYTHING } else { &span },
                );
            }
        }
        Some(())
    }

    /// Only two buffers are known to share the very bytes that they access.
    fn check_aliases(
        &mut self,
        subject: Subject,
        access: &Access,
        barrier: Option<&Barrier>,
        frame: &Frame,
    ) {
        let (order, mut found) = (self.order, Vec::new());
        self.each_alias(subject, |alias, tracked, span| {
            // A recording that began before they were aliases hands over its state out of order.
            let is_in_order = subject.used.is_verbatim
                && frame.recording.objects.find(alias.id).is_none_or(|it| it.is_verbatim);
            let mut whole =
                Access { it: Past { area: range::Area::WHOLE, ..access.it }, ..*access };
            let is_exact = subject.resource.image().is_none() && *span != EVERYTHING;
            whole.it.traits |= if is_exact { Traits::empty() } else { Traits::LIKELY };
            let mut races = Vec::new();
            if is_in_order {
                tracked.hazards.check(span, &whole, barrier, order, &mut races);
            }
            if access.it.is_write() {
                tracked.hazards.forget(span);
            }
            races.truncate(1);
            found.push((alias.clone(), whole.it, races));
        });
        for (alias, second, races) in found {
            self.races
                .extend(races.into_iter().map(|race| Race { span: subject.span.clone(), ..race }));
            self.report_races(subject, &second, Some(&alias), frame);
        }
    }

    #[cold]
    fn report_races(
        &mut self,
        subject: Subject,
        second: &Past,
        alias: Option<&Arc<Object>>,
        frame: &Frame,
    ) {
        let (object, own) = (&subject.used.object, &self.queues[usize::from(self.queue)]);
        for Race { span, prior, has_arrived } in self.races.drain(..) {
            let run = self.queues[usize::from(prior.queue)].run_at(prior.born);
            let first_site = run.and_then(|run| run.recording.site(prior.born - run.base));
            let Some((first_site, at)) = first_site.zip(frame.origin(second.born - frame.base))
            else {
                continue;
            };
            let mut search = BarrierSearch::new(&prior, second, object.id, &span);
            let runs = own
                .pending
                .iter()
                .rev()
                .flat_map(|batch| batch.runs.iter().rev())
                .filter(|run| run.base != 0 && run.base < second.born);
            for run in runs
                .take_while(|run| run.base + run.recording.end >= prior.born)
                .take(BarrierSearch::NEARBY)
            {
                run.recording.search_barriers(run.base, &mut search);
            }
            let gap = match prior.queue == self.queue {
                true => search.finish(),
                false if has_arrived => Gap::WaitStages,
                false => Gap::NoSemaphore,
            };
            let hazard =
                Kind::Hazard(Box::new(Hazard { first: prior, first_site, second: *second, gap }));
            self.env.faults.push(Fault {
                others: alias.cloned().into_iter().collect(),
                ..Fault::in_part(at, object, &span, hazard)
            });
        }
    }

    /// The host may have written a buffer since its owner did, which takes no transfer.
    fn report_ownership(
        &mut self,
        Subject { used, resource, .. }: Subject,
        span: &Span,
        fault: Ownership,
        at: Origin,
    ) {
        let allocation = resource.binding.get().and_then(|it| self.slots.allocation(&it.memory));
        let is_mapped = resource.is_exposed.get() && allocation.is_some_and(|it| it.was_mapped);
        let may_be_optional =
            resource.device.has_maintenance9 || is_mapped || resource.is_opaque.get();
        if !(resource.is_foreign.get()
            || may_be_optional && matches!(fault, Ownership::NotTransferred { .. }))
        {
            self.env.faults.push(Fault::in_part(at, &used.object, span, Kind::Ownership(fault)));
        }
    }

    #[inline]
    fn operate(
        &mut self,
        Subject { used, resource, span }: Subject,
        operation: &Operation,
        at: &Origin,
    ) -> Option<()> {
        let (image, knows_contents) = (
            resource.image().filter(|_| !resource.is_foreign.get())?,
            self.knows_contents(resource),
        );
        let subresources = &mut self.slots.tracked(&used.object)?.subresources;
        let is_all_unwritten = matches!(operation.effect, Effect::Read(Reader::Shader { .. }))
            && subresources.get(&EVERYTHING).all(|it| it.1.contents.is_unwritten());
        subresources.update(
            span,
            || Subresource::created(image),
            |span, Subresource { layout, contents }| {
                let was = if operation.was == NO_LAYOUT { layout.value } else { operation.was };
                let in_contents =
                    contents.apply(operation, &Circumstances { at, layout: was, is_all_unwritten });
                let in_layout = layout
                    .apply(operation, image, span.start, &at.site)
                    .map(|kind| (at.clone(), kind));
                for (at, kind) in
                    in_layout.into_iter().chain(in_contents.filter(|_| knows_contents))
                {
                    self.env.faults.push(Fault::in_part(at, &used.object, span, kind));
                }
            },
        );
        Some(())
    }

    #[cold]
    fn remember(&mut self, step: &Step, subject: Subject, frame: &Frame) {
        let (time, happenings) = match step.action {
            Action::Read { access: Access { it, .. }, .. }
            | Action::Write { access: Access { it, .. }, .. } => {
                let (stages, access) = (it.usage.stages(), it.usage.access());
                let what = if it.is_write() {
                    Happening::Write { stages, access }
                } else {
                    Happening::Read { stages, access }
                };
                (it.born, [(!it.traits.contains(Traits::TRANSITION)).then_some(what), None])
            }
            Action::MayWrite(time) => (time, [Some(Happening::MayWrite), None]),
            Action::Operate(time, Operation { expects, becomes, effect, .. }) => {
                let is_discard = matches!(effect, Effect::Discard(_));
                let from = if is_discard { vk::IMAGE_LAYOUT_UNDEFINED } else { expects };
                let transition =
                    (becomes != NO_LAYOUT).then_some(Happening::Transition { from, to: becomes });
                (time, [transition, is_discard.then_some(Happening::Discard)])
            }
            _ => return,
        };
        let Some(at) = frame.origin(time) else { return };
        let part = subject.used.object.part(subject.span);
        self.history.extend(happenings.into_iter().flatten().map(|what| Moment {
            object: subject.used.object.id,
            what,
            at: at.clone(),
            part: part.clone(),
        }));
    }
}

/// Lets a write take its range for the queue's family, and checks that a read has it.
fn change_owner(
    tracked: &mut Tracked,
    span: &Span,
    access: &Past,
    queue: &Queue,
    site: impl FnOnce() -> Option<crate::state::site::Site>,
) -> Option<(Span, Ownership)> {
    let needs_contents = !access.is_write()
        || access.traits & (Traits::TRANSITION | Traits::DISCARDS) == Traits::TRANSITION;
    if access.queue < FIRST_REAL {
        // The host and the presentation engine are in no family.
        if access.is_write() || access.queue == super::queue::PRESENTS {
            tracked.owners.remove(span);
        }
        return None;
    }
    if access.traits.contains(Traits::ROAMING)
        && needs_contents
        && ownership::has_some(&tracked.owners, queue.family)
    {
        return None;
    }
    let fault = needs_contents
        .then(|| ownership::check_read(&tracked.owners, span, queue.family))
        .flatten();
    if !needs_contents || fault.is_some() {
        ownership::take(&mut tracked.owners, span, queue.family, site);
    }
    fault
}
