//! Compares the auditor with Khronos synchronisation validation on seeded random command streams.
//!
//! Run it with `VK_LAYER_KHRONOS_validation` and its synchronisation checks, shader accesses included.
//! Each stream goes to the driver and to an auditor. The auditor must agree with a model of the spec.
//! Where validation does not, the fewest of its known departures that explain it are tallied, or else
//! the stream is listed. The argument is the number of streams.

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
use model::Departure::{self, *};
use model::{LAYERS, Model, Op, WORDS};
use player::{STRIDE, Scene, Target};
use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use support::{Binding, Gpu, ImageDesc, Use};

const STREAMS: u64 = 400;
const KNOWN_VERSION: u32 = vk::make_api_version(0, 1, 4, 341);
const DEPARTURES: [Departure; 7] = [
    WritesNeedVisibility,
    SecondariesMissEarlierPrimaries,
    BarriersDoNotChainIntoSignals,
    SignalsDoNotCoverEarlierSignals,
    WaitsRevealOnlyToTheirOwnStages,
    ShaderWritesDoNotRace,
    ReadsOfOlderWritesAreLost,
];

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

/// The fewest departures with which the model finds a hazard just if validation has.
fn explain(ops: &[Op], has_hazard: bool) -> Option<Vec<Departure>> {
    let mut subsets = Vec::from_iter(0..1u32 << DEPARTURES.len());
    subsets.sort_by_key(|subset| subset.count_ones());
    let members = |subset: u32| {
        Vec::from_iter((0..).zip(DEPARTURES).filter(|it| subset >> it.0 & 1 != 0).map(|it| it.1))
    };
    subsets.into_iter().map(members).find(|departures| {
        has_hazard
            == (1..=ops.len()).any(|end| Model { ops: &ops[..end], departures }.ends_in_hazard())
    })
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

    // SAFETY: it takes no arguments.
    let layers = unsafe { gpu.instance.entry.enumerate_instance_layer_properties() }.unwrap();
    let is_known = layers.iter().any(|it| {
        it.layer_name_as_c_str() == Ok(c"VK_LAYER_KHRONOS_validation")
            && it.spec_version >= KNOWN_VERSION
    });
    let mut tally = BTreeMap::<String, u32>::new();
    for seed in 0..std::env::args().nth(1).map_or(STREAMS, |count| count.parse().unwrap()) {
        let ops = model::random_stream(seed, 1, &[WritesNeedVisibility]);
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
        assert_eq!(ours, Model { ops: &ops, departures: &[] }.ends_in_hazard(), "seed {seed}");
        let verdict = match explain(&ops, theirs) {
            Some(departures) if !departures.is_empty() => format!("differ by {departures:?}"),
            Some(_) if ours => "both find a hazard".into(),
            Some(_) => "neither finds a hazard".into(),
            None => {
                eprintln!("seed {seed}: the auditor says {ours}");
                ops.iter().for_each(|op| eprintln!("  {op:?}"));
                assert!(!is_known || seed >= STREAMS, "the departures explain the first streams");
                "differ otherwise".into()
            }
        };
        *tally.entry(verdict).or_default() += 1;
    }
    // SAFETY: nothing reports to it any more.
    unsafe { messengers.destroy_debug_utils_messenger(messenger, None) };
    tally.iter().for_each(|(verdict, count)| println!("{count} {verdict}"));
}
