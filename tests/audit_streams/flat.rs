//! Memory stays flat however long a program runs, and recording allocates nothing once it has warmed up.

use crate::stream::{DEVICE, Memory, Shader, Stream, at, call, play};
use ash::vk;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use vkwitness::schema::Timing;

thread_local! {
    /// This thread's live bytes, and its count of allocations.
    static HEAP: Cell<(isize, u64)> = const { Cell::new((0, 0)) };
}

struct Counting;

// SAFETY: it hands everything to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.set((HEAP.get().0 + layout.size() as isize, HEAP.get().1 + 1));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.set((HEAP.get().0 - layout.size() as isize, HEAP.get().1));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs `frame` until every bounded store is full, and as often again.
fn assert_flat(s: &mut Stream, mut frame: impl FnMut(&mut Stream, u64)) {
    let rounds = if cfg!(debug_assertions) { 20_000 } else { 500_000 };
    let [first, second] = [0, rounds].map(|start| {
        for number in start + 1..=start + rounds {
            frame(s, number);
            s.context.effects = Default::default();
        }
        HEAP.get().0
    });
    assert!(second - first < 64 << 10, "grew by {} bytes", second - first);
    assert!(s.findings().is_empty(), "{:?}", s.findings());
}

fn fill_and_order(s: &mut Stream, commands: u64, buffer: u64, offset: u64) {
    call!(s, vkCmdFillBuffer(commands, buffer, offset, 4, 0));
    let stage = vk::PipelineStageFlags::TRANSFER.as_raw() as u64;
    let barrier = vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::TRANSFER_WRITE);
    call!(s, vkCmdPipelineBarrier(commands, stage, stage, 0, 1, &barrier, 0, 0, 0, 0));
}

#[test]
fn an_endless_timeline_that_nobody_waits_for() {
    let mut s = Stream::default();
    let (buffer, timeline) = (s.mapped_buffer(64).0, s.timeline());
    let commands = s.record(0, |s, commands| fill_and_order(s, commands, buffer, 0));
    assert_flat(&mut s, |s, number| {
        s.submit(0, &[commands], &[at(timeline, number - 1)], &[at(timeline, number)])
    });
}

#[test]
fn frames_that_write_ever_new_ranges() {
    let mut s = Stream::default();
    let (buffer, timeline, commands) =
        (s.mapped_buffer(1 << 30).0, s.timeline(), s.command_buffer(0));
    assert_flat(&mut s, |s, number| {
        s.rerecord(commands, |s, commands| fill_and_order(s, commands, buffer, number * 8));
        s.submit(0, &[commands], &[], &[at(timeline, number)]);
        s.wait(timeline, number);
    });
}

#[test]
fn a_huge_descriptor_array() {
    const ENTRIES: u32 = 500_000;
    let mut s = Stream::default();
    let (memory, layout) =
        (s.memory(Memory::Device, 64), s.set_layout(vk::DescriptorType::STORAGE_BUFFER, ENTRIES));
    let buffer = s.buffer_in(memory, 0, 64, vk::SharingMode::EXCLUSIVE);
    let (set, pipeline, commands) =
        (s.set(layout), s.compute(Shader::WritesArray), s.command_buffer(0));
    (0..ENTRIES).for_each(|element| s.describe(set, element, buffer, 0, 64));
    assert_flat(&mut s, |s, number| {
        s.describe(set, number as u32 % ENTRIES, buffer, 0, 32);
        s.rerecord(commands, |s, commands| s.dispatch(commands, pipeline, set));
        s.submit(0, &[commands], &[], &[]);
        call!(s, vkDeviceWaitIdle(DEVICE));
    });
}

#[test]
fn recording_again_allocates_nothing() {
    let mut s = Stream::default();
    let (buffer, layout) =
        (s.mapped_buffer(1024).0, s.set_layout(vk::DescriptorType::STORAGE_BUFFER, 1));
    let (set, pipeline, commands) = (s.set(layout), s.compute(Shader::Reads), s.command_buffer(0));
    s.describe(set, 0, buffer, 1000, 4);
    s.tape = Some(Vec::new());
    s.rerecord(commands, |s, commands| {
        for offset in (0..800).step_by(8) {
            fill_and_order(s, commands, buffer, offset);
            s.dispatch(commands, pipeline, set);
        }
    });
    s.submit(0, &[commands], &[], &[]);
    call!(s, vkDeviceWaitIdle(DEVICE));
    for (command, payload) in s.tape.take().unwrap() {
        let before = HEAP.get().1;
        play(&s.auditor, &mut s.context, command, &payload, 0);
        assert!(
            command.timing != Timing::Recorded || HEAP.get().1 == before,
            "{} allocates",
            command.name
        );
    }
}
