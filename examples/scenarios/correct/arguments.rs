//! Calls whose arguments are laid out by the program, or are very large.

use std::mem::offset_of;

use ash::vk::DescriptorType as Type;
use ash::{ext, vk};

use crate::scene::{Scene, pattern};
use crate::support::{Binding, Graphics, ImageDesc, Use};

scenarios! { Correct: update_templates, multi_draw_with_stride needs MultiDraw, very_large_call }

fn update_templates(s: &Scene) {
    /// Out of binding order, with gaps that are not descriptors.
    #[repr(C)]
    struct Descriptors {
        gap: [u64; 3],
        output: vk::DescriptorBufferInfo,
        texels: vk::BufferView,
        another_gap: u64,
        picture: vk::DescriptorImageInfo,
    }

    let source = "
        layout(binding = 0) uniform sampler2D picture;
        layout(binding = 1) uniform usamplerBuffer texels;
        layout(binding = 2) writeonly buffer Output { uint words[2]; };
        void main() {
            words[0] = packUnorm4x8(texelFetch(picture, ivec2(0), 0));
            words[1] = texelFetch(texels, 0).r;
        }";
    let entries = [
        (Type::COMBINED_IMAGE_SAMPLER, offset_of!(Descriptors, picture)),
        (Type::UNIFORM_TEXEL_BUFFER, offset_of!(Descriptors, texels)),
        (Type::STORAGE_BUFFER, offset_of!(Descriptors, output)),
    ];
    let pipeline = s.compute("gather", source, &entries.map(|(kind, _)| kind));
    let (template, set) = (s.update_template(pipeline, &entries), s.set(pipeline, &[]));
    for frame in 1..=3 {
        let output = s.buffer("output", 8);
        s.run(|cmd| {
            let usage = Use::COMPUTE_READ.in_layout(Use::SAMPLED.layout);
            let teal = s.painted(cmd, "teal", ImageDesc::COLOR, usage);
            let Binding::Image(_, picture) = s.sampled(teal) else { unreachable!() };
            let texels = s.texel_view("texels", s.buffer_with("texel source", &[frame]));
            let data = Descriptors {
                gap: [!0; 3],
                output: output.descriptor(),
                texels,
                another_gap: !0,
                picture,
            };
            unsafe {
                s.update_descriptor_set_with_template(set, template, (&raw const data).cast())
            };
            cmd.compute(pipeline, set, 1);
        });
        s.show(output, &[0xffff_ff00, frame]);
    }
}

fn multi_draw_with_stride(s: &Scene) {
    #[repr(C)]
    struct Strided(vk::MultiDrawInfoEXT, [u32; 3]);

    // Every six vertices cover one of four columns.
    let columns = "
        void main() {
            const vec2 corners[] = { vec2(0, 0), vec2(1, 0), vec2(0, 1), vec2(1, 0), vec2(1, 1), vec2(0, 1) };
            vec2 corner = corners[gl_VertexIndex % 6] + vec2(gl_VertexIndex / 6, 0);
            gl_Position = vec4(corner * vec2(0.5, 2) - 1, 0, 1);
        }";
    let geometry = (vk::ShaderStageFlags::VERTEX, columns);
    let pipeline = s.graphics("columns", Graphics { geometry, ..Graphics::default() });
    let draws = [0, 1, 3].map(|column| {
        Strided(vk::MultiDrawInfoEXT { first_vertex: column * 6, vertex_count: 6 }, [12, 6, 12])
    });
    let draw_multi = s.extension(ext::multi_draw::Device::new).fp().cmd_draw_multi_ext;
    s.expect_drawing(
        |cmd, canvas| {
            cmd.render(s.attachment(canvas), || {
                cmd.bind(pipeline);
                unsafe {
                    draw_multi(
                        cmd.handle,
                        3,
                        draws.as_ptr().cast(),
                        1,
                        0,
                        size_of::<Strided>() as u32,
                    )
                };
            });
        },
        |x, _| if x / 8 == 2 { 0xff00_0000 } else { 0xffff_ffff },
    );
}

/// One copy with a million regions: 24 MiB of arguments.
fn very_large_call(s: &Scene) {
    const WORDS: u64 = 1 << 20;
    let words = pattern(1, WORDS as usize);
    let (source, target) = (s.buffer_with("source", &words), s.buffer("target", WORDS * 4));
    let region = |word| vk::BufferCopy { src_offset: word * 4, dst_offset: word * 4, size: 4 };
    let regions: Vec<_> = (0..WORDS).map(region).collect();
    s.run(|cmd| unsafe { s.cmd_copy_buffer(cmd.handle, source.handle, target.handle, &regions) });
    s.show(target, &words);
}
