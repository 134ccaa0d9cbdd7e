//! `use-after-destroy`, by each route from a command to the dead object.
//!
//! Without the layer, which holds destroys back, these may well crash the driver.

use ash::vk;

use crate::scene::Scene;
use crate::support::{Binding, Graphics, ImageDesc, Use};

scenarios! { Pair:
    dead_buffer,
    dead_image,
    dead_pipeline,
    dead_buffer_with_successors,
    dead_image_behind_view,
    dead_buffer_in_descriptor,
    dead_view_in_descriptor,
    dead_sampler_in_descriptor,
    dead_view_in_framebuffer,
    dead_memory_behind_buffer,
    dead_memory_behind_image,
    dead_buffer_in_recording,
    dead_buffer_in_secondary,
    dead_buffer_then_sigkill,
}

fn dead_buffer(s: &Scene) {
    let buffer = s.buffer("victim", 256);
    s.destroy_early(buffer.handle);
    s.run(|cmd| cmd.fill(buffer, 0)); // guilty
}

fn dead_image(s: &Scene) {
    let image = s.image("victim", ImageDesc::COLOR);
    s.destroy_early(image.handle);
    s.run(|cmd| cmd.transition(image, Use::NOTHING, Use::COPY_DST)); // guilty
}

fn dead_pipeline(s: &Scene) {
    let pipeline = s.graphics("victim", Graphics::default());
    s.destroy_early(pipeline.handle);
    s.run(|cmd| cmd.bind(pipeline)); // guilty
}

/// A driver would give the dead buffer's handle to one of the new ones.
fn dead_buffer_with_successors(s: &Scene) {
    let buffer = s.buffer("victim", 256);
    s.destroy_early(buffer.handle);
    for _ in 0..8 {
        s.buffer("successor", 256);
    }
    s.run(|cmd| cmd.fill(buffer, 0)); // guilty
}

fn dead_image_behind_view(s: &Scene) {
    let image = s.image("victim", ImageDesc::COLOR);
    s.run(|cmd| cmd.transition(image, Use::NOTHING, Use::COLOR));
    let target = s.attachment(image);
    s.destroy_early(image.handle);
    s.run(|cmd| cmd.render(target, || {})); // guilty
}

fn dead_buffer_in_descriptor(s: &Scene) {
    let buffer = s.zeros("victim");
    let (pipeline, set) = s.word_copier(buffer, s.scratch());
    s.destroy_early(buffer.handle);
    s.run(|cmd| cmd.compute(pipeline, set, 1)); // guilty
}

fn sample_after(s: &Scene, destroy: impl FnOnce(vk::ImageView, vk::Sampler)) {
    let pipeline = s.sampling_pipeline();
    s.run(|cmd| {
        let view = s.view(s.painted(cmd, "victim", ImageDesc::COLOR, Use::SAMPLED));
        let sampler = s.sampler("victim sampler");
        let set = s.set(pipeline, &[Binding::sampled(view, sampler)]);
        destroy(view, sampler);
        s.render(cmd, || cmd.draw_with(pipeline, set)); // guilty
    });
}

fn dead_view_in_descriptor(s: &Scene) {
    sample_after(s, |view, _| s.destroy_early(view));
}

fn dead_sampler_in_descriptor(s: &Scene) {
    sample_after(s, |_, sampler| s.destroy_early(sampler));
}

fn dead_view_in_framebuffer(s: &Scene) {
    let target = s.attachment(s.image("victim", ImageDesc::COLOR));
    let pass = s.pass(target, Use::NOTHING, Use::COLOR);
    s.destroy_early(target.view);
    s.run(|cmd| cmd.render_pass(&pass, || {})); // guilty
}

// Memory is never held back, so the next two leave their commands unsubmitted.

fn dead_memory_behind_buffer(s: &Scene) {
    let buffer = s.buffer("victim", 256);
    s.destroy_early(buffer.memory);
    s.record(|cmd| cmd.fill(buffer, 0)); // guilty
}

fn dead_memory_behind_image(s: &Scene) {
    let image = s.image("victim", ImageDesc::COLOR);
    s.run(|cmd| cmd.transition(image, Use::NOTHING, Use::COPY_DST));
    s.destroy_early(image.memory);
    s.record(|cmd| cmd.clear(image)); // guilty
}

fn dead_buffer_in_recording(s: &Scene) {
    let buffer = s.buffer("victim", 256);
    let fill = s.record(|cmd| cmd.fill(buffer, 0));
    s.destroy_early(buffer.handle);
    s.wait(s.submit(fill)); // guilty
}

fn dead_buffer_in_secondary(s: &Scene) {
    let buffer = s.buffer("victim", 256);
    let fill = s.record_secondary(|cmd| cmd.fill(buffer, 0));
    let primary = s.record(|cmd| cmd.execute(fill));
    s.destroy_early(buffer.handle);
    s.wait(s.submit(primary)); // guilty
}

/// As if the driver had crashed on the call.
fn dead_buffer_then_sigkill(s: &Scene) {
    let buffer = s.buffer("victim", 256);
    s.destroy_early(buffer.handle);
    s.run(|cmd| {
        cmd.fill(buffer, 0); // guilty
        if s.faulty {
            unsafe { libc::raise(libc::SIGKILL) };
        }
    });
}
