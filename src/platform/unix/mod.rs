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
