use super::options::{SourceArgs, TextOrJson};
use super::{input, output};
use crate::finding::text::{Escaped, Renderer};
use crate::query::{Diff, Difference, Divergence};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Shows where two captures part: capabilities, results, calls and findings
///
/// Ids, addresses, the order of threads, queries, polling and memory placement do not count. The
/// exit status is 1 if the calls or the findings differ.
#[derive(clap::Args)]
pub struct Args {
    /// One capture, such as from the driver on which the program works
    a: PathBuf,
    /// The other
    b: PathBuf,
    #[arg(long, value_enum, default_value_t = TextOrJson::Text)]
    format: TextOrJson,
    /// Show long lists whole
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    source: SourceArgs,
}

/// Rows of a list that are shown without `--all`.
const SHOWN_ROWS: usize = 20;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let renderer = args.source.renderer()?;
    let (a, b) = (input::open(&args.a)?, input::open(&args.b)?);
    let diff = a.diff(&b, &args.source.symbolizer())?;
    output::to_stdout(|out| {
        Ok(match args.format {
            TextOrJson::Json => output::json(out, &diff),
            TextOrJson::Text => print(out, &args, &renderer, &diff),
        }?)
    })?;
    Ok(input::conclude(&[&a, &b], !diff.is_alike()))
}

fn row(difference: &Difference) -> String {
    format!("{}: {} in A, {} in B", difference.what, difference.a, difference.b)
}

fn print(out: &mut dyn Write, args: &Args, renderer: &Renderer, diff: &Diff) -> io::Result<()> {
    for (side, path) in [("A", &args.a), ("B", &args.b)] {
        writeln!(out, "{side} is {}", Escaped(&path.to_string_lossy()))?;
    }
    for (heading, list) in [
        ("Set-up", &diff.setup),
        ("Capabilities that both asked about", &diff.capabilities),
        ("Results", &diff.results),
        ("Counts", &diff.counts),
    ] {
        let shown = if args.all { list.len() } else { list.len().min(SHOWN_ROWS) };
        let rest = (shown < list.len())
            .then(|| format!("and {} more; --all shows them", list.len() - shown));
        output::section(out, heading, list[..shown].iter().map(row).chain(rest))?;
    }
    for (position, divergence) in diff.divergences.iter().enumerate() {
        let heading = format!(
            "{} divergence: {}",
            if position == 0 { "First" } else { "Later" },
            divergence.summary
        );
        output::section(out, &heading, lines(renderer, divergence))?;
    }
    for (side, findings) in [("A", &diff.findings_only_in_a), ("B", &diff.findings_only_in_b)] {
        if !findings.is_empty() {
            writeln!(out, "\nFindings only in {side}\n")?;
            output::findings(out, renderer, findings)?;
        }
    }
    if diff.is_alike() {
        writeln!(
            out,
            "\nNo divergence: both make the same calls, with the same results and findings."
        )?;
    }
    Ok(())
}

fn lines(renderer: &Renderer, divergence: &Divergence) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, side) in [("A", &divergence.a), ("B", &divergence.b)] {
        let Some(side) = side else { continue };
        lines.push(format!("{name}: {}", side.site));
        lines.extend(
            side.site.source.iter().map(|it| format!("   at {}", renderer.place(&it.frame))),
        );
        lines.extend(side.objects.iter().map(|object| format!("   on {object}")));
        lines.extend(
            (!side.labels.is_empty()).then(|| format!("   inside {}", side.labels.join(" > "))),
        );
    }
    lines.extend(divergence.arguments.iter().map(row));
    lines
}
