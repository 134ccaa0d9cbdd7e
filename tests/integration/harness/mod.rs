//! Runs programs bare, under vkwitness and under GFXReconstruct, and reads what they leave.

mod folder;
mod gfxreconstruct;
mod machine;
#[path = "../../support/peer.rs"]
#[allow(dead_code, reason = "shared with other test programs")]
mod peer;
mod program;
mod witness;

pub use folder::{Folder, Outcome, eventually};
pub use gfxreconstruct::{GfxReconstruct, Pixels};
pub use machine::{installed, optional_prefix};
pub use program::{Program, example, scenario, vkwitness};
pub use witness::{CAPTURE, Witnessed, lines_under};

/// A test cannot run here, and has said why.
pub struct Skip;

impl Skip {
    /// Something that `scripts/test` installs is missing, which in CI is a failure.
    pub fn lacks(what: &str) -> Self {
        peer::missing(what);
        Self
    }

    /// It needs more than Debian offers.
    pub fn optional(reason: &str) -> Self {
        peer::skip(reason);
        Self
    }
}

pub type Checked<T = ()> = Result<T, Skip>;

/// Runs the body of a test that needs a driver.
pub fn attempt(body: impl FnOnce() -> Checked) {
    let (Ok(()) | Err(Skip)) = machine::ready().and_then(|()| body());
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
