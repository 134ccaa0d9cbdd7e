//! However the GPU comes to write mapped memory, the host must see the result.

use ash::vk::{self, DescriptorType as Type};

use crate::scene::{COPY_WORD, PIXELS, Scene};
use crate::support::{Binding, Buffer, Cmd, Graphics, ImageDesc, Pipeline, Use};

scenarios! { Mapping:
    written_by_update,
    written_by_download,
    written_by_query_copy,
    written_in_secondary,
    written_through_alias,
    written_at_dynamic_offset,
    written_through_descriptor_array,
    written_through_texel_buffer,
    written_by_fragment_shader,
    written_in_secondary_of_a_pass,
    written_by_atomics_in_a_function,
}

const BACKGROUND: u32 = 0x5555_5555;
const START: usize = 1024 + 64;

/// Has `write` store `words` at the start of a range in the middle of a mapping, twice.
fn expect_written(s: &Scene, words: &[u32], write: impl Fn(Cmd, Buffer)) {
    let before = [BACKGROUND; 4096];
    let mut after = before;
    after[START..][..words.len()].copy_from_slice(words);
    let buffer = s.host_buffer("mapping", size_of_val(&before) as u64);
    for _ in 0..2 {
        s.write(buffer, &before);
        s.run(|cmd| {
            write(cmd, buffer.slice(START as u64 * 4, 4096));
            cmd.barrier(Use::ANYTHING, Use::HOST_READ);
        });
        s.expect(buffer, &after);
    }
}

fn written_by_update(s: &Scene) {
    expect_written(s, &[1, 2, 3], |cmd, range| cmd.update(range, &[1, 2, 3]));
}

fn written_by_download(s: &Scene) {
    expect_written(s, &[0xff00_ffff; PIXELS], |cmd, range| {
        cmd.download(s.painted(cmd, "teal", ImageDesc::COLOR, Use::COPY_SRC), range);
    });
}

/// No samples passed, and the result is available.
fn written_by_query_copy(s: &Scene) {
    expect_written(s, &[0, 1], |cmd, range| unsafe {
        let info =
            vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::OCCLUSION).query_count(1);
        let query = s.own("samples", s.create_query_pool(&info, None));
        let flags = vk::QueryResultFlags::WAIT | vk::QueryResultFlags::WITH_AVAILABILITY;
        s.cmd_reset_query_pool(cmd.handle, query, 0, 1);
        s.cmd_begin_query(cmd.handle, query, 0, Default::default());
        s.cmd_end_query(cmd.handle, query, 0);
        s.cmd_copy_query_pool_results(
            cmd.handle,
            query,
            0,
            1,
            range.handle,
            range.offset,
            8,
            flags,
        );
    });
}

fn written_in_secondary(s: &Scene) {
    expect_written(s, &[7; 1024], |cmd, range| {
        cmd.execute(s.record_secondary(|cmd| cmd.fill(range, 7)))
    });
}

/// Another buffer is bound, after the mapping was made, to the middle of the same memory.
fn written_through_alias(s: &Scene) {
    expect_written(s, &[7; 1024], |cmd, range| {
        cmd.fill(s.bind(s.unbound_buffer("alias", range.size), range.memory, range.offset), 7);
    });
}

fn written_at_dynamic_offset(s: &Scene) {
    let kinds = [Type::STORAGE_BUFFER, Type::STORAGE_BUFFER_DYNAMIC];
    let pipeline = s.compute("copy word", COPY_WORD, &kinds);
    let input = Binding::storage(s.buffer_with("input", &[7]));
    expect_written(s, &[7], |cmd, range| {
        let set = s.set(
            pipeline,
            &[input, Binding::Buffer(kinds[1], range.descriptor().offset(0).range(4))],
        );
        cmd.bind(pipeline);
        cmd.bind_set(pipeline, set, &[range.offset as u32]);
        cmd.dispatch(1);
    });
}

fn written_through_descriptor_array(s: &Scene) {
    let source = "
        layout(push_constant) uniform Constants { uint index; };
        layout(binding = 0) buffer Output { uint word; } table[2];
        void main() { table[index].word = 7; }";
    let bindings = [Binding::layout(&[Type::STORAGE_BUFFER])[0].descriptor_count(2)];
    let layout =
        s.set_layout_from(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings));
    let pipeline = s.compute_with_layout("indexed store", source, layout);
    expect_written(s, &[7], |cmd, range| {
        let (set, second) =
            (s.set(pipeline, &[Binding::storage(s.scratch())]), Binding::storage(range));
        unsafe { s.update_descriptor_sets(&[second.write(set, 0).dst_array_element(1)], &[]) };
        cmd.push(pipeline, &[1]);
        cmd.compute(pipeline, set, 1);
    });
}

fn written_through_texel_buffer(s: &Scene) {
    let source = "
        layout(binding = 0, r32ui) writeonly uniform uimageBuffer texels;
        void main() { imageStore(texels, 0, uvec4(7)); }";
    let pipeline = s.compute("store texel", source, &[Type::STORAGE_TEXEL_BUFFER]);
    expect_written(s, &[7], |cmd, range| {
        let (set, texels) = (s.set(pipeline, &[]), Binding::Texels(s.texel_view("texels", range)));
        let write = texels.write(set, 0).descriptor_type(Type::STORAGE_TEXEL_BUFFER);
        unsafe { s.update_descriptor_sets(&[write], &[]) };
        cmd.compute(pipeline, set, 1);
    });
}

fn picking_pipeline(s: &Scene) -> Pipeline {
    let fragment = "
        layout(binding = 0) writeonly buffer Output { uint words[]; };
        layout(location = 0) out vec4 color;
        void main() {
            words[uint(gl_FragCoord.y) * 32 + uint(gl_FragCoord.x)] = 7;
            color = vec4(1);
        }";
    s.graphics(
        "picking",
        Graphics { fragment, bindings: &[Type::STORAGE_BUFFER], ..Graphics::default() },
    )
}

fn written_in_secondary_of_a_pass(s: &Scene) {
    let pipeline = picking_pipeline(s);
    expect_written(s, &[7; PIXELS], |cmd, range| {
        let set = s.set(pipeline, &[Binding::storage(range)]);
        let target = s.attachment(s.blank(cmd, "target", ImageDesc::COLOR, Use::COLOR));
        cmd.render_in_secondary(target, |cmd| cmd.draw_with(pipeline, set));
    });
}

fn written_by_fragment_shader(s: &Scene) {
    let pipeline = picking_pipeline(s);
    expect_written(s, &[7; PIXELS], |cmd, range| {
        s.render(cmd, || cmd.draw_with(pipeline, s.set(pipeline, &[Binding::storage(range)])));
    });
}

fn written_by_atomics_in_a_function(s: &Scene) {
    let source = "
        layout(binding = 0) buffer Counter { uint count; };
        void bump() { atomicAdd(count, 1); }
        void main() { bump(); }";
    let pipeline = s.compute("bump", source, &[Type::STORAGE_BUFFER]);
    expect_written(s, &[BACKGROUND + 5], |cmd, range| {
        cmd.compute(pipeline, s.set(pipeline, &[Binding::storage(range)]), 5);
    });
}
