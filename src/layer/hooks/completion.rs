//! The calls from which the application may learn that work is complete.

use crate::layer::arguments::Invocation;
use crate::layer::lookup::Lookup;
use crate::layer::pen::Ordered;
use crate::schema::{HandleType, Op, vk};
use ash::vk::{self as c, Handle};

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
            _ => None,
        }
    }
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
