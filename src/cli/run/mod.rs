//! Starts a program under the layer, and completes its files however it ends.

use super::recording::RecordingArgs;
use super::{crash, library};
use crate::capture::{self, output as files, receipt};
use crate::format::{Codec, write};
use crate::layer::NAME;
use crate::layer::manifest::{self, Flavor};
use crate::platform;
use crate::settings::{Settings, variable_for};
use anyhow::Context;
use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};

/// Runs a program, recording a capture and auditing it
///
/// The program keeps its input, output and exit status. When it has ended, in whatever way, the
/// findings and a summary are shown on stderr.
#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
    #[command(flatten)]
    recording: RecordingArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut command = Command::new(&args.program[0]);
    command.args(&args.program[1..]);
    let plan = args.recording.plan(Settings::load(Vec::new()).0, args.program[0].as_ref())?;
    command.envs(plan.assignments.iter().map(|(key, value)| (variable_for(key), value)));
    let folder = tempfile::Builder::new()
        .prefix("vkwitness-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    enable_layer(&mut command, folder.path())?;
    let dump = crash::choose_path(&plan.settings, &plan.capture)?;
    command
        .env(variable_for("crash_dump_file"), &dump)
        .env(variable_for("capture_file"), &plan.capture)
        .env(variable_for("capture_file_timestamp"), "false");

    let status = platform::run_to_end(&mut command)
        .with_context(|| format!("cannot run {}", args.program[0].display()))?;

    let receipts = receipt::read_all(folder.path());
    if receipts.is_empty() {
        write_empty(&plan.capture, &plan.settings)
            .with_context(|| format!("cannot write {}", plan.capture.display()))?;
        let text = "vkwitness: no Vulkan instance was seen, so nothing was recorded or audited. The program \
                 may not use Vulkan, may load its driver without the loader, or the layer may be disabled: \
                 `vkwitness doctor` checks that.\n";
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
    let earned = plan.conclude(&receipts);
    crash::conclude(folder.path(), &receipts, status, &dump, &args.recording.source);
    Ok(ExitCode::from(if status == 0 { earned } else { status }))
}

/// Makes every loader find and enable our layer, ahead of any installed copy.
pub(super) fn enable_layer(command: &mut Command, folder: &Path) -> anyhow::Result<()> {
    manifest::write(folder, &library::locate(folder)?)
        .context("cannot write the layer's manifests")?;
    command.env(manifest::ENABLE_VARIABLE, "1").env(receipt::FOLDER_VARIABLE, folder);
    let current = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
    // Of two layers with one name, newer loaders take the first.
    let mut search_first = |flavor: Flavor| {
        let [replacing, adding] = flavor.search_variables();
        let name = if current(replacing).is_some() { replacing } else { adding };
        let others = current(name).map(|list| env::split_paths(&list).collect());
        let list = [vec![flavor.folder(folder)], others.unwrap_or_default()].concat();
        env::join_paths(list).map(|list| _ = command.env(name, list))
    };
    search_first(Flavor::Implicit)?;
    // Older ones have no such variable for implicit layers, and take the last.
    if cfg!(windows) {
        search_first(Flavor::Explicit)?;
        let mut enabled = current("VK_LOADER_LAYERS_ENABLE").unwrap_or_default();
        enabled.extend([if enabled.is_empty() { "" } else { "," }, NAME].map(OsString::from));
        command.env("VK_LOADER_LAYERS_ENABLE", enabled);
    } else {
        let data = [platform::discovery::shared_folders(), vec![folder.into()]].concat();
        command.env("XDG_DATA_DIRS", env::join_paths(data)?);
    }
    Ok(())
}

/// Scripts can count on both files even when nothing was recorded.
fn write_empty(capture: &Path, settings: &Settings) -> std::io::Result<()> {
    if settings.capture {
        let mut header = Vec::new();
        write::file_header(&mut header, Codec::None);
        capture::discard_spool(capture);
        files::replace(capture, &header)?;
    }
    files::replace(&files::findings_path(capture), &[]).map(drop)
}
