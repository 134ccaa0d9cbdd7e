//! The parts of the index that take a run of the auditor.

use super::audit::Feed;
use super::history::Historian;
use super::index::keys::{self, Chunk};
use super::index::{Table, Writer};
use super::{Audit, Capture, Flaw, Result, Slice};
use crate::codec::Id;
use crate::finding::Finding;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::OnceCell;
use std::collections::BTreeSet;

/// For histories the auditor follows every command instead of summing command buffers up. That is
/// slower, so findings have a run of their own.
#[derive(Default)]
pub(super) struct Analysis {
    findings: OnceCell<Table<Audit>>,
    histories: OnceCell<Table<Option<Flaw>>>,
}

impl Capture {
    /// Makes every part of the index now, so that no later question has to wait.
    pub fn index_fully(&self) -> Result<()> {
        self.findings_table()?;
        self.history_table().map(drop)
    }

    pub(super) fn findings_table(&self) -> Result<&Table<Audit>> {
        let table = self.table(&self.analysis.findings, "findings", |writer| {
            let (mut feed, mut last_seen) = (Feed::default(), FxHashMap::default());
            let flaw = self.stream("auditing")?.drain(|item| {
                feed.block(item)?;
                let now = (item.entry.frame, item.counts.submits);
                for &finding in &feed.context.effects.occurrences {
                    if last_seen.insert(finding, now) != Some(now) {
                        writer.push(keys::occurrences(finding), &now);
                    }
                }
                Ok(())
            })?;
            for finding in last_seen.into_keys() {
                writer.push(keys::findings_with(&feed.auditor.fingerprint(finding)), &finding);
            }
            Ok(feed.finish(Vec::from_iter(flaw)))
        })?;
        self.note_flaw(table.summary.flaws.first().cloned());
        Ok(table)
    }

    pub(super) fn history_table(&self) -> Result<&Table<Option<Flaw>>> {
        let table = self.table(&self.analysis.histories, "histories", |writer| {
            let (mut feed, mut historian) = (Feed::default(), Historian::new(self));
            feed.auditor.keep_history();
            let flaw = self.stream("tracing objects")?.drain(|item| {
                feed.block(item)?;
                historian.block(item, &feed.context.effects.history, writer)
            })?;
            historian.flush(writer);
            Ok(flaw)
        })?;
        self.note_flaw(table.summary.clone());
        Ok(table)
    }

    pub(super) fn chunks_naming(&self, objects: &[Id]) -> Result<BTreeSet<Chunk>> {
        let table = self.history_table()?;
        Ok(objects.iter().flat_map(|id| table.list(keys::chunks_naming(*id))).collect())
    }

    fn table<'a, S: Serialize + DeserializeOwned>(
        &self,
        cell: &'a OnceCell<Table<S>>,
        part: &str,
        fill: impl FnOnce(&mut Writer) -> Result<S>,
    ) -> Result<&'a Table<S>> {
        if let Some(table) = cell.get() {
            return Ok(table);
        }
        let table = self.cache.load(part).map_or_else(|| self.cache.build(part, fill), Ok)?;
        Ok(cell.get_or_init(|| table))
    }
}

/// Whether a finding's call is in the slice, or it is seen there, be it first or as a repeat.
pub(super) fn occurs_in(table: &Table<Audit>, finding: &Finding, slice: &Slice) -> bool {
    let occurs = |number| {
        let later =
            table.list_from(keys::occurrences(number), |_, now| !slice.overlaps((0, 0), *now));
        let mut inside = later.take_while(|(_, now)| slice.overlaps(*now, (u64::MAX, u64::MAX)));
        inside.any(|(_, (frame, submit))| slice.contains(frame, submit))
    };
    slice.contains(finding.at.frame, finding.submit)
        || table.list(keys::findings_with(&finding.fingerprint)).any(occurs)
}
