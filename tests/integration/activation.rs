//! The layer on its own, without `vkwitness run`.

use crate::harness::{
    Checked, Folder, GfxReconstruct, Outcome, assert_contains, attempt, scenario,
};

const LAYER: &str = "VK_LAYER_VKWITNESS_capture";

/// Runs a faulty program with the layer's manifests in the user's data folder.
fn run_registered(folder: &Folder, variables: &[(&str, &str)]) -> Checked<Outcome> {
    let home = Folder::with_layer_registered();
    let program = scenario("discard_by_barrier").env("XDG_DATA_HOME", home.path(""));
    let program = variables.iter().fold(program, |program, (name, value)| program.env(name, value));
    Ok(folder.run(&program).unless_skipped()?.exits_with(0))
}

/// Returns the name of the one capture that was made.
fn assert_active(variables: &[(&str, &str)]) -> Checked<String> {
    let folder = Folder::new();
    let outcome = run_registered(&folder, variables)?;
    let [capture] = &folder.files(".gfxr")[..] else {
        panic!("expected one capture from {outcome}")
    };
    let findings = folder.findings_without_sources();
    assert_eq!(findings.len(), 1, "{outcome}");
    assert_eq!(
        (&*findings[0].rule, findings[0].at.frame, findings[0].count),
        ("undefined-discard", 2, 2)
    );
    assert_eq!(GfxReconstruct::find()?.replay(&folder, capture)?.len(), 3);
    Ok(capture.clone())
}

fn assert_inactive(variables: &[(&str, &str)]) -> Checked {
    let folder = Folder::new();
    let outcome = run_registered(&folder, variables)?;
    assert!(folder.files("").is_empty(), "files were left by {outcome}");
    Ok(())
}

#[test]
fn switched_on_by_its_variable() {
    attempt(|| {
        let capture = assert_active(&[("VKWITNESS", "1")])?;
        let timestamp =
            capture.strip_prefix("scenarios_").unwrap_or_else(|| panic!("named {capture}"));
        assert!(timestamp.starts_with(|it: char| it.is_ascii_digit()), "named {capture}");
        Ok(())
    });
}

#[test]
fn named_in_instance_layers() {
    attempt(|| assert_active(&[("VK_INSTANCE_LAYERS", LAYER)]).map(drop));
}

#[test]
fn chained_once_when_asked_for_twice() {
    attempt(|| assert_active(&[("VKWITNESS", "1"), ("VK_INSTANCE_LAYERS", LAYER)]).map(drop));
}

#[test]
fn off_unless_asked_for() {
    attempt(|| assert_inactive(&[]));
}

#[test]
fn the_disabling_variable_wins() {
    attempt(|| {
        assert_inactive(&[("VKWITNESS", "1"), ("VKWITNESS_DISABLE", "1")])?;
        assert_inactive(&[("VK_INSTANCE_LAYERS", LAYER), ("VKWITNESS_DISABLE", "1")])
    });
}

#[test]
fn gfxreconstructs_variables_apply_unless_ours_are_set() {
    attempt(|| {
        let mut variables = vec![
            ("VKWITNESS", "1"),
            ("GFXRECON_CAPTURE_FILE", "theirs.gfxr"),
            ("GFXRECON_CAPTURE_FILE_TIMESTAMP", "false"),
        ];
        assert_eq!(assert_active(&variables)?, "theirs.gfxr");
        variables.push(("VKWITNESS_CAPTURE_FILE", "ours.gfxr"));
        assert_eq!(assert_active(&variables)?, "ours.gfxr");
        Ok(())
    });
}

#[test]
fn an_unwritable_capture_file_is_named_and_the_program_carries_on() {
    attempt(|| {
        let folder = Folder::new();
        folder.write("file", "");
        let outcome = run_registered(
            &folder,
            &[("VKWITNESS", "1"), ("VKWITNESS_CAPTURE_FILE", "file/x.gfxr")],
        )?;
        assert_contains(&outcome.stderr, "file/x");
        assert_contains(&outcome.stderr, "Not a directory");
        Ok(())
    });
}

#[test]
fn a_settings_file_applies_unless_the_environment_differs() {
    attempt(|| {
        let elsewhere = Folder::new();
        let lines = "vkwitness_capture.capture_file = filed.gfxr # a comment\n\
                     vkwitness_capture.capture_file_timestamp = false\n";
        let file = elsewhere.write("vk_layer_settings.txt", lines);
        let mut variables =
            vec![("VKWITNESS", "1"), ("VK_LAYER_SETTINGS_PATH", file.to_str().unwrap())];
        assert_eq!(assert_active(&variables)?, "filed.gfxr");
        variables.push(("VKWITNESS_CAPTURE_FILE", "ours.gfxr"));
        assert_eq!(assert_active(&variables)?, "ours.gfxr");
        Ok(())
    });
}

#[test]
fn only_the_named_process_is_captured() {
    attempt(|| {
        let only = |name| [("VKWITNESS", "1"), ("VKWITNESS_CAPTURE_PROCESS_NAME", name)];
        assert_active(&only("scenarios"))?;
        assert_inactive(&only("another"))
    });
}
