//! What a GPU offers, as far as a profile or a capture tells.

use crate::audit::Call;
use crate::codec::{self, Value};
use crate::query::Gpu;
use crate::query::registry::{self, FEATURE_ALIASES};
use crate::schema::{self, Field, Op, Type};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The members of `VkFormatProperties`, in the order in which their masks are kept.
pub const FORMAT_USES: [&str; 3] =
    ["linearTilingFeatures", "optimalTilingFeatures", "bufferFeatures"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    pub name: String,
    pub api_version: Option<(u32, u32)>,
    /// A profile lists all that is offered. A capture shows only what its program asked about.
    pub is_complete: bool,
    /// Of the device.
    pub extensions: BTreeSet<String>,
    /// By member, then by the struct that holds it.
    pub features: BTreeMap<String, BTreeMap<String, bool>>,
    /// Limits and other properties by member. Arrays are joined by `,` and flags by `|`.
    pub properties: BTreeMap<String, String>,
    /// By `VkFormat`, a mask of `VkFormatFeatureFlags2` for each of `FORMAT_USES`.
    pub formats: BTreeMap<u32, [u64; 3]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Feature {
    pub owner: String,
    pub member: String,
}

impl Feature {
    pub fn new(owner: &str, member: &str) -> Self {
        let owner = registry::look_up(FEATURE_ALIASES, owner).unwrap_or(owner);
        Self { owner: owner.into(), member: member.into() }
    }
}

impl Capabilities {
    pub(in crate::query) fn of_gpu(gpu: &Gpu) -> Self {
        let api_version = registry::parse_version(&gpu.api_version);
        Self { name: gpu.name.clone(), api_version, ..Self::default() }
    }

    pub(in crate::query) fn set_feature(&mut self, feature: Feature, is_offered: bool) {
        *self.features.entry(feature.member).or_default().entry(feature.owner).or_default() |=
            is_offered;
    }

    /// `None` if nothing is said about it. A core version's struct answers for the extensions that
    /// it took in, and they for it; two extensions with a member of one name are kept apart.
    pub(super) fn has_feature(&self, feature: &Feature) -> Option<bool> {
        let is_summary = |owner: &str| owner.starts_with("VkPhysicalDeviceVulkan1");
        let is_core = |owner: &str| owner.ends_with("Features");
        let answers = |owner: &str| {
            let (a, b) = (owner, feature.owner.as_str());
            a == b || is_summary(a) && is_core(b) || is_summary(b) && is_core(a)
        };
        let owners = self.features.get(&feature.member)?;
        owners.iter().filter(|(owner, _)| answers(owner)).map(|(_, is_offered)| *is_offered).max()
    }

    pub(in crate::query) fn merge(&mut self, other: Self) {
        self.extensions.extend(other.extensions);
        self.properties.extend(other.properties);
        for (member, owners) in other.features {
            for (owner, is_offered) in owners {
                self.set_feature(Feature { owner, member: member.clone() }, is_offered);
            }
        }
        for (format, masks) in other.formats {
            (0..).zip(masks).for_each(|(usage, mask)| self.add_format(format, usage, mask));
        }
    }

    pub(super) fn add_format(&mut self, format: u32, usage: usize, mask: u64) {
        self.formats.entry(format).or_default()[usage] |= mask;
    }

    /// Takes in the driver's answer to a `vkGetPhysicalDevice…` call.
    pub(in crate::query) fn learn_from_query(&mut self, call: &Call) -> codec::Result<()> {
        let answer = || Value::of_call(call.command, call.payload);
        match call.command.op {
            Op::GetPhysicalDeviceFeatures | Op::GetPhysicalDeviceFeatures2 => {
                features(&answer()?, &mut |feature, is_offered| {
                    self.set_feature(feature, is_offered)
                });
            }
            Op::GetPhysicalDeviceProperties | Op::GetPhysicalDeviceProperties2 => {
                members(&answer()?, &mut |_, field, value| {
                    self.properties
                        .extend(property_text(field, value).map(|it| (field.name.into(), it)));
                });
            }
            Op::GetPhysicalDeviceFormatProperties | Op::GetPhysicalDeviceFormatProperties2 => {
                let answer = answer()?;
                let format = answer.get("format").scalar().unwrap_or(0) as u32;
                members(&answer, &mut |_, field, value| {
                    if let Some(usage) = FORMAT_USES.iter().position(|name| *name == field.name) {
                        self.add_format(format, usage, value.scalar().unwrap_or(0));
                    }
                });
            }
            _ => {}
        }
        Ok(())
    }
}

/// The features that a `vkCreateDevice` call turns on.
pub fn enabled_features(call: &Value) -> Vec<Feature> {
    let mut enabled = Vec::new();
    features(call, &mut |feature, is_on| enabled.extend(is_on.then_some(feature)));
    enabled
}

fn features(value: &Value, found: &mut dyn FnMut(Feature, bool)) {
    members(value, &mut |owner, field, value| {
        if field.ty == Type::Bool32
            && owner.starts_with("VkPhysicalDevice")
            && owner.contains("Features")
        {
            found(Feature::new(owner, field.name), value.scalar() != Some(0));
        }
    });
}

/// Visits the members of every struct below `value` that are not structs themselves.
fn members(value: &Value, found: &mut dyn FnMut(&str, &'static Field, &Value)) {
    let Value::Struct(owner, values) = value else { return };
    let definition = schema::struct_by_name(owner).map(|id| id.get());
    for (name, value) in values {
        match (value, definition.and_then(|definition| definition.field(name))) {
            (Value::Struct(..), _) => members(value, found),
            (_, Some(field)) => found(owner, field, value),
            _ => {}
        }
    }
}

/// `None` for what says nothing about the GPU's abilities.
fn property_text(field: &Field, value: &Value) -> Option<String> {
    Some(match (value, field.ty) {
        _ if field.name == "sType" => return None,
        (Value::Text(text), _) => String::from_utf8_lossy(text).into(),
        (Value::Array(elements), ty) if ty != Type::U8 => {
            let texts = elements.iter().map(|element| property_text(field, element));
            texts.collect::<Option<Vec<_>>>()?.join(",")
        }
        (Value::Scalar(bits), ty) => match ty {
            Type::U8 => return None,
            Type::Bool32 => (*bits != 0).to_string(),
            Type::F32 => f32::from_bits(*bits as u32).to_string(),
            Type::Enum(id) => registry::enum_name(id, *bits),
            Type::Flags32(id) | Type::Flags64(id) => registry::flag_names(id, *bits),
            _ => registry::signed(ty, *bits).map_or_else(|| bits.to_string(), |it| it.to_string()),
        },
        _ => return None,
    })
}
