//! The Linux kernel and ELF, which Android has too.

mod modules;
mod pages;
mod watch;

pub use modules::{place_of, step_out_of, unload_count};
pub use pages::Pages;
pub use watch::Watcher;

use linux_raw_sys::general::MADV_POPULATE_WRITE;
use memmap2::{MmapMut, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

/// Gives an empty file `size` zeros and their blocks: a full disk must be an error here, not SIGBUS
/// later.
pub fn reserve(mut file: &File, size: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::empty(), 0, size) {
        Err(rustix::io::Errno::OPNOTSUPP) => file.write_all(&vec![0; size as usize]),
        other => Ok(other?),
    }
}

/// Whether a driver can pin the pages of a file in this folder. The kernel refuses that for pages
/// which it writes back to a disk.
pub fn can_pin_files_in(folder: &std::path::Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|system| {
        system.f_type == linux_raw_sys::general::TMPFS_MAGIC as rustix::fs::FsWord
    })
}

/// Pages that cost nothing until they are used.
pub fn zeroed_pages(size: usize) -> Option<MmapMut> {
    let pages = MmapOptions::new().len(size).no_reserve_swap().map_anon().ok()?;
    // A huge page would make 2 MiB dirty and resident at the first touch.
    // SAFETY: the pages are ours, and the advice leaves their contents alone.
    unsafe { libc::madvise(pages.as_ptr() as _, size, libc::MADV_NOHUGEPAGE) };
    Some(pages)
}

/// Takes the page faults of the first writes now. Older kernels refuse, which only costs time later.
pub fn prefault(map: &MmapRaw, bytes: Range<usize>) {
    let (start, advice) = (map.as_mut_ptr().wrapping_add(bytes.start), MADV_POPULATE_WRITE as _);
    // SAFETY: the advice leaves the contents alone.
    unsafe { libc::madvise(start.cast(), bytes.len(), advice) };
}

/// Whether reading these bytes would not fault.
pub fn is_readable(address: *const u8, size: usize) -> bool {
    let mut copy = vec![0u8; size];
    let local = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len: size };
    let remote = libc::iovec { iov_base: address.cast_mut().cast(), iov_len: size };
    // SAFETY: the kernel checks the remote range, and the local one is ours.
    let read = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    // Where a sandbox forbids the call, Vulkan's rules are all that there is to go by.
    read == size as isize
        || read < 0 && io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// The addresses of the calling thread's stack.
pub fn stack_bounds() -> Range<usize> {
    // SAFETY: the attributes are used only once they are initialised, and destroyed after.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
            return 0..0;
        }
        let (mut start, mut size) = (std::ptr::null_mut(), 0);
        libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
        start as usize..start as usize + size
    }
}
