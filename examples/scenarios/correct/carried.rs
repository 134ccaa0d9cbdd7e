//! Programs whose later frames depend on what was done before the first present, so that a capture
//! which starts at frame 2 replays only if its snapshot carries that over.

use ash::vk::{self, DescriptorType as Type, ImageAspectFlags as Aspect};

use crate::scene::{IMAGE_BYTES, PIXELS, Scene, pattern};
use crate::support::{
    Batch, Binding, Buffer, Cmd, Graphics, ImageDesc, Pass, Pipeline, Place, Use, bytes_of, skip,
};

scenarios! { Correct:
    carried_buffers,
    carried_mapped_memory,
    carried_images,
    carried_planes needs MultiPlane,
    carried_mixed_layouts,
    carried_in_pieces,
    carried_aliases,
    carried_buffer_over_image,
    carried_unknown_contents,
    carried_texture,
    carried_descriptors,
    carried_immutable_sampler,
    carried_recordings,
    carried_nested_recording needs NestedCommands,
    carried_imageless_framebuffer,
    carried_open_recording,
    carried_signals,
    carried_events,
    carried_label,
    carried_occlusion needs PreciseOcclusion,
    carried_acquired_image,
    carried_past_a_blocked_queue,
}

impl Scene<'_> {
    /// Ends frame 1. A test's snapshot is taken here.
    pub fn cut(&self) {
        self.screen.blank_frame();
    }

    /// Runs `write`, which fills the buffer that it is given, and shows what it wrote.
    pub fn expect_written(&self, expected: &[u32], write: impl FnOnce(Cmd, Buffer)) {
        let output = self.buffer("output", size_of_val(expected) as u64);
        self.run(|cmd| {
            cmd.barrier(Use::ANYTHING, Use::ANYTHING);
            write(cmd, output);
        });
        self.show(output, expected);
    }

    /// Runs `work` with a buffer of these words, which is gone afterwards.
    pub fn with_staged(&self, words: &[u32], work: impl FnOnce(Cmd, Buffer)) {
        self.scope(|| {
            self.run(|cmd| {
                work(cmd, self.buffer_with("staging", words));
                cmd.barrier(Use::ANYTHING, Use::ANYTHING);
            });
        });
    }

    /// A buffer that the host never maps, holding these words.
    pub fn device_buffer_with(&self, name: &str, words: &[u32]) -> Buffer {
        let buffer = self.buffer(name, size_of_val(words) as u64);
        self.with_staged(words, |cmd, staged| cmd.copy(staged, buffer));
        buffer
    }
}

fn carried_buffers(s: &Scene) {
    let words = pattern(1, PIXELS);
    // It cannot be copied from, unless the layer adds that usage.
    let usage = vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::TRANSFER_DST;
    let [kept, dropped] = ["kept", "dropped"]
        .map(|name| s.buffer_from(name, &s.buffer_info(IMAGE_BYTES).usage(usage)));
    let needs = unsafe { s.get_buffer_memory_requirements(kept.handle) };
    let memory = s.allocate("both", needs.size(needs.size * 2), Place::Device);
    let binds = [(dropped, 0), (kept, needs.size)].map(|(buffer, offset)| {
        vk::BindBufferMemoryInfo::default()
            .buffer(buffer.handle)
            .memory(memory)
            .memory_offset(offset)
    });
    unsafe { s.bind_buffer_memory2(&binds) }.unwrap();
    s.with_staged(&words, |cmd, staged| cmd.copy(staged, kept));
    s.destroy(dropped.handle);
    s.cut();
    s.show(kept, &words);
}

/// The memory has no buffer yet, and later changes only in part.
fn carried_mapped_memory(s: &Scene) {
    let (mut words, unbound) = (pattern(2, 4 * PIXELS), s.unbound_buffer("late", 4 * IMAGE_BYTES));
    let needs = unsafe { s.get_buffer_memory_requirements(unbound.handle) };
    let mapped = s.map(Buffer::over(s.allocate("late", needs, Place::Host), needs.size));
    s.write(mapped, &words);
    s.cut();
    words[PIXELS] = 7;
    s.write(mapped.slice(IMAGE_BYTES, 4), &[7]);
    s.show(s.bind(unbound, mapped.memory, 0), &words);
}

/// One aspect of one mip level, with its size in texels and in words.
type Part = (Aspect, u32, [u32; 3], usize);

/// Uploads each part before the cut, and downloads it afterwards.
fn round_trip(s: &Scene, images: &[(vk::ImageCreateInfo, Aspect, &[Part])], after: Use) {
    let mut uploaded = Vec::new();
    for (seed, &(info, aspects, parts)) in (1..).zip(images) {
        let (format, kind, tiling) = (info.format, info.image_type, info.tiling);
        let offered = unsafe {
            s.instance.raw.get_physical_device_image_format_properties(
                s.physical, format, kind, tiling, info.usage, info.flags,
            )
        };
        if offered.is_err() {
            skip(&format!("the device lacks {format:?}"));
        }
        let desc =
            ImageDesc { mips: info.mip_levels, layers: info.array_layers, ..ImageDesc::COLOR };
        let image =
            desc.describe("carried", s.own("carried", unsafe { s.create_image(&info, None) }));
        let image = s.back_image(image.aspect(aspects), Place::Device);
        let (mut regions, mut words) = (Vec::new(), Vec::new());
        for &(aspect, mip, [width, height, depth], count) in parts {
            let region = vk::BufferImageCopy::default()
                .image_subresource(image.aspect(aspect).mip(mip).subresource());
            regions.push(region.buffer_offset(4 * words.len() as u64).image_extent(vk::Extent3D {
                width,
                height,
                depth,
            }));
            // Depth must lie between 0 and 1.
            let valid =
                |word: u32| if aspect == Aspect::DEPTH { word >> 9 | 0x3f00_0000 } else { word };
            words.extend(pattern(seed * 8 + regions.len() as u32, count).into_iter().map(valid));
        }
        s.with_staged(&words, |cmd, staged| {
            cmd.transition(image, Use::NOTHING, Use::COPY_DST);
            unsafe {
                s.cmd_copy_buffer_to_image(
                    cmd.handle,
                    staged.handle,
                    image.handle,
                    Use::COPY_DST.layout,
                    &regions,
                )
            };
            cmd.transition(image, Use::COPY_DST, after);
        });
        uploaded.push((image, regions, words));
    }
    s.cut();
    for (image, regions, words) in uploaded {
        s.expect_written(&words, |cmd, output| {
            cmd.transition(image, after, Use::COPY_SRC);
            unsafe {
                s.cmd_copy_image_to_buffer(
                    cmd.handle,
                    image.handle,
                    Use::COPY_SRC.layout,
                    output.handle,
                    &regions,
                )
            };
        });
    }
}

fn described(format: vk::Format) -> ImageDesc {
    let usage = ImageDesc::TRANSFERS | vk::ImageUsageFlags::SAMPLED;
    ImageDesc { format, usage, ..ImageDesc::COLOR }
}

fn carried_images(s: &Scene) {
    const WHOLE: [u32; 3] = [32, 32, 1];
    let (color, format) = (Aspect::COLOR, vk::Format::R8G8B8A8_UNORM);
    let volume = described(format).create_info().image_type(vk::ImageType::TYPE_3D);
    let volume = volume.extent(vk::Extent3D { width: 8, height: 4, depth: 3 });
    let blocks = described(vk::Format::BC1_RGB_UNORM_BLOCK).mips(6).create_info();
    let depth_stencil =
        [(Aspect::DEPTH, 0, WHOLE, PIXELS), (Aspect::STENCIL, 0, WHOLE, PIXELS / 4)];
    round_trip(
        s,
        &[
            (
                described(format).mips(2).layers(3).create_info(),
                color,
                &[(color, 0, WHOLE, 3 * PIXELS), (color, 1, [16, 16, 1], 768)],
            ),
            (volume, color, &[(color, 0, [8, 4, 3], 96)]),
            (blocks, color, &[(color, 0, WHOLE, 128), (color, 5, [1, 1, 1], 2)]),
            (
                described(format).create_info().tiling(vk::ImageTiling::LINEAR),
                color,
                &[(color, 0, WHOLE, PIXELS)],
            ),
            (ImageDesc::DEPTH.create_info(), Aspect::DEPTH, &depth_stencil[..1]),
            (
                ImageDesc::DEPTH_STENCIL.create_info(),
                Aspect::DEPTH | Aspect::STENCIL,
                &depth_stencil,
            ),
        ],
        Use::SAMPLED,
    );
}

fn carried_planes(s: &Scene) {
    let planes = [(Aspect::PLANE_0, 0, [32, 32, 1], 256), (Aspect::PLANE_1, 0, [16, 16, 1], 128)];
    let info = described(vk::Format::G8_B8R8_2PLANE_420_UNORM).create_info();
    round_trip(s, &[(info, Aspect::COLOR, &planes)], Use::SAMPLED);
}

fn carried_mixed_layouts(s: &Scene) {
    let image = s.image("layers", ImageDesc::COLOR.layers(4));
    let uses = [(0, Use::SAMPLED), (1, Use::ANYTHING), (3, Use::COLOR)];
    for (layer, usage) in uses {
        s.with_staged(&pattern(layer, PIXELS), |cmd, staged| {
            cmd.transition(image.layer(layer), Use::NOTHING, Use::COPY_DST);
            cmd.upload(staged, image.layer(layer));
            cmd.legacy_transition(image.layer(layer), Use::COPY_DST, usage);
        });
    }
    s.cut();
    for (layer, usage) in uses {
        s.expect_written(&pattern(layer, PIXELS), |cmd, output| {
            cmd.transition(image.layer(layer), usage, Use::COPY_SRC);
            cmd.download(image.layer(layer), output);
        });
    }
}

/// A layer that is larger than a snapshot's pieces has contents at its two ends.
fn carried_in_pieces(s: &Scene) {
    let desc = ImageDesc { side: 4200, usage: ImageDesc::TRANSFERS, ..ImageDesc::COLOR };
    let layer = s.image("large", desc.layers(2)).layer(1);
    let extent = vk::Extent2D { width: 32, height: 32 };
    let ends = [0, desc.side as i32 - 32]
        .map(|at| vk::Rect2D { offset: vk::Offset2D { x: at, y: at }, extent });
    let (words, places) = (pattern(3, 2 * PIXELS), [0, IMAGE_BYTES].into_iter().zip(ends));
    s.with_staged(&words, |cmd, staged| {
        cmd.transition(layer, Use::NOTHING, Use::COPY_DST);
        for (offset, area) in places.clone() {
            cmd.upload_area(staged.slice(offset, IMAGE_BYTES), layer, area);
        }
        cmd.transition(layer, Use::COPY_DST, Use::COPY_SRC);
    });
    s.cut();
    s.expect_written(&words, |cmd, output| {
        for (offset, area) in places {
            cmd.download_area(layer, output.slice(offset, IMAGE_BYTES), area);
        }
    });
}

/// Three attachments have had the same memory in turn, and the second one made has it now.
fn carried_aliases(s: &Scene) {
    let desc = ImageDesc { side: 256, ..ImageDesc::COLOR };
    let [first, current, last] = [desc, desc, ImageDesc { side: 256, ..ImageDesc::DEPTH }]
        .map(|desc| s.unbound_image("alias", desc));
    let needs = unsafe { s.get_image_memory_requirements(current.handle) };
    let memory = s.allocate("shared", needs.size(4 * needs.size), Place::Device);
    let words = pattern(9, 256 * 256);
    s.with_staged(&words, |cmd, staged| {
        for image in [first, last, current] {
            let target = s.attachment(s.bind_image(image, memory));
            cmd.barrier(Use::ANYTHING, Use::ANYTHING);
            cmd.transition(image, Use::ANYTHING.discarded(), target.usage());
            cmd.render(target, || {});
        }
        cmd.transition(current, Use::COLOR, Use::COPY_DST);
        cmd.upload(staged, current);
        cmd.transition(current, Use::COPY_DST, Use::COPY_SRC);
    });
    s.cut();
    s.expect_written(&words, |cmd, output| cmd.download(current, output));
}

/// The image's bytes do not survive a copy out and back.
fn carried_buffer_over_image(s: &Scene) {
    let image = s.unbound_image("first", ImageDesc::DEPTH_STENCIL);
    let needs = unsafe { s.get_image_memory_requirements(image.handle) };
    let memory = s.allocate("shared", needs, Place::Device);
    let (image, words) = (s.bind_image(image, memory), pattern(8, PIXELS));
    let buffer = s.bind(s.unbound_buffer("second", IMAGE_BYTES), memory, 0);
    s.with_staged(&words, |cmd, staged| {
        cmd.transition(image, Use::NOTHING, Use::ANYTHING);
        cmd.barrier(Use::ANYTHING, Use::ANYTHING);
        cmd.copy(staged, buffer);
    });
    s.cut();
    s.show(buffer, &words);
}

/// What the snapshot uploads is no write of the program's, which a later discard could lose.
fn carried_unknown_contents(s: &Scene) {
    let target = s.image("never written", ImageDesc::COLOR.mips(2)).mip(0);
    s.run(|cmd| cmd.transition(target, Use::NOTHING, Use::COLOR));
    s.cut();
    let pipeline = s.graphics("white", Graphics::default());
    s.expect_written(&[u32::MAX; PIXELS], |cmd, output| {
        cmd.transition(target, Use::COLOR.discarded(), Use::COLOR);
        cmd.render(s.attachment(target).load(vk::AttachmentLoadOp::LOAD), || {
            cmd.bind(pipeline);
            cmd.draw(3);
        });
        cmd.transition(target, Use::COLOR, Use::COPY_SRC);
        cmd.download(target, output);
    });
}

/// A copy takes an immutable sampler to a binding that has none.
fn carried_immutable_sampler(s: &Scene) {
    let source = "
        layout(binding = 0) uniform sampler2D picture;
        layout(binding = 1) writeonly buffer Output { uint word; };
        void main() { word = packUnorm4x8(textureLod(picture, vec2(0), 0)); }";
    let kinds = [Type::COMBINED_IMAGE_SAMPLER, Type::STORAGE_BUFFER];
    let (pipeline, samplers) = (s.compute("sample", source, &kinds), [s.sampler("immutable")]);
    let bindings = [Binding::layout(&kinds)[0].immutable_samplers(&samplers)];
    let set_layout =
        s.set_layout_from(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings));
    let (picture, output) = (s.image("picture", ImageDesc::COLOR), s.buffer("output", 4));
    s.with_staged(&[0x2020_2020; PIXELS], |cmd, staged| {
        cmd.transition(picture, Use::NOTHING, Use::COPY_DST);
        cmd.upload(staged, picture);
        cmd.transition(picture, Use::COPY_DST, Use::SAMPLED);
    });
    let from = s.set(
        Pipeline { set_layout, ..pipeline },
        &[Binding::sampled(s.view(picture), vk::Sampler::null())],
    );
    let to = s.set(pipeline, &[]);
    let copy = vk::CopyDescriptorSet::default().src_set(from).dst_set(to).descriptor_count(1);
    unsafe { s.update_descriptor_sets(&[Binding::storage(output).write(to, 1)], &[copy]) };
    s.cut();
    s.run(|cmd| cmd.compute(pipeline, to, 1));
    s.show(output, &[0x2020_2020]);
}

/// The inner secondary is begun after the outer one, and ended before it.
fn carried_nested_recording(s: &Scene) {
    let output = s.buffer("output", 4);
    let outer =
        s.record_secondary(|outer| outer.execute(s.record_secondary(|it| it.fill(output, 4))));
    s.cut();
    s.run(|cmd| cmd.execute(outer));
    s.show(output, &[4]);
}

/// The view has less usage than its image, and the framebuffer says exactly which.
fn carried_imageless_framebuffer(s: &Scene) {
    let (image, usage) =
        (s.image("target", ImageDesc::COLOR), vk::ImageUsageFlags::COLOR_ATTACHMENT);
    let (formats, extent) = ([image.desc.format], image.extent());
    let mut narrowed = vk::ImageViewUsageCreateInfo::default().usage(usage);
    let info = vk::ImageViewCreateInfo::default().image(image.handle).format(formats[0]);
    let info = info.view_type(vk::ImageViewType::TYPE_2D).subresource_range(image.range);
    let views =
        [s.own("narrowed", unsafe { s.create_image_view(&info.push_next(&mut narrowed), None) })];
    let target = s.attachment(image).load(vk::AttachmentLoadOp::DONT_CARE);
    let pass = s.pass(target, Use::NOTHING, Use::COLOR).handle;
    let described =
        vk::FramebufferAttachmentImageInfo::default().usage(usage).view_formats(&formats);
    let described = [described.width(extent.width).height(extent.height).layer_count(1)];
    let mut images =
        vk::FramebufferAttachmentsCreateInfo::default().attachment_image_infos(&described);
    let info = Pass::framebuffer_info(pass, image).flags(vk::FramebufferCreateFlags::IMAGELESS);
    let info = info.attachment_count(1).push_next(&mut images);
    let framebuffer = s.own("imageless", unsafe { s.create_framebuffer(&info, None) });
    let pipeline = s.graphics("white", Graphics { subpass: (pass, 0), ..Graphics::default() });
    s.cut();
    s.expect_written(&[u32::MAX; PIXELS], |cmd, output| unsafe {
        let mut views = vk::RenderPassAttachmentBeginInfo::default().attachments(&views);
        let begin = vk::RenderPassBeginInfo::default().render_pass(pass).framebuffer(framebuffer);
        let begin = begin.render_area(extent.into()).push_next(&mut views);
        s.cmd_begin_render_pass(cmd.handle, &begin, vk::SubpassContents::INLINE);
        cmd.viewport(extent.into());
        cmd.bind(pipeline);
        cmd.draw(3);
        s.cmd_end_render_pass(cmd.handle);
        cmd.transition(image, Use::COLOR, Use::COPY_SRC);
        cmd.download(image, output);
    });
}

/// A render pass leaves the layout, and the image cannot be copied from.
fn carried_texture(s: &Scene) {
    let usage = vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::SAMPLED;
    let texture = s.image("texture", ImageDesc { usage, ..ImageDesc::COLOR });
    s.scope(|| {
        let pass = s.pass(s.attachment(texture), Use::NOTHING, Use::SAMPLED);
        let fragment = "
            layout(location = 0) out vec4 color;
            void main() { color = vec4(floor(gl_FragCoord.xy) / 255, 0, 1); }";
        let graphics = Graphics { fragment, subpass: (pass.handle, 0), ..Graphics::default() };
        let pipeline = s.graphics_with(graphics, |mut info| {
            info.p_next = std::ptr::null();
            s.graphics_from("gradient", &info)
        });
        s.run(|cmd| {
            cmd.bind(pipeline);
            cmd.render_pass(&pass, || cmd.draw(3));
        });
    });
    let pipeline = s.sampling_pipeline();
    let set = s.set(pipeline, &[s.sampled(texture)]);
    s.cut();
    s.expect_drawing(
        |cmd, canvas| cmd.render(s.attachment(canvas), || cmd.draw_with(pipeline, set)),
        |x, y| 0xff00_0000 | x << 16 | y << 8,
    );
}

/// Descriptors that came by an overflowing write, a copy and a template, and an inline block.
fn carried_descriptors(s: &Scene) {
    let source = "
        layout(binding = 0) writeonly buffer Output { uint words[]; };
        layout(binding = 1) readonly buffer First { uint word; } first[2];
        layout(binding = 2) readonly buffer Second { uint word; } second;
        layout(binding = 3) readonly buffer Copied { uint word; } copied;
        layout(binding = 4) uniform usamplerBuffer texels;
        layout(binding = 5) uniform Inline { uvec2 pair; };
        void main() {
            words[0] = first[0].word; words[1] = first[1].word; words[2] = second.word;
            words[3] = copied.word; words[4] = texelFetch(texels, 0).x; words[5] = pair.y;
        }";
    let kinds =
        [&[Type::STORAGE_BUFFER; 4][..], &[Type::UNIFORM_TEXEL_BUFFER, Type::INLINE_UNIFORM_BLOCK]];
    let mut bindings = Binding::layout(&kinds.concat());
    (bindings[1].descriptor_count, bindings[5].descriptor_count) = (2, 16);
    let layout =
        s.set_layout_from(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings));
    let pipeline = s.compute_with_layout("gather", source, layout);
    let sizes = [Type::STORAGE_BUFFER, Type::UNIFORM_TEXEL_BUFFER, Type::INLINE_UNIFORM_BLOCK]
        .map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 32 });
    let mut inline = vk::DescriptorPoolInlineUniformBlockCreateInfo::default()
        .max_inline_uniform_block_bindings(2);
    let info = vk::DescriptorPoolCreateInfo::default()
        .flags(vk::DescriptorPoolCreateFlags::FREE_DESCRIPTOR_SET);
    let info = info.max_sets(2).pool_sizes(&sizes).push_next(&mut inline);
    let pool = s.own("pool", unsafe { s.create_descriptor_pool(&info, None) });
    let [freed, set] = [(); 2].map(|()| s.allocate_set(pool, pipeline));
    let inputs = [1, 2, 3, 4, 5].map(|word| s.device_buffer_with("input", &[word]));
    let output = s.buffer("output", 24);

    let template = s.update_template(pipeline, &[(Type::STORAGE_BUFFER, 0)]);
    let (three, texels) = (
        [0, 1, 2].map(|at| inputs[at].descriptor()),
        Binding::Texels(s.texel_view("texels", inputs[4])),
    );
    let mut block = vk::WriteDescriptorSetInlineUniformBlock::default().data(bytes_of(&[6]));
    let write = vk::WriteDescriptorSet::default().dst_set(set);
    let writes = [
        write.dst_binding(1).descriptor_type(Type::STORAGE_BUFFER).buffer_info(&three),
        texels.write(set, 4),
        write
            .dst_binding(5)
            .dst_array_element(4)
            .descriptor_count(4)
            .descriptor_type(Type::INLINE_UNIFORM_BLOCK)
            .push_next(&mut block),
    ];
    let copy = vk::CopyDescriptorSet::default()
        .src_set(freed)
        .dst_set(set)
        .dst_binding(3)
        .descriptor_count(1);
    s.update_set(freed, &[Binding::storage(inputs[3])]);
    unsafe {
        s.update_descriptor_set_with_template(
            set,
            template,
            std::ptr::from_ref(&output.descriptor()).cast(),
        );
        s.update_descriptor_sets(&writes, &[copy]);
        s.free_descriptor_sets(pool, &[freed]).unwrap();
    }
    s.destroy(template);
    s.cut();
    s.run(|cmd| cmd.compute(pipeline, set, 1));
    s.show(output, &[1, 2, 3, 4, 5, 6]);
}

fn carried_recordings(s: &Scene) {
    let (input, output) = (s.device_buffer_with("input", &[9]), s.buffer("output", 4));
    let (pipeline, set) = s.word_copier(input, output);
    s.name(set, "the set");
    // A layout may go once the recording has ended.
    let Pipeline { layout, .. } = s.layouts(pipeline.bind_point, pipeline.set_layout);
    let primary = s.primary("recorded once");
    let secondary = s.record_secondary(|cmd| cmd.compute(Pipeline { layout, ..pipeline }, set, 1));
    primary.record(|cmd| cmd.execute(secondary));
    s.destroy(layout);
    let gone = s.buffer("gone", 4);
    s.record(|stale| stale.fill(gone, 0));
    s.destroy(gone.handle);
    s.cut();
    s.wait(s.submit(primary));
    s.show(output, &[9]);
}

fn carried_open_recording(s: &Scene) {
    s.expect_written(&[3, 4], |cmd, output| {
        cmd.fill(output.slice(0, 4), 3);
        std::thread::scope(|threads| {
            _ = threads.spawn(|| cmd.barrier(Use::COPY_DST, Use::COPY_DST))
        });
        s.cut();
        cmd.fill(output.slice(4, 4), 4);
    });
}

/// Replay hangs, or fails validation, unless each of these is restored.
fn carried_signals(s: &Scene) {
    let (binary, timeline, event) =
        (s.semaphore("binary"), s.timeline("timeline"), s.event("event"));
    let (written, ready) = (s.timestamp_query("written"), s.timestamp_query("ready"));
    let signalled = vk::FenceCreateInfo::default().flags(vk::FenceCreateFlags::SIGNALED);
    let (pending, reset) =
        (s.fence("pending"), s.own("reset", unsafe { s.create_fence(&signalled, None) }));
    s.wait_and_reset(reset);
    unsafe { s.set_event(event) }.unwrap();
    let first = Batch::of(&[s.record(|cmd| cmd.timestamp(written))]).fence(pending);
    s.submit_batch(first.signal(binary, 0, Use::ANYTHING).signal(timeline, 5, Use::ANYTHING));
    s.cut();
    s.wait(pending);
    s.wait_timeline(timeline, 5);
    let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
    unsafe { s.get_query_pool_results(written, 0, &mut [0u64], flags) }.unwrap();
    let output = s.buffer("output", 4);
    let second = s.record(|cmd| {
        let (host, copy) = (Use::HOST_WRITE.legacy_stage(), Use::COPY_DST.legacy_stage());
        unsafe { s.cmd_wait_events(cmd.handle, &[event], host, copy, &[], &[], &[]) };
        cmd.timestamp(ready);
        cmd.fill(output, 8);
    });
    s.submit_batch(Batch::of(&[second]).wait(binary, 0, Use::ANYTHING).fence(reset));
    s.wait(reset);
    s.show(output, &[8]);
}

/// One command buffer begins it, and a later one ends it.
fn carried_label(s: &Scene) {
    let level = vk::DebugUtilsLabelEXT::default().label_name(c"Level");
    s.run(|cmd| unsafe {
        s.debug.cmd_begin_debug_utils_label(cmd.handle, &level);
        cmd.label(c"Loading", || {});
    });
    s.cut();
    s.expect_written(&[7], |cmd, output| unsafe {
        cmd.fill(output, 7);
        s.debug.cmd_end_debug_utils_label(cmd.handle);
    });
}

/// Each wait has to match the command that set its event, or it is invalid and may never end.
fn carried_events(s: &Scene) {
    let info = vk::EventCreateInfo::default().flags(vk::EventCreateFlags::DEVICE_ONLY);
    let [hidden, reset] =
        ["device only", "reset"].map(|name| s.own(name, unsafe { s.create_event(&info, None) }));
    let (legacy, source) = (s.event("legacy"), s.buffer("source", 8));
    let (first, second) = (source.slice(0, 4), source.slice(4, 4));
    let barriers = [first.barrier(Use::COPY_DST, Use::COPY_SRC)];
    let dependency = vk::DependencyInfo::default().buffer_memory_barriers(&barriers);
    let copy = Use::COPY_DST.legacy_stage();
    s.run(|cmd| unsafe {
        cmd.fill(first, 1);
        cmd.fill(second, 2);
        s.cmd_set_event2(cmd.handle, hidden, &dependency);
        s.cmd_set_event(cmd.handle, legacy, copy);
        s.cmd_set_event2(cmd.handle, reset, &dependency);
    });
    s.run(|cmd| unsafe { s.cmd_reset_event2(cmd.handle, reset, Use::ANYTHING.stage) });
    s.cut();
    s.expect_written(&[1, 2], |cmd, output| unsafe {
        s.cmd_wait_events2(cmd.handle, &[hidden], &[dependency]);
        let barriers = [Use::COPY_DST.legacy_before(Use::COPY_SRC)];
        s.cmd_wait_events(cmd.handle, &[legacy], copy, copy, &barriers, &[], &[]);
        cmd.copy(source, output);
    });
}

/// Counts from before the cut are copied after it. The last query is never begun.
fn carried_occlusion(s: &Scene) {
    let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::OCCLUSION);
    let pool = s.own("occlusion", unsafe { s.create_query_pool(&info.query_count(4), None) });
    let pipeline = s.graphics("white", Graphics::default());
    s.run(|cmd| unsafe {
        s.cmd_reset_query_pool(cmd.handle, pool, 0, 4);
        s.render(cmd, || {
            cmd.bind(pipeline);
            for (query, (side, times)) in (0..).zip([(3, 1), (32, 0), (31, 1200)]) {
                cmd.viewport(vk::Extent2D { width: side, height: side }.into());
                s.cmd_begin_query(cmd.handle, pool, query, vk::QueryControlFlags::PRECISE);
                s.cmd_draw(cmd.handle, 3, times, 0, 0);
                s.cmd_end_query(cmd.handle, pool, query);
            }
        });
    });
    s.cut();
    s.expect_written(&[9, 1, 0, 1, 31 * 31 * 1200, 1], |cmd, output| unsafe {
        let flags = vk::QueryResultFlags::WAIT | vk::QueryResultFlags::WITH_AVAILABILITY;
        s.cmd_copy_query_pool_results(cmd.handle, pool, 0, 3, output.handle, 0, 8, flags);
    });
}

/// An image is drawn before one present, and shown by the next.
fn carried_acquired_image(s: &Scene) {
    s.require_swapchain();
    let other = Scene::new(s.gpu, None);
    let words = Vec::from_iter(pattern(4, PIXELS).iter().map(|word| word | 0xff00_0000));
    let (screen, image) = (&other.screen, other.screen.acquire());
    let drawing = s.record(|cmd| {
        cmd.transition(image, Use::ACQUIRED, Use::COPY_DST);
        cmd.upload(s.buffer_with("picture", &words), image);
        cmd.transition(image, Use::COPY_DST, Use::PRESENT);
    });
    let batch = Batch::of(&[drawing]).wait(screen.acquired, 0, Use::ANYTHING);
    s.submit_batch(batch.signal(screen.rendered(), 0, Use::ANYTHING));
    s.cut();
    screen.present(screen.rendered());
}

/// Waiting for the queue right after the first submit would never end.
fn carried_past_a_blocked_queue(s: &Scene) {
    let (timeline, output, fence) = (s.timeline("later"), s.buffer("output", 4), s.fence("done"));
    let fill = s.record(|cmd| cmd.fill(output, 6));
    s.submit_batch(Batch::of(&[fill]).wait(timeline, 1, Use::ANYTHING).fence(fence));
    s.signal_timeline(timeline, 1);
    s.wait(fence);
    s.cut();
    s.show(output, &[6]);
}
