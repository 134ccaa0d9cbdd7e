//! Feeds a file to the auditor.

use super::{Flaw, Slice};
use crate::audit::{Auditor, Call, Context, Options};
use crate::codec;
use crate::finding::{Coverage, Finding, Position};
use crate::format::annotation::{Annotation, StackId};
use crate::format::{self, Block, CaptureReader, Cause, Entry, Inflater};
use rustc_hash::FxHashMap;
use std::path::Path;

/// What an audit found, and how far it could see.
#[derive(Clone, Debug, Default)]
pub struct Audit {
    /// Their sources hold addresses only, until [`symbolize`](super::symbolize) is applied.
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
    pub flaws: Vec<Flaw>,
}

/// Audits a whole capture, or all of it that precedes any damage.
pub fn audit(path: &Path) -> Result<Audit, format::Error> {
    let mut reader = CaptureReader::open(path)?;
    let mut feed = Feed::new();
    let mut flaws = Vec::from_iter(Flaw::unfinished(path));
    let mut read_all = || {
        while let Some(entry) = reader.next_block()? {
            let offset = entry.offset;
            feed.block(&entry).map_err(|cause| reader.error_at(offset, cause))?;
        }
        Ok(())
    };
    if let Err(error) = read_all() {
        flaws.push(Flaw::from_error(error)?);
    }
    let mut coverage = feed.auditor.coverage();
    if feed.unknown_calls > 0 {
        let reason = "calls with a command or struct that this release does not know";
        coverage.unchecked.insert(reason.into(), feed.unknown_calls);
    }
    Ok(Audit { findings: feed.auditor.findings(), coverage, flaws })
}

struct Feed {
    auditor: Auditor,
    context: Context,
    inflater: Inflater,
    calls_by_thread: FxHashMap<u32, u64>,
    /// Of the call blocks that come next.
    stacks: std::vec::IntoIter<StackId>,
    unknown_calls: u64,
}

impl Feed {
    fn new() -> Self {
        Self {
            auditor: Auditor::new(Options { rules: true, memory_effects: false }),
            context: Context::default(),
            inflater: Inflater::default(),
            calls_by_thread: FxHashMap::default(),
            stacks: Default::default(),
            unknown_calls: 0,
        }
    }

    fn block(&mut self, entry: &Entry) -> Result<(), Cause> {
        match entry.block {
            Block::Call { thread, payload, .. } => self.call(entry, thread as u32, payload)?,
            Block::Annotation { label, data, .. } => match Annotation::parse(label, data) {
                Some(Annotation::Calls(stacks)) => self.stacks = stacks.into_iter(),
                Some(annotation) => self.auditor.annotate(&mut self.context, &annotation),
                None => {}
            },
            _ => {}
        }
        self.context.effects.findings.clear();
        self.context.effects.finished.clear();
        Ok(())
    }

    fn call(&mut self, entry: &Entry, thread: u32, payload: format::Payload) -> Result<(), Cause> {
        let count = self.calls_by_thread.entry(thread).or_default();
        let position = Position { thread, ordinal: *count };
        *count += 1;
        let stack = self.stacks.next().unwrap_or_default();
        let Some(command) = entry.command else {
            self.unknown_calls += 1;
            return Ok(());
        };
        let payload = self.inflater.bytes(payload)?;
        let (frame, index) = (entry.frame, Some(entry.index));
        let call = Call { command, payload, position, frame, index, stack };
        let entered = self.auditor.enter(&mut self.context, &call);
        match entered.and_then(|()| self.auditor.leave(&mut self.context, &call)) {
            Ok(()) => {}
            Err(codec::Error::UnknownStruct(_)) => self.unknown_calls += 1,
            Err(error) => return Err(Cause::Payload(format!("{}: {error}", command.name))),
        }
        Ok(())
    }
}

/// Which findings to show. An empty part lets everything through.
#[derive(Clone, Debug, Default)]
pub struct FindingFilter {
    pub slice: Slice,
    pub rules: Vec<String>,
    /// An id or a debug name.
    pub object: Option<String>,
}

impl FindingFilter {
    pub fn matches(&self, finding: &Finding) -> bool {
        let names = |wanted: &String| {
            finding.objects.iter().any(|object| {
                object.name.as_ref() == Some(wanted) || wanted.parse() == Ok(object.id)
            })
        };
        self.slice.contains(finding.at.frame, finding.submit)
            && (self.rules.is_empty() || self.rules.contains(&finding.rule))
            && self.object.as_ref().is_none_or(names)
    }
}
