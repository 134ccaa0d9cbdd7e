use super::options::{SliceArgs, SourceArgs, TextOrLines};
use super::{input, output};
use crate::finding::text::{Escaped, Renderer};
use crate::query::{Event, EventFilter, EventKind, Life};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Tells an object's life: creation, binding, every transition, write, read and discard, destruction
///
/// Commands appear when they are submitted, which is the order that matters to the GPU. Text ends
/// with the findings about the object.
#[derive(clap::Args)]
#[command(after_help = "Example:
  vkwitness history game.gfxr GBuffer_Diffuse --frames 2-3 --kind transition,discard")]
pub struct Args {
    /// A capture, made by vkwitness or by GFXReconstruct
    file: PathBuf,
    /// An id, or a debug name, which stands for every object that had it
    object: String,
    #[arg(long, value_enum, default_value_t = TextOrLines::Text)]
    format: TextOrLines,
    #[command(flatten)]
    slice: SliceArgs,
    /// Only these kinds of event
    #[arg(long, value_enum, value_delimiter = ',')]
    kind: Vec<EventKind>,
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let renderer = args.source.renderer()?;
    let filter = EventFilter { slice: args.slice.into(), kinds: args.kind, from: 0 };
    let capture = input::open(&args.file)?;
    let (ids, mut names) = (capture.find(&args.object)?, capture.names(args.source.symbolizer()));
    capture.check(&filter.slice)?;
    output::to_stdout(|out| {
        let mut written = Ok(());
        if args.format == TextOrLines::Jsonl {
            capture.history(&ids, &filter, &mut names, |_, event| {
                output::keep(&mut written, output::json_line(out, &event))
            })?;
            return Ok(written?);
        }
        let Life { objects, findings } = capture.life(&args.object, &filter.slice, &mut names)?;
        for (id, described) in ids.iter().zip(objects) {
            writeln!(out, "{}", described.object)?;
            described
                .created_with
                .iter()
                .try_for_each(|info| writeln!(out, "{}", Escaped(&info.to_string())))?;
            writeln!(out, "\n{:>6} {:>7} {:>9}  {:<11}call", "frame", "submit", "index", "event")?;
            capture.history(&[*id], &filter, &mut names, |_, event| {
                output::keep(&mut written, print(out, &renderer, &event))
            })?;
            writeln!(out)?;
        }
        written?;
        output::findings(out, &renderer, &findings)?;
        if findings.is_empty() {
            writeln!(out, "No findings about it.")?;
        }
        Ok(())
    })?;
    Ok(input::conclude(&[&capture], false))
}

fn print(out: &mut dyn Write, renderer: &Renderer, event: &Event) -> io::Result<()> {
    let (site, kind) = (&event.site, event.kind);
    write!(out, "{:>6} {:>7} {:>9}  {kind:<11}", site.frame, site.submit, site.index)?;
    write!(out, "{}", format!("{}  {}", site.call, event.detail()).trim_end())?;
    site.source
        .iter()
        .try_for_each(|source| write!(out, "  at {}", renderer.place(&source.frame)))?;
    writeln!(out)
}
