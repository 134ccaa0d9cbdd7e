//! Arguments that the driver gets in place of the application's. The capture has the application's.

use crate::codec::encode::{find_link, links};
use crate::layer::arguments::Invocation;
use crate::schema::{self, vk};
use ash::vk as c;

pub unsafe fn chained<'a, T: c::TaggedStructure>(chain: *const std::ffi::c_void) -> Option<&'a T> {
    // SAFETY: the module's contract.
    unsafe { find_link(chain, T::STRUCTURE_TYPE.as_raw() as u32) }
}

/// A call's arguments, with copies of the structs that are changed. The application's own may be
/// read-only, or in use on another thread.
pub struct Amended {
    pub slots: Vec<u64>,
    copies: Vec<Vec<u64>>,
}

impl Amended {
    pub fn of(call: Invocation) -> Self {
        Self { slots: call.slots.to_vec(), copies: Vec::new() }
    }

    /// # Safety
    /// `size` bytes can be read at `original`.
    unsafe fn copy(&mut self, original: *const u8, size: usize) -> *mut u8 {
        self.copies.push(vec![0; size.div_ceil(8)]);
        let copy =
            self.copies.last_mut().map_or(std::ptr::null_mut(), |it| it.as_mut_ptr().cast::<u8>());
        // SAFETY: the caller's promise, and the copy is as large.
        unsafe { copy.copy_from_nonoverlapping(original, size) };
        copy
    }

    /// Replaces the `count` structs that a parameter points to. They last as long as this does.
    pub unsafe fn parameter<'a, T>(&mut self, position: usize, count: usize) -> &'a mut [T] {
        let mut first = self.slots[position] as usize as *const T;
        // SAFETY: the module's contract.
        let copies = unsafe { self.array(&mut first, count as u32) };
        self.slots[position] = first as usize as u64;
        copies
    }

    /// Replaces the array that a member of a copy points to, unless it is null or empty.
    pub unsafe fn array<'a, T>(&mut self, member: &mut *const T, count: u32) -> &'a mut [T] {
        if member.is_null() || count == 0 {
            return &mut [];
        }
        // SAFETY: the module's contract; no Vulkan struct is aligned to more than 8.
        unsafe {
            let copy = self.copy(member.cast(), count as usize * size_of::<T>()).cast::<T>();
            *member = copy;
            std::slice::from_raw_parts_mut(copy, count as usize)
        }
    }

    /// Replaces the struct that a member of a copy points to.
    pub unsafe fn pointee<'a, T>(&mut self, member: &mut *const T) -> &'a mut T {
        // SAFETY: the module's contract.
        unsafe { &mut self.array(member, 1)[0] }
    }

    /// Replaces the link of type `T` in a copy's chain, and the links before it. `None` if there is
    /// none, or if one before it is of an unknown size.
    pub unsafe fn link<'a, T: c::TaggedStructure>(
        &mut self,
        chain: &mut *const std::ffi::c_void,
    ) -> Option<&'a mut T> {
        let wanted = T::STRUCTURE_TYPE.as_raw() as u32;
        let size = |s_type| match s_type {
            // A link's two members, then a tag and a pointer.
            vk::STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO => Some(4 * size_of::<usize>()),
            _ => schema::struct_by_s_type(s_type).map(|id| id.get().size as usize),
        };
        // SAFETY: the module's contract; every link starts with an `sType` and a `pNext`.
        unsafe {
            let count = links(chain.cast()).position(|link| link.0 == wanted)? + 1;
            let sized = links(chain.cast()).take(count).map(|link| Some((link.1, size(link.0)?)));
            let (mut next, mut last) = (&raw mut *chain, std::ptr::null_mut());
            for (link, size) in sized.collect::<Option<Vec<_>>>()? {
                last = self.copy(link, size);
                *next = last.cast();
                next = (&raw mut (*last.cast::<c::BaseOutStructure>()).p_next).cast();
            }
            last.cast::<T>().as_mut()
        }
    }
}
