//! Compares the auditor with Khronos synchronisation validation on seeded random command streams.
//!
//! Run it with `VK_LAYER_KHRONOS_validation` and its synchronisation checks, shader accesses included.
//! Each stream goes to the driver and to an auditor; where they differ, a model of the spec decides. It
//! prints a tally, and fails if the auditor is ever the one that is wrong. `-v` lists the differences.

#![allow(dead_code, reason = "the tests use the rest of these modules")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "each one is a plain Vulkan call")]

#[path = "../tests/audit_streams/model.rs"]
mod model;
#[path = "../tests/audit_streams/player.rs"]
mod player;
#[path = "../tests/audit_streams/stream.rs"]
mod stream;
mod support;

use ash::vk::{self, Handle};
use model::{LAYERS, Model, WORDS};
use player::{STRIDE, Scene, Target};
use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use support::{Binding, Gpu, ImageDesc, Use};

const STREAMS: u64 = 400;

static HAS_HAZARD: AtomicBool = AtomicBool::new(false);

unsafe extern "system" fn listen(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data.
    let name = unsafe { (*data).message_id_name_as_c_str() }.unwrap_or_default();
    HAS_HAZARD.fetch_or(name.to_bytes().starts_with(b"SYNC-HAZARD"), Ordering::Relaxed);
    vk::FALSE
}

impl Target for &Gpu {
    fn call(&mut self, name: &str, arguments: &[u64], _: u64) {
        type Function = unsafe extern "system" fn(u64, u64, u64, u64, u64, u64, u64, u64);
        let [a, b, c, d, e, f, g, h] =
            std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
        let name = CString::new(name).unwrap();
        // SAFETY: these commands take up to eight integers and pointers, and on 64-bit targets a
        // function ignores arguments beyond its own.
        unsafe {
            let function =
                self.instance.raw.get_device_proc_addr(self.handle(), name.as_ptr()).unwrap();
            std::mem::transmute::<unsafe extern "system" fn(), Function>(function)(
                a, b, c, d, e, f, g, h,
            );
        }
    }

    fn begin(&mut self, _: usize, is_secondary: bool) -> u64 {
        let level = vk::CommandBufferLevel::from_raw(is_secondary.into());
        let (commands, inheritance) =
            (self.command_buffer("commands", level).handle, Default::default());
        let info = vk::CommandBufferBeginInfo::default().inheritance_info(&inheritance);
        // SAFETY: the command buffer is new.
        unsafe { self.begin_command_buffer(commands, &info) }.unwrap();
        commands.as_raw()
    }

    fn submit(
        &mut self,
        _: usize,
        commands: &[u64],
        waits: &[vk::SemaphoreSubmitInfo],
        signal: vk::SemaphoreSubmitInfo,
    ) {
        let queue = self.queue.lock().unwrap().as_raw();
        stream::with_submit_info(commands, waits, &[signal], |info| {
            stream::call!(self, vkQueueSubmit2(queue, 1, info, 0))
        });
    }
}

fn main() {
    let gpu = Gpu::new(&[]);
    let messengers = ash::ext::debug_utils::Instance::new(&gpu.instance.entry, &gpu.instance.raw);
    let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(listen));
    // SAFETY: the info is complete.
    let messenger = unsafe { messengers.create_debug_utils_messenger(&info, None) }.unwrap();

    let sources = [
        "layout(binding = 0) readonly buffer B { uint word; }; shared uint kept; void main() { kept = word; }",
        "layout(binding = 0) writeonly buffer B { uint word; }; void main() { word = 1; }",
    ];
    let pipelines = sources
        .map(|source| gpu.compute("pipeline", source, &[vk::DescriptorType::STORAGE_BUFFER]));
    let (buffer, scratch) =
        (gpu.buffer("buffer", u64::from(WORDS) * STRIDE), gpu.buffer("scratch", 1 << 20));
    let image = gpu.image("image", ImageDesc::COLOR.layers(LAYERS));
    let word = |at: usize| Binding::storage(buffer.slice(at as u64 * STRIDE, 4));
    let sets = std::array::from_fn(|at| gpu.set(pipelines[0], &[word(at)]).as_raw());
    gpu.run(|cmd| {
        cmd.transition(image, Use::NOTHING, Use::ANYTHING.in_layout(vk::ImageLayout::GENERAL))
    });

    let mut tally = BTreeMap::<&str, u32>::new();
    for seed in 0..STREAMS {
        let ops = model::random_stream(seed, 1, true);
        gpu.scope(|| {
            let scene = Scene {
                buffer: buffer.handle.as_raw(),
                image: image.handle.as_raw(),
                scratch: scratch.handle.as_raw(),
                pipelines: pipelines.map(|it| it.handle.as_raw()),
                layout: pipelines[0].layout.as_raw(),
                sets,
                timelines: [gpu.timeline("timeline").as_raw(); 2],
            };
            scene.play(&mut &gpu, &ops);
            gpu.wait_queue_idle();
        });
        let theirs = HAS_HAZARD.swap(false, Ordering::Relaxed);
        let ours = player::finds_hazard(&mut stream::Stream::default(), &ops);
        let judge =
            |writes_need_visibility| Model { ops: &ops, writes_need_visibility }.ends_in_hazard();
        let verdict = match (ours, theirs) {
            _ if ours != judge(false) => "the auditor departs from the model",
            (true, true) => "both find a hazard",
            (false, false) => "neither finds a hazard",
            (false, true) if judge(true) => "validation wants a write visible to a later write",
            (false, true) => "validation alone finds a hazard",
            (true, false) => "validation misses a hazard",
        };
        *tally.entry(verdict).or_default() += 1;
        if ours != theirs && std::env::args().any(|argument| argument == "-v") {
            eprintln!("seed {seed}: {verdict}");
            ops.iter().for_each(|op| eprintln!("  {op:?}"));
        }
    }
    // SAFETY: nothing reports to it any more.
    unsafe { messengers.destroy_debug_utils_messenger(messenger, None) };
    tally.iter().for_each(|(verdict, count)| println!("{count} {verdict}"));
    assert!(!tally.contains_key("the auditor departs from the model"));
}
