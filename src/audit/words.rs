//! How findings name objects, parts, layouts and masks.

use crate::finding::{ByteRange, ObjectRef, Subresource};
use crate::lower::image;
use crate::lower::scope::{self, Stages};
use crate::schema::{Command, EnumId};
use crate::state::contents::Reader;
use crate::state::fault::{Fault, Part};
use crate::state::object::Object;
use crate::state::site::{Labels, Site};
use std::ops::Range;

/// `COLOR` or `PLANE_0`.
fn aspect_name(bit: u32) -> &'static str {
    let name = EnumId::IMAGE_ASPECT_FLAG_BITS.name_of(bit).unwrap_or_default();
    name.trim_start_matches("VK_IMAGE_ASPECT_").trim_end_matches("_BIT")
}

impl Part {
    /// As findings and histories give it.
    pub fn described(&self) -> (Option<Subresource>, Option<ByteRange>) {
        match self {
            Part::Bytes(span) => {
                (None, Some(ByteRange { offset: span.start, size: span.end - span.start }))
            }
            Part::Image(part) => {
                let subresource = Subresource {
                    aspects: image::bits(part.aspects)
                        .map(|bit| aspect_name(bit).to_lowercase())
                        .collect(),
                    base_mip: part.mips.start,
                    mip_count: part.mips.len() as u32,
                    base_layer: part.layers.start,
                    layer_count: part.layers.len() as u32,
                };
                (Some(subresource), None)
            }
        }
    }
}

pub fn object_ref(object: &Object, part: Option<&Part>) -> ObjectRef {
    let (subresource, bytes) = part.map(Part::described).unwrap_or_default();
    let name = object.name.lock().as_deref().map(String::from);
    ObjectRef { id: object.id.0, kind: object.ty.get().name.into(), name, subresource, bytes }
}

/// Outermost first.
pub fn label_names(labels: &Labels) -> Vec<String> {
    let mut names = Vec::from_iter(labels.names().map(String::from));
    names.reverse();
    names
}

/// A command's name without the suffix of the extension that it was called through.
pub fn plain_name(command: &Command) -> &'static str {
    command.name.trim_end_matches("KHR").trim_end_matches("EXT")
}

/// `VkImage 'Shadows'`, or `VkImage 12`.
pub fn object(object: &Object) -> String {
    let kind = object.ty.get().name;
    object
        .name
        .lock()
        .as_ref()
        .map_or_else(|| format!("{kind} {}", object.id.0), |name| format!("{kind} '{name}'"))
}

/// The subject, with the part of it unless that is all: `VkImage 'Shadows' (layer 0)`.
pub fn subject(fault: &Fault) -> String {
    let numbered = |noun: &str, range: &Range<u32>, all: u32| match range.len() as u32 {
        count if count == all => None,
        1 => Some(format!("{noun} {}", range.start)),
        _ => Some(format!("{noun}s {}-{}", range.start, range.end - 1)),
    };
    let details: Vec<String> =
        match (&fault.part, fault.subject.resource().and_then(|it| it.image())) {
            (Some(Part::Image(part)), Some(image)) => {
                let names = Vec::from_iter(
                    image::bits(part.aspects).map(|bit| aspect_name(bit).to_lowercase()),
                );
                let aspects = (part.aspects != image.aspects).then(|| names.join(" and "));
                let [mips, layers] = [
                    numbered("mip", &part.mips, image.mips),
                    numbered("layer", &part.layers, image.layers),
                ];
                [aspects, mips, layers].into_iter().flatten().collect()
            }
            (Some(Part::Bytes(span)), _) if !span.is_empty() => match span.end - span.start {
                1 => vec![format!("byte {}", span.start)],
                _ => vec![format!("bytes {}-{}", span.start, span.end - 1)],
            },
            _ => Vec::new(),
        };
    let name = object(&fault.subject);
    if details.is_empty() { name } else { format!("{name} ({})", details.join(", ")) }
}

/// ` through VkImageView 3 and VkDescriptorSet 'Lights'`, or nothing.
pub fn route<'a>(objects: impl IntoIterator<Item = &'a std::sync::Arc<Object>>) -> String {
    let names = Vec::from_iter(objects.into_iter().map(|it| object(it)));
    if names.is_empty() { String::new() } else { format!(" through {}", names.join(" and ")) }
}

pub fn call(site: &Site) -> &'static str {
    site.command.name
}

/// What a reader does, to follow its name.
pub fn reads(reader: Reader) -> &'static str {
    match reader {
        Reader::Transfer | Reader::Input => "reads",
        Reader::Resolve => "resolves",
        Reader::Present => "presents",
        Reader::Load { .. } => "loads",
        Reader::Blend { .. } => "blends or tests against",
        Reader::Shader { .. } => "has a shader read",
    }
}

pub fn layout(value: u32) -> String {
    EnumId::IMAGE_LAYOUT.name_of(value).map_or_else(|| format!("layout {value}"), String::from)
}

/// The two spellings of stage and access masks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    First,
    Second,
}

impl Spelling {
    /// That of the masks which a call takes, if it takes any.
    pub fn of(site: &Site) -> Self {
        let is_first = ["vkCmdPipelineBarrier", "vkCmdWaitEvents", "vkQueueSubmit"]
            .contains(&site.command.name)
            || ["RenderPass", "Subpass"].iter().any(|part| site.command.name.contains(part));
        if is_first { Self::First } else { Self::Second }
    }

    pub fn stages(self, mask: Stages) -> String {
        let mask = if self == Self::First { scope::first_spelling_of_stages(mask) } else { mask };
        self.mask(mask, [EnumId::PIPELINE_STAGE_FLAG_BITS, EnumId::PIPELINE_STAGE_FLAG_BITS2])
    }

    pub fn access(self, mask: u64) -> String {
        let mask = if self == Self::First { scope::first_spelling_of_access(mask) } else { mask };
        self.mask(mask, [EnumId::ACCESS_FLAG_BITS, EnumId::ACCESS_FLAG_BITS2])
    }

    fn mask(self, mask: u64, enumerations: [EnumId; 2]) -> String {
        let bits = (0..u64::BITS).map(|position| 1u64 << position).filter(|bit| mask & bit != 0);
        let names = Vec::from_iter(bits.filter_map(|bit| enumerations[self as usize].name_of(bit)));
        if names.is_empty() { "0".into() } else { names.join(" | ") }
    }
}
