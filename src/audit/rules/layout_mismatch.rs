//! A command says that an image is in a layout that it is not in.

use super::{Cause, Rule, Story, error_if, known};
use crate::audit::words::{self, call};
use crate::schema::vk;
use crate::state::fault::{Fault, LayoutMismatch};

const NAME: &str = "layout-mismatch";

impl Rule for LayoutMismatch {
    fn cause(&self) -> Cause {
        let detail = u64::from(self.stated) << 32 | u64::from(self.actual);
        Cause { rule: NAME, severity: error_if(!self.is_descriptor), detail }
    }

    fn tell(&self, fault: &Fault) -> Story {
        let [stated, actual] = [self.stated, self.actual].map(words::layout);
        let who = if self.is_descriptor { "a descriptor of " } else { "" };
        let fix = match self.is_transition {
            true => format!("start the transition from {actual}"),
            false if self.actual == vk::IMAGE_LAYOUT_GENERAL => {
                format!("state {actual} instead, or transition it to {stated} first")
            }
            false => format!("transition it from {actual} to {stated} first"),
        };
        Story {
            message: format!(
                "{who}{} expects {} in {stated}, but it is in {actual}",
                call(&fault.at.site),
                words::subject(fault)
            ),
            fix,
            related: known([("transition", self.set_by)]),
        }
    }
}
