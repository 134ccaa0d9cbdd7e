//! What Linux, Android and macOS have in common.

#[cfg(feature = "tools")]
pub mod child;
#[cfg(feature = "tools")]
pub mod discovery;
mod files;
mod process;

pub use files::*;
pub use process::*;
pub use rustix::param::page_size;

pub type Pages = memmap2::MmapRaw;

/// Zeroed pages that a `Watcher` can report on.
pub fn watchable_pages(size: usize) -> Option<Pages> {
    super::zeroed_pages(size).map(Pages::from)
}
