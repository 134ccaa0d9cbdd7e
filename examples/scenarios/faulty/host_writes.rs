//! `host-write-in-flight` and `missing-flush`.
//!
//! A store to memory is no Vulkan call, so the guilty line is that of the submission that reads it.

use ash::vk::{self, MemoryPropertyFlags as Flags};

use crate::scene::Scene;
use crate::support::{Batch, Buffer, Cmd, Use, skip};

scenarios! { Pair:
    host_overwrites_copy_source,
    host_overwrites_vertices,
    host_overwrites_descriptor_range,
    host_overruns_ring,
    host_writes_after_signal,
    unflushed_write,
    flushed_too_little,
}

/// Submits work that reads a mapped buffer, and changes the buffer before or after waiting.
fn overwrite(s: &Scene, read: impl FnOnce(Cmd, Buffer)) {
    let buffer = s.buffer_with("victim", &[0; 1024]);
    let fence = s.submit(s.record(|cmd| read(cmd, buffer))); // guilty
    if !s.faulty {
        s.wait(fence);
    }
    s.write(buffer, &[1]);
    s.wait(fence);
}

fn host_overwrites_copy_source(s: &Scene) {
    overwrite(s, |cmd, buffer| cmd.copy(buffer, s.scratch()));
}

fn host_overwrites_vertices(s: &Scene) {
    overwrite(s, |cmd, buffer| {
        cmd.bind(s.vertex_pipeline());
        cmd.bind_vertices(buffer);
        s.render(cmd, || cmd.draw(3));
    });
}

fn host_overwrites_descriptor_range(s: &Scene) {
    overwrite(s, |cmd, buffer| s.copy_word(cmd, buffer, s.scratch()));
}

/// The twin writes while the work is pending too, into the same page, up to the last free byte.
fn host_overruns_ring(s: &Scene) {
    let ring = s.buffer_with("victim", &[0; 1024]);
    let fence = s.submit(s.record(|cmd| cmd.copy(ring.slice(256, 256), s.scratch()))); // guilty
    s.write(ring, &[1; 65][..s.pick(65, 64)]);
    s.wait(fence);
}

fn host_writes_after_signal(s: &Scene) {
    let (buffer, gate) = (s.buffer_with("victim", &[0; 64]), s.timeline("gate"));
    let copy = s.record(|cmd| {
        cmd.barrier(Use::HOST_WRITE, Use::COPY_SRC);
        cmd.copy(buffer, s.scratch());
    });
    s.submit_batch(Batch::of(&[copy]).wait(gate, 1, Use::ANYTHING)); // guilty
    s.write(buffer, &[1]);
    s.signal_timeline(gate, 1);
    if s.faulty {
        s.write(buffer, &[2]);
    }
    s.wait_queue_idle();
}

/// Writes two pages of non-coherent memory, flushes `flushed` bytes, and copies them all.
fn copy_after_flushing(s: &Scene, flushed: u64) {
    let coherent = s.memory_types_with(Flags::HOST_COHERENT);
    let index =
        s.memory_types_with(Flags::HOST_VISIBLE).into_iter().find(|it| !coherent.contains(it));
    let index = index.unwrap_or_else(|| skip("all host-visible memory is coherent"));
    let info = vk::MemoryAllocateInfo::default().allocation_size(8192).memory_type_index(index);
    let memory = s.own("victim memory", unsafe { s.allocate_memory(&info, None) });
    let buffer = s.map(s.bind(s.unbound_buffer("victim", 8192), memory, 0));
    unsafe { buffer.mapped.write_bytes(1, buffer.word_count()) };
    if flushed > 0 {
        let range = vk::MappedMemoryRange::default().memory(memory).size(flushed);
        unsafe { s.flush_mapped_memory_ranges(&[range]) }.unwrap();
    }
    s.run(|cmd| cmd.copy(buffer, s.scratch())); // guilty
}

fn unflushed_write(s: &Scene) {
    copy_after_flushing(s, s.pick(0, vk::WHOLE_SIZE));
}

fn flushed_too_little(s: &Scene) {
    copy_after_flushing(s, s.pick(4096, 8192));
}
