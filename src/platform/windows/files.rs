//! Files take their access rights from their folder, which in a user's profile is private.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use windows_registry::{CURRENT_USER, Key, LOCAL_MACHINE};

pub fn private_file() -> OpenOptions {
    File::options()
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

/// The lock does not bind mapped views, which is how the file is used.
pub fn lock(file: &File) -> io::Result<()> {
    Ok(file.try_lock()?)
}

/// Only a full disk limits a file, and that is an ordinary error.
pub fn check_size_limit(_size: u64) -> io::Result<()> {
    Ok(())
}

pub fn write_all_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}

/// Files are not sparse unless they ask to be, so this takes the space.
pub fn reserve(file: &File, size: u64) -> io::Result<()> {
    file.set_len(size)
}

pub fn can_pin_files_in(_: &std::path::Path) -> bool {
    false
}

pub fn data_folder() -> Option<PathBuf> {
    Some(PathBuf::from(std::env::var_os("LOCALAPPDATA")?).join("vkwitness"))
}

pub(super) fn key_path(list: &str) -> String {
    format!(r"SOFTWARE\Khronos\Vulkan\{list}")
}

/// The files in one of the loader's lists. Each is the name of a value, which is 0 if it counts.
pub(super) fn listed_files(hive: &Key, list: &str) -> Vec<PathBuf> {
    let Ok(key) = hive.open(key_path(list)) else { return Vec::new() };
    let names = key.values().into_iter().flatten().map(|value| value.0);
    names.filter(|name| key.get_u32(name) == Ok(0)).map(PathBuf::from).collect()
}

pub fn settings_files() -> Vec<PathBuf> {
    [LOCAL_MACHINE, CURRENT_USER].iter().flat_map(|hive| listed_files(hive, "Settings")).collect()
}
