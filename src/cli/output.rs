//! Writing to stdout and stderr.

use crate::finding::Finding;
use crate::finding::text::{Escaped, Renderer};
use crate::format::CaptureReader;
use anstream::{AutoStream, ColorChoice, stream::RawStream};
use anyhow::Context;
use serde::Serialize;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::Path;

/// Runs `write` on stdout. A reader that has gone away is no error.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let outcome = write(&mut out).and_then(|()| out.flush().context("cannot write to stdout"));
    let is_closed_pipe = |error: &anyhow::Error| {
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
        causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
    };
    outcome.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

/// Runs `write` on the file that the user named, if any. A capture there is taken for a slip of
/// the hand.
pub fn to_file_or_stdout(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let Some(path) = path else { return to_stdout(write) };
    let attempt = || {
        anyhow::ensure!(!path.is_file() || CaptureReader::open(path).is_err(), "it is a capture");
        anyhow::ensure!(
            !path.is_file() || !crate::crash::dump::is_dump(path),
            "it is a crash dump"
        );
        let mut out = BufWriter::new(File::create(path)?);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// For writing inside a visitor: stops it at a failure, which is left in `outcome`.
pub fn keep(outcome: &mut io::Result<()>, written: io::Result<()>) -> ControlFlow<()> {
    *outcome = written;
    if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

pub fn findings(out: &mut dyn Write, renderer: &Renderer, findings: &[Finding]) -> io::Result<()> {
    findings.iter().try_for_each(|finding| writeln!(out, "{}", renderer.finding(finding)))
}

/// A heading and its indented lines; nothing without lines.
pub fn section(
    out: &mut dyn Write,
    heading: &str,
    lines: impl IntoIterator<Item = String>,
) -> io::Result<()> {
    let mut lines = lines.into_iter().peekable();
    if lines.peek().is_some() {
        writeln!(out, "\n{}", Escaped(heading))?;
    }
    lines.try_for_each(|line| writeln!(out, "  {}", Escaped(&line)))
}

pub fn json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    out.write_all(b"\n")
}

pub fn json_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// True for a terminal, unless `NO_COLOR` or `CLICOLOR_FORCE` says otherwise.
pub fn wants_color(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// A whole line, or nothing if no finding was hidden.
pub fn hidden_line(count: u64) -> String {
    if count == 0 {
        String::new()
    } else {
        format!("vkwitness: {count} hidden by a baseline or pattern\n")
    }
}

pub fn note(text: impl Display) {
    message("note", text);
}

pub fn warning(text: impl Display) {
    message("warning", text);
}

pub fn error(text: impl Display) {
    message("error", text);
}

fn message(kind: &str, text: impl Display) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "vkwitness: {kind}: {}", Escaped(&text.to_string()));
}
