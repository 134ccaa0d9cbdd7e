//! What the layer is told about host-visible memory, with the rules on and off.

use crate::stream::{DEVICE, Memory, QUEUES, Shader, Stream, at, call};
use ash::vk;
use std::ops::Range;
use vkwitness::audit::DeviceUse::{self, MayWrite, Overwrites, Reads};
use vkwitness::audit::Options;

fn both_ways(test: impl Fn(&mut Stream)) {
    for rules in [true, false] {
        test(&mut Stream::new(Options { rules, memory_effects: true }));
    }
}

fn started(s: &mut Stream) -> Vec<(u64, Range<u64>, DeviceUse)> {
    s.context.effects.started.drain(..).map(|it| (it.memory.0, it.bytes, it.kind)).collect()
}

fn dispatch(s: &mut Stream, shader: Shader, set: u64) {
    let pipeline = s.compute(shader);
    let commands = s.record(0, |s, commands| s.dispatch(commands, pipeline, set));
    s.submit(0, &[commands], &[], &[]);
}

#[test]
fn writes_start_at_the_submit_and_reads_at_the_release() {
    both_ways(|s| {
        let (memory, timeline) = (s.memory(Memory::Host, 512), s.timeline());
        let buffer = s.buffer_in(memory, 256, 256, vk::SharingMode::EXCLUSIVE);
        let copy = s.record(0, |s, commands| s.copy(commands, (buffer, 0), (buffer, 64), 16));
        s.submit(0, &[copy], &[at(timeline, 1)], &[at(timeline, 2)]);
        let work = s.context.effects.started[0].work;
        assert_eq!(started(s), [(memory, 320..336, Overwrites)]);
        s.signal(timeline, 1);
        assert_eq!(started(s), [(memory, 256..272, Reads)]);
        assert_eq!(s.context.effects.finished, []);
        s.wait(timeline, 2);
        assert_eq!((started(s), &s.context.effects.finished[..]), (vec![], &[work][..]));
    });
}

#[test]
fn writes_start_again_after_a_signal_of_some_stages() {
    both_ways(|s| {
        let ((buffer, memory), timeline) = (s.mapped_buffer(64), s.timeline());
        let fill = s.record(0, |s, commands| call!(s, vkCmdFillBuffer(commands, buffer, 0, 64, 0)));
        s.submit(
            0,
            &[fill],
            &[],
            &[at(timeline, 1).stage_mask(vk::PipelineStageFlags2::COMPUTE_SHADER)],
        );
        started(s);
        s.wait(timeline, 1);
        let again = s.context.effects.started[0].work;
        assert_eq!(
            (started(s), s.context.effects.finished.drain(..).count()),
            (vec![(memory, 0..64, MayWrite)], 1)
        );
        call!(s, vkQueueWaitIdle(QUEUES[0]));
        assert_eq!((started(s), &s.context.effects.finished[..]), (vec![], &[again][..]));
    });
}

#[test]
fn a_descriptor_counts_as_its_shader_uses_it() {
    both_ways(|s| {
        let ((buffer, memory), layout) =
            (s.mapped_buffer(256), s.set_layout(vk::DescriptorType::STORAGE_BUFFER, 1));
        let set = s.set(layout);
        s.describe(set, 0, buffer, 64, vk::WHOLE_SIZE);
        for (shader, bytes, kind) in [
            (Shader::Reads, 64..68, Reads),
            (Shader::Writes, 64..68, MayWrite),
            (Shader::Unknown, 64..256, MayWrite),
        ] {
            dispatch(s, shader, set);
            assert_eq!(started(s), [(memory, bytes, kind)]);
        }
    });
}

#[test]
fn every_living_element_of_a_written_array_is_listed() {
    both_ways(|s| {
        let layout = s.set_layout(vk::DescriptorType::STORAGE_BUFFER, 1000);
        let (set, [near, far, stale]) = (s.set(layout), [(); 3].map(|()| s.mapped_buffer(64)));
        for (element, (buffer, _)) in [(1, near), (900, far), (901, stale)] {
            s.describe(set, element, buffer, 0, 32);
        }
        call!(s, vkDestroyBuffer(DEVICE, stale.0, 0));
        dispatch(s, Shader::WritesArray, set);
        assert_eq!(started(s), [(near.1, 0..32, MayWrite), (far.1, 0..32, MayWrite)]);
        assert!(s.findings().is_empty());
    });
}

#[test]
fn an_unknown_shader_may_write_any_buffer_whose_address_was_taken() {
    both_ways(|s| {
        let [(buffer, memory), _] = [(); 2].map(|()| s.mapped_buffer(64));
        s.address(buffer);
        dispatch(s, Shader::Unknown, 0);
        assert_eq!(started(s), [(memory, 0..64, MayWrite)]);
    });
}

#[test]
fn a_large_array_lists_each_mapped_buffer_while_any_entry_has_it() {
    both_ways(|s| {
        let ((first, memory), (second, other)) = (s.mapped_buffer(4096), s.mapped_buffer(64));
        let layout = s.set_layout(vk::DescriptorType::STORAGE_BUFFER, 10_000);
        let set = s.set(layout);
        for (element, offset) in [(200, 0), (201, 64), (9_000, 1024)] {
            s.describe(set, element, first, offset, 64);
        }
        dispatch(s, Shader::WritesArray, set);
        assert_eq!(started(s), [(memory, 0..128, MayWrite), (memory, 1024..1088, MayWrite)]);
        call!(s, vkDeviceWaitIdle(DEVICE));
        [200, 9_000].into_iter().for_each(|element| s.describe(set, element, second, 0, 64));
        dispatch(s, Shader::WritesArray, set);
        assert_eq!(started(s), [(memory, 0..128, MayWrite), (other, 0..64, MayWrite)]);
        call!(s, vkDeviceWaitIdle(DEVICE));
        s.describe(set, 201, second, 0, 64);
        dispatch(s, Shader::WritesArray, set);
        assert_eq!(started(s), [(other, 0..64, MayWrite)]);
    });
}
