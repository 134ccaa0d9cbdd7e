use super::options::SourceArgs;
use std::process::ExitCode;

/// Serves the Model Context Protocol on stdio, so that a coding agent can question captures
#[derive(clap::Args)]
#[command(after_help = "Example:
  claude mcp add vkwitness -- vkwitness mcp")]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::mcp::serve(args.source.folders()?, args.source.debug_dir)?;
    Ok(ExitCode::SUCCESS)
}
