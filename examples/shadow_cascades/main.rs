//! A cascaded shadow map with two bugs that a desktop GPU forgives. `--fixed` runs without them.
//!
//! 1. Each cascade's barrier starts from `UNDEFINED` but covers the whole shadow map, so the second
//!    throws away the first. Tile-based GPUs take that at its word, and near shadows flicker.
//! 2. The frame's vertex buffer is destroyed once its draws are recorded, before they are submitted.
//!
//! ```text
//! cargo build --release && cargo build --example shadow_cascades
//! target/release/vkwitness run -- target/debug/examples/shadow_cascades
//! ```

#![allow(clippy::undocumented_unsafe_blocks, reason = "nearly every Vulkan call is unsafe")]

#[path = "../support/mod.rs"]
mod support;

use std::ffi::CStr;

use ash::vk;
use support::{
    Attachment, Buffer, Cmd, DEPTH_FORMAT, Gpu, Graphics, Image, ImageDesc, Pipeline, Screen, Use,
};

const FRAMES: u32 = 10;
const SCREEN_SIDE: u32 = 256;
const CASCADES: [Cascade; 2] = [
    Cascade { label: c"near cascade", layer: 0, radius: 2.0 },
    Cascade { label: c"far cascade", layer: 1, radius: 6.0 },
];

struct Cascade {
    label: &'static CStr,
    layer: u32,
    /// How far from the camera it reaches, in metres.
    radius: f32,
}

struct Renderer<'a> {
    gpu: &'a Gpu,
    fixed: bool,
    shadow_map: Image,
    cascade_targets: [Attachment; 2],
    shadow_pipeline: Pipeline,
    ground_pipeline: Pipeline,
    ground_set: vk::DescriptorSet,
}

impl<'a> Renderer<'a> {
    fn new(gpu: &'a Gpu, fixed: bool) -> Self {
        let shadow_map =
            gpu.image("shadow map", ImageDesc { side: 256, layers: 2, ..ImageDesc::DEPTH });
        gpu.run(|cmd| transition(cmd, shadow_map, Use::NOTHING, Use::SAMPLED));
        let shadow = Graphics {
            geometry: (vk::ShaderStageFlags::VERTEX, include_str!("shadow.vert")),
            fragment: "void main() {}",
            vertex_buffer: true,
            color: None,
            depth: Some(DEPTH_FORMAT),
            ..Graphics::default()
        };
        let ground = Graphics {
            fragment: include_str!("ground.frag"),
            bindings: &[vk::DescriptorType::COMBINED_IMAGE_SAMPLER],
            ..Graphics::default()
        };
        let ground_pipeline = gpu.graphics("ground", ground);
        Self {
            gpu,
            fixed,
            shadow_map,
            cascade_targets: CASCADES.map(|it| gpu.attachment(shadow_map.layer(it.layer))),
            shadow_pipeline: gpu.graphics("shadow casters", shadow),
            ground_pipeline,
            ground_set: gpu.set(ground_pipeline, &[gpu.sampled(shadow_map)]),
        }
    }

    fn draw_frame(&self, screen: &Screen, frame: u32) {
        let casters = self.gpu.buffer_with("caster vertices", &windmills(frame));
        let back_buffer = screen.acquire();
        let commands = self.gpu.record(|cmd| {
            cmd.label(c"shadows", || self.draw_shadows(cmd, casters));
            transition(cmd, back_buffer, Use::ACQUIRED, Use::COLOR);
            cmd.label(c"ground", || self.draw_ground(cmd, back_buffer));
            transition(cmd, back_buffer, Use::COLOR, screen.presentable());
        });
        if !self.fixed {
            // Bug 2: recorded is not executed. The buffer has to outlive the frame's fence.
            self.gpu.destroy(casters.handle);
        }
        screen.submit_and_present(commands);
        screen.wait_for_frame();
    }

    fn draw_shadows(&self, cmd: Cmd, casters: Buffer) {
        for cascade in &CASCADES {
            cmd.label(cascade.label, || self.draw_cascade(cmd, cascade, casters));
        }
        transition(cmd, self.shadow_map, Use::DEPTH, Use::SAMPLED);
    }

    fn draw_cascade(&self, cmd: Cmd, cascade: &Cascade, casters: Buffer) {
        if self.fixed {
            let layer = self.shadow_map.layer(cascade.layer);
            transition(cmd, layer, Use::SAMPLED, Use::DEPTH);
        } else {
            // Bug 1: this cascade is about to be cleared, but the barrier discards the other too.
            transition(cmd, self.shadow_map, Use::DEPTH.discarded(), Use::DEPTH);
        }
        cmd.render(self.cascade_targets[cascade.layer as usize], || {
            cmd.bind(self.shadow_pipeline);
            cmd.push(self.shadow_pipeline, &[cascade.radius.to_bits()]);
            cmd.bind_vertices(casters);
            cmd.draw(casters.word_count() as u32 / 4);
        });
    }

    fn draw_ground(&self, cmd: Cmd, back_buffer: Image) {
        let view = [CASCADES[0].radius, CASCADES[1].radius, SCREEN_SIDE as f32];
        cmd.render(self.gpu.attachment(back_buffer), || {
            cmd.bind(self.ground_pipeline);
            cmd.bind_set(self.ground_pipeline, self.ground_set, &[]);
            cmd.push(self.ground_pipeline, &view.map(f32::to_bits));
            cmd.draw(3);
        });
    }
}

/// Every barrier goes through here, as in most engines, so a finding has to show its callers.
fn transition(cmd: Cmd, image: Image, from: Use, to: Use) {
    let barriers = [image.barrier(from, to)];
    let dependency = vk::DependencyInfo::default().image_memory_barriers(&barriers);
    unsafe { cmd.gpu.cmd_pipeline_barrier2(cmd.handle, &dependency) };
}

/// The turning sails of one windmill in each cascade, as `vec4` positions.
fn windmills(frame: u32) -> Vec<u32> {
    let mut positions = Vec::new();
    for (x, y) in [(0.0, 0.0), (3.8, -3.5)] {
        for sail in 0..4 {
            let angle = frame as f32 * 0.1 + sail as f32 * std::f32::consts::FRAC_PI_2;
            for (reach, angle) in [(0.0, angle), (1.6, angle), (1.6, angle + 0.5)] {
                positions.extend([x + reach * angle.cos(), y + reach * angle.sin(), 0.5, 1.0]);
            }
        }
    }
    positions.into_iter().map(f32::to_bits).collect()
}

fn main() {
    let fixed = match std::env::args().nth(1).as_deref() {
        None => false,
        Some("--fixed") => true,
        Some(_) => {
            eprintln!("usage: shadow_cascades [--fixed]");
            std::process::exit(2);
        }
    };
    let gpu = Gpu::new(&[]);
    let screen = Screen::new(&gpu, SCREEN_SIDE);
    let renderer = Renderer::new(&gpu, fixed);
    for frame in 1..=FRAMES {
        gpu.scope(|| renderer.draw_frame(&screen, frame));
    }
    println!("drew {FRAMES} frames");
}
