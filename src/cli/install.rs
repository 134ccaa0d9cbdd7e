//! Registers the layer with the Vulkan loader, and takes it away again.

use super::{doctor, library, output};
use crate::capture::output::replace;
use crate::layer::manifest::{self, Flavor};
use crate::platform::{Audience, discovery};
use anyhow::Context;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

/// Under a data folder, the library's home.
pub const LIBRARY_FOLDER: &str = "vkwitness";
/// Starts the name of a library that was in use when it was to go.
const RETIRED: &str = "retired-";

#[derive(clap::Args)]
pub struct AudienceArgs {
    /// For every user, and for elevated programs; this needs root or an administrator
    #[arg(long)]
    all_users: bool,
}

impl AudienceArgs {
    fn resolve(&self) -> anyhow::Result<(Audience, PathBuf)> {
        let audience = if self.all_users { Audience::Everyone } else { Audience::User };
        let folder = discovery::install_folder(audience);
        Ok((audience, folder.context("there is no home folder to install into")?))
    }
}

/// Registers the layer for this user, so that VKWITNESS=1 or vkconfig turns it on
///
/// It writes one library and two manifests. Run it again after an upgrade; running programs are not
/// disturbed. `run` does not need it.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    audience: AudienceArgs,
    /// Only write the files, into a folder that can be moved, such as a package's `share`
    #[arg(long, value_name = "FOLDER", conflicts_with = "all_users")]
    into: Option<PathBuf>,
}

/// Removes what `install` wrote
#[derive(clap::Args)]
pub struct UninstallArgs {
    #[command(flatten)]
    audience: AudienceArgs,
}

fn library_in(data_folder: &Path) -> PathBuf {
    data_folder.join(LIBRARY_FOLDER).join(library::file_name())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (audience, folder) = match &args.into {
        Some(folder) => (Audience::Everyone, folder.clone()),
        None => args.audience.resolve()?,
    };
    let (library, contents) = (library_in(&folder), library::contents()?);
    let is_movable = args.into.is_some();
    let named = if is_movable { library_in(&Path::new("..").join("..")) } else { library.clone() };
    // A movable copy may meet any loader.
    let is_loader_recent = !is_movable && doctor::loader_knows_layer_settings();
    let put = |path: &Path, contents: &[u8]| {
        let written = write(path, contents).and_then(|()| match audience {
            Audience::Everyone => discovery::make_public(path),
            Audience::User => Ok(()),
        });
        written.with_context(|| format!("cannot write {}", path.display()))?;
        output::note(format_args!("wrote {}", path.display()));
        anyhow::Ok(())
    };
    // The library comes first, so that no manifest ever names a missing one.
    put(&library, &contents)?;
    for flavor in Flavor::BOTH {
        let path = flavor.path(&folder);
        put(&path, manifest::text(flavor, &named, is_loader_recent)?.as_bytes())?;
        if !is_movable {
            discovery::register(audience, flavor.folder_name(), &path)
                .with_context(|| format!("cannot register {}", path.display()))?;
        }
    }
    sweep(&library);
    if !is_movable {
        output::note("start a program with VKWITNESS=1 in its environment, or use vkconfig");
    }
    Ok(ExitCode::SUCCESS)
}

pub fn uninstall(args: UninstallArgs) -> anyhow::Result<ExitCode> {
    let (audience, folder) = args.audience.resolve()?;
    let library = library_in(&folder);
    for flavor in Flavor::BOTH {
        discovery::unregister(audience, flavor.folder_name(), &flavor.path(&folder))
            .context("cannot unregister the layer")?;
    }
    let mut files = Vec::from(Flavor::BOTH.map(|flavor| flavor.path(&folder)));
    files.push(library.clone());
    files.retain(|file| file.exists());
    for file in &files {
        let removed = fs::remove_file(file).or_else(|error| retire(file, error));
        removed.with_context(|| format!("cannot remove {}", file.display()))?;
        output::note(format_args!("removed {}", file.display()));
    }
    sweep(&library);
    // It stays if the user keeps something else there.
    let _ = fs::remove_dir(folder.join(LIBRARY_FOLDER));
    if files.is_empty() {
        output::note(format_args!("nothing is installed in {}", folder.display()));
    }
    Ok(ExitCode::SUCCESS)
}

/// Swaps in a new file, so that a running program keeps the one that it has mapped.
fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let attempt = || replace(path, contents).map(drop);
    attempt().or_else(|error| retire(path, error).and_then(|()| attempt()))
}

/// Windows lets a loaded library be renamed, but neither replaced nor removed.
fn retire(path: &Path, error: io::Error) -> io::Result<()> {
    let names = (1..).map(|number| path.with_file_name(format!("{RETIRED}{number}")));
    let is_in_use = error.kind() == io::ErrorKind::PermissionDenied && path.is_file();
    let free = names.take_while(|_| is_in_use).find(|name| !name.exists());
    free.and_then(|free| fs::rename(path, free).ok()).ok_or(error)
}

/// Removes the retired libraries that no program uses any more.
fn sweep(library: &Path) {
    let entries = library.parent().and_then(|folder| fs::read_dir(folder).ok());
    for entry in entries.into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(RETIRED) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
