//! Each failure is blamed on its label, command and object, with no vendor's extension.

use super::*;
use crate::harness::{assert_contains, attempt};

#[test]
fn an_event_that_is_never_set_is_named_under_every_tier() {
    attempt(|| {
        let mut signatures = Vec::new();
        for tier in ["free", "medium", "high"] {
            let program = losing("never_set_event");
            let dumped = Dumped::by(Folder::new(), &["--crash-dump", tier], &program, GAVE_UP)?;
            dumped.assert_blames("unmet-wait", "Frame/Stream", "vkCmdWaitEvents", "Texture loaded");
            assert_guilty(&dumped.cause()["action"]);
            assert_eq!(dumped.json["summary"]["trigger"]["call"], "vkWaitForFences");
            assert_eq!(
                dumped.status_of("Upload"),
                if tier == "free" { "in_flight" } else { "finished" }
            );
            assert_eq!(dumped.status_of("Read back"), "not_started");
            assert_contains(&dumped.stderr, "waits for event 'Texture loaded'");
            signatures.push(dumped.json["summary"]["signature"].clone());
        }
        assert_eq!(signatures, ["unmet-wait-baae3ce6f6b8c5f9"; 3], "services group dumps by it");
        Ok(())
    });
}

#[test]
fn the_watchdog_names_a_starved_timeline() {
    attempt(|| {
        let options = ["--no-capture", "--hang-timeout", "2"];
        let dumped = Dumped::by(Folder::new(), &options, &hanging("starved_timeline"), GAVE_UP)?;
        dumped.assert_blames("unmet-wait", "", "vkQueueSubmit2", "Streaming");
        let (summary, wait) = (&dumped.json["summary"], &dumped.json["summary"]["unmet_waits"][0]);
        assert_eq!(
            [&summary["trigger"]["kind"], &wait["wanted"], &wait["reached"]],
            ["hang", "5", "4"]
        );
        assert_eq!(dumped.status_of("Frame"), "not_started");
        Ok(())
    });
}

#[test]
fn the_watchdog_names_an_endless_dispatch_with_its_inputs() {
    attempt(|| {
        let options = ["--crash-dump", "high", "--hang-timeout", "3"];
        let dumped = Dumped::by(Folder::new(), &options, &hanging("endless_dispatch"), GAVE_UP)?;
        dumped.assert_blames(
            "endless-work",
            "Level 7/Frame/Simulate",
            "vkCmdDispatch",
            "Fluid solver",
        );
        assert_guilty(&dumped.cause()["action"]);
        let statuses = ["Warm up", "Simulate", "Read back"].map(|name| dumped.status_of(name));
        assert_eq!(statuses, ["finished", "in_flight", "not_started"]);
        let action = &dumped.json["shaders"][0]["actions"][0];
        assert_eq!(action["arguments"]["groupCountX"], 65_535);
        assert_eq!(action["push_constants"][0], format!("{:#x}", 60_000));
        assert_eq!(action["descriptors"][0]["objects"][0]["name"], "Grid");
        assert_eq!(dumped.json["shaders"][0]["shaders"][0]["candidates"][0]["kind"], "loop");
        Ok(())
    });
}

#[test]
fn portable_marks_name_the_pass_of_an_endless_draw_and_say_so() {
    attempt(|| {
        let dumped = Dumped::by(
            Folder::new(),
            &["--crash-dump", "medium"],
            &losing("endless_draw"),
            GAVE_UP,
        )?;
        dumped.assert_blames("unknown", "Frame/Volumetrics", "vkCmdDraw", "Fog");
        assert_eq!(dumped.json["summary"]["actions_in_flight"], 3);
        assert_contains(&dumped.text(&[]), "marks name a render pass and not a draw");
        Ok(())
    });
}

#[test]
fn run_finishes_the_dump_of_a_process_that_a_freed_buffer_killed() {
    attempt(|| {
        for (tier, confidence) in [("free", "medium"), ("medium", "high")] {
            let (program, status) = (hanging("freed_buffer"), 128 + libc::SIGSEGV);
            let dumped = Dumped::by(Folder::new(), &["--crash-dump", tier], &program, status)?;
            dumped.assert_blames("use-after-free", "Frame/Simulate", "vkCmdDispatch", "Particles");
            let cause = dumped.cause();
            assert_eq!(cause["confidence"], confidence);
            assert_guilty(&cause["freed_at"]);
            assert_contains(
                text(&cause["message"]),
                "in buffer 'Particles', freed 2 frames earlier at",
            );
            assert_eq!(
                cause["shader_lines"][0]["text"],
                "total = particles.mass[gl_WorkGroupID.x];"
            );
            assert_eq!(dumped.json["summary"]["trigger"]["signal"], "SIGSEGV");
            let timeline = dumped.text(&["--object", "Particles"]);
            assert_contains(&timeline, "destroyed: vkDestroyBuffer, frame 2");
        }
        Ok(())
    });
}

#[test]
fn with_dumps_off_nothing_is_written_and_an_old_dump_goes() {
    attempt(|| {
        let Dumped { folder, .. } =
            Dumped::by(Folder::new(), &[], &losing("never_set_event"), GAVE_UP)?;
        folder
            .run(&losing("never_set_event").witnessed(&["--crash-dump", "off"]))
            .exits_with(GAVE_UP);
        assert!(folder.files(".vkdump").is_empty());
        Ok(())
    });
}

#[test]
fn the_audits_findings_are_in_the_dump() {
    attempt(|| {
        let dumped = Dumped::by(Folder::new(), &[], &losing("destroyed_in_flight"), GAVE_UP)?;
        dumped.assert_blames("unmet-wait", "", "vkQueueSubmit2", "Gate");
        let finding = &dumped.json["findings"][0];
        assert_eq!(
            [&finding["rule"], &finding["objects"][0]["name"]],
            ["destroy-in-flight", "Scratch"]
        );
        assert_contains(&dumped.text(&[]), "error[destroy-in-flight]");
        Ok(())
    });
}
