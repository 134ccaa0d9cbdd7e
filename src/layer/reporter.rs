//! A session's files, and where its findings go: the findings file, stderr, and `vkwitness run`.

use crate::audit::Auditor;
use crate::capture::Stream;
use crate::capture::findings_file::{self, FindingsFile};
use crate::capture::output::{self, Request};
use crate::capture::receipt::{self, Receipt, Slot};
use crate::finding::suppress::Suppressions;
use crate::finding::text::Renderer;
use crate::finding::{Finding, Severity};
use crate::log::{self, Level, log};
use crate::settings::Settings;
use parking_lot::Mutex;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub struct Reporter {
    capture: Option<PathBuf>,
    later_captures: Mutex<Vec<PathBuf>>,
    file: Mutex<Option<FindingsFile>>,
    /// Under `vkwitness run`, which shows the findings itself, with their source lines.
    slot: Option<Slot>,
    audits: bool,
    suppressions: Suppressions,
    audit_stopped: AtomicBool,
}

impl Reporter {
    /// Creates the session's files. If that fails, findings still reach stderr.
    pub fn start(settings: &Settings, program: &Path) -> (Self, Option<Stream>) {
        static HAS_RECORDED: AtomicBool = AtomicBool::new(false);
        let folder = receipt::run_folder();
        let slot = folder.as_ref().and_then(|folder| Slot::take(folder).ok());
        // A process that outlives `run` finds no folder, and must not replace what `run` finished.
        let is_first = !HAS_RECORDED.swap(true, Relaxed) && (folder.is_none() || slot.is_some());
        let (capture, is_exact) = match &settings.capture_file {
            Some(path) if settings.capture_file_timestamp => (output::with_timestamp(path), false),
            Some(path) => (path.clone(), true),
            None => (output::default_path(program), false),
        };
        let capture = crate::platform::output_folder().join(capture);
        let first_number = slot.as_ref().map_or(1, |slot| slot.number);
        let codec = settings.capture.then_some(settings.capture_compression_type);
        let request = Request { capture, first_number, replace: is_exact && is_first, codec };
        let needs_files = settings.is_recording() || slot.is_some();
        let claimed = needs_files.then(|| request.claim()).transpose().unwrap_or_else(|error| {
            log!(Error, "cannot write {}: {error}; nothing is recorded", request.capture.display());
            None
        });
        let (stream, findings) =
            claimed.map_or((None, None), |claimed| (claimed.stream, Some(claimed.findings)));
        let reporter = Self {
            capture: stream.as_ref().map(|stream| stream.path().into()),
            later_captures: Mutex::default(),
            file: Mutex::new(findings.and_then(|path| FindingsFile::open(path).ok())),
            slot,
            audits: settings.audit,
            suppressions: settings.suppress.clone(),
            audit_stopped: AtomicBool::new(false),
        };
        reporter.write_receipt(Receipt::default());
        if let Some(capture) = reporter.capture.as_ref().filter(|_| reporter.slot.is_none()) {
            log!(Info, "recording to {}", capture.display());
        }
        (reporter, stream)
    }

    /// Stores and shows a new finding. Says whether the application is to hear of it too.
    pub fn report(&self, finding: &Finding) -> bool {
        let is_stored = self.with_file(|file| file.append(finding));
        if self.suppressions.hides(finding) {
            return false;
        }
        let level = match finding.severity {
            Severity::Error => Level::Error,
            Severity::Warning => Level::Warning,
            Severity::Note => Level::Info,
        };
        if self.slot.is_none() || !is_stored {
            log::raw(level, &format!("{}\n", Renderer::default().finding(finding)));
        } else if level > Level::Info && std::io::stderr().is_terminal() {
            log::line(
                level,
                format_args!(
                    "{} in frame {}; details follow at the end",
                    finding.rule, finding.at.frame
                ),
            );
        }
        true
    }

    pub fn note_later_captures(&self, paths: Vec<PathBuf>) {
        *self.later_captures.lock() = paths;
        self.write_receipt(Receipt::default());
    }

    pub fn note_audit_stopped(&self) {
        self.audit_stopped.store(true, Relaxed);
    }

    /// Brings the counts on disk up to date.
    pub fn update(&self, auditor: &Auditor, frames: u64) {
        self.with_file(|file| match auditor.findings() {
            findings if findings.is_empty() => Ok(()),
            findings => file.rewrite(&findings),
        });
        self.write_receipt(Receipt {
            coverage: self.coverage(auditor, frames),
            ..Receipt::default()
        });
    }

    /// The capture must be complete by now.
    pub fn finish(&self, auditor: &Auditor, frames: u64) {
        let (mut findings, coverage) = (auditor.findings(), self.coverage(auditor, frames));
        let later = self.later_captures.lock().clone();
        let mut captures = self.capture.iter().chain(&later);
        if let Err(error) = captures.try_for_each(|it| findings_file::settle(&mut findings, it)) {
            log!(Warning, "some findings have no index: {error}");
        }
        self.with_file(|file| file.rewrite(&findings));
        if self.slot.is_none() && self.audits {
            findings.retain(|finding| !self.suppressions.hides(finding));
            log::raw(Level::Info, &Renderer::default().summary(&findings, &coverage));
        }
        self.write_receipt(Receipt { coverage, finished: true, ..Receipt::default() });
        *self.file.lock() = None;
    }

    fn coverage(&self, auditor: &Auditor, frames: u64) -> crate::finding::Coverage {
        let mut coverage = auditor.coverage(frames);
        if self.audit_stopped.load(Relaxed) {
            coverage
                .unchecked
                .insert("run whose audit stopped early after an internal error".into(), 1);
        }
        coverage
    }

    /// Says whether it worked. A file that fails is named once and then left alone.
    fn with_file(&self, work: impl FnOnce(&mut FindingsFile) -> std::io::Result<()>) -> bool {
        let mut slot = self.file.lock();
        let Some(file) = slot.as_mut() else { return false };
        let Err(error) = work(file) else { return true };
        log!(Error, "cannot write {}: {error}; findings go to stderr", file.path().display());
        *slot = None;
        false
    }

    fn write_receipt(&self, receipt: Receipt) {
        let findings = self.file.lock().as_ref().map(|file| file.path().into());
        let receipt = Receipt {
            process: std::process::id(),
            capture: self.capture.clone(),
            later_captures: self.later_captures.lock().clone(),
            findings,
            ..receipt
        };
        // `run` may have ended long ago.
        self.slot.iter().for_each(|slot| drop(slot.write(&receipt)));
    }
}
