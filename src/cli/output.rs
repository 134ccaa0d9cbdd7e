//! Writing to stdout and stderr.

use crate::finding::text::Escaped;
use anstream::{AutoStream, ColorChoice, stream::RawStream};
use anyhow::Context;
use serde::Serialize;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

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

pub fn json_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// True for a terminal, unless `NO_COLOR` or `CLICOLOR_FORCE` says otherwise.
pub fn wants_color(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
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
