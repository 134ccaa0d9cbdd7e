//! The layer's settings: one table of keys, and where their values come from.

pub mod describe;
mod sources;
mod table;
mod value;

pub use sources::{Assignment, property_for, variable_for};
pub use table::{GROUPS, PRESETS, Settings};
pub use value::{Boundary, CrashTier, Kind, MemoryTracking, OnFinding};

pub struct Group {
    pub label: &'static str,
    pub description: &'static str,
    pub settings: &'static [Setting],
}

pub struct Setting {
    pub key: &'static str,
    pub label: &'static str,
    pub description: &'static str,
    pub default: &'static str,
    pub kind: Kind,
    pub marks: &'static [Mark],
    apply: fn(&mut Settings, &str) -> Result<(), String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// GFXReconstruct has it too, so its `GFXRECON_` variable works.
    Gfxrecon,
    /// vkconfig hides it until asked.
    Advanced,
}

/// A choice in vkconfig that sets several settings at once.
pub struct Preset {
    pub label: &'static str,
    pub description: &'static str,
    /// The keys and values that differ from the defaults.
    pub values: &'static [(&'static str, &'static str)],
}

pub fn all() -> impl Iterator<Item = &'static Setting> {
    GROUPS.iter().flat_map(|group| group.settings)
}

impl Settings {
    /// Otherwise the layer is there for crash dumps alone, if at all.
    pub fn is_recording(&self) -> bool {
        self.capture || self.audit
    }

    /// An empty value leaves the setting as it is.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let (key, value) = (key.trim(), value.trim());
        let Some(setting) = all().find(|setting| setting.key.eq_ignore_ascii_case(key)) else {
            let keys: Vec<_> = all().map(|setting| setting.key).collect();
            return Err(format!("unknown setting '{key}'; the settings are {}", keys.join(", ")));
        };
        if value.is_empty() {
            return Ok(());
        }
        (setting.apply)(self, value)
            .map_err(|why| format!("bad value '{value}' for {}: {why}", setting.key))
    }

    /// The settings of this process, and what was wrong with any that are left out. The environment
    /// beats system properties, then the settings file, then the application's `chained` values.
    pub fn load(chained: Vec<Assignment>) -> (Self, Vec<String>) {
        let (mut settings, mut problems) = (Self::default(), Vec::new());
        for Assignment { origin, key, value } in
            [chained, sources::file(), sources::properties(), sources::environment()].concat()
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
    use crate::format::Codec;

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
    fn every_preset_holds_valid_settings() {
        for (key, value) in PRESETS.iter().flat_map(|preset| preset.values) {
            assert_eq!(Settings::default().set(key, value), Ok(()));
        }
    }
}
