//! What poisoning has to know about a device's objects, by their handles.

use super::clear::Discard;
use super::passes::{self, Attachment};
use crate::codec::encode::{c_array, find_link};
use crate::layer::arguments::Invocation;
use crate::layer::own;
use crate::layer::route::Route;
use crate::schema::{Format, Op, vk};
use ash::vk::{self as c, Handle};
use dashmap::DashMap;

/// An image that a command can clear.
#[derive(Clone, Copy)]
pub struct Image {
    pub aspects: c::ImageAspectFlags,
    pub extent: c::Extent3D,
}

#[derive(Clone, Copy)]
pub struct View {
    pub image: c::Image,
    pub range: c::ImageSubresourceRange,
}

pub struct Framebuffer {
    pub views: Vec<c::ImageView>,
    pub layers: u32,
}

pub struct Commands {
    pool: u64,
    pub abilities: c::QueueFlags,
    /// What the pass that is being recorded will not store.
    unstored: Vec<Discard>,
}

pub struct Poison {
    pub device: ash::Device,
    families: Vec<c::QueueFlags>,
    pub images: DashMap<u64, Image>,
    pub views: DashMap<u64, View>,
    pub passes: DashMap<u64, Vec<Attachment>>,
    pub framebuffers: DashMap<u64, Framebuffer>,
    pub commands: DashMap<u64, Commands>,
    pools: DashMap<u64, c::QueueFlags>,
    swapchains: DashMap<u64, Image>,
}

fn clearable(format: c::Format, extent: c::Extent3D, usage: c::ImageUsageFlags) -> Option<Image> {
    let format = Format::of(format.as_raw() as u32)
        .filter(|it| it.block_extent == [1; 3] && it.planes.is_empty())?;
    let aspect = |bits, aspect| if bits > 0 { aspect } else { c::ImageAspectFlags::empty() };
    let aspects = aspect(format.depth_bits, c::ImageAspectFlags::DEPTH)
        | aspect(format.stencil_bits, c::ImageAspectFlags::STENCIL);
    let aspects = if aspects.is_empty() { c::ImageAspectFlags::COLOR } else { aspects };
    usage.contains(c::ImageUsageFlags::TRANSFER_DST).then_some(Image { aspects, extent })
}

/// A handle may be reused for an object that is not to be touched.
fn set<T>(map: &DashMap<u64, T>, handle: u64, value: Option<T>) {
    match value {
        Some(value) => drop(map.insert(handle, value)),
        None => drop(map.remove(&handle)),
    }
}

impl Poison {
    pub fn new(route: &Route) -> Self {
        let mut families = [c::QueueFamilyProperties::default(); 32];
        let mut count = families.len() as u32;
        // SAFETY: the function has its own type, and the list has room for the count.
        unsafe {
            let ask: Option<c::PFN_vkGetPhysicalDeviceQueueFamilyProperties> =
                route.instance().function("vkGetPhysicalDeviceQueueFamilyProperties");
            if let Some((ask, device)) = ask.zip(route.device()) {
                ask(device.physical, &mut count, families.as_mut_ptr());
            }
        }
        let (images, views, passes, framebuffers, commands, pools, swapchains) = Default::default();
        let (device, families) =
            (own::device(route), families.map(|family| family.queue_flags).into());
        Self { device, families, images, views, passes, framebuffers, commands, pools, swapchains }
    }

    /// Sets what to clear when a command buffer's pass ends, and returns what was set before.
    pub fn at_end_of_pass(&self, commands: u64, unstored: Vec<Discard>) -> Vec<Discard> {
        let is_begin = !unstored.is_empty();
        let before = self
            .commands
            .get_mut(&commands)
            .map(|mut it| std::mem::replace(&mut it.unstored, unstored));
        before.filter(|_| !is_begin).unwrap_or_default()
    }

    pub unsafe fn note(&self, call: Invocation, amended: Invocation) {
        // SAFETY: the module's contract.
        unsafe {
            let made = || *call.get::<u64>(3);
            match call.op() {
                Op::CreateImage => {
                    let info = amended.get::<c::ImageCreateInfo>(1);
                    // The host may have written a linear image, and sees it through shadow pages.
                    // A barrier or a pass may name slices of a 3D image, which no clear can.
                    let special = c::ImageCreateFlags::PROTECTED
                        | c::ImageCreateFlags::TYPE_2D_ARRAY_COMPATIBLE;
                    let is_plain =
                        info.tiling == c::ImageTiling::OPTIMAL && !info.flags.intersects(special);
                    set(
                        &self.images,
                        made(),
                        clearable(info.format, info.extent, info.usage).filter(|_| is_plain),
                    );
                }
                Op::CreateSwapchainKHR => {
                    let info = amended.get::<c::SwapchainCreateInfoKHR>(1);
                    set(
                        &self.swapchains,
                        made(),
                        clearable(info.image_format, info.image_extent.into(), info.image_usage),
                    );
                }
                Op::GetSwapchainImagesKHR => {
                    let image = self.swapchains.get(&call.slots[1]).map(|it| *it);
                    c_array(call.pointer::<u64>(3), *call.get(2))
                        .iter()
                        .for_each(|handle| set(&self.images, *handle, image));
                }
                Op::CreateImageView => {
                    let info = call.get::<c::ImageViewCreateInfo>(1);
                    self.views
                        .insert(made(), View { image: info.image, range: info.subresource_range });
                }
                Op::CreateRenderPass | Op::CreateRenderPass2 => {
                    _ = self.passes.insert(made(), passes::attachments(call))
                }
                Op::CreateFramebuffer => {
                    let info = call.get::<c::FramebufferCreateInfo>(1);
                    let count = if info.flags.contains(c::FramebufferCreateFlags::IMAGELESS) {
                        0
                    } else {
                        info.attachment_count
                    };
                    self.framebuffers.insert(
                        made(),
                        Framebuffer {
                            views: c_array(info.p_attachments, count).into(),
                            layers: info.layers,
                        },
                    );
                }
                Op::CreateCommandPool => {
                    let info = call.get::<c::CommandPoolCreateInfo>(1);
                    let abilities = self.families.get(info.queue_family_index as usize).copied();
                    set(
                        &self.pools,
                        made(),
                        abilities
                            .filter(|_| !info.flags.contains(c::CommandPoolCreateFlags::PROTECTED)),
                    );
                }
                Op::AllocateCommandBuffers => {
                    let info = call.get::<c::CommandBufferAllocateInfo>(1);
                    let pool = info.command_pool.as_raw();
                    let abilities = self.pools.get(&pool).map(|it| *it).unwrap_or_default();
                    for buffer in
                        c_array(call.pointer::<c::CommandBuffer>(2), info.command_buffer_count)
                    {
                        self.commands.insert(
                            buffer.as_raw(),
                            Commands { pool, abilities, unstored: Vec::new() },
                        );
                    }
                }
                Op::BeginCommandBuffer => _ = self.at_end_of_pass(call.slots[0], Vec::new()),
                _ => {}
            }
        }
    }

    /// Must come before the driver can give the handle to another object.
    pub unsafe fn forget(&self, call: Invocation) {
        match call.op() {
            Op::DestroyImage => _ = self.images.remove(&call.slots[1]),
            Op::DestroyImageView => _ = self.views.remove(&call.slots[1]),
            Op::DestroyRenderPass => _ = self.passes.remove(&call.slots[1]),
            Op::DestroyFramebuffer => _ = self.framebuffers.remove(&call.slots[1]),
            Op::DestroySwapchainKHR => _ = self.swapchains.remove(&call.slots[1]),
            Op::DestroyCommandPool => {
                self.pools.remove(&call.slots[1]);
                self.commands.retain(|_, commands| commands.pool != call.slots[1]);
            }
            Op::FreeCommandBuffers => {
                // SAFETY: the module's contract.
                let freed = unsafe { call.array::<c::CommandBuffer>(2) };
                freed.iter().for_each(|buffer| _ = self.commands.remove(&buffer.as_raw()));
            }
            _ => {}
        }
    }
}

/// The views of a pass that begins, whether its framebuffer holds them or not.
pub unsafe fn views_of(
    framebuffer: &Framebuffer,
    begin: &c::RenderPassBeginInfo,
) -> Vec<c::ImageView> {
    // SAFETY: the module's contract.
    unsafe {
        let s_type = vk::STRUCTURE_TYPE_RENDER_PASS_ATTACHMENT_BEGIN_INFO;
        match find_link::<c::RenderPassAttachmentBeginInfo>(begin.p_next, s_type) {
            Some(given) if given.attachment_count > 0 => {
                c_array(given.p_attachments, given.attachment_count).into()
            }
            _ => framebuffer.views.clone(),
        }
    }
}
