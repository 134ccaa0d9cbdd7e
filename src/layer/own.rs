//! Vulkan calls of the layer's own. They go straight to the next layer, so nothing records them.

use super::route::{self, Route};
use ash::prelude::VkResult;
use ash::vk::{self as c, Handle};

/// The next layer's functions for a device. One that the device lacks must not be called.
pub fn device(route: &Route) -> ash::Device {
    // SAFETY: `next_proc_addr` came with this handle's chain.
    unsafe {
        let next =
            |name: &std::ffi::CStr| (route.next_proc_addr)(route.handle, name.as_ptr()).cast();
        ash::Device::load_with(next, route.device_handle())
    }
}

/// A primary command buffer that the layers below can dispatch.
pub unsafe fn command_buffer(
    device: &ash::Device,
    pool: c::CommandPool,
) -> VkResult<c::CommandBuffer> {
    let info = c::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
    // SAFETY: the module's contract.
    unsafe { Ok(dispatchable(device, device.allocate_command_buffers(&info)?[0])) }
}

/// The first queue of a family that the device was made with.
pub unsafe fn queue(device: &ash::Device, family: u32) -> c::Queue {
    // SAFETY: the module's contract.
    unsafe { dispatchable(device, device.get_device_queue(family, 0)) }
}

unsafe fn dispatchable<H: Handle + Copy>(device: &ash::Device, object: H) -> H {
    // SAFETY: the module's contract. A dispatchable object's first word is the loader's, which
    // fills it in only for the application's objects.
    unsafe { *(object.as_raw() as usize as *mut usize) = route::key_of(device.handle().as_raw()) };
    object
}
