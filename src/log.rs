//! The layer's messages, on the application's stderr.

use crate::finding::text::Escaped;
use std::io::Write;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
    /// Nothing is logged at this level, so it means silence.
    Fatal,
}

static THRESHOLD: AtomicU8 = AtomicU8::new(Level::Info as u8);

pub fn set_threshold(level: Level) {
    THRESHOLD.store(level as u8, Relaxed);
}

/// Writes text as it is, in one piece so that threads do not interleave.
pub fn raw(level: Level, text: &str) {
    if level as u8 >= THRESHOLD.load(Relaxed) {
        // A closed stderr is no reason to disturb the application.
        let _ = std::io::stderr().write_all(text.as_bytes());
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
