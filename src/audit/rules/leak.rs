//! An object is alive when its device or instance is destroyed.

use super::{Cause, Rule, Story};
use crate::audit::words::{self, call};
use crate::finding::Severity;
use crate::state::fault::{Fault, Leak};

const NAME: &str = "leak";

impl Rule for Leak {
    fn cause(&self) -> Cause {
        Cause { rule: NAME, severity: Severity::Warning, detail: 0 }
    }

    fn tell(&self, fault: &Fault) -> Story {
        let (subject, ender) = (words::subject(fault), call(&fault.at.site));
        Story {
            message: format!(
                "{subject}, made by {}, is still alive at {ender}",
                call(&fault.subject.created)
            ),
            fix: format!("destroy or free it before {ender}"),
            related: vec![("create", fault.subject.created)],
        }
    }
}
