//! Pointers that Vulkan ignores in some calls, where they may hold anything.

use crate::model::PipelinePart::{self, *};

/// `schema::Guard`, with names in place of numbers.
pub enum When {
    Never,
    OneOf(&'static str, &'static [&'static str]),
    ImageDescriptor(&'static str),
    FlagClear(&'static str, &'static str),
    Pipeline(PipelinePart),
    Static(&'static str, &'static str),
    Secondary,
    Readable,
}

const fn concurrent(member: &'static str) -> When {
    When::OneOf(member, &["VK_SHARING_MODE_CONCURRENT"])
}

const fn unless_dynamic(state: &'static str) -> When {
    When::Static(state, state)
}

const PIPELINE: &str = "VkGraphicsPipelineCreateInfo";
const FAMILIES: &str = "pQueueFamilyIndices";

/// Owner, member, and when the member is read.
pub const GUARDS: &[(&str, &str, When)] = &[
    // A self-relative descriptor holds offsets where the declaration has pointers.
    ("SECURITY_ATTRIBUTES", "lpSecurityDescriptor", When::Never),
    ("VkAttachmentSampleCountInfoAMD", "pColorAttachmentSamples", When::Readable),
    ("VkBufferCreateInfo", FAMILIES, concurrent("sharingMode")),
    ("VkCommandBufferBeginInfo", "pInheritanceInfo", When::Secondary),
    ("VkCommandBufferInheritanceRenderingInfo", "pColorAttachmentFormats", When::Readable),
    ("VkCommandBufferInheritanceViewportScissorInfoNV", "pViewportDepths", When::Readable),
    ("VkCustomResolveCreateInfoEXT", "pColorAttachmentFormats", When::Readable),
    (
        "VkDescriptorSetLayoutBinding",
        "pImmutableSamplers",
        When::OneOf(
            "descriptorType",
            &["VK_DESCRIPTOR_TYPE_SAMPLER", "VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER"],
        ),
    ),
    ("VkDeviceCreateInfo", "ppEnabledLayerNames", When::Never),
    ("VkDeviceFaultInfoEXT", "pAddressInfos", When::Readable),
    ("VkDeviceFaultInfoEXT", "pVendorInfos", When::Readable),
    (
        "VkFramebufferCreateInfo",
        "pAttachments",
        When::FlagClear("flags", "VK_FRAMEBUFFER_CREATE_IMAGELESS_BIT"),
    ),
    (PIPELINE, "pColorBlendState", When::Pipeline(ColorBlend)),
    (PIPELINE, "pDepthStencilState", When::Pipeline(DepthStencil)),
    (PIPELINE, "pInputAssemblyState", When::Pipeline(InputAssembly)),
    (PIPELINE, "pMultisampleState", When::Pipeline(Multisample)),
    (PIPELINE, "pRasterizationState", When::Pipeline(Rasterization)),
    (PIPELINE, "pStages", When::Pipeline(Stages)),
    (PIPELINE, "pTessellationState", When::Pipeline(Tessellation)),
    (PIPELINE, "pVertexInputState", When::Pipeline(VertexInput)),
    (PIPELINE, "pViewportState", When::Pipeline(Viewport)),
    ("VkGraphicsShaderGroupCreateInfoNV", "pTessellationState", When::Readable),
    ("VkGraphicsShaderGroupCreateInfoNV", "pVertexInputState", When::Readable),
    ("VkImageCompressionControlEXT", "pFixedRateFlags", When::Readable),
    ("VkImageCreateInfo", FAMILIES, concurrent("sharingMode")),
    ("VkPhysicalDeviceImageDrmFormatModifierInfoEXT", FAMILIES, concurrent("sharingMode")),
    ("VkPipelineColorBlendStateCreateInfo", "pAttachments", When::Readable),
    ("VkPipelineCoverageModulationStateCreateInfoNV", "pCoverageModulationTable", When::Readable),
    (
        "VkPipelineDiscardRectangleStateCreateInfoEXT",
        "pDiscardRectangles",
        unless_dynamic("VK_DYNAMIC_STATE_DISCARD_RECTANGLE_EXT"),
    ),
    (
        "VkPipelineMultisampleStateCreateInfo",
        "pSampleMask",
        unless_dynamic("VK_DYNAMIC_STATE_SAMPLE_MASK_EXT"),
    ),
    // A render pass has it ignored, but layers beneath a replay read it all the same.
    ("VkPipelineRenderingCreateInfo", "pColorAttachmentFormats", When::Readable),
    (
        "VkPipelineViewportExclusiveScissorStateCreateInfoNV",
        "pExclusiveScissors",
        unless_dynamic("VK_DYNAMIC_STATE_EXCLUSIVE_SCISSOR_NV"),
    ),
    (
        "VkPipelineViewportShadingRateImageStateCreateInfoNV",
        "pShadingRatePalettes",
        unless_dynamic("VK_DYNAMIC_STATE_VIEWPORT_SHADING_RATE_PALETTE_NV"),
    ),
    (
        "VkPipelineViewportStateCreateInfo",
        "pScissors",
        When::Static("VK_DYNAMIC_STATE_SCISSOR", "VK_DYNAMIC_STATE_SCISSOR_WITH_COUNT"),
    ),
    (
        "VkPipelineViewportStateCreateInfo",
        "pViewports",
        When::Static("VK_DYNAMIC_STATE_VIEWPORT", "VK_DYNAMIC_STATE_VIEWPORT_WITH_COUNT"),
    ),
    (
        "VkPipelineViewportSwizzleStateCreateInfoNV",
        "pViewportSwizzles",
        unless_dynamic("VK_DYNAMIC_STATE_VIEWPORT_SWIZZLE_NV"),
    ),
    (
        "VkPipelineViewportWScalingStateCreateInfoNV",
        "pViewportWScalings",
        unless_dynamic("VK_DYNAMIC_STATE_VIEWPORT_W_SCALING_NV"),
    ),
    ("VkSwapchainCreateInfoKHR", FAMILIES, concurrent("imageSharingMode")),
    ("VkTensorCreateInfoARM", FAMILIES, concurrent("sharingMode")),
    (
        "VkWriteDescriptorSet",
        "pBufferInfo",
        When::OneOf(
            "descriptorType",
            &[
                "VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER",
                "VK_DESCRIPTOR_TYPE_STORAGE_BUFFER",
                "VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC",
                "VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC",
            ],
        ),
    ),
    ("VkWriteDescriptorSet", "pImageInfo", When::ImageDescriptor("descriptorType")),
    (
        "VkWriteDescriptorSet",
        "pTexelBufferView",
        When::OneOf(
            "descriptorType",
            &["VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER", "VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER"],
        ),
    ),
];
