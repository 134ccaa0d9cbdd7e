//! Ways of sharing mapped memory with the GPU.

use ash::vk;

use crate::scene::{IMAGE_BYTES, PIXELS, Scene, pattern};
use crate::support::{Batch, Binding, Buffer, Cmd, Image, ImageDesc, Place, Use};

scenarios! { Mapping:
    scattered_writes,
    page_shared_with_transfer,
    page_shared_with_shader,
    counter_reset_each_frame,
    map_after_gpu_wrote,
    stores_by_device_address needs DeviceAddress,
    linear_image_readback,
    preinitialized_image,
    imported_host_memory needs HostImport,
    write_before_host_signal,
    remap_each_frame,
    partial_maps,
}

const PAGE: u64 = 4096;
const STORAGE: [vk::DescriptorType; 1] = [vk::DescriptorType::STORAGE_BUFFER];

fn scattered_writes(s: &Scene) {
    let mut expected = pattern(0, 64 * 1024);
    let buffer = s.buffer_with("scattered", &expected);
    for frame in 1..=4 {
        s.expect(buffer, &expected);
        for at in (frame * 7..expected.len()).step_by(frame * 1500) {
            expected[at] = (frame + at) as u32;
            s.write(buffer.slice(at as u64 * 4, 4), &expected[at..=at]);
        }
    }
    s.expect(buffer, &expected);
}

/// The GPU fills the middle of a page with a word while the host writes around it.
fn share_page(s: &Scene, gpu_fills: impl Fn(Cmd, Buffer, u32)) {
    let page = s.buffer_with("shared page", &pattern(0, PAGE as usize / 4));
    for frame in 1..=3 {
        let (early, late) = (pattern(frame, 256), pattern(frame + 8, 512));
        s.write(page, &early);
        let fence = s.submit(s.record(|cmd| {
            gpu_fills(cmd, page.slice(1024, 1024), frame);
            cmd.barrier(Use::ANYTHING, Use::HOST_READ);
        }));
        s.write(page.slice(2048, 2048), &late);
        s.wait(fence);
        s.expect(page, &[early, vec![frame; 256], late].concat());
    }
}

fn page_shared_with_transfer(s: &Scene) {
    share_page(s, |cmd, range, word| cmd.fill(range, word));
}

fn page_shared_with_shader(s: &Scene) {
    let source = "
        layout(push_constant) uniform Constants { uint word; };
        layout(binding = 0) writeonly buffer Output { uint words[]; };
        void main() { words[gl_WorkGroupID.x] = word; }";
    let pipeline = s.compute("fill", source, &STORAGE);
    share_page(s, |cmd, range, word| {
        cmd.push(pipeline, &[word]);
        cmd.compute(pipeline, s.set(pipeline, &[Binding::storage(range)]), 256);
    });
}

/// The host stores the same zero each time, so comparing with its last write shows no change.
fn counter_reset_each_frame(s: &Scene) {
    let source = "
        layout(binding = 0) buffer Counter { uint count; };
        void main() { atomicAdd(count, 1); }";
    let pipeline = s.compute("count", source, &STORAGE);
    let counter = s.host_buffer("counter", 4);
    let set = s.set(pipeline, &[Binding::storage(counter)]);
    let count = s.record(|cmd| {
        cmd.compute(pipeline, set, 100);
        cmd.barrier(Use::COMPUTE_WRITE, Use::HOST_READ);
    });
    for _ in 0..4 {
        s.write(counter, &[0]);
        s.wait(s.submit(count));
        s.expect(counter, &[100]);
    }
}

fn fill_for_host(s: &Scene, buffer: Buffer, word: u32) {
    s.run(|cmd| {
        cmd.fill(buffer, word);
        cmd.barrier(Use::COPY_DST, Use::HOST_READ);
    });
}

fn map_after_gpu_wrote(s: &Scene) {
    let buffer = s.unmapped_buffer("late mapping", 3 * PAGE);
    for frame in 1..=3 {
        fill_for_host(s, buffer, frame);
        let mapped = s.map(buffer);
        let mut expected = vec![frame; buffer.word_count()];
        s.expect(mapped, &expected);
        expected[0] = 0;
        s.write(mapped, &[0]);
        s.unmap(mapped);
        s.show(buffer, &expected);
    }
}

fn stores_by_device_address(s: &Scene) {
    share_page(s, |cmd, range, word| s.store_by_address(cmd, range, word));
}

/// A linear image and its mapped rows, if this memory type can hold one.
fn linear_image(s: &Scene, initial_layout: vk::ImageLayout) -> Option<(Image, Vec<Buffer>)> {
    let (tiling, usage) = (vk::ImageTiling::LINEAR, ImageDesc::TRANSFERS);
    let image =
        s.unbound_image("linear", ImageDesc { tiling, usage, initial_layout, ..ImageDesc::COLOR });
    let requirements = unsafe { s.get_image_memory_requirements(image.handle) };
    if s.memory_type(requirements.memory_type_bits, Place::Host).is_none() {
        println!("this memory type holds no linear images");
        return None;
    }
    let image = s.back_image(image, Place::Host);
    let color = vk::ImageSubresource::default().aspect_mask(vk::ImageAspectFlags::COLOR);
    let layout = unsafe { s.get_image_subresource_layout(image.handle, color) };
    let bytes = s.map(Buffer::over(image.memory, requirements.size));
    let side = u64::from(image.desc.side);
    Some((
        image,
        (0..side)
            .map(|row| bytes.slice(layout.offset + row * layout.row_pitch, side * 4))
            .collect(),
    ))
}

fn linear_image_readback(s: &Scene) {
    let Some((image, rows)) = linear_image(s, vk::ImageLayout::UNDEFINED) else { return };
    let mut state = Use::NOTHING;
    for frame in 1..=3 {
        let expected = pattern(frame, PIXELS);
        let source = s.buffer_with("source", &expected);
        s.run(|cmd| {
            cmd.transition(image, state, Use::COPY_DST);
            cmd.upload(source, image);
            cmd.transition(image, Use::COPY_DST, Use::HOST_READ);
        });
        state = Use::HOST_READ;
        assert!(rows.iter().flat_map(|&row| s.read(row)).eq(expected.iter().copied()));
        s.show(source, &expected);
    }
}

fn preinitialized_image(s: &Scene) {
    let Some((image, rows)) = linear_image(s, vk::ImageLayout::PREINITIALIZED) else { return };
    let expected = pattern(1, PIXELS);
    for (&row, words) in rows.iter().zip(expected.chunks(rows.len())) {
        s.write(row, words);
    }
    let copy = s.buffer("copy", IMAGE_BYTES);
    s.run(|cmd| {
        cmd.transition(
            image,
            Use::NOTHING.in_layout(vk::ImageLayout::PREINITIALIZED),
            Use::COPY_SRC,
        );
        cmd.download(image, copy);
    });
    s.show(copy, &expected);
}

/// The program uses its own pointer to the memory, as well as the one that mapping returns.
fn imported_host_memory(s: &Scene) {
    let Some((unmapped, pointer)) = s.imported_buffer() else {
        return println!("this memory type takes no imports");
    };
    let mapped = s.map(unmapped);
    let (original, count) = (Buffer { mapped: pointer, ..mapped }, mapped.word_count());
    for (frame, (writer, reader)) in (1..).zip([(mapped, original), (original, mapped)]) {
        let words = pattern(frame, count);
        s.write(writer, &words);
        s.expect(reader, &words);
    }
    fill_for_host(s, mapped, 3);
    s.expect(original, &vec![3; count]);
}

fn write_before_host_signal(s: &Scene) {
    let (input, output) = (s.buffer_with("late input", &[0; 1024]), s.buffer("output", PAGE));
    let gate = s.timeline("gate");
    let copy = s.record(|cmd| {
        cmd.barrier(Use::HOST_WRITE, Use::COPY_SRC);
        cmd.copy(input, output);
    });
    for frame in 1..=3 {
        let (words, fence) = (pattern(frame, 1024), s.fence("fence"));
        s.submit_batch(Batch::of(&[copy]).wait(gate, frame.into(), Use::ANYTHING).fence(fence));
        s.write(input, &words);
        s.signal_timeline(gate, frame.into());
        s.wait(fence);
        s.show(output, &words);
    }
}

fn remap_each_frame(s: &Scene) {
    const STEP: u64 = 16 << 20;
    let buffer = s.unmapped_buffer("large", 8 * STEP);
    let written = |frame: u32| pattern(frame, 2048);
    for frame in 0..8u32 {
        let window = |whole: Buffer, frame: u32| whole.slice(u64::from(frame) * STEP + 256, 8192);
        let mapped = s.map(buffer);
        if let Some(previous) = frame.checked_sub(1) {
            assert!(
                s.read(window(mapped, previous)) == written(previous),
                "an earlier write was lost"
            );
        }
        s.write(window(mapped, frame), &written(frame));
        s.unmap(mapped);
        s.show(window(buffer, frame), &written(frame));
    }
}

/// The windows start and end inside pages, and overlap.
fn partial_maps(s: &Scene) {
    let buffer = s.unmapped_buffer("windows", 8 * PAGE);
    fill_for_host(s, buffer, 7);
    let mut expected = vec![7; buffer.word_count()];
    for (frame, (offset, size)) in
        (1..).zip([(256, 512), (PAGE - 256, 2 * PAGE), (2 * PAGE, 256), (7 * PAGE + 768, 3328)])
    {
        let window = s.map(buffer.slice(offset, size));
        let part = &mut expected[offset as usize / 4..][..window.word_count()];
        assert!(s.read(window) == part, "window {frame} shows other bytes");
        part.copy_from_slice(&pattern(frame, window.word_count()));
        s.write(window, part);
        // Alternately while mapped and after unmapping.
        if frame % 2 == 0 {
            s.show(buffer, &expected);
        }
        s.unmap(window);
        s.show(buffer, &expected);
    }
}
