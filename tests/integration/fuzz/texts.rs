//! The files that people write: settings, profiles, baselines and suppressions.

use super::{assert_is_text, captures, fuzz, mutate};
use crate::harness::{Folder, Program, attempt, example, installed};
use fastrand::Rng;
use serde_json::Value;
use std::path::{Path, PathBuf};
use vkwitness::capture::findings_file;
use vkwitness::finding::suppress::Suppressions;
use vkwitness::finding::text::Renderer;
use vkwitness::query::{Capabilities, Options, Symbolizer};
use vkwitness::settings::{self, Kind};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/v1").join(name)
}

fn json_in(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn sometimes_damaged(text: String, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = text.into_bytes();
    if rng.u8(..4) == 0 {
        mutate::raw(&mut bytes, rng);
    }
    bytes
}

fn mutated_json(seed: &Value, changes: usize, rng: &mut Rng) -> Vec<u8> {
    let mut value = seed.clone();
    (0..rng.usize(1..=changes)).for_each(|_| mutate::json(&mut value, rng));
    sometimes_damaged(value.to_string(), rng)
}

/// The layer has to live with each value that it accepts, so this runs a program.
#[test]
fn settings_files() {
    attempt(|| {
        let (folder, home) = (Folder::new(), Folder::with_layer_registered());
        let program = example("stress").args(["frames", "2"]).env("VKWITNESS", "1");
        let program = program.env("XDG_DATA_HOME", home.path(""));
        let line = |rng: &mut Rng| {
            let setting = rng.choice(Vec::from_iter(settings::all())).unwrap();
            let value = match setting.kind {
                Kind::Choice(choices) if rng.bool() => rng.choice(choices).unwrap().0,
                Kind::Boolean if rng.bool() => rng.choice(["true", "false"]).unwrap(),
                _ => rng.choice(mutate::TEXTS).unwrap(),
            };
            format!("vkwitness_capture.{} = {value}\n", setting.key)
        };
        let make = |rng: &mut Rng| {
            let mut bytes = sometimes_damaged((0..10).map(|_| line(rng)).collect(), rng);
            // Some values are paths, and must stay inside the folder.
            bytes.retain(|byte| *byte != b'/');
            bytes
        };
        fuzz(&folder, ("vk_layer_settings.txt", 25), make, |_| {
            let outcome = folder.run(&program).exits_with(0);
            assert!(!outcome.stderr.contains("panicked"), "{outcome}");
            assert_is_text(&outcome.stderr);
            outcome.stdout.contains("finished")
        });
        Ok(())
    });
}

#[test]
fn profiles() {
    attempt(|| {
        let (folder, describe) = (Folder::new(), Program::new(installed("vulkaninfo")?));
        folder.run(&describe.args(["--json", "-o", "gpu.json"])).exits_with(0);
        let mut seed = json_in(&folder.path("gpu.json"));
        // Hundreds of formats would take nearly all of the time.
        let formats = seed["capabilities"]["device"]["formats"].as_object_mut().unwrap();
        formats.retain(|name, _| name.contains("8A8_UNORM"));
        let capture = captures::open(&stored("capture.gfxr")).unwrap();
        let read = |path: &Path| {
            let names = &mut capture.names(Symbolizer::default());
            let target = Capabilities::load(path, None, Options::default());
            target.map(|target| capture.check_target(&target, names)).is_ok()
        };
        fuzz(&folder, ("input.json", 100), |rng| mutated_json(&seed, 12, rng), read);
        Ok(())
    });
}

#[test]
fn findings_as_baselines_and_as_findings() {
    let seed = json_in(&stored("capture.findings.jsonl"));
    let read = |path: &Path| {
        for finding in findings_file::read(path).unwrap_or_default() {
            assert_is_text(&Renderer::default().finding(&finding));
        }
        Suppressions::default().add_baseline(path).is_ok()
    };
    fuzz(&Folder::new(), ("input.jsonl", 500), |rng| mutated_json(&seed, 4, rng), read);
}

#[test]
fn suppression_files() {
    let finding = &findings_file::read(&stored("capture.findings.jsonl")).unwrap()[0];
    let make = |rng: &mut Rng| {
        let head = rng.choice(["leak", "# ", "*:", "object:", "write-*:", "5f0c2a9e"]).unwrap();
        sometimes_damaged([head, rng.choice(mutate::TEXTS).unwrap()].concat(), rng)
    };
    fuzz(&Folder::new(), ("input.txt", 500), make, |path| {
        let mut suppressions = Suppressions::default();
        suppressions.add_file(path).map(|()| suppressions.hides(finding)).is_ok()
    });
}
