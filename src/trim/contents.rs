//! The contents of memory, buffers and images: what to read back, and the blocks that restore it.
//!
//! Memory that the host has mapped is restored whole, since later fills carry only what changes.
//! Other buffers and plain images get the format's own blocks. Those blocks give a whole image one
//! layout and every plane the full size, so the remaining images are uploaded by ordinary calls.

use super::Gpu;
use super::layouts::{Image, Run};
use super::ledger::Ledger;
use super::objects::Made;
use super::script::{Queue, Script, Staging, fields};
use crate::codec::Id;
use crate::format::MetaKind;
use crate::schema::{Format, HandleType, vk};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

/// A resource to copy into host memory.
pub struct Reading<'a> {
    pub id: Id,
    pub size: u64,
    pub queue: Queue,
    /// `None` for a buffer.
    pub image: Option<&'a Image>,
    pub runs: Vec<Run>,
    pub regions: Vec<Region>,
}

/// Some layers of one mip level of one aspect, tightly packed.
pub struct Region {
    pub offset: u64,
    pub size: u64,
    /// The position of its run.
    pub run: usize,
    pub aspect: u32,
    pub mip: u32,
    pub layers: (u32, u32),
    pub extent: [u32; 3],
}

/// The largest resource that one block can restore.
const LARGEST: u64 = (4 << 30) - (64 << 10);

fn regions(image: &Image, runs: &[Run]) -> Option<Vec<Region>> {
    let (format, mut regions, mut end) = (Format::of(image.format)?, Vec::new(), 0u64);
    for (at, run) in runs.iter().enumerate() {
        let aspects = image.aspects.iter().enumerate();
        for (plane, &aspect) in aspects.filter(|it| image.names(run.aspects, *it.1)) {
            let divisors = format
                .planes
                .get(plane)
                .map_or([1; 3], |it| [it.width_divisor, it.height_divisor, 1]);
            let is_depth_or_stencil = format.depth_bits + format.stencil_bits > 0;
            let alignment = if is_depth_or_stencil { 4 } else { format.copy_block_size(aspect) };
            for mip in run.mips.0..run.mips.0 + run.mips.1 {
                let extent =
                    [0, 1, 2].map(|axis| ((image.extent[axis] / divisors[axis]) >> mip).max(1));
                let offset = end.next_multiple_of(alignment.into());
                let size = format.copy_span(aspect, extent, run.layers.1, 0, 0);
                regions.push(Region {
                    offset,
                    size,
                    run: at,
                    aspect,
                    mip,
                    layers: run.layers,
                    extent,
                });
                end = offset + size;
            }
        }
    }
    Some(regions)
}

/// Restores the contents and layouts of one device's resources. Returns how many could not be read.
pub fn write(
    ledger: &Ledger,
    queue: Queue,
    made: &Made,
    gpu: &mut dyn Gpu,
    script: &mut Script,
) -> usize {
    let (device, objects) = (queue.device, &ledger.objects);
    let own = |ty| {
        objects
            .of_type(ty)
            .into_iter()
            .filter(|id| made.has(*id) && objects.device_of(*id) == device)
    };
    let mut filled = FxHashMap::default();
    for memory in own(HandleType::DEVICE_MEMORY) {
        gpu.read_mapped(memory, &mut |offset, bytes| {
            script.fill(device, memory.0, offset, bytes);
            filled.insert(memory, offset..offset + bytes.len() as u64);
        });
    }
    let (mut readings, mut unread) = (Vec::new(), 0);
    for id in own(HandleType::BUFFER) {
        let Some(buffer) = ledger.memory.buffers.get(&id) else { continue };
        let is_wanted = match buffer.place {
            Some((memory, start)) => !(filled.get(&memory))
                .is_some_and(|bytes| bytes.start <= start && start + buffer.size <= bytes.end),
            None => buffer.is_sparse && ledger.memory.is_sparsely_backed(id, made),
        };
        if is_wanted && buffer.is_readable && buffer.size <= LARGEST {
            let (runs, regions) = Default::default();
            readings.push(Reading { id, size: buffer.size, queue, image: None, runs, regions });
        } else {
            unread += usize::from(is_wanted);
        }
    }
    let mut unmoved = FxHashMap::default();
    for id in own(HandleType::IMAGE) {
        let Some(image) = ledger.layouts.images.get(&id) else { continue };
        let is_backed = match (image.swapchain.is_null(), image.is_sparse) {
            // Until a submit has used it, the presentation engine may still be reading it.
            (false, _) => ledger.swapchains.holds(image.swapchain, id) && image.family.is_some(),
            (_, true) => ledger.memory.is_sparsely_backed(id, made),
            _ => ledger.memory.image_memory.get(&id).is_some_and(|memory| !memory.is_null()),
        };
        let runs = image.runs();
        if !is_backed || runs.is_empty() {
            continue;
        }
        let queue =
            image.family.and_then(|family| ledger.queue_of(device, family)).unwrap_or(queue);
        unmoved.insert(id, (image, queue));
        let regions = regions(image, &runs).filter(|_| image.is_readable).unwrap_or_default();
        match regions.last().map(|last| last.offset + last.size) {
            Some(size @ ..=LARGEST) => {
                readings.push(Reading { id, size, queue, image: Some(image), runs, regions })
            }
            // An attachment that cannot be copied from is a transient one, with nothing to keep.
            _ => unread += usize::from(!image.is_transient),
        }
    }
    // Replay defers the format's own blocks to the end marker, so calls come after all of them.
    readings.sort_by_key(|reading| (!reading.has_own_block(), reading.queue.family));
    let (by_block, by_calls) = readings.split_at(readings.partition_point(Reading::has_own_block));
    let sizes = || by_block.iter().map(|reading| reading.size);
    let begin = [
        device.0,
        sizes().sum::<u64>().min(128 << 20).max(sizes().max().unwrap_or(4)),
        sizes().max().unwrap_or(4),
    ];
    script.meta(MetaKind::BEGIN_INIT, &fields(&begin, &[]), &[]);
    unread += readings.len();
    gpu.read(by_block, &mut |reading, bytes, _| {
        reading.write_block(bytes, script);
        unmoved.remove(&reading.id);
        unread -= 1;
    });
    script.meta(MetaKind::END_INIT, &fields(&[device.0], &[]), &[]);
    gpu.read(by_calls, &mut |reading, bytes, staging| {
        reading.write_upload(bytes, staging, script);
        unmoved.remove(&reading.id);
        unread -= 1;
    });
    let mut unmoved: Vec<_> = unmoved.into_iter().collect();
    unmoved.sort_unstable_by_key(|(id, (_, queue))| (queue.family, *id));
    for group in unmoved.chunk_by(|a, b| a.1.1 == b.1.1) {
        script.run(group[0].1.1, |script, commands| {
            for (id, (image, _)) in group {
                transition(script, commands, *id, &image.runs(), |run| {
                    (vk::IMAGE_LAYOUT_UNDEFINED, run.layout)
                });
            }
        });
    }
    unread
}

/// Moves each run from one layout to another, after all earlier work and before all later work.
fn transition(
    script: &mut Script,
    commands: u64,
    image: Id,
    runs: &[Run],
    layouts: impl Fn(&Run) -> (u32, u32),
) {
    let barrier = |run: &Run| {
        json!({
            "srcAccessMask": vk::ACCESS_MEMORY_WRITE_BIT,
            "dstAccessMask": vk::ACCESS_MEMORY_READ_BIT | vk::ACCESS_MEMORY_WRITE_BIT,
            "oldLayout": layouts(run).0,
            "newLayout": layouts(run).1,
            "srcQueueFamilyIndex": vk::QUEUE_FAMILY_IGNORED,
            "dstQueueFamilyIndex": vk::QUEUE_FAMILY_IGNORED,
            "image": image.0,
            "subresourceRange": {
                "aspectMask": run.aspects,
                "baseMipLevel": run.mips.0,
                "levelCount": run.mips.1,
                "baseArrayLayer": run.layers.0,
                "layerCount": run.layers.1,
            },
        })
    };
    script.call(
        "vkCmdPipelineBarrier",
        json!({
            "commandBuffer": commands,
            "srcStageMask": vk::PIPELINE_STAGE_ALL_COMMANDS_BIT,
            "dstStageMask": vk::PIPELINE_STAGE_ALL_COMMANDS_BIT,
            "pImageMemoryBarriers": Value::from_iter(runs.iter().map(barrier)),
        }),
    );
}

impl Reading<'_> {
    fn has_own_block(&self) -> bool {
        self.image.is_none_or(|image| {
            let is_plain =
                image.aspects.len() == 1 && !image.is_linear && image.swapchain.is_null();
            image.samples > 1
                || is_plain && image.uniform_layout().is_some() && self.queue.family == 0
        })
    }

    fn write_block(&self, bytes: &[u8], script: &mut Script) {
        let (device, id) = (self.queue.device.0, self.id.0);
        if self.image.is_none() {
            return script.meta(
                MetaKind::INIT_BUFFER,
                &fields(&[device, id, self.size], &[]),
                bytes,
            );
        }
        for mips in self.regions.chunk_by(|a, b| a.aspect == b.aspect) {
            let (first, last) = (&mips[0], &mips[mips.len() - 1]);
            let bytes = &bytes[first.offset as usize..(last.offset + last.size) as usize];
            let narrow = [first.aspect, self.runs[0].layout, mips.len() as u32];
            let sizes: Vec<_> = mips.iter().map(|mip| mip.size).collect();
            let head = [fields(&[device, id, bytes.len() as u64], &narrow), fields(&sizes, &[])];
            script.meta(MetaKind::INIT_IMAGE, &head.concat(), bytes);
        }
    }

    fn write_upload(&self, bytes: &[u8], staging: Staging, script: &mut Script) {
        const TARGET: u32 = vk::IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL;
        let usage = vk::BUFFER_USAGE_TRANSFER_SRC_BIT;
        let upload = script.upload(self.queue.device, bytes, usage, staging);
        let regions = self.regions.iter().map(|region| {
            json!({
                "bufferOffset": region.offset,
                "imageSubresource": {
                    "aspectMask": region.aspect,
                    "mipLevel": region.mip,
                    "baseArrayLayer": region.layers.0,
                    "layerCount": region.layers.1,
                },
                "imageExtent": {"width": region.extent[0], "height": region.extent[1], "depth": region.extent[2]},
            })
        });
        script.run(self.queue, |script, commands| {
            transition(script, commands, self.id, &self.runs, |_| {
                (vk::IMAGE_LAYOUT_UNDEFINED, TARGET)
            });
            script.call(
                "vkCmdCopyBufferToImage",
                json!({
                    "commandBuffer": commands,
                    "srcBuffer": upload.buffer,
                    "dstImage": self.id.0,
                    "dstImageLayout": TARGET,
                    "pRegions": Value::from_iter(regions),
                }),
            );
            transition(script, commands, self.id, &self.runs, |run| (TARGET, run.layout));
        });
        script.release(upload);
    }
}
