//! Would a capture run on another GPU? What it [`Need`]s is compared with [`Capabilities`].

mod capabilities;
mod check;
mod needs;
mod profile;

pub use capabilities::Capabilities;
pub(super) use capabilities::{FORMAT_USES, enabled_features};
pub use check::TargetReport;
pub(super) use needs::{Need, Needs};
