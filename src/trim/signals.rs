//! Fences, semaphores, events and queries, as they are once all submitted work has run.

use super::objects::Objects;
use super::script::{Queue, Script};
use super::{Call, Gpu};
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::schema::{HandleType, Op, vk};
use rangemap::RangeSet;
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

struct QueryPool {
    ty: u32,
    /// Queries that were never reset cannot be asked about.
    ever_reset: RangeSet<u32>,
}

#[derive(Default)]
pub struct Signals {
    fences: FxHashMap<Id, Fence>,
    semaphores: FxHashMap<Id, Semaphore>,
    /// Whether the host may ask for each one's state.
    events: FxHashMap<Id, bool>,
    query_pools: FxHashMap<Id, QueryPool>,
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
            Op::CreateEvent => {
                let call: view::CreateEvent = decode(payload)?;
                let is_visible =
                    call.create_info.map(|it| it.flags & vk::EVENT_CREATE_DEVICE_ONLY_BIT == 0);
                self.events.extend(call.event.zip(is_visible));
            }
            Op::CreateQueryPool => {
                let call: view::CreateQueryPool = decode(payload)?;
                let Some((id, info)) = call.query_pool.zip(call.create_info) else { return Ok(()) };
                self.query_pools
                    .insert(id, QueryPool { ty: info.query_type, ever_reset: RangeSet::new() });
                if info.flags & vk::QUERY_POOL_CREATE_RESET_BIT_KHR != 0 {
                    self.reset_queries(id, 0, info.query_count);
                }
            }
            // The two have the same parameters, after a device or a command buffer.
            Op::ResetQueryPool | Op::CmdResetQueryPool => {
                let call: view::ResetQueryPool = decode(payload)?;
                self.reset_queries(call.query_pool, call.first_query, call.query_count);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn forget(&mut self, id: Id, ty: HandleType) {
        match ty {
            HandleType::FENCE => _ = self.fences.remove(&id),
            HandleType::SEMAPHORE => _ = self.semaphores.remove(&id),
            HandleType::EVENT => _ = self.events.remove(&id),
            HandleType::QUERY_POOL => drop(self.query_pools.remove(&id)),
            _ => {}
        }
    }

    fn reset_queries(&mut self, pool: Id, first: u32, count: u32) {
        let queries = first..first.saturating_add(count);
        if let Some(pool) = self.query_pools.get_mut(&pool).filter(|_| !queries.is_empty()) {
            pool.ever_reset.insert(queries);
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

    pub fn write(&self, queue: Queue, objects: &Objects, gpu: &mut dyn Gpu, script: &mut Script) {
        let own = |ty| {
            let ids = objects.of_type(ty).into_iter();
            ids.filter(|id| objects.device_of(*id) == queue.device)
        };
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
        for id in own(HandleType::EVENT) {
            if self.events.get(&id) == Some(&true) && gpu.event_is_set(id) {
                script.call("vkSetEvent", json!({"device": queue.device.0, "event": id.0}));
            }
        }
        for id in own(HandleType::QUERY_POOL) {
            if let Some(pool) = self.query_pools.get(&id).filter(|it| !it.ever_reset.is_empty()) {
                script.run(queue, |script, commands| pool.write(id, gpu, script, commands));
            }
        }
    }
}

impl QueryPool {
    /// No command sets a query's result, so an available one is only made available again.
    fn write(&self, id: Id, gpu: &mut dyn Gpu, script: &mut Script, commands: u64) {
        let with = |mut arguments: serde_json::Value| {
            (arguments["commandBuffer"], arguments["queryPool"]) = (commands.into(), id.0.into());
            arguments
        };
        let is_bracketed = [
            vk::QUERY_TYPE_OCCLUSION,
            vk::QUERY_TYPE_PIPELINE_STATISTICS,
            vk::QUERY_TYPE_TRANSFORM_FEEDBACK_STREAM_EXT,
            vk::QUERY_TYPE_PRIMITIVES_GENERATED_EXT,
            vk::QUERY_TYPE_MESH_PRIMITIVES_GENERATED_EXT,
        ]
        .contains(&self.ty);
        for queries in self.ever_reset.iter() {
            let reset = json!({"firstQuery": queries.start, "queryCount": queries.len()});
            script.call("vkCmdResetQueryPool", with(reset));
            let can_restore = is_bracketed || self.ty == vk::QUERY_TYPE_TIMESTAMP;
            for query in queries.clone().filter(|it| can_restore && gpu.query_is_available(id, *it))
            {
                if is_bracketed {
                    script.call("vkCmdBeginQuery", with(json!({"query": query})));
                    script.call("vkCmdEndQuery", with(json!({"query": query})));
                } else {
                    let stage = vk::PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT;
                    script.call(
                        "vkCmdWriteTimestamp",
                        with(json!({"pipelineStage": stage, "query": query})),
                    );
                }
            }
        }
    }
}
