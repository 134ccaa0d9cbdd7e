//! What only the live side knows, carried as JSON annotations that other tools skip.

use super::write;
use crate::finding::{Finding, Frame, Position};
use serde::{Deserialize, Serialize};

pub const LABEL: &str = "vkwitness";
/// The version of the annotations, stated once in [`Annotation::Capture`].
pub const VERSION: u32 = 1;

/// Names a call stack within one capture; 0 means that there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Annotation {
    /// The first block.
    Capture { version: u32, writer: String, program: String },
    /// Defines a stack, innermost frame first, before any call that has it.
    Stack {
        id: StackId,
        #[serde(with = "by_module")]
        frames: Vec<Frame>,
    },
    /// The stack of each of the call blocks that come next.
    Calls(Vec<StackId>),
    /// The thread's next call is the layer's own, added so that replay is right.
    Added { thread: u32 },
    /// A call that never returned, with the start of its payload in hexadecimal, outputs unfilled.
    Unfinished { thread: u32, call: String, inputs: String },
    /// The host changed these bytes of an allocation while work that reads them was pending.
    HostWrite { memory: u64, offset: u64, size: u64 },
    /// The host changed these bytes of non-coherent memory and had not flushed them by the next call.
    Unflushed { memory: u64, offset: u64, size: u64 },
    /// Ends a snapshot: how many submits came before it, and what had been found by then.
    Trimmed { submit: u64, findings: Vec<Finding> },
    /// A thread's next call is at this position; its earlier ones are not in this file.
    Resumed(Position),
    /// A finding as it was when it first appeared, for tools that do not audit.
    Finding(Box<Finding>),
    /// Something that the application did and the capture lacks.
    Unrecorded { what: String },
}

impl Annotation {
    /// `None` for other tools' annotations, and for ours of a later release.
    pub fn parse(label: &[u8], data: &[u8]) -> Option<Self> {
        (label == LABEL.as_bytes()).then(|| serde_json::from_slice(data).ok()).flatten()
    }

    /// Appends it as a block.
    pub fn write(&self, out: &mut Vec<u8>) {
        let json = serde_json::to_vec(self).expect("annotations have no maps");
        write::annotation(out, LABEL, &json);
    }
}

/// Frames as `[module, build id, [offset, ...]]`, once for each run of frames in one module.
mod by_module {
    use super::*;
    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(frames: &[Frame], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(frames.chunk_by(|a, b| a.module == b.module).map(|run| {
            (&run[0].module, &run[0].build_id, Vec::from_iter(run.iter().map(|frame| frame.offset)))
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Frame>, D::Error> {
        /// Far above what the layer records; each frame repeats its module's path in memory.
        const LIMIT: usize = 256;
        let runs = Vec::<(String, Option<String>, Vec<u64>)>::deserialize(deserializer)?;
        let frames = runs.iter().flat_map(|(module, build_id, offsets)| {
            offsets.iter().map(|&offset| Frame {
                module: module.clone(),
                build_id: build_id.clone(),
                offset,
                ..Frame::default()
            })
        });
        Ok(frames.take(LIMIT).collect())
    }
}
