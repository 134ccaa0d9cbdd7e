//! An exclusive resource changes queue family without a matching release and acquire.

use super::{Cause, Rule, Story, error_if};
use crate::audit::words::{self, call};
use crate::state::contents::NO_LAYOUT;
use crate::state::fault::{Fault, Ownership};

const NAME: &str = "queue-ownership";

impl Rule for Ownership {
    fn cause(&self) -> Cause {
        let detail = match self {
            Self::NotTransferred { .. } => 0,
            Self::NotAcquired { .. } => 1,
            Self::NotReleased { .. } => 2,
            Self::Unmatched { .. } => 3,
        };
        // Without any barrier, the use may be a descriptor's that never happens.
        Cause { rule: NAME, severity: error_if(detail >= 2), detail }
    }

    fn tell(&self, fault: &Fault) -> Story {
        let (Self::NotTransferred { families: [from, to], .. }
        | Self::NotAcquired { families: [from, to], .. }
        | Self::NotReleased { families: [from, to], .. }
        | Self::Unmatched { families: [from, to], .. }) = *self;
        let (call, subject) = (call(&fault.at.site), words::subject(fault));
        let barrier =
            format!("a barrier with srcQueueFamilyIndex = {from} and dstQueueFamilyIndex = {to}");
        let (message, fix, related) = match *self {
            Self::NotTransferred { taken, .. } => (
                format!(
                    "{call} needs the contents of {subject} on queue family {to}, but family {from} owns them"
                ),
                format!(
                    "record {barrier} on both queues, or create it with VK_SHARING_MODE_CONCURRENT"
                ),
                ("write", taken),
            ),
            Self::NotAcquired { release, .. } => (
                format!(
                    "{call} needs the contents of {subject}, which family {from} has released and family {to} has not acquired"
                ),
                format!("first record {barrier} on a queue of family {to}"),
                ("release", release),
            ),
            Self::NotReleased { taken, .. } => (
                format!(
                    "{call} acquires {subject} from queue family {from}, which has not released it"
                ),
                format!("first record {barrier} on a queue of family {from}"),
                ("write", taken),
            ),
            Self::Unmatched { layouts, release, .. } => {
                let [old, new] = layouts.map(words::layout);
                let layouts = if layouts[0] == NO_LAYOUT {
                    String::new()
                } else {
                    format!(", from {old} to {new}")
                };
                (
                    format!(
                        "{call} acquires {subject} with other families or layouts than it was released with"
                    ),
                    format!("repeat the release exactly: {barrier}{layouts}"),
                    ("release", release),
                )
            }
        };
        Story { message, fix, related: vec![related] }
    }
}
