//! Damaged files, the index, and where output goes.

use crate::desk::{Desk, VKWITNESS, assert_has};
use crate::findings::faulty;
use crate::script::Program;
use std::fs;
use std::process::Stdio;

const READERS: [&str; 7] = [
    "audit a.gfxr",
    "info a.gfxr",
    "convert a.gfxr",
    "calls a.gfxr",
    "history a.gfxr 5",
    "report a.gfxr",
    "diff a.gfxr a.gfxr",
];

#[test]
fn what_is_no_capture_is_refused_by_name() {
    let desk = Desk::empty();
    for reader in READERS {
        assert_has(&desk.run(reader, 2).err, &["a.gfxr: No such file"]);
    }
    for contents in ["", "{}"] {
        desk.write("a.gfxr", contents);
        assert_has(&desk.run("info a.gfxr", 2).err, &["a.gfxr: not a capture"]);
    }
    assert_has(&desk.run("info .", 2).err, &["no regular file"]);
}

#[test]
fn a_torn_or_damaged_file_gives_what_precedes_and_the_offset() {
    let (desk, sound) = (Desk::empty(), Program::default().script().bytes);
    let offset = format!("at byte {}", sound.len());
    for (tail, status) in [(&[9u8; 5][..], 0), (&[0xff; 40], 2)] {
        desk.write("a.gfxr", [&sound, tail].concat());
        for reader in READERS {
            let ran = desk.run(reader, status);
            assert_has(&ran.err, &[&offset]);
            assert!(!ran.out.is_empty());
        }
    }
    desk.write("a.gfxr", [&faulty().script().bytes[..], &[0xff; 40]].concat());
    assert_has(&desk.run("audit a.gfxr", 1).out, &["undefined-discard"]);
}

#[test]
fn an_unfinished_capture_comes_with_advice() {
    let desk = Desk::with(&Program::default());
    assert_eq!(desk.run("info a.gfxr", 0).err, "");
    fs::create_dir(desk.path("a.gfxr.spool")).unwrap();
    for reader in READERS {
        assert_has(&desk.run(reader, 0).err, &["`vkwitness recover a.gfxr`"]);
    }
}

#[test]
fn the_index_is_reused_but_never_trusted_over_the_file() {
    let desk = Desk::with(&Program::default());
    let tables = || {
        Vec::from_iter(
            fs::read_dir(desk.path("cache/vkwitness/index")).unwrap().map(Result::unwrap),
        )
    };
    let identities = || Vec::from_iter(tables().iter().map(std::os::unix::fs::DirEntryExt::ino));
    desk.run("index a.gfxr", 0);
    let made = identities();
    READERS.iter().for_each(|reader| drop(desk.run(reader, 0)));
    assert_eq!((made.len(), &made), (3, &identities()));

    // The same size and modification time, with a fault in it.
    let modified = fs::metadata(desk.path("a.gfxr")).unwrap().modified().unwrap();
    desk.write("a.gfxr", Program { discards_in: vec![2], ..Program::default() }.script().bytes);
    fs::File::open(desk.path("a.gfxr")).unwrap().set_modified(modified).unwrap();
    let expected = desk.run("audit a.gfxr", 1).out;

    tables().iter().for_each(|table| fs::write(table.path(), "damaged").unwrap());
    assert_eq!(desk.run("audit a.gfxr", 1).out, expected);
    fs::remove_dir_all(desk.path("cache")).unwrap();
    desk.write("cache", "a file where the cache should be");
    assert_eq!(desk.run("audit a.gfxr", 1).out, expected);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let desk = Desk::with(&Program { filler: 5000, ..Program::default() });
    for reader in READERS.iter().chain(&["completions zsh", "objects a.gfxr"]) {
        let (closed, pipe) = std::io::pipe().unwrap();
        drop(closed);
        let ran = desk
            .command(VKWITNESS)
            .args(reader.split(' '))
            .stdout(pipe)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert!(ran.status.success() && ran.stderr.is_empty(), "{reader}: {ran:?}");
    }
}

#[test]
fn output_never_replaces_a_capture() {
    let desk = Desk::with(&Program::default());
    for command in ["convert", "report"] {
        assert_has(
            &desk.run(&format!("{command} a.gfxr -o a.gfxr"), 2).err,
            &["cannot write a.gfxr: it is a capture"],
        );
        assert_has(
            &desk.run(&format!("{command} a.gfxr -o no/such"), 2).err,
            &["cannot write no/such"],
        );
        desk.run(&format!("{command} a.gfxr -o out"), 0);
        assert_eq!(
            fs::read_to_string(desk.path("out")).unwrap(),
            desk.run(&format!("{command} a.gfxr"), 0).out
        );
    }
}
