//! Windows 10 and later.

#[cfg(feature = "tools")]
pub mod child;
#[cfg(feature = "tools")]
pub mod discovery;
mod files;
mod keyboard;
mod memory;
mod modules;
mod process;

pub use files::*;
pub use keyboard::Keyboard;
pub use memory::*;
pub use modules::{place_of, step_out_of, unload_count};
pub use process::*;
