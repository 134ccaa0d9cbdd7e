//! Garbage in every pointer and handle that Vulkan says is ignored.
//!
//! Khronos validation follows some of these pointers and crashes. So does lavapipe with a dynamic
//! `pSampleMask`, which is therefore left out.

use ash::vk::{self, DescriptorType as Type, GraphicsPipelineLibraryFlagsEXT as Part, Handle};
use ash::{ext, khr};

use crate::scene::{COPY_WORD, MESH_TRIANGLE, Scene};
use crate::support::{Binding, Cmd, DEPTH_FORMAT, Graphics, ImageDesc, Pass, Pipeline, Place, Use};

scenarios! { Correct:
    garbage_in_resources,
    garbage_in_descriptors,
    garbage_in_push_descriptors needs PushDescriptor,
    garbage_in_commands,
    garbage_in_framebuffers,
    garbage_in_pipelines,
    garbage_in_dynamic_state needs DynamicVertexInput,
    garbage_in_libraries needs PipelineLibrary,
    garbage_in_mesh_pipelines needs MeshShader,
}

/// Never mapped, so following it is a crash.
fn garbage<T>() -> *const T {
    std::ptr::without_provenance(0xbad0)
}

fn garbage_handle<H: Handle>() -> H {
    H::from_raw(0xbad0)
}

fn expect_white(s: &Scene, pipeline: Pipeline, draw: impl FnOnce(Cmd)) {
    s.expect_drawing(
        |cmd, canvas| {
            cmd.bind(pipeline);
            cmd.render(s.attachment(canvas), || draw(cmd));
        },
        |_, _| !0,
    );
}

fn garbage_in_resources(s: &Scene) {
    let mut buffer_info = s.buffer_info(4096);
    buffer_info.queue_family_index_count = 3;
    buffer_info.p_queue_family_indices = garbage();
    let buffer = s.back("exclusive", s.buffer_from("exclusive", &buffer_info), Place::Device);
    let mut image_info = ImageDesc::COLOR.create_info();
    image_info.queue_family_index_count = 3;
    image_info.p_queue_family_indices = garbage();
    let handle = s.own("exclusive image", unsafe { s.create_image(&image_info, None) });
    let image = s.back_image(ImageDesc::COLOR.describe("exclusive image", handle), Place::Device);
    s.run(|cmd| {
        cmd.transition(image, Use::NOTHING, Use::COPY_DST);
        cmd.clear(image);
        cmd.transition(image, Use::COPY_DST, Use::COPY_SRC);
        cmd.download(image, buffer);
    });
    s.show(buffer, &[0xff00_ffff; 1024]);
}

/// Points the arrays that a write's type does not use at garbage.
fn littered(mut write: vk::WriteDescriptorSet) -> vk::WriteDescriptorSet {
    fn litter<T>(pointer: &mut *const T) {
        if pointer.is_null() {
            *pointer = garbage();
        }
    }
    litter(&mut write.p_buffer_info);
    litter(&mut write.p_image_info);
    litter(&mut write.p_texel_buffer_view);
    write
}

fn garbage_in_descriptors(s: &Scene) {
    let source = "
        layout(binding = 0) uniform texture2D picture;
        layout(binding = 1) uniform sampler nearest;
        layout(binding = 2) uniform sampler2D with_immutable_sampler;
        layout(binding = 3) uniform usamplerBuffer texels;
        layout(binding = 4) writeonly buffer Output { uint words[3]; };
        void main() {
            words[0] = packUnorm4x8(textureLod(sampler2D(picture, nearest), vec2(0), 0));
            words[1] = packUnorm4x8(textureLod(with_immutable_sampler, vec2(0), 0));
            words[2] = texelFetch(texels, 0).r;
        }";
    let sampler = s.sampler("nearest");
    let mut layout = Binding::layout(&[
        Type::SAMPLED_IMAGE,
        Type::SAMPLER,
        Type::COMBINED_IMAGE_SAMPLER,
        Type::UNIFORM_TEXEL_BUFFER,
        Type::STORAGE_BUFFER,
    ]);
    layout[2].p_immutable_samplers = &sampler;
    for binding in [0, 3, 4] {
        layout[binding].p_immutable_samplers = garbage();
    }
    let set_layout =
        s.set_layout_from(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&layout));
    let pipeline = s.compute_with_layout("gather", source, set_layout);
    let (set, output) = (s.set(pipeline, &[]), s.buffer("output", 12));
    s.run(|cmd| {
        let image_layout = Use::SAMPLED.layout;
        let teal =
            s.painted(cmd, "teal", ImageDesc::COLOR, Use::COMPUTE_READ.in_layout(image_layout));
        let image = vk::DescriptorImageInfo {
            sampler: garbage_handle(),
            image_view: s.view(teal),
            image_layout,
        };
        let bindings = [
            Binding::Image(Type::SAMPLED_IMAGE, image),
            Binding::Image(Type::SAMPLER, image.sampler(sampler).image_view(garbage_handle())),
            Binding::Image(Type::COMBINED_IMAGE_SAMPLER, image),
            Binding::Texels(s.texel_view("texels", s.buffer_with("texel source", &[5]))),
            Binding::storage(output),
        ];
        let writes: Vec<_> =
            (0..).zip(&bindings).map(|(index, it)| littered(it.write(set, index))).collect();
        unsafe { s.update_descriptor_sets(&writes, &[]) };
        cmd.compute(pipeline, set, 1);
    });
    s.show(output, &[0xffff_ff00, 0xffff_ff00, 5]);
}

fn garbage_in_push_descriptors(s: &Scene) {
    let pipeline =
        s.compute_with_layout("copy word", COPY_WORD, s.push_layout(&[Type::STORAGE_BUFFER; 2]));
    let push = s.extension(khr::push_descriptor::Device::new);
    let (input, middle, output) =
        (s.buffer_with("input", &[9]), s.buffer("middle", 4), s.buffer("output", 4));
    let entries = [0, 1].map(|binding| {
        vk::DescriptorUpdateTemplateEntry::default()
            .dst_binding(binding)
            .descriptor_count(1)
            .descriptor_type(Type::STORAGE_BUFFER)
            .offset(binding as usize * size_of::<vk::DescriptorBufferInfo>())
    });
    let info = vk::DescriptorUpdateTemplateCreateInfo::default()
        .descriptor_update_entries(&entries)
        .template_type(vk::DescriptorUpdateTemplateType::PUSH_DESCRIPTORS_KHR)
        .descriptor_set_layout(garbage_handle())
        .pipeline_bind_point(pipeline.bind_point)
        .pipeline_layout(pipeline.layout);
    let template = s.own("template", unsafe { s.create_descriptor_update_template(&info, None) });
    s.run(|cmd| unsafe {
        cmd.bind(pipeline);
        let bindings = [Binding::storage(input), Binding::storage(middle)];
        let writes =
            [0, 1].map(|index| littered(bindings[index].write(garbage_handle(), index as u32)));
        push.cmd_push_descriptor_set(cmd.handle, pipeline.bind_point, pipeline.layout, 0, &writes);
        cmd.dispatch(1);
        cmd.barrier(Use::COMPUTE_WRITE, Use::COMPUTE_READ);
        let data = [middle.descriptor(), output.descriptor()];
        push.cmd_push_descriptor_set_with_template(
            cmd.handle,
            template,
            pipeline.layout,
            0,
            data.as_ptr().cast(),
        );
        cmd.dispatch(1);
    });
    s.show(output, &[9]);
}

fn garbage_in_commands(s: &Scene) {
    let buffer = s.buffer("filled", 256);
    let outside_a_pass = vk::CommandBufferInheritanceInfo::default()
        .render_pass(garbage_handle())
        .framebuffer(garbage_handle());
    let secondary = s.command_buffer("secondary", vk::CommandBufferLevel::SECONDARY).record_with(
        &vk::CommandBufferBeginInfo::default().inheritance_info(&outside_a_pass),
        |cmd| cmd.fill(buffer, 3),
    );
    let begin = vk::CommandBufferBeginInfo { p_inheritance_info: garbage(), ..Default::default() };
    let primary = s.primary("primary").record_with(&begin, |cmd| cmd.execute(secondary));
    let empty_arrays = vk::SubmitInfo {
        p_wait_semaphores: garbage(),
        p_wait_dst_stage_mask: garbage(),
        p_signal_semaphores: garbage(),
        ..Default::default()
    };
    let submits = [empty_arrays.command_buffers(std::slice::from_ref(&primary.handle))];
    unsafe { s.queue_submit(*s.queue.lock().unwrap(), &submits, vk::Fence::null()) }.unwrap();
    s.show(buffer, &[3; 64]);
}

fn garbage_in_framebuffers(s: &Scene) {
    s.expect_drawing(
        |cmd, canvas| {
            let target = s.attachment(canvas).load(vk::AttachmentLoadOp::DONT_CARE);
            let pass = s.pass(target, Use::COLOR, Use::COLOR).handle;
            let pipeline = s.graphics_with(
                Graphics { subpass: (pass, 0), ..Graphics::default() },
                |mut info| {
                    let formats = vk::PipelineRenderingCreateInfo {
                        color_attachment_count: 4,
                        p_color_attachment_formats: garbage(),
                        ..Default::default()
                    };
                    info.p_next = (&raw const formats).cast();
                    s.graphics_from("in a render pass", &info)
                },
            );
            let (formats, views, extent) = ([canvas.desc.format], [target.view], canvas.extent());
            let images = [vk::FramebufferAttachmentImageInfo::default()
                .usage(canvas.desc.usage)
                .width(extent.width)
                .height(extent.height)
                .layer_count(1)
                .view_formats(&formats)];
            let mut images =
                vk::FramebufferAttachmentsCreateInfo::default().attachment_image_infos(&images);
            let mut info = Pass::framebuffer_info(pass, canvas)
                .flags(vk::FramebufferCreateFlags::IMAGELESS)
                .push_next(&mut images);
            info.attachment_count = 1;
            info.p_attachments = garbage();
            let framebuffer = s.own("imageless", unsafe { s.create_framebuffer(&info, None) });
            let mut views = vk::RenderPassAttachmentBeginInfo::default().attachments(&views);
            let begin = vk::RenderPassBeginInfo { p_clear_values: garbage(), ..Default::default() }
                .render_pass(pass)
                .framebuffer(framebuffer)
                .render_area(extent.into())
                .push_next(&mut views);
            unsafe { s.cmd_begin_render_pass(cmd.handle, &begin, vk::SubpassContents::INLINE) };
            cmd.viewport(extent.into());
            cmd.bind(pipeline);
            cmd.draw(3);
            unsafe { s.cmd_end_render_pass(cmd.handle) };
        },
        |_, _| !0,
    );
}

fn garbage_in_pipelines(s: &Scene) {
    s.graphics_with(Graphics::default(), |mut info| {
        let discarding = unsafe { *info.p_rasterization_state }.rasterizer_discard_enable(true);
        info.p_rasterization_state = &discarding;
        info.stage_count = 1;
        info.p_viewport_state = garbage();
        info.p_multisample_state = garbage();
        info.p_depth_stencil_state = garbage();
        info.p_color_blend_state = garbage();
        s.graphics_from("discarding", &info)
    });
    let depth_only = Graphics {
        fragment: "void main() {}",
        color: None,
        depth: Some(DEPTH_FORMAT),
        ..Graphics::default()
    };
    s.graphics_with(depth_only, |mut info| {
        info.p_color_blend_state = garbage();
        s.graphics_from("depth only", &info)
    });
    let color_only = s.graphics_with(Graphics::default(), |mut info| {
        let mut viewports = unsafe { *info.p_viewport_state };
        viewports.p_viewports = garbage();
        viewports.p_scissors = garbage();
        info.p_viewport_state = &viewports;
        info.p_tessellation_state = garbage();
        info.p_depth_stencil_state = garbage();
        s.graphics_from("color only", &info.base_pipeline_handle(garbage_handle()))
    });
    expect_white(s, color_only, |cmd| cmd.draw(3));
}

fn garbage_in_dynamic_state(s: &Scene) {
    use vk::DynamicState as State;
    let pipeline = s.graphics_with(Graphics::default(), |mut info| {
        let states = &[State::VIEWPORT, State::SCISSOR, State::VERTEX_INPUT_EXT];
        let dynamic = vk::PipelineDynamicStateCreateInfo::default().dynamic_states(states);
        info.p_vertex_input_state = garbage();
        info.p_dynamic_state = &dynamic;
        s.graphics_from("dynamic", &info)
    });
    let set_input =
        s.extension(ext::vertex_input_dynamic_state::Device::new).fp().cmd_set_vertex_input_ext;
    expect_white(s, pipeline, |cmd| unsafe {
        set_input(cmd.handle, 0, garbage(), 0, garbage());
        cmd.draw(3);
    });
}

fn garbage_in_libraries(s: &Scene) {
    let pipeline = s.graphics_from_libraries(Graphics::default(), |part, info| {
        let shaders = Part::PRE_RASTERIZATION_SHADERS | Part::FRAGMENT_SHADER;
        if !shaders.contains(part) {
            info.p_stages = garbage();
        }
        if part != Part::VERTEX_INPUT_INTERFACE {
            info.p_vertex_input_state = garbage();
            info.p_input_assembly_state = garbage();
        }
        if part != Part::PRE_RASTERIZATION_SHADERS {
            info.p_viewport_state = garbage();
            info.p_rasterization_state = garbage();
        }
        if part != Part::FRAGMENT_SHADER {
            info.p_depth_stencil_state = garbage();
        }
        if part != Part::FRAGMENT_OUTPUT_INTERFACE {
            info.p_color_blend_state = garbage();
        }
        if !(Part::FRAGMENT_SHADER | Part::FRAGMENT_OUTPUT_INTERFACE).contains(part) {
            info.p_multisample_state = garbage();
        }
    });
    expect_white(s, pipeline, |cmd| cmd.draw(3));
}

fn garbage_in_mesh_pipelines(s: &Scene) {
    let geometry = (vk::ShaderStageFlags::MESH_EXT, MESH_TRIANGLE);
    let pipeline = s.graphics_with(Graphics { geometry, ..Graphics::default() }, |mut info| {
        info.p_vertex_input_state = garbage();
        info.p_input_assembly_state = garbage();
        s.graphics_from("mesh", &info)
    });
    let mesh = s.extension(ext::mesh_shader::Device::new);
    expect_white(s, pipeline, |cmd| unsafe { mesh.cmd_draw_mesh_tasks(cmd.handle, 1, 1, 1) });
}
