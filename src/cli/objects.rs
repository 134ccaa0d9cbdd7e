use super::options::{SourceArgs, TextOrLines};
use super::{input, output};
use crate::query::ObjectFilter;
use std::path::PathBuf;
use std::process::ExitCode;

/// Lists objects with their ids, debug names and lifetimes
#[derive(clap::Args)]
pub struct Args {
    /// A capture, made by vkwitness or by GFXReconstruct
    file: PathBuf,
    #[arg(long, value_enum, default_value_t = TextOrLines::Text)]
    format: TextOrLines,
    /// Only this type, such as VkImage or image
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// Only objects with this debug name; * and ? are wildcards
    #[arg(long, value_name = "GLOB")]
    name: Option<String>,
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let capture = input::open(&args.file)?;
    let mut names = capture.names(args.source.symbolizer());
    output::to_stdout(|out| {
        for id in capture.objects(&ObjectFilter { kind: args.kind, name: args.name })? {
            let object = names.object(id);
            match args.format {
                TextOrLines::Text => writeln!(out, "{object}")?,
                TextOrLines::Jsonl => output::json_line(out, &object)?,
            }
        }
        Ok(())
    })?;
    Ok(input::conclude(&[&capture], false))
}
