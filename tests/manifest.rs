//! The checked-in manifest and the manual say what the table of settings says.

use std::path::Path;
use std::{env, fs};
use vkwitness::layer::manifest::{self, Flavor};
use vkwitness::settings::describe;

/// `expected` makes the file's right contents from its present ones.
fn check_or_update(file: &str, expected: impl Fn(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let present = fs::read_to_string(&path).unwrap();
    if env::var_os("VKWITNESS_TEST_UPDATE").is_some() {
        return fs::write(path, expected(&present)).unwrap();
    }
    assert!(
        present == expected(&present),
        "{file} is stale: run VKWITNESS_TEST_UPDATE=1 cargo test --test manifest"
    );
}

#[test]
fn the_manual_is_current() {
    check_or_update("docs/settings.md", |present| {
        let (start, end) = ("<!-- From src/settings/table.rs -->\n", "<!-- End of the table -->");
        let (before, after) = (present.split_once(start), present.split_once(end));
        [before.unwrap().0, start, &describe::manual(), end, after.unwrap().1].concat()
    });
}

#[test]
fn the_checked_in_manifest_is_current() {
    check_or_update(&format!("layer_manifest/{}", manifest::FILE_NAME), |_| {
        manifest::text(Flavor::Implicit, "libvkwitness.so".as_ref(), false).unwrap()
    });
}
