//! Correct programs get no dump, and no sign of what the tiers add.

use super::*;
use crate::harness::{CAPTURE, assert_contains, attempt, scenario};

#[test]
fn idling_is_no_hang() {
    attempt(|| {
        let folder = Folder::new();
        folder.witness_with(&["--hang-timeout", "2"], &example("crashes").args(["idles"]), 0)?;
        assert!(folder.files(".vkdump").is_empty());
        Ok(())
    });
}

#[test]
fn time_spent_stopped_is_no_hang() {
    attempt(|| {
        let script = r#""$@" & until grep -q "T (stopped)" /proc/$!/status; do sleep 0.1; done
            sleep 5; kill -CONT $!; wait $!"#;
        let program = example("crashes")
            .args(["pauses"])
            .under(Program::new("sh").args(["-c", script, "sh"]));
        let folder = Folder::new();
        folder.witness_with(&["--hang-timeout", "4"], &program, 0)?;
        assert!(folder.files(".vkdump").is_empty());
        Ok(())
    });
}

#[test]
fn marks_and_fences_are_valid_and_free_of_hazards() {
    attempt(|| {
        let names = [
            "suspended_rendering",
            "written_in_secondary",
            "results_by_event",
            "results_by_timeline_poll",
            "many_devices",
        ];
        for program in names.map(scenario).into_iter().chain([example("crashes").args(["steady"])])
        {
            let synchronization = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT";
            let program = program.with_validation()?.env("VK_LAYER_ENABLES", synchronization);
            let folder = Folder::new();
            let outcome = folder.witness_with(&["--crash-dump", "high"], &program, 0)?.outcome;
            let said = format!("{}{}", outcome.stdout, outcome.stderr);
            assert!(!said.contains("VUID-") && !said.contains("SYNC-HAZARD"), "{outcome}");
            assert!(folder.files(".vkdump").is_empty());
        }
        Ok(())
    });
}

#[test]
fn our_calls_and_extensions_stay_out_of_the_capture() {
    attempt(|| {
        let extensions =
            ["VK_KHR_device_fault", "VK_AMD_buffer_marker", "VK_EXT_device_address_binding_report"];
        let captured = |tier| {
            let folder = Folder::new();
            let program =
                example("crashes").args(["steady"]).with_fault_layer(&folder, &extensions);
            folder.witness_with(&["--crash-dump", tier], &program, 0)?;
            let info = folder.run(&vkwitness(&["info", CAPTURE, "--format", "json"])).exits_with(0);
            let info: Value = serde_json::from_str(&info.stdout).unwrap();
            Ok(["call_counts", "device_extensions", "instance_extensions", "features"]
                .map(|key| info[key].clone()))
        };
        let without = captured("off")?;
        assert!(without[0]["vkCmdDraw"].as_u64() > Some(0));
        assert_eq!(captured("high")?, without);
        Ok(())
    });
}

#[test]
fn a_driver_that_refuses_our_extensions_still_gives_the_program_its_device() {
    attempt(|| {
        let folder = Folder::new();
        let program = example("crashes").args(["steady"]).env("FAULT_LAYER_REFUSES", "1");
        let program = program.with_fault_layer(&folder, &["VK_EXT_device_fault"]);
        let outcome = folder.run(&program.witnessed(&[])).exits_with(0);
        assert_contains(&outcome.stderr, "the driver refused the extensions for crash dumps");
        Ok(())
    });
}
