//! Programs that are large in one way each, to show costs that grow faster than the job.

use std::hint::black_box;

use ash::vk::{self, DescriptorType as Type, MemoryPropertyFlags as Memory};

use crate::support::{Batch, Binding, Buffer, Gpu, ImageDesc, Need, Pipeline, Use};
use crate::workloads::{Frames, Workload, noise};

pub const WIDE: &[Workload] = &[
    Workload::new("live", "1,000 of 100,000 buffers replaced and filled", live_objects),
    Workload {
        gpu: || Gpu::new(&[Need::DescriptorIndexing]),
        ..Workload::new("bindless", "1,000 updates and dispatches, 50,000 descriptors", bindless)
    },
    Workload::new("layers", "2,048 layers in mixed layouts, cleared", layers),
    Workload::new("submits", "2,000 tiny submits, 64 allocations mapped", submits),
    Workload::new("pipelines", "2,000 more pipelines made and used", pipelines),
    Workload::new("secondaries", "1,000 secondaries recorded and executed", secondaries),
    Workload::new("allocations", "100 allocations made, written and freed", allocations),
    Workload::new("repeats", "A hazard, 50,000 times", repeats),
    Workload::new("slots", "2,000 slots of a buffer filled, each before a read of it all", slots),
    Workload::new("stacks", "20,000 fills, each from a call stack of its own", stacks),
    Workload { gpu: cached, ..Workload::new("up-cached", "4 MiB up, cached memory", upload) },
    Workload { gpu: local, ..Workload::new("up-local", "4 MiB up, device-local memory", upload) },
    Workload::new("down", "4 MiB down, uncached memory", download),
    Workload { gpu: cached, ..Workload::new("down-cached", "4 MiB down, cached memory", download) },
    Workload {
        gpu: local,
        ..Workload::new("down-local", "4 MiB down, device-local memory", download)
    },
];

const WORD: &str = "layout(binding = 0) buffer Cell { uint word; }; void main() { word = 1; }";
const READER: &str = "
    layout(binding = 0) readonly buffer Table { uint words[]; };
    shared uint word;
    void main() { word = words[gl_GlobalInvocationID.x]; }";
const TABLE: &str = "
    layout(push_constant) uniform Constants { uint index; };
    layout(binding = 0) buffer Cell { uint word; } table[50000];
    void main() { table[index].word = 1; }";

pub fn warm() {
    [WORD, READER, TABLE]
        .into_iter()
        .for_each(|source| drop(crate::support::spirv("comp", source)));
}

fn mapping(flags: Memory) -> Gpu {
    let mut gpu = Gpu::new(&[]);
    gpu.host_type = gpu.memory_types_with(flags | Memory::HOST_VISIBLE).first().copied();
    gpu
}

fn cached() -> Gpu {
    mapping(Memory::HOST_CACHED)
}

fn local() -> Gpu {
    mapping(Memory::DEVICE_LOCAL)
}

/// The `index`th 256 bytes of a buffer.
fn cell(heap: Buffer, index: u32) -> Buffer {
    heap.slice(u64::from(index) * 256, 256)
}

fn live_objects(frames: &Frames) {
    let (gpu, count) = (&frames.gpu, frames.scaled(100_000));
    // The gaps keep neighbours apart, as alignment does in real heaps.
    let (heap, info) = (gpu.buffer("heap", u64::from(count) * 512), gpu.buffer_info(256));
    let create = |index: u32| {
        let handle = unsafe { gpu.create_buffer(&info, None) }.unwrap();
        gpu.bind(Buffer { handle, size: 256, ..heap }, heap.memory, u64::from(index) * 512)
    };
    gpu.destroy(heap.handle);
    let mut buffers: Vec<_> = (0..count).map(create).collect();
    frames.time_recording(|cmd, frame| {
        for step in 0..1_000 {
            let index = ((u64::from(frame) * 1_000 + step) * 7_919 % u64::from(count)) as u32;
            let buffer = &mut buffers[index as usize];
            unsafe { gpu.destroy_buffer(buffer.handle, None) };
            *buffer = create(index);
            cmd.fill(*buffer, frame);
        }
    });
    buffers.iter().for_each(|buffer| unsafe { gpu.destroy_buffer(buffer.handle, None) });
}

fn bindless(frames: &Frames) {
    let (gpu, count) = (&frames.gpu, frames.scaled(50_000));
    let mut bindings = Binding::layout(&[Type::STORAGE_BUFFER]);
    bindings[0].descriptor_count = count;
    let flags =
        vk::DescriptorBindingFlags::PARTIALLY_BOUND | vk::DescriptorBindingFlags::UPDATE_AFTER_BIND;
    let pipeline = gpu.compute_with_layout("table", TABLE, gpu.indexed_layout(&bindings, flags));
    let pool = gpu.descriptor_pool(count, vk::DescriptorPoolCreateFlags::UPDATE_AFTER_BIND);
    let (set, heap) =
        (gpu.allocate_set(pool, pipeline), gpu.buffer("heap", u64::from(count) * 256));
    let write = |index: u32| {
        let binding = Binding::storage(cell(heap, index));
        unsafe {
            gpu.update_descriptor_sets(&[binding.write(set, 0).dst_array_element(index)], &[])
        };
    };
    (0..count).for_each(write);
    frames.time_recording(|cmd, frame| {
        for step in 0..1_000 {
            write((frame + step * 7_919) % count);
            cmd.push(pipeline, &[step]);
            cmd.compute(pipeline, set, 1);
        }
    });
}

fn layers(frames: &Frames) {
    const LAYERS: u32 = 2_048;
    let (gpu, desc) = (&frames.gpu, ImageDesc { side: 4, ..ImageDesc::COLOR }.layers(LAYERS));
    let images: Vec<_> = (0..frames.scaled(1)).map(|_| gpu.image("array", desc)).collect();
    let layers: Vec<_> = images
        .iter()
        .flat_map(|image| (0..LAYERS).map(|it| image.layer(it * 1_237 % LAYERS)))
        .collect();
    let resting = || [Use::SAMPLED, Use::COPY_SRC, Use::COMPUTE_READ].into_iter().cycle();
    gpu.run(|cmd| {
        layers.iter().zip(resting()).for_each(|(it, to)| cmd.transition(*it, Use::NOTHING, to))
    });
    frames.time_recording(|cmd, _| {
        for (&layer, rest) in layers.iter().zip(resting()) {
            cmd.transition(layer, rest, Use::COPY_DST);
            cmd.clear(layer);
            cmd.transition(layer, Use::COPY_DST, rest);
        }
    });
}

fn submits(frames: &Frames) {
    let (gpu, count) = (&frames.gpu, frames.scaled(2_000));
    let inputs: Vec<_> = (0..64).map(|_| gpu.buffer_with("input", &[0; 16 << 10])).collect();
    let (heap, simultaneous) =
        (gpu.buffer("heap", 64 * 256), vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
    let copy = |(index, input): (u32, &Buffer)| {
        gpu.primary("copy").record_with(
            &vk::CommandBufferBeginInfo::default().flags(simultaneous),
            |cmd| {
                cmd.barrier(Use::COPY_DST, Use::COPY_DST);
                cmd.copy(cell(*input, 0), cell(heap, index));
            },
        )
    };
    let copies: Vec<_> = (0..).zip(&inputs).map(copy).collect();
    frames.time(&[], |frame| {
        inputs.iter().for_each(|input| gpu.write(*input, &[frame]));
        copies
            .iter()
            .cycle()
            .take(count as usize)
            .for_each(|it| gpu.legacy_submit(Batch::of(&[*it])));
    });
}

fn pipelines(frames: &Frames) {
    let gpu = &frames.gpu;
    let model = gpu.compute("model", WORD, &[Type::STORAGE_BUFFER]);
    let set = gpu.set(model, &[Binding::storage(gpu.buffer("cell", 256))]);
    let stage = gpu.shader_stage(vk::ShaderStageFlags::COMPUTE, WORD);
    let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(model.layout);
    let cache = unsafe { gpu.create_pipeline_cache(&Default::default(), None) }.unwrap();
    frames.time_recording(|cmd, _| {
        for _ in 0..frames.scaled(2_000) {
            let made = unsafe { gpu.create_compute_pipelines(cache, &[info], None) };
            let handle = gpu.own("variant", made.map(|all| all[0]).map_err(|it| it.1));
            cmd.barrier(Use::COMPUTE_WRITE, Use::COMPUTE_WRITE);
            cmd.compute(Pipeline { handle, ..model }, set, 1);
        }
    });
    unsafe { gpu.destroy_pipeline_cache(cache, None) };
}

fn secondaries(frames: &Frames) {
    let (gpu, count) = (&frames.gpu, frames.scaled(1_000));
    let (heap, pool) = (gpu.buffer("heap", u64::from(count) * 256), gpu.primary("owner"));
    let info = vk::CommandBufferAllocateInfo::default()
        .command_pool(pool.pool)
        .level(vk::CommandBufferLevel::SECONDARY)
        .command_buffer_count(count);
    let handles = unsafe { gpu.allocate_command_buffers(&info) }.unwrap();
    let inheritance = vk::CommandBufferInheritanceInfo::default();
    let begin = vk::CommandBufferBeginInfo::default().inheritance_info(&inheritance);
    frames.time_recording(|cmd, frame| {
        for (index, &handle) in (0..).zip(&handles) {
            let mut secondary = pool;
            secondary.handle = handle;
            cmd.execute(secondary.record_with(&begin, |it| it.fill(cell(heap, index), frame)));
        }
    });
}

fn allocations(frames: &Frames) {
    let (gpu, words) = (&frames.gpu, noise(1 << 10));
    frames.time(&[], |_| {
        let made: Vec<_> =
            (0..frames.scaled(100)).map(|_| gpu.buffer_with("staging", &words)).collect();
        gpu.legacy_submit(Batch::of(&[]));
        for buffer in made.into_iter().rev() {
            gpu.destroy(buffer.handle);
            gpu.destroy(buffer.memory);
        }
    });
}

/// Two fills of one range race, which harms no GPU.
fn repeats(frames: &Frames) {
    let target = frames.gpu.buffer("contested", 256);
    frames.time_recording(|cmd, _| {
        (0..frames.scaled(50_000)).for_each(|word| cmd.fill(target, word))
    });
}

fn slots(frames: &Frames) {
    let (gpu, count) = (&frames.gpu, frames.scaled(2_000));
    let (table, pipeline) = (
        gpu.buffer("table", u64::from(count) * 512),
        gpu.compute("reader", READER, &[Type::STORAGE_BUFFER]),
    );
    let set = gpu.set(pipeline, &[Binding::storage(table)]);
    frames.time_recording(|cmd, frame| {
        for slot in 0..count {
            cmd.fill(cell(table, 2 * slot), frame);
            cmd.buffer_barrier(table, Use::COPY_DST, Use::COMPUTE_READ);
            cmd.compute(pipeline, set, 1);
            cmd.buffer_barrier(table, Use::COMPUTE_READ, Use::COPY_DST);
        }
    });
}

/// Calls `work` under `depth` frames, whose return addresses spell `path`.
#[inline(never)]
fn descend(depth: u32, path: u32, work: &dyn Fn()) -> u32 {
    let deeper = || descend(depth - 1, path / 8, work);
    macro_rules! from_one_of {
        ($($site:literal)*) => {
            match path % 8 {
                $($site if depth > 0 => black_box(deeper() + $site),)*
                _ => {
                    work();
                    0
                }
            }
        };
    }
    from_one_of!(0 1 2 3 4 5 6 7)
}

fn stacks(frames: &Frames) {
    let count = frames.scaled(20_000);
    let heap = frames.gpu.buffer("heap", u64::from(count) * 256);
    frames.time_recording(|cmd, frame| {
        (0..count).for_each(|path| _ = descend(6, path, &|| cmd.fill(cell(heap, path), frame)))
    });
}

/// Unlike `stream`, it writes the same pages every frame.
fn upload(frames: &Frames) {
    let (gpu, size) = (&frames.gpu, u64::from(frames.scaled(4 << 20)));
    let (source, target) = (gpu.host_buffer("source", size), gpu.buffer("target", size));
    let words = noise(source.word_count() + 1);
    frames.time_recording(|cmd, frame| {
        gpu.write(source, &words[frame as usize % 2..][..source.word_count()]);
        cmd.copy(source, target);
    });
}

/// The wait and the host's read are timed too.
fn download(frames: &Frames) {
    let gpu = &frames.gpu;
    let results = gpu.host_buffer("results", frames.scaled(4 << 20).into());
    let (cmd, fence) = (gpu.primary("download"), gpu.fence("downloaded"));
    frames.time(&[], |frame| {
        cmd.record(|cmd| {
            cmd.fill(results, frame);
            cmd.barrier(Use::COPY_DST, Use::HOST_READ);
        });
        gpu.legacy_submit(Batch::of(&[cmd]).fence(fence));
        gpu.wait_and_reset(fence);
        assert_eq!(gpu.read(results).last(), Some(&frame));
    });
}
