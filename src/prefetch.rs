//! Asks the processor for memory ahead of its use.

const LINE: usize = 64;

/// Without this, the next lock that a thread takes waits for its writes to get their cache lines.
#[inline(always)]
pub fn for_writing(_address: *const u8) {
    // SAFETY: a prefetch has no effect but on timing, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

#[inline(always)]
pub fn for_reading(_address: *const u8) {
    // SAFETY: as above.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// Every line of a value, for writing.
#[inline(always)]
pub fn whole<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    (0..size_of::<T>().div_ceil(LINE))
        .for_each(|line| for_writing(start.wrapping_add(line * LINE)));
}
