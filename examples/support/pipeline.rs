use ash::vk::{self, GraphicsPipelineLibraryFlagsEXT as Part, ShaderStageFlags as Stage};

use super::{COLOR_FORMAT, Gpu};

pub const FULL_SCREEN_TRIANGLE: &str = "
    void main() {
        gl_Position = vec4(vec2(gl_VertexIndex & 1, gl_VertexIndex >> 1) * 4 - 1, 0.5, 1);
    }";

pub const WHITE: &str = "layout(location = 0) out vec4 color; void main() { color = vec4(1); }";

/// A pipeline with one descriptor set and 64 bytes of push constants.
#[derive(Clone, Copy)]
pub struct Pipeline {
    pub handle: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    pub set_layout: vk::DescriptorSetLayout,
    pub bind_point: vk::PipelineBindPoint,
}

impl Pipeline {
    pub const PUSH_CONSTANTS: [vk::PushConstantRange; 1] =
        [vk::PushConstantRange { stage_flags: Stage::ALL, offset: 0, size: 64 }];
}

/// A triangle-list pipeline with dynamic viewport and scissor.
#[derive(Clone, Copy)]
pub struct Graphics<'a> {
    /// The stage that makes the geometry, and its source.
    pub geometry: (Stage, &'a str),
    pub fragment: &'a str,
    pub bindings: &'a [vk::DescriptorType],
    /// Whether a vertex buffer supplies a `vec4` at location 0.
    pub vertex_buffer: bool,
    pub color: Option<vk::Format>,
    pub depth: Option<vk::Format>,
    pub blend: bool,
    pub view_mask: u32,
    /// A render pass and subpass; null for dynamic rendering.
    pub subpass: (vk::RenderPass, u32),
}

impl Default for Graphics<'_> {
    fn default() -> Self {
        Self {
            geometry: (Stage::VERTEX, FULL_SCREEN_TRIANGLE),
            fragment: WHITE,
            bindings: &[],
            vertex_buffer: false,
            color: Some(COLOR_FORMAT),
            depth: None,
            blend: false,
            view_mask: 0,
            subpass: Default::default(),
        }
    }
}

impl Gpu {
    /// The layouts of a pipeline that has yet to be created.
    pub fn layouts(
        &self,
        bind_point: vk::PipelineBindPoint,
        set_layout: vk::DescriptorSetLayout,
    ) -> Pipeline {
        let set_layouts = [set_layout];
        let info = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(&set_layouts)
            .push_constant_ranges(&Pipeline::PUSH_CONSTANTS);
        let layout =
            self.own("pipeline layout", unsafe { self.create_pipeline_layout(&info, None) });
        Pipeline { handle: vk::Pipeline::null(), layout, set_layout, bind_point }
    }

    pub fn compute(&self, name: &str, source: &str, bindings: &[vk::DescriptorType]) -> Pipeline {
        self.compute_with_layout(name, source, self.set_layout(bindings))
    }

    pub fn compute_with_layout(
        &self,
        name: &str,
        source: &str,
        set_layout: vk::DescriptorSetLayout,
    ) -> Pipeline {
        let layouts = self.layouts(vk::PipelineBindPoint::COMPUTE, set_layout);
        let stage = self.shader_stage(Stage::COMPUTE, source);
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layouts.layout);
        let created = unsafe { self.create_compute_pipelines(Default::default(), &[info], None) };
        self.destroy(stage.module);
        Pipeline { handle: self.own(name, only(created)), ..layouts }
    }

    /// A compute pipeline like another, with a value for one constant. It may be dispatched with a base.
    pub fn specialised(
        &self,
        like: Pipeline,
        source: &str,
        constant_id: u32,
        value: u32,
    ) -> Pipeline {
        let (entries, data) =
            ([vk::SpecializationMapEntry { constant_id, offset: 0, size: 4 }], value.to_le_bytes());
        let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&data);
        let stage = self.shader_stage(Stage::COMPUTE, source).specialization_info(&constants);
        let info =
            vk::ComputePipelineCreateInfo::default().flags(vk::PipelineCreateFlags::DISPATCH_BASE);
        let info = info.stage(stage).layout(like.layout);
        let created = unsafe { self.create_compute_pipelines(Default::default(), &[info], None) };
        Pipeline { handle: self.own("specialised", only(created)), ..like }
    }

    pub fn graphics(&self, name: &str, desc: Graphics) -> Pipeline {
        self.graphics_with(desc, |info| self.graphics_from(name, &info))
    }

    pub fn graphics_from(&self, name: &str, info: &vk::GraphicsPipelineCreateInfo) -> vk::Pipeline {
        self.own(
            name,
            only(unsafe { self.create_graphics_pipelines(Default::default(), &[*info], None) }),
        )
    }

    /// Builds the four parts as libraries, each as `adjust` leaves it, and links them.
    pub fn graphics_from_libraries(
        &self,
        desc: Graphics,
        adjust: impl Fn(Part, &mut vk::GraphicsPipelineCreateInfo),
    ) -> Pipeline {
        self.graphics_with(desc, |whole| {
            let parts = [
                (Part::VERTEX_INPUT_INTERFACE, None),
                (Part::PRE_RASTERIZATION_SHADERS, Some(0)),
                (Part::FRAGMENT_SHADER, Some(1)),
                (Part::FRAGMENT_OUTPUT_INTERFACE, None),
            ];
            let libraries = parts.map(|(part, stage)| {
                let mut subset = vk::GraphicsPipelineLibraryCreateInfoEXT::default().flags(part);
                let mut info = whole.flags(vk::PipelineCreateFlags::LIBRARY_KHR);
                subset.p_next = info.p_next;
                info.p_next = (&raw const subset).cast();
                info.stage_count = stage.is_some().into();
                info.p_stages = whole.p_stages.wrapping_add(stage.unwrap_or(0));
                adjust(part, &mut info);
                self.graphics_from("library", &info)
            });
            let mut libraries = vk::PipelineLibraryCreateInfoKHR::default().libraries(&libraries);
            let info = vk::GraphicsPipelineCreateInfo::default()
                .layout(whole.layout)
                .push_next(&mut libraries);
            self.graphics_from("linked", &info)
        })
    }

    /// Fills in the create info and lets `create` make the pipeline from it.
    pub fn graphics_with(
        &self,
        desc: Graphics,
        create: impl FnOnce(vk::GraphicsPipelineCreateInfo) -> vk::Pipeline,
    ) -> Pipeline {
        let layouts = self.layouts(vk::PipelineBindPoint::GRAPHICS, self.set_layout(desc.bindings));
        let stages = [
            self.shader_stage(desc.geometry.0, desc.geometry.1),
            self.shader_stage(Stage::FRAGMENT, desc.fragment),
        ];
        let buffers = [vk::VertexInputBindingDescription::default().stride(16)];
        let attributes =
            [vk::VertexInputAttributeDescription::default()
                .format(vk::Format::R32G32B32A32_SFLOAT)];
        let inputs = usize::from(desc.vertex_buffer);
        let vertex_input = vk::PipelineVertexInputStateCreateInfo::default()
            .vertex_binding_descriptions(&buffers[..inputs])
            .vertex_attribute_descriptions(&attributes[..inputs]);
        let assembly = vk::PipelineInputAssemblyStateCreateInfo::default()
            .topology(vk::PrimitiveTopology::TRIANGLE_LIST);
        let viewport =
            vk::PipelineViewportStateCreateInfo::default().viewport_count(1).scissor_count(1);
        let rasterization = vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0);
        let multisample = vk::PipelineMultisampleStateCreateInfo::default()
            .rasterization_samples(vk::SampleCountFlags::TYPE_1);
        let depth = vk::PipelineDepthStencilStateCreateInfo::default()
            .depth_test_enable(desc.depth.is_some())
            .depth_write_enable(desc.depth.is_some())
            .depth_compare_op(vk::CompareOp::LESS_OR_EQUAL);
        let additive = [vk::PipelineColorBlendAttachmentState::default()
            .color_write_mask(vk::ColorComponentFlags::RGBA)
            .blend_enable(desc.blend)
            .src_color_blend_factor(vk::BlendFactor::ONE)
            .dst_color_blend_factor(vk::BlendFactor::ONE)];
        let colors = desc.color.as_slice();
        let blend =
            vk::PipelineColorBlendStateCreateInfo::default().attachments(&additive[..colors.len()]);
        let dynamic = vk::PipelineDynamicStateCreateInfo::default()
            .dynamic_states(&[vk::DynamicState::VIEWPORT, vk::DynamicState::SCISSOR]);
        let mut formats = vk::PipelineRenderingCreateInfo::default()
            .view_mask(desc.view_mask)
            .color_attachment_formats(colors)
            .depth_attachment_format(desc.depth.unwrap_or_default());
        let info = vk::GraphicsPipelineCreateInfo::default()
            .stages(&stages)
            .vertex_input_state(&vertex_input)
            .input_assembly_state(&assembly)
            .viewport_state(&viewport)
            .rasterization_state(&rasterization)
            .multisample_state(&multisample)
            .depth_stencil_state(&depth)
            .color_blend_state(&blend)
            .dynamic_state(&dynamic)
            .layout(layouts.layout)
            .render_pass(desc.subpass.0)
            .subpass(desc.subpass.1)
            .push_next(&mut formats);
        Pipeline { handle: create(info), ..layouts }
    }
}

fn only(
    created: Result<Vec<vk::Pipeline>, (Vec<vk::Pipeline>, vk::Result)>,
) -> Result<vk::Pipeline, vk::Result> {
    created.map(|pipelines| pipelines[0]).map_err(|(_, error)| error)
}
