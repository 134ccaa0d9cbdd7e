//! Every call into the operating system that `std` does not cover. It uses nothing else of ours.
//!
//! The lists below are the interface: each system provides all of them.
//!
//! | Module | Serves |
//! |---|---|
//! | `unix` | what POSIX covers |
//! | `linux` | the kernel's page tracking and ELF modules |

mod linux;
mod unix;

use linux as system;
use unix as family;

// Files
pub use family::{cache_folder, data_folder};
pub use family::{check_size_limit, create_private_folder, lock, private_file, write_all_at};
pub use system::reserve;
// Memory
pub use family::{Pages, page_size, watchable_pages};
pub use system::{Watcher, is_readable, prefault, zeroed_pages};
// Threads and this process
pub use family::exit_at_once;
pub use family::{ThreadExit, await_sync_file, forks, spawn_quietly, watch_process};
// The keyboard
pub use system::Keyboard;
// Call stacks
pub use system::{place_of, stack_bounds, step_out_of, unload_count};
// Other processes
#[cfg(feature = "tools")]
pub use family::child::{is_running, run_to_end};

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
    pub module: std::path::PathBuf,
    pub build_id: Option<String>,
    pub offset: u64,
}
