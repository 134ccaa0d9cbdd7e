//! Programs that hang or fault the GPU, and some that only look as if they might.
//!
//! ```text
//! crashes NAME [FILE]
//! ```
//!
//! A failing program submits its last frame and waits for it. With `FILE` it waits for that file to
//! appear instead. Either way it then exits with status 3. The line to blame is marked `// guilty`.
//! They run on software drivers only; `idles`, `pauses` and `steady` are correct.
//!
//! With `MESA_VK_MAX_TIMEOUT=1000`, lavapipe turns a wait of a second into a lost device.

#![allow(clippy::undocumented_unsafe_blocks, reason = "nearly every Vulkan call is unsafe")]

#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ash::vk;
use support::{Batch, Binding, Cmd, Gpu, Graphics, ImageDesc, Need, Screen, Use, skip};

const STORAGE: &[vk::DescriptorType] = &[vk::DescriptorType::STORAGE_BUFFER];
const ENDLESS: &str = include_str!("endless.comp");

/// A frame with finished work before `middle`, and more work after it.
fn frame_around(gpu: &Gpu, middle: impl FnOnce(Cmd)) -> Cmd<'_> {
    let (staging, results) = (gpu.buffer("Staging", 256), gpu.buffer("Results", 256));
    gpu.primary("Main").record(|cmd| {
        cmd.label(c"Frame", || {
            cmd.label(c"Upload", || cmd.fill(staging, 1));
            cmd.barrier(Use::ANYTHING, Use::ANYTHING);
            middle(cmd);
            cmd.barrier(Use::ANYTHING, Use::ANYTHING);
            cmd.label(c"Read back", || cmd.copy(staging, results));
        })
    })
}

fn never_set_event(gpu: &Gpu) -> Batch {
    let (met, unmet) = (gpu.event("Mesh loaded"), gpu.event("Texture loaded"));
    unsafe { gpu.set_event(met) }.unwrap();
    Batch::of(&[frame_around(gpu, |cmd| {
        cmd.label(c"Stream", || {
            let (from, to) = (vk::PipelineStageFlags::HOST, vk::PipelineStageFlags::TRANSFER);
            unsafe { gpu.cmd_wait_events(cmd.handle, &[met], from, to, &[], &[], &[]) };
            unsafe { gpu.cmd_wait_events(cmd.handle, &[unmet], from, to, &[], &[], &[]) }; // guilty
        })
    })])
}

fn starved_timeline(gpu: &Gpu) -> Batch {
    let timeline = gpu.timeline("Streaming");
    gpu.submit_batch(Batch::of(&[frame_around(gpu, |_| {})]).signal(timeline, 4, Use::ANYTHING));
    gpu.wait_timeline(timeline, 4);
    Batch::of(&[frame_around(gpu, |_| {})]).wait(timeline, 5, Use::ANYTHING)
}

/// In a secondary command buffer, under a label that an earlier submit opened.
fn endless_dispatch(gpu: &Gpu) -> Batch {
    let pipeline = gpu.compute("Fluid solver", ENDLESS, STORAGE);
    let set = gpu.set(pipeline, &[Binding::storage(gpu.buffer("Grid", 256))]);
    gpu.compute("Unused", "shared uint unreleased; void main() { unreleased = 1; }", &[]);
    let level = vk::DebugUtilsLabelEXT::default().label_name(c"Level 7");
    gpu.run(|cmd| unsafe { gpu.debug.cmd_begin_debug_utils_label(cmd.handle, &level) });
    let simulate = gpu.record_secondary(|cmd| {
        cmd.bind(pipeline);
        cmd.bind_set(pipeline, set, &[]);
        cmd.push(pipeline, &[1]);
        cmd.label(c"Warm up", || cmd.dispatch(1));
        cmd.barrier(Use::ANYTHING, Use::ANYTHING);
        cmd.push(pipeline, &[60_000]);
        cmd.label(c"Simulate", || {
            unsafe { gpu.cmd_dispatch(cmd.handle, 65_535, 1_000, 1) }; // guilty
        });
    });
    Batch::of(&[frame_around(gpu, |cmd| cmd.execute(simulate))])
}

/// The second of three draws in a pass.
fn endless_draw(gpu: &Gpu) -> Batch {
    let fragment = "
        layout(push_constant) uniform Constants { uint steps; };
        layout(location = 0) out vec4 color;
        void main() {
            color = gl_FragCoord;
            for (uint step = 0; step < steps; step++) color = sin(color);
        }";
    let pipeline = gpu.graphics("Fog", Graphics { fragment, ..Default::default() });
    let image = gpu.image("Target", ImageDesc { side: 1024, ..ImageDesc::COLOR });
    Batch::of(&[frame_around(gpu, |cmd| {
        cmd.transition(image, Use::NOTHING, Use::COLOR);
        cmd.label(c"Volumetrics", || {
            cmd.render(gpu.attachment(image), || {
                cmd.bind(pipeline);
                cmd.push(pipeline, &[0]);
                cmd.draw(3);
                cmd.push(pipeline, &[60_000]);
                unsafe { gpu.cmd_draw(cmd.handle, 3, 50, 0, 0) }; // guilty
                cmd.draw(6);
            })
        })
    })])
}

/// Lavapipe gives so large an allocation back to the system, so the read is a real page fault.
fn freed_buffer(gpu: &Gpu) -> Batch {
    let source = "#pragma debug(on)
        #extension GL_EXT_buffer_reference : require
        layout(buffer_reference) readonly buffer Particles { uint mass[]; };
        layout(binding = 0) buffer Total { uint total; };
        layout(push_constant) uniform Constants { Particles particles; };
        void main() {
            total = particles.mass[gl_WorkGroupID.x];
        }";
    let screen = Screen::new(gpu, 64);
    let pipeline = gpu.compute("Gravity", source, STORAGE);
    let set = gpu.set(pipeline, &[Binding::storage(gpu.buffer("Total", 4))]);
    let particles = gpu.buffer("Particles", 256 << 20);
    let address = gpu.address(particles) + (128 << 20);
    let simulate = |cmd: Cmd| {
        cmd.label(c"Simulate", || {
            cmd.bind(pipeline);
            cmd.bind_set(pipeline, set, &[]);
            cmd.push(pipeline, &[address as u32, (address >> 32) as u32]);
            cmd.dispatch(1);
        })
    };
    gpu.run(simulate);
    screen.blank_frame();
    unsafe { gpu.destroy_buffer(particles.handle, None) }; // guilty
    gpu.destroy(particles.memory);
    screen.blank_frame();
    screen.blank_frame();
    std::mem::forget(screen);
    Batch::of(&[frame_around(gpu, simulate)])
}

/// Destroys a buffer that a submit, which is still waiting its turn, will fill.
fn destroyed_in_flight(gpu: &Gpu) -> Batch {
    let (scratch, gate) = (gpu.buffer("Scratch", 256), gpu.timeline("Gate"));
    let clear = gpu.record(|cmd| cmd.label(c"Clear", || cmd.fill(scratch, 0)));
    gpu.submit_batch(Batch::of(&[clear]).wait(gate, 1, Use::ANYTHING));
    gpu.destroy(scratch.handle);
    Batch::default()
}

/// Stops, as at a breakpoint, with work pending. Whoever runs it must continue it.
fn pauses(gpu: &Gpu) {
    let (gate, fence) = (gpu.timeline("Gate"), gpu.fence("Done"));
    gpu.submit_batch(Batch::default().wait(gate, 1, Use::ANYTHING).fence(fence));
    unsafe { libc::raise(libc::SIGSTOP) };
    std::thread::sleep(Duration::from_millis(100));
    gpu.signal_timeline(gate, 1);
    gpu.wait(fence);
}

/// Leaves finished work unasked about for longer than a hang timeout of two seconds.
fn idles(gpu: &Gpu) {
    gpu.submit_batch(Batch::of(&[frame_around(gpu, |_| {})]));
    std::thread::sleep(Duration::from_secs(4));
}

/// Prints the median time of a frame of 16 labelled passes with 128 draws and a dispatch each.
fn steady(gpu: &Gpu) {
    let fragment = "
        layout(location = 0) out vec4 color;
        void main() { color = sin(gl_FragCoord); }";
    let draw = gpu.graphics("Scene", Graphics { fragment, blend: true, ..Default::default() });
    let solve = gpu.compute("Solver", ENDLESS, STORAGE);
    let set = gpu.set(solve, &[Binding::storage(gpu.buffer("Grid", 256))]);
    let is_software = gpu.properties.device_type == vk::PhysicalDeviceType::CPU;
    let (side, frames) = if is_software { (8, 9) } else { (256, 300) };
    let image = gpu.image("Target", ImageDesc { side, ..ImageDesc::COLOR });
    let (target, commands, fence) =
        (gpu.attachment(image), gpu.primary("Main"), gpu.fence("Frame"));
    gpu.run(|cmd| cmd.transition(image, Use::NOTHING, Use::COLOR));
    let pass = |cmd: Cmd| {
        cmd.barrier(Use::ANYTHING, Use::ANYTHING);
        cmd.render(target, || {
            cmd.bind(draw);
            for index in 0..128 {
                cmd.push(draw, &[index]);
                cmd.draw(3);
            }
        });
        cmd.push(solve, &[100]);
        cmd.compute(solve, set, 1);
    };
    let frame = |_| {
        let start = Instant::now();
        commands.record(|cmd| (0..16).for_each(|_| cmd.label(c"Pass", || pass(cmd))));
        let recorded = start.elapsed();
        gpu.submit_batch(Batch::of(&[commands]).fence(fence));
        gpu.wait_and_reset(fence);
        (start.elapsed(), recorded)
    };
    let (mut whole, mut recording): (Vec<_>, Vec<_>) = (0..frames).map(frame).unzip();
    let [whole, recording] =
        [&mut whole, &mut recording].map(|all| *all.select_nth_unstable(frames / 2).1);
    println!("frame {whole:.1?}, of which recording {recording:.1?}");
}

fn fail(gpu: &Gpu, last_frame: fn(&Gpu) -> Batch, awaited: Option<PathBuf>) -> ! {
    if gpu.properties.device_type != vk::PhysicalDeviceType::CPU {
        skip("failing programs run on software drivers only");
    }
    // A fault is no reason for a core file.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    let fence = gpu.fence("Frame done");
    gpu.submit_batch(last_frame(gpu).fence(fence));
    match awaited {
        Some(path) => gpu.poll(|| path.exists()),
        None => println!("{:?}", unsafe { gpu.wait_for_fences(&[fence], true, u64::MAX) }),
    }
    // The driver's threads are stuck, so nothing can be torn down.
    unsafe { libc::_exit(3) }
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let (name, awaited) =
        (arguments.next().unwrap_or_default(), arguments.next().map(PathBuf::from));
    let gpu = &Gpu::new(&[Need::DeviceAddress]);
    match name.as_str() {
        "never_set_event" => fail(gpu, never_set_event, awaited),
        "starved_timeline" => fail(gpu, starved_timeline, awaited),
        "endless_dispatch" => fail(gpu, endless_dispatch, awaited),
        "endless_draw" => fail(gpu, endless_draw, awaited),
        "freed_buffer" => fail(gpu, freed_buffer, awaited),
        "destroyed_in_flight" => fail(gpu, destroyed_in_flight, awaited),
        "pauses" => pauses(gpu),
        "idles" => idles(gpu),
        "steady" => steady(gpu),
        _ => {
            eprintln!("crashes: expected the name of a program in {}", file!());
            std::process::exit(2);
        }
    }
}
