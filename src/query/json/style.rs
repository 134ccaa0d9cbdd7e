//! How each member is written, decided once for each.

use super::Dialect;
use crate::query::registry;
use crate::schema::{Field, InnerLen, Shape, Type, vk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Omitted,
    OmittedIfNull,
    /// Its numbers are shown as if they had this type.
    As(Type),
    /// This JSON in place of the value.
    Constant(&'static str),
    /// [`BINARY`] in place of the contents of a pointer that is not null.
    Binary,
    /// A hash of the contents.
    Digest,
    Uuid,
    WideText,
    /// An array of arrays, as one array of their first elements.
    Flattened,
    /// The members after it depend on its value.
    Selector,
    /// Present only where the selector is one of these.
    Selected(&'static [u32]),
    /// A union, as an object that holds its live member.
    Union,
    /// A union as its live member alone, and that member.
    BareUnion,
    BareCase,
    /// An array that is `[]` when empty, where others are null.
    EmptyArray,
    ClearValue,
    ClearColor,
    /// A union of 64 bits that is shown as the member that the selector names.
    Statistic,
    PerformanceValue,
}

pub const BINARY: &str = "\"[Binary data]\"";
const HEX: Style = Style::As(Type::Address);
const NUMBER: Style = Style::As(Type::U64);

const IMAGE_DESCRIPTORS: &[u32] = &[
    vk::DESCRIPTOR_TYPE_SAMPLER,
    vk::DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
    vk::DESCRIPTOR_TYPE_SAMPLED_IMAGE,
    vk::DESCRIPTOR_TYPE_STORAGE_IMAGE,
    vk::DESCRIPTOR_TYPE_INPUT_ATTACHMENT,
    vk::DESCRIPTOR_TYPE_SAMPLE_WEIGHT_IMAGE_QCOM,
    vk::DESCRIPTOR_TYPE_BLOCK_MATCH_IMAGE_QCOM,
];
const BUFFER_DESCRIPTORS: &[u32] = &[
    vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER,
    vk::DESCRIPTOR_TYPE_STORAGE_BUFFER,
    vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC,
    vk::DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC,
];
const TEXEL_DESCRIPTORS: &[u32] =
    &[vk::DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, vk::DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER];

/// A member's key and style. `owner` is its struct or command.
pub fn of(dialect: Dialect, owner: &str, field: &'static Field) -> (&'static str, Style) {
    let key = match (dialect, owner, field.name) {
        (Dialect::Peer, "TemplateData", "accelerationStructures") => "accelStructViews",
        _ => field.name,
    };
    let special = match dialect {
        Dialect::Peer => peer(owner, field),
        Dialect::Readable => readable(field),
        Dialect::Comparable => comparable(owner, field),
    };
    (key, special.unwrap_or_else(|| common(owner, field)))
}

fn common(owner: &str, field: &Field) -> Style {
    let is_identifier = ["UUID", "LUID", "uuid"].iter().any(|word| field.name.ends_with(word));
    match (owner, field.name, field.shape) {
        ("VkWriteDescriptorSet", "descriptorType", ..) => Style::Selector,
        ("VkWriteDescriptorSet", "pImageInfo", ..) => Style::Selected(IMAGE_DESCRIPTORS),
        ("VkWriteDescriptorSet", "pBufferInfo", ..) => Style::Selected(BUFFER_DESCRIPTORS),
        ("VkWriteDescriptorSet", "pTexelBufferView", ..) => Style::Selected(TEXEL_DESCRIPTORS),
        ("VkPipelineExecutableStatisticKHR", "format", ..) => Style::Selector,
        ("VkPerformanceValueINTEL", "type", ..) => Style::Selector,
        ("VkPerformanceValueINTEL", "value64", ..) => Style::PerformanceValue,
        ("VkPipelineExecutableStatisticValueKHR", ..) => Style::Statistic,
        ("VkLayerSettingEXT", "pValues", ..) => Style::BareUnion,
        ("VkClearValue", ..) => Style::ClearValue,
        ("VkClearColorValue", ..) => Style::ClearColor,
        ("TemplateData", "imageInfos" | "bufferInfos", ..) => Style::EmptyArray,
        ("TemplateData", ..) => Style::OmittedIfNull,
        ("VkDescriptorGetInfoEXT", "accelerationStructure", ..) => HEX,
        (.., Shape::WideText) => Style::WideText,
        (.., Shape::Nested(_, InnerLen::One)) => Style::Flattened,
        (.., Shape::Select(_)) => Style::Union,
        (.., Shape::Fixed(..)) if is_identifier && field.ty == Type::U8 => Style::Uuid,
        _ if registry::is_device_address(owner, field.name) => HEX,
        _ => Style::Plain,
    }
}

/// Where `gfxrecon-convert` departs from the rule.
fn peer(owner: &str, field: &Field) -> Option<Style> {
    const WITHOUT_HEAD: [&str; 3] = [
        "VkIndirectCommandsLayoutTokenEXT",
        "VkIndirectExecutionSetCreateInfoEXT",
        "VkPushDescriptorSetWithTemplateInfo",
    ];
    let is_indirect = matches!(field.shape, Shape::Pointer | Shape::Array(_));
    Some(match (owner, field.name) {
        ("VkShaderModuleCreateInfo", "pCode") | ("VkPipelineCacheCreateInfo", "pInitialData") => {
            Style::Constant(BINARY)
        }
        ("VkMemoryToImageCopy" | "VkImageToMemoryCopy", "pHostPointer")
        | ("vkGetPipelineCacheData", "pData")
        | ("vkCmdPushConstants", "pValues") => Style::Binary,
        ("VkDescriptorImageInfo", "imageLayout") => NUMBER,
        ("VkAccelerationStructureGeometryKHR", "flags")
        | ("VkDataGraphPipelineConstantARM", "pConstantData") => Style::Omitted,
        ("vkCmdBuildAccelerationStructuresIndirectKHR", "ppMaxPrimitiveCounts") => {
            Style::Constant("null")
        }
        (_, "sType" | "pNext") if WITHOUT_HEAD.contains(&owner) => Style::Omitted,
        (_, "info" | "data") if WITHOUT_HEAD.contains(&owner) => Style::BareUnion,
        (_, "ppBuildRangeInfos") => Style::Flattened,
        ("SECURITY_ATTRIBUTES", "bInheritHandle") => Style::As(Type::Bool32),
        ("SECURITY_ATTRIBUTES", "lpSecurityDescriptor") => Style::Constant("0"),
        ("vkCmdBuildAccelerationStructuresIndirectKHR", "pIndirectDeviceAddresses") => NUMBER,
        (_, name) if ["pUserData", "ppData"].contains(&name) || name.starts_with("pfn") => {
            return None;
        }
        _ => match field.ty {
            Type::Address => NUMBER,
            Type::Flags32(_) | Type::Flags64(_) if is_indirect => NUMBER,
            Type::Bool32 | Type::U64 if is_indirect && !owner.starts_with("vk") => NUMBER,
            _ => return None,
        },
    })
}

fn readable(field: &Field) -> Option<Style> {
    Some(match field.name {
        "pNext" | "pAllocator" => Style::OmittedIfNull,
        "pCode" | "pInitialData" | "pHostPointer" => Style::Binary,
        _ => return None,
    })
}

/// Leaves out what differs between two runs of one program for no reason of its own.
fn comparable(owner: &str, field: &Field) -> Option<Style> {
    const INCIDENTAL: [&str; 9] = [
        "pAllocator",
        "pInitialData",
        "initialDataSize",
        "pHostPointer",
        "pImageIndices",
        "timeout",
        "window",
        "ppEnabledLayerNames",
        "pQueueFamilyIndices",
    ];
    let is_incidental = field.output
        || field.ty == Type::Address
        || INCIDENTAL.contains(&field.name)
        || registry::is_device_address(owner, field.name);
    match field.name {
        _ if is_incidental => Some(Style::Omitted),
        "pCode" => Some(Style::Digest),
        _ => None,
    }
}
