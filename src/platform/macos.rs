//! macOS, where the program reads captures. The system reports no written pages, so mapped memory
//! is compared, and no unwind tables are read, so calls have no stacks.

use super::{Place, Step, page_size};
use memmap2::{Advice, MmapMut, MmapRaw};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

pub fn reserve(mut file: &File, size: u64) -> io::Result<()> {
    file.write_all(&vec![0; size as usize])
}

pub fn can_pin_files_in(_: &std::path::Path) -> bool {
    false
}

pub fn zeroed_pages(size: usize) -> Option<MmapMut> {
    MmapMut::map_anon(size).ok()
}

pub fn prefault(map: &MmapRaw, bytes: Range<usize>) {
    let _ = map.advise_range(Advice::WillNeed, bytes.start, bytes.len());
}

pub fn is_readable(address: *const u8, size: usize) -> bool {
    let lead = address as usize % page_size();
    // SAFETY: it changes no memory, and fails where nothing is mapped.
    unsafe { libc::msync(address.wrapping_sub(lead) as _, lead + size, libc::MS_ASYNC) == 0 }
}

pub struct Pages(memmap2::MmapRaw);

impl Pages {
    pub fn are_surveyed(&self) -> bool {
        false
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.as_ptr() as usize..self.0.as_ptr() as usize + self.0.len()
    }
}

/// Every page counts as written.
pub struct Watcher;

impl Watcher {
    pub fn new(_track_writes: bool, explain: fn(&io::Error)) -> Self {
        explain(&io::ErrorKind::Unsupported.into());
        Self
    }

    pub fn pages(&mut self, size: usize) -> Option<Pages> {
        Some(Pages(zeroed_pages(size)?.into()))
    }

    pub fn survey(&self, _found: &mut dyn FnMut(Range<usize>)) {}

    pub fn watch(&self, _: &Pages) -> bool {
        false
    }

    pub fn take_written(
        &self,
        _: &Pages,
        all: Range<usize>,
        found: &mut dyn FnMut(Range<usize>),
    ) -> io::Result<()> {
        self.touched(all, found)
    }

    pub fn touched(
        &self,
        all: Range<usize>,
        found: &mut dyn FnMut(Range<usize>),
    ) -> io::Result<()> {
        found(all);
        Ok(())
    }
}

pub fn stack_bounds() -> Range<usize> {
    0..0
}

pub fn step_out_of(_address: usize) -> (Option<Step>, bool) {
    (None, true)
}

pub fn place_of(_address: usize) -> Option<Place> {
    None
}

pub fn unload_count() -> u64 {
    0
}
