//! The loader's interface: negotiation, proc addresses, and joining a chain of layers.
//!
//! Only private functions are handed out. The address of an exported `vkGetInstanceProcAddr`, taken
//! in here, would resolve to the loader's own.

use super::arguments::Invocation;
use super::entry_points::entry_point;
use super::hooks::{self, Device, crash::DeviceRequest};
use super::intercept;
use super::route::{self, Kind, ProcAddr, Route};
use super::session::{self, Session};
use crate::codec::encode::links;
use crate::log::log;
use crate::schema::{self, Op, vk};
use ash::vk::{self as c, Handle};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;

/// The first with negotiation and physical-device proc addresses.
const INTERFACE_VERSION: u32 = 2;

/// `VkNegotiateLayerInterface`
#[repr(C)]
pub struct Negotiation {
    s_type: u32,
    next: *mut c_void,
    version: u32,
    instance_proc_addr: Option<ProcAddr>,
    device_proc_addr: Option<ProcAddr>,
    physical_device_proc_addr: Option<ProcAddr>,
}

/// `VkLayerInstanceLink` and `VkLayerDeviceLink`
#[repr(C)]
struct Link {
    next: *const Link,
    instance_proc_addr: ProcAddr,
    /// For physical devices in an instance's chain, except on Android; for devices in a device's.
    other_proc_addr: Option<ProcAddr>,
}

/// `VkLayerInstanceCreateInfo` and `VkLayerDeviceCreateInfo`
#[repr(C)]
struct ChainInfo {
    s_type: u32,
    next: *const c_void,
    /// 0 when `link` is the union's live member.
    function: u32,
    link: *const Link,
}

/// # Safety
/// The loader calls it, with its struct.
#[unsafe(export_name = "vkwitnessNegotiateLoaderLayerInterfaceVersion")]
pub unsafe extern "system" fn negotiate(negotiation: *mut Negotiation) -> c::Result {
    // SAFETY: the loader's promise.
    let Some(negotiation) =
        unsafe { negotiation.as_mut() }.filter(|it| it.version >= INTERFACE_VERSION)
    else {
        return c::Result::ERROR_INITIALIZATION_FAILED;
    };
    negotiation.version = INTERFACE_VERSION;
    negotiation.instance_proc_addr = Some(proc_addr);
    negotiation.device_proc_addr = Some(proc_addr);
    negotiation.physical_device_proc_addr = Some(physical_device_proc_addr);
    c::Result::SUCCESS
}

/// Serves instances and devices alike: the handle's route knows which it is.
pub unsafe extern "system" fn proc_addr(handle: usize, name: *const c_char) -> *const () {
    // SAFETY: a name is a string, and a handle that is not null is dispatchable.
    let (name, route) = unsafe { (CStr::from_ptr(name), route_of(handle)) };
    let is_device = route.as_ref().is_some_and(|route| route.device().is_some());
    match (name.to_bytes(), route) {
        (b"vkGetDeviceProcAddr", _) => proc_addr as *const (),
        (b"vkGetInstanceProcAddr", _) if !is_device => proc_addr as *const (),
        (b"vk_layerGetPhysicalDeviceProcAddr", _) if !is_device => {
            physical_device_proc_addr as *const ()
        }
        (b"vkCreateInstance", _) if !is_device => create_instance as *const (),
        // The loader asks for this one without an instance.
        (b"vkCreateDevice", None) => {
            schema::command_by_name("vkCreateDevice").and_then(entry_point).unwrap_or(null())
        }
        (b"vkwitnessGetCrashFunctions", Some(route)) => hooks::crash::interface_function(&route),
        (_, Some(route)) => resolve(&route, name, route.next_proc_addr),
        (_, None) => null(),
    }
}

unsafe extern "system" fn physical_device_proc_addr(
    instance: usize,
    name: *const c_char,
) -> *const () {
    // SAFETY: as above.
    let (name, Some(route)) = (unsafe { (CStr::from_ptr(name), route_of(instance)) }) else {
        return null();
    };
    let command = name.to_str().ok().and_then(schema::command_by_name);
    match route.kind {
        _ if command.is_some_and(|command| command.level != schema::Level::PhysicalDevice) => {
            null()
        }
        Kind::Instance { next_physical_proc_addr: Some(next), .. } => resolve(&route, name, next),
        _ => null(),
    }
}

unsafe fn route_of(handle: usize) -> Option<std::sync::Arc<Route>> {
    // SAFETY: the module's contract.
    (handle != 0).then(|| route::find(unsafe { route::key_of(handle as u64) })).flatten()
}

/// Our function if the next layer has one and we need to see the call, else the next layer's.
fn resolve(route: &Route, name: &CStr, next_proc_addr: ProcAddr) -> *const () {
    let Some(command) = name.to_str().ok().and_then(schema::command_by_name) else {
        // SAFETY: `next_proc_addr` came with this handle's chain.
        return unsafe { next_proc_addr(route.handle, name.as_ptr()) };
    };
    let next = route.learn(command, name, next_proc_addr);
    #[cfg(target_os = "android")]
    let next = match command.op {
        Op::FrameBoundaryANDROID => {
            route.learn(command, name, super::android::frame_boundary_proc_addr)
        }
        _ => next,
    };
    match command.op {
        _ if next.is_null() => next,
        Op::EnumerateDeviceExtensionProperties => hooks::enumerate_device_extensions as *const (),
        Op::CreateDevice | Op::DestroyDevice | Op::DestroyInstance => {
            entry_point(command).unwrap_or(next)
        }
        _ => entry_point(command).filter(|_| route.session.is_some()).unwrap_or(next),
    }
}

unsafe fn chain_info(chain: *const c_void, s_type: u32) -> Option<*mut ChainInfo> {
    // SAFETY: the loader chains these structs.
    unsafe {
        let infos = links(chain.cast()).filter(|link| link.0 == s_type);
        infos.map(|link| link.1.cast::<ChainInfo>().cast_mut()).find(|info| (**info).function == 0)
    }
}

/// Our link of the chain in a create info, which is left pointing at the next layer's.
unsafe fn take_link<'a>(chain: *const c_void, s_type: u32) -> Option<&'a Link> {
    // SAFETY: the loader expects each layer to advance the struct.
    unsafe {
        let info = chain_info(chain, s_type)?;
        let link = (*info).link.as_ref()?;
        (*info).link = link.next;
        Some(link)
    }
}

unsafe fn next_function<F>(link: &Link, instance: usize, name: &CStr) -> Option<F> {
    // SAFETY: the caller names the function's type.
    unsafe {
        let next = (link.instance_proc_addr)(instance, name.as_ptr());
        (!next.is_null()).then(|| std::mem::transmute_copy(&next))
    }
}

unsafe extern "system" fn create_instance(
    info: *const c::InstanceCreateInfo,
    allocator: *const c::AllocationCallbacks,
    instance: *mut c::Instance,
) -> c::Result {
    // SAFETY: the module's contract.
    unsafe {
        let link = take_link((*info).p_next, vk::STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
        let create = link.and_then(|link| {
            next_function::<c::PFN_vkCreateInstance>(link, 0, c"vkCreateInstance")
        });
        let Some((link, create)) = link.zip(create) else {
            return c::Result::ERROR_INITIALIZATION_FAILED;
        };
        let (next_proc_addr, next_physical_proc_addr) = (
            link.instance_proc_addr,
            link.other_proc_addr.filter(|_| !cfg!(target_os = "android")),
        );
        let (crash, extensions) = hooks::crash::Instance::plan(&*info);
        let result = create(&(*info).enabled_extension_names(&extensions), allocator, instance);
        if result == c::Result::SUCCESS {
            let session =
                session::contain(|| Session::join(hooks::chained_settings(&*info))).flatten();
            let kind =
                Kind::Instance { next_physical_proc_addr, messengers: Default::default(), crash };
            let route =
                Route::new((*instance).as_raw() as usize, session, next_proc_addr, kind).register();
            if let Some(command) = schema::command_by_name("vkCreateInstance") {
                let slots =
                    [info as usize as u64, allocator as usize as u64, instance as usize as u64];
                intercept::record_returned(Invocation { command, slots: &slots, route: &route });
            }
        }
        result
    }
}

/// Calls `vkCreateDevice` in the next layer, and gives the new device a route.
pub unsafe fn create_device(call: Invocation) -> c::Result {
    // SAFETY: the module's contract.
    unsafe {
        let (physical, info) =
            (c::PhysicalDevice::from_raw(call.slots[0]), call.get::<c::DeviceCreateInfo>(1));
        let link = take_link(info.p_next, vk::STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
        let create = link.and_then(|link| {
            next_function::<c::PFN_vkCreateDevice>(link, call.route.handle, c"vkCreateDevice")
        });
        let next_proc_addr = link.and_then(|link| link.other_proc_addr);
        let (Some(create), Some(next_proc_addr), Some(instance)) =
            (create, next_proc_addr, route_of(call.route.handle))
        else {
            return c::Result::ERROR_INITIALIZATION_FAILED;
        };
        let mut request =
            session::contain(|| DeviceRequest::new(&instance, physical, info)).flatten();
        let attempt = |info| create(physical, info, call.pointer(2), call.pointer(3));
        let mut result = attempt(request.as_ref().map_or(info, |request| &raw const request.info));
        // What crash dumps add must never be why a program has no device.
        if result != c::Result::SUCCESS && request.take_if(|it| it.adds_to(info)).is_some() {
            let chain = chain_info(info.p_next, vk::STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
            chain.zip(link).inspect(|(chain, link)| (**chain).link = link.next);
            result = attempt(info);
            if result == c::Result::SUCCESS {
                log!(
                    Warning,
                    "the driver refused the extensions for crash dumps, so there are none"
                );
            }
        }
        if result == c::Result::SUCCESS {
            let (handle, session) = (*call.get::<usize>(3), instance.session.clone());
            let device = Box::new(Device::of(&instance, physical, info));
            let route =
                Route::new(handle, session, next_proc_addr, Kind::Device { instance, device })
                    .register();
            session::contain(|| request?.watch(&route));
        }
        result
    }
}
