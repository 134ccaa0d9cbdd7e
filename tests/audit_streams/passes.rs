//! The rarer parts of render passes.

use crate::masked;
use crate::stream::{EXTENT, Memory, Shader, Stream, call, image_info};
use crate::work::{
    ALL, COPIED, FIRST, NOTHING, RENDERED, Side, WRITTEN, pick, rendering, transition, twins,
};
use ash::vk::{
    self, AccessFlags2 as Access, AttachmentLoadOp as Load, AttachmentStoreOp as Store, Handle,
    ImageLayout as Layout, PipelineStageFlags2 as Stage,
};

twins! {
    dependency_of_the_second_spelling: "read-after-write",
    subpasses_share_an_attachment: "write-after-write",
    stencil_has_its_own_layout: "layout-mismatch",
    depth_resolve: "uninitialized-read",
    cleared_rectangle: "undefined-discard",
    discarded_render_area: "undefined-discard",
    slices_of_a_volume: "write-after-write",
    shading_rate_image: "read-after-write",
    masked_draw: "undefined-discard",
}

const DEPTH: vk::ImageAspectFlags = vk::ImageAspectFlags::DEPTH;
const TESTED: Layout = Layout::DEPTH_STENCIL_ATTACHMENT_OPTIMAL;

fn image_of(s: &mut Stream, info: vk::ImageCreateInfo) -> u64 {
    let memory = s.memory(Memory::Device, 4096);
    s.image_in(memory, &info)
}

fn cleared(format: vk::Format, last: Layout) -> vk::AttachmentDescription2<'static> {
    vk::AttachmentDescription2::default()
        .format(format)
        .load_op(Load::CLEAR)
        .stencil_load_op(Load::CLEAR)
        .final_layout(last)
}

fn reference(attachment: u32, layout: Layout) -> vk::AttachmentReference2<'static> {
    vk::AttachmentReference2::default().attachment(attachment).layout(layout)
}

/// Runs a pass on an imageless framebuffer, with a draw in each subpass.
fn run_pass(s: &mut Stream, commands: u64, info: &vk::RenderPassCreateInfo2, images: &[u64]) {
    let pass = Handle::from_raw(s.create("vkCreateRenderPass2", info));
    let imageless =
        vk::FramebufferCreateInfo::default().flags(vk::FramebufferCreateFlags::IMAGELESS).layers(1);
    let framebuffer = Handle::from_raw(s.create("vkCreateFramebuffer", &imageless));
    let (views, pipeline) = (
        Vec::from_iter(images.iter().map(|it| s.view(*it))),
        s.graphics(Shader::Reads, &Default::default()),
    );
    let mut views = vk::RenderPassAttachmentBeginInfo::default().attachments(&views);
    let begin = vk::RenderPassBeginInfo::default()
        .render_pass(pass)
        .framebuffer(framebuffer)
        .render_area(rendering().render_area);
    let (next, end) = (vk::SubpassBeginInfo::default(), vk::SubpassEndInfo::default());
    call!(s, vkCmdBeginRenderPass2(commands, &begin.push_next(&mut views), &next));
    for subpass in 0..info.subpass_count {
        if subpass > 0 {
            call!(s, vkCmdNextSubpass2(commands, &next, &end));
        }
        s.draw(commands, pipeline, 0);
    }
    call!(s, vkCmdEndRenderPass2(commands, &end));
}

/// Subpasses draw to one image, which is then copied. Each depends on the one before, by `between`.
fn draw_and_copy(s: &mut Stream, between: &[Side], after: Side) {
    let (image, colors) = (s.image(1), [reference(0, RENDERED.2)]);
    let attachments = [cleared(image_info().format, COPIED.2)];
    let subpasses =
        vec![vk::SubpassDescription2::default().color_attachments(&colors); between.len() + 1];
    let mut barriers = Vec::from_iter(
        between.iter().chain([&after]).map(|to| masked!(MemoryBarrier2, RENDERED, to)),
    );
    let dependencies = Vec::from_iter((0..).zip(&mut barriers).map(|(from, barrier)| {
        let to = if from as usize == between.len() { vk::SUBPASS_EXTERNAL } else { from + 1 };
        vk::SubpassDependency2::default().src_subpass(from).dst_subpass(to).push_next(barrier)
    }));
    let info = vk::RenderPassCreateInfo2::default().attachments(&attachments).subpasses(&subpasses);
    s.run(0, |s, commands| {
        run_pass(s, commands, &info.dependencies(&dependencies), &[image]);
        s.download(commands, image);
    });
}

fn dependency_of_the_second_spelling(s: &mut Stream, is_faulty: bool) {
    draw_and_copy(s, &[], pick(is_faulty, WRITTEN, COPIED));
}

fn subpasses_share_an_attachment(s: &mut Stream, is_faulty: bool) {
    draw_and_copy(s, &[RENDERED, pick(is_faulty, NOTHING, RENDERED)], COPIED);
}

/// Copies out an aspect that a pass has left in `layout`.
fn copy_aspect(
    s: &mut Stream,
    commands: u64,
    image: u64,
    aspect: vk::ImageAspectFlags,
    layout: Layout,
) {
    let from = Side(Stage::ALL_COMMANDS, Access::MEMORY_WRITE, layout);
    s.image_barrier(
        commands,
        transition(image, from, COPIED).subresource_range(ALL.aspect_mask(aspect)),
    );
    let (region, target) = (
        vk::BufferImageCopy::default()
            .image_subresource(FIRST.aspect_mask(aspect))
            .image_extent(EXTENT),
        s.buffer(64),
    );
    call!(s, vkCmdCopyImageToBuffer(commands, image, COPIED.2.as_raw() as u64, target, 1, &region));
}

fn stencil_has_its_own_layout(s: &mut Stream, is_faulty: bool) {
    let format = vk::Format::D24_UNORM_S8_UINT;
    let (image, depth) = (image_of(s, image_info().format(format)), reference(0, TESTED));
    let mut stencil =
        vk::AttachmentDescriptionStencilLayout::default().stencil_final_layout(Layout::GENERAL);
    let attachments = [cleared(format, Layout::DEPTH_READ_ONLY_OPTIMAL).push_next(&mut stencil)];
    let subpasses = [vk::SubpassDescription2::default().depth_stencil_attachment(&depth)];
    let info = vk::RenderPassCreateInfo2::default().attachments(&attachments).subpasses(&subpasses);
    s.run(0, |s, commands| {
        run_pass(s, commands, &info, &[image]);
        copy_aspect(s, commands, image, DEPTH, Layout::DEPTH_READ_ONLY_STENCIL_ATTACHMENT_OPTIMAL);
        let layout = pick(is_faulty, Layout::STENCIL_READ_ONLY_OPTIMAL, Layout::GENERAL);
        copy_aspect(s, commands, image, vk::ImageAspectFlags::STENCIL, layout);
    });
}

/// Only the depth is resolved.
fn depth_resolve(s: &mut Stream, is_faulty: bool) {
    let format = vk::Format::D24_UNORM_S8_UINT;
    let images = [(); 2].map(|()| image_of(s, image_info().format(format)));
    let (samples, resolved) = (reference(0, TESTED), reference(1, TESTED));
    let attachments = [
        cleared(format, TESTED).store_op(Store::DONT_CARE),
        cleared(format, TESTED).load_op(Load::DONT_CARE).stencil_load_op(Load::DONT_CARE),
    ];
    let mut resolve = vk::SubpassDescriptionDepthStencilResolve::default()
        .depth_resolve_mode(vk::ResolveModeFlags::SAMPLE_ZERO)
        .depth_stencil_resolve_attachment(&resolved);
    let subpasses = [vk::SubpassDescription2::default()
        .depth_stencil_attachment(&samples)
        .push_next(&mut resolve)];
    let info = vk::RenderPassCreateInfo2::default().attachments(&attachments).subpasses(&subpasses);
    s.run(0, |s, commands| {
        run_pass(s, commands, &info, &images);
        copy_aspect(
            s,
            commands,
            images[1],
            pick(is_faulty, vk::ImageAspectFlags::STENCIL, DEPTH),
            TESTED,
        );
    });
}

/// Paints an image, lets `spoil` render to it again, and copies it.
fn repaint(s: &mut Stream, spoil: impl FnOnce(&mut Stream, u64, u64)) {
    let image = s.image(1);
    s.run(0, |s, commands| {
        s.transition(commands, image, NOTHING, RENDERED);
        s.paint(commands, image);
        s.barrier(commands, RENDERED, RENDERED);
        spoil(s, commands, image);
        s.transition(commands, image, RENDERED, COPIED);
        s.download(commands, image);
    });
}

fn columns(width: u32) -> vk::Rect2D {
    vk::Extent2D { width, height: EXTENT.height }.into()
}

fn clear_columns(s: &mut Stream, commands: u64, width: u32) {
    let clear = vk::ClearAttachment::default().aspect_mask(vk::ImageAspectFlags::COLOR);
    call!(
        s,
        vkCmdClearAttachments(
            commands,
            1,
            &clear,
            1,
            &vk::ClearRect::default().rect(columns(width)).layer_count(1)
        )
    );
}

fn cleared_rectangle(s: &mut Stream, is_faulty: bool) {
    repaint(s, |s, commands, image| {
        s.render(commands, image, Load::DONT_CARE, rendering(), |s| {
            clear_columns(s, commands, pick(is_faulty, 3, 4))
        });
    });
}

/// Load operations leave what is outside the render area alone.
fn discarded_render_area(s: &mut Stream, is_faulty: bool) {
    repaint(s, |s, commands, image| {
        let info = rendering().render_area(columns(2));
        s.render(commands, image, Load::DONT_CARE, info, |s| {
            clear_columns(s, commands, pick(is_faulty, 1, 2))
        });
    });
}

fn slices_of_a_volume(s: &mut Stream, is_faulty: bool) {
    let info = image_info().image_type(vk::ImageType::TYPE_3D).extent(EXTENT.depth(2));
    let image = image_of(s, info.flags(vk::ImageCreateFlags::TYPE_2D_ARRAY_COMPATIBLE));
    s.run(0, |s, commands| {
        s.transition(commands, image, NOTHING, RENDERED);
        for slice in [0, pick(is_faulty, 0, 1)] {
            let view = s.view_of(image, ALL.base_array_layer(slice).layer_count(1));
            s.render_to(commands, view, Load::CLEAR, rendering(), |_| {});
        }
        s.transition(commands, image, RENDERED, COPIED);
        s.download(commands, image);
    });
}

fn shading_rate_image(s: &mut Stream, is_faulty: bool) {
    let (rates, layout) = (s.image(1), Layout::FRAGMENT_SHADING_RATE_ATTACHMENT_OPTIMAL_KHR);
    let stage =
        pick(is_faulty, Stage::FRAGMENT_SHADER, Stage::FRAGMENT_SHADING_RATE_ATTACHMENT_KHR);
    let mut attachment = vk::RenderingFragmentShadingRateAttachmentInfoKHR::default()
        .image_view(s.view(rates))
        .image_layout(layout);
    repaint(s, |s, commands, image| {
        s.transition(commands, rates, NOTHING, WRITTEN);
        s.clear(commands, rates);
        s.transition(commands, rates, WRITTEN, Side(stage, Access::MEMORY_READ, layout));
        s.render(commands, image, Load::CLEAR, rendering().push_next(&mut attachment), |_| {});
    });
}

/// A draw that writes no colour replaces nothing of what was lost.
fn masked_draw(s: &mut Stream, is_faulty: bool) {
    let mask = pick(is_faulty, vk::ColorComponentFlags::empty(), vk::ColorComponentFlags::RGBA);
    let attachments = [vk::PipelineColorBlendAttachmentState::default().color_write_mask(mask)];
    let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&attachments);
    let pipeline = s.graphics_from(
        Shader::Reads,
        vk::GraphicsPipelineCreateInfo::default().color_blend_state(&blend),
    );
    repaint(s, |s, commands, image| {
        s.render(commands, image, Load::DONT_CARE, rendering(), |s| s.draw(commands, pipeline, 0));
    });
}
