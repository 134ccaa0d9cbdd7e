//! One recording: it starts with an instance, and ends when no instance is left or the process exits.
//!
//! A failure inside the layer is said once and narrows what it does: after the auditor fails the
//! capture goes on, after anything else calls pass through. Shadow pages are kept in step either way.

use super::lookup::Fact;
use super::reporter::Reporter;
use crate::audit::{Auditor, Options};
use crate::capture::handles::HandleTable;
use crate::capture::memory::Tracker;
use crate::capture::stack::Stacks;
use crate::capture::{Kind, Order, Producer, Stream, receipt};
use crate::codec::{self, Id};
use crate::crash::Journal;
use crate::finding::Finding;
use crate::format::annotation::{self, Annotation};
use crate::log::{self, log};
use crate::platform::{self, spawn_quietly};
use crate::settings::{Assignment, CrashTier, Settings};
use crate::trim::Trimmer;
use dashmap::DashMap;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const HOUSEKEEPING_PERIOD: Duration = Duration::from_millis(25);
/// Without a capture to audit again, a killed program leaves counts that are this many periods old.
const PERIODS_PER_REPORT: u32 = 40;

pub struct Session {
    pub settings: Settings,
    pub handles: HandleTable,
    pub facts: DashMap<Id, Fact, FxBuildHasher>,
    pub stream: Option<Stream>,
    /// Present when only parts of the run are captured; `stream` is then the first part's.
    pub trimmer: Option<Arc<Trimmer>>,
    pub reporter: Reporter,
    pub journal: Option<Journal>,
    pub threads: AtomicU32,
    pub frame: AtomicU64,
    /// Boxed, so that taking the lock does not disturb the cache lines that every call reads.
    pub sequence: Box<Mutex<Sequence>>,
    auditor: Auditor,
    forks: u32,
    recording: AtomicBool,
    auditing: AtomicBool,
    ended: AtomicBool,
}

/// What changes in stream order.
#[repr(align(128))]
pub struct Sequence {
    pub order: Order,
    pub memory: Tracker,
    pub fills: Option<Producer>,
    pub stacks: Stacks,
    pub unrecorded: Vec<String>,
    pub frame_ends: super::frames::FrameEnds,
    /// The value that each timeline semaphore had when it was last polled.
    pub polled: FxHashMap<u64, u64>,
    #[cfg(target_os = "android")]
    pub hardware_buffers: super::hooks::HardwareBuffers,
}

struct Current {
    session: Arc<Session>,
    instances: usize,
    housekeeper: Option<JoinHandle<()>>,
}

static CURRENT: Mutex<Option<Current>> = Mutex::new(None);

static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_EXITING_THREAD: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// The capture is closed after the last exit handler, so a call on another thread that ends later
/// may be missing from it. Such a call does not return in the moments that the process has left.
#[inline(always)]
pub fn hold_if_exiting() {
    #[cold]
    fn hold() {
        if !IS_EXITING_THREAD.get() {
            thread::sleep(Duration::from_secs(30));
        }
    }
    if IS_EXITING.load(Relaxed) {
        hold();
    }
}

/// Keeps a panic from reaching the application.
#[inline(always)]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// In debug builds, `VKWITNESS_TEST_PANIC=N` makes the Nth guarded step of the process panic.
#[inline(always)]
fn inject_panic() {
    #[cfg(debug_assertions)]
    {
        static STEPS: AtomicU64 = AtomicU64::new(1);
        static WANTED: once_cell::sync::Lazy<Option<u64>> =
            once_cell::sync::Lazy::new(|| std::env::var("VKWITNESS_TEST_PANIC").ok()?.parse().ok());
        assert!(WANTED.is_none_or(|step| step != STEPS.fetch_add(1, Relaxed)), "an injected panic");
    }
}

fn end_at_exit() {
    IS_EXITING_THREAD.set(true);
    IS_EXITING.store(true, SeqCst);
    // Another thread may have been stopped by the exit while it held the lock.
    let current =
        CURRENT.try_lock_for(Duration::from_secs(10)).and_then(|mut current| current.take());
    contain(|| current.map(Current::end));
}

/// Completes the session's files and ends the process.
pub fn end_process() -> ! {
    end_at_exit();
    platform::exit_at_once()
}

/// The first block of every capture.
pub fn heading() -> Annotation {
    Annotation::Capture {
        version: annotation::VERSION,
        writer: concat!("vkwitness ", env!("CARGO_PKG_VERSION")).into(),
        program: platform::program().file_name().unwrap_or_default().to_string_lossy().into(),
    }
}

impl Current {
    fn end(self) {
        if !self.session.is_in_own_process() {
            return std::mem::forget(self);
        }
        self.session.ended.store(true, Relaxed);
        if let Some(housekeeper) = self.housekeeper {
            housekeeper.thread().unpark();
            let _ = housekeeper.join();
        }
        self.session.trimmer.iter().for_each(|trimmer| trimmer.finish());
        self.session.stream.iter().for_each(Stream::finish);
        self.session.journal.iter().for_each(Journal::finish);
        self.session.reporter.finish(&self.session.auditor, self.session.ended_frames());
    }
}

impl Session {
    /// The session for a new instance; `None` if the layer is to stay out of the way.
    pub fn join(chained: Vec<Assignment>) -> Option<Arc<Self>> {
        platform::watch_process(end_at_exit);
        let mut current = CURRENT.lock();
        if let Some(inherited) = current.take_if(|current| !current.session.is_in_own_process()) {
            inherited.end();
        }
        if current.is_none() {
            let session = Arc::new(Self::start(chained)?);
            let kept = session.clone();
            let housekeeper = spawn_quietly("vkwitness-tend", move || kept.keep_house()).ok();
            *current = Some(Current { session, instances: 0, housekeeper });
        }
        let current = current.as_mut()?;
        current.instances += 1;
        Some(current.session.clone())
    }

    /// One of its instances is gone.
    pub fn leave(self: &Arc<Self>) {
        let mut current = CURRENT.lock();
        let is_last = |current: &mut Current| {
            current.instances -= usize::from(Arc::ptr_eq(&current.session, self));
            current.instances == 0
        };
        if let Some(last) = current.take_if(is_last) {
            last.end();
        }
    }

    fn start(chained: Vec<Assignment>) -> Option<Self> {
        if std::env::var_os(super::manifest::DISABLE_VARIABLE).is_some() {
            return None;
        }
        let (settings, problems) = Settings::load(chained);
        log::set_threshold(settings.log_level);
        problems.iter().for_each(|problem| log!(Warning, "{problem}; it is ignored"));
        let program = platform::program();
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let is_wanted =
            settings.capture_process_name.is_empty() || settings.capture_process_name == name;
        let dumps = settings.crash_dump != CrashTier::Off;
        if !is_wanted || !settings.is_recording() && !dumps {
            return None;
        }
        let run_folder = receipt::run_folder();
        let journal =
            dumps.then(|| Journal::start(&settings, &name, run_folder.as_deref())).flatten();
        let (reporter, stream) = Reporter::start(&settings, &program);
        let mut order = Order::default();
        if let Some(stream) = &stream {
            let mut block = Vec::new();
            heading().write(&mut block);
            stream.producer().number(&mut order, Kind::Other, 0, [], &block);
        }
        let trimmer = stream.as_ref().and_then(|stream| Trimmer::new(&settings, stream));
        let is_open = trimmer.as_ref().is_some_and(|trimmer| trimmer.is_open());
        let fills = stream.as_ref().filter(|_| is_open).map(Stream::bulk_producer);
        let (stacks, unrecorded, polled) = Default::default();
        let memory = Tracker::new(settings.memory_tracking);
        Some(Self {
            auditor: Auditor::new(Options { rules: settings.audit, memory_effects: true }),
            auditing: AtomicBool::new(settings.is_recording()),
            settings,
            journal,
            handles: HandleTable::default(),
            facts: DashMap::default(),
            stream,
            trimmer,
            reporter,
            threads: AtomicU32::new(0),
            frame: AtomicU64::new(1),
            sequence: Box::new(Mutex::new(Sequence {
                order,
                memory,
                fills,
                stacks,
                unrecorded,
                polled,
                frame_ends: Default::default(),
                #[cfg(target_os = "android")]
                hardware_buffers: Default::default(),
            })),
            forks: platform::forks(),
            recording: AtomicBool::new(true),
            ended: AtomicBool::new(false),
        })
    }

    fn ended_frames(&self) -> u64 {
        self.frame.load(Relaxed) - 1
    }

    fn keep_house(&self) {
        let mut busy = Duration::ZERO;
        for period in (1..=PERIODS_PER_REPORT).cycle() {
            // The program waits for the lock meanwhile, so large results are looked at less often.
            thread::park_timeout(HOUSEKEEPING_PERIOD.max(busy * 10));
            if self.ended.load(Relaxed) {
                return;
            }
            let start = Instant::now();
            self.guard(|| self.sequence.try_lock().map(|mut it| it.memory.refresh_unasked()));
            busy = start.elapsed();
            if period == PERIODS_PER_REPORT && (self.stream.is_none() || self.trimmer.is_some()) {
                self.guard(|| self.reporter.update(&self.auditor, self.ended_frames()));
            }
        }
    }

    /// Whether calls are going into a capture now.
    pub fn is_capturing(&self) -> bool {
        self.stream.is_some() && self.trimmer.as_ref().is_none_or(|trimmer| trimmer.is_open())
    }

    /// See [`Auditor::overlaid_images`].
    pub fn overlaid_images(&self) -> Vec<Id> {
        self.auditor.overlaid_images()
    }

    /// Every finding so far.
    pub fn findings(&self) -> Vec<Finding> {
        self.auditor.findings()
    }

    #[inline]
    pub fn is_in_own_process(&self) -> bool {
        self.forks == platform::forks()
    }

    #[inline]
    pub fn is_auditing(&self) -> bool {
        self.auditing.load(Relaxed)
    }

    /// Runs `work`; if it panics, the session stops recording.
    #[inline(always)]
    pub fn guard<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let done = contain(|| {
            inject_panic();
            work()
        });
        done.or_else(|| {
            self.stop_recording();
            None
        })
    }

    /// For work that keeps shadow pages in step: if it panics, it gets a second try without its
    /// recording part, which it does only when given `true`.
    #[inline(always)]
    pub fn insist<T>(&self, mut work: impl FnMut(bool) -> T) -> Option<T> {
        [true, false].into_iter().find_map(|records| self.guard(|| work(records)))
    }

    #[inline(always)]
    pub fn while_recording<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.recording.load(Relaxed).then(|| self.guard(work)).flatten()
    }

    #[inline(always)]
    pub fn while_auditing(&self, work: impl FnOnce(&Auditor) -> codec::Result<()>) {
        let audit = || {
            inject_panic();
            work(&self.auditor)
        };
        if self.is_auditing() && contain(audit) != Some(Ok(())) {
            self.stop_auditing();
        }
    }

    #[cold]
    fn stop_auditing(&self) {
        if self.auditing.swap(false, Relaxed) {
            log!(Error, "the audit stops here after an internal error; the program runs on");
            self.reporter.note_audit_stopped();
        }
    }

    #[cold]
    fn stop_recording(&self) {
        if self.recording.swap(false, Relaxed) {
            self.stop_auditing();
            self.stream.iter().for_each(|stream| stream.abandon("an internal error"));
            self.trimmer.iter().for_each(|trimmer| trimmer.abandon("an internal error"));
        }
    }
}
