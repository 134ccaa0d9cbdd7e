//! Image formats: how many bytes a region of texels takes in host or buffer memory.

use super::vk;

include!(concat!(env!("OUT_DIR"), "/formats.rs"));

#[derive(Debug)]
pub struct Format {
    /// Its `VkFormat`.
    pub value: u32,
    pub block_size: u32,
    /// Texels in a block, in x, y and z.
    pub block_extent: [u32; 3],
    pub depth_bits: u32,
    pub stencil_bits: u32,
    /// Empty unless the format has several planes.
    pub planes: &'static [Plane],
}

#[derive(Debug)]
pub struct Plane {
    /// The single-plane `VkFormat` that it is copied as.
    pub format: u32,
    pub width_divisor: u32,
    pub height_divisor: u32,
}

impl Format {
    pub fn of(value: u32) -> Option<&'static Self> {
        FORMATS.binary_search_by_key(&value, |format| format.value).ok().map(|at| &FORMATS[at])
    }

    /// The bytes of one block of an aspect, as copies lay it out.
    pub fn copy_block_size(&self, aspect: u32) -> u32 {
        let plane = |index: usize| self.planes.get(index).and_then(|plane| Self::of(plane.format));
        let whole = match aspect {
            vk::IMAGE_ASPECT_STENCIL_BIT => return 1,
            vk::IMAGE_ASPECT_DEPTH_BIT => return if self.depth_bits == 16 { 2 } else { 4 },
            vk::IMAGE_ASPECT_PLANE_0_BIT => plane(0),
            vk::IMAGE_ASPECT_PLANE_1_BIT => plane(1),
            vk::IMAGE_ASPECT_PLANE_2_BIT => plane(2),
            _ => None,
        };
        whole.unwrap_or(self).block_size
    }

    /// The bytes from the first to the last one that a copy touches. A `row_length` or
    /// `image_height` of 0 means tightly packed, as in `VkBufferImageCopy`.
    pub fn copy_span(
        &self,
        aspect: u32,
        extent: [u32; 3],
        layers: u32,
        row_length: u32,
        image_height: u32,
    ) -> u64 {
        let blocks = |texels: u32, axis: usize| u64::from(texels.div_ceil(self.block_extent[axis]));
        let [width, height, depth] = [0, 1, 2].map(|axis| blocks(extent[axis], axis));
        let slices = depth * u64::from(layers);
        if width == 0 || height == 0 || slices == 0 {
            return 0;
        }
        let row = blocks(row_length, 0).max(width);
        let slice = blocks(image_height, 1).max(height) * row;
        let before_last_slice = slice.saturating_mul(slices - 1);
        before_last_slice
            .saturating_add(row * (height - 1) + width)
            .saturating_mul(self.copy_block_size(aspect).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(format: u32, aspect: u32, extent: [u32; 3], row_length: u32) -> u64 {
        Format::of(format).unwrap().copy_span(aspect, extent, 1, row_length, 0)
    }

    #[test]
    fn spans_end_at_the_last_texel() {
        let color = vk::IMAGE_ASPECT_COLOR_BIT;
        assert_eq!(span(vk::FORMAT_R8G8B8A8_UNORM, color, [4, 2, 1], 0), 32);
        assert_eq!(span(vk::FORMAT_R8G8B8A8_UNORM, color, [4, 2, 1], 16), 80);
        assert_eq!(span(vk::FORMAT_BC1_RGB_UNORM_BLOCK, color, [5, 5, 1], 0), 32);
    }

    #[test]
    fn aspects_have_their_own_texel_size() {
        let depth_stencil = vk::FORMAT_D24_UNORM_S8_UINT;
        assert_eq!(span(depth_stencil, vk::IMAGE_ASPECT_DEPTH_BIT, [2, 2, 1], 0), 16);
        assert_eq!(span(depth_stencil, vk::IMAGE_ASPECT_STENCIL_BIT, [2, 2, 1], 0), 4);
        let nv12 = vk::FORMAT_G8_B8R8_2PLANE_420_UNORM;
        assert_eq!(span(nv12, vk::IMAGE_ASPECT_PLANE_1_BIT, [2, 2, 1], 0), 8);
    }
}
