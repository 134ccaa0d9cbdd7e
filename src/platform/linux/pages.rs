//! Pages whose writes can be watched. Small runs of them lie side by side in *slabs*, so that one
//! question to the kernel covers many.

use super::zeroed_pages;
use memmap2::MmapRaw;
use parking_lot::Mutex;
use rangemap::RangeSet;
use std::ops::Range;
use std::sync::Arc;

const SLAB_SIZE: usize = 64 << 20;
/// Looking through larger ones takes longer than asking about each.
const LARGEST_IN_SLAB: usize = 1 << 20;

struct Slab {
    map: MmapRaw,
    /// Addresses.
    free: Mutex<RangeSet<usize>>,
}

impl Slab {
    fn new(size: usize) -> Option<Arc<Self>> {
        let slab = Self { map: zeroed_pages(size)?.into(), free: Mutex::default() };
        slab.free.lock().insert(slab.addresses());
        Some(Arc::new(slab))
    }

    fn addresses(&self) -> Range<usize> {
        self.map.as_ptr() as usize..self.map.as_ptr() as usize + self.map.len()
    }

    fn take(self: &Arc<Self>, size: usize) -> Option<Pages> {
        let mut free = self.free.lock();
        let start = free.iter().find(|gap| gap.len() >= size)?.start;
        free.remove(start..start + size);
        Some(Pages { slab: self.clone(), addresses: start..start + size })
    }
}

#[derive(Default)]
pub struct Slabs(Vec<Arc<Slab>>);

impl Slabs {
    /// Zeros, in whole pages.
    pub fn take(&mut self, size: usize) -> Option<Pages> {
        if size > LARGEST_IN_SLAB {
            return Slab::new(size)?.take(size);
        }
        self.0.iter().find_map(|slab| slab.take(size)).or_else(|| {
            self.0.push(Slab::new(SLAB_SIZE)?);
            self.0.last()?.take(size)
        })
    }

    /// The addresses of each slab that several [`Pages`] share.
    pub fn shared(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().filter(|slab| Arc::strong_count(slab) > 3).map(|slab| slab.addresses())
    }
}

pub struct Pages {
    slab: Arc<Slab>,
    addresses: Range<usize>,
}

impl Pages {
    pub fn addresses(&self) -> Range<usize> {
        self.addresses.clone()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let Range { start, end } = self.addresses;
        // SAFETY: these pages are ours alone, and nothing borrows them.
        unsafe {
            // The kernel refuses for a program that has locked its memory.
            if libc::madvise(start as _, end - start, libc::MADV_DONTNEED) != 0 {
                (start as *mut u8).write_bytes(0, end - start);
            }
        }
        self.slab.free.lock().insert(start..end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_come_back_as_zeros_even_if_they_were_locked() {
        let (mut slabs, size) = (Slabs::default(), rustix::param::page_size());
        for is_locked in [false, true] {
            let first = slabs.take(size).unwrap().addresses();
            let pages = slabs.take(size).unwrap();
            assert_eq!(pages.addresses(), first);
            let byte = first.start as *mut u8;
            // SAFETY: the slab outlives this test, and is ours.
            unsafe {
                assert!(!is_locked || libc::mlock(byte.cast(), size) == 0);
                byte.write_volatile(1);
                drop(pages);
                assert_eq!(
                    (slabs.take(size).unwrap().addresses(), byte.read_volatile()),
                    (first, 0)
                );
            }
        }
    }
}
