use super::options::SourceArgs;
use super::output;
use crate::capture::{self, Liveness, findings_file, output::findings_path};
use crate::finding::{Coverage, Finding};
use crate::format::CaptureReader;
use crate::query;
use anyhow::{Context, bail};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Completes a capture, and its findings, after its program was killed
///
/// `run` does this by itself. It is needed only for programs that were started in another way.
#[derive(clap::Args)]
pub struct Args {
    /// A capture that has a FILE.spool folder beside it
    file: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let shown = args.file.display();
    match capture::liveness(&args.file) {
        Liveness::InUse => bail!("{shown}: its program is still running"),
        Liveness::Complete => {
            CaptureReader::open(&args.file)?;
            output::note(format_args!("{shown} is complete already"));
        }
        Liveness::Abandoned => {
            let (mut findings, _) = complete(&args.file, true)?;
            args.source.symbolizer().resolve(&mut findings);
            let path = findings_path(&args.file);
            findings_file::write(&path, &findings).with_context(|| path.display().to_string())?;
            output::note(format_args!("completed {shown} and {}", path.display()));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes what is left in a capture's spool. With `audit`, also works out the final findings, whose
/// counts died with the program.
pub fn complete(capture: &Path, audit: bool) -> anyhow::Result<(Vec<Finding>, Coverage)> {
    if capture::liveness(capture) == Liveness::Abandoned {
        let recovery = capture::recover(capture)
            .with_context(|| format!("cannot complete {}", capture.display()))?;
        for sentence in recovery.unfinished.iter().filter_map(query::unfinished_call) {
            output::note(format_args!("{sentence}"));
        }
    }
    if !audit {
        return Ok(Default::default());
    }
    let query::Audit { mut findings, coverage, .. } = query::audit(capture)?;
    // A call that crashed in the driver has its finding on disk, but perhaps no block.
    let mut live = findings_file::read(&findings_path(capture)).unwrap_or_default();
    live.retain(|live| !findings.iter().any(|found| found.fingerprint == live.fingerprint));
    findings_file::settle(&mut live, capture)?;
    findings.append(&mut live);
    Ok((findings, coverage))
}
