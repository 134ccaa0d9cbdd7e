//! What Android's loader needs in place of a manifest and negotiation: exported functions with
//! Vulkan's own names. They are never handed out, only called by the loader.

use super::hooks::hand_out;
use super::{API_VERSION, DESCRIPTION, NAME, loader};
use ash::vk as c;
use std::ffi::{CStr, c_char};

/// No driver has it: tools provide it, for apps that never present.
const FRAME_BOUNDARY: &CStr = c"VK_ANDROID_frame_boundary";

fn c_text<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).map_or(0, |byte| *byte as c_char))
}

fn extension(name: &CStr, spec_version: u32) -> c::ExtensionProperties {
    c::ExtensionProperties { extension_name: c_text(&name.to_string_lossy()), spec_version }
}

pub fn device_extensions() -> [c::ExtensionProperties; 1] {
    [extension(FRAME_BOUNDARY, 1)]
}

/// Stands in for the layers below where they lack `vkFrameBoundaryANDROID`.
pub unsafe extern "system" fn frame_boundary_proc_addr(_: usize, _: *const c_char) -> *const () {
    extern "system" fn mark(_: c::Device, _: c::Semaphore, _: c::Image) {}
    mark as *const ()
}

#[unsafe(export_name = "vkGetInstanceProcAddr")]
unsafe extern "system" fn instance_proc_addr(instance: usize, name: *const c_char) -> *const () {
    // SAFETY: the module's contract.
    unsafe { loader::proc_addr(instance, name) }
}

#[unsafe(export_name = "vkGetDeviceProcAddr")]
unsafe extern "system" fn device_proc_addr(device: usize, name: *const c_char) -> *const () {
    // SAFETY: the module's contract.
    unsafe { loader::proc_addr(device, name) }
}

/// The loader puts us into a device's chain only if both calls give the same bytes.
unsafe fn layers(count: *mut u32, properties: *mut c::LayerProperties) -> c::Result {
    let [major, minor, patch] = API_VERSION;
    let layer = c::LayerProperties {
        layer_name: c_text(NAME),
        spec_version: c::make_api_version(0, major, minor, patch),
        implementation_version: 1,
        description: c_text(DESCRIPTION),
    };
    // SAFETY: the module's contract.
    unsafe { hand_out(&[layer], count, properties) }
}

unsafe fn extensions(
    ours: &[c::ExtensionProperties],
    layer: *const c_char,
    count: *mut u32,
    properties: *mut c::ExtensionProperties,
) -> c::Result {
    // SAFETY: the module's contract.
    unsafe {
        if layer.is_null() || CStr::from_ptr(layer).to_bytes() != NAME.as_bytes() {
            return c::Result::ERROR_LAYER_NOT_PRESENT;
        }
        hand_out(ours, count, properties)
    }
}

#[unsafe(export_name = "vkEnumerateInstanceLayerProperties")]
unsafe extern "system" fn instance_layers(
    count: *mut u32,
    list: *mut c::LayerProperties,
) -> c::Result {
    // SAFETY: the module's contract.
    unsafe { layers(count, list) }
}

#[unsafe(export_name = "vkEnumerateDeviceLayerProperties")]
unsafe extern "system" fn device_layers(
    _: c::PhysicalDevice,
    count: *mut u32,
    list: *mut c::LayerProperties,
) -> c::Result {
    // SAFETY: the module's contract.
    unsafe { layers(count, list) }
}

#[unsafe(export_name = "vkEnumerateInstanceExtensionProperties")]
unsafe extern "system" fn list_instance_extensions(
    layer: *const c_char,
    count: *mut u32,
    list: *mut c::ExtensionProperties,
) -> c::Result {
    let ours = [extension(c::EXT_LAYER_SETTINGS_NAME, c::EXT_LAYER_SETTINGS_SPEC_VERSION)];
    // SAFETY: the module's contract.
    unsafe { extensions(&ours, layer, count, list) }
}

/// The loader calls it with no device.
#[unsafe(export_name = "vkEnumerateDeviceExtensionProperties")]
unsafe extern "system" fn list_device_extensions(
    _: c::PhysicalDevice,
    layer: *const c_char,
    count: *mut u32,
    list: *mut c::ExtensionProperties,
) -> c::Result {
    // SAFETY: the module's contract.
    unsafe { extensions(&device_extensions(), layer, count, list) }
}
