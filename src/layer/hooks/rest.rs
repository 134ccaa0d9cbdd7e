//! Waits for a queue's work, with a time limit that `vkQueueWaitIdle` lacks.

use crate::layer::route::Route;
use ash::vk as c;
use parking_lot::Mutex;
use std::time::Duration;

/// Our last fence may trail the work that the application waited for.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// Fences of ours that work which did not end in time has yet to signal.
#[derive(Default)]
pub struct LateFences(Mutex<Vec<c::Fence>>);

impl LateFences {
    /// The device is about to be destroyed, so the application's work has ended.
    pub unsafe fn destroy(&self, route: &Route) {
        let Some(kept) = route.device() else { return };
        for fence in self.0.lock().drain(..) {
            let device = kept.functions(route);
            // SAFETY: the fence is ours.
            unsafe {
                let _ = device.wait_for_fences(&[fence], true, LAST_WAIT.as_nanos() as u64);
                device.destroy_fence(fence, None);
            }
        }
    }
}

/// Whether the queue, which no other thread is using, finished its work in time.
pub unsafe fn rests(route: &Route, queue: c::Queue, patience: Duration) -> bool {
    let Some(kept) = route.device() else { return false };
    let device = kept.functions(route);
    // SAFETY: the module's contract.
    unsafe {
        let Ok(fence) = device.create_fence(&Default::default(), None) else { return false };
        let patience = patience.as_nanos().try_into().unwrap_or(u64::MAX);
        let waited = (device.queue_submit(queue, &[], fence))
            .and_then(|()| device.wait_for_fences(&[fence], true, patience));
        match waited {
            Err(c::Result::TIMEOUT) => kept.late_fences.0.lock().push(fence),
            _ => device.destroy_fence(fence, None),
        }
        waited.is_ok()
    }
}
