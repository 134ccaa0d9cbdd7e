//! Events. A wait has to name the stages or the very dependency of the command that set its event,
//! so replay gets that command again.

use super::objects::{Made, Objects};
use super::script::{Queue, Script};
use super::{Call, Gpu};
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::lower;
use crate::schema::{Command, HandleType, Op, vk};
use rustc_hash::FxHashMap;
use serde_json::json;

struct Event {
    /// The host may not ask for its state.
    is_device_only: bool,
    /// The command that set it, if it is set and the host did not do that.
    setter: Option<(Queue, &'static Command, Vec<u8>)>,
}

#[derive(Default)]
pub struct Events(FxHashMap<Id, Event>);

impl Events {
    pub fn observe(&mut self, call: Call) -> Result<()> {
        match call.command.op {
            Op::CreateEvent => {
                let call: view::CreateEvent = decode(call.payload)?;
                self.0.extend(call.event.zip(call.create_info.map(|info| Event {
                    is_device_only: info.flags & vk::EVENT_CREATE_DEVICE_ONLY_BIT != 0,
                    setter: None,
                })));
                Ok(())
            }
            Op::ResetEvent => self.change(call, None),
            _ => Ok(()),
        }
    }

    /// Takes in a command that runs on this queue.
    pub fn execute(&mut self, call: Call, queue: Queue) -> Result<()> {
        match call.command.op {
            Op::CmdSetEvent | Op::CmdSetEvent2 => self.change(call, Some(queue)),
            Op::CmdResetEvent | Op::CmdResetEvent2 => self.change(call, None),
            _ => Ok(()),
        }
    }

    /// Each of these calls has the event as its second parameter.
    fn change(&mut self, call: Call, set_on: Option<Queue>) -> Result<()> {
        let id: Id = lower::second_parameter(call.payload)?;
        let setter = set_on.map(|queue| (queue, call.command, call.payload.into()));
        self.0.entry(id).and_modify(|event| event.setter = setter);
        Ok(())
    }

    pub fn forget(&mut self, id: Id) {
        self.0.remove(&id);
    }

    pub fn write(
        &self,
        device: Id,
        objects: &Objects,
        made: &Made,
        gpu: &mut dyn Gpu,
        script: &mut Script,
    ) {
        for id in objects.of_device(device, HandleType::EVENT) {
            let is_set = |event: &&Event| match event.is_device_only {
                true => event.setter.is_some(),
                false => gpu.event_is_set(id),
            };
            let Some(event) = self.0.get(&id).filter(is_set) else { continue };
            let Some((queue, command, payload)) = &event.setter else {
                script.call("vkSetEvent", json!({"device": device.0, "event": id.0}));
                continue;
            };
            let setter = Call { command, payload, stack: Default::default() };
            script.run(*queue, |script| match made.has_all_of(setter) {
                true => script.record_again(setter),
                false => {
                    let stages = vk::PIPELINE_STAGE_ALL_COMMANDS_BIT;
                    script.record("vkCmdSetEvent", json!({"event": id.0, "stageMask": stages}));
                }
            });
        }
    }
}
