use ash::vk::{self, AttachmentLoadOp as Load, AttachmentStoreOp as Store, ImageLayout as Layout};

use super::{COLOR_FORMAT, Cmd, Gpu, Image, Use};

/// A render target, which is cleared and stored unless told otherwise.
#[derive(Clone, Copy)]
pub struct Attachment {
    pub image: Image,
    pub view: vk::ImageView,
    pub load: Load,
    pub store: Store,
}

impl Attachment {
    pub fn load(self, load: Load) -> Self {
        Self { load, ..self }
    }

    pub fn store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    pub fn usage(&self) -> Use {
        if self.image.is_color() { Use::COLOR } else { Use::DEPTH }
    }

    pub fn description(
        &self,
        initial_layout: Layout,
        final_layout: Layout,
    ) -> vk::AttachmentDescription {
        vk::AttachmentDescription::default()
            .format(self.image.desc.format)
            .samples(self.image.desc.samples)
            .load_op(self.load)
            .store_op(self.store)
            .initial_layout(initial_layout)
            .final_layout(final_layout)
    }

    fn clear_value(&self) -> vk::ClearValue {
        if self.image.is_color() {
            vk::ClearValue { color: vk::ClearColorValue { float32: [0.0, 0.0, 0.0, 1.0] } }
        } else {
            vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 1.0, stencil: 0 } }
        }
    }
}

/// Dynamic rendering into one attachment.
#[derive(Clone, Copy)]
pub struct Rendering {
    pub target: Attachment,
    pub area: vk::Rect2D,
    pub flags: vk::RenderingFlags,
    pub view_mask: u32,
    pub resolve_into: Option<vk::ImageView>,
}

impl From<Attachment> for Rendering {
    fn from(target: Attachment) -> Self {
        let area = target.image.extent().into();
        Self { target, area, flags: Default::default(), view_mask: 0, resolve_into: None }
    }
}

/// A render pass object with its framebuffer.
pub struct Pass {
    pub handle: vk::RenderPass,
    pub framebuffer: vk::Framebuffer,
    pub attachments: Vec<Attachment>,
}

impl Gpu {
    pub fn attachment(&self, image: Image) -> Attachment {
        Attachment { image, view: self.view(image), load: Load::CLEAR, store: Store::STORE }
    }

    /// One subpass on one colour attachment, which is used as `before` and `after` say.
    pub fn pass(&self, target: Attachment, before: Use, after: Use) -> Pass {
        let colors = [Use::COLOR.reference(0)];
        let subpasses = [vk::SubpassDescription::default().color_attachments(&colors)];
        let descriptions = [target.description(before.layout, after.layout)];
        let dependencies = [
            Pass::dependency((vk::SUBPASS_EXTERNAL, before), (0, Use::COLOR)),
            Pass::dependency((0, Use::COLOR), (vk::SUBPASS_EXTERNAL, after)),
        ];
        let info = vk::RenderPassCreateInfo::default()
            .attachments(&descriptions)
            .subpasses(&subpasses)
            .dependencies(&dependencies);
        self.pass_from(&info, &[target])
    }

    pub fn pass_from(&self, info: &vk::RenderPassCreateInfo, attachments: &[Attachment]) -> Pass {
        let handle = self.own("render pass", unsafe { self.create_render_pass(info, None) });
        let views: Vec<_> = attachments.iter().map(|attachment| attachment.view).collect();
        let info = Pass::framebuffer_info(handle, attachments[0].image).attachments(&views);
        let framebuffer = self.own("framebuffer", unsafe { self.create_framebuffer(&info, None) });
        Pass { handle, framebuffer, attachments: attachments.to_vec() }
    }
}

impl Pass {
    pub fn dependency(from: (u32, Use), to: (u32, Use)) -> vk::SubpassDependency {
        vk::SubpassDependency::default()
            .src_subpass(from.0)
            .src_stage_mask(from.1.legacy_stage())
            .src_access_mask(from.1.legacy_access())
            .dst_subpass(to.0)
            .dst_stage_mask(to.1.legacy_stage())
            .dst_access_mask(to.1.legacy_access())
    }

    pub fn framebuffer_info(
        pass: vk::RenderPass,
        image: Image,
    ) -> vk::FramebufferCreateInfo<'static> {
        let vk::Extent2D { width, height } = image.extent();
        vk::FramebufferCreateInfo::default().render_pass(pass).width(width).height(height).layers(1)
    }
}

impl Use {
    pub fn reference(self, attachment: u32) -> vk::AttachmentReference {
        vk::AttachmentReference { attachment, layout: self.layout }
    }
}

impl Cmd<'_> {
    pub fn begin_rendering(&self, rendering: impl Into<Rendering>) {
        let Rendering { target, area, flags, view_mask, resolve_into } = rendering.into();
        let mut attachment = vk::RenderingAttachmentInfo::default()
            .image_view(target.view)
            .image_layout(target.usage().layout)
            .load_op(target.load)
            .store_op(target.store)
            .clear_value(target.clear_value());
        if let Some(view) = resolve_into {
            attachment = attachment
                .resolve_mode(vk::ResolveModeFlags::AVERAGE)
                .resolve_image_view(view)
                .resolve_image_layout(Use::COLOR.layout);
        }
        let info = vk::RenderingInfo::default()
            .flags(flags)
            .render_area(area)
            .view_mask(view_mask)
            .layer_count(1);
        let info = match target.image.is_color() {
            true => info.color_attachments(std::slice::from_ref(&attachment)),
            false => info.depth_attachment(&attachment),
        };
        self.viewport(area);
        unsafe { self.gpu.cmd_begin_rendering(self.handle, &info) };
    }

    pub fn end_rendering(&self) {
        unsafe { self.gpu.cmd_end_rendering(self.handle) };
    }

    pub fn render(&self, rendering: impl Into<Rendering>, draws: impl FnOnce()) {
        self.begin_rendering(rendering);
        draws();
        self.end_rendering();
    }

    /// A dynamic pass on a colour attachment that executes a new secondary.
    pub fn render_in_secondary(&self, target: Attachment, draws: impl FnOnce(Cmd)) {
        let mut rendering = vk::CommandBufferInheritanceRenderingInfo::default()
            .color_attachment_formats(&[COLOR_FORMAT])
            .rasterization_samples(vk::SampleCountFlags::TYPE_1);
        let inheritance = vk::CommandBufferInheritanceInfo::default().push_next(&mut rendering);
        let info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE)
            .inheritance_info(&inheritance);
        let flags = vk::RenderingFlags::CONTENTS_SECONDARY_COMMAND_BUFFERS;
        let secondary = self.gpu.command_buffer("secondary", vk::CommandBufferLevel::SECONDARY);
        secondary.record_with(&info, |cmd| {
            cmd.viewport(target.image.extent().into());
            draws(cmd);
        });
        self.render(Rendering { flags, ..target.into() }, || self.execute(secondary));
    }

    pub fn render_pass(&self, pass: &Pass, draws: impl FnOnce()) {
        let area = pass.attachments[0].image.extent().into();
        let clear_values: Vec<_> = pass.attachments.iter().map(Attachment::clear_value).collect();
        let info = vk::RenderPassBeginInfo::default()
            .render_pass(pass.handle)
            .framebuffer(pass.framebuffer)
            .render_area(area)
            .clear_values(&clear_values);
        self.viewport(area);
        unsafe { self.gpu.cmd_begin_render_pass(self.handle, &info, vk::SubpassContents::INLINE) };
        draws();
        unsafe { self.gpu.cmd_end_render_pass(self.handle) };
    }

    pub fn viewport(&self, area: vk::Rect2D) {
        let viewport = vk::Viewport::default()
            .x(area.offset.x as f32)
            .y(area.offset.y as f32)
            .width(area.extent.width as f32)
            .height(area.extent.height as f32)
            .max_depth(1.0);
        unsafe { self.gpu.cmd_set_viewport(self.handle, 0, &[viewport]) };
        unsafe { self.gpu.cmd_set_scissor(self.handle, 0, &[area]) };
    }
}
