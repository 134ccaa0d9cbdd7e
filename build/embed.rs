//! Builds the layer a second time, alone and with LTO, for release programs to carry.

use crate::variable;
use std::{env, fs, path::Path, process::Command};

const INPUTS: [&str; 3] = ["src", "Cargo.toml", "Cargo.lock"];

/// Writes `OUT_DIR/layer.bin`, which is empty when nothing is embedded.
pub fn layer(out: &Path) {
    let embedded = out.join("layer.bin");
    if env::var_os("CARGO_FEATURE_EMBED_LAYER").is_none() || variable("PROFILE") != "release" {
        fs::write(embedded, []).expect("OUT_DIR is writable");
        return;
    }
    for input in INPUTS {
        println!("cargo:rerun-if-changed={input}");
    }
    let target = variable("TARGET");
    let folder = out.join("layer");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["rustc", "--lib", "--crate-type", "cdylib", "--release", "--locked"])
        .args(["--no-default-features", "--target", &target, "--target-dir"])
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    for (name, _) in env::vars().filter(|(name, _)| name.starts_with("CARGO_FEATURE_")) {
        cargo.env_remove(name);
    }
    let status = cargo.status().expect("cargo runs");
    assert!(status.success(), "building the layer failed");
    let library = match variable("CARGO_CFG_TARGET_OS").as_str() {
        "windows" => "vkwitness.dll",
        "macos" => "libvkwitness.dylib",
        _ => "libvkwitness.so",
    };
    fs::copy(folder.join(target).join("release").join(library), embedded)
        .expect("cargo built the layer");
}
