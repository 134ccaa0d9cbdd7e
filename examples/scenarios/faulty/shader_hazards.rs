//! Hazards through descriptors, by each way of writing one and of binding a shader.

use ash::vk::{self, DescriptorType as Type, ShaderStageFlags as Stage};
use ash::{ext, khr};

use crate::scene::{COPY_WORD, MESH_TRIANGLE, Scene};
use crate::support::{Binding, Cmd, Graphics, ImageDesc, Pipeline, Use, bytes_of, spirv};

scenarios! { Pair:
    raw_storage_buffer,
    raw_uniform_buffer,
    raw_switched_on_by_constant,
    raw_texel_buffer,
    raw_copied_descriptor,
    raw_template_descriptor,
    raw_pushed_descriptor needs PushDescriptor,
    raw_dynamic_offset,
    raw_update_after_bind needs DescriptorIndexing,
    raw_shader_object needs ShaderObject,
    raw_fragment_shader,
    raw_in_secondary_of_a_pass,
    raw_pipeline_library needs PipelineLibrary,
    raw_mesh_shader needs MeshShader,
    raw_between_dispatches,
    war_between_dispatches,
    waw_between_dispatches,
    waw_ring_slot_refilled,
}

const TWO_BUFFERS: [Type; 2] = [Type::STORAGE_BUFFER; 2];

fn dispatch(cmd: Cmd, (pipeline, set): (Pipeline, vk::DescriptorSet)) {
    cmd.compute(pipeline, set, 1); // guilty
}

fn raw_storage_buffer(s: &Scene) {
    s.fill_then(Use::COMPUTE_READ, |cmd, buffer| dispatch(cmd, s.word_copier(buffer, s.scratch())));
}

fn raw_switched_on_by_constant(s: &Scene) {
    let source = "
        layout(constant_id = 0) const bool READS = false;
        layout(binding = 0) readonly buffer Input { uint word; };
        layout(binding = 1) writeonly buffer Output { uint target; };
        void main() { if (READS) target = word; }";
    let pipeline = s.specialised(s.compute("by default", source, &TWO_BUFFERS), source, 0, 1);
    s.fill_then(Use::COMPUTE_READ, |cmd, buffer| {
        dispatch(cmd, (pipeline, s.set(pipeline, &[buffer, s.scratch()].map(Binding::storage))))
    });
}

/// A shader that evaluates `expression`, given `declaration` of binding 0.
fn reader(
    s: &Scene,
    kind: Type,
    declaration: &str,
    expression: &str,
    input: Binding,
) -> (Pipeline, vk::DescriptorSet) {
    let source = format!(
        "layout(binding = 0) {declaration};
         layout(binding = 1) writeonly buffer Output {{ uint target; }};
         void main() {{ target = {expression}; }}"
    );
    let pipeline = s.compute("reader", &source, &[kind, Type::STORAGE_BUFFER]);
    (pipeline, s.set(pipeline, &[input, Binding::storage(s.scratch())]))
}

const UNIFORM: &str = "uniform Input { uint word; }";

fn raw_uniform_buffer(s: &Scene) {
    s.fill_then(Use::UNIFORM, |cmd, buffer| {
        dispatch(cmd, reader(s, Type::UNIFORM_BUFFER, UNIFORM, "word", Binding::uniform(buffer)));
    });
}

fn raw_texel_buffer(s: &Scene) {
    s.fill_then(Use::COMPUTE_READ, |cmd, buffer| {
        let (declaration, texels) =
            ("uniform usamplerBuffer texels", Binding::Texels(s.texel_view("texels", buffer)));
        dispatch(
            cmd,
            reader(s, Type::UNIFORM_TEXEL_BUFFER, declaration, "texelFetch(texels, 0).r", texels),
        );
    });
}

fn raw_copied_descriptor(s: &Scene) {
    s.fill_then(Use::COMPUTE_READ, |cmd, buffer| {
        let (pipeline, original) = s.word_copier(buffer, s.scratch());
        let set = s.set(pipeline, &[]);
        // Two descriptors from binding 0 spill over into binding 1.
        let copy =
            vk::CopyDescriptorSet::default().src_set(original).dst_set(set).descriptor_count(2);
        unsafe { s.update_descriptor_sets(&[], &[copy]) };
        dispatch(cmd, (pipeline, set));
    });
}

fn raw_template_descriptor(s: &Scene) {
    s.fill_then(Use::COMPUTE_READ, |cmd, buffer| {
        let pipeline = s.compute("copy word", COPY_WORD, &TWO_BUFFERS);
        let (set, data) = (s.set(pipeline, &[]), [s.scratch().descriptor(), buffer.descriptor()]);
        let entries = [(Type::STORAGE_BUFFER, size_of_val(&data[0])), (Type::STORAGE_BUFFER, 0)];
        let template = s.update_template(pipeline, &entries);
        unsafe { s.update_descriptor_set_with_template(set, template, data.as_ptr().cast()) };
        dispatch(cmd, (pipeline, set));
    });
}

fn raw_pushed_descriptor(s: &Scene) {
    let pipeline = s.compute_with_layout("copy word", COPY_WORD, s.push_layout(&TWO_BUFFERS));
    let push = s.extension(khr::push_descriptor::Device::new);
    s.fill_then(Use::COMPUTE_READ, |cmd, buffer| {
        let (input, output, none) =
            (Binding::storage(buffer), Binding::storage(s.scratch()), Default::default());
        let writes = [input.write(none, 0), output.write(none, 1)];
        unsafe {
            push.cmd_push_descriptor_set(
                cmd.handle,
                pipeline.bind_point,
                pipeline.layout,
                0,
                &writes,
            )
        };
        cmd.bind(pipeline);
        cmd.dispatch(1); // guilty
    });
}

/// The twin has no barrier either: its offset selects bytes that were not written.
fn raw_dynamic_offset(s: &Scene) {
    let (buffer, kind) = (s.zeros("victim"), Type::UNIFORM_BUFFER_DYNAMIC);
    let (pipeline, set) =
        reader(s, kind, UNIFORM, "word", Binding::Buffer(kind, buffer.slice(0, 256).descriptor()));
    s.run(|cmd| {
        cmd.fill(buffer.slice(512, 256), 1);
        cmd.bind(pipeline);
        cmd.bind_set(pipeline, set, &[s.pick(512, 256)]);
        cmd.dispatch(1); // guilty
    });
}

/// Only the update made after recording decides which buffer is read.
fn raw_update_after_bind(s: &Scene) {
    let layout = s.indexed_layout(
        &Binding::layout(&TWO_BUFFERS),
        vk::DescriptorBindingFlags::UPDATE_AFTER_BIND,
    );
    let pipeline = s.compute_with_layout("copy word", COPY_WORD, layout);
    let set = s.allocate_set(
        s.descriptor_pool(2, vk::DescriptorPoolCreateFlags::UPDATE_AFTER_BIND),
        pipeline,
    );
    let (written, settled) = (s.zeros("victim"), s.zeros("settled"));
    s.update_set(set, &[s.pick(settled, written), s.scratch()].map(Binding::storage));
    let cmd = s.record(|cmd| {
        cmd.fill(written, 1);
        dispatch(cmd, (pipeline, set));
    });
    s.update_set(set, &[Binding::storage(s.pick(written, settled))]);
    s.wait(s.submit(cmd));
}

fn raw_shader_object(s: &Scene) {
    let objects = s.extension(ext::shader_object::Device::new);
    let layouts = s.layouts(vk::PipelineBindPoint::COMPUTE, s.set_layout(&TWO_BUFFERS));
    let (code, set_layouts) = (spirv("comp", COPY_WORD), [layouts.set_layout]);
    let info = vk::ShaderCreateInfoEXT::default()
        .stage(Stage::COMPUTE)
        .code_type(vk::ShaderCodeTypeEXT::SPIRV)
        .code(bytes_of(&code))
        .name(c"main")
        .set_layouts(&set_layouts)
        .push_constant_ranges(&Pipeline::PUSH_CONSTANTS);
    let shaders = unsafe { objects.create_shaders(&[info], None) }.unwrap();
    s.fill_then(Use::COMPUTE_READ, |cmd, buffer| {
        unsafe { objects.cmd_bind_shaders(cmd.handle, &[Stage::COMPUTE], &shaders) };
        cmd.bind_set(layouts, s.set(layouts, &[buffer, s.scratch()].map(Binding::storage)), &[]);
        cmd.dispatch(1); // guilty
    });
    unsafe { objects.destroy_shader(shaders[0], None) };
}

fn tinted() -> Graphics<'static> {
    let fragment = "
        layout(binding = 0) readonly buffer Tint { vec4 tint; };
        layout(location = 0) out vec4 color;
        void main() { color = tint; }";
    Graphics { fragment, bindings: &[Type::STORAGE_BUFFER], ..Graphics::default() }
}

fn draw_after_fill(s: &Scene, pipeline: Pipeline, usage: Use, draw: impl FnOnce(Cmd)) {
    s.fill_then(usage, |cmd, buffer| {
        cmd.bind(pipeline);
        cmd.bind_set(pipeline, s.set(pipeline, &[Binding::storage(buffer)]), &[]);
        s.render(cmd, || draw(cmd));
    });
}

fn raw_fragment_shader(s: &Scene) {
    draw_after_fill(s, s.graphics("tinted", tinted()), Use::SAMPLED, |cmd| cmd.draw(3)); // guilty
}

fn raw_in_secondary_of_a_pass(s: &Scene) {
    let pipeline = s.graphics("tinted", tinted());
    s.fill_then(Use::SAMPLED, |cmd, buffer| {
        let set = s.set(pipeline, &[Binding::storage(buffer)]);
        let target = s.attachment(s.blank(cmd, "target", ImageDesc::COLOR, Use::COLOR));
        cmd.render_in_secondary(target, |cmd| cmd.draw_with(pipeline, set)); // guilty
    });
}

fn raw_pipeline_library(s: &Scene) {
    let pipeline = s.graphics_from_libraries(tinted(), |_, _| {});
    draw_after_fill(s, pipeline, Use::SAMPLED, |cmd| cmd.draw(3)); // guilty
}

fn raw_mesh_shader(s: &Scene) {
    let source = MESH_TRIANGLE
        .replace(
            "void main",
            "layout(binding = 0) readonly buffer Input { uint count; }; void main",
        )
        .replace("(3, 1)", "(3, min(count, 1))");
    let desc = Graphics {
        geometry: (Stage::MESH_EXT, &source),
        bindings: &[Type::STORAGE_BUFFER],
        ..Graphics::default()
    };
    let usage = Use { stage: vk::PipelineStageFlags2::MESH_SHADER_EXT, ..Use::SAMPLED };
    let mesh = s.extension(ext::mesh_shader::Device::new);
    draw_after_fill(s, s.graphics("mesh", desc), usage, |cmd| {
        unsafe { mesh.cmd_draw_mesh_tasks(cmd.handle, 1, 1, 1) }; // guilty
    });
}

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
}

fn two_dispatches(s: &Scene, first: Access, second: Access) {
    let buffer = s.zeros("victim");
    let step = |access| match access {
        Access::Read => (Use::COMPUTE_READ, s.word_copier(buffer, s.scratch())),
        Access::Write => (Use::COMPUTE_WRITE, s.word_copier(s.zeros("source"), buffer)),
    };
    let ((from, (pipeline, set)), (to, second)) = (step(first), step(second));
    s.run(|cmd| {
        cmd.compute(pipeline, set, 1);
        s.order(cmd, from, to);
        dispatch(cmd, second);
    });
}

fn raw_between_dispatches(s: &Scene) {
    two_dispatches(s, Access::Write, Access::Read);
}

fn war_between_dispatches(s: &Scene) {
    two_dispatches(s, Access::Read, Access::Write);
}

fn waw_between_dispatches(s: &Scene) {
    two_dispatches(s, Access::Write, Access::Write);
}

/// The shader sees the whole ring, and a push constant picks its slot. The twin fills the next slot
/// while the first is being read.
fn waw_ring_slot_refilled(s: &Scene) {
    let ring = s.zeros("victim");
    let declaration = "readonly buffer Ring { uint slots[]; };
        layout(push_constant) uniform Constants { uint slot; }";
    let slots = [0, s.pick(0, 1)];
    let readers = slots.map(|_| {
        reader(s, Type::STORAGE_BUFFER, declaration, "slots[slot]", Binding::storage(ring))
    });
    s.run(|cmd| {
        for (slot, reader) in slots.into_iter().zip(readers) {
            cmd.update(ring.slice(u64::from(slot) * 4, 4), &[7]); // guilty
            cmd.barrier(Use::COPY_DST, Use::COMPUTE_READ);
            cmd.push(reader.0, &[slot]);
            dispatch(cmd, reader);
        }
    });
}
