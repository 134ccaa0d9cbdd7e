//! `uninitialized-read`: contents that nothing ever wrote.

use ash::vk::{self, AttachmentLoadOp as Load};

use crate::scene::Scene;
use crate::support::{Cmd, Image, ImageDesc, Rendering, Screen, Use};

scenarios! { Pair:
    unwritten_buffer,
    unwritten_buffer_half,
    unwritten_image_copied,
    unwritten_image_loaded,
    unwritten_image_sampled,
    unwritten_image_presented,
    unwritten_mip,
    unwritten_outside_render_area,
}

fn copy_after_filling(s: &Scene, bytes: u64) {
    let buffer = s.buffer("victim", 512);
    s.run(|cmd| {
        if bytes > 0 {
            cmd.fill(buffer.slice(0, bytes), 1);
        }
        cmd.barrier(Use::COPY_DST, Use::COPY_SRC);
        cmd.copy(buffer, s.scratch()); // guilty
    });
}

fn unwritten_buffer(s: &Scene) {
    copy_after_filling(s, s.pick(0, 512));
}

fn unwritten_buffer_half(s: &Scene) {
    copy_after_filling(s, s.pick(256, 512));
}

fn unwritten(s: &Scene, cmd: Cmd, usage: Use) -> Image {
    match s.faulty {
        true => s.blank(cmd, "victim", ImageDesc::COLOR, usage),
        false => s.painted(cmd, "victim", ImageDesc::COLOR, usage),
    }
}

fn unwritten_image_copied(s: &Scene) {
    s.run(|cmd| s.read_back(cmd, unwritten(s, cmd, Use::COPY_SRC))); // guilty
}

fn unwritten_image_loaded(s: &Scene) {
    s.run(|cmd| {
        let target = s.attachment(unwritten(s, cmd, Use::COLOR)).load(Load::LOAD);
        cmd.render(target, || {}); // guilty
    });
}

fn unwritten_image_sampled(s: &Scene) {
    s.run(|cmd| s.sample(cmd, s.sampled(unwritten(s, cmd, Use::SAMPLED)))); // guilty
}

fn unwritten_image_presented(s: &Scene) {
    s.require_swapchain();
    let fresh = Screen::new(s, ImageDesc::COLOR.side);
    let draw = |cmd: Cmd, image| {
        if !s.faulty {
            cmd.clear(image);
        }
    };
    fresh.frame(Use::COPY_DST, draw); // guilty
}

fn unwritten_mip(s: &Scene) {
    s.run(|cmd| {
        let image = s.blank(cmd, "victim", ImageDesc::COLOR.mips(3), Use::COPY_DST);
        cmd.clear(image.mip(1));
        cmd.transition(image, Use::COPY_DST, Use::COPY_SRC);
        s.read_back(cmd, image.mip(s.pick(2, 1))); // guilty
    });
}

fn unwritten_outside_render_area(s: &Scene) {
    let corner = vk::Rect2D::from(vk::Extent2D { width: 8, height: 8 });
    let opposite = corner.offset(vk::Offset2D { x: 24, y: 24 });
    s.run(|cmd| {
        let image = s.blank(cmd, "victim", ImageDesc::COLOR, Use::COLOR);
        cmd.render(Rendering { area: corner, ..s.attachment(image).into() }, || {});
        cmd.transition(image, Use::COLOR, Use::COPY_SRC);
        cmd.download_area(image, s.scratch(), s.pick(opposite, corner)); // guilty
    });
}
