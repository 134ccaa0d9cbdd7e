//! Pointers that Vulkan ignores hold garbage, and must be written as null without being followed.
//!
//! Those that depend only on a sibling get garbage in every round trip.

use crate::memory::{GARBAGE, Memory};
use ash::vk::{self, DynamicState, GraphicsPipelineLibraryFlagsEXT as Subset, Handle};
use vkwitness::codec::encode::{Attachments, Encoder};
use vkwitness::codec::{Reader, Value};
use vkwitness::schema;

const fn garbage<T>() -> *const T {
    GARBAGE as *const T
}

fn encoded<T>(name: &str, value: &T, memory: &Memory) -> Value<'static> {
    let (id, mut bytes) = (schema::struct_by_name(name).unwrap(), Vec::new());
    // SAFETY: each caller passes the struct that it names, with garbage only where that is legal.
    unsafe { Encoder::new(&mut bytes, memory).structure(id.get(), (&raw const *value).cast()) };
    Value::of_struct(id, &mut Reader::new(bytes.leak())).unwrap()
}

/// A pipeline whose every state is valid memory, so that only the rules can make one null.
#[derive(Default)]
struct Pipeline {
    stage: vk::ShaderStageFlags,
    discards: bool,
    dynamic: Vec<DynamicState>,
    subset: Option<Subset>,
    /// Of its subpass; without them it uses dynamic rendering, with no attachments.
    attachments: Option<Attachments>,
}

impl Pipeline {
    fn complete() -> Self {
        let attachments = Some(Attachments { color: true, depth_stencil: true });
        Self { stage: vk::ShaderStageFlags::TESSELLATION_CONTROL, attachments, ..Self::default() }
    }

    /// The states that were written as null, without `p` and `State`.
    fn dropped(&self) -> String {
        let stages = [vk::PipelineShaderStageCreateInfo::default().stage(self.stage)];
        let raster = vk::PipelineRasterizationStateCreateInfo::default()
            .rasterizer_discard_enable(self.discards);
        let dynamic = vk::PipelineDynamicStateCreateInfo::default().dynamic_states(&self.dynamic);
        let (input, assembly, tessellation, viewport, samples, depth, blend) = Default::default();
        let mut library = vk::GraphicsPipelineLibraryCreateInfoEXT::default();
        let mut info = vk::GraphicsPipelineCreateInfo::default()
            .stages(&stages)
            .vertex_input_state(&input)
            .input_assembly_state(&assembly)
            .tessellation_state(&tessellation)
            .viewport_state(&viewport)
            .rasterization_state(&raster)
            .multisample_state(&samples)
            .depth_stencil_state(&depth)
            .color_blend_state(&blend)
            .dynamic_state(&dynamic)
            .render_pass(vk::RenderPass::from_raw(self.attachments.is_some().into()));
        if let Some(subset) = self.subset {
            library.flags = subset;
            info = info.push_next(&mut library);
        }
        let mut memory = Memory::default();
        memory.attachments = self.attachments;
        let Value::Struct(_, members) = encoded("VkGraphicsPipelineCreateInfo", &info, &memory)
        else {
            unreachable!()
        };
        let nulls = members[2..].iter().filter(|member| member.1 == Value::Null);
        nulls.map(|member| member.0[1..].trim_end_matches("State")).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn pipeline_state_is_dropped_exactly_where_it_is_unused() {
    let all = Pipeline::complete;
    let cases = [
        (all(), ""),
        (Pipeline { stage: vk::ShaderStageFlags::VERTEX, ..all() }, "Tessellation"),
        (
            Pipeline { stage: vk::ShaderStageFlags::MESH_EXT, ..all() },
            "VertexInput InputAssembly Tessellation",
        ),
        (Pipeline { discards: true, ..all() }, "Viewport Multisample DepthStencil ColorBlend"),
        (
            Pipeline {
                discards: true,
                dynamic: vec![DynamicState::RASTERIZER_DISCARD_ENABLE],
                ..all()
            },
            "",
        ),
        (Pipeline { dynamic: vec![DynamicState::VERTEX_INPUT_EXT], ..all() }, "VertexInput"),
        (
            Pipeline {
                attachments: Some(Attachments { color: true, depth_stencil: false }),
                ..all()
            },
            "DepthStencil",
        ),
        (Pipeline { attachments: None, ..all() }, "DepthStencil ColorBlend"),
        (
            Pipeline { subset: Some(Subset::VERTEX_INPUT_INTERFACE), ..all() },
            "Stages Tessellation Viewport Rasterization Multisample DepthStencil ColorBlend",
        ),
    ];
    for (pipeline, dropped) in cases {
        assert_eq!(pipeline.dropped(), dropped);
    }
}

#[test]
fn dynamic_viewports_and_unused_states_are_not_followed() {
    let viewport = vk::PipelineViewportStateCreateInfo {
        viewport_count: 1,
        p_viewports: garbage(),
        scissor_count: 1,
        p_scissors: garbage(),
        ..Default::default()
    };
    let dynamic = vk::PipelineDynamicStateCreateInfo::default()
        .dynamic_states(&[DynamicState::VIEWPORT, DynamicState::SCISSOR_WITH_COUNT]);
    let info = vk::GraphicsPipelineCreateInfo {
        p_tessellation_state: garbage(),
        p_depth_stencil_state: garbage(),
        p_color_blend_state: garbage(),
        p_viewport_state: &viewport,
        p_dynamic_state: &dynamic,
        ..Default::default()
    };
    let value = encoded("VkGraphicsPipelineCreateInfo", &info, &Memory::default());
    let viewport = value.get("pViewportState");
    assert_eq!(viewport.get("viewportCount").scalar(), Some(1));
    assert_eq!([viewport.get("pViewports"), viewport.get("pScissors")], [&Value::Null; 2]);
    assert_eq!(*value.get("pColorBlendState"), Value::Null);
}

#[test]
fn a_primary_command_buffer_has_no_inheritance() {
    let info = vk::CommandBufferBeginInfo { p_inheritance_info: garbage(), ..Default::default() };
    let mut memory = Memory::default();
    memory.is_primary = true;
    let value = encoded("VkCommandBufferBeginInfo", &info, &memory);
    assert_eq!(*value.get("pInheritanceInfo"), Value::Null);
}

#[test]
fn an_unknown_link_is_counted_and_the_rest_spliced_in() {
    const UNKNOWN: u32 = 1_999_999_000;
    let known = vk::ExportFenceCreateInfo::default();
    let unknown = vk::BaseInStructure {
        s_type: vk::StructureType::from_raw(UNKNOWN as i32),
        p_next: (&raw const known).cast(),
        ..Default::default()
    };
    let info = vk::FenceCreateInfo { p_next: (&raw const unknown).cast(), ..Default::default() };
    let memory = Memory::default();
    let value = encoded("VkFenceCreateInfo", &info, &memory);
    assert!(matches!(value.get("pNext"), Value::Struct("VkExportFenceCreateInfo", _)));
    assert_eq!(*memory.unrecorded.borrow(), [UNKNOWN]);
}
