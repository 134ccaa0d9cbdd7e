//! Takes in a session's calls, and keeps those that a dump may need.

use super::arena::{Arena, Log, Pocket};
use super::assemble;
use super::commands::{self, Submit, leading_id};
use super::dump::{self, Binding, Blob, Dump, Fault, Program, Trigger};
use super::objects::{Objects, Traits};
use super::queues::{Backlog, Queues};
use super::record::{self, Note};
use super::recording::{FreeSlots, Mark, Marking, Marks, Recording, SLOT_COUNT};
use crate::codec::view::{self, decode};
use crate::codec::{self, Id};
use crate::format::annotation::{Annotation, StackId};
use crate::schema::{Command, Lifecycle, Op, Type, vk};
use crate::settings::{CrashTier, Settings};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Past half of this, no more shaders are kept.
const SIZE_LIMIT: usize = 512 << 20;
const FAULT_LIMIT: usize = 64;

/// A call for the journal.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub command: &'static Command,
    pub payload: &'a [u8],
    pub stack: StackId,
    pub frame: u64,
    /// The layer's number for the call's device.
    pub device: u32,
}

struct Device {
    /// Its word is 1 once its loss has a dump.
    note: Log,
    marking: Option<Marking>,
    free_slots: FreeSlots,
    /// By name, each with the bytes that it counts for.
    blobs: BTreeMap<String, (usize, Log)>,
    faults: VecDeque<Log>,
}

struct Books {
    objects: Objects,
    queues: Queues,
    devices: FxHashMap<u32, Device>,
    stacks: Vec<Log>,
}

pub struct Journal {
    arena: Arc<Arena>,
    folder: Option<PathBuf>,
    keeps_descriptors: bool,
    /// Its word is 1 once something was left out for lack of room.
    program: Log,
    books: Box<Mutex<Books>>,
}

impl Journal {
    /// With `run_folder`, the journal outlives a process that dies.
    pub fn start(settings: &Settings, name: &str, run_folder: Option<&Path>) -> Option<Self> {
        let process = std::process::id();
        let folder = run_folder.map(|folder| assemble::journal_folder(folder, process));
        let folder = folder.filter(|folder| std::fs::create_dir(folder).is_ok());
        let arena = Arena::new(folder.clone(), SIZE_LIMIT);
        let program = arena.log(0, 1, 0)?;
        let about = Program {
            name: name.into(),
            process,
            system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            tier: settings.crash_dump,
            captured: settings.capture,
            audited: settings.audit,
        };
        record::write_note(&program, &Note::Program(about));
        let keeps_descriptors = settings.crash_dump == CrashTier::High;
        let (objects, (queues, devices, stacks)) =
            (Objects::new(Pocket::new(&arena)), Default::default());
        let books = Box::new(Mutex::new(Books { objects, queues, devices, stacks }));
        Some(Self { arena, folder, keeps_descriptors, program, books })
    }

    /// The process is ending in good order, so there is nothing for `run` to finish.
    pub fn finish(&self) {
        self.folder.iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
    }

    /// Where a device's marks must lie for `run` to find them.
    pub fn marks_path(&self, device: u32) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| assemble::marks_path(folder, device))
    }

    fn keep(&self, entry: Entry) -> Option<Log> {
        let log = self.arena.log(entry.device, entry.frame, entry.payload.len())?;
        record::write_call(&log, entry.command, entry.payload, entry.stack);
        Some(log)
    }

    fn keep_note(&self, device: u32, frame: u64, note: &Note) -> Option<Log> {
        self.arena.log(device, frame, 0).inspect(|log| record::write_note(log, note))
    }

    pub fn define_stack(&self, stack: &Annotation) {
        let log = self.keep_note(0, 1, &Note::Stack(stack.clone()));
        self.books.lock().stacks.extend(log);
    }

    pub fn add_device(&self, device: u32, about: dump::Device, marking: Option<Marking>) {
        let Some(note) = self.keep_note(device, 1, &Note::Device(about)) else { return };
        let slots = if marking.is_some() { 0..SLOT_COUNT as u32 } else { 0..0 };
        let free_slots = Arc::new(Mutex::new(slots.rev().collect()));
        let (blobs, faults) = Default::default();
        self.books
            .lock()
            .devices
            .insert(device, Device { note, marking, free_slots, blobs, faults });
    }

    pub fn end_device(&self, device: u32) {
        let books = &mut *self.books.lock();
        books.devices.remove(&device);
        books.queues.end_device(device);
        books.objects.end_device(device);
    }

    /// Replaces the blob of that name; one without data is removed. Says whether there was room.
    pub fn set_blob(&self, device: u32, frame: u64, blob: Blob) -> bool {
        let mut books = self.books.lock();
        let Some(Device { blobs, .. }) = books.devices.get_mut(&device) else { return false };
        if blob.data.is_empty() {
            blobs.remove(&blob.name);
            return true;
        }
        let (name, size) = (blob.name.clone(), blob.size());
        let others = blobs.iter().filter(|other| *other.0 != name).map(|other| other.1.0);
        let fits = others.sum::<usize>() + size <= Blob::TOTAL_LIMIT;
        let log = fits.then(|| self.keep_note(device, frame, &Note::Blob(blob))).flatten();
        log.map(|log| blobs.insert(name, (size, log))).is_some()
    }

    pub fn blobs(&self, device: u32) -> Vec<Blob> {
        let _books = self.books.lock();
        let logs = self.arena.copy().into_iter().filter(|log| log.device == device);
        let blob = |note| if let Note::Blob(blob) = note { Some(blob) } else { None };
        logs.filter_map(|log| blob(log.note()?)).collect()
    }

    pub fn report_binding(&self, frame: u64, binding: Binding) {
        // A report does not say which device it is about.
        if let Some(log) = self.keep_note(0, frame, &Note::Binding(binding.clone())) {
            self.books.lock().objects.report_binding(&binding, log);
        }
    }

    pub fn binding_count(&self) -> usize {
        self.books.lock().objects.binding_count()
    }

    pub fn report_fault(&self, device: u32, frame: u64, fault: Fault) {
        let log = self.keep_note(device, frame, &Note::Fault(fault));
        if let Some(Device { faults, .. }) = self.books.lock().devices.get_mut(&device) {
            faults.extend(log);
            faults.drain(..faults.len().saturating_sub(FAULT_LIMIT));
        }
    }

    pub(super) fn recording(&self, command_buffer: Id) -> Option<Arc<Recording>> {
        self.books.lock().objects.get(command_buffer)?.recording.clone()
    }

    /// Takes in a submit, and returns the slots to clear before the driver gets it.
    pub fn submit(&self, entry: Entry) -> Vec<u32> {
        if self.arena.has_overflowed() {
            self.program.word().store(1, Relaxed);
        }
        let submit = Submit::decode(entry.command.op, entry.payload).ok();
        let Some((submit, log)) = submit.zip(self.keep(entry)) else { return Vec::new() };
        let Books { objects, queues, .. } = &mut *self.books.lock();
        queues.submit(objects, entry.device, submit, log)
    }

    /// The driver refused the queue's latest submit.
    pub fn withdraw_submit(&self, queue: Id) {
        self.books.lock().queues.withdraw(queue);
    }

    /// The serial of a queue's latest submit, unless it has finished.
    pub fn latest_submit(&self, queue: Id) -> Option<u64> {
        self.books.lock().queues.latest(queue)
    }

    /// A queue has finished its submits up to this serial.
    pub fn retire(&self, queue: Id, serial: u64) {
        let Books { objects, queues, .. } = &mut *self.books.lock();
        queues.retire(objects, [(queue, serial)].into_iter().collect());
    }

    pub fn backlogs(&self, device: u32) -> Vec<Backlog> {
        self.books.lock().queues.backlogs(device)
    }

    /// Takes in a call that is numbered before the driver, other than a submit. A mark must reach
    /// the driver before the call does.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn before(&self, entry: Entry) -> Option<Mark> {
        let (op, payload) = (entry.command.op, entry.payload);
        let (first, second) = (leading_id(payload, 0), leading_id(payload, 1));
        match op {
            Op::BeginCommandBuffer => _ = self.begin(entry),
            Op::EndCommandBuffer => return self.recording(first)?.end(),
            Op::QueueBeginDebugUtilsLabelEXT => {
                self.books.lock().queues.open_label(first, commands::label(payload))
            }
            Op::QueueEndDebugUtilsLabelEXT => self.books.lock().queues.close_label(first),
            Op::SetEvent | Op::ResetEvent => {
                self.books.lock().objects.set_value(second, (op == Op::SetEvent).into())
            }
            Op::SignalSemaphore => {
                let info = decode::<view::SignalSemaphore>(payload).ok()?.signal_info?;
                self.books.lock().objects.set_value(info.semaphore, info.value);
            }
            Op::ResetDescriptorPool => self.books.lock().objects.end_children(second),
            Op::UpdateDescriptorSets | Op::UpdateDescriptorSetWithTemplate
                if self.keeps_descriptors =>
            {
                self.books.lock().objects.update_sets(&entry)
            }
            Op::FreeDescriptorSets | Op::DestroyBufferView if !self.keeps_descriptors => {}
            _ => {
                let Lifecycle::Destroys(position) = entry.command.lifecycle else { return None };
                if let Type::Handle(ty) = entry.command.parameters[usize::from(position)].ty {
                    self.books.lock().objects.destroy(&entry, ty);
                }
            }
        }
        None
    }

    fn begin(&self, entry: Entry) -> Option<()> {
        let begin = decode::<view::BeginCommandBuffer>(entry.payload).ok()?;
        let Books { objects, devices, .. } = &mut *self.books.lock();
        let object = objects.get_mut(begin.command_buffer)?;
        object.recording.take().inspect(|earlier| earlier.is_open.store(false, Relaxed));
        let (log, device) = (self.keep(entry)?, devices.get(&entry.device)?);
        let continues_pass = object.traits.is_secondary
            && begin.begin_info?.flags & vk::COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT != 0;
        let marking = device.marking.filter(|_| object.traits.takes_marks);
        let marks = marking.and_then(|it| Marks::new(it, &device.free_slots, continues_pass));
        log.word().store(marks.as_ref().map_or(0, |marks| u64::from(marks.slot) + 1), Relaxed);
        let (is_open, aftermath) = (true.into(), Mutex::default());
        object.recording = Some(Arc::new(Recording { log, is_open, marks, aftermath }));
        Some(())
    }

    /// Takes in a call that is numbered after the driver, and did not fail. `handle` is the value
    /// of the resource that it made, if it made one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn after(&self, entry: Entry, result: u64, handle: u64) -> codec::Result<()> {
        match entry.command.op {
            Op::WaitForFences
            | Op::GetFenceStatus
            | Op::WaitSemaphores
            | Op::GetSemaphoreCounterValue
            | Op::QueueWaitIdle
            | Op::DeviceWaitIdle
                if result == 0 =>
            {
                self.see_progress(entry)?
            }
            Op::SetDebugUtilsObjectNameEXT
            | Op::DebugMarkerSetObjectNameEXT
            | Op::BindBufferMemory
            | Op::BindBufferMemory2
            | Op::BindImageMemory
            | Op::BindImageMemory2
            | Op::GetBufferDeviceAddress
            | Op::GetAccelerationStructureDeviceAddressKHR
            | Op::ImportSemaphoreFdKHR
            | Op::ImportSemaphoreWin32HandleKHR => self.books.lock().objects.attach(&entry),
            Op::AllocateDescriptorSets | Op::CreateBufferView if !self.keeps_descriptors => {}
            Op::CreatePipelineCache => {}
            Op::GetDeviceQueue | Op::GetDeviceQueue2 | Op::GetSwapchainImagesKHR => {
                self.create(entry, 0)?
            }
            _ if entry.command.lifecycle == Lifecycle::Creates => self.create(entry, handle)?,
            _ => {}
        }
        Ok(())
    }

    fn create(&self, entry: Entry, mut word: u64) -> codec::Result<()> {
        let Books { objects, devices, .. } = &mut *self.books.lock();
        let mut traits = Traits::default();
        match entry.command.op {
            Op::CreateShaderModule if self.arena.is_half_full() => return Ok(()),
            Op::CreateSemaphore => {
                let start = commands::timeline_start(entry.payload);
                (traits.is_timeline, word) = (start.is_some(), start.unwrap_or(0));
            }
            Op::CreateCommandPool => {
                let info = decode::<view::CreateCommandPool>(entry.payload)?.create_info;
                let marking = devices.get(&entry.device).and_then(|device| device.marking);
                traits.takes_marks = info.zip(marking).is_some_and(|(info, marking)| {
                    marking.families.unbounded_shr(info.queue_family_index) & 1 != 0
                        && info.flags & vk::COMMAND_POOL_CREATE_PROTECTED_BIT == 0
                });
            }
            Op::AllocateCommandBuffers => {
                let info = decode::<view::AllocateCommandBuffers>(entry.payload)?.allocate_info;
                traits.is_secondary =
                    info.is_some_and(|info| info.level == vk::COMMAND_BUFFER_LEVEL_SECONDARY);
            }
            _ => {}
        }
        objects.create(&entry, traits, word);
        Ok(())
    }

    fn see_progress(&self, Entry { command, payload, device, .. }: Entry) -> codec::Result<()> {
        let Books { objects, queues, .. } = &mut *self.books.lock();
        match command.op {
            Op::WaitForFences => {
                let wait = decode::<view::WaitForFences>(payload)?;
                if wait.wait_all || wait.fences.len() == 1 {
                    wait.fences.for_each(|fence| queues.saw_fence(objects, fence));
                }
            }
            Op::WaitSemaphores => {
                let info = decode::<view::WaitSemaphores>(payload)?.wait_info;
                let of_all = info.filter(|info| {
                    info.flags & vk::SEMAPHORE_WAIT_ANY_BIT == 0 || info.semaphores.len() == 1
                });
                let points = of_all.into_iter().flat_map(|info| info.semaphores.zip(info.values));
                points.for_each(|point| queues.saw_value(objects, point));
            }
            Op::GetSemaphoreCounterValue => {
                let poll = decode::<view::GetSemaphoreCounterValue>(payload)?;
                queues.saw_value(objects, (poll.semaphore, poll.value.unwrap_or(0)));
            }
            Op::GetFenceStatus => queues.saw_fence(objects, leading_id(payload, 1)),
            Op::QueueWaitIdle => {
                queues.retire(objects, [(leading_id(payload, 0), u64::MAX)].into_iter().collect())
            }
            _ => queues.saw_device_idle(objects, device),
        }
        Ok(())
    }

    /// A dump of one device as it is now, without what only the driver and the auditor can add.
    pub fn dump(&self, device: u32, trigger: Trigger) -> Option<Dump> {
        let logs = {
            let books = self.books.lock();
            if let Trigger::DeviceLost { .. } = trigger {
                books.devices.get(&device)?.note.word().store(1, Relaxed);
            }
            self.arena.copy()
        };
        assemble::dump(&logs, device, trigger)
    }
}
