//! The parts in which an image is copied, and their places in a buffer.

use super::layouts::{Image, Run};
use crate::schema::{Format, vk};
use serde_json::{Value, json};

/// What is copied in pieces has pieces of at most this size.
pub const PIECE_SIZE: u64 = 64 << 20;
/// Rows and slices are cut at multiples of so many blocks, which queues for transfers may ask for.
const GRAIN: u32 = 8;

/// A box in some layers of one mip level of one aspect, tightly packed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Region {
    pub offset: u64,
    pub size: u64,
    /// The position of its run.
    pub run: usize,
    pub aspect: u32,
    pub mip: u32,
    pub layers: (u32, u32),
    pub corner: [u32; 3],
    pub extent: [u32; 3],
    pub sample: u32,
}

impl Region {
    pub(super) fn extent_members(&self) -> Value {
        json!({"width": self.extent[0], "height": self.extent[1], "depth": self.extent[2]})
    }

    pub(super) fn bytes(&self, format: &Format) -> u64 {
        format.copy_span(self.aspect, self.extent, self.layers.1, 0, 0)
    }

    /// Its two halves: of its layers, or else along the last axis that can be cut.
    fn halves(self, format: &Format) -> Option<[Self; 2]> {
        let (mut first, mut second) = (self, self);
        if self.layers.1 > 1 {
            first.layers.1 /= 2;
            second.layers = (self.layers.0 + first.layers.1, self.layers.1 - first.layers.1);
        } else {
            let grain = |axis: usize| GRAIN * format.block_extent[axis];
            let axis = (0..3).rfind(|axis| self.extent[*axis] > grain(*axis))?;
            first.extent[axis] = (self.extent[axis] / 2).next_multiple_of(grain(axis));
            second.corner[axis] += first.extent[axis];
            second.extent[axis] -= first.extent[axis];
        }
        Some([first, second])
    }
}

/// Every mip level of every run, whole and not yet placed.
pub fn levels(image: &Image, format: &Format, runs: &[Run]) -> Vec<Region> {
    let mut regions = Vec::new();
    for (at, run) in runs.iter().enumerate() {
        let aspects = image.aspects.iter().enumerate();
        for (plane, &aspect) in aspects.filter(|it| image.names(run.aspects, *it.1)) {
            let divisors = format
                .planes
                .get(plane)
                .map_or([1; 3], |it| [it.width_divisor, it.height_divisor, 1]);
            regions.extend((run.mips.0..run.mips.0 + run.mips.1).map(|mip| Region {
                run: at,
                aspect,
                mip,
                layers: run.layers,
                extent: [0, 1, 2].map(|axis| ((image.extent[axis] / divisors[axis]) >> mip).max(1)),
                ..Region::default()
            }));
        }
    }
    for slices in regions.iter_mut().filter(|_| image.is_sliced) {
        let (first, count) = std::mem::replace(&mut slices.layers, (0, 1));
        (slices.corner[2], slices.extent[2]) = (first, count.min(slices.extent[2] - first));
    }
    regions
}

/// Places regions one after another, in buffers of at most `limit` bytes. It cuts those that are larger.
pub fn pack(mut regions: Vec<Region>, format: &Format, limit: u64) -> Vec<Vec<Region>> {
    let (mut buffers, mut end) = (Vec::<Vec<Region>>::new(), 0u64);
    regions.reverse();
    while let Some(region) = regions.pop() {
        let size = region.bytes(format);
        if let Some(halves) = region.halves(format).filter(|_| size > limit) {
            regions.extend(halves.into_iter().rev());
            continue;
        }
        let alignment = match region.aspect {
            vk::IMAGE_ASPECT_DEPTH_BIT | vk::IMAGE_ASPECT_STENCIL_BIT => 4,
            aspect => format.copy_block_size(aspect),
        };
        let offset = end.next_multiple_of(alignment.into());
        match buffers.last_mut().filter(|_| offset + size <= limit) {
            Some(buffer) => {
                buffer.push(Region { offset, size, ..region });
                end = offset + size;
            }
            None => {
                buffers.push(vec![Region { offset: 0, size, ..region }]);
                end = size;
            }
        }
    }
    buffers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_hold_each_block_once_and_stay_within_the_limit() {
        const LIMIT: u64 = 1 << 14;
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..60 {
            let kinds = [vk::FORMAT_R8G8B8_UNORM, vk::FORMAT_BC1_RGB_UNORM_BLOCK];
            let format = Format::of(kinds[random.usize(..2)]).unwrap();
            let (depth, layers) =
                if random.bool() { (random.u32(1..30), 1) } else { (1, random.u32(1..9)) };
            let extent = [random.u32(1..150), random.u32(1..150), depth];
            let image = Image::new(format.value, extent, 2, layers, vk::IMAGE_LAYOUT_GENERAL);
            let blocks = |regions: &[Region]| {
                let mut all = Vec::new();
                for it in regions {
                    let along = |axis: usize| {
                        (it.corner[axis]..it.corner[axis] + it.extent[axis])
                            .step_by(format.block_extent[axis] as usize)
                    };
                    for layer in it.layers.0..it.layers.0 + it.layers.1 {
                        for (z, y) in along(2).flat_map(|z| along(1).map(move |y| (z, y))) {
                            all.extend(along(0).map(|x| [it.mip, layer, z, y, x]));
                        }
                    }
                }
                all.sort_unstable();
                all
            };
            let whole = levels(&image, format, &image.runs());
            let pieces = pack(whole.clone(), format, LIMIT);
            assert!(blocks(&pieces.concat()) == blocks(&whole));
            for piece in pieces {
                assert!(piece.is_sorted_by(|a, b| a.offset + a.size <= b.offset));
                assert!(piece.iter().all(|it| it.offset + it.size <= LIMIT));
            }
        }
    }
}
