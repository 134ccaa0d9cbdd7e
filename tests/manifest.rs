//! The checked-in manifest and the manual say what the table of settings says.

use serde_json::Value;
use std::path::Path;
use std::{env, fs};
use vkwitness::layer::manifest::{self, Flavor};
use vkwitness::settings::{self, describe};

/// `expected` makes the file's right contents from its present ones.
fn check_or_update(file: &str, expected: impl Fn(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let present = fs::read_to_string(&path).unwrap();
    if env::var_os("VKWITNESS_TEST_UPDATE").is_some() {
        return fs::write(path, expected(&present)).unwrap();
    }
    assert!(
        present == expected(&present),
        "{file} is stale: run VKWITNESS_TEST_UPDATE=1 cargo test --test manifest"
    );
}

#[test]
fn the_manual_is_current() {
    check_or_update("docs/settings.md", |present| {
        let (start, end) = ("<!-- From src/settings/table.rs -->\n", "<!-- End of the table -->");
        let (before, after) = (present.split_once(start), present.split_once(end));
        [before.unwrap().0, start, &describe::manual(), end, after.unwrap().1].concat()
    });
}

#[test]
fn the_checked_in_manifest_is_current() {
    check_or_update(&format!("layer_manifest/{}", manifest::FILE_NAME), |_| {
        manifest::text(Flavor::Implicit, "libvkwitness.so".as_ref(), false).unwrap()
    });
}

/// vkconfig drops a whole manifest for one entry that breaks its schema.
#[test]
fn every_setting_is_in_the_manifest_as_vkconfig_needs_it() {
    let features = describe::vkconfig_features();
    let list = |value: &Value, name| value[name].as_array().unwrap().clone();
    let entries: Vec<_> =
        list(&features, "settings").iter().flat_map(|it| list(it, "settings")).collect();
    let fits = |entry: &Value, value: &Value| match entry["type"].as_str().unwrap() {
        "BOOL" => value.is_boolean(),
        "INT" => value.is_i64(),
        "FLOAT" => value.is_number(),
        "LIST" => value.is_array(),
        "ENUM" => list(entry, "flags").iter().any(|flag| flag["key"] == *value),
        _ => value.is_string(),
    };
    assert!(entries.iter().map(|entry| &entry["key"]).eq(settings::all().map(|it| it.key)));
    for entry in &entries {
        assert!(fits(entry, &entry["default"]), "{entry}");
    }
    for chosen in list(&features, "presets").iter().flat_map(|preset| list(preset, "settings")) {
        let entry = entries.iter().find(|entry| entry["key"] == chosen["key"]).unwrap();
        assert!(fits(entry, &chosen["value"]), "{chosen}");
    }
}
