//! Files that a release wrote open whole in every later one.
//!
//! Each folder here holds the files of one version of the formats, and is never changed: a capture of
//! `observer messenger` with its findings, and a dump of `crashes starved_timeline`.

#![cfg(feature = "tools")]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use vkwitness::capture::findings_file;
use vkwitness::format::annotation::Annotation;
use vkwitness::format::{Block, CaptureReader};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/v1").join(name)
}

fn vkwitness(arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vkwitness"));
    command
        .args(arguments)
        .current_dir(stored(""))
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command.output().unwrap()
}

#[test]
fn every_annotation_of_a_capture_is_understood() {
    let (mut reader, mut blocks) = (CaptureReader::open(&stored("capture.gfxr")).unwrap(), [0; 2]);
    while let Some(entry) = reader.next_block().unwrap() {
        match entry.block {
            Block::Annotation { label, data, .. } => {
                blocks[0] += Annotation::parse(label, data).map(|_| 1).unwrap()
            }
            Block::Call { .. } => blocks[1] += entry.command.map(|_| 1).unwrap(),
            _ => {}
        }
    }
    assert!(blocks.iter().all(|count| *count > 20), "{blocks:?}");
}

#[test]
fn findings_are_read_and_still_serve_as_a_baseline() {
    let findings = findings_file::read(&stored("capture.findings.jsonl")).unwrap();
    let [finding] = &findings[..] else { panic!("{findings:#?}") };
    assert_eq!(
        (&finding.rule[..], finding.objects[0].name.as_deref()),
        ("write-after-write", Some("counters"))
    );
    assert!(finding.at.source.as_ref().is_some_and(|source| !source.callers.is_empty()));
    assert_eq!(vkwitness(&["audit", "capture.gfxr"]).status.code(), Some(1));
    assert_eq!(
        vkwitness(&["audit", "capture.gfxr", "--baseline", "capture.findings.jsonl"]).status.code(),
        Some(0)
    );
}

#[test]
fn a_dump_is_still_diagnosed() {
    let text = String::from_utf8(vkwitness(&["crash", "hang.vkdump"]).stdout).unwrap();
    assert!(text.contains("semaphore 'Streaming'"), "{text}");
}
