//! A test layer that gives lavapipe two traits of real GPUs, for use beneath vkwitness:
//!
//! - memory type 1, host-visible but not coherent;
//! - queue family 1, for transfers.
//!
//! Both are the driver's only memory type and queue under another name. So programs must flush and
//! transfer ownership by the rules, but nothing goes wrong when they don't. It serves one instance
//! and one device at a time.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every entry point is a C boundary")]

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::sync::RwLock;

use ash::vk::{self, Handle};

/// The parts of `vk_layer.h` that are needed here.
#[repr(C)]
struct Negotiation {
    kind: u32,
    next: *mut c_void,
    version: u32,
    get_instance_proc_addr: Option<vk::PFN_vkGetInstanceProcAddr>,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
}

#[repr(C)]
struct LoaderInfo {
    kind: vk::StructureType,
    next: *mut LoaderInfo,
    function: u32,
    link: *mut Link,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Link {
    next: *mut Link,
    get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    /// Meaningful in a device's chain only.
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
}

struct Next {
    instance: Option<(vk::PFN_vkGetInstanceProcAddr, ash::Instance)>,
    device: Option<(vk::PFN_vkGetDeviceProcAddr, ash::Device)>,
}

static NEXT: RwLock<Next> = RwLock::new(Next { instance: None, device: None });

/// The second queue. A dispatchable object starts with a pointer to the loader's table.
static mut SECOND_QUEUE: *const c_void = std::ptr::null();

fn next_instance() -> ash::Instance {
    NEXT.read().unwrap().instance.clone().unwrap().1
}

fn next_device() -> ash::Device {
    NEXT.read().unwrap().device.clone().unwrap().1
}

/// Takes this layer's link off the loader's list.
unsafe fn take_link(chain: *const c_void, kind: vk::StructureType) -> Link {
    let mut info = chain as *mut LoaderInfo;
    unsafe {
        while (*info).kind != kind || (*info).function != 0 {
            info = (*info).next;
        }
        let link = *(*info).link;
        (*info).link = link.next;
        link
    }
}

unsafe extern "system" fn create_instance(
    info: &vk::InstanceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    instance: &mut vk::Instance,
) -> vk::Result {
    unsafe {
        let get_instance_proc_addr =
            take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO)
                .get_instance_proc_addr;
        let create: vk::PFN_vkCreateInstance =
            transmute(get_instance_proc_addr(vk::Instance::null(), c"vkCreateInstance".as_ptr()));
        let result = create(info, allocator, instance);
        if result == vk::Result::SUCCESS {
            let functions =
                ash::Instance::load(&ash::StaticFn { get_instance_proc_addr }, *instance);
            NEXT.write().unwrap().instance = Some((get_instance_proc_addr, functions));
        }
        result
    }
}

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    device: &mut vk::Device,
) -> vk::Result {
    unsafe {
        let link = take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let lookup = link.get_device_proc_addr.unwrap();
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let create: vk::PFN_vkCreateDevice = transmute((link.get_instance_proc_addr)(
            next_instance().handle(),
            c"vkCreateDevice".as_ptr(),
        ));
        let result = create(physical, &info.queue_create_infos(&queues), allocator, device);
        if result == vk::Result::SUCCESS {
            let load =
                |name: &CStr| lookup(*device, name.as_ptr()).map_or(std::ptr::null(), |it| it as _);
            NEXT.write().unwrap().device = Some((lookup, ash::Device::load_with(load, *device)));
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
    properties.memory_type_count = 2;
    properties.memory_types[1] = properties.memory_types[0];
    properties.memory_types[1].property_flags &= !vk::MemoryPropertyFlags::HOST_COHERENT;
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
        unsafe { next_device().get_buffer_memory_requirements(buffer) }.memory_type_bits(0b11);
}

unsafe extern "system" fn image_requirements(
    _: vk::Device,
    image: vk::Image,
    requirements: &mut vk::MemoryRequirements,
) {
    *requirements =
        unsafe { next_device().get_image_memory_requirements(image) }.memory_type_bits(0b11);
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

fn intercepted(name: *const c_char) -> vk::PFN_vkVoidFunction {
    let function = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkGetInstanceProcAddr" => get_instance_proc_addr as *const (),
        b"vkGetDeviceProcAddr" => get_device_proc_addr as _,
        b"vkCreateInstance" => create_instance as _,
        b"vkCreateDevice" => create_device as _,
        b"vkGetPhysicalDeviceMemoryProperties" => memory_properties as _,
        b"vkGetPhysicalDeviceMemoryProperties2" => memory_properties2 as _,
        b"vkGetPhysicalDeviceQueueFamilyProperties" => queue_families as _,
        b"vkGetBufferMemoryRequirements" => buffer_requirements as _,
        b"vkGetImageMemoryRequirements" => image_requirements as _,
        b"vkAllocateMemory" => allocate_memory as _,
        b"vkCreateCommandPool" => create_command_pool as _,
        b"vkGetDeviceQueue" => get_queue as _,
        b"vkQueueSubmit2" => submit2 as _,
        _ => return None,
    };
    unsafe { transmute::<*const (), vk::PFN_vkVoidFunction>(function) }
}

unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    intercepted(name).or_else(|| {
        let lookup = NEXT.read().unwrap().instance.as_ref()?.0;
        unsafe { lookup(instance, name) }
    })
}

unsafe extern "system" fn get_device_proc_addr(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    intercepted(name).or_else(|| {
        let lookup = NEXT.read().unwrap().device.as_ref()?.0;
        unsafe { lookup(device, name) }
    })
}

#[unsafe(export_name = "vkNegotiateLoaderLayerInterfaceVersion")]
extern "system" fn negotiate(negotiation: &mut Negotiation) -> vk::Result {
    negotiation.version = 2;
    negotiation.get_instance_proc_addr = Some(get_instance_proc_addr);
    negotiation.get_device_proc_addr = Some(get_device_proc_addr);
    vk::Result::SUCCESS
}
