//! `vkwitness run` as a wrapper: options, files, streams, statuses and signals.

use std::fs::File;
use std::process::Stdio;

use crate::harness::{
    CAPTURE, Folder, GfxReconstruct, Program, assert_contains, attempt, eventually, example,
    scenario,
};

fn shell(script: &str) -> Program {
    Program::new("sh").args(["-c", script, "sh"])
}

#[test]
fn streams_and_status_are_the_programs() {
    let folder = Folder::new();
    let input = File::open(folder.write("input", "from stdin\n")).unwrap();
    let program = shell("cat; echo complaint >&2; exit 23").witnessed(&[]);
    let outcome = folder.start(&program, input.into()).finish().exits_with(23);
    assert_eq!(outcome.stdout, "from stdin\n");
    assert_contains(&outcome.stderr, "complaint\n");
}

#[test]
fn a_program_without_vulkan_is_not_called_clean() {
    let outcome = Folder::new().run(&shell("true").witnessed(&[])).exits_with(0);
    assert_contains(&outcome.stderr.to_lowercase(), "no vulkan instance");
}

#[test]
fn signals_are_passed_on() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        let folder = Folder::new();
        let script = format!(
            "trap 'exit 42' {signal}; touch ready; for _ in $(seq 1000); do sleep 0.05; done"
        );
        let running = folder.start(&shell(&script).witnessed(&[]), Stdio::null());
        assert!(eventually(|| folder.path("ready").exists()));
        running.signal(signal);
        running.finish().exits_with(42);
    }
}

#[test]
fn child_processes_get_their_own_files() {
    attempt(|| {
        let folder = Folder::new();
        let three = shell(r#""$1" discard_by_barrier & "$1" dead_buffer; wait; "$1" ring_buffer"#);
        let witnessed = folder.witness(&example("scenarios").under(three), 0)?;
        assert_eq!(folder.files(".gfxr").len(), 3);
        let mut rules: Vec<_> = witnessed.findings.iter().map(|it| &it.rule).collect();
        rules.sort();
        assert_eq!(rules, ["undefined-discard", "use-after-destroy"]);
        Ok(())
    });
}

#[test]
fn a_second_run_replaces_the_first() {
    attempt(|| {
        let folder = Folder::new();
        folder.witness(&scenario("discard_by_barrier"), 0)?.only_finding();
        folder.witness(&scenario("discard_by_barrier.fixed"), 0)?.assert_silent();
        assert_eq!(folder.files(""), ["capture.findings.jsonl", CAPTURE]);
        Ok(())
    });
}

#[test]
fn fail_on_sets_the_status() {
    attempt(|| {
        for (name, threshold, status) in [
            ("discard_by_barrier", "error", 1),
            ("discard_by_barrier", "warning", 1),
            ("retransition_by_barrier", "warning", 0),
            ("discard_by_barrier.fixed", "warning", 0),
        ] {
            Folder::new().witness_with(&["--fail-on", threshold], &scenario(name), status)?;
        }
        Ok(())
    });
}

#[test]
fn a_capture_made_without_auditing_can_be_audited_later() {
    attempt(|| {
        let folder = Folder::new();
        let program = scenario("discard_by_barrier").witnessed(&["--no-audit"]);
        let outcome = folder.run(&program).unless_skipped()?.exits_with(0);
        assert!(!outcome.stderr.contains("undefined-discard"), "{outcome}");
        let rules: Vec<_> = folder.audit(CAPTURE).into_iter().map(|it| it.rule).collect();
        assert_eq!(rules, ["undefined-discard"]);
        Ok(())
    });
}

#[test]
fn compression_is_a_setting() {
    attempt(|| {
        let size_with = |codec: &str| {
            let (folder, setting) = (Folder::new(), format!("capture_compression_type={codec}"));
            folder
                .witness_with(&["--set", &setting], &scenario("map_after_gpu_wrote"), 0)?
                .assert_silent();
            GfxReconstruct::find()?.replay(&folder, CAPTURE)?;
            Ok(folder.path(CAPTURE).metadata().unwrap().len())
        };
        assert!(size_with("zstd")? < size_with("none")?);
        Ok(())
    });
}
