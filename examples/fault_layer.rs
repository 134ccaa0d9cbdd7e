//! A test layer that plays the vendors' crash extensions on lavapipe, for use beneath vkwitness.
//!
//! `FAULT_LAYER_EXTENSIONS` lists those to offer. The faults are real: a shader's SIGSEGV is caught,
//! its address kept and its thread parked, and `MESA_VK_MAX_TIMEOUT` then loses the device. Markers
//! and checkpoints are fills, which lavapipe accepts even inside a pass. A shader abort cannot be
//! compiled, so with VK_KHR_shader_abort enabled every loss is reported as one.
//!
//! With `FAULT_LAYER_REFUSES` set, a device with their features cannot be created.
//! A call that breaks its extension's rules aborts the process.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every entry point is a C boundary")]

mod test_layer;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};

use ash::vk::{self, Handle, PipelineStageFlags as Stage};
use test_layer::{create_next_device, next_device, next_instance, take_link};

/// Drivers skip chained structs of a type that they do not know.
const IGNORED: vk::StructureType = vk::StructureType::from_raw(1_999_999_000);
const PAGE: u64 = 4096;
const VENDOR_BINARY: &[u8] = b"waves and registers";
const ABORT_MESSAGES: [&[u8]; 2] = [b"mass is negative\0\x07\0\0\0", b"second"];
const MACHINE_CODE: &[u8] = b"v_mov_b32 v0, 0\ns_endpgm\0";

/// From VK_KHR_device_fault, which ash lacks.
const FAULT_INFO_TYPE: u32 = 1_000_573_002;
const DEVICE_LOST: u32 = 1;
const MEMORY_ADDRESS: u32 = 2;
const VENDOR: u32 = 8;
const WATCHDOG_TIMEOUT: u32 = 16;

/// The `sType` of the features of each extension that has some.
const FEATURES: [(&str, u32); 4] = [
    ("VK_EXT_device_fault", 1_000_341_000),
    ("VK_KHR_device_fault", 1_000_573_000),
    ("VK_EXT_device_address_binding_report", 1_000_354_000),
    ("VK_KHR_pipeline_executable_properties", 1_000_269_000),
];

struct State {
    /// Extensions that the device has, with their first feature on.
    enabled: Vec<String>,
    has_vendor_binary: bool,
    /// By handle: the callback and its data.
    messengers: BTreeMap<u64, (vk::PFN_vkDebugUtilsMessengerCallbackEXT, usize)>,
    /// By handle: type, address and size.
    ranges: BTreeMap<u64, (vk::ObjectType, u64, u64)>,
    inspectable: Vec<vk::Pipeline>,
    checkpoints: Vec<usize>,
    /// Holds the count of checkpoints up to the last one passed.
    progress: Option<(vk::Buffer, u64)>,
    has_yielded_report: bool,
}

static STATE: Mutex<State> = Mutex::new(State {
    enabled: Vec::new(),
    has_vendor_binary: false,
    messengers: BTreeMap::new(),
    ranges: BTreeMap::new(),
    inspectable: Vec::new(),
    checkpoints: Vec::new(),
    progress: None,
    has_yielded_report: false,
});
static FAULT_ADDRESS: AtomicU64 = AtomicU64::new(0);
static IS_LOST: AtomicBool = AtomicBool::new(false);

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap()
}

fn offered() -> Vec<String> {
    let list = std::env::var("FAULT_LAYER_EXTENSIONS").unwrap_or_default();
    list.split(',').map(Into::into).collect()
}

fn is_enabled(extension: &str) -> bool {
    state().enabled.iter().any(|name| name == extension)
}

#[track_caller]
fn require(extension: &str, only_when_lost: bool) {
    assert!(is_enabled(extension), "{extension} or its feature is not enabled");
    assert!(IS_LOST.load(SeqCst) || !only_when_lost, "the device must be lost");
}

/// The `VkBool32`s of the chained struct with this type.
unsafe fn features(chain: *const c_void, s_type: u32) -> Option<*mut u32> {
    let mut link = chain as *mut vk::BaseOutStructure;
    unsafe {
        while link.as_ref()?.s_type.as_raw() as u32 != s_type {
            link = (*link).p_next;
        }
        Some(link.add(1).cast())
    }
}

unsafe fn answer<T: Copy>(items: &[T], count: &mut u32, out: *mut T) -> vk::Result {
    *count = if out.is_null() { items.len() as u32 } else { (*count).min(items.len() as u32) };
    if !out.is_null() {
        unsafe { out.copy_from(items.as_ptr(), *count as usize) };
    }
    if *count as usize == items.len() { vk::Result::SUCCESS } else { vk::Result::INCOMPLETE }
}

unsafe extern "system" fn extensions(
    physical: vk::PhysicalDevice,
    _: *const c_char,
    count: &mut u32,
    out: *mut vk::ExtensionProperties,
) -> vk::Result {
    let mut all =
        unsafe { next_instance().enumerate_device_extension_properties(physical) }.unwrap();
    for name in offered() {
        let extension = vk::ExtensionProperties::default().spec_version(1);
        all.push(extension.extension_name(&CString::new(name).unwrap()).unwrap());
    }
    unsafe { answer(&all, count, out) }
}

unsafe extern "system" fn get_features(
    physical: vk::PhysicalDevice,
    all: &mut vk::PhysicalDeviceFeatures2,
) {
    unsafe {
        next_instance().get_physical_device_features2(physical, all);
        for (name, s_type) in FEATURES.iter().filter(|it| offered().iter().any(|name| name == it.0))
        {
            let count = if name.ends_with("device_fault") { 2 } else { 1 };
            features(all.p_next, *s_type).inspect(|it| it.copy_from([1, 1].as_ptr(), count));
        }
    }
}

extern "C" fn park(_: i32, info: &libc::siginfo_t, _: *mut c_void) {
    FAULT_ADDRESS.store(unsafe { info.si_addr() } as u64, SeqCst);
    loop {
        unsafe { libc::pause() };
    }
}

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    device: &mut vk::Device,
) -> vk::Result {
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (park as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGSEGV, &action, null_mut());
        let mut real = Vec::new();
        for at in 0..info.enabled_extension_count as usize {
            let pointer = *info.pp_enabled_extension_names.add(at);
            let name = CStr::from_ptr(pointer).to_string_lossy().into_owned();
            let chained =
                FEATURES.iter().find(|it| it.0 == name).map(|it| features(info.p_next, it.1));
            if !offered().contains(&name) {
                real.push(pointer);
            } else if chained.is_none_or(|it| it.is_some_and(|it| *it != 0)) {
                state().has_vendor_binary |=
                    name.ends_with("device_fault") && *chained.flatten().unwrap().add(1) != 0;
                state().enabled.push(name);
            }
        }
        // Lavapipe refuses features that it lacks.
        for members in FEATURES.iter().filter_map(|it| features(info.p_next, it.1)) {
            (*members.cast::<vk::BaseOutStructure>().sub(1)).s_type = IGNORED;
        }
        if std::env::var_os("FAULT_LAYER_REFUSES").is_some() && state().enabled.pop().is_some() {
            take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
            return vk::Result::ERROR_FEATURE_NOT_PRESENT;
        }
        create_next_device(physical, &info.enabled_extension_names(&real), allocator, device)
    }
}

unsafe extern "system" fn wait_for_fences(
    device: vk::Device,
    count: u32,
    fences: *const vk::Fence,
    all: vk::Bool32,
    timeout: u64,
) -> vk::Result {
    let wait = next_device().fp_v1_0().wait_for_fences;
    let result = unsafe { wait(device, count, fences, all, timeout) };
    IS_LOST.fetch_or(result == vk::Result::ERROR_DEVICE_LOST, SeqCst);
    result
}

/// Drivers know the page of a fault, and not the byte.
fn fault() -> Option<vk::DeviceFaultAddressInfoEXT> {
    let address = FAULT_ADDRESS.load(SeqCst);
    (address != 0).then_some(vk::DeviceFaultAddressInfoEXT {
        address_type: vk::DeviceFaultAddressTypeEXT::READ_INVALID,
        reported_address: address | (PAGE / 2),
        address_precision: PAGE,
    })
}

fn vendor_info() -> vk::DeviceFaultVendorInfoEXT {
    let info = vk::DeviceFaultVendorInfoEXT::default().vendor_fault_code(0xdead);
    info.description(c"ring gfx timed out").unwrap()
}

fn vendor_binary() -> &'static [u8] {
    if state().has_vendor_binary { VENDOR_BINARY } else { &[] }
}

/// Answers one half of a query for bytes.
unsafe fn give(bytes: &[u8], room: u64, out: *mut c_void) -> u64 {
    if !out.is_null() {
        assert!(room >= bytes.len() as u64);
        unsafe { out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    }
    bytes.len() as u64
}

unsafe extern "system" fn fault_info(
    _: vk::Device,
    counts: &mut vk::DeviceFaultCountsEXT,
    info: Option<&mut vk::DeviceFaultInfoEXT>,
) -> vk::Result {
    require("VK_EXT_device_fault", true);
    let mut none = vk::DeviceFaultInfoEXT::default();
    let info = info.unwrap_or(&mut none);
    *info = info.description(c"simulated fault").unwrap();
    unsafe {
        counts.vendor_binary_size =
            give(vendor_binary(), counts.vendor_binary_size, info.p_vendor_binary_data);
        let _ = answer(fault().as_slice(), &mut counts.address_info_count, info.p_address_infos);
        answer(&[vendor_info()], &mut counts.vendor_info_count, info.p_vendor_infos)
    }
}

/// `VkDeviceFaultInfoKHR`
#[repr(C)]
struct Report {
    base: vk::BaseOutStructure<'static>,
    flags: u32,
    group: u64,
    description: [u8; 256],
    addresses: [vk::DeviceFaultAddressInfoEXT; 2],
    vendor: vk::DeviceFaultVendorInfoEXT,
}

unsafe extern "system" fn fault_reports(
    _: vk::Device,
    _: u64,
    count: &mut u32,
    out: Option<&mut Report>,
) -> vk::Result {
    require("VK_KHR_device_fault", false);
    if !IS_LOST.load(SeqCst) || state().has_yielded_report {
        *count = 0;
        return vk::Result::TIMEOUT;
    }
    if let Some(report) = out.filter(|_| *count > 0) {
        assert_eq!(report.base.s_type.as_raw() as u32, FAULT_INFO_TYPE);
        state().has_yielded_report = true;
        let kind = fault().map_or(WATCHDOG_TIMEOUT, |_| MEMORY_ADDRESS);
        report.flags = kind | DEVICE_LOST | VENDOR;
        report.description[..16].copy_from_slice(b"simulated fault\0");
        (report.addresses[0], report.vendor) = (fault().unwrap_or_default(), vendor_info());
    }
    *count = 1;
    vk::Result::SUCCESS
}

/// `VkDeviceFaultDebugInfoKHR`, and `VkDeviceFaultShaderAbortMessageInfoKHR` with a wider size.
#[repr(C)]
struct Data<Size> {
    base: vk::BaseOutStructure<'static>,
    size: Size,
    data: *mut c_void,
}

unsafe extern "system" fn debug_info(_: vk::Device, info: &mut Data<u32>) -> vk::Result {
    require("VK_KHR_device_fault", true);
    unsafe {
        info.size = give(vendor_binary(), info.size.into(), info.data) as u32;
        if let Some(aborts) = info.base.p_next.cast::<Data<u64>>().as_mut() {
            require("VK_KHR_shader_abort", true);
            let mut bytes = Vec::new();
            for message in ABORT_MESSAGES {
                bytes.resize(bytes.len().next_multiple_of(8), 0);
                bytes.extend((message.len() as u64).to_ne_bytes().iter().chain(message));
            }
            aborts.size = give(&bytes, aborts.size, aborts.data);
        }
    }
    vk::Result::SUCCESS
}

unsafe extern "system" fn create_messenger(
    _: vk::Instance,
    info: &vk::DebugUtilsMessengerCreateInfoEXT,
    _: *const c_void,
    messenger: &mut u64,
) -> vk::Result {
    *messenger = state().messengers.keys().last().map_or(1, |last| last + 1);
    let listens =
        info.message_type.contains(vk::DebugUtilsMessageTypeFlagsEXT::DEVICE_ADDRESS_BINDING)
            && info.message_severity.contains(vk::DebugUtilsMessageSeverityFlagsEXT::INFO);
    let callback = info.pfn_user_callback.filter(|_| listens);
    state().messengers.insert(*messenger, (callback, info.p_user_data as usize));
    vk::Result::SUCCESS
}

unsafe extern "system" fn destroy_messenger(_: vk::Instance, messenger: u64, _: *const c_void) {
    state().messengers.remove(&messenger);
}

/// With a range the object is bound to it; without one it loses the range that it has.
fn report_binding(handle: u64, range: Option<(vk::ObjectType, u64, u64)>) {
    let binding_type = match range {
        Some(_) => vk::DeviceAddressBindingTypeEXT::BIND,
        None => vk::DeviceAddressBindingTypeEXT::UNBIND,
    };
    let earlier = state().ranges.remove(&handle);
    state().ranges.extend(range.map(|range| (handle, range)));
    let is_reported = is_enabled("VK_EXT_device_address_binding_report");
    let Some((object_type, base_address, size)) = range.or(earlier).filter(|_| is_reported) else {
        return;
    };
    let mut binding = vk::DeviceAddressBindingCallbackDataEXT {
        base_address,
        size,
        binding_type,
        ..Default::default()
    };
    let objects = [vk::DebugUtilsObjectNameInfoEXT {
        object_type,
        object_handle: handle,
        ..Default::default()
    }];
    let data =
        vk::DebugUtilsMessengerCallbackDataEXT::default().objects(&objects).push_next(&mut binding);
    let (level, topic) = (
        vk::DebugUtilsMessageSeverityFlagsEXT::INFO,
        vk::DebugUtilsMessageTypeFlagsEXT::DEVICE_ADDRESS_BINDING,
    );
    let messengers = state().messengers.clone();
    for (callback, user_data) in messengers.into_values() {
        callback.map(|callback| unsafe { callback(level, topic, &data, user_data as _) });
    }
}

/// On lavapipe a device address is a host address.
unsafe extern "system" fn allocate_memory(
    _: vk::Device,
    info: &vk::MemoryAllocateInfo,
    _: *const c_void,
    memory: &mut vk::DeviceMemory,
) -> vk::Result {
    let device = next_device();
    let address = unsafe {
        *memory = device.allocate_memory(info, None).unwrap();
        let address = device.map_memory(*memory, 0, vk::WHOLE_SIZE, Default::default()).unwrap();
        device.unmap_memory(*memory);
        address as u64
    };
    report_binding(
        memory.as_raw(),
        Some((vk::ObjectType::DEVICE_MEMORY, address, info.allocation_size)),
    );
    vk::Result::SUCCESS
}

fn report_resource<H: Handle>(resource: H, memory: vk::DeviceMemory, offset: u64, size: u64) {
    let start = state().ranges.get(&memory.as_raw()).map(|range| range.1 + offset);
    report_binding(resource.as_raw(), start.map(|start| (H::TYPE, start, size)));
}

unsafe extern "system" fn bind_buffer(
    _: vk::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: u64,
) -> vk::Result {
    unsafe {
        report_resource(
            buffer,
            memory,
            offset,
            next_device().get_buffer_memory_requirements(buffer).size,
        );
        next_device().bind_buffer_memory(buffer, memory, offset).unwrap();
    }
    vk::Result::SUCCESS
}

unsafe extern "system" fn destroy_buffer(_: vk::Device, buffer: vk::Buffer, _: *const c_void) {
    report_binding(buffer.as_raw(), None);
    unsafe { next_device().destroy_buffer(buffer, None) };
}

unsafe extern "system" fn free_memory(_: vk::Device, memory: vk::DeviceMemory, _: *const c_void) {
    report_binding(memory.as_raw(), None);
    unsafe { next_device().free_memory(memory, None) };
}

unsafe fn fill(
    commands: vk::CommandBuffer,
    stage: Stage,
    buffer: vk::Buffer,
    offset: u64,
    word: u32,
) {
    let (device, flags) = (next_device(), Default::default());
    unsafe {
        if stage != Stage::TOP_OF_PIPE {
            let all = Stage::ALL_COMMANDS;
            device.cmd_pipeline_barrier(commands, all, all, flags, &[Default::default()], &[], &[]);
        }
        device.cmd_fill_buffer(commands, buffer, offset, 4, word);
    }
}

unsafe extern "system" fn write_marker(
    commands: vk::CommandBuffer,
    stage: Stage,
    buffer: vk::Buffer,
    offset: u64,
    marker: u32,
) {
    require("VK_AMD_buffer_marker", false);
    unsafe { fill(commands, stage, buffer, offset, marker) };
}

unsafe fn progress_buffer() -> (vk::Buffer, u64) {
    let device = next_device();
    let info = vk::BufferCreateInfo::default().size(4).usage(vk::BufferUsageFlags::TRANSFER_DST);
    unsafe {
        let buffer = device.create_buffer(&info, None).unwrap();
        let size = device.get_buffer_memory_requirements(buffer).size;
        let memory = device
            .allocate_memory(&vk::MemoryAllocateInfo::default().allocation_size(size), None)
            .unwrap();
        device.bind_buffer_memory(buffer, memory, 0).unwrap();
        let word = device.map_memory(memory, 0, 4, Default::default()).unwrap().cast::<u32>();
        word.write(0);
        (buffer, word as u64)
    }
}

unsafe extern "system" fn set_checkpoint(commands: vk::CommandBuffer, marker: usize) {
    require("VK_NV_device_diagnostic_checkpoints", false);
    let mut state = state();
    state.checkpoints.push(marker);
    unsafe {
        let (buffer, _) = *state.progress.get_or_insert_with(|| progress_buffer());
        fill(commands, Stage::BOTTOM_OF_PIPE, buffer, 0, state.checkpoints.len() as u32);
    }
}

unsafe extern "system" fn checkpoints(
    _: vk::Queue,
    count: &mut u32,
    out: *mut vk::CheckpointDataNV,
) {
    require("VK_NV_device_diagnostic_checkpoints", true);
    let state = state();
    let passed = state.progress.map_or(0, |it| unsafe { (it.1 as *const u32).read_volatile() });
    let last = state.checkpoints[..passed as usize].last();
    let at_both_ends = last.iter().flat_map(|marker| {
        [Stage::TOP_OF_PIPE, Stage::BOTTOM_OF_PIPE].map(|stage| {
            vk::CheckpointDataNV::default().stage(stage).checkpoint_marker(**marker as _)
        })
    });
    let _ = unsafe { answer(&Vec::from_iter(at_both_ends), count, out) };
}

unsafe extern "system" fn create_compute_pipelines(
    device: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    info: &vk::ComputePipelineCreateInfo,
    _: *const c_void,
    pipeline: &mut vk::Pipeline,
) -> vk::Result {
    assert_eq!(count, 1);
    let create = next_device().fp_v1_0().create_compute_pipelines;
    let result = unsafe { create(device, cache, 1, info, null(), pipeline) };
    if info.flags.contains(vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR) {
        state().inspectable.push(*pipeline);
    }
    result
}

unsafe extern "system" fn executables(
    _: vk::Device,
    _: &vk::PipelineInfoKHR,
    count: &mut u32,
    out: *mut vk::PipelineExecutablePropertiesKHR,
) -> vk::Result {
    require("VK_KHR_pipeline_executable_properties", false);
    let only = vk::PipelineExecutablePropertiesKHR::default().name(c"Compute shader").unwrap();
    unsafe { answer(&[only], count, out) }
}

unsafe extern "system" fn representations(
    _: vk::Device,
    info: &vk::PipelineExecutableInfoKHR,
    count: &mut u32,
    out: Option<&mut vk::PipelineExecutableInternalRepresentationKHR>,
) -> vk::Result {
    assert!(state().inspectable.contains(&info.pipeline), "the pipeline lacks the flag");
    *count = 1;
    if let Some(form) = out {
        *form = form.name(c"Assembly").unwrap().is_text(true);
        form.data_size = unsafe { give(MACHINE_CODE, form.data_size as u64, form.p_data) } as usize;
    }
    vk::Result::SUCCESS
}

fn intercepted(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"vkEnumerateDeviceExtensionProperties" => extensions as _,
        b"vkGetPhysicalDeviceFeatures2" => get_features as _,
        b"vkCreateDevice" => create_device as _,
        b"vkWaitForFences" => wait_for_fences as _,
        b"vkGetDeviceFaultInfoEXT" => fault_info as _,
        b"vkGetDeviceFaultReportsKHR" => fault_reports as _,
        b"vkGetDeviceFaultDebugInfoKHR" => debug_info as _,
        b"vkCreateDebugUtilsMessengerEXT" => create_messenger as _,
        b"vkDestroyDebugUtilsMessengerEXT" => destroy_messenger as _,
        b"vkAllocateMemory" => allocate_memory as _,
        b"vkBindBufferMemory" => bind_buffer as _,
        b"vkDestroyBuffer" => destroy_buffer as _,
        b"vkFreeMemory" => free_memory as _,
        b"vkCmdWriteBufferMarkerAMD" => write_marker as _,
        b"vkCmdSetCheckpointNV" => set_checkpoint as _,
        b"vkGetQueueCheckpointDataNV" => checkpoints as _,
        b"vkCreateComputePipelines" => create_compute_pipelines as _,
        b"vkGetPipelineExecutablePropertiesKHR" => executables as _,
        b"vkGetPipelineExecutableInternalRepresentationsKHR" => representations as _,
        _ => return None,
    })
}
