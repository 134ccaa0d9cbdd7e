//! Other projects' programs, which a test needs in CI and does without elsewhere.

use std::env;
use std::io::Write;
use std::path::PathBuf;

/// Writes past the test harness's capture, so that a skip is seen.
pub fn skip(reason: &str) {
    let test = std::thread::current();
    let line = format!("SKIPPED {}: {reason}\n", test.name().unwrap_or_default());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

pub fn missing(what: &str) {
    assert!(env::var("CI").as_deref() != Ok("true"), "{what} is not installed");
    skip(&format!("{what} is not installed"));
}

/// A program on `PATH`.
pub fn tool(name: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&folders).map(|it| it.join(name)).find(|path| path.is_file());
    if found.is_none() {
        missing(name);
    }
    found
}

/// A tool of the GFXReconstruct that `VKWITNESS_TEST_GFXR` names. Debian's is too old to stand in.
pub fn current_tool(name: &str) -> Option<PathBuf> {
    let Some(root) = env::var_os("VKWITNESS_TEST_GFXR").map(PathBuf::from) else {
        skip("VKWITNESS_TEST_GFXR names no current GFXReconstruct");
        return None;
    };
    let places = [format!("bin/gfxrecon-{name}"), format!("tools/{name}/gfxrecon-{name}")];
    let found = places.iter().map(|place| root.join(place)).find(|path| path.is_file());
    Some(found.unwrap_or_else(|| panic!("{} has no gfxrecon-{name}", root.display())))
}
