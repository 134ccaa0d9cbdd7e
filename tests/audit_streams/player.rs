//! Turns a random stream into Vulkan calls, for the auditor or for a driver.

use crate::model::{Barrier, LAYERS, Op, Use, WORDS};
use crate::stream::{self, Shader, Slot, Stream, call};
use ash::vk::{self, Handle, ImageLayout as Layout};

/// A barrier of the second spelling, between two tuples that start with stages and access types.
#[macro_export]
macro_rules! masked {
    ($barrier:ident, $from:expr, $to:expr) => {
        vk::$barrier::default()
            .src_stage_mask($from.0)
            .src_access_mask($from.1)
            .dst_stage_mask($to.0)
            .dst_access_mask($to.1)
    };
}

/// The bytes between the buffer's words, which suit every descriptor alignment.
pub const STRIDE: u64 = 256;

/// The objects that a stream works on.
pub struct Scene {
    pub buffer: u64,
    /// In `GENERAL`, as it must be again at the end.
    pub image: u64,
    /// The other end of copies, with a fresh kilobyte for each operation.
    pub scratch: u64,
    /// One that reads and one that writes.
    pub pipelines: [u64; 2],
    pub layout: u64,
    /// One for each word.
    pub sets: [u64; WORDS as usize],
    /// One for each queue.
    pub timelines: [u64; 2],
}

pub trait Target {
    fn call(&mut self, name: &str, arguments: &[u64], result: u64);
    fn begin(&mut self, queue: usize, is_secondary: bool) -> u64;
    fn submit(
        &mut self,
        queue: usize,
        commands: &[u64],
        waits: &[vk::SemaphoreSubmitInfo],
        signal: vk::SemaphoreSubmitInfo,
    );
}

fn layers(cells: &std::ops::Range<u32>) -> vk::ImageSubresourceRange {
    let range = vk::ImageSubresourceRange::default()
        .aspect_mask(vk::ImageAspectFlags::COLOR)
        .level_count(1);
    range.base_array_layer(cells.start - WORDS).layer_count(cells.len() as u32)
}

impl Scene {
    pub fn barriers(
        &self,
        target: &mut impl Target,
        commands: u64,
        barriers: &[Barrier],
        [old, new]: [Layout; 2],
    ) {
        let (mut global, mut buffers, mut images) = (Vec::new(), Vec::new(), Vec::new());
        for Barrier { from, to, cells } in barriers {
            match cells {
                None => global.push(masked!(MemoryBarrier2, from, to)),
                Some(cells) if cells.start < WORDS => {
                    let barrier = masked!(BufferMemoryBarrier2, from, to)
                        .buffer(Handle::from_raw(self.buffer));
                    buffers.push(
                        barrier
                            .offset(u64::from(cells.start) * STRIDE)
                            .size(cells.len() as u64 * STRIDE),
                    );
                }
                Some(cells) => {
                    let barrier =
                        masked!(ImageMemoryBarrier2, from, to).image(Handle::from_raw(self.image));
                    images.push(
                        barrier.old_layout(old).new_layout(new).subresource_range(layers(cells)),
                    );
                }
            }
        }
        let info = vk::DependencyInfo::default()
            .memory_barriers(&global)
            .buffer_memory_barriers(&buffers)
            .image_memory_barriers(&images);
        call!(target, vkCmdPipelineBarrier2(commands, &info));
    }

    fn access(
        &self,
        target: &mut impl Target,
        commands: u64,
        usage: Use,
        cells: &std::ops::Range<u32>,
        spare: u64,
    ) {
        let (offset, size, general) = (
            u64::from(cells.start) * STRIDE,
            cells.len() as u64 * STRIDE,
            Layout::GENERAL.as_raw() as u64,
        );
        let copy = |src_offset, dst_offset| vk::BufferCopy { src_offset, dst_offset, size };
        match usage {
            Use::CopyRead if cells.start >= WORDS => {
                let part =
                    vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR);
                let region = vk::BufferImageCopy::default()
                    .buffer_offset(spare)
                    .image_subresource(part.base_array_layer(cells.start - WORDS).layer_count(1))
                    .image_extent(stream::EXTENT);
                call!(
                    target,
                    vkCmdCopyImageToBuffer(commands, self.image, general, self.scratch, 1, &region)
                );
            }
            Use::CopyRead => call!(
                target,
                vkCmdCopyBuffer(commands, self.buffer, self.scratch, 1, &copy(offset, spare))
            ),
            Use::CopyWrite => call!(
                target,
                vkCmdCopyBuffer(commands, self.scratch, self.buffer, 1, &copy(spare, offset))
            ),
            Use::Clear => call!(
                target,
                vkCmdClearColorImage(commands, self.image, general, &[0u32; 4], 1, &layers(cells))
            ),
            Use::ShaderRead | Use::ShaderWrite => {
                let point = stream::COMPUTE.as_raw() as u64;
                call!(
                    target,
                    vkCmdBindPipeline(
                        commands,
                        point,
                        self.pipelines[usize::from(usage == Use::ShaderWrite)]
                    )
                );
                call!(
                    target,
                    vkCmdBindDescriptorSets(
                        commands,
                        point,
                        self.layout,
                        0,
                        1,
                        &self.sets[cells.start as usize],
                        0,
                        0
                    )
                );
                call!(target, vkCmdDispatch(commands, 1, 1, 1));
            }
        }
    }

    /// The operation at position `n` signals the value `n + 1`.
    pub fn play(&self, target: &mut impl Target, ops: &[Op]) {
        let (mut queue, mut waits, mut signallers) = (0, Vec::new(), vec![0; ops.len() + 1]);
        let (mut primaries, mut secondary) = (vec![target.begin(0, false)], None);
        let last =
            Op::Submit { signal: vk::PipelineStageFlags2::ALL_COMMANDS, queue: 0, wait: None };
        for (position, op) in ops.iter().chain([&last]).enumerate() {
            let primary = primaries[primaries.len() - 1];
            let commands = secondary.unwrap_or(primary);
            if let (Op::Split { .. } | Op::Submit { .. }, Some(ended)) = (op, secondary) {
                call!(target, vkEndCommandBuffer(ended));
                call!(target, vkCmdExecuteCommands(primary, 1, &ended));
                secondary = None;
                if matches!(op, Op::Split { is_secondary: false }) {
                    continue;
                }
            }
            match op {
                Op::Access(usage, cells) => {
                    self.access(target, commands, *usage, cells, position as u64 * 1024)
                }
                Op::Barriers(barriers) => {
                    self.barriers(target, commands, barriers, [Layout::GENERAL; 2])
                }
                Op::Transition(barrier) => {
                    self.barriers(
                        target,
                        commands,
                        std::slice::from_ref(barrier),
                        [Layout::UNDEFINED, Layout::GENERAL],
                    );
                }
                Op::Split { is_secondary: true } => secondary = Some(target.begin(queue, true)),
                Op::Split { is_secondary: false } => {
                    call!(target, vkEndCommandBuffer(primary));
                    primaries.push(target.begin(queue, false));
                }
                Op::Submit { signal, queue: next, wait } => {
                    call!(target, vkEndCommandBuffer(primary));
                    signallers[position] = self.timelines[queue];
                    let value = |position: usize, stages| {
                        stream::at(signallers[position], position as u64 + 1).stage_mask(stages)
                    };
                    target.submit(queue, &primaries, &waits, value(position, *signal));
                    (queue, waits) = (
                        *next,
                        Vec::from_iter(wait.map(|(position, stages)| value(position, stages))),
                    );
                    primaries = vec![target.begin(queue, false)];
                }
            }
        }
    }
}

impl Target for Stream {
    fn call(&mut self, name: &str, arguments: &[u64], result: u64) {
        Stream::call(self, name, arguments, result);
    }

    fn begin(&mut self, queue: usize, _: bool) -> u64 {
        let commands = self.command_buffer(queue);
        Stream::call(
            self,
            "vkBeginCommandBuffer",
            &[commands, (&vk::CommandBufferBeginInfo::default()).slot()],
            0,
        );
        commands
    }

    fn submit(
        &mut self,
        queue: usize,
        commands: &[u64],
        waits: &[vk::SemaphoreSubmitInfo],
        signal: vk::SemaphoreSubmitInfo,
    ) {
        Stream::submit(self, queue, commands, waits, &[signal]);
    }
}

/// Plays a stream to an auditor, and returns whether that finds a hazard.
pub fn finds_hazard(s: &mut Stream, ops: &[Op]) -> bool {
    let (buffer, layout) = (
        s.mapped_buffer(u64::from(WORDS) * STRIDE).0,
        s.set_layout(vk::DescriptorType::STORAGE_BUFFER, 1),
    );
    let sets = std::array::from_fn(|word| {
        let set = s.set(layout);
        s.describe(set, 0, buffer, word as u64 * STRIDE, 4);
        set
    });
    let pipelines = [Shader::Reads, Shader::Writes].map(|shader| s.compute(shader));
    let (image, scratch, timelines) =
        (s.image(LAYERS), s.mapped_buffer(1 << 20).0, [s.timeline(), s.timeline()]);
    Scene { buffer, image, scratch, pipelines, layout: 0, sets, timelines }.play(s, ops);
    s.rules().iter().any(|rule| rule.starts_with("read-after") || rule.starts_with("write-after"))
}
