//! Tells the memory tracker about allocations, mappings, bindings and the release of work.

use crate::capture::memory::{Cache, Memory, Tracker};
use crate::codec::Id;
use crate::codec::encode::{find_link, links};
use crate::layer::arguments::{Forward, Invocation};
use crate::layer::lookup::{Fact, Lookup};
use crate::layer::pen::Ordered;
use crate::layer::route::Route;
use crate::schema::{HandleType, Op, vk};
use ash::vk::{self as c, Handle, MemoryPropertyFlags as Property};
use std::ops::Range;

/// Chained structs that make an allocation visible outside its device.
const SHARING: [u32; 8] = [
    vk::STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
    vk::STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO_NV,
    vk::STRUCTURE_TYPE_IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID,
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR,
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_METAL_HANDLE_INFO_EXT,
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_WIN32_HANDLE_INFO_KHR,
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_WIN32_HANDLE_INFO_NV,
];

fn span(offset: u64, size: u64) -> Range<u64> {
    offset..offset.saturating_add(size)
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn before(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    let (device, memory_id) = (call.route.scope, |raw| lookup.find(HandleType::DEVICE_MEMORY, raw));
    // SAFETY: the module's contract.
    unsafe {
        match call.op() {
            Op::QueueSubmit
            | Op::QueueSubmit2
            | Op::QueueBindSparse
            | Op::SignalSemaphore
            | Op::SetEvent
            | Op::CopyImageToMemory => {
                ordered.memory(|memory, sink| memory.scan(device, sink));
            }
            Op::CopyMemoryToImage | Op::CopyImageToImage => ordered.memory(|memory, sink| {
                memory.scan(device, sink);
                for (id, bytes) in host_copy_target(call, lookup) {
                    memory.expect_driver_writes(id, bytes, sink);
                }
            }),
            Op::FlushMappedMemoryRanges => ordered.memory(|memory, sink| {
                for range in call.array::<c::MappedMemoryRange>(1) {
                    memory.flush(
                        memory_id(range.memory.as_raw()),
                        span(range.offset, range.size),
                        sink,
                    );
                }
            }),
            Op::UnmapMemory | Op::UnmapMemory2 => {
                ordered.memory(|memory, sink| memory.unmap(memory_id(unmapped(call)), sink))
            }
            Op::FreeMemory => ordered.sequence.memory.free(memory_id(call.slots[1])),
            Op::DestroyImage => {
                ordered.sequence.memory.unbind_opaque(lookup.find(HandleType::IMAGE, call.slots[1]))
            }
            Op::DestroyDevice => ordered.sequence.memory.free_device(device),
            _ => {}
        }
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    // SAFETY: the module's contract.
    unsafe {
        match call.op() {
            Op::AllocateMemory if lookup.session.settings.is_recording() => {
                if let Some((created, memory)) = lookup.subject.get().zip(host_visible(call)) {
                    ordered.sequence.memory.allocate(created.id, memory);
                }
            }
            Op::BindImageMemory => {
                let info =
                    c::BindImageMemoryInfo::default().image(c::Image::from_raw(call.slots[1]));
                let info = info
                    .memory(c::DeviceMemory::from_raw(call.slots[2]))
                    .memory_offset(call.slots[3]);
                bind_image(call.route, lookup, &info, ordered);
            }
            Op::BindImageMemory2 => {
                call.array(1).iter().for_each(|info| bind_image(call.route, lookup, info, ordered))
            }
            Op::CopyMemoryToImage | Op::CopyImageToImage => {
                ordered.finish_work(Tracker::DRIVER_WORK)
            }
            _ => {}
        }
    }
}

/// Where the linear image that a host copy writes lies in host-visible memory.
unsafe fn host_copy_target(call: Invocation, lookup: &Lookup) -> Vec<(Id, Range<u64>)> {
    // SAFETY: the module's contract.
    let image = unsafe {
        match call.op() {
            Op::CopyMemoryToImage => call.get::<c::CopyMemoryToImageInfoEXT>(1).dst_image,
            _ => call.get::<c::CopyImageToImageInfoEXT>(1).dst_image,
        }
    };
    match lookup.fact(lookup.find(HandleType::IMAGE, image.as_raw())) {
        Some(Fact::Image(image)) => image.bound,
        _ => Vec::new(),
    }
}

unsafe fn unmapped(call: Invocation) -> u64 {
    match call.op() {
        Op::UnmapMemory => call.slots[1],
        // SAFETY: the module's contract.
        _ => unsafe { call.get::<c::MemoryUnmapInfoKHR>(1).memory.as_raw() },
    }
}

/// Whether an unmap must not reach the driver, because shadow pages go on using its mapping.
pub unsafe fn stays_mapped(call: Invocation) -> bool {
    call.route.live_session().is_some_and(|session| {
        // SAFETY: the module's contract.
        let id = Lookup::new(session, call.route, 0)
            .find(HandleType::DEVICE_MEMORY, unsafe { unmapped(call) });
        session.sequence.lock().memory.is_shadowed(id)
    })
}

/// Takes the place of `vkMapMemory` and `vkMapMemory2`.
pub unsafe fn map(call: Invocation, forward: Forward) -> u64 {
    // SAFETY: the module's contract; our own map and unmap are of memory that the application is mapping.
    unsafe {
        let down = || forward(call.route.next(call.command), call.slots.as_ptr());
        let Some(session) = call.route.live_session() else { return down() };
        let (raw, bytes, is_placed) = match call.op() {
            Op::MapMemory => (call.slots[1], span(call.slots[2], call.slots[3]), false),
            _ => {
                let info = call.get::<c::MemoryMapInfoKHR>(1);
                (info.memory.as_raw(), span(info.offset, info.size), !info.flags.is_empty())
            }
        };
        let (device, memory) = (call.route.device_handle(), c::DeviceMemory::from_raw(raw));
        let id = Lookup::new(session, call.route, 0).find(HandleType::DEVICE_MEMORY, raw);
        let address = call.pointer::<usize>(call.slots.len() - 1);
        let map_whole = || {
            let (map, mut whole) =
                (call.route.function::<c::PFN_vkMapMemory>("vkMapMemory")?, std::ptr::null_mut());
            map(device, memory, 0, c::WHOLE_SIZE, Default::default(), &mut whole)
                .result()
                .ok()
                .map(|()| whole as usize)
        };
        let shadow = session.insist(|_| {
            let tracker = &mut session.sequence.lock().memory;
            if !is_placed {
                return tracker.map_shadow(id, bytes.clone(), map_whole);
            }
            if tracker.drop_shadow(id) {
                call.route.function::<c::PFN_vkUnmapMemory>("vkUnmapMemory")?(device, memory);
            }
            None
        });
        if let Some(shadow) = shadow.flatten() {
            address.write(shadow);
            return 0;
        }
        let result = down();
        if !call.failed(result) {
            session.guard(|| session.sequence.lock().memory.map_direct(id, bytes, address.read()));
        }
        result
    }
}

/// What a successful `vkAllocateMemory` made, if the host can write it.
unsafe fn host_visible(call: Invocation) -> Option<Memory> {
    // SAFETY: the module's contract.
    unsafe {
        let info = call.get::<c::MemoryAllocateInfo>(1);
        let flags = call
            .route
            .device()?
            .memory_types
            .memory_types
            .get(info.memory_type_index as usize)?
            .property_flags;
        let s_type = vk::STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT;
        let import = find_link::<c::ImportMemoryHostPointerInfoEXT>(info.p_next, s_type);
        let cache = || -> Option<Box<dyn Cache>> {
            Some(Box::new(DriverCache {
                device: call.route.device_handle(),
                memory: *call.get(3),
                flush: call.route.function("vkFlushMappedMemoryRanges")?,
                invalidate: call.route.function("vkInvalidateMappedMemoryRanges")?,
            }))
        };
        // Libraries chain these with no handle type when nothing is shared.
        let shares = |(s_type, link): (u32, *const u8)| {
            SHARING.contains(&s_type)
                && (*link.cast::<c::ExportMemoryAllocateInfo>()).handle_types.as_raw() != 0
        };
        flags.contains(Property::HOST_VISIBLE).then(|| {
            Some(Memory {
                device: call.route.scope,
                size: info.allocation_size.try_into().ok()?,
                cached: flags.contains(Property::HOST_CACHED),
                shared: links(info.p_next.cast()).any(shares),
                host_pointer: import
                    .filter(|it| !it.handle_type.is_empty())
                    .map(|it| it.p_host_pointer as usize),
                cache: if flags.contains(Property::HOST_COHERENT) { None } else { cache() },
            })
        })?
    }
}

unsafe fn bind_image(
    route: &Route,
    lookup: &Lookup,
    info: &c::BindImageMemoryInfo,
    ordered: &mut Ordered,
) {
    let memory = lookup.find(HandleType::DEVICE_MEMORY, info.memory.as_raw());
    if !ordered.sequence.memory.tracks(memory) {
        return;
    }
    // SAFETY: the module's contract.
    let bytes = span(info.memory_offset, unsafe { bound_size(route, info) }.unwrap_or(u64::MAX));
    let image = lookup.find(HandleType::IMAGE, info.image.as_raw());
    match lookup.session.facts.get_mut(&image).as_deref_mut() {
        Some(Fact::Image(fact)) if fact.is_linear => fact.bound.push((memory, bytes)),
        _ => ordered.memory(|tracker, sink| tracker.bind_opaque(image, memory, bytes, sink)),
    }
}

/// The bytes that the image, or the plane that is bound, takes.
unsafe fn bound_size(route: &Route, info: &c::BindImageMemoryInfo) -> Option<u64> {
    let mut needs = c::MemoryRequirements2::default();
    // SAFETY: the module's contract; these queries are valid for any image that can be bound so.
    unsafe {
        let s_type = vk::STRUCTURE_TYPE_BIND_IMAGE_PLANE_MEMORY_INFO;
        if let Some(plane) = find_link::<c::BindImagePlaneMemoryInfo>(info.p_next, s_type) {
            let mut plane =
                c::ImagePlaneMemoryRequirementsInfo::default().plane_aspect(plane.plane_aspect);
            let asked =
                c::ImageMemoryRequirementsInfo2::default().image(info.image).push_next(&mut plane);
            let names = ["vkGetImageMemoryRequirements2", "vkGetImageMemoryRequirements2KHR"];
            let query: c::PFN_vkGetImageMemoryRequirements2 = route.first_function(names)?;
            query(route.device_handle(), &asked, &mut needs);
        } else {
            let query: c::PFN_vkGetImageMemoryRequirements =
                route.function("vkGetImageMemoryRequirements")?;
            query(route.device_handle(), info.image, &mut needs.memory_requirements);
        }
    }
    Some(needs.memory_requirements.size)
}

struct DriverCache {
    device: c::Device,
    memory: c::DeviceMemory,
    flush: c::PFN_vkFlushMappedMemoryRanges,
    invalidate: c::PFN_vkInvalidateMappedMemoryRanges,
}

impl DriverCache {
    fn apply(&self, operation: c::PFN_vkFlushMappedMemoryRanges, bytes: Range<usize>) {
        let range = c::MappedMemoryRange::default()
            .memory(self.memory)
            .offset(bytes.start as u64)
            .size(bytes.len() as u64);
        // SAFETY: the tracker passes whole pages, or up to the end, of memory that is all mapped.
        let _ = unsafe { operation(self.device, 1, &range) };
    }
}

impl Cache for DriverCache {
    fn flush(&self, bytes: Range<usize>) {
        self.apply(self.flush, bytes);
    }

    fn invalidate(&self, bytes: Range<usize>) {
        self.apply(self.invalidate, bytes);
    }
}
