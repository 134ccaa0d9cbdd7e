//! Records the clears, each between two full barriers that leave the image's layout as it was.

use super::Poison;
use ash::vk::{self as c, Handle, ImageAspectFlags as Aspects, ImageLayout as Layout};

/// Magenta. In integer formats these bits are large numbers.
const COLOR: c::ClearColorValue = c::ClearColorValue { float32: [1.0, 0.0, 1.0, 1.0] };
/// Neither end of the range, so that it shows whichever way depth runs.
const DEPTH_STENCIL: c::ClearDepthStencilValue =
    c::ClearDepthStencilValue { depth: 0.375, stencil: 0xa5 };

pub fn value(is_color: bool) -> c::ClearValue {
    if is_color {
        c::ClearValue { color: COLOR }
    } else {
        c::ClearValue { depth_stencil: DEPTH_STENCIL }
    }
}

pub struct Discard {
    pub image: c::Image,
    /// With the aspects that a barrier has to name.
    pub range: c::ImageSubresourceRange,
    pub lost: Aspects,
    pub layout: Layout,
}

impl Poison {
    /// # Safety
    /// `commands` is being recorded, outside a pass, and each image is in the stated layout there.
    pub unsafe fn clear(&self, commands: c::CommandBuffer, discards: &[Discard]) {
        if discards.is_empty() {
            return;
        }
        let abilities =
            self.commands.get(&commands.as_raw()).map(|it| it.abilities).unwrap_or_default();
        for &Discard { image, range, lost, layout } in discards {
            let needs = match lost {
                Aspects::COLOR => c::QueueFlags::GRAPHICS | c::QueueFlags::COMPUTE,
                _ => c::QueueFlags::GRAPHICS,
            };
            if !self.images.contains_key(&image.as_raw())
                || !abilities.intersects(needs)
                || layout == Layout::SHARED_PRESENT_KHR
            {
                continue;
            }
            let (stages, access) = (
                c::PipelineStageFlags::ALL_COMMANDS,
                c::AccessFlags::MEMORY_READ | c::AccessFlags::MEMORY_WRITE,
            );
            let barrier = c::ImageMemoryBarrier::default()
                .image(image)
                .subresource_range(range)
                .src_access_mask(access)
                .dst_access_mask(access)
                .src_queue_family_index(c::QUEUE_FAMILY_IGNORED)
                .dst_queue_family_index(c::QUEUE_FAMILY_IGNORED);
            let (target, ranges) = (Layout::TRANSFER_DST_OPTIMAL, [range.aspect_mask(lost)]);
            // SAFETY: the caller's promise, and the image and the queue allow clears.
            unsafe {
                let transition = |from, to| {
                    let barriers = [barrier.old_layout(from).new_layout(to)];
                    self.device.cmd_pipeline_barrier(
                        commands,
                        stages,
                        stages,
                        Default::default(),
                        &[],
                        &[],
                        &barriers,
                    );
                };
                transition(layout, target);
                match lost {
                    Aspects::COLOR => {
                        self.device.cmd_clear_color_image(commands, image, target, &COLOR, &ranges)
                    }
                    _ => self.device.cmd_clear_depth_stencil_image(
                        commands,
                        image,
                        target,
                        &DEPTH_STENCIL,
                        &ranges,
                    ),
                }
                transition(target, layout);
            }
        }
    }
}
