//! The parts of the index that take a run of the auditor.

use super::audit::Feed;
use super::history::Historian;
use super::index::Table;
use super::index::keys::{self, Chunk};
use super::{Audit, Capture, Result, Slice};
use crate::codec::Id;
use crate::finding::Finding;
use std::cell::OnceCell;
use std::collections::BTreeSet;

/// Histories cost much more to keep than findings, so an audit alone does without them.
#[derive(Default)]
pub(super) struct Analysis {
    findings: OnceCell<Table<Audit>>,
    /// Holds all that the other does, too.
    histories: OnceCell<Table<Audit>>,
}

impl Capture {
    /// Makes every part of the index now, so that no later question has to wait.
    pub fn index_fully(&self) -> Result<()> {
        self.history_table().map(drop)
    }

    pub(super) fn findings_table(&self) -> Result<&Table<Audit>> {
        if let Some(table) = self.analysis.histories.get() {
            return Ok(table);
        }
        self.table(&self.analysis.findings, || match self.cache.load("histories") {
            Some(table) => Ok(table),
            None => self.analyse("findings", false),
        })
    }

    pub(super) fn history_table(&self) -> Result<&Table<Audit>> {
        self.table(&self.analysis.histories, || self.analyse("histories", true))
    }

    pub(super) fn chunks_naming(&self, objects: &[Id]) -> Result<BTreeSet<Chunk>> {
        let table = self.history_table()?;
        Ok(objects.iter().flat_map(|id| table.list(keys::chunks_naming(*id))).collect())
    }

    fn table<'a>(
        &self,
        cell: &'a OnceCell<Table<Audit>>,
        make: impl FnOnce() -> Result<Table<Audit>>,
    ) -> Result<&'a Table<Audit>> {
        if let Some(table) = cell.get() {
            return Ok(table);
        }
        let table = make()?;
        self.note_flaw(table.summary.flaws.first().cloned());
        Ok(cell.get_or_init(|| table))
    }

    fn analyse(&self, part: &str, keeps_histories: bool) -> Result<Table<Audit>> {
        self.cache.load(part).map(Ok).unwrap_or_else(|| {
            self.cache.build(part, |writer| {
                let mut feed = Feed::new();
                let mut historian = keeps_histories.then(|| Historian::new(self));
                let flaw = self.stream("auditing")?.drain(|item| {
                    feed.block(item)?;
                    historian.as_mut().map_or(Ok(()), |it| it.block(item, writer))
                })?;
                historian.iter_mut().for_each(|historian| historian.flush(writer));
                Ok(feed.finish(Vec::from_iter(flaw)))
            })
        })
    }
}

pub(super) fn occurs_in(_: &Table<Audit>, finding: &Finding, slice: &Slice) -> bool {
    slice.contains(finding.at.frame, finding.submit)
}
