//! Reads assignments from the environment, system properties and `vk_layer_settings.txt`.

use super::{Mark, all};
use crate::finding::input::decode_text;
use crate::platform;
use std::env;
use std::path::PathBuf;

const PREFIX: &str = "VKWITNESS_";
/// Variables with our prefix that are not settings.
const RESERVED: [&str; 3] = ["DISABLE", "RUN_", "TEST_"];
const FILE_NAME: &str = "vk_layer_settings.txt";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// Where it was made, for messages.
    pub origin: String,
    pub key: String,
    pub value: String,
}

/// The environment variable that sets `key` ahead of everything else.
pub fn variable_for(key: &str) -> String {
    format!("{PREFIX}{}", key.trim().to_uppercase())
}

/// In rising precedence.
pub(super) fn environment() -> Vec<Assignment> {
    let variables: Vec<(String, String)> = env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
        .collect();
    let is_shared = |key: &str| {
        all().any(|it| it.marks.contains(&Mark::Gfxrecon) && it.key.eq_ignore_ascii_case(key))
    };
    let mut assignments = Vec::new();
    for prefix in ["GFXRECON_", "VK_VKWITNESS_CAPTURE_", PREFIX] {
        for (name, value) in &variables {
            let is_ours = |key: &&str| match prefix {
                "GFXRECON_" => is_shared(key),
                _ => !RESERVED.iter().any(|reserved| key.starts_with(reserved)),
            };
            if let Some(key) = name.strip_prefix(prefix).filter(is_ours) {
                assignments.push(Assignment {
                    origin: name.clone(),
                    key: key.to_lowercase(),
                    value: value.clone(),
                });
            }
        }
    }
    assignments
}

/// The Android system property that sets `key`.
pub fn property_for(key: &str) -> String {
    format!("debug.vkwitness.{}", key.trim().to_lowercase())
}

/// In rising precedence.
pub(super) fn properties() -> Vec<Assignment> {
    let assignments = all().flat_map(|setting| {
        let key = setting.key;
        let shared =
            setting.marks.contains(&Mark::Gfxrecon).then(|| format!("debug.gfxrecon.{key}"));
        shared.into_iter().chain([property_for(key)]).filter_map(|origin| {
            Some(Assignment { value: platform::property(&origin)?, origin, key: key.into() })
        })
    });
    assignments.collect()
}

/// From the first settings file that exists, in the order of Khronos's settings library.
pub(super) fn file() -> Vec<Assignment> {
    let named = env::var_os("VK_LAYER_SETTINGS_PATH").map(PathBuf::from);
    let named = named.map(|path| if path.is_dir() { path.join(FILE_NAME) } else { path });
    let mut places = platform::settings_files().into_iter().chain(named).chain([FILE_NAME.into()]);
    let found = places.find_map(|path| Some((std::fs::read(&path).ok()?, path)));
    found.map_or_else(Vec::new, |(bytes, path)| {
        parse(&decode_text(&bytes).0, &path.to_string_lossy())
    })
}

fn parse(text: &str, path: &str) -> Vec<Assignment> {
    let assignment = |(line, number): (&str, usize)| {
        let (name, value) = line.split('#').next()?.split_once('=')?;
        let key = name.trim().to_lowercase().strip_prefix("vkwitness_capture.")?.into();
        Some(Assignment { origin: format!("{path}:{number}"), key, value: value.trim().into() })
    };
    text.lines().zip(1..).filter_map(assignment).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_a_windows_editor_reads_like_a_clean_one() {
        let text = "VKWitness_Capture.audit = false # why\r\n\r\nkhronos_validation.x = 1\r\n#vkwitness_capture.a=1";
        let expected =
            Assignment { origin: "f:1".into(), key: "audit".into(), value: "false".into() };
        assert_eq!(parse(text, "f"), [expected]);
    }
}
