//! The contents of memory, buffers and images: what to read back, and the blocks that restore it.
//!
//! Memory that the host has mapped is restored whole, since later fills carry only what changes.
//! Other buffers and plain images get the format's own blocks. Those blocks give a whole image one
//! layout, every plane the full size, and a buffer all of its bytes, so the rest is uploaded by
//! ordinary calls, in pieces.

use super::layouts::{Image, Run};
use super::ledger::Ledger;
use super::objects::Made;
use super::regions::{self, PIECE_SIZE, Region};
use super::script::{Needs, Queue, Script, fields};
use super::{Gpu, samples};
use crate::codec::Id;
use crate::format::MetaKind;
use crate::schema::{Format, HandleType, vk};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};
use std::ops::Range;

/// A resource to copy into host memory.
pub struct Reading<'a> {
    pub id: Id,
    pub size: u64,
    /// If it is only a piece: where that starts in a buffer, or which of an image's it is.
    pub piece: Option<u64>,
    pub queue: Queue,
    /// `None` for a buffer.
    pub image: Option<&'a Image>,
    pub runs: Vec<Run>,
    pub regions: Vec<Region>,
}

/// What a reading brought.
#[derive(Clone, Copy)]
pub struct Readout<'a> {
    pub bytes: &'a [u8],
    /// Of the buffer that has them.
    pub landing: Needs,
    /// Of the twin of a multisampled image.
    pub twin: Option<Needs>,
}

/// The largest resource that one block can restore.
const LARGEST: u64 = (4 << 30) - (64 << 10);

/// Restores the contents and layouts of one device's resources. Returns how many could not be read.
/// Images follow the buffers that share their memory, unless they are `overlaid`.
pub fn write(
    ledger: &Ledger,
    queue: Queue,
    made: &Made,
    overlaid: &[Id],
    gpu: &mut dyn Gpu,
    script: &mut Script,
) -> usize {
    let (device, objects) = (queue.device, &ledger.objects);
    let own = |ty| objects.of_device(device, ty).filter(|id| made.has(*id));
    let (mut readings, mut unreadable, mut unread) = (Vec::new(), Vec::new(), 0);
    for id in own(HandleType::IMAGE) {
        let Some(image) = ledger.layouts.images.get(&id) else { continue };
        let is_backed = match (image.swapchain.is_null(), image.is_sparse) {
            // Until a submit has used it, the presentation engine may still be reading it.
            (false, _) => ledger.swapchains.holds(image.swapchain, id) && image.family.is_some(),
            (_, true) => ledger.sparse.was_bound(id),
            _ => ledger.memory.image_memory.get(&id).is_some_and(|memory| !memory.is_null()),
        };
        if !is_backed || image.runs().is_empty() {
            continue;
        }
        let queue =
            image.family.and_then(|family| ledger.queue_of(device, family)).unwrap_or(queue);
        let resident = |levels, format: &Format| match image.is_sparse {
            true => ledger.sparse.resident_regions(id, levels, format, made),
            false => levels,
        };
        let parts = Reading::of_image(id, image, queue, resident);
        match parts.filter(|_| !ledger.sparse.dangles(id, made)) {
            Some(parts) if !parts.is_empty() => readings.extend(parts),
            parts => {
                // An attachment that stayed transient is rarely meant to outlast its pass.
                unread += usize::from(parts.is_none() && !image.is_transient);
                unreadable.push((id, image, queue));
            }
        }
    }
    write_layouts(unreadable, script);
    let overlaid = FxHashSet::from_iter(overlaid);
    let stale = readings.extract_if(.., |it| overlaid.contains(&it.id)).collect();
    unread += restore(device, stale, gpu, script);
    let mut filled = FxHashMap::default();
    for memory in own(HandleType::DEVICE_MEMORY) {
        gpu.read_mapped(memory, &mut |offset, bytes| {
            script.fill(device, memory.0, offset, bytes);
            filled.insert(memory, offset..offset + bytes.len() as u64);
        });
    }
    for id in own(HandleType::BUFFER) {
        let Some(buffer) = ledger.memory.buffers.get(&id) else { continue };
        let is_filled = |&(memory, start): &(Id, u64)| {
            filled.get(&memory).is_some_and(|it| it.start <= start && start + buffer.size <= it.end)
        };
        let mut wanted = ledger.sparse.resident(id, made);
        wanted.extend(
            buffer
                .place
                .filter(|place| buffer.size > 0 && !is_filled(place))
                .map(|_| 0..buffer.size),
        );
        match Reading::of_buffer(id, buffer.size, queue).filter(|_| !buffer.is_sparse) {
            _ if wanted.is_empty() => {}
            _ if !buffer.is_readable => unread += 1,
            Some(whole) => readings.push(whole),
            None => readings.extend(wanted.into_iter().flat_map(|bytes| {
                Reading::of_pieces(id, bytes.start..bytes.end.min(buffer.size), queue)
            })),
        }
    }
    unread + restore(device, readings, gpu, script)
}

/// Returns how many of the readings failed.
fn restore(
    device: Id,
    mut readings: Vec<Reading>,
    gpu: &mut dyn Gpu,
    script: &mut Script,
) -> usize {
    // Where images share memory, the one that was used last has it.
    readings.sort_by_key(|reading| reading.image.map(|image| image.last_use));
    let mut restored = FxHashSet::default();
    for alike in readings.chunk_by(|a, b| a.has_own_block() == b.has_own_block()) {
        if alike[0].has_own_block() {
            let blocks = &mut |kind, fields: &[u8], data: &[u8]| script.meta(kind, fields, data);
            restored.extend(write_blocks(device, alike, gpu, blocks));
        } else {
            gpu.read(alike, &mut |reading, readout| {
                script.scope(|script| reading.write_calls(readout, script));
                restored.insert(reading.id);
            });
        }
    }
    readings.retain(|reading| !restored.contains(&reading.id));
    readings.dedup_by_key(|reading| reading.id);
    let failed = readings.iter().filter_map(|it| Some((it.id, it.image?, it.queue)));
    write_layouts(failed.collect(), script);
    readings.len()
}

/// Gives images without contents their layouts.
fn write_layouts(mut images: Vec<(Id, &Image, Queue)>, script: &mut Script) {
    images.sort_by_key(|(.., queue)| queue.family);
    for group in images.chunk_by(|a, b| a.2 == b.2) {
        script.run(group[0].2, |script| {
            for (id, image, _) in group {
                transition(script, id.0, &image.runs(), |run| {
                    (vk::IMAGE_LAYOUT_UNDEFINED, run.layout)
                });
            }
        });
    }
}

/// Takes a metadata block's kind, its fields and its bulk.
type Blocks<'a> = dyn FnMut(MetaKind, &[u8], &[u8]) + 'a;

/// Restores resources with the format's own blocks. Returns those that could be read.
pub fn write_blocks(
    device: Id,
    readings: &[Reading],
    gpu: &mut dyn Gpu,
    blocks: &mut Blocks,
) -> Vec<Id> {
    let sizes = readings.iter().map(|reading| reading.size);
    let (largest, mut read) = (sizes.clone().max().unwrap_or(4), Vec::new());
    let staged = sizes.sum::<u64>().min(128 << 20).max(largest);
    blocks(MetaKind::BEGIN_INIT, &fields(&[device.0, staged, largest], &[]), &[]);
    gpu.read(readings, &mut |reading, readout| {
        reading.write_block(readout.bytes, blocks);
        read.push(reading.id);
    });
    blocks(MetaKind::END_INIT, &fields(&[device.0], &[]), &[]);
    read
}

/// Moves each run from one layout to another, after all earlier work and before all later work.
pub fn transition(
    script: &mut Script,
    image: u64,
    runs: &[Run],
    layouts: impl Fn(&Run) -> (u32, u32),
) {
    let moved = |run: &Run| {
        json!({
            "srcAccessMask": vk::ACCESS_MEMORY_WRITE_BIT,
            "dstAccessMask": vk::ACCESS_MEMORY_READ_BIT | vk::ACCESS_MEMORY_WRITE_BIT,
            "oldLayout": layouts(run).0,
            "newLayout": layouts(run).1,
            "srcQueueFamilyIndex": vk::QUEUE_FAMILY_IGNORED,
            "dstQueueFamilyIndex": vk::QUEUE_FAMILY_IGNORED,
            "image": image,
            "subresourceRange": {
                "aspectMask": run.aspects,
                "baseMipLevel": run.mips.0,
                "levelCount": run.mips.1,
                "baseArrayLayer": run.layers.0,
                "layerCount": run.layers.1,
            },
        })
    };
    barrier(script, Value::from_iter(runs.iter().map(moved)));
}

/// Orders all earlier work before all later work, with these image barriers.
fn barrier(script: &mut Script, images: Value) {
    let (all, written) = (vk::PIPELINE_STAGE_ALL_COMMANDS_BIT, vk::ACCESS_MEMORY_WRITE_BIT);
    let used = vk::ACCESS_MEMORY_READ_BIT | written;
    script.record(
        "vkCmdPipelineBarrier",
        json!({
            "srcStageMask": all,
            "dstStageMask": all,
            "pMemoryBarriers": [{"srcAccessMask": written, "dstAccessMask": used}],
            "pImageMemoryBarriers": images,
        }),
    );
}

impl<'a> Reading<'a> {
    pub fn of_buffer(id: Id, size: u64, queue: Queue) -> Option<Self> {
        let (runs, regions) = Default::default();
        (size <= LARGEST).then_some(Self {
            id,
            size,
            piece: None,
            queue,
            image: None,
            runs,
            regions,
        })
    }

    fn of_pieces(id: Id, bytes: Range<u64>, queue: Queue) -> impl Iterator<Item = Self> {
        bytes.clone().step_by(PIECE_SIZE as usize).filter_map(move |start| {
            let reading = Self::of_buffer(id, PIECE_SIZE.min(bytes.end - start), queue)?;
            Some(Self { piece: Some(start), ..reading })
        })
    }

    /// `narrow` picks what is to be read of the image's levels.
    pub fn of_image(
        id: Id,
        image: &'a Image,
        queue: Queue,
        narrow: impl FnOnce(Vec<Region>, &Format) -> Vec<Region>,
    ) -> Option<Vec<Self>> {
        let (runs, format) =
            (image.runs(), Format::of(image.format).filter(|_| image.is_readable)?);
        let reading = |regions: Vec<Region>, piece| {
            let size = regions.last().map_or(0, |last| last.offset + last.size);
            Self { id, size, piece, queue, image: Some(image), runs: runs.clone(), regions }
        };
        if image.samples > 1 {
            return Some(vec![reading(samples::regions(image, &runs)?, None)]);
        }
        let levels = narrow(regions::levels(image, format, &runs), format);
        let whole = reading(regions::pack(levels.clone(), format, u64::MAX).concat(), None);
        if whole.has_own_block() && whole.size <= LARGEST {
            return Some(vec![whole]);
        }
        let pieces = regions::pack(levels, format, PIECE_SIZE).into_iter().zip(0..);
        Some(pieces.map(|(regions, piece)| reading(regions, Some(piece))).collect())
    }

    /// Whether a block of the format can restore it.
    pub fn has_own_block(&self) -> bool {
        self.piece.is_none()
            && self.image.is_none_or(|image| {
                let is_plain = image.aspects.len() == 1
                    && image.samples == 1
                    && !image.is_linear
                    && !image.is_sliced;
                let is_settled = image.uniform_layout().is_some() && self.queue.family == 0;
                is_plain && is_settled && image.swapchain.is_null() && !image.is_sparse
            })
    }

    fn write_block(&self, bytes: &[u8], blocks: &mut Blocks) {
        let (device, id) = (self.queue.device.0, self.id.0);
        if self.image.is_none() {
            return blocks(MetaKind::INIT_BUFFER, &fields(&[device, id, self.size], &[]), bytes);
        }
        for mips in self.regions.chunk_by(|a, b| a.aspect == b.aspect) {
            let (first, last) = (&mips[0], &mips[mips.len() - 1]);
            let bytes = &bytes[first.offset as usize..(last.offset + last.size) as usize];
            let narrow = [first.aspect, self.runs[0].layout, mips.len() as u32];
            let sizes: Vec<_> = mips.iter().map(|mip| mip.size).collect();
            let head = [fields(&[device, id, bytes.len() as u64], &narrow), fields(&sizes, &[])];
            blocks(MetaKind::INIT_IMAGE, &head.concat(), bytes);
        }
    }

    fn write_calls(&self, readout: Readout, script: &mut Script) {
        if let Some(twin) = readout.twin {
            return samples::write(self, readout, twin, script);
        }
        let usage = vk::BUFFER_USAGE_TRANSFER_SRC_BIT;
        let upload = script.upload(self.queue.device, readout.bytes, usage, readout.landing);
        if let Some(start) = self.piece.filter(|_| self.image.is_none()) {
            let region = json!({"dstOffset": start, "size": self.size});
            let copy = json!({"srcBuffer": upload, "dstBuffer": self.id.0, "pRegions": [region]});
            return script.run(self.queue, |script| {
                script.record("vkCmdCopyBuffer", copy);
                barrier(script, Value::Null);
            });
        }
        let regions = self.regions.iter().map(|region| {
            json!({
                "bufferOffset": region.offset,
                "imageSubresource": {
                    "aspectMask": region.aspect,
                    "mipLevel": region.mip,
                    "baseArrayLayer": region.layers.0,
                    "layerCount": region.layers.1,
                },
                "imageOffset": {"x": region.corner[0], "y": region.corner[1], "z": region.corner[2]},
                "imageExtent": region.extent_members(),
            })
        });
        let copy = json!({
            "srcBuffer": upload,
            "dstImage": self.id.0,
            "dstImageLayout": vk::IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL,
            "pRegions": Value::from_iter(regions),
        });
        self.copy_in(script, |script| script.record("vkCmdCopyBufferToImage", copy));
    }

    /// Runs `copies` while the image can be copied to, and then gives it its layouts.
    pub(super) fn copy_in(&self, script: &mut Script, copies: impl FnOnce(&mut Script)) {
        const TARGET: u32 = vk::IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL;
        let is_first = self.piece.is_none_or(|piece| piece == 0);
        let before = |run: &Run| if is_first { vk::IMAGE_LAYOUT_UNDEFINED } else { run.layout };
        script.run(self.queue, |script| {
            transition(script, self.id.0, &self.runs, |run| (before(run), TARGET));
            copies(script);
            transition(script, self.id.0, &self.runs, |run| (TARGET, run.layout));
        });
    }
}
