//! One allocation's bookkeeping: who may be writing which bytes, and so what a scan may send.
//!
//! Bytes are *contested* while pending work may write them, or while an opaque resource lives in
//! them. Of those only the host's changes are sent; other bytes of a dirty page may be sent as they are.

use super::mapping::{Mapping, PageState, Side, append};
use super::{Memory, Sink};
use crate::audit::{DeviceUse, Work};
use crate::codec::Id;
use crate::format::annotation::Annotation;
use crate::platform::Watcher;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The most that one fill block holds.
const FILL_SIZE: usize = 256 << 10;
/// Equal bytes between two changes are sent too if that is cheaper than another fill block.
const FILL_BRIDGE: usize = 64;
/// No `nonCoherentAtomSize` is larger.
const LARGEST_ATOM: usize = 256;
/// How many unflushed ranges of an allocation are reported at one submit.
const UNFLUSHED_LIMIT: usize = 64;
/// Results up to this size may be a flag, and so may this much at either end of larger ones.
const SMALL: usize = 4 << 10;
const EDGE: usize = 64;

/// Bytes that the device may have written.
pub struct Results {
    pub bytes: Range<usize>,
    is_overwritten: bool,
}

struct Pending {
    work: Work,
    bytes: Range<usize>,
    kind: DeviceUse,
    /// See [`Allocation::grow_older`].
    age: u8,
}

pub struct Allocation {
    id: Id,
    pub memory: Memory,
    mapping: Option<Mapping>,
    /// What the application has mapped now.
    mapped: Option<Range<usize>>,
    writes: Vec<Pending>,
    reads: Vec<Pending>,
    /// What the device may have written before there was a mapping.
    written_unseen: RangeSet<usize>,
    opaque: FxHashMap<Id, Vec<Range<usize>>>,
    /// The union of `opaque`; `None` when that has to be worked out again.
    opaque_bytes: Option<RangeSet<usize>>,
    unflushed: RangeSet<usize>,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty())
}

impl Allocation {
    pub fn new(id: Id, memory: Memory) -> Self {
        // SAFETY: imported memory stays valid until the allocation is freed.
        let imported = |address| unsafe { Mapping::direct(address, memory.size, true) };
        let mapping = memory.host_pointer.and_then(imported);
        let (writes, reads, written_unseen, opaque, unflushed) = Default::default();
        Self {
            id,
            memory,
            mapping,
            mapped: None,
            writes,
            reads,
            written_unseen,
            opaque,
            opaque_bytes: None,
            unflushed,
        }
    }

    fn clip(&self, bytes: &Range<usize>) -> Option<Range<usize>> {
        overlap(bytes, &(0..self.memory.size))
    }

    /// The part of `bytes` whose host side can be read now.
    fn reachable(&self, bytes: &Range<usize>) -> Option<Range<usize>> {
        match &self.mapped {
            Some(mapped) if !self.is_shadowed() => overlap(bytes, mapped),
            _ if self.is_shadowed() || self.memory.host_pointer.is_some() => self.clip(bytes),
            _ => None,
        }
    }

    pub fn is_shadowed(&self) -> bool {
        self.mapping.as_ref().is_some_and(Mapping::is_shadowed)
    }

    /// Its shadow's addresses, if a scan has nothing to do here until a survey finds a write in them.
    pub fn surveyed(&self) -> Option<Range<usize>> {
        self.mapping.as_ref().filter(|_| self.memory.cache.is_none())?.surveyed()
    }

    pub fn contents(&self) -> Option<(usize, &[u8])> {
        let (mapping, bytes) = self.mapping.as_ref().zip(self.reachable(&(0..usize::MAX)))?;
        if let Some(cache) = self.memory.cache.as_ref().filter(|_| mapping.is_shadowed()) {
            cache.invalidate(bytes.clone());
        }
        Some((bytes.start, mapping.settled_bytes(bytes)))
    }

    pub fn has_pending_results(&self) -> bool {
        self.is_shadowed() && !self.writes.is_empty()
    }

    pub fn map_shadow(
        &mut self,
        bytes: Range<usize>,
        map_whole: impl FnOnce() -> Option<usize>,
        watcher: &mut Watcher,
    ) -> Option<usize> {
        if self.mapping.is_none() && !self.memory.shared {
            // SAFETY: that is what `map_whole` does.
            let mut mapping = unsafe {
                Mapping::shadowed(map_whole, self.memory.size, self.memory.cached, watcher)?
            };
            self.opaque.values().flatten().for_each(|bytes| mapping.mark_twinned(bytes));
            for written in std::mem::take(&mut self.written_unseen) {
                let pages = mapping.widen(&written);
                self.memory.cache.iter().for_each(|cache| cache.invalidate(pages.clone()));
                mapping.take_device_changes(pages.clone(), usize::MAX, Mapping::show);
                mapping.mark_twinned(&pages);
                mapping.set_synced(&pages, true);
            }
            self.mapping = Some(mapping);
        }
        let host = self.mapping.as_ref().filter(|mapping| mapping.is_shadowed())?.host();
        self.mapped = self.clip(&bytes);
        Some(host + bytes.start)
    }

    pub fn drop_shadow(&mut self) -> bool {
        self.mapping.take_if(|mapping| mapping.is_shadowed()).is_some()
    }

    pub fn map_direct(&mut self, bytes: Range<usize>, address: usize) {
        let base = address.wrapping_sub(bytes.start);
        // SAFETY: `reachable` keeps every access inside what is mapped.
        unsafe {
            match &mut self.mapping {
                _ if self.memory.host_pointer.is_some() => {}
                Some(mapping) => mapping.rebase(base),
                None => self.mapping = Mapping::direct(base, self.memory.size, self.memory.cached),
            }
        }
        self.mapped = self.clip(&bytes);
        // The state is kept by the page, and the rest of an edge page was out of reach.
        if let (Some(mapping), Some(mapped)) = (&mut self.mapping, &self.mapped) {
            for edge in [mapped.start..mapped.start + 1, mapped.end - 1..mapped.end] {
                mapping.set_synced(&edge, false);
            }
        }
    }

    pub fn unmap(&mut self) {
        self.mapped = None;
    }

    /// The contested bytes among `bytes`.
    fn contested(&mut self, bytes: &Range<usize>) -> RangeSet<usize> {
        let opaque = self
            .opaque_bytes
            .get_or_insert_with(|| self.opaque.values().flatten().cloned().collect());
        // Writing back a cache line would carry stale neighbours onto the device's results.
        let atom = if self.memory.cache.is_some() { LARGEST_ATOM } else { 1 };
        (self.writes.iter().map(|write| &write.bytes).chain(opaque.overlapping(bytes)))
            .filter_map(|range| {
                overlap(&(range.start / atom * atom..range.end.next_multiple_of(atom)), bytes)
            })
            .collect()
    }

    /// Sends what the host has written in and around `bytes` to the device and the capture.
    pub fn scan(&mut self, bytes: Range<usize>, watcher: Option<&Watcher>, sink: &mut dyn Sink) {
        let Some((bytes, mapping)) = self.reachable(&bytes).zip(self.mapping.as_mut()) else {
            return;
        };
        let suspects = mapping.take_suspects(bytes, watcher);
        let parts: Vec<_> = suspects.into_iter().flat_map(|run| mapping.split(run)).collect();
        self.report_changed_reads(&parts, sink);
        self.send(parts, false, sink);
    }

    /// Sends the host's side of each part. With `twinned`, each has a twin afterwards.
    fn send(&mut self, parts: Vec<(Range<usize>, PageState)>, twinned: bool, sink: &mut dyn Sink) {
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return };
        let span = first.0.start..last.0.end;
        let is_coherent = self.memory.cache.is_none();
        let twinned =
            twinned || !is_coherent || !self.mapping.as_ref().is_some_and(Mapping::is_watched);
        let needs_contest = twinned || parts.iter().any(|part| part.1.has_twin);
        let contested = if needs_contest { self.contested(&span) } else { RangeSet::new() };
        let mut runs = Vec::new();
        for (part, state) in parts {
            let Some(mapping) = &mut self.mapping else { return };
            mapping.set_synced(&part, true);
            if !state.has_twin && !twinned {
                self.emit(Side::Host, std::slice::from_ref(&part), sink);
                continue;
            }
            mapping.mark_twinned(&part);
            let (mut exact, mut whole) = (Vec::new(), Vec::new());
            for free in contested.gaps(&part) {
                match (is_coherent, state.synced && state.has_twin) {
                    (true, true) => mapping.take_host_changes(free, FILL_BRIDGE, &mut exact),
                    (true, false) => {
                        mapping.copy_host_to_twin(free.clone());
                        whole.push(free);
                    }
                    (false, synced) => {
                        mapping.take_host_changes(free.clone(), 1, &mut exact);
                        whole.extend((!synced).then_some(free));
                    }
                }
            }
            // Through the driver's own pointer, the host's changes cannot be told from the device's.
            if mapping.is_shadowed() {
                for bytes in contested.overlapping(&part).filter_map(|bytes| overlap(bytes, &part))
                {
                    mapping.take_host_changes(bytes, 1, &mut exact);
                }
                if !is_coherent {
                    self.unflushed.extend(exact.iter().cloned());
                }
            }
            exact.append(&mut whole);
            exact.sort_unstable_by_key(|run| (run.start, std::cmp::Reverse(run.end)));
            for run in exact {
                if runs.last().is_none_or(|last: &Range<usize>| last.end <= run.start) {
                    append(&mut runs, run);
                } else if let Some(last) = runs.last_mut() {
                    last.end = last.end.max(run.end);
                }
            }
        }
        self.emit(Side::Twin, &runs, sink);
    }

    /// Copies sorted runs to the device and the capture.
    fn emit(&self, side: Side, runs: &[Range<usize>], sink: &mut dyn Sink) {
        let Some(mapping) = &self.mapping else { return };
        let recorded =
            self.mapped.clone().or(self.memory.host_pointer.map(|_| 0..self.memory.size));
        // A changed number often keeps a byte or two; a block for each piece would be absurd.
        for group in runs.chunk_by(|a, b| b.start - a.end < 4) {
            let span = group[0].start..group[group.len() - 1].end;
            if group.len() > 1 {
                group.iter().for_each(|run| mapping.write_device(side, run.clone()));
            }
            for start in span.clone().step_by(FILL_SIZE) {
                let piece = start..(start + FILL_SIZE).min(span.end);
                if group.len() == 1 {
                    mapping.write_device(side, piece.clone());
                }
                if let Some(piece) =
                    recorded.as_ref().and_then(|recorded| overlap(&piece, recorded))
                {
                    let mapped_at = self.mapped.as_ref().map(|mapped| mapped.start);
                    sink.fill(self.id, mapped_at, piece.start, mapping.bytes(side, piece));
                }
            }
            if let Some(cache) = self.memory.cache.as_ref().filter(|_| mapping.is_shadowed()) {
                cache.flush(mapping.widen(&span));
            }
        }
    }

    /// Says where the host has changed bytes that pending work reads. `parts` is sorted.
    fn report_changed_reads(&mut self, parts: &[(Range<usize>, PageState)], sink: &mut dyn Sink) {
        if self.reads.is_empty() || parts.is_empty() || !self.is_shadowed() {
            return;
        }
        let Some(mapping) = &self.mapping else { return };
        for read in &self.reads {
            let first = parts.partition_point(|part| part.0.end <= read.bytes.start);
            let mut touched = parts[first..]
                .iter()
                .map_while(|(part, state)| Some((overlap(part, &read.bytes)?, *state)));
            if let Some(bytes) =
                touched.find_map(|(bytes, state)| mapping.host_changed(bytes, state))
            {
                let (offset, size) = (bytes.start as u64, bytes.len() as u64);
                sink.annotate(Annotation::HostWrite { memory: self.id.0, offset, size });
            }
        }
    }

    /// From the first to the last byte that pending work reads.
    pub fn pending_reads(&self) -> Option<Range<usize>> {
        let reads = self.reads.iter().map(|read| read.bytes.clone()).filter(|_| self.is_shadowed());
        reads.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    pub fn note_flushed(&mut self, bytes: Range<usize>) {
        if !bytes.is_empty() {
            self.unflushed.remove(bytes);
        }
    }

    pub fn report_unflushed(&self, sink: &mut dyn Sink) {
        for bytes in self.unflushed.iter().take(UNFLUSHED_LIMIT) {
            let (offset, size) = (bytes.start as u64, bytes.len() as u64);
            sink.annotate(Annotation::Unflushed { memory: self.id.0, offset, size });
        }
    }

    /// Notes an access of submitted work.
    pub fn start(&mut self, work: Work, bytes: Range<usize>, kind: DeviceUse, sink: &mut dyn Sink) {
        let Some(bytes) = self.clip(&bytes) else { return };
        if kind == DeviceUse::Reads {
            return self.reads.push(Pending { work, bytes, kind, age: 0 });
        }
        match &mut self.mapping {
            None => self.written_unseen.insert(bytes.clone()),
            Some(mapping) if mapping.is_shadowed() && !mapping.all_twinned_and_synced(&bytes) => {
                // Until all three sides of a page are equal, a difference says nothing.
                let mut parts = mapping.split(mapping.widen(&bytes));
                for (part, _) in parts.iter().filter(|part| part.1.synced && !part.1.has_twin) {
                    mapping.copy_device_to_twin(part.clone());
                    mapping.mark_twinned(part);
                }
                parts.retain(|part| !part.1.synced);
                self.send(parts, true, sink);
            }
            Some(_) => {}
        }
        self.writes.push(Pending { work, bytes, kind, age: 0 });
    }

    /// Counts one more period for each pending write, and returns the most that any has now.
    pub fn grow_older(&mut self) -> u8 {
        self.writes.iter_mut().for_each(|write| write.age = write.age.saturating_add(1));
        self.writes.first().map_or(0, |oldest| oldest.age)
    }

    pub fn has_reads(&self) -> bool {
        !self.reads.is_empty()
    }

    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    /// Lists the pending writes to shadowed memory that `wanted` picks. No large range covers a small
    /// one, and its two ends, where a header or a flag would be, count as small.
    pub fn results(&self, wanted: impl Fn(Work) -> bool, mut found: impl FnMut(Results)) {
        let picked = self.writes.iter().filter(|write| self.is_shadowed() && wanted(write.work));
        let mut picked: Vec<_> = picked.collect();
        picked.sort_unstable_by_key(|write| (write.bytes.len(), write.bytes.start));
        let mut listed = RangeSet::new();
        for Pending { bytes, kind, .. } in picked {
            let edge = if bytes.len() > SMALL { EDGE } else { 0 };
            let (from, to) = (bytes.start + edge, bytes.end - edge);
            for part in
                [bytes.start..from, to..bytes.end, from..to].iter().filter(|it| !it.is_empty())
            {
                let is_overwritten = *kind == DeviceUse::Overwrites;
                listed.gaps(part).for_each(|bytes| found(Results { bytes, is_overwritten }));
            }
            listed.insert(bytes.clone());
        }
    }

    /// Brings the twin up to date with the device. Large results go on to the shadow at once, and
    /// the changed runs of small ones to `hold`, for [`Self::show`].
    pub fn fetch(&mut self, results: Results, mut hold: impl FnMut(Range<usize>)) {
        let (Results { bytes, is_overwritten }, Some(mapping)) = (results, &mut self.mapping)
        else {
            return;
        };
        self.memory.cache.iter().for_each(|cache| cache.invalidate(mapping.widen(&bytes)));
        // The host has no say in bytes that are all overwritten, so those may cross in bulk.
        let (bridge, is_small) =
            (if is_overwritten { usize::MAX } else { 1 }, bytes.len() <= SMALL);
        mapping.take_device_changes(bytes, bridge, |mapping, run| match is_small {
            true => hold(run),
            false => mapping.show(run),
        });
    }

    pub fn show(&self, run: Range<usize>) {
        self.mapping.iter().for_each(|mapping| mapping.show(run.clone()));
    }

    pub fn finish(&mut self, has_finished: impl Fn(Work) -> bool, sink: &mut dyn Sink) {
        self.reads.retain(|read| !has_finished(read.work));
        let done: Vec<_> = self.writes.extract_if(.., |write| has_finished(write.work)).collect();
        if self.is_shadowed() {
            return;
        }
        // The twin must learn the results now, or a host write that undoes them would not show.
        for write in done {
            let reachable = self.reachable(&write.bytes).filter(|bytes| *bytes == write.bytes);
            let Some(mapping) = &mut self.mapping else { return };
            match reachable {
                Some(bytes) if write.kind == DeviceUse::Overwrites => {
                    mapping.copy_host_to_twin(bytes)
                }
                Some(bytes) => {
                    let mut parts = mapping.split(bytes);
                    parts.retain(|part| part.1.synced);
                    self.send(parts, true, sink);
                }
                None => mapping.set_synced(&write.bytes, false),
            }
        }
    }

    pub fn finish_reads(&mut self) {
        self.reads.clear();
    }

    pub fn bind_opaque(
        &mut self,
        resource: Id,
        bytes: Range<usize>,
        watcher: Option<&Watcher>,
        sink: &mut dyn Sink,
    ) {
        let Some(bytes) = self.clip(&bytes) else { return };
        if self.is_shadowed() {
            self.scan(bytes.clone(), watcher, sink);
        }
        if let Some(mapping) = self.mapping.as_mut().filter(|mapping| mapping.is_shadowed()) {
            // A page that was never written equals its twin already: both are zero.
            for (part, state) in mapping.split(mapping.widen(&bytes)) {
                if state.synced && !state.has_twin {
                    mapping.copy_device_to_twin(part);
                }
            }
            mapping.mark_twinned(&bytes);
        }
        self.opaque_bytes.iter_mut().for_each(|all| all.insert(bytes.clone()));
        self.opaque.entry(resource).or_default().push(bytes);
    }

    pub fn unbind_opaque(&mut self, resource: Id) {
        self.opaque_bytes = None;
        for bytes in self.opaque.remove(&resource).unwrap_or_default() {
            // The device holds the resource's bytes there, whatever the twin says.
            self.mapping.iter_mut().for_each(|mapping| mapping.set_synced(&bytes, false));
        }
    }
}
