//! The host changed bytes that pending work reads.

use super::{Cause, Rule, Story, error_if, known};
use crate::audit::words::{self, call};
use crate::state::fault::{Fault, HostWrite};

const NAME: &str = "host-write-in-flight";

impl HostWrite {
    pub(super) fn reader(&self) -> &'static str {
        self.read.as_ref().map_or("a command", call)
    }
}

impl Rule for HostWrite {
    fn cause(&self) -> Cause {
        Cause { rule: NAME, severity: error_if(self.is_certain), detail: 0 }
    }

    fn tell(&self, fault: &Fault) -> Story {
        let submit = call(&fault.at.site);
        Story {
            message: format!(
                "the host changed {} after this {submit}, whose {} reads them, and before it was seen to complete",
                words::subject(fault),
                self.reader(),
            ),
            fix: format!(
                "wait for the fence or timeline value of this {submit} before writing, or give each frame in flight its own range"
            ),
            related: known([("read", self.read)]),
        }
    }
}
