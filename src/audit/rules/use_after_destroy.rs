//! A destroyed object is used: directly, through another, or by a command buffer recorded earlier.

use super::{Cause, Rule, Story, known};
use crate::audit::words::{self, call};
use crate::finding::Severity;
use crate::format::annotation::StackId;
use crate::schema::{HandleType, Lifecycle};
use crate::state::fault::{Dead, Fault};

const NAME: &str = "use-after-destroy";

impl Rule for Dead {
    fn cause(&self) -> Cause {
        Cause { rule: NAME, severity: Severity::Error, detail: 0 }
    }

    /// One early destroy is one mistake, however many places then use the object.
    fn stack(&self, fault: &Fault) -> StackId {
        fault.subject.death().unwrap_or(fault.at.site).stack
    }

    fn tell(&self, fault: &Fault) -> Story {
        let (subject, user, death) =
            (words::subject(fault), call(&fault.at.site), fault.subject.death());
        let ender = death.as_ref().map_or("its destruction", call);
        let (message, fix) = match (self.recorded, fault.others.split_last()) {
            (Some(recorded), Some((buffer, route))) => (
                format!(
                    "{user} submits {}, whose {} uses {subject}{}, after {ender} ended it",
                    words::object(buffer),
                    call(&recorded),
                    words::route(route),
                ),
                format!(
                    "delay {ender} until this submission has completed, or record the command buffer again without it"
                ),
            ),
            _ => {
                let fix = match fault.others.last().map(|it| it.ty) {
                    _ if matches!(fault.at.site.command.lifecycle, Lifecycle::Destroys(_)) => {
                        "destroy it only once".into()
                    }
                    Some(HandleType::DESCRIPTOR_SET) => {
                        format!("write a living object to the descriptor first, or delay {ender}")
                    }
                    Some(_) => format!("delay {ender}, or create again what was made from it"),
                    None => format!(
                        "delay {ender} until after the last use, and until the work that uses it has completed"
                    ),
                };
                (
                    format!(
                        "{user} uses {subject}{} after {ender} ended it",
                        words::route(&fault.others)
                    ),
                    fix,
                )
            }
        };
        let related = known([
            ("destroy", death),
            ("use", self.recorded),
            ("create", Some(fault.subject.created)),
        ]);
        Story { message, fix, related }
    }
}
