//! Answers questions about a capture. The command line, the MCP server and the report are built on
//! this.
//!
//! Open a [`Capture`], and ask:
//!
//! | Question | Method |
//! |---|---|
//! | What is this file? | [`Capture::info`] |
//! | What is wrong in it? | [`Capture::findings`] |
//! | Which calls…? | [`Capture::calls`], [`Capture::convert`] |
//! | Which objects…? | [`Capture::objects`], [`Capture::find`] |
//! | What happened to one? | [`Capture::history`] |
//! | Would it run on another GPU? | [`Capture::check_target`] |
//! | How does it differ from another? | [`Capture::diff`] |
//!
//! ```no_run
//! use vkwitness::query::{Capture, FindingFilter, Symbolizer};
//!
//! let capture = Capture::open("game.gfxr")?;
//! let filter = FindingFilter { object: Some("GBuffer_Diffuse".into()), ..Default::default() };
//! for finding in capture.findings(&filter, Symbolizer::default())?.findings {
//!     println!("frame {}: {}", finding.at.frame, finding.message);
//! }
//! for flaw in capture.flaws() {
//!     eprintln!("{flaw}");
//! }
//! # Ok::<(), vkwitness::query::Error>(())
//! ```
//!
//! The first question of a kind reads the whole file and leaves an index in the user's cache; see
//! [`Options`]. A damaged file answers for all that precedes the damage, and [`Capture::flaws`] says
//! so. Names and labels come from the captured program: escape them before they reach a terminal.

mod analysis;
mod audit;
mod calls;
mod capture;
mod convert;
pub mod crash;
mod diff;
mod error;
mod flaw;
mod history;
mod index;
mod info;
pub(crate) mod json;
mod objects;
mod pdb;
mod recordings;
mod registry;
mod sarif;
mod slice;
mod stream;
mod symbols;
mod target;
mod unfinished;

pub use crate::number_list::Ranges;
pub use audit::{Audit, FindingFilter, audit};
pub use calls::{CallFilter, CallRecord};
pub use capture::{Capture, Options};
pub use convert::Conversion;
pub use diff::{Diff, Difference, Divergence, Side};
pub use error::{Error, Result};
pub use flaw::Flaw;
pub use history::{Contents, Described, Event, EventFilter, EventKind, Life};
pub use index::outline::Period;
pub use info::{Application, CallResult, Gpu, Info, MemoryUse};
pub use objects::{Names, Object, ObjectFilter, Site};
pub use slice::Slice;
pub use stream::{MAX_OBJECTS, OnProgress, Progress};
pub use symbols::{Symbolizer, symbolize};
pub use target::{Capabilities, TargetReport};
pub use unfinished::unfinished_call;
