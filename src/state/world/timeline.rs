//! The dependencies of all work in flight, as one log.
//!
//! A submitted recording's barriers are not copied. The log refers to them, with one entry for each of
//! its distinct links, and lets go when the work is seen to complete.

use crate::state::order::{Link, Occurrence, Occurrences, Order, QueueIndex, Time};
use crate::state::recording::Recording;
use std::collections::VecDeque;
use std::sync::Arc;

enum Run {
    One(Occurrence),
    /// The occurrences of a recording's link at this position, with what is added to their times.
    Many {
        recording: Arc<Recording>,
        position: usize,
        base: Time,
    },
}

/// The occurrences of one link, each with its last time.
#[derive(Default)]
pub struct Runs(VecDeque<(Time, Run)>);

impl Occurrences for Runs {
    #[inline]
    fn last(&self) -> Time {
        self.0.back().map_or(0, |run| run.0)
    }

    fn first(&self, after: Time, key: Time) -> Option<Time> {
        self.0.range(self.0.partition_point(|run| run.0 <= after)..).find_map(
            |(_, run)| match run {
                Run::One(it) => (key < it.before).then_some(it.at),
                Run::Many { recording, position, base } => {
                    let occurrences = &recording.order.links()[*position].1;
                    occurrences
                        .first(after.saturating_sub(*base), key.saturating_sub(*base))
                        .map(|at| at + base)
                }
            },
        )
    }
}

impl Order<Runs> {
    pub fn add(&mut self, link: Link, occurrence: Occurrence) {
        self.occurrences(link).0.push_back((occurrence.at, Run::One(occurrence)));
    }

    pub fn add_recording(&mut self, recording: &Arc<Recording>, base: Time, queue: QueueIndex) {
        for (position, (link, occurrences)) in recording.order.links().iter().enumerate() {
            if let (Link::Barrier(_, dependency), false) = (link, occurrences.is_empty()) {
                let run = Run::Many { recording: recording.clone(), position, base };
                self.occurrences(Link::Barrier(queue, *dependency))
                    .0
                    .push_back((base + Occurrences::last(occurrences), run));
            }
        }
    }

    /// Whatever a completed link could cover has completed too.
    pub fn drop_completed(&mut self) {
        self.trim(|link, runs, completed| {
            let (Link::Barrier(queue, _) | Link::Signal(queue, _) | Link::Wait { to: queue, .. }) =
                *link;
            while runs.0.front().is_some_and(|run| run.0 <= completed[usize::from(queue)]) {
                runs.0.pop_front();
            }
        });
    }
}
