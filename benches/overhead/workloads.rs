//! The programs that are timed. Each runs in a child process, under one tool.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ash::vk;

use crate::support::{Batch, Binding, Buffer, Cmd, Gpu, Graphics, ImageDesc, Pass, Pipeline, Use};
use crate::wide::{self, WIDE};

const DRAWS: u32 = 5_000;
const MAPPING_BYTES: u64 = 256 << 20;
const ENOUGH_TIME: Duration = Duration::from_secs(2);
const ENOUGH_FRAMES: u32 = 5;

/// Starts each line of a child's output that holds a frame's time in milliseconds.
pub const FRAME_PREFIX: &str = "frame ms: ";

pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub gpu: fn() -> Gpu,
    pub body: fn(&Frames),
}

pub const STARTUP: Workload =
    Workload::new("startup", "Creating an instance and a device", |it| report_frame(it.startup));

pub const SNAPSHOT: Workload =
    Workload::new("snapshot", "Snapshot of 2 GiB of buffers and images", snapshot);

pub const WORKLOADS: &[Workload] = &[
    Workload::new("draws", "5,000 draws, 4 calls each", |it| draws(it, 1)),
    Workload::new("threads4", "The same on each of 4 threads", |it| draws(it, 4)),
    Workload::new("threads16", "The same on each of 16 threads", |it| draws(it, 16)),
    Workload::new("sets", "5,000 draws, each with a new descriptor set", new_sets),
    Workload::new("clears", "1,000 clears, each between two barriers", clears),
    Workload::new("objects", "1,000 buffers and views made and destroyed", objects),
    Workload::new("stream", "4 MiB streamed into a 256 MiB mapping", stream),
    Workload::new("scatter", "1,000 scattered 64-byte writes to it", scatter),
];

pub fn named(name: &str) -> Result<&'static Workload, String> {
    let all = || WORKLOADS.iter().chain(WIDE).chain([&STARTUP, &SNAPSHOT]);
    all().find(|it| it.name == name).ok_or_else(|| {
        let names: Vec<_> = all().map(|it| it.name).collect();
        format!("no workload is named {name}; there are {}", names.join(", "))
    })
}

/// Compiles the shaders ahead of any timing, and returns the device's name.
pub fn warm() -> String {
    let gpu = Gpu::new(&[]);
    Drawing::new(&gpu);
    wide::warm();
    gpu.properties.device_name_as_c_str().unwrap().to_string_lossy().into()
}

impl Workload {
    pub const fn new(name: &'static str, title: &'static str, body: fn(&Frames)) -> Self {
        Self { name, title, gpu: || Gpu::new(&[]), body }
    }

    pub fn run(&self, limit: u32, scale: u32) {
        let start = Instant::now();
        (self.body)(&Frames { gpu: (self.gpu)(), startup: start.elapsed(), limit, scale });
    }
}

fn report_frame(time: Duration) {
    println!("{FRAME_PREFIX}{}", time.as_secs_f64() * 1e3);
}

pub struct Frames {
    pub gpu: Gpu,
    startup: Duration,
    limit: u32,
    scale: u32,
}

impl Frames {
    pub fn scaled(&self, count: u32) -> u32 {
        count * self.scale
    }

    /// Times `prepare` and the submission of `commands`, frame after frame.
    pub fn time(&self, commands: &[Cmd], mut prepare: impl FnMut(u32)) {
        let (fence, first) = (self.gpu.fence("frame"), Instant::now());
        for frame in 0..self.limit {
            let start = Instant::now();
            prepare(frame);
            self.gpu.legacy_submit(Batch::of(commands).fence(fence));
            report_frame(start.elapsed());
            self.gpu.wait_and_reset(fence);
            if frame + 1 >= ENOUGH_FRAMES && first.elapsed() > ENOUGH_TIME {
                break;
            }
        }
    }

    /// The same for frames that record one command buffer.
    pub fn time_recording(&self, mut record: impl FnMut(Cmd, u32)) {
        let cmd = self.gpu.primary("frame");
        self.time(&[cmd], |frame| _ = cmd.record(|cmd| record(cmd, frame)));
    }
}

/// Draws triangles that have no area, so that the GPU's share stays small.
struct Drawing {
    pass: Pass,
    pipeline: Pipeline,
    vertices: Buffer,
    uniforms: Buffer,
}

impl Drawing {
    const OBJECTS: u32 = 16;

    fn new(gpu: &Gpu) -> Self {
        let vertex = "
            layout(push_constant) uniform Constants { float scale; };
            layout(binding = 0) uniform Object { vec4 offset; };
            layout(location = 0) in vec4 position;
            void main() { gl_Position = position * scale + offset; }";
        let target = gpu.attachment(gpu.image("target", ImageDesc::COLOR));
        let pass = gpu.pass(target, Use::COLOR.discarded(), Use::COLOR);
        let desc = Graphics {
            geometry: (vk::ShaderStageFlags::VERTEX, vertex),
            bindings: &[vk::DescriptorType::UNIFORM_BUFFER],
            vertex_buffer: true,
            subpass: (pass.handle, 0),
            ..Graphics::default()
        };
        let zeros = [0; Self::OBJECTS as usize * 64];
        Self {
            pass,
            pipeline: gpu.graphics("objects", desc),
            vertices: gpu.buffer_with("vertices", &zeros),
            uniforms: gpu.buffer_with("uniforms", &zeros),
        }
    }

    fn part_for(buffer: Buffer, draw: u32) -> Buffer {
        buffer.slice(u64::from(draw % Self::OBJECTS) * 256, 256)
    }

    fn uniforms_for(&self, draw: u32) -> Binding {
        Binding::uniform(Self::part_for(self.uniforms, draw))
    }

    fn record(&self, cmd: Cmd, set_for: impl Fn(u32) -> vk::DescriptorSet) {
        cmd.render_pass(&self.pass, || {
            cmd.bind(self.pipeline);
            for draw in 0..DRAWS {
                cmd.bind_set(self.pipeline, set_for(draw), &[]);
                cmd.bind_vertices(Self::part_for(self.vertices, draw));
                cmd.push(self.pipeline, &[(draw as f32).to_bits()]);
                cmd.draw(3);
            }
        });
    }
}

fn draws(frames: &Frames, threads: usize) {
    let gpu = &frames.gpu;
    let drawing = Drawing::new(gpu);
    let sets: Vec<_> = (0..Drawing::OBJECTS)
        .map(|it| gpu.set(drawing.pipeline, &[drawing.uniforms_for(it)]))
        .collect();
    let commands: Vec<_> = (0..threads).map(|_| gpu.primary("draws")).collect();
    let record = |cmd: Cmd| {
        _ = cmd.record(|cmd| drawing.record(cmd, |draw| sets[draw as usize % sets.len()]))
    };
    let (meeting, finished) = (Barrier::new(threads), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for cmd in &commands[1..] {
            scope.spawn(|| {
                loop {
                    meeting.wait();
                    if finished.load(SeqCst) {
                        break;
                    }
                    record(*cmd);
                    meeting.wait();
                }
            });
        }
        frames.time(&commands, |_| {
            meeting.wait();
            record(commands[0]);
            meeting.wait();
        });
        finished.store(true, SeqCst);
        meeting.wait();
    });
}

fn new_sets(frames: &Frames) {
    let gpu = &frames.gpu;
    let (drawing, pool) = (Drawing::new(gpu), gpu.descriptor_pool(DRAWS, Default::default()));
    frames.time_recording(|cmd, _| {
        unsafe { gpu.reset_descriptor_pool(pool, Default::default()) }.unwrap();
        drawing.record(cmd, |draw| {
            let set = gpu.allocate_set(pool, drawing.pipeline);
            unsafe { gpu.update_descriptor_sets(&[drawing.uniforms_for(draw).write(set, 0)], &[]) };
            set
        });
    });
}

fn clears(frames: &Frames) {
    let gpu = &frames.gpu;
    let images: Vec<_> = (0..100).map(|_| gpu.image("texture", ImageDesc::COLOR)).collect();
    gpu.run(|cmd| {
        images.iter().for_each(|&image| cmd.transition(image, Use::NOTHING, Use::SAMPLED))
    });
    frames.time_recording(|cmd, _| {
        for &image in images.iter().cycle().take(1_000) {
            cmd.legacy_transition(image, Use::SAMPLED, Use::COPY_DST);
            cmd.clear(image);
            cmd.legacy_transition(image, Use::COPY_DST, Use::SAMPLED);
        }
    });
}

fn objects(frames: &Frames) {
    let gpu = &frames.gpu;
    let model = gpu.buffer("model", 4096);
    let info = gpu.buffer_info(model.size);
    frames.time_recording(|_, _| unsafe {
        let create = |_| {
            let buffer = Buffer { handle: gpu.create_buffer(&info, None).unwrap(), ..model };
            gpu.bind(buffer, model.memory, 0);
            (buffer.handle, gpu.create_buffer_view(&buffer.texel_view_info(), None).unwrap())
        };
        let made: Vec<_> = (0..1_000).map(create).collect();
        for (buffer, view) in made {
            gpu.destroy_buffer_view(view, None);
            gpu.destroy_buffer(buffer, None);
        }
    });
}

/// Words that do not compress.
pub fn noise(count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|_| random.u32(..)).collect()
}

fn stream(frames: &Frames) {
    const CHUNK: u64 = 4 << 20;
    let gpu = &frames.gpu;
    let (ring, target) = (gpu.host_buffer("ring", MAPPING_BYTES), gpu.buffer("target", CHUNK));
    let source = noise(CHUNK as usize / 4 + frames.limit as usize);
    frames.time_recording(|cmd, frame| {
        let chunk = ring.slice(u64::from(frame) * CHUNK % MAPPING_BYTES, CHUNK);
        gpu.write(chunk, &source[frame as usize..][..chunk.word_count()]);
        cmd.copy(chunk, target);
    });
}

fn scatter(frames: &Frames) {
    let gpu = &frames.gpu;
    let (heap, target) = (gpu.host_buffer("heap", MAPPING_BYTES), gpu.buffer("target", 64));
    let (source, mut random) = (noise(16), fastrand::Rng::with_seed(2));
    frames.time_recording(|cmd, _| {
        let mut slot = heap;
        for _ in 0..1_000 {
            slot = heap.slice(random.u64(..MAPPING_BYTES / 64) * 64, 64);
            gpu.write(slot, &source);
        }
        cmd.copy(slot, target);
    });
}

/// Times submits 1 and 2, between which a range starts. Like compressed textures, the contents do
/// not shrink.
fn snapshot(Frames { gpu, .. }: &Frames) {
    const SIZE: u64 = 16 << 20;
    let noise = Vec::from_iter((0..SIZE / 4).map(|_| fastrand::u32(..)));
    let source = gpu.buffer_with("noise", &noise);
    gpu.run(|cmd| {
        for _ in 0..64 {
            let image = gpu.image("texture", ImageDesc { side: 2048, ..ImageDesc::COLOR });
            cmd.copy(source, gpu.buffer("mesh", SIZE));
            cmd.transition(image, Use::NOTHING, Use::COPY_DST);
            cmd.upload(source, image);
            cmd.transition(image, Use::COPY_DST, Use::SAMPLED);
        }
    });
    let start = Instant::now();
    (0..2).for_each(|_| gpu.legacy_submit(Batch::of(&[])));
    report_frame(start.elapsed());
}
