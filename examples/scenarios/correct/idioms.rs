//! Legal habits of real engines that a careless auditor would report.

use ash::vk::{self, AttachmentLoadOp as Load, AttachmentStoreOp as Store, DescriptorType as Type};

use crate::scene::{COPY_WORD, IMAGE_BYTES, PIXELS, Scene, pattern};
use crate::support::{
    Batch, Binding, Cmd, Graphics, Image, ImageDesc, Pipeline, Place, Rendering, Use,
};

scenarios! { Correct:
    stale_bindless_entries needs DescriptorIndexing,
    stale_unused_bindings,
    stale_descriptor_rewritten,
    stale_recording_never_submitted,
    reused_handle_values,
    creation_inputs_destroyed_early,
    written_by_device_address needs DeviceAddress,
    ring_buffer,
    switched_off_by_constants,
    dispatched_in_tiles,
    rasteriser_switched_off,
    fragment_shader_switched_off,
    store_op_none,
    undefined_before_each_overwrite,
    cleared_in_secondary,
    transient_attachment,
    suspended_rendering,
    streamed_mips,
    generated_mips,
    mips_through_one_view,
    atlas_updates,
    aliased_in_turn,
    reads_need_no_barrier,
}

const TEAL: u32 = 0xff00_ffff;
const WHITE: u32 = !0;

fn stale_bindless_entries(s: &Scene) {
    let source = "
        layout(push_constant) uniform Constants { uint index; };
        layout(binding = 0) writeonly buffer Output { uint target; };
        layout(binding = 1) readonly buffer Input { uint word; } table[8];
        void main() { target = table[index].word; }";
    let mut bindings = Binding::layout(&[Type::STORAGE_BUFFER; 2]);
    bindings[1].descriptor_count = 8;
    let layout = s.indexed_layout(&bindings, vk::DescriptorBindingFlags::PARTIALLY_BOUND);
    let pipeline = s.compute_with_layout("bindless", source, layout);
    let set = s.allocate_set(
        s.descriptor_pool(9, vk::DescriptorPoolCreateFlags::UPDATE_AFTER_BIND),
        pipeline,
    );
    let (output, live) = (s.buffer("output", 4), s.buffer_with("live", &[7]));
    let [destroyed, racing, unwritten] =
        ["destroyed", "racing", "unwritten"].map(|name| s.buffer(name, 4));
    s.update_set(set, &[Binding::storage(output)]);
    for (element, buffer) in (0..).zip([destroyed, racing, unwritten, live]) {
        let binding = Binding::storage(buffer);
        unsafe {
            s.update_descriptor_sets(&[binding.write(set, 1).dst_array_element(element)], &[])
        };
    }
    s.destroy(destroyed.handle);
    s.run(|cmd| {
        cmd.fill(racing, 1);
        cmd.push(pipeline, &[3]);
        cmd.compute(pipeline, set, 1);
    });
    s.show(output, &[7]);
}

/// The shader uses neither the third binding, which races, nor the fourth, which is dead.
fn stale_unused_bindings(s: &Scene) {
    let kinds = [Type::STORAGE_BUFFER, Type::STORAGE_BUFFER, Type::STORAGE_BUFFER, Type::SAMPLER];
    let pipeline = s.compute("copy word", COPY_WORD, &kinds);
    let (output, racing, dead) = (s.buffer("output", 4), s.buffer("racing", 4), s.sampler("dead"));
    let mut bindings =
        [s.buffer_with("input", &[7]), output, racing].map(Binding::storage).to_vec();
    bindings.push(Binding::Image(Type::SAMPLER, vk::DescriptorImageInfo::default().sampler(dead)));
    let set = s.set(pipeline, &bindings);
    s.destroy(dead);
    s.run(|cmd| {
        cmd.fill(racing, 1);
        cmd.compute(pipeline, set, 1);
    });
    s.show(output, &[7]);
}

fn stale_descriptor_rewritten(s: &Scene) {
    let (old, output) = (s.buffer("old", 4), s.buffer("output", 4));
    let (pipeline, set) = s.word_copier(old, output);
    s.destroy(old.handle);
    s.update_set(set, &[Binding::storage(s.buffer_with("new", &[7]))]);
    s.run(|cmd| cmd.compute(pipeline, set, 1));
    s.show(output, &[7]);
}

fn stale_recording_never_submitted(s: &Scene) {
    let (old, new) = (s.buffer("old", 4), s.buffer("new", 4));
    let cmd = s.record(|cmd| cmd.fill(old, 1));
    s.destroy(old.handle);
    s.wait(s.submit(cmd.record(|cmd| cmd.fill(new, 7))));
    s.show(new, &[7]);
}

/// More destroys than the layer would hold back, so the driver does get to reuse the values.
fn reused_handle_values(s: &Scene) {
    let model = s.buffer("model", 4);
    for batch in 0..30 {
        s.scope(|| {
            let aliases =
                [(); 100].map(|()| s.bind(s.unbound_buffer("short-lived", 4), model.memory, 0));
            s.run(|cmd| {
                for alias in aliases.into_iter().step_by(10) {
                    cmd.fill(alias, batch);
                    cmd.barrier(Use::COPY_DST, Use::COPY_DST);
                }
            });
        });
    }
    s.show(model, &[29]);
}

fn creation_inputs_destroyed_early(s: &Scene) {
    s.expect_drawing(
        |cmd, canvas| {
            let [compatible, pass] =
                [(); 2].map(|()| s.pass(s.attachment(canvas), Use::COLOR, Use::COLOR));
            let desc = Graphics { subpass: (compatible.handle, 0), ..Graphics::default() };
            let pipeline = s.graphics_with(desc, |info| {
                let pipeline = s.graphics_from("orphan", &info);
                let stages =
                    unsafe { std::slice::from_raw_parts(info.p_stages, info.stage_count as usize) };
                stages.iter().for_each(|stage| s.destroy(stage.module));
                pipeline
            });
            s.destroy(compatible.handle);
            s.destroy(pipeline.set_layout);
            s.destroy(pipeline.layout);
            cmd.bind(pipeline);
            cmd.render_pass(&pass, || cmd.draw(3));
        },
        |_, _| WHITE,
    );
}

fn written_by_device_address(s: &Scene) {
    let (hidden, copy) = (s.buffer("written by address", 256), s.buffer("copy", 256));
    s.run(|cmd| {
        s.store_by_address(cmd, hidden, 7);
        cmd.barrier(Use::COMPUTE_WRITE, Use::COPY_SRC);
        cmd.copy(hidden, copy);
    });
    s.show(copy, &[7; 64]);
}

/// Pipelines of one shader write different buffers, with no barrier between them.
fn switched_off_by_constants(s: &Scene) {
    let source = "
        layout(constant_id = 3) const int TARGET = 0;
        layout(constant_id = 4) const bool DEBUG = false;
        layout(binding = 0) buffer First { uint first; };
        layout(binding = 1) buffer Second { uint second; };
        layout(binding = 2) buffer Third { uint third; };
        void mark() { first = 9; }
        void main() {
            if (TARGET < 0) { third = 3; return; }
            switch (TARGET) { case 0: first = 1; break; default: second = 2; }
            if (DEBUG && gl_LocalInvocationIndex == 0) mark();
        }";
    let by_default = s.compute("by default", source, &[Type::STORAGE_BUFFER; 3]);
    let targets = ["first", "second", "third"].map(|name| s.host_buffer(name, 4));
    let set = s.set(by_default, &targets.map(Binding::storage));
    let [second, third] = [5, u32::MAX].map(|target| s.specialised(by_default, source, 3, target));
    s.run(|cmd| {
        [by_default, second, third].into_iter().for_each(|it| cmd.compute(it, set, 1));
        cmd.barrier(Use::COMPUTE_WRITE, Use::HOST_READ);
    });
    (1..).zip(targets).for_each(|(word, target)| s.expect(target, &[word]));
}

fn dispatched_in_tiles(s: &Scene) {
    let source = "
        layout(binding = 0) buffer Tiles { uint words[]; };
        void main() { words[gl_GlobalInvocationID.x] = gl_GlobalInvocationID.x; }";
    let model = s.compute("tiles", source, &[Type::STORAGE_BUFFER]);
    let (pipeline, tiles) = (s.specialised(model, source, 0, 0), s.buffer("tiles", 8));
    let set = s.set(pipeline, &[Binding::storage(tiles)]);
    s.run(|cmd| {
        cmd.compute(pipeline, set, 1);
        unsafe { s.cmd_dispatch_base(cmd.handle, 1, 0, 0, 1, 1, 1) };
    });
    s.show(tiles, &[0, 1]);
}

/// Three frames in flight share one page, each slot guarded by its own fence.
fn ring_buffer(s: &Scene) {
    const FRAMES: u32 = 12;
    let (ring, history) =
        (s.host_buffer("ring", 3 * 256), s.buffer("history", u64::from(FRAMES) * 256));
    let mut fences = [None; 3];
    for frame in 0..FRAMES {
        let slot = ring.slice(u64::from(frame % 3) * 256, 256);
        let fence = &mut fences[frame as usize % 3];
        fence.inspect(|&fence| s.wait(fence));
        s.write(slot, &pattern(frame, 64));
        *fence = Some(
            s.submit(s.record(|cmd| cmd.copy(slot, history.slice(u64::from(frame) * 256, 256)))),
        );
    }
    s.show(history, &(0..FRAMES).flat_map(|frame| pattern(frame, 64)).collect::<Vec<_>>());
}

fn store_op_none(s: &Scene) {
    s.expect_drawing(
        |cmd, canvas| {
            cmd.transition(canvas, Use::COLOR, Use::COPY_DST);
            cmd.clear(canvas);
            cmd.transition(canvas, Use::COPY_DST, Use::COLOR);
            cmd.render(s.attachment(canvas).load(Load::LOAD).store(Store::NONE), || {});
        },
        |_, _| TEAL,
    );
}

/// Copies out an image that is ready for that, and checks its pixels.
fn expect_pixels(s: &Scene, image: Image, expected: &[u32]) {
    let pixels = s.buffer("pixels", size_of_val(expected) as u64);
    s.run(|cmd| cmd.download(image, pixels));
    s.show(pixels, expected);
}

fn undefined_before_each_overwrite(s: &Scene) {
    let image = s.image("target", ImageDesc::COLOR);
    let target = s.attachment(image).load(Load::DONT_CARE);
    let white = s.graphics("white", Graphics::default());
    for _ in 0..3 {
        s.run(|cmd| {
            cmd.transition(image, Use::COPY_SRC.discarded(), Use::COLOR);
            cmd.bind(white);
            cmd.render(target, || cmd.draw(3));
            cmd.transition(image, Use::COLOR, Use::COPY_SRC);
        });
        expect_pixels(s, image, &[WHITE; PIXELS]);
    }
}

/// The pass loads discarded contents, but its secondary clears them before it draws.
fn cleared_in_secondary(s: &Scene) {
    let white = s.graphics("white", Graphics::default());
    s.expect_drawing(
        |cmd, canvas| {
            cmd.render(s.attachment(canvas), || {});
            cmd.transition(canvas, Use::COLOR.discarded(), Use::COLOR);
            let clear = vk::ClearAttachment::default().aspect_mask(vk::ImageAspectFlags::COLOR);
            let all = vk::ClearRect::default().rect(canvas.extent().into()).layer_count(1);
            let redraw = |cmd: Cmd| {
                unsafe { s.cmd_clear_attachments(cmd.handle, &[clear], &[all]) };
                cmd.bind(white);
                cmd.draw(3);
            };
            cmd.render_in_secondary(s.attachment(canvas).load(Load::LOAD), redraw);
        },
        |_, _| WHITE,
    );
}

fn switchable(s: &Scene, name: &str, desc: Graphics) -> Pipeline {
    use vk::DynamicState as State;
    let states = [State::VIEWPORT, State::SCISSOR, State::RASTERIZER_DISCARD_ENABLE];
    let dynamic = vk::PipelineDynamicStateCreateInfo::default().dynamic_states(&states);
    s.graphics_with(desc, |info| s.graphics_from(name, &info.dynamic_state(&dynamic)))
}

/// A draw that makes no fragments blends with nothing, whatever its pipeline says.
fn rasteriser_switched_off(s: &Scene) {
    let additive = switchable(s, "additive", Graphics { blend: true, ..Graphics::default() });
    let white = s.graphics("white", Graphics::default());
    s.expect_drawing(
        |cmd, canvas| {
            cmd.render(s.attachment(canvas).load(Load::DONT_CARE), || {
                cmd.bind(additive);
                unsafe { s.cmd_set_rasterizer_discard_enable(cmd.handle, true) };
                cmd.draw(3);
                cmd.bind(white);
                cmd.draw(3);
            });
        },
        |_, _| WHITE,
    );
}

/// Only the last draw writes, through the set that the one before it had bound too.
fn fragment_shader_switched_off(s: &Scene) {
    let fragment = "
        layout(binding = 0) writeonly buffer Mark { uint mark; };
        layout(location = 0) out vec4 color;
        void main() { mark = 7; color = vec4(1); }";
    let desc = Graphics { fragment, bindings: &[Type::STORAGE_BUFFER], ..Graphics::default() };
    let marking = switchable(s, "marking", desc);
    let [filled, marked] = ["filled", "marked"].map(|name| s.host_buffer(name, 4));
    s.run(|cmd| {
        cmd.fill(filled, 1);
        s.render(cmd, || {
            unsafe { s.cmd_set_rasterizer_discard_enable(cmd.handle, true) };
            for target in [filled, marked] {
                cmd.draw_with(marking, s.set(marking, &[Binding::storage(target)]));
            }
            unsafe { s.cmd_set_rasterizer_discard_enable(cmd.handle, false) };
            cmd.draw(3);
        });
        cmd.barrier(Use::ANYTHING, Use::HOST_READ);
    });
    s.expect(filled, &[1]);
    s.expect(marked, &[7]);
}

/// The samples are dropped after the resolve has read them.
fn transient_attachment(s: &Scene) {
    s.expect_drawing(
        |cmd, canvas| {
            let samples = s.blank(cmd, "samples", ImageDesc::MULTISAMPLED, Use::COLOR);
            let target = s.attachment(samples).store(Store::DONT_CARE);
            cmd.render(Rendering { resolve_into: Some(s.view(canvas)), ..target.into() }, || {});
        },
        |_, _| 0xff00_0000,
    );
}

/// One pass across two command buffers: the second neither clears again nor needs a barrier.
fn suspended_rendering(s: &Scene) {
    let image = s.image("target", ImageDesc::COLOR);
    let (target, white) = (s.attachment(image), s.graphics("white", Graphics::default()));
    let half = |cmd: Cmd, flags| {
        cmd.bind(white);
        cmd.render(Rendering { flags, ..target.into() }, || cmd.draw(3));
    };
    let first = s.record(|cmd| {
        cmd.transition(image, Use::NOTHING, Use::COLOR);
        half(cmd, vk::RenderingFlags::SUSPENDING);
    });
    let second = s.record(|cmd| {
        half(cmd, vk::RenderingFlags::RESUMING);
        cmd.transition(image, Use::COLOR, Use::COPY_SRC);
    });
    s.submit_batch(Batch::of(&[first, second]));
    expect_pixels(s, image, &[WHITE; PIXELS]);
}

/// The view covers mips that have yet to arrive; the sampler never reaches them.
fn streamed_mips(s: &Scene) {
    let pipeline = s.sampling_pipeline();
    s.expect_drawing(
        |cmd, canvas| {
            let texture = s.blank(cmd, "streamed", ImageDesc::COLOR.mips(4), Use::COPY_DST);
            cmd.clear(texture.mip(0));
            cmd.transition(texture, Use::COPY_DST, Use::SAMPLED);
            let set = s.set(pipeline, &[s.sampled(texture)]);
            cmd.render(s.attachment(canvas), || cmd.draw_with(pipeline, set));
        },
        |_, _| TEAL,
    );
}

fn generated_mips(s: &Scene) {
    let image = s.image("chain", ImageDesc::COLOR.mips(4));
    s.run(|cmd| {
        for mip in 0..4 {
            cmd.transition(image.mip(mip), Use::NOTHING, Use::COPY_DST);
            match mip {
                0 => cmd.clear(image.mip(0)),
                _ => cmd.blit(image.mip(mip - 1), image.mip(mip)),
            }
            cmd.transition(image.mip(mip), Use::COPY_DST, Use::COPY_SRC);
        }
    });
    expect_pixels(s, image.mip(3), &[TEAL; 16]);
}

/// Each step of a depth pyramid or bloom chain sees every level, and reads the one before its own.
/// The last still holds what the first round left there, which the second has discarded.
fn mips_through_one_view(s: &Scene) {
    let source = "
        layout(push_constant) uniform Constants { int level; };
        layout(binding = 0) uniform sampler2D chain;
        layout(binding = 1, rgba8) writeonly uniform image2D next;
        void main() {
            for (int at = 0; at < 256; at++)
                imageStore(next, ivec2(at % 16, at / 16) % imageSize(next), texelFetch(chain, ivec2(0), level));
        }";
    let pipeline =
        s.compute("reduce", source, &[Type::COMBINED_IMAGE_SAMPLER, Type::STORAGE_IMAGE]);
    let usage = ImageDesc::STORAGE.usage | vk::ImageUsageFlags::SAMPLED;
    let image = s.image(
        "chain",
        ImageDesc { format: vk::Format::R8G8B8A8_UNORM, usage, ..ImageDesc::COLOR.mips(3) },
    );
    let chain = vk::DescriptorImageInfo {
        sampler: s.sampler("sampler"),
        image_view: s.view(image),
        image_layout: vk::ImageLayout::GENERAL,
    };
    let chain = Binding::Image(Type::COMBINED_IMAGE_SAMPLER, chain);
    for _ in 0..2 {
        s.run(|cmd| {
            cmd.transition(image, Use::COPY_SRC.discarded(), Use::COPY_DST);
            cmd.clear(image.mip(0));
            cmd.transition(image, Use::COPY_DST, Use::COMPUTE_READ);
            for mip in 1..3 {
                let next = Binding::storage_image(s.view(image.mip(mip)));
                cmd.push(pipeline, &[mip - 1]);
                cmd.compute(pipeline, s.set(pipeline, &[chain, next]), 1);
                cmd.transition(image.mip(mip), Use::COMPUTE_WRITE, Use::COMPUTE_READ);
            }
            cmd.transition(image, Use::COMPUTE_READ, Use::COPY_SRC);
        });
    }
    let pixels = s.buffer("pixels", 256);
    s.run(|cmd| cmd.download(image.mip(2), pixels));
    s.show(pixels, &[0xffff_ff00; 64]);
}

/// Sixteen tiles, uploaded without barriers between them, add up to the whole image.
fn atlas_updates(s: &Scene) {
    let (atlas, tile) = (s.image("atlas", ImageDesc::COLOR), s.buffer_with("tile", &[TEAL; 64]));
    s.run(|cmd| {
        cmd.transition(atlas, Use::NOTHING, Use::COPY_DST);
        for index in (0..16).map(|step| step * 7 % 16) {
            let offset = vk::Offset2D { x: index % 4 * 8, y: index / 4 * 8 };
            cmd.upload_area(
                tile,
                atlas,
                vk::Rect2D { offset, extent: vk::Extent2D { width: 8, height: 8 } },
            );
        }
        cmd.transition(atlas, Use::COPY_DST, Use::COPY_SRC);
    });
    expect_pixels(s, atlas, &[TEAL; PIXELS]);
}

/// A frame graph gives two images the same memory, and starts each from `UNDEFINED`.
fn aliased_in_turn(s: &Scene) {
    let first = s.back_image(s.unbound_image("first", ImageDesc::COLOR), Place::Device);
    let second = s.bind_image(s.unbound_image("second", ImageDesc::COLOR), first.memory);
    let pixels = s.buffer("pixels", 4 * IMAGE_BYTES);
    s.run(|cmd| {
        for (turn, image) in (0..).zip([first, second, first, second]) {
            cmd.barrier(Use::ANYTHING, Use::ANYTHING);
            cmd.transition(image, Use::ANYTHING.discarded(), Use::COPY_DST);
            cmd.clear(image);
            cmd.transition(image, Use::COPY_DST, Use::COPY_SRC);
            cmd.download(image, pixels.slice(turn * IMAGE_BYTES, IMAGE_BYTES));
        }
    });
    s.show(pixels, &[TEAL; 4 * PIXELS]);
}

/// The shader declares its input writable, but its code only reads it.
fn reads_need_no_barrier(s: &Scene) {
    let pipeline =
        s.compute("copy word", &COPY_WORD.replace("readonly", ""), &[Type::STORAGE_BUFFER; 2]);
    let (input, output) = (s.buffer_with("input", &[7; 64]), s.zeros("output"));
    let mut expected = vec![0; output.word_count()];
    s.run(|cmd| {
        for slot in 0..2 {
            let target = output.slice(slot as u64 * 256, 256);
            cmd.compute(pipeline, s.set(pipeline, &[input, target].map(Binding::storage)), 1);
            expected[slot * 64] = 7;
        }
        cmd.copy(input, s.scratch());
    });
    s.show(output, &expected);
}
