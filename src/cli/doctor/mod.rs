//! Says what the loader sees, tries the layer for real, and explains a failure.

mod manifests;
mod probe;
mod reasons;

pub use probe::loader_knows_layer_settings;

use super::output;
use crate::finding::text::Escaped;
use manifests::LayerManifest;
use probe::{Trial, Way};
use std::process::ExitCode;

/// Checks that the layer loads on this machine, and explains why if it does not
///
/// Run it in the environment that the program gets. The exit status is 1 if there is a problem.
#[derive(clap::Args)]
pub struct Args {
    /// Creates an instance in this process, and prints what it saw
    #[arg(long, hide = true)]
    probe: bool,
}

/// Headings, each with its lines.
#[derive(Default)]
struct Report(Vec<(&'static str, Vec<String>)>);

impl Report {
    fn add(&mut self, heading: &'static str, lines: impl IntoIterator<Item = String>) {
        let lines = Vec::from_iter(lines);
        self.0.push((heading, if lines.is_empty() { vec!["none".into()] } else { lines }));
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.probe {
        output::to_stdout(|out| Ok(output::json_line(out, &probe::here())?))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (layers, mut report) = (manifests::layers(), Report::default());
    let ours: Vec<&LayerManifest> = layers.iter().filter(|layer| layer.is_ours()).collect();
    let bare = Trial::run(Way::Without)?;
    report.add("Loader", bare.sight.loader.clone());
    report.add("Driver manifests", manifests::drivers().iter().map(|it| it.display().to_string()));
    report.add("Devices", bare.sight.devices.clone());
    report.add("Our manifests", ours.iter().map(|layer| layer.to_string()));
    let others = layers.iter().filter(|layer| !layer.is_ours());
    report.add("Other layers", others.map(LayerManifest::to_string));

    let mut problems = reasons::known(&layers);
    let mut outcomes = Vec::new();
    if let Some(failure) = &bare.sight.failure {
        problems.insert(0, format!("Vulkan does not work even without the layer: {failure}"));
        outcomes.extend(bare.loader_messages());
    } else {
        let ways = [(Way::Run, "vkwitness run"), (Way::Installed, "VKWITNESS=1")];
        for (way, name) in ways {
            let trial = Trial::run(way)?;
            if trial.has_recorded && trial.sight.failure.is_none() {
                outcomes.push(format!("{name}: the layer loads and records"));
            } else if way == Way::Installed && ours.is_empty() {
                outcomes.push(format!("{name}: not installed; `vkwitness install` does that"));
            } else {
                let failure = trial.sight.failure.as_deref().unwrap_or("nothing was recorded");
                outcomes.push(format!("{name}: {failure}"));
                outcomes.extend(trial.loader_messages());
                problems.push(format!("The layer does not work with {name}."));
            }
        }
    }
    report.add("Trials with a real instance", outcomes);
    let status = ExitCode::from(u8::from(!problems.is_empty()));
    report.add("Problems", problems);
    report.add("What this cannot see", reasons::UNSEEN.map(String::from));
    output::to_stdout(|out| {
        for (heading, lines) in &report.0 {
            writeln!(out, "{heading}")?;
            lines.iter().try_for_each(|line| writeln!(out, "  {}", Escaped(line)))?;
        }
        Ok(())
    })?;
    Ok(status)
}
