//! `layout-mismatch`: each place that states a layout, given an image that is in another.

use ash::vk::{self, AttachmentLoadOp as Load, ImageLayout as Layout};

use crate::scene::{PIXELS, Scene};
use crate::support::{Cmd, Image, ImageDesc, Use};

scenarios! { Pair:
    layout_in_barrier,
    layout_in_later_submit,
    layout_in_secondary,
    layout_in_copy,
    layout_of_one_layer,
    layout_in_rendering,
    layout_in_render_pass,
    layout_in_descriptor,
    layout_at_present,
    layout_in_host_copy needs HostImageCopy,
}

/// An image with contents, synchronised for `usage` but, if faulty, left in `GENERAL`.
fn astray(s: &Scene, cmd: Cmd, usage: Use) -> Image {
    s.painted(cmd, "victim", ImageDesc::COLOR, s.pick(usage.in_layout(Layout::GENERAL), usage))
}

fn layout_in_barrier(s: &Scene) {
    s.run(|cmd| cmd.transition(astray(s, cmd, Use::SAMPLED), Use::SAMPLED, Use::COPY_SRC)); // guilty
}

fn layout_in_later_submit(s: &Scene) {
    let mut image = None;
    s.run(|cmd| image = Some(astray(s, cmd, Use::SAMPLED)));
    s.run(|cmd| cmd.legacy_transition(image.unwrap(), Use::SAMPLED, Use::COPY_SRC)); // guilty
}

fn layout_in_secondary(s: &Scene) {
    s.run(|cmd| {
        let image = astray(s, cmd, Use::COPY_SRC);
        cmd.execute(s.record_secondary(|secondary| s.read_back(secondary, image))); // guilty
    });
}

fn layout_in_copy(s: &Scene) {
    s.run(|cmd| s.read_back(cmd, astray(s, cmd, Use::COPY_SRC))); // guilty
}

fn layout_of_one_layer(s: &Scene) {
    s.run(|cmd| {
        let image = s.cleared(cmd, "victim", ImageDesc::COLOR.layers(2));
        let second = s.pick(Use::COPY_SRC.in_layout(Layout::GENERAL), Use::COPY_SRC);
        cmd.transition(image.layer(0), Use::COPY_DST, Use::COPY_SRC);
        cmd.transition(image.layer(1), Use::COPY_DST, second);
        s.read_back(cmd, image); // guilty
    });
}

fn layout_in_rendering(s: &Scene) {
    s.run(|cmd| cmd.render(s.attachment(astray(s, cmd, Use::COLOR)), || {})); // guilty
}

fn layout_in_render_pass(s: &Scene) {
    s.run(|cmd| {
        let target = s.attachment(astray(s, cmd, Use::COLOR)).load(Load::LOAD);
        cmd.render_pass(&s.pass(target, Use::COLOR, Use::COLOR), || {}); // guilty
    });
}

fn layout_in_descriptor(s: &Scene) {
    s.run(|cmd| s.sample(cmd, s.sampled(astray(s, cmd, Use::SAMPLED)))); // guilty
}

fn layout_at_present(s: &Scene) {
    s.require_swapchain();
    let image = s.screen.acquire();
    let last = s.pick(Use::PRESENT.in_layout(Layout::GENERAL), Use::PRESENT);
    let cmd = s.record(|cmd| {
        cmd.transition(image, Use::ACQUIRED, Use::COPY_DST);
        cmd.clear(image);
        cmd.transition(image, Use::COPY_DST, last);
    });
    s.screen.submit_and_present(cmd); // guilty
    s.screen.wait_for_frame();
}

fn layout_in_host_copy(s: &Scene) {
    let usage = ImageDesc::TRANSFERS | vk::ImageUsageFlags::HOST_TRANSFER_EXT;
    let image = s.image("victim", ImageDesc { usage, ..ImageDesc::COLOR });
    s.run(|cmd| cmd.transition(image, Use::NOTHING, Use::ANYTHING));
    let pixels = [0u32; PIXELS];
    let regions = [vk::MemoryToImageCopyEXT::default()
        .host_pointer(pixels.as_ptr().cast())
        .image_subresource(image.subresource())
        .image_extent(image.extent().into())];
    let info = vk::CopyMemoryToImageInfoEXT::default()
        .dst_image(image.handle)
        .dst_image_layout(s.pick(Layout::TRANSFER_DST_OPTIMAL, Layout::GENERAL))
        .regions(&regions);
    let host = s.extension(ash::ext::host_image_copy::Device::new);
    unsafe { host.copy_memory_to_image(&info) }.unwrap(); // guilty
}
