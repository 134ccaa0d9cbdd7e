//! `audit`: its text, filters, exit status, baselines and SARIF.

use crate::desk::{Desk, assert_has};
use crate::script::Program;
use crate::source::{GUILTY_LINE, SOURCE_FILE};

pub fn faulty() -> Program {
    Program { frames: 6, discards_in: vec![2, 5], destroys_early: true, ..Program::default() }
}

fn rules(desk: &Desk, options: &str) -> String {
    let ran = desk.run(format!("audit a.gfxr --format jsonl --fail-on never {options}").trim(), 0);
    Vec::from_iter(ran.column("/rule").iter().map(|rule| rule.as_str().unwrap())).join(" ")
}

#[test]
fn a_finding_reads_like_a_compilers_diagnostic() {
    let text = Desk::with(&faulty()).run("audit a.gfxr", 1).out;
    let parts = [
        "error[undefined-discard]: ",
        "at: vkCmdPipelineBarrier, frame 2, index ",
        "--> passes.c:2 in to_source\n",
        &format!("2 |     {GUILTY_LINE}\n"),
        "VkImage 5 'GBuffer_Diffuse'",
        "TRANSFER_DST_OPTIMAL",
        "seen: 2 times",
        "vkwitness: 2 errors, 0 warnings, 0 notes in 6 frames and 6 submits\n",
    ];
    assert_has(&text, &parts);
    assert!(!text.contains('\x1b'));
}

#[test]
fn a_correct_program_gets_a_summary_and_success() {
    let desk = Desk::with(&Program::default());
    assert_has(
        &desk.run("audit a.gfxr --fail-on note", 0).out,
        &["0 errors, 0 warnings, 0 notes in 4 frames"],
    );
    assert_eq!(desk.run("audit a.gfxr --format jsonl", 0).out, "");
}

#[test]
fn filters_choose_findings_and_see_their_repeats() {
    let desk = Desk::with(&faulty());
    assert_eq!(rules(&desk, ""), "undefined-discard use-after-destroy");
    assert_eq!(rules(&desk, "--rule use-after-destroy"), "use-after-destroy");
    assert_eq!(rules(&desk, "--object GBuffer_Diffuse"), "undefined-discard");
    assert_eq!(rules(&desk, "--frames 1,3-4"), "");
    assert_eq!(rules(&desk, "--frames 5"), "undefined-discard");
    assert_eq!(rules(&desk, "--submits 5"), "use-after-destroy");
}

#[test]
fn patterns_hide_by_rule_name_or_fingerprint() {
    let desk = Desk::with(&faulty());
    let fingerprint = desk.run("audit a.gfxr --format jsonl", 1).column("/fingerprint").remove(0);
    for pattern in [
        "undefined-*",
        "object:GBuffer*",
        "undefined-discard:*Diffuse",
        fingerprint.as_str().unwrap(),
    ] {
        assert_eq!(rules(&desk, &format!("--suppress {pattern}")), "use-after-destroy");
    }
    assert_eq!(rules(&desk, "--suppress leak:GBuffer*"), "undefined-discard use-after-destroy");
    desk.write("quiet.txt", "\u{feff}# Known.\r\n\r\nundefined-discard\r\nobject:Readback\r\n");
    assert_has(&desk.run("audit a.gfxr --suppress-file quiet.txt", 0).out, &["2 hidden"]);
    desk.write("quiet.txt", "\nundefined_discard\n");
    assert_has(
        &desk.run("audit a.gfxr --suppress-file quiet.txt", 2).err,
        &["quiet.txt:2: 'undefined_discard'"],
    );
}

#[test]
fn a_baseline_hides_known_findings_in_another_run() {
    let desk = Desk::with(&Program {
        destroys_early: false,
        discards_in: vec![3],
        last_id: 90,
        ..faulty()
    });
    let known = desk.run("audit a.gfxr --format jsonl", 1).out;
    let known = format!("\u{feff}{}\r\n\r\n", known.trim());
    for bytes in [known.encode_utf16().flat_map(u16::to_le_bytes).collect(), known.into_bytes()] {
        desk.write("known.jsonl", bytes);
        desk.run("audit a.gfxr --baseline known.jsonl", 0);
    }
    desk.write("a.gfxr", faulty().script().bytes);
    assert_eq!(rules(&desk, "--baseline known.jsonl"), "use-after-destroy");
    desk.write("known.jsonl", r#"{"version": 99, "fingerprint": "0"}"#);
    assert_has(
        &desk.run("audit a.gfxr --baseline known.jsonl", 2).err,
        &["known.jsonl:1", "version 99"],
    );
}

#[test]
fn sarif_places_each_finding() {
    let log = Desk::with(&faulty()).run("audit a.gfxr --format sarif", 1).json();
    let results = log["runs"][0]["results"].as_array().unwrap();
    let places = Vec::from_iter(results.iter().map(|it| &it["locations"][0]["physicalLocation"]));
    assert_eq!(
        [&log["version"], &results[0]["ruleId"], &results[0]["level"]],
        ["2.1.0", "undefined-discard", "error"]
    );
    assert_eq!(
        Vec::from_iter(places.iter().map(|it| &it["artifactLocation"]["uri"])),
        [SOURCE_FILE, "a.gfxr"]
    );
    assert_eq!(places[0]["region"]["startLine"], 2);
}

#[test]
fn source_is_quoted_only_from_the_users_folders() {
    let (desk, elsewhere) = (Desk::with(&faulty()), Desk::with(&faulty()));
    std::fs::remove_file(desk.path(SOURCE_FILE)).unwrap();
    std::os::unix::fs::symlink(elsewhere.path(SOURCE_FILE), desk.path(SOURCE_FILE)).unwrap();
    for command in ["audit a.gfxr --fail-on never", "report a.gfxr"] {
        assert!(!desk.run(command, 0).out.contains(GUILTY_LINE));
        let allowed = format!("{command} --source-dir {}", elsewhere.path("").display());
        assert_has(&desk.run(&allowed, 0).out, &[GUILTY_LINE]);
    }
}

#[test]
fn hostile_names_stay_text_on_a_terminal() {
    let desk = Desk::with(&Program {
        image_name: b"\x1b[2J\xc2\x9b\xff\n\xe2\x80\xae".into(),
        ..faulty()
    });
    for command in [
        "audit a.gfxr --fail-on never",
        "history a.gfxr 5",
        "calls a.gfxr --object 5",
        "objects a.gfxr",
    ] {
        let text = desk.run(command, 0).out;
        assert_has(&text, &["\\u{1b}[2J\\u{9b}\u{fffd}\\n\\u{202e}"]);
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{command}");
    }
    assert!(!desk.run("history a.gfxr other", 2).err.contains('\x1b'));
}
