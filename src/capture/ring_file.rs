//! A ring in a mapped file, which outlives its process.

use super::ring::{self, Positions, Storage};
use crate::prefetch;
use memmap2::MmapRaw;
use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

/// A multiple of every page size in use, so that the records can be prefaulted on their own.
pub const HEADER_SIZE: usize = 64 << 10;
/// How much of a call's inputs is kept while the call is inside the driver.
const UNFINISHED_LIMIT: usize = HEADER_SIZE - size_of::<Header>();

pub type Ring = ring::Ring<RingFile>;

#[repr(C)]
struct Header {
    positions: Positions,
    /// Bytes of the call that is inside the driver, which follow the header; 0 if there is none.
    unfinished: AtomicU32,
}

pub struct RingFile {
    map: MmapRaw,
}

impl RingFile {
    /// Maps a file of [`HEADER_SIZE`] plus a power of two bytes; all zeros is an empty ring.
    pub fn map(file: &File) -> io::Result<Ring> {
        let map = MmapRaw::map_raw(file)?;
        let capacity = map.len().saturating_sub(HEADER_SIZE);
        if !capacity.is_power_of_two() || capacity < 4096 {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "a ring has an impossible size",
            ));
        }
        Ok(ring::Ring(Self { map }))
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned and larger than a header, which is all atomics.
        unsafe { &*self.map.as_ptr().cast() }
    }

    #[inline]
    fn at(&self, offset: usize) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(HEADER_SIZE + offset)
    }

    /// Takes the page faults of a first lap off the producer's thread.
    pub fn prefault(&self, positions: std::ops::Range<u64>) {
        let [start, end] = [positions.start, positions.end]
            .map(|it| HEADER_SIZE + it.min(self.capacity()) as usize);
        crate::platform::prefault(&self.map, start..end);
    }

    /// Keeps the start of a call block aside while the call is inside the driver.
    ///
    /// # Safety
    /// One thread at a time produces.
    #[inline]
    pub unsafe fn set_unfinished(&self, header: &[u8], payload: &[u8]) {
        let payload = &payload[..payload.len().min(UNFINISHED_LIMIT - header.len())];
        self.clear_unfinished();
        // SAFETY: these bytes lie between the header and the records, and only the producer writes them.
        unsafe {
            let start = self.map.as_mut_ptr().add(size_of::<Header>());
            start.copy_from_nonoverlapping(header.as_ptr(), header.len());
            start.add(header.len()).copy_from_nonoverlapping(payload.as_ptr(), payload.len());
        }
        self.header().unfinished.store((header.len() + payload.len()) as u32, Release);
    }

    #[inline]
    pub fn clear_unfinished(&self) {
        self.header().unfinished.store(0, Release);
    }

    /// # Safety
    /// The producer has ended.
    pub unsafe fn unfinished(&self) -> &[u8] {
        let size = (self.header().unfinished.load(Acquire) as usize).min(UNFINISHED_LIMIT);
        // SAFETY: within the mapping, and nobody writes there any more.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(size_of::<Header>()), size) }
    }
}

impl Storage for RingFile {
    #[inline]
    fn positions(&self) -> &Positions {
        &self.header().positions
    }

    #[inline]
    fn capacity(&self) -> u64 {
        (self.map.len() - HEADER_SIZE) as u64
    }

    #[inline(always)]
    unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the caller's promise.
        unsafe { self.at(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    #[inline(always)]
    unsafe fn read(&self, offset: usize, size: usize) -> &[u8] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.at(offset), size) }
    }

    /// The writer's core read the next lines last.
    #[inline(always)]
    fn look_ahead(&self, offset: usize) {
        [512, 576, 640]
            .into_iter()
            .for_each(|distance| prefetch::for_writing(self.at(offset + distance)));
    }

    #[inline(always)]
    fn read_ahead(&self, offset: usize) {
        [1024, 1088]
            .into_iter()
            .for_each(|distance| prefetch::for_reading(self.at(offset + distance)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::ring::{Kind, Tag};

    fn record(number: u64) -> (Tag, Vec<u8>) {
        let mut random = fastrand::Rng::with_seed(number);
        let bytes = (0..random.usize(..200)).map(|_| random.u8(..)).collect();
        (
            Tag { rank: number, kind: Kind::Call, spilled: random.bool(), stack: random.u32(..) },
            bytes,
        )
    }

    #[test]
    fn every_record_arrives_once_and_in_order_across_wraps() {
        const RECORDS: u64 = 20_000;
        let file = tempfile::tempfile().unwrap();
        file.set_len(HEADER_SIZE as u64 + 4096).unwrap();
        let ring = RingFile::map(&file).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for (tag, bytes) in (0..RECORDS).map(record) {
                    let (first, second) = bytes.split_at(bytes.len() / 3);
                    // SAFETY: this is the only producer.
                    while unsafe { ring.push(tag, first, second) }.is_none() {
                        std::thread::yield_now();
                    }
                }
            });
            let (mut tail, mut number) = (0, 0);
            while number < RECORDS {
                // SAFETY: `tail` is released only after the record was compared.
                let Some(read) = (unsafe { ring.read(tail, ring.head()) }) else {
                    std::thread::yield_now();
                    continue;
                };
                if read.tag.kind != Kind::Padding {
                    assert_eq!((read.tag, read.bytes.to_vec()), record(number));
                    number += 1;
                }
                tail = read.end;
                ring.release(tail);
            }
        });
    }
}
