//! Asks the kernel which of our pages were written.
//!
//! Linux 6.7 can write-protect pages so that a write only clears the mark, with no signal and no
//! handler thread. Without that, the kernel can still say which pages were ever touched.

use super::pages::{Pages, Slab, Slabs};
use linux_raw_sys::general::{self as kernel, page_region, pm_scan_arg};
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER};
use rustix::mm::{UserfaultfdFlags, userfaultfd};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

const PAGEMAP_SCAN: u32 = rustix::ioctl::opcode::read_write::<pm_scan_arg>(b'f', 16) as u32;

pub struct Watcher {
    faults: Option<OwnedFd>,
    pagemap: Option<File>,
    slabs: Slabs,
}

/// # Safety
/// `argument` is what `request` takes.
unsafe fn control<T>(file: &impl AsRawFd, request: u32, argument: &mut T) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    let result =
        unsafe { libc::ioctl(file.as_raw_fd(), request as _, std::ptr::from_mut(argument)) };
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

fn open_faults() -> io::Result<OwnedFd> {
    #[cfg(target_os = "android")]
    if !crate::platform::host::allows_userfaultfd() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    // This kind needs no privilege. Faults inside system calls are resolved all the same.
    let flags =
        UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::from_bits_retain(kernel::UFFD_USER_MODE_ONLY);
    // SAFETY: asynchronous write protection never changes what memory holds.
    let faults = unsafe { userfaultfd(flags)? };
    let features = kernel::UFFD_FEATURE_WP_ASYNC | kernel::UFFD_FEATURE_WP_UNPOPULATED;
    let mut api =
        kernel::uffdio_api { api: kernel::UFFD_API.into(), features: features.into(), ioctls: 0 };
    // SAFETY: the request takes this struct.
    unsafe { control(&faults, UFFDIO_API, &mut api)? };
    Ok(faults)
}

impl Watcher {
    /// `explain` hears why writes cannot be tracked.
    pub fn new(track_writes: bool, explain: fn(&io::Error)) -> Self {
        let faults = track_writes.then(|| open_faults().inspect_err(explain).ok()).flatten();
        let mut watcher = Self {
            faults,
            slabs: Slabs::default(),
            pagemap: File::open("/proc/self/pagemap").ok(),
        };
        if !watcher.sees_our_writes() {
            explain(&io::Error::other("the page map does not show which pages were touched"));
            watcher.pagemap = None;
        }
        watcher
    }

    /// An emulator may shift our addresses. Its page map would then call written pages untouched.
    fn sees_our_writes(&self) -> bool {
        let page = rustix::param::page_size();
        let Some(mut probe) = super::zeroed_pages(page) else { return false };
        let start = probe.as_ptr() as usize;
        let is_touched = || {
            let mut seen = false;
            self.touched(start..start + page, &mut |_| seen = true).is_ok() && seen
        };
        let was_touched = is_touched();
        std::hint::black_box(&mut probe[..])[0] = 1;
        !was_touched && is_touched()
    }

    /// Zeros, in whole pages.
    pub fn pages(&mut self, size: usize) -> Option<Pages> {
        self.slabs.take(size)
    }

    /// Reports runs that hold every surveyed page with writes left to report.
    pub fn survey(&self, found: &mut dyn FnMut(Range<usize>)) {
        for slab in self.slabs.shared() {
            if self.scan(slab, slab.used(), 0, found).is_err() {
                found(slab.used());
            }
        }
    }

    /// Starts tracking whole pages, until they are unmapped. False if the kernel cannot.
    pub fn watch(&self, pages: &Pages) -> bool {
        let addresses = pages.addresses();
        let range =
            kernel::uffdio_range { start: addresses.start as u64, len: addresses.len() as u64 };
        let mut request = kernel::uffdio_register {
            range,
            mode: kernel::UFFDIO_REGISTER_MODE_WP.into(),
            ioctls: 0,
        };
        // SAFETY: the request takes this struct.
        self.faults
            .as_ref()
            .is_some_and(|faults| unsafe { control(faults, UFFDIO_REGISTER, &mut request) }.is_ok())
            && self.take_written(pages, addresses, &mut |_| {}).is_ok()
    }

    /// Reports those of the watched `pages` at `addresses` that were written since they were last reported.
    pub fn take_written(
        &self,
        pages: &Pages,
        addresses: Range<usize>,
        found: &mut dyn FnMut(Range<usize>),
    ) -> io::Result<()> {
        let flags = kernel::PM_SCAN_WP_MATCHING | kernel::PM_SCAN_CHECK_WPASYNC;
        self.scan(&pages.slab, addresses, flags, &mut |run| {
            pages.slab.set_present(&run, true);
            found(run);
        })
    }

    fn scan(
        &self,
        slab: &Slab,
        addresses: Range<usize>,
        flags: u32,
        found: &mut dyn FnMut(Range<usize>),
    ) -> io::Result<()> {
        let mut runs = slab.split(addresses).into_iter();
        runs.try_for_each(|(addresses, are_present)| self.ask(addresses, are_present, flags, found))
    }

    fn ask(
        &self,
        addresses: Range<usize>,
        are_present: bool,
        flags: u32,
        found: &mut dyn FnMut(Range<usize>),
    ) -> io::Result<()> {
        // Untouched pages are left unprotected: they need no page tables, so scans skip them. Where
        // there are none to leave out, the kernel has a way that is several times as fast.
        let [unwanted, either] = match are_present {
            true => [0; 2],
            false => [kernel::PAGE_IS_PFNZERO, kernel::PAGE_IS_PRESENT | kernel::PAGE_IS_SWAPPED],
        };
        let pagemap = self.pagemap.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let mut regions = [const { MaybeUninit::<page_region>::uninit() }; 256];
        let mut start = addresses.start as u64;
        while start < addresses.end as u64 {
            let mut request = pm_scan_arg {
                size: size_of::<pm_scan_arg>() as u64,
                flags: flags.into(),
                start,
                end: addresses.end as u64,
                walk_end: 0,
                vec: regions.as_mut_ptr() as u64,
                vec_len: regions.len() as u64,
                max_pages: 0,
                category_inverted: unwanted.into(),
                category_mask: (kernel::PAGE_IS_WRITTEN | unwanted).into(),
                category_anyof_mask: either.into(),
                return_mask: kernel::PAGE_IS_WRITTEN.into(),
            };
            // SAFETY: the request takes this struct, and `regions` has room for what it asks.
            let count = unsafe { control(pagemap, PAGEMAP_SCAN, &mut request)? };
            for region in &regions[..count] {
                // SAFETY: the kernel has filled so many.
                let region = unsafe { region.assume_init_ref() };
                found(region.start as usize..region.end as usize);
            }
            start = request.walk_end;
        }
        Ok(())
    }

    /// Reports the pages that were ever touched.
    pub fn touched(
        &self,
        addresses: Range<usize>,
        found: &mut dyn FnMut(Range<usize>),
    ) -> io::Result<()> {
        const PRESENT_OR_SWAPPED: u64 = 3 << 62;
        let pagemap = self.pagemap.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let page = rustix::param::page_size();
        let mut entries = vec![[0; 8]; addresses.len() / page];
        pagemap.read_exact_at(entries.as_flattened_mut(), (addresses.start / page) as u64 * 8)?;
        for (entry, address) in entries.iter().zip(addresses.step_by(page)) {
            if u64::from_ne_bytes(*entry) & PRESENT_OR_SWAPPED != 0 {
                found(address..address + page);
            }
        }
        Ok(())
    }
}
