//! `doctor` on a healthy machine, and on one that is broken in each known way.

use crate::harness::{Folder, assert_contains, attempt, vkwitness};
use crate::install::{Home, LAYER, LIBRARY, MANIFEST};
use crate::vkconfig::{needs_recent_loader, set_control};

const FAILS: &str = "The layer does not work with VKWITNESS=1";

#[track_caller]
fn assert_problems(home: &Home, variables: &[(&str, &str)], expected: &[&str]) {
    let doctor = variables.iter().fold(vkwitness(&["doctor"]), |all, it| all.env(it.0, it.1));
    let report = home.run(doctor).exits_with(1).stdout;
    expected
        .iter()
        .for_each(|part| assert_contains(report.split_once("Problems").unwrap().1, part));
}

#[test]
fn a_healthy_machine_is_described() {
    attempt(|| {
        let home = Home(Folder::new());
        let report = home.run(vkwitness(&["doctor"])).exits_with(0).stdout;
        for part in ["libvulkan.so", "lvp_icd", "llvmpipe", "run: the layer loads", "not installed"]
        {
            assert_contains(&report, part);
        }
        home.run(vkwitness(&["install"])).exits_with(0);
        let report = home.run(vkwitness(&["doctor"])).exits_with(0).stdout;
        assert_contains(&report, MANIFEST);
        assert_contains(&report, "VKWITNESS=1: the layer loads");
        assert_eq!(home.0.files(".gfxr"), [""; 0]);
        Ok(())
    });
}

#[test]
fn variables_that_get_in_the_way_are_named() {
    attempt(|| {
        let home = Home::installed();
        for (name, value, expected) in [
            ("VKWITNESS_DISABLE", "0", &["VKWITNESS_DISABLE is set", FAILS][..]),
            ("VKWITNESS", "true\x1b[2J", &["only 1 turns the layer on"]),
            ("VK_LOADER_LAYERS_DISABLE", "*witness*", &["VK_LOADER_LAYERS_DISABLE covers", FAILS]),
            ("VK_LAYER_PATH", "/nowhere", &["Use VK_ADD_LAYER_PATH"]),
            ("VK_IMPLICIT_LAYER_PATH", "/nowhere", &["Use VK_ADD_IMPLICIT_LAYER_PATH"]),
            ("VK_DRIVER_FILES", "/nowhere.json", &["even without the layer", "no driver"]),
            ("GFXRECON_CAPTURE_PROCESS_NAME", "game", &["every program but 'game'", FAILS]),
            ("VKWITNESS_ADIT", "1", &["unknown setting 'adit'"]),
        ] {
            assert_problems(&home, &[(name, value)], expected);
        }
        Ok(())
    });
}

#[test]
fn a_damaged_installation_is_named() {
    attempt(|| {
        let home = Home::installed();
        let manifest = std::fs::read(home.0.path(MANIFEST)).unwrap();
        home.write_vulkan("implicit_layer.d/copy.json", manifest);
        assert_problems(&home, &[], &["repeats"]);
        home.0.write(LIBRARY, "not a library");
        assert_problems(&home, &[], &["not this program's", FAILS]);
        std::fs::remove_file(home.0.path(LIBRARY)).unwrap();
        assert_problems(&home, &[], &["libvkwitness.so: No such file", FAILS]);
        home.0.write(MANIFEST, "{");
        assert_problems(&home, &[], &["cannot be read"]);
        Ok(())
    });
}

#[test]
fn an_exclusion_by_vkconfig_2_is_named() {
    attempt(|| {
        let home = Home::installed();
        let layer = serde_json::json!({
            "name": "VK_LAYER_LUNARG_override",
            "type": "GLOBAL",
            "api_version": "1.3.0",
            "implementation_version": "1",
            "description": "LunarG Override Layer",
            "component_layers": [],
            "blacklisted_layers": [LAYER],
            "disable_environment": {"DISABLE_VK_LAYER_LUNARG_override": "1"},
        });
        let file = serde_json::json!({"file_format_version": "1.1.2", "layer": layer});
        home.write_vulkan("implicit_layer.d/VkLayer_override.json", file.to_string());
        assert_problems(&home, &[], &["vkconfig excludes the layer"]);
        Ok(())
    });
}

#[test]
fn a_loader_settings_file_that_keeps_the_layer_out_is_named() {
    attempt(|| {
        let home = Home::installed();
        set_control(&home, "off");
        assert_problems(&home, &[], &["vk_loader_settings.json turns the layer off"]);
        let closed = r#"{"file_format_version": "1.0.0", "settings": {"layers": []}}"#;
        home.write_vulkan("loader_settings.d/vk_loader_settings.json", closed);
        assert_problems(&home, &[], &["allows only the layers that it lists"]);
        needs_recent_loader(&home)?;
        assert_problems(&home, &[], &[FAILS]);
        Ok(())
    });
}
