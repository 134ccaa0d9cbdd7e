//! The submits that were not seen to finish.
//!
//! A queue finishes its submits in order, so one sighting retires all that precede it, and with them
//! whatever they waited for on other queues.

use super::arena::Log;
use super::commands::{Point, Submit};
use super::objects::Objects;
use super::record::{self, Note};
use super::recording::Recording;
use crate::codec::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A program that never asks about its work must not fill the journal with it.
const PENDING_LIMIT: usize = 512;
/// A wait may succeed because the device was lost, so the latest finished submits stay.
const FINISHED_LIMIT: usize = 2;
const LABEL_LIMIT: usize = 64;

struct Pending {
    log: Log,
    submit: Submit,
    recordings: SmallVec<[Arc<Recording>; 4]>,
}

#[derive(Default)]
struct Queue {
    device: u32,
    /// Boxed, since a full line loses one from its middle.
    pending: VecDeque<Box<Pending>>,
    finished: VecDeque<Box<Pending>>,
    labels: Vec<String>,
}

/// A queue's unfinished work, as a watchdog needs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backlog {
    pub queue: Id,
    /// The serial of its oldest submit.
    pub oldest: u64,
    /// That submit waits for a semaphore, and so perhaps for another queue.
    pub waits: bool,
    /// Where that submit's marks go.
    pub slots: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Queues(FxHashMap<Id, Queue>);

impl Pending {
    fn slots(&self) -> Vec<u32> {
        let mut slots = Vec::new();
        self.recordings.iter().for_each(|recording| recording.slots(&mut slots));
        slots
    }
}

impl Queue {
    fn open_label(&mut self, text: &[u8]) {
        if self.labels.len() == LABEL_LIMIT {
            self.labels.remove(0);
        }
        self.labels.push(String::from_utf8_lossy(text).into());
    }
}

impl Queues {
    /// Returns the slots that hold marks of an earlier run, and must be cleared.
    pub fn submit(&mut self, objects: &Objects, device: u32, submit: Submit, log: Log) -> Vec<u32> {
        let ids = submit.batches.iter().flat_map(|batch| &batch.command_buffers);
        let recordings = ids.filter_map(|id| objects.get(*id)?.recording.clone()).collect();
        let new = Pending { log, submit, recordings };
        let mut stale = new.slots();
        if !stale.is_empty() {
            let others = self
                .0
                .values()
                .filter(|it| it.device == device)
                .flat_map(|it| &it.pending)
                .map(Box::as_ref);
            let shares = |other: &&Pending| {
                other.recordings.iter().any(|a| new.recordings.iter().any(|b| Arc::ptr_eq(a, b)))
            };
            let running: Vec<u32> = others.filter(shares).flat_map(Pending::slots).collect();
            stale.retain(|slot| !running.contains(slot));
        }
        let queue = self.0.entry(new.submit.queue).or_default();
        queue.device = device;
        if !queue.labels.is_empty() {
            record::write_note(&new.log, &Note::Labels(queue.labels.clone()));
        }
        for aftermath in new.recordings.iter().map(|recording| recording.aftermath.lock()) {
            queue.labels.truncate(queue.labels.len().saturating_sub(aftermath.closed_labels));
            let left_open = aftermath.open_labels.split(|byte| *byte == 0).skip(1);
            left_open.for_each(|text| queue.open_label(text));
        }
        // The oldest stay: if the queue is stuck, they are why.
        if queue.pending.len() == PENDING_LIMIT {
            queue.pending.remove(PENDING_LIMIT / 2);
        }
        queue.pending.push_back(Box::new(new));
        stale
    }

    /// Forgets a queue's latest submit, which the driver refused.
    pub fn withdraw(&mut self, queue: Id) {
        self.0.get_mut(&queue).and_then(|queue| queue.pending.pop_back());
    }

    pub fn open_label(&mut self, queue: Id, text: &[u8]) {
        self.0.entry(queue).or_default().open_label(text);
    }

    pub fn close_label(&mut self, queue: Id) {
        self.0.get_mut(&queue).and_then(|queue| queue.labels.pop());
    }

    pub fn latest(&self, queue: Id) -> Option<u64> {
        Some(self.0.get(&queue)?.pending.back()?.log.serial())
    }

    pub fn backlogs(&self, device: u32) -> Vec<Backlog> {
        let backlog = |(id, queue): (&Id, &Queue)| {
            let oldest = queue.pending.front().filter(|_| queue.device == device)?;
            let waits = oldest.submit.batches.iter().any(|batch| !batch.waits.is_empty());
            Some(Backlog { queue: *id, oldest: oldest.log.serial(), waits, slots: oldest.slots() })
        };
        self.0.iter().filter_map(backlog).collect()
    }

    pub fn end_device(&mut self, device: u32) {
        self.0.retain(|_, queue| queue.device != device);
    }

    pub fn saw_device_idle(&mut self, objects: &Objects, device: u32) {
        let queues = self.0.iter().filter(|(_, queue)| queue.device == device);
        let goals = queues.map(|(id, _)| (*id, u64::MAX)).collect();
        self.retire(objects, goals);
    }

    pub fn saw_fence(&mut self, objects: &Objects, fence: Id) {
        let with_fence = self.all().filter(|(_, pending)| pending.submit.fence == fence);
        let latest = with_fence.map(|(queue, it)| (queue, it.log.serial())).max_by_key(|it| it.1);
        self.retire(objects, latest.into_iter().collect());
    }

    pub fn saw_value(&mut self, objects: &Objects, point: Point) {
        objects.set_value(point.0, point.1);
        let goals = self.signallers(objects, point, u64::MAX);
        self.retire(objects, goals);
    }

    fn all(&self) -> impl Iterator<Item = (Id, &Pending)> {
        self.0.iter().flat_map(|(id, queue)| queue.pending.iter().map(move |it| (*id, &**it)))
    }

    /// How far each queue has come, given that a wait with serial `waiter` was met.
    fn signallers(&self, objects: &Objects, (semaphore, value): Point, waiter: u64) -> Goals {
        let is_timeline = objects.get(semaphore).is_some_and(|it| it.traits.is_timeline);
        let goal = |(queue, pending): (Id, &Pending)| {
            let serial = pending.log.serial();
            let is_met = |signal: &Point| {
                signal.0 == semaphore
                    && if is_timeline { signal.1 <= value } else { serial < waiter }
            };
            let batches = &pending.submit.batches;
            let at = batches.iter().rposition(|batch| batch.signals.iter().any(is_met))?;
            Some((queue, if at + 1 == batches.len() { serial } else { serial - 1 }))
        };
        self.all().filter_map(goal).collect()
    }

    /// Retires each queue's submits up to a serial.
    pub fn retire(&mut self, objects: &Objects, mut goals: Goals) {
        while let Some((id, serial)) = goals.pop() {
            while let Some(done) = (self.0.get_mut(&id))
                .filter(|queue| queue.pending.front().is_some_and(|it| it.log.serial() <= serial))
                .and_then(|queue| queue.pending.pop_front())
            {
                done.log.word().store(1, Relaxed);
                for batch in &done.submit.batches {
                    for point in batch.waits.iter().chain(&batch.signals) {
                        objects.set_value(point.0, point.1);
                    }
                    for wait in batch.waits.iter().filter(|_| self.0.len() > 1) {
                        goals.extend(self.signallers(objects, *wait, done.log.serial()));
                    }
                }
                for recording in &done.recordings {
                    let events = &recording.aftermath.lock().events;
                    events.iter().for_each(|(id, is_set)| objects.set_value(*id, (*is_set).into()));
                }
                let finished = &mut self.0.entry(id).or_default().finished;
                finished.push_back(done);
                if finished.len() > FINISHED_LIMIT {
                    finished.pop_front();
                }
            }
        }
    }
}

/// Queues, each with the serial up to which it is known to have finished.
type Goals = SmallVec<[(Id, u64); 4]>;
