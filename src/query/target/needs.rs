//! What a capture's calls ask of a GPU.

use super::capabilities::{Feature, enabled_features};
use crate::audit::Call;
use crate::codec::view::{self, decode};
use crate::codec::{self, Id, Value};
use crate::finding::Position;
use crate::query::registry::{self, CORE_COMMANDS};
use crate::query::stream::Moment;
use crate::schema::{COMMANDS, Format, Level, Op, vk};
use crate::spirv::Instructions;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::sync::LazyLock;

type Name = Cow<'static, str>;

/// Positions in `FORMAT_USES`.
const LINEAR: usize = 0;
const OPTIMAL: usize = 1;
const BUFFER: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Requirement {
    /// An instance, which must ask for portable GPUs to see one.
    Instance,
    /// A device, which must acknowledge a portability subset.
    Device,
    /// The amount is the minor version of Vulkan 1.
    Version,
    Extension(String),
    Feature(Feature),
    /// A member of the portability subset's features, which every other GPU has.
    Portable(Name),
    Format {
        format: u32,
        usage: usize,
        feature: u64,
    },
    /// This component of the limit must reach the amount.
    Limit(Name, usize),
    /// The limit must not exceed the amount.
    Alignment(Name),
    /// The limit must have this bit.
    Samples(Name, u32),
}

/// A requirement, at the first call that asks the most of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::query) struct Need {
    pub(super) requirement: Requirement,
    pub(super) amount: f64,
    pub(super) at: Moment,
    pub(super) position: Position,
    /// 0 if the call makes none.
    pub(super) object: u64,
}

/// The descriptors that a pipeline layout is limited in: types, and the limits for one stage and
/// for all.
#[rustfmt::skip]
const DESCRIPTOR_LIMITS: [(&[u32], Option<&str>, &str); 8] = [
    (&[vk::DESCRIPTOR_TYPE_SAMPLER, vk::DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER],
        Some("maxPerStageDescriptorSamplers"), "maxDescriptorSetSamplers"),
    (&[vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER, vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC],
        Some("maxPerStageDescriptorUniformBuffers"), "maxDescriptorSetUniformBuffers"),
    (&[vk::DESCRIPTOR_TYPE_STORAGE_BUFFER, vk::DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC],
        Some("maxPerStageDescriptorStorageBuffers"), "maxDescriptorSetStorageBuffers"),
    (&[vk::DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, vk::DESCRIPTOR_TYPE_SAMPLED_IMAGE, vk::DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER],
        Some("maxPerStageDescriptorSampledImages"), "maxDescriptorSetSampledImages"),
    (&[vk::DESCRIPTOR_TYPE_STORAGE_IMAGE, vk::DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER],
        Some("maxPerStageDescriptorStorageImages"), "maxDescriptorSetStorageImages"),
    (&[vk::DESCRIPTOR_TYPE_INPUT_ATTACHMENT],
        Some("maxPerStageDescriptorInputAttachments"), "maxDescriptorSetInputAttachments"),
    (&[vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC], None, "maxDescriptorSetUniformBuffersDynamic"),
    (&[vk::DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC], None, "maxDescriptorSetStorageBuffersDynamic"),
];

/// The format feature that each image usage takes.
const IMAGE_USAGES: [(u32, u64); 6] = [
    (vk::IMAGE_USAGE_TRANSFER_SRC_BIT, vk::FORMAT_FEATURE_2_TRANSFER_SRC_BIT),
    (vk::IMAGE_USAGE_TRANSFER_DST_BIT, vk::FORMAT_FEATURE_2_TRANSFER_DST_BIT),
    (vk::IMAGE_USAGE_SAMPLED_BIT, vk::FORMAT_FEATURE_2_SAMPLED_IMAGE_BIT),
    (vk::IMAGE_USAGE_STORAGE_BIT, vk::FORMAT_FEATURE_2_STORAGE_IMAGE_BIT),
    (vk::IMAGE_USAGE_COLOR_ATTACHMENT_BIT, vk::FORMAT_FEATURE_2_COLOR_ATTACHMENT_BIT),
    (
        vk::IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT,
        vk::FORMAT_FEATURE_2_DEPTH_STENCIL_ATTACHMENT_BIT,
    ),
];

/// By command position, the minor version that brought a device's command into the core.
static CORE_VERSIONS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let minor = |name| Some(registry::parse_version(registry::look_up(CORE_COMMANDS, name)?)?.1);
    let of_device = COMMANDS.iter().map(|it| minor(it.name).filter(|_| it.level == Level::Device));
    of_device.map(Option::unwrap_or_default).collect()
});

struct Binding {
    descriptor_type: u32,
    stages: u32,
    count: u32,
}

/// Gathers needs from calls.
#[derive(Default)]
pub(in crate::query) struct Needs {
    found: FxHashMap<Requirement, Need>,
    set_layouts: FxHashMap<Id, Vec<Binding>>,
    /// The usage of live buffers that may have views.
    texel_buffers: FxHashMap<Id, u32>,
    live_allocations: u32,
    live_samplers: u32,
    minor_version: u32,
    current: Option<(Moment, Position)>,
    object: Id,
}

impl Needs {
    #[inline]
    pub fn call(&mut self, moment: Moment, call: &Call) -> codec::Result<()> {
        (self.current, self.object) = (Some((moment, call.position)), Id::NULL);
        let minor_version = CORE_VERSIONS[usize::from(call.command.position)];
        if minor_version > self.minor_version {
            self.minor_version = minor_version;
            self.ask(Requirement::Version, minor_version.into());
        }
        let payload = call.payload;
        // Each of these takes the device and then the object.
        let destroyed = || decode::<Id>(payload.get(8..).unwrap_or_default());
        match call.command.op {
            Op::CreateInstance => self.ask(Requirement::Instance, 0.0),
            Op::CreateDevice => {
                self.device(decode(payload)?, &Value::of_call(call.command, payload)?)
            }
            Op::CreateImage => self.image(decode(payload)?),
            Op::CreateImageView => self.image_view(decode(payload)?),
            Op::CreateBuffer => self.buffer(decode(payload)?),
            Op::DestroyBuffer => drop(self.texel_buffers.remove(&destroyed()?)),
            Op::CreateBufferView => self.buffer_view(decode(payload)?),
            Op::CreateSampler => self.sampler(decode(payload)?),
            Op::DestroySampler if !destroyed()?.is_null() => {
                self.live_samplers = self.live_samplers.saturating_sub(1);
            }
            Op::AllocateMemory if decode::<view::AllocateMemory>(payload)?.result == 0 => {
                self.live_allocations = self.live_allocations.saturating_add(1);
                self.limit("maxMemoryAllocationCount", self.live_allocations);
            }
            Op::FreeMemory if !destroyed()?.is_null() => {
                self.live_allocations = self.live_allocations.saturating_sub(1);
            }
            Op::CreateFramebuffer => self.framebuffer(decode(payload)?),
            Op::CreateRenderPass => {
                let info = decode::<view::CreateRenderPass>(payload)?.create_info;
                self.color_attachments(
                    info.iter().flat_map(|it| it.subpasses).map(|it| it.color_attachment_count),
                );
            }
            Op::CreateRenderPass2 => {
                let info = decode::<view::CreateRenderPass2>(payload)?.create_info;
                self.color_attachments(
                    info.iter().flat_map(|it| it.subpasses).map(|it| it.color_attachment_count),
                );
            }
            Op::CmdBeginRendering => {
                let info = decode::<view::CmdBeginRendering>(payload)?.rendering_info;
                self.color_attachments(info.iter().map(|it| it.color_attachment_count));
            }
            Op::CreateDescriptorSetLayout => self.set_layout(decode(payload)?),
            Op::DestroyDescriptorSetLayout => drop(self.set_layouts.remove(&destroyed()?)),
            Op::CreatePipelineLayout => self.pipeline_layout(decode(payload)?),
            Op::CreateShaderModule => {
                let created: view::CreateShaderModule = decode(payload)?;
                self.object = created.shader_module.unwrap_or_default();
                self.shader(created.create_info);
            }
            Op::CreateComputePipelines => {
                let infos = decode::<view::CreateComputePipelines>(payload)?.create_infos;
                infos.for_each(|info| self.shader(info.stage.next.find()));
            }
            Op::CreateGraphicsPipelines => {
                let created: view::CreateGraphicsPipelines = decode(payload)?;
                for (position, info) in created.create_infos.enumerate() {
                    self.object = created.pipelines.get(position).unwrap_or_default();
                    self.graphics_pipeline(info);
                }
            }
            Op::UpdateDescriptorSets => {
                let writes = decode::<view::UpdateDescriptorSets>(payload)?.descriptor_writes;
                writes.for_each(|write| self.descriptor_write(write));
            }
            Op::CmdDispatch => {
                let it: view::CmdDispatch = decode(payload)?;
                self.limits(
                    "maxComputeWorkGroupCount",
                    [it.group_count_x, it.group_count_y, it.group_count_z],
                );
            }
            // The indexed call has the same parameters.
            Op::CmdDrawIndirect | Op::CmdDrawIndexedIndirect => {
                self.limit(
                    "maxDrawIndirectCount",
                    decode::<view::CmdDrawIndirect>(payload)?.draw_count,
                );
            }
            Op::CmdSetPrimitiveTopology => {
                self.topology(decode::<view::CmdSetPrimitiveTopology>(payload)?.primitive_topology);
            }
            Op::CreateEvent => self.portable("events", true),
            _ => {}
        }
        Ok(())
    }

    /// In the order of their calls.
    pub fn finish(self) -> Vec<Need> {
        let mut needs: Vec<_> = self.found.into_values().collect();
        needs.sort_by_cached_key(|need| (need.at.index, format!("{:?}", need.requirement)));
        needs
    }

    fn ask(&mut self, requirement: Requirement, amount: f64) {
        let is_alignment = matches!(requirement, Requirement::Alignment(_));
        let is_more =
            |old: &Need| if is_alignment { amount < old.amount } else { amount > old.amount };
        if let Some((at, position)) = self.current
            && amount.is_finite()
            && self.found.get(&requirement).is_none_or(is_more)
        {
            let object = self.object.0;
            self.found
                .insert(requirement.clone(), Need { requirement, amount, at, position, object });
        }
    }

    fn limit(&mut self, name: &'static str, amount: impl Into<f64>) {
        self.limits(name, [amount]);
    }

    fn limits<const N: usize>(&mut self, name: &'static str, amounts: [impl Into<f64>; N]) {
        for (component, amount) in amounts.into_iter().enumerate() {
            self.ask(Requirement::Limit(name.into(), component), amount.into());
        }
    }

    fn aligned(&mut self, name: &'static str, offset: u64) {
        if offset != 0 {
            self.ask(Requirement::Alignment(name.into()), (1u64 << offset.trailing_zeros()) as f64);
        }
    }

    fn portable(&mut self, feature: &'static str, is_used: bool) {
        if is_used {
            self.ask(Requirement::Portable(feature.into()), 0.0);
        }
    }

    fn format(&mut self, format: u32, usage: usize, feature: u64) {
        if format != vk::FORMAT_UNDEFINED {
            self.ask(Requirement::Format { format, usage, feature }, 0.0);
        }
    }

    fn device(&mut self, call: view::CreateDevice, arguments: &Value) {
        self.object = call.device.unwrap_or_default();
        self.ask(Requirement::Device, 0.0);
        for name in call.create_info.iter().flat_map(|info| info.pp_enabled_extension_names) {
            self.ask(Requirement::Extension(name.lossy().into()), 0.0);
        }
        for feature in enabled_features(arguments) {
            self.ask(Requirement::Feature(feature), 0.0);
        }
    }

    fn image(&mut self, call: view::CreateImage) {
        let (Some(info), Some(image)) = (call.create_info, call.image) else { return };
        self.object = image;
        let has = |flag| info.flags & flag != 0;
        let dimension = match info.image_type {
            vk::IMAGE_TYPE_1D => "maxImageDimension1D",
            vk::IMAGE_TYPE_3D => "maxImageDimension3D",
            _ if has(vk::IMAGE_CREATE_CUBE_COMPATIBLE_BIT) => "maxImageDimensionCube",
            _ => "maxImageDimension2D",
        };
        self.limit(dimension, info.extent.width.max(info.extent.height).max(info.extent.depth));
        self.limit("maxImageArrayLayers", info.array_layers);
        self.portable("imageView2DOn3DImage", has(vk::IMAGE_CREATE_2D_ARRAY_COMPATIBLE_BIT));
        self.portable("multisampleArrayImage", info.samples > 1 && info.array_layers > 1);
        let is_depth = Format::of(info.format).is_some_and(|format| format.depth_bits > 0);
        let sampled = if is_depth {
            "sampledImageDepthSampleCounts"
        } else {
            "sampledImageColorSampleCounts"
        };
        for (usage, limit) in [
            (vk::IMAGE_USAGE_COLOR_ATTACHMENT_BIT, "framebufferColorSampleCounts"),
            (vk::IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT, "framebufferDepthSampleCounts"),
            (vk::IMAGE_USAGE_STORAGE_BIT, "storageImageSampleCounts"),
            (vk::IMAGE_USAGE_SAMPLED_BIT, sampled),
        ] {
            if info.samples > 1 && info.usage & usage != 0 {
                self.ask(Requirement::Samples(limit.into(), info.samples), 0.0);
            }
        }
        let tiling = match info.tiling {
            // Then it is enough that a view's format has the usage.
            _ if has(vk::IMAGE_CREATE_EXTENDED_USAGE_BIT) => return,
            vk::IMAGE_TILING_OPTIMAL => OPTIMAL,
            vk::IMAGE_TILING_LINEAR => LINEAR,
            _ => return,
        };
        for (_, feature) in IMAGE_USAGES.iter().filter(|(usage, _)| info.usage & usage != 0) {
            self.format(info.format, tiling, *feature);
        }
    }

    fn image_view(&mut self, call: view::CreateImageView) {
        let Some(view::ComponentMapping { r, g, b, a }) = call.create_info.map(|it| it.components)
        else {
            return;
        };
        self.object = call.view.unwrap_or_default();
        let is_moved = |(swizzle, own)| swizzle != vk::COMPONENT_SWIZZLE_IDENTITY && swizzle != own;
        self.portable(
            "imageViewFormatSwizzle",
            [r, g, b, a].into_iter().zip(vk::COMPONENT_SWIZZLE_R..).any(is_moved),
        );
    }

    fn buffer(&mut self, call: view::CreateBuffer) {
        const TEXELS: u32 =
            vk::BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | vk::BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT;
        if let (Some(info), Some(buffer)) = (call.create_info, call.buffer)
            && info.usage & TEXELS != 0
        {
            self.texel_buffers.insert(buffer, info.usage & TEXELS);
        }
    }

    fn buffer_view(&mut self, call: view::CreateBufferView) {
        let Some(info) = call.create_info else { return };
        self.object = call.view.unwrap_or_default();
        // With both usages, either may be the view's.
        match self.texel_buffers.get(&info.buffer).copied() {
            Some(vk::BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT) => {
                self.format(info.format, BUFFER, vk::FORMAT_FEATURE_2_UNIFORM_TEXEL_BUFFER_BIT);
            }
            Some(vk::BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT) => {
                self.format(info.format, BUFFER, vk::FORMAT_FEATURE_2_STORAGE_TEXEL_BUFFER_BIT);
            }
            _ => {}
        }
        if let Some(format) = Format::of(info.format).filter(|_| info.range != vk::WHOLE_SIZE) {
            self.limit(
                "maxTexelBufferElements",
                (info.range / u64::from(format.block_size)) as f64,
            );
        }
    }

    fn sampler(&mut self, call: view::CreateSampler) {
        let (Some(info), Some(sampler)) = (call.create_info, call.sampler) else { return };
        self.object = sampler;
        self.live_samplers = self.live_samplers.saturating_add(1);
        self.limit("maxSamplerAllocationCount", self.live_samplers);
        self.limit("maxSamplerLodBias", info.mip_lod_bias.abs());
        self.portable("samplerMipLodBias", info.mip_lod_bias != 0.0);
        if info.anisotropy_enable {
            self.limit("maxSamplerAnisotropy", info.max_anisotropy);
        }
    }

    fn framebuffer(&mut self, call: view::CreateFramebuffer) {
        let Some(info) = call.create_info else { return };
        self.object = call.framebuffer.unwrap_or_default();
        self.limit("maxFramebufferWidth", info.width);
        self.limit("maxFramebufferHeight", info.height);
        self.limit("maxFramebufferLayers", info.layers);
    }

    fn color_attachments(&mut self, counts: impl Iterator<Item = u32>) {
        self.limit("maxColorAttachments", counts.max().unwrap_or(0));
    }

    fn set_layout(&mut self, call: view::CreateDescriptorSetLayout) {
        // These count against other, far higher limits.
        const BINDLESS: u32 = vk::DESCRIPTOR_SET_LAYOUT_CREATE_UPDATE_AFTER_BIND_POOL_BIT;
        if let (Some(info), Some(layout)) = (call.create_info, call.set_layout)
            && info.flags & BINDLESS == 0
        {
            let bindings = info.bindings.map(|it| Binding {
                descriptor_type: it.descriptor_type,
                stages: it.stage_flags,
                count: it.descriptor_count,
            });
            self.set_layouts.insert(layout, bindings.collect());
        }
    }

    fn pipeline_layout(&mut self, call: view::CreatePipelineLayout) {
        let Some(info) = call.create_info else { return };
        self.object = call.pipeline_layout.unwrap_or_default();
        self.limit("maxBoundDescriptorSets", info.set_layout_count);
        for range in info.push_constant_ranges {
            self.limit("maxPushConstantsSize", range.offset.saturating_add(range.size));
        }
        for (types, per_stage, in_all) in DESCRIPTOR_LIMITS {
            let count = |stages: u32| -> f64 {
                let bindings =
                    info.set_layouts.filter_map(|id| self.set_layouts.get(&id)).flatten();
                let counted = bindings
                    .filter(|it| types.contains(&it.descriptor_type) && it.stages & stages != 0);
                counted.map(|binding| f64::from(binding.count)).sum()
            };
            let stages = (0..=vk::SHADER_STAGE_COMPUTE_BIT.ilog2()).map(|stage| count(1 << stage));
            let (busiest, total) = (stages.fold(0.0, f64::max), count(u32::MAX));
            per_stage.inspect(|limit| self.limit(limit, busiest));
            self.limit(in_all, total);
        }
    }

    fn descriptor_write(&mut self, write: view::WriteDescriptorSet) {
        let (range, alignment) = match write.descriptor_type {
            vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER | vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC => {
                ("maxUniformBufferRange", "minUniformBufferOffsetAlignment")
            }
            _ => ("maxStorageBufferRange", "minStorageBufferOffsetAlignment"),
        };
        for info in write.buffer_info {
            self.object = info.buffer;
            self.aligned(alignment, info.offset);
            if info.range != vk::WHOLE_SIZE {
                self.limit(range, info.range as f64);
            }
        }
    }

    fn topology(&mut self, topology: u32) {
        self.portable("triangleFans", topology == vk::PRIMITIVE_TOPOLOGY_TRIANGLE_FAN);
    }

    fn graphics_pipeline(&mut self, info: view::GraphicsPipelineCreateInfo) {
        info.stages.for_each(|stage| self.shader(stage.next.find()));
        info.input_assembly_state.inspect(|state| self.topology(state.topology));
        info.viewport_state.inspect(|state| self.limit("maxViewports", state.viewport_count));
        if let Some(input) = info.vertex_input_state {
            self.limit("maxVertexInputBindings", input.vertex_binding_description_count);
            self.limit("maxVertexInputAttributes", input.vertex_attribute_description_count);
            for binding in input.vertex_binding_descriptions {
                self.limit("maxVertexInputBindingStride", binding.stride);
                self.aligned("minVertexInputBindingStrideAlignment", binding.stride.into());
            }
            for attribute in input.vertex_attribute_descriptions {
                self.limit("maxVertexInputAttributeOffset", attribute.offset);
                self.format(attribute.format, BUFFER, vk::FORMAT_FEATURE_2_VERTEX_BUFFER_BIT);
                let size = Format::of(attribute.format).map_or(0, |format| format.block_size);
                let overruns = { input.vertex_binding_descriptions }.any(|it| {
                    it.binding == attribute.binding
                        && (1..attribute.offset.saturating_add(size)).contains(&it.stride)
                });
                self.portable("vertexAttributeAccessBeyondStride", overruns);
            }
        }
        if let Some(raster) = info.rasterization_state {
            self.portable("pointPolygons", raster.polygon_mode == vk::POLYGON_MODE_POINT);
            let stencil = info.depth_stencil_state.filter(|it| it.stencil_test_enable);
            let differs = stencil.is_some_and(|it| it.front.reference != it.back.reference);
            self.portable(
                "separateStencilMaskRef",
                differs && raster.cull_mode == vk::CULL_MODE_NONE,
            );
        }
        for blend in info.color_blend_state.iter().flat_map(|state| state.attachments) {
            let constant =
                vk::BLEND_FACTOR_CONSTANT_ALPHA..=vk::BLEND_FACTOR_ONE_MINUS_CONSTANT_ALPHA;
            let factors = [blend.src_color_blend_factor, blend.dst_color_blend_factor];
            self.portable(
                "constantAlphaColorBlendFactors",
                factors.iter().any(|it| constant.contains(it)),
            );
        }
    }

    /// Reads the declarations at the top of a SPIR-V module.
    fn shader(&mut self, module: Option<view::ShaderModuleCreateInfo>) {
        const OP_EXECUTION_MODE: u16 = 16;
        const OP_CAPABILITY: u16 = 17;
        const OP_DECORATE: u16 = 71;
        const POINT_MODE: u32 = 10;
        const LOCAL_SIZE: u32 = 17;
        const ISOLINES: u32 = 25;
        const INTERPOLATION_FUNCTION: u32 = 52;
        let words = Vec::from_iter(module.iter().flat_map(|module| module.code));
        for it in Instructions::new(&words).take_while(|it| it.opcode != OP_DECORATE) {
            match (it.opcode, it.operands) {
                (OP_EXECUTION_MODE, &[_, LOCAL_SIZE, x, y, z]) => {
                    self.limits("maxComputeWorkGroupSize", [x, y, z]);
                    self.limit(
                        "maxComputeWorkGroupInvocations",
                        x.saturating_mul(y).saturating_mul(z),
                    );
                }
                (OP_EXECUTION_MODE, &[_, POINT_MODE, ..]) => {
                    self.portable("tessellationPointMode", true)
                }
                (OP_EXECUTION_MODE, &[_, ISOLINES, ..]) => {
                    self.portable("tessellationIsolines", true)
                }
                (OP_CAPABILITY, &[INTERPOLATION_FUNCTION, ..]) => {
                    self.portable("shaderSampleRateInterpolationFunctions", true);
                }
                _ => {}
            }
        }
    }
}
