//! This process and its threads. The library is linked so that it is never unloaded, which keeps
//! every handler here valid.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);
static AT_EXIT: OnceLock<fn()> = OnceLock::new();

/// How many forks lie between the first [`watch_process`] and this process.
#[inline]
pub fn forks() -> u32 {
    FORKS.load(Relaxed)
}

/// Starts counting forks, and has `at_exit` run as late as possible. Only the first call counts.
pub fn watch_process(at_exit: fn()) {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    if AT_EXIT.set(at_exit).is_ok() {
        // SAFETY: the handler only counts.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// Libraries' destructors run after ordinary exit handlers, and may still call Vulkan. A handler
/// that is registered from among them, for no library, runs after them all.
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_term_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".fini_array"))]
static DESTRUCTOR: extern "C" fn() = {
    unsafe extern "C" {
        fn __cxa_atexit(handler: extern "C" fn(usize), argument: usize, library: usize) -> i32;
    }
    extern "C" fn last(_: usize) {
        AT_EXIT.get().inspect(|at_exit| at_exit());
    }
    extern "C" fn register() {
        // SAFETY: the handler stays loaded.
        if unsafe { __cxa_atexit(last, 0, 0) } != 0 {
            last(0);
        }
    }
    register
};

/// Calls a function when a thread ends, after the thread's other destructors.
pub struct ThreadExit {
    destroy: unsafe extern "C" fn(*mut c_void),
    key: OnceLock<Option<libc::pthread_key_t>>,
}

impl ThreadExit {
    pub const fn new(destroy: unsafe extern "C" fn(*mut c_void)) -> Self {
        Self { destroy, key: OnceLock::new() }
    }

    /// # Safety
    /// The function may be called with `argument`, once, when the calling thread ends.
    pub unsafe fn arm(&self, argument: *mut c_void) {
        let key = self.key.get_or_init(|| {
            let mut key = 0;
            // SAFETY: the destructor stays loaded.
            (unsafe { libc::pthread_key_create(&mut key, Some(self.destroy)) } == 0).then_some(key)
        });
        // SAFETY: the key exists.
        key.map(|key| unsafe { libc::pthread_setspecific(key, argument) });
    }
}

/// Threads that `spawn` starts can get none of the application's signals.
pub fn quietly<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are initialised before use, and the caller's mask is put back.
    unsafe {
        let (mut all, mut previous) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        spawned
    }
}

/// Ends the process with success. Exit handlers would tear down what its other threads still use.
pub fn exit_at_once() -> ! {
    // SAFETY: a null stream stands for all of them.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(0)
    }
}
