//! Reads a target: a Vulkan Profiles file or another capture.

use super::Capabilities;
use super::capabilities::{FORMAT_USES, Feature};
use crate::finding::input;
use crate::format::{CaptureReader, Cause};
use crate::query::{Capture, Error, Options, Result, registry};
use crate::schema::EnumId;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;

type Map<T> = BTreeMap<String, T>;

#[derive(Deserialize)]
struct Document {
    profiles: Map<Profile>,
    capabilities: Map<Block>,
}

#[derive(Deserialize)]
struct Profile {
    #[serde(rename = "api-version")]
    api_version: String,
    label: Option<String>,
    capabilities: Vec<Reference>,
    /// Others that it includes.
    #[serde(default)]
    profiles: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Reference {
    Block(String),
    /// A device has at least one of these.
    Alternatives(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    extensions: Map<Value>,
    features: Map<Map<Value>>,
    properties: Map<Value>,
    formats: Map<Map<Value>>,
}

impl Capabilities {
    /// Reads a capture, or Vulkan Profiles JSON as `vulkaninfo --json` and vulkan.gpuinfo.org
    /// write it. `profile` chooses among several in one file.
    pub fn load(path: &Path, profile: Option<&str>, options: Options) -> Result<Self> {
        match CaptureReader::open(path) {
            Err(error) if matches!(error.cause, Cause::NotACapture) => {
                let text = input::read_text(path).map_err(|error| Error::input(path, error))?;
                Self::from_profile(&text, profile).map_err(|cause| Error::input(path, cause))
            }
            _ => {
                let known = Capture::open_with(path, options)?.capabilities().clone();
                let is_empty = known.name.is_empty() && known.properties.is_empty();
                if is_empty {
                    Err(Error::input(path, "this capture describes no GPU"))
                } else {
                    Ok(known)
                }
            }
        }
    }

    fn from_profile(text: &str, chosen: Option<&str>) -> std::result::Result<Self, String> {
        let document: Document = serde_json::from_str(text).map_err(|error| {
            format!(
                "neither a capture nor Vulkan Profiles JSON, as `vulkaninfo --json` writes: {error}"
            )
        })?;
        let names: Vec<&str> = document.profiles.keys().map(String::as_str).collect();
        let name = match (chosen, &names[..]) {
            (Some(name), _) if names.contains(&name) => name,
            (None, [only]) => only,
            (_, []) => return Err("the file has no profiles".into()),
            _ => return Err(format!("choose a profile among {}", names.join(", "))),
        };
        let profile = &document.profiles[name];
        let version = registry::parse_version(&profile.api_version);
        let mut all = Self {
            name: profile.label.clone().unwrap_or(name.into()),
            api_version: Some(version.ok_or(format!("{name} has a bad api-version"))?),
            is_complete: true,
            ..Self::default()
        };
        let block = |name: &String| {
            let block = document.capabilities.get(name);
            block.map(Block::capabilities).ok_or(format!("the capabilities '{name}' are missing"))
        };
        for included in document.with_includes(name)?.into_iter().rev() {
            for reference in &included.capabilities {
                match reference {
                    Reference::Block(name) => all.merge(block(name)?),
                    Reference::Alternatives(names) => {
                        let blocks =
                            names.iter().map(block).collect::<std::result::Result<Vec<_>, _>>()?;
                        all.merge(blocks.into_iter().reduce(Self::in_common).unwrap_or_default());
                    }
                }
            }
        }
        Ok(all)
    }

    fn in_common(mut self, other: Self) -> Self {
        self.extensions.retain(|name| other.extensions.contains(name));
        self.features.retain(|member, owners| other.features.get(member) == Some(owners));
        self.properties.retain(|member, value| other.properties.get(member) == Some(value));
        for (format, masks) in &mut self.formats {
            let others = other.formats.get(format).copied().unwrap_or_default();
            masks.iter_mut().zip(others).for_each(|(mask, other)| *mask &= other);
        }
        self
    }
}

impl Document {
    /// A profile, then all that it includes.
    fn with_includes(&self, name: &str) -> std::result::Result<Vec<&Profile>, String> {
        let (mut names, mut profiles) = (vec![name], Vec::new());
        while let Some(next) = names.get(profiles.len()) {
            let profile = self.profiles.get(*next);
            let profile =
                profile.ok_or(format!("{name} includes {next}, which is not in this file"))?;
            for included in &profile.profiles {
                names.extend((!names.contains(&included.as_str())).then_some(included.as_str()));
            }
            profiles.push(profile);
        }
        Ok(profiles)
    }
}

impl Block {
    fn capabilities(&self) -> Capabilities {
        let extensions = self.extensions.keys().cloned().collect();
        let mut all = Capabilities { extensions, ..Capabilities::default() };
        for (owner, members) in &self.features {
            for (member, value) in members {
                all.set_feature(Feature::new(owner, member), *value == true || *value == 1);
            }
        }
        for (owner, members) in &self.properties {
            add_properties(&mut all.properties, owner, members);
        }
        for (name, structs) in &self.formats {
            let Some(format) = enumerant(EnumId::FORMAT, name) else { continue };
            for members in structs.values() {
                // `VkFormatProperties2` holds the masks one level down.
                let members = members.get("formatProperties").unwrap_or(members);
                for (usage, member) in FORMAT_USES.iter().enumerate() {
                    all.add_format(format as u32, usage, feature_mask(&members[member]));
                }
            }
        }
        all
    }
}

fn add_properties(properties: &mut Map<String>, name: &str, value: &Value) {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let text = match value {
        Value::Object(members) => {
            return members
                .iter()
                .for_each(|(name, value)| add_properties(properties, name, value));
        }
        Value::Array(elements) => {
            let is_flags =
                elements.iter().all(|it| it.as_str().is_some_and(|it| it.starts_with("VK_")));
            Vec::from_iter(elements.iter().map(text)).join(if is_flags { "|" } else { "," })
        }
        value => text(value),
    };
    properties.insert(name.into(), text);
}

fn feature_mask(value: &Value) -> u64 {
    let names = value.as_array().into_iter().flatten().filter_map(Value::as_str);
    let bits = names.filter_map(|name| enumerant(EnumId::FORMAT_FEATURE_FLAG_BITS2, name));
    bits.fold(value.as_u64().unwrap_or(0), |mask, bit| mask | bit)
}

/// Finds a value by its name from before or after promotion, and in either width of flags.
fn enumerant(id: EnumId, name: &str) -> Option<u64> {
    fn stem(name: &str) -> &str {
        let name =
            name.strip_prefix("VK_FORMAT_FEATURE_").map_or(name, |it| it.trim_start_matches("2_"));
        name.trim_end_matches("_KHR").trim_end_matches("_EXT")
    }
    id.get().values.iter().find(|value| stem(value.1) == stem(name)).map(|value| value.0)
}
