//! What `run` and `android` share: the options of a recording, and completing its files.

use super::options::{FailOn, SourceArgs, SuppressArgs};
use super::{output, recover};
use crate::capture::receipt::Receipt;
use crate::capture::{self, Liveness, findings_file, output as files};
use crate::finding::Finding;
use crate::finding::text::{Escaped, Renderer};
use crate::number_list::Ranges;
use crate::platform;
use crate::settings::Settings;
use anyhow::{Context, anyhow, bail};
use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct RecordingArgs {
    /// The capture to write, or replace; findings go beside it [default: PROGRAM_TIMESTAMP.gfxr]
    #[arg(short, long, value_name = "X.gfxr")]
    output: Option<PathBuf>,
    /// Capture only these frames, counted from 1, such as 100-110,200; each range gets a file
    #[arg(long, value_name = "RANGES", conflicts_with = "no_capture", value_parser = ranges)]
    frames: Option<String>,
    /// Capture only these queue submissions, counted from 0, for programs that never present
    #[arg(long, value_name = "RANGES", conflicts_with_all = ["no_capture", "frames"], value_parser = ranges)]
    submits: Option<String>,
    /// Write no capture; with --no-audit too, only crash dumps
    #[arg(long)]
    no_capture: bool,
    /// Do not audit
    #[arg(long)]
    no_audit: bool,
    /// Overwrite images with magenta wherever the program discards their contents
    #[arg(long)]
    poison: bool,
    /// How much is done to explain a lost or hung GPU, in X.vkdump [default: free]
    #[arg(long, value_name = "TIER", value_parser = ["off", "free", "medium", "high"])]
    crash_dump: Option<String>,
    /// Write a dump when pending work makes no progress for this long; 0 for never
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    hang_timeout: Option<String>,
    /// The least severe finding that turns the program's success into exit status 1
    #[arg(long, value_enum, value_name = "SEVERITY", default_value_t = FailOn::Never)]
    fail_on: FailOn,
    /// Sets one of the layer's settings
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    hidden: SuppressArgs,
}

fn ranges(text: &str) -> Result<String, String> {
    text.parse::<Ranges>().map(|ranges| ranges.to_string())
}

fn seconds(text: &str) -> Result<String, std::num::ParseIntError> {
    text.parse::<u32>().map(|seconds| seconds.to_string())
}

impl RecordingArgs {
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
        let values = [
            ("capture_frames", &self.frames),
            ("capture_queue_submits", &self.submits),
            ("crash_dump", &self.crash_dump),
            ("hang_timeout", &self.hang_timeout),
        ];
        let values =
            values.into_iter().filter_map(|(key, value)| Some(Ok((key, value.as_deref()?))));
        pairs
            .chain(values)
            .chain(flags.into_iter().filter(|flag| flag.0).map(|flag| Ok(flag.1)))
            .collect()
    }

    /// `settings` are those that the layer has without the command line.
    pub fn plan(&self, mut settings: Settings, program: &Path) -> anyhow::Result<Plan<'_>> {
        let assignments = self.assignments()?;
        for (key, value) in &assignments {
            settings.set(key, value).map_err(|problem| anyhow!("--set: {problem}"))?;
        }
        let renderer = Renderer {
            color: output::wants_color(&std::io::stderr()),
            sources: self.source.folders()?,
        };
        let mut hidden = self.hidden.load()?;
        hidden.patterns.append(&mut settings.suppress.patterns);
        settings.suppress = hidden;
        let capture = choose_path(self.output.as_deref(), &settings, program)?;
        Ok(Plan { args: self, assignments, settings, capture, renderer })
    }
}

/// A recording whose options have been checked.
pub struct Plan<'a> {
    args: &'a RecordingArgs,
    /// The keys and values to pass to the layer.
    pub assignments: Vec<(&'a str, &'a str)>,
    pub settings: Settings,
    pub capture: PathBuf,
    renderer: Renderer,
}

impl Plan<'_> {
    /// Completes the recordings and shows their findings. Returns the exit status that they earn.
    pub fn conclude(&self, receipts: &[Receipt]) -> u8 {
        let (mut text, mut has_failing_finding, mut is_incomplete) = (String::new(), false, false);
        for receipt in receipts {
            match conclude(receipt, &self.settings, &self.args.source, &self.renderer, &mut text) {
                Ok(findings) => has_failing_finding |= self.args.fail_on.is_met(&findings),
                Err(error) => {
                    output::error(format_args!("{error:#}"));
                    is_incomplete = true;
                }
            }
        }
        let _ = std::io::stderr().write_all(text.as_bytes());
        match (has_failing_finding, is_incomplete) {
            (true, _) => 1,
            (_, true) => super::EXIT_BAD_INPUT,
            _ => 0,
        }
    }
}

/// The capture's absolute path, once it is clear that it can be written.
fn choose_path(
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

/// Completes one recording, adds its findings and summary to `text`, and returns the findings.
fn conclude(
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
    // On Windows, a program cannot remove the spools that it has mapped.
    for capture in receipt.later_captures.iter().chain(&receipt.capture) {
        if receipt.finished {
            capture::discard_spool(capture);
        }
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
pub fn is_running(receipt: &Receipt) -> bool {
    match receipt.later_captures.last().or(receipt.capture.as_ref()).map(|it| capture::liveness(it))
    {
        // A trimmed capture is complete as soon as its range has ended.
        None | Some(Liveness::Complete) => platform::is_running(receipt.process),
        Some(liveness) => liveness == Liveness::InUse,
    }
}

pub fn shown(path: &Path) -> String {
    let relative = env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok());
    Escaped(&relative.unwrap_or(path).to_string_lossy()).to_string()
}
