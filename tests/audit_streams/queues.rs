//! Several queues and families, parked work, host writes and non-coherent memory.

use crate::masked;
use crate::stream::{DEVICE, Memory, QUEUES, Slot, Stream, at, call, image_info, with_submit_info};
use crate::work::{self, COPIED, Side, WRITTEN, handover, pick, transition, twins};
use ash::vk::{self, Handle};
use vkwitness::format::annotation::Annotation;

twins! {
    halves_of_a_transfer_agree: "queue-ownership",
    image_comes_back_from_outside: "layout-mismatch",
    fence_of_an_empty_submit: "destroy-in-flight",
    wait_for_any_fence: "destroy-in-flight",
    imported_fence_proves_nothing: "destroy-in-flight",
    exported_fence_is_watched_outside: "destroy-in-flight",
    failed_submit_is_not_in_flight: "destroy-in-flight",
    event_holds_work_back: "host-write-in-flight",
    destroyed_twice: "use-after-destroy",
}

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

fn halves_of_a_transfer_agree(s: &mut Stream, is_faulty: bool) {
    let (memory, timeline) = (s.memory(Memory::Device, 64), s.timeline());
    let image = s.image_in(memory, &image_info().sharing_mode(vk::SharingMode::EXCLUSIVE));
    let transfer = |from, to| transition(image, from, to).dst_queue_family_index(1);
    let release = s.record(0, |s, commands| {
        s.transition(commands, image, work::NOTHING, WRITTEN);
        s.clear(commands, image);
        s.image_barrier(commands, transfer(WRITTEN, pick(is_faulty, WRITTEN, COPIED).elsewhere()));
    });
    let acquire =
        s.record(1, |s, commands| s.image_barrier(commands, transfer(WRITTEN.elsewhere(), COPIED)));
    s.submit(0, &[release], &[], &[at(timeline, 1)]);
    s.submit(1, &[acquire], &[at(timeline, 1)], &[]);
}

/// Whoever has it meanwhile may fill it and change its layout.
fn image_comes_back_from_outside(s: &mut Stream, is_faulty: bool) {
    let image = s.image(1);
    let outside = pick(is_faulty, 0, vk::QUEUE_FAMILY_EXTERNAL);
    s.run(0, |s, commands| {
        s.transition(commands, image, work::NOTHING, WRITTEN);
        s.image_barrier(
            commands,
            transition(image, WRITTEN, WRITTEN).dst_queue_family_index(outside),
        );
    });
    s.run(0, |s, commands| {
        let left = Side(WRITTEN.0, WRITTEN.1, vk::ImageLayout::GENERAL);
        s.image_barrier(commands, transition(image, left, COPIED).src_queue_family_index(outside));
        if !is_faulty {
            s.download(commands, image);
        }
    });
}

/// Submits a read of a new buffer with a fence, and returns the buffer.
fn read_with_fence(s: &mut Stream, fence: u64, result: vk::Result) -> u64 {
    let buffer = s.mapped_buffer(16).0;
    let read = s.record(0, |s, commands| s.read(commands, buffer));
    with_submit_info(&[read], &[], &[], |info| {
        s.call("vkQueueSubmit2", &[QUEUES[0], 1, info.slot(), fence], result.as_raw() as u64);
    });
    buffer
}

fn fence_of_an_empty_submit(s: &mut Stream, is_faulty: bool) {
    let (buffer, fence) = (read_with_fence(s, 0, vk::Result::SUCCESS), s.fence());
    call!(s, vkQueueSubmit(QUEUES[usize::from(is_faulty)], 0, 0, fence));
    call!(s, vkWaitForFences(DEVICE, 1, &fence, 1, 0));
    call!(s, vkDestroyBuffer(DEVICE, buffer, 0));
}

/// Either fence shows the earlier of two submits to one queue complete.
fn wait_for_any_fence(s: &mut Stream, is_faulty: bool) {
    let fences = [(); 2].map(|()| s.fence());
    let buffers = fences.map(|fence| read_with_fence(s, fence, vk::Result::SUCCESS));
    call!(s, vkWaitForFences(DEVICE, 2, &fences, 0, 0));
    call!(s, vkDestroyBuffer(DEVICE, buffers[usize::from(is_faulty)], 0));
}

fn imported_fence_proves_nothing(s: &mut Stream, is_faulty: bool) {
    let fence = s.fence();
    let buffer = read_with_fence(s, fence, vk::Result::SUCCESS);
    let replaced = pick(is_faulty, fence, s.fence());
    call!(
        s,
        vkImportFenceFdKHR(
            DEVICE,
            &vk::ImportFenceFdInfoKHR::default().fence(Handle::from_raw(replaced))
        )
    );
    call!(s, vkGetFenceStatus(DEVICE, fence));
    call!(s, vkDestroyBuffer(DEVICE, buffer, 0));
}

fn exported_fence_is_watched_outside(s: &mut Stream, is_faulty: bool) {
    let types = pick(is_faulty, Default::default(), vk::ExternalFenceHandleTypeFlags::SYNC_FD);
    let mut export = vk::ExportFenceCreateInfo::default().handle_types(types);
    let fence = s.create("vkCreateFence", &vk::FenceCreateInfo::default().push_next(&mut export));
    let buffer = read_with_fence(s, fence, vk::Result::SUCCESS);
    call!(s, vkDestroyBuffer(DEVICE, buffer, 0));
    assert_eq!(s.unchecked("external fence"), u64::from(!is_faulty));
}

fn failed_submit_is_not_in_flight(s: &mut Stream, is_faulty: bool) {
    let result = pick(is_faulty, vk::Result::SUCCESS, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
    let buffer = read_with_fence(s, 0, result);
    call!(s, vkDestroyBuffer(DEVICE, buffer, 0));
}

fn event_holds_work_back(s: &mut Stream, is_faulty: bool) {
    let ((buffer, memory), event) = (s.mapped_buffer(16), s.event());
    let host = (vk::PipelineStageFlags2::HOST, vk::AccessFlags2::HOST_WRITE);
    let barriers = [masked!(MemoryBarrier2, host, COPIED)];
    s.run(0, |s, commands| {
        call!(
            s,
            vkCmdWaitEvents2(
                commands,
                1,
                &event,
                &vk::DependencyInfo::default().memory_barriers(&barriers)
            )
        );
        s.read(commands, buffer);
    });
    if is_faulty {
        call!(s, vkSetEvent(DEVICE, event));
    }
    s.auditor.annotate(&mut s.context, &Annotation::HostWrite { memory, offset: 0, size: 4 });
}

fn destroyed_twice(s: &mut Stream, is_faulty: bool) {
    let buffer = s.buffer(16);
    for buffer in [buffer, pick(is_faulty, buffer, 0)] {
        call!(s, vkDestroyBuffer(DEVICE, buffer, 0));
    }
}

#[test]
fn a_finding_at_a_submit_has_the_labels_of_its_queue() {
    let mut s = Stream::default();
    for name in [c"frame", c"ended"] {
        call!(
            s,
            vkQueueBeginDebugUtilsLabelEXT(
                QUEUES[0],
                &vk::DebugUtilsLabelEXT::default().label_name(name)
            )
        );
    }
    call!(s, vkQueueEndDebugUtilsLabelEXT(QUEUES[0]));
    let unwritten = s.buffer(16);
    s.run(0, |s, commands| {
        call!(
            s,
            vkCmdBeginDebugUtilsLabelEXT(
                commands,
                &vk::DebugUtilsLabelEXT::default().label_name(c"copy")
            )
        );
        s.read(commands, unwritten);
    });
    assert_eq!(s.findings()[0].labels, ["frame", "copy"]);
}
