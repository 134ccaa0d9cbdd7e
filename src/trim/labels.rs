//! Debug labels that one command buffer began and a later one on the same queue will end.

use super::Call;
use super::script::{Queue, Script};
use crate::codec::Id;
use crate::schema::{Command, Op};
use rustc_hash::FxHashMap;

/// Bounds a program that never ends its labels. The outermost are forgotten.
const DEEPEST: usize = 256;

#[derive(Default)]
pub struct Labels(FxHashMap<Id, Vec<(&'static Command, Vec<u8>)>>);

impl Labels {
    /// Takes in a command that runs on this queue.
    pub fn execute(&mut self, call: Call, queue: Queue) {
        match call.command.op {
            Op::CmdBeginDebugUtilsLabelEXT | Op::CmdDebugMarkerBeginEXT => {
                let open = self.0.entry(queue.id).or_default();
                if open.len() == 2 * DEEPEST {
                    open.drain(..DEEPEST);
                }
                open.push((call.command, call.payload.into()));
            }
            Op::CmdEndDebugUtilsLabelEXT | Op::CmdDebugMarkerEndEXT => {
                self.0.get_mut(&queue.id).and_then(Vec::pop);
            }
            _ => {}
        }
    }

    pub fn forget(&mut self, queue: Id) {
        self.0.remove(&queue);
    }

    pub fn write(&self, queue: Queue, script: &mut Script) {
        let Some(open) = self.0.get(&queue.id).filter(|open| !open.is_empty()) else { return };
        script.run(queue, |script| {
            for (command, payload) in open {
                script.record_again(Call { command, payload, stack: Default::default() });
            }
        });
    }
}
