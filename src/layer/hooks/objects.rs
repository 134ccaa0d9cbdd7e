//! What the layer remembers about objects: who owns them, and what the encoder will ask.

use crate::capture::handles::Owner;
use crate::capture::stack;
use crate::codec::encode::{Attachments, ImageShape, TemplateEntry, c_array, links};
use crate::layer::arguments::Invocation;
use crate::layer::lookup::{Birth, Fact, ImageFact, Lookup, Note};
use crate::layer::route;
use crate::schema::{HandleType, Lifecycle, Op, vk};
use ash::vk::{self as c, Handle};
use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Chained structs that tie an object to something outside the device, or to an address.
const OUTSIDE_TIES: [u32; 6] = [
    vk::STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
    vk::STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO,
    vk::STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO_NV,
    vk::STRUCTURE_TYPE_IMAGE_SWAPCHAIN_CREATE_INFO_KHR,
    vk::STRUCTURE_TYPE_BUFFER_OPAQUE_CAPTURE_ADDRESS_CREATE_INFO,
    vk::STRUCTURE_TYPE_OPAQUE_CAPTURE_DESCRIPTOR_DATA_CREATE_INFO_EXT,
];

/// Whether the object that a call creates can be destroyed late without anyone noticing.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn may_hold(call: Invocation) -> bool {
    // SAFETY: the module's contract; each create info starts with an `sType` and a `pNext`.
    unsafe {
        let is_untied =
            |chain: *const c_void| links(chain.cast()).all(|link| !OUTSIDE_TIES.contains(&link.0));
        match call.op() {
            Op::CreateBuffer => {
                call.get::<c::BufferCreateInfo>(1).flags.is_empty() && is_untied(call.pointer(1))
            }
            Op::CreateImage => {
                let flags = call.get::<c::ImageCreateInfo>(1).flags;
                !flags.contains(c::ImageCreateFlags::SPARSE_BINDING) && is_untied(call.pointer(1))
            }
            Op::CreateBufferView
            | Op::CreateImageView
            | Op::CreateSampler
            | Op::CreateFramebuffer => is_untied(call.pointer(1)),
            Op::CreateGraphicsPipelines | Op::CreateComputePipelines => true,
            _ => false,
        }
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn birth(call: Invocation, lookup: &Lookup) -> Birth {
    let child_of = |ty, raw| Owner::Object(lookup.find(ty, raw));
    let settings = &lookup.session.settings;
    // SAFETY: the module's contract.
    let (owner, note) = unsafe {
        match call.op() {
            Op::AllocateCommandBuffers => {
                let info = call.get::<c::CommandBufferAllocateInfo>(1);
                let note = if info.level == c::CommandBufferLevel::SECONDARY {
                    Note::SECONDARY
                } else {
                    0
                };
                (child_of(HandleType::COMMAND_POOL, info.command_pool.as_raw()), note)
            }
            Op::AllocateDescriptorSets => {
                let pool = call.get::<c::DescriptorSetAllocateInfo>(1).descriptor_pool;
                (child_of(HandleType::DESCRIPTOR_POOL, pool.as_raw()), 0)
            }
            Op::GetSwapchainImagesKHR => (child_of(HandleType::SWAPCHAIN_KHR, call.slots[1]), 0),
            _ if settings.audit && settings.hold_destroys && may_hold(call) => {
                (Owner::Scope(call.route.scope), Note::MAY_HOLD)
            }
            _ => (Owner::Scope(call.route.scope), 0),
        }
    };
    Birth { is_new: call.command.lifecycle == Lifecycle::Creates, owner, note }
}

/// Ends what goes with the object that a call destroys or resets.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn before(call: Invocation, lookup: &Lookup) {
    let session = lookup.session;
    let ended = lookup.subject.get().map(|found| found.id);
    match (call.op(), ended) {
        (Op::DestroyDevice | Op::DestroyInstance, _) => {
            session.handles.end_children(Owner::Scope(call.route.scope))
        }
        (Op::ResetDescriptorPool, _) => {
            session.handles.end_children(Owner::Object(
                lookup.find(HandleType::DESCRIPTOR_POOL, call.slots[1]),
            ));
        }
        (
            Op::DestroyCommandPool | Op::DestroyDescriptorPool | Op::DestroySwapchainKHR,
            Some(id),
        ) => {
            session.handles.end_children(Owner::Object(id));
        }
        (
            Op::DestroyImage | Op::DestroyRenderPass | Op::DestroyDescriptorUpdateTemplate,
            Some(id),
        ) => {
            session.facts.remove(&id);
        }
        _ => {}
    }
}

/// `depth_stencil` is the attachment's index, if the subpass names one.
fn attachments(color_count: u32, depth_stencil: Option<u32>) -> Attachments {
    Attachments {
        color: color_count > 0,
        depth_stencil: depth_stencil.is_some_and(|index| index != vk::ATTACHMENT_UNUSED),
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after(call: Invocation, lookup: &Lookup) {
    // SAFETY: the module's contract.
    let fact = unsafe {
        match call.op() {
            Op::CreateImage => {
                let info = call.get::<c::ImageCreateInfo>(1);
                let shape =
                    ImageShape { format: info.format.as_raw() as u32, layers: info.array_layers };
                Fact::Image(ImageFact {
                    shape,
                    is_linear: info.tiling == c::ImageTiling::LINEAR,
                    amendable_usage: super::readable::amendable_usage(lookup, call.route, info),
                    bound: Vec::new(),
                })
            }
            Op::CreateRenderPass => {
                let info = call.get::<c::RenderPassCreateInfo>(1);
                let subpasses = c_array(info.p_subpasses, info.subpass_count).iter();
                Fact::RenderPass(Iterator::collect(subpasses.map(|it| {
                    attachments(
                        it.color_attachment_count,
                        it.p_depth_stencil_attachment.as_ref().map(|it| it.attachment),
                    )
                })))
            }
            Op::CreateRenderPass2 => {
                let info = call.get::<c::RenderPassCreateInfo2>(1);
                let subpasses = c_array(info.p_subpasses, info.subpass_count).iter();
                Fact::RenderPass(Iterator::collect(subpasses.map(|it| {
                    attachments(
                        it.color_attachment_count,
                        it.p_depth_stencil_attachment.as_ref().map(|it| it.attachment),
                    )
                })))
            }
            Op::CreateDescriptorUpdateTemplate => {
                let info = call.get::<c::DescriptorUpdateTemplateCreateInfo>(1);
                let entries =
                    c_array(info.p_descriptor_update_entries, info.descriptor_update_entry_count)
                        .iter();
                Fact::Template(Iterator::collect(entries.map(|entry| TemplateEntry {
                    descriptor_type: entry.descriptor_type.as_raw() as u32,
                    count: entry.descriptor_count,
                    offset: entry.offset,
                    stride: entry.stride,
                })))
            }
            _ => return,
        }
    };
    if let Some(created) = lookup.subject.get() {
        lookup.session.facts.insert(created.id, fact);
    }
}

/// Engines reload their own libraries while they run; remembered call sites then mean nothing.
pub fn watch_for_unloads() {
    static UNLOADS: AtomicU64 = AtomicU64::new(0);
    let unloads = stack::unload_count();
    if UNLOADS.load(Relaxed) != unloads {
        UNLOADS.store(unloads, Relaxed);
        route::outdate_thread_caches();
    }
}
