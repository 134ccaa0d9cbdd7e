//! Hazards on images: transfers, layout transitions, and a pass's loads, stores and resolves.

use ash::vk::{self, AttachmentLoadOp as Load, ImageAspectFlags as Aspect, SUBPASS_EXTERNAL};

use crate::scene::Scene;
use crate::support::{Binding, Cmd, Graphics, Image, ImageDesc, Pass, Rendering, Use};

scenarios! { Pair:
    waw_clears,
    waw_same_mip,
    waw_same_plane needs MultiPlane,
    waw_blit,
    waw_resolve,
    waw_transition_after_clear,
    war_transition_after_copy,
    raw_sample_after_transition,
    raw_load_after_transition,
    waw_color_passes,
    waw_depth_passes,
    waw_overlapping_render_areas,
    waw_multiview_layer,
    waw_resolve_attachment,
    raw_after_final_layout,
    raw_input_attachment,
}

/// Clears an image and has `write` overwrite it by transfer.
fn overwritten(s: &Scene, source: ImageDesc, write: impl FnOnce(Cmd, Image, Image)) {
    s.run(|cmd| {
        let source = s.painted(cmd, "source", source, Use::COPY_SRC);
        let image = s.cleared(cmd, "victim", ImageDesc::COLOR);
        s.order(cmd, Use::COPY_DST, Use::COPY_DST);
        write(cmd, source, image);
    });
}

fn waw_clears(s: &Scene) {
    overwritten(s, ImageDesc::COLOR, |cmd, _, image| cmd.clear(image)); // guilty
}

fn waw_blit(s: &Scene) {
    overwritten(s, ImageDesc::COLOR, |cmd, from, to| cmd.blit(from, to)); // guilty
}

fn waw_resolve(s: &Scene) {
    overwritten(s, ImageDesc::MULTISAMPLED, |cmd, from, to| cmd.resolve(from, to)); // guilty
}

/// Uploads into two parts of an image, which are the same one if faulty. There is no barrier.
fn two_uploads(s: &Scene, desc: ImageDesc, parts: impl FnOnce(Image) -> [Image; 2]) {
    let source = s.zeros("source");
    s.run(|cmd| {
        let [first, other] = parts(s.blank(cmd, "victim", desc, Use::COPY_DST));
        cmd.upload(source, first);
        cmd.upload(source, s.pick(first, other)); // guilty
    });
}

fn waw_same_mip(s: &Scene) {
    two_uploads(s, ImageDesc::COLOR.mips(3), |image| [image.mip(1), image.mip(2)]);
}

fn waw_same_plane(s: &Scene) {
    let desc = ImageDesc {
        format: vk::Format::G8_B8_R8_3PLANE_444_UNORM,
        usage: ImageDesc::TRANSFERS,
        ..ImageDesc::COLOR
    };
    two_uploads(s, desc, |image| [Aspect::PLANE_1, Aspect::PLANE_2].map(|it| image.aspect(it)));
}

/// The right layout, but no wait for the last use.
fn hasty(s: &Scene, state: Use) -> Use {
    s.pick(Use::NOTHING.in_layout(state.layout), state)
}

fn waw_transition_after_clear(s: &Scene) {
    s.run(|cmd| {
        let image = s.cleared(cmd, "victim", ImageDesc::COLOR);
        cmd.transition(image, hasty(s, Use::COPY_DST), Use::SAMPLED); // guilty
    });
}

fn war_transition_after_copy(s: &Scene) {
    s.run(|cmd| {
        let image = s.painted(cmd, "victim", ImageDesc::COLOR, Use::COPY_SRC);
        s.read_back(cmd, image);
        cmd.legacy_transition(image, hasty(s, Use::COPY_SRC), Use::SAMPLED); // guilty
    });
}

fn raw_sample_after_transition(s: &Scene) {
    let ready_for = s.pick(Use::COMPUTE_READ.in_layout(Use::SAMPLED.layout), Use::SAMPLED);
    s.run(|cmd| {
        let image = s.painted(cmd, "victim", ImageDesc::COLOR, ready_for);
        s.sample(cmd, s.sampled(image)); // guilty
    });
}

fn raw_load_after_transition(s: &Scene) {
    let write_only = Use { access: vk::AccessFlags2::COLOR_ATTACHMENT_WRITE, ..Use::COLOR };
    s.run(|cmd| {
        let image = s.painted(cmd, "victim", ImageDesc::COLOR, s.pick(write_only, Use::COLOR));
        cmd.render(s.attachment(image).load(Load::LOAD), || {}); // guilty
    });
}

/// Two empty passes, each of which clears what `passes` gives it.
fn two_passes(
    s: &Scene,
    desc: ImageDesc,
    barrier: bool,
    passes: impl FnOnce(Cmd, Image) -> [Rendering; 2],
) {
    let usage = if desc.format == ImageDesc::DEPTH.format { Use::DEPTH } else { Use::COLOR };
    s.run(|cmd| {
        let [first, second] = passes(cmd, s.blank(cmd, "victim", desc, usage));
        cmd.render(first, || {});
        if barrier {
            cmd.barrier(usage, usage);
        }
        cmd.render(second, || {}); // guilty
    });
}

fn waw_color_passes(s: &Scene) {
    two_passes(s, ImageDesc::COLOR, !s.faulty, |_, image| [s.attachment(image).into(); 2]);
}

fn waw_depth_passes(s: &Scene) {
    two_passes(s, ImageDesc::DEPTH, !s.faulty, |_, image| [s.attachment(image).into(); 2]);
}

fn waw_overlapping_render_areas(s: &Scene) {
    let area = |x| vk::Rect2D {
        offset: vk::Offset2D { x, y: 0 },
        extent: vk::Extent2D { width: 16, height: 32 },
    };
    two_passes(s, ImageDesc::COLOR, false, |_, image| {
        [0, s.pick(8, 16)].map(|x| Rendering { area: area(x), ..s.attachment(image).into() })
    });
}

fn waw_multiview_layer(s: &Scene) {
    two_passes(s, ImageDesc::COLOR.layers(3), false, |_, image| {
        let first_two = Rendering { view_mask: 0b011, ..s.attachment(image).into() };
        [first_two, s.attachment(image.layer(s.pick(1, 2))).into()]
    });
}

fn waw_resolve_attachment(s: &Scene) {
    two_passes(s, ImageDesc::COLOR, !s.faulty, |cmd, image| {
        let samples = s.attachment(s.blank(cmd, "samples", ImageDesc::MULTISAMPLED, Use::COLOR));
        [
            Rendering { resolve_into: Some(s.view(image)), ..samples.into() },
            s.attachment(image).into(),
        ]
    });
}

fn raw_after_final_layout(s: &Scene) {
    let image = s.image("victim", ImageDesc::COLOR);
    let after = s.pick(Use::SAMPLED.in_layout(Use::COPY_SRC.layout), Use::COPY_SRC);
    let pass = s.pass(s.attachment(image), Use::NOTHING, after);
    s.run(|cmd| {
        cmd.render_pass(&pass, || {});
        s.read_back(cmd, image); // guilty
    });
}

/// The faulty dependency between the subpasses covers attachments, but not the shader's read.
fn raw_input_attachment(s: &Scene) {
    let input = Use { access: vk::AccessFlags2::INPUT_ATTACHMENT_READ, ..Use::SAMPLED };
    let targets = ["victim", "output"].map(|name| s.attachment(s.image(name, ImageDesc::COLOR)));
    let descriptions = [
        targets[0]
            .store(vk::AttachmentStoreOp::NONE)
            .description(Use::NOTHING.layout, input.layout),
        targets[1].description(Use::NOTHING.layout, Use::COLOR.layout),
    ];
    let references = [[Use::COLOR.reference(0)], [input.reference(0)], [Use::COLOR.reference(1)]];
    let subpasses = [
        vk::SubpassDescription::default().color_attachments(&references[0]),
        vk::SubpassDescription::default()
            .input_attachments(&references[1])
            .color_attachments(&references[2]),
    ];
    let dependencies = [
        Pass::dependency((SUBPASS_EXTERNAL, Use::NOTHING), (0, Use::COLOR)),
        Pass::dependency((0, Use::COLOR), (1, s.pick(Use::COLOR, input))),
    ];
    let info = vk::RenderPassCreateInfo::default()
        .attachments(&descriptions)
        .subpasses(&subpasses)
        .dependencies(&dependencies);
    let pass = s.pass_from(&info, &targets);
    let fragment = "
        layout(binding = 0, input_attachment_index = 0) uniform subpassInput previous;
        layout(location = 0) out vec4 color;
        void main() { color = subpassLoad(previous); }";
    let bindings = &[vk::DescriptorType::INPUT_ATTACHMENT];
    let pipeline = s.graphics(
        "compose",
        Graphics { fragment, bindings, subpass: (pass.handle, 1), ..Graphics::default() },
    );
    let set = s.set(pipeline, &[Binding::input_attachment(targets[0].view)]);
    s.run(|cmd| {
        cmd.render_pass(&pass, || {
            unsafe { s.cmd_next_subpass(cmd.handle, vk::SubpassContents::INLINE) };
            cmd.draw_with(pipeline, set); // guilty
        });
    });
}
