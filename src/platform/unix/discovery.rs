//! How the Vulkan loader finds its JSON files: in `vulkan/FOLDER` under the XDG folders.

use crate::platform::Audience;
use rustix::process::{getegid, geteuid, getgid, getuid};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn folders(variable: &str, default: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).filter(|list| !list.is_empty()).unwrap_or(default.into());
    env::split_paths(&list).collect()
}

/// The data folders that all users share.
pub fn shared_folders() -> Vec<PathBuf> {
    folders("XDG_DATA_DIRS", "/usr/local/share:/usr/share")
}

/// The data folder to install into.
pub fn install_folder(audience: Audience) -> Option<PathBuf> {
    match audience {
        Audience::User => super::data_folder(),
        Audience::Everyone => Some("/usr/local/share".into()),
    }
}

/// The files that the loader finds for a folder such as `icd.d`, in its order.
pub fn registered(folder: &str) -> Vec<PathBuf> {
    let roots = (super::files::user_folder("XDG_CONFIG_HOME", ".config").into_iter())
        .chain(folders("XDG_CONFIG_DIRS", "/etc/xdg"))
        .chain(["/etc".into()])
        .chain(super::data_folder())
        .chain(shared_folders());
    let listings = roots.filter_map(|root| fs::read_dir(root.join("vulkan").join(folder)).ok());
    let files = listings.flatten().flatten().map(|entry| entry.path());
    files.filter(|path| path.extension().is_some_and(|it| it == "json")).collect()
}

/// Makes the loader see a file in a folder. Lying there is enough.
pub fn register(_: Audience, _folder: &str, _manifest: &Path) -> io::Result<()> {
    Ok(())
}

/// Lets all users read a file that was created private.
pub fn make_public(file: &Path) -> io::Result<()> {
    fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o644))
}

/// Removing the file is enough.
pub fn unregister(_: Audience, _folder: &str, _manifest: &Path) -> io::Result<()> {
    Ok(())
}

/// Whether the loader ignores the user's own layers and search paths in this process.
pub fn is_elevated() -> bool {
    getuid() != geteuid() || getgid() != getegid()
}
