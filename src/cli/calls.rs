use super::options::{SliceArgs, SourceArgs, TextOrLines};
use super::{input, output};
use crate::finding::text::{Escaped, Renderer};
use crate::query::{CallFilter, CallRecord};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Lists calls with their arguments, names, labels and source lines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vkwitness calls game.gfxr --frames 100 --name 'vkCmdDraw*' --label 'Shadow*'
  vkwitness calls game.gfxr --object GBuffer_Diffuse --name '*Barrier*'")]
pub struct Args {
    /// A capture, made by vkwitness or by GFXReconstruct
    file: PathBuf,
    #[arg(long, value_enum, default_value_t = TextOrLines::Text)]
    format: TextOrLines,
    #[command(flatten)]
    slice: SliceArgs,
    /// Only these commands; * and ? are wildcards
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    name: Vec<String>,
    /// Only calls with this object among their arguments: an id or a debug name
    #[arg(long)]
    object: Option<String>,
    /// Only calls inside this debug label; * and ? are wildcards
    #[arg(long, value_name = "GLOB")]
    label: Option<String>,
    /// Start at this index
    #[arg(long, value_name = "INDEX", default_value_t = 0)]
    from: u64,
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let renderer = args.source.renderer()?;
    let (object, label, from) = (args.object, args.label, args.from);
    let filter = CallFilter { slice: args.slice.into(), names: args.name, object, label, from };
    let capture = input::open_for_listing(&args.file, &["searching"])?;
    output::to_stdout(|out| {
        let mut written = Ok(());
        capture.calls(&filter, &mut capture.names(args.source.symbolizer()), |call| {
            let line = match args.format {
                TextOrLines::Text => print(out, &renderer, &call),
                TextOrLines::Jsonl => output::json_line(out, &call),
            };
            output::keep(&mut written, line)
        })?;
        Ok(written?)
    })?;
    Ok(input::conclude(&[&capture], false))
}

/// On one line, for `grep`.
fn print(out: &mut dyn Write, renderer: &Renderer, call: &CallRecord) -> io::Result<()> {
    let site = &call.site;
    write!(out, "{:>8}  frame {}  thread {}  {}", site.index, site.frame, call.thread, site.call)?;
    call.result.iter().try_for_each(|result| write!(out, " = {result}"))?;
    call.objects.iter().try_for_each(|object| write!(out, "  {object}"))?;
    if !call.labels.is_empty() {
        write!(out, "  [{}]", Escaped(&call.labels.join(" > ")))?;
    }
    site.source
        .iter()
        .try_for_each(|source| write!(out, "  at {}", renderer.place(&source.frame)))?;
    writeln!(out, "  {}", Escaped(call.args.get()))
}
