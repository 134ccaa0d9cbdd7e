//! Real inputs, changed at random by fixed seeds, make no reader panic.
//!
//! `VKWITNESS_TEST_FUZZ` multiplies the number of cases. The input of each failure is kept.

mod captures;
mod dumps;
mod mutate;
mod shaders;
mod texts;

use crate::harness::Folder;
use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

fn scaled(count: usize) -> usize {
    count * std::env::var("VKWITNESS_TEST_FUZZ").map_or(1, |factor| factor.parse().unwrap())
}

/// Writes what `make` gives as the file `name`, and has `read` say whether it accepts that.
fn fuzz(
    folder: &Folder,
    (name, cases): (&str, usize),
    mut make: impl FnMut(&mut Rng) -> Vec<u8>,
    mut read: impl FnMut(&Path) -> bool,
) {
    let (cases, mut accepted, mut failed) = (scaled(cases), 0, Vec::new());
    for seed in 0..cases {
        let bytes = make(&mut Rng::with_seed(seed as u64));
        let path = folder.write(name, &bytes);
        match catch_unwind(AssertUnwindSafe(|| read(&path))) {
            Ok(is_accepted) => accepted += usize::from(is_accepted),
            Err(_) => failed.push(folder.write(&format!("{seed}.{name}"), bytes)),
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
    assert!(accepted > cases / 10, "only {accepted} of {cases} cases got past the parser");
}

/// Makes the paths in a JSON text lead nowhere, since reading symbols would take most of the time.
fn spoil_paths(json: &mut [u8]) {
    for at in 1..json.len() {
        if json[at - 1..=at] == *b"\"/" {
            json[at] = b'_';
        }
    }
}

#[track_caller]
fn assert_is_text(text: &str) {
    assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
}
