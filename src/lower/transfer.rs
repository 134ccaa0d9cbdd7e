//! Copies, blits, resolves, clears and fills, on the device and from the host.

use super::image::{Image, Subresources};
use super::scope::Usage;
use super::{Bytes, Certainty, Lowering, Sink, Texels, Transfers, barrier, by};
use crate::codec::view::{self, Extent3D, ImageSubresourceLayers, List, Offset3D, decode};
use crate::codec::{Id, Result};
use crate::range::Area;
use crate::schema::{Format, Op, vk};

/// The usages of a transfer's source and destination.
type Ends = [Usage; 2];

const COPY: Ends = [Usage::COPY_READ, Usage::COPY_WRITE];
const RESOLVE: Ends = [Usage::RESOLVE_READ, Usage::RESOLVE_WRITE];
const HOST: Ends = [Usage::HOST_READ, Usage::HOST_WRITE];

/// A box in one mip level of an image.
struct Region {
    image: Id,
    layout: u32,
    layers: ImageSubresourceLayers,
    offset: [i32; 3],
    extent: [u32; 3],
}

fn corner(offset: Offset3D) -> [i32; 3] {
    [offset.x, offset.y, offset.z]
}

fn size(extent: Extent3D) -> [u32; 3] {
    [extent.width, extent.height, extent.depth]
}

impl Region {
    /// Returns the image's shape, if it is known.
    fn access(&self, sink: &mut impl Transfers, usage: Usage) -> Option<Image> {
        let image = sink.image(self.image)?;
        let part = self.layers.into();
        // A copy's depth counts the layers of its 2D side.
        let depth = if image.is_3d { self.extent[2] } else { 1 };
        let area = image.area(&part, self.offset, [self.extent[0], self.extent[1], depth]);
        sink.texels(Texels { image: self.image, layout: self.layout, part, area }, usage);
        Some(image)
    }
}

/// The image's side of any struct shaped like `VkBufferImageCopy`.
macro_rules! region {
    ($image:expr, $layout:expr, $it:expr) => {
        Region {
            image: $image,
            layout: $layout,
            layers: $it.image_subresource,
            offset: corner($it.image_offset),
            extent: size($it.image_extent),
        }
    };
}

macro_rules! buffer_copies {
    ($sink:ident, $info:ident) => {
        for it in $info.regions {
            let from = Bytes::new($info.src_buffer, it.src_offset, it.size);
            copy_bytes($sink, from, Bytes::new($info.dst_buffer, it.dst_offset, it.size));
        }
    };
}

macro_rules! uploads {
    ($sink:ident, $info:ident) => {
        buffer_image_copies!(
            $sink,
            $info,
            src_buffer,
            dst_image,
            dst_image_layout,
            [COPY[0], COPY[1]]
        )
    };
}

macro_rules! downloads {
    ($sink:ident, $info:ident) => {
        buffer_image_copies!(
            $sink,
            $info,
            dst_buffer,
            src_image,
            src_image_layout,
            [COPY[1], COPY[0]]
        )
    };
}

macro_rules! buffer_image_copies {
    ($sink:ident, $info:ident, $buffer:ident, $image:ident, $layout:ident, $usages:expr) => {
        for it in $info.regions {
            let bytes = Bytes::new($info.$buffer, it.buffer_offset, vk::WHOLE_SIZE);
            let pitch = [it.buffer_row_length, it.buffer_image_height];
            copy_rows($sink, bytes, pitch, region!($info.$image, $info.$layout, it), $usages);
        }
    };
}

/// The two sides of a region, from a function that gives a side's offset and extent.
macro_rules! sides {
    ($info:ident, $it:ident, $src:expr, $dst:expr) => {
        [
            ($info.src_image, $info.src_image_layout, $it.src_subresource, $src),
            ($info.dst_image, $info.dst_image_layout, $it.dst_subresource, $dst),
        ]
        .map(|(image, layout, layers, (offset, extent))| Region {
            image,
            layout,
            layers,
            offset,
            extent,
        })
    };
}

macro_rules! image_copies {
    ($sink:ident, $info:ident, $ends:expr) => {
        for it in $info.regions {
            let side = |offset| (corner(offset), size(it.extent));
            copy_texels($sink, sides!($info, it, side(it.src_offset), side(it.dst_offset)), $ends);
        }
    };
}

macro_rules! blits {
    ($sink:ident, $info:ident) => {
        for it in $info.regions {
            let [from, to] = sides!($info, it, between(it.src_offsets), between(it.dst_offsets));
            from.access($sink, Usage::BLIT_READ);
            to.access($sink, Usage::BLIT_WRITE);
        }
    };
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn lowering<S: Sink>(op: Op) -> Option<Lowering<S>> {
    Some(match op {
        Op::CmdCopyBuffer => by!(|sink, call: CmdCopyBuffer| buffer_copies!(sink, call)),
        Op::CmdCopyBuffer2 => {
            by!(|sink, info in CmdCopyBuffer2.copy_buffer_info| buffer_copies!(sink, info))
        }
        Op::CmdCopyMemoryKHR => by!(|sink, info in CmdCopyMemoryKHR.copy_memory_info| {
            info.regions.for_each(|it| copy_bytes(sink, it.src_range.into(), it.dst_range.into()))
        }),
        Op::CmdCopyBufferToImage => by!(|sink, call: CmdCopyBufferToImage| uploads!(sink, call)),
        Op::CmdCopyBufferToImage2 => {
            by!(|sink, info in CmdCopyBufferToImage2.copy_buffer_to_image_info| uploads!(sink, info))
        }
        Op::CmdCopyImageToBuffer => by!(|sink, call: CmdCopyImageToBuffer| downloads!(sink, call)),
        Op::CmdCopyImageToBuffer2 => {
            by!(|sink, info in CmdCopyImageToBuffer2.copy_image_to_buffer_info| downloads!(sink, info))
        }
        Op::CmdCopyMemoryToImageKHR => {
            by!(|sink, info in CmdCopyMemoryToImageKHR.copy_memory_info| copy_addressed(sink, &info, COPY))
        }
        Op::CmdCopyImageToMemoryKHR => {
            by!(|sink, info in CmdCopyMemoryToImageKHR.copy_memory_info| {
                copy_addressed(sink, &info, [COPY[1], COPY[0]])
            })
        }
        Op::CmdCopyImage => by!(|sink, call: CmdCopyImage| image_copies!(sink, call, COPY)),
        Op::CmdCopyImage2 => {
            by!(|sink, info in CmdCopyImage2.copy_image_info| image_copies!(sink, info, COPY))
        }
        Op::CmdResolveImage => {
            by!(|sink, call: CmdResolveImage| image_copies!(sink, call, RESOLVE))
        }
        Op::CmdResolveImage2 => {
            by!(|sink, info in CmdResolveImage2.resolve_image_info| image_copies!(sink, info, RESOLVE))
        }
        Op::CmdBlitImage => by!(|sink, call: CmdBlitImage| blits!(sink, call)),
        Op::CmdBlitImage2 => by!(|sink, info in CmdBlitImage2.blit_image_info| blits!(sink, info)),
        Op::CmdClearColorImage => {
            by!(|sink, call: CmdClearColorImage| clear(
                sink,
                call.image,
                call.image_layout,
                call.ranges
            ))
        }
        Op::CmdClearDepthStencilImage => by!(|sink, call: CmdClearDepthStencilImage| {
            clear(sink, call.image, call.image_layout, call.ranges)
        }),
        Op::CmdFillBuffer => by!(|sink, call: CmdFillBuffer| {
            let bytes = Bytes::new(call.dst_buffer, call.dst_offset, call.size);
            sink.bytes(bytes, Usage::FILL_WRITE, Certainty::Must)
        }),
        Op::CmdUpdateBuffer => by!(|sink, call: CmdUpdateBuffer| {
            let bytes = Bytes::new(call.dst_buffer, call.dst_offset, call.data_size);
            sink.bytes(bytes, Usage::FILL_WRITE, Certainty::Must)
        }),
        Op::CmdFillMemoryKHR => by!(|sink, range in CmdFillMemoryKHR.dst_range| {
            sink.bytes(range.into(), Usage::FILL_WRITE, Certainty::Must)
        }),
        Op::CmdUpdateMemoryKHR => by!(|sink, call: CmdUpdateMemoryKHR| {
            let bytes = call.dst_range.map(|range| Bytes::at(range.address, call.data_size));
            bytes.into_iter().for_each(|it| sink.bytes(it, Usage::FILL_WRITE, Certainty::Must))
        }),
        Op::CmdCopyQueryPoolResults => by!(|sink, call: CmdCopyQueryPoolResults| {
            sink.keep(call.query_pool);
            let bytes = Bytes::new(call.dst_buffer, call.dst_offset, vk::WHOLE_SIZE);
            copy_queries(sink, bytes, call.query_count, call.stride, call.flags)
        }),
        Op::CmdCopyQueryPoolResultsToMemoryKHR => {
            by!(|sink, call: CmdCopyQueryPoolResultsToMemoryKHR| {
                sink.keep(call.query_pool);
                if let Some(to) = call.dst_range {
                    let bytes = Bytes::at(to.address, to.size);
                    copy_queries(sink, bytes, call.query_count, to.stride, call.query_result_flags);
                }
            })
        }
        // Markers are written to one place again and again, with no barrier by design.
        Op::CmdWriteBufferMarkerAMD => by!(|sink, call: CmdWriteBufferMarkerAMD| {
            may_write(sink, Bytes::new(call.dst_buffer, call.dst_offset, 4))
        }),
        Op::CmdWriteBufferMarker2AMD => by!(|sink, call: CmdWriteBufferMarker2AMD| {
            may_write(sink, Bytes::new(call.dst_buffer, call.dst_offset, 4))
        }),
        Op::CmdWriteMarkerToMemoryAMD => {
            by!(|sink, info in CmdWriteMarkerToMemoryAMD.info| may_write(sink, info.dst_range.into()))
        }
        _ => return None,
    })
}

/// Lowers a host image copy or transition. Other commands do nothing.
pub fn host(sink: &mut impl Transfers, op: Op, payload: &[u8]) -> Result<()> {
    match op {
        Op::TransitionImageLayout => barrier::host_transitions(sink, &decode(payload)?),
        Op::CopyImageToImage => {
            if let Some(info) = decode::<view::CopyImageToImage>(payload)?.copy_image_to_image_info
            {
                image_copies!(sink, info, HOST);
            }
        }
        Op::CopyMemoryToImage => {
            if let Some(info) =
                decode::<view::CopyMemoryToImage>(payload)?.copy_memory_to_image_info
            {
                for it in info.regions {
                    region!(info.dst_image, info.dst_image_layout, it).access(sink, HOST[1]);
                }
            }
        }
        Op::CopyImageToMemory => {
            if let Some(info) =
                decode::<view::CopyImageToMemory>(payload)?.copy_image_to_memory_info
            {
                for it in info.regions {
                    region!(info.src_image, info.src_image_layout, it).access(sink, HOST[0]);
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn may_write(sink: &mut impl Transfers, bytes: Bytes) {
    sink.bytes(bytes, Usage::COPY_WRITE, Certainty::May);
}

fn copy_bytes(sink: &mut impl Transfers, from: Bytes, to: Bytes) {
    let size = from.span.end - from.span.start;
    sink.bytes(from, Usage::COPY_READ, Certainty::Must);
    sink.bytes(to.first(size), Usage::COPY_WRITE, Certainty::Must);
}

fn copy_addressed(
    sink: &mut impl Transfers,
    info: &view::CopyDeviceMemoryImageInfoKHR,
    usages: Ends,
) {
    for it in info.regions {
        let pitch = [it.address_row_length, it.address_image_height];
        let region = region!(info.image, it.image_layout, it);
        copy_rows(sink, it.address_range.into(), pitch, region, usages);
    }
}

/// Copies between a buffer and an image; `usages` names the buffer's first. Where rows have gaps
/// between them, which other copies may use, only the first row is certain.
fn copy_rows(
    sink: &mut impl Transfers,
    bytes: Bytes,
    pitch: [u32; 2],
    region: Region,
    usages: Ends,
) {
    let image = region.access(sink, usages[1]);
    let Some((image, format)) = image.and_then(|it| Some((it, Format::of(it.format)?))) else {
        return sink.bytes(bytes, usages[0], Certainty::May);
    };
    let (aspect, extent) = (region.layers.aspect_mask, region.extent);
    let layers = image.clip(&region.layers.into()).layers.len() as u32;
    let whole = format.copy_span(aspect, extent, layers, pitch[0], pitch[1]);
    let certain = match whole == format.copy_span(aspect, extent, layers, 0, 0) {
        true => whole,
        false => {
            sink.bytes(bytes.first(whole), usages[0], Certainty::May);
            format.copy_span(aspect, [extent[0], 1, 1], 1, 0, 0)
        }
    };
    sink.bytes(bytes.first(certain), usages[0], Certainty::Must);
}

/// The extent is in the source's texels, which differ from the destination's if one is compressed.
fn copy_texels(sink: &mut impl Transfers, [from, mut to]: [Region; 2], ends: Ends) {
    let formats = [from.access(sink, ends[0]), sink.image(to.image)];
    if let [Some(source), Some(target)] = formats.map(|image| Format::of(image?.format)) {
        to.extent = [0, 1, 2].map(|axis| {
            let blocks = to.extent[axis].div_ceil(source.block_extent[axis]);
            blocks.saturating_mul(target.block_extent[axis])
        });
    }
    to.access(sink, ends[1]);
}

/// The offset and extent of a blit's box, whose corners may come in any order.
fn between(corners: List<Offset3D>) -> ([i32; 3], [u32; 3]) {
    let [a, b] = [0, 1].map(|position| corners.get(position).map(corner).unwrap_or_default());
    ([0, 1, 2].map(|axis| a[axis].min(b[axis])), [0, 1, 2].map(|axis| a[axis].abs_diff(b[axis])))
}

#[inline]
fn clear(
    sink: &mut impl Transfers,
    image: Id,
    layout: u32,
    ranges: List<view::ImageSubresourceRange>,
) {
    for part in ranges.map(Subresources::from) {
        sink.texels(Texels { image, layout, part, area: Area::WHOLE }, Usage::CLEAR_WRITE);
    }
}

/// A query's size depends on its pool, and one that is unavailable may be skipped.
fn copy_queries(sink: &mut impl Transfers, bytes: Bytes, count: u32, stride: u64, flags: u32) {
    /// Room for every pipeline statistic and the availability word.
    const LARGEST_RESULT: u64 = 32 * 8;
    let Some(last) = count.checked_sub(1) else { return };
    let word = if flags & vk::QUERY_RESULT_64_BIT != 0 { 8 } else { 4 };
    let last_size =
        if last > 0 { stride.max(2 * word).min(LARGEST_RESULT) } else { LARGEST_RESULT };
    let before_last = stride.saturating_mul(last.into());
    may_write(sink, bytes.first(before_last.saturating_add(last_size)));
    let certain = if stride == word { before_last + word } else { word };
    sink.bytes(bytes.first(certain), Usage::COPY_WRITE, Certainty::Likely);
}
