//! Multisampled images whose samples all differ, drawn before the first present and read after it.

use ash::vk::{self, DescriptorType as Type, ImageAspectFlags as Aspect};

use crate::scene::{PIXELS, Scene};
use crate::support::{Binding, Graphics, Image, ImageDesc, Rendering, Use};

scenarios! { Correct:
    carried_samples,
    carried_wide_samples,
    carried_depth_samples,
    carried_stencil_samples,
    carried_transient_samples,
}

const SAMPLES: u32 = 4;
const LAYERS: u32 = 2;
const READY: Use = Use::COMPUTE_READ.in_layout(Use::SAMPLED.layout);

/// What a draw gives one sample of the pixels in the first column. Further columns count on from it,
/// except in the stencil.
fn level(layer: u32, sample: u32) -> u32 {
    layer * 101 + sample * 29 + 1
}

/// `statement` stores `value`, which lies between 0 and 1.
fn drawn(s: &Scene, desc: ImageDesc, outputs: &str, statement: &str) -> Image {
    let desc = ImageDesc { samples: vk::SampleCountFlags::TYPE_4, ..desc.layers(LAYERS) };
    let image = s.image("multisampled", desc);
    let fragment = &format!(
        "layout(push_constant) uniform Constants {{ int mask; uint level; }}; {outputs}
        void main() {{
            float value = (level + floor(gl_FragCoord.x)) / 255;
            gl_SampleMask[0] = mask;
            {statement};
        }}"
    );
    s.scope(|| {
        for layer in 0..LAYERS {
            draw_layer(s, image.layer(layer), fragment);
        }
    });
    image
}

fn draw_layer(s: &Scene, image: Image, fragment: &str) {
    let (target, is_color) = (s.attachment(image), image.is_color());
    let (usage, layer) = (target.usage(), image.range.base_array_layer);
    let references = [usage.reference(0)];
    let subpasses = [match is_color {
        true => vk::SubpassDescription::default().color_attachments(&references),
        false => vk::SubpassDescription::default().depth_stencil_attachment(&references[0]),
    }];
    let descriptions = [target.description(usage.layout, usage.layout)];
    let info = vk::RenderPassCreateInfo::default().attachments(&descriptions).subpasses(&subpasses);
    let pass = s.pass_from(&info, &[target]);
    let color = is_color.then_some(image.desc.format);
    let graphics = Graphics { fragment, color, subpass: (pass.handle, 0), ..Graphics::default() };
    let samples =
        vk::PipelineMultisampleStateCreateInfo::default().rasterization_samples(image.desc.samples);
    s.run(|cmd| {
        cmd.transition(image, Use::NOTHING, usage);
        cmd.render_pass(&pass, || {
            for sample in 0..SAMPLES {
                let stencil = vk::StencilOpState::default()
                    .compare_op(vk::CompareOp::ALWAYS)
                    .pass_op(vk::StencilOp::REPLACE)
                    .write_mask(0xff)
                    .reference(level(layer, sample));
                let tests = vk::PipelineDepthStencilStateCreateInfo::default()
                    .depth_test_enable(true)
                    .depth_write_enable(true)
                    .depth_compare_op(vk::CompareOp::ALWAYS)
                    .stencil_test_enable(true)
                    .front(stencil)
                    .back(stencil);
                let pipeline = s.graphics_with(graphics, |mut info| {
                    info.p_next = std::ptr::null();
                    let info = info.multisample_state(&samples).depth_stencil_state(&tests);
                    s.graphics_from("one sample", &info)
                });
                cmd.bind(pipeline);
                cmd.push(pipeline, &[1 << sample, level(layer, sample)]);
                cmd.draw(3);
            }
        });
        cmd.transition(image, usage, READY);
    });
}

/// Checks one channel of each sample of an aspect, in 255ths.
fn expect_samples(s: &Scene, image: Image, channel: char) {
    let is_stencil = image.range.aspect_mask == Aspect::STENCIL;
    let (prefix, scale) = if is_stencil { ("u", 1) } else { ("", 255) };
    let source = format!(
        "layout(local_size_x = 32) in;
        layout(binding = 0) uniform {prefix}sampler2DMSArray picture;
        layout(binding = 1) writeonly buffer Output {{ uint words[]; }};
        void main() {{
            ivec3 at = ivec3(gl_LocalInvocationID.x, gl_WorkGroupID.x % 32, gl_WorkGroupID.x / 32);
            for (int i = 0; i < 4; i++) {{
                float value = texelFetch(picture, at, i).{channel};
                words[4 * gl_GlobalInvocationID.x + i] = uint(round({scale} * value));
            }}
        }}"
    );
    let pipeline =
        s.compute("samples", &source, &[Type::COMBINED_IMAGE_SAMPLER, Type::STORAGE_BUFFER]);
    let expected = (0..LAYERS * PIXELS as u32).flat_map(|pixel| {
        let (layer, column) = (pixel / PIXELS as u32, if is_stencil { 0 } else { pixel % 32 });
        (0..SAMPLES).map(move |sample| level(layer, sample) + column)
    });
    s.expect_written(&Vec::from_iter(expected), |cmd, output| {
        let set = s.set(pipeline, &[s.sampled(image), Binding::storage(output)]);
        cmd.compute(pipeline, set, 32 * LAYERS);
    });
}

fn carry_color(s: &Scene, format: vk::Format) {
    let (desc, outputs) =
        (ImageDesc { format, ..ImageDesc::COLOR }, "layout(location = 0) out vec4 color;");
    let image = drawn(s, desc, outputs, "color = vec4(value, 0, 1, value)");
    s.cut();
    ['r', 'a'].into_iter().for_each(|channel| expect_samples(s, image, channel));
}

fn carried_samples(s: &Scene) {
    carry_color(s, ImageDesc::COLOR.format);
}

fn carried_wide_samples(s: &Scene) {
    carry_color(s, vk::Format::R16G16B16A16_SFLOAT);
}

fn carry_depth(s: &Scene, desc: ImageDesc, aspects: &[Aspect]) {
    let image = drawn(s, desc, "", "gl_FragDepth = value");
    s.cut();
    aspects.iter().for_each(|aspect| expect_samples(s, image.aspect(*aspect), 'r'));
}

fn carried_depth_samples(s: &Scene) {
    carry_depth(s, ImageDesc::DEPTH, &[Aspect::DEPTH]);
}

fn carried_stencil_samples(s: &Scene) {
    carry_depth(s, ImageDesc::DEPTH_STENCIL, &[Aspect::DEPTH, Aspect::STENCIL]);
}

/// Stored by one pass and loaded by the next, which a transient attachment may be.
fn carried_transient_samples(s: &Scene) {
    let usage = vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::TRANSIENT_ATTACHMENT;
    let image = s.image("transient", ImageDesc { usage, ..ImageDesc::MULTISAMPLED });
    let target = s.attachment(image);
    let color = vk::ClearColorValue { float32: [1.0; 4] };
    let white = vk::ClearAttachment::default().aspect_mask(Aspect::COLOR);
    let white = [white.clear_value(vk::ClearValue { color })];
    let all = [vk::ClearRect::default().rect(image.extent().into()).layer_count(1)];
    s.run(|cmd| {
        cmd.transition(image, Use::NOTHING, Use::COLOR);
        cmd.render(target, || unsafe { s.cmd_clear_attachments(cmd.handle, &white, &all) });
    });
    s.cut();
    s.expect_written(&[u32::MAX; PIXELS], |cmd, output| {
        let canvas = s.blank(cmd, "canvas", ImageDesc::COLOR, Use::COLOR);
        let loaded = target.load(vk::AttachmentLoadOp::LOAD).into();
        cmd.render(Rendering { resolve_into: Some(s.view(canvas)), ..loaded }, || {});
        cmd.transition(canvas, Use::COLOR, Use::COPY_SRC);
        cmd.download(canvas, output);
    });
}
