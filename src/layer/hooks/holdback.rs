//! Keeps the latest destroys from the driver for a while.
//!
//! Drivers give a destroyed object's handle to the next one at once, after which a stale handle
//! looks alive. Memory is always freed at once, so memory pressure and page faults stay real.

use crate::layer::arguments::Invocation;
use crate::layer::route::Route;
use crate::schema::{Command, Op};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const LIMIT: usize = 256;

pub struct Held {
    /// Oldest first, so that the driver sees them in the application's order.
    queue: Mutex<VecDeque<(&'static Command, u64)>>,
    /// How many more samplers the application may create.
    spare_samplers: AtomicU32,
}

/// Every destroy that is held has this signature.
type Destroy = unsafe extern "system" fn(usize, u64, usize);

fn destroy(route: &Route, (command, handle): (&'static Command, u64)) {
    // SAFETY: the application made this very call, and nothing has used the object since.
    unsafe {
        std::mem::transmute::<*const (), Destroy>(route.next(command))(route.handle, handle, 0)
    };
}

impl Held {
    pub fn new(sampler_limit: u32) -> Self {
        Self { queue: Mutex::default(), spare_samplers: AtomicU32::new(sampler_limit) }
    }

    /// Says whether the call is held back. Otherwise, first destroys what must not outlast it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn takes(&self, call: Invocation, may_hold: bool) -> bool {
        if call.op() == Op::DestroySampler && call.slots[1] != 0 {
            self.spare_samplers.fetch_add(1, Relaxed);
        }
        if may_hold && call.slots[2] == 0 {
            let mut queue = self.queue.lock();
            queue.push_back((call.command, call.slots[1]));
            // Under the lock, so that a drain on another thread waits for it.
            if queue.len() > LIMIT {
                queue.pop_front().into_iter().for_each(|oldest| destroy(call.route, oldest));
            }
            return true;
        }
        let must_drain = match call.op() {
            Op::CreateSampler => self.spare_samplers.fetch_sub(1, Relaxed) as usize <= LIMIT,
            Op::DestroyBuffer | Op::DestroyImage | Op::DestroyImageView => call.slots[1] != 0,
            Op::DestroyDevice | Op::DestroySwapchainKHR | Op::DestroySamplerYcbcrConversion => true,
            _ => false,
        };
        if must_drain {
            self.drain(call.route);
        }
        false
    }

    /// Says whether anything was held.
    pub fn drain(&self, route: &Route) -> bool {
        self.queue.lock().drain(..).map(|held| destroy(route, held)).count() > 0
    }
}
