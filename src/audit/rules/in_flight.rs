//! An object is destroyed or reset before the work that uses it was seen to complete.

use super::{Cause, Rule, Story, known};
use crate::audit::words::{self, call};
use crate::finding::Severity;
use crate::state::fault::{Fault, InFlight};

const DESTROY: &str = "destroy-in-flight";
const RESET: &str = "reset-in-flight";

impl Rule for InFlight {
    fn cause(&self) -> Cause {
        Cause {
            rule: if self.is_reset { RESET } else { DESTROY },
            severity: Severity::Error,
            detail: 0,
        }
    }

    fn tell(&self, fault: &Fault) -> Story {
        let (ender, submit) = (call(&fault.at.site), call(&self.submit));
        Story {
            message: format!(
                "{ender} {} {} while work that uses it{} may still be running: nothing has waited for that {submit}",
                if self.is_reset { "resets" } else { "destroys" },
                words::subject(fault),
                words::route(&fault.others),
            ),
            fix: format!(
                "before {ender}, wait for the fence or timeline value of that {submit}, or of a later one on its queue"
            ),
            related: known([("use", self.recorded), ("submit", Some(self.submit))]),
        }
    }
}
