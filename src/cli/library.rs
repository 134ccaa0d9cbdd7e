//! Finds the layer's library: inside this program, or else near it.

use crate::capture::output;
use anyhow::Context;
use std::borrow::Cow;
use std::env::{self, consts};
use std::path::{Path, PathBuf};

/// Empty unless this is a release build with the `embed-layer` feature.
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/layer.bin"));

pub fn file_name() -> String {
    format!("{}vkwitness{}", consts::DLL_PREFIX, consts::DLL_SUFFIX)
}

pub fn contents() -> anyhow::Result<Cow<'static, [u8]>> {
    Ok(if EMBEDDED.is_empty() { std::fs::read(nearby()?)?.into() } else { EMBEDDED.into() })
}

fn nearby() -> anyhow::Result<PathBuf> {
    let (program, name) = (env::current_exe()?, file_name());
    // `cargo test` refreshes only the copy in deps.
    let places = [program.with_file_name("deps").join(&name), program.with_file_name(&name)];
    let found = places.into_iter().find(|path| path.is_file());
    found.with_context(|| format!("{name} is not beside {}", program.display()))
}

/// `scratch` takes an embedded library if the user's cache folder cannot.
pub fn locate(scratch: &Path) -> anyhow::Result<PathBuf> {
    if EMBEDDED.is_empty() {
        return nearby();
    }
    let name = file_name();
    let hash = twox_hash::XxHash64::oneshot(0, EMBEDDED);
    let cached = dirs::cache_dir()
        .and_then(|cache| unpack(&cache.join(format!("vkwitness/{hash:016x}")), &name).ok());
    cached.map_or_else(|| unpack(scratch, &name), Ok).context("cannot unpack the layer")
}

fn unpack(folder: &Path, name: &str) -> std::io::Result<PathBuf> {
    let path = folder.join(name);
    if !path.metadata().is_ok_and(|file| file.len() == EMBEDDED.len() as u64) {
        std::fs::create_dir_all(folder)?;
        output::replace(&path, EMBEDDED)?;
    }
    Ok(path)
}
