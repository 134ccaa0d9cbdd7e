//! Options that several subcommands take.

use crate::finding::excerpt::SourceFolders;
use crate::finding::{Finding, Severity};
use crate::query::{Ranges, Slice, Symbolizer};
use std::path::PathBuf;

/// The least severe finding that makes the exit status 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FailOn {
    Error,
    Warning,
    Note,
    Never,
}

impl FailOn {
    pub fn is_met(self, findings: &[Finding]) -> bool {
        let least = match self {
            Self::Error => Severity::Error,
            Self::Warning => Severity::Warning,
            Self::Note => Severity::Note,
            Self::Never => return false,
        };
        findings.iter().any(|finding| finding.severity >= least)
    }
}

#[derive(clap::Args)]
pub struct SliceArgs {
    /// Only these frames, counted from 1, such as 100-110,200
    #[arg(long, value_name = "RANGES")]
    frames: Option<Ranges>,
    /// Only these queue submissions, counted from 0, each with the calls that lead up to it
    #[arg(long, value_name = "RANGES", conflicts_with = "frames")]
    submits: Option<Ranges>,
}

impl From<SliceArgs> for Slice {
    fn from(args: SliceArgs) -> Self {
        args.frames.map(Slice::Frames).or(args.submits.map(Slice::Submits)).unwrap_or_default()
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Source code")]
pub struct SourceArgs {
    /// Also quote source files under this folder; those under the working directory always are
    #[arg(long, value_name = "FOLDER")]
    source_dir: Vec<PathBuf>,
    /// Also look for debug files and moved binaries in this folder
    #[arg(long, value_name = "FOLDER")]
    debug_dir: Vec<PathBuf>,
}

impl SourceArgs {
    pub fn folders(&self) -> anyhow::Result<SourceFolders> {
        let mut folders = SourceFolders::working_directory();
        for folder in &self.source_dir {
            anyhow::Context::with_context(folders.add(folder), || folder.display().to_string())?;
        }
        Ok(folders)
    }

    pub fn symbolizer(&self) -> Symbolizer {
        Symbolizer::new(&self.debug_dir)
    }
}
