//! A command buffer's log, and where its marks go.
//!
//! Mark `n` has the GPU write `n` twice into the command buffer's slot: once on reaching it, and
//! once everything before it has finished. A mark is placed only directly before an action or a
//! pass, and at the end. So none falls between a suspended pass and its resumption, wherever the
//! labels are.

use super::arena::Log;
use super::commands::{self, ROLES, Role};
use super::journal::Journal;
use super::record;
use crate::codec::Id;
use crate::codec::view::{self, decode};
use crate::format::annotation::StackId;
use crate::schema::{Command, HandleType, Op, vk};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// How many command buffers of a device can have marks at once.
pub const SLOT_COUNT: usize = 16 << 10;
/// The last mark that was reached, then the last with everything before it finished.
pub const SLOT_SIZE: usize = 8;

/// How a device's command buffers are marked.
#[derive(Clone, Copy, Debug)]
pub struct Marking {
    /// Otherwise only where a label or a pass starts or ends.
    pub each_action: bool,
    pub inside_passes: bool,
    /// A bit for each queue family that can take marks.
    pub families: u64,
}

/// A mark that the layer is to record now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub slot: u32,
    pub number: u32,
}

/// A device's slots that no command buffer has.
pub(super) type FreeSlots = Arc<Mutex<Vec<u32>>>;

#[derive(Default)]
struct Placement {
    count: u32,
    /// Nothing since the last mark calls for another.
    is_current: bool,
    in_pass: bool,
    in_video_scope: bool,
    pass_suspends: bool,
    /// A pass may be suspended, here or in a secondary command buffer.
    may_be_suspended: bool,
}

impl Placement {
    /// Takes in a command, and says whether a mark goes before it.
    fn admit(&mut self, marking: Marking, op: Op, role: Role, payload: &[u8]) -> bool {
        let is_allowed = !self.in_video_scope && (marking.inside_passes || !self.in_pass);
        let (is_wanted, stays_current) = match role {
            Role::Action => (!self.is_current, !marking.each_action),
            Role::WaitEvents => (true, false),
            Role::BeginPass => {
                let flags = rendering_flags(op, payload);
                (self.in_pass, self.may_be_suspended) = (true, false);
                self.pass_suspends = flags & vk::RENDERING_SUSPENDING_BIT != 0;
                (flags & vk::RENDERING_RESUMING_BIT == 0, !marking.each_action)
            }
            Role::EndPass => {
                (self.in_pass, self.may_be_suspended) = (false, self.pass_suspends);
                (false, false)
            }
            Role::Execute => {
                self.may_be_suspended = true;
                (false, false)
            }
            Role::BeginLabel | Role::EndLabel => (false, false),
            _ => {
                self.in_video_scope |= op == Op::CmdBeginVideoCodingKHR;
                self.in_video_scope &= op != Op::CmdEndVideoCodingKHR;
                return false;
            }
        };
        self.may_be_suspended &= role != Role::Action;
        self.is_current = stays_current;
        is_wanted && is_allowed
    }

    fn admits_end(&self) -> bool {
        self.count > 0 && !self.in_pass && !self.may_be_suspended
    }
}

fn rendering_flags(op: Op, payload: &[u8]) -> u32 {
    let begin = (op == Op::CmdBeginRendering).then(|| decode::<view::CmdBeginRendering>(payload));
    begin.and_then(|begin| begin.ok()?.rendering_info).map_or(0, |info| info.flags)
}

pub(super) struct Marks {
    pub slot: u32,
    marking: Marking,
    placement: Mutex<Placement>,
    free: FreeSlots,
}

impl Marks {
    /// `None` when every slot is taken.
    pub fn new(marking: Marking, free: &FreeSlots, continues_pass: bool) -> Option<Self> {
        let placement = Mutex::new(Placement { in_pass: continues_pass, ..Placement::default() });
        let slot = free.lock().pop()?;
        Some(Self { slot, marking, placement, free: free.clone() })
    }

    #[inline(never)]
    fn before(&self, log: &Log, command: &Command, role: Role, payload: &[u8]) -> Option<Mark> {
        self.place(log, |it| it.admit(self.marking, command.op, role, payload))
    }

    fn place(&self, log: &Log, is_due: impl FnOnce(&mut Placement) -> bool) -> Option<Mark> {
        let placement = &mut *self.placement.lock();
        is_due(placement).then(|| {
            record::write_mark(log);
            placement.count += 1;
            Mark { slot: self.slot, number: placement.count }
        })
    }
}

impl Drop for Marks {
    fn drop(&mut self) {
        self.free.lock().push(self.slot);
    }
}

/// What running a command buffer leaves behind.
#[derive(Default)]
pub(super) struct Aftermath {
    pub secondaries: Vec<Arc<Recording>>,
    /// Events that it sets or resets, in order.
    pub events: Vec<(Id, bool)>,
    /// How many labels of earlier command buffers it closes.
    pub closed_labels: usize,
    /// The labels that it leaves open, each after a NUL.
    pub open_labels: Vec<u8>,
}

/// A command buffer from one `vkBeginCommandBuffer` on. Submits keep it after it is recorded again.
pub(super) struct Recording {
    pub log: Log,
    pub is_open: AtomicBool,
    pub marks: Option<Marks>,
    pub aftermath: Mutex<Aftermath>,
}

impl Recording {
    pub fn end(&self) -> Option<Mark> {
        self.is_open.store(false, Relaxed);
        self.marks.as_ref()?.place(&self.log, |placement| placement.admits_end())
    }

    /// The slots of this command buffer and of those that it executes.
    pub fn slots(&self, found: &mut Vec<u32>) {
        found.extend(self.marks.as_ref().map(|marks| marks.slot));
        self.aftermath.lock().secondaries.iter().for_each(|secondary| secondary.slots(found));
    }

    #[inline(never)]
    fn note_aftermath(&self, journal: &Journal, command: &'static Command, payload: &[u8]) {
        match commands::role(command) {
            Role::BeginLabel => {
                let open = &mut self.aftermath.lock().open_labels;
                open.push(0);
                open.extend_from_slice(commands::label(payload));
            }
            Role::EndLabel => {
                let aftermath = &mut *self.aftermath.lock();
                match aftermath.open_labels.iter().rposition(|byte| *byte == 0) {
                    Some(start) => aftermath.open_labels.truncate(start),
                    None => aftermath.closed_labels += 1,
                }
            }
            role @ (Role::SetEvent | Role::ResetEvent) => {
                let event = commands::leading_id(payload, 1);
                self.aftermath.lock().events.push((event, role == Role::SetEvent));
            }
            Role::Execute => {
                let ids = commands::handles_of(command, payload, HandleType::COMMAND_BUFFER);
                // Only closed ones are taken, so recordings never form a cycle.
                let found = ids.iter().skip(1).filter_map(|id| journal.recording(*id));
                for secondary in found.filter(|it| !it.is_open.load(Relaxed)) {
                    let events = secondary.aftermath.lock().events.clone();
                    let aftermath = &mut *self.aftermath.lock();
                    aftermath.events.extend(events);
                    aftermath.secondaries.push(secondary);
                }
            }
            _ => {}
        }
    }
}

/// One thread's way into the journal for `vkCmd*` calls. It takes no lock for a draw or a bind.
pub struct Trail {
    roles: &'static [Role],
    /// The command buffers that it recorded into lately, the latest first.
    recent: [Option<(Id, Arc<Recording>)>; 4],
}

impl Default for Trail {
    fn default() -> Self {
        Self { roles: &ROLES, recent: Default::default() }
    }
}

impl Trail {
    /// Keeps a command. The mark, if any, must reach the driver before the command does.
    #[inline(always)]
    pub fn command(
        &mut self,
        journal: &Journal,
        command: &'static Command,
        payload: &[u8],
        stack: StackId,
    ) -> Option<Mark> {
        let role = self.roles[usize::from(command.position)];
        if role == Role::Ignored {
            return None;
        }
        let id = Id(u64::from_le_bytes(*payload.first_chunk()?));
        let recording = match &self.recent[0] {
            Some((known, recording)) if *known == id && recording.is_open.load(Relaxed) => {
                recording
            }
            _ => self.switch_to(journal, id)?,
        };
        let mark = recording
            .marks
            .as_ref()
            .and_then(|it| it.before(&recording.log, command, role, payload));
        record::write_call(&recording.log, command, payload, stack);
        if !matches!(role, Role::State | Role::Action) {
            recording.note_aftermath(journal, command, payload);
        }
        mark
    }

    #[inline(never)]
    fn switch_to(&mut self, journal: &Journal, id: Id) -> Option<&Arc<Recording>> {
        for entry in &mut self.recent {
            entry.take_if(|(_, recording)| !recording.is_open.load(Relaxed));
        }
        let known = self.recent.iter().position(|it| it.as_ref().is_some_and(|it| it.0 == id));
        let at = known.unwrap_or(self.recent.len() - 1);
        if known.is_none() {
            self.recent[at] = Some((id, journal.recording(id)?));
        }
        self.recent[..=at].rotate_right(1);
        self.recent[0].as_ref().map(|entry| &entry.1).filter(|it| it.is_open.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::Role::*;
    use super::*;

    /// The positions of the commands that get a mark before them.
    fn marked(each_action: bool, inside_passes: bool, roles: &[Role]) -> Vec<usize> {
        let (marking, mut placement) =
            (Marking { each_action, inside_passes, families: 1 }, Placement::default());
        (0..roles.len())
            .filter(|at| placement.admit(marking, Op::CmdDraw, roles[*at], &[]))
            .collect()
    }

    #[test]
    fn marks_follow_the_tier_and_stay_out_of_passes_unless_allowed() {
        let frame = [
            BeginLabel, Action, Action, EndLabel, State, BeginPass, Action, BeginLabel, Action,
            EndLabel, EndPass, Action,
        ];
        assert_eq!(marked(false, false, &frame), [1, 5, 11]);
        assert_eq!(marked(false, true, &frame), [1, 5, 8, 11]);
        assert_eq!(marked(true, false, &frame), [1, 2, 5, 11]);
        assert_eq!(marked(true, true, &frame), [1, 2, 5, 6, 8, 11]);
    }
}
