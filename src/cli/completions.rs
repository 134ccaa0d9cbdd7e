use super::{Cli, output};
use clap::CommandFactory;
use std::process::ExitCode;

/// Prints a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:
  vkwitness completions bash > ~/.local/share/bash-completion/completions/vkwitness")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "vkwitness", &mut script);
    output::to_stdout(|out| Ok(out.write_all(&script)?))?;
    Ok(ExitCode::SUCCESS)
}
