use super::options::SliceArgs;
use super::{input, output};
use crate::query::Conversion;
use std::path::PathBuf;
use std::process::ExitCode;

/// Writes a capture as the JSON lines of `gfxrecon-convert --format jsonl`
#[derive(clap::Args)]
#[command(after_help = "Example:
  vkwitness convert game.gfxr --frames 100-110 --names | jq 'select(.names)'")]
pub struct Args {
    /// A capture, made by vkwitness or by GFXReconstruct
    file: PathBuf,
    /// The file to write, or replace [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    slice: SliceArgs,
    /// Add to each call the debug names of its objects, as "names": {"ID": "NAME"}
    #[arg(long)]
    names: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let conversion = Conversion { slice: args.slice.into(), names: args.names };
    let path =
        args.output.filter(|path| !["-", "stdout"].iter().any(|name| path.as_os_str() == *name));
    let capture =
        input::open_for_listing(&args.file, if path.is_some() { &[] } else { &["converting"] })?;
    capture.check(&conversion.slice)?;
    output::to_file_or_stdout(path.as_deref(), |out| Ok(capture.convert(&conversion, out)?))?;
    Ok(input::conclude(&[&capture], false))
}
