//! Does for an Android app what `run` does for a program.

mod adb;
mod pull;
mod setup;

use super::output;
use super::recording::RecordingArgs;
use crate::finding::text::Escaped;
use crate::settings::Settings;
use adb::{Adb, quoted};
use anyhow::{Context, bail, ensure};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

const POLL_PERIOD: Duration = Duration::from_millis(250);

/// Records and audits a debuggable Android app, through adb
///
/// It puts the layer on the device, starts the app and shows findings as they appear. When the app
/// ends, or on Ctrl-C, it restores the device's settings and fetches the files. Give --debug-dir the
/// folder of the app's unstripped libraries to get source lines.
#[derive(clap::Args)]
pub struct Args {
    /// The app's package name, such as com.example.game
    #[arg(required_unless_present = "restore", value_parser = package_name)]
    package: Option<String>,
    /// The device, if several are connected
    #[arg(short, long, env = "ANDROID_SERIAL")]
    serial: Option<String>,
    /// The activity to start [default: the one in the launcher]
    #[arg(long, value_name = "CLASS")]
    activity: Option<String>,
    /// Stop the app after this long
    #[arg(long, value_name = "SECONDS")]
    duration: Option<u64>,
    /// The layer's Android library, or a folder with one for each ABI
    #[arg(long, value_name = "PATH")]
    layer: Option<PathBuf>,
    /// Only restore the settings of a device that was unplugged during a run
    #[arg(long, conflicts_with = "package")]
    restore: bool,
    #[command(flatten)]
    recording: RecordingArgs,
}

fn package_name(text: &str) -> Result<String, &'static str> {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphabetic())
            && part.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    let is_valid = text.split('.').all(is_part);
    is_valid.then(|| text.into()).ok_or("a package name has only letters, digits, _ and dots")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let adb = Adb::connect(args.serial.clone())?;
    if setup::restore(&adb)? {
        output::note("restored the settings that an earlier run had left on the device");
    }
    let Some(package) = &args.package else { return Ok(ExitCode::SUCCESS) };
    let plan = args.recording.plan(Settings::default(), Path::new(package))?;
    let (mut assignments, limit) = (plan.assignments.clone(), setup::LONGEST_PROPERTY_VALUE);
    for (key, value) in &assignments {
        ensure!(value.len() <= limit, "{key}: Android allows values of up to {limit} bytes");
    }
    let library = setup::find_library(args.layer.as_deref(), &setup::check_app(&adb, package)?)?;
    let now = adb.shell(&["date", "+%s"])?;
    let folder = format!("vkwitness-{now}-{}", std::process::id());
    let [file, dump] = ["gfxr", "vkdump"].map(|ending| format!("{folder}/{}.{ending}", pull::STEM));
    // With timestamps, a process that Android restarts replaces nothing.
    assignments.extend([
        ("capture_file", file.as_str()),
        ("crash_dump_file", &dump),
        ("capture_file_timestamp", "true"),
    ]);

    let (interrupt, interrupts) = mpsc::channel();
    ctrlc::set_handler(move || _ = interrupt.send(()))?;
    adb.shell(&["am", "force-stop", package])?;
    adb.shell(&["run-as", package, "mkdir", &folder])?;
    let watched = setup::enable(&adb, package, &library, &assignments)
        .and_then(|()| with_log(&adb, &now, || watch(&adb, package, &args, &interrupts)));
    let stopped = adb.shell(&["am", "force-stop", package]);
    let restored = setup::restore(&adb);
    let pulled = stopped.and_then(|_| pull::pull(&adb, package, &folder, &plan.capture));
    let pulled = pulled.with_context(|| format!("the files stay in the app's folder {folder}"));
    let errors = [watched.as_ref().err(), restored.as_ref().err(), pulled.as_ref().err()];
    errors.iter().flatten().for_each(|error| output::error(format_args!("{error:#}")));
    let has_failed = errors.iter().any(Option::is_some);

    let receipts = pulled.unwrap_or_default();
    ensure!(
        has_failed || !receipts.is_empty() || !plan.settings.is_recording(),
        "{package} created no Vulkan instance with the layer; `adb logcat -s vulkan` may say why"
    );
    let earned = plan.conclude(&receipts);
    Ok(ExitCode::from(if has_failed { super::EXIT_BAD_INPUT } else { earned }))
}

/// Shows the layer's messages and the loader's errors, from the device's time `since`, during `work`.
fn with_log(
    adb: &Adb,
    since: &str,
    work: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let since = format!("{since}.000");
    let mut logcat =
        adb.follow(&["logcat", "-v", "raw", "-T", &since, "-s", "vkwitness", "vulkan:E"])?;
    let log = BufReader::new(logcat.stdout.take().context("adb has no output")?);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for line in log.split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(line.trim_ascii_end());
                let _ = writeln!(std::io::stderr(), "{}", Escaped(&line));
            }
        });
        let outcome = work();
        // It has ended by itself if the device is gone.
        let _ = logcat.kill().and_then(|()| logcat.wait());
        outcome
    })
}

/// Starts the app, and returns when it has ended or is to be stopped.
fn watch(adb: &Adb, package: &str, args: &Args, interrupts: &Receiver<()>) -> anyhow::Result<()> {
    let component = match &args.activity {
        Some(activity) => format!("{package}/{activity}"),
        None => {
            let resolve = ["cmd", "package", "resolve-activity", "--brief", "-c"];
            let found = adb
                .shell(&[&resolve[..], &["android.intent.category.LAUNCHER", package]].concat())?;
            let component = found.lines().last().filter(|line| line.starts_with(package));
            component.context("the app has no launcher activity; name one with --activity")?.into()
        }
    };
    // `am` reports most failures only in words.
    let answer = adb.script(&(quoted(&["am", "start", "-W", "-n", &component])? + " 2>&1"))?;
    if let Some(error) = answer.lines().rfind(|line| line.starts_with("Error")) {
        bail!("cannot start {component}: {error}");
    }
    output::note(format_args!("{package} is running; Ctrl-C stops it and fetches the files"));
    let (start, limit) = (Instant::now(), args.duration.map_or(Duration::MAX, Duration::from_secs));
    let is_running = quoted(&["pidof", package])? + " || true";
    while interrupts.recv_timeout(POLL_PERIOD).is_err()
        && start.elapsed() < limit
        && !adb.script(&is_running)?.is_empty()
    {}
    Ok(())
}
