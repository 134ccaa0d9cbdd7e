//! A session's ranges: their schedule, their files and the snapshot that starts each.

use super::ledger::Ledger;
use super::schedule::{Cause, Schedule, Span, Unit};
use super::script::{Queue, Script};
use super::trigger::Trigger;
use super::{Call, Gpu};
use crate::capture::{Order, Stream, output};
use crate::codec::Id;
use crate::finding::{Finding, Severity};
use crate::format::annotation::Annotation;
use crate::format::{Marker, write};
use crate::log::log;
use crate::schema::Op;
use crate::settings::{Boundary, OnFinding, Settings};
use parking_lot::{Mutex, MutexGuard, RwLock};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// A range is given up when the GPU has failed to come to rest this often.
const ATTEMPTS: u32 = 3;

pub struct Trimmer {
    /// Changes only under the lock of `state`.
    epoch: AtomicU64,
    state: Mutex<State>,
    /// Exclusive while a snapshot uses the queues of every device.
    pub queues: Arc<RwLock<()>>,
    settings: Settings,
    trigger: Trigger,
    has_finding: AtomicBool,
}

pub struct State {
    pub(super) ledger: Ledger,
    schedule: Schedule,
    /// The file that the first range gets, and after which the others are named.
    first: Stream,
    /// One for each range that has opened.
    streams: Vec<Stream>,
    is_open: bool,
    /// The ledger met a call that it could not read, so no snapshot can be trusted.
    is_spoiled: bool,
    finding_was_seen: bool,
    failed_attempts: u32,
    /// The range that is due has met an obstacle.
    has_waited: bool,
}

/// What the layer has to do after a present or a submit.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Nothing,
    Snapshot,
    Quit,
}

/// What a snapshot needs from the layer.
pub struct Opening<'a> {
    pub ended: Unit,
    pub order: &'a mut Order,
    /// The file's first block, for a file that does not have it.
    pub heading: Annotation,
    /// What earlier annotations said that still holds.
    pub annotations: &'a mut dyn Iterator<Item = Annotation>,
    pub findings: Vec<Finding>,
    /// The images whose memory a buffer has taken over.
    pub overlaid: Vec<Id>,
}

impl State {
    pub(super) fn open_stream(&self) -> Option<&Stream> {
        self.streams.last().filter(|_| self.is_open)
    }

    #[inline(never)]
    pub(super) fn observe(&mut self, call: Call) {
        self.schedule.submit +=
            u64::from(matches!(call.command.op, Op::QueueSubmit | Op::QueueSubmit2));
        if let Err(error) = self.ledger.observe(call)
            && !std::mem::replace(&mut self.is_spoiled, true)
        {
            log!(Error, "no further range can be captured: {}: {error}", call.command.name);
        }
    }
}

impl Trimmer {
    /// `None` if the settings ask for the whole run.
    pub fn new(settings: &Settings, first: &Stream) -> Option<Arc<Self>> {
        let mut schedule = Schedule::new(settings);
        let has_trigger =
            settings.capture_trigger.is_some() || settings.capture_trigger_file.is_some();
        if schedule.next_planned().is_none()
            && !has_trigger
            && settings.capture_on_finding == OnFinding::Off
        {
            return None;
        }
        if settings.capture_frames.is_some() && settings.capture_queue_submits.is_some() {
            log!(Warning, "capture_queue_submits is ignored, because capture_frames is set");
        }
        if settings.capture_on_finding != OnFinding::Off && !settings.audit {
            log!(Warning, "capture_on_finding will capture nothing, because the audit is off");
        }
        // A range that starts with the program needs no snapshot.
        let at_once = schedule.due(Unit::Frames).or(schedule.due(Unit::Submits));
        at_once.inspect(|span| schedule.open(*span));
        let state = State {
            ledger: Ledger::default(),
            schedule,
            first: first.clone(),
            streams: at_once.iter().map(|_| first.clone()).collect(),
            is_open: at_once.is_some(),
            is_spoiled: false,
            finding_was_seen: false,
            failed_attempts: 0,
            has_waited: false,
        };
        Some(Arc::new(Self {
            epoch: AtomicU64::new(1),
            state: state.into(),
            queues: Arc::default(),
            settings: settings.clone(),
            trigger: Trigger::new(settings),
            has_finding: AtomicBool::new(false),
        }))
    }

    #[inline]
    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn is_open(&self) -> bool {
        self.state().is_open
    }

    pub fn note_finding(&self, severity: Severity) {
        let least = match self.settings.capture_on_finding {
            OnFinding::Off => return,
            OnFinding::Error => Severity::Error,
            OnFinding::Warning => Severity::Warning,
        };
        self.has_finding.fetch_or(severity >= least, Relaxed);
    }

    /// Notes a buffer, image or swapchain that the layer could not make a source of copies.
    pub fn mark_unreadable(&self, id: Id) {
        self.state().ledger.mark_unreadable(id);
    }

    /// A buffer or an allocation is about to go. `mapped` gives an allocation's mapped bytes and
    /// their offset.
    pub fn before_release<'a>(&self, going: Id, mapped: impl Fn(Id) -> Option<(usize, &'a [u8])>) {
        let ledger = &mut self.state().ledger;
        ledger.structures.save_instances(going, &ledger.memory, mapped);
    }

    /// Each device, with the queues that the application has of it.
    pub fn devices(&self) -> Vec<(Id, Vec<Queue>)> {
        let ledger = &self.state().ledger;
        ledger.devices().into_iter().map(|id| (id, ledger.queues(id).collect())).collect()
    }

    pub fn end_frame(&self) {
        self.state().schedule.frame += 1;
    }

    /// Closes a range that ends here, and says what else is due.
    pub fn pass(&self, ended: Unit) -> Next {
        let state = &mut *self.state();
        let presents = state.schedule.frame > 1 || !state.ledger.swapchains.is_empty();
        let unit = match self.settings.capture_trigger_boundary {
            Boundary::Auto if presents => Unit::Frames,
            Boundary::Frames => Unit::Frames,
            _ => Unit::Submits,
        };
        if unit == ended && self.trigger.take() {
            state.schedule.request(Cause::Trigger, unit);
        }
        if self.has_finding.load(Relaxed) && !std::mem::replace(&mut state.finding_was_seen, true) {
            state.schedule.request(Cause::Finding, unit);
        }
        if state.schedule.close(ended) {
            state.streams.last().inspect(|stream| stream.close());
            state.is_open = false;
            self.epoch.fetch_add(1, Relaxed);
            if self.settings.quit_after_capture_frames && state.schedule.next_planned().is_none() {
                return Next::Quit;
            }
        }
        if Self::startable(state, ended).is_some() { Next::Snapshot } else { Next::Nothing }
    }

    fn startable(state: &mut State, ended: Unit) -> Option<Span> {
        let span = state.schedule.due(ended).filter(|_| !state.is_spoiled)?;
        let obstacle = state.ledger.obstacle(state.has_waited);
        if let Some(why) = obstacle.filter(|_| !state.has_waited) {
            log!(Info, "the capture of {span} has to start later: {why}");
        }
        state.has_waited |= obstacle.is_some();
        obstacle.is_none().then_some(span)
    }

    /// The GPU did not come to rest for a snapshot that was due.
    pub fn postpone(&self, ended: Unit) {
        let state = &mut *self.state();
        let Some(span) = state.schedule.due(ended) else { return };
        state.failed_attempts = (state.failed_attempts + 1) % ATTEMPTS;
        if state.failed_attempts == 0 {
            log!(Error, "the capture of {span} is given up: the GPU does not become idle");
            state.schedule.skip(span);
        } else {
            log!(Warning, "the capture of {span} has to start later: the GPU did not become idle");
        }
    }

    /// Opens the range that is due, and returns its stream. The devices are idle, and the caller
    /// keeps every numbered call waiting. `gpu_of` is asked for each device.
    pub fn open<'g>(
        &self,
        opening: Opening,
        gpu_of: impl Fn(Id) -> Option<Box<dyn Gpu + 'g>>,
    ) -> Option<Stream> {
        let state = &mut *self.state();
        let span = Self::startable(state, opening.ended)?;
        let stream = match state.streams.is_empty() {
            true => Ok(state.first.clone()),
            false => {
                let path = output::with_suffix(state.first.path(), &span.file_suffix());
                output::start_beside(&path, self.settings.capture_compression_type)
                    .inspect_err(|error| log!(Error, "cannot write {}: {error}", path.display()))
            }
        };
        let stream = stream.inspect_err(|_| state.schedule.skip(span)).ok()?;
        let heading = Some(opening.heading).filter(|_| !state.streams.is_empty());
        state.schedule.open(span);
        state.streams.push(stream.clone());
        (state.is_open, state.has_waited, state.failed_attempts) = (true, false, 0);
        self.epoch.fetch_add(1, Relaxed);

        let (frame, submit) = (state.schedule.frame, state.schedule.submit);
        let devices = state.ledger.devices().into_iter();
        let mut gpus: Vec<_> = devices.filter_map(|id| Some((id, gpu_of(id)?))).collect();
        stream.burst(|producer| {
            let script = &mut Script::new(producer, opening.order);
            heading.into_iter().chain(opening.annotations).for_each(|it| script.annotate(&it));
            script.block(|block| write::state_marker(block, Marker { is_end: false, frame }));
            let unread = state.ledger.write(&mut gpus, &opening.overlaid, script);
            if unread > 0 {
                let what = format!("the contents of {unread} buffers or images at the snapshot");
                log!(Warning, "{} lacks {what}", stream.path().display());
                script.annotate(&Annotation::Unrecorded { what });
            }
            script.annotate(&Annotation::Trimmed { submit, findings: opening.findings });
            script.block(|block| write::state_marker(block, Marker { is_end: true, frame }));
        });
        log!(Info, "capturing {span} in {}", stream.path().display());
        Some(stream)
    }

    /// The files of the ranges after the first.
    pub fn later_files(&self) -> Vec<PathBuf> {
        self.state().streams.iter().skip(1).map(|stream| stream.path().into()).collect()
    }

    /// Stops the open range's file after a failure.
    pub fn abandon(&self, reason: &str) {
        // The failure may have come from under the lock, on this thread.
        if let Some(mut state) = self.state.try_lock() {
            state.is_spoiled = true;
            state.open_stream().inspect(|stream| stream.abandon(reason));
        }
    }

    /// Completes every file.
    pub fn finish(&self) {
        let state = self.state();
        state.streams.iter().for_each(Stream::finish);
        let (frames, submits) = (state.schedule.frame - 1, state.schedule.submit);
        // Libraries make an instance just to see what the GPU offers.
        if submits == 0 {
            return;
        }
        if let Some(span) = state.schedule.next_planned() {
            log!(
                Warning,
                "the capture of {span} never started: the program made {frames} frames and {submits} submits"
            );
        } else if state.streams.is_empty() {
            log!(
                Info,
                "nothing started a capture, so {} holds no calls",
                state.first.path().display()
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Codec;

    #[test]
    fn only_a_finding_that_is_severe_enough_asks_for_a_snapshot() {
        let folder = tempfile::tempdir().unwrap();
        let stream = output::start_beside(&folder.path().join("x.gfxr"), Codec::None).unwrap();
        let settings = Settings { capture_on_finding: OnFinding::Error, ..Settings::default() };
        let trimmer = Trimmer::new(&settings, &stream).unwrap();
        trimmer.note_finding(Severity::Warning);
        assert_eq!(trimmer.pass(Unit::Submits), Next::Nothing);
        trimmer.note_finding(Severity::Error);
        assert_eq!(trimmer.pass(Unit::Submits), Next::Snapshot);
        stream.finish();
    }
}
