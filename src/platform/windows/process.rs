//! This process and its threads.

use super::modules;
use std::cell::RefCell;
use std::ffi::c_void;
use std::ops::Range;
use windows_sys::Win32::System::Diagnostics::Debug::{IsDebuggerPresent, OutputDebugStringW};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetCurrentThreadStackLimits, TerminateProcess,
};

/// A Windows process cannot fork.
#[inline]
pub fn forks() -> u32 {
    0
}

/// Keeps the library loaded, which the loader would not. The handler is never called: by the time
/// that a library hears of the exit, its other threads have been killed with their locks held.
pub fn watch_process(_at_exit: fn()) {
    modules::pin_own_module();
}

type Destroy = unsafe extern "C" fn(*mut c_void);

/// Calls a function when a thread ends. Fiber-local storage would do so when a fiber is deleted.
pub struct ThreadExit(Destroy);

struct Armed(Destroy, *mut c_void);

impl Drop for Armed {
    fn drop(&mut self) {
        // SAFETY: the promise of `arm`'s caller.
        unsafe { self.0(self.1) };
    }
}

impl ThreadExit {
    pub const fn new(destroy: Destroy) -> Self {
        Self(destroy)
    }

    /// # Safety
    /// The function may be called with `argument`, once, when the calling thread ends.
    pub unsafe fn arm(&self, argument: *mut c_void) {
        thread_local!(static ARMED: RefCell<Vec<Armed>> = const { RefCell::new(Vec::new()) });
        // A thread that is already past its destructors leaks the argument.
        let _ = ARMED.try_with(|armed| armed.borrow_mut().push(Armed(self.0, argument)));
    }
}

pub fn quietly<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

pub fn stack_bounds() -> Range<usize> {
    let mut bounds = 0..0;
    // SAFETY: it only writes the two numbers.
    unsafe { GetCurrentThreadStackLimits(&mut bounds.start, &mut bounds.end) };
    bounds
}

/// A windowed program has no stderr, but its debugger has an output pane.
pub fn tell_debugger(text: &str) {
    // SAFETY: the text ends with a zero.
    unsafe {
        if IsDebuggerPresent() != 0 {
            OutputDebugStringW(text.encode_utf16().chain([0]).collect::<Vec<_>>().as_ptr());
        }
    }
}

/// Ends the process with success, without running libraries' destructors.
pub fn exit_at_once() -> ! {
    // SAFETY: the handle stands for this process.
    unsafe { TerminateProcess(GetCurrentProcess(), 0) };
    std::process::exit(0)
}
