//! Images: their shape, the linear numbering of their subresources, and their layouts.

use crate::codec::view::{ImageCreateInfo, ImageSubresourceLayers, ImageSubresourceRange};
use crate::range::{Area, Span};
use crate::schema::{Format, vk};
use std::ops::Range;

pub const COLOR: u32 = vk::IMAGE_ASPECT_COLOR_BIT;
pub const DEPTH: u32 = vk::IMAGE_ASPECT_DEPTH_BIT;
pub const STENCIL: u32 = vk::IMAGE_ASPECT_STENCIL_BIT;
const FIRST_PLANE: u32 = vk::IMAGE_ASPECT_PLANE_0_BIT;
const MAX_MIPS: u32 = 32;
const MAX_LAYERS: u32 = 1 << 16;

/// Each set bit of `mask`, lowest first.
#[inline]
pub fn bits(mut mask: u32) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let bit = mask & mask.wrapping_neg();
        mask ^= bit;
        (bit != 0).then_some(bit)
    })
}

/// The aspects that images of a `VkFormat` have.
pub fn aspects_of(format: u32) -> u32 {
    match Format::of(format) {
        Some(format) if !format.planes.is_empty() => ((1 << format.planes.len()) - 1) * FIRST_PLANE,
        Some(format) if format.depth_bits + format.stencil_bits > 0 => {
            DEPTH * format.depth_bits.min(1) + STENCIL * format.stencil_bits.min(1)
        }
        _ => COLOR,
    }
}

/// Mip levels and array layers of some aspects. The ends may lie beyond the image's.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Subresources {
    pub aspects: u32,
    pub mips: Range<u32>,
    pub layers: Range<u32>,
}

fn counted(first: u32, count: u32) -> Range<u32> {
    first..first.saturating_add(count)
}

impl Subresources {
    pub const ALL: Self = Self { aspects: !0, mips: 0..u32::MAX, layers: 0..u32::MAX };

    pub fn hull(&self, other: &Self) -> Self {
        let hull = |a: &Range<u32>, b: &Range<u32>| a.start.min(b.start)..a.end.max(b.end);
        Self {
            aspects: self.aspects | other.aspects,
            mips: hull(&self.mips, &other.mips),
            layers: hull(&self.layers, &other.layers),
        }
    }
}

impl From<ImageSubresourceRange> for Subresources {
    #[inline]
    fn from(range: ImageSubresourceRange) -> Self {
        Self {
            aspects: range.aspect_mask,
            mips: counted(range.base_mip_level, range.level_count),
            layers: counted(range.base_array_layer, range.layer_count),
        }
    }
}

impl From<ImageSubresourceLayers> for Subresources {
    #[inline]
    fn from(layers: ImageSubresourceLayers) -> Self {
        Self {
            aspects: layers.aspect_mask,
            mips: counted(layers.mip_level, 1),
            layers: counted(layers.base_array_layer, layers.layer_count),
        }
    }
}

/// Subresources are numbered by aspect, then mip level, then layer.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    pub format: u32,
    pub aspects: u32,
    pub extent: [u32; 3],
    pub mips: u32,
    pub layers: u32,
    pub is_3d: bool,
    pub is_linear: bool,
    pub initial_layout: u32,
}

impl Image {
    pub fn new(info: &ImageCreateInfo) -> Self {
        let size = info.extent;
        Self {
            mips: info.mip_levels.clamp(1, MAX_MIPS),
            is_3d: info.image_type == vk::IMAGE_TYPE_3D,
            is_linear: info.tiling != vk::IMAGE_TILING_OPTIMAL,
            initial_layout: info.initial_layout,
            ..Self::plain(info.format, [size.width, size.height, size.depth], info.array_layers)
        }
    }

    /// An optimal 2D image without mip levels.
    pub fn plain(format: u32, extent: [u32; 3], layers: u32) -> Self {
        Self {
            format,
            aspects: aspects_of(format),
            extent,
            mips: 1,
            layers: layers.clamp(1, MAX_LAYERS),
            is_3d: false,
            is_linear: false,
            initial_layout: vk::IMAGE_LAYOUT_UNDEFINED,
        }
    }

    /// The part that the image has. The colour aspect of a multi-planar image is all its planes.
    #[inline]
    pub fn clip(&self, part: &Subresources) -> Subresources {
        let means_planes = part.aspects & COLOR != 0 && self.aspects >= FIRST_PLANE;
        Subresources {
            aspects: if means_planes { self.aspects } else { self.aspects & part.aspects },
            mips: part.mips.start..part.mips.end.min(self.mips),
            layers: part.layers.start..part.layers.end.min(self.layers),
        }
    }

    /// Calls `found` with the runs of numbers that make up `part`. None has two aspects.
    #[inline]
    pub fn spans(&self, part: &Subresources, mut found: impl FnMut(Span)) {
        let Subresources { aspects, mips, layers } = self.clip(part);
        if mips.is_empty() || layers.is_empty() {
            return;
        }
        for aspect in bits(aspects) {
            let first_mip = (aspect.trailing_zeros() - self.aspects.trailing_zeros()) * self.mips;
            let number = |mip, layer| u64::from((first_mip + mip) * self.layers + layer);
            if layers == (0..self.layers) {
                found(number(mips.start, 0)..number(mips.end, 0));
            } else {
                mips.clone()
                    .for_each(|mip| found(number(mip, layers.start)..number(mip, layers.end)));
            }
        }
    }

    /// How many subresources it has.
    pub fn count(&self) -> u64 {
        u64::from(self.aspects.count_ones() * self.mips * self.layers)
    }

    /// The aspect of the subresource with this number.
    pub fn aspect_at(&self, number: u64) -> u32 {
        let position = number / u64::from(self.mips * self.layers);
        bits(self.aspects).nth(position as usize).unwrap_or_default()
    }

    /// The smallest part that holds these numbers.
    pub fn part(&self, span: &Span) -> Subresources {
        let numbers = [span.start, span.end.saturating_sub(1)].map(|it| it.min(self.count() - 1));
        let [first, last] = numbers.map(|number| number as u32);
        let [first_row, last_row] = [first, last].map(|number| number / self.layers);
        let [lowest, highest] = numbers.map(|number| self.aspect_at(number));
        Subresources {
            aspects: self.aspects & (2 * highest - 1) & !(lowest - 1),
            mips: match lowest == highest {
                true => first_row % self.mips..last_row % self.mips + 1,
                false => 0..self.mips,
            },
            layers: match first_row == last_row {
                true => first % self.layers..last % self.layers + 1,
                false => 0..self.layers,
            },
        }
    }

    /// The area of a box in the first mip level and plane of `part`.
    #[inline]
    pub fn area(&self, part: &Subresources, offset: [i32; 3], extent: [u32; 3]) -> Area {
        let mut size =
            self.extent.map(|side| side.checked_shr(part.mips.start).unwrap_or(0).max(1));
        if part.aspects > FIRST_PLANE && self.aspects >= FIRST_PLANE {
            let position = (part.aspects / FIRST_PLANE).trailing_zeros() as usize;
            if let Some(plane) = Format::of(self.format).and_then(|it| it.planes.get(position)) {
                size = [size[0] / plane.width_divisor, size[1] / plane.height_divisor, size[2]];
            }
        }
        Area::new(offset, extent, size)
    }
}

/// The one name for all the layouts that mean the same to an aspect.
pub fn canonical_layout(layout: u32, aspect: u32) -> u32 {
    let is_read_only = match layout {
        vk::IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL
        | vk::IMAGE_LAYOUT_DEPTH_STENCIL_READ_ONLY_OPTIMAL
        | vk::IMAGE_LAYOUT_DEPTH_READ_ONLY_OPTIMAL
        | vk::IMAGE_LAYOUT_STENCIL_READ_ONLY_OPTIMAL => true,
        vk::IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL
        | vk::IMAGE_LAYOUT_DEPTH_STENCIL_ATTACHMENT_OPTIMAL
        | vk::IMAGE_LAYOUT_DEPTH_ATTACHMENT_OPTIMAL
        | vk::IMAGE_LAYOUT_STENCIL_ATTACHMENT_OPTIMAL => false,
        vk::IMAGE_LAYOUT_DEPTH_READ_ONLY_STENCIL_ATTACHMENT_OPTIMAL => aspect == DEPTH,
        vk::IMAGE_LAYOUT_DEPTH_ATTACHMENT_STENCIL_READ_ONLY_OPTIMAL => aspect == STENCIL,
        other => return other,
    };
    if is_read_only {
        vk::IMAGE_LAYOUT_READ_ONLY_OPTIMAL
    } else {
        vk::IMAGE_LAYOUT_ATTACHMENT_OPTIMAL
    }
}

pub fn is_read_only(layout: u32, aspect: u32) -> bool {
    canonical_layout(layout, aspect) == vk::IMAGE_LAYOUT_READ_ONLY_OPTIMAL
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(image: &Image, part: &Subresources) -> Vec<Span> {
        let mut spans = Vec::new();
        image.spans(part, |span| spans.push(span));
        spans
    }

    #[test]
    fn numbers_lead_back_to_their_subresources() {
        let image = Image { mips: 3, ..Image::plain(vk::FORMAT_D24_UNORM_S8_UINT, [8, 8, 1], 4) };
        let part = Subresources { aspects: STENCIL, mips: 1..u32::MAX, layers: 1..3 };
        assert_eq!(spans(&image, &part), [17..19, 21..23]);
        assert_eq!(image.part(&(17..19)), Subresources { mips: 1..2, ..part });
        assert_eq!(image.part(&(0..24)), image.clip(&Subresources::ALL));
    }

    #[test]
    fn planes_have_their_own_numbers_and_sizes() {
        let image = Image::plain(vk::FORMAT_G8_B8R8_2PLANE_420_UNORM, [8, 8, 1], 1);
        let part = |aspects| Subresources { aspects, ..Subresources::ALL };
        assert_eq!(spans(&image, &part(COLOR)), [0..1, 1..2]);
        assert!(image.area(&part(vk::IMAGE_ASPECT_PLANE_1_BIT), [0; 3], [4, 4, 1]).is_whole());
        assert!(!image.area(&part(FIRST_PLANE), [0; 3], [4, 4, 1]).is_whole());
    }
}
