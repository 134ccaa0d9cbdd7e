//! Pages whose writes can be watched. Small runs of them lie side by side in *slabs*, so that one
//! question to the kernel covers many.

use super::zeroed_pages;
use fixedbitset::FixedBitSet;
use memmap2::MmapRaw;
use parking_lot::Mutex;
use rangemap::RangeSet;
use rustix::param::page_size;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;

const SLAB_SIZE: usize = 64 << 20;
/// Looking through larger ones takes longer than asking about each.
const LARGEST_IN_SLAB: usize = 1 << 20;

/// Pages that are present are told from others in stretches of so many.
const STRETCH: usize = 128;

pub(super) struct Slab {
    map: MmapRaw,
    /// Addresses.
    free: Mutex<RangeSet<usize>>,
    /// The pages that are known to have been written.
    present: Mutex<FixedBitSet>,
}

impl Slab {
    fn new(size: usize) -> Option<Arc<Self>> {
        let present = Mutex::new(FixedBitSet::with_capacity(size / page_size()));
        let slab = Self { map: zeroed_pages(size)?.into(), free: Mutex::default(), present };
        slab.free.lock().insert(slab.addresses());
        Some(Arc::new(slab))
    }

    fn addresses(&self) -> Range<usize> {
        self.map.as_ptr() as usize..self.map.as_ptr() as usize + self.map.len()
    }

    /// From its start to the end of the last pages in use.
    pub fn used(&self) -> Range<usize> {
        let all = self.addresses();
        all.start
            ..self
                .free
                .lock()
                .last()
                .filter(|gap| gap.end == all.end)
                .map_or(all.end, |gap| gap.start)
    }

    fn pages(&self, addresses: &Range<usize>) -> Range<usize> {
        let page = |address| (address - self.addresses().start) / page_size();
        page(addresses.start)..page(addresses.end)
    }

    pub fn set_present(&self, addresses: &Range<usize>, is_present: bool) {
        self.present.lock().set_range(self.pages(addresses), is_present);
    }

    /// Cuts `addresses` into runs, each with whether all of its pages are present.
    pub fn split(&self, addresses: Range<usize>) -> SmallVec<[(Range<usize>, bool); 4]> {
        let (present, pages) = (self.present.lock(), self.pages(&addresses));
        let (mut runs, size) = (SmallVec::<[(Range<usize>, bool); 4]>::new(), page_size());
        for (first, start) in pages.clone().step_by(STRETCH).zip(addresses.step_by(STRETCH * size))
        {
            let stretch = first..pages.end.min(first + STRETCH);
            let (end, is_full) =
                (start + stretch.len() * size, present.contains_all_in_range(stretch));
            match runs.last_mut() {
                Some(last) if last.1 == is_full => last.0.end = end,
                _ => runs.push((start..end, is_full)),
            }
        }
        runs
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

    /// Those that several [`Pages`] may share.
    pub(super) fn shared(&self) -> impl Iterator<Item = &Slab> {
        self.0.iter().map(Arc::as_ref)
    }
}

pub struct Pages {
    pub(super) slab: Arc<Slab>,
    addresses: Range<usize>,
}

impl Pages {
    pub fn addresses(&self) -> Range<usize> {
        self.addresses.clone()
    }

    /// Whether [`super::Watcher::survey`] covers them.
    pub fn are_surveyed(&self) -> bool {
        self.addresses.len() <= LARGEST_IN_SLAB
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
        self.slab.set_present(&self.addresses, false);
        self.slab.free.lock().insert(start..end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_come_back_as_zeros_even_if_they_were_locked() {
        let (mut slabs, size) = (Slabs::default(), page_size());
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
