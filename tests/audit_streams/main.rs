//! The auditor on synthetic streams: what no one driver shows, and what takes too many calls for one.

mod commands;
mod departures;
mod effects;
mod flat;
mod idioms;
mod model;
mod passes;
mod player;
mod queues;
mod spellings;
mod splits;
mod stream;
mod work;

use model::{Model, random_stream};
use stream::Stream;
use vkwitness::audit::{Auditor, Context, Options};

const ALL: Options = Options { rules: true, memory_effects: true };

#[test]
fn hazards_are_those_of_the_model() {
    const STREAMS: u64 = if cfg!(debug_assertions) { 3000 } else { 200_000 };
    let mut hazards = 0;
    for seed in 0..STREAMS {
        let ops = random_stream(seed, 1 + seed as usize % 2, &[]);
        let expected = Model { ops: &ops, departures: &[] }.ends_in_hazard();
        let mut stream = Stream::default();
        let found = player::finds_hazard(&mut stream, &ops);
        let listing = Vec::from_iter(ops.iter().map(|op| format!("{op:?}"))).join("\n");
        assert_eq!(
            found,
            expected,
            "seed {seed}:\n{listing}\n{:?}",
            Vec::from_iter(stream.findings().iter().map(|it| &it.message))
        );
        hazards += u64::from(found);
    }
    assert!((STREAMS / 4..STREAMS * 3 / 4).contains(&hazards), "{hazards} streams end in a hazard");
}

#[test]
fn damaged_streams_leave_the_auditor_working() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut with_findings = 0;
    for seed in 0..600 {
        let mut stream = Stream::taping(ALL, Some(Vec::new()));
        player::finds_hazard(&mut stream, &random_stream(seed, 2, &[]));
        let tape = stream.tape.unwrap();
        let (auditor, mut context) = (Auditor::new(ALL), Context::default());
        for (ordinal, call) in tape.iter().enumerate() {
            let (command, mut payload) =
                if random.u8(..24) == 0 { random.choice(&tape).unwrap() } else { call }.clone();
            if random.u8(..8) == 0 {
                let (at, width) = (random.usize(..payload.len() / 4) * 4, 4 << random.u8(..2));
                let value = random.choice([0, u64::MAX, 1 << 31, 1 << 63, seed % 24]).unwrap();
                payload[at..]
                    .iter_mut()
                    .zip(&value.to_le_bytes()[..width])
                    .for_each(|(byte, new)| *byte = *new);
            }
            stream::play(&auditor, &mut context, command, &payload, ordinal as u64);
        }
        with_findings += usize::from(!auditor.findings().is_empty());
    }
    assert!(with_findings > 100);
}
