//! The files that vkconfig writes, and VK_EXT_layer_settings, through the real loader.

use crate::harness::{Checked, Skip, assert_contains, attempt, example, vkwitness};
use crate::install::{Home, LAYER, MANIFEST};
use serde_json::{Value, json};

const SETTINGS: &str = "settings.d/vk_layer_settings.txt";

fn has_recent_loader(home: &Home) -> bool {
    let report = home.run(vkwitness(&["doctor", "--probe"])).stdout;
    let version = report.split_once("version ").unwrap().1.split(['.', ',']).take(3);
    version.map(|part| part.parse().unwrap()).collect::<Vec<u32>>() >= vec![1, 3, 272]
}

pub fn needs_recent_loader(home: &Home) -> Checked {
    has_recent_loader(home)
        .then_some(())
        .ok_or_else(|| Skip::optional("the loader is older than 1.3.272"))
}

pub fn set_control(home: &Home, control: &str) {
    let ours = json!({
        "name": LAYER,
        "path": home.0.path(MANIFEST),
        "control": control,
        "treat_as_implicit_manifest": true,
    });
    let layers = json!([ours, {"control": "unordered_layer_location"}]);
    let file = json!({"file_format_version": "1.0.0", "settings_array": [{"layers": layers}]});
    home.write_vulkan("loader_settings.d/vk_loader_settings.json", file.to_string());
}

#[test]
fn the_loader_settings_file_turns_the_layer_on_and_off() {
    attempt(|| {
        let home = Home::installed();
        needs_recent_loader(&home)?;
        for (control, unasked, asked) in [("on", 1, 1), ("auto", 0, 1), ("off", 0, 0)] {
            set_control(&home, control);
            assert_eq!(home.captures(&[]).len(), unasked, "{control}");
            assert_eq!(home.captures(&[("VKWITNESS", "1")]).len(), asked, "{control}");
        }
        Ok(())
    });
}

#[test]
fn a_settings_file_applies_as_any_editor_saves_it() {
    attempt(|| {
        let home = Home::installed();
        let text = "vkwitness_capture.capture_file = größe 1.gfxr\n\n# Timestamp\n\
                    khronos_validation.enables =\nvkwitness_capture.capture_file_timestamp\t= FALSE";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in
            [text.as_bytes(), text.replace('\n', "\r").as_bytes(), windows.as_bytes(), &utf16]
        {
            home.write_vulkan(SETTINGS, bytes);
            assert_eq!(home.captures(&[("VKWITNESS", "1")]), ["größe 1.gfxr"]);
        }
        Ok(())
    });
}

/// A line for each setting, as vkconfig writes it from a key and a value in the manifest.
fn lines(entries: &[Value], value: &str) -> String {
    let line = |entry: &Value| {
        let text = match &entry[value] {
            Value::String(text) => text.clone(),
            Value::Array(items) => {
                items.iter().filter_map(|it| it["key"].as_str()).collect::<Vec<_>>().join(",")
            }
            other => other.to_string(),
        };
        format!("vkwitness_capture.{} = {text}\n", entry["key"].as_str().unwrap())
    };
    entries.iter().map(line).collect()
}

#[test]
fn every_preset_of_the_installed_manifest_is_accepted_and_obeyed() {
    attempt(|| {
        let home = Home::installed();
        let manifest: Value =
            serde_json::from_slice(&std::fs::read(home.0.path(MANIFEST)).unwrap()).unwrap();
        let list = |value: &Value| value["settings"].as_array().unwrap().clone();
        let features = &manifest["layer"]["features"];
        let defaults = lines(&list(features).iter().flat_map(list).collect::<Vec<_>>(), "default");
        for preset in features["presets"].as_array().unwrap() {
            let chosen = lines(&list(preset), "value");
            home.write_vulkan(SETTINGS, defaults.clone() + &chosen);
            let outcome = home.run(vkwitness(&["doctor"]));
            assert_contains(&outcome.stdout, "Problems\n  none");
            let is_on = chosen.contains(".capture = true");
            assert_eq!(home.captures(&[("VKWITNESS", "1")]).len(), usize::from(is_on), "{chosen}");
        }
        Ok(())
    });
}

#[test]
fn chained_settings_apply_unless_the_file_differs() {
    attempt(|| {
        let home = Home::installed();
        let outcome = home.run(example("layer_settings")).exits_with(0);
        let enabled = u8::from(has_recent_loader(&home));
        assert_contains(&outcome.stdout, &format!("extensions enabled: {enabled}"));
        assert_eq!(home.0.files(".gfxr"), ["chained.gfxr"]);
        home.write_vulkan(SETTINGS, "vkwitness_capture.capture_file = filed.gfxr");
        home.run(example("layer_settings")).exits_with(0);
        assert_eq!(home.0.files(".gfxr"), ["chained.gfxr", "filed.gfxr"]);
        Ok(())
    });
}
