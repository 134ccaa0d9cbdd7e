use super::options::{FailOn, FindingArgs, SourceArgs};
use super::{input, output};
use std::path::PathBuf;
use std::process::ExitCode;

/// Finds barrier and lifetime faults in any .gfxr capture
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vkwitness audit game.gfxr --object GBuffer_Diffuse
  vkwitness audit game.gfxr --target mac.json --rule unsupported-on-target
  vkwitness audit game.gfxr --baseline known.jsonl --format sarif > findings.sarif")]
pub struct Args {
    /// A capture, made by vkwitness or by GFXReconstruct
    file: PathBuf,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The least severe finding that makes the exit status 1
    #[arg(long, value_enum, value_name = "SEVERITY", default_value_t = FailOn::Warning)]
    fail_on: FailOn,
    #[command(flatten)]
    findings: FindingArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Diagnostics, then a summary
    Text,
    /// A JSON object a line
    Jsonl,
    /// SARIF 2.1.0
    Sarif,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (renderer, filter) = (args.source.renderer()?, args.findings.into_filter()?);
    let capture = input::open(&args.file)?;
    let audit = capture.findings(&filter, args.source.symbolizer())?;
    output::to_stdout(|out| {
        match args.format {
            Format::Text => {
                output::findings(out, &renderer, &audit.findings)?;
                write!(out, "{}", output::hidden_line(audit.suppressed))?;
                write!(out, "{}", renderer.summary(&audit.findings, &audit.coverage))?;
            }
            Format::Jsonl => audit.findings.iter().try_for_each(|it| output::json_line(out, it))?,
            Format::Sarif => output::json(out, &audit.to_sarif(&args.file, &renderer.sources))?,
        }
        Ok(())
    })?;
    Ok(input::conclude(&[&capture], args.fail_on.is_met(&audit.findings)))
}
