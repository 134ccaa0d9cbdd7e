//! Captures for the tests to read.

use crate::memory::Memory;
use crate::random::Generator;
use std::path::{Path, PathBuf};
use std::{env, fs};
use vkwitness::codec::encode::Outputs;
use vkwitness::format::{Block, CaptureReader, Codec, Inflater, write};
use vkwitness::schema::Command;

pub type Call = (&'static Command, Vec<u8>);

/// GFXReconstruct's own test captures. They are not ours to ship, so they may be absent.
pub fn samples() -> Vec<PathBuf> {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/gfxr/samples");
    let folder = env::var_os("VKWITNESS_TEST_SAMPLES").map_or_else(default, PathBuf::from);
    let Ok(entries) = fs::read_dir(&folder) else {
        crate::peer::skip("no sample captures; name their folder in VKWITNESS_TEST_SAMPLES");
        return Vec::new();
    };
    let paths = entries.map(|entry| entry.unwrap().path());
    let captures: Vec<_> = paths.filter(|path| path.extension() == Some("gfxr".as_ref())).collect();
    assert!(!captures.is_empty(), "{} holds no captures", folder.display());
    captures
}

/// Every call of a capture, which must be sound to its last byte.
pub fn calls(path: &Path) -> Vec<Call> {
    let mut reader = CaptureReader::open(path).unwrap();
    let (mut calls, mut inflater) = (Vec::new(), Inflater::default());
    while let Some(entry) = reader.next_block().unwrap() {
        if let Block::Call { payload, .. } = entry.block {
            calls.push((entry.command.unwrap(), inflater.bytes(payload).unwrap().to_vec()));
        }
    }
    assert_eq!(reader.cursor().offset, fs::metadata(path).unwrap().len());
    calls
}

pub fn random_call(command: &'static Command, generator: &mut Generator) -> Call {
    (command, Memory::default().encode_call(command, &generator.call(command), Outputs::Filled))
}

/// An uncompressed capture of these calls.
pub fn capture_of(calls: &[Call]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write::file_header(&mut bytes, Codec::None);
    for (command, payload) in calls {
        bytes.extend(write::call_header(command.wire_id, 1, payload.len()));
        bytes.extend(payload);
    }
    bytes
}
