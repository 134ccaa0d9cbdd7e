use super::crash::SearchArgs;
use std::process::ExitCode;

/// Serves the Model Context Protocol on stdio, so that a coding agent can question captures
#[derive(clap::Args)]
#[command(after_help = "Example:
  claude mcp add vkwitness -- vkwitness mcp")]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::mcp::serve(
        args.search.folders()?,
        args.search.source.debug_dir,
        args.search.shader_dir,
    )?;
    Ok(ExitCode::SUCCESS)
}
