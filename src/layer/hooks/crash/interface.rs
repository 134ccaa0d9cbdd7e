//! The table of functions that `include/vkwitness.h` gets from `vkGetDeviceProcAddr`.

use super::Watched;
use crate::crash::dump::Blob;
use crate::layer::route::{self, Route};
use crate::layer::session::contain;
use ash::vk::{self as c, Handle};
use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

/// `VkwitnessErrorCode`. 0 is none.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum ErrorCode {
    DeviceLost = 1,
    Hang,
    PageFault,
    ShaderAbort,
    Timeout,
}

type Begin = unsafe extern "system" fn(ErrorCode, usize);
type End = unsafe extern "system" fn(ErrorCode, *const c_char, usize);

#[derive(Clone, Copy, Default)]
pub struct Callbacks {
    begin: Option<Begin>,
    end: Option<End>,
    user_data: usize,
}

impl Callbacks {
    /// Says whether there was one to call.
    pub fn begin(self, code: ErrorCode) -> bool {
        // SAFETY: the application keeps its callbacks valid while they are set.
        self.begin.map(|begin| unsafe { begin(code, self.user_data) }).is_some()
    }

    pub fn end(self, code: ErrorCode, path: Option<&Path>) {
        let path = path.and_then(|path| CString::new(path.as_os_str().as_encoded_bytes()).ok());
        let path = path.as_deref().map_or(std::ptr::null(), CStr::as_ptr);
        // SAFETY: as above.
        self.end.inspect(|end| unsafe { end(code, path, self.user_data) });
    }
}

/// `VkwitnessCrashSupport`
#[repr(C)]
#[derive(Default)]
struct Support {
    tier: u32,
    features: u32,
}

/// `VkwitnessCrashFunctions`. Later releases may only add to its end.
#[repr(C)]
struct Functions {
    size: usize,
    get_support: unsafe extern "system" fn(c::Device, *mut Support),
    set_callbacks: unsafe extern "system" fn(c::Device, Option<Begin>, Option<End>, usize),
    set_blob: unsafe extern "system" fn(
        c::Device,
        *const c_char,
        *const c_char,
        *const u8,
        usize,
    ) -> c::Result,
    keep_dumps: unsafe extern "system" fn(c::Device, c::Bool32),
    get_error_code: unsafe extern "system" fn(c::Device) -> u32,
}

/// What `vkGetDeviceProcAddr` returns for `vkwitnessGetCrashFunctions`: null with dumps off.
pub fn function(route: &Route) -> *const () {
    static FUNCTIONS: Functions = Functions {
        size: size_of::<Functions>(),
        get_support,
        set_callbacks,
        set_blob,
        keep_dumps,
        get_error_code,
    };
    extern "system" fn get() -> *const Functions {
        &FUNCTIONS
    }
    Watched::of(route).map_or(std::ptr::null(), |_| get as *const ())
}

unsafe fn with<T>(device: c::Device, work: impl FnOnce(Watched) -> T) -> Option<T> {
    // SAFETY: a device that is not null is dispatchable.
    let key = (!device.is_null()).then(|| unsafe { route::key_of(device.as_raw()) })?;
    contain(|| Watched::of(&*route::find(key)?).map(work))?
}

unsafe extern "system" fn get_support(device: c::Device, support: *mut Support) {
    let describe = |device: Watched| {
        let means = device.watch.means;
        let bits = [
            means.marks.is_some(),
            means.fault_reports,
            means.binding_reports,
            means.driver_code,
            means.watchdog,
        ];
        let features = (0..).zip(bits).map(|(bit, has)| u32::from(has) << bit).sum();
        Support { tier: device.session.settings.crash_dump as u32, features }
    };
    // SAFETY: the header passes the application's device, and room for the answer.
    unsafe { support.write(with(device, describe).unwrap_or_default()) };
}

unsafe extern "system" fn set_callbacks(
    device: c::Device,
    begin: Option<Begin>,
    end: Option<End>,
    user_data: usize,
) {
    // SAFETY: as above.
    unsafe {
        with(device, |it| *it.watch.reports.callbacks.lock() = Callbacks { begin, end, user_data })
    };
}

unsafe extern "system" fn set_blob(
    device: c::Device,
    name: *const c_char,
    metadata: *const c_char,
    data: *const u8,
    size: usize,
) -> c::Result {
    if size > Blob::TOTAL_LIMIT {
        return c::Result::ERROR_OUT_OF_HOST_MEMORY;
    }
    // SAFETY: as above; the texts are null or strings, and `data` is null or has `size` bytes.
    let has_room = unsafe {
        with(device, |device| {
            let data = crate::codec::encode::c_array(data, size as u32).to_vec();
            let (name, metadata) = (super::setup::text(name), super::setup::text(metadata));
            device.journal.set_blob(
                device.route.scope,
                device.frame(),
                Blob { name, metadata, data },
            )
        })
    };
    match has_room {
        Some(true) => c::Result::SUCCESS,
        Some(false) => c::Result::ERROR_OUT_OF_HOST_MEMORY,
        None => c::Result::ERROR_FEATURE_NOT_PRESENT,
    }
}

unsafe extern "system" fn keep_dumps(device: c::Device, keep: c::Bool32) {
    // SAFETY: as above.
    unsafe { with(device, |it| it.watch.reports.discards.store(keep == c::FALSE, Relaxed)) };
}

unsafe extern "system" fn get_error_code(device: c::Device) -> u32 {
    // SAFETY: as above.
    unsafe { with(device, |it| it.watch.reports.error_code.load(Relaxed)) }.unwrap_or(0)
}
