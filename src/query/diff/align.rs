//! Reads two captures side by side, and keeps the steps of each that the other lacks.

use super::steps::{Signer, Step, Steps};
use crate::query::stream::Stream;
use crate::query::{Capture, Result};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::hash::Hash;

/// With this many steps unmatched, the captures have parted for good.
const MAX_UNMATCHED: usize = 200_000;

pub struct Alignment {
    /// In order.
    pub unmatched: [Vec<Step>; 2],
    /// For two programs with one thread each, the first place where their steps differ.
    pub first_mismatch: Option<[Step; 2]>,
    pub signers: [Signer; 2],
}

/// Steps that wait for one with the same key from the other side.
struct Waiting<K> {
    /// A queue holds steps of one side only.
    queues: FxHashMap<K, (usize, VecDeque<Step>)>,
    count: usize,
}

impl<K: Hash + Eq + Copy> Waiting<K> {
    fn new() -> Self {
        Self { queues: FxHashMap::default(), count: 0 }
    }

    fn offer(&mut self, key: K, side: usize, step: Step) {
        let (holder, queue) = self.queues.entry(key).or_insert((side, VecDeque::with_capacity(1)));
        if *holder == side {
            queue.push_back(step);
            self.count += 1;
        } else {
            queue.pop_front();
            self.count -= 1;
            if queue.is_empty() {
                self.queues.remove(&key);
            }
        }
    }

    fn into_steps(self) -> [Vec<Step>; 2] {
        let mut steps = [Vec::new(), Vec::new()];
        self.queues.into_values().for_each(|(side, queue)| steps[side].extend(queue));
        steps.iter_mut().for_each(|steps| steps.sort_by_key(|step| step.number));
        steps
    }
}

fn offer_all<K: Hash + Eq + Copy>(steps: [Vec<Step>; 2], key: impl Fn(&Step) -> K) -> Waiting<K> {
    let mut waiting = Waiting::new();
    for (side, steps) in steps.into_iter().enumerate() {
        steps.into_iter().for_each(|step| waiting.offer(key(&step), side, step));
    }
    waiting
}

/// Removes pairs of steps with equal keys.
pub fn cancel(steps: [Vec<Step>; 2], key: impl Fn(&Step) -> u64) -> [Vec<Step>; 2] {
    offer_all(steps, key).into_steps()
}

pub fn align(captures: [&Capture; 2]) -> Result<Alignment> {
    let is_ordered = captures.iter().all(|capture| capture.info().threads <= 1);
    let (a, b) = (captures[0].stream("comparing")?, Stream::open(captures[1].path())?);
    let mut sides =
        [Steps::new(captures[0], a, is_ordered), Steps::new(captures[1], b, is_ordered)];
    // Frames repeat, so an equal step at the same time is a better match than one at another.
    let timed = |step: &Step| (step.signature.whole, step.at.frame, step.at.submit);
    let untimed = |step: &Step| step.signature.whole;
    let (mut waiting, mut first_mismatch) = (Waiting::new(), None);
    loop {
        let steps = [sides[0].next_step()?, sides[1].next_step()?];
        match steps {
            [None, None] => break,
            [Some(a), Some(b)] if is_ordered && a.signature != b.signature => {
                first_mismatch.get_or_insert([a, b]);
            }
            _ => {}
        }
        for (side, step) in steps.into_iter().enumerate() {
            step.inspect(|step| waiting.offer(timed(step), side, *step));
        }
        if waiting.count >= 2 * MAX_UNMATCHED {
            waiting = offer_all(cancel(waiting.into_steps(), untimed), timed);
            if waiting.count >= MAX_UNMATCHED {
                break;
            }
        }
    }
    let unmatched = cancel(waiting.into_steps(), untimed);
    Ok(Alignment { unmatched, first_mismatch, signers: sides.map(Steps::into_signer) })
}
