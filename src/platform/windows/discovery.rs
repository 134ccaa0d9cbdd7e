//! How the Vulkan loader finds its JSON files: through lists in the registry.

use super::files::{key_path, listed_files};
use crate::platform::Audience;
use std::io;
use std::path::{Path, PathBuf};
use windows_registry::{CURRENT_USER, Key, LOCAL_MACHINE};
use windows_sys::Win32::UI::Shell::IsUserAnAdmin;

fn hive(audience: Audience) -> &'static Key {
    match audience {
        Audience::User => CURRENT_USER,
        Audience::Everyone => LOCAL_MACHINE,
    }
}

/// The registry's name for what is a folder elsewhere.
fn list_for(folder: &str) -> &'static str {
    match folder {
        "implicit_layer.d" => "ImplicitLayers",
        "explicit_layer.d" => "ExplicitLayers",
        "loader_settings.d" => "LoaderSettings",
        _ => "Drivers",
    }
}

/// The loader searches no folders by itself.
pub fn shared_folders() -> Vec<PathBuf> {
    Vec::new()
}

pub fn install_folder(audience: Audience) -> Option<PathBuf> {
    match audience {
        Audience::User => super::data_folder(),
        Audience::Everyone => Some(Path::new(&std::env::var_os("ProgramFiles")?).join("vkwitness")),
    }
}

pub fn registered(folder: &str) -> Vec<PathBuf> {
    let hives = [LOCAL_MACHINE, CURRENT_USER];
    hives.iter().flat_map(|hive| listed_files(hive, list_for(folder))).collect()
}

pub fn register(audience: Audience, folder: &str, manifest: &Path) -> io::Result<()> {
    let list = hive(audience).create(key_path(list_for(folder)))?;
    Ok(list.set_u32(manifest.to_string_lossy(), 0)?)
}

/// A file has the rights of its folder.
pub fn make_public(_file: &Path) -> io::Result<()> {
    Ok(())
}

pub fn unregister(audience: Audience, folder: &str, manifest: &Path) -> io::Result<()> {
    let (path, name) = (key_path(list_for(folder)), manifest.to_string_lossy());
    if hive(audience).open(&path).and_then(|list| list.get_type(&name)).is_ok() {
        hive(audience).create(&path)?.remove_value(&name)?;
    }
    Ok(())
}

pub fn is_elevated() -> bool {
    // SAFETY: it takes nothing.
    unsafe { IsUserAnAdmin() != 0 }
}
