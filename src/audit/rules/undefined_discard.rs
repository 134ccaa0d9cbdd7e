//! Contents were thrown away, and then read.

use super::{Cause, Rule, Story, error_if};
use crate::audit::words::{self, call};
use crate::state::contents::{Discarder, Loss, NO_LAYOUT};
use crate::state::fault::{Discard, Fault};

const NAME: &str = "undefined-discard";

/// What in a call discards.
pub fn means(loss: &Loss) -> &'static str {
    match loss.by {
        Discarder::Barrier => "oldLayout = VK_IMAGE_LAYOUT_UNDEFINED",
        Discarder::InitialLayout | Discarder::UnwantedInitialLayout => {
            "initialLayout = VK_IMAGE_LAYOUT_UNDEFINED"
        }
        Discarder::LoadOp => "VK_ATTACHMENT_LOAD_OP_DONT_CARE",
        Discarder::StoreOp => "VK_ATTACHMENT_STORE_OP_DONT_CARE",
    }
}

/// The change that would keep the contents.
pub fn remedy(loss: &Loss) -> String {
    let layout = if loss.layout == NO_LAYOUT {
        "the layout it is in".into()
    } else {
        words::layout(loss.layout)
    };
    match loss.by {
        Discarder::Barrier => format!("set oldLayout to {layout}, or leave these subresources out of the barrier"),
        Discarder::InitialLayout => format!("set the attachment's initialLayout to {layout}"),
        Discarder::UnwantedInitialLayout => {
            format!("set the attachment's initialLayout to {layout}, and load whatever the pass does not overwrite")
        }
        Discarder::LoadOp => "use VK_ATTACHMENT_LOAD_OP_LOAD, or VK_ATTACHMENT_LOAD_OP_CLEAR if the old contents are not wanted".into(),
        Discarder::StoreOp => "use VK_ATTACHMENT_STORE_OP_STORE, or VK_ATTACHMENT_STORE_OP_NONE if the pass does not write it".into(),
    }
}

impl Rule for Discard {
    fn cause(&self) -> Cause {
        let severity = error_if(self.loss.data.is_sure && self.reader.is_certain());
        Cause { rule: NAME, severity, detail: self.loss.by as u64 }
    }

    fn tell(&self, fault: &Fault) -> Story {
        let Self { loss, read, reader } = self;
        Story {
            message: format!(
                "{} discards what {} wrote to {}, and {} then {} it",
                means(loss),
                call(&loss.data.write),
                words::subject(fault),
                call(read),
                words::reads(*reader),
            ),
            fix: remedy(loss),
            related: vec![("write", loss.data.write), ("read", *read)],
        }
    }
}
