//! What a block's body holds.

use super::{BlockType, Cause, Codec, Payload};

#[derive(Clone, Copy, Debug)]
pub enum Block<'a> {
    Call {
        wire_id: u32,
        thread: u64,
        payload: Payload<'a>,
    },
    Meta(Meta<'a>),
    /// `kind` is 1 for text, 2 for JSON and 3 for XML.
    Annotation {
        kind: u32,
        label: &'a [u8],
        data: &'a [u8],
    },
    Frame(Marker),
    /// Brackets the snapshot at the start of a trimmed capture.
    State(Marker),
    Unknown {
        block_type: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Marker {
    pub is_end: bool,
    pub frame: u64,
}

/// The type of a metadata block, with its API family in the high half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetaKind(pub u32);

impl MetaKind {
    pub const FILL_MEMORY: Self = Self(0x1_0002);
    pub const SWAPCHAIN_STATE: Self = Self(0x1_0004);
    pub const BEGIN_INIT: Self = Self(0x1_0005);
    pub const END_INIT: Self = Self(0x1_0006);
    pub const INIT_BUFFER: Self = Self(0x1_0007);
    pub const INIT_IMAGE: Self = Self(0x1_0008);
    pub const DESTROY_HARDWARE_BUFFER: Self = Self(0x1_000a);
    pub const DEVICE_PROPERTIES: Self = Self(0x1_000b);
    pub const MEMORY_PROPERTIES: Self = Self(0x1_000c);
    pub const RESIZE_WINDOW_2: Self = Self(0x1_000d);
    pub const GROUP_HANDLES: Self = Self(0x1_000f);
    pub const DESCRIPTOR_DATA: Self = Self(0x1_0025);
    pub const BUILD_STRUCTURES: Self = Self(0x1_001c);
    pub const OPAQUE_ADDRESS: Self = Self(0x1_000e);
    pub const EXECUTABLE: Self = Self(0x1_0012);
    pub const ENVIRONMENT: Self = Self(0x1_0020);
    pub const CREATE_HARDWARE_BUFFER: Self = Self(0x1_0023);
}

#[derive(Clone, Copy, Debug)]
pub struct Meta<'a> {
    pub kind: MetaKind,
    /// Everything after the kind. Most start with the thread.
    pub body: &'a [u8],
    /// How its trailing data is stored; the fields before that are never compressed.
    pub codec: Codec,
}

/// Bytes that the host wrote to mapped memory.
#[derive(Clone, Copy, Debug)]
pub struct FillMemory<'a> {
    pub thread: u64,
    pub memory: u64,
    /// From the mapped pointer, not from the start of the allocation.
    pub offset: u64,
    pub data: Payload<'a>,
}

pub(super) fn take_u32(bytes: &mut &[u8]) -> Result<u32, Cause> {
    take(bytes).map(u32::from_le_bytes)
}

pub(super) fn take_u64(bytes: &mut &[u8]) -> Result<u64, Cause> {
    take(bytes).map(u64::from_le_bytes)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Cause> {
    let (head, rest) = bytes.split_first_chunk().ok_or(Cause::ShortBlock)?;
    *bytes = rest;
    Ok(*head)
}

impl<'a> Block<'a> {
    #[inline]
    pub(super) fn parse(block_type: u32, mut body: &'a [u8], codec: Codec) -> Result<Self, Cause> {
        let is_compressed = block_type & BlockType::COMPRESSED != 0;
        let codec = if is_compressed { codec } else { Codec::None };
        let body = &mut body;
        let marker = |body: &mut &[u8]| -> Result<Marker, Cause> {
            Ok(Marker { is_end: take_u32(body)? == 2, frame: take_u64(body)? })
        };
        Ok(match block_type & !BlockType::COMPRESSED {
            BlockType::CALL => {
                let (wire_id, thread) = (take_u32(body)?, take_u64(body)?);
                let size = if is_compressed { take_u64(body)? } else { body.len() as u64 };
                Block::Call { wire_id, thread, payload: Payload { stored: body, size, codec } }
            }
            BlockType::META => Block::Meta(Meta { kind: MetaKind(take_u32(body)?), body, codec }),
            BlockType::ANNOTATION => {
                let (kind, label_size, _) = (take_u32(body)?, take_u32(body)?, take_u64(body)?);
                let label = body.split_off(..label_size as usize).ok_or(Cause::ShortBlock)?;
                Block::Annotation { kind, label, data: body }
            }
            BlockType::FRAME_MARKER => Block::Frame(marker(body)?),
            BlockType::STATE_MARKER => Block::State(marker(body)?),
            _ => Block::Unknown { block_type },
        })
    }
}

impl<'a> Meta<'a> {
    /// Reads a block of the kind [`MetaKind::FILL_MEMORY`].
    pub fn fill_memory(mut self) -> Result<FillMemory<'a>, Cause> {
        let body = &mut self.body;
        let [thread, memory, offset, size] =
            [take_u64(body)?, take_u64(body)?, take_u64(body)?, take_u64(body)?];
        Ok(FillMemory {
            thread,
            memory,
            offset,
            data: Payload { stored: body, size, codec: self.codec },
        })
    }
}
