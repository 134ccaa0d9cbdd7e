//! What the loaded PE images say about a return address: its frame's layout, and its identity.

use crate::platform::{Place, Step, code_view_id};
use object::pe::{self, ImageDataDirectory, ImageDebugDirectory, ImageDosHeader};
use object::read::pe::ImageNtHeaders;
use object::{LittleEndian as Le, ReadRef};
use pe_unwind_info::x86_64::{
    FunctionTableEntries, Register, UnwindInfo, UnwindInfoTrailer, UnwindOperation,
};
use std::ffi::{OsString, c_void};
use std::os::windows::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN,
    GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, GetModuleFileNameW, GetModuleHandleExW,
    GetProcAddress, LoadLibraryA,
};
use windows_sys::Win32::System::ProcessStatus::{K32GetModuleInformation, MODULEINFO};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

#[cfg(target_pointer_width = "64")]
type Headers = pe::ImageNtHeaders64;
#[cfg(target_pointer_width = "32")]
type Headers = pe::ImageNtHeaders32;

static UNLOADS: AtomicU64 = AtomicU64::new(0);

fn module_at(address: usize, flags: u32) -> Option<HMODULE> {
    let (mut module, flags) =
        (std::ptr::null_mut(), flags | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS);
    // SAFETY: with this flag, the address is only looked up. Null would mean the executable.
    (address != 0 && unsafe { GetModuleHandleExW(flags, address as _, &mut module) } != 0)
        .then_some(module)
}

pub(super) fn pin_own_module() {
    type Notify = extern "system" fn(u32, *const c_void, usize);
    type Subscribe = unsafe extern "system" fn(u32, Notify, usize, *mut usize) -> i32;
    extern "system" fn count(reason: u32, _: *const c_void, _: usize) {
        const UNLOADED: u32 = 2;
        UNLOADS.fetch_add((reason == UNLOADED).into(), Relaxed);
    }
    static ONCE: Once = Once::new();
    // SAFETY: that is the function's documented type, and the pin keeps `count` loaded. It has no
    // import library.
    ONCE.call_once(|| unsafe {
        module_at(unload_count as *const () as usize, GET_MODULE_HANDLE_EX_FLAG_PIN);
        let system = LoadLibraryA(c"ntdll.dll".as_ptr().cast());
        if let Some(found) = GetProcAddress(system, c"LdrRegisterDllNotification".as_ptr().cast()) {
            std::mem::transmute_copy::<_, Subscribe>(&found)(0, count, 0, &mut 0);
        }
    });
}

pub fn unload_count() -> u64 {
    UNLOADS.load(Relaxed)
}

pub fn step_out_of(address: usize) -> (Option<Step>, bool) {
    Image::at(address).map_or((None, false), |image| {
        (image.step((address - image.base()).wrapping_sub(1) as u32), image.is_plumbing())
    })
}

pub fn place_of(address: usize) -> Option<Place> {
    let image = Image::at(address)?;
    let offset = (address - image.base()) as u64;
    Some(Place { module: image.path(), build_id: image.build_id(), offset })
}

/// A module as it is mapped, so that a relative address is an index.
struct Image(&'static [u8]);

impl Image {
    /// The address is on the calling thread's stack, which keeps its module loaded.
    fn at(address: usize) -> Option<Self> {
        let module = module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT)?;
        let (mut about, size) = (MODULEINFO::default(), size_of::<MODULEINFO>() as u32);
        // SAFETY: the image is mapped whole, and only its constant tables are read.
        unsafe {
            (K32GetModuleInformation(GetCurrentProcess(), module, &mut about, size) != 0).then(
                || Self(std::slice::from_raw_parts(module.cast(), about.SizeOfImage as usize)),
            )
        }
    }

    fn base(&self) -> usize {
        self.0.as_ptr() as usize
    }

    fn path(&self) -> PathBuf {
        const LONGEST_PATH: u32 = 1 << 15;
        let mut name = vec![0; LONGEST_PATH as usize];
        // SAFETY: the buffer has that size.
        let size = unsafe { GetModuleFileNameW(self.base() as _, name.as_mut_ptr(), LONGEST_PATH) };
        OsString::from_wide(&name[..size as usize]).into()
    }

    fn is_plumbing(&self) -> bool {
        let name = self.path().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        self.0.as_ptr_range().contains(&(unload_count as *const u8))
            || name == "vulkan-1.dll"
            || name.starts_with("vklayer")
    }

    fn directory(&self, index: usize) -> Option<&'static [u8]> {
        let mut offset = ImageDosHeader::parse(self.0).ok()?.nt_headers_offset().into();
        let (_, directories) = Headers::parse(self.0, &mut offset).ok()?;
        let (start, size) = directories.get(index).map(ImageDataDirectory::address_range)?;
        self.0.read_bytes_at(start.into(), size.into()).ok()
    }

    fn build_id(&self) -> Option<String> {
        let entries = self.directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG)?;
        let entries = object::pod::slice_from_all_bytes::<ImageDebugDirectory>(entries).ok()?;
        let entry = entries.iter().find(|it| it.typ.get(Le) == pe::IMAGE_DEBUG_TYPE_CODEVIEW)?;
        let record = self.0.get(entry.address_of_raw_data.get(Le) as usize..)?;
        let (guid, rest) = record.strip_prefix(b"RSDS")?.split_first_chunk()?;
        Some(code_view_id(guid, u32::from_le_bytes(*rest.first_chunk()?)))
    }

    /// Undoes a function's prologue on paper. Heights count up from the stack pointer, or from the
    /// frame pointer once that takes over.
    fn step(&self, pc: u32) -> Option<Step> {
        let table = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION);
        let functions =
            FunctionTableEntries::parse(table.filter(|_| cfg!(target_arch = "x86_64"))?);
        let mut function = functions.lookup(pc)?;
        let (mut height, mut from_fp, mut fp_height) = (0, false, None);
        // The limit is against a chain that loops.
        for _ in 0..32 {
            let info =
                UnwindInfo::parse(self.0.get(function.unwind_info_address.get() as usize..)?)?;
            let progress = pc.checked_sub(function.begin_address.get());
            let progress = progress.filter(|_| pc < function.end_address.get()).unwrap_or(u32::MAX);
            for (_, operation) in info.unwind_operations().filter(|it| u32::from(it.0) <= progress)
            {
                match operation {
                    UnwindOperation::UnStackAlloc(size) => height += i64::from(size),
                    UnwindOperation::PopNonVolatile(register) => {
                        fp_height = (register == Register::RBP).then_some(height).or(fp_height);
                        height += 8;
                    }
                    UnwindOperation::ReadNonVolatile(Register::RBP, offset) => {
                        fp_height =
                            Some(info.resolve_offset(|_| 1 << 32, offset) as i64 - (1 << 32));
                    }
                    UnwindOperation::RestoreSPFromFP if info.frame_register()? == Register::RBP => {
                        (height, from_fp) = (-i64::from(info.frame_register_offset()), true);
                    }
                    UnwindOperation::RestoreSPFromFP | UnwindOperation::PopMachineFrame { .. } => {
                        return None;
                    }
                    _ => {}
                }
            }
            let Some(UnwindInfoTrailer::ChainedUnwindInfo { chained }) = info.trailer() else {
                let size = height + 8;
                // Above its frame, a function may use only the four slots of its arguments.
                let saved_fp = i32::try_from(fp_height.map_or(0, |slot| size - slot)).ok();
                let saved_fp = saved_fp.filter(|below| *below > -32)?;
                let (size, reach) = (size.try_into().ok()?, saved_fp.max(8) as u32);
                return Some(Step { size, from_fp, return_address: 8, saved_fp, reach });
            };
            function = chained;
        }
        None
    }
}
