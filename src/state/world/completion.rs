//! Fences, semaphores and events, and what the application learns from them.
//!
//! A batch that is seen to complete takes with it those before it on its queue and those that it waited
//! for. Some signs are not proof: a signal of a few stages, an event, an exported fence. The rules
//! take them as proof all the same, which can only hide a fault. The host's view of memory cannot, so
//! the writes of such work *linger*: they finish, and start again, at each sign until one is certain.

use super::queue::{Batch, FIRST_REAL, MAX_PENDING, PRESENTS, Point, Signal, Source};
use super::sharing::SharedKind;
use super::{State, World};
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::lower::scope::Stages;
use crate::lower::submit::SemaphoreUse;
use crate::lower::{self, second_parameter};
use crate::schema::{Op, vk};
use crate::state::Env;
use crate::state::effects::{DeviceAccess, DeviceUse, Work};
use crate::state::fault::{Fault, Kind, SemaphoreReuse};
use crate::state::object::Object;
use crate::state::order::QueueIndex;
use crate::state::recording::Recording;
use crate::state::site::{Origin, Site};
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub struct Fence {
    pub signal: Option<Point>,
    is_external: bool,
    /// It has an imported payload until it is reset.
    is_borrowed: bool,
}

impl Fence {
    pub fn new(is_external: bool) -> Self {
        Self { signal: None, is_external, is_borrowed: false }
    }
}

pub struct Semaphore {
    /// What a timeline is known to have reached; `None` for a binary semaphore.
    value: Option<u64>,
    /// The signals beyond that, by value. A binary semaphore has at most one.
    signals: VecDeque<(u64, Signal)>,
    is_external: bool,
    /// It has an imported payload until it is waited for.
    is_borrowed: bool,
    /// The last present that waits on it.
    present: Option<(u64, Site)>,
}

impl Semaphore {
    pub fn new(value: Option<u64>, is_external: bool) -> Self {
        Self { value, signals: VecDeque::new(), is_external, is_borrowed: false, present: None }
    }

    /// `None` if nothing submitted brings a timeline to `value`; else the signal that does, unless it
    /// is there already.
    pub fn reaches(&self, value: u64) -> Option<Option<Signal>> {
        if self.value >= Some(value) {
            return Some(None);
        }
        self.signals.get(self.signals.partition_point(|it| it.0 < value)).map(|it| Some(it.1))
    }
}

#[derive(Default)]
pub struct Lingering {
    /// By memory, first byte, end and queue: the last batch that writes them.
    writes: BTreeMap<(Id, u64, u64, QueueIndex), u64>,
    /// The name under which they were last started.
    work: Option<Work>,
    rounds: u64,
}

impl World {
    /// Takes in the calls that set, reset, poll or wait.
    pub(super) fn synchronise(&mut self, op: Op, payload: &[u8], env: &mut Env) -> Result<()> {
        let result =
            || decode::<i32>(payload.get(payload.len().saturating_sub(4)..).unwrap_or_default());
        match op {
            Op::WaitForFences if result()? == vk::SUCCESS => {
                let call: view::WaitForFences = decode(payload)?;
                let points = SmallVec::<[_; 4]>::from_iter(
                    call.fences.map(|fence| self.fence_point(fence, env)),
                );
                self.complete_some(
                    points.iter().map(|it| it.map(|point| (point, true))),
                    call.wait_all,
                    env,
                );
            }
            Op::GetFenceStatus if result()? == vk::SUCCESS => {
                let point = self.fence_point(second_parameter(payload)?, env);
                point.into_iter().for_each(|point| self.complete(point, true, env));
            }
            Op::ResetFences => decode::<view::ResetFences>(payload)?
                .fences
                .for_each(|fence| self.reset_fence(fence, env)),
            Op::WaitSemaphores if result()? == vk::SUCCESS => {
                decode::<view::WaitSemaphores>(payload)?
                    .wait_info
                    .iter()
                    .for_each(|info| self.wait_semaphores(info, env));
            }
            Op::GetSemaphoreCounterValue => {
                let call: view::GetSemaphoreCounterValue = decode(payload)?;
                self.observe(call.semaphore, call.value.unwrap_or_default(), true, env);
            }
            Op::SignalSemaphore => {
                if let Some(info) = decode::<view::SignalSemaphore>(payload)?.signal_info {
                    self.observe(info.semaphore, info.value, false, env);
                }
            }
            Op::QueueWaitIdle => {
                if let Some(queue) = self.queue_named(lower::first_handle(payload)?, env) {
                    self.complete(self.last_point(queue), true, env);
                    self.finish_presents(env);
                }
            }
            Op::DeviceWaitIdle => self.complete_device(Some(lower::first_handle(payload)?), env),
            Op::SetEvent | Op::ResetEvent => {
                self.set_event(second_parameter(payload)?, op == Op::SetEvent, env)
            }
            Op::GetEventStatus if result()? == vk::EVENT_SET => {
                if let Some(&mut State::Event(false, Some(point))) =
                    self.slots.named(second_parameter(payload)?, env)
                {
                    self.complete(point, false, env);
                }
            }
            Op::WaitForPresentKHR | Op::WaitForPresent2KHR if result()? != vk::TIMEOUT => {
                self.await_present(op, payload, env)?
            }
            Op::ImportFenceFdKHR
            | Op::ImportFenceWin32HandleKHR
            | Op::ImportSemaphoreFdKHR
            | Op::ImportSemaphoreWin32HandleKHR
            | Op::ImportSemaphoreZirconHandleFUCHSIA => self.import(payload, env)?,
            _ => {}
        }
        Ok(())
    }

    /// Every kind of import starts with the object and its flags.
    fn import(&mut self, payload: &[u8], env: &mut Env) -> Result<()> {
        let Some(info) = second_parameter::<Option<view::ImportFenceFdInfoKHR>>(payload)? else {
            return Ok(());
        };
        let is_permanent = info.flags & vk::FENCE_IMPORT_TEMPORARY_BIT == 0;
        match self.slots.named(info.fence, env) {
            Some(State::Fence(fence)) => {
                *fence =
                    Fence { is_borrowed: true, ..Fence::new(fence.is_external || is_permanent) }
            }
            Some(State::Semaphore(it)) => {
                **it = Semaphore::new(it.value.map(|_| 0), it.is_external || is_permanent);
                it.is_borrowed = true;
            }
            _ => {}
        }
        Ok(())
    }

    fn fence_point(&mut self, fence: Id, env: &mut Env) -> Option<Point> {
        if let State::Fence(fence) = self.slots.named(fence, env)? { fence.signal } else { None }
    }

    /// Returns whether the fence is shared.
    pub(super) fn signal_fence(&mut self, object: &Object, point: Point) -> bool {
        if point.queue >= FIRST_REAL {
            self.mark_busy(object, point);
        }
        let Some(State::Fence(fence)) = self.slots.state(object) else { return false };
        fence.signal = Some(point);
        fence.is_external || fence.is_borrowed
    }

    fn reset_fence(&mut self, id: Id, env: &mut Env) {
        let Some(object) = env.peek(id).cloned() else { return };
        self.check_idle(&object, &object, true, env);
        if let Some(super::Slot { state: State::Fence(fence), busy, .. }) = self.slots.of(&object) {
            *fence = Fence::new(fence.is_external);
            busy.clear();
        }
    }

    /// `point` is the waiting batch, if the semaphore must outlive it.
    pub(super) fn add_wait(
        &mut self,
        batch: &mut Batch,
        wait: &SemaphoreUse,
        stages: Stages,
        point: Option<Point>,
        env: &mut Env,
    ) {
        let Some(object) = env.peek(wait.semaphore) else { return };
        point.into_iter().for_each(|point| self.mark_busy(object, point));
        let next_present = self.next_point(PRESENTS).serial;
        let Some(State::Semaphore(semaphore)) = self.slots.state(object) else { return };
        let source = match semaphore.value {
            None => semaphore.signals.pop_front().map(|it| Source::Signal(it.1)),
            Some(_) if semaphore.is_external && semaphore.reaches(wait.value).is_none() => None,
            Some(_) => Some(Source::Timeline(object.clone(), wait.value)),
        };
        semaphore.present = point.is_none().then_some((next_present, batch.at.site));
        semaphore.is_borrowed = false;
        batch.is_held |= source.is_none();
        self.sharing.has_waited_unseen |= source.is_none() && semaphore.value.is_some();
        batch.waits.extend(source.map(|source| (source, stages)));
    }

    pub(super) fn signal_semaphore(
        &mut self,
        id: Id,
        value: u64,
        signal: Signal,
        at: &Origin,
        env: &mut Env,
    ) {
        let Some(object) = env.peek(id).cloned() else { return };
        if signal.point.queue >= FIRST_REAL {
            self.mark_busy(&object, signal.point);
        }
        let Some(State::Semaphore(semaphore)) = self.slots.state(&object) else { return };
        if let Some((_, present)) =
            semaphore.present.take().filter(|it| it.0 > self.released_presents)
        {
            env.faults.push(Fault::new(
                at.clone(),
                &object,
                Kind::SemaphoreReuse(SemaphoreReuse { present }),
            ));
        }
        let Semaphore { value: known, signals, .. } = &mut **semaphore;
        let is_spent =
            |it: &Signal| self.queues[usize::from(it.point.queue)].seen >= it.point.serial;
        while let Some(&(reached, first)) = signals.front()
            && (known.is_none() || is_spent(&first) || signals.len() > 4 * MAX_PENDING)
        {
            *known = known.map(|known| known.max(reached));
            signals.pop_front();
        }
        signals.insert(signals.partition_point(|it| it.0 <= value), (value, signal));
        let kind = if known.is_some() { SharedKind::Timeline } else { SharedKind::Binary };
        if (semaphore.is_external || semaphore.is_borrowed) && signal.point.queue >= FIRST_REAL {
            self.sharing.signals.push((id, kind, signal.point));
        }
    }

    fn wait_semaphores(&mut self, info: &view::SemaphoreWaitInfo, env: &mut Env) {
        let waits = info.semaphores.zip(info.values);
        let by = |world: &mut Self, id, value, env: &mut Env| match world.slots.named(id, env) {
            Some(State::Semaphore(it)) if !it.is_external => it.reaches(value).flatten(),
            _ => None,
        };
        let signals = SmallVec::<[_; 4]>::from_iter(
            waits.clone().map(|(id, value)| by(self, id, value, env)),
        );
        let is_all = info.flags & vk::SEMAPHORE_WAIT_ANY_BIT == 0 || signals.len() == 1;
        self.complete_some(
            signals.iter().map(|it| it.map(|it| (it.point, it.is_total))),
            is_all,
            env,
        );
        waits.filter(|_| is_all).for_each(|(id, value)| self.observe(id, value, true, env));
    }

    /// A timeline has reached a value: it was `read`, or else the host set it.
    fn observe(&mut self, id: Id, value: u64, is_read: bool, env: &mut Env) {
        let Some(State::Semaphore(semaphore)) = self.slots.named(id, env) else { return };
        let Semaphore { value: Some(known), signals, .. } = &mut **semaphore else { return };
        *known = value.max(*known);
        let passed = SmallVec::<[_; 4]>::from_iter(
            signals.drain(..signals.partition_point(|it| it.0 <= value)),
        );
        for (_, signal) in passed.into_iter().rev() {
            self.complete(signal.point, signal.is_total && is_read, env);
        }
        self.execute_ready(env);
        self.refresh_lingering();
    }

    /// A wait for any of several things proves only what all of them do.
    fn complete_some(
        &mut self,
        mut signs: impl Iterator<Item = Option<(Point, bool)>>,
        is_all: bool,
        env: &mut Env,
    ) {
        if is_all {
            return signs
                .flatten()
                .for_each(|(point, is_certain)| self.complete(point, is_certain, env));
        }
        let first = signs.next().flatten();
        let common = signs.fold(first, |all, next| {
            all.zip(next)
                .filter(|(a, b)| a.0.queue == b.0.queue)
                .map(|(a, b)| (a.0.min(b.0), a.1 && b.1))
        });
        common.into_iter().for_each(|(point, is_certain)| self.complete(point, is_certain, env));
    }

    /// Notes the events that a submitted recording sets, or waits for the host to set.
    pub(super) fn note_events(&mut self, recording: &Recording, point: Point, env: &mut Env) {
        for event in &recording.gates {
            if let Some(State::Event(false, None)) = self.slots.named(*event, env) {
                self.gates.push((*event, point));
            }
        }
        for (event, (_, waits)) in &recording.events {
            if let Some(State::Event(_, by)) = self.slots.named(*event, env) {
                *by = waits.then_some(point);
            }
        }
    }

    fn set_event(&mut self, event: Id, is_set: bool, env: &mut Env) {
        if let Some(state @ State::Event(..)) = self.slots.named(event, env) {
            *state = State::Event(is_set, None);
            self.open_gates(|gate| is_set && gate.0 == event, env);
        }
    }

    /// When the last gate opens, all work that has executed is released.
    fn open_gates(&mut self, opens: impl Fn(&(Id, Point)) -> bool, env: &mut Env) {
        if self.gates.is_empty() {
            return;
        }
        self.gates.retain(|gate| !opens(gate));
        for index in (0..self.queues.len()).filter(|_| self.gates.is_empty()).collect::<Vec<_>>() {
            for serial in self.queues[index].seen + 1..=self.queues[index].executed {
                self.release(Point { queue: index as QueueIndex, serial }, env);
            }
        }
    }

    /// Everything on a device is complete, or on all of them.
    pub fn complete_device(&mut self, device: Option<Id>, env: &mut Env) {
        for index in usize::from(FIRST_REAL)..self.queues.len() {
            if device.is_none_or(|device| device == self.queues[index].device) {
                self.complete(self.last_point(index as QueueIndex), true, env);
            }
        }
        self.finish_presents(env);
    }

    pub(super) fn retire_device(&mut self, device: Id, env: &mut Env) {
        self.complete_device(Some(device), env);
        self.queues
            .iter_mut()
            .filter(|queue| queue.device == device)
            .for_each(|queue| queue.device = Id::NULL);
    }

    /// The application can learn of the queue's progress out of sight, at any time.
    pub(super) fn presume_complete(&mut self, queue: QueueIndex, env: &mut Env) {
        let serial = self.queue(queue).executed;
        self.complete(Point { queue, serial }, false, env);
    }

    /// A submission failed, so the model has executed what the device never will.
    pub fn abandon(&mut self, payload: &[u8], env: &mut Env) -> Result<()> {
        if let Some(queue) = self.queue_named(lower::first_handle(payload)?, env) {
            self.presume_complete(queue, env);
        }
        for slot in self.slots.list.iter_mut().flatten() {
            if let State::Resource(tracked) = &mut slot.state {
                tracked.forget_subresources();
                tracked.owners.clear();
            }
        }
        Ok(())
    }

    pub(super) fn complete(&mut self, point: Point, is_certain: bool, env: &mut Env) {
        let mut waiting = SmallVec::<[(Point, bool); 4]>::from_elem((point, is_certain), 1);
        let mut has_progressed = false;
        while let Some((Point { queue: index, serial }, is_certain)) = waiting.pop() {
            // Acquisitions and presents of different swapchains share a queue, but not an order.
            let is_certain = is_certain && (index >= FIRST_REAL || index == super::queue::HOST);
            while self.queue(index).executed < serial {
                self.execute_next(index, env);
            }
            let queue = &mut self.queues[usize::from(index)];
            queue.certain = queue.certain.max(if is_certain { serial } else { 0 });
            while queue.seen < serial
                && let Some(batch) = queue.pending.pop_front()
            {
                (queue.seen, has_progressed) = (queue.seen + 1, true);
                self.order.completed[usize::from(index)] = batch.end();
                for (source, _) in &batch.waits {
                    if let Source::Signal(signal) = source {
                        waiting.push((signal.point, is_certain && signal.is_total));
                    }
                }
                if env.settings.memory_effects && (index >= FIRST_REAL || !batch.writes.is_empty())
                {
                    self.output.finished.push(Point { queue: index, serial: queue.seen }.work());
                }
                for write in batch.writes.iter().filter(|_| !is_certain) {
                    self.lingering.writes.insert(
                        (write.memory, write.bytes.start, write.bytes.end, index),
                        queue.seen,
                    );
                }
            }
        }
        if has_progressed {
            self.order.drop_completed();
            self.released_presents =
                self.released_presents.max(self.queues[usize::from(PRESENTS)].seen);
            let seen = Vec::from_iter(
                self.gates
                    .iter()
                    .map(|it| it.1)
                    .filter(|it| self.queues[usize::from(it.queue)].seen >= it.serial),
            );
            self.open_gates(|gate| seen.contains(&gate.1), env);
            self.execute_ready(env);
        }
        self.refresh_lingering();
    }

    fn refresh_lingering(&mut self) {
        let Lingering { writes, work, rounds } = &mut self.lingering;
        // Writes that have only just been started again need not finish in the same call.
        let is_fresh = work.is_some() && self.output.started.last().map(|it| it.work) == *work;
        if is_fresh {
            self.output.started.retain(|it| Some(it.work) != *work);
        } else {
            self.output.finished.extend(*work);
        }
        writes.retain(|key, serial| self.queues[usize::from(key.3)].certain < *serial);
        *rounds += 1;
        *work = (!writes.is_empty()).then_some(Work(1 << 63 | *rounds));
        let Some(work) = *work else { return };
        let again = |&(memory, start, end, _): &_| DeviceAccess {
            work,
            memory,
            bytes: start..end,
            kind: DeviceUse::MayWrite,
        };
        self.output.started.extend(writes.keys().map(again));
    }

    /// Freed memory has nothing left to show the host.
    pub(super) fn stop_lingering(&mut self, memory: &Arc<Object>) {
        self.lingering.writes.retain(|key, _| key.0 != memory.id);
    }
}
