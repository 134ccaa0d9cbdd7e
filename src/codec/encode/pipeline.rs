//! Which of a graphics pipeline's pointers Vulkan reads.

use super::{Attachments, Objects, c_array, find_link};
use crate::schema::{HandleType, PipelinePart, vk};
use ash::vk::{self as c, GraphicsPipelineLibraryFlagsEXT as Subset, Handle, ShaderStageFlags};

#[derive(Clone, Copy)]
pub(super) struct Pipeline<'a> {
    subsets: Subset,
    dynamic: &'a [c::DynamicState],
    stages: ShaderStageFlags,
    discards: bool,
    attachments: Attachments,
}

impl Pipeline<'_> {
    /// # Safety
    /// `base` points to a valid `VkGraphicsPipelineCreateInfo` that outlives the result.
    pub(super) unsafe fn of(base: *const u8, objects: &dyn Objects) -> Self {
        // SAFETY: the caller's promise. Pointers that may be ignored are read only once the parts
        // already known say that they are used, and those that may still dangle after a probe.
        unsafe {
            let info = &*base.cast::<c::GraphicsPipelineCreateInfo>();
            let dynamic = info.p_dynamic_state.as_ref();
            let mut pipeline = Self {
                subsets: subsets(info),
                dynamic: dynamic
                    .map_or(&[], |d| c_array(d.p_dynamic_states, d.dynamic_state_count)),
                stages: ShaderStageFlags::empty(),
                discards: false,
                attachments: Attachments { color: true, depth_stencil: true },
            };
            if pipeline.uses(PipelinePart::Stages) {
                for stage in c_array(info.p_stages, info.stage_count) {
                    pipeline.stages |= stage.stage;
                }
            }
            let raster = info.p_rasterization_state;
            pipeline.discards = pipeline.uses(PipelinePart::Rasterization)
                && !pipeline.is_dynamic(vk::DYNAMIC_STATE_RASTERIZER_DISCARD_ENABLE)
                && !raster.is_null()
                && (*raster).rasterizer_discard_enable != 0;
            if !info.render_pass.is_null() {
                let pass = objects.id(HandleType::RENDER_PASS, info.render_pass.as_raw());
                pipeline.attachments =
                    objects.subpass(pass, info.subpass).unwrap_or(pipeline.attachments);
            } else if pipeline.subsets.contains(Subset::FRAGMENT_OUTPUT_INTERFACE) {
                let s_type = vk::STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO;
                let formats = find_link::<c::PipelineRenderingCreateInfo>(info.p_next, s_type);
                pipeline.attachments =
                    formats.map_or_else(Attachments::default, |formats| Attachments {
                        color: formats.color_attachment_count > 0,
                        depth_stencil: formats.depth_attachment_format != c::Format::UNDEFINED
                            || formats.stencil_attachment_format != c::Format::UNDEFINED,
                    });
            }
            pipeline
        }
    }

    pub(super) fn is_dynamic(self, state: u32) -> bool {
        self.dynamic.contains(&c::DynamicState::from_raw(state as i32))
    }

    pub(super) fn uses(self, part: PipelinePart) -> bool {
        let shapes = self.subsets.contains(Subset::PRE_RASTERIZATION_SHADERS);
        let shades = self.subsets.contains(Subset::FRAGMENT_SHADER);
        let outputs = self.subsets.contains(Subset::FRAGMENT_OUTPUT_INTERFACE);
        let fetches = self.subsets.contains(Subset::VERTEX_INPUT_INTERFACE)
            && !self.stages.contains(ShaderStageFlags::MESH_EXT);
        match part {
            PipelinePart::Stages => shapes || shades,
            PipelinePart::VertexInput => {
                fetches && !self.is_dynamic(vk::DYNAMIC_STATE_VERTEX_INPUT_EXT)
            }
            PipelinePart::InputAssembly => fetches,
            PipelinePart::Tessellation => {
                self.stages.contains(ShaderStageFlags::TESSELLATION_CONTROL)
            }
            PipelinePart::Rasterization => shapes,
            PipelinePart::Viewport => shapes && !self.discards,
            PipelinePart::Multisample => (shades || outputs) && !self.discards,
            PipelinePart::DepthStencil => {
                shades && !self.discards && self.attachments.depth_stencil
            }
            PipelinePart::ColorBlend => outputs && !self.discards && self.attachments.color,
        }
    }
}

/// The parts of a pipeline that this create info itself describes.
unsafe fn subsets(info: &c::GraphicsPipelineCreateInfo) -> Subset {
    // SAFETY: each `sType` names the struct that it is read as.
    let (stated, flags, linked) = unsafe {
        (
            find_link::<c::GraphicsPipelineLibraryCreateInfoEXT>(
                info.p_next,
                vk::STRUCTURE_TYPE_GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT,
            ),
            find_link::<c::PipelineCreateFlags2CreateInfoKHR>(
                info.p_next,
                vk::STRUCTURE_TYPE_PIPELINE_CREATE_FLAGS_2_CREATE_INFO,
            ),
            find_link::<c::PipelineLibraryCreateInfoKHR>(
                info.p_next,
                vk::STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR,
            ),
        )
    };
    let flags = flags.map_or(info.flags.as_raw().into(), |flags| flags.flags.as_raw());
    let is_library = flags & vk::PIPELINE_CREATE_2_LIBRARY_BIT_KHR != 0;
    match stated {
        Some(stated) => stated.flags,
        None if is_library || linked.is_some_and(|linked| linked.library_count > 0) => {
            Subset::empty()
        }
        None => Subset::from_raw(0b1111),
    }
}
