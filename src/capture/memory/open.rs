//! The allocations that the host can write now, and which of them it may have written.

use crate::codec::Id;
use crate::platform::Watcher;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Default)]
pub struct Open {
    /// Those that a survey covers: by the end of their addresses, each with their start.
    surveyed: BTreeMap<usize, (usize, Id)>,
    others: BTreeSet<Id>,
}

impl Open {
    /// With so few, asking about each is no slower than a survey.
    const FEW: usize = 2;

    pub fn insert(&mut self, id: Id, surveyed: Option<Range<usize>>) {
        match surveyed {
            Some(addresses) => _ = self.surveyed.insert(addresses.end, (addresses.start, id)),
            None => _ = self.others.insert(id),
        }
    }

    pub fn remove(&mut self, id: Id, surveyed: Option<Range<usize>>) {
        surveyed.and_then(|addresses| self.surveyed.remove(&addresses.end));
        self.others.remove(&id);
    }

    /// In the order of their ids.
    pub fn suspects(&self, watcher: Option<&Watcher>) -> Vec<Id> {
        let mut ids = Vec::from_iter(self.others.iter().copied());
        match watcher.filter(|_| self.surveyed.len() > Self::FEW) {
            Some(watcher) => watcher.survey(&mut |run| {
                let later = self.surveyed.range(run.start + 1..).map(|it| *it.1);
                ids.extend(later.take_while(|it| it.0 < run.end).map(|it| it.1));
            }),
            None => ids.extend(self.surveyed.values().map(|it| it.1)),
        }
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}
