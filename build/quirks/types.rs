//! Platform types, unions, and members that the wire format treats unlike their declaration.

use crate::model::Type;

/// Types that the registry names without describing them.
pub fn scalar(name: &str) -> Option<Type> {
    Some(match name {
        "uint8_t" | "char" => Type::U8,
        "int8_t" => Type::I8,
        "uint16_t" => Type::U16,
        "int16_t" => Type::I16,
        "uint32_t" | "VkSampleMask" | "VkFlags" | "DWORD" | "xcb_window_t" | "xcb_visualid_t"
        | "zx_handle_t" => Type::U32,
        "int32_t" | "int" => Type::I32,
        "uint64_t"
        | "VkDeviceSize"
        | "VkDeviceAddress"
        | "VkFlags64"
        | "GgpFrameToken"
        | "GgpStreamDescriptor" => Type::U64,
        "int64_t" => Type::I64,
        "float" => Type::F32,
        "double" => Type::F64,
        "VkBool32" => Type::Bool32,
        "size_t" | "Window" | "VisualID" | "RROutput" => Type::Size,
        "HANDLE" | "HWND" | "HINSTANCE" | "HMONITOR" | "LPCWSTR" | "VkRemoteAddressNV" => {
            Type::Address
        }
        _ => return None,
    })
}

/// Types that only appear behind a pointer, which is recorded but not followed.
pub const OPAQUE: &[&str] = &[
    "void",
    "AHardwareBuffer",
    "ANativeWindow",
    "CAMetalLayer",
    "Display",
    "IDirectFB",
    "IDirectFBSurface",
    "_screen_context",
    "_screen_window",
    "wl_display",
    "wl_surface",
    "xcb_connection_t",
];

/// Windows structs that the format follows.
pub const FOREIGN_STRUCTS: &[(&str, &[&str])] = &[
    (
        "SECURITY_ATTRIBUTES",
        &["DWORD nLength", "const SECURITY_DESCRIPTOR* lpSecurityDescriptor", "int bInheritHandle"],
    ),
    (
        "SECURITY_DESCRIPTOR",
        &[
            "uint8_t Revision",
            "uint8_t Sbz1",
            "uint16_t Control",
            "const uint8_t* Owner",
            "const uint8_t* Group",
            "const ACL* Sacl",
            "const ACL* Dacl",
        ],
    ),
    (
        "ACL",
        &[
            "uint8_t AclRevision",
            "uint8_t Sbz1",
            "uint16_t AclSize",
            "uint16_t AceCount",
            "uint16_t Sbz2",
        ],
    ),
];

/// Unions that are always recorded as one member.
pub const UNION_MEMBER: &[(&str, &str)] = &[
    ("VkClearColorValue", "uint32"),
    ("VkClearValue", "color"),
    ("VkDeviceOrHostAddressConstKHR", "deviceAddress"),
    ("VkDeviceOrHostAddressKHR", "deviceAddress"),
    ("VkPipelineExecutableStatisticValueKHR", "u64"),
];

/// A union's member, by name, and the selector's values for it. No values means all others.
pub type Case = (&'static str, &'static [&'static str]);

/// Unions that are recorded as the member that their selector names, or not at all.
pub const UNION_CASES: &[(&str, &[Case])] = &[
    (
        "VkAccelerationStructureGeometryDataKHR",
        &[
            ("triangles", &["VK_GEOMETRY_TYPE_TRIANGLES_KHR"]),
            ("aabbs", &["VK_GEOMETRY_TYPE_AABBS_KHR"]),
            ("instances", &["VK_GEOMETRY_TYPE_INSTANCES_KHR"]),
        ],
    ),
    (
        "VkAccelerationStructureMotionInstanceDataNV",
        &[
            ("staticInstance", &["VK_ACCELERATION_STRUCTURE_MOTION_INSTANCE_TYPE_STATIC_NV"]),
            (
                "matrixMotionInstance",
                &["VK_ACCELERATION_STRUCTURE_MOTION_INSTANCE_TYPE_MATRIX_MOTION_NV"],
            ),
            (
                "srtMotionInstance",
                &["VK_ACCELERATION_STRUCTURE_MOTION_INSTANCE_TYPE_SRT_MOTION_NV"],
            ),
        ],
    ),
    (
        "VkDescriptorDataEXT",
        &[
            ("pSampler", &["VK_DESCRIPTOR_TYPE_SAMPLER"]),
            ("pCombinedImageSampler", &["VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER"]),
            ("pInputAttachmentImage", &["VK_DESCRIPTOR_TYPE_INPUT_ATTACHMENT"]),
            ("pSampledImage", &["VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE"]),
            ("pStorageImage", &["VK_DESCRIPTOR_TYPE_STORAGE_IMAGE"]),
            ("pUniformTexelBuffer", &["VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER"]),
            ("pStorageTexelBuffer", &["VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER"]),
            ("pUniformBuffer", &["VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER"]),
            ("pStorageBuffer", &["VK_DESCRIPTOR_TYPE_STORAGE_BUFFER"]),
            ("accelerationStructure", &["VK_DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR"]),
        ],
    ),
    (
        "VkIndirectCommandsTokenDataEXT",
        &[
            (
                "pPushConstant",
                &[
                    "VK_INDIRECT_COMMANDS_TOKEN_TYPE_PUSH_CONSTANT_EXT",
                    "VK_INDIRECT_COMMANDS_TOKEN_TYPE_SEQUENCE_INDEX_EXT",
                ],
            ),
            ("pVertexBuffer", &["VK_INDIRECT_COMMANDS_TOKEN_TYPE_VERTEX_BUFFER_EXT"]),
            ("pIndexBuffer", &["VK_INDIRECT_COMMANDS_TOKEN_TYPE_INDEX_BUFFER_EXT"]),
            ("pExecutionSet", &["VK_INDIRECT_COMMANDS_TOKEN_TYPE_EXECUTION_SET_EXT"]),
        ],
    ),
    (
        "VkIndirectExecutionSetInfoEXT",
        &[
            ("pPipelineInfo", &["VK_INDIRECT_EXECUTION_SET_INFO_TYPE_PIPELINES_EXT"]),
            ("pShaderInfo", &["VK_INDIRECT_EXECUTION_SET_INFO_TYPE_SHADER_OBJECTS_EXT"]),
        ],
    ),
    (
        "VkPerformanceValueDataINTEL",
        &[("valueString", &["VK_PERFORMANCE_VALUE_TYPE_STRING_INTEL"]), ("value64", &[])],
    ),
];

/// The real declarations of `VkLayerSettingEXT::pValues`.
const LAYER_SETTING_VALUES: &[Case] = &[
    ("const VkBool32* bool32", &["VK_LAYER_SETTING_TYPE_BOOL32_EXT"]),
    ("const int32_t* int32", &["VK_LAYER_SETTING_TYPE_INT32_EXT"]),
    ("const int64_t* int64", &["VK_LAYER_SETTING_TYPE_INT64_EXT"]),
    ("const uint32_t* uint32", &["VK_LAYER_SETTING_TYPE_UINT32_EXT"]),
    ("const uint64_t* uint64", &["VK_LAYER_SETTING_TYPE_UINT64_EXT"]),
    ("const float* float32", &["VK_LAYER_SETTING_TYPE_FLOAT32_EXT"]),
    ("const double* float64", &["VK_LAYER_SETTING_TYPE_FLOAT64_EXT"]),
    ("const char* const* strings", &["VK_LAYER_SETTING_TYPE_STRING_EXT"]),
];

pub enum Irregular {
    /// An inline array that is cut to its `len`; all others are written whole.
    CutToCount,
    /// Template data, with the sibling that names the template.
    TemplateData(&'static str),
    HostCopyRegion,
    TensorData,
    /// Bytes that carry their own length. Ours are always null, so only readers meet them.
    SelfSizedBytes,
    /// A `T**` whose inner counts are this member of this sibling's elements.
    InnerCounts(&'static str, &'static str),
    /// A `void*` whose type this sibling selects, with a declaration for each case.
    Typed(&'static str, &'static [Case]),
}

/// Owner, member and treatment.
pub const IRREGULAR: &[(&str, &str, Irregular)] = &[
    ("SECURITY_DESCRIPTOR", "Group", Irregular::SelfSizedBytes),
    ("SECURITY_DESCRIPTOR", "Owner", Irregular::SelfSizedBytes),
    ("VkDataGraphPipelineConstantARM", "pConstantData", Irregular::TensorData),
    ("VkImageToMemoryCopy", "pHostPointer", Irregular::HostCopyRegion),
    ("VkLayerSettingEXT", "pValues", Irregular::Typed("type", LAYER_SETTING_VALUES)),
    ("VkMemoryToImageCopy", "pHostPointer", Irregular::HostCopyRegion),
    ("VkPhysicalDeviceGroupProperties", "physicalDevices", Irregular::CutToCount),
    ("VkPhysicalDeviceMemoryProperties", "memoryHeaps", Irregular::CutToCount),
    ("VkPhysicalDeviceMemoryProperties", "memoryTypes", Irregular::CutToCount),
    ("VkPushDescriptorSetWithTemplateInfo", "pData", TEMPLATE_DATA),
    ("vkBuildAccelerationStructuresKHR", "ppBuildRangeInfos", PER_GEOMETRY),
    ("vkCmdBuildAccelerationStructuresIndirectKHR", "ppMaxPrimitiveCounts", PER_GEOMETRY),
    ("vkCmdBuildAccelerationStructuresKHR", "ppBuildRangeInfos", PER_GEOMETRY),
    ("vkCmdPushDescriptorSetWithTemplate", "pData", TEMPLATE_DATA),
    ("vkUpdateDescriptorSetWithTemplate", "pData", TEMPLATE_DATA),
];

const TEMPLATE_DATA: Irregular = Irregular::TemplateData("descriptorUpdateTemplate");
const PER_GEOMETRY: Irregular = Irregular::InnerCounts("pInfos", "geometryCount");

/// Structs whose regions are sized by the format of this member.
pub const HOST_COPY_IMAGE: &[(&str, &str)] =
    &[("VkCopyImageToMemoryInfo", "srcImage"), ("VkCopyMemoryToImageInfo", "dstImage")];

/// Structs that stand for any struct with an `sType`.
pub const CHAIN_BASES: &[&str] = &["VkBaseInStructure", "VkBaseOutStructure"];
