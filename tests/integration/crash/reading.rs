//! The file itself, and the ways to read it.

use std::os::unix::fs::PermissionsExt;

use vkwitness::query::crash::{CauseKind, Crash, Search};

use super::*;
use crate::harness::{assert_contains, attempt};

fn endless_dispatch() -> Checked<Dumped> {
    let program = losing("endless_dispatch").env("A_SECRET", "swordfish");
    Dumped::by(Folder::new(), &["--crash-dump", "high"], &program, GAVE_UP)
}

#[test]
fn a_dump_is_private_plain_zstd_without_the_environment_or_idle_shaders() {
    attempt(|| {
        let Dumped { folder, json, .. } = endless_dispatch()?;
        assert_eq!(folder.path(DUMP).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let document = zstd::decode_all(&std::fs::read(folder.path(DUMP)).unwrap()[..]).unwrap();
        let document = String::from_utf8(document).unwrap();
        assert!(
            document.contains(&hex::encode("cells"))
                && !document.contains(&hex::encode("unreleased"))
        );
        assert!(!document.contains("swordfish") && !document.contains(&hex::encode("swordfish")));
        assert!(items(&json["objects"]).any(|it| it["type"] == "VkShaderModule"));
        let crash = Crash::open(folder.path(DUMP), Search::default()).unwrap();
        assert_eq!(crash.summary().cause.kind, CauseKind::Unknown);
        Ok(())
    });
}

#[test]
fn a_stripped_shader_gets_its_lines_from_a_search_folder() {
    attempt(|| {
        let dumped = endless_dispatch()?;
        let (folder, source) =
            (&dumped.folder, include_str!("../../../examples/crashes/endless.comp"));
        for (flag, source, expected) in [
            ("-g", source.replace("* 3", "* 5"), Value::Null),
            ("-g", source.into(), "for (uint step = 0; step < steps; step++) {".into()),
            ("-gVS", source.into(), "for (uint step = 0; step < steps; step++) {".into()),
        ] {
            folder.write("a.comp", format!("#version 460\n{source}"));
            let compiler = Program::new(installed("glslangValidator")?);
            folder.run(&compiler.args([flag, "--target-env", "vulkan1.2", "a.comp"])).exits_with(0);
            let shaders = views(folder, DUMP, &["--shader-dir", "."]);
            assert_eq!(shaders["summary"]["cause"]["shader_lines"][0]["text"], expected, "{flag}");
        }
        Ok(())
    });
}

#[test]
fn a_damaged_file_gets_a_clear_error() {
    attempt(|| {
        let Dumped { folder, .. } = endless_dispatch()?;
        let whole = std::fs::read(folder.path(DUMP)).unwrap();
        let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 0x40], &whole[at + 1..]].concat();
        for (bytes, cause) in [
            (Vec::new(), "not a vkwitness crash dump"),
            (flipped(16), "a dump of version 65"),
            (whole[..whole.len() / 2].into(), "damaged or cut short"),
            (whole[..whole.len() - 2].into(), "damaged or cut short"),
            (flipped(whole.len() / 2), "damaged or cut short"),
        ] {
            folder.write("bad.vkdump", bytes);
            let outcome = folder.run(&vkwitness(&["crash", "bad.vkdump"])).exits_with(2);
            assert_contains(&outcome.stderr, "bad.vkdump: ");
            assert_contains(&outcome.stderr, cause);
        }
        Ok(())
    });
}
