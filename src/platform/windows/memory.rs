//! Pages whose writes Windows tracks by itself, with no fault for the application to see.

use memmap2::{MmapMut, MmapRaw};
use std::io;
use std::ops::Range;
use std::ptr::{null, null_mut};
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Memory::{
    GetWriteWatch, MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};
use windows_sys::Win32::System::SystemServices::{MEM_WRITE_WATCH, WRITE_WATCH_FLAG_RESET};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// The same on every processor that Windows runs on.
pub fn page_size() -> usize {
    4096
}

pub fn zeroed_pages(size: usize) -> Option<MmapMut> {
    MmapMut::map_anon(size).ok()
}

pub fn prefault(map: &MmapRaw, bytes: Range<usize>) {
    for offset in bytes.step_by(page_size()).filter(|offset| *offset < map.len()) {
        // SAFETY: it lies within the mapping, and its value is not used.
        unsafe { map.as_ptr().add(offset).read_volatile() };
    }
}

pub fn is_readable(address: *const u8, size: usize) -> bool {
    let mut copy = vec![0u8; size];
    let (from, to) = (address.cast(), copy.as_mut_ptr().cast());
    // SAFETY: the system checks the source, and the copy is ours.
    size == 0 || unsafe { ReadProcessMemory(GetCurrentProcess(), from, to, size, null_mut()) != 0 }
}

pub struct Pages(Range<usize>);

impl Pages {
    pub fn are_surveyed(&self) -> bool {
        false
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.clone()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: these pages are ours, and were made in one piece.
        unsafe { VirtualFree(self.0.start as _, 0, MEM_RELEASE) };
    }
}

pub struct Watcher {
    track_writes: bool,
}

impl Watcher {
    pub fn new(track_writes: bool, _explain: fn(&io::Error)) -> Self {
        Self { track_writes }
    }

    pub fn pages(&mut self, size: usize) -> Option<Pages> {
        let kind = MEM_RESERVE | MEM_COMMIT | MEM_WRITE_WATCH;
        // SAFETY: it only makes new pages.
        let start = unsafe { VirtualAlloc(null(), size, kind, PAGE_READWRITE) } as usize;
        (start != 0).then(|| Pages(start..start + size))
    }

    pub fn survey(&self, _found: &mut dyn FnMut(Range<usize>)) {}

    /// [`Pages`] are watched from the start.
    pub fn watch(&self, _pages: &Pages) -> bool {
        self.track_writes
    }

    pub fn take_written(
        &self,
        _pages: &Pages,
        addresses: Range<usize>,
        found: &mut dyn FnMut(Range<usize>),
    ) -> io::Result<()> {
        written(addresses, WRITE_WATCH_FLAG_RESET, found)
    }

    pub fn touched(
        &self,
        addresses: Range<usize>,
        found: &mut dyn FnMut(Range<usize>),
    ) -> io::Result<()> {
        written(addresses, 0, found)
    }
}

fn written(
    addresses: Range<usize>,
    flags: u32,
    found: &mut dyn FnMut(Range<usize>),
) -> io::Result<()> {
    let mut pages = Vec::<usize>::with_capacity(addresses.len() / page_size());
    let (start, mut count, mut page) = (addresses.start as _, pages.capacity(), 0);
    // SAFETY: the list has room for `count` addresses, and Windows says how many it filled in.
    unsafe {
        let list = pages.as_mut_ptr().cast();
        if GetWriteWatch(flags, start, addresses.len(), list, &mut count, &mut page) != 0 {
            return Err(io::Error::last_os_error());
        }
        pages.set_len(count);
    }
    pages.into_iter().for_each(|start| found(start..start + page as usize));
    Ok(())
}
