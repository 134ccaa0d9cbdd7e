//! Dumps through every view. A process may die in the middle of any write to its journal.

use super::{assert_is_text, fuzz, mutate, spoil_paths};
use crate::harness::{Folder, attempt, example};
use clap::ValueEnum;
use fastrand::Rng;
use vkwitness::crash::Dump;
use vkwitness::query::crash::{Crash, Extent, Search, View};

const HEADER_SIZE: usize = 20;
const SPIRV_MAGIC: [u8; 4] = 0x0723_0203u32.to_le_bytes();

fn dump_of(name: &str) -> (Vec<u8>, Dump) {
    let folder = Folder::new();
    let extensions =
        ["VK_KHR_device_fault", "VK_EXT_device_address_binding_report", "VK_AMD_buffer_marker"];
    let program = example("crashes").args([name]).env("MESA_VK_MAX_TIMEOUT", "2000");
    folder
        .run(&program.with_fault_layer(&folder, &extensions).witnessed(&["--crash-dump", "high"]));
    let path = folder.path("capture.vkdump");
    (std::fs::read(&path).unwrap()[..HEADER_SIZE].into(), Dump::read(&path).unwrap())
}

fn mutated((header, dump): &(Vec<u8>, Dump), rng: &mut Rng) -> Vec<u8> {
    let mut dump = dump.clone();
    for log in &mut dump.logs {
        let code = log.bytes.windows(4).position(|word| word == SPIRV_MAGIC);
        for _ in 0..rng.usize(..3) * (log.bytes.len() / 200 + usize::from(rng.u8(..4) == 0)) {
            let start = code.filter(|_| rng.u8(..8) > 0).unwrap_or(rng.usize(..8) / 7);
            mutate::word(&mut log.bytes[start..], rng);
        }
        log.word ^= u64::from(rng.u8(..16) == 0);
    }
    (0..rng.usize(..3)).for_each(|_| mutate::order(&mut dump.logs, rng));
    let mut document = serde_json::to_value(dump).unwrap();
    (0..rng.usize(..8)).for_each(|_| mutate::json(&mut document, rng));
    let mut text = document.to_string().into_bytes();
    spoil_paths(&mut text);
    let mut file = [header.clone(), zstd::encode_all(&text[..], 1).unwrap()].concat();
    if rng.u8(..16) == 0 {
        mutate::raw(&mut file, rng);
    }
    file
}

fn show_everything(crash: &Crash) {
    for view in View::value_variants() {
        assert_is_text(&crash.section(*view, Extent::Whole, None).lines.concat());
        crash.json(*view, Extent::Brief, None);
    }
    assert!(!vkwitness::report::crash::html(crash).contains("<script"));
}

#[test]
fn every_view() {
    attempt(|| {
        let names = ["freed_buffer", "endless_draw", "never_set_event", "destroyed_in_flight"];
        let seeds = std::thread::scope(|scope| {
            names.map(|name| scope.spawn(|| dump_of(name))).map(|it| it.join().unwrap())
        });
        fuzz(
            &Folder::new(),
            ("input.vkdump", 150),
            |rng| mutated(rng.choice(&seeds).unwrap(), rng),
            |path| Crash::open(path, Search::default()).inspect(show_everything).is_ok(),
        );
        Ok(())
    });
}
