//! Contents that nothing ever wrote were read. The result may go unused, so it is only a warning.

use super::{Cause, Rule, Story};
use crate::audit::words::{self, call};
use crate::finding::Severity;
use crate::state::contents::Reader;
use crate::state::fault::{Fault, Uninitialized};

const NAME: &str = "uninitialized-read";

impl Rule for Uninitialized {
    fn cause(&self) -> Cause {
        Cause { rule: NAME, severity: Severity::Warning, detail: 0 }
    }

    fn tell(&self, fault: &Fault) -> Story {
        let fix = match self.0 {
            Reader::Load { .. } | Reader::Blend { .. } => {
                "begin the first pass on it with VK_ATTACHMENT_LOAD_OP_CLEAR"
            }
            Reader::Present => "clear it or draw to it before it is presented",
            _ => {
                "clear, fill or upload it first, or read only the part that was written; new memory is not zero on every GPU"
            }
        };
        Story {
            message: format!(
                "{} {} {}, which was never written",
                call(&fault.at.site),
                words::reads(self.0),
                words::subject(fault)
            ),
            fix: fix.into(),
            related: vec![("create", fault.subject.created)],
        }
    }
}
