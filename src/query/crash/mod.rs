//! Explains a crash dump.
//!
//! ```no_run
//! use vkwitness::query::crash::{Crash, Search};
//!
//! let crash = Crash::open("game.vkdump", Search::default())?;
//! let summary = crash.summary();
//! println!("{}: {}", summary.signature, summary.cause.message);
//! # Ok::<(), vkwitness::crash::dump::Error>(())
//! ```
//!
//! A dump holds calls and numbers, and no conclusions. They are drawn here, each from those above it:
//!
//! | Module | Works out |
//! |---|---|
//! | `lives` | each object's name, story and addresses |
//! | `work` | the submitted commands in one row for each queue, and how far the GPU came |
//! | `bound`, `listing` | what an action had bound, and what its shaders say |
//! | `events`, `memory`, `shaders`, `details` | the views |
//! | `diagnosis` | the likely cause |
//! | `text` | the views as lines |
//!
//! Names, labels, shader text and blobs come from the program that crashed. They are data.

mod bound;
mod details;
mod diagnosis;
mod events;
mod listing;
mod lives;
mod memory;
mod shaders;
mod text;
mod work;

pub use details::{BlobInfo, Details};
pub use diagnosis::{Cause, CauseKind, Confidence, Summary};
pub use events::{Action, Event, EventKind, Extent, Wait};
pub use listing::{Candidate, SourceLine};
pub use memory::{Faults, ObjectStory, Owner, PageFault, StoryStep};
pub use shaders::{Descriptor, Invocation, Listing, Pointer, Shader, ShadersInFlight};
pub use text::{Section, View};
pub use work::Status;

use super::Symbolizer;
use crate::crash::{Dump, dump};
use crate::finding::excerpt::SourceFolders;
use crate::finding::{Finding, Source};
use lives::{Lives, Moment};
use serde::Serialize;
use std::cell::RefCell;
use std::path::{Path, PathBuf};
use work::Work;

/// Where to look for what a dump only names.
#[derive(Default)]
pub struct Search {
    pub symbolizer: Symbolizer,
    /// The source files that may be quoted.
    pub sources: SourceFolders,
    /// Folders of `.spv` files with debug information, for shaders that were stripped of it.
    pub shader_folders: Vec<PathBuf>,
}

/// A dump that is ready for questions.
pub struct Crash {
    path: PathBuf,
    dump: Dump,
    lives: Lives,
    work: Work,
    symbolizer: RefCell<Symbolizer>,
    sources: SourceFolders,
    shader_folders: Vec<PathBuf>,
    shaders: bound::ShaderCache,
}

/// Where a call was made.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Site {
    pub call: &'static str,
    pub frame: u32,
    pub source: Option<Source>,
}

/// A number that JSON carries as a hexadecimal string, since JavaScript rounds past 2^53.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hex(pub u64);

impl std::fmt::Display for Hex {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl Serialize for Hex {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The same on every machine and in every release.
fn stable_hash(bytes: &[u8]) -> String {
    format!("{:016x}", twox_hash::XxHash64::oneshot(0, bytes))
}

impl Crash {
    pub fn open(path: impl AsRef<Path>, search: Search) -> Result<Self, dump::Error> {
        let mut dump = Dump::read(path.as_ref())?;
        let Search { mut symbolizer, sources, shader_folders } = search;
        symbolizer.resolve(&mut dump.findings);
        let lives = Lives::new(&dump);
        let work = Work::new(&dump, &lives);
        let (path, symbolizer, shaders) =
            (path.as_ref().into(), symbolizer.into(), Default::default());
        Ok(Self { path, dump, lives, work, symbolizer, sources, shader_folders, shaders })
    }

    /// The file's contents, for whatever no view shows: blobs' bytes and the vendor's binary.
    pub fn dump(&self) -> &Dump {
        &self.dump
    }

    /// What the audit had found by the time of the crash.
    pub fn findings(&self) -> &[Finding] {
        &self.dump.findings
    }

    /// The frame in which the dump was written.
    fn frame(&self) -> u32 {
        self.dump.logs.iter().map(|log| log.frame).max().unwrap_or(1)
    }

    fn site(&self, moment: Moment) -> Site {
        let frames = self.dump.stacks.get(&moment.stack.0).and_then(|frames| frames.split_first());
        let source = frames.map(|(frame, callers)| {
            let mut source = Source { frame: frame.clone(), callers: callers.to_vec() };
            self.symbolizer.borrow_mut().resolve_source(&mut source);
            source
        });
        Site { call: moment.command.name, frame: moment.frame, source }
    }
}
