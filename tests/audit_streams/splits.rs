//! What a recording settles by itself is what the submit would have: the first finding about contents
//! and layouts is the same, however the commands are split into command buffers.

use crate::stream::{EXTENT, Shader, Stream, call};
use crate::work::{ALL, ANYTHING, FIRST, RENDERED, Side, rendering, transition};
use ash::vk::{self, AttachmentLoadOp as Load, AttachmentStoreOp as Store, ImageLayout as Layout};
use fastrand::Rng;
use vkwitness::finding::Severity;

struct Scene {
    image: u64,
    /// Of each layer.
    views: [vk::ImageView; 2],
    buffer: u64,
    /// Mapped, for the other end of copies.
    staging: u64,
    pipeline: u64,
    set: u64,
    /// Of each layer.
    layouts: [Layout; 2],
}

impl Scene {
    fn new(s: &mut Stream) -> Self {
        let (image, buffer) = (s.image(2), s.buffer(64));
        Self {
            image,
            views: [0, 1].map(|layer| s.view_of(image, ALL.base_array_layer(layer).layer_count(1))),
            buffer,
            staging: s.mapped_buffer(64).0,
            pipeline: s.graphics(Shader::ReadsSome, &Default::default()),
            set: s.set_with(buffer),
            layouts: [Layout::UNDEFINED; 2],
        }
    }

    fn command(&mut self, s: &mut Stream, commands: u64, dice: &mut Rng) {
        let layer = dice.usize(..2);
        let layout = if dice.u8(..40) == 0 { Layout::GENERAL } else { self.layouts[layer] };
        let (x, width) = dice.choice([(0, 4), (0, 4), (0, 2), (2, 2), (1, 2)]).unwrap();
        let region = vk::BufferImageCopy::default()
            .image_subresource(FIRST.base_array_layer(layer as u32))
            .image_offset(vk::Offset3D::default().x(x))
            .image_extent(EXTENT.width(width));
        let (stated, offset) = (layout.as_raw() as u64, 16 * dice.u64(..3));
        match if layout == Layout::UNDEFINED { 0 } else { dice.u8(..12) } {
            0..2 => {
                let old = if dice.bool() { layout } else { Layout::UNDEFINED };
                self.layouts[layer] = if dice.bool() { Layout::GENERAL } else { RENDERED.2 };
                let [from, to] =
                    [old, self.layouts[layer]].map(|it| Side(ANYTHING.0, ANYTHING.1, it));
                let part = ALL.base_array_layer(layer as u32).layer_count(1);
                s.image_barrier(commands, transition(self.image, from, to).subresource_range(part));
            }
            2..5 => call!(
                s,
                vkCmdCopyBufferToImage(commands, self.staging, self.image, stated, 1, &region)
            ),
            5 => call!(
                s,
                vkCmdCopyImageToBuffer(commands, self.image, stated, self.staging, 1, &region)
            ),
            6..9 => {
                let attachments = [vk::RenderingAttachmentInfo::default()
                    .image_view(self.views[layer])
                    .image_layout(layout)
                    .load_op(dice.choice([Load::LOAD, Load::CLEAR, Load::DONT_CARE]).unwrap())
                    .store_op(
                        dice.choice([Store::STORE, Store::STORE, Store::DONT_CARE]).unwrap(),
                    )];
                let mut info = rendering().color_attachments(&attachments);
                (info.render_area.offset.x, info.render_area.extent.width) = (x, width);
                call!(s, vkCmdBeginRendering(commands, &info));
                if dice.u8(..4) > 0 {
                    s.draw(commands, self.pipeline, self.set);
                }
                call!(s, vkCmdEndRendering(commands));
            }
            9 | 10 => s.copy(commands, (self.staging, 0), (self.buffer, offset), 32),
            _ => s.copy(commands, (self.buffer, offset), (self.staging, 0), 32),
        }
        s.barrier(commands, ANYTHING, ANYTHING);
    }
}

/// The rules that the first `count` commands break, with so many in each command buffer.
fn play(seed: u64, count: usize, length: usize) -> Vec<(String, Severity)> {
    let (mut s, mut dice) = (Stream::default(), Rng::with_seed(seed));
    let mut scene = Scene::new(&mut s);
    for start in (0..count).step_by(length) {
        s.run(0, |s, commands| {
            if start == 0 {
                s.copy(commands, (scene.staging, 0), (scene.buffer, 0), 16);
                s.barrier(commands, ANYTHING, ANYTHING);
            }
            (start..count.min(start + length)).for_each(|_| scene.command(s, commands, &mut dice));
        });
    }
    let mut broken = Vec::from_iter(s.findings().into_iter().map(|it| (it.rule, it.severity)));
    broken.retain(|it| it.1 > Severity::Note);
    broken.sort();
    broken.dedup();
    broken
}

#[test]
fn findings_do_not_depend_on_the_split() {
    const SEEDS: u64 = if cfg!(debug_assertions) { 150 } else { 10_000 };
    let mut faulty = 0;
    for seed in 0..SEEDS {
        let count = (1..16).find(|count| !play(seed, *count, 1).is_empty()).unwrap_or(16);
        let expected = play(seed, count, 1);
        for length in [3, count] {
            assert_eq!(play(seed, count, length), expected, "seed {seed}, {length} in each");
        }
        faulty += u64::from(!expected.is_empty());
    }
    assert!(faulty > SEEDS / 4);
}
