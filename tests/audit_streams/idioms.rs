//! Frames as engines build them, each with the mistake that it invites.

use crate::masked;
use crate::stream::{DEVICE, Memory, QUEUES, Shader, Slot, Stream, at, call, image_info};
use crate::work::{
    ALL, COPIED, FIRST, NOTHING, RENDERED, Side, WRITTEN, handover, pick, rendering, transition,
    twins,
};
use ash::vk::{
    self, AccessFlags2 as Access, Handle, ImageLayout as Layout, PipelineStageFlags2 as Stage,
};

twins! {
    async_compute: "write-after-read",
    image_goes_to_another_family_and_back: "queue-ownership",
    pool_is_streamed_into_while_drawn_from: "read-after-write",
    barrier_on_the_part_in_use: "read-after-write",
    padded_block_is_read_back: "uninitialized-read",
    readback_ring: "read-after-write",
    table_is_updated_slot_by_slot: "read-after-write",
    table_is_updated_submit_by_submit: "read-after-write",
    aliased_render_graph: "write-after-read",
    split_transition: "write-after-read",
    split_barrier_across_command_buffers: "read-after-write",
    blitted_mip_chain: "read-after-write",
    resumed_pass: "write-after-write",
    depth_prepass: "read-after-write",
    deferred_deletion: "destroy-in-flight",
    semaphore_for_each_swapchain_image: "semaphore-reuse",
    present_fence: "semaphore-reuse",
    present_wait: "semaphore-reuse",
    acquisition_by_fence: "write-after-read",
}

const FRAMES: std::ops::RangeInclusive<u64> = 1..=6;
const VERTEX_READ: Side = Side::buffer(Stage::VERTEX_SHADER, Access::SHADER_STORAGE_READ);
const COMPUTED: Side = Side::buffer(Stage::COMPUTE_SHADER, Access::SHADER_STORAGE_WRITE);
const PRESENTED: Side = Side(RENDERED.0, Access::NONE, Layout::PRESENT_SRC_KHR);

/// The second queue simulates a frame ahead, into one of two buffers.
fn async_compute(s: &mut Stream, is_faulty: bool) {
    let [simulate, consume] = [Shader::Writes, Shader::Reads].map(|shader| s.compute(shader));
    let [simulated, consumed] = [(); 2].map(|()| s.timeline());
    let sets = [(); 2].map(|()| {
        let buffer = s.mapped_buffer(16).0;
        s.set_with(buffer)
    });
    for frame in FRAMES {
        let set = sets[frame as usize % 2];
        let [first, second] = [(1, simulate), (0, consume)].map(|(family, pipeline)| {
            s.record(family, |s, commands| s.dispatch(commands, pipeline, set))
        });
        let at = |timeline, value| at(timeline, value).stage_mask(Stage::COMPUTE_SHADER);
        s.submit(0, &[second], &[at(simulated, frame)], &[at(consumed, frame)]);
        let free = frame.saturating_sub(pick(is_faulty, 3, 2));
        let waits = [at(consumed, free), at(simulated, frame - 1)];
        s.submit(1, &[first], &waits, &[at(simulated, frame)]);
    }
}

/// The way back needs no transfer if it discards the contents.
fn image_goes_to_another_family_and_back(s: &mut Stream, is_faulty: bool) {
    let (memory, timeline) = (s.memory(Memory::Device, 64), s.timeline());
    let image = s.image_in(memory, &image_info().sharing_mode(vk::SharingMode::EXCLUSIVE));
    let transfer = |from, to| transition(image, from, to).src_queue_family_index(1);
    for frame in FRAMES {
        let write = s.record(1, |s, commands| {
            s.transition(
                commands,
                image,
                pick(is_faulty && frame > 1, COPIED, COPIED.discarded()),
                WRITTEN,
            );
            s.clear(commands, image);
            s.image_barrier(commands, transfer(WRITTEN, COPIED.elsewhere()));
        });
        let read = s.record(0, |s, commands| {
            s.image_barrier(commands, transfer(WRITTEN.elsewhere(), COPIED));
            s.download(commands, image);
        });
        s.submit(1, &[write], &[at(timeline, 2 * frame - 2)], &[at(timeline, 2 * frame - 1)]);
        s.submit(0, &[read], &[at(timeline, 2 * frame - 1)], &[at(timeline, 2 * frame)]);
    }
}

/// A vertex shader pulls from one exclusive buffer, while the second queue fills its free parts.
fn pool_is_streamed_into_while_drawn_from(s: &mut Stream, is_faulty: bool) {
    let (pool, staging, uploaded) = (s.buffer(1024), s.mapped_buffer(64).0, s.timeline());
    let (set, pipeline) = (s.set_with(pool), s.graphics(Shader::ReadsSome, &Default::default()));
    let transfer = |s: &mut Stream, commands: u64, frame, from: Side, to: Side| {
        s.buffer_barrier(
            commands,
            handover(pool, from, to).offset(64 * frame).size(64).src_queue_family_index(1),
        );
    };
    for frame in FRAMES {
        let upload = s.record(1, |s, commands| {
            s.copy(commands, (staging, 0), (pool, 64 * frame), 64);
            transfer(s, commands, frame, WRITTEN, NOTHING);
        });
        s.submit(1, &[upload], &[], &[at(uploaded, frame)]);
        let draw = s.record(0, |s, commands| {
            transfer(s, commands, frame - 1, NOTHING, VERTEX_READ);
            call!(s, vkCmdFillBuffer(commands, pool, 512 + 4 * frame, 4, 0));
            s.barrier(commands, WRITTEN, pick(is_faulty, NOTHING, VERTEX_READ));
            s.draw(commands, pipeline, set);
        });
        s.submit(0, &[draw], &[at(uploaded, frame - 1)], &[]);
    }
}

/// Shaders see a buffer's whole capacity, and the barrier names as much as they use. A copy has no excuse.
fn barrier_on_the_part_in_use(s: &mut Stream, is_faulty: bool) {
    let (buffer, target) = (s.buffer(1024), s.buffer(1024));
    let set = s.set_with(buffer);
    let [write, read] =
        [Shader::WritesSome, Shader::ReadsSome].map(|it| s.graphics(it, &Default::default()));
    let written = Side::buffer(VERTEX_READ.0, Access::SHADER_STORAGE_WRITE);
    s.run(0, |s, commands| {
        s.draw(commands, write, set);
        s.buffer_barrier(
            commands,
            handover(buffer, written, pick(is_faulty, COPIED, VERTEX_READ)).size(64),
        );
        match is_faulty {
            true => s.copy(commands, (buffer, 0), (target, 0), 128),
            false => s.draw(commands, read, set),
        }
    });
}

fn padded_block_is_read_back(s: &mut Stream, is_faulty: bool) {
    let [block, target] = [(); 2].map(|()| s.buffer(32));
    let (set, pipeline) = (s.set_with(block), s.compute(Shader::Writes));
    s.run(0, |s, commands| {
        s.dispatch(commands, pipeline, set);
        s.barrier(commands, COMPUTED, COPIED);
        s.copy(commands, (block, 0), (target, 0), pick(is_faulty, 32, 16));
    });
}

/// Results go to one of three slots, each of which is free once its frame has been waited for.
fn readback_ring(s: &mut Stream, is_faulty: bool) {
    let (results, ring, timeline) = (s.mapped_buffer(16).0, s.mapped_buffer(48).0, s.timeline());
    let (set, pipeline) = (s.set_with(results), s.compute(Shader::Writes));
    for frame in FRAMES {
        s.wait(timeline, frame.saturating_sub(3));
        let commands = s.record(0, |s, commands| {
            s.dispatch(commands, pipeline, set);
            s.barrier(commands, COMPUTED, pick(is_faulty, WRITTEN, COPIED));
            s.copy(commands, (results, 0), (ring, frame % 3 * 16), 16);
            s.barrier(commands, Side::buffer(Stage::COPY, Access::NONE), COMPUTED);
        });
        s.submit(0, &[commands], &[], &[at(timeline, frame)]);
    }
}

/// Writes each slot of a table in turn, with barriers on and a read of the whole table.
fn update_table(s: &mut Stream, is_faulty: bool, slots_a_submit: usize) {
    const SLOTS: u64 = 1500;
    let (table, copy) = (s.buffer(8 * SLOTS), s.buffer(8 * SLOTS));
    s.run(0, |s, commands| s.fill(commands, table));
    s.wait_idle(0);
    for slots in Vec::from_iter(0..SLOTS).chunks(slots_a_submit) {
        s.run(0, |s, commands| {
            for &slot in slots {
                call!(s, vkCmdFillBuffer(commands, table, 8 * slot, 4, 0));
                let reader = pick(is_faulty && slot == SLOTS - 100, VERTEX_READ, COPIED);
                s.buffer_barrier(commands, handover(table, WRITTEN, reader));
                s.copy(commands, (table, 0), (copy, 0), 8 * SLOTS);
                s.buffer_barrier(commands, handover(copy, WRITTEN, WRITTEN));
            }
        });
    }
}

fn table_is_updated_slot_by_slot(s: &mut Stream, is_faulty: bool) {
    update_table(s, is_faulty, usize::MAX);
}

fn table_is_updated_submit_by_submit(s: &mut Stream, is_faulty: bool) {
    update_table(s, is_faulty, 2);
}

/// Two targets and a buffer take turns in one allocation, with the frames overlapping.
fn aliased_render_graph(s: &mut Stream, is_faulty: bool) {
    let memory = s.memory(Memory::Device, 64);
    let targets = [(); 2].map(|()| s.image_in(memory, &image_info()));
    let buffer = s.buffer_in(memory, 0, 64, vk::SharingMode::EXCLUSIVE);
    let frame = s.record(0, |s, commands| {
        for target in targets {
            let last_use = pick(is_faulty && target == targets[1], RENDERED, COPIED);
            s.transition(commands, target, last_use.discarded(), RENDERED);
            s.paint(commands, target);
            s.transition(commands, target, RENDERED, COPIED);
            s.download(commands, target);
        }
        s.barrier(commands, WRITTEN, WRITTEN);
        s.fill(commands, buffer);
        s.barrier(commands, WRITTEN, COPIED);
        s.read(commands, buffer);
        s.barrier(commands, WRITTEN, WRITTEN);
    });
    for _ in 0..pick(is_faulty, 1, 3) {
        s.submit(0, &[frame], &[], &[]);
    }
}

/// The transition happens between the event's two halves, so the image is out of bounds there.
fn split_transition(s: &mut Stream, is_faulty: bool) {
    let ([image, other], event) = ([(); 2].map(|()| s.image(1)), s.event());
    let barriers = [transition(image, COPIED, RENDERED)];
    let info = vk::DependencyInfo::default().image_memory_barriers(&barriers);
    s.run(0, |s, commands| {
        for image in [image, other] {
            s.transition(commands, image, NOTHING, RENDERED);
            s.paint(commands, image);
            s.transition(commands, image, RENDERED, COPIED);
        }
        s.download(commands, image);
        call!(s, vkCmdSetEvent2(commands, event, &info));
        s.download(commands, pick(is_faulty, image, other));
        call!(s, vkCmdWaitEvents2(commands, 1, &event, &info));
        s.paint(commands, image);
    });
}

fn split_barrier_across_command_buffers(s: &mut Stream, is_faulty: bool) {
    let (buffer, event) = (s.buffer(16), s.event());
    let barriers = [masked!(MemoryBarrier2, WRITTEN, COPIED)];
    let info = vk::DependencyInfo::default().memory_barriers(&barriers);
    s.run(0, |s, commands| {
        s.fill(commands, buffer);
        s.barrier(commands, WRITTEN, WRITTEN);
        call!(s, vkCmdSetEvent2(commands, event, &info));
    });
    s.run(0, |s, commands| {
        if is_faulty {
            s.fill(commands, buffer);
        }
        call!(s, vkCmdWaitEvents2(commands, 1, &event, &info));
        s.read(commands, buffer);
    });
}

fn blitted_mip_chain(s: &mut Stream, is_faulty: bool) {
    let memory = s.memory(Memory::Device, 256);
    let image = s.image_in(memory, &image_info().mip_levels(3));
    let [from, to] = [COPIED.2, WRITTEN.2].map(|layout| layout.as_raw() as u64);
    let corners = |mip: u32| [Default::default(), vk::Offset3D { x: 4 >> mip, y: 4 >> mip, z: 1 }];
    s.run(0, |s, commands| {
        s.transition(commands, image, NOTHING, WRITTEN);
        s.clear(commands, image);
        s.barrier(commands, WRITTEN, WRITTEN);
        for mip in 0..2 {
            let side = Side(pick(is_faulty, Stage::COPY, Stage::BLIT), COPIED.1, COPIED.2);
            let level = ALL.base_mip_level(mip).level_count(1);
            s.image_barrier(commands, transition(image, WRITTEN, side).subresource_range(level));
            let region = vk::ImageBlit::default()
                .src_subresource(FIRST.mip_level(mip))
                .src_offsets(corners(mip))
                .dst_subresource(FIRST.mip_level(mip + 1))
                .dst_offsets(corners(mip + 1));
            call!(s, vkCmdBlitImage(commands, image, from, image, to, 1, &region, 0));
        }
    });
}

/// Three command buffers, recorded in any order, share one pass. Without the flags they are three.
fn resumed_pass(s: &mut Stream, is_faulty: bool) {
    let (image, pipeline) = (s.image(1), s.graphics(Shader::Unknown, &Default::default()));
    let [suspends, resumes] = [vk::RenderingFlags::SUSPENDING, vk::RenderingFlags::RESUMING];
    let [last, middle, first] = [resumes, resumes | suspends, suspends].map(|flags| {
        s.record(0, |s, commands| {
            let info = rendering().flags(pick(is_faulty, Default::default(), flags));
            s.render(commands, image, vk::AttachmentLoadOp::CLEAR, info, |s| {
                s.draw(commands, pipeline, 0)
            });
        })
    });
    s.run(0, |s, commands| s.transition(commands, image, NOTHING, RENDERED));
    s.submit(0, &[first, middle, last], &[], &[]);
    s.run(0, |s, commands| {
        s.transition(commands, image, RENDERED, COPIED);
        s.download(commands, image);
    });
}

/// Later passes only test against the depth, and need no barrier between each other.
fn depth_prepass(s: &mut Stream, is_faulty: bool) {
    use vk::{AttachmentLoadOp as Load, AttachmentStoreOp as Store};
    let memory = s.memory(Memory::Device, 64);
    let image = s.image_in(memory, &image_info().format(vk::Format::D32_SFLOAT));
    let (view, layout) = (s.view(image), Layout::DEPTH_ATTACHMENT_OPTIMAL);
    let tests = Stage::EARLY_FRAGMENT_TESTS | Stage::LATE_FRAGMENT_TESTS;
    let written = Side(tests, Access::DEPTH_STENCIL_ATTACHMENT_WRITE, layout);
    let tested = Side(tests, Access::DEPTH_STENCIL_ATTACHMENT_READ, layout);
    let pass = |s: &mut Stream, commands: u64, load, store| {
        let state = vk::PipelineDepthStencilStateCreateInfo::default()
            .depth_test_enable(true)
            .depth_write_enable(load == Load::CLEAR)
            .depth_compare_op(vk::CompareOp::LESS_OR_EQUAL);
        let pipeline = s.graphics(Shader::Reads, &state);
        let depth = vk::RenderingAttachmentInfo::default()
            .image_view(view)
            .image_layout(layout)
            .load_op(load)
            .store_op(store);
        call!(s, vkCmdBeginRendering(commands, &rendering().depth_attachment(&depth)));
        s.draw(commands, pipeline, 0);
        call!(s, vkCmdEndRendering(commands));
    };
    for _ in FRAMES {
        s.run(0, |s, commands| {
            let depth = ALL.aspect_mask(vk::ImageAspectFlags::DEPTH);
            s.image_barrier(
                commands,
                transition(image, tested.discarded(), written).subresource_range(depth),
            );
            pass(s, commands, Load::CLEAR, Store::STORE);
            s.barrier(commands, written, pick(is_faulty, written, tested));
            (0..2).for_each(|_| pass(s, commands, Load::LOAD, Store::NONE));
        });
    }
}

/// Staging buffers are destroyed once a poll shows that the queue which waited for them is past them.
fn deferred_deletion(s: &mut Stream, is_faulty: bool) {
    let ([uploaded, drawn], mut doomed) = ([(); 2].map(|()| s.timeline()), Vec::new());
    for frame in FRAMES {
        let staging = s.mapped_buffer(16).0;
        let upload = s.record(1, |s, commands| s.read(commands, staging));
        s.submit(1, &[upload], &[], &[at(uploaded, frame)]);
        s.submit(
            0,
            &[],
            &[at(uploaded, frame).stage_mask(Stage::VERTEX_SHADER)],
            &[at(drawn, frame)],
        );
        doomed.push(staging);
        call!(s, vkGetSemaphoreCounterValue(DEVICE, drawn, &(frame - 1)));
        if doomed.len() > pick(is_faulty, 0, 1) {
            call!(s, vkDestroyBuffer(DEVICE, doomed.remove(0), 0));
        }
    }
}

/// With three images.
struct Swapchain(u64, [u64; 3]);

impl Swapchain {
    fn new(s: &mut Stream) -> Self {
        let info = vk::SwapchainCreateInfoKHR::default()
            .image_format(image_info().format)
            .image_extent(rendering().render_area.extent)
            .image_array_layers(1);
        let (swapchain, images) =
            (s.create("vkCreateSwapchainKHR", &info), [(); 3].map(|()| s.id()));
        call!(s, vkGetSwapchainImagesKHR(DEVICE, swapchain, &3u32, &images));
        Self(swapchain, images)
    }

    /// Acquires with a new semaphore, and returns the wait for it.
    fn acquire(&self, s: &mut Stream, frame: u64) -> vk::SemaphoreSubmitInfo<'static> {
        let acquired = s.semaphore();
        call!(s, vkAcquireNextImageKHR(DEVICE, self.0, 0, acquired, 0, &(frame as u32 % 3)));
        at(acquired, 0).stage_mask(RENDERED.0)
    }

    fn show(
        &self,
        s: &mut Stream,
        frame: u64,
        waits: &[vk::SemaphoreSubmitInfo],
        rendered: u64,
        fence: u64,
    ) {
        let (image, indices) = (self.1[frame as usize % 3], [frame as u32 % 3]);
        let commands = s.record(0, |s, commands| {
            s.transition(commands, image, PRESENTED.discarded(), RENDERED);
            s.paint(commands, image);
            s.transition(commands, image, RENDERED, PRESENTED);
        });
        s.submit(0, &[commands], waits, &[at(rendered, 0).stage_mask(RENDERED.0)]);
        let (swapchains, semaphores, fences) =
            ([Handle::from_raw(self.0)], [Handle::from_raw(rendered)], [Handle::from_raw(fence)]);
        let ids = [frame];
        let mut ids = vk::PresentIdKHR::default().present_ids(&ids);
        let mut fences = vk::SwapchainPresentFenceInfoEXT::default().fences(&fences);
        let info = vk::PresentInfoKHR::default()
            .swapchains(&swapchains)
            .image_indices(&indices)
            .wait_semaphores(&semaphores);
        call!(s, vkQueuePresentKHR(QUEUES[0], &info.push_next(&mut fences).push_next(&mut ids)));
    }
}

fn semaphore_for_each_swapchain_image(s: &mut Stream, is_faulty: bool) {
    let (swapchain, rendered) = (Swapchain::new(s), [(); 3].map(|()| s.semaphore()));
    for frame in FRAMES {
        let acquired = swapchain.acquire(s, frame);
        swapchain.show(s, frame, &[acquired], rendered[frame as usize % pick(is_faulty, 2, 3)], 0);
    }
}

/// One semaphore is enough for a program that waits for each present's fence.
fn present_fence(s: &mut Stream, is_faulty: bool) {
    let (swapchain, rendered) = (Swapchain::new(s), s.semaphore());
    for frame in FRAMES {
        let (acquired, fence) = (swapchain.acquire(s, frame), s.fence());
        swapchain.show(s, frame, &[acquired], rendered, fence);
        let status = pick(is_faulty, vk::Result::NOT_READY, vk::Result::SUCCESS);
        s.call("vkGetFenceStatus", &[DEVICE, fence], status.as_raw() as u64);
    }
}

fn present_wait(s: &mut Stream, is_faulty: bool) {
    let (swapchain, rendered) = (Swapchain::new(s), s.semaphore());
    for frame in FRAMES {
        let acquired = swapchain.acquire(s, frame);
        swapchain.show(s, frame, &[acquired], rendered, 0);
        call!(s, vkWaitForPresentKHR(DEVICE, swapchain.0, frame - u64::from(is_faulty), 0));
    }
}

fn acquisition_by_fence(s: &mut Stream, is_faulty: bool) {
    let swapchain = Swapchain::new(s);
    for frame in FRAMES {
        let (fence, rendered) = (s.fence(), s.semaphore());
        let info = vk::AcquireNextImageInfoKHR::default()
            .swapchain(Handle::from_raw(swapchain.0))
            .fence(Handle::from_raw(fence));
        call!(s, vkAcquireNextImage2KHR(DEVICE, &info, &(frame as u32 % 3)));
        let result = pick(is_faulty, vk::Result::TIMEOUT, vk::Result::SUCCESS);
        s.call("vkWaitForFences", &[DEVICE, 1, (&fence).slot(), 1, 0], result.as_raw() as u64);
        swapchain.show(s, frame, &[], rendered, 0);
    }
}
