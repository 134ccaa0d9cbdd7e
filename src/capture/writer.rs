//! Merges the rings into the capture, in the recording process or after its death.
//!
//! Blocks are gathered into a chunk. Writing a chunk, then committing a checkpoint, then releasing
//! its records means that each record is in the capture's checkpointed part or still in a ring.

use super::ring::{Kind, Progress, Record};
use super::ring_file::Ring;
use super::spool::{self, Spool};
use crate::format::annotation::{Annotation, StackId};
use crate::format::{Deflater, write};
use crate::platform::write_all_at;
use crate::schema;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Small enough to stay in the cache between being gathered and being written.
const CHUNK_SIZE: usize = 256 << 10;
/// Smaller blocks gain too little to pay for a compressor's start.
const COMPRESS_FROM: usize = 1 << 10;
/// A ring that has been used this far gets its pages ahead of its producer, so many at least.
const PREFAULT_FROM: u64 = 32 << 10;
const PREFAULT_STEP: u64 = 2 << 20;

struct Source {
    ring: Arc<Ring>,
    progress: Progress,
    head: u64,
    released: u64,
    /// Where in the chunk being gathered its latest open call ends.
    open_call_in_chunk: Option<usize>,
    /// How much of the ring has its pages.
    prefaulted: u64,
}

impl Source {
    fn rank(&self) -> Option<u64> {
        // SAFETY: `head` came from the ring, and nothing from `tail` on is released.
        unsafe { self.ring.read(self.progress.tail, self.head) }.map(|record| record.tag.rank)
    }
}

pub struct Writer {
    spool: Arc<Spool>,
    file: File,
    size: u64,
    sources: Vec<Source>,
    chunk: Vec<u8>,
    stacks: Vec<StackId>,
    /// Files of spilled records that are in the chunk.
    spills: Vec<u64>,
    deflater: Deflater,
}

impl Writer {
    /// Continues `file` from the spool's last checkpoint.
    pub fn resume(spool: Arc<Spool>, file: File) -> io::Result<Self> {
        let size = spool.checkpoint().1;
        if file.metadata()?.len() < size {
            return Err(io::Error::other("it is shorter than its spool says"));
        }
        file.set_len(size)?;
        let deflater = Deflater::new(spool.codec());
        let (sources, chunk, stacks, spills) = Default::default();
        let mut writer = Self { spool, file, size, sources, chunk, stacks, spills, deflater };
        if size == 0 {
            write::file_header(&mut writer.chunk, writer.spool.codec());
            writer.flush()?;
        }
        Ok(writer)
    }

    pub fn add(&mut self, ring: Arc<Ring>) {
        let progress = ring.saved(self.spool.checkpoint().0);
        self.sources.push(Source {
            ring,
            progress,
            head: 0,
            released: progress.tail,
            open_call_in_chunk: None,
            prefaulted: 0,
        });
    }

    /// Writes every record up to the rank `limit`, which was read before this call: a record that
    /// appears later cannot be one that these have to follow.
    pub fn drain(&mut self, limit: u64) -> io::Result<()> {
        for source in &mut self.sources {
            source.head = source.ring.head();
        }
        let rank_of = |source: &Source| source.rank().filter(|rank| *rank <= limit);
        let mut waiting: std::collections::BinaryHeap<_> = (self.sources.iter().enumerate())
            .filter_map(|(at, source)| Some(std::cmp::Reverse((rank_of(source)?, at))))
            .collect();
        while let Some(std::cmp::Reverse((_, at))) = waiting.pop() {
            self.take_run(at, waiting.peek().map_or(limit, |next| next.0.0))?;
            waiting.extend(rank_of(&self.sources[at]).map(|rank| std::cmp::Reverse((rank, at))));
        }
        self.flush()
    }

    pub fn prefault_busy_rings(&mut self) {
        for source in &mut self.sources {
            let head = source.ring.head();
            let goal = (head * 8).max(PREFAULT_STEP).next_power_of_two();
            if head >= PREFAULT_FROM && goal > source.prefaulted {
                source.ring.0.prefault(std::mem::replace(&mut source.prefaulted, goal)..goal);
            }
        }
    }

    /// Takes one ring's records up to the rank `limit`.
    fn take_run(&mut self, at: usize, limit: u64) -> io::Result<()> {
        let (ring, head) = (self.sources[at].ring.clone(), self.sources[at].head);
        // Compressed records can fill little of a chunk while their producer waits for them to go.
        let held_most = ring.largest_record() as u64;
        // SAFETY: a record is released only by a flush after `tail` has passed it.
        while let Some(record) = unsafe { ring.read(self.sources[at].progress.tail, head) }
            && record.tag.rank <= limit
        {
            self.take(at, &record)?;
            let source = &mut self.sources[at];
            source.progress.tail = record.end;
            if record.end - source.released > held_most || self.chunk.len() >= CHUNK_SIZE {
                self.flush()?;
            }
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, at: usize, record: &Record) -> io::Result<()> {
        let mut spilled = Vec::new();
        let mut block = record.bytes;
        if record.tag.spilled {
            for number in block.as_chunks().0.iter().copied().map(u64::from_le_bytes) {
                io::Read::read_to_end(
                    &mut File::open(self.spool.spill_path(number))?,
                    &mut spilled,
                )?;
                self.spills.push(number);
            }
            block = &spilled;
        }
        match record.tag.kind {
            Kind::Padding => {}
            Kind::Amendment => {
                self.flush()?;
                let start = self.sources[at].progress.open_call_end.checked_sub(block.len() as u64);
                write_all_at(&self.file, block, start.ok_or(io::ErrorKind::InvalidData)?)?;
            }
            Kind::OpenCall => {
                self.chunk.extend_from_slice(block);
                self.sources[at].open_call_in_chunk = Some(self.chunk.len());
            }
            _ if block.len() < COMPRESS_FROM => self.chunk.extend_from_slice(block),
            _ => write::compressed(&mut self.chunk, block, &mut self.deflater),
        }
        if matches!(record.tag.kind, Kind::Call | Kind::OpenCall) {
            self.stacks.push(StackId(record.tag.stack));
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut heading = Vec::new();
        if !self.stacks.is_empty() {
            let capacity = self.stacks.len();
            Annotation::Calls(std::mem::replace(&mut self.stacks, Vec::with_capacity(capacity)))
                .write(&mut heading);
        }
        let start = self.size + heading.len() as u64;
        write_all_at(&self.file, &heading, self.size)?;
        write_all_at(&self.file, &self.chunk, start)?;
        self.size = start + self.chunk.len() as u64;
        self.chunk.clear();
        self.chunk.shrink_to(4 * CHUNK_SIZE);
        let next = self.spool.checkpoint().0 ^ 1;
        for source in &mut self.sources {
            if let Some(end) = source.open_call_in_chunk.take() {
                source.progress.open_call_end = start + end as u64;
            }
            source.ring.save(next, source.progress);
        }
        self.spool.commit(self.size);
        for source in &mut self.sources {
            source.released = source.progress.tail;
            source.ring.release(source.released);
        }
        for number in self.spills.drain(..) {
            let _ = fs::remove_file(self.spool.spill_path(number));
        }
        Ok(())
    }

    /// Ends the capture with a note of why it stops, at its last whole block if the disk is full.
    pub fn abandon(mut self, reason: &str) {
        self.size = self.spool.checkpoint().1;
        self.chunk.clear();
        self.stacks.clear();
        Annotation::Unrecorded { what: format!("all later calls: {reason}") }
            .write(&mut self.chunk);
        let _ = self.file.set_len(self.size);
        let _ = self.flush();
        let _ = self.file.set_len(self.spool.checkpoint().1);
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    /// One for each call that was inside the driver at the end.
    pub unfinished: Vec<Annotation>,
}

/// Completes a capture whose process has ended. It can be interrupted and run again.
pub fn recover(capture: &Path) -> io::Result<Recovery> {
    let mut recovery = Recovery::default();
    let spool = match Spool::open(capture) {
        Ok(spool) => Arc::new(spool),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return spool::remove(capture).map(|()| recovery);
        }
        Err(error) => return Err(error),
    };
    let mut writer = Writer::resume(spool.clone(), super::output::open_private(capture)?)?;
    spool.rings()?.into_iter().for_each(|ring| writer.add(Arc::new(ring)));
    writer.drain(u64::MAX)?;
    let mut ending = Vec::new();
    for source in &writer.sources {
        // SAFETY: we hold the lock that the recording process held while it lived.
        let block = unsafe { source.ring.0.unfinished() };
        if let Some((wire_id, thread, inputs)) = write::split_call(block)
            && let Some(command) = schema::command_by_wire_id(wire_id)
        {
            let (thread, call, inputs) = (thread as u32, command.name.into(), hex::encode(inputs));
            let unfinished = Annotation::Unfinished { thread, call, inputs };
            unfinished.write(&mut ending);
            recovery.unfinished.push(unfinished);
        }
    }
    // Past the last checkpoint, so that a second attempt does not write it twice.
    write_all_at(&writer.file, &ending, writer.size)?;
    drop((writer, spool));
    spool::remove(capture)?;
    Ok(recovery)
}
