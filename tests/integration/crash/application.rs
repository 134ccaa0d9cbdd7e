//! `include/vkwitness.h`, through `application.c`, without `vkwitness run`.

use super::*;
use crate::harness::{Outcome, assert_contains, attempt};

/// Builds and runs the program, with the layer installed and these extensions beneath it.
fn run(folder: &Folder, layer: Option<&[&str]>, arguments: &[&str]) -> Checked<Outcome> {
    let (home, root) = (Folder::with_layer_registered(), env!("CARGO_MANIFEST_DIR"));
    let source = format!("{root}/tests/integration/crash/application.c");
    let compiler = Program::new(installed("cc")?).args([
        "-std=c99",
        "-pedantic",
        "-Wall",
        "-Wextra",
        "-Werror",
    ]);
    let compiler = compiler.args([&format!("-I{root}/include"), &source, "-lvulkan"]);
    home.run(&compiler).exits_with(0);
    let program =
        Program::new(home.path("a.out")).args(arguments).env("MESA_VK_MAX_TIMEOUT", "500");
    let program = match layer {
        Some(extensions) => program
            .env("XDG_DATA_HOME", home.path(""))
            .env("VKWITNESS", "1")
            .with_fault_layer(&home, extensions),
        None => program,
    };
    Ok(folder.run(&program).exits_with(0))
}

#[test]
fn the_header_is_harmless_without_the_layer() {
    attempt(|| {
        let folder = Folder::new();
        let outcome = run(&folder, None, &[])?;
        assert_eq!(outcome.stdout, "tier 0, features 0\nblob -8, too large -8\nwait -4, code 0\n");
        assert!(folder.files("").is_empty());
        Ok(())
    });
}

#[test]
fn a_shipping_build_gets_its_callbacks_and_blobs_and_only_a_dump() {
    attempt(|| {
        let folder = Folder::new();
        let outcome = run(&folder, Some(&[]), &[])?;
        let [dump] = &folder.files("")[..] else { panic!("expected one file from {outcome}") };
        assert!(dump.starts_with("a.out_2") && dump.ends_with(".vkdump"), "{dump}");
        let path = folder.path(dump).canonicalize().unwrap();
        let end = format!("begin 1\nend 1, readable, {}\nwait -4, code 1\n", path.display());
        assert_eq!(outcome.stdout, format!("tier 2, features 11\nblob 0, too large -1\n{end}"));
        let json = views(&folder, dump, &["--export", "out"]);
        let blobs = Vec::from_iter(
            items(&json["blobs"])
                .map(|it| ["name", "metadata", "preview"].map(|key| text(&it[key]))),
        );
        assert_eq!(
            blobs,
            [["../level", "text/plain", "</pre><script>\x1b[2J"], ["late", "", "0001"]]
        );
        assert_eq!(std::fs::read(folder.path("out/blob-2.bin")).unwrap(), [0, 1]);
        let shown = folder.run(&vkwitness(&["crash", dump])).exits_with(0).stdout;
        assert_contains(&shown, "</pre><script>\\u{1b}[2J");
        let page = folder.run(&vkwitness(&["report", dump])).exits_with(0).stdout;
        assert_contains(&page, "&lt;/pre&gt;&lt;script&gt;");
        assert_contains(&page, "to reach 1, but nothing submitted takes it past 0");
        assert!(!page.contains("<script"));
        Ok(())
    });
}

#[test]
fn a_dump_that_is_not_kept_exists_during_the_callback_alone() {
    attempt(|| {
        let folder = Folder::new();
        assert_contains(&run(&folder, Some(&[]), &["discard"])?.stdout, "end 1, readable");
        assert!(folder.files("").is_empty());
        Ok(())
    });
}

#[test]
fn a_shader_abort_has_its_messages_and_the_program_still_gets_its_report() {
    attempt(|| {
        let folder = Folder::new();
        let outcome =
            run(&folder, Some(&["VK_KHR_device_fault", "VK_KHR_shader_abort"]), &["abort"])?;
        assert_contains(&outcome.stdout, "code 4\nreports 1: simulated fault\nreports 0: \n");
        let json = views(&folder, &folder.files(".vkdump")[0], &[]);
        assert_eq!(json["summary"]["cause"]["kind"], "shader-abort");
        assert_eq!(
            json["faults"]["abort_messages"],
            serde_json::json!(["mass is negative [07000000]", "second"])
        );
        Ok(())
    });
}
