//! Appends headers and blocks to a buffer.

use super::{BLOCK_HEADER_SIZE, BlockType, CODEC_OPTION, Codec, MAGIC, MetaKind};

/// What precedes a call's payload: block header, call id and thread.
pub const CALL_HEADER_SIZE: usize = BLOCK_HEADER_SIZE + 12;
/// What precedes a fill's data: block header, kind, thread, memory, offset and size.
pub const FILL_HEADER_SIZE: usize = BLOCK_HEADER_SIZE + 36;

/// Version 0.0, in which frames end at presents: old readers warn at each of 0.1's frame markers.
pub fn file_header(out: &mut Vec<u8>, codec: Codec) {
    out.extend_from_slice(&MAGIC);
    for word in [0, 0, 1, CODEC_OPTION, codec as u32] {
        out.extend_from_slice(&word.to_le_bytes());
    }
}

#[inline]
fn header<const N: usize>(block_type: u32, id: u32, words: &[u64], data_size: usize) -> [u8; N] {
    let mut bytes = [0; N];
    bytes[..8].copy_from_slice(&((N - BLOCK_HEADER_SIZE + data_size) as u64).to_le_bytes());
    bytes[8..12].copy_from_slice(&block_type.to_le_bytes());
    bytes[12..16].copy_from_slice(&id.to_le_bytes());
    for (slot, word) in bytes[16..].chunks_exact_mut(8).zip(words) {
        slot.copy_from_slice(&word.to_le_bytes());
    }
    bytes
}

#[inline]
pub fn call_header(wire_id: u32, thread: u64, payload_size: usize) -> [u8; CALL_HEADER_SIZE] {
    header(BlockType::CALL, wire_id, &[thread], payload_size)
}

pub fn fill_header(thread: u64, memory: u64, offset: u64, size: usize) -> [u8; FILL_HEADER_SIZE] {
    header(BlockType::META, MetaKind::FILL_MEMORY.0, &[thread, memory, offset, size as u64], size)
}

/// A metadata block; `fields` are those after the thread.
pub fn meta(out: &mut Vec<u8>, kind: MetaKind, thread: u64, fields: &[u8]) {
    out.extend_from_slice(&header::<24>(BlockType::META, kind.0, &[thread], fields.len()));
    out.extend_from_slice(fields);
}

/// A JSON annotation.
pub fn annotation(out: &mut Vec<u8>, label: &str, json: &[u8]) {
    const JSON: u32 = 2;
    out.extend_from_slice(&header::<16>(
        BlockType::ANNOTATION,
        JSON,
        &[],
        12 + label.len() + json.len(),
    ));
    out.extend_from_slice(&(label.len() as u32).to_le_bytes());
    out.extend_from_slice(&(json.len() as u64).to_le_bytes());
    out.extend_from_slice(label.as_bytes());
    out.extend_from_slice(json);
}

/// The part of a plain call or fill block that may be compressed.
pub fn compressible_part(block: &[u8]) -> Option<&[u8]> {
    let word = |at: usize| block.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
    match (word(8)?, MetaKind(word(12)?)) {
        (BlockType::CALL, _) => block.get(CALL_HEADER_SIZE..),
        (BlockType::META, MetaKind::FILL_MEMORY) => block.get(FILL_HEADER_SIZE..),
        _ => None,
    }
}

/// Appends `block` with its [`compressible_part`], of `plain_size` bytes, replaced by `compressed`.
pub fn compressed_block(out: &mut Vec<u8>, block: &[u8], plain_size: usize, compressed: &[u8]) {
    let fields = &block[BLOCK_HEADER_SIZE..block.len() - plain_size];
    let is_call = block[8..12] == BlockType::CALL.to_le_bytes();
    // A fill states its plain size already.
    let plain_size = &(plain_size as u64).to_le_bytes()[..if is_call { 8 } else { 0 }];
    let block_type =
        BlockType::COMPRESSED | if is_call { BlockType::CALL } else { BlockType::META };
    out.extend_from_slice(
        &((fields.len() + plain_size.len() + compressed.len()) as u64).to_le_bytes(),
    );
    for part in [&block_type.to_le_bytes(), fields, plain_size, compressed] {
        out.extend_from_slice(part);
    }
}
