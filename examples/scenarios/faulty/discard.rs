//! `undefined-discard` and `undefined-retransition`: each way to lose contents, and to miss them.

use ash::vk::{
    self, AttachmentLoadOp as Load, AttachmentStoreOp as Store, ImageAspectFlags as Aspect,
};

use crate::scene::Scene;
use crate::support::{Binding, Cmd, Graphics, Image, ImageDesc, Use};

scenarios! { Pair:
    discard_by_barrier,
    discard_by_legacy_barrier,
    discard_by_event,
    discard_by_initial_layout,
    discard_by_pass_load_op,
    discard_by_pass_store_op,
    discard_by_rendering_load_op,
    discard_by_rendering_store_op,
    discard_in_secondary,
    discard_read_in_secondary,
    discard_across_submits,
    discard_across_frames,
    discard_of_another_mip,
    discard_of_another_layer,
    discard_of_another_aspect,
    discard_then_image_copy,
    discard_then_blit,
    discard_then_resolve,
    discard_then_load,
    discard_then_blend,
    discard_then_present,
    discard_then_sample,
    discard_then_storage_read,
    retransition_by_barrier,
    retransition_by_legacy_barrier,
}

/// A new image with contents, which a barrier readies for `usage` and, if faulty, discards.
fn lost(s: &Scene, cmd: Cmd, desc: ImageDesc, usage: Use) -> Image {
    let image = s.cleared(cmd, "victim", desc);
    cmd.transition(image, s.losing(Use::COPY_DST), usage); // guilty
    image
}

fn victim(s: &Scene, cmd: Cmd) -> Image {
    s.cleared(cmd, "victim", ImageDesc::COLOR)
}

fn discard_by_barrier(s: &Scene) {
    s.run(|cmd| s.read_back(cmd, lost(s, cmd, ImageDesc::COLOR, Use::COPY_SRC)));
}

fn discard_by_legacy_barrier(s: &Scene) {
    s.run(|cmd| {
        let image = victim(s, cmd);
        cmd.legacy_transition(image, s.losing(Use::COPY_DST), Use::COPY_SRC); // guilty
        s.read_back(cmd, image);
    });
}

fn discard_by_event(s: &Scene) {
    s.run(|cmd| {
        let image = victim(s, cmd);
        let barriers = [image.barrier(s.losing(Use::COPY_DST), Use::COPY_SRC)];
        cmd.split_barrier(vk::DependencyInfo::default().image_memory_barriers(&barriers)); // guilty
        s.read_back(cmd, image);
    });
}

/// An empty render pass on an image with contents, which is read afterwards.
fn through_pass(s: &Scene, before: Use, load: Load, store: Store) {
    s.run(|cmd| {
        let image = victim(s, cmd);
        let pass = s.pass(s.attachment(image).load(load).store(store), before, Use::COPY_SRC);
        cmd.render_pass(&pass, || {}); // guilty
        s.read_back(cmd, image);
    });
}

fn discard_by_initial_layout(s: &Scene) {
    through_pass(s, s.losing(Use::COPY_DST), Load::LOAD, Store::STORE);
}

fn discard_by_pass_load_op(s: &Scene) {
    through_pass(s, Use::COPY_DST, s.pick(Load::DONT_CARE, Load::LOAD), Store::STORE);
}

fn discard_by_pass_store_op(s: &Scene) {
    through_pass(s, Use::COPY_DST, Load::LOAD, s.pick(Store::DONT_CARE, Store::STORE));
}

/// The same with dynamic rendering.
fn through_rendering(s: &Scene, load: Load, store: Store, draws: impl FnOnce(Cmd)) {
    s.run(|cmd| {
        let image = s.painted(cmd, "victim", ImageDesc::COLOR, Use::COLOR);
        let target = s.attachment(image).load(load).store(store);
        cmd.render(target, || draws(cmd)); // guilty
        cmd.transition(image, Use::COLOR, Use::COPY_SRC);
        s.read_back(cmd, image);
    });
}

fn discard_by_rendering_load_op(s: &Scene) {
    through_rendering(s, s.pick(Load::DONT_CARE, Load::LOAD), Store::STORE, |_| {});
}

fn discard_by_rendering_store_op(s: &Scene) {
    through_rendering(s, Load::CLEAR, s.pick(Store::DONT_CARE, Store::STORE), |_| {});
}

fn discard_in_secondary(s: &Scene) {
    s.run(|cmd| {
        let image = victim(s, cmd);
        cmd.execute(s.record_secondary(|secondary| {
            secondary.transition(image, s.losing(Use::COPY_DST), Use::COPY_SRC); // guilty
        }));
        s.read_back(cmd, image);
    });
}

fn discard_read_in_secondary(s: &Scene) {
    s.run(|cmd| {
        let image = lost(s, cmd, ImageDesc::COLOR, Use::COPY_SRC);
        cmd.execute(s.record_secondary(|secondary| s.read_back(secondary, image)));
    });
}

/// Writes, discards and reads in three submissions, with `between` before the last.
fn in_three_submits(s: &Scene, between: impl FnOnce()) {
    let image = s.image("victim", ImageDesc::COLOR);
    s.run(|cmd| {
        cmd.transition(image, Use::NOTHING, Use::COPY_DST);
        cmd.clear(image);
    });
    s.run(|cmd| cmd.transition(image, s.losing(Use::COPY_DST), Use::COPY_SRC)); // guilty
    between();
    s.run(|cmd| s.read_back(cmd, image));
}

fn discard_across_submits(s: &Scene) {
    in_three_submits(s, || {});
}

fn discard_across_frames(s: &Scene) {
    in_three_submits(s, || s.screen.blank_frame());
}

/// Writes two parts of an image in turn; the second's barrier should not cover the first.
fn part_by_part(s: &Scene, desc: ImageDesc, parts: impl FnOnce(Image) -> [Image; 2]) {
    s.run(|cmd| {
        let image = s.image("victim", desc);
        let [first, second] = parts(image);
        cmd.transition(first, Use::NOTHING, Use::COPY_DST);
        cmd.clear(first);
        cmd.transition(s.pick(image, second), Use::COPY_DST.discarded(), Use::COPY_DST); // guilty
        cmd.clear(second);
        cmd.transition(image, Use::COPY_DST, Use::COPY_SRC);
        s.read_back(cmd, second);
        s.read_back(cmd, first);
    });
}

fn discard_of_another_mip(s: &Scene) {
    part_by_part(s, ImageDesc::COLOR.mips(2), |image| [image.mip(1), image.mip(0)]);
}

fn discard_of_another_layer(s: &Scene) {
    part_by_part(s, ImageDesc::COLOR.layers(2), |image| [image.layer(1), image.layer(0)]);
}

fn discard_of_another_aspect(s: &Scene) {
    part_by_part(s, ImageDesc::DEPTH_STENCIL, |image| {
        [Aspect::STENCIL, Aspect::DEPTH].map(|it| image.aspect(it))
    });
}

/// Transfers a lost image into another.
fn transferred(s: &Scene, desc: ImageDesc, transfer: impl FnOnce(Cmd, Image, Image)) {
    s.run(|cmd| {
        let target = s.blank(cmd, "target", ImageDesc::COLOR, Use::COPY_DST);
        transfer(cmd, lost(s, cmd, desc, Use::COPY_SRC), target);
    });
}

fn discard_then_image_copy(s: &Scene) {
    transferred(s, ImageDesc::COLOR, |cmd, from, to| cmd.copy_image(from, to));
}

fn discard_then_blit(s: &Scene) {
    transferred(s, ImageDesc::COLOR, |cmd, from, to| cmd.blit(from, to));
}

fn discard_then_resolve(s: &Scene) {
    transferred(s, ImageDesc::MULTISAMPLED, |cmd, from, to| cmd.resolve(from, to));
}

fn discard_then_load(s: &Scene) {
    s.run(|cmd| {
        let target = s.attachment(lost(s, cmd, ImageDesc::COLOR, Use::COLOR));
        cmd.render(target.load(Load::LOAD), || {});
    });
}

fn discard_then_blend(s: &Scene) {
    let additive = s.graphics("additive", Graphics { blend: true, ..Graphics::default() });
    through_rendering(s, s.pick(Load::DONT_CARE, Load::LOAD), Store::STORE, |cmd| {
        cmd.bind(additive);
        cmd.draw(3);
    });
}

fn discard_then_present(s: &Scene) {
    s.require_swapchain();
    let image = s.screen.acquire();
    s.screen.submit_and_present(s.record(|cmd| {
        cmd.transition(image, Use::ACQUIRED, Use::COPY_DST);
        cmd.clear(image);
        cmd.transition(image, s.losing(Use::COPY_DST), Use::PRESENT); // guilty
    }));
    s.screen.wait_for_frame();
}

fn discard_then_sample(s: &Scene) {
    s.run(|cmd| s.sample(cmd, s.sampled(lost(s, cmd, ImageDesc::COLOR, Use::SAMPLED))));
}

fn discard_then_storage_read(s: &Scene) {
    let source = "
        layout(binding = 0, r32ui) readonly uniform uimage2D picture;
        layout(binding = 1) writeonly buffer Output { uint word; };
        void main() { word = imageLoad(picture, ivec2(0)).r; }";
    let kinds = [vk::DescriptorType::STORAGE_IMAGE, vk::DescriptorType::STORAGE_BUFFER];
    let pipeline = s.compute("load texel", source, &kinds);
    s.run(|cmd| {
        let view = s.view(lost(s, cmd, ImageDesc::STORAGE, Use::COMPUTE_READ));
        cmd.compute(
            pipeline,
            s.set(pipeline, &[Binding::storage_image(view), Binding::storage(s.scratch())]),
            1,
        );
    });
}

fn retransition_by_barrier(s: &Scene) {
    s.run(|cmd| _ = lost(s, cmd, ImageDesc::COLOR, Use::SAMPLED));
}

fn retransition_by_legacy_barrier(s: &Scene) {
    s.run(|cmd| {
        let image = victim(s, cmd);
        cmd.legacy_transition(image, s.losing(Use::COPY_DST), Use::SAMPLED); // guilty
    });
}
