//! How long questions about a capture take, beside GFXReconstruct's tools.
//!
//! ```text
//! cargo bench --bench query -- CAPTURE --object OBJECT [--peer FOLDER] [--grow GIGABYTES]
//! ```
//!
//! It prints a Markdown table. Each figure is from the fastest of the runs, with the file in the page
//! cache and the output thrown away. A *first* question starts without an index.

use anyhow::{Context, Result, ensure};
use clap::Parser;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use vkwitness::format::CaptureReader;
use vkwitness::query::{self, Capture};
use vkwitness::schema::Op;

#[derive(Parser)]
struct Options {
    capture: Option<PathBuf>,
    /// Whose history to ask for
    #[arg(long, default_value = "1")]
    object: String,
    /// A folder with gfxrecon-convert and gfxrecon-info
    #[arg(long)]
    peer: Option<PathBuf>,
    /// Measure a copy in TMPDIR, in which the middle submits repeat until it is this large
    #[arg(long, value_name = "GIGABYTES")]
    grow: Option<u64>,
    #[arg(long, default_value_t = 3)]
    runs: u32,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_vkwitness"))]
    vkwitness: PathBuf,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn grow(capture: &Path, size: u64, copy: &Path) -> Result<()> {
    let (mut reader, mut submits) = (CaptureReader::open(capture)?, Vec::new());
    while let Some(entry) = reader.next_block()? {
        let is_submit =
            entry.command.is_some_and(|it| matches!(it.op, Op::QueueSubmit | Op::QueueSubmit2));
        submits.extend(is_submit.then_some(entry.offset as usize));
    }
    ensure!(submits.len() >= 8, "the capture has too few submits to repeat");
    let (start, end) = (submits[submits.len() / 4], submits[submits.len() * 3 / 4]);
    let (bytes, mut out) = (fs::read(capture)?, File::create(copy)?);
    out.write_all(&bytes[..end])?;
    for _ in 0..size.saturating_sub(bytes.len() as u64).div_ceil((end - start) as u64) {
        out.write_all(&bytes[start..end])?;
    }
    Ok(out.write_all(&bytes[end..])?)
}

/// Seconds of wall time and of CPU time, and peak memory in MiB.
#[cfg(unix)]
fn measure(command: &mut Command) -> Result<[f64; 3]> {
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).spawn().with_context(|| format!("{command:?}"))?;
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and both pointers outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    ensure!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) <= 1, "{command:?} failed");
    let cpu = [usage.ru_utime, usage.ru_stime].map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6);
    Ok([start.elapsed().as_secs_f64(), cpu[0] + cpu[1], usage.ru_maxrss as f64 / 1024.0])
}

#[cfg(not(unix))]
fn measure(_: &mut Command) -> Result<[f64; 3]> {
    anyhow::bail!("this benchmark needs wait4")
}

fn main() -> Result<()> {
    let options = Options::parse();
    let Some(mut capture) = options.capture.clone() else {
        eprintln!("name a capture to measure; see --help");
        return Ok(());
    };
    let scratch = tempfile::tempdir()?;
    let (cache, grown) = (scratch.path().join("cache"), scratch.path().join("grown.gfxr"));
    if let Some(gigabytes) = options.grow {
        grow(&capture, gigabytes * 1_000_000_000, &grown)?;
        capture = grown;
    }
    let opened = Capture::open_with(&capture, query::Options { cache: None, on_progress: None })?;
    let info = opened.info().clone();
    println!("{} MB, {} calls, {} submits\n", opened.size() / 1_000_000, info.calls, info.submits);
    drop(opened);
    println!("| Command | Wall, ms | CPU, ms | Peak MiB |\n|---|--:|--:|--:|");
    let row = |program: &Path, arguments: &str, is_first: bool| -> Result<()> {
        let mut best = [f64::MAX; 3];
        for _ in 0..options.runs {
            if is_first && cache.exists() {
                fs::remove_dir_all(&cache)?;
            }
            let words = arguments
                .split(' ')
                .map(|word| if word == "FILE" { &*capture } else { Path::new(word) });
            let sample = measure(Command::new(program).args(words).env("XDG_CACHE_HOME", &cache))?;
            best = if sample[0] < best[0] { sample } else { best };
        }
        let (name, first) = (
            program.file_name().unwrap_or_default().display(),
            if is_first { ", first" } else { "" },
        );
        println!(
            "| `{name} {arguments}`{first} | {:.0} | {:.0} | {:.0} |",
            best[0] * 1e3,
            best[1] * 1e3,
            best[2]
        );
        Ok(())
    };
    let ours = &options.vkwitness;
    if let Some(peer) = &options.peer {
        row(&peer.join("gfxrecon-convert"), "--format jsonl --output stdout FILE", false)?;
        row(ours, "convert FILE", true)?;
        row(&peer.join("gfxrecon-info"), "FILE", false)?;
    }
    row(ours, "info FILE", true)?;
    row(ours, "audit FILE", true)?;
    row(ours, "index FILE", true)?;
    let (late, object) = (info.first_submit + info.submits * 9 / 10, &options.object);
    row(ours, "info FILE", false)?;
    row(ours, "audit FILE", false)?;
    row(ours, &format!("convert FILE --submits {late}"), false)?;
    row(ours, &format!("history FILE {object} --submits {late}"), false)?;
    row(ours, &format!("history FILE {object}"), false)?;
    row(ours, "report FILE", false)
}
