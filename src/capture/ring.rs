//! A queue of records in a mapped file, from one producer to the writer.
//!
//! Positions count bytes since the ring was made and never wrap. The producer owns the bytes from
//! `head` up to `released + capacity`, the writer those from `released` up to `head`. A record
//! exists once `head` has passed it, so a process may die at any instruction and leave a sound ring.

use memmap2::MmapRaw;
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// A multiple of every page size in use, so that the records can be prefaulted on their own.
pub const HEADER_SIZE: usize = 64 << 10;
const RECORD_HEADER_SIZE: usize = 16;
const PREFETCH_DISTANCE: u64 = 512;
/// How much of a call's inputs is kept while the call is inside the driver.
const UNFINISHED_LIMIT: usize = HEADER_SIZE - size_of::<Header>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Fills the end of the ring when the next record does not fit there.
    Padding,
    Call,
    /// A call that was recorded before the driver had answered.
    OpenCall,
    /// Replaces the last bytes of this ring's latest `OpenCall`.
    Amendment,
    /// A block that is not a call.
    Other,
}

const KINDS: [Kind; 5] = [Kind::Padding, Kind::Call, Kind::OpenCall, Kind::Amendment, Kind::Other];

/// What the writer needs to know about a record's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    /// Records are written in ascending order of this.
    pub rank: u64,
    pub kind: Kind,
    /// The bytes are the name of a file in the spool, which holds the real ones.
    pub spilled: bool,
    pub stack: u32,
}

pub struct Record<'a> {
    pub tag: Tag,
    pub bytes: &'a [u8],
    /// The position after it.
    pub end: u64,
}

/// How far the writer had come with a ring at a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub tail: u64,
    /// The offset in the capture at which the latest `OpenCall` ends.
    pub open_call_end: u64,
}

#[repr(C, align(128))]
struct ProducerWords {
    head: AtomicU64,
    /// Bytes of the call that is inside the driver, which follow the header; 0 if there is none.
    unfinished: AtomicU32,
}

#[repr(C)]
struct Header {
    producer: ProducerWords,
    released: AtomicU64,
    /// The two checkpoints alternate, so one of them is always whole.
    saved: [[AtomicU64; 2]; 2],
}

pub struct Ring {
    map: MmapRaw,
    capacity: u64,
}

#[inline]
fn padded(size: usize) -> u64 {
    (RECORD_HEADER_SIZE + size).next_multiple_of(RECORD_HEADER_SIZE) as u64
}

/// The writer's core read these lines last. Without this, the caller's next lock would wait for
/// the record's stores to win them back.
#[inline(always)]
fn prefetch_for_writing(_address: *const u8) {
    // SAFETY: a prefetch has no effect but on timing, whatever the address.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

impl Ring {
    /// Maps a file of [`HEADER_SIZE`] plus a power of two bytes; all zeros is an empty ring.
    pub fn map(file: &File) -> io::Result<Self> {
        let map = MmapRaw::map_raw(file)?;
        let capacity = map.len().saturating_sub(HEADER_SIZE) as u64;
        if !capacity.is_power_of_two() || capacity < 4 * RECORD_HEADER_SIZE as u64 {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "a ring has an impossible size",
            ));
        }
        Ok(Self { map, capacity })
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned and larger than a header, which is all atomics.
        unsafe { &*self.map.as_ptr().cast() }
    }

    #[inline]
    fn at(&self, position: u64) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(HEADER_SIZE + (position & (self.capacity - 1)) as usize)
    }

    /// The bytes from `position` to the physical end of the ring.
    #[inline]
    fn room_at(&self, position: u64) -> u64 {
        self.capacity - (position & (self.capacity - 1))
    }

    #[inline]
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// Larger records have to be spilled.
    #[inline]
    pub fn largest_record(&self) -> usize {
        self.capacity as usize / 4
    }

    #[inline]
    pub fn head(&self) -> u64 {
        self.header().producer.head.load(Acquire)
    }

    /// Takes the page faults of a first lap off the producer's thread.
    pub fn prefault(&self) {
        crate::platform::prefault(&self.map, HEADER_SIZE..self.map.len());
    }

    /// Appends a record made of two parts, and returns the new head; `None` if the ring is too full.
    ///
    /// # Safety
    /// One thread at a time produces, and the record is no larger than [`Self::largest_record`].
    #[inline(always)]
    pub unsafe fn push(&self, tag: Tag, first: &[u8], second: &[u8]) -> Option<u64> {
        let size = first.len() + second.len();
        let header = self.header();
        let mut head = header.producer.head.load(Relaxed);
        let room = self.room_at(head);
        let skipped = if room < padded(size) { room } else { 0 };
        let end = head + skipped + padded(size);
        if end > header.released.load(Acquire) + self.capacity {
            return None;
        }
        // SAFETY: the producer owns everything up to `end`, and no piece crosses the physical end.
        unsafe {
            if skipped != 0 {
                let padding = Tag { kind: Kind::Padding, spilled: false, ..tag };
                self.write_header(head, padding, skipped as usize - RECORD_HEADER_SIZE);
                head += skipped;
            }
            self.write_header(head, tag, size);
            let body = self.at(head).add(RECORD_HEADER_SIZE);
            body.copy_from_nonoverlapping(first.as_ptr(), first.len());
            body.add(first.len()).copy_from_nonoverlapping(second.as_ptr(), second.len());
        }
        header.producer.head.store(end, Release);
        for line in 0..3 {
            prefetch_for_writing(self.at(end + PREFETCH_DISTANCE + line * 64));
        }
        Some(end)
    }

    #[inline(always)]
    unsafe fn write_header(&self, position: u64, tag: Tag, size: usize) {
        let words = [
            tag.rank << 4 | u64::from(tag.spilled) << 3 | tag.kind as u64,
            u64::from(tag.stack) << 32 | size as u64,
        ];
        // SAFETY: the caller owns these bytes, and positions are multiples of their size.
        unsafe { self.at(position).cast::<[u64; 2]>().write(words) };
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
        self.header().producer.unfinished.store((header.len() + payload.len()) as u32, Release);
    }

    #[inline]
    pub fn clear_unfinished(&self) {
        self.header().producer.unfinished.store(0, Release);
    }

    /// # Safety
    /// The producer has ended.
    pub unsafe fn unfinished(&self) -> &[u8] {
        let size = (self.header().producer.unfinished.load(Acquire) as usize).min(UNFINISHED_LIMIT);
        // SAFETY: within the mapping, and nobody writes there any more.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(size_of::<Header>()), size) }
    }

    /// The record at `position`; `None` at `head`, or where a ring left on disk is damaged.
    ///
    /// # Safety
    /// `head` came from [`Self::head`], and `position` is not released while the record is in use.
    #[inline]
    pub unsafe fn read(&self, position: u64, head: u64) -> Option<Record<'_>> {
        if position >= head || !position.is_multiple_of(RECORD_HEADER_SIZE as u64) {
            return None;
        }
        // SAFETY: the writer owns this position, and the size is checked against the physical end.
        unsafe {
            let [first, second] = self.at(position).cast::<[u64; 2]>().read();
            let size = second as u32 as usize;
            if padded(size) > self.room_at(position).min(head - position) {
                return None;
            }
            let kind = *KINDS.get(first as usize & 7)?;
            Some(Record {
                tag: Tag {
                    rank: first >> 4,
                    kind,
                    spilled: first & 8 != 0,
                    stack: (second >> 32) as u32,
                },
                bytes: std::slice::from_raw_parts(self.at(position).add(RECORD_HEADER_SIZE), size),
                end: position + padded(size),
            })
        }
    }

    /// Lets the producer reuse everything before `position`.
    pub fn release(&self, position: u64) {
        self.header().released.store(position, Release);
    }

    pub fn save(&self, checkpoint: usize, progress: Progress) {
        let [tail, open_call_end] = &self.header().saved[checkpoint];
        tail.store(progress.tail, Release);
        open_call_end.store(progress.open_call_end, Release);
    }

    pub fn saved(&self, checkpoint: usize) -> Progress {
        let [tail, open_call_end] = &self.header().saved[checkpoint];
        Progress { tail: tail.load(Acquire), open_call_end: open_call_end.load(Acquire) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let ring = Ring::map(&file).unwrap();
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
