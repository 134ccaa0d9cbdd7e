//! How many commands each command buffer has had, and which debug labels are open in it.

use crate::audit::Call;
use crate::codec::{self, view};
use crate::schema::{Command, HandleType, Op, Type};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A program that never ends its labels must not make every call cost more.
const MAX_LABEL_DEPTH: usize = 64;

/// The state of a command buffer, or of a queue, which has labels too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Recording {
    /// Over all of its recordings, as `gfxrecon-convert` counts.
    pub commands: u64,
    /// Outermost first.
    pub labels: Vec<String>,
    /// Open labels beyond the depth that is kept.
    deeper: u64,
}

impl Recording {
    /// The labels around the last call. A label's own begin is inside it, and its end is not.
    pub fn step(&mut self, call: &Call) -> codec::Result<()> {
        self.commands += u64::from(call.command.name.starts_with("vkCmd"));
        let label = match call.command.op {
            // A queue's label has the same parameters.
            Op::CmdBeginDebugUtilsLabelEXT | Op::QueueBeginDebugUtilsLabelEXT => {
                let begin: view::CmdBeginDebugUtilsLabelEXT = view::decode(call.payload)?;
                begin.label_info.map(|info| info.label_name)
            }
            Op::CmdDebugMarkerBeginEXT => {
                let begin: view::CmdDebugMarkerBeginEXT = view::decode(call.payload)?;
                begin.marker_info.map(|info| info.marker_name)
            }
            Op::CmdEndDebugUtilsLabelEXT
            | Op::QueueEndDebugUtilsLabelEXT
            | Op::CmdDebugMarkerEndEXT => {
                match self.deeper.checked_sub(1) {
                    Some(fewer) => self.deeper = fewer,
                    None => drop(self.labels.pop()),
                }
                None
            }
            Op::BeginCommandBuffer => {
                *self = Self { commands: self.commands, ..Self::default() };
                None
            }
            _ => None,
        };
        match label {
            Some(_) if self.labels.len() == MAX_LABEL_DEPTH => self.deeper += 1,
            _ => self.labels.extend(label.map(|text| text.lossy().into_owned())),
        }
        Ok(())
    }
}

pub(super) type Recordings = FxHashMap<u64, Recording>;

/// The command buffer or queue that a call is made on.
#[inline]
pub(super) fn target(call: &Call) -> Option<u64> {
    has_target(call.command).then(|| view::decode(call.payload).ok())?
}

fn has_target(command: &Command) -> bool {
    let first = command.parameters[0].ty;
    matches!(first, Type::Handle(HandleType::COMMAND_BUFFER | HandleType::QUEUE))
}
