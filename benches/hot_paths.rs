//! The steps that every recorded call or submit takes, each on its own.

use ash::vk::{self, Handle};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use std::hint::black_box;
use vkwitness::capture::handles::{HandleTable, Key, Owner};
use vkwitness::capture::memory::{Memory, Sink, Tracker};
use vkwitness::capture::stack::{Registers, Unwinder};
use vkwitness::capture::{Kind, Stream, output};
use vkwitness::codec::encode::{Encoder, IdsAsHandles, Outputs};
use vkwitness::codec::{Id, view};
use vkwitness::format::annotation::Annotation;
use vkwitness::format::{Codec, write};
use vkwitness::schema::{Command, HandleType, command_by_name};
use vkwitness::settings::MemoryTracking;

fn encode(command: &'static Command, slots: &[u64], payload: &mut Vec<u8>) {
    payload.clear();
    let mut encoder = Encoder::new(payload, &IdsAsHandles);
    // SAFETY: callers pass valid arguments.
    unsafe { encoder.call(command, slots.as_ptr(), Outputs::Filled) };
}

fn codec(criterion: &mut Criterion) {
    let [draw, barrier] =
        ["vkCmdDraw", "vkCmdPipelineBarrier2"].map(|name| command_by_name(name).unwrap());
    let images = [vk::ImageMemoryBarrier2::default().image(vk::Image::from_raw(2))];
    let info = vk::DependencyInfo::default().image_memory_barriers(&images);
    let (slots, mut payload) = ([1, (&raw const info) as u64], Vec::new());
    criterion.bench_function("encode a draw", |it| {
        it.iter(|| encode(draw, black_box(&[1, 3, 1, 0, 0]), &mut payload))
    });
    criterion.bench_function("encode a barrier", |it| {
        it.iter(|| encode(barrier, black_box(&slots), &mut payload))
    });
    encode(barrier, &slots, &mut payload);
    criterion.bench_function("decode a barrier", |it| {
        it.iter(|| {
            let call: view::CmdPipelineBarrier2 = view::decode(black_box(&payload)).unwrap();
            call.dependency_info.unwrap().image_memory_barriers.map(|barrier| barrier.image).next()
        });
    });
}

fn handles(criterion: &mut Criterion) {
    const OBJECTS: u64 = 100_000;
    let (table, key) =
        (HandleTable::default(), |number: u64| Key::new(1, HandleType::BUFFER, number * 208));
    (1..=OBJECTS).for_each(|number| _ = table.create(key(number), Owner::Scope(1), 0));
    let mut random = fastrand::Rng::with_seed(1);
    criterion.bench_function("find one of 100,000 handles", |it| {
        it.iter(|| table.find(key(random.u64(1..=OBJECTS))))
    });
}

fn stacks(criterion: &mut Criterion) {
    let mut unwinder = Unwinder::for_this_thread();
    criterion
        .bench_function("walk a known stack", |it| it.iter(|| unwinder.walk(Registers::here(), 0)));
}

fn rings(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let (path, payload) = (folder.path().join("bench.gfxr"), [0; 24]);
    let header =
        write::call_header(command_by_name("vkCmdDraw").unwrap().wire_id, 1, payload.len());
    let mut group = criterion.benchmark_group("a capture of 100,000 draws");
    group.throughput(Throughput::Elements(100_000)).bench_function("ring and writer", |it| {
        it.iter(|| {
            let stream = Stream::start(&path, Codec::Zstd, || output::open_private(&path)).unwrap();
            let mut producer = stream.producer();
            (0..100_000).for_each(|_| producer.follow(Kind::Call, 1, header, &payload));
            stream.finish();
        });
    });
}

struct Discard;

impl Sink for Discard {
    fn fill(&mut self, _: Id, _: Option<usize>, _: usize, bytes: &[u8]) {
        black_box(bytes);
    }

    fn annotate(&mut self, _: Annotation) {}
}

fn mapped_memory(criterion: &mut Criterion) {
    const SIZE: usize = 64 << 20;
    let mut device = vec![0u8; SIZE];
    for method in [MemoryTracking::Auto, MemoryTracking::Compare] {
        let mut tracker = Tracker::new(method);
        let memory = Memory {
            device: 1,
            size: SIZE,
            cached: true,
            shared: false,
            host_pointer: None,
            cache: None,
        };
        tracker.allocate(Id(1), memory);
        let host = tracker
            .map_shadow(Id(1), 0..SIZE as u64, || Some(device.as_mut_ptr() as usize))
            .unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        criterion.bench_function(&format!("100 writes to 64 MiB and a scan, {method:?}"), |it| {
            it.iter(|| {
                for _ in 0..100 {
                    // SAFETY: within the mapping.
                    unsafe { (host as *mut u8).add(random.usize(..SIZE)).write(random.u8(..)) };
                }
                tracker.scan(1, &mut Discard);
            });
        });
    }
}

criterion_group!(benches, codec, handles, stacks, rings, mapped_memory);
criterion_main!(benches);
