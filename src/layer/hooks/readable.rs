//! Adds a usage to buffers, images and swapchains when they are made: a snapshot copies from them,
//! and poison clears images. That rules out transient use, so an image gives that up where the device
//! has no lazily allocated memory and it gains nothing.

use super::amended::Amended;
use crate::codec::encode::{c_array, find_link, links};
use crate::layer::arguments::Invocation;
use crate::layer::lookup::{Fact, Lookup};
use crate::layer::route::Route;
use crate::schema::{HandleType, Op, vk};
use ash::vk::{self as c, Handle};

pub const TARGET: c::ImageUsageFlags = c::ImageUsageFlags::TRANSFER_DST;
pub const SOURCE: c::ImageUsageFlags = c::ImageUsageFlags::TRANSFER_SRC;

const TRANSIENT: c::ImageUsageFlags = c::ImageUsageFlags::TRANSIENT_ATTACHMENT;

fn widened(usage: c::ImageUsageFlags, added: c::ImageUsageFlags) -> c::ImageUsageFlags {
    usage & !TRANSIENT | added
}

fn has_lazy_memory(route: &Route) -> bool {
    route.device().is_some_and(|device| {
        let mut types = device.memory_types.memory_types_as_slice().iter();
        types.any(|it| it.property_flags.contains(c::MemoryPropertyFlags::LAZILY_ALLOCATED))
    })
}

pub fn amends(op: Op) -> bool {
    matches!(
        op,
        Op::CreateBuffer
            | Op::CreateFramebuffer
            | Op::CreateImage
            | Op::CreateImageView
            | Op::CreateSwapchainKHR
            | Op::GetDeviceBufferMemoryRequirements
            | Op::GetDeviceImageMemoryRequirements
    )
}

pub unsafe fn amend(call: Invocation, added: c::ImageUsageFlags, amended: &mut Amended) {
    // SAFETY: the module's contract.
    unsafe {
        match call.op() {
            Op::CreateBuffer if added == SOURCE => buffer(&mut amended.parameter(1, 1)[0], amended),
            Op::CreateImage => image(call.route, &mut amended.parameter(1, 1)[0], added, amended),
            Op::CreateImageView => view(call, added, amended),
            Op::CreateFramebuffer => {
                imageless(call.route, &mut amended.parameter(1, 1)[0], added, amended)
            }
            Op::CreateSwapchainKHR if swapchain_allows(call.route, call.get(1)) => {
                amended.parameter::<c::SwapchainCreateInfoKHR>(1, 1)[0].image_usage |= added;
            }
            // The answer must hold for the object that we would make.
            Op::GetDeviceBufferMemoryRequirements if added == SOURCE => {
                let asked = &mut amended.parameter::<c::DeviceBufferMemoryRequirements>(1, 1)[0];
                buffer(amended.pointee(&mut asked.p_create_info), amended);
            }
            Op::GetDeviceImageMemoryRequirements => {
                let asked = &mut amended.parameter::<c::DeviceImageMemoryRequirements>(1, 1)[0];
                image(call.route, amended.pointee(&mut asked.p_create_info), added, amended);
            }
            _ => {}
        }
    }
}

/// Tells the trimmer of a new object that [`amend`] had to leave as it was.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after(call: Invocation, lookup: &Lookup) {
    let Some(trimmer) = &lookup.session.trimmer else { return };
    // SAFETY: the module's contract.
    let is_readable = unsafe {
        match call.op() {
            Op::CreateBuffer => buffer_allows(call.get(1)),
            Op::CreateImage => image_allows(call.route, call.get(1), SOURCE),
            Op::CreateSwapchainKHR => swapchain_allows(call.route, call.get(1)),
            _ => true,
        }
    };
    lookup.subject.get().filter(|_| !is_readable).inspect(|made| trimmer.mark_unreadable(made.id));
}

fn buffer_allows(info: &c::BufferCreateInfo) -> bool {
    !info.flags.contains(c::BufferCreateFlags::PROTECTED)
}

unsafe fn buffer(info: &mut c::BufferCreateInfo, amended: &mut Amended) {
    // SAFETY: the module's contract.
    match unsafe { amended.link::<c::BufferUsageFlags2CreateInfoKHR>(&mut info.p_next) } {
        Some(wide) => wide.usage |= c::BufferUsageFlags2KHR::TRANSFER_SRC,
        None => info.usage |= c::BufferUsageFlags::TRANSFER_SRC,
    }
}

/// A view that states its usage must match a framebuffer without views, as [`imageless`] leaves that.
unsafe fn view(call: Invocation, added: c::ImageUsageFlags, amended: &mut Amended) {
    let Some(session) = call.route.live_session() else { return };
    let lookup = Lookup::new(session, call.route, 0);
    // SAFETY: the module's contract.
    unsafe {
        let image =
            lookup.find(HandleType::IMAGE, call.get::<c::ImageViewCreateInfo>(1).image.as_raw());
        let info = &mut amended.parameter::<c::ImageViewCreateInfo>(1, 1)[0];
        if let Some(stated) = amended.link::<c::ImageViewUsageCreateInfo>(&mut info.p_next)
            && let Some(Fact::Image(image)) = lookup.fact(image)
            && image.amendable_usage.contains(added)
        {
            stated.usage = widened(stated.usage, added);
        }
    }
}

/// Those of the usages that [`amend`] adds in this session which the image has in the end.
pub unsafe fn amendable_usage(
    lookup: &Lookup,
    route: &Route,
    info: &c::ImageCreateInfo,
) -> c::ImageUsageFlags {
    let added =
        [(SOURCE, lookup.session.trimmer.is_some()), (TARGET, lookup.session.settings.poison)];
    // SAFETY: the module's contract.
    let has = added.into_iter().filter(|it| it.1 && unsafe { image_allows(route, info, it.0) });
    has.fold(c::ImageUsageFlags::empty(), |all, it| all | it.0)
}

/// A framebuffer without views states the usage of the images that it will be given.
unsafe fn imageless(
    route: &Route,
    info: &mut c::FramebufferCreateInfo,
    added: c::ImageUsageFlags,
    amended: &mut Amended,
) {
    // SAFETY: the module's contract.
    unsafe {
        let Some(all) = amended.link::<c::FramebufferAttachmentsCreateInfo>(&mut info.p_next)
        else {
            return;
        };
        for it in amended.array(&mut all.p_attachment_image_infos, all.attachment_image_info_count)
        {
            let Some(&format) = c_array(it.p_view_formats, it.view_format_count).first() else {
                continue;
            };
            let like =
                c::ImageCreateInfo::default().image_type(c::ImageType::TYPE_2D).format(format);
            if image_allows(
                route,
                &like.flags(it.flags).usage(it.usage).samples(c::SampleCountFlags::TYPE_1),
                added,
            ) {
                it.usage = widened(it.usage, added);
            }
        }
    }
}

unsafe fn image(
    route: &Route,
    info: &mut c::ImageCreateInfo,
    added: c::ImageUsageFlags,
    amended: &mut Amended,
) {
    // SAFETY: the module's contract.
    unsafe {
        if image_allows(route, info, added) {
            info.usage = widened(info.usage, added);
            if let Some(stencil) = amended.link::<c::ImageStencilUsageCreateInfo>(&mut info.p_next)
            {
                stencil.stencil_usage = widened(stencil.stencil_usage, added);
            }
        }
    }
}

unsafe fn image_allows(
    route: &Route,
    info: &c::ImageCreateInfo,
    added: c::ImageUsageFlags,
) -> bool {
    let unreadable = c::ImageCreateFlags::PROTECTED | c::ImageCreateFlags::SUBSAMPLED_EXT;
    if info.flags.intersects(unreadable) || info.usage.contains(TRANSIENT) && has_lazy_memory(route)
    {
        return false;
    }
    // SAFETY: the module's contract, and the function has its own type.
    unsafe {
        // Whoever shares an image's memory must make the very same image.
        let s_type = vk::STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO;
        let external = find_link::<c::ExternalMemoryImageCreateInfo>(info.p_next, s_type);
        let is_fixed = external.is_some_and(|external| !external.handle_types.is_empty())
            || info.tiling == c::ImageTiling::DRM_FORMAT_MODIFIER_EXT
            || links(info.p_next.cast())
                .any(|it| it.0 == vk::STRUCTURE_TYPE_IMAGE_SWAPCHAIN_CREATE_INFO_KHR);
        if is_fixed || info.usage.contains(added) {
            return info.usage.contains(added);
        }
        is_offered(route, &info.usage(widened(info.usage, added)))
    }
}

/// Whether the device has images of this format, usage and sample count.
pub unsafe fn is_offered(route: &Route, info: &c::ImageCreateInfo) -> bool {
    let c::ImageCreateInfo { format, image_type, tiling, usage, flags, .. } = *info;
    let limits = &mut c::ImageFormatProperties::default();
    // SAFETY: the module's contract, and the function has its own type.
    unsafe {
        let ask: Option<c::PFN_vkGetPhysicalDeviceImageFormatProperties> =
            route.instance().function("vkGetPhysicalDeviceImageFormatProperties");
        ask.zip(route.device()).is_some_and(|(ask, device)| {
            ask(device.physical, format, image_type, tiling, usage, flags, limits)
                == c::Result::SUCCESS
                && limits.sample_counts.contains(info.samples)
        })
    }
}

/// Replay fills the images too, so they must be able to take copies as well.
unsafe fn swapchain_allows(route: &Route, info: &c::SwapchainCreateInfoKHR) -> bool {
    let mut surface = c::SurfaceCapabilitiesKHR::default();
    // SAFETY: the module's contract, and the function has its own type.
    unsafe {
        let ask: Option<c::PFN_vkGetPhysicalDeviceSurfaceCapabilitiesKHR> =
            route.instance().function("vkGetPhysicalDeviceSurfaceCapabilitiesKHR");
        ask.zip(route.device())
            .map(|(ask, device)| ask(device.physical, info.surface, &mut surface));
    }
    surface.supported_usage_flags.contains(SOURCE | TARGET)
        && !info.flags.contains(c::SwapchainCreateFlagsKHR::PROTECTED)
}
