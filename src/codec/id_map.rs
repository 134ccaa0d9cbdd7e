//! A hash map for ids.

use super::Id;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

pub type IdMap<T> = HashMap<Id, T, BuildHasherDefault<NearbyIds>>;

/// Objects tend to be made and used in the order of their ids, so neighbours are hashed side by side.
#[derive(Default)]
pub struct NearbyIds(u64);

impl Hasher for NearbyIds {
    fn write(&mut self, _: &[u8]) {
        unreachable!("an id is hashed as one number")
    }

    #[inline]
    fn write_u64(&mut self, id: u64) {
        const RUN: u64 = 16;
        let mixed = (id / RUN).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
        // The map takes the place from the lowest bits, and tells entries apart by the highest.
        self.0 = mixed.wrapping_add(id % RUN) ^ id << 57;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
