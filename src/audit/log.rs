//! Folds faults into findings.
//!
//! Faults share a finding when they have one rule, one call site, and subjects of one *family*: the
//! same type and shape, made at the same place, and named alike but for digits. Without stacks the
//! command and its labels stand in for the place. The fingerprint leaves the stacks out, since a rebuild
//! moves them.
//!
//! Recording threads arrive here in any order, so the occurrence that a finding tells is not the first
//! to arrive but the one with the lowest rank, which a file and the live program agree on.

use super::rules::{self, Cause};
use super::{Effects, words};
use crate::codec::Id;
use crate::finding::{
    CallRef, FORMAT_VERSION, Finding, Frame, Position, Related, Severity, Source,
};
use crate::format::annotation::StackId;
use crate::range;
use crate::state::fault::{Fault, Kind, Part, Tally, Unchecked};
use crate::state::object::{Object, Shape};
use crate::state::record::Stamp;
use crate::state::site::Site;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Arc;

/// For each severity.
const MAX_FINDINGS: usize = 1000;
/// One place gets a finding for this many differently named objects, and one more for all the rest.
const MAX_NAMES: u32 = 8;

/// A hash that is the same in every release and on every machine.
#[derive(Clone, Copy)]
struct Digest(u64);

impl Digest {
    const EMPTY: Self = Self(0xcbf2_9ce4_8422_2325);

    fn word(self, word: u64) -> Self {
        Self((self.0 ^ word).wrapping_mul(0x100_0000_01b3).rotate_left(29))
    }

    /// Digits are left out: they number frames, cascades and swapchain images.
    fn text(self, text: &str) -> Self {
        text.bytes()
            .filter(|byte| !byte.is_ascii_digit())
            .chain([0])
            .fold(self, |digest, byte| digest.word(byte.into()))
    }
}

struct Entry {
    finding: Finding,
    rank: (Reverse<Severity>, u64, u64, u32),
    /// The same for a discard and for the note that it supersedes.
    place: u64,
    /// The call, object and ordered call of the last occurrence.
    last: (Position, Id, u64),
}

struct Stack {
    frames: Box<[Arc<Frame>]>,
    innermost: Digest,
}

#[derive(Default)]
pub struct Log {
    entries: Vec<Entry>,
    positions: FxHashMap<u64, usize>,
    /// How many names each cause has findings for.
    names: FxHashMap<u64, u32>,
    /// The places of discards that were read.
    discards: FxHashSet<u64>,
    counts: [usize; 3],
    stacks: FxHashMap<StackId, Stack>,
    /// Stacks have most of these in common.
    frames: FxHashSet<Arc<Frame>>,
    pub unchecked: Tally,
}

/// What tells a subject's family from others of its type, without its name.
fn shape_of(object: &Object, digest: Digest) -> Digest {
    object.resource().map_or(digest, |resource| {
        digest.word(resource.usage).word(if let Shape::Image(image) = resource.shape {
            image.format.into()
        } else {
            0
        })
    })
}

/// Joins faults that differ only in the part of their subject.
fn join(next: &mut Fault, kept: &mut Fault) -> bool {
    let is_same = (next.subject.id, next.at.site) == (kept.subject.id, kept.at.site)
        && rules::of(&next.kind).cause() == rules::of(&kept.kind).cause()
        && match (&next.kind, &kept.kind) {
            (Kind::Discard(a), Kind::Discard(b)) => a.read == b.read,
            _ => true,
        };
    match (&mut kept.part, &next.part) {
        (Some(Part::Bytes(all)), Some(Part::Bytes(more))) if is_same => {
            *all = range::hull(all, more)
        }
        (Some(Part::Image(all)), Some(Part::Image(more))) if is_same => *all = all.hull(more),
        _ => {}
    }
    is_same
}

impl Log {
    pub fn define_stack(&mut self, id: StackId, frames: &[Frame]) {
        let Some(first) = frames.first() else { return };
        let shared = frames.iter().map(|frame| {
            self.frames.get(frame).cloned().unwrap_or_else(|| {
                let new = Arc::new(frame.clone());
                self.frames.insert(new.clone());
                new
            })
        });
        let innermost = Digest::EMPTY.text(&first.module).word(first.offset);
        self.stacks.insert(id, Stack { frames: shared.collect(), innermost });
    }

    fn source(&self, stack: StackId) -> Option<Source> {
        let mut frames = self.stacks.get(&stack)?.frames.iter().map(|frame| Frame::clone(frame));
        Some(Source { frame: frames.next()?, callers: frames.collect() })
    }

    pub fn call(&self, site: &Site) -> CallRef {
        CallRef {
            frame: site.frame,
            index: site.index(),
            call: site.command.name.into(),
            position: site.position(),
            source: self.source(site.stack),
        }
    }

    /// Takes in the faults of one call, and passes on the findings that are news.
    pub fn add(&mut self, faults: &mut Vec<Fault>, stamp: Stamp, effects: &mut Effects) {
        effects.occurrences.clear();
        faults.dedup_by(join);
        let is_note = |fault: &&Fault| matches!(fault.kind, Kind::Retransition(_));
        for fault in faults.iter().filter(|it| !is_note(it)).chain(faults.iter().filter(is_note)) {
            effects.findings.extend(self.add_one(fault, stamp, &mut effects.occurrences).cloned());
        }
    }

    fn add_one(
        &mut self,
        fault: &Fault,
        stamp: Stamp,
        occurrences: &mut Vec<usize>,
    ) -> Option<&Finding> {
        let (rule, site, subject) = (rules::of(&fault.kind), &fault.at.site, &fault.subject);
        let Cause { rule: name, severity, detail } = rule.cause();
        // One place is often reached along several paths, such as once for each swapchain image.
        let labels = || fault.at.labels.names().fold(Digest::EMPTY, Digest::text);
        let frame =
            self.stacks.get(&rule.stack(fault)).map_or_else(labels, |stack| stack.innermost);
        // Most faults are repeats, so only the fingerprint spells names out.
        let kinds = Digest::EMPTY.word(site.command.op as u64).word(subject.ty.0.into());
        let unnamed = shape_of(subject, kinds).word(subject.created.stack.0.into()).word(frame.0);
        let named = Digest::EMPTY.text(subject.name.lock().as_deref().unwrap_or_default());
        let place = unnamed.word(named.0).0;
        match fault.kind {
            Kind::Discard(_) if self.discards.len() < MAX_FINDINGS => {
                _ = self.discards.insert(place)
            }
            Kind::Retransition(_) if self.discards.contains(&place) => return None,
            _ => {}
        }

        let cause = unnamed.word(FxBuildHasher.hash_one(name)).word(detail);
        let mut key = cause.word(named.0).0;
        if !self.positions.contains_key(&key) && self.names.get(&cause.0) >= Some(&MAX_NAMES) {
            key = cause.0;
        }
        let Position { thread, ordinal } = site.position();
        // Faults of ordered calls arrive in order, so there the first one stands.
        let is_ordered =
            stamp.sequence != u64::MAX && site.command.timing != crate::schema::Timing::Recorded;
        let rank =
            (Reverse(severity), stamp.sequence, if is_ordered { 0 } else { ordinal }, thread);
        let last = (site.position(), subject.id, stamp.sequence);
        let known = self.positions.get(&key).copied();
        occurrences.extend(known);
        if let Some(entry) = known.map(|position| &mut self.entries[position]) {
            // One discard counts once, however many reads miss the contents.
            let is_same = std::mem::replace(&mut entry.last, last) == last;
            entry.finding.count +=
                if is_same && matches!(fault.kind, Kind::Discard(_)) { 0 } else { fault.count };
            if entry.rank <= rank {
                return None;
            }
        } else if self.counts[severity as usize] == MAX_FINDINGS {
            self.unchecked.add(Unchecked::TooManyFindings, fault.count);
            return None;
        }

        let kinds = Digest::EMPTY.text(words::plain_name(site.command)).text(subject.ty.get().name);
        let fingerprint =
            shape_of(subject, kinds).text(name).word(detail).word(named.0).word(labels().0);
        let story = rule.tell(fault);
        let others = fault.others.iter().map(|object| words::object_ref(object, None));
        let finding = Finding {
            version: FORMAT_VERSION,
            rule: name.into(),
            severity,
            message: story.message,
            fix: story.fix,
            at: self.call(site),
            submit: stamp.submits,
            objects: std::iter::once(words::object_ref(subject, fault.part.as_ref()))
                .chain(others)
                .collect(),
            labels: words::label_names(&fault.at.labels),
            related: story
                .related
                .iter()
                .map(|(role, site)| Related { role: (*role).into(), at: self.call(site) })
                .collect(),
            count: known.map_or(fault.count, |position| self.entries[position].finding.count),
            fingerprint: format!("{:016x}", fingerprint.0),
        };
        let entry = Entry { last, finding, rank, place };
        let Some(position) = known else {
            self.counts[severity as usize] += 1;
            *self.names.entry(cause.0).or_default() += 1;
            self.positions.insert(key, self.entries.len());
            occurrences.push(self.entries.len());
            self.entries.push(entry);
            return self.entries.last().map(|entry| &entry.finding);
        };
        let replaced = std::mem::replace(&mut self.entries[position], entry);
        (replaced.finding.severity < severity).then(|| &self.entries[position].finding)
    }

    /// Settles how many submissions preceded a call that was checked before it had its place.
    pub fn place(&mut self, call: Position, submits: u64) {
        let placed = self.entries.iter_mut().filter(|entry| entry.finding.at.position == call);
        placed.for_each(|entry| entry.finding.submit = submits);
    }

    pub fn fingerprint(&self, position: usize) -> &str {
        &self.entries[position].finding.fingerprint
    }

    pub fn findings(&self) -> Vec<Finding> {
        let is_superseded = |entry: &Entry| {
            entry.finding.severity == Severity::Note && self.discards.contains(&entry.place)
        };
        let mut entries = Vec::from_iter(self.entries.iter().filter(|entry| !is_superseded(entry)));
        entries
            .sort_by_key(|entry| (entry.finding.submit, entry.rank.1, entry.rank.2, entry.rank.3));
        entries.into_iter().map(|entry| entry.finding.clone()).collect()
    }
}
