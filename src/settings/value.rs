//! The types that a setting can have.

use crate::finding::suppress::Suppressions;
use crate::format::Codec;
use crate::log::Level;
use crate::number_list::Ranges;
use crate::platform::Key;
use std::path::PathBuf;

/// How vkconfig and the manual present a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Integer,
    Number,
    Text,
    OutputFile,
    /// Texts, separated by commas.
    List,
    /// The name and description of each choice.
    Choice(&'static [(&'static str, &'static str)]),
}

pub trait Value: Sized {
    const KIND: Kind;

    /// The error completes "bad value for KEY: ".
    fn parse(text: &str) -> Result<Self, String>;
}

/// `None` for an empty text.
impl<T: Value> Value for Option<T> {
    /// vkconfig lets only text and paths be empty.
    const KIND: Kind = if matches!(T::KIND, Kind::OutputFile) { T::KIND } else { Kind::Text };

    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }
}

impl<T: Value> Value for Vec<T> {
    const KIND: Kind = Kind::List;

    fn parse(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::parse).collect()
    }
}

impl Value for bool {
    const KIND: Kind = Kind::Boolean;

    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "1" | "on" => Ok(true),
            "false" | "0" | "off" => Ok(false),
            _ => Err("it must be true or false".into()),
        }
    }
}

/// Implements [`Value`] through `FromStr`.
macro_rules! from_str {
    ($($type:ty: $kind:ident, $expected:literal;)+) => {$(
        impl Value for $type {
            const KIND: Kind = Kind::$kind;

            fn parse(text: &str) -> Result<Self, String> {
                text.parse().map_err(|_| concat!("it must be ", $expected).into())
            }
        }
    )+};
}

from_str! {
    String: Text, "text";
    PathBuf: OutputFile, "a path";
    u32: Integer, "a whole number, 0 or more";
    f64: Number, "a number";
}

impl Value for Ranges {
    const KIND: Kind = Kind::Text;

    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

impl Value for Suppressions {
    const KIND: Kind = Kind::Text;

    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

impl Value for Key {
    const KIND: Kind = Kind::Text;

    fn parse(text: &str) -> Result<Self, String> {
        let name = text.to_ascii_lowercase();
        match (name.as_str(), name.strip_prefix('f').and_then(|number| number.parse().ok())) {
            (_, Some(number @ 1..=12)) => Ok(Self::Function(number)),
            ("tab", _) => Ok(Self::Tab),
            ("control", _) => Ok(Self::Control),
            _ => Err("it must be one of F1 to F12, TAB and CONTROL".into()),
        }
    }
}

/// Implements [`Value`] for an enum, from the name and description of each variant.
macro_rules! choices {
    ($($type:ty { $($variant:ident $name:literal $description:literal,)+ })+) => {$(
        impl Value for $type {
            const KIND: Kind = Kind::Choice(&[$(($name, $description)),+]);

            fn parse(text: &str) -> Result<Self, String> {
                match text.to_ascii_lowercase().as_str() {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(format!("it must be one of {}", [$($name),+].join(", "))),
                }
            }
        }
    )+};
}

/// How host writes to mapped memory are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryTracking {
    Auto,
    Compare,
    Direct,
}

/// What a triggered capture starts and ends at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Auto,
    Frames,
    Submits,
}

/// The least severe finding that starts a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFinding {
    Off,
    Error,
    Warning,
}

/// How much is done to explain a dead GPU.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum CrashTier {
    Off,
    Free,
    Medium,
    High,
}

choices! {
    Boundary {
        Auto "auto" "Frames if the program has a swapchain, else submits",
        Frames "frames" "Frames",
        Submits "queue_submits" "Submits",
    }
    OnFinding {
        Off "off" "No finding starts a capture",
        Error "error" "The first error",
        Warning "warning" "The first error or warning",
    }
    CrashTier {
        Off "off" "No dumps",
        Free "free" "The submits in flight and the driver's fault report; adds no command",
        Medium "medium" "Also marks at labels and passes, address reports and a watchdog",
        High "high" "Also marks at each action, descriptors and the driver's machine code",
    }
    MemoryTracking {
        Auto "auto" "Shadow pages, with the system's dirty tracking where it has that",
        Compare "compare" "Shadow pages, compared with a copy",
        Direct "direct" "The driver's own pointer, compared with a copy",
    }
    Codec {
        Zstd "zstd" "Small files at little cost",
        Lz4 "lz4" "Fastest, with larger files",
        Zlib "zlib" "Slow; for readers that have nothing else",
        None "none" "No compression",
    }
    Level {
        Debug "debug" "Everything",
        Info "info" "Where files go, findings and the summary",
        Warning "warning" "Warnings and errors",
        Error "error" "Errors only",
        Fatal "fatal" "Silence",
    }
}
