//! Programs that run long, do the unusual, or end at a bad moment.
//!
//! ```text
//! stress frames N         N frames that each create, upload, copy, check and destroy
//! stress instances N      one such frame in each of N instances
//! stress threads N        one in each of N threads, eight at a time
//! stress awkward          calls that fail, and structs and versions that the layer does not know
//! stress boundaries       eight frames that end in every way, then a leaked fence
//! stress forks            frames around a fork that exits and one that execs, then an exec
//! stress die HOW MICROS   four threads record until the process ends by kill, segv, abort, _exit
//!                         or exit; the file `progress` then holds how many calls each had finished
//! ```

#![allow(clippy::undocumented_unsafe_blocks, reason = "nearly every Vulkan call is unsafe")]

#[path = "support/mod.rs"]
mod support;

use ash::vk;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{fs, thread, time::Duration};
use support::{Batch, Cmd, Gpu, Need, Screen, Use};

const THREADS: usize = 4;

fn frame(gpu: &Gpu, seed: u32) {
    let words: Vec<u32> = (0..256)
        .map(|index| fastrand::Rng::with_seed((seed ^ index << 20).into()).u32(..))
        .collect();
    let (input, output) = (gpu.buffer_with("input", &words), gpu.host_buffer("output", 1024));
    let cmd = gpu.record(|cmd| {
        cmd.copy(input, output);
        cmd.barrier(Use::COPY_DST, Use::HOST_READ);
    });
    let fence = gpu.submit(cmd);
    gpu.wait(fence);
    assert!(gpu.read(output) == words, "frame {seed} changed the words");
    gpu.destroy(fence);
    gpu.destroy(cmd.pool);
    for buffer in [input, output] {
        gpu.destroy(buffer.handle);
        gpu.destroy(buffer.memory);
    }
}

/// Runs `count` steps, and prints the resident memory after a quarter of them and at the end.
fn measured(count: u32, mut step: impl FnMut(u32)) {
    for number in 1..=count {
        step(number);
        if number == count / 4 || number == count {
            let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
            println!(
                "{}",
                status.lines().find(|line| line.starts_with("RssAnon")).unwrap_or_default()
            );
        }
    }
}

fn awkward() {
    let unknown = vk::BaseInStructure {
        s_type: vk::StructureType::from_raw(1_000_999_001),
        ..Default::default()
    };
    let entry = unsafe { ash::Entry::load() }.unwrap();
    let future = vk::ApplicationInfo::default().api_version(vk::make_api_version(0, 1, 9, 0));
    let mut info = vk::InstanceCreateInfo::default().application_info(&future);
    info.p_next = (&raw const unknown).cast();
    let instance = unsafe { entry.create_instance(&info, None) }.unwrap();

    let gpu = Gpu::new(&[]);
    let (format, usage) =
        (vk::Format::BC1_RGB_UNORM_BLOCK, vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT);
    let (physical, tiling) = (gpu.instance.best_device(), vk::ImageTiling::OPTIMAL);
    let refused = unsafe {
        gpu.instance.raw.get_physical_device_image_format_properties(
            physical,
            format,
            vk::ImageType::TYPE_2D,
            tiling,
            usage,
            Default::default(),
        )
    };
    assert_eq!(refused.err(), Some(vk::Result::ERROR_FORMAT_NOT_SUPPORTED));
    let info = vk::FenceCreateInfo { p_next: (&raw const unknown).cast(), ..Default::default() };
    let fence = gpu.own("never signalled", unsafe { gpu.create_fence(&info, None) });
    assert_eq!(unsafe { gpu.wait_for_fences(&[fence], true, 1000) }, Err(vk::Result::TIMEOUT));
    frame(&gpu, 1);
    unsafe { instance.destroy_instance(None) };
}

fn boundaries() {
    let gpu = &Gpu::new(&[Need::FrameBoundary]);
    let (screen, queue) = (Screen::new(gpu, 32), *gpu.queue.lock().unwrap());
    screen.blank_frame();

    let end = vk::FrameBoundaryFlagsEXT::FRAME_END;
    for flags in [Default::default(), end] {
        let mut boundary = vk::FrameBoundaryEXT::default().flags(flags);
        let batch = vk::SubmitInfo::default().push_next(&mut boundary);
        unsafe { gpu.queue_submit(queue, &[batch], vk::Fence::null()) }.unwrap();
    }
    let mut boundary = vk::FrameBoundaryEXT::default().flags(end);
    let batch = vk::SubmitInfo2::default().push_next(&mut boundary);
    unsafe { gpu.queue_submit2(queue, &[batch, batch], vk::Fence::null()) }.unwrap();

    let insert = |cmd: Cmd, name| {
        let label = vk::DebugUtilsLabelEXT::default().label_name(name);
        unsafe { gpu.debug.cmd_insert_debug_utils_label(cmd.handle, &label) };
    };
    let [first, second] = [(); 2]
        .map(|()| gpu.record(|cmd| insert(cmd, c"eye 1 vr-marker,frame_end,type,application")));
    gpu.wait(gpu.submit(first));
    gpu.legacy_submit(Batch::of(&[first, second]));
    gpu.wait_queue_idle();
    let handles = [[first.handle], [second.handle]];
    let batches = handles.each_ref().map(|it| vk::SubmitInfo::default().command_buffers(it));
    unsafe { gpu.queue_submit(queue, &batches, vk::Fence::null()) }.unwrap();
    gpu.wait_queue_idle();
    gpu.wait(gpu.submit(first.record(|cmd| insert(cmd, c"vr-marker,frame_begin"))));

    screen.blank_frame();
    gpu.disown(gpu.fence("leaked"));
}

fn forks() {
    let gpu = Gpu::new(&[]);
    let mut other = Command::new(std::env::current_exe().unwrap());
    other.args(["frames", "1"]);
    frame(&gpu, 1);
    let child = unsafe { libc::fork() };
    if child == 0 {
        std::process::exit(0);
    }
    let mut status = 1;
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    frame(&gpu, 2);
    assert!(other.status().unwrap().success());
    frame(&gpu, 3);
    panic!("{}", other.exec());
}

fn die(how: &str, after: Duration) {
    // These deaths are no reason for a core file.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    let file =
        fs::File::options().read(true).write(true).create_new(true).open("progress").unwrap();
    file.set_len(size_of::<[AtomicU32; THREADS]>() as u64).unwrap();
    let map = memmap2::MmapRaw::map_raw(&file).unwrap();
    let progress = unsafe { &*map.as_ptr().cast::<[AtomicU32; THREADS]>() };
    let gpu = &Gpu::new(&[]);
    thread::scope(|scope| {
        for (thread, finished) in (0..).zip(progress) {
            scope.spawn(move || {
                let (cmd, mut count) = (gpu.primary("numbered calls"), 0);
                loop {
                    cmd.record(|cmd| {
                        for _ in 0..300 {
                            count += 1;
                            let reference = thread << 28 | count;
                            unsafe {
                                gpu.cmd_set_stencil_reference(
                                    cmd.handle,
                                    vk::StencilFaceFlags::FRONT,
                                    reference,
                                )
                            };
                            finished.store(count, SeqCst);
                        }
                    });
                    frame(gpu, count);
                }
            });
        }
        thread::sleep(after);
        match how {
            "kill" => _ = unsafe { libc::raise(libc::SIGKILL) },
            "segv" => unsafe { std::ptr::dangling_mut::<u32>().write_volatile(0) },
            "abort" => std::process::abort(),
            "_exit" => unsafe { libc::_exit(0) },
            _ => std::process::exit(0),
        }
    });
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |text: &str| text.parse::<u32>().expect("a number");
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["frames", count] => {
            let gpu = Gpu::new(&[]);
            measured(number(count), |seed| frame(&gpu, seed));
        }
        ["instances", count] => measured(number(count), |seed| frame(&Gpu::new(&[]), seed)),
        ["threads", count] => {
            let gpu = &Gpu::new(&[]);
            measured(number(count) / 8, |round| {
                thread::scope(|scope| {
                    (0..8).for_each(|index| _ = scope.spawn(move || frame(gpu, round * 8 + index)))
                });
            });
        }
        ["awkward"] => awkward(),
        ["forks"] => forks(),
        ["boundaries"] => boundaries(),
        ["die", how, micros] => die(how, Duration::from_micros(number(micros).into())),
        _ => panic!("see the top of stress.rs for the arguments"),
    }
    println!("finished");
}
