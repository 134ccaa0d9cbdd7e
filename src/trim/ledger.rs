//! Everything that a snapshot needs, kept up to date from the encoded calls.

use super::descriptors::Descriptors;
use super::events::Events;
use super::labels::Labels;
use super::layouts::Layouts;
use super::memory::{self, Memory};
use super::objects::{Made, Object, Objects};
use super::queries::Queries;
use super::recordings::Recordings;
use super::script::{Queue, Script};
use super::signals::Signals;
use super::sparse::Sparse;
use super::structures::Structures;
use super::swapchains::Swapchains;
use super::{Call, Gpu, amend, contents};
use crate::codec::view::{self, Chain, List, decode};
use crate::codec::{Id, Result, walk};
use crate::schema::{HandleType, Lifecycle, Op, Type, vk};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Ledger {
    pub(super) objects: Objects,
    pub(super) recordings: Recordings,
    pub(super) layouts: Layouts,
    pub(super) memory: Memory,
    pub(super) sparse: Sparse,
    pub(super) swapchains: Swapchains,
    descriptors: Descriptors,
    signals: Signals,
    events: Events,
    labels: Labels,
    queries: Queries,
    pub(super) structures: Structures,
    queues: BTreeMap<Id, Queue>,
}

impl Ledger {
    /// Takes in any call but a `vkCmd*`, in stream order.
    pub(super) fn observe(&mut self, call: Call) -> Result<()> {
        let result = call.payload.last_chunk().filter(|_| call.command.returns_vk_result());
        let result = result.map_or(0, |bytes| i32::from_le_bytes(*bytes));
        let payload = call.payload;
        match (call.command.op, call.command.lifecycle) {
            _ if result < 0 => return Ok(()),
            (_, Lifecycle::Destroys(position)) => {
                let subject = &call.command.parameters[usize::from(position)];
                return walk::handles(call.command, payload, |field, id| {
                    if std::ptr::eq(field, subject) {
                        if field.ty == Type::Handle(HandleType::DESCRIPTOR_SET) {
                            self.descriptors.free(id);
                        }
                        self.end(|objects, ended| objects.end(id, ended));
                    }
                });
            }
            (Op::ResetDescriptorPool, _) => {
                let pool = decode::<view::ResetDescriptorPool>(payload)?.descriptor_pool;
                self.end(|objects, ended| objects.end_children(pool, ended));
            }
            (Op::AllocateCommandBuffers | Op::AllocateDescriptorSets, _) => {}
            (Op::SetDebugUtilsObjectNameEXT | Op::DebugMarkerSetObjectNameEXT, _) => {
                walk::handles(call.command, payload, |_, id| {
                    if let (Some(pool), None) = (self.descriptors.pool_of(id), self.objects.get(id))
                    {
                        let device = self.objects.device_of(pool);
                        self.objects.add(id, HandleType::DESCRIPTOR_SET, device, pool);
                    }
                })?;
                self.objects.observe(call)?;
            }
            (Op::BindBufferMemory2 | Op::BindImageMemory2, _) => {
                for payload in &memory::split_bindings(call)? {
                    self.objects.observe(Call { payload, ..call })?;
                }
            }
            (Op::AcquireNextImageKHR | Op::AcquireNextImage2KHR, _) => {
                return if matches!(result, vk::SUCCESS | vk::SUBOPTIMAL_KHR) {
                    self.acquire(call)
                } else {
                    Ok(())
                };
            }
            _ => self.objects.observe(call)?,
        }
        self.observe_queues(call)?;
        self.recordings.observe(call, &mut self.objects)?;
        self.descriptors.observe(call, &self.objects)?;
        self.swapchains.observe(call, &mut self.layouts)?;
        self.layouts.observe(call)?;
        self.memory.observe(call, &mut self.layouts)?;
        self.events.observe(call)?;
        self.queries.observe(call)?;
        self.signals.observe(call)
    }

    fn end(&mut self, end: impl FnOnce(&mut Objects, &mut dyn FnMut(Id, Object))) {
        end(&mut self.objects, &mut |id, object| {
            self.recordings.forget(id, &object);
            self.descriptors.forget(id, object.ty);
            self.layouts.forget(id, object.ty);
            self.memory.forget(id, object.ty);
            self.sparse.forget(id, object.ty);
            self.signals.forget(id, object.ty);
            match object.ty {
                HandleType::ACCELERATION_STRUCTURE_KHR => self.structures.forget(id),
                HandleType::SWAPCHAIN_KHR => self.swapchains.forget(id),
                HandleType::EVENT => self.events.forget(id),
                HandleType::QUERY_POOL => self.queries.forget(id),
                HandleType::QUEUE => {
                    self.queues.remove(&id);
                    self.labels.forget(id);
                }
                _ => {}
            }
        });
    }

    fn acquire(&mut self, call: Call) -> Result<()> {
        let acquired = if call.command.op == Op::AcquireNextImageKHR {
            let it: view::AcquireNextImageKHR = decode(call.payload)?;
            it.image_index.map(|index| (it.swapchain, it.semaphore, it.fence, index))
        } else {
            let call: view::AcquireNextImage2KHR = decode(call.payload)?;
            let both = call.acquire_info.zip(call.image_index);
            both.map(|(it, index)| (it.swapchain, it.semaphore, it.fence, index))
        };
        if let Some((swapchain, semaphore, fence, index)) = acquired {
            self.swapchains.acquire(swapchain, index, &mut self.layouts);
            self.signals.signal(semaphore, 0);
            self.signals.set_fence(fence, true);
        }
        Ok(())
    }

    fn observe_queues(&mut self, call: Call) -> Result<()> {
        let payload = call.payload;
        match call.command.op {
            Op::GetDeviceQueue => {
                let call: view::GetDeviceQueue = decode(payload)?;
                self.add_queue(call.queue, call.device, call.queue_family_index);
            }
            Op::GetDeviceQueue2 => {
                let call: view::GetDeviceQueue2 = decode(payload)?;
                let family = call.queue_info.map_or(0, |info| info.queue_family_index);
                self.add_queue(call.queue, call.device, family);
            }
            Op::QueueSubmit => {
                let call: view::QueueSubmit = decode(payload)?;
                for batch in call.submits {
                    self.pass_semaphores(
                        batch.next,
                        batch.wait_semaphores,
                        batch.signal_semaphores,
                    );
                    { batch.command_buffers }.try_for_each(|id| self.execute(call.queue, id))?;
                }
                self.signals.set_fence(call.fence, true);
            }
            Op::QueueSubmit2 => {
                let call: view::QueueSubmit2 = decode(payload)?;
                for batch in call.submits {
                    batch
                        .wait_semaphore_infos
                        .for_each(|it| self.signals.wait(it.semaphore, it.value));
                    batch
                        .signal_semaphore_infos
                        .for_each(|it| self.signals.signal(it.semaphore, it.value));
                    { batch.command_buffer_infos }
                        .try_for_each(|it| self.execute(call.queue, it.command_buffer))?;
                }
                self.signals.set_fence(call.fence, true);
            }
            Op::QueueBindSparse => {
                let call: view::QueueBindSparse = decode(payload)?;
                for batch in call.bind_info {
                    self.pass_semaphores(
                        batch.next,
                        batch.wait_semaphores,
                        batch.signal_semaphores,
                    );
                    self.queues.get(&call.queue).inspect(|queue| self.sparse.bind(**queue, batch));
                }
                self.signals.set_fence(call.fence, true);
            }
            Op::QueuePresentKHR => {
                let Some(info) = decode::<view::QueuePresentKHR>(payload)?.present_info else {
                    return Ok(());
                };
                info.wait_semaphores.for_each(|id| self.signals.wait(id, 0));
                info.swapchains
                    .zip(info.image_indices)
                    .for_each(|(id, index)| self.swapchains.present(id, index));
                let fences = info.next.find::<view::SwapchainPresentFenceInfoKHR>();
                fences
                    .into_iter()
                    .flat_map(|it| it.fences)
                    .for_each(|id| self.signals.set_fence(id, true));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_queue(&mut self, id: Option<Id>, device: Id, family: u32) {
        self.queues
            .extend(id.filter(|id| !id.is_null()).map(|id| (id, Queue { id, device, family })));
    }

    fn pass_semaphores(&mut self, chain: Chain, waits: List<Id>, signals: List<Id>) {
        let values = chain.find::<view::TimelineSemaphoreSubmitInfo>();
        let (mut awaited, mut signalled) = values
            .map(|it| (it.wait_semaphore_values, it.signal_semaphore_values))
            .unwrap_or_default();
        waits.for_each(|id| self.signals.wait(id, awaited.next().unwrap_or_default()));
        signals.for_each(|id| self.signals.signal(id, signalled.next().unwrap_or_default()));
    }

    fn execute(&mut self, queue: Id, command_buffer: Id) -> Result<()> {
        let Some(&queue) = self.queues.get(&queue) else { return Ok(()) };
        self.recordings.execute(command_buffer, &mut |call| {
            self.layouts.execute(call, queue.family)?;
            self.structures.execute(call, &self.memory)?;
            self.events.execute(call, queue)?;
            self.labels.execute(call, queue);
            self.queries.observe(call)
        })
    }

    /// Notes a buffer, image or swapchain that the layer could not make a source of copies.
    pub(super) fn mark_unreadable(&mut self, id: Id) {
        self.memory.buffers.entry(id).and_modify(|buffer| buffer.is_readable = false);
        self.layouts.images.entry(id).and_modify(|image| image.is_readable = false);
        self.swapchains.mark_unreadable(id);
    }

    pub fn devices(&self) -> Vec<Id> {
        self.objects.of_type(HandleType::DEVICE)
    }

    pub fn queues(&self, device: Id) -> impl Iterator<Item = Queue> {
        self.queues.values().copied().filter(move |queue| queue.device == device)
    }

    pub(super) fn queue_of(&self, device: Id, family: u32) -> Option<Queue> {
        self.queues(device).find(|queue| queue.family == family)
    }

    /// Why a snapshot cannot be taken now, if that is so. A retired image that is still held after
    /// one wait has been abandoned.
    pub(super) fn obstacle(&self, has_waited: bool) -> Option<&'static str> {
        if self.signals.is_blocked() {
            Some("submitted work waits for a semaphore that is yet to be signalled")
        } else {
            (!has_waited && self.swapchains.holds_retired_image())
                .then_some("an image of a retired swapchain is held")
        }
    }

    /// Writes a snapshot's blocks. Returns how many resources have lost their contents.
    pub(super) fn write(
        &mut self,
        gpus: &mut [(Id, Box<dyn Gpu + '_>)],
        overlaid: &[Id],
        script: &mut Script,
    ) -> usize {
        let inputs = self.recordings.inputs().chain(self.descriptors.inputs()).collect();
        let (objects, mut unread) = (&self.objects, 0);
        let amend = |call: Call, made: &Made| amend::for_snapshot(call, made, &self.layouts);
        let mut made = objects.write(inputs, &amend, script);
        self.sparse.write(objects, &made, script);
        self.swapchains.write(objects, &self.layouts, &made, script);
        let mut queues = Vec::new();
        for (device, gpu) in gpus {
            // A device without a queue has run nothing, but its memory may have been filled.
            let idle = Queue { id: Id::NULL, device: *device, family: 0 };
            let queue = self.queues(*device).max_by_key(|queue| gpu.rank(*queue)).unwrap_or(idle);
            unread += contents::write(self, queue, &made, overlaid, &mut **gpu, script);
            self.events.write(*device, objects, &made, &mut **gpu, script);
            queues.extend((queue != idle).then_some((queue, gpu)));
        }
        self.memory.write_mappings(&made, script);
        self.structures.write(objects, &self.memory, &made, script);
        for (queue, gpu) in queues {
            self.signals.write(queue, objects, script);
            self.queries.write(queue, objects, &made, &mut **gpu, script);
        }
        self.queues.values().for_each(|queue| self.labels.write(*queue, script));
        self.descriptors.write(objects, &mut made, script);
        self.recordings.write(objects, &mut made, script);
        made.destroy_temporaries(script);
        unread
    }
}
