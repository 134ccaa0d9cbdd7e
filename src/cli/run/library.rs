//! Finds the layer's library: inside this program, or else near it.

use crate::capture::output;
use anyhow::Context;
use std::env::{self, consts};
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

/// Empty unless this is a release build with the `embed-layer` feature.
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/layer.bin"));

/// `scratch` takes an embedded library if the user's cache folder cannot.
pub fn locate(scratch: &Path) -> anyhow::Result<PathBuf> {
    let name = format!("{}vkwitness{}", consts::DLL_PREFIX, consts::DLL_SUFFIX);
    if EMBEDDED.is_empty() {
        let program = env::current_exe()?;
        // `cargo test` refreshes only the copy in deps.
        let places = [program.with_file_name("deps").join(&name), program.with_file_name(&name)];
        return places
            .into_iter()
            .find(|path| path.is_file())
            .with_context(|| format!("{name} is not beside {}", program.display()));
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(EMBEDDED);
    let cached = crate::platform::cache_folder().and_then(|cache| {
        unpack(&cache.join(format!("vkwitness/{:016x}", hasher.finish())), &name).ok()
    });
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
