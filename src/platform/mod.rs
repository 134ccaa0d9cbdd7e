//! Every call into the operating system that `std` does not cover. It uses nothing else of ours.
//!
//! The lists below are the interface. Each name comes from one of three modules:
//!
//! | | `family` | `kernel` | `host` |
//! |---|---|---|---|
//! | Linux | `unix` | `linux` | `desktop` |
//! | Android | `unix` | `linux` | `android` |
//! | macOS | `unix` | `macos` | `desktop` |
//! | Windows | `windows` | `windows` | `desktop` |

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod family;
#[cfg_attr(target_os = "android", path = "android.rs")]
#[cfg_attr(not(target_os = "android"), path = "desktop.rs")]
mod host;
#[cfg(unix)]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "linux/mod.rs")]
mod kernel;
#[cfg(all(unix, not(target_os = "android")))]
mod x11;

#[cfg(windows)]
use family as kernel;
use std::path::PathBuf;

// Files
pub use family::data_folder;
pub use family::{check_size_limit, create_private_folder, lock, private_file, write_all_at};
pub use kernel::{can_pin_files_in, reserve};
// Memory
pub use family::page_size;
pub use kernel::{Pages, Watcher, is_readable, prefault, zeroed_pages};
// Threads and this process
pub use family::exit_at_once;
pub use family::{ThreadExit, forks, quietly, watch_process};
// Call stacks
pub use kernel::{place_of, stack_bounds, step_out_of, unload_count};
// The application's surroundings
#[cfg(target_os = "android")]
pub use host::HardwareBuffer;
pub use host::{Keyboard, log, output_folder, program, property, settings_files};
// The program's needs
#[cfg(feature = "tools")]
pub use family::child::{fatal_signal, is_running, run_to_end, shield_from_interrupts};
#[cfg(feature = "tools")]
pub use family::discovery;

/// Starts a thread that none of the application's signals can be delivered to.
pub fn spawn_quietly(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<std::thread::JoinHandle<()>> {
    quietly(|| std::thread::Builder::new().name(name.into()).spawn(work))
}

/// How important a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
    /// Nothing is logged at this level, so it means silence.
    Fatal,
}

/// Whom the layer is registered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    User,
    Everyone,
}

/// How to get from a frame to its caller's. Slots are given in bytes below the frame's upper end.
#[derive(Clone, Copy)]
pub struct Step {
    /// From the stack pointer, or else the frame pointer, to the upper end.
    pub size: u32,
    pub from_fp: bool,
    pub return_address: i32,
    /// 0 if the function leaves the frame pointer alone. Windows may save it above the upper end.
    pub saved_fp: i32,
    /// The deeper of the two slots.
    pub reach: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// F1 to F12.
    Function(u8),
    Tab,
    Control,
}

/// Where an address lies, in terms that outlive the process.
pub struct Place {
    pub module: PathBuf,
    pub build_id: Option<String>,
    pub offset: u64,
}

/// The build id of a PE image: what its CodeView record and its PDB have in common.
pub fn code_view_id(guid: &[u8; 16], age: u32) -> String {
    format!("{}{age:x}", hex::encode(guid))
}
