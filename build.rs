//! vk.xml -> `registry` -> `model` (with `quirks`) -> `emit`.

#[path = "build/declaration.rs"]
mod declaration;
#[path = "build/embed.rs"]
mod embed;
#[path = "build/emit/mod.rs"]
mod emit;
#[path = "build/layout.rs"]
mod layout;
#[path = "build/model.rs"]
mod model;
#[path = "build/quirks/mod.rs"]
mod quirks;
#[path = "build/registry.rs"]
mod registry;
#[path = "build/resolve.rs"]
mod resolve;

use std::{env, fs, path::PathBuf};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    println!("cargo:rerun-if-changed=registry");
    let out = PathBuf::from(variable("OUT_DIR"));
    let registry = registry::Registry::load(&["registry/video.xml", "registry/vk.xml"]);
    let model = resolve::resolve(&registry, layout::Target::from_cargo());
    for (name, source) in emit::all(&registry, &model) {
        fs::write(out.join(name), source).expect("OUT_DIR is writable");
    }
    let system = variable("CARGO_CFG_TARGET_OS");
    if system == "linux" || system == "android" {
        // The loader unloads a layer with each instance, which would pull the code from under
        // our threads and thread-local destructors.
        println!("cargo:rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
    if system == "android" {
        println!("cargo:rustc-link-arg-cdylib=-Wl,-soname,libVkLayer_vkwitness_capture.so");
        // Devices with 16 KB pages load nothing that is aligned to less.
        println!("cargo:rustc-link-arg-cdylib=-Wl,-z,max-page-size=16384");
    }
    embed::layer(&out);
}
