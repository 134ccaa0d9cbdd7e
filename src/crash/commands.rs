//! What the journal and the readers of a dump both need to know about commands.

use crate::codec::view::{self, decode};
use crate::codec::{self, Id, walk};
use crate::lower::submit::{self, SemaphoreUse};
use crate::schema::{COMMANDS, Command, Field, HandleType, Op, Type};
use once_cell::sync::Lazy;
use smallvec::SmallVec;

/// The part that a `vkCmd*` command plays in a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Dynamic state, which is not kept.
    Ignored,
    /// Binds, barriers, queries and the like.
    State,
    /// Work that can fault or fail to end.
    Action,
    WaitEvents,
    SetEvent,
    ResetEvent,
    BeginLabel,
    EndLabel,
    BeginPass,
    EndPass,
    Execute,
}

/// By a command's position.
pub static ROLES: Lazy<Box<[Role]>> = Lazy::new(|| COMMANDS.iter().map(classify).collect());

pub fn role(command: &Command) -> Role {
    ROLES[usize::from(command.position)]
}

fn classify(command: &Command) -> Role {
    const ACTIONS: [&str; 16] = [
        "Blit",
        "Build",
        "Clear",
        "Convert",
        "Copy",
        "Decode",
        "Decompress",
        "Dispatch",
        "Draw",
        "Encode",
        "ExecuteGenerated",
        "Fill",
        "Preprocess",
        "Resolve",
        "Trace",
        "Update",
    ];
    let name = command.name.trim_start_matches("vkCmd");
    match command.op {
        Op::CmdWaitEvents | Op::CmdWaitEvents2 => Role::WaitEvents,
        Op::CmdSetEvent | Op::CmdSetEvent2 => Role::SetEvent,
        Op::CmdResetEvent | Op::CmdResetEvent2 => Role::ResetEvent,
        Op::CmdBeginDebugUtilsLabelEXT | Op::CmdDebugMarkerBeginEXT => Role::BeginLabel,
        Op::CmdEndDebugUtilsLabelEXT | Op::CmdDebugMarkerEndEXT => Role::EndLabel,
        Op::CmdBeginRenderPass | Op::CmdBeginRenderPass2 | Op::CmdBeginRendering => Role::BeginPass,
        Op::CmdExecuteCommands => Role::Execute,
        _ if name.starts_with("EndRender") => Role::EndPass,
        _ if name.starts_with("Set") && !name.contains("DescriptorBuffer") => Role::Ignored,
        _ if ACTIONS.iter().any(|verb| name.starts_with(verb)) => Role::Action,
        _ => Role::State,
    }
}

/// The handle that is a call's parameter at `position`, when all before it are handles too.
pub fn leading_id(payload: &[u8], position: usize) -> Id {
    payload.get(position * 8..).and_then(|rest| decode(rest).ok()).unwrap_or_default()
}

/// Every handle of a call that is not null.
pub fn handles(command: &'static Command, payload: &[u8]) -> SmallVec<[(&'static Field, Id); 8]> {
    let mut found = SmallVec::new();
    // What precedes any damage is still of use.
    let _ = walk::handles(command, payload, |field, id| found.push((field, id)));
    found
}

pub fn handles_of(command: &'static Command, payload: &[u8], ty: HandleType) -> SmallVec<[Id; 4]> {
    let all = handles(command, payload).into_iter();
    all.filter(|(field, _)| field.ty == Type::Handle(ty)).map(|(_, id)| id).collect()
}

/// The text of a call that opens a label on a command buffer or a queue.
pub fn label(payload: &[u8]) -> &[u8] {
    // Every spelling has a handle, then a struct that starts with the text.
    let begin = decode::<view::CmdBeginDebugUtilsLabelEXT>(payload).ok();
    begin.and_then(|begin| begin.label_info?.label_name.0).unwrap_or_default()
}

/// A semaphore with its value, which means nothing for a binary one.
pub type Point = (Id, u64);

/// One batch of a submit, in any spelling.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub waits: SmallVec<[Point; 2]>,
    pub command_buffers: SmallVec<[Id; 4]>,
    pub signals: SmallVec<[Point; 2]>,
}

#[derive(Clone, Debug, Default)]
pub struct Submit {
    pub queue: Id,
    pub batches: SmallVec<[Batch; 1]>,
    pub fence: Id,
}

#[inline]
pub fn is_submit(op: Op) -> bool {
    matches!(op, Op::QueueSubmit | Op::QueueSubmit2 | Op::QueueBindSparse)
}

impl Submit {
    pub fn decode(op: Op, payload: &[u8]) -> codec::Result<Self> {
        let points =
            |uses: &[SemaphoreUse]| uses.iter().map(|it| (it.semaphore, it.value)).collect();
        let mut batches = SmallVec::new();
        let fence = submit::batches(op, payload, |it| {
            let (waits, signals) = (points(&it.waits), points(&it.signals));
            batches.push(Batch { waits, command_buffers: it.command_buffers, signals })
        })?;
        Ok(Self { queue: leading_id(payload, 0), batches, fence })
    }
}

/// The first value of the semaphore that a `vkCreateSemaphore` made, if it is a timeline.
pub fn timeline_start(payload: &[u8]) -> Option<u64> {
    let info = decode::<view::CreateSemaphore>(payload).ok()?.create_info?;
    let kind = info.next.find::<view::SemaphoreTypeCreateInfo>()?;
    (kind.semaphore_type == crate::schema::vk::SEMAPHORE_TYPE_TIMELINE)
        .then_some(kind.initial_value)
}
