//! A queue of records from one producer to the writer.
//!
//! Positions count bytes since the ring was made and never wrap. The producer owns the bytes from
//! `head` up to `released + capacity`, the writer those from `released` up to `head`. A record
//! exists once `head` has passed it, so a process may die at any instruction and leave a sound ring.

use super::sync::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const RECORD_HEADER_SIZE: usize = 16;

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

/// Alone on its cache lines, which the other side only reads.
#[derive(Default)]
#[repr(C, align(128))]
struct Alone(AtomicU64);

/// All zeros is an empty ring.
#[derive(Default)]
#[repr(C)]
pub struct Positions {
    head: Alone,
    released: AtomicU64,
    /// The two checkpoints alternate, so one of them is always whole.
    saved: [[AtomicU64; 2]; 2],
}

/// The memory of a ring.
pub trait Storage {
    fn positions(&self) -> &Positions;
    /// A power of two, with room for several records.
    fn capacity(&self) -> u64;
    /// # Safety
    /// The bytes are within the capacity, and nobody else uses them.
    unsafe fn write(&self, offset: usize, bytes: &[u8]);
    /// # Safety
    /// The bytes are within the capacity, and nobody writes them while they are borrowed.
    unsafe fn read(&self, offset: usize, size: usize) -> &[u8];
    /// Says that the producer has come this far.
    fn look_ahead(&self, _offset: usize) {}
    /// Says that the writer has.
    fn read_ahead(&self, _offset: usize) {}
}

pub struct Ring<S>(pub S);

#[inline]
fn padded(size: usize) -> u64 {
    (RECORD_HEADER_SIZE as u64 + size as u64).next_multiple_of(RECORD_HEADER_SIZE as u64)
}

impl<S: Storage> Ring<S> {
    #[inline]
    fn offset(&self, position: u64) -> usize {
        (position & (self.0.capacity() - 1)) as usize
    }

    /// The bytes from `position` to the physical end of the ring.
    #[inline]
    fn room_at(&self, position: u64) -> u64 {
        self.0.capacity() - self.offset(position) as u64
    }

    /// Larger records have to be spilled.
    #[inline]
    pub fn largest_record(&self) -> usize {
        self.0.capacity() as usize / 4
    }

    #[inline]
    pub fn head(&self) -> u64 {
        self.0.positions().head.0.load(Acquire)
    }

    /// Appends a record made of two parts, and returns the new head; `None` if the ring is too full.
    ///
    /// # Safety
    /// One thread at a time produces, and the record is no larger than [`Self::largest_record`].
    #[inline(always)]
    pub unsafe fn push(&self, tag: Tag, first: &[u8], second: &[u8]) -> Option<u64> {
        let (positions, size) = (self.0.positions(), first.len() + second.len());
        let mut head = positions.head.0.load(Relaxed);
        let room = self.room_at(head);
        let skipped = if room < padded(size) { room } else { 0 };
        let end = head + skipped + padded(size);
        if end > positions.released.load(Acquire) + self.0.capacity() {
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
            let body = self.offset(head) + RECORD_HEADER_SIZE;
            self.0.write(body, first);
            self.0.write(body + first.len(), second);
        }
        positions.head.0.store(end, Release);
        self.0.look_ahead(self.offset(end));
        Some(end)
    }

    #[inline(always)]
    unsafe fn write_header(&self, position: u64, tag: Tag, size: usize) {
        let words = [
            tag.rank << 4 | u64::from(tag.spilled) << 3 | tag.kind as u64,
            u64::from(tag.stack) << 32 | size as u64,
        ];
        // SAFETY: the caller owns these bytes, and positions are multiples of their size.
        unsafe { self.0.write(self.offset(position), words.map(u64::to_le_bytes).as_flattened()) };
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
        let offset = self.offset(position);
        // SAFETY: the writer owns this position, and the size is checked against the physical end.
        unsafe {
            self.0.read_ahead(offset);
            let words = self.0.read(offset, RECORD_HEADER_SIZE).as_chunks().0;
            let [first, second] = [words[0], words[1]].map(u64::from_le_bytes);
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
                bytes: self.0.read(offset + RECORD_HEADER_SIZE, size),
                end: position + padded(size),
            })
        }
    }

    /// Lets the producer reuse everything before `position`.
    pub fn release(&self, position: u64) {
        self.0.positions().released.store(position, Release);
    }

    pub fn save(&self, checkpoint: usize, progress: Progress) {
        let [tail, open_call_end] = &self.0.positions().saved[checkpoint];
        tail.store(progress.tail, Release);
        open_call_end.store(progress.open_call_end, Release);
    }

    pub fn saved(&self, checkpoint: usize) -> Progress {
        let [tail, open_call_end] = &self.0.positions().saved[checkpoint];
        Progress { tail: tail.load(Acquire), open_call_end: open_call_end.load(Acquire) }
    }
}
