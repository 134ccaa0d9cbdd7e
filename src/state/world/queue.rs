//! Queues and their batches, from the submit to the execution on the model.
//!
//! A batch that waits for a signal which has not been submitted, or not executed, is *parked*, and so
//! is all that follows it on its queue. The host, image acquisition and presentation are queues too.

use super::run::Run;
use super::sharing::SharedKind;
use super::{State, World};
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::lower::scope::{self, BOTTOM, SIGNAL, Stages};
use crate::lower::submit::{self, SemaphoreUse};
use crate::lower::{self, transfer};
use crate::schema::Op;
use crate::state::Env;
use crate::state::effects::{DeviceAccess, Work};
use crate::state::fault::Unchecked;
use crate::state::object::{Body, Object};
use crate::state::order::{Link, Occurrence, QueueIndex, Time};
use crate::state::record::{Tracker, Writer};
use crate::state::site::{Labels, Origin};
use smallvec::{SmallVec, smallvec};
use std::collections::VecDeque;
use std::sync::Arc;

pub const HOST: QueueIndex = 0;
pub const ACQUIRES: QueueIndex = 1;
pub const PRESENTS: QueueIndex = 2;
pub const FIRST_REAL: QueueIndex = 3;
/// When a queue has more batches in flight, its oldest is taken as complete.
pub const MAX_PENDING: usize = 1024;

/// A batch of a queue; they count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub queue: QueueIndex,
    pub serial: u64,
}

impl Point {
    pub fn work(self) -> Work {
        Work(self.serial << QueueIndex::BITS | u64::from(self.queue))
    }
}

/// One of a batch's signals.
#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub point: Point,
    /// Its position among them.
    pub position: u32,
    /// Its stages are all of the batch's.
    pub is_total: bool,
}

pub enum Source {
    Signal(Signal),
    /// A value that nothing submitted has reached yet.
    Timeline(Arc<Object>, u64),
    /// It has happened, or happens out of sight.
    Nothing,
}

pub struct Batch {
    pub at: Origin,
    /// Each with its second scope.
    pub waits: SmallVec<[(Source, Stages); 1]>,
    pub runs: SmallVec<[Run; 1]>,
    /// The first scope of each.
    pub signals: SmallVec<[Stages; 2]>,
    /// The time of its last command; its signals take the times that follow.
    pub work_end: Time,
    /// What it may write of the host's memory.
    pub writes: Vec<DeviceAccess>,
    /// The host may no longer change what it reads.
    pub is_released: bool,
    /// It waits for something that happens out of sight, so its release is never known.
    pub is_held: bool,
}

impl Batch {
    pub fn new(at: Origin) -> Self {
        let (waits, runs, signals, writes) = Default::default();
        Self { at, waits, runs, signals, work_end: 0, writes, is_released: false, is_held: false }
    }

    pub fn end(&self) -> Time {
        self.work_end + self.signals.len() as Time
    }
}

#[derive(Default)]
pub struct Queue {
    /// Null once that is destroyed, when another queue may take this one's place.
    pub device: Id,
    pub family: u32,
    pub labels: Labels,
    /// The batches after `seen`.
    pub pending: VecDeque<Batch>,
    pub executed: u64,
    /// The application has, or may have, learnt that batches up to this one are complete.
    pub seen: u64,
    /// These are complete beyond doubt.
    pub certain: u64,
}

impl Queue {
    pub fn submitted(&self) -> u64 {
        self.seen + self.pending.len() as u64
    }

    /// `None` once it has been seen to complete.
    #[inline]
    pub fn batch(&self, serial: u64) -> Option<&Batch> {
        self.pending.get(usize::try_from(serial.checked_sub(self.seen + 1)?).ok()?)
    }

    pub fn batch_mut(&mut self, serial: u64) -> Option<&mut Batch> {
        self.pending.get_mut(usize::try_from(serial.checked_sub(self.seen + 1)?).ok()?)
    }

    /// The run that holds a time.
    pub fn run_at(&self, time: Time) -> Option<&Run> {
        let batch = self
            .pending
            .get(self.pending.partition_point(|it| it.work_end != 0 && it.work_end < time))?;
        batch.runs.iter().rfind(|run| run.base < time)
    }
}

impl World {
    pub(super) fn add_queue(&mut self, device: Id, family: u32) -> Option<QueueIndex> {
        let vacant =
            self.queues.iter().skip(FIRST_REAL.into()).position(|queue| queue.device.is_null());
        let index = QueueIndex::try_from(
            vacant.map_or(self.queues.len(), |at| at + usize::from(FIRST_REAL)),
        )
        .ok()?;
        if vacant.is_none() {
            self.queues.push(Queue::default());
            self.order.completed.push(0);
        }
        let queue = self.queue(index);
        (queue.device, queue.family, queue.labels) = (device, family, Labels::default());
        Some(index)
    }

    #[inline]
    pub(super) fn queue(&mut self, index: QueueIndex) -> &mut Queue {
        &mut self.queues[usize::from(index)]
    }

    pub(super) fn queue_named(&mut self, id: Id, env: &mut Env) -> Option<QueueIndex> {
        if let State::Queue(index) = self.slots.named(id, env)? { Some(*index) } else { None }
    }

    pub(super) fn last_point(&self, queue: QueueIndex) -> Point {
        Point { queue, serial: self.queues[usize::from(queue)].submitted() }
    }

    pub(super) fn next_point(&self, queue: QueueIndex) -> Point {
        Point { queue, serial: self.last_point(queue).serial + 1 }
    }

    pub(super) fn label_queue(&mut self, op: Op, payload: &[u8], env: &mut Env) -> Result<()> {
        let Some(index) = self.queue_named(lower::first_handle(payload)?, env) else {
            return Ok(());
        };
        let labels = &mut self.queue(index).labels;
        *labels = match op {
            Op::QueueEndDebugUtilsLabelEXT => labels.outer(),
            _ => {
                let info: Option<view::DebugUtilsLabelEXT> = lower::second_parameter(payload)?;
                labels.with(&info.map(|it| it.label_name.lossy()).unwrap_or_default())
            }
        };
        Ok(())
    }

    pub(super) fn submit(&mut self, op: Op, payload: &[u8], env: &mut Env) -> Result<()> {
        if op == Op::QueueBindSparse {
            self.bind_sparse(&decode(payload)?, env);
        }
        let Some(queue) = self.queue_named(lower::first_handle(payload)?, env) else {
            return Ok(());
        };
        let at = Origin { site: env.site, labels: self.queue(queue).labels.clone() };
        let before = self.last_point(queue);
        let fence = submit::batches(op, payload, |it| self.submit_batch(queue, &it, &at, env))?;
        if let Some(fence) = env.peek(fence).cloned() {
            if self.last_point(queue) == before {
                self.enqueue(queue, Batch::new(at), env);
            }
            let last = self.last_point(queue);
            if self.signal_fence(&fence, last) {
                self.sharing.signals.push((fence.id, SharedKind::Fence, last));
            }
        }
        self.execute_ready(env);
        self.share_signals(self.last_point(queue), env);
        self.stamp.submits += u64::from(op != Op::QueueBindSparse && !self.is_in_snapshot);
        Ok(())
    }

    fn submit_batch(
        &mut self,
        queue: QueueIndex,
        spelled: &submit::Batch,
        at: &Origin,
        env: &mut Env,
    ) {
        let (point, mut batch) = (self.next_point(queue), Batch::new(at.clone()));
        for wait in &spelled.waits {
            self.add_wait(
                &mut batch,
                wait,
                scope::second_scope(wait.stages) | SIGNAL,
                Some(point),
                env,
            );
        }
        for id in &spelled.command_buffers {
            let Some(object) = env.peek(*id).cloned() else { continue };
            self.mark_busy(&object, point);
            if let Body::CommandBuffer(buffer) = &object.body
                && let Some(recording) = buffer.finished()
            {
                batch.runs.push(self.admit(recording, &object, point, at, env));
            }
        }
        for run in &batch.runs {
            run.for_each(|recording| self.note_events(recording, point, env));
        }
        for &SemaphoreUse { semaphore, value, stages } in &spelled.signals {
            let stages = scope::first_scope(stages);
            let signal = Signal {
                point,
                position: batch.signals.len() as u32,
                is_total: stages & BOTTOM != 0,
            };
            self.signal_semaphore(semaphore, value, signal, at, env);
            batch.signals.push(stages | SIGNAL);
        }
        self.enqueue(queue, batch, env);
    }

    pub(super) fn enqueue(&mut self, queue: QueueIndex, mut batch: Batch, env: &mut Env) {
        let point = self.next_point(queue);
        if env.settings.memory_effects {
            batch.writes = self.list_writes(&batch, point.work());
            self.output.started.extend_from_slice(&batch.writes);
        }
        self.queue(queue).pending.push_back(batch);
        if self.queue(queue).pending.len() > MAX_PENDING {
            self.unchecked.add(Unchecked::Unobserved, (queue >= FIRST_REAL).into());
            let serial = self.queue(queue).seen + 1;
            self.complete(Point { queue, serial }, false, env);
        }
    }

    /// Records a few commands that no command buffer holds.
    pub(super) fn improvise<T>(env: &mut Env, record: impl FnOnce(&mut Writer) -> T) -> (Batch, T) {
        let mut tracker = Tracker::verbatim();
        let result = record(&mut Writer::new(&mut tracker, env.reborrow()));
        let batch = Batch {
            runs: smallvec![Run::of(tracker.finish())],
            ..Batch::new(Origin::bare(env.site))
        };
        (batch, result)
    }

    pub(super) fn run_on_host(&mut self, op: Op, payload: &[u8], env: &mut Env) -> Result<()> {
        // Its handles were checked before the call.
        let checked = env.faults.len();
        let (batch, result) = Self::improvise(env, |writer| transfer::host(writer, op, payload));
        env.faults.truncate(checked);
        self.enqueue(HOST, batch, env);
        self.complete(self.last_point(HOST), true, env);
        result
    }

    /// Executes every batch whose waits are met.
    pub(super) fn execute_ready(&mut self, env: &mut Env) {
        let mut progressed = true;
        while std::mem::take(&mut progressed) {
            for index in 0..self.queues.len() {
                while self.is_ready(index as QueueIndex) {
                    self.execute_next(index as QueueIndex, env);
                    progressed = true;
                }
            }
        }
        self.note_awaitable();
    }

    #[inline]
    fn is_ready(&mut self, index: QueueIndex) -> bool {
        let queue = &self.queues[usize::from(index)];
        let Some(batch) = queue.batch(queue.executed + 1) else { return false };
        let is_executed = |signal: &Signal| {
            self.queues[usize::from(signal.point.queue)].executed >= signal.point.serial
        };
        batch.waits.iter().all(|(source, _)| match source {
            Source::Signal(signal) => is_executed(signal),
            Source::Timeline(semaphore, value) => match self.slots.state(semaphore) {
                Some(State::Semaphore(state)) => {
                    state.reaches(*value).is_some_and(|by| by.as_ref().is_none_or(is_executed))
                }
                _ => true,
            },
            Source::Nothing => true,
        })
    }

    /// Executes a queue's first parked batch, whether or not its waits are met.
    pub(super) fn execute_next(&mut self, queue: QueueIndex, env: &mut Env) {
        self.queue(queue).executed += 1;
        let point = Point { queue, serial: self.queue(queue).executed };
        let Some(batch) = self.queue(queue).batch_mut(point.serial) else { return };
        let mut waits = std::mem::take(&mut batch.waits);
        self.now += 1;
        for (source, stages) in &mut waits {
            if let Source::Timeline(semaphore, value) = source {
                let by = if let Some(State::Semaphore(state)) = self.slots.state(semaphore) {
                    state.reaches(*value)
                } else {
                    None
                };
                *source = by.flatten().map_or(Source::Nothing, Source::Signal);
            }
            if let Source::Signal(Signal { point: from, position, .. }) = *source
                && let Some(signaller) = self.queues[usize::from(from.queue)].batch(from.serial)
                && env.settings.rules
            {
                let before = signaller.work_end + Time::from(position) + 2;
                self.order.add(
                    Link::Wait { from: from.queue, to: queue, stages: *stages },
                    Occurrence { at: self.now, before },
                );
            }
        }
        let Some(batch) = self.queues[usize::from(queue)].batch_mut(point.serial) else { return };
        batch.waits = waits;
        for run in &mut batch.runs {
            run.base = self.now;
            self.now += run.recording.end;
            self.order.add_recording(&run.recording, run.base, queue);
        }
        batch.work_end = self.now;
        for stages in &batch.signals {
            self.now += 1;
            if env.settings.rules {
                self.order.add(
                    Link::Signal(queue, *stages),
                    Occurrence { at: self.now, before: Time::MAX },
                );
            }
        }
        if env.settings.rules {
            self.replay(point, env);
        }
        if self.gates.is_empty() {
            self.release(point, env);
        }
    }
}
