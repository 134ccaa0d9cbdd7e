//! Options that several subcommands take.

use super::{input, output};
use crate::finding::excerpt::SourceFolders;
use crate::finding::rule::RULES;
use crate::finding::suppress::{Suppression, Suppressions};
use crate::finding::text::Renderer;
use crate::finding::{Finding, Severity};
use crate::query::{Capabilities, FindingFilter, Ranges, Slice, Symbolizer};
use clap::builder::PossibleValuesParser;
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
    pub debug_dir: Vec<PathBuf>,
}

impl SourceArgs {
    pub fn folders(&self) -> anyhow::Result<SourceFolders> {
        let mut folders = SourceFolders::working_directory();
        for folder in &self.source_dir {
            anyhow::Context::with_context(folders.add(folder), || folder.display().to_string())?;
        }
        Ok(folders)
    }

    /// For text on stdout.
    pub fn renderer(&self) -> anyhow::Result<Renderer> {
        Ok(Renderer { color: output::wants_color(&std::io::stdout()), sources: self.folders()? })
    }

    pub fn symbolizer(&self) -> Symbolizer {
        Symbolizer::new(&self.debug_dir)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum TextOrLines {
    Text,
    /// A JSON object a line
    Jsonl,
}

#[derive(clap::Args)]
pub struct TargetArgs {
    /// Check against another GPU: Vulkan Profiles JSON (`vulkaninfo --json`, vulkan.gpuinfo.org) or
    /// a capture made on it
    #[arg(long, value_name = "PROFILE")]
    target: Option<PathBuf>,
    /// Which of the target file's profiles, if it has several
    #[arg(long, value_name = "NAME", requires = "target")]
    profile: Option<String>,
}

impl TargetArgs {
    pub fn load(&self) -> anyhow::Result<Option<Capabilities>> {
        let load =
            |path: &PathBuf| Capabilities::load(path, self.profile.as_deref(), input::options(&[]));
        Ok(self.target.as_ref().map(load).transpose()?)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Hiding known findings")]
pub struct SuppressArgs {
    /// Hide the findings in this file, as `run` or `audit --format jsonl` wrote it
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,
    /// Hide by RULE, object:NAME, RULE:NAME or fingerprint; rules and names take * and ?
    #[arg(long, value_name = "PATTERN")]
    suppress: Vec<Suppression>,
    /// Read such patterns from a file, one a line
    #[arg(long, value_name = "FILE")]
    suppress_file: Vec<PathBuf>,
}

impl SuppressArgs {
    pub fn load(&self) -> anyhow::Result<Suppressions> {
        let mut all = Suppressions::default();
        all.patterns.clone_from(&self.suppress);
        let baselines = self.baseline.iter().try_for_each(|path| all.add_baseline(path));
        let files = self.suppress_file.iter().try_for_each(|path| all.add_file(path));
        baselines.and(files).map_err(anyhow::Error::msg)?;
        Ok(all)
    }
}

/// The options that say which findings to show.
#[derive(clap::Args)]
pub struct FindingArgs {
    #[command(flatten)]
    slice: SliceArgs,
    /// Only findings of these rules
    #[arg(long, value_delimiter = ',', hide_possible_values = true,
        value_parser = PossibleValuesParser::new(RULES.iter().map(|rule| rule.name)))]
    rule: Vec<String>,
    /// Only findings about this object: an id or a debug name
    #[arg(long)]
    object: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    suppress: SuppressArgs,
}

impl FindingArgs {
    pub fn into_filter(self) -> anyhow::Result<FindingFilter> {
        Ok(FindingFilter {
            suppressions: self.suppress.load()?,
            target: self.target.load()?,
            slice: self.slice.into(),
            rules: self.rule,
            object: self.object,
            least_severity: None,
        })
    }
}
