//! What the auditor reports: one JSON object a line in a findings file.

pub mod excerpt;
pub mod input;
pub mod rule;
pub mod suppress;
pub mod text;

use serde::{Deserialize, Serialize};

/// The version of the findings format, stored in every finding.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

/// Where a call stands in the stream, in terms that are known while the program runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Position {
    /// The capture's thread number, from 1.
    pub thread: u32,
    /// How many calls that thread had recorded before this one.
    pub ordinal: u64,
}

/// One frame of a call stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    /// Path of the executable or library.
    pub module: String,
    pub build_id: Option<String>,
    /// The return address, as a virtual address of the module's ELF file.
    pub offset: u64,
}

/// Where in the program a call was made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    #[serde(flatten)]
    pub frame: Frame,
    /// Innermost first.
    #[serde(default)]
    pub callers: Vec<Frame>,
}

/// A call that a finding names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallRef {
    /// Counted from 1.
    pub frame: u64,
    /// The block's position as `gfxrecon-convert` prints it; `None` without a capture.
    pub index: Option<u64>,
    pub call: String,
    #[serde(flatten)]
    pub position: Position,
    pub source: Option<Source>,
}

/// Another call of a finding's story.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Related {
    /// Its part in the story, such as `write`, `destroy` or `read`.
    pub role: String,
    #[serde(flatten)]
    pub at: CallRef,
}

/// Mip levels and array layers of some aspects of an image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subresource {
    pub aspects: Vec<String>,
    pub base_mip: u32,
    pub mip_count: u32,
    pub base_layer: u32,
    pub layer_count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByteRange {
    pub offset: u64,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectRef {
    pub id: u64,
    /// The handle type, such as `VkImage`.
    #[serde(rename = "type")]
    pub kind: String,
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subresource: Option<Subresource>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<ByteRange>,
}

/// One cause, however often it repeats.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub version: u32,
    pub rule: String,
    pub severity: Severity,
    pub message: String,
    pub fix: String,
    /// The first occurrence, at the call to change.
    #[serde(flatten)]
    pub at: CallRef,
    /// How many queue submissions preceded the first occurrence.
    pub submit: u64,
    /// The subject comes first.
    pub objects: Vec<ObjectRef>,
    /// Enclosing debug labels, outermost first.
    pub labels: Vec<String>,
    pub related: Vec<Related>,
    pub count: u64,
    /// Stable across runs.
    pub fingerprint: String,
}

impl Finding {
    /// The finding's own call, then the related ones.
    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut CallRef> {
        std::iter::once(&mut self.at).chain(self.related.iter_mut().map(|related| &mut related.at))
    }
}

/// How much was audited, and what could not be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub frames: u64,
    pub submits: u64,
    /// Counts by reason, such as "draws that index a descriptor array".
    pub unchecked: std::collections::BTreeMap<String, u64>,
}
