//! Captures of the scenarios, with absurd arguments and calls out of order, through every question.

use super::{assert_is_text, fuzz, mutate, scaled, spoil_paths};
use crate::harness::{CAPTURE, Folder, attempt, example, scenario};
use fastrand::Rng;
use std::ops::ControlFlow::Continue;
use std::path::Path;
use vkwitness::codec::walk;
use vkwitness::finding::text::Renderer;
use vkwitness::format::{self, CaptureReader, write::CALL_HEADER_SIZE};
use vkwitness::query::{Capture, Conversion, Options, Symbolizer};
use vkwitness::schema::Command;

const LARGEST_SEED: u64 = 1 << 20;

#[derive(Clone)]
struct Block {
    bytes: Vec<u8>,
    command: Option<&'static Command>,
}

pub fn open(path: &Path) -> vkwitness::query::Result<Capture> {
    Capture::open_with(path, Options { cache: None, on_progress: None })
}

fn blocks_of(path: &Path) -> Vec<Block> {
    let (file, mut reader) = (std::fs::read(path).unwrap(), CaptureReader::open(path).unwrap());
    let mut blocks = Vec::new();
    while let Some(entry) = reader.next_block().unwrap() {
        let (start, command) = (entry.offset as usize, entry.command);
        let is_json = matches!(entry.block, format::Block::Annotation { .. });
        let mut bytes = file[start..reader.cursor().offset as usize].to_vec();
        if is_json {
            spoil_paths(&mut bytes);
        }
        blocks.push(Block { bytes, command });
    }
    blocks
}

/// Every third is trimmed. What the driver cannot run is left out.
fn seeds(folder: &Folder) -> Vec<Vec<Block>> {
    let list = folder.run(&example("scenarios").args(["--list"])).stdout;
    let mut names = Vec::from_iter(list.lines().filter_map(|line| line.split(' ').next()));
    names.retain(|name| !name.ends_with(".fixed"));
    Rng::with_seed(1).shuffle(&mut names);
    let record = |(name, frames): (&str, &str)| {
        let options = ["--set", "capture_compression_type=none", "--frames", frames];
        let status = folder.run(&scenario(name).witnessed(&options)).status;
        let is_small = folder.path(CAPTURE).metadata().unwrap().len() < LARGEST_SEED;
        (status == 0 && is_small).then(|| blocks_of(&folder.path(CAPTURE)))
    };
    let ranges = ["1-9", "1-9", "2-9"].into_iter().cycle();
    let seeds = names.into_iter().zip(ranges).filter_map(record);
    seeds.filter(|blocks| blocks.len() > 10).take(scaled(6)).collect()
}

/// A call that no longer decodes would end the reading, so such changes are undone.
fn change_a_block(blocks: &mut [Block], rng: &mut Rng) {
    let block = rng.choice(blocks.iter_mut()).unwrap();
    let mut changed = block.bytes.clone();
    let body = &mut changed[CALL_HEADER_SIZE..];
    mutate::word(body, rng);
    if block.command.is_none_or(|command| walk::handles(command, body, |_, _| {}).is_ok()) {
        block.bytes = changed;
    }
}

fn mutated(seed: &[Block], rng: &mut Rng) -> Vec<u8> {
    let (mut blocks, mut file) = (seed.to_vec(), Vec::new());
    (0..rng.usize(..=blocks.len() / 2)).for_each(|_| change_a_block(&mut blocks, rng));
    (0..rng.usize(..6)).for_each(|_| mutate::order(&mut blocks, rng));
    format::write::file_header(&mut file, format::Codec::None);
    blocks.iter().for_each(|block| file.extend(&block.bytes));
    if rng.u8(..8) == 0 {
        mutate::raw(&mut file, rng);
    }
    file
}

fn ask_everything(capture: &Capture, other: &Capture) {
    let (mut json, names) = (Vec::new(), &mut capture.names(Symbolizer::default()));
    capture.convert(&Conversion { names: true, ..Conversion::default() }, &mut json).unwrap();
    let mut lines = serde_json::Deserializer::from_slice(&json).into_iter();
    assert!(lines.all(|line: Result<serde::de::IgnoredAny, _>| line.is_ok()));
    capture.calls(&Default::default(), names, |_| Continue(())).unwrap();
    capture.check_target(other.capabilities(), names);
    capture.diff(other, &Symbolizer::default()).unwrap();
    let (everything, renderer) = (Default::default(), Renderer::default());
    for finding in capture.findings(&everything, Symbolizer::default()).unwrap().findings {
        assert_is_text(&renderer.finding(&finding));
    }
    vkwitness::report::html(capture, &everything, Symbolizer::default(), &renderer).unwrap();
}

#[test]
fn every_question() {
    attempt(|| {
        let (folder, mut rng) = (Folder::new(), Rng::with_seed(0));
        let seeds = seeds(&folder);
        let other = open(&folder.write("other.gfxr", mutated(&seeds[0], &mut rng))).unwrap();
        fuzz(
            &folder,
            ("input.gfxr", 60),
            |rng| mutated(rng.choice(&seeds).unwrap(), rng),
            |path| {
                let capture = open(path).inspect(|capture| ask_everything(capture, &other));
                capture.is_ok_and(|capture| capture.flaws().is_empty())
            },
        );
        Ok(())
    });
}
