//! One offline HTML page about a capture, to attach to a bug.
//!
//! The page holds its data as JSON, which `page.js` draws. Every list is bounded, so that it stays
//! small however large the capture is.

pub mod crash;
mod overview;
mod timeline;

use crate::codec::Id;
use crate::finding::excerpt::Line;
use crate::finding::text::{Escaped, Renderer, counted};
use crate::finding::{CallRef, Finding, Severity};
use crate::query::json::for_each_value;
use crate::query::{Audit, Capture, FindingFilter, Names, ObjectFilter, Result, Symbolizer};
use indicatif::HumanBytes;
use serde::Serialize;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use timeline::Timeline;

const MAX_FINDINGS: usize = 200;
/// Of findings, and again of images.
const MAX_TIMELINES: usize = 24;
/// How many images are considered for one.
const MAX_CANDIDATES: usize = 10_000;
const MAX_CALLERS: usize = 4;
const MAX_TEXT_CHARACTERS: usize = 4000;

/// The page. Source lines are quoted from the folders that `renderer` allows.
pub fn html(
    capture: &Capture,
    filter: &FindingFilter,
    symbolizer: Symbolizer,
    renderer: &Renderer,
) -> Result<String> {
    capture.index_fully()?;
    let mut audit = capture.findings(filter, symbolizer.fresh())?;
    audit.findings.sort_by_key(|finding| Reverse(finding.severity));
    let mut author = Author { capture, names: capture.names(symbolizer), renderer };
    let mut data = author.report(&audit, filter)?;
    for_each_value(&mut data, &mut |value| {
        if let Value::String(text) = value {
            *text = Escaped(&String::from_iter(text.chars().take(MAX_TEXT_CHARACTERS))).to_string();
        }
    });
    // Without `<`, nothing in the data can end its element. It goes in last, as it may hold any mark.
    let data = data.to_string().replace('<', "\\u003c");
    let page = include_str!("page.html").replace("@STYLE@", include_str!("page.css"));
    Ok(page.replace("@SCRIPT@", include_str!("page.js")).replace("@DATA@", &data))
}

/// One call of a finding's story.
#[derive(Serialize)]
struct Step<'a> {
    role: &'a str,
    call: String,
    is_guilty: bool,
    place: Option<String>,
    line: Option<u32>,
    callers: Vec<String>,
    excerpt: Vec<Line>,
}

struct Author<'a> {
    capture: &'a Capture,
    names: Names<'a>,
    renderer: &'a Renderer,
}

impl Author<'_> {
    fn report(&mut self, audit: &Audit, filter: &FindingFilter) -> Result<Value> {
        let (capture, findings) = (self.capture, &audit.findings);
        let tally = [Severity::Error, Severity::Warning, Severity::Note].map(|severity| {
            let count =
                findings.iter().filter(|finding| finding.severity == severity).count() as u64;
            (Some(severity).filter(|_| count > 0), counted(count, &severity.to_string()))
        });
        let shown = findings.iter().take(MAX_FINDINGS).enumerate();
        let shown =
            shown.map(|(position, finding)| self.finding(finding, position < MAX_TIMELINES));
        let shown = shown.collect::<Result<Vec<_>>>()?;
        let mut notes = Vec::from_iter(findings.is_empty().then(|| "None.".to_owned()));
        let left_out = findings.len() - shown.len();
        notes.extend(
            (left_out > 0)
                .then(|| format!("{left_out} more are left out; `vkwitness audit` lists all.")),
        );
        notes.extend(
            (audit.suppressed > 0)
                .then(|| format!("{} hidden by a baseline or pattern.", audit.suppressed)),
        );
        notes.extend(
            audit
                .coverage
                .unchecked
                .iter()
                .map(|(reason, count)| format!("Unchecked: {count} {reason}.")),
        );
        let (images, images_note) = self.images(filter)?;
        let flaws = audit.flaws.iter().map(ToString::to_string);
        Ok(json!({
            "title": capture.path().file_name().unwrap_or_default().to_string_lossy(),
            "about": about(capture),
            "tally": tally,
            "warnings": Vec::from_iter(flaws.chain(capture.info().gaps.iter().cloned())),
            "findings": shown,
            "findings_note": notes.join(" "),
            "overview": overview::of(capture, findings),
            "images": images,
            "images_note": images_note,
            "facts": facts(capture),
        }))
    }

    fn finding(&mut self, finding: &Finding, wants_timeline: bool) -> Result<Value> {
        let image =
            finding.objects.iter().find(|object| wants_timeline && object.kind == "VkImage");
        let timeline = image
            .map(|image| Timeline::around(Id(image.id), finding, &mut self.names, self.renderer));
        let mut calls =
            Vec::from_iter(finding.related.iter().map(|it| (it.role.as_str(), &it.at, false)));
        calls.push(("change this", &finding.at, true));
        calls.sort_by_key(|(_, call, _)| (call.frame, call.index));
        Ok(json!({
            "severity": finding.severity,
            "rule": finding.rule,
            "message": finding.message,
            "fix": finding.fix,
            "objects": Vec::from_iter(finding.objects.iter().map(ToString::to_string)),
            "labels": finding.labels,
            "count": finding.count,
            "fingerprint": finding.fingerprint,
            "story": Vec::from_iter(calls.into_iter().map(|(role, call, is_guilty)| self.step(role, call, is_guilty))),
            "timeline": timeline.transpose()?.flatten(),
        }))
    }

    fn step<'a>(&self, role: &'a str, call: &CallRef, is_guilty: bool) -> Step<'a> {
        let frame = call.source.as_ref().map(|source| &source.frame);
        let callers = call.source.iter().flat_map(|source| &source.callers).take(MAX_CALLERS);
        let context = if is_guilty { 3 } else { 1 };
        Step {
            role,
            call: call.to_string(),
            is_guilty,
            place: frame.map(|frame| self.renderer.place(frame)),
            line: frame.and_then(|frame| frame.line),
            callers: callers.map(|frame| self.renderer.place(frame)).collect(),
            excerpt: frame
                .map(|frame| self.renderer.sources.excerpt(frame, context))
                .unwrap_or_default(),
        }
    }

    /// The images that were asked about, or else those that are named and much used.
    fn images(&mut self, filter: &FindingFilter) -> Result<(Vec<Value>, Option<String>)> {
        let capture = self.capture;
        let candidates = match &filter.object {
            Some(object) => capture.find(object)?,
            None => {
                let images = ObjectFilter { kind: Some("VkImage".into()), name: None };
                capture.objects(&images)?.take(MAX_CANDIDATES).collect()
            }
        };
        let mut ranked = Vec::new();
        for id in candidates {
            let identity = self.names.at(id, u64::MAX);
            ranked
                .push((Reverse((identity.name.is_some(), capture.history_length(id)?)), identity));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let mut images = Vec::new();
        for (_, identity) in ranked.iter().take(MAX_TIMELINES) {
            let id = Id(identity.id);
            if let Some(timeline) =
                Timeline::at_start(id, &filter.slice, &mut self.names, self.renderer)?
            {
                let detail =
                    capture.describe(id, &mut self.names)?.created_with.map(|info| shape(&info));
                images.push(json!({"title": identity.to_string(), "detail": detail.unwrap_or_default(), "timeline": timeline}));
            }
        }
        let total = capture.info().objects.get("VkImage").copied().unwrap_or(0);
        let note = format!(
            "{} of {}. `vkwitness report --object NAME` shows any other.",
            images.len(),
            counted(total, "image")
        );
        let note = (images.is_empty() || (images.len() as u64) < total).then_some(note);
        Ok((images, note))
    }
}

/// An image's create info in a few words.
fn shape(info: &Value) -> String {
    let format = info["format"].as_str().unwrap_or_default().trim_start_matches("VK_FORMAT_");
    let count = |member: &str, noun| counted(info[member].as_u64().unwrap_or(0), noun);
    let (width, height) = (&info["extent"]["width"], &info["extent"]["height"]);
    format!(
        "{width} × {height} {format}, {}, {}",
        count("mipLevels", "mip"),
        count("arrayLayers", "layer")
    )
}

fn about(capture: &Capture) -> String {
    let info = capture.info();
    let program = info.applications.iter().map(|it| it.name.clone()).find(|name| !name.is_empty());
    let names = program
        .or(info.executable.clone())
        .into_iter()
        .chain(info.gpus.iter().map(|gpu| gpu.name.clone()));
    let counts = [
        counted(info.frames, "frame"),
        counted(info.submits, "submit"),
        counted(info.calls, "call"),
    ];
    Vec::from_iter(names.chain(counts)).join(" · ")
}

fn facts(capture: &Capture) -> Vec<(&'static str, String)> {
    let info = capture.info();
    let list =
        |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(String::as_str)).join(", ");
    let gpus = info.gpus.iter().map(|it| {
        format!("{}, Vulkan {}, driver {:#x}", it.name, it.api_version, it.driver_version)
    });
    let results = info
        .results
        .iter()
        .map(|it| format!("{} from {} ({})", it.result, it.call, counted(it.count, "time")));
    let mut facts = vec![
        ("Program", info.executable.clone().unwrap_or_default()),
        ("GPU", Vec::from_iter(gpus).join("; ")),
        ("Written by", info.writer.clone().unwrap_or_default()),
        ("Size", HumanBytes(capture.size()).to_string()),
        ("Peak memory", HumanBytes(info.memory.peak_bytes).to_string()),
        ("Other results", Vec::from_iter(results).join("; ")),
        ("Instance extensions", list(&info.instance_extensions)),
        ("Device extensions", list(&info.device_extensions)),
        ("Features", list(&info.features)),
    ];
    facts.retain(|fact| !fact.1.is_empty());
    facts
}
