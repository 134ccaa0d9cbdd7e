use ash::vk::{self, AccessFlags2 as Access, ImageLayout as Layout, PipelineStageFlags2 as Stage};

use super::{Buffer, Cmd, Image};

/// One side of a barrier. Only flags that both spellings of barriers have appear in the constants.
#[derive(Clone, Copy)]
pub struct Use {
    pub stage: Stage,
    pub access: Access,
    pub layout: Layout,
}

macro_rules! uses {
    ($($name:ident: $($stage:ident)|+, $($access:ident)|+, $layout:ident;)*) => {
        $(pub const $name: Use = Use {
            stage: Stage::from_raw($(Stage::$stage.as_raw())|+),
            access: Access::from_raw($(Access::$access.as_raw())|+),
            layout: Layout::$layout,
        };)*
    };
}

impl Use {
    uses! {
        NOTHING: TOP_OF_PIPE, NONE, UNDEFINED;
        ANYTHING: ALL_COMMANDS, MEMORY_READ | MEMORY_WRITE, GENERAL;
        COPY_SRC: TRANSFER, TRANSFER_READ, TRANSFER_SRC_OPTIMAL;
        COPY_DST: TRANSFER, TRANSFER_WRITE, TRANSFER_DST_OPTIMAL;
        COLOR: COLOR_ATTACHMENT_OUTPUT, COLOR_ATTACHMENT_READ | COLOR_ATTACHMENT_WRITE, COLOR_ATTACHMENT_OPTIMAL;
        DEPTH: EARLY_FRAGMENT_TESTS | LATE_FRAGMENT_TESTS,
            DEPTH_STENCIL_ATTACHMENT_READ | DEPTH_STENCIL_ATTACHMENT_WRITE, DEPTH_STENCIL_ATTACHMENT_OPTIMAL;
        SAMPLED: FRAGMENT_SHADER, SHADER_READ, SHADER_READ_ONLY_OPTIMAL;
        COMPUTE_READ: COMPUTE_SHADER, SHADER_READ, GENERAL;
        COMPUTE_WRITE: COMPUTE_SHADER, SHADER_WRITE, GENERAL;
        UNIFORM: COMPUTE_SHADER, UNIFORM_READ, UNDEFINED;
        VERTICES: VERTEX_INPUT, VERTEX_ATTRIBUTE_READ, UNDEFINED;
        INDICES: VERTEX_INPUT, INDEX_READ, UNDEFINED;
        INDIRECT: DRAW_INDIRECT, INDIRECT_COMMAND_READ, UNDEFINED;
        HOST_READ: HOST, HOST_READ, GENERAL;
        HOST_WRITE: HOST, HOST_WRITE, GENERAL;
        ACQUIRED: ALL_COMMANDS, NONE, UNDEFINED;
        PRESENT: ALL_COMMANDS, NONE, PRESENT_SRC_KHR;
    }

    pub const fn in_layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Waits for the same work, but lets the contents go.
    pub const fn discarded(self) -> Self {
        self.in_layout(Layout::UNDEFINED)
    }

    pub const fn without_access(self) -> Self {
        Self { access: Access::NONE, ..self }
    }

    pub fn legacy_stage(self) -> vk::PipelineStageFlags {
        vk::PipelineStageFlags::from_raw(self.stage.as_raw() as u32)
    }

    pub fn legacy_access(self) -> vk::AccessFlags {
        vk::AccessFlags::from_raw(self.access.as_raw() as u32)
    }

    pub fn before(self, next: Use) -> vk::MemoryBarrier2<'static> {
        with_masks!(vk::MemoryBarrier2::default(), self, next)
    }

    pub fn legacy_before(self, next: Use) -> vk::MemoryBarrier<'static> {
        vk::MemoryBarrier::default()
            .src_access_mask(self.legacy_access())
            .dst_access_mask(next.legacy_access())
    }
}

macro_rules! with_masks {
    ($barrier:expr, $from:expr, $to:expr) => {
        $barrier
            .src_stage_mask($from.stage)
            .src_access_mask($from.access)
            .dst_stage_mask($to.stage)
            .dst_access_mask($to.access)
    };
}
use with_masks;

impl Image {
    pub fn barrier(&self, from: Use, to: Use) -> vk::ImageMemoryBarrier2<'static> {
        with_masks!(vk::ImageMemoryBarrier2::default(), from, to)
            .old_layout(from.layout)
            .new_layout(to.layout)
            .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .image(self.handle)
            .subresource_range(self.range)
    }
}

impl Buffer {
    pub fn barrier(&self, from: Use, to: Use) -> vk::BufferMemoryBarrier2<'static> {
        with_masks!(vk::BufferMemoryBarrier2::default(), from, to)
            .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .buffer(self.handle)
            .offset(self.offset)
            .size(self.size)
    }
}

impl Cmd<'_> {
    pub fn barrier(&self, from: Use, to: Use) {
        let barriers = [from.before(to)];
        let dependency = vk::DependencyInfo::default().memory_barriers(&barriers);
        unsafe { self.gpu.cmd_pipeline_barrier2(self.handle, &dependency) };
    }

    pub fn buffer_barrier(&self, buffer: Buffer, from: Use, to: Use) {
        self.buffer_barrier_from(buffer.barrier(from, to));
    }

    pub fn buffer_barrier_from(&self, barrier: vk::BufferMemoryBarrier2) {
        let barriers = [barrier];
        let dependency = vk::DependencyInfo::default().buffer_memory_barriers(&barriers);
        unsafe { self.gpu.cmd_pipeline_barrier2(self.handle, &dependency) };
    }

    pub fn transition(&self, image: Image, from: Use, to: Use) {
        self.image_barrier_from(image.barrier(from, to));
    }

    pub fn image_barrier_from(&self, barrier: vk::ImageMemoryBarrier2) {
        let barriers = [barrier];
        let dependency = vk::DependencyInfo::default().image_memory_barriers(&barriers);
        unsafe { self.gpu.cmd_pipeline_barrier2(self.handle, &dependency) };
    }

    /// Sets a new event and waits for it, with the given dependency.
    pub fn split_barrier(&self, dependency: vk::DependencyInfo) {
        let event = self.gpu.event("event");
        unsafe { self.gpu.cmd_set_event2(self.handle, event, &dependency) };
        unsafe { self.gpu.cmd_wait_events2(self.handle, &[event], &[dependency]) };
    }

    pub fn legacy_barrier(&self, from: Use, to: Use) {
        self.legacy(from, to, &[from.legacy_before(to)], &[]);
    }

    pub fn legacy_transition(&self, image: Image, from: Use, to: Use) {
        let barrier = vk::ImageMemoryBarrier::default()
            .src_access_mask(from.legacy_access())
            .dst_access_mask(to.legacy_access())
            .old_layout(from.layout)
            .new_layout(to.layout)
            .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .image(image.handle)
            .subresource_range(image.range);
        self.legacy(from, to, &[], &[barrier]);
    }

    fn legacy(
        &self,
        from: Use,
        to: Use,
        global: &[vk::MemoryBarrier],
        images: &[vk::ImageMemoryBarrier],
    ) {
        let (from, to, flags) = (from.legacy_stage(), to.legacy_stage(), Default::default());
        unsafe { self.gpu.cmd_pipeline_barrier(self.handle, from, to, flags, global, &[], images) };
    }
}
