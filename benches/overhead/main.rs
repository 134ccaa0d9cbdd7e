//! What vkwitness costs a program, beside GFXReconstruct and synchronisation validation.
//!
//! ```text
//! cargo bench --bench overhead -- [OPTIONS] [WORKLOAD…]
//!   --vkwitness PROGRAM   default: the one that cargo built
//!   --peer FOLDER         holds GFXReconstruct's layer manifest and library; default: installed
//!   --validation FOLDER   the same for Khronos validation; adds the comparison of audits alone
//!   --trimmed             both wait for a range; adds the pause at a snapshot
//!   --wide                runs the programs that are large in one way each
//!   --scale N             makes those N times as large
//!   --runs N              default 3
//!   --frames N            default 20
//! ```
//!
//! It prints Markdown tables. A workload's time is its median frame on the application's side (host
//! writes, recording and submit, without the wait for the GPU), and each figure is the median of
//! the runs. Tools take turns within a run, so that drift hits them alike. A run that has taken
//! two seconds ends early, after at least five frames, so CPU time and file size are per frame.
//! Captures go to `TMPDIR`.
//!
//! To measure on a machine with no cargo, shader compiler or display:
//!
//! ```text
//! cargo build --release
//! cargo bench --bench overhead --no-run          # prints the executable's path
//! cp target/release/vkwitness BUNDLE/ && cp EXECUTABLE BUNDLE/overhead
//! BUNDLE/overhead --warm                         # compiles shaders into BUNDLE/spirv-cache
//! # then, with BUNDLE and the peer's layer copied over:
//! BUNDLE/overhead --vkwitness BUNDLE/vkwitness --peer PEER_FOLDER
//! ```

#![allow(clippy::undocumented_unsafe_blocks, reason = "nearly every Vulkan call is unsafe")]

#[path = "../../examples/support/mod.rs"]
mod support;

mod measure;
mod report;
mod wide;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;

use measure::{Sample, Tool};
use workloads::{SNAPSHOT, STARTUP, WORKLOADS, Workload};

struct Options {
    vkwitness: PathBuf,
    peer: Option<PathBuf>,
    validation: Option<PathBuf>,
    trimmed: bool,
    scale: u32,
    runs: u32,
    frames: u32,
    workloads: Vec<&'static Workload>,
}

fn parse(mut arguments: &[&str]) -> Result<Options, String> {
    let mut options = Options {
        vkwitness: option_env!("CARGO_BIN_EXE_vkwitness").unwrap_or("vkwitness").into(),
        peer: None,
        validation: None,
        trimmed: false,
        scale: 1,
        runs: 3,
        frames: 20,
        workloads: Vec::new(),
    };
    let path = |text: &str| std::fs::canonicalize(text).map_err(|error| format!("{text}: {error}"));
    while let [argument, rest @ ..] = arguments {
        arguments = rest;
        if !argument.starts_with('-') {
            options.workloads.push(workloads::named(argument)?);
            continue;
        }
        if *argument == "--wide" {
            options.workloads.extend(wide::WIDE);
            continue;
        }
        if *argument == "--trimmed" {
            options.trimmed = true;
            continue;
        }
        let value =
            arguments.split_off_first().ok_or(format!("{argument} is unknown or needs a value"))?;
        match *argument {
            "--vkwitness" => options.vkwitness = path(value)?,
            "--peer" => options.peer = Some(path(value)?),
            "--validation" => options.validation = Some(path(value)?),
            "--scale" => options.scale = count(value)?,
            "--runs" => options.runs = count(value)?,
            "--frames" => options.frames = count(value)?,
            _ => return Err(format!("unknown option {argument}")),
        }
    }
    if options.workloads.is_empty() {
        options.workloads = WORKLOADS.iter().chain(options.trimmed.then_some(&SNAPSHOT)).collect();
    }
    Ok(options)
}

fn count(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|&count| count > 0).ok_or(format!("{text} is not a positive number"))
}

/// Each tool's median sample of a workload, or `None` where the tool failed.
fn sample_all(options: &Options, tools: &[Tool], workload: &Workload) -> Vec<Option<Sample>> {
    eprintln!("measuring {}", workload.name);
    let mut runs = vec![Vec::new(); tools.len()];
    for _ in 0..options.runs {
        for (&tool, samples) in tools.iter().zip(&mut runs) {
            match measure::sample(options, tool, workload) {
                Ok(sample) => samples.push(sample),
                Err(cause) => eprintln!("{} under {tool:?} failed: {cause}", workload.name),
            }
        }
    }
    let complete = |samples: &&Vec<Sample>| samples.len() == options.runs as usize;
    runs.iter()
        .map(|samples| Some(samples).filter(complete).map(|all| Sample::median(all)))
        .collect()
}

fn compare(options: &Options) -> Result<(), String> {
    let tools = &Tool::ALL[..if options.validation.is_some() { 5 } else { 3 }];
    let row = |workload| report::Row { workload, samples: sample_all(options, tools, workload) };
    let device = measure::warm_in_child()?;
    let startup = row(&STARTUP);
    let rows: Vec<_> = options.workloads.iter().copied().map(row).collect();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!(
        "{device}, {cores} cores; median of {} runs of up to {} frames.",
        options.runs, options.frames
    );
    report::print(&startup, &rows);
    match rows.iter().chain([&startup]).all(|row| row.samples.iter().all(Option::is_some)) {
        true => Ok(()),
        false => Err("some runs failed".into()),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    // `cargo test --benches` passes nothing, and `cargo bench` adds a flag.
    if arguments.is_empty() {
        arguments.push("--warm");
    }
    arguments.retain(|&argument| argument != "--bench");
    let outcome = match arguments[..] {
        ["--warm"] => {
            println!("{}", workloads::warm());
            Ok(())
        }
        ["--child", name, frames, scale] => workloads::named(name).and_then(|it| {
            count(frames).and_then(|frames| count(scale).map(|scale| it.run(frames, scale)))
        }),
        _ => parse(&arguments).and_then(|options| compare(&options)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("overhead: {message}");
            ExitCode::FAILURE
        }
    }
}
