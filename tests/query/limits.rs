//! What is past a stated limit is refused, within a cap on memory and processor time.

use crate::desk::{Desk, VKWITNESS, assert_has};
use crate::script::{Program, Script, at};
use ash::vk::{self, Handle};
use vkwitness::codec::{Attribute, MAX_DEPTH};
use vkwitness::format::{Codec, Deflater, MAX_BLOCK_SIZE, write};
use vkwitness::query::MAX_OBJECTS;
use vkwitness::schema;

#[track_caller]
fn assert_refused(desk: &Desk, readers: &[&str], cause: &str) {
    for reader in readers {
        let script = format!("ulimit -v 1000000; ulimit -t 30; exec \"$0\" {reader} input");
        let ran = desk.command("sh").args(["-c", &script, VKWITNESS]).output().unwrap();
        assert_eq!(ran.status.code(), Some(2), "{reader}: {ran:?}");
        assert_has(&String::from_utf8_lossy(&ran.stderr), &["input: ", cause]);
    }
}

/// Every reader refuses a block at the end of a sound capture, and names its offset.
#[track_caller]
fn assert_block_refused(block: &[u8], cause: &str) {
    let (desk, mut file, mut header) = (Desk::empty(), Program::default().script().bytes, vec![]);
    write::file_header(&mut header, Codec::Zstd);
    file[..header.len()].copy_from_slice(&header);
    desk.write("input", [&file, block].concat());
    let cause = format!("at byte {}: {cause}", file.len());
    assert_refused(&desk, &["audit", "info", "convert", "calls", "report"], &cause);
}

fn compressed(block: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    write::compressed(&mut packed, block, &mut Deflater::new(Codec::Zstd));
    packed
}

fn fence_creation(payload: &[u8]) -> Vec<u8> {
    let wire_id = schema::command_by_name("vkCreateFence").unwrap().wire_id;
    [&write::call_header(wire_id, 1, payload.len()), payload].concat()
}

#[test]
fn a_block_that_is_too_large() {
    let mut block = fence_creation(&[0; 100]);
    block[..8].copy_from_slice(&(MAX_BLOCK_SIZE + 1).to_le_bytes());
    assert_block_refused(&block, "a block of 4294967297 bytes is over the limit of 4 GiB");
}

#[test]
fn a_block_that_decompresses_to_too_much() {
    let mut block = compressed(&fence_creation(&[0; 100]));
    for (size, cause) in
        [(MAX_BLOCK_SIZE + 1, "a block of 4294967297 bytes"), (MAX_BLOCK_SIZE, "Cannot allocate")]
    {
        block[write::CALL_HEADER_SIZE..][..8].copy_from_slice(&size.to_le_bytes());
        assert_block_refused(&block, cause);
    }
}

#[test]
fn a_chain_that_is_too_deep() {
    let pointer = Attribute::SINGLE | Attribute::STRUCT | Attribute::HAS_DATA;
    let link = [pointer, schema::vk::STRUCTURE_TYPE_FENCE_CREATE_INFO].map(u32::to_le_bytes);
    let payload = [&[0; 8][..], &link.concat().repeat(usize::from(MAX_DEPTH) * 100)].concat();
    assert_block_refused(&fence_creation(&payload), "vkCreateFence: structs nest more than 1024");
}

#[test]
fn too_many_objects() {
    let (mut script, ids) = (Script::new(0, &Default::default()), vec![7u64; MAX_OBJECTS + 1]);
    let info = vk::CommandBufferAllocateInfo::default()
        .command_pool(Handle::from_raw(6))
        .command_buffer_count(ids.len() as u32);
    script.bytes.clear();
    script.call("vkAllocateCommandBuffers", &[script.device, at(&info), at(&ids[0])]);
    assert_block_refused(&compressed(&script.bytes), "more than 4194304 objects exist at once");
}
