//! The layer's messages, on the application's stderr or in logcat.

use crate::finding::text::Escaped;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub use crate::platform::Level;

static THRESHOLD: AtomicU8 = AtomicU8::new(Level::Info as u8);

pub fn set_threshold(level: Level) {
    THRESHOLD.store(level as u8, Relaxed);
}

/// Writes text as it is, in one piece so that threads do not interleave.
pub fn raw(level: Level, text: &str) {
    if level as u8 >= THRESHOLD.load(Relaxed) {
        crate::platform::log(level, text);
    }
}

pub fn line(level: Level, message: std::fmt::Arguments) {
    let tag = match level {
        Level::Debug | Level::Info => "",
        Level::Warning => "warning: ",
        Level::Error | Level::Fatal => "error: ",
    };
    raw(level, &format!("vkwitness: {tag}{}\n", Escaped(&message.to_string())));
}

/// `log!(Warning, "...", arguments)`
macro_rules! log {
    ($level:ident, $($message:tt)*) => {
        $crate::log::line($crate::log::Level::$level, format_args!($($message)*))
    };
}

pub(crate) use log;
