//! The loader plumbing of the test layers, each of which serves one instance and one device at a time.
//!
//! A layer names its own functions in `crate::intercepted`.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::sync::RwLock;

use ash::vk;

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
pub struct Link {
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

pub fn next_instance() -> ash::Instance {
    NEXT.read().unwrap().instance.clone().unwrap().1
}

pub fn next_device() -> ash::Device {
    NEXT.read().unwrap().device.clone().unwrap().1
}

/// Takes this layer's link off the loader's list.
pub unsafe fn take_link(chain: *const c_void, kind: vk::StructureType) -> Link {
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

/// Creates the device in the next layer.
pub unsafe fn create_next_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    device: &mut vk::Device,
) -> vk::Result {
    unsafe {
        let link = take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let lookup = link.get_device_proc_addr.unwrap();
        let create: vk::PFN_vkCreateDevice = transmute((link.get_instance_proc_addr)(
            next_instance().handle(),
            c"vkCreateDevice".as_ptr(),
        ));
        let result = create(physical, info, allocator, device);
        if result == vk::Result::SUCCESS {
            let load =
                |name: &CStr| lookup(*device, name.as_ptr()).map_or(std::ptr::null(), |it| it as _);
            NEXT.write().unwrap().device = Some((lookup, ash::Device::load_with(load, *device)));
        }
        result
    }
}

fn intercepted(name: *const c_char) -> vk::PFN_vkVoidFunction {
    let function = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkGetInstanceProcAddr" => get_instance_proc_addr as *const (),
        b"vkGetDeviceProcAddr" => get_device_proc_addr as _,
        b"vkCreateInstance" => create_instance as _,
        other => crate::intercepted(other)?,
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
