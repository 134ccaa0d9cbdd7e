//! The known reasons for the layer not loading or not recording, each with its remedy.

use super::manifests::{LayerManifest, read_json};
use crate::cli::library;
use crate::layer::NAME;
use crate::layer::manifest::{DISABLE_VARIABLE, ENABLE_VARIABLE, FILE_NAME, Flavor};
use crate::platform::discovery;
use crate::settings::{CrashTier, Settings};
use serde_json::Value;
use std::path::Path;
use std::{env, fs};
use wildmatch::WildMatch;

pub const UNSEEN: [&str; 4] = [
    "A 32-bit program needs a 32-bit build of the layer.",
    "A program in Flatpak, Snap or a container sees only the files that are inside it.",
    "A launcher that is already running, such as Steam, does not pass this environment on.",
    "A program that is setuid, or run as administrator, ignores the user's layers.",
];

pub fn known(layers: &[LayerManifest]) -> Vec<String> {
    let mut reasons = Vec::new();
    environment(&mut reasons);
    layers.iter().for_each(|layer| manifest(layer, layers, &mut reasons));
    reasons.extend(loader_settings());
    settings(&mut reasons);
    reasons
}

/// Whether one of the loader's comma-separated filters, with `*` at either end, picks our layer.
fn picks_us(filters: &str) -> bool {
    filters.split(',').any(|filter| {
        ["~all~", "~implicit~"].contains(&filter)
            || WildMatch::new_case_insensitive(filter).matches(NAME)
    })
}

fn environment(reasons: &mut Vec<String>) {
    let value = |name| env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    if value(DISABLE_VARIABLE).is_some() {
        reasons.push(format!(
            "{DISABLE_VARIABLE} is set, which turns the layer off whatever its value. Unset it."
        ));
    }
    if let Some(other) = value(ENABLE_VARIABLE).filter(|it| !["1", "0", ""].contains(&it.as_str()))
    {
        reasons.push(format!("{ENABLE_VARIABLE} is '{other}', but only 1 turns the layer on."));
    }
    let [disabled, allowed, enabled] =
        ["VK_LOADER_LAYERS_DISABLE", "VK_LOADER_LAYERS_ALLOW", "VK_LOADER_LAYERS_ENABLE"]
            .map(|name| value(name).is_some_and(|filters| picks_us(&filters)));
    if disabled && !allowed && !enabled {
        reasons.push(format!(
            "VK_LOADER_LAYERS_DISABLE covers the layer. Unset it, or set VK_LOADER_LAYERS_ENABLE={NAME}."
        ));
    }
    if discovery::is_elevated() {
        reasons.push(
            "This process is elevated, so the loader ignores the user's layers and `vkwitness run`. \
             Work unelevated, or use `vkwitness install --all-users`."
                .into(),
        );
    }
    for flavor in Flavor::BOTH {
        let [replacing, adding] = flavor.search_variables();
        let is_in = |path: &Path| path.ends_with(FILE_NAME) || path.join(FILE_NAME).exists();
        let list = value(replacing).filter(|list| !list.is_empty());
        if list.is_some_and(|list| !env::split_paths(&list).any(|path| is_in(&path)))
            && discovery::registered(flavor.folder_name()).iter().any(|path| is_in(path))
        {
            reasons.push(format!(
                "{replacing} replaces the loader's search, and so hides an installed manifest. \
                 Use {adding} instead."
            ));
        }
    }
}

fn manifest(layer: &LayerManifest, all: &[LayerManifest], reasons: &mut Vec<String>) {
    let path = layer.path.display();
    if layer.field("blacklisted_layers").as_array().is_some_and(|list| list.contains(&NAME.into()))
    {
        reasons.push(format!(
            "vkconfig excludes the layer in {path}. Change that, or close vkconfig."
        ));
    }
    if !layer.is_ours() {
        return;
    }
    let flaw = match (&layer.layer, layer.library().map(|it| (fs::read(&it), it))) {
        (Err(error), _) => Some(format!("cannot be read: {error}")),
        (_, Some((Err(error), library))) => Some(format!("names {}: {error}", library.display())),
        (_, Some((Ok(bytes), _))) if library::contents().is_ok_and(|ours| *ours != bytes) => {
            Some("names a library that is not this program's".into())
        }
        _ => None,
    };
    reasons.extend(flaw.map(|flaw| format!("{path} {flaw}. Run `vkwitness install` again.")));
    let first = all.iter().find(|other| other.is_ours() && other.flavor == layer.flavor);
    if let Some(first) = first.filter(|first| first.path != layer.path) {
        reasons.push(format!(
            "{path} repeats {}, and loaders differ in which one they take. Remove one.",
            first.path.display()
        ));
    }
}

/// What the file through which vkconfig orders and toggles layers does to ours.
fn loader_settings() -> Option<String> {
    let files = discovery::registered("loader_settings.d");
    let path = files.iter().find(|path| path.ends_with("vk_loader_settings.json"))?;
    let file = read_json(path).ok()?;
    let mut all =
        file["settings_array"].as_array().into_iter().flatten().chain([&file["settings"]]);
    let listed = all.find(|settings| settings["app_keys"].is_null())?["layers"].as_array()?;
    let is_open = |entry: &Value| entry["control"] == "unordered_layer_location";
    let effect = match listed.iter().find(|entry| entry["name"] == NAME) {
        Some(ours) if ours["control"] == "off" => "turns the layer off",
        Some(ours) if !Path::new(ours["path"].as_str()?).exists() => {
            "names a manifest that is gone"
        }
        None if !listed.iter().any(is_open) => "allows only the layers that it lists",
        _ => return None,
    };
    Some(format!(
        "{} {effect}, for loaders that read it. Set the layer to Auto in vkconfig, or remove the file.",
        path.display()
    ))
}

fn settings(reasons: &mut Vec<String>) {
    let (settings, mistakes) = Settings::load(Vec::new());
    reasons.extend(mistakes.into_iter().map(|mistake| format!("{mistake}. It is ignored.")));
    if !settings.is_recording() && settings.crash_dump == CrashTier::Off {
        reasons.push("The settings `capture`, `audit` and `crash_dump` are all off.".into());
    }
    if !settings.capture_process_name.is_empty() {
        reasons.push(format!(
            "The setting `capture_process_name` keeps the layer out of every program but '{}'.",
            settings.capture_process_name
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_match_as_the_loaders_do() {
        for filters in
            ["*", "~all~", "a,~implicit~", "*witness*", "vk_layer_vk*", "*_CAPTURE", NAME]
        {
            assert!(picks_us(filters), "{filters}");
        }
        for filters in ["", "~explicit~", "witness", "witness*", "*witness", "*validation"] {
            assert!(!picks_us(filters), "{filters}");
        }
    }
}
