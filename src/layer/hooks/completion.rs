//! The calls from which the application may learn that work is complete.

use super::rest::rests;
use crate::layer::arguments::Invocation;
use crate::layer::lookup::Lookup;
use crate::layer::pen::Ordered;
use crate::log::log;
use crate::schema::{HandleType, Op, vk};
use ash::vk::{self as c, Handle};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How long the export of a sync file may be delayed for results to arrive in shadow pages.
const EXPORT_WAIT_MS: i32 = 250;
/// The same for a submit that signals something shared.
const SHARED_SIGNAL_WAIT: Duration = Duration::from_secs(2);
/// Bounds the memory of polled values. Forgetting them only costs a refresh.
const POLLED_LIMIT: usize = 1024;

#[derive(Clone, Copy)]
pub enum Completion {
    Seen,
    /// A timeline semaphore's handle and value, which are news only if the value has moved.
    Polled(u64, u64),
}

/// Called without the lock, once the driver has answered.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn completion(call: Invocation, result: u64) -> Option<Completion> {
    // SAFETY: the module's contract.
    unsafe {
        match (call.op(), result as i32) {
            (Op::WaitForFences | Op::GetFenceStatus | Op::WaitSemaphores, vk::SUCCESS)
            | (Op::WaitForPresentKHR | Op::WaitForPresent2KHR, vk::SUCCESS | vk::SUBOPTIMAL_KHR)
            | (Op::QueueWaitIdle | Op::DeviceWaitIdle, _)
            | (
                Op::WaitForFences | Op::GetFenceStatus | Op::WaitSemaphores,
                vk::ERROR_DEVICE_LOST,
            )
            | (Op::GetEventStatus, vk::EVENT_SET)
            | (Op::GetQueryPoolResults, vk::SUCCESS | vk::NOT_READY) => Some(Completion::Seen),
            (Op::GetSemaphoreCounterValue, vk::SUCCESS) => {
                Some(Completion::Polled(call.slots[1], *call.get(2)))
            }
            (Op::GetFenceFdKHR, vk::SUCCESS) => {
                let is_sync_file = call.get::<c::FenceGetFdInfoKHR>(1).handle_type
                    == c::ExternalFenceHandleTypeFlags::SYNC_FD;
                is_sync_file.then(|| await_sync_file(call)).flatten()
            }
            (Op::GetSemaphoreFdKHR, vk::SUCCESS) => {
                let handle_type = call.get::<c::SemaphoreGetFdInfoKHR>(1).handle_type;
                (handle_type == c::ExternalSemaphoreHandleTypeFlags::SYNC_FD)
                    .then(|| await_sync_file(call))
                    .flatten()
            }
            _ => None,
        }
    }
}

/// The application may poll the file and then read mapped memory, with no call for us to see.
unsafe fn await_sync_file(call: Invocation) -> Option<Completion> {
    let has_pending_results =
        call.route.live_session()?.sequence.lock().memory.has_pending_results();
    // SAFETY: the module's contract.
    let file = unsafe { *call.get(2) };
    has_pending_results.then(|| {
        crate::platform::await_sync_file(file, EXPORT_WAIT_MS);
        Completion::Seen
    })
}

/// Holds up a submit whose fence or binary semaphore is shared, until its results can be put into
/// shadow pages. Says whether they can. The work may need this very thread to go on, so a device is
/// given up on after one time-out.
pub unsafe fn await_results(call: Invocation) -> bool {
    let Some(device) = call.route.device().filter(|it| !it.is_impatient.load(Relaxed)) else {
        return false;
    };
    // SAFETY: the application's call, which has not returned, has the queue to itself.
    let is_done =
        unsafe { rests(call.route, c::Queue::from_raw(call.slots[0]), SHARED_SIGNAL_WAIT) };
    if !is_done && !device.is_impatient.swap(true, Relaxed) {
        log!(
            Warning,
            "work that signals a shared semaphore or fence did not end in time, so its results may \
             reach mapped memory after the signal; memory_tracking=direct avoids that"
        );
    }
    is_done
}

pub fn is_news(completion: Completion, ordered: &mut Ordered) -> bool {
    let Completion::Polled(semaphore, value) = completion else { return true };
    let polled = &mut ordered.sequence.polled;
    if polled.len() >= POLLED_LIMIT {
        polled.clear();
    }
    polled.insert(semaphore, value) != Some(value)
}

/// Replay does not wait at a poll, so what follows one that retired work would race the GPU.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after_block(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    if call.op() != Op::GetSemaphoreCounterValue
        || !ordered.saw_work_finish()
        || ordered.session.stream.is_none()
    {
        return;
    }
    let semaphores = [c::Semaphore::from_raw(lookup.find(HandleType::SEMAPHORE, call.slots[1]).0)];
    let name =
        if call.command.name.ends_with("KHR") { "vkWaitSemaphoresKHR" } else { "vkWaitSemaphores" };
    // SAFETY: the module's contract, and `info` is a whole wait info.
    unsafe {
        let info = c::SemaphoreWaitInfo::default()
            .semaphores(&semaphores)
            .values(std::slice::from_ref(call.get(2)));
        let device = lookup.find(HandleType::DEVICE, call.slots[0]).0;
        ordered.add_call(name, &[device, (&raw const info) as usize as u64, u64::MAX]);
    }
}
