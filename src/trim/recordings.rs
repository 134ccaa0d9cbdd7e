//! The commands in each command buffer.
//!
//! Recording only appends bytes. The few commands whose effect outlasts their submit are marked, so
//! that a submit decodes those and no others.

use super::Call;
use super::objects::{Made, Object, Objects, Record};
use super::script::Script;
use crate::codec::view::{self, decode};
use crate::codec::{Id, Reader, Result, walk};
use crate::format::annotation::StackId;
use crate::schema::{COMMANDS, HandleType, Op, vk};
use crate::state::lock::Lock;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Destroyed layouts are looked for in the recordings when there are this many more than last time.
const SWEEP_AFTER: usize = 256;

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Initial,
    Open,
    Ended,
}

#[derive(Default)]
pub struct Recording {
    /// For each call: its command's position, its stack, its payload's size and its payload.
    bytes: Vec<u8>,
    /// Where the calls with lasting effects start.
    lasting: Vec<usize>,
    stage: Stage,
    level: u32,
    is_one_time: bool,
    /// How many recordings had been begun or ended when this one was begun.
    begun: u64,
    /// The same count when it was ended.
    ended: u64,
}

pub type Shared = Arc<Lock<Recording>>;

#[inline]
fn has_lasting_effect(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        CmdBeginDebugUtilsLabelEXT
            | CmdBeginQuery
            | CmdBeginQueryIndexedEXT
            | CmdBeginRenderPass
            | CmdBeginRenderPass2
            | CmdBuildAccelerationStructuresKHR
            | CmdCopyAccelerationStructureKHR
            | CmdDebugMarkerBeginEXT
            | CmdDebugMarkerEndEXT
            | CmdEndDebugUtilsLabelEXT
            | CmdExecuteCommands
            | CmdPipelineBarrier
            | CmdPipelineBarrier2
            | CmdResetEvent
            | CmdResetEvent2
            | CmdResetQueryPool
            | CmdSetEvent
            | CmdSetEvent2
            | CmdWaitEvents
            | CmdWaitEvents2
            | CmdWriteAccelerationStructuresPropertiesKHR
    )
}

fn read_call<'a>(reader: &mut Reader<'a>) -> Option<Call<'a>> {
    let command = COMMANDS.get(reader.read::<u32>().ok()? as usize)?;
    let (stack, size) = (StackId(reader.read().ok()?), reader.read::<u32>().ok()?);
    Some(Call { command, payload: reader.take(size as usize).ok()?, stack })
}

impl Recording {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push(&mut self, Call { command, payload, stack }: Call) {
        if has_lasting_effect(command.op) {
            self.lasting.push(self.bytes.len());
        }
        let header = [command.position.into(), stack.0, payload.len() as u32].map(u32::to_le_bytes);
        self.bytes.extend_from_slice(header.as_flattened());
        self.bytes.extend_from_slice(payload);
    }

    fn reset(&mut self) {
        self.bytes.clear();
        self.lasting.clear();
        self.stage = Stage::Initial;
    }

    fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        let mut reader = Reader::new(&self.bytes);
        std::iter::from_fn(move || read_call(&mut reader))
    }

    fn lasting_calls(&self) -> impl Iterator<Item = Call<'_>> {
        self.lasting.iter().filter_map(|at| read_call(&mut Reader::new(&self.bytes[*at..])))
    }
}

fn secondaries(call: Call) -> impl Iterator<Item = Id> {
    let executes = (call.command.op == Op::CmdExecuteCommands).then_some(call.payload);
    let call = executes.and_then(|payload| decode::<view::CmdExecuteCommands>(payload).ok());
    call.into_iter().flat_map(|call| call.command_buffers)
}

#[derive(Default)]
pub struct Recordings {
    all: FxHashMap<Id, Shared>,
    edges: u64,
    /// Destroyed objects that a recording may name and still be good.
    departed: FxHashMap<Id, Arc<Record>>,
    departed_after_sweep: usize,
}

impl Recordings {
    pub fn get(&self, id: Id) -> Option<Shared> {
        self.all.get(&id).cloned()
    }

    pub fn observe(&mut self, call: Call, objects: &mut Objects) -> Result<()> {
        let mut reader = Reader::new(call.payload);
        match call.command.op {
            Op::AllocateCommandBuffers => {
                let call: view::AllocateCommandBuffers = reader.read()?;
                let Some(info) = call.allocate_info else { return Ok(()) };
                for id in call.command_buffers {
                    objects.add(id, HandleType::COMMAND_BUFFER, call.device, info.command_pool);
                    let recording = Recording { level: info.level, ..Recording::default() };
                    self.all.insert(id, Arc::new(Lock::new(recording)));
                }
            }
            Op::BeginCommandBuffer => {
                let begin: view::BeginCommandBuffer = reader.read()?;
                let flags = begin.begin_info.map_or(0, |info| info.flags);
                self.edges += 1;
                self.change(begin.command_buffer, |recording| {
                    recording.reset();
                    recording.push(call);
                    recording.is_one_time =
                        flags & vk::COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT != 0;
                    (recording.stage, recording.begun) = (Stage::Open, self.edges);
                });
            }
            Op::EndCommandBuffer => {
                self.edges += 1;
                self.change(reader.read()?, |recording| {
                    recording.push(call);
                    (recording.stage, recording.ended) = (Stage::Ended, self.edges);
                });
            }
            Op::ResetCommandBuffer => self.change(reader.read()?, Recording::reset),
            Op::ResetCommandPool => {
                let (_device, pool): (Id, Id) = (reader.read()?, reader.read()?);
                objects.children(pool).for_each(|id| self.change(id, Recording::reset));
            }
            _ => {}
        }
        Ok(())
    }

    fn change(&self, id: Id, change: impl FnOnce(&mut Recording)) {
        if let Some(recording) = self.all.get(&id) {
            change(&mut recording.lock());
        }
    }

    pub fn forget(&mut self, id: Id, object: &Object) {
        if object.ty == HandleType::COMMAND_BUFFER {
            // Threads may remember it for a while, but not its bytes.
            self.all.remove(&id).inspect(|recording| *recording.lock() = Recording::default());
        } else if object.outlives_destruction() {
            self.departed.extend(object.record.clone().map(|record| (id, record)));
            if self.departed.len() > 2 * self.departed_after_sweep + SWEEP_AFTER {
                self.sweep();
            }
        }
    }

    /// Forgets the departed objects that no recording names.
    fn sweep(&mut self) {
        let mut named = FxHashMap::default();
        for recording in self.all.values().take_while(|_| !self.departed.is_empty()) {
            for call in recording.lock().calls() {
                let _ = walk::handles(call.command, call.payload, |_, id| {
                    named.extend(self.departed.get(&id).map(|record| (id, record.clone())));
                });
            }
        }
        self.departed_after_sweep = named.len();
        self.departed = named;
    }

    /// Shows `effect` the lasting calls of a command buffer that is submitted, in their order.
    pub fn execute(&self, id: Id, effect: &mut impl FnMut(Call) -> Result<()>) -> Result<()> {
        // Only a command buffer that executes itself is locked already.
        let Some(mut recording) = self.all.get(&id).and_then(|it| it.try_lock()) else {
            return Ok(());
        };
        for call in recording.lasting_calls() {
            effect(call)?;
            secondaries(call).try_for_each(|secondary| self.execute(secondary, effect))?;
        }
        if recording.is_one_time {
            recording.reset();
        }
        Ok(())
    }

    /// The records of destroyed objects that recordings name.
    pub fn inputs(&mut self) -> impl Iterator<Item = Arc<Record>> {
        self.sweep();
        self.departed.values().cloned()
    }

    pub fn write(&self, objects: &Objects, made: &mut Made, script: &mut Script) {
        let ids = objects.of_type(HandleType::COMMAND_BUFFER);
        for &id in &ids {
            if let Some((object, recording)) = objects.get(id).zip(self.all.get(&id)) {
                let level = recording.lock().level;
                script.allocate_command_buffer(object.device, object.parent, level, id);
                made.add(id);
                objects.write_notes(id, made, script);
            }
        }
        // A command buffer can only execute those that were ended before it was.
        let mut in_order: Vec<_> =
            ids.iter().filter_map(|id| Some((*id, self.all.get(id)?))).collect();
        in_order.sort_by_cached_key(|(_, recording)| {
            let recording = recording.lock();
            (recording.stage == Stage::Open, std::cmp::Reverse(recording.level), recording.ended)
        });
        let mut executable = FxHashMap::default();
        for (id, recording) in in_order {
            let recording = recording.lock();
            let is_open = recording.stage == Stage::Open;
            let is_current = |secondary: Id| {
                executable.get(&secondary).is_some_and(|begun| is_open || *begun <= recording.ended)
            };
            let is_sound =
                |call: &Call| made.has_all_of(*call) && secondaries(*call).all(is_current);
            if is_open {
                // The application will end it, so it must be begun even if it can never run.
                recording.calls().take_while(is_sound).for_each(|call| script.copy(call));
            } else if recording.stage == Stage::Ended && recording.calls().all(|it| is_sound(&it)) {
                recording.calls().for_each(|call| script.copy(call));
                executable.insert(id, recording.begun);
            }
        }
    }
}
