//! Work reads host writes to non-coherent memory that were not flushed.

use super::{Cause, Rule, Story, error_if, known};
use crate::audit::words::{self, call};
use crate::state::fault::{Fault, Unflushed};

const NAME: &str = "missing-flush";

impl Rule for Unflushed {
    fn cause(&self) -> Cause {
        Cause { rule: NAME, severity: error_if(self.0.is_certain), detail: 0 }
    }

    fn tell(&self, fault: &Fault) -> Story {
        Story {
            message: format!(
                "{} reads {}, which the host wrote to non-coherent memory and did not flush",
                self.0.reader(),
                words::subject(fault),
            ),
            fix: format!(
                "call vkFlushMappedMemoryRanges on those bytes before {}, or use a memory type with VK_MEMORY_PROPERTY_HOST_COHERENT_BIT",
                call(&fault.at.site),
            ),
            related: known([("read", self.0.read)]),
        }
    }
}
