use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Resource, getrlimit};
use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

/// A file that these options create can be read by this user alone.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Fails with `WouldBlock` if another process has it. A fork does not inherit it.
pub fn lock(file: &File) -> io::Result<()> {
    Ok(fcntl_lock(file, FlockOperation::NonBlockingLockExclusive)?)
}

/// Writing past the limit would raise SIGXFSZ on the application's thread.
pub fn check_size_limit(size: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if size > limit => Err(io::ErrorKind::FileTooLarge.into()),
        _ => Ok(()),
    }
}

/// It may move the file's position.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub(super) fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.or_else(|| Some(env::home_dir()?.join(under_home)))
}

pub fn data_folder() -> Option<PathBuf> {
    user_folder("XDG_DATA_HOME", ".local/share")
}

/// Where vkconfig puts layers' settings.
#[cfg(not(target_os = "android"))]
pub fn settings_files() -> Vec<PathBuf> {
    Vec::from_iter(data_folder().map(|data| data.join("vulkan/settings.d/vk_layer_settings.txt")))
}
