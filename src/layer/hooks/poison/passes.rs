//! Load and store operations that keep nothing, in render passes and in dynamic rendering.

use super::clear::{self, Discard};
use super::{Amended, Poison, objects};
use crate::codec::encode::{c_array, find_link};
use crate::layer::arguments::Invocation;
use crate::schema::{Op, vk};
use ash::vk::{self as c, AttachmentLoadOp as Load, AttachmentStoreOp as Store, Handle};
use ash::vk::{ImageAspectFlags as Aspects, ImageLayout as Layout};

/// Colour or depth, then stencil.
type PerAspect<T> = [T; 2];

#[derive(Clone, Copy, Default)]
pub struct Attachment {
    is_color: bool,
    /// Loads that we turned into clears.
    cleared: PerAspect<bool>,
    unstored: PerAspect<bool>,
    final_layouts: PerAspect<Layout>,
}

/// Only then may an aspect be cleared.
fn is_writable(layout: Layout, is_stencil: bool) -> bool {
    match layout {
        Layout::DEPTH_READ_ONLY_STENCIL_ATTACHMENT_OPTIMAL => is_stencil,
        Layout::DEPTH_ATTACHMENT_STENCIL_READ_ONLY_OPTIMAL => !is_stencil,
        Layout::DEPTH_STENCIL_READ_ONLY_OPTIMAL
        | Layout::DEPTH_READ_ONLY_OPTIMAL
        | Layout::STENCIL_READ_ONLY_OPTIMAL
        | Layout::READ_ONLY_OPTIMAL
        | Layout::SHADER_READ_ONLY_OPTIMAL => false,
        _ => true,
    }
}

/// Both spellings of a render pass's create info have the members that this reads.
macro_rules! describe {
    ($info:expr, $is_multiview:expr, $stencil_layouts:expr) => {{
        let (info, is_multiview) = ($info, $is_multiview);
        let subpasses = c_array(info.p_subpasses, info.subpass_count);
        let descriptions = (0..).zip(c_array(info.p_attachments, info.attachment_count));
        Vec::from_iter(descriptions.map(|(index, it)| {
            // An attachment is loaded where it is first used: as input, colour, or depth and stencil.
            let first_use = subpasses.iter().find_map(|subpass| {
                let lists = [
                    c_array(subpass.p_input_attachments, subpass.input_attachment_count),
                    c_array(subpass.p_color_attachments, subpass.color_attachment_count),
                    c_array(subpass.p_depth_stencil_attachment, 1),
                    c_array(subpass.p_resolve_attachments, subpass.color_attachment_count),
                ];
                (0..).zip(lists).find_map(|(role, list)| Some((role, list.iter().find(|it| it.attachment == index)?)))
            });
            let Some((role @ (1 | 2), reference)) = first_use else { return Attachment::default() };
            let (separate_use, separate_ends): (Option<Layout>, Option<[Layout; 2]>) = $stencil_layouts(reference, it);
            let [initial, last] = separate_ends.unwrap_or([it.initial_layout, it.final_layout]);
            let keeps_nothing = |load, initial| load == Load::DONT_CARE || load == Load::LOAD && initial == Layout::UNDEFINED;
            Attachment {
                is_color: role == 1,
                cleared: [
                    keeps_nothing(it.load_op, it.initial_layout) && is_writable(reference.layout, false),
                    role == 2 && keeps_nothing(it.stencil_load_op, initial) && is_writable(separate_use.unwrap_or(reference.layout), true),
                ],
                unstored: [it.store_op, it.stencil_store_op].map(|store| store == Store::DONT_CARE && !is_multiview),
                final_layouts: [it.final_layout, last],
            }
        }))
    }};
}

/// What poisoning does to each attachment of the render pass that a call creates.
pub unsafe fn attachments(call: Invocation) -> Vec<Attachment> {
    // SAFETY: the module's contract.
    unsafe {
        if call.op() == Op::CreateRenderPass {
            let info = call.get::<c::RenderPassCreateInfo>(1);
            let views = find_link::<c::RenderPassMultiviewCreateInfo>(
                info.p_next,
                vk::STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO,
            );
            return describe!(info, views.is_some_and(|views| views.subpass_count > 0), |_, _| (
                None, None
            ));
        }
        let info = call.get::<c::RenderPassCreateInfo2>(1);
        let stencil_layouts = |reference: &c::AttachmentReference2,
                               it: &c::AttachmentDescription2| {
            let used = find_link::<c::AttachmentReferenceStencilLayout>(
                reference.p_next,
                vk::STRUCTURE_TYPE_ATTACHMENT_REFERENCE_STENCIL_LAYOUT,
            );
            let ends = find_link::<c::AttachmentDescriptionStencilLayout>(
                it.p_next,
                vk::STRUCTURE_TYPE_ATTACHMENT_DESCRIPTION_STENCIL_LAYOUT,
            );
            (
                used.map(|it| it.stencil_layout),
                ends.map(|it| [it.stencil_initial_layout, it.stencil_final_layout]),
            )
        };
        describe!(
            info,
            c_array(info.p_subpasses, info.subpass_count).iter().any(|it| it.view_mask != 0),
            stencil_layouts
        )
    }
}

/// Load operations play no part in compatibility, so pipelines and framebuffers fit as before.
pub unsafe fn clear_at_load(call: Invocation, amended: &mut Amended) {
    macro_rules! rewrite {
        ($info:ty) => {{
            let info = &mut amended.parameter::<$info>(1, 1)[0];
            for (it, plan) in amended
                .array(&mut info.p_attachments, info.attachment_count)
                .iter_mut()
                .zip(attachments(call))
            {
                for (load, _) in [&mut it.load_op, &mut it.stencil_load_op]
                    .into_iter()
                    .zip(plan.cleared)
                    .filter(|it| it.1)
                {
                    *load = Load::CLEAR;
                }
            }
        }};
    }
    // SAFETY: the module's contract.
    unsafe {
        match call.op() {
            Op::CreateRenderPass => rewrite!(c::RenderPassCreateInfo),
            Op::CreateRenderPass2 => rewrite!(c::RenderPassCreateInfo2),
            _ => {}
        }
    }
}

/// The aspects of a view that a pass does not store. A clear covers whole layers, so a pass that
/// covers less, and must leave the rest alone, has none.
fn unstored(
    poison: &Poison,
    view: c::ImageView,
    area: c::Rect2D,
    layers: u32,
    it: Attachment,
) -> Option<Vec<Discard>> {
    let view = *poison.views.get(&view.as_raw())?;
    let image = *poison.images.get(&view.image.as_raw())?;
    let covers =
        |rendered: u32, whole: u32| rendered >= (whole >> view.range.base_mip_level).max(1);
    let is_whole = covers(area.extent.width, image.extent.width)
        && covers(area.extent.height, image.extent.height)
        && image.extent.depth == 1;
    let aspects =
        [Aspects::COLOR | Aspects::DEPTH, Aspects::STENCIL].map(|aspect| aspect & image.aspects);
    let discards =
        (0..2).filter(|&at| is_whole && it.unstored[at] && !aspects[at].is_empty()).map(|at| {
            let layout = it.final_layouts[at];
            let is_apart = it.final_layouts[0] != it.final_layouts[1]
                || (Layout::DEPTH_ATTACHMENT_OPTIMAL..=Layout::STENCIL_READ_ONLY_OPTIMAL)
                    .contains(&layout);
            let range = view.range.level_count(1).layer_count(layers).aspect_mask(if is_apart {
                aspects[at]
            } else {
                image.aspects
            });
            Discard { image: view.image, range, lost: aspects[at], layout }
        });
    Some(discards.collect())
}

/// Adds the clear values, and returns what to clear after the pass.
pub unsafe fn begin_pass(poison: &Poison, amended: &mut Amended) -> Vec<Discard> {
    // SAFETY: the module's contract; a clear value is a union of plain numbers.
    unsafe {
        let begin = &mut amended.parameter::<c::RenderPassBeginInfo>(1, 1)[0];
        let Some(attachments) = poison.passes.get(&begin.render_pass.as_raw()).map(|it| it.clone())
        else {
            return Vec::new();
        };
        let mut values = c_array(begin.p_clear_values, begin.clear_value_count).to_vec();
        values.resize(values.len().max(attachments.len()), c::ClearValue::default());
        for (value, it) in values.iter_mut().zip(&attachments) {
            let loud = clear::value(it.is_color);
            match it.cleared {
                [false, false] => {}
                [true, false] if !it.is_color => {
                    value.depth_stencil.depth = loud.depth_stencil.depth
                }
                [false, true] => value.depth_stencil.stencil = loud.depth_stencil.stencil,
                _ => *value = loud,
            }
        }
        (begin.p_clear_values, begin.clear_value_count) = (values.as_ptr(), values.len() as u32);
        amended.array(&mut begin.p_clear_values, begin.clear_value_count);
        let Some(framebuffer) = poison.framebuffers.get(&begin.framebuffer.as_raw()) else {
            return Vec::new();
        };
        let pairs = objects::views_of(&framebuffer, begin).into_iter().zip(attachments);
        pairs
            .filter_map(|(view, it)| {
                unstored(poison, view, begin.render_area, framebuffer.layers, it)
            })
            .flatten()
            .collect()
    }
}

/// Turns loads that keep nothing into clears, and returns what to clear after the rendering.
pub unsafe fn begin_rendering(poison: &Poison, amended: &mut Amended) -> Vec<Discard> {
    // SAFETY: the module's contract.
    unsafe {
        let info = &mut amended.parameter::<c::RenderingInfo>(1, 1)[0];
        let colors = amended.array(&mut info.p_color_attachments, info.color_attachment_count);
        let [depth, stencil] = [&mut info.p_depth_attachment, &mut info.p_stencil_attachment]
            .map(|it| amended.array(it, 1));
        let layout_of = |list: &[c::RenderingAttachmentInfo]| {
            list.first().filter(|it| !it.image_view.is_null()).map(|it| it.image_layout)
        };
        let depth_stencil_layouts = [layout_of(depth), layout_of(stencil)];
        let stores = info.view_mask == 0 && !info.flags.contains(c::RenderingFlags::SUSPENDING);
        let mut discards = Vec::new();
        for (list, is_color, is_stencil) in
            [(colors, true, false), (depth, false, false), (stencil, false, true)]
        {
            for it in list.iter_mut().filter(|it| !it.image_view.is_null()) {
                if it.load_op == Load::DONT_CARE && is_writable(it.image_layout, is_stencil) {
                    (it.load_op, it.clear_value) = (Load::CLEAR, clear::value(is_color));
                }
                if stores && it.store_op == Store::DONT_CARE {
                    let final_layouts = depth_stencil_layouts
                        .map(|layout| layout.filter(|_| !is_color).unwrap_or(it.image_layout));
                    let plan = Attachment {
                        unstored: [!is_stencil, is_stencil],
                        final_layouts,
                        ..Attachment::default()
                    };
                    discards.extend(
                        unstored(poison, it.image_view, info.render_area, info.layer_count, plan)
                            .into_iter()
                            .flatten(),
                    );
                }
            }
        }
        discards
    }
}
