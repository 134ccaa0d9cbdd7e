//! The `.gfxr` container: a header, then sized blocks. Payloads are the codec's business.

pub mod annotation;
mod block;
mod compression;
mod reader;
pub mod write;

pub use block::{Block, FillMemory, Marker, Meta, MetaKind};
pub use compression::{Codec, Deflater, Inflater, Payload};
pub use reader::{CaptureReader, Cursor, Entry, Header};

use std::path::PathBuf;

const MAGIC: [u8; 4] = *b"GFXR";
/// The key of the header option that names the codec.
const CODEC_OPTION: u32 = 1;
/// A block's size and type.
pub const BLOCK_HEADER_SIZE: usize = 12;
/// The most that one block may hold, stored or decompressed. Buffers are rounded up to a power of
/// two, and with 32-bit addresses none can have 2 GiB.
pub const MAX_BLOCK_SIZE: u64 = if usize::BITS < 64 { 1 << 30 } else { 4 << 30 };

/// The `type` of a block.
struct BlockType;

impl BlockType {
    const FRAME_MARKER: u32 = 1;
    const STATE_MARKER: u32 = 2;
    const META: u32 = 3;
    const CALL: u32 = 4;
    const ANNOTATION: u32 = 5;
    const COMPRESSED: u32 = 0x8000_0000;
}

/// Why a file could not be read, or not to its end.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}{cause}", path.display(), offset.map_or(String::new(), |at| format!("at byte {at}: ")))]
pub struct Error {
    pub path: PathBuf,
    pub offset: Option<u64>,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("not a capture: a .gfxr file starts with \"GFXR\"")]
    NotACapture,
    #[error("format version {0}.{1} is newer than 0.1, the latest that this release reads")]
    NewerVersion(u32, u32),
    #[error("unknown compression type {0}")]
    UnknownCodec(u32),
    /// Everything before the offset is sound.
    #[error("the file ends inside a block")]
    Truncated,
    #[error("a block of {0} bytes is over the limit of {limit} GiB", limit = MAX_BLOCK_SIZE >> 30)]
    TooLarge(u64),
    #[error("a block is too short for its type")]
    ShortBlock,
    #[error("a block does not decompress to its stated size")]
    Decompression,
    #[error("more than {0} objects exist at once")]
    TooManyObjects(usize),
    /// A call's parameters could not be decoded.
    #[error("{0}")]
    Payload(String),
}
