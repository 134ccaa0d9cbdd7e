//! Notices a queue that has work and makes no progress.
//!
//! Each submit is followed by a fence of our own, so a program that idles without asking about its
//! last frame is no hang. Progress is a fence that signals or a mark that moves. Time is counted in
//! the thread's own ticks, which stop with the process, so a debugger's pause is no hang either.

use super::{Watched, report};
use crate::codec::Id;
use crate::crash::Backlog;
use crate::crash::dump::{Reached, Trigger};
use crate::layer::arguments::Invocation;
use crate::layer::session::contain;
use crate::log::log;
use crate::platform::spawn_quietly;
use crate::schema::{HandleType, vk};
use ash::vk::{self as c, Handle};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

const TICKS_PER_TIMEOUT: u32 = 8;
/// Our last fence may trail the work that the application waited for.
const LAST_FENCE_WAIT_NS: u64 = 2_000_000_000;

struct Queue {
    handle: c::Queue,
    /// Each with the serial of the submit that it follows.
    fences: VecDeque<(c::Fence, Option<u64>)>,
}

#[derive(Default)]
struct Fences {
    queues: FxHashMap<Id, Queue>,
    spare: Vec<c::Fence>,
}

#[derive(Default)]
pub struct Watchdog {
    fences: Mutex<Fences>,
    thread: Mutex<Option<JoinHandle<()>>>,
    is_stopped: AtomicBool,
}

impl Watchdog {
    pub fn start(&self, patrol: impl FnOnce() + Send + 'static) {
        *self.thread.lock() = spawn_quietly("vkwitness-watch", patrol).ok();
    }

    /// The queues that were submitted to, under a tier with marks or a watchdog.
    pub fn queues(&self) -> Vec<c::Queue> {
        self.fences.lock().queues.values().map(|queue| queue.handle).collect()
    }

    /// Work without a fence could not be told from a hang.
    fn give_up(&self) {
        if !self.is_stopped.swap(true, Relaxed) {
            log!(Warning, "the driver refused a fence, so hangs are no longer noticed");
        }
    }
}

/// Retires the submits whose fences have signalled.
pub unsafe fn collect(device: Watched) {
    let (watch, functions) = (device.watch, &device.watch.functions);
    if !watch.means.watchdog || watch.is_lost.load(Relaxed) {
        return;
    }
    let Fences { queues, spare } = &mut *watch.watchdog.fences.lock();
    for (id, queue) in queues {
        while let Some(&(fence, serial)) = queue.fences.front()
            // SAFETY: the fences are ours, and used under the lock alone.
            && unsafe { functions.get_fence_status(fence) } == Ok(true)
        {
            queue.fences.pop_front();
            spare.push(fence);
            serial.inspect(|serial| device.journal.retire(*id, *serial));
        }
    }
}

unsafe fn unsignalled_fence(device: Watched) -> Option<c::Fence> {
    let (spare, functions) =
        (device.watch.watchdog.fences.lock().spare.pop(), &device.watch.functions);
    // SAFETY: a spare fence is ours, and no queue has it.
    unsafe {
        match spare {
            Some(fence) => functions.reset_fences(&[fence]).map(|()| fence).ok(),
            None => functions.create_fence(&Default::default(), None).ok(),
        }
    }
}

/// Takes a submit or a sparse bind to the driver. All have a queue, a count, a list and a fence.
pub unsafe fn submit(device: Watched, call: Invocation, down: impl Fn(&[u64]) -> u64) -> u64 {
    let (watch, watchdog) = (device.watch, &device.watch.watchdog);
    let &[handle, count, list, their_fence] = call.slots else { return down(call.slots) };
    let queue = || device.id(HandleType::QUEUE, handle);
    let is_patrolled = watch.means.watchdog && !watchdog.is_stopped.load(Relaxed);
    // SAFETY: the module's contract.
    let fence = is_patrolled.then(|| contain(|| unsafe { unsignalled_fence(device) })?).flatten();
    let serial = fence.and_then(|_| device.journal.latest_submit(queue()));
    let ours = fence.map_or(0, Handle::as_raw);

    let result = down(&[handle, count, list, if their_fence == 0 { ours } else { their_fence }]);

    let is_fenced =
        fence.is_some() && result == 0 && (their_fence == 0 || down(&[handle, 0, 0, ours]) == 0);
    contain(|| {
        if call.failed(result) && result as i32 != vk::ERROR_DEVICE_LOST {
            device.journal.withdraw_submit(queue());
        } else if is_patrolled && !is_fenced && result == 0 {
            watchdog.give_up();
        }
        if is_patrolled || watch.marks.is_some() {
            let Fences { queues, spare } = &mut *watchdog.fences.lock();
            let new = Queue { handle: c::Queue::from_raw(handle), fences: VecDeque::new() };
            let fences = &mut queues.entry(queue()).or_insert(new).fences;
            match fence {
                Some(fence) if is_fenced => fences.push_back((fence, serial)),
                unused => spare.extend(unused),
            }
        }
    });
    result
}

/// What a queue looked like at a tick. Any change is progress.
#[derive(PartialEq)]
struct Sighting {
    backlog: Backlog,
    marks: Vec<Option<Reached>>,
}

/// For how many ticks each busy queue has looked the same.
#[derive(Default)]
struct Stalls(Vec<(Sighting, u32)>);

impl Stalls {
    /// Returns a queue whose time is up at this very tick, so that a stall is reported once.
    fn tick(&mut self, sightings: Vec<Sighting>) -> Option<Id> {
        let age = |now: &Sighting| self.0.iter().find(|it| it.0 == *now).map_or(0, |it| it.1 + 1);
        let mut aged: Vec<_> = sightings.into_iter().map(|now| (age(&now), now)).collect();
        let has_moved = aged.iter().any(|it| it.0 == 0) || aged.len() != self.0.len();
        let is_reported = aged.iter().any(|it| it.0 > TICKS_PER_TIMEOUT);
        // A queue that waits may be waiting for the one that moves.
        for (age, _) in aged.iter_mut().filter(|it| has_moved && it.1.backlog.waits) {
            *age = if *age > TICKS_PER_TIMEOUT { *age } else { 0 };
        }
        self.0 = aged.into_iter().map(|(age, sighting)| (sighting, age)).collect();
        let due = self.0.iter().filter(|it| it.1 == TICKS_PER_TIMEOUT && !is_reported);
        due.map(|it| &it.0.backlog).min_by_key(|it| (it.waits, it.oldest)).map(|it| it.queue)
    }
}

pub fn patrol(device: Watched, seconds: u32) {
    let (watch, mut stalls) = (device.watch, Stalls::default());
    let look = |backlog: Backlog| {
        let marks = backlog.slots.iter().map(|slot| watch.marks.as_ref()?.read(*slot)).collect();
        Sighting { backlog, marks }
    };
    loop {
        thread::park_timeout(Duration::from_secs(seconds.into()) / TICKS_PER_TIMEOUT);
        if watch.watchdog.is_stopped.load(Relaxed) || watch.is_lost.load(Relaxed) {
            return;
        }
        let backlogs = || device.journal.backlogs(device.route.scope);
        // A running program retires its own work. Staying out of the driver until it stops doing so
        // keeps this thread clear of an exit that tears the driver down.
        if backlogs().iter().any(|now| stalls.0.iter().any(|it| it.0.backlog == *now)) {
            // SAFETY: the device is not destroyed before this thread has ended.
            unsafe { collect(device) };
        }
        if let Some(queue) = stalls.tick(backlogs().into_iter().map(look).collect()) {
            report::write(device, Trigger::Hang { queue: queue.0, seconds });
        }
    }
}

/// Ends the thread and destroys our fences.
pub unsafe fn stop(device: Watched) {
    let (watchdog, functions) = (&device.watch.watchdog, &device.watch.functions);
    watchdog.is_stopped.store(true, Relaxed);
    let patrol = watchdog.thread.lock().take();
    // A callback on that thread may be what destroys the device.
    if let Some(patrol) = patrol.filter(|it| it.thread().id() != thread::current().id()) {
        patrol.thread().unpark();
        let _ = patrol.join();
    }
    let Fences { queues, spare } = std::mem::take(&mut *watchdog.fences.lock());
    let pending: Vec<_> = queues.values().flat_map(|it| &it.fences).map(|it| it.0).collect();
    // SAFETY: the fences are ours, and the device still exists.
    unsafe {
        if !pending.is_empty() {
            let _ = functions.wait_for_fences(&pending, true, LAST_FENCE_WAIT_NS);
        }
        pending.iter().chain(&spare).for_each(|fence| functions.destroy_fence(*fence, None));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sighting(queue: u64, oldest: u64, waits: bool) -> Sighting {
        let backlog = Backlog { queue: Id(queue), oldest, waits, slots: Vec::new() };
        Sighting { backlog, marks: Vec::new() }
    }

    /// The ticks at which a queue is reported.
    fn reports(at_tick: impl Fn(u64) -> Vec<Sighting>) -> Vec<(u64, u64)> {
        let mut stalls = Stalls::default();
        (0..100).filter_map(|tick| Some((tick, stalls.tick(at_tick(tick))?.0))).collect()
    }

    #[test]
    fn each_stall_is_reported_once() {
        assert_eq!(reports(|tick| vec![sighting(1, tick / 50, false)]), [(8, 1), (58, 1)]);
        let then_another = |tick: u64| vec![sighting(1, 0, false), sighting(2, tick.min(3), true)];
        assert_eq!(reports(then_another), [(8, 1)]);
    }

    #[test]
    fn idling_progress_and_waiting_for_a_busy_queue_are_no_hang() {
        assert_eq!(reports(|_| Vec::new()), []);
        assert_eq!(reports(|tick| vec![sighting(1, tick / 7, false), sighting(2, 0, true)]), []);
    }
}
