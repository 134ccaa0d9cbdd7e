//! Opening captures, with a progress bar, and owning up to their flaws.

use super::output;
use crate::query::{Capture, Flaw, Options, Progress};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

/// Smaller files are read before a bar could be.
const LEAST_SIZE_FOR_BAR: u64 = 64 << 20;

pub fn open(path: &Path) -> anyhow::Result<Capture> {
    Ok(Capture::open_with(path, options(&[]))?)
}

/// For a subcommand that prints while it reads in `tasks`, where a bar would get in the way.
pub fn open_for_listing(path: &Path, tasks: &'static [&str]) -> anyhow::Result<Capture> {
    let quiet = if std::io::stdout().is_terminal() { tasks } else { &[] };
    Ok(Capture::open_with(path, options(quiet))?)
}

pub fn options(quiet_tasks: &'static [&str]) -> Options {
    let shown = Mutex::new(None);
    let show = move |Progress { task, done, total }| {
        let mut shown = shown.lock();
        if done == total {
            shown.take().inspect(ProgressBar::finish_and_clear);
        } else if total >= LEAST_SIZE_FOR_BAR && !quiet_tasks.contains(&task) {
            let style =
                ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
            let bar = || {
                ProgressBar::new(total)
                    .with_message(task)
                    .with_style(style.expect("a valid template"))
            };
            shown.get_or_insert_with(bar).set_position(done);
        }
    };
    Options { on_progress: Some(Arc::new(show)), ..Options::default() }
}

/// Warns of each flaw and gives the exit status: 1 if `has_failed`, or else 2 after damage, as an
/// answer for part of a file must not pass for a clean bill. A torn end is how programs die.
pub fn conclude(captures: &[&Capture], has_failed: bool) -> ExitCode {
    let mut is_damaged = false;
    for capture in captures {
        for flaw in capture.flaws() {
            is_damaged |= matches!(flaw, Flaw::Damaged { .. });
            output::warning(format_args!("{}: {flaw}", capture.path().display()));
        }
    }
    ExitCode::from(if is_damaged && !has_failed {
        super::EXIT_BAD_INPUT
    } else {
        has_failed.into()
    })
}
