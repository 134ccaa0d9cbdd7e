//! The auditor alone, on calls that are encoded already. Times are for a whole frame, submit included;
//! the throughput counts its draws, clears or objects.

#[path = "../tests/audit_streams/stream.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod stream;

use ash::vk::{self, Handle};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use stream::{DEVICE, Memory, Shader, Stream, at, call, play};

const DRAWS: u64 = 5000;
const OBJECTS: u64 = 1000;

/// Times the calls that `frame` makes, again and again.
fn measure(
    c: &mut Criterion,
    name: &str,
    count: u64,
    s: &mut Stream,
    frame: impl FnOnce(&mut Stream),
) {
    s.tape = Some(Vec::new());
    frame(s);
    let tape = s.tape.take().unwrap_or_default();
    c.benchmark_group("audit").throughput(Throughput::Elements(count)).bench_function(name, |b| {
        b.iter(|| {
            for (command, payload) in &tape {
                s.calls += 1;
                play(&s.auditor, &mut s.context, command, payload, s.calls);
            }
            s.context.effects.started.clear();
            s.context.effects.finished.clear();
        });
    });
    assert!(s.findings().is_empty(), "{:?}", s.findings());
}

fn run(s: &mut Stream, commands: u64) {
    s.submit(0, &[commands], &[], &[]);
    call!(s, vkDeviceWaitIdle(DEVICE));
}

fn draws(c: &mut Criterion) {
    let s = &mut Stream::default();
    let (buffer, layout) =
        (s.mapped_buffer(DRAWS * 256).0, s.set_layout(vk::DescriptorType::STORAGE_BUFFER, 1));
    let sets = Vec::from_iter((0..DRAWS).map(|_| s.set(layout)));
    let (stages, pipeline) = ([s.stage(vk::ShaderStageFlags::VERTEX, Shader::Reads)], s.id());
    call!(
        s,
        vkCreateGraphicsPipelines(
            DEVICE,
            0,
            1,
            &vk::GraphicsPipelineCreateInfo::default().stages(&stages),
            0,
            &pipeline
        )
    );
    measure(c, "descriptor writes", DRAWS, s, |s| {
        sets.iter().zip(0..).for_each(|(set, n)| s.describe(*set, 0, buffer, n * 256, 64))
    });
    let commands = s.command_buffer(0);
    for (name, distinct) in [("draws of 4 calls", 1), ("draws with a new set", sets.len())] {
        measure(c, name, DRAWS, s, |s| {
            s.rerecord(commands, |s, commands| {
                call!(s, vkCmdBeginRendering(commands, &vk::RenderingInfo::default()));
                for set in sets[..distinct].iter().cycle().take(sets.len()) {
                    if distinct == 1 || *set == sets[0] {
                        call!(s, vkCmdBindPipeline(commands, 0, pipeline));
                        call!(s, vkCmdBindVertexBuffers(commands, 0, 1, &buffer, &0u64));
                    }
                    call!(s, vkCmdBindDescriptorSets(commands, 0, 0, 0, 1, set, 0, 0));
                    call!(s, vkCmdDraw(commands, 3, 1, 0, 0));
                }
                call!(s, vkCmdEndRendering(commands));
            });
            run(s, commands);
        });
    }
}

fn clears(c: &mut Criterion) {
    use vk::{AccessFlags as Access, ImageLayout as Layout};
    let s = &mut Stream::default();
    let (image, commands, timeline) = (s.image(1), s.command_buffer(0), s.timeline());
    let whole = vk::ImageSubresourceRange::default()
        .aspect_mask(vk::ImageAspectFlags::COLOR)
        .level_count(1)
        .layer_count(1);
    let transition = |s: &mut Stream, commands: u64, old, new| {
        let stage = vk::PipelineStageFlags::TRANSFER.as_raw() as u64;
        let barrier = vk::ImageMemoryBarrier::default()
            .image(Handle::from_raw(image))
            .subresource_range(whole);
        let barrier =
            barrier.old_layout(old).new_layout(new).src_access_mask(Access::TRANSFER_WRITE);
        call!(s, vkCmdPipelineBarrier(commands, stage, stage, 0, 0, 0, 0, 0, 1, &barrier));
    };
    s.rerecord(commands, |s, commands| transition(s, commands, Layout::UNDEFINED, Layout::GENERAL));
    run(s, commands);
    measure(c, "clears between two barriers", OBJECTS, s, |s| {
        s.rerecord(commands, |s, commands| {
            for _ in 0..OBJECTS {
                transition(s, commands, Layout::GENERAL, Layout::TRANSFER_DST_OPTIMAL);
                call!(
                    s,
                    vkCmdClearColorImage(
                        commands,
                        image,
                        Layout::TRANSFER_DST_OPTIMAL.as_raw() as u64,
                        &[0u32; 4],
                        1,
                        &whole
                    )
                );
                transition(s, commands, Layout::TRANSFER_DST_OPTIMAL, Layout::GENERAL);
            }
        });
        run(s, commands);
    });
    measure(c, "resubmit of those clears", 1, s, |s| run(s, commands));
    measure(c, "resubmit that nobody waits for", 1, s, |s| {
        s.submit(0, &[commands], &[], &[at(timeline, 1)])
    });
}

fn objects(c: &mut Criterion) {
    let s = &mut Stream::default();
    let memory = s.memory(Memory::Device, OBJECTS * 256);
    measure(c, "buffers and views made and destroyed", OBJECTS, s, |s| {
        for number in 0..OBJECTS {
            let buffer = s.buffer_in(memory, number * 256, 256, vk::SharingMode::EXCLUSIVE);
            let view = s.create(
                "vkCreateBufferView",
                &vk::BufferViewCreateInfo::default().buffer(Handle::from_raw(buffer)),
            );
            call!(s, vkDestroyBufferView(DEVICE, view, 0));
            call!(s, vkDestroyBuffer(DEVICE, buffer, 0));
        }
    });
}

criterion_group!(benches, draws, clears, objects);
criterion_main!(benches);
