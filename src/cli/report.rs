use super::crash::SearchArgs;
use super::options::FindingArgs;
use super::{input, output};
use std::path::PathBuf;
use std::process::ExitCode;

/// Writes one offline HTML page with the findings, their source lines, and timelines of images
///
/// The page quotes source code and holds the program's debug names: look at it before sharing it.
#[derive(clap::Args)]
pub struct Args {
    /// A capture, made by vkwitness or by GFXReconstruct, or a crash dump
    file: PathBuf,
    /// The page to write, or replace [default: stdout]
    #[arg(short, long, value_name = "X.html")]
    output: Option<PathBuf>,
    #[command(flatten)]
    findings: FindingArgs,
    #[command(flatten)]
    search: SearchArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let is_shown = args.output.is_none() && std::io::IsTerminal::is_terminal(&std::io::stdout());
    anyhow::ensure!(!is_shown, "name the page to write, as in -o report.html");
    let write = |page: String| {
        output::to_file_or_stdout(args.output.as_deref(), |out| Ok(out.write_all(page.as_bytes())?))
    };
    if crate::crash::dump::is_dump(&args.file) {
        write(crate::report::crash::html(&args.search.open(&args.file)?))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (renderer, filter) = (args.search.source.renderer()?, args.findings.into_filter()?);
    let capture = input::open(&args.file)?;
    let page = crate::report::html(&capture, &filter, args.search.source.symbolizer(), &renderer)?;
    write(page)?;
    Ok(input::conclude(&[&capture], false))
}
