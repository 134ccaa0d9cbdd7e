//! Starts a program under the layer, and completes its files however it ends.

use super::options::{FailOn, SourceArgs, SuppressArgs};
use super::{library, output, recover};
use crate::capture::receipt::{self, Receipt};
use crate::capture::{self, Liveness, findings_file, output as files};
use crate::finding::Finding;
use crate::finding::text::{Escaped, Renderer};
use crate::format::{Codec, write};
use crate::layer::NAME;
use crate::layer::manifest::{self, Flavor};
use crate::platform;
use crate::ranges::Ranges;
use crate::settings::{Settings, variable_for};
use anyhow::{Context, anyhow, bail};
use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// Runs a program, recording a capture and auditing it
///
/// The program keeps its input, output and exit status. When it has ended, in whatever way, the
/// findings and a summary are shown on stderr.
#[derive(clap::Args)]
pub struct Args {
    /// The capture to write, or replace; findings go beside it [default: PROGRAM_TIMESTAMP.gfxr]
    #[arg(short, long, value_name = "X.gfxr")]
    output: Option<PathBuf>,
    /// Capture only these frames, counted from 1, such as 100-110,200; each range gets a file
    #[arg(long, value_name = "RANGES", conflicts_with = "no_capture", value_parser = ranges)]
    frames: Option<String>,
    /// Capture only these queue submissions, counted from 0, for programs that never present
    #[arg(long, value_name = "RANGES", conflicts_with_all = ["no_capture", "frames"], value_parser = ranges)]
    submits: Option<String>,
    /// Only audit: write findings, but no capture
    #[arg(long, conflicts_with = "no_audit")]
    no_capture: bool,
    /// Only capture
    #[arg(long)]
    no_audit: bool,
    /// Overwrite images with magenta wherever the program discards their contents
    #[arg(long)]
    poison: bool,
    /// The least severe finding that turns the program's success into exit status 1
    #[arg(long, value_enum, value_name = "SEVERITY", default_value_t = FailOn::Never)]
    fail_on: FailOn,
    /// Sets one of the layer's settings
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    hidden: SuppressArgs,
}

fn ranges(text: &str) -> Result<String, String> {
    text.parse::<Ranges>().map(|ranges| ranges.to_string())
}

impl Args {
    /// What the command line sets, as keys and values.
    fn assignments(&self) -> anyhow::Result<Vec<(&str, &str)>> {
        let flags = [
            (self.no_capture, ("capture", "false")),
            (self.no_audit, ("audit", "false")),
            (self.poison, ("poison", "true")),
        ];
        let pairs = self.set.iter().map(|pair| {
            pair.split_once('=').with_context(|| format!("--set {pair}: expected KEY=VALUE"))
        });
        let ranges = [("capture_frames", &self.frames), ("capture_queue_submits", &self.submits)];
        let ranges =
            ranges.into_iter().filter_map(|(key, value)| Some(Ok((key, value.as_deref()?))));
        pairs
            .chain(ranges)
            .chain(flags.into_iter().filter(|flag| flag.0).map(|flag| Ok(flag.1)))
            .collect()
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut command = Command::new(&args.program[0]);
    command.args(&args.program[1..]);
    let (mut settings, _) = Settings::load(Vec::new());
    for (key, value) in args.assignments()? {
        settings.set(key, value).map_err(|problem| anyhow!("--set: {problem}"))?;
        command.env(variable_for(key), value);
    }
    let renderer = Renderer {
        color: output::wants_color(&std::io::stderr()),
        sources: args.source.folders()?,
    };
    let mut hidden = args.hidden.load()?;
    hidden.patterns.append(&mut settings.suppress.patterns);
    settings.suppress = hidden;
    let capture = choose_path(args.output.as_deref(), &settings, args.program[0].as_ref())?;
    let folder = tempfile::Builder::new()
        .prefix("vkwitness-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    enable_layer(&mut command, folder.path())?;
    command
        .env(variable_for("capture_file"), &capture)
        .env(variable_for("capture_file_timestamp"), "false");

    let status = platform::run_to_end(&mut command)
        .with_context(|| format!("cannot run {}", args.program[0].display()))?;

    let receipts = receipt::read_all(folder.path());
    let mut text = String::new();
    if receipts.is_empty() {
        write_empty(&capture, &settings)
            .with_context(|| format!("cannot write {}", capture.display()))?;
        text += "vkwitness: no Vulkan instance was seen, so nothing was recorded or audited. The program \
                 may not use Vulkan, may load its driver without the loader, or the layer may be disabled: \
                 `vkwitness doctor` checks that.\n";
    }
    let (mut has_failing_finding, mut is_incomplete) = (false, false);
    for receipt in &receipts {
        match conclude(receipt, &settings, &args.source, &renderer, &mut text) {
            Ok(findings) => has_failing_finding |= args.fail_on.is_met(&findings),
            Err(error) => {
                output::error(format_args!("{error:#}"));
                is_incomplete = true;
            }
        }
    }
    let _ = std::io::stderr().write_all(text.as_bytes());
    Ok(ExitCode::from(match status {
        0 if has_failing_finding => 1,
        0 if is_incomplete => super::EXIT_BAD_INPUT,
        status => status,
    }))
}

/// The capture's absolute path, once it is clear that it can be written.
pub(super) fn choose_path(
    asked: Option<&Path>,
    settings: &Settings,
    program: &Path,
) -> anyhow::Result<PathBuf> {
    let path = match (asked, &settings.capture_file) {
        (Some(path), _) => path.into(),
        (None, Some(path)) if !settings.capture_file_timestamp => path.clone(),
        (None, Some(path)) => files::first_free(&files::with_timestamp(path)),
        (None, None) => files::first_free(&files::default_path(program)),
    };
    let check = || -> anyhow::Result<PathBuf> {
        let path = std::path::absolute(&path)?;
        if path.to_str().is_none() {
            bail!("the path is not valid UTF-8");
        }
        if capture::liveness(&path) == Liveness::InUse {
            bail!("another program is being recorded there");
        }
        for file in [&path, &files::findings_path(&path)].into_iter().filter(|file| file.exists()) {
            if !std::fs::File::options().write(true).open(file)?.metadata()?.is_file() {
                bail!("it is not a regular file");
            }
        }
        tempfile::tempfile_in(path.parent().unwrap_or(&path))?;
        Ok(path)
    };
    check().with_context(|| format!("cannot write {}", path.display()))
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

/// Completes one recording, adds its findings and summary to `text`, and returns the findings.
pub(super) fn conclude(
    receipt: &Receipt,
    settings: &Settings,
    source: &SourceArgs,
    renderer: &Renderer,
    text: &mut String,
) -> anyhow::Result<Vec<Finding>> {
    let path = receipt.findings.as_ref().context("a recording's files could not be written")?;
    if !receipt.finished && is_running(receipt) {
        *text += &format!(
            "vkwitness: process {} still runs, and will complete {} itself\n",
            receipt.process,
            shown(path)
        );
        let mut findings = findings_file::read(path)?;
        findings.retain(|finding| !settings.suppress.hides(finding));
        return Ok(findings);
    }
    for capture in receipt.later_captures.iter().filter(|_| !receipt.finished) {
        recover::complete(capture, false)?;
    }
    let (mut findings, coverage) = match receipt.capture.as_ref().filter(|_| !receipt.finished) {
        Some(capture) => recover::complete(capture, settings.audit)?,
        None => (findings_file::read(path).with_context(|| shown(path))?, receipt.coverage.clone()),
    };
    source.symbolizer().resolve(&mut findings);
    findings_file::write(path, &findings).with_context(|| shown(path))?;
    let hidden = findings.extract_if(.., |finding| settings.suppress.hides(finding)).count();
    findings.iter().for_each(|finding| *text += &format!("{}\n", renderer.finding(finding)));
    *text += &output::hidden_line(hidden as u64);
    let written: Vec<_> = receipt
        .capture
        .iter()
        .chain(&receipt.later_captures)
        .chain([path])
        .map(|path| shown(path))
        .collect();
    *text += &format!("vkwitness: wrote {}\n", written.join(" and "));
    *text += &if settings.audit {
        renderer.summary(&findings, &coverage)
    } else {
        "vkwitness: the audit was off\n".into()
    };
    Ok(findings)
}

/// A launcher may leave the real program running.
fn is_running(receipt: &Receipt) -> bool {
    match receipt.later_captures.last().or(receipt.capture.as_ref()).map(|it| capture::liveness(it))
    {
        // A trimmed capture is complete as soon as its range has ended.
        None | Some(Liveness::Complete) => platform::is_running(receipt.process),
        Some(liveness) => liveness == Liveness::InUse,
    }
}

fn shown(path: &Path) -> String {
    let relative = env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok());
    Escaped(&relative.unwrap_or(path).to_string_lossy()).to_string()
}
