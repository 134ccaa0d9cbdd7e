//! Small Vulkan programs that put the layer and the auditor to the test.
//!
//! ```text
//! scenarios NAME [--memory-type INDEX] [--pixels FOLDER] [--repeat TIMES]
//! scenarios --list [correct|ending|faulty]
//! ```
//!
//! - A **correct** program checks its own results and exits with 0. Those about mapped memory run
//!   on every host-visible memory type, or on the one given. `--pixels` saves the frames that they
//!   present as `N.bgra`, for comparison with a replay.
//! - An **ending** is correct until it kills itself.
//! - A **faulty** program draws one correct frame, then two with one mistake, made on the line
//!   marked `// guilty`. `NAME.fixed` is its correct twin.
//!
//! Correct programs and endings are safe on any GPU. Faulty ones could hang a real one, so all but
//! a few run on software drivers only. Exit status 77 means that the driver lacks something.

#![allow(clippy::undocumented_unsafe_blocks, reason = "nearly every Vulkan call is unsafe")]

#[path = "../support/mod.rs"]
mod support;

/// Lists functions as scenarios of one [`Kind`], each with what it needs of the device.
macro_rules! scenarios {
    ($kind:ident: $($run:ident $(needs $($need:ident)&+)?),* $(,)?) => {
        pub const SCENARIOS: &[crate::Scenario] = &[$(crate::Scenario {
            name: stringify!($run),
            kind: crate::Kind::$kind,
            needs: &[$($(crate::support::Need::$need),+)?],
            run: $run,
        }),*];
    };
}

mod correct;
mod faulty;
mod scene;

use std::path::PathBuf;
use std::process::ExitCode;

use ash::vk;
use scene::Scene;
use support::{Gpu, Need, skip};

const TWIN_SUFFIX: &str = ".fixed";
/// Faulty programs whose mistake can only make a copy between buffers yield other bytes.
const HARMLESS: &[&str] = &[
    "ownership_never_transferred",
    "ownership_never_acquired",
    "ownership_never_released",
    "raw_across_queues",
    "host_overwrites_copy_source",
    "host_overruns_ring",
    "host_writes_after_signal",
    "unflushed_write",
    "flushed_too_little",
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Correct,
    /// Correct, and run once for each host-visible memory type.
    Mapping,
    Ending,
    /// Faulty or correct, as [`Scene::faulty`] says.
    Pair,
}

struct Scenario {
    name: &'static str,
    kind: Kind,
    needs: &'static [Need],
    run: fn(&Scene),
}

#[derive(Default)]
struct Options {
    memory_type: Option<u32>,
    pixels: Option<PathBuf>,
    /// Each run has an instance of its own.
    repeat: Option<u32>,
}

fn all() -> impl Iterator<Item = &'static Scenario> {
    correct::GROUPS.iter().chain(faulty::GROUPS).copied().flatten()
}

/// Every runnable name, with its class.
fn names() -> impl Iterator<Item = (String, &'static str)> {
    all().flat_map(|&Scenario { name, kind, .. }| match kind {
        Kind::Correct | Kind::Mapping => vec![(name.into(), "correct")],
        Kind::Ending => vec![(name.into(), "ending")],
        Kind::Pair => vec![(name.into(), "faulty"), (format!("{name}{TWIN_SUFFIX}"), "correct")],
    })
}

fn run(scenario: &Scenario, twin: bool, options: &Options) {
    let mut gpu = Gpu::new(scenario.needs);
    let pixels = options.pixels.as_deref();
    let host_visible = gpu.memory_types_with(vk::MemoryPropertyFlags::HOST_VISIBLE);
    if options.memory_type.is_some_and(|chosen| !host_visible.contains(&chosen)) {
        skip(&format!("the host-visible memory types are {host_visible:?}"));
    }
    gpu.host_type = options.memory_type;
    match scenario.kind {
        Kind::Correct | Kind::Ending => (scenario.run)(&Scene::new(&gpu, pixels)),
        Kind::Mapping => {
            for index in options.memory_type.map_or(host_visible, |chosen| vec![chosen]) {
                gpu.host_type = Some(index);
                gpu.scope(|| (scenario.run)(&Scene::new(&gpu, pixels)));
                let flags = gpu.memory_types[index as usize].property_flags;
                println!("memory type {index} ({flags:?}): done");
            }
        }
        Kind::Pair => {
            let is_safe = twin || HARMLESS.contains(&scenario.name);
            if !is_safe && gpu.properties.device_type != vk::PhysicalDeviceType::CPU {
                skip("this faulty program runs on software drivers only");
            }
            let mut scene = Scene::new(&gpu, pixels);
            for faulty in [false, !twin, !twin] {
                scene.faulty = faulty;
                let frames = scene.screen.frames();
                gpu.scope(|| (scenario.run)(&scene));
                if scene.screen.frames() == frames {
                    gpu.scope(|| scene.screen.blank_frame());
                }
            }
        }
    }
}

fn dispatch(arguments: &[&str]) -> Result<(), String> {
    let (name, mut flags) = match arguments {
        ["--list"] => {
            names().for_each(|(name, class)| println!("{name:48}{class}"));
            return Ok(());
        }
        ["--list", wanted @ ("correct" | "ending" | "faulty")] => {
            names().filter(|(_, class)| class == wanted).for_each(|(name, _)| println!("{name}"));
            return Ok(());
        }
        [name, flags @ ..] if names().any(|(known, _)| known == *name) => (*name, flags),
        _ => return Err("expected a scenario's name, or --list [correct|ending|faulty]".into()),
    };
    let number = |text: &str| text.parse().map_err(|_| format!("{text} is not a number"));
    let mut options = Options::default();
    while !flags.is_empty() {
        match flags {
            ["--memory-type", index, ..] => options.memory_type = Some(number(index)?),
            ["--repeat", times, ..] => options.repeat = Some(number(times)?),
            ["--pixels", folder, ..] => options.pixels = Some(folder.into()),
            _ => return Err("expected --memory-type, --pixels or --repeat, with a value".into()),
        }
        flags = &flags[2..];
    }
    let base = name.trim_end_matches(TWIN_SUFFIX);
    for _ in 0..options.repeat.unwrap_or(1) {
        run(all().find(|it| it.name == base).unwrap(), base != name, &options);
    }
    println!("{name}: finished");
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match dispatch(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("scenarios: {message}");
            ExitCode::from(2)
        }
    }
}
