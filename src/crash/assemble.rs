//! Makes a dump from the journal's logs, in the process or after its death.

use super::arena::Arena;
use super::commands::{self, Submit};
use super::dump::{Dump, Reached, Trigger};
use super::record::{Copied, Note, Record};
use super::recording::SLOT_SIZE;
use crate::capture::output;
use crate::codec::Id;
use crate::format::annotation::Annotation;
use crate::schema::{Lifecycle, Op};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(super) fn journal_folder(run_folder: &Path, process: u32) -> PathBuf {
    run_folder.join(format!("journal-{process}"))
}

pub(super) fn marks_path(journal_folder: &Path, device: u32) -> PathBuf {
    journal_folder.join(format!("marks-{device}"))
}

fn notice_paths(run_folder: &Path) -> impl Iterator<Item = PathBuf> {
    (1..).map(|number| run_folder.join(format!("dump-{number}")))
}

/// The dumps that the layer itself wrote and kept while `run` ran a program.
pub fn written_during_run(run_folder: &Path) -> Vec<PathBuf> {
    let notices = notice_paths(run_folder).map_while(|notice| fs::read_to_string(notice).ok());
    notices.map(PathBuf::from).collect()
}

/// A dump for each device on which a dead process had work in flight, unless its loss has one.
pub fn left_behind(run_folder: &Path, process: u32, signal: &str) -> io::Result<Vec<Dump>> {
    let folder = journal_folder(run_folder, process);
    let logs = if folder.exists() { Arena::read(&folder)? } else { Vec::new() };
    let is_in_flight = |log: &Copied| log.word == 0 && submit_of(log).is_some();
    let is_unreported_device =
        |log: &&Copied| log.word == 0 && matches!(log.note(), Some(Note::Device(_)));
    let devices = logs.iter().filter(is_unreported_device).map(|log| log.device);
    let busy = devices.filter(|it| logs.iter().any(|log| log.device == *it && is_in_flight(log)));
    let finish = |device| {
        let mut dump = dump(&logs, device, Trigger::ProcessDied { signal: signal.into() })?;
        if let Ok(bytes) = fs::read(marks_path(&folder, device)) {
            let word = |at: usize| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
            dump.read_marks(|slot| {
                let start = slot as usize * SLOT_SIZE;
                Some(Reached { started: word(start)?, finished: word(start + 4)? })
            });
        }
        Some(dump)
    };
    Ok(busy.filter_map(finish).collect())
}

fn submit_of(log: &Copied) -> Option<Submit> {
    let (command, payload, _) = log.call().filter(|call| commands::is_submit(call.0.op))?;
    Submit::decode(command.op, payload).ok()
}

pub(super) fn dump(logs: &[Copied], device: u32, trigger: Trigger) -> Option<Dump> {
    let (mut program, mut about, mut stacks) = (None, None, BTreeMap::new());
    let (mut calls, mut bindings, mut faults, mut blobs, mut gaps) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for log in logs.iter().filter(|log| log.device == 0 || log.device == device) {
        match log.note() {
            Some(Note::Program(note)) => {
                program = Some(note);
                let gap = "The journal ran out of room, so some objects and commands are missing.";
                gaps.extend((log.word != 0).then(|| gap.into()));
            }
            Some(Note::Device(note)) => about = Some(note),
            Some(Note::Stack(Annotation::Stack { id, frames })) => _ = stacks.insert(id.0, frames),
            Some(Note::Blob(blob)) => blobs.push(blob),
            Some(Note::Fault(fault)) => faults.push(fault),
            Some(Note::Binding(mut binding)) => {
                (binding.serial, binding.frame) = (log.serial, log.frame);
                bindings.push(binding);
            }
            Some(_) => {}
            None => calls.push(log),
        }
    }
    let logs: Vec<Copied> = needed(calls).into_iter().cloned().collect();
    let calls = logs.iter().flat_map(Copied::records).filter_map(Record::call);
    let named: FxHashSet<u32> = calls.map(|call| call.2.0).collect();
    stacks.retain(|id, _| named.contains(id));
    Some(Dump {
        writer: concat!("vkwitness ", env!("CARGO_PKG_VERSION")).into(),
        time: jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        trigger,
        program: program?,
        device: about?,
        logs,
        stacks,
        marks: None,
        bindings,
        faults,
        vendor_binary: Vec::new(),
        abort_messages: Vec::new(),
        executables: Vec::new(),
        findings: Vec::new(),
        blobs,
        gaps,
    })
}

/// Leaves out the command buffers, shaders and descriptors that no submit leads to. They are most
/// of a journal, and a program's shaders are not for every crash service to see.
fn needed(mut logs: Vec<&Copied>) -> Vec<&Copied> {
    let mut optional: FxHashMap<Id, Vec<&Copied>> = FxHashMap::default();
    let mut dropped = FxHashSet::default();
    for log in &logs {
        let Some((command, payload, _)) = log.call() else { continue };
        let holds_code = command.lifecycle == Lifecycle::Creates
            && ["Shader", "Pipelines"].iter().any(|part| command.name.contains(part));
        let is_subject = |field: &crate::schema::Field| match command.op {
            Op::BeginCommandBuffer => field.name == "commandBuffer",
            Op::UpdateDescriptorSets | Op::UpdateDescriptorSetWithTemplate => {
                matches!(field.name, "dstSet" | "descriptorSet")
            }
            _ => holds_code && field.output,
        };
        for (_, id) in commands::handles(command, payload).iter().filter(|it| is_subject(it.0)) {
            optional.entry(*id).or_default().push(log);
            dropped.insert(log.serial);
        }
    }
    let mut reached: Vec<&Copied> =
        logs.iter().copied().filter(|it| submit_of(it).is_some()).collect();
    while let Some(log) = reached.pop() {
        for (command, payload, _) in log.records().filter_map(Record::call) {
            for (_, id) in commands::handles(command, payload) {
                let wanted = optional.remove(&id).into_iter().flatten();
                reached.extend(wanted.filter(|log| dropped.remove(&log.serial)));
            }
        }
    }
    logs.retain(|log| !dropped.contains(&log.serial));
    logs
}

impl Dump {
    /// Fills in the marks of its command buffers.
    pub fn read_marks(&mut self, read: impl Fn(u32) -> Option<Reached>) {
        let is_recording =
            |log: &&Copied| log.call().is_some_and(|it| it.0.op == Op::BeginCommandBuffer);
        let slots = self.logs.iter().filter(is_recording).filter_map(|log| log.word.checked_sub(1));
        self.marks =
            Some(slots.filter_map(|slot| Some((slot as u32, read(slot as u32)?))).collect());
    }

    /// Tells `run` of a dump that the layer wrote.
    pub fn announce(path: &Path, run_folder: &Path) {
        let mut created = notice_paths(run_folder).map(|notice| output::create_private(&notice));
        let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
        if let Some(Ok(mut notice)) = created.find(|it| !it.as_ref().is_err_and(is_taken)) {
            // `run` may have ended long ago.
            let _ = io::Write::write_all(&mut notice, path.to_string_lossy().as_bytes());
        }
    }
}
