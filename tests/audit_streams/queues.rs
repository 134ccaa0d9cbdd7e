//! Several queues and families, parked work, host writes and non-coherent memory.

use crate::stream::{DEVICE, Memory, QUEUES, Stream, at, call};
use crate::work::{self, handover};
use ash::vk::{self, Handle};
use vkwitness::format::annotation::Annotation;

const NOTHING: [&str; 0] = [];

/// Fills an exclusive buffer on family 0 and copies it on family 1.
fn hand_over(releases: bool, acquires: bool) -> Vec<String> {
    let mut s = Stream::default();
    let (buffer, timeline) = (s.buffer(64), s.timeline());
    let transfer = |s: &mut Stream, commands: u64, is_wanted: bool| {
        if is_wanted {
            s.buffer_barrier(
                commands,
                handover(buffer, work::NOTHING, work::NOTHING).dst_queue_family_index(1),
            );
        }
    };
    let fill = s.record(0, |s, commands| {
        s.fill(commands, buffer);
        transfer(s, commands, releases);
    });
    let copy = s.record(1, |s, commands| {
        transfer(s, commands, acquires);
        s.read(commands, buffer);
    });
    s.submit(0, &[fill], &[], &[at(timeline, 1)]);
    s.submit(1, &[copy], &[at(timeline, 1)], &[]);
    s.rules()
}

#[test]
fn a_transfer_needs_both_halves() {
    assert_eq!(hand_over(true, true), NOTHING);
    for (releases, acquires) in [(true, false), (false, true), (false, false)] {
        assert_eq!(hand_over(releases, acquires), ["queue-ownership"]);
    }
}

/// A stream with a mapped buffer, its memory, a timeline, and commands that copy its bytes 16 to 31.
fn reader(family: usize) -> (Stream, [u64; 4]) {
    let mut s = Stream::default();
    let ((buffer, memory), target, timeline) =
        (s.mapped_buffer(64), s.mapped_buffer(64).0, s.timeline());
    let copy = s.record(family, |s, commands| s.copy(commands, (buffer, 16), (target, 0), 16));
    (s, [buffer, memory, timeline, copy])
}

#[test]
fn a_wait_may_be_submitted_before_its_signal() {
    for (awaited, expected) in [(2, &[][..]), (1, &["read-after-write"])] {
        let (mut s, [buffer, _, timeline, copy]) = reader(1);
        s.submit(1, &[copy], &[at(timeline, 2)], &[]);
        let fill = s.record(0, |s, commands| call!(s, vkCmdFillBuffer(commands, buffer, 0, 64, 0)));
        s.submit(0, &[fill], &[], &[at(timeline, 2)][..awaited - 1]);
        s.signal(timeline, 2);
        assert_eq!(s.rules(), expected);
    }
}

#[test]
fn completion_on_one_queue_covers_what_it_waited_for() {
    for (waits, expected) in [(1, &[][..]), (0, &["destroy-in-flight"])] {
        let (mut s, [buffer, _, timeline, copy]) = reader(0);
        s.submit(0, &[copy], &[], &[at(timeline, 1)]);
        s.submit(1, &[], &[at(timeline, 1)][..waits], &[]);
        call!(s, vkQueueWaitIdle(QUEUES[1]));
        call!(s, vkDestroyBuffer(DEVICE, buffer, 0));
        assert_eq!(s.rules(), expected);
    }
}

#[test]
fn after_a_lost_device_everything_may_be_destroyed() {
    let (mut s, [buffer, .., copy]) = reader(0);
    s.submit(0, &[copy], &[], &[]);
    s.call("vkDeviceWaitIdle", &[DEVICE], vk::Result::ERROR_DEVICE_LOST.as_raw() as u64);
    call!(s, vkDestroyBuffer(DEVICE, buffer, 0));
    assert_eq!(s.rules(), NOTHING);
}

#[test]
fn the_host_may_write_until_it_releases_the_work() {
    let (mut s, [_, memory, timeline, copy]) = reader(0);
    let write = |s: &mut Stream, offset| {
        s.auditor.annotate(&mut s.context, &Annotation::HostWrite { memory, offset, size: 4 })
    };
    s.submit(0, &[copy], &[at(timeline, 1)], &[]);
    write(&mut s, 16);
    s.signal(timeline, 1);
    write(&mut s, 32);
    assert_eq!(s.rules(), NOTHING);
    write(&mut s, 28);
    assert_eq!(s.rules(), ["host-write-in-flight"]);
}

#[test]
fn only_unflushed_bytes_that_are_read_are_reported() {
    for (offset, flushed, expected) in
        [(16, 0, &["missing-flush"][..]), (16, 64, &[]), (32, 0, &[])]
    {
        let (mut s, [_, memory, _, copy]) = reader(0);
        s.auditor.annotate(&mut s.context, &Annotation::Unflushed { memory, offset, size: 4 });
        let range = vk::MappedMemoryRange::default().memory(Handle::from_raw(memory)).size(flushed);
        call!(s, vkFlushMappedMemoryRanges(DEVICE, 1, &range));
        s.submit(0, &[copy], &[], &[]);
        assert_eq!(s.rules(), expected);
    }
}

#[test]
fn what_a_snapshot_creates_has_an_unknown_past() {
    for (is_in_snapshot, expected) in [(true, &[][..]), (false, &["uninitialized-read"])] {
        let mut s = Stream::default();
        s.auditor.set_snapshot(is_in_snapshot);
        let (memory, target) = (s.memory(Memory::Device, 64), s.mapped_buffer(64).0);
        let buffer = s.buffer_in(memory, 0, 64, vk::SharingMode::EXCLUSIVE);
        s.auditor.set_snapshot(false);
        let copy = s.record(0, |s, commands| s.copy(commands, (buffer, 0), (target, 0), 64));
        s.submit(0, &[copy], &[], &[]);
        assert_eq!(s.rules(), expected);
    }
}
