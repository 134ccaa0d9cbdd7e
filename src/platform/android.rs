//! An Android app: it has no stderr, no environment of the user's and no useful working directory.

use super::{Key, Level};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::PathBuf;

#[link(name = "log")]
unsafe extern "C" {
    fn __android_log_write(priority: c_int, tag: *const c_char, text: *const c_char) -> c_int;
}

/// Logcat cuts an entry at about 4 KB, so each line is one.
pub fn log(level: Level, text: &str) {
    const ANDROID_LOG_DEBUG: c_int = 3;
    for line in text.lines().filter_map(|line| CString::new(line).ok()) {
        let priority = ANDROID_LOG_DEBUG + level as c_int;
        // SAFETY: both are strings.
        unsafe { __android_log_write(priority, c"vkwitness".as_ptr(), line.as_ptr()) };
    }
}

/// Every app runs the same executable, but has `PACKAGE` or `PACKAGE:PROCESS` as its command line.
pub fn program() -> PathBuf {
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    String::from_utf8_lossy(&line).split(['\0', ':']).next().unwrap_or_default().into()
}

/// The app's own data folder, which needs no permission. A shell program keeps its working directory.
pub fn output_folder() -> PathBuf {
    const IDS_PER_USER: u32 = 100_000;
    let (user, package) = (rustix::process::getuid().as_raw() / IDS_PER_USER, program());
    let folder = PathBuf::from(format!("/data/user/{user}")).join(package);
    if folder.is_dir() { folder } else { PathBuf::new() }
}

pub fn property(name: &str) -> Option<String> {
    let (name, mut value) = (CString::new(name).ok()?, [0u8; libc::PROP_VALUE_MAX as usize]);
    // SAFETY: the buffer has the size that the function asks for.
    unsafe { libc::__system_property_get(name.as_ptr(), value.as_mut_ptr().cast()) };
    let value = CStr::from_bytes_until_nul(&value).ok().filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into())
}

pub fn settings_files() -> Vec<PathBuf> {
    vec!["/data/local/debug/vulkan/vk_layer_settings.txt".into()]
}

/// Keys go to the app's window, where a layer cannot see them.
pub enum Keyboard {}

impl Keyboard {
    pub fn watching(_: Key) -> Result<Self, Box<dyn std::error::Error>> {
        Err("Android does not show keys to a layer".into())
    }

    pub fn is_down(&self) -> Option<bool> {
        match *self {}
    }
}

/// Before Android 13, the seccomp filter may kill an app that asks for one.
pub fn allows_userfaultfd() -> bool {
    property("ro.build.version.sdk").and_then(|level| level.parse().ok()) >= Some(33)
}

/// `AHardwareBuffer_Desc`
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct HardwareBuffer {
    pub width: u32,
    pub height: u32,
    pub layers: u32,
    pub format: u32,
    pub usage: u64,
    /// In pixels.
    pub stride: u32,
    reserved_word: u32,
    reserved: u64,
}

#[link(name = "nativewindow")]
unsafe extern "C" {
    fn AHardwareBuffer_describe(buffer: usize, description: *mut HardwareBuffer);
    fn AHardwareBuffer_lock(
        buffer: usize,
        usage: u64,
        fence: i32,
        rectangle: *const c_void,
        address: *mut *const u8,
    ) -> c_int;
    fn AHardwareBuffer_unlock(buffer: usize, fence: *mut i32) -> c_int;
}

impl HardwareBuffer {
    const CPU_READ: u64 = 0x0f;
    const CPU_WRITE: u64 = 0xf0;

    /// # Safety
    /// `buffer` is the address of a living `AHardwareBuffer`.
    pub unsafe fn describe(buffer: usize) -> Self {
        let mut description = Self::default();
        // SAFETY: the caller's promise.
        unsafe { AHardwareBuffer_describe(buffer, &mut description) };
        description
    }

    /// `None` for a format whose layout only the driver knows.
    fn size(&self) -> Option<usize> {
        let pixel = match self.format {
            0x21 => return Some(self.width as usize), // BLOB
            0x38 => 1,                                // R8
            0x04 | 0x39 => 2,                         // R5G6B5, R16
            0x03 => 3,                                // R8G8B8
            0x01 | 0x02 | 0x2b | 0x3a => 4,           // R8G8B8A8, R8G8B8X8, R10G10B10A2, R16G16
            0x16 => 8,                                // R16G16B16A16
            _ => return None,
        };
        // The last row need not be padded.
        let rows = self.height.checked_sub(1)? as usize;
        Some((rows * self.stride as usize + self.width as usize) * pixel)
    }

    /// The bytes of a buffer that the processor can read now, and write in a replay.
    ///
    /// # Safety
    /// `self` describes `buffer`, which is living.
    pub unsafe fn contents(&self, buffer: usize) -> Option<Vec<u8>> {
        let read = self.usage & Self::CPU_READ;
        let is_open = read != 0 && self.usage & Self::CPU_WRITE != 0 && self.layers == 1;
        let (size, mut address) = (self.size().filter(|_| is_open)?, std::ptr::null());
        // SAFETY: the caller's promise; while it is locked, that many bytes are at `address`.
        unsafe {
            (AHardwareBuffer_lock(buffer, read, -1, std::ptr::null(), &mut address) == 0).then(
                || {
                    let bytes = std::slice::from_raw_parts(address, size).to_vec();
                    AHardwareBuffer_unlock(buffer, std::ptr::null_mut());
                    bytes
                },
            )
        }
    }
}
