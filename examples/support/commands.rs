use std::ffi::CStr;

use ash::vk::{self, ImageLayout as Layout};

use super::{Buffer, Gpu, Image, Pipeline, bytes_of};

/// A command buffer in a pool of its own. Transfers expect the layouts that are optimal for them.
#[derive(Clone, Copy)]
pub struct Cmd<'a> {
    pub gpu: &'a Gpu,
    pub handle: vk::CommandBuffer,
    pub pool: vk::CommandPool,
}

impl Gpu {
    pub fn command_buffer(&self, name: &str, level: vk::CommandBufferLevel) -> Cmd<'_> {
        self.command_buffer_for(self.family, name, level)
    }

    pub fn command_buffer_for(
        &self,
        family: u32,
        name: &str,
        level: vk::CommandBufferLevel,
    ) -> Cmd<'_> {
        let info = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(family);
        let pool =
            self.own(&format!("{name} pool"), unsafe { self.create_command_pool(&info, None) });
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(pool)
            .level(level)
            .command_buffer_count(1);
        let handle = unsafe { self.allocate_command_buffers(&info) }.unwrap()[0];
        self.name(handle, name);
        Cmd { gpu: self, handle, pool }
    }

    pub fn primary(&self, name: &str) -> Cmd<'_> {
        self.command_buffer(name, vk::CommandBufferLevel::PRIMARY)
    }

    /// Records a new primary command buffer.
    pub fn record(&self, body: impl FnOnce(Cmd)) -> Cmd<'_> {
        self.primary("commands").record(body)
    }

    /// Records a secondary command buffer for use outside a render pass.
    pub fn record_secondary(&self, body: impl FnOnce(Cmd)) -> Cmd<'_> {
        let cmd = self.command_buffer("secondary", vk::CommandBufferLevel::SECONDARY);
        let inheritance = vk::CommandBufferInheritanceInfo::default();
        cmd.record_with(&vk::CommandBufferBeginInfo::default().inheritance_info(&inheritance), body)
    }
}

impl Cmd<'_> {
    pub fn record(self, body: impl FnOnce(Cmd)) -> Self {
        self.record_with(&Default::default(), body)
    }

    pub fn record_with(self, info: &vk::CommandBufferBeginInfo, body: impl FnOnce(Cmd)) -> Self {
        unsafe { self.gpu.begin_command_buffer(self.handle, info) }.unwrap();
        body(self);
        unsafe { self.gpu.end_command_buffer(self.handle) }.unwrap();
        self
    }

    pub fn label(&self, name: &CStr, body: impl FnOnce()) {
        let label = vk::DebugUtilsLabelEXT::default().label_name(name);
        unsafe { self.gpu.debug.cmd_begin_debug_utils_label(self.handle, &label) };
        body();
        unsafe { self.gpu.debug.cmd_end_debug_utils_label(self.handle) };
    }

    pub fn execute(&self, secondary: Cmd) {
        unsafe { self.gpu.cmd_execute_commands(self.handle, &[secondary.handle]) };
    }

    pub fn timestamp(&self, query: vk::QueryPool) {
        unsafe {
            self.gpu.cmd_write_timestamp2(
                self.handle,
                vk::PipelineStageFlags2::ALL_COMMANDS,
                query,
                0,
            )
        };
    }

    pub fn fill(&self, buffer: Buffer, word: u32) {
        unsafe {
            self.gpu.cmd_fill_buffer(self.handle, buffer.handle, buffer.offset, buffer.size, word)
        };
    }

    pub fn update(&self, buffer: Buffer, words: &[u32]) {
        unsafe {
            self.gpu.cmd_update_buffer(self.handle, buffer.handle, buffer.offset, bytes_of(words))
        };
    }

    pub fn copy(&self, from: Buffer, to: Buffer) {
        let region =
            vk::BufferCopy { src_offset: from.offset, dst_offset: to.offset, size: from.size };
        unsafe { self.gpu.cmd_copy_buffer(self.handle, from.handle, to.handle, &[region]) };
    }

    pub fn clear(&self, image: Image) {
        let (cmd, layout, ranges) = (self.handle, DST, [image.range]);
        if image.is_color() {
            let teal = vk::ClearColorValue { float32: [0.0, 1.0, 1.0, 1.0] };
            unsafe { self.gpu.cmd_clear_color_image(cmd, image.handle, layout, &teal, &ranges) };
        } else {
            let far = vk::ClearDepthStencilValue { depth: 1.0, stencil: 0 };
            unsafe {
                self.gpu.cmd_clear_depth_stencil_image(cmd, image.handle, layout, &far, &ranges)
            };
        }
    }

    pub fn upload(&self, from: Buffer, to: Image) {
        self.upload_area(from, to, to.extent().into());
    }

    pub fn upload_area(&self, from: Buffer, to: Image, area: vk::Rect2D) {
        let (layout, regions) = (DST, [packed(from, to, area)]);
        unsafe {
            self.gpu.cmd_copy_buffer_to_image(self.handle, from.handle, to.handle, layout, &regions)
        };
    }

    pub fn download(&self, from: Image, to: Buffer) {
        self.download_area(from, to, from.extent().into());
    }

    pub fn download_area(&self, from: Image, to: Buffer, area: vk::Rect2D) {
        let (layout, regions) = (SRC, [packed(to, from, area)]);
        unsafe {
            self.gpu.cmd_copy_image_to_buffer(self.handle, from.handle, layout, to.handle, &regions)
        };
    }

    pub fn copy_image(&self, from: Image, to: Image) {
        let region = vk::ImageCopy::default()
            .src_subresource(from.subresource())
            .dst_subresource(to.subresource())
            .extent(from.extent().into());
        unsafe {
            self.gpu.cmd_copy_image(self.handle, from.handle, SRC, to.handle, DST, &[region])
        };
    }

    pub fn blit(&self, from: Image, to: Image) {
        let corners = |image: Image| {
            let side = image.extent().width as i32;
            [vk::Offset3D::default(), vk::Offset3D { x: side, y: side, z: 1 }]
        };
        let regions = [vk::ImageBlit {
            src_subresource: from.subresource(),
            src_offsets: corners(from),
            dst_subresource: to.subresource(),
            dst_offsets: corners(to),
        }];
        let filter = vk::Filter::NEAREST;
        unsafe {
            self.gpu.cmd_blit_image(self.handle, from.handle, SRC, to.handle, DST, &regions, filter)
        };
    }

    pub fn resolve(&self, from: Image, to: Image) {
        let region = vk::ImageResolve::default()
            .src_subresource(from.subresource())
            .dst_subresource(to.subresource())
            .extent(from.extent().into());
        unsafe {
            self.gpu.cmd_resolve_image(self.handle, from.handle, SRC, to.handle, DST, &[region])
        };
    }

    pub fn bind(&self, pipeline: Pipeline) {
        unsafe { self.gpu.cmd_bind_pipeline(self.handle, pipeline.bind_point, pipeline.handle) };
    }

    pub fn bind_set(&self, pipeline: Pipeline, set: vk::DescriptorSet, dynamic_offsets: &[u32]) {
        let Pipeline { bind_point, layout, .. } = pipeline;
        unsafe {
            self.gpu.cmd_bind_descriptor_sets(
                self.handle,
                bind_point,
                layout,
                0,
                &[set],
                dynamic_offsets,
            )
        };
    }

    pub fn bind_vertices(&self, buffer: Buffer) {
        unsafe {
            self.gpu.cmd_bind_vertex_buffers(self.handle, 0, &[buffer.handle], &[buffer.offset])
        };
    }

    pub fn bind_indices(&self, buffer: Buffer) {
        unsafe {
            self.gpu.cmd_bind_index_buffer(
                self.handle,
                buffer.handle,
                buffer.offset,
                vk::IndexType::UINT32,
            )
        };
    }

    pub fn push(&self, pipeline: Pipeline, words: &[u32]) {
        let stages = vk::ShaderStageFlags::ALL;
        unsafe {
            self.gpu.cmd_push_constants(self.handle, pipeline.layout, stages, 0, bytes_of(words))
        };
    }

    pub fn draw(&self, vertices: u32) {
        unsafe { self.gpu.cmd_draw(self.handle, vertices, 1, 0, 0) };
    }

    /// Binds a graphics pipeline with its descriptor set, and draws one triangle.
    pub fn draw_with(&self, pipeline: Pipeline, set: vk::DescriptorSet) {
        self.bind(pipeline);
        self.bind_set(pipeline, set, &[]);
        self.draw(3);
    }

    pub fn dispatch(&self, groups: u32) {
        unsafe { self.gpu.cmd_dispatch(self.handle, groups, 1, 1) };
    }

    /// Binds a compute pipeline with its descriptor set, and dispatches it.
    pub fn compute(&self, pipeline: Pipeline, set: vk::DescriptorSet, groups: u32) {
        self.bind(pipeline);
        self.bind_set(pipeline, set, &[]);
        self.dispatch(groups);
    }
}

const SRC: Layout = Layout::TRANSFER_SRC_OPTIMAL;
const DST: Layout = Layout::TRANSFER_DST_OPTIMAL;

fn packed(buffer: Buffer, image: Image, area: vk::Rect2D) -> vk::BufferImageCopy {
    vk::BufferImageCopy::default()
        .buffer_offset(buffer.offset)
        .image_subresource(image.subresource())
        .image_offset(vk::Offset3D { x: area.offset.x, y: area.offset.y, z: 0 })
        .image_extent(area.extent.into())
}
