//! The arguments of each tool. Their comments become the descriptions that the agent reads.

use crate::finding::Severity;
use crate::query::{EventKind, Slice};
use anyhow::{anyhow, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;

/// Agents write `5` as readily as `"5"`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a whole number")]
#[schemars(inline)]
pub enum Word {
    Text(String),
    Number(u64),
}

impl From<Word> for String {
    fn from(word: Word) -> Self {
        match word {
            Word::Text(text) => text,
            Word::Number(number) => number.to_string(),
        }
    }
}

pub fn slice(frames: Option<Word>, submits: Option<Word>) -> anyhow::Result<Slice> {
    let ranges =
        |name, word| String::from(word).parse().map_err(|cause| anyhow!("{name}: {cause}"));
    Ok(match (frames, submits) {
        (None, None) => Slice::All,
        (Some(frames), None) => Slice::Frames(ranges("frame_range", frames)?),
        (None, Some(submits)) => Slice::Submits(ranges("submit_range", submits)?),
        _ => bail!("give frame_range or submit_range, not both"),
    })
}

/// Declares a request with `file_path`, and with the arguments of ranges and of paging if it has them.
/// Flattening would let misspelt arguments pass unnoticed.
macro_rules! request {
    ($name:ident [ranged $($more:ident)*] { $($fields:tt)* }) => {
        request!($name [$($more)*] {
            /// Frames, counted from 1, such as "100-110,200".
            pub frame_range: Option<Word>,
            /// In place of frames, for programs that never present: queue submissions, counted from 0.
            pub submit_range: Option<Word>,
            $($fields)*
        });
    };
    ($name:ident [paged] { $($fields:tt)* }) => {
        request!($name [] {
            $($fields)*
            /// The most items to return. A page also ends near 16 KB.
            pub limit: Option<usize>,
            /// The next_cursor of the page before, asked for with the same other arguments.
            pub cursor: Option<Word>,
        });
    };
    ($name:ident [] { $($fields:tt)* }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// Path of the .gfxr capture or .vkdump crash dump; best absolute.
            pub file_path: PathBuf,
            $($fields)*
        }
    };
}

pub(super) use request;

request!(Trace [] {});

request!(Frames [ranged paged] {});

request!(Findings [ranged paged] {
    /// Only this rule, such as "undefined-discard".
    pub rule: Option<String>,
    /// Only findings about this object: an id or a debug name.
    pub object: Option<Word>,
    /// The least severity: "note", "warning" or "error".
    #[schemars(with = "Option<String>")]
    pub min_severity: Option<Severity>,
});

request!(History [ranged paged] {
    /// An id or a debug name. A name stands for every object that had it.
    pub object: Word,
    /// Only these kinds of event.
    #[serde(default)]
    pub kinds: Vec<EventKind>,
});

request!(Calls [ranged paged] {
    /// Only these commands, with * and ? as wildcards, such as ["vkCmdDraw*"].
    #[serde(default)]
    pub names: Vec<String>,
    /// Only calls with this object among their arguments: an id or a debug name.
    pub object: Option<Word>,
    /// Only calls inside this debug label, with wildcards.
    pub label: Option<String>,
    /// Start at this index.
    pub from_index: Option<u64>,
});

request!(Arguments [paged] {
    /// The call's index.
    pub index: u64,
    /// A JSON pointer into its args, such as "/pDescriptorWrites/0/pImageInfo".
    #[serde(default)]
    pub pointer: String,
});

request!(Objects [paged] {
    /// Only this type, such as "VkImage".
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Only this debug name, with * and ? as wildcards. "*" lists all that have one.
    pub name: Option<String>,
});

request!(Target [paged] {
    /// The other GPU: Vulkan Profiles JSON, from `vulkaninfo --json` or vulkan.gpuinfo.org, or a
    /// capture made on it.
    pub target_path: PathBuf,
    /// Which of the file's profiles, if it has several.
    pub profile: Option<String>,
});

request!(Diff [paged] {
    /// Path of capture B; file_path is A.
    pub other_file_path: PathBuf,
    /// Page through one list of the overview, such as "capabilities".
    pub section: Option<String>,
});

#[derive(Deserialize, JsonSchema)]
pub struct Audit {
    /// Path of the .gfxr capture.
    pub file_path: String,
    /// What goes wrong, such as "shadows flicker".
    pub symptom: Option<String>,
}
