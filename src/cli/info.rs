use super::options::{SourceArgs, TargetArgs, TextOrJson};
use super::{input, output};
use crate::finding::text::{Escaped, counted};
use crate::query::{Capture, Info, Ranges, TargetReport};
use indicatif::HumanBytes;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Shows a capture's application, GPU, frames, extensions, features, memory and call counts
///
/// With --target, the exit status is 1 if that GPU lacks something that the capture needs.
#[derive(clap::Args)]
pub struct Args {
    /// A capture, made by vkwitness or by GFXReconstruct
    file: PathBuf,
    #[arg(long, value_enum, default_value_t = TextOrJson::Text)]
    format: TextOrJson,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Serialize)]
struct Json<'a> {
    file_size: u64,
    #[serde(flatten)]
    info: &'a Info,
    flaws: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<&'a TargetReport>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (renderer, target) = (args.source.renderer()?, args.target.load()?);
    let capture = input::open(&args.file)?;
    let report =
        target.map(|it| capture.check_target(&it, &mut capture.names(args.source.symbolizer())));
    output::to_stdout(|out| {
        if args.format == TextOrJson::Json {
            let flaws = capture.flaws().iter().map(ToString::to_string).collect();
            let json = Json {
                file_size: capture.size(),
                info: capture.info(),
                flaws,
                target: report.as_ref(),
            };
            return Ok(output::json(out, &json)?);
        }
        print_overview(out, &capture)?;
        print_lists(out, capture.info())?;
        if let Some(report) = &report {
            writeln!(out)?;
            output::findings(out, &renderer, &report.findings)?;
            print_verdict(out, report)?;
        }
        Ok(())
    })?;
    Ok(input::conclude(&[&capture], report.is_some_and(|report| !report.findings.is_empty())))
}

fn row(out: &mut dyn Write, heading: &str, text: &str) -> io::Result<()> {
    writeln!(out, "{heading:<12}{}", Escaped(text))
}

fn print_overview(out: &mut dyn Write, capture: &Capture) -> io::Result<()> {
    let info = capture.info();
    let writer = info.writer.as_deref().unwrap_or("an unknown tool");
    row(
        out,
        "File",
        &format!(
            "{}, compression {}, written by {writer}",
            HumanBytes(capture.size()),
            info.compression
        ),
    )?;
    info.executable.iter().try_for_each(|path| row(out, "Program", path))?;
    for it in &info.applications {
        let text = format!(
            "'{}' version {}, engine '{}', Vulkan {}",
            it.name, it.version, it.engine, it.api_version
        );
        row(out, "Application", &text)?;
    }
    for gpu in &info.gpus {
        let kind = gpu.kind.trim_start_matches("VK_PHYSICAL_DEVICE_TYPE_");
        row(out, "GPU", &format!("{} ({kind}), Vulkan {}", gpu.name, gpu.api_version))?;
        let heaps = Vec::from_iter(gpu.heap_sizes.iter().map(|size| HumanBytes(*size).to_string()))
            .join(", ");
        let (vendor, device, driver) = (gpu.vendor_id, gpu.device_id, gpu.driver_version);
        row(
            out,
            "",
            &format!(
                "vendor {vendor:#06x}, device {device:#06x}, driver {driver:#x}; heaps of {heaps}"
            ),
        )?;
    }
    let frames = match info.frames {
        0 => "0: nothing is presented, so choose parts with --submits".into(),
        count => {
            let last = info.first_frame.saturating_add(count - 1);
            let tail = if info.last_frame > last {
                format!("; the calls after them are frame {}", info.last_frame)
            } else {
                String::new()
            };
            format!("{count}, numbered {}{tail}", Ranges::from(info.first_frame..=last))
        }
    };
    row(out, "Frames", &frames)?;
    let first = if info.first_submit > 0 {
        format!(", from number {}", info.first_submit)
    } else {
        String::new()
    };
    row(out, "Submits", &format!("{}{first}", info.submits))?;
    row(out, "Calls", &format!("{} on {}", info.calls, counted(info.threads, "thread")))?;
    for (count, what) in [
        (info.snapshot_calls, "of them rebuild the state at which this trimmed capture starts"),
        (info.undecoded_calls, "of them have a command or struct that this release does not know"),
    ] {
        if count > 0 {
            row(out, "", &format!("{count} {what}"))?;
        }
    }
    let memory = &info.memory;
    let [total, peak, uploaded] =
        [memory.allocated_bytes, memory.peak_bytes, memory.uploaded_bytes].map(HumanBytes);
    let allocations = counted(memory.allocations, "allocation");
    row(
        out,
        "Memory",
        &format!("{total} in {allocations}, {peak} at the peak; the host wrote {uploaded}"),
    )?;
    info.gaps.iter().try_for_each(|gap| row(out, "Gap", gap))
}

fn print_lists(out: &mut dyn Write, info: &Info) -> io::Result<()> {
    let names = |names: &BTreeSet<String>| Vec::from_iter(names.iter().cloned());
    let by_count = |counts: &BTreeMap<String, u64>| {
        let mut rows = Vec::from_iter(counts);
        rows.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        Vec::from_iter(rows.iter().map(|(name, count)| format!("{count:>10}  {name}")))
    };
    let results = info.results.iter().map(|it| {
        format!(
            "{:>10}  {} from {}, first in frame {} at index {}",
            it.count, it.result, it.call, it.first_frame, it.first_index
        )
    });
    output::section(out, "Instance extensions", names(&info.instance_extensions))?;
    output::section(out, "Device extensions", names(&info.device_extensions))?;
    output::section(out, "Features", names(&info.features))?;
    output::section(out, "Results other than success", results)?;
    output::section(out, "Objects created", by_count(&info.objects))?;
    output::section(out, "Calls", by_count(&info.call_counts))
}

fn print_verdict(out: &mut dyn Write, report: &TargetReport) -> io::Result<()> {
    let verdict = format!(
        "{} meets {} and lacks {}",
        report.target,
        counted(report.met, "need"),
        report.findings.len()
    );
    row(out, "Target", &verdict)?;
    for (extension, version) in &report.promoted {
        row(out, "", &format!("{extension} is not listed, but is part of Vulkan {version}"))?;
    }
    report
        .unchecked
        .iter()
        .try_for_each(|(reason, count)| row(out, "", &format!("unchecked: {count} {reason}")))
}
