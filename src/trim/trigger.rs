//! The two ways to start and stop a capture from outside: a key, and a file.

use crate::log::log;
use crate::platform::{self, Key, Keyboard};
use crate::settings::Settings;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// Shorter than a key is held down.
const KEY_PERIOD: Duration = Duration::from_millis(15);

pub struct Trigger {
    file: Option<PathBuf>,
    pressed: Arc<AtomicBool>,
}

impl Trigger {
    pub fn new(settings: &Settings) -> Self {
        let pressed = Arc::default();
        if let Some(key) = settings.capture_trigger {
            let flag = Arc::downgrade(&pressed);
            let _ = platform::spawn_quietly("vkwitness-key", move || watch(key, &flag));
        }
        // The application may change its working directory.
        let file = settings
            .capture_trigger_file
            .as_ref()
            .and_then(|it| std::path::absolute(crate::platform::output_folder().join(it)).ok());
        Self { file, pressed }
    }

    /// Whether it was pulled since this was last asked.
    pub fn take(&self) -> bool {
        // A file that holds anything is not a signal, and is not ours to remove.
        let is_signal =
            |path: &&PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
        self.pressed.swap(false, Relaxed)
            || self
                .file
                .as_ref()
                .filter(is_signal)
                .is_some_and(|it| std::fs::remove_file(it).is_ok())
    }
}

fn watch(key: Key, pressed: &Weak<AtomicBool>) {
    let keyboard = match Keyboard::watching(key) {
        Ok(keyboard) => keyboard,
        Err(why) => {
            return log!(
                Warning,
                "cannot watch the key of capture_trigger: {why}; use capture_trigger_file"
            );
        }
    };
    let mut was_down = false;
    while let Some((pressed, is_down)) = pressed.upgrade().zip(keyboard.is_down()) {
        pressed.fetch_or(is_down && !was_down, Relaxed);
        was_down = is_down;
        std::thread::sleep(KEY_PERIOD);
    }
}
