//! A box of texels inside one subresource.

/// An edge that lies on the subresource's far border is stored as `u16::MAX`, so that areas compare
/// without the image at hand and [`Area::WHOLE`] fits every mip level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Area {
    min: [u16; 3],
    max: [u16; 3],
}

impl Area {
    pub const WHOLE: Self = Self { min: [0; 3], max: [u16::MAX; 3] };

    /// The texels from `offset` on, in a subresource of the size `limit`.
    #[inline]
    pub fn new(offset: [i32; 3], extent: [u32; 3], limit: [u32; 3]) -> Self {
        let edge = |axis: usize, at: i64| match at >= i64::from(limit[axis]) {
            true => u16::MAX,
            false => at.clamp(0, u16::MAX.into()) as u16,
        };
        Self {
            min: [0, 1, 2].map(|axis| edge(axis, offset[axis].into())),
            max: [0, 1, 2]
                .map(|axis| edge(axis, i64::from(offset[axis]) + i64::from(extent[axis]))),
        }
    }

    #[inline]
    pub fn is_whole(self) -> bool {
        self == Self::WHOLE
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        (0..3).any(|axis| self.min[axis] >= self.max[axis])
    }

    pub fn starts_at_origin(self) -> bool {
        self.min == [0; 3]
    }

    #[inline]
    pub fn common(self, other: Self) -> Self {
        Self {
            min: [0, 1, 2].map(|axis| self.min[axis].max(other.min[axis])),
            max: [0, 1, 2].map(|axis| self.max[axis].min(other.max[axis])),
        }
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        !self.common(other).is_empty()
    }

    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.common(other) == other
    }

    /// Whether some texel of it lies in none of `covers`. The cost is exponential in their number.
    pub fn shows_through(mut self, mut covers: impl Iterator<Item = Self> + Clone) -> bool {
        if self.is_empty() {
            return false;
        }
        let Some(cover) = covers.find(|cover| cover.overlaps(self)) else { return true };
        (0..3).any(|axis| {
            let (mut below, mut above) = (self, self);
            self.min[axis] = self.min[axis].max(cover.min[axis]);
            self.max[axis] = self.max[axis].min(cover.max[axis]);
            (below.max[axis], above.min[axis]) = (self.min[axis], self.max[axis]);
            below.shows_through(covers.clone()) || above.shows_through(covers.clone())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_area_that_reaches_every_border_is_whole() {
        assert!(Area::new([0; 3], [8, 4, 1], [8, 4, 1]).is_whole());
        assert!(!Area::new([0; 3], [7, 4, 1], [8, 4, 1]).is_whole());
        assert!(Area::new([8, 0, 0], [1, 1, 1], [8, 4, 1]).is_empty());
    }

    #[test]
    fn covering_agrees_with_checking_each_texel() {
        let mut random = fastrand::Rng::with_seed(2);
        let area = |offset, extent| Area::new(offset, extent, [4; 3]);
        for _ in 0..2_000 {
            let [subject, covers @ ..] = [(); 5].map(|()| {
                area([(); 3].map(|()| random.i32(0..2)), [(); 3].map(|()| random.u32(1..5)))
            });
            let mut texels = (0..64).map(|at| area([at % 4, at / 4 % 4, at / 16], [1; 3]));
            let is_bare = |texel| !covers.iter().any(|cover| cover.contains(texel));
            let expected = texels.any(|texel| subject.contains(texel) && is_bare(texel));
            assert_eq!(subject.shows_through(covers.into_iter()), expected);
        }
    }
}
