//! Where two captures part.

mod align;
mod explain;
mod steps;

pub use explain::{Divergence, Side};

use super::registry::{enum_name, flag_names};
use super::target::FORMAT_USES;
use super::{Capabilities, Capture, Info, Result, Symbolizer};
use crate::finding::Finding;
use crate::schema::EnumId;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Something that is one way in the first capture and another in the second.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub what: String,
    pub a: String,
    pub b: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Diff {
    /// The GPUs, and what the programs enabled on them.
    pub setup: Vec<Difference>,
    /// What the drivers offer, as far as both programs asked.
    pub capabilities: Vec<Difference>,
    /// How often each call gave each result other than VK_SUCCESS.
    pub results: Vec<Difference>,
    /// Where the calls part, earliest first, without what merely follows from an earlier one.
    pub divergences: Vec<Divergence>,
    /// Frames, submits and calls by name.
    pub counts: Vec<Difference>,
    pub findings_only_in_a: Vec<Finding>,
    pub findings_only_in_b: Vec<Finding>,
}

impl Diff {
    /// Whether the programs behaved alike, whatever their GPUs offer and however often they polled.
    pub fn is_alike(&self) -> bool {
        self.divergences.is_empty()
            && self.findings_only_in_a.is_empty()
            && self.findings_only_in_b.is_empty()
    }
}

type Facts = BTreeMap<String, String>;

impl Capture {
    /// Compares this capture, A, with another, B, whatever their ids and the order of their threads.
    pub fn diff(&self, other: &Capture, symbolizer: &Symbolizer) -> Result<Diff> {
        let (a, b) = (self.info(), other.info());
        let (mut found_a, mut found_b) = (self.audit()?.findings, other.audit()?.findings);
        let (causes_a, causes_b) = (causes(&found_a), causes(&found_b));
        found_a.retain(|finding| !causes_b.contains(&cause(finding)));
        found_b.retain(|finding| !causes_a.contains(&cause(finding)));
        let mut symbolizer = symbolizer.fresh();
        symbolizer.resolve(&mut found_a);
        symbolizer.resolve(&mut found_b);
        let (known_a, known_b) = (self.capabilities(), other.capabilities());
        Ok(Diff {
            setup: compare(setup(a), setup(b), Some("no")),
            capabilities: [
                compare(offers(known_a), offers(known_b), None),
                formats(known_a, known_b),
            ]
            .concat(),
            results: compare(results(a), results(b), Some("0")),
            divergences: explain::divergences(
                [self, other],
                align::align([self, other])?,
                &symbolizer,
            )?,
            counts: compare(counts(a), counts(b), Some("0")),
            findings_only_in_a: found_a,
            findings_only_in_b: found_b,
        })
    }
}

/// What a finding is about, in terms that hold across builds and capture tools.
fn cause(finding: &Finding) -> [String; 4] {
    let subject = finding.objects.first().cloned();
    let (kind, name) = subject.map(|it| (it.kind, it.name.unwrap_or_default())).unwrap_or_default();
    [finding.rule.clone(), finding.at.call.clone(), kind, name]
}

fn causes(findings: &[Finding]) -> BTreeSet<[String; 4]> {
    findings.iter().map(cause).collect()
}

/// `absent` stands for a fact that one side lacks; without it, such facts are unknown and left out.
fn compare(a: Facts, b: Facts, absent: Option<&str>) -> Vec<Difference> {
    let difference = |what: &String| {
        let [a, b] = [&a, &b].map(|side| side.get(what).map(String::as_str).or(absent));
        let (a, b) = a.zip(b).filter(|(a, b)| a != b)?;
        Some(Difference { what: what.clone(), a: a.into(), b: b.into() })
    };
    BTreeSet::from_iter(a.keys().chain(b.keys())).into_iter().filter_map(difference).collect()
}

fn setup(info: &Info) -> Facts {
    let mut facts = Facts::new();
    for (kind, names) in [
        ("instance extension", &info.instance_extensions),
        ("device extension", &info.device_extensions),
        ("feature", &info.features),
    ] {
        facts.extend(names.iter().map(|name| (format!("enabled {kind} {name}"), "yes".into())));
    }
    if let Some(gpu) = info.gpus.last() {
        let memory_types =
            gpu.memory_types.iter().map(|(_, flags)| flags.replace("VK_MEMORY_PROPERTY_", ""));
        facts.extend([
            ("GPU".into(), gpu.name.clone()),
            ("GPU's Vulkan version".into(), gpu.api_version.clone()),
            ("GPU's driver version".into(), format!("{:#x}", gpu.driver_version)),
            ("GPU's memory types".into(), Vec::from_iter(memory_types).join(", ")),
        ]);
    }
    facts
}

fn offers(known: &Capabilities) -> Facts {
    let features = known.features.iter().map(|(member, owners)| {
        (format!("feature {member}"), owners.values().any(|is_offered| *is_offered).to_string())
    });
    let properties =
        known.properties.iter().map(|(name, value)| (format!("property {name}"), value.clone()));
    features.chain(properties).collect()
}

/// Each side shows the features that only it has.
fn formats(a: &Capabilities, b: &Capabilities) -> Vec<Difference> {
    let only = |own: u64, other: u64| match own & !other {
        0 => "-".into(),
        bits => flag_names(Some(EnumId::FORMAT_FEATURE_FLAG_BITS2), bits)
            .replace("VK_FORMAT_FEATURE_2_", "+"),
    };
    let mut differences = Vec::new();
    for (format, masks) in &a.formats {
        let pairs = masks.iter().zip(b.formats.get(format).into_iter().flatten());
        for (usage, (a, b)) in FORMAT_USES.iter().zip(pairs).filter(|(_, (a, b))| a != b) {
            let what = format!("{} {usage}", enum_name(EnumId::FORMAT, *format));
            differences.push(Difference { what, a: only(*a, *b), b: only(*b, *a) });
        }
    }
    differences
}

fn results(info: &Info) -> Facts {
    info.results
        .iter()
        .map(|it| (format!("{} gave {}", it.call, it.result), it.count.to_string()))
        .collect()
}

fn counts(info: &Info) -> Facts {
    let totals = [("frames", info.frames), ("submits", info.submits), ("threads", info.threads)];
    let calls = info.call_counts.iter().map(|(name, count)| (name.as_str(), *count));
    totals.into_iter().chain(calls).map(|(name, count)| (name.into(), count.to_string())).collect()
}
