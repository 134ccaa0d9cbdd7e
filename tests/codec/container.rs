//! The file around the calls: its codecs, and what damage does.

use crate::files::{self, Call};
use crate::random::Generator;
use fastrand::Rng;
use std::fs;
use vkwitness::codec::{Attribute, Error, MAX_DEPTH, Value, walk};
use vkwitness::format::{Block, CaptureReader, Cause, Codec, Inflater, write};
use vkwitness::schema::{self, COMMANDS, vk};

fn one_of_each_command(seed: u64) -> Vec<Call> {
    let mut generator = Generator::new(seed);
    COMMANDS.iter().map(|command| files::random_call(command, &mut generator)).collect()
}

fn payloads(calls: Vec<Call>) -> Vec<(&'static str, Vec<u8>)> {
    calls.into_iter().map(|(command, payload)| (command.name, payload)).collect()
}

#[test]
fn all_four_codecs_are_read() {
    let Some(compress) = crate::peer::tool("gfxrecon-compress") else { return };
    let folder = tempfile::tempdir().unwrap();
    let (plain, packed) = (folder.path().join("plain.gfxr"), folder.path().join("packed.gfxr"));
    let mut bytes = files::capture_of(&one_of_each_command(1));
    let upload = b"mapped memory ".repeat(1000);
    bytes.extend(write::fill_header(1, 7, 0, upload.len()));
    bytes.extend(&upload);
    fs::write(&plain, &bytes).unwrap();
    let codecs =
        [("NONE", Codec::None), ("LZ4", Codec::Lz4), ("ZLIB", Codec::Zlib), ("ZSTD", Codec::Zstd)];
    for (name, codec) in codecs {
        let made = std::process::Command::new(&compress).args([&plain, &packed]).arg(name).output();
        assert!(made.unwrap().status.success());
        assert!(payloads(files::calls(&packed)) == payloads(files::calls(&plain)), "{name}");
        let mut reader = CaptureReader::open(&packed).unwrap();
        let (mut uploads, mut compressed_calls) = (Vec::new(), 0);
        while let Some(entry) = reader.next_block().unwrap() {
            match entry.block {
                Block::Call { payload, .. } if payload.codec == codec => compressed_calls += 1,
                Block::Meta(meta) => {
                    let data = meta.fill_memory().unwrap().data;
                    uploads.push((data.codec, Inflater::default().bytes(data).unwrap().to_vec()));
                }
                _ => {}
            }
        }
        assert!(compressed_calls > 0 && uploads == [(codec, upload.clone())], "{name}");
    }
}

#[test]
fn a_cut_file_gives_every_block_before_the_cut() {
    let calls = &one_of_each_command(2)[..4];
    let file = tempfile::NamedTempFile::new().unwrap();
    let (whole, three) = (files::capture_of(calls), files::capture_of(&calls[..3]));
    for size in three.len() + 1..whole.len() {
        fs::write(&file, &whole[..size]).unwrap();
        let mut reader = CaptureReader::open(file.path()).unwrap();
        for index in 0..3 {
            assert_eq!(reader.next_block().unwrap().unwrap().index, index);
        }
        let error = reader.next_block().unwrap_err();
        assert!(matches!(error.cause, Cause::Truncated));
        assert_eq!(error.offset, Some(three.len() as u64));
    }
}

#[test]
fn an_endless_chain_is_refused() {
    let link = [
        (Attribute::SINGLE | Attribute::STRUCT | Attribute::HAS_DATA).to_le_bytes(),
        vk::STRUCTURE_TYPE_FENCE_CREATE_INFO.to_le_bytes(),
    ];
    let payload = [&[0; 8][..], &link.concat().repeat(usize::from(MAX_DEPTH) * 100)].concat();
    let command = schema::command_by_name("vkCreateFence").unwrap();
    assert_eq!(walk::handles(command, &payload, |_, _| {}), Err(Error::TooDeep));
}

pub fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(0..bytes.len());
    match rng.u8(0..4) {
        0 => bytes[at] ^= 1 << rng.u8(0..8),
        1 => bytes[at] = rng.u8(..),
        2 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
        _ => drop(bytes.remove(at)),
    }
}

#[test]
fn mutated_payloads_get_one_verdict_from_every_visitor() {
    let mut rng = Rng::with_seed(3);
    let mut refused = 0;
    for (command, payload) in one_of_each_command(3) {
        for _ in 0..40 {
            let mut mutated = payload.clone();
            mutate(&mut mutated, &mut rng);
            let verdict = Value::of_call(command, &mutated).map(drop);
            assert_eq!(walk::handles(command, &mutated, |_, _| {}), verdict, "{}", command.name);
            refused += usize::from(verdict.is_err());
        }
    }
    assert!(refused > COMMANDS.len());
}

#[test]
fn mutated_files_end_in_an_error_with_an_offset_or_at_their_end() {
    let mut rng = Rng::with_seed(4);
    let mut seeds = vec![files::capture_of(&one_of_each_command(4)[..60])];
    seeds.extend(files::samples().iter().map(|path| fs::read(path).unwrap()));
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut inflater = Inflater::default();
    for _ in 0..600 {
        let mut bytes = rng.choice(&seeds).unwrap().clone();
        (0..3).for_each(|_| mutate(&mut bytes, &mut rng));
        fs::write(&file, &bytes).unwrap();
        let Ok(mut reader) = CaptureReader::open(file.path()) else { continue };
        let end = loop {
            match reader.next_block() {
                Ok(Some(entry)) => {
                    if let (Block::Call { payload, .. }, Some(command)) =
                        (entry.block, entry.command)
                        && let Ok(payload) = inflater.bytes(payload)
                    {
                        let _ = Value::of_call(command, payload);
                    }
                }
                Ok(None) => break bytes.len() as u64,
                Err(error) => break error.offset.unwrap(),
            }
        };
        assert_eq!(reader.cursor().offset, end);
    }
}
