//! The driver's own account of a fault, through VK_KHR_device_fault or VK_EXT_device_fault.
//!
//! ash predates the KHR extension, so its structs are declared here.

use super::Watched;
use crate::codec::encode::c_array;
use crate::crash::dump::{Bytes, Fault, FaultAddress, VendorFault};
use crate::layer::arguments::Invocation;
use crate::layer::session::contain;
use crate::schema::vk;
use ash::vk as c;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

/// Bounds what a confused driver can make us allocate.
const COUNT_LIMIT: u32 = 4096;
const BINARY_LIMIT: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Khr,
    Ext,
}

impl Source {
    pub fn extension(self) -> &'static CStr {
        match self {
            Self::Khr => c"VK_KHR_device_fault",
            Self::Ext => ash::ext::device_fault::NAME,
        }
    }

    pub fn features(self) -> u32 {
        match self {
            Self::Khr => vk::STRUCTURE_TYPE_PHYSICAL_DEVICE_FAULT_FEATURES_KHR,
            Self::Ext => vk::STRUCTURE_TYPE_PHYSICAL_DEVICE_FAULT_FEATURES_EXT,
        }
    }
}

/// `VkDeviceFaultInfoKHR`
#[repr(C)]
#[derive(Clone, Copy)]
struct Report {
    s_type: u32,
    next: usize,
    flags: u32,
    group: u64,
    description: [c_char; c::MAX_DESCRIPTION_SIZE],
    memory: c::DeviceFaultAddressInfoEXT,
    instruction: c::DeviceFaultAddressInfoEXT,
    vendor: c::DeviceFaultVendorInfoEXT,
}

/// `VkDeviceFaultDebugInfoKHR` with a 32-bit size, `VkDeviceFaultShaderAbortMessageInfoKHR` with a
/// 64-bit one.
#[repr(C)]
struct SizedData<Size> {
    s_type: u32,
    next: *mut c_void,
    size: Size,
    data: *mut u8,
}

type GetReports = unsafe extern "system" fn(c::Device, u64, *mut u32, *mut Report) -> c::Result;
type GetDebugInfo = unsafe extern "system" fn(c::Device, *mut SizedData<u32>) -> c::Result;

pub struct Faults {
    source: Option<Source>,
    /// The driver yields each report once, so those that we took wait here for the application.
    taken: Mutex<VecDeque<Report>>,
}

impl Faults {
    pub fn new(source: Option<Source>) -> Self {
        Self { source, taken: Mutex::default() }
    }
}

/// What the driver offers once the device is lost.
#[derive(Default)]
pub struct Remains {
    pub vendor_binary: Vec<u8>,
    pub abort_messages: Vec<Bytes>,
}

/// A driver need not have ended it with a NUL.
pub fn fixed_text(characters: &[c_char]) -> String {
    let bytes = characters.iter().map(|it| *it as u8).take_while(|byte| *byte != 0);
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into()
}

fn address(info: &c::DeviceFaultAddressInfoEXT) -> FaultAddress {
    let kind = info.address_type.as_raw() as u32;
    FaultAddress { kind, address: info.reported_address, precision: info.address_precision }
}

fn vendor(info: &c::DeviceFaultVendorInfoEXT) -> VendorFault {
    let description = fixed_text(&info.description);
    VendorFault { description, code: info.vendor_fault_code, data: info.vendor_fault_data }
}

fn keep(device: Watched, report: &Report) {
    let has = |flag: u32| report.flags & flag != 0;
    let addresses = [
        has(vk::DEVICE_FAULT_FLAG_MEMORY_ADDRESS_KHR).then(|| address(&report.memory)),
        has(vk::DEVICE_FAULT_FLAG_INSTRUCTION_ADDRESS_KHR).then(|| address(&report.instruction)),
    ];
    let fault = Fault {
        description: fixed_text(&report.description),
        flags: report.flags,
        addresses: addresses.into_iter().flatten().collect(),
        vendor: Vec::from_iter(
            has(vk::DEVICE_FAULT_FLAG_VENDOR_KHR).then(|| vendor(&report.vendor)),
        ),
    };
    device.journal.report_fault(device.route.scope, device.frame(), fault);
}

/// Puts the driver's reports into the journal. Most may be asked for only once the device is lost.
pub unsafe fn gather(device: Watched, is_lost: bool) -> Option<Remains> {
    // SAFETY: the device has the source's extension.
    unsafe {
        match device.watch.faults.source? {
            Source::Khr => {
                take_reports(device);
                is_lost.then(|| debug_info(device))?
            }
            Source::Ext => is_lost.then(|| fault_info(device))?,
        }
    }
}

unsafe fn take_reports(device: Watched) -> Option<()> {
    let (mut taken, mut count) = (device.watch.faults.taken.lock(), 0);
    // SAFETY: all zeros is a report, and the list is as long as the count that goes with it.
    unsafe {
        let get: GetReports = device.route.function("vkGetDeviceFaultReportsKHR")?;
        get(device.route.device_handle(), 0, &mut count, null_mut()).result().ok()?;
        count = count.min(COUNT_LIMIT);
        let empty =
            Report { s_type: vk::STRUCTURE_TYPE_DEVICE_FAULT_INFO_KHR, ..std::mem::zeroed() };
        let mut reports = vec![empty; count as usize];
        let result = get(device.route.device_handle(), 0, &mut count, reports.as_mut_ptr());
        reports.truncate(if result.as_raw() < 0 { 0 } else { count as usize });
        reports.iter().for_each(|report| keep(device, report));
        taken.extend(reports);
    }
    Some(())
}

/// Takes the place of the application's `vkGetDeviceFaultReportsKHR`.
pub unsafe fn serve_reports(
    device: Watched,
    call: Invocation,
    down: impl Fn(&[u64]) -> u64,
) -> u64 {
    let (count, reports) = (call.pointer::<u32>(2), call.pointer::<Report>(3));
    let mut taken = device.watch.faults.taken.lock();
    // SAFETY: the module's contract.
    unsafe {
        if taken.is_empty() {
            drop(taken);
            let result = down(call.slots);
            if matches!(result as i32, vk::SUCCESS | vk::INCOMPLETE) {
                contain(|| c_array(reports, *count).iter().for_each(|report| keep(device, report)));
            }
            return result;
        }
        if reports.is_null() {
            *count = taken.len() as u32;
            return 0;
        }
        *count = (*count).min(taken.len() as u32);
        for (at, report) in taken.drain(..*count as usize).enumerate() {
            *reports.add(at) = Report { next: (*reports.add(at)).next, ..report };
        }
    }
    if taken.is_empty() { 0 } else { vk::INCOMPLETE as u64 }
}

unsafe fn debug_info(device: Watched) -> Option<Remains> {
    let s_type = vk::STRUCTURE_TYPE_DEVICE_FAULT_SHADER_ABORT_MESSAGE_INFO_KHR;
    let mut aborts = SizedData { s_type, next: null_mut(), size: 0u64, data: null_mut() };
    let aborts = &raw mut aborts;
    let next = if device.watch.means.shader_abort { aborts.cast() } else { null_mut() };
    let s_type = vk::STRUCTURE_TYPE_DEVICE_FAULT_DEBUG_INFO_KHR;
    let mut info = SizedData { s_type, next, size: 0u32, data: null_mut() };
    // SAFETY: the device is lost, and each buffer has the size that goes with it.
    unsafe {
        let get: GetDebugInfo = device.route.function("vkGetDeviceFaultDebugInfoKHR")?;
        get(device.route.device_handle(), &mut info).result().ok()?;
        (info.size, (*aborts).size) =
            (info.size.min(BINARY_LIMIT as u32), (*aborts).size.min(BINARY_LIMIT));
        let (mut vendor_binary, mut messages) =
            (vec![0; info.size as usize], vec![0; (*aborts).size as usize]);
        (info.data, (*aborts).data) = (pointer_to(&mut vendor_binary), pointer_to(&mut messages));
        (get(device.route.device_handle(), &mut info).as_raw() >= 0).then_some(())?;
        vendor_binary.truncate(info.size as usize);
        messages.truncate((*aborts).size as usize);
        Some(Remains { vendor_binary, abort_messages: split_messages(&messages) })
    }
}

/// Null for an empty list.
fn pointer_to<T>(list: &mut [T]) -> *mut T {
    if list.is_empty() { null_mut() } else { list.as_mut_ptr() }
}

/// Each is a 64-bit size and that many bytes, and starts at a multiple of 8.
fn split_messages(mut data: &[u8]) -> Vec<Bytes> {
    let mut messages = Vec::new();
    while let Some((size, rest)) = data.split_first_chunk()
        && let Some(message) = rest.get(..u64::from_ne_bytes(*size) as usize)
    {
        messages.push(Bytes(message.into()));
        data = rest.get(message.len().next_multiple_of(8)..).unwrap_or_default();
    }
    messages
}

unsafe fn fault_info(device: Watched) -> Option<Remains> {
    let mut counts = c::DeviceFaultCountsEXT::default();
    // SAFETY: the device is lost, and each list is as long as the count that goes with it.
    unsafe {
        let get: c::PFN_vkGetDeviceFaultInfoEXT =
            device.route.function("vkGetDeviceFaultInfoEXT")?;
        get(device.route.device_handle(), &mut counts, null_mut()).result().ok()?;
        counts.address_info_count = counts.address_info_count.min(COUNT_LIMIT);
        counts.vendor_info_count = counts.vendor_info_count.min(COUNT_LIMIT);
        counts.vendor_binary_size = counts.vendor_binary_size.min(BINARY_LIMIT);
        let mut addresses = vec![Default::default(); counts.address_info_count as usize];
        let mut vendors = vec![Default::default(); counts.vendor_info_count as usize];
        let mut vendor_binary = vec![0u8; counts.vendor_binary_size as usize];
        let mut info = c::DeviceFaultInfoEXT {
            p_address_infos: pointer_to(&mut addresses),
            p_vendor_infos: pointer_to(&mut vendors),
            p_vendor_binary_data: pointer_to(&mut vendor_binary).cast(),
            ..Default::default()
        };
        (get(device.route.device_handle(), &mut counts, &mut info).as_raw() >= 0).then_some(())?;
        let fault = Fault {
            description: fixed_text(&info.description),
            flags: 0,
            addresses: addresses
                .iter()
                .take(counts.address_info_count as usize)
                .map(address)
                .collect(),
            vendor: vendors.iter().take(counts.vendor_info_count as usize).map(vendor).collect(),
        };
        device.journal.report_fault(device.route.scope, device.frame(), fault);
        vendor_binary.truncate(counts.vendor_binary_size as usize);
        Some(Remains { vendor_binary, abort_messages: Vec::new() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::struct_by_name;

    #[test]
    fn our_structs_are_laid_out_as_the_registry_says() {
        let last = |name| {
            let definition = struct_by_name(name).unwrap().get();
            (definition.size as usize, definition.fields.last().unwrap().offset as usize)
        };
        use std::mem::offset_of;
        assert_eq!(last("VkDeviceFaultInfoKHR"), (size_of::<Report>(), offset_of!(Report, vendor)));
        assert_eq!(
            last("VkDeviceFaultDebugInfoKHR"),
            (size_of::<SizedData<u32>>(), offset_of!(SizedData<u32>, data))
        );
    }
}
