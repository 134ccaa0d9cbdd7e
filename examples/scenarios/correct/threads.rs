//! Many instances, devices and threads.

use std::thread;

use crate::scene::{Scene, pattern};
use crate::support::{Batch, Gpu, Use};

scenarios! { Correct:
    many_instances,
    many_devices,
    many_threads,
    command_buffer_changes_threads,
    wait_on_another_thread,
}

/// Sends words to the GPU and back, and destroys what that took.
fn round_trip(gpu: &Gpu, seed: u32) {
    let words = pattern(seed, 1024);
    let (input, output) = (gpu.buffer_with("input", &words), gpu.host_buffer("output", 4096));
    let cmd = gpu.record(|cmd| {
        cmd.copy(input, output);
        cmd.barrier(Use::COPY_DST, Use::HOST_READ);
    });
    gpu.wait(gpu.submit(cmd));
    assert!(gpu.read(output) == words, "round trip {seed} changed the words");
    gpu.destroy(cmd.pool);
    for buffer in [input, output] {
        gpu.destroy(buffer.handle);
        gpu.destroy(buffer.memory);
    }
}

fn in_parallel(threads: u32, work: impl Fn(u32) + Sync) {
    thread::scope(|scope| {
        for index in 0..threads {
            let work = &work;
            scope.spawn(move || work(index));
        }
    });
}

/// Six besides the scene's own: three in turn, then three at once.
fn many_instances(s: &Scene) {
    (0..3).for_each(|seed| round_trip(&Gpu::new(&[]), seed));
    let together = [(); 3].map(|()| Gpu::new(&[]));
    in_parallel(3, |index| round_trip(&together[index as usize], index));
    round_trip(s, 9);
}

fn many_devices(s: &Scene) {
    let instance = &s.instance;
    in_parallel(4, |index| {
        for turn in 0..2 {
            round_trip(&Gpu::on(instance.clone(), &[]), index * 2 + turn);
        }
    });
    let words = pattern(9, 1024);
    s.show(s.buffer_with("survivor", &words), &words);
}

fn many_threads(s: &Scene) {
    let gpu = s.gpu;
    let slots = gpu.host_buffer("one slot a thread", 16 * 256);
    for frame in 0..3 {
        in_parallel(16, |index| {
            (0..5).for_each(|turn| round_trip(gpu, index * 5 + turn));
            gpu.write(slots.slice(u64::from(index) * 256, 256), &[frame + index; 64]);
        });
        let expected: Vec<_> = (0..16).flat_map(|index| [frame + index; 64]).collect();
        s.expect(slots, &expected);
    }
}

/// Each command overwrites all but the first word of what the last one wrote, so any other order
/// gives other words.
fn command_buffer_changes_threads(s: &Scene) {
    const STEPS: u32 = 64;
    let buffer = s.buffer("staircase", u64::from(STEPS) * 4);
    let gpu = s.gpu;
    gpu.run(|cmd| {
        let turn = std::sync::Mutex::new(0);
        let changed = std::sync::Condvar::new();
        in_parallel(4, |index| {
            for step in (index..STEPS).step_by(4) {
                let mut turn =
                    changed.wait_while(turn.lock().unwrap(), |turn| *turn != step).unwrap();
                let offset = u64::from(step) * 4;
                cmd.fill(buffer.slice(offset, buffer.size - offset), step);
                cmd.barrier(Use::COPY_DST, Use::COPY_DST);
                *turn += 1;
                changed.notify_all();
            }
        });
    });
    s.show(buffer, &(0..STEPS).collect::<Vec<_>>());
}

/// The wait enters the driver before the call that satisfies it, yet must follow it in a replay.
fn wait_on_another_thread(s: &Scene) {
    let gpu = s.gpu;
    let (timeline, buffer) = (gpu.timeline("handover"), gpu.buffer("result", 256));
    for frame in 1..=3 {
        let fill = gpu.record(|cmd| cmd.fill(buffer, frame));
        thread::scope(|scope| {
            scope.spawn(|| gpu.wait_timeline(timeline, frame.into()));
            thread::sleep(std::time::Duration::from_millis(20));
            gpu.submit_batch(Batch::of(&[fill]).signal(timeline, frame.into(), Use::ANYTHING));
        });
        s.show(buffer, &[frame; 64]);
    }
}
