//! Fences and semaphores, as they are once all submitted work has run.

use super::Call;
use super::objects::Objects;
use super::script::{Queue, Script};
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::schema::{HandleType, Op, vk};
use rustc_hash::FxHashMap;
use serde_json::json;

struct Fence {
    initial: bool,
    is_signalled: bool,
}

#[derive(Default)]
struct Semaphore {
    is_timeline: bool,
    /// Something outside Vulkan may signal it.
    is_shared: bool,
    initial: u64,
    /// For a binary one, 1 while it is signalled.
    value: u64,
    /// The highest value that submitted work waits for.
    awaited: u64,
}

#[derive(Default)]
pub struct Signals {
    fences: FxHashMap<Id, Fence>,
    semaphores: FxHashMap<Id, Semaphore>,
}

impl Signals {
    pub fn observe(&mut self, call: Call) -> Result<()> {
        let payload = call.payload;
        match call.command.op {
            Op::CreateFence => {
                let call: view::CreateFence = decode(payload)?;
                let initial = call
                    .create_info
                    .is_some_and(|it| it.flags & vk::FENCE_CREATE_SIGNALED_BIT != 0);
                self.fences
                    .extend(call.fence.map(|id| (id, Fence { initial, is_signalled: initial })));
            }
            Op::ResetFences => {
                decode::<view::ResetFences>(payload)?
                    .fences
                    .for_each(|id| self.set_fence(id, false));
            }
            Op::ImportFenceFdKHR => {
                let info = decode::<view::ImportFenceFdKHR>(payload)?.import_fence_fd_info;
                info.inspect(|info| self.set_fence(info.fence, true));
            }
            Op::CreateSemaphore => {
                let call: view::CreateSemaphore = decode(payload)?;
                let Some((id, info)) = call.semaphore.zip(call.create_info) else { return Ok(()) };
                let kind = info.next.find::<view::SemaphoreTypeCreateInfo>();
                let kind = kind.filter(|kind| kind.semaphore_type == vk::SEMAPHORE_TYPE_TIMELINE);
                let initial = kind.map_or(0, |kind| kind.initial_value);
                let is_shared = info.next.has(vk::STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO);
                let is_timeline = kind.is_some();
                let semaphore =
                    Semaphore { is_timeline, is_shared, initial, value: initial, awaited: 0 };
                self.semaphores.insert(id, semaphore);
            }
            Op::SignalSemaphore => {
                let info = decode::<view::SignalSemaphore>(payload)?.signal_info;
                info.inspect(|info| self.signal(info.semaphore, info.value));
            }
            Op::ImportSemaphoreFdKHR => {
                let info = decode::<view::ImportSemaphoreFdKHR>(payload)?.import_semaphore_fd_info;
                if let Some(semaphore) =
                    info.and_then(|info| self.semaphores.get_mut(&info.semaphore))
                {
                    semaphore.is_shared = true;
                    semaphore.value = semaphore.value.max((!semaphore.is_timeline).into());
                }
            }
            Op::GetSemaphoreFdKHR => {
                let info = decode::<view::GetSemaphoreFdKHR>(payload)?.get_fd_info;
                info.filter(|info| {
                    info.handle_type == vk::EXTERNAL_SEMAPHORE_HANDLE_TYPE_SYNC_FD_BIT
                })
                .inspect(|info| self.wait(info.semaphore, 0));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn forget(&mut self, id: Id, ty: HandleType) {
        match ty {
            HandleType::FENCE => _ = self.fences.remove(&id),
            HandleType::SEMAPHORE => _ = self.semaphores.remove(&id),
            _ => {}
        }
    }

    pub fn set_fence(&mut self, id: Id, is_signalled: bool) {
        self.fences.entry(id).and_modify(|fence| fence.is_signalled = is_signalled);
    }

    pub fn signal(&mut self, id: Id, value: u64) {
        if let Some(semaphore) = self.semaphores.get_mut(&id) {
            semaphore.value = if semaphore.is_timeline { semaphore.value.max(value) } else { 1 };
        }
    }

    pub fn wait(&mut self, id: Id, value: u64) {
        match self.semaphores.get_mut(&id) {
            Some(semaphore) if semaphore.is_timeline => {
                semaphore.awaited = semaphore.awaited.max(value)
            }
            Some(semaphore) => semaphore.value = 0,
            None => {}
        }
    }

    /// Whether submitted work waits for a signal that the application has yet to give.
    pub fn is_blocked(&self) -> bool {
        self.semaphores.values().any(|it| it.awaited > it.value && !it.is_shared)
    }

    pub fn write(&self, queue: Queue, objects: &Objects, script: &mut Script) {
        let own = |ty| objects.of_device(queue.device, ty);
        for id in own(HandleType::FENCE) {
            match self.fences.get(&id).map(|fence| (fence.initial, fence.is_signalled)) {
                Some((false, true)) => script.submit(queue, json!({}), id),
                Some((true, false)) => {
                    script.call(
                        "vkResetFences",
                        json!({"device": queue.device.0, "pFences": [id.0]}),
                    );
                }
                _ => {}
            }
        }
        for id in own(HandleType::SEMAPHORE) {
            let Some(semaphore) = self.semaphores.get(&id) else { continue };
            let value = semaphore.value.max(semaphore.awaited);
            let s_type = vk::STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO;
            let values = semaphore
                .is_timeline
                .then(|| json!({"sType": s_type, "pSignalSemaphoreValues": [value]}));
            if value != semaphore.initial {
                script.submit(
                    queue,
                    json!({"pNext": values, "pSignalSemaphores": [id.0]}),
                    Id::NULL,
                );
            }
        }
    }
}
