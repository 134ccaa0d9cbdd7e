//! The metadata blocks that replay needs: which GPU it was, its memory, and the window's size.

use crate::codec::encode::c_array;
use crate::format::MetaKind;
use crate::layer::arguments::Invocation;
use crate::layer::lookup::Lookup;
use crate::layer::pen::Ordered;
use crate::layer::route::Route;
use crate::schema::{HandleType, Op};
use ash::vk::{self as c, Handle, SurfaceTransformFlagsKHR as Transform};

pub unsafe fn properties(
    instance: &Route,
    physical: c::PhysicalDevice,
) -> (c::PhysicalDeviceProperties, c::PhysicalDeviceMemoryProperties) {
    let (mut properties, mut memory) = Default::default();
    // SAFETY: the module's contract, and each function has its own type.
    unsafe {
        if let Some(get) = instance
            .function::<c::PFN_vkGetPhysicalDeviceProperties>("vkGetPhysicalDeviceProperties")
        {
            get(physical, &mut properties);
        }
        let name = "vkGetPhysicalDeviceMemoryProperties";
        if let Some(get) = instance.function::<c::PFN_vkGetPhysicalDeviceMemoryProperties>(name) {
            get(physical, &mut memory);
        }
    }
    (properties, memory)
}

/// An id, then 32-bit words.
fn fields(id: u64, words: &[u32]) -> Vec<u8> {
    id.to_le_bytes().into_iter().chain(words.iter().flat_map(|word| word.to_le_bytes())).collect()
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn before_block(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    if call.op() != Op::CreateSwapchainKHR {
        return;
    }
    // SAFETY: the module's contract.
    let info = unsafe { call.get::<c::SwapchainCreateInfoKHR>(1) };
    let quarter_turns = match info.pre_transform {
        Transform::ROTATE_90 | Transform::HORIZONTAL_MIRROR_ROTATE_90 => 1,
        Transform::ROTATE_180 | Transform::HORIZONTAL_MIRROR_ROTATE_180 => 2,
        Transform::ROTATE_270 | Transform::HORIZONTAL_MIRROR_ROTATE_270 => 3,
        _ => 0,
    };
    let (surface, size) =
        (lookup.find(HandleType::SURFACE_KHR, info.surface.as_raw()), info.image_extent);
    ordered.write_meta(
        MetaKind::RESIZE_WINDOW_2,
        &fields(surface.0, &[size.width, size.height, quarter_turns]),
    );
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after_block(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    // SAFETY: the module's contract.
    unsafe {
        let found: Vec<c::PhysicalDevice> = match call.op() {
            Op::EnumeratePhysicalDevices => c_array(call.pointer(2), *call.get(1)).to_vec(),
            Op::EnumeratePhysicalDeviceGroups => {
                let groups =
                    c_array::<c::PhysicalDeviceGroupProperties>(call.pointer(2), *call.get(1));
                groups.iter().flat_map(|group| group.physical_devices_as_slice()).copied().collect()
            }
            _ => return,
        };
        for physical in found {
            let id = lookup.find(HandleType::PHYSICAL_DEVICE, physical.as_raw()).0;
            let (device, memory) = properties(call.route, physical);
            ordered.write_meta(MetaKind::DEVICE_PROPERTIES, &device_fields(id, &device));
            ordered.write_meta(MetaKind::MEMORY_PROPERTIES, &memory_fields(id, &memory));
        }
    }
}

fn device_fields(id: u64, device: &c::PhysicalDeviceProperties) -> Vec<u8> {
    let name = device.device_name_as_c_str().unwrap_or_default().to_bytes();
    let kind = device.device_type.as_raw() as u32;
    let numbers = fields(
        id,
        &[device.api_version, device.driver_version, device.vendor_id, device.device_id, kind],
    );
    [&numbers[..], &device.pipeline_cache_uuid, &(name.len() as u32).to_le_bytes(), name].concat()
}

fn memory_fields(id: u64, memory: &c::PhysicalDeviceMemoryProperties) -> Vec<u8> {
    let mut words = vec![memory.memory_type_count, memory.memory_heap_count];
    words.extend(
        memory
            .memory_types_as_slice()
            .iter()
            .flat_map(|ty| [ty.property_flags.as_raw(), ty.heap_index]),
    );
    let heaps = memory.memory_heaps_as_slice().iter();
    words.extend(
        heaps.flat_map(|heap| [heap.size as u32, (heap.size >> 32) as u32, heap.flags.as_raw()]),
    );
    fields(id, &words)
}
