//! The layer's settings: one table of keys, and where their values come from.

mod sources;

pub use sources::{Assignment, variable_for};

use crate::format::Codec;
use crate::log::Level;
use std::path::PathBuf;

/// How host writes to mapped memory are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryTracking {
    /// Shadow pages, with the kernel's dirty tracking where it has that.
    Auto,
    /// Shadow pages, compared with a copy.
    Compare,
    /// The driver's own pointer, compared with a copy.
    Direct,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub capture: bool,
    pub audit: bool,
    pub capture_file: Option<PathBuf>,
    pub capture_file_timestamp: bool,
    pub capture_compression_type: Codec,
    pub capture_process_name: String,
    pub memory_tracking: MemoryTracking,
    pub hold_destroys: bool,
    pub log_level: Level,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            capture: true,
            audit: true,
            capture_file: None,
            capture_file_timestamp: true,
            capture_compression_type: Codec::Zstd,
            capture_process_name: String::new(),
            memory_tracking: MemoryTracking::Auto,
            hold_destroys: true,
            log_level: Level::Info,
        }
    }
}

pub struct Setting {
    pub key: &'static str,
    /// GFXReconstruct has it too, so its `GFXRECON_` variable works.
    pub shared_with_gfxrecon: bool,
    apply: fn(&mut Settings, &str) -> Result<(), String>,
}

/// The setting's value is `parse` of the text, and its field is named like its key.
macro_rules! setting {
    ($key:ident, $shared:literal, $parse:expr) => {
        Setting {
            key: stringify!($key),
            shared_with_gfxrecon: $shared,
            apply: |settings, text| $parse(text).map(|value| settings.$key = value),
        }
    };
}

pub static TABLE: &[Setting] = &[
    setting!(capture, false, boolean),
    setting!(audit, false, boolean),
    setting!(capture_file, true, |text: &str| Ok(Some(text.into()))),
    setting!(capture_file_timestamp, true, boolean),
    setting!(capture_compression_type, true, |text| {
        choice(
            text,
            &[
                ("zstd", Codec::Zstd),
                ("lz4", Codec::Lz4),
                ("zlib", Codec::Zlib),
                ("none", Codec::None),
            ],
        )
    }),
    setting!(capture_process_name, true, |text: &str| Ok(text.into())),
    setting!(memory_tracking, false, |text| {
        use MemoryTracking::*;
        choice(text, &[("auto", Auto), ("compare", Compare), ("direct", Direct)])
    }),
    setting!(hold_destroys, false, boolean),
    setting!(log_level, true, |text| {
        use Level::*;
        choice(
            text,
            &[
                ("debug", Debug),
                ("info", Info),
                ("warning", Warning),
                ("error", Error),
                ("fatal", Fatal),
            ],
        )
    }),
];

fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text));
    let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
    chosen.map(|choice| choice.1).ok_or_else(|| format!("it must be one of {}", names()))
}

fn boolean(text: &str) -> Result<bool, String> {
    choice(
        text,
        &[
            ("true", true),
            ("false", false),
            ("1", true),
            ("0", false),
            ("on", true),
            ("off", false),
        ],
    )
}

impl Settings {
    /// An empty value leaves the setting as it is.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let (key, value) = (key.trim(), value.trim());
        let Some(setting) = TABLE.iter().find(|setting| setting.key.eq_ignore_ascii_case(key))
        else {
            let keys: Vec<_> = TABLE.iter().map(|setting| setting.key).collect();
            return Err(format!("unknown setting '{key}'; the settings are {}", keys.join(", ")));
        };
        if value.is_empty() {
            return Ok(());
        }
        (setting.apply)(self, value)
            .map_err(|why| format!("bad value '{value}' for {}: {why}", setting.key))
    }

    /// The settings of this process, and what was wrong with any that are left out. The environment
    /// beats the settings file, which beats the application's `chained` values.
    pub fn load(chained: Vec<Assignment>) -> (Self, Vec<String>) {
        let (mut settings, mut problems) = (Self::default(), Vec::new());
        for Assignment { origin, key, value } in
            [chained, sources::file(), sources::environment()].concat()
        {
            problems.extend(
                settings.set(&key, &value).err().map(|problem| format!("{origin}: {problem}")),
            );
        }
        (settings, problems)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letter_case_and_spaces_do_not_matter() {
        let mut settings = Settings::default();
        settings.set("CAPTURE_COMPRESSION_TYPE ", " LZ4").unwrap();
        settings.set("audit", "False").unwrap();
        assert_eq!(
            settings,
            Settings { capture_compression_type: Codec::Lz4, audit: false, ..Settings::default() }
        );
    }

    #[test]
    fn mistakes_are_named_and_change_nothing() {
        let mut settings = Settings::default();
        assert!(
            settings.set("audit", "maybe").unwrap_err().starts_with("bad value 'maybe' for audit")
        );
        assert!(settings.set("adit", "1").unwrap_err().starts_with("unknown setting 'adit'"));
        assert_eq!(settings, Settings::default());
    }

    #[test]
    fn the_manual_lists_every_setting() {
        let manual = include_str!("../../docs/settings.md");
        for setting in TABLE {
            assert!(manual.contains(&format!("| `{}` |", setting.key)), "{}", setting.key);
        }
    }
}
