//! Pipelines, libraries and shader objects, reduced to what their work touches.

use super::pass::Outputs;
use crate::codec::Id;
use crate::codec::view::{self, List, PipelineShaderStageCreateInfo};
use crate::range::{self, Span};
use crate::schema::{Format, vk};
use crate::spirv::{self, Module};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::hash::BuildHasher;

/// More sets or vertex bindings than any device has.
pub const MAX_SETS: u32 = 32;
pub const MAX_VERTEX_BINDINGS: u32 = 64;

/// What one stage does through one descriptor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StageUse {
    /// Its `VkShaderStageFlagBits`.
    pub stage: u32,
    pub is_steered: bool,
    pub what: spirv::Use,
}

impl StageUse {
    /// Whether anything but the size of a dispatch can tell it which part of a buffer is its own.
    #[inline]
    pub fn can_choose(&self) -> bool {
        self.is_steered || self.stage != vk::SHADER_STAGE_COMPUTE_BIT
    }
}

#[derive(Clone, Debug)]
pub struct SetUses {
    pub set: u32,
    /// Equal for pipelines that use the set alike; never 0.
    pub key: u64,
    pub uses: Vec<StageUse>,
}

/// What the shaders of a pipeline do.
#[derive(Clone, Debug, Default)]
pub struct Shaders {
    /// Those that are written come first, and so do the writes in each.
    pub sets: Vec<SetUses>,
    pub writes_by_address: bool,
    pub reads_by_address: bool,
    /// The SPIR-V of a stage is unknown, so it may write whatever it can reach.
    pub is_unknown: bool,
}

/// Only those of four bytes are followed.
fn constant(all: &view::SpecializationInfo, id: u32) -> Option<u32> {
    let entry = { all.map_entries }.find(|it| it.constant_id == id && it.size == 4)?;
    all.data.as_bytes().get(entry.offset as usize..)?.first_chunk().copied().map(u32::from_le_bytes)
}

impl Shaders {
    fn add_stage(
        &mut self,
        module: Option<&Module>,
        (name, stage): (view::Text, u32),
        constants: Option<view::SpecializationInfo>,
    ) {
        let specialised =
            module.zip(constants).and_then(|(it, all)| it.specialised(&|id| constant(&all, id)));
        let module = specialised.as_ref().or(module);
        let entry = module.and_then(|it| it.entry_point(name.0.unwrap_or_default(), stage));
        let Some(entry) = entry else { return self.is_unknown = true };
        self.writes_by_address |= entry.writes_by_address;
        self.reads_by_address |= entry.reads_by_address;
        let (stage, is_steered) = (entry.stage, entry.is_steered);
        self.add_uses(entry.uses.iter().map(|what| StageUse {
            stage,
            is_steered,
            what: what.clone(),
        }));
    }

    fn add_library(&mut self, library: &Self) {
        self.writes_by_address |= library.writes_by_address;
        self.reads_by_address |= library.reads_by_address;
        self.is_unknown |= library.is_unknown;
        self.add_uses(library.sets.iter().flat_map(|set| set.uses.iter().cloned()));
    }

    fn add_uses(&mut self, uses: impl Iterator<Item = StageUse>) {
        for item in uses.filter(|item| item.what.set < MAX_SETS) {
            let set = item.what.set;
            let position = self.sets.iter().position(|it| it.set == set).unwrap_or_else(|| {
                self.sets.push(SetUses { set, key: 0, uses: Vec::new() });
                self.sets.len() - 1
            });
            self.sets[position].uses.push(item);
        }
        for set in &mut self.sets {
            // The many shaders of a ray tracing pipeline repeat each other.
            let mut seen = rustc_hash::FxHashSet::default();
            set.uses.retain(|item| seen.insert(item.clone()));
            set.uses.sort_by_key(|item| item.what.writes.is_empty());
            set.key = FxBuildHasher.hash_one(&set.uses) | 1;
        }
        self.sets.sort_by_key(|set| set.uses.iter().all(|item| item.what.writes.is_empty()));
    }
}

/// A vertex binding that some attribute reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VertexBinding {
    pub binding: u32,
    /// `None` when it is set as the buffer is bound.
    pub stride: Option<u64>,
    /// How many instances share an element; `None` when it advances by vertex.
    pub divisor: Option<u32>,
    /// From the first to the last byte that attributes take of one element.
    pub attributes: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VertexInput(pub SmallVec<[VertexBinding; 3]>);

impl VertexInput {
    /// Bindings come as number, stride, input rate and divisor; attributes as binding, format, offset.
    fn new(
        bindings: impl Iterator<Item = [u32; 4]>,
        attributes: impl Iterator<Item = [u32; 3]> + Clone,
    ) -> Self {
        let bindings = bindings.take(MAX_VERTEX_BINDINGS as usize);
        let used = bindings.filter_map(|[binding, stride, rate, divisor]| {
            let spans =
                attributes.clone().filter(|it| it[0] == binding).map(|[_, format, offset]| {
                    range::span(
                        offset.into(),
                        Format::of(format).map_or(1, |it| it.block_size).into(),
                    )
                });
            Some(VertexBinding {
                binding,
                stride: Some(stride.into()),
                divisor: (rate == vk::VERTEX_INPUT_RATE_INSTANCE).then_some(divisor),
                attributes: spans.reduce(|a, b| range::hull(&a, &b))?,
            })
        });
        Self(used.collect())
    }

    pub(super) fn dynamic(call: &view::CmdSetVertexInputEXT) -> Self {
        Self::new(
            call.vertex_binding_descriptions
                .map(|it| [it.binding, it.stride, it.input_rate, it.divisor]),
            call.vertex_attribute_descriptions.map(|it| [it.binding, it.format, it.offset]),
        )
    }

    fn fixed(state: &view::PipelineVertexInputStateCreateInfo) -> Self {
        let divisors = state.next.find::<view::PipelineVertexInputDivisorStateCreateInfo>();
        let divisors = divisors.map(|it| it.vertex_binding_divisors).unwrap_or_default();
        let divisor =
            |binding| { divisors }.find(|it| it.binding == binding).map_or(1, |it| it.divisor);
        Self::new(
            state
                .vertex_binding_descriptions
                .map(|it| [it.binding, it.stride, it.input_rate, divisor(it.binding)]),
            state.vertex_attribute_descriptions.map(|it| [it.binding, it.format, it.offset]),
        )
    }
}

/// Whether fragments are made, and their depth and stencil state; `None` where it is dynamic or unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tests {
    pub discards_primitives: Option<bool>,
    pub depth: Option<bool>,
    pub depth_write: Option<bool>,
    pub depth_compare: Option<u32>,
    pub stencil: Option<bool>,
    /// Whether the stencil test looks at the stored value.
    pub stencil_compares: Option<bool>,
}

/// What draws do to colour attachments.
#[derive(Clone, Copy, Debug, Default)]
pub struct Blending {
    /// Those whose write mask is empty.
    pub masked: Outputs,
    /// Those whose old value enters the blend.
    pub reads: Outputs,
    /// Those whose old value enters it whatever the shader yields.
    pub accumulates: Outputs,
}

#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub shaders: Shaders,
    /// `None` when it is dynamic.
    pub vertex_input: Option<VertexInput>,
    pub tests: Tests,
    pub blending: Blending,
    /// The `VkGraphicsPipelineLibraryFlagsEXT` that it has state for.
    parts: u32,
}

/// Finds the objects that a pipeline is made from.
pub trait Inputs {
    fn with_module(&mut self, module: Id, found: impl FnOnce(Option<&Module>));
    fn with_library(&mut self, library: Id, found: impl FnOnce(Option<&Pipeline>));
}

const VERTEX_INPUT: u32 = vk::GRAPHICS_PIPELINE_LIBRARY_VERTEX_INPUT_INTERFACE_BIT_EXT;
const PRE_RASTERIZATION: u32 = vk::GRAPHICS_PIPELINE_LIBRARY_PRE_RASTERIZATION_SHADERS_BIT_EXT;
const FRAGMENT_SHADER: u32 = vk::GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_SHADER_BIT_EXT;
const FRAGMENT_OUTPUT: u32 = vk::GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_OUTPUT_INTERFACE_BIT_EXT;

impl Pipeline {
    pub fn compute(info: &view::ComputePipelineCreateInfo, inputs: &mut impl Inputs) -> Self {
        let mut pipeline = Self::default();
        pipeline.add_stage(&info.stage, inputs);
        pipeline
    }

    pub fn rays(info: &view::RayTracingPipelineCreateInfoKHR, inputs: &mut impl Inputs) -> Self {
        let mut pipeline = Self::default();
        info.stages.for_each(|stage| pipeline.add_stage(&stage, inputs));
        pipeline.link(info.library_info, inputs);
        pipeline
    }

    pub fn shader_object(info: &view::ShaderCreateInfoEXT) -> Self {
        let is_spirv = info.code_type == vk::SHADER_CODE_TYPE_SPIRV_EXT;
        let module =
            if is_spirv { Module::analyse(info.code.as_bytes()) } else { Module::default() };
        let mut pipeline = Self::default();
        pipeline.shaders.add_stage(
            Some(&module),
            (info.name, info.stage),
            info.specialization_info,
        );
        pipeline
    }

    pub fn graphics(info: &view::GraphicsPipelineCreateInfo, inputs: &mut impl Inputs) -> Self {
        let libraries = info.next.find::<view::PipelineLibraryCreateInfoKHR>();
        let flags = info.next.find::<view::PipelineCreateFlags2CreateInfo>();
        let flags = flags.map_or(info.flags.into(), |it| it.flags);
        let is_partial = flags & vk::PIPELINE_CREATE_2_LIBRARY_BIT_KHR != 0
            || libraries.is_some_and(|it| !it.libraries.is_empty());
        let stated = info.next.find::<view::GraphicsPipelineLibraryCreateInfoEXT>();
        let parts = stated.map_or(if is_partial { 0 } else { !0 }, |it| it.flags);

        let mut own = Self::fixed_functions(info);
        own.parts = parts;
        if parts & (PRE_RASTERIZATION | FRAGMENT_SHADER) != 0 {
            info.stages.for_each(|stage| own.add_stage(&stage, inputs));
            own.shaders.is_unknown |= info.stages.len() < info.stage_count as usize;
        }
        let mut pipeline = Self::default();
        pipeline.add_parts(&own);
        pipeline.link(libraries, inputs);
        pipeline
    }

    fn fixed_functions(info: &view::GraphicsPipelineCreateInfo) -> Self {
        let dynamic: List<u32> = info.dynamic_state.map(|it| it.dynamic_states).unwrap_or_default();
        let is_fixed = |state| !{ dynamic }.any(|it| it == state);
        let mut vertex_input =
            info.vertex_input_state.map(|it| VertexInput::fixed(&it)).unwrap_or_default();
        if !is_fixed(vk::DYNAMIC_STATE_VERTEX_INPUT_BINDING_STRIDE) {
            vertex_input.0.iter_mut().for_each(|binding| binding.stride = None);
        }
        let depth = |state| info.depth_stencil_state.filter(|_| is_fixed(state));
        let tests = Tests {
            discards_primitives: is_fixed(vk::DYNAMIC_STATE_RASTERIZER_DISCARD_ENABLE)
                .then(|| info.rasterization_state.is_some_and(|it| it.rasterizer_discard_enable)),
            depth: depth(vk::DYNAMIC_STATE_DEPTH_TEST_ENABLE).map(|it| it.depth_test_enable),
            depth_write: depth(vk::DYNAMIC_STATE_DEPTH_WRITE_ENABLE)
                .map(|it| it.depth_write_enable),
            depth_compare: depth(vk::DYNAMIC_STATE_DEPTH_COMPARE_OP).map(|it| it.depth_compare_op),
            stencil: depth(vk::DYNAMIC_STATE_STENCIL_TEST_ENABLE).map(|it| it.stencil_test_enable),
            stencil_compares: depth(vk::DYNAMIC_STATE_STENCIL_OP)
                .map(|it| compares(it.front.compare_op) && compares(it.back.compare_op)),
        };
        let has_fixed_blends = is_fixed(vk::DYNAMIC_STATE_COLOR_BLEND_ENABLE_EXT)
            && is_fixed(vk::DYNAMIC_STATE_COLOR_BLEND_EQUATION_EXT);
        let has_fixed_masks = is_fixed(vk::DYNAMIC_STATE_COLOR_WRITE_MASK_EXT);
        let mut blending = Blending::default();
        let attachments = info.color_blend_state.map(|it| it.attachments).unwrap_or_default();
        for (it, output) in attachments.zip(0..).map(|(it, at)| (it, Outputs::color(at))) {
            if has_fixed_masks && it.color_write_mask == 0 {
                blending.masked |= output;
            } else if has_fixed_blends
                && it.blend_enable
                && it.dst_color_blend_factor != vk::BLEND_FACTOR_ZERO
            {
                blending.reads |= output;
                if it.dst_color_blend_factor == vk::BLEND_FACTOR_ONE {
                    blending.accumulates |= output;
                }
            }
        }
        Self {
            vertex_input: is_fixed(vk::DYNAMIC_STATE_VERTEX_INPUT_EXT).then_some(vertex_input),
            tests,
            blending,
            ..Self::default()
        }
    }

    fn add_stage(&mut self, stage: &PipelineShaderStageCreateInfo, inputs: &mut impl Inputs) {
        let mut add = |module: Option<&Module>| {
            self.shaders.add_stage(module, (stage.name, stage.stage), stage.specialization_info);
        };
        match stage.next.find::<view::ShaderModuleCreateInfo>().filter(|_| stage.module.is_null()) {
            Some(inline) => add(Some(&Module::analyse(inline.code.as_bytes()))),
            None => inputs.with_module(stage.module, add),
        }
    }

    fn link(&mut self, info: Option<view::PipelineLibraryCreateInfoKHR>, inputs: &mut impl Inputs) {
        for library in info.into_iter().flat_map(|it| it.libraries) {
            inputs.with_library(library, |library| match library {
                Some(library) => self.add_parts(library),
                None => self.shaders.is_unknown = true,
            });
        }
    }

    fn add_parts(&mut self, other: &Self) {
        self.shaders.add_library(&other.shaders);
        self.parts |= other.parts;
        if other.parts & VERTEX_INPUT != 0 {
            self.vertex_input.clone_from(&other.vertex_input);
        }
        if other.parts & PRE_RASTERIZATION != 0 {
            self.tests.discards_primitives = other.tests.discards_primitives;
        }
        if other.parts & FRAGMENT_SHADER != 0 {
            self.tests =
                Tests { discards_primitives: self.tests.discards_primitives, ..other.tests };
        }
        if other.parts & FRAGMENT_OUTPUT != 0 {
            self.blending = other.blending;
        }
    }
}

/// Whether a `VkCompareOp` looks at its operands.
pub fn compares(op: u32) -> bool {
    !matches!(op, vk::COMPARE_OP_ALWAYS | vk::COMPARE_OP_NEVER)
}
