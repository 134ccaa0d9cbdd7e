use super::input;
use std::path::PathBuf;
use std::process::ExitCode;

/// Indexes captures ahead of time, so that no later question has to read them whole
#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let captures =
        args.files.iter().map(|file| input::open(file)).collect::<Result<Vec<_>, _>>()?;
    captures.iter().try_for_each(|capture| capture.index_fully())?;
    Ok(input::conclude(&Vec::from_iter(&captures), false))
}
