//! Bad input gets an error that names the cause.

use crate::harness::{CAPTURE, Folder, Program, assert_contains, attempt, scenario, vkwitness};

#[track_caller]
fn assert_refused(folder: &Folder, program: &Program, causes: &[&str]) {
    let outcome = folder.run(program).exits_with(2);
    assert_eq!(outcome.stdout, "");
    causes.iter().for_each(|cause| assert_contains(&outcome.stderr, cause));
}

/// It would print, had it been started.
fn echo() -> Program {
    Program::new("echo").args(["started"])
}

#[test]
fn an_unknown_setting() {
    assert_refused(
        &Folder::new(),
        &echo().witnessed(&["--set", "capture_flie=x"]),
        &["capture_flie"],
    );
}

#[test]
fn a_bad_value() {
    let program = echo().witnessed(&["--set", "log_level=shouting"]);
    assert_refused(&Folder::new(), &program, &["log_level", "shouting"]);
}

#[test]
fn a_bad_value_in_the_environment_is_logged_and_the_default_used() {
    attempt(|| {
        let program =
            scenario("discard_by_barrier").env("VKWITNESS_CAPTURE_COMPRESSION_TYPE", "squeeze");
        let witnessed = Folder::new().witness(&program, 0)?;
        assert_contains(&witnessed.outcome.stderr.to_lowercase(), "capture_compression_type");
        assert_contains(&witnessed.outcome.stderr, "squeeze");
        witnessed.only_finding();
        Ok(())
    });
}

/// Unlike a missing permission, a file in the way also stops root.
#[test]
fn an_unwritable_output() {
    let folder = Folder::new();
    folder.write("file", "");
    let program = echo().under(vkwitness(&["run", "-o", "file/x.gfxr", "--"]));
    assert_refused(&folder, &program, &["file/x.gfxr", "Not a directory"]);
}

#[test]
fn a_missing_program() {
    let outcome = Folder::new().run(&Program::new("./no-such-program").witnessed(&[]));
    assert_ne!(outcome.status, 0);
    assert_contains(&outcome.stderr, "no-such-program");
    assert_contains(&outcome.stderr, "No such file");
}

#[test]
fn a_missing_capture() {
    assert_refused(
        &Folder::new(),
        &vkwitness(&["audit", "gone.gfxr"]),
        &["gone.gfxr", "No such file"],
    );
}

#[test]
fn a_file_that_is_not_a_capture() {
    for contents in ["", "GF", "This is a text file, and long enough to hold a header.\n"] {
        let folder = Folder::new();
        folder.write("notes.gfxr", contents);
        assert_refused(
            &folder,
            &vkwitness(&["audit", "notes.gfxr"]),
            &["notes.gfxr", "not a", "capture"],
        );
    }
}

#[test]
fn a_capture_that_is_cut_short_keeps_its_findings() {
    attempt(|| {
        let folder = Folder::new();
        let witnessed = folder.witness(&scenario("discard_by_barrier"), 0)?;
        let whole = std::fs::read(folder.path(CAPTURE)).unwrap();
        folder.write("cut.gfxr", &whole[..whole.len() - 5]);
        assert_eq!(folder.audit("cut.gfxr")[0].at.index, witnessed.only_finding().at.index);
        Ok(())
    });
}
