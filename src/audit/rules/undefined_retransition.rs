//! An image that holds data is moved from `UNDEFINED` again, which is fine if nothing misses the data.

use super::undefined_discard::{means, remedy};
use super::{Cause, Rule, Story};
use crate::audit::words::{self, call};
use crate::finding::Severity;
use crate::state::fault::{Fault, Retransition};

const NAME: &str = "undefined-retransition";

impl Rule for Retransition {
    fn cause(&self) -> Cause {
        Cause { rule: NAME, severity: Severity::Note, detail: self.0.by as u64 }
    }

    fn tell(&self, fault: &Fault) -> Story {
        let loss = &self.0;
        Story {
            message: format!(
                "{} discards what {} wrote to {}; no read of the lost contents was seen",
                means(loss),
                call(&loss.data.write),
                words::subject(fault),
            ),
            fix: format!(
                "nothing, if all of it is overwritten before the next read; otherwise {}",
                remedy(loss)
            ),
            related: vec![("write", loss.data.write)],
        }
    }
}
