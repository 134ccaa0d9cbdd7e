//! A capture being recorded: its order, its producers and the thread that writes it.
//!
//! Every call but a `vkCmd*` takes the next number, under the one lock that guards the [`Order`]. A
//! `vkCmd*` only reads the latest number and ranks just behind it, so it follows all that its thread
//! could have seen, and costs no write to shared memory.

use super::ring::{Kind, Tag};
use super::ring_file::Ring;
use super::spool::{self, Spool};
use super::writer::Writer;
use crate::format::Codec;
use crate::log::log;
use crate::platform::spawn_quietly;
use parking_lot::{Condvar, Mutex};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const THREAD_RING_SIZE: usize = 2 << 20;
/// Takes a frame's uploads in one burst.
const FILL_RING_SIZE: usize = 16 << 20;
/// The writer is woken each time a ring's head passes a multiple of this.
const WAKE_EVERY: u64 = 512 << 10;
/// An early wake lets the writer prefault a ring that is getting busy.
const FIRST_WAKE: u64 = 64 << 10;
static BURST_THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(8));
const WRITER_PERIOD: Duration = Duration::from_millis(20);
/// How long a producer sleeps while its ring is full, and after how many naps the user is told.
const NAP: Duration = Duration::from_micros(200);
const NAPS_TO_TELL: u64 = 10_000;

/// The right to number records. Whoever holds it decides what comes next in the capture.
#[derive(Default)]
pub struct Order {
    last: u64,
}

#[repr(align(128))]
struct Published(AtomicU64);

struct Shared {
    capture: PathBuf,
    spool: Arc<Spool>,
    /// The last number whose record is in a ring.
    published: Published,
    /// Rings that the writer does not have yet.
    new_rings: Mutex<Vec<Arc<Ring>>>,
    idle_rings: Mutex<Vec<Arc<Ring>>>,
    /// Set once nothing more will be written, with the reason if it is a failure.
    ending: Mutex<Option<Option<String>>>,
    closed: AtomicBool,
    /// A burst is being recorded, and the writer leaves the processors to it.
    is_held: AtomicBool,
    /// The writer has yet to catch up with a burst. Full rings are replaced instead of waited for.
    is_behind: AtomicBool,
    naps: AtomicU64,
    wanted: Mutex<bool>,
    wake: Condvar,
}

#[derive(Clone)]
pub struct Stream {
    shared: Arc<Shared>,
    writer: Arc<Mutex<Option<JoinHandle<()>>>>,
}

impl Stream {
    /// Claims `capture` by making its spool, and only then calls `open` for the file itself.
    pub fn start(
        capture: &Path,
        codec: Codec,
        open: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Self> {
        let spool = Arc::new(Spool::create(capture, codec)?);
        let shared = Arc::new(Shared {
            capture: capture.into(),
            spool: spool.clone(),
            published: Published(AtomicU64::new(0)),
            new_rings: Mutex::default(),
            idle_rings: Mutex::default(),
            ending: Mutex::default(),
            closed: AtomicBool::new(false),
            is_held: AtomicBool::new(false),
            is_behind: AtomicBool::new(false),
            naps: AtomicU64::new(0),
            wanted: Mutex::default(),
            wake: Condvar::new(),
        });
        let for_thread = shared.clone();
        let thread = open()
            .and_then(|file| Writer::resume(spool, file))
            .and_then(|writer| spawn_quietly("vkwitness-write", move || for_thread.write(writer)))
            .inspect_err(|_| drop(spool::remove(capture)))?;
        Ok(Self { shared, writer: Arc::new(Some(thread).into()) })
    }

    pub fn path(&self) -> &Path {
        &self.shared.capture
    }

    /// A producer for one thread's calls.
    pub fn producer(&self) -> Producer {
        let recycled = self.shared.idle_rings.lock().pop();
        let ring = recycled.or_else(|| self.shared.add_ring(THREAD_RING_SIZE));
        Producer { shared: self.shared.clone(), ring, wake_at: FIRST_WAKE, is_bulk: false }
    }

    /// A producer for the contents of mapped memory.
    pub fn bulk_producer(&self) -> Producer {
        Producer {
            shared: self.shared.clone(),
            ring: self.shared.add_ring(FILL_RING_SIZE),
            wake_at: FIRST_WAKE,
            is_bulk: true,
        }
    }

    /// Takes gigabytes from `record` as fast as the spool can, and lets nobody wait for their writing.
    pub fn burst<T>(&self, record: impl FnOnce(Producer) -> T) -> T {
        self.shared.is_held.store(true, Release);
        self.shared.is_behind.store(true, Release);
        let mut producer = self.producer();
        producer.is_bulk = true;
        let recorded = record(producer);
        self.shared.is_held.store(false, Release);
        self.shared.wake_writer();
        recorded
    }

    /// Stops the capture early, and says why in the log and in the file.
    pub fn abandon(&self, reason: &str) {
        self.shared.end(Some(reason.into()));
    }

    /// Like [`Self::finish`], but does not wait for the writer.
    pub fn close(&self) {
        self.shared.end(None);
    }

    /// Writes what is left and removes the spool. Later records are dropped.
    pub fn finish(&self) {
        self.shared.end(None);
        if let Some(writer) = self.writer.lock().take() {
            let _ = writer.join();
        }
    }
}

impl Shared {
    fn add_ring(&self, size: usize) -> Option<Arc<Ring>> {
        if self.closed.load(Relaxed) {
            return None;
        }
        let ring =
            self.spool.add_ring(size).map_err(|error| self.end(Some(error.to_string()))).ok()?;
        let ring = Arc::new(ring);
        self.new_rings.lock().push(ring.clone());
        Some(ring)
    }

    fn end(&self, failure: Option<String>) {
        self.ending.lock().get_or_insert(failure);
        // After a lost record, later ones would describe a program that never ran.
        self.closed.store(true, Release);
        self.wake_writer();
    }

    fn wake_writer(&self) {
        *self.wanted.lock() = true;
        self.wake.notify_one();
    }

    fn write(&self, mut writer: Writer) {
        let pass = |writer: &mut Writer| {
            let was_behind = self.is_behind.load(Acquire);
            if self.is_held.load(Acquire) && !self.closed.load(Acquire) {
                return Ok(());
            }
            let limit = rank_after(self.published.0.load(Acquire));
            self.new_rings.lock().drain(..).for_each(|ring| writer.add(ring));
            writer.prefault_busy_rings();
            writer.drain(limit)?;
            self.is_behind.fetch_and(!was_behind, Release);
            io::Result::Ok(())
        };
        let failure = loop {
            let ending = self.ending.lock().clone();
            let passed =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| pass(&mut writer)));
            match (passed, ending) {
                (Err(_), _) => break Some("an internal error".into()),
                (Ok(Err(error)), _) => break Some(error.to_string()),
                (_, Some(failure)) => break failure,
                _ => {}
            }
            let mut wanted = self.wanted.lock();
            if !*wanted {
                self.wake.wait_for(&mut wanted, WRITER_PERIOD);
            }
            *wanted = false;
        };
        self.closed.store(true, Release);
        if let Some(reason) = failure {
            log!(Error, "{} stops here, and the program runs on: {reason}", self.capture.display());
            writer.abandon(&reason);
        }
        let _ = spool::remove(&self.capture);
    }
}

/// The rank of a `vkCmd*` that saw this number; the numbered record itself ranks one lower.
fn rank_after(number: u64) -> u64 {
    number * 2 + 1
}

/// The first part of a block. An array that is passed by value goes from registers into the ring.
pub trait Header: AsRef<[u8]> + Copy {}

impl<T: AsRef<[u8]> + Copy> Header for T {}

/// Appends blocks to one ring. It waits while the ring is full, and never drops a record.
pub struct Producer {
    shared: Arc<Shared>,
    /// `None` if the capture had ended when this was made.
    ring: Option<Arc<Ring>>,
    wake_at: u64,
    /// It takes no calls, or none that can be amended.
    is_bulk: bool,
}

impl Producer {
    /// Appends a block, given in two parts, behind everything numbered so far.
    #[inline(always)]
    pub fn follow(&mut self, kind: Kind, stack: u32, header: impl Header, body: &[u8]) {
        let rank = rank_after(self.shared.published.0.load(Acquire));
        self.push(Tag { rank, kind, spilled: false, stack }, header, body);
    }

    /// Appends a block with the next number.
    #[inline(always)]
    pub fn number(
        &mut self,
        order: &mut Order,
        kind: Kind,
        stack: u32,
        header: impl Header,
        body: &[u8],
    ) {
        order.last += 1;
        self.push(
            Tag { rank: rank_after(order.last) - 1, kind, spilled: false, stack },
            header,
            body,
        );
        self.shared.published.0.store(order.last, Release);
    }

    /// Notes the call that this thread is taking into the driver.
    #[inline]
    pub fn enter_driver(&mut self, header: &[u8], inputs: &[u8]) {
        if let Some(ring) = &self.ring {
            // SAFETY: a ring has one producer, which is borrowed exclusively.
            unsafe { ring.0.set_unfinished(header, inputs) };
        }
    }

    #[inline]
    pub fn leave_driver(&mut self) {
        if let Some(ring) = &self.ring {
            ring.0.clear_unfinished();
        }
    }

    #[inline(always)]
    fn push(&mut self, tag: Tag, first: impl Header, second: &[u8]) {
        let Some(ring) = self.ring.as_deref().filter(|_| !self.shared.closed.load(Relaxed)) else {
            return;
        };
        let fits = first.as_ref().len() + second.len() <= ring.largest_record();
        // SAFETY: a ring has one producer, which is borrowed exclusively, and the record fits.
        match if fits { unsafe { ring.push(tag, first.as_ref(), second) } } else { None } {
            Some(head) => self.advance(head),
            // Only these copies need an address.
            None => self.push_slowly(Tag { ..tag }, { first }.as_ref(), second),
        }
    }

    #[inline(always)]
    fn advance(&mut self, head: u64) {
        if head >= self.wake_at {
            self.wake_at = (head + 1).next_multiple_of(WAKE_EVERY);
            self.shared.wake_writer();
        }
    }

    #[cold]
    fn push_slowly(&mut self, tag: Tag, first: &[u8], second: &[u8]) {
        let Some(ring) = self.ring.clone() else { return };
        if first.len() + second.len() > ring.largest_record() {
            let threads = if self.shared.is_held.load(Relaxed) { *BURST_THREADS } else { 1 };
            match self.shared.spool.spill(first, second, threads) {
                Ok(numbers) => self.push(Tag { spilled: true, ..tag }, &numbers[..], &[]),
                Err(error) => self.shared.end(Some(error.to_string())),
            }
            return self.shared.wake_writer();
        }
        // An amendment must be in the ring of its call, so a thread moves on only with a new call.
        let may_move = self.is_bulk || matches!(tag.kind, Kind::Call | Kind::OpenCall);
        if may_move && self.shared.is_behind.load(Acquire) {
            self.leave_driver();
            (self.ring, self.wake_at) = (self.shared.add_ring(FILL_RING_SIZE), FIRST_WAKE);
            return self.push(tag, first, second);
        }
        while !self.shared.closed.load(Acquire) {
            // SAFETY: as in `push`.
            if let Some(head) = unsafe { ring.push(tag, first, second) } {
                return self.advance(head);
            }
            self.shared.wake_writer();
            thread::sleep(NAP);
            if self.shared.naps.fetch_add(1, Relaxed) == NAPS_TO_TELL {
                let capture = self.shared.capture.display();
                log!(Warning, "writing {capture} is slowing the program down; nothing is lost");
            }
        }
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        if let Some(ring) = self.ring.take() {
            ring.0.clear_unfinished();
            self.shared.idle_rings.lock().push(ring);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::{output::create_private, recover};
    use crate::format::annotation::Annotation;
    use crate::format::{Block, CaptureReader, Inflater, write};

    const WIRE_ID: u32 = 0x1_1012;

    fn payloads(path: &Path) -> Vec<Vec<u8>> {
        let (mut reader, mut inflater) = (CaptureReader::open(path).unwrap(), Inflater::default());
        let mut found = Vec::new();
        while let Some(entry) = reader.next_block().unwrap() {
            if let Block::Call { payload, .. } = entry.block {
                found.push(inflater.bytes(payload).unwrap().to_vec());
            }
        }
        found
    }

    fn number(producer: &mut Producer, order: &mut Order, kind: Kind, payload: &[u8]) {
        producer.number(order, kind, 0, write::call_header(WIRE_ID, 1, payload.len()), payload);
    }

    fn start(folder: &tempfile::TempDir, codec: Codec) -> Stream {
        let path = folder.path().join("x.gfxr");
        Stream::start(&path, codec, || create_private(&path)).unwrap()
    }

    #[test]
    fn threads_that_take_turns_are_written_in_turn() {
        let folder = tempfile::tempdir().unwrap();
        let stream = start(&folder, Codec::Zstd);
        let turn = Mutex::new((Order::default(), 0u32));
        let payload = |count: u32| count.to_le_bytes().repeat(1 + count as usize % 500);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let mut producer = stream.producer();
                    for _ in 0..2500 {
                        let (order, count) = &mut *turn.lock();
                        number(&mut producer, order, Kind::Call, &payload(*count));
                        let next = payload(*count + 1);
                        producer.follow(
                            Kind::Call,
                            0,
                            write::call_header(WIRE_ID, 1, next.len()),
                            &next,
                        );
                        *count += 2;
                    }
                });
            }
        });
        stream.finish();
        assert!(payloads(stream.path()) == (0..20_000).map(payload).collect::<Vec<_>>());
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1, "the spool is gone");
    }

    #[test]
    fn large_records_and_amendments_arrive_with_every_codec() {
        for codec in [Codec::None, Codec::Lz4, Codec::Zlib, Codec::Zstd] {
            let folder = tempfile::tempdir().unwrap();
            let stream = start(&folder, codec);
            let (mut producer, mut other, order) =
                (stream.producer(), stream.producer(), &mut Order::default());
            let large = vec![7; THREAD_RING_SIZE + 1];
            number(&mut producer, order, Kind::OpenCall, b"submit=0");
            number(&mut other, order, Kind::Call, &large);
            producer.follow(Kind::Amendment, 0, [], b"9");
            stream.finish();
            assert!(payloads(stream.path()) == [b"submit=9".to_vec(), large]);
        }
    }

    #[test]
    fn a_burst_keeps_its_order_across_rings_and_files() {
        let folder = tempfile::tempdir().unwrap();
        let (stream, order) = (start(&folder, Codec::Lz4), &mut Order::default());
        let sizes = (0..300).map(|count| if count % 100 == 1 { 5 << 20 } else { 100 << 10 });
        let payload =
            |(size, first): (usize, u32)| (first..).flat_map(u32::to_le_bytes).take(size).collect();
        let sent: Vec<Vec<u8>> = sizes.zip(0..).map(payload).collect();
        stream.burst(|mut producer| {
            number(&mut producer, order, Kind::Call, b"first");
            for payload in &sent {
                producer.follow(
                    Kind::Call,
                    0,
                    write::call_header(WIRE_ID, 1, payload.len()),
                    payload,
                );
            }
        });
        stream.finish();
        assert!(payloads(stream.path())[1..] == sent);
    }

    #[test]
    fn recovery_keeps_every_record_and_drops_a_torn_write() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.gfxr");
        let spool = Arc::new(Spool::create(&path, Codec::Zstd).unwrap());
        let ring = Arc::new(spool.add_ring(4096).unwrap());
        let mut writer = Writer::resume(spool, create_private(&path).unwrap()).unwrap();
        writer.add(ring.clone());
        let header = write::call_header(WIRE_ID, 3, 1);
        for rank in 1..=3 {
            let tag = Tag { rank, kind: Kind::Call, spilled: false, stack: 0 };
            // SAFETY: this is the only producer.
            unsafe { ring.push(tag, &header, &[rank as u8]).unwrap() };
        }
        // SAFETY: as above.
        unsafe { ring.0.set_unfinished(&header, &[4]) };
        writer.drain(1).unwrap();
        drop(writer);
        io::Write::write_all(&mut File::options().append(true).open(&path).unwrap(), &[0xff; 999])
            .unwrap();
        let (call, inputs) = ("vkQueueSubmit".into(), "04".into());
        assert_eq!(
            recover(&path).unwrap().unfinished,
            [Annotation::Unfinished { thread: 3, call, inputs }]
        );
        assert_eq!(payloads(&path), [[1], [2], [3]]);
    }
}
