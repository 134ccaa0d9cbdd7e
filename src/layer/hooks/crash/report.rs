//! Gathers a dump and writes it, between the application's two callbacks.

use super::interface::{Callbacks, ErrorCode};
use super::{Watched, executables, faults};
use crate::capture::{output, receipt};
use crate::crash::dump::{self, Trigger};
use crate::crash::{Dump, commands};
use crate::layer::session::contain;
use crate::log::log;
use crate::platform;
use crate::schema::{Lifecycle, vk};
use parking_lot::{Mutex, ReentrantMutex};
use rustc_hash::FxHashSet;
use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// A program that stalls again and again must not fill the disk.
const HANG_DUMP_LIMIT: u32 = 4;

#[derive(Default)]
pub struct Reports {
    /// How many hangs have a dump. Whoever holds it is writing one; callbacks may come back in.
    hangs: ReentrantMutex<Cell<u32>>,
    pub callbacks: Mutex<Callbacks>,
    pub discards: AtomicBool,
    /// An [`ErrorCode`].
    pub error_code: AtomicU32,
}

/// Other threads that meet the same loss wait here, since they may end the process next.
pub fn write(device: Watched, trigger: Trigger) {
    let (watch, reports) = (device.watch, &device.watch.reports);
    let (hangs, is_lost) = (reports.hangs.lock(), matches!(trigger, Trigger::DeviceLost { .. }));
    if watch.is_lost.fetch_or(is_lost, Relaxed) || !is_lost && hangs.get() == HANG_DUMP_LIMIT {
        return;
    }
    hangs.set(hangs.get() + u32::from(!is_lost));
    // SAFETY: the device exists, and is lost if it says so.
    let Some(mut dump) = (unsafe { gather(device, trigger, is_lost) }) else { return };
    let (callbacks, code) = (*reports.callbacks.lock(), error_code(&dump));
    reports.error_code.store(code as u32, Relaxed);
    if callbacks.begin(code) {
        dump.blobs = device.journal.blobs(device.route.scope);
    }
    let (wanted, what) =
        (path(device), if is_lost { "the device was lost" } else { "the GPU hangs" });
    let written = dump.write(&wanted);
    callbacks.end(code, written.as_deref().ok());
    match written {
        Err(error) => log!(Error, "{what}, but {} cannot be written: {error}", wanted.display()),
        Ok(path) if reports.discards.load(Relaxed) => drop(std::fs::remove_file(path)),
        Ok(path) => {
            log!(Error, "{what}; see `vkwitness crash {}`", path.display());
            receipt::run_folder().inspect(|folder| Dump::announce(&path, folder));
        }
    }
}

unsafe fn gather(device: Watched, trigger: Trigger, is_lost: bool) -> Option<Dump> {
    // SAFETY: the caller's promise.
    unsafe {
        let remains = faults::gather(device, is_lost).unwrap_or_default();
        let mut dump = device.journal.dump(device.route.scope, trigger)?;
        (dump.vendor_binary, dump.abort_messages) = (remains.vendor_binary, remains.abort_messages);
        if let Some(marks) = &device.watch.marks {
            match is_lost.then(|| marks.checkpoints(&device.watch.watchdog.queues())).flatten() {
                Some(found) => {
                    dump.read_marks(|slot| Some(found.get(&slot).copied().unwrap_or_default()))
                }
                None if marks.read(0).is_some() => dump.read_marks(|slot| marks.read(slot)),
                None => {}
            }
        }
        let calls = dump.logs.iter().filter_map(|log| log.call());
        let creations = calls.filter(|call| call.0.lifecycle == Lifecycle::Creates);
        let handles =
            creations.flat_map(|(command, payload, _)| commands::handles(command, payload));
        let known: FxHashSet<_> = handles.map(|handle| handle.1).collect();
        dump.executables = executables::gather(device, |pipeline| known.contains(&pipeline));
        dump.findings = contain(|| device.session.findings()).unwrap_or_default();
        Some(dump)
    }
}

fn error_code(dump: &Dump) -> ErrorCode {
    let has_page_fault =
        dump.faults.iter().flat_map(|fault| &fault.addresses).any(|it| it.is_access());
    let timed_out =
        dump.faults.iter().any(|it| it.flags & vk::DEVICE_FAULT_FLAG_WATCHDOG_TIMEOUT_KHR != 0);
    match dump.trigger {
        Trigger::Hang { .. } => ErrorCode::Hang,
        _ if !dump.abort_messages.is_empty() => ErrorCode::ShaderAbort,
        _ if has_page_fault => ErrorCode::PageFault,
        _ if timed_out => ErrorCode::Timeout,
        _ => ErrorCode::DeviceLost,
    }
}

/// Where the settings say, else beside the capture, else named after the program and the time.
fn path(device: Watched) -> PathBuf {
    let session = device.session;
    let path = session.settings.crash_dump_file.clone().unwrap_or_else(|| {
        let capture = session.stream.as_ref().map(|stream| stream.path().into());
        dump::path_beside(&capture.unwrap_or_else(|| output::default_path(&platform::program())))
    });
    platform::output_folder().join(path)
}
