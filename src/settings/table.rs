//! Every setting, once. A row yields a field of [`Settings`], its parser, its entry in the manifest
//! and its line in the manual:
//!
//! ```text
//! /// The description, in Markdown.
//! key: Type = "default", "Label in vkconfig" [Marks];
//! ```
//!
//! The type implements [`Value`]. After a change, `VKWITNESS_TEST_UPDATE=1 cargo test --test
//! manifest` rewrites `docs/settings.md` and `layer_manifest/`.

use super::value::{Boundary, CrashTier, MemoryTracking, OnFinding, Value};
use super::{Group, Mark, Preset, Setting};
use crate::finding::suppress::Suppressions;
use crate::format::Codec;
use crate::log::Level;
use crate::number_list::Ranges;
use crate::platform::Key;
use std::path::PathBuf;

macro_rules! settings {
    ($(#[doc = $about:literal] $group:literal {$(
        $(#[doc = $line:literal])+
        $key:ident: $type:ty = $default:literal, $label:literal $([$($mark:ident),+])?;
    )+})+) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $($($(#[doc = $line])+ pub $key: $type,)+)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($($key: Value::parse($default).expect("a default is valid"),)+)+ }
            }
        }

        pub static GROUPS: &[Group] = &[$(Group {
            label: $group,
            description: $about.trim_ascii(),
            settings: &[$(Setting {
                key: stringify!($key),
                label: $label,
                description: concat!($($line),+).trim_ascii(),
                default: $default,
                kind: <$type as Value>::KIND,
                marks: &[$($(Mark::$mark),+)?],
                apply: |settings, text| Value::parse(text).map(|value| settings.$key = value),
            }),+],
        }),+];
    };
}

settings! {
    /// What is recorded, and where it goes.
    "Capture" {
        /// Write a capture. With `false`, no extension is hidden from the program.
        capture: bool = "true", "Write a capture";
        /// Where the capture goes; by default it is named after the program. Findings go beside it,
        /// as `NAME.findings.jsonl`.
        capture_file: Option<PathBuf> = "", "Capture file" [Gfxrecon];
        /// Add the date and time to `capture_file`. With `false`, a capture at exactly that path is
        /// replaced.
        capture_file_timestamp: bool = "true", "Timestamp in the name" [Gfxrecon];
        /// How blocks of 1 KiB and more are compressed.
        capture_compression_type: Codec = "zstd", "Compression" [Gfxrecon];
        /// Stay out of every process whose executable has another name.
        capture_process_name: String = "", "Only this program" [Gfxrecon];
        /// Have the driver give out device addresses, shader group handles and descriptors that replay
        /// can get again, where it is able to.
        capture_opaque_addresses: bool = "true", "Repeatable device addresses" [Advanced];
        /// How the program's writes to mapped memory are found.
        memory_tracking: MemoryTracking = "auto", "Mapped memory tracking" [Advanced];
    }

    /// Which parts of the run are captured. With none of these, all of it is.
    "Trimming" {
        /// Capture only these frames, counted from 1, such as `100-110,200`. Each range gets a file.
        capture_frames: Option<Ranges> = "", "Frames" [Gfxrecon];
        /// Capture only these submits, counted from 0, for programs that never present.
        capture_queue_submits: Option<Ranges> = "", "Submits" [Gfxrecon];
        /// The key that starts and stops a capture on Windows, X11 or XWayland: `F1` to `F12`,
        /// `TAB` or `CONTROL`.
        capture_trigger: Option<Key> = "", "Hotkey" [Gfxrecon];
        /// Creating this file, empty, starts or stops a capture. The layer removes it.
        capture_trigger_file: Option<PathBuf> = "", "Trigger file";
        /// Which finding starts a short capture.
        capture_on_finding: OnFinding = "off", "Capture on a finding";
        /// How many frames or submits a trigger or a finding captures. With 0, a trigger captures
        /// until it is pulled again, and a finding captures 3.
        capture_trigger_frames: u32 = "0", "Length of a triggered capture" [Gfxrecon];
        /// What a trigger or a finding waits for, and counts.
        capture_trigger_boundary: Boundary = "auto", "Unit of a triggered capture" [Gfxrecon, Advanced];
        /// End the program, with status 0, when a capture has ended and no range is left.
        quit_after_capture_frames: bool = "false", "Quit after the last range" [Gfxrecon];
    }

    /// Which mistakes are looked for.
    "Audit" {
        /// Check the rules and write findings.
        audit: bool = "true", "Audit";
        /// Findings to keep from stderr and from the program's messengers, separated by commas: each
        /// a `RULE`, `object:NAME`, `RULE:NAME` or fingerprint. The findings file still has them.
        suppress: Suppressions = "", "Suppress findings";
        /// Overwrite images with magenta wherever the program discards their contents, so that what
        /// flickers on a tile-based GPU shows on any.
        poison: bool = "false", "Poison discarded contents";
        /// Keep the last 256 destroyed buffers, images, views, samplers, framebuffers and pipelines
        /// from the driver, so that a stale handle cannot pass for a new object.
        hold_destroys: bool = "true", "Hold destroyed objects back" [Advanced];
    }

    /// What is written when the GPU is lost or hangs.
    "Crash dumps" {
        /// How much is done to explain a dead GPU. It works with `capture` and `audit` off too.
        crash_dump: CrashTier = "free", "Tier";
        /// Where a dump goes; by default beside the capture, or named after the program and the
        /// time. If the file exists, a number is added.
        crash_dump_file: Option<PathBuf> = "", "Dump file";
        /// The seconds without progress after which pending work is a hang; 0 for never. By default
        /// never under the `free` tier, and 30 under the others.
        hang_timeout: Option<u32> = "", "Hang timeout";
    }

    /// The layer's own messages.
    "Log" {
        /// The least important message that is shown, on stderr or in logcat.
        log_level: Level = "info", "Log level" [Gfxrecon];
    }
}

pub static PRESETS: &[Preset] = &[
    Preset {
        label: "Capture and audit",
        description: "Records every frame and checks every rule.",
        values: &[],
    },
    Preset {
        label: "Audit only",
        description: "Checks every rule and writes findings, but no capture.",
        values: &[("capture", "false")],
    },
    Preset {
        label: "A range of frames",
        description: "Audits the whole run, but captures only frames 100 to 110. Edit the range below.",
        values: &[("capture_frames", "100-110")],
    },
    Preset {
        label: "Crash dumps only",
        description: "Writes nothing until the GPU is lost or hangs.",
        values: &[("capture", "false"), ("audit", "false"), ("crash_dump", "medium")],
    },
];
