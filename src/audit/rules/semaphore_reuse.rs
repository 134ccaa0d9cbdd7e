//! A binary semaphore is signalled again while a present may still wait on it.

use super::{Cause, Rule, Story};
use crate::audit::words::{self, call};
use crate::finding::Severity;
use crate::state::fault::{Fault, SemaphoreReuse};

const NAME: &str = "semaphore-reuse";

impl Rule for SemaphoreReuse {
    fn cause(&self) -> Cause {
        Cause { rule: NAME, severity: Severity::Warning, detail: 0 }
    }

    fn tell(&self, fault: &Fault) -> Story {
        Story {
            message: format!(
                "{} signals {} again while a present may still wait on it: that image has not been acquired since",
                call(&fault.at.site),
                words::subject(fault),
            ),
            fix: "keep one such semaphore for each swapchain image, chosen by the acquired index; a submit's fence says nothing about a present".into(),
            related: vec![("present", self.present)],
        }
    }
}
