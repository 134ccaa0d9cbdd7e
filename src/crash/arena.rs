//! Many growing byte strings, called logs, in memory that can be read after its process has died.
//!
//! A segment is one mapping, cut into chunks of one size. Each chunk says which log it belongs to,
//! where in that log, and how full it is, so a reader needs nothing but the segments.
//!
//! Bytes below a chunk's `used` never change while its log lives, and chunks change hands only under
//! the arena's lock or inside a [`Pocket`]. So whoever holds that lock, and keeps the pocket still, can
//! copy every log while their owners append.

use crate::capture::create_reserved;
use crate::prefetch;
use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

const SEGMENT_SIZE: usize = 512 << 10;
/// Most logs are one call. Command buffers and shaders move on to the large size.
const CHUNK_SIZES: [usize; 2] = [192, 8 << 10];
const LARGE_FROM: usize = 2 << 10;

/// The start of a chunk. Its bytes follow.
#[repr(C)]
struct Header {
    /// Of its log; 0 while it is free.
    serial: AtomicU64,
    position: AtomicU32,
    used: AtomicU32,
    /// These three count in a log's first chunk only.
    word: AtomicU64,
    frame: AtomicU32,
    device: AtomicU32,
}

#[derive(Clone, Copy)]
struct Chunk {
    address: usize,
    class: usize,
}

impl Chunk {
    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: a chunk is aligned, lies in a segment, and is held only by the arena or by a log,
        // which keeps the arena alive. A header is all atomics.
        unsafe { &*(self.address as *const Header) }
    }

    #[inline]
    fn capacity(self) -> usize {
        CHUNK_SIZES[self.class] - size_of::<Header>()
    }

    #[inline]
    fn bytes(self) -> *mut u8 {
        (self.address + size_of::<Header>()) as *mut u8
    }

    /// Appends both parts, or nothing if they do not fit.
    #[inline(always)]
    fn push(self, first: &[u8], second: &[u8]) -> bool {
        let used = self.header().used.load(Relaxed) as usize;
        let end = used + first.len() + second.len();
        if end > self.capacity() {
            return false;
        }
        // SAFETY: the bytes are inside the chunk, and no reader looks past `used`.
        unsafe {
            self.bytes().add(used).copy_from_nonoverlapping(first.as_ptr(), first.len());
            (self.bytes().add(used + first.len()))
                .copy_from_nonoverlapping(second.as_ptr(), second.len());
        }
        self.header().used.store(end as u32, Release);
        true
    }

    /// Makes it the first chunk of a new log, which readers then see.
    #[inline]
    fn publish(self, serials: &AtomicU64, device: u32, frame: u64, word: u64) {
        let header = self.header();
        header.word.store(word, Relaxed);
        header.frame.store(frame as u32, Relaxed);
        header.device.store(device, Relaxed);
        header.serial.store(serials.fetch_add(1, Relaxed) + 1, Release);
    }
}

/// A log as it was at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Copied {
    /// Logs are numbered in the order in which they were started.
    pub serial: u64,
    pub frame: u32,
    /// Tells the devices of one process apart; 0 for what they share.
    #[serde(skip)]
    pub device: u32,
    /// A number that could still change after the log was written.
    pub word: u64,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}

#[derive(Default)]
struct Store {
    segments: Vec<(MmapRaw, usize)>,
    free: [Vec<Chunk>; 2],
}

pub struct Arena {
    /// `None` for memory that ends with the process.
    folder: Option<PathBuf>,
    limit: usize,
    store: Mutex<Store>,
    last_serial: AtomicU64,
    taken: AtomicUsize,
    overflowed: AtomicBool,
}

fn chunks_of(map: &MmapRaw, class: usize) -> impl DoubleEndedIterator<Item = Chunk> {
    let (start, size) = (map.as_mut_ptr() as usize, CHUNK_SIZES[class]);
    (0..map.len() / size).map(move |at| Chunk { address: start + at * size, class })
}

impl Arena {
    pub fn new(folder: Option<PathBuf>, limit: usize) -> Arc<Self> {
        let (store, last_serial, taken, overflowed) = Default::default();
        Arc::new(Self { folder, limit, store, last_serial, taken, overflowed })
    }

    /// The logs that a dead process left in `folder`.
    pub fn read(folder: &Path) -> io::Result<Vec<Copied>> {
        let mut store = Store::default();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let class = path
                .extension()
                .and_then(|size| CHUNK_SIZES.iter().position(|known| *size == *known.to_string()));
            if let Some(class) = class.filter(|_| path.metadata().is_ok_and(|it| it.len() > 0)) {
                let file = File::options().read(true).write(true).open(path)?;
                store.segments.push((MmapRaw::map_raw(&file)?, class));
            }
        }
        Ok(store.copy())
    }

    /// Every log, by serial.
    pub fn copy(&self) -> Vec<Copied> {
        self.store.lock().copy()
    }

    /// Whether any log was ever cut short for lack of room.
    pub fn has_overflowed(&self) -> bool {
        self.overflowed.load(Relaxed)
    }

    pub fn is_half_full(&self) -> bool {
        self.taken.load(Relaxed) > self.limit / 2
    }

    /// Starts a log that will hold about `size` bytes. `None` if there is no room.
    pub fn log(self: &Arc<Self>, device: u32, frame: u64, size: usize) -> Option<Log> {
        let store = &mut *self.store.lock();
        let first = self.take(store, size, 0)?;
        first.publish(&self.last_serial, device, frame, 0);
        let chunks = Mutex::new(SmallVec::from_iter([first]));
        Some(Log { arena: self.clone(), first, last: AtomicPtr::new(tagged(first)), chunks })
    }

    fn take(&self, store: &mut Store, size: usize, position: usize) -> Option<Chunk> {
        let class = usize::from(size >= LARGE_FROM);
        if store.free[class].is_empty() && self.grow(store, class).is_err() {
            self.overflowed.store(true, Relaxed);
        }
        let chunk = store.free[class].pop()?;
        self.taken.store(self.taken.load(Relaxed) + CHUNK_SIZES[class], Relaxed);
        chunk.header().used.store(0, Relaxed);
        chunk.header().position.store(position as u32, Relaxed);
        Some(chunk)
    }

    fn give_back(&self, chunks: impl Iterator<Item = Chunk>) {
        let mut store = self.store.lock();
        for chunk in chunks {
            chunk.header().serial.store(0, Release);
            self.taken.store(self.taken.load(Relaxed) - CHUNK_SIZES[chunk.class], Relaxed);
            store.free[chunk.class].push(chunk);
        }
    }

    #[cold]
    fn grow(&self, store: &mut Store, class: usize) -> io::Result<()> {
        let count = store.segments.len();
        if count * SEGMENT_SIZE >= self.limit {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let in_file = self.folder.as_ref().map(|folder| {
            let path = folder.join(format!("{count}.{}", CHUNK_SIZES[class]));
            MmapRaw::map_raw(&create_reserved(&path, SEGMENT_SIZE as u64)?)
        });
        let map = match in_file {
            Some(Ok(map)) => map,
            // A full disk costs only the dump of a process that dies.
            _ => MmapMut::map_anon(SEGMENT_SIZE)?.into(),
        };
        store.free[class].extend(chunks_of(&map, class).rev());
        store.segments.push((map, class));
        Ok(())
    }
}

impl Store {
    fn copy(&self) -> Vec<Copied> {
        let all = self.segments.iter().flat_map(|(map, class)| chunks_of(map, *class));
        let place =
            |it: &Chunk| (it.header().serial.load(Acquire), it.header().position.load(Relaxed));
        let mut chunks: Vec<_> = all.map(|it| (place(&it), it)).filter(|it| it.0.0 != 0).collect();
        chunks.sort_unstable_by_key(|chunk| chunk.0);
        let copy_log = |chunks: &[((u64, u32), Chunk)]| {
            let ((serial, _), first) = &chunks[0];
            let mut bytes = Vec::new();
            // A process that died while freeing a log leaves holes in it.
            for (_, (_, chunk)) in (0..).zip(chunks).take_while(|(at, chunk)| *at == chunk.0.1) {
                let used = chunk.capacity().min(chunk.header().used.load(Acquire) as usize);
                // SAFETY: these bytes are inside the chunk, and final while the store is borrowed.
                bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(chunk.bytes(), used) });
            }
            let Header { word, frame, device, .. } = first.header();
            let (frame, device) = (frame.load(Relaxed), device.load(Relaxed));
            Copied { serial: *serial, frame, device, word: word.load(Relaxed), bytes }
        };
        chunks.chunk_by(|a, b| a.0.0 == b.0.0).map(copy_log).collect()
    }
}

/// A chunk in one word: its address, with its class in the lowest bit.
fn tagged(chunk: Chunk) -> *mut u8 {
    (chunk.address | chunk.class) as *mut u8
}

/// One thread appends at a time. If two do, their bytes are garbled, but stay in the log's chunks.
pub struct Log {
    arena: Arc<Arena>,
    first: Chunk,
    /// Null once bytes were lost, after which nothing is appended.
    last: AtomicPtr<u8>,
    chunks: Mutex<SmallVec<[Chunk; 2]>>,
}

impl Log {
    pub fn serial(&self) -> u64 {
        self.first.header().serial.load(Relaxed)
    }

    pub fn word(&self) -> &AtomicU64 {
        &self.first.header().word
    }

    #[inline(always)]
    fn last(&self) -> Option<Chunk> {
        let word = self.last.load(Relaxed) as usize;
        (word != 0).then_some(Chunk { address: word & !1, class: word & 1 })
    }

    #[inline(always)]
    pub fn append(&self, first: impl AsRef<[u8]> + Copy, second: &[u8]) {
        let Some(last) = self.last() else { return };
        prefetch::for_writing(
            last.bytes().wrapping_add(last.header().used.load(Relaxed) as usize + 320),
        );
        if !last.push(first.as_ref(), second) {
            // Only this copy needs an address, so an array can stay in registers.
            self.append_across_chunks({ first }.as_ref());
            self.append_across_chunks(second);
        }
    }

    #[inline(never)]
    fn append_across_chunks(&self, mut bytes: &[u8]) {
        while let Some(last) = self.last() {
            let room = last.capacity() - last.header().used.load(Relaxed) as usize;
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            last.push(part, &[]);
            if rest.is_empty() {
                return;
            }
            bytes = rest;
            let mut chunks = self.chunks.lock();
            let size = if last.class == 0 { chunks.len() * CHUNK_SIZES[0] } else { LARGE_FROM };
            let store = &mut *self.arena.store.lock();
            let next = self.arena.take(store, size + rest.len(), chunks.len());
            next.inspect(|next| next.header().serial.store(self.serial(), Release));
            chunks.extend(next);
            self.last.store(next.map_or(std::ptr::null_mut(), tagged), Relaxed);
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.arena.give_back(self.chunks.get_mut().drain(..).rev());
    }
}

/// A log that is complete. It goes back through the [`Pocket`] that it came from.
pub enum Kept {
    Short(Short),
    Long(Box<Log>),
}

/// The address of a small chunk.
pub struct Short(usize);

impl Short {
    #[inline]
    fn chunk(&self) -> Chunk {
        Chunk { address: self.0, class: 0 }
    }

    #[inline]
    fn prefetch(&self) {
        [0, 64].into_iter().for_each(|line| prefetch::for_writing((self.0 + line) as *const u8));
    }
}

impl Kept {
    pub fn word(&self) -> &AtomicU64 {
        match self {
            // SAFETY: as in `Chunk::header`; its owner has the pocket, which keeps the arena alive.
            Self::Short(short) => unsafe { &(*(short.0 as *const Header)).word },
            Self::Long(log) => log.word(),
        }
    }

    #[inline]
    pub fn prefetch(&self) {
        if let Self::Short(short) = self {
            short.prefetch();
        }
    }
}

/// Small chunks that one owner hands out and takes back without the arena's lock.
pub struct Pocket {
    arena: Arc<Arena>,
    spare: Vec<Short>,
}

impl Pocket {
    /// How many chunks it takes from the arena at a time.
    const BATCH: usize = 64;
    /// When it has this many, it gives half of them back.
    const FULL: usize = 4096;

    pub fn new(arena: &Arc<Arena>) -> Self {
        Self { arena: arena.clone(), spare: Vec::new() }
    }

    /// A log of these two parts. `None` if there is no room.
    #[inline]
    pub fn keep(
        &mut self,
        device: u32,
        frame: u64,
        word: u64,
        first: &[u8],
        second: &[u8],
    ) -> Option<Kept> {
        if size_of::<Header>() + first.len() + second.len() > CHUNK_SIZES[0] {
            let log = self.arena.log(device, frame, second.len())?;
            log.word().store(word, Relaxed);
            log.append(first, second);
            return Some(Kept::Long(Box::new(log)));
        }
        if self.spare.is_empty() {
            let store = &mut *self.arena.store.lock();
            let taken = std::iter::from_fn(|| self.arena.take(store, 0, 0));
            self.spare.extend(taken.take(Self::BATCH).map(|chunk| Short(chunk.address)));
        }
        let short = self.spare.pop()?;
        self.spare.iter().nth_back(1).inspect(|later| later.prefetch());
        short.chunk().push(first, second);
        short.chunk().publish(&self.arena.last_serial, device, frame, word);
        Some(Kept::Short(short))
    }

    #[inline]
    pub fn release(&mut self, log: Kept) {
        let Kept::Short(short) = log else { return };
        short.chunk().header().serial.store(0, Release);
        short.chunk().header().used.store(0, Relaxed);
        self.spare.push(short);
        if self.spare.len() > Self::FULL {
            self.arena.give_back(self.spare.drain(..Self::FULL / 2).map(|short| short.chunk()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_read_back_like_vectors_in_the_process_and_from_its_files() {
        let folder = tempfile::tempdir().unwrap();
        let arena = Arena::new(Some(folder.path().into()), 64 << 20);
        let (mut random, mut logs) = (fastrand::Rng::with_seed(5), Vec::<(Log, Vec<u8>)>::new());
        for _ in 0..5000 {
            match random.usize(..10) {
                0 | 1 => logs.push((arena.log(1, 2, random.usize(..3000)).unwrap(), Vec::new())),
                _ if logs.is_empty() => {}
                2 => drop(logs.remove(random.usize(..logs.len()))),
                kind => {
                    let mut bytes = vec![0; random.usize(..if kind == 3 { 20_000 } else { 90 })];
                    random.fill(&mut bytes);
                    let (at, middle) = (random.usize(..logs.len()), random.usize(..=bytes.len()));
                    logs[at].0.append(&bytes[..middle], &bytes[middle..]);
                    logs[at].1.extend(bytes);
                }
            }
        }
        let copied = arena.copy();
        assert!(copied.iter().map(|log| &log.bytes).eq(logs.iter().map(|log| &log.1)));
        assert!(Arena::read(folder.path()).unwrap() == copied);
    }

    #[test]
    fn a_full_arena_cuts_a_log_short_and_recovers() {
        let arena = Arena::new(None, SEGMENT_SIZE);
        let log = arena.log(1, 1, LARGE_FROM).unwrap();
        log.append([], &vec![1; SEGMENT_SIZE]);
        log.append([2], &[]);
        assert!(arena.has_overflowed() && arena.log(1, 1, LARGE_FROM).is_none());
        assert!(arena.copy()[0].bytes.iter().all(|byte| *byte == 1));
        drop(log);
        assert!(!arena.is_half_full() && arena.log(1, 1, LARGE_FROM).is_some());
    }
}
