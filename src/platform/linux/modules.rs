//! What the loaded ELF modules say about a return address: its frame's layout, and its identity.

use crate::platform::{Place, Step};
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule};
use gimli::{UnwindContext, UnwindSection};
use libc::{c_int, c_void, dl_phdr_info};
use linux_raw_sys::elf_uapi::{PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The stack pointer, frame pointer and return address, in DWARF's numbering.
const REGISTERS: [Register; 3] = if cfg!(target_arch = "aarch64") {
    [gimli::AArch64::SP, gimli::AArch64::X29, gimli::AArch64::X30]
} else {
    [gimli::X86_64::RSP, gimli::X86_64::RBP, gimli::X86_64::RA]
};

/// A module, for as long as the dynamic linker's lock keeps it loaded.
struct Module<'a>(&'a dl_phdr_info);

/// Visits modules until `visit` has an answer.
fn find_module<T>(mut visit: impl FnMut(Module) -> Option<T>) -> Option<T> {
    unsafe extern "C" fn callback(
        info: *mut dl_phdr_info,
        size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: `visit` is the closure below, and the linker's `size` bytes are valid during the
        // callback. Before Android 11 they lack the last fields.
        unsafe {
            let mut whole: dl_phdr_info = std::mem::zeroed();
            info.cast::<u8>().copy_to((&raw mut whole).cast(), size.min(size_of_val(&whole)));
            (*visit.cast::<&mut dyn FnMut(Module) -> bool>())(Module(&whole)).into()
        }
    }
    let mut answer = None;
    let mut erased: &mut dyn FnMut(Module) -> bool = &mut |module| {
        // A panic must not unwind through the linker, which holds a lock.
        let visited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| visit(module)));
        answer = visited.ok().flatten();
        answer.is_some()
    };
    // SAFETY: the callback matches its argument.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut erased).cast()) };
    answer
}

/// Changes whenever a library is unloaded, after which addresses may mean something else.
pub fn unload_count() -> u64 {
    find_module(|module| Some(module.0.dlpi_subs)).unwrap_or(0)
}

/// How to leave the frame that `address` returns into, and whether that frame belongs to a layer or
/// the loader.
pub fn step_out_of(address: usize) -> (Option<Step>, bool) {
    let found = find_module(|module| {
        module
            .segment_from(address)
            .map(|_| (module.step(address as u64 - 1), module.is_plumbing()))
    });
    found.unwrap_or((None, false))
}

pub fn place_of(address: usize) -> Option<Place> {
    let (name, build_id, offset) = find_module(|module| {
        module.segment_from(address)?;
        let offset = address - module.0.dlpi_addr as usize;
        Some((module.name().to_owned(), module.build_id().map(hex::encode), offset as u64))
    })?;
    let path = if name.as_os_str().is_empty() {
        std::env::current_exe()
    } else {
        std::path::absolute(name)
    };
    Some(Place { module: path.ok()?, build_id, offset })
}

impl<'a> Module<'a> {
    /// Empty for the executable.
    fn name(&self) -> &'a Path {
        // SAFETY: the linker gives a string or null.
        let name =
            (!self.0.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(self.0.dlpi_name) });
        Path::new(OsStr::from_bytes(name.unwrap_or_default().to_bytes()))
    }

    fn is_plumbing(&self) -> bool {
        let name = self.name().file_name().unwrap_or_default().as_bytes();
        self.segment_from(unload_count as *const () as usize).is_some()
            || name.starts_with(b"libvulkan.so")
            || name.starts_with(b"libVkLayer")
    }

    /// The address and size of each segment of one type.
    fn segments(&self, wanted: u32) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        // SAFETY: the linker gives this many program headers.
        let headers =
            unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let bias = self.0.dlpi_addr as usize;
        (headers.iter().filter(move |header| header.p_type == wanted)).map(move |header| {
            (bias.wrapping_add(header.p_vaddr as usize), header.p_memsz as usize)
        })
    }

    /// The start and size of what is mapped from `address` to the end of its segment.
    fn segment_from(&self, address: usize) -> Option<(usize, usize)> {
        let mut loaded = self.segments(PT_LOAD);
        let (start, size) = loaded.find(|(start, size)| address.wrapping_sub(*start) < *size)?;
        Some((address, start + size - address))
    }

    /// Read-only tables, from `address` to the end of their segment.
    fn bytes_from(&self, address: usize) -> Option<&'a [u8]> {
        let (start, size) = self.segment_from(address)?;
        // SAFETY: the segment is mapped while the module is loaded.
        Some(unsafe { std::slice::from_raw_parts(start as *const u8, size) })
    }

    fn step(&self, pc: u64) -> Option<Step> {
        const POINTER_SIZE: u8 = size_of::<usize>() as u8;
        let [sp, fp, return_address] = REGISTERS;
        let (index_at, _) = self.segments(PT_GNU_EH_FRAME).next()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_at as u64);
        let index = EhFrameHdr::new(self.bytes_from(index_at)?, NativeEndian)
            .parse(&bases, POINTER_SIZE)
            .ok()?;
        let table_at = index.eh_frame_ptr().direct().ok()?;
        let mut table = EhFrame::new(self.bytes_from(table_at as usize)?, NativeEndian);
        if cfg!(target_arch = "aarch64") {
            table.set_vendor(gimli::Vendor::AArch64);
        }
        let (bases, context) = (bases.set_eh_frame(table_at), &mut Box::new(UnwindContext::new()));
        let row = index.table()?.unwind_info_for_address(
            &table,
            &bases,
            context,
            pc,
            EhFrame::cie_from_offset,
        );
        let row = row.ok()?;
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let slot = |register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) if offset <= -i64::from(POINTER_SIZE) => {
                i32::try_from(-offset).ok()
            }
            _ => None,
        };
        let (return_address, saved_fp) = (slot(return_address)?, slot(fp).unwrap_or(0));
        [sp, fp].contains(&register).then_some(Step {
            size: offset.try_into().ok()?,
            from_fp: register == fp,
            return_address,
            saved_fp,
            reach: return_address.max(saved_fp) as u32,
        })
    }

    fn build_id(&self) -> Option<&'a [u8]> {
        const GNU_BUILD_ID: usize = 3;
        self.segments(PT_NOTE).find_map(|(start, size)| {
            let mut notes = self.bytes_from(start)?.get(..size)?;
            loop {
                let header = notes.split_off(..12)?.as_chunks::<4>().0;
                let [name_size, size, kind] =
                    [0, 1, 2].map(|word| u32::from_ne_bytes(header[word]) as usize);
                let name = notes.split_off(..name_size.next_multiple_of(4))?;
                let contents = notes.split_off(..size.next_multiple_of(4))?;
                if kind == GNU_BUILD_ID && name == b"GNU\0" {
                    return Some(&contents[..size]);
                }
            }
        })
    }
}
