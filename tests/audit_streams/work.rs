//! Short spellings of the commands that the tests of idioms share.

use crate::masked;
use crate::stream::{DEVICE, EXTENT, Memory, QUEUES, Shader, Slot, Stream, call, image_info};
use ash::vk::{
    self, AccessFlags2 as Access, Handle, ImageLayout as Layout, PipelineStageFlags2 as Stage,
};

/// One side of a barrier.
#[derive(Clone, Copy)]
pub struct Side(pub Stage, pub Access, pub Layout);

impl Side {
    pub const fn buffer(stage: Stage, access: Access) -> Self {
        Self(stage, access, Layout::UNDEFINED)
    }

    pub const fn discarded(self) -> Self {
        Self::buffer(self.0, self.1)
    }

    /// For the half of an ownership transfer that another queue executes.
    pub const fn elsewhere(self) -> Self {
        Self(Stage::NONE, Access::NONE, self.2)
    }
}

pub const NOTHING: Side = Side::buffer(Stage::NONE, Access::NONE);
pub const ANYTHING: Side = Side(
    Stage::ALL_COMMANDS,
    Access::from_raw(Access::MEMORY_READ.as_raw() | Access::MEMORY_WRITE.as_raw()),
    Layout::GENERAL,
);
pub const WRITTEN: Side =
    Side(Stage::TRANSFER, Access::TRANSFER_WRITE, Layout::TRANSFER_DST_OPTIMAL);
pub const COPIED: Side = Side(Stage::TRANSFER, Access::TRANSFER_READ, Layout::TRANSFER_SRC_OPTIMAL);
pub const INDIRECT: Side = Side::buffer(Stage::DRAW_INDIRECT, Access::INDIRECT_COMMAND_READ);
pub const RENDERED: Side = Side(
    Stage::COLOR_ATTACHMENT_OUTPUT,
    Access::from_raw(
        Access::COLOR_ATTACHMENT_READ.as_raw() | Access::COLOR_ATTACHMENT_WRITE.as_raw(),
    ),
    Layout::COLOR_ATTACHMENT_OPTIMAL,
);

pub const ALL: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: vk::REMAINING_MIP_LEVELS,
    base_array_layer: 0,
    layer_count: vk::REMAINING_ARRAY_LAYERS,
};
pub const FIRST: vk::ImageSubresourceLayers = vk::ImageSubresourceLayers {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    mip_level: 0,
    base_array_layer: 0,
    layer_count: 1,
};

/// For each `fn name(&mut Stream, is_faulty)`: the faulty run breaks just this rule, and the other none.
macro_rules! twins {
    ($($name:ident: $rule:literal,)*) => {
        $(mod $name {
            #[test]
            fn is_reported() {
                assert_eq!($crate::work::broken_rules(super::$name, true), [$rule]);
            }

            #[test]
            fn twin_is_silent() {
                assert_eq!($crate::work::broken_rules(super::$name, false), [""; 0]);
            }
        })*
    };
}
pub(crate) use twins;

pub fn broken_rules(program: fn(&mut Stream, bool), is_faulty: bool) -> Vec<String> {
    let mut s = Stream::default();
    program(&mut s, is_faulty);
    s.findings().iter().for_each(|it| println!("{}: {}\n  {}", it.rule, it.message, it.fix));
    let mut rules = s.rules();
    rules.retain(|rule| rule != "undefined-retransition");
    rules.dedup();
    rules
}

/// A struct that `ash` lacks, as 64-bit words after its type and an empty chain.
pub fn newer(s_type: u32, members: &[u64]) -> Vec<u64> {
    [&word_and_pointer(s_type, 0), members].concat()
}

/// A 32-bit member and the pointer after it, which share a word where pointers have 32 bits.
pub fn word_and_pointer(word: u32, pointer: u64) -> Vec<u64> {
    match usize::BITS {
        32 => vec![u64::from(word) | pointer << 32],
        _ => vec![word.into(), pointer],
    }
}

pub fn pick<T>(is_faulty: bool, wrong: T, right: T) -> T {
    if is_faulty { wrong } else { right }
}

pub fn transition(image: u64, from: Side, to: Side) -> vk::ImageMemoryBarrier2<'static> {
    masked!(ImageMemoryBarrier2, from, to)
        .image(Handle::from_raw(image))
        .subresource_range(ALL)
        .old_layout(from.2)
        .new_layout(to.2)
}

pub fn handover(buffer: u64, from: Side, to: Side) -> vk::BufferMemoryBarrier2<'static> {
    masked!(BufferMemoryBarrier2, from, to).buffer(Handle::from_raw(buffer)).size(vk::WHOLE_SIZE)
}

pub fn rendering<'a>() -> vk::RenderingInfo<'a> {
    let area = vk::Extent2D { width: EXTENT.width, height: EXTENT.height }.into();
    vk::RenderingInfo::default().render_area(area).layer_count(1)
}

impl Stream {
    /// Records and submits.
    pub fn run(&mut self, family: usize, body: impl FnOnce(&mut Self, u64)) {
        let commands = self.record(family, body);
        self.submit(family, &[commands], &[], &[]);
    }

    pub fn wait_idle(&mut self, family: usize) {
        call!(self, vkQueueWaitIdle(QUEUES[family]));
    }

    /// An exclusive buffer that nothing has written.
    pub fn buffer(&mut self, size: u64) -> u64 {
        let memory = self.memory(Memory::Device, size);
        self.buffer_in(memory, 0, size, vk::SharingMode::EXCLUSIVE)
    }

    pub fn address(&mut self, buffer: u64) -> u64 {
        let info = vk::BufferDeviceAddressInfo::default().buffer(Handle::from_raw(buffer));
        self.call("vkGetBufferDeviceAddress", &[DEVICE, (&info).slot()], buffer << 16);
        buffer << 16
    }

    /// A buffer of 256 bytes, and its device address.
    pub fn addressed_buffer(&mut self) -> (u64, u64) {
        let buffer = self.buffer(256);
        (buffer, self.address(buffer))
    }

    pub fn fence(&mut self) -> u64 {
        self.create("vkCreateFence", &vk::FenceCreateInfo::default())
    }

    pub fn semaphore(&mut self) -> u64 {
        self.create("vkCreateSemaphore", &vk::SemaphoreCreateInfo::default())
    }

    pub fn event(&mut self) -> u64 {
        self.create("vkCreateEvent", &vk::EventCreateInfo::default())
    }

    /// A set that holds all of a buffer.
    pub fn set_with(&mut self, buffer: u64) -> u64 {
        let layout = self.set_layout(vk::DescriptorType::STORAGE_BUFFER, 1);
        let set = self.set(layout);
        self.describe(set, 0, buffer, 0, vk::WHOLE_SIZE);
        set
    }

    /// A pipeline with this vertex shader.
    pub fn graphics(
        &mut self,
        shader: Shader,
        depth: &vk::PipelineDepthStencilStateCreateInfo,
    ) -> u64 {
        self.graphics_from(
            shader,
            vk::GraphicsPipelineCreateInfo::default().depth_stencil_state(depth),
        )
    }

    pub fn graphics_from(&mut self, shader: Shader, info: vk::GraphicsPipelineCreateInfo) -> u64 {
        let (stages, pipeline) = ([self.stage(vk::ShaderStageFlags::VERTEX, shader)], self.id());
        let (colors, raster) = ([image_info().format], Default::default());
        let mut formats = vk::PipelineRenderingCreateInfo::default()
            .color_attachment_formats(&colors)
            .depth_attachment_format(vk::Format::D32_SFLOAT);
        let info = info.stages(&stages).rasterization_state(&raster).push_next(&mut formats);
        call!(self, vkCreateGraphicsPipelines(DEVICE, 0, 1, &info, 0, &pipeline));
        pipeline
    }

    pub fn view(&mut self, image: u64) -> vk::ImageView {
        self.view_of(image, ALL)
    }

    pub fn view_of(&mut self, image: u64, part: vk::ImageSubresourceRange) -> vk::ImageView {
        let info = vk::ImageViewCreateInfo::default().image(Handle::from_raw(image));
        Handle::from_raw(self.create("vkCreateImageView", &info.subresource_range(part)))
    }

    pub fn barrier(&mut self, commands: u64, from: Side, to: Side) {
        let barriers = [masked!(MemoryBarrier2, from, to)];
        call!(
            self,
            vkCmdPipelineBarrier2(
                commands,
                &vk::DependencyInfo::default().memory_barriers(&barriers)
            )
        );
    }

    pub fn transition(&mut self, commands: u64, image: u64, from: Side, to: Side) {
        self.image_barrier(commands, transition(image, from, to));
    }

    pub fn image_barrier(&mut self, commands: u64, barrier: vk::ImageMemoryBarrier2) {
        let barriers = [barrier];
        call!(
            self,
            vkCmdPipelineBarrier2(
                commands,
                &vk::DependencyInfo::default().image_memory_barriers(&barriers)
            )
        );
    }

    pub fn buffer_barrier(&mut self, commands: u64, barrier: vk::BufferMemoryBarrier2) {
        let barriers = [barrier];
        call!(
            self,
            vkCmdPipelineBarrier2(
                commands,
                &vk::DependencyInfo::default().buffer_memory_barriers(&barriers)
            )
        );
    }

    pub fn draw(&mut self, commands: u64, pipeline: u64, set: u64) {
        self.bind(commands, vk::PipelineBindPoint::GRAPHICS, pipeline, set);
        call!(self, vkCmdDraw(commands, 3, 1, 0, 0));
    }

    pub fn fill(&mut self, commands: u64, buffer: u64) {
        call!(self, vkCmdFillBuffer(commands, buffer, 0, vk::WHOLE_SIZE, 0));
    }

    /// Copies the first 16 bytes out.
    pub fn read(&mut self, commands: u64, buffer: u64) {
        let target = self.buffer(16);
        self.copy(commands, (buffer, 0), (target, 0), 16);
    }

    pub fn clear(&mut self, commands: u64, image: u64) {
        call!(
            self,
            vkCmdClearColorImage(commands, image, WRITTEN.2.as_raw() as u64, &[0u32; 4], 1, &ALL)
        );
    }

    pub fn download(&mut self, commands: u64, image: u64) {
        let region = vk::BufferImageCopy::default().image_subresource(FIRST).image_extent(EXTENT);
        let target = self.buffer(64);
        call!(
            self,
            vkCmdCopyImageToBuffer(commands, image, COPIED.2.as_raw() as u64, target, 1, &region)
        );
    }

    /// A dynamic pass that stores an image, around `body`.
    pub fn render(
        &mut self,
        commands: u64,
        image: u64,
        load: vk::AttachmentLoadOp,
        info: vk::RenderingInfo,
        body: impl FnOnce(&mut Self),
    ) {
        let view = self.view(image);
        self.render_to(commands, view, load, info, body);
    }

    pub fn render_to(
        &mut self,
        commands: u64,
        view: vk::ImageView,
        load: vk::AttachmentLoadOp,
        info: vk::RenderingInfo,
        body: impl FnOnce(&mut Self),
    ) {
        let attachments = [vk::RenderingAttachmentInfo::default()
            .image_view(view)
            .image_layout(RENDERED.2)
            .load_op(load)];
        call!(self, vkCmdBeginRendering(commands, &info.color_attachments(&attachments)));
        body(self);
        call!(self, vkCmdEndRendering(commands));
    }

    pub fn paint(&mut self, commands: u64, image: u64) {
        self.render(commands, image, vk::AttachmentLoadOp::CLEAR, rendering(), |_| {});
    }

    /// How often the reason that holds these words applied.
    pub fn unchecked(&self, words: &str) -> u64 {
        let reasons = self.auditor.coverage(0).unchecked;
        reasons.into_iter().filter(|it| it.0.contains(words)).map(|it| it.1).sum()
    }
}
