//! One auditor for live calls and for files. It reads encoded bytes and does no I/O.
//!
//! A file's reader calls [`Auditor::enter`] and then [`Auditor::leave`] for each call in turn. The
//! layer calls them from many threads, by the command's [`Timing`]:
//!
//! | Timing | `enter` | `leave` |
//! |---|---|---|
//! | `Recorded` | before the driver, unordered | never |
//! | `Before` | before the driver, in stream order; the result reads as success | only if the call failed, in stream order |
//! | `After` | before the driver, unordered; outputs are unfilled | after the driver, in stream order |
//!
//! "In stream order" means under the one lock that numbers the calls. So `enter` of an `After` call
//! only checks, `enter` never looks at results or outputs, and both sides find the same.
//!
//! [`crate::state`] finds the faults. Each file in `rules` words one kind, and `log` folds repeats.

mod log;
mod rules;
mod words;

pub use crate::state::effects::{DeviceAccess, DeviceUse, Happening, Moment, SharedSignals, Work};
pub use crate::state::fault::Part;

use crate::codec::{self, Id, view, walk};
use crate::finding::{Coverage, Finding, Position};
use crate::format::annotation::{Annotation, StackId};
use crate::lower::{self, Lowering};
use crate::range;
use crate::schema::{ANY, Command, Level, Lifecycle, Op, Timing, vk};
use crate::state::fault::Fault;
use crate::state::lock::Lock;
use crate::state::object::{Body, Cache, Object, Objects};
use crate::state::record::{self, Stamp};
use crate::state::site::Site;
use crate::state::world::{Output, World};
use crate::state::{Env, Settings};
use log::Log;
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub command: &'static Command,
    pub payload: &'a [u8],
    pub position: Position,
    pub frame: u64,
    /// Known only when reading a file.
    pub index: Option<u64>,
    pub stack: StackId,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Without rules, state is still tracked, for the sake of [`Effects`].
    pub rules: bool,
    /// Whether to fill in [`Effects::started`] and [`Effects::finished`].
    pub memory_effects: bool,
}

/// What a call led to. The caller empties it.
#[derive(Debug, Default)]
pub struct Effects {
    /// Findings at their first occurrence, and again if a later one is more severe.
    pub findings: Vec<Finding>,
    /// The application sees the GPU's results only in bytes listed here, so no write may be missing.
    /// Writes start at the submit and reads when the work is released. Any ordered call can start
    /// some: a wait that is no proof of completion finishes work and starts its writes again.
    pub started: Vec<DeviceAccess>,
    /// Work that the application has now seen complete. One call may start and finish the same work,
    /// so take `started` in first.
    pub finished: Vec<Work>,
    pub shared: SharedSignals,
    /// See [`Auditor::keep_history`].
    pub history: Vec<Moment>,
    /// The findings that the last faulty call led to or repeated; see [`Auditor::fingerprint`].
    pub occurrences: Vec<usize>,
}

impl Effects {
    #[inline(never)]
    fn take_in(&mut self, output: &mut Output) {
        self.started.append(&mut output.started);
        self.finished.append(&mut output.finished);
        self.history.append(&mut output.history);
        self.shared = std::mem::take(&mut output.shared);
    }
}

/// One thread's caches and output.
#[derive(Default)]
pub struct Context {
    pub effects: Effects,
    cache: Cache,
    /// The command buffer of the last recorded call.
    recording: Option<Arc<Object>>,
    faults: Vec<Fault>,
    /// The current call has findings from before it had a place in the stream.
    has_unplaced_findings: bool,
}

pub struct Auditor {
    settings: Settings,
    objects: Objects,
    world: Lock<World>,
    log: Mutex<Log>,
}

impl Call<'_> {
    #[inline(always)]
    fn known<const N: usize>(self) -> Self {
        Self { command: self.command.known::<N>(), ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn site(&self) -> Site {
        Site::new(self.command, self.position, self.frame, self.index, self.stack)
    }

    /// Its `VkResult`; success if it has none.
    fn result(&self) -> i32 {
        let bytes = self.payload.last_chunk().filter(|_| self.command.returns_vk_result());
        bytes.map_or(vk::SUCCESS, |bytes| i32::from_le_bytes(*bytes))
    }
}

impl Auditor {
    pub fn new(Options { rules, memory_effects }: Options) -> Self {
        let settings = Settings { rules, memory_effects, keeps_history: false };
        Self {
            settings,
            objects: Objects::default(),
            world: Lock::default(),
            log: Mutex::default(),
        }
    }

    /// From now on, [`Effects::history`] gets all that happens to every object, in the order of
    /// execution. Draws that repeat an access within a subpass are listed once.
    pub fn keep_history(&mut self) {
        self.settings.keeps_history = true;
    }

    /// Says whether the calls that follow are a trimmed capture's snapshot. What they create has an
    /// unknown history.
    pub fn set_snapshot(&self, is_inside: bool) {
        self.world.lock().set_snapshot(is_inside);
    }

    /// The images over whose memory a buffer has been written since their own last write.
    pub fn overlaid_images(&self) -> Vec<Id> {
        self.world.lock().overlaid_images()
    }

    pub fn enter(&self, context: &mut Context, call: &Call) -> codec::Result<()> {
        self.enter_known::<ANY>(context, call)
    }

    pub fn leave(&self, context: &mut Context, call: &Call) -> codec::Result<()> {
        self.leave_known::<ANY>(context, call)
    }

    /// [`Self::enter`], specialised for the command at `N`.
    #[inline]
    pub fn enter_known<const N: usize>(
        &self,
        context: &mut Context,
        call: &Call,
    ) -> codec::Result<()> {
        let call = &call.known::<N>();
        match call.command.timing {
            Timing::Recorded => self.record(context, call),
            Timing::Before => self.in_order(context, call, |world, env| {
                let call = &call.known::<N>();
                check_handles(call, env)?;
                world.apply(call.command, call.payload, env)
            }),
            Timing::After if self.settings.rules => {
                let checked = check_handles(
                    call,
                    &mut self.env(&mut context.cache, &mut context.faults, call),
                );
                context.has_unplaced_findings = !context.faults.is_empty();
                if context.has_unplaced_findings {
                    let submits = self.world.lock().stamp.submits;
                    self.report(context, Stamp { sequence: u64::MAX, submits });
                }
                checked
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn leave_known<const N: usize>(
        &self,
        context: &mut Context,
        call: &Call,
    ) -> codec::Result<()> {
        let call = &call.known::<N>();
        let (command, result) = (call.command, call.result());
        if command.timing != Timing::After && result >= 0 {
            return Ok(());
        }
        if std::mem::take(&mut context.has_unplaced_findings) {
            let submits = self.world.lock().stamp.submits;
            self.log.lock().place(call.position, submits);
        }
        self.in_order(context, call, |world, env| match command.op {
            _ if result >= 0 => world.apply(command, call.payload, env),
            // Once the device is lost, everything may be destroyed.
            _ if result == vk::ERROR_DEVICE_LOST => {
                world.complete_device(None, env);
                Ok(())
            }
            Op::QueueSubmit | Op::QueueSubmit2 | Op::QueueBindSparse => {
                world.abandon(call.payload, env)
            }
            _ => Ok(()),
        })
    }

    /// Takes in an annotation, in stream order.
    pub fn annotate(&self, context: &mut Context, annotation: &Annotation) {
        match *annotation {
            Annotation::Stack { id, ref frames } => self.log.lock().define_stack(id, frames),
            Annotation::HostWrite { memory, offset, size } => {
                let world = self.world.lock();
                context
                    .faults
                    .extend(world.blame_host_write(Id(memory), &range::span(offset, size)));
                self.report(context, world.stamp);
            }
            Annotation::Unflushed { memory, offset, size } => {
                if let Some(memory) = self.objects.get(Id(memory)) {
                    self.world.lock().note_unflushed(&memory, &range::span(offset, size));
                }
            }
            Annotation::Trimmed { submit, .. } => {
                let world = &mut *self.world.lock();
                (world.stamp.submits, world.first_submit) = (submit, submit);
            }
            Annotation::Unrecorded { .. } => self.world.lock().note_unrecorded(),
            _ => {}
        }
    }

    /// Every finding so far, with its count, in the order of first occurrence.
    pub fn findings(&self) -> Vec<Finding> {
        self.log.lock().findings()
    }

    /// Of a number in [`Effects::occurrences`].
    pub fn fingerprint(&self, occurrence: usize) -> String {
        self.log.lock().fingerprint(occurrence).into()
    }

    /// How many objects are alive.
    pub fn object_count(&self) -> usize {
        self.world.lock().object_count()
    }

    /// `frames` is how many have ended, which only the stream's owner knows.
    pub fn coverage(&self, frames: u64) -> Coverage {
        let world = self.world.lock();
        let mut unchecked = world.unchecked;
        unchecked.add_all(&self.log.lock().unchecked);
        let unchecked = unchecked.counts().map(|(reason, count)| (reason.into(), count)).collect();
        Coverage {
            frames,
            submits: world.stamp.submits.saturating_sub(world.first_submit),
            unchecked,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn env<'a>(&'a self, cache: &'a mut Cache, faults: &'a mut Vec<Fault>, call: &Call) -> Env<'a> {
        Env { settings: self.settings, site: call.site(), objects: &self.objects, cache, faults }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn record(&self, context: &mut Context, call: &Call) -> codec::Result<()> {
        let id = lower::first_handle(call.payload)?;
        let Some(object) = Cache::refresh(&mut context.recording, &self.objects, id) else {
            return Ok(());
        };
        let Body::CommandBuffer(buffer) = &object.body else { return Ok(()) };
        let lowering = lower::lowering::<record::Command>(call.command);
        let is_inert = match lowering {
            Lowering::Nothing => true,
            Lowering::NamesLayout => !context
                .cache
                .get(&self.objects, lower::second_parameter(call.payload)?)
                .is_some_and(|it| it.is_dead()),
            Lowering::By(_) => false,
        };
        if is_inert && !object.is_dead() {
            return Ok(());
        }
        let (cache, faults, mut lowered) = (&mut context.cache, &mut context.faults, None);
        match lowering {
            _ if object.is_dead() => _ = self.env(cache, faults, call).live(id),
            Lowering::By(_) => {
                lowered =
                    buffer.record(|| self.env(cache, faults, call), call.command, call.payload)
            }
            _ => _ = self.env(cache, faults, call).live(lower::second_parameter(call.payload)?),
        }
        if !context.faults.is_empty() {
            let stamp = buffer.stamp().unwrap_or_default();
            self.report(context, stamp);
        }
        lowered.unwrap_or(Ok(()))
    }

    /// Runs a change to the world, and passes on what came of it.
    fn in_order(
        &self,
        context: &mut Context,
        call: &Call,
        change: impl FnOnce(&mut World, &mut Env) -> codec::Result<()>,
    ) -> codec::Result<()> {
        let mut world = self.world.lock();
        let stamp = world.stamp;
        let changed =
            change(&mut world, &mut self.env(&mut context.cache, &mut context.faults, call));
        if !world.output.is_empty() {
            context.effects.take_in(&mut world.output);
        }
        if !context.faults.is_empty() {
            self.report(context, stamp);
        }
        changed
    }

    #[cold]
    fn report(&self, context: &mut Context, stamp: Stamp) {
        if self.settings.rules {
            self.log.lock().add(&mut context.faults, stamp, &mut context.effects);
        }
        context.faults.clear();
    }
}

/// Spares the commonest calls the generic walk. Returns whether this is one of them.
#[cfg_attr(not(debug_assertions), inline(always))]
fn check_handles_quickly(call: &Call, env: &mut Env) -> codec::Result<bool> {
    let mut reader = codec::Reader::new(call.payload);
    let leading = match call.command.op {
        Op::CreateBuffer | Op::CreateBufferView | Op::AllocateDescriptorSets => 1,
        Op::DestroyBuffer
        | Op::DestroyBufferView
        | Op::DestroyImage
        | Op::DestroyImageView
        | Op::GetBufferMemoryRequirements => 2,
        Op::BindBufferMemory | Op::BindImageMemory => 3,
        _ => return Ok(false),
    };
    for _ in 0..leading {
        env.live(reader.read()?);
    }
    match call.command.op {
        Op::CreateBufferView => reader
            .read::<Option<view::BufferViewCreateInfo>>()?
            .iter()
            .for_each(|it| check_with_memory(it.buffer, env)),
        Op::AllocateDescriptorSets => {
            if let Some(info) = reader.read::<Option<view::DescriptorSetAllocateInfo>>()? {
                env.live(info.descriptor_pool);
                info.set_layouts.for_each(|layout| _ = env.live(layout));
            }
        }
        _ => {}
    }
    Ok(true)
}

#[inline]
fn check_with_memory(id: Id, env: &mut Env) {
    let binding = env.live(id).and_then(|it| it.resource()?.binding.get());
    if let Some(memory) = binding.filter(|it| it.memory.is_dead()).map(|it| it.memory.id) {
        env.live(memory);
    }
}

/// Reports the dead among the handles of a call outside a command buffer.
#[cfg_attr(not(debug_assertions), inline(always))]
fn check_handles(call: &Call, env: &mut Env) -> codec::Result<()> {
    let command = call.command;
    if !env.settings.rules || command.level == Level::Global {
        return Ok(());
    }
    if !command.names_other_objects || World::checks_handles(command.op) {
        env.live(lower::first_handle(call.payload)?);
        return Ok(());
    }
    if check_handles_quickly(call, env)? {
        return Ok(());
    }
    // Whatever it stands on, an object may still be destroyed.
    let needs_memory = command.lifecycle == Lifecycle::Creates;
    walk::handles(command, call.payload, |field, id| match field.output || field.may_be_ignored {
        true => {}
        false if needs_memory => check_with_memory(id, env),
        false => _ = env.live(id),
    })
}
