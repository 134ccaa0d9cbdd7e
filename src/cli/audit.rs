use super::options::{FailOn, SliceArgs, SourceArgs};
use super::output;
use crate::finding::text::Renderer;
use crate::query::{self, FindingFilter};
use std::path::PathBuf;
use std::process::ExitCode;

/// Finds barrier and lifetime faults in any .gfxr capture
#[derive(clap::Args)]
pub struct Args {
    /// A capture, made by vkwitness or by GFXReconstruct
    file: PathBuf,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    slice: SliceArgs,
    /// Only findings of these rules
    #[arg(long, value_delimiter = ',')]
    rule: Vec<String>,
    /// Only findings about this object: an id or a debug name
    #[arg(long)]
    object: Option<String>,
    /// The least severe finding that makes the exit status 1
    #[arg(long, value_enum, value_name = "SEVERITY", default_value_t = FailOn::Warning)]
    fail_on: FailOn,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Diagnostics, then a summary
    Text,
    /// A JSON object a line
    Jsonl,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let sources = args.source.folders()?;
    let mut audit = query::audit(&args.file)?;
    let filter = FindingFilter { slice: args.slice.into(), rules: args.rule, object: args.object };
    audit.findings.retain(|finding| filter.matches(finding));
    args.source.symbolizer().resolve(&mut audit.findings);
    let renderer = Renderer { color: output::wants_color(&std::io::stdout()), sources };
    output::to_stdout(|out| {
        for finding in &audit.findings {
            match args.format {
                Format::Text => writeln!(out, "{}", renderer.finding(finding))?,
                Format::Jsonl => output::json_line(out, finding)?,
            }
        }
        if let Format::Text = args.format {
            write!(out, "{}", renderer.summary(&audit.findings, &audit.coverage))?;
        }
        Ok(())
    })?;
    for flaw in &audit.flaws {
        output::warning(format_args!("{}: {flaw}", args.file.display()));
    }
    Ok(ExitCode::from(u8::from(args.fail_on.is_met(&audit.findings))))
}
