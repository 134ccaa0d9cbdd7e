//! A program that has a name on disk, a working directory and stderr.

use super::{Level, family};
use std::io::Write;
use std::path::PathBuf;

#[cfg(unix)]
pub use super::x11::Keyboard;
#[cfg(windows)]
pub use family::Keyboard;
pub use family::settings_files;

/// Writes text in one piece, so that threads do not interleave.
pub fn log(_: Level, text: &str) {
    // A closed stderr is no reason to disturb the application.
    let _ = std::io::stderr().write_all(text.as_bytes());
    #[cfg(windows)]
    family::tell_debugger(text);
}

/// Its last part names the application.
pub fn program() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "program".into())
}

/// What a relative path for our files counts from; here, the working directory.
pub fn output_folder() -> PathBuf {
    PathBuf::new()
}

/// A system property, which only Android has.
pub fn property(_name: &str) -> Option<String> {
    None
}
