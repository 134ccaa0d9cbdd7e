//! Feeds a file to the auditor, and chooses among its findings.

use super::stream::{self, Item, MAX_OBJECTS, Stream};
use super::{Capabilities, Capture, Flaw, Result, Slice, Symbolizer};
use crate::audit::{Auditor, Context, Options};
use crate::codec::Id;
use crate::finding::suppress::Suppressions;
use crate::finding::{Coverage, Finding, Severity};
use crate::format::annotation::Annotation;
use crate::format::{self, Block, Cause};
use crate::schema::Lifecycle;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// What an audit found, and how far it could see.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Audit {
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
    pub flaws: Vec<Flaw>,
    /// How many findings a baseline or pattern hid.
    pub suppressed: u64,
}

/// Audits a whole capture, or all of it that precedes any damage, without an index.
///
/// The findings' sources hold addresses only, until [`symbolize`](super::symbolize) is applied.
pub fn audit(path: &Path) -> std::result::Result<Audit, format::Error> {
    let mut feed = Feed::default();
    let flaw = Stream::open(path)?.drain(|item| feed.block(item))?;
    Ok(feed.finish(Flaw::unfinished(path).into_iter().chain(flaw).collect()))
}

/// An auditor that takes blocks.
pub(super) struct Feed {
    pub auditor: Auditor,
    /// Holds the effects of the last block.
    pub context: Context,
    unknown_calls: u64,
    /// What the run had found before a trimmed capture starts.
    earlier: Vec<Finding>,
    frames: u64,
}

impl Default for Feed {
    fn default() -> Self {
        let auditor = Auditor::new(Options { rules: true, memory_effects: false });
        Self {
            auditor,
            context: Context::default(),
            unknown_calls: 0,
            earlier: Vec::new(),
            frames: 0,
        }
    }
}

impl Feed {
    #[inline]
    pub fn block(&mut self, item: &Item) -> std::result::Result<(), Cause> {
        let Self { auditor, context, unknown_calls, earlier, frames } = self;
        *frames += u64::from(item.ends_frame());
        context.effects.findings.clear();
        context.effects.finished.clear();
        context.effects.history.clear();
        context.effects.occurrences.clear();
        match (&item.call, &item.annotation, item.entry.block) {
            (Some(call), ..) => {
                let audited =
                    auditor.enter(context, call).and_then(|()| auditor.leave(context, call));
                *unknown_calls += u64::from(!stream::is_decoded(call, audited)?);
                if call.command.lifecycle == Lifecycle::Creates
                    && auditor.object_count() > MAX_OBJECTS
                {
                    return Err(Cause::TooManyObjects(MAX_OBJECTS));
                }
            }
            (_, Some(annotation), _) => {
                if let Annotation::Trimmed { findings, .. } = annotation {
                    earlier.clone_from(findings);
                }
                auditor.annotate(context, annotation);
            }
            (.., Block::State(marker)) => auditor.set_snapshot(!marker.is_end),
            (.., Block::Call { .. }) => *unknown_calls += 1,
            _ => {}
        }
        Ok(())
    }

    pub fn finish(self, flaws: Vec<Flaw>) -> Audit {
        let mut coverage = self.auditor.coverage(self.frames);
        if self.unknown_calls > 0 {
            let reason = "calls with a command or struct that this release does not know";
            coverage.unchecked.insert(reason.into(), self.unknown_calls);
        }
        let (mut findings, mut recent) = (self.earlier, self.auditor.findings());
        // A repeat inside the file is the occurrence to show, since it can be looked at.
        findings.retain(|earlier| {
            let repeat = recent.iter_mut().find(|it| it.fingerprint == earlier.fingerprint);
            repeat.map(|repeat| repeat.count = repeat.count.saturating_add(earlier.count)).is_none()
        });
        findings.append(&mut recent);
        Audit { findings, coverage, flaws, suppressed: 0 }
    }
}

/// Which findings to show. An empty part lets everything through.
#[derive(Clone, Debug, Default)]
pub struct FindingFilter {
    /// Those that occur here, be it first or as a repeat.
    pub slice: Slice,
    pub rules: Vec<String>,
    /// An id or a debug name.
    pub object: Option<String>,
    pub least_severity: Option<Severity>,
    pub suppressions: Suppressions,
    /// Adds the findings of the rule `unsupported-on-target`.
    pub target: Option<Capabilities>,
}

impl Capture {
    /// Every finding, with sources that hold addresses only.
    pub fn audit(&self) -> Result<Audit> {
        let audit = self.findings_table()?.summary.clone();
        Ok(Audit { flaws: self.flaws(), ..audit })
    }

    /// The findings that pass a filter, with their source lines.
    pub fn findings(&self, filter: &FindingFilter, symbolizer: Symbolizer) -> Result<Audit> {
        self.check(&filter.slice)?;
        let objects = filter.object.as_deref().map(|object| self.find(object)).transpose()?;
        let (mut audit, mut names) = (self.audit()?, self.names(symbolizer));
        if let Some(target) = &filter.target {
            let report = self.check_target(target, &mut names);
            audit.findings.extend(report.findings);
            audit.coverage.unchecked.extend(report.unchecked);
        }
        let table = self.findings_table()?;
        audit.findings.retain(|finding| {
            let is_about =
                |ids: &Vec<Id>| finding.objects.iter().any(|it| ids.contains(&Id(it.id)));
            (filter.rules.is_empty() || filter.rules.contains(&finding.rule))
                && filter.least_severity.is_none_or(|least| finding.severity >= least)
                && objects.as_ref().is_none_or(is_about)
                && super::analysis::occurs_in(table, finding, &filter.slice)
        });
        let before = audit.findings.len();
        audit.findings.retain(|finding| !filter.suppressions.hides(finding));
        audit.suppressed = (before - audit.findings.len()) as u64;
        names.symbolizer.resolve(&mut audit.findings);
        Ok(audit)
    }
}
