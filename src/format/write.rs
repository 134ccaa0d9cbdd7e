//! Appends headers and blocks to a buffer.

use super::block::{take_u32, take_u64};
use super::{BLOCK_HEADER_SIZE, BlockType, CODEC_OPTION, Codec, Deflater, MAGIC, Marker, MetaKind};

/// What precedes a call's payload: block header, call id and thread.
pub const CALL_HEADER_SIZE: usize = BLOCK_HEADER_SIZE + 12;
/// What precedes a fill's data: block header, kind, thread, memory, offset and size.
pub const FILL_HEADER_SIZE: usize = BLOCK_HEADER_SIZE + 36;

/// Version 0.0, in which frame markers are optional: old readers warn at each.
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
    meta_before(out, kind, thread, fields, 0);
}

/// The start of a metadata block that ends with `size` more bytes.
pub fn meta_before(out: &mut Vec<u8>, kind: MetaKind, thread: u64, fields: &[u8], size: usize) {
    out.extend_from_slice(&header::<24>(BlockType::META, kind.0, &[thread], fields.len() + size));
    out.extend_from_slice(fields);
}

/// One end of a snapshot.
pub fn state_marker(out: &mut Vec<u8>, Marker { is_end, frame }: Marker) {
    let kind = 1 + u32::from(is_end);
    out.extend_from_slice(&header::<24>(BlockType::STATE_MARKER, kind, &[frame], 0));
}

/// Follows the last call of a frame.
pub fn frame_marker(out: &mut Vec<u8>, frame: u64) {
    const END: u32 = 2;
    out.extend_from_slice(&header::<24>(BlockType::FRAME_MARKER, END, &[frame], 0));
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

/// The wire id, thread and payload of a plain call block, which may be cut short.
pub fn split_call(block: &[u8]) -> Option<(u32, u64, &[u8])> {
    let mut body = block.get(BLOCK_HEADER_SIZE..)?;
    Some((take_u32(&mut body).ok()?, take_u64(&mut body).ok()?, body))
}

/// Appends a plain block, compressed if it is a call or bulk data and that makes it smaller.
pub fn compressed(out: &mut Vec<u8>, block: &[u8], deflater: &mut Deflater) {
    let word = |at: usize| take_u32(&mut block.get(at..)?).ok();
    // A call gains a field for its plain size; the others state it already.
    let (block_type, header_size, gained) = match (word(8), word(12).map(MetaKind)) {
        (Some(BlockType::CALL), _) => (BlockType::CALL, CALL_HEADER_SIZE, 8),
        (Some(BlockType::META), Some(MetaKind::FILL_MEMORY | MetaKind::INIT_BUFFER)) => {
            (BlockType::META, FILL_HEADER_SIZE, 0)
        }
        (Some(BlockType::META), Some(MetaKind::INIT_IMAGE)) => {
            // An aspect, a layout and a count follow the same fields, then each level's size.
            let levels = word(FILL_HEADER_SIZE + 8).unwrap_or_default() as usize;
            (BlockType::META, FILL_HEADER_SIZE + 12 + 8 * levels, 0)
        }
        _ => return out.extend_from_slice(block),
    };
    let (header, plain) = block.split_at(header_size.min(block.len()));
    match deflater.compress(plain).filter(|packed| packed.len() + gained < plain.len()) {
        None => out.extend_from_slice(block),
        Some(packed) => {
            let fields = &header[BLOCK_HEADER_SIZE..];
            out.extend_from_slice(&((fields.len() + gained + packed.len()) as u64).to_le_bytes());
            out.extend_from_slice(&(block_type | BlockType::COMPRESSED).to_le_bytes());
            out.extend_from_slice(fields);
            out.extend_from_slice(&(plain.len() as u64).to_le_bytes()[..gained]);
            out.extend_from_slice(packed);
        }
    }
}
