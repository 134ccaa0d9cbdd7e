//! A test layer that gives lavapipe some traits of real GPUs, for use beneath vkwitness:
//!
//! - memory type 1, host-visible but not coherent;
//! - memory type 2, which the host cannot map;
//! - queue family 1, for transfers;
//! - fences and semaphores that may be created for export, though nothing exports them.
//!
//! The first three are the driver's only memory type and queue renamed. So programs must flush and
//! transfer ownership by the rules, but nothing goes wrong when they don't. It serves one instance
//! and one device at a time.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every entry point is a C boundary")]

mod test_layer;

use std::ffi::c_void;

use ash::vk::{self, Handle};
use test_layer::{create_next_device, next_device, next_instance};

/// The second queue. A dispatchable object starts with a pointer to the loader's table.
static mut SECOND_QUEUE: *const c_void = std::ptr::null();

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    device: &mut vk::Device,
) -> vk::Result {
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    unsafe {
        let result =
            create_next_device(physical, &info.queue_create_infos(&queues), allocator, device);
        if result == vk::Result::SUCCESS {
            SECOND_QUEUE = *(device.as_raw() as *const *const c_void);
        }
        result
    }
}

unsafe extern "system" fn memory_properties(
    physical: vk::PhysicalDevice,
    properties: &mut vk::PhysicalDeviceMemoryProperties,
) {
    *properties = unsafe { next_instance().get_physical_device_memory_properties(physical) };
    properties.memory_type_count = 3;
    properties.memory_types[1] = properties.memory_types[0];
    properties.memory_types[1].property_flags &= !vk::MemoryPropertyFlags::HOST_COHERENT;
    properties.memory_types[2] = properties.memory_types[0];
    properties.memory_types[2].property_flags = vk::MemoryPropertyFlags::DEVICE_LOCAL;
}

unsafe extern "system" fn memory_properties2(
    physical: vk::PhysicalDevice,
    properties: &mut vk::PhysicalDeviceMemoryProperties2,
) {
    unsafe { memory_properties(physical, &mut properties.memory_properties) };
}

unsafe extern "system" fn queue_families(
    physical: vk::PhysicalDevice,
    count: &mut u32,
    families: *mut vk::QueueFamilyProperties,
) {
    if families.is_null() {
        *count = 2;
        return;
    }
    let real = unsafe { next_instance().get_physical_device_queue_family_properties(physical) }[0];
    *count = 2.min(*count);
    unsafe {
        families
            .copy_from([real, real.queue_flags(vk::QueueFlags::TRANSFER)].as_ptr(), *count as usize)
    };
}

unsafe extern "system" fn buffer_requirements(
    _: vk::Device,
    buffer: vk::Buffer,
    requirements: &mut vk::MemoryRequirements,
) {
    *requirements =
        unsafe { next_device().get_buffer_memory_requirements(buffer) }.memory_type_bits(0b111);
}

unsafe extern "system" fn image_requirements(
    _: vk::Device,
    image: vk::Image,
    requirements: &mut vk::MemoryRequirements,
) {
    *requirements =
        unsafe { next_device().get_image_memory_requirements(image) }.memory_type_bits(0b111);
}

unsafe extern "system" fn allocate_memory(
    device: vk::Device,
    info: &vk::MemoryAllocateInfo,
    allocator: *const vk::AllocationCallbacks,
    memory: *mut vk::DeviceMemory,
) -> vk::Result {
    unsafe {
        (next_device().fp_v1_0().allocate_memory)(
            device,
            &info.memory_type_index(0),
            allocator,
            memory,
        )
    }
}

unsafe extern "system" fn create_command_pool(
    device: vk::Device,
    info: &vk::CommandPoolCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    pool: *mut vk::CommandPool,
) -> vk::Result {
    unsafe {
        (next_device().fp_v1_0().create_command_pool)(
            device,
            &info.queue_family_index(0),
            allocator,
            pool,
        )
    }
}

/// The chain without its first link, if that has this type.
unsafe fn without(chain: *const c_void, s_type: vk::StructureType) -> *const c_void {
    let first = unsafe { chain.cast::<vk::BaseInStructure>().as_ref() };
    first.filter(|it| it.s_type == s_type).map_or(chain, |it| it.p_next.cast())
}

unsafe extern "system" fn create_semaphore(
    device: vk::Device,
    info: &vk::SemaphoreCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    semaphore: *mut vk::Semaphore,
) -> vk::Result {
    unsafe {
        let p_next = without(info.p_next, vk::StructureType::EXPORT_SEMAPHORE_CREATE_INFO);
        let info = vk::SemaphoreCreateInfo { p_next, ..*info };
        (next_device().fp_v1_0().create_semaphore)(device, &info, allocator, semaphore)
    }
}

unsafe extern "system" fn create_fence(
    device: vk::Device,
    info: &vk::FenceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    fence: *mut vk::Fence,
) -> vk::Result {
    unsafe {
        let p_next = without(info.p_next, vk::StructureType::EXPORT_FENCE_CREATE_INFO);
        let info = vk::FenceCreateInfo { p_next, ..*info };
        (next_device().fp_v1_0().create_fence)(device, &info, allocator, fence)
    }
}

unsafe extern "system" fn get_queue(_: vk::Device, family: u32, _: u32, queue: &mut vk::Queue) {
    *queue = match family {
        0 => unsafe { next_device().get_device_queue(0, 0) },
        _ => vk::Queue::from_raw(&raw const SECOND_QUEUE as u64),
    };
}

/// The only call that the second queue takes.
unsafe extern "system" fn submit2(
    _: vk::Queue,
    count: u32,
    submits: *const vk::SubmitInfo2,
    fence: vk::Fence,
) -> vk::Result {
    let device = next_device();
    unsafe {
        (device.fp_v1_3().queue_submit2)(device.get_device_queue(0, 0), count, submits, fence)
    }
}

fn intercepted(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"vkCreateDevice" => create_device as _,
        b"vkGetPhysicalDeviceMemoryProperties" => memory_properties as _,
        b"vkGetPhysicalDeviceMemoryProperties2" => memory_properties2 as _,
        b"vkGetPhysicalDeviceQueueFamilyProperties" => queue_families as _,
        b"vkGetBufferMemoryRequirements" => buffer_requirements as _,
        b"vkGetImageMemoryRequirements" => image_requirements as _,
        b"vkAllocateMemory" => allocate_memory as _,
        b"vkCreateCommandPool" => create_command_pool as _,
        b"vkCreateFence" => create_fence as _,
        b"vkCreateSemaphore" => create_semaphore as _,
        b"vkGetDeviceQueue" => get_queue as _,
        b"vkQueueSubmit2" => submit2 as _,
        _ => return None,
    })
}
