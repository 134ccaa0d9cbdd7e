//! The rule `unsupported-on-target`.

use super::Capabilities;
use super::capabilities::{FORMAT_USES, Feature};
use super::needs::{Need, Requirement};
use crate::codec::Id;
use crate::finding::{CallRef, FORMAT_VERSION, Finding, Severity};
use crate::query::registry::{self, PROMOTIONS, enum_name};
use crate::query::{Capture, Info, Names};
use crate::schema::EnumId;
use serde::Serialize;
use std::collections::BTreeMap;

const RULE: &str = "unsupported-on-target";
const SUBSET: &str = "VK_KHR_portability_subset";
const SUBSET_FEATURES: &str = "VkPhysicalDevicePortabilitySubsetFeaturesKHR";
const ENUMERATION: &str = "VK_KHR_portability_enumeration";

/// Promoted extensions that have no feature struct of their own, yet are optional in the core.
const OPTIONAL_IN_CORE: [(&str, &str); 6] = [
    ("VK_EXT_descriptor_indexing", "descriptorIndexing"),
    ("VK_EXT_sampler_filter_minmax", "samplerFilterMinmax"),
    ("VK_EXT_shader_viewport_index_layer", "shaderOutputLayer"),
    ("VK_KHR_draw_indirect_count", "drawIndirectCount"),
    ("VK_KHR_push_descriptor", "pushDescriptor"),
    ("VK_KHR_sampler_mirror_clamp_to_edge", "samplerMirrorClampToEdge"),
];

#[derive(Clone, Debug, Default, Serialize)]
pub struct TargetReport {
    pub target: String,
    /// How many needs were found to be met.
    pub met: u64,
    /// Extensions that the target does not list, with the core version that stands in for each.
    pub promoted: BTreeMap<String, String>,
    /// Counts of needs about which the target says nothing, by kind.
    pub unchecked: BTreeMap<String, u64>,
    pub findings: Vec<Finding>,
}

enum Verdict {
    Met,
    Promoted((u32, u32)),
    Unknown(&'static str),
    /// What the call does and the target lacks, and the fix.
    Unmet(String, String),
}

impl Capture {
    /// What the capture shows of the GPU that it was made on.
    pub fn capabilities(&self) -> &Capabilities {
        &self.outline.summary.capabilities
    }

    /// Finds the extensions, features, formats and limits that the capture needs and `target` lacks.
    pub fn check_target(&self, target: &Capabilities, names: &mut Names) -> TargetReport {
        let mut report = TargetReport { target: target.name.clone(), ..TargetReport::default() };
        for need in &self.outline.summary.needs {
            match (target.judge(need, self.info()), &need.requirement) {
                (Verdict::Promoted((major, minor)), Requirement::Extension(name)) => {
                    report.promoted.insert(name.clone(), format!("{major}.{minor}"));
                }
                (Verdict::Met | Verdict::Promoted(_), _) => report.met += 1,
                (Verdict::Unknown(kind), _) => {
                    let reason = format!("{kind} about which the target says nothing");
                    *report.unchecked.entry(reason).or_default() += 1;
                }
                (Verdict::Unmet(problem, fix), _) => {
                    report.findings.push(finding(need, problem, fix, names))
                }
            }
        }
        report
    }
}

fn finding(need: &Need, problem: String, fix: String, names: &mut Names) -> Finding {
    let site = names.site(need.at);
    let identity = serde_json::to_string(&need.requirement).unwrap_or_default();
    let mut checksum = flate2::Crc::new();
    checksum.update(identity.as_bytes());
    Finding {
        version: FORMAT_VERSION,
        rule: RULE.into(),
        severity: Severity::Error,
        message: format!("{} {problem}", site.call),
        fix,
        submit: site.submit,
        objects: Vec::from_iter((need.object != 0).then(|| names.at(Id(need.object), u64::MAX))),
        at: CallRef {
            frame: site.frame,
            index: Some(site.index),
            call: site.call.into(),
            position: need.position,
            source: site.source,
        },
        labels: Vec::new(),
        related: Vec::new(),
        count: 1,
        fingerprint: format!("{:016x}", checksum.sum()),
    }
}

impl Capabilities {
    fn judge(&self, need: &Need, info: &Info) -> Verdict {
        let is_subset = self.extensions.contains(SUBSET);
        let amount = need.amount;
        match &need.requirement {
            Requirement::Instance
                if is_subset && !info.instance_extensions.contains(ENUMERATION) =>
            {
                Verdict::Unmet(
                    format!("does not enable {ENUMERATION}, so the loader hides the target"),
                    format!(
                        "enable {ENUMERATION} and set VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR"
                    ),
                )
            }
            Requirement::Device if is_subset && !info.device_extensions.contains(SUBSET) => {
                Verdict::Unmet(
                    format!("does not enable {SUBSET}, which the target demands"),
                    format!("enable {SUBSET} wherever the device lists it"),
                )
            }
            Requirement::Instance | Requirement::Device => Verdict::Met,
            Requirement::Version => match self.api_version {
                None => Verdict::Unknown("versions"),
                Some(version) if version >= (1, amount as u32) => Verdict::Met,
                Some((major, minor)) => Verdict::Unmet(
                    format!("is part of Vulkan 1.{amount}, and the target has {major}.{minor}"),
                    "use the extension that this command came from, under its suffixed name".into(),
                ),
            },
            Requirement::Extension(name) => self.judge_extension(name),
            // A GPU outside the subset has all of these.
            Requirement::Feature(feature) if feature.owner == SUBSET_FEATURES && !is_subset => {
                Verdict::Met
            }
            Requirement::Feature(feature) => self.judge_feature(feature, "enables the feature"),
            Requirement::Portable(_) if !is_subset => Verdict::Met,
            Requirement::Portable(member) => self.judge_feature(
                &Feature::new(SUBSET_FEATURES, member),
                "relies on the portability feature",
            ),
            Requirement::Format { format, usage, feature } => {
                self.judge_format(*format, *usage, *feature)
            }
            Requirement::Limit(name, component) => match self.limit(name, *component) {
                None if amount > 0.0 => Verdict::Unknown("limits"),
                Some(limit) if amount > limit => {
                    let is_array = self.properties[&**name].contains(',');
                    let name =
                        if is_array { format!("{name}[{component}]") } else { name.to_string() };
                    Verdict::Unmet(
                        format!("needs {name} of {amount}, and the target has {limit}"),
                        format!("stay within {limit}, or adapt to the device's {name}"),
                    )
                }
                _ => Verdict::Met,
            },
            Requirement::Alignment(name) => match self.limit(name, 0) {
                None if is_subset || !name.contains("Stride") => Verdict::Unknown("limits"),
                Some(limit) if amount < limit => Verdict::Unmet(
                    format!("aligns to only {amount} bytes, and the target's {name} is {limit}"),
                    format!("round up to a multiple of the device's {name}"),
                ),
                _ => Verdict::Met,
            },
            Requirement::Samples(name, samples) => {
                let Some(offered) = self.properties.get(&**name) else {
                    return Verdict::Unknown("limits");
                };
                let is_named =
                    || offered.contains(&enum_name(EnumId::SAMPLE_COUNT_FLAG_BITS, *samples));
                match offered.parse::<u32>().map_or_else(|_| is_named(), |mask| mask & samples != 0)
                {
                    true => Verdict::Met,
                    false => Verdict::Unmet(
                        format!("needs {samples} samples in {name}, and the target has {offered}"),
                        format!("choose a count from the device's {name}"),
                    ),
                }
            }
        }
    }

    fn limit(&self, name: &str, component: usize) -> Option<f64> {
        let text = self.properties.get(name)?.split(',').nth(component)?;
        match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok().map(|number| number as f64),
            None => text.parse().ok(),
        }
    }

    fn judge_extension(&self, name: &str) -> Verdict {
        if name == SUBSET || self.extensions.contains(name) {
            return Verdict::Met;
        }
        let next = |name: &str| registry::look_up(PROMOTIONS, name);
        let successors: Vec<&str> = std::iter::successors(next(name), |name| next(name)).collect();
        let core = successors
            .last()
            .and_then(|it| registry::parse_version(it.strip_prefix("VK_VERSION_")?));
        let is_in_core = registry::look_up(&OPTIONAL_IN_CORE, name).is_none_or(|member| {
            self.features
                .get(member)
                .is_some_and(|owners| owners.values().any(|is_offered| *is_offered))
        });
        match core {
            Some(version) if is_in_core && self.api_version >= core => Verdict::Promoted(version),
            _ if !self.is_complete => Verdict::Unknown("extensions"),
            _ => Verdict::Unmet(
                format!("enables {name}, which the target lacks"),
                match successors.iter().find(|successor| self.extensions.contains(**successor)) {
                    Some(successor) => {
                        format!("use its successor {successor}, which the target has")
                    }
                    None => format!(
                        "enable {name} only where the device lists it, and do without it elsewhere"
                    ),
                },
            ),
        }
    }

    fn judge_feature(&self, feature: &Feature, action: &str) -> Verdict {
        let Feature { owner, member } = feature;
        match self.has_feature(feature) {
            Some(true) => Verdict::Met,
            None if !self.is_complete || self.features.is_empty() => Verdict::Unknown("features"),
            _ => Verdict::Unmet(
                format!("{action} {member}, which the target lacks"),
                format!("query {owner}::{member}, and do without it where it is false"),
            ),
        }
    }

    fn judge_format(&self, format: u32, usage: usize, feature: u64) -> Verdict {
        match self.formats.get(&format) {
            Some(masks) if masks[usage] & feature != 0 => Verdict::Met,
            None if !self.is_complete || self.formats.is_empty() => Verdict::Unknown("formats"),
            _ => Verdict::Unmet(
                format!(
                    "needs {} in the {} of {}, which the target lacks",
                    enum_name(EnumId::FORMAT_FEATURE_FLAG_BITS2, feature).replace("_2_", "_"),
                    FORMAT_USES[usage],
                    enum_name(EnumId::FORMAT, format),
                ),
                "choose among several formats with vkGetPhysicalDeviceFormatProperties".into(),
            ),
        }
    }
}
