//! Finds what the host writes to mapped memory, without signals.
//!
//! The application gets *shadow pages* of ours in place of the driver's, because drivers' own
//! mappings cannot be watched and may be very slow to read. Two flows keep the sides equal:
//!
//! ```text
//!                 scan: before any call that releases work
//!   shadow pages  ----------------------------------------->  driver's memory, and the capture
//!                 <-----------------------------------------
//!                 refresh: before any call that reveals completion returns
//! ```
//!
//! A scan copies whole dirty pages. A page that the GPU may write too gets a *twin*, a copy of what
//! both sides last agreed on, and then only bytes that differ from the twin cross in either
//! direction. So stale host bytes never land on the GPU's results, live or in replay.
//!
//! Memory that is shared outside Vulkan keeps the driver's pointer, and is compared with its twin.

mod allocation;
mod bytes;
mod mapping;
mod open;
#[cfg(test)]
mod tests;

use crate::audit::{DeviceAccess, DeviceUse, Work};
use crate::codec::Id;
use crate::format::annotation::Annotation;
use crate::log::log;
use crate::platform::Watcher;
use crate::settings::MemoryTracking as Method;
use allocation::{Allocation, Results};
use open::Open;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::ops::Range;

/// Cache maintenance of memory that is not coherent.
pub trait Cache: Send {
    fn flush(&self, bytes: Range<usize>);
    fn invalidate(&self, bytes: Range<usize>);
}

/// A host-visible allocation.
pub struct Memory {
    /// The scope of its device.
    pub device: u32,
    pub size: usize,
    /// The host reads it at the speed of ordinary memory.
    pub cached: bool,
    /// Another API or process may touch it.
    pub shared: bool,
    /// The application's own memory that it was imported from.
    pub host_pointer: Option<usize>,
    pub cache: Option<Box<dyn Cache>>,
}

/// Where the results of a scan go.
pub trait Sink {
    /// `offset` is from the start of the allocation, and `mapped_at` where its mapping starts, if
    /// the application has it mapped.
    fn fill(&mut self, memory: Id, mapped_at: Option<usize>, offset: usize, bytes: &[u8]);
    fn annotate(&mut self, annotation: Annotation);
}

/// Stands for all work once the auditor can no longer say what work writes.
const UNKNOWN_WORK: Work = Work(u64::MAX);
/// Work that is pending for so many periods is no frame in flight, and may never be asked about.
const OVERDUE: u8 = 8;

pub struct Tracker {
    method: Method,
    watcher: Option<Watcher>,
    allocations: FxHashMap<Id, Allocation>,
    open: Open,
    /// Those that unfinished work reads, and those that it writes.
    read: BTreeSet<Id>,
    written: BTreeSet<Id>,
    /// Those that each unfinished work touches.
    touched: FxHashMap<Work, SmallVec<[Id; 4]>>,
    /// The allocation behind each resource whose writes the auditor does not report.
    opaque: FxHashMap<Id, SmallVec<[Id; 1]>>,
    blind: bool,
    /// The program has lately learnt of completion through Vulkan.
    was_asked: bool,
}

fn narrow(bytes: &Range<u64>) -> Range<usize> {
    let fit = |offset| usize::try_from(offset).unwrap_or(usize::MAX);
    fit(bytes.start)..fit(bytes.end)
}

impl Tracker {
    /// Stands for a host image copy.
    pub const DRIVER_WORK: Work = Work(u64::MAX - 1);

    pub fn new(method: Method) -> Self {
        let (allocations, open, read, written, touched, opaque) = Default::default();
        Self {
            method,
            watcher: None,
            allocations,
            open,
            read,
            written,
            touched,
            opaque,
            blind: false,
            was_asked: false,
        }
    }

    pub fn allocate(&mut self, id: Id, memory: Memory) {
        if memory.host_pointer.is_some() {
            self.open.insert(id, None);
        }
        self.allocations.insert(id, Allocation::new(id, memory));
    }

    pub fn free(&mut self, id: Id) {
        if let Some(allocation) = self.allocations.remove(&id) {
            self.open.remove(id, allocation.surveyed());
            self.read.remove(&id);
            self.written.remove(&id);
        }
    }

    /// Forgets what a device that is being destroyed has leaked.
    pub fn free_device(&mut self, device: u32) {
        let own = self.allocations.iter().filter(|it| it.1.memory.device == device);
        Vec::from_iter(own.map(|it| *it.0)).into_iter().for_each(|id| self.free(id));
    }

    pub fn tracks(&self, id: Id) -> bool {
        self.allocations.contains_key(&id)
    }

    /// Maps shadow pages, and returns the address of `offset` in them. `map_whole` maps all of the
    /// allocation in the driver, which then stays mapped. `None` means that the application has to
    /// get the driver's pointer.
    pub fn map_shadow(
        &mut self,
        id: Id,
        bytes: Range<u64>,
        map_whole: impl FnOnce() -> Option<usize>,
    ) -> Option<usize> {
        let may_shadow = self.method != Method::Direct && !self.blind;
        let allocation =
            self.allocations.get_mut(&id).filter(|it| may_shadow || it.is_shadowed())?;
        let watcher = self.watcher.get_or_insert_with(|| {
            Watcher::new(self.method == Method::Auto, |error| {
                log!(Debug, "no dirty-page tracking, so mapped memory is compared: {error}")
            })
        });
        let address = allocation.map_shadow(narrow(&bytes), map_whole, watcher)?;
        self.open.insert(id, allocation.surveyed());
        Some(address)
    }

    /// Gives up an allocation's shadow pages. If it had any, the driver still has it mapped.
    pub fn drop_shadow(&mut self, id: Id) -> bool {
        self.allocations.get_mut(&id).is_some_and(Allocation::drop_shadow)
    }

    /// Notes that the application got the driver's pointer, `address`, to these bytes.
    pub fn map_direct(&mut self, id: Id, bytes: Range<u64>, address: usize) {
        if let Some(allocation) = self.allocations.get_mut(&id) {
            allocation.map_direct(narrow(&bytes), address);
            self.open.insert(id, None);
        }
    }

    /// What an idle device and the host agree that mapped memory holds, and where that starts.
    pub fn contents(&self, id: Id) -> Option<(usize, &[u8])> {
        self.allocations.get(&id)?.contents()
    }

    /// Whether the driver must be kept from unmapping it.
    pub fn is_shadowed(&self, id: Id) -> bool {
        self.allocations.get(&id).is_some_and(Allocation::is_shadowed)
    }

    pub fn unmap(&mut self, id: Id, sink: &mut dyn Sink) {
        let Some(allocation) = self.allocations.get_mut(&id) else { return };
        allocation.scan(0..usize::MAX, self.watcher.as_ref(), sink);
        allocation.unmap();
        if allocation.memory.host_pointer.is_none() {
            self.open.remove(id, allocation.surveyed());
        }
    }

    /// The application flushes these bytes.
    pub fn flush(&mut self, id: Id, bytes: Range<u64>, sink: &mut dyn Sink) {
        // On coherent memory it means nothing, and the next release of work scans anyway.
        if let Some(allocation) =
            self.allocations.get_mut(&id).filter(|it| it.memory.cache.is_some())
        {
            allocation.scan(narrow(&bytes), self.watcher.as_ref(), sink);
            allocation.note_flushed(narrow(&bytes));
        }
    }

    /// Passes on all that the host has written, ahead of a call that lets the device see it.
    pub fn scan(&mut self, device: u32, sink: &mut dyn Sink) {
        for id in self.open.suspects(self.watcher.as_ref()) {
            if let Some(allocation) =
                self.allocations.get_mut(&id).filter(|it| it.memory.device == device)
            {
                allocation.scan(0..usize::MAX, self.watcher.as_ref(), sink);
                allocation.report_unflushed(sink);
            }
        }
    }

    /// Looks for host writes to what pending work reads, ahead of a call that may retire that work.
    pub fn scan_pending_reads(&mut self, sink: &mut dyn Sink) {
        if self.read.is_empty() {
            return;
        }
        for id in self.open.suspects(self.watcher.as_ref()) {
            if let Some(allocation) = self.allocations.get_mut(&id)
                && let Some(bytes) = allocation.pending_reads()
            {
                allocation.scan(bytes, self.watcher.as_ref(), sink);
            }
        }
    }

    /// Takes in what newly submitted work does, right after a scan.
    pub fn start(&mut self, accesses: impl Iterator<Item = DeviceAccess>, sink: &mut dyn Sink) {
        for DeviceAccess { work, memory, bytes, kind } in accesses {
            let Some(allocation) = self.allocations.get_mut(&memory) else { continue };
            allocation.start(work, narrow(&bytes), kind, sink);
            if kind == DeviceUse::Reads { &mut self.read } else { &mut self.written }
                .insert(memory);
            let touched = self.touched.entry(work).or_default();
            if touched.last() != Some(&memory) {
                touched.push(memory);
            }
        }
    }

    /// Shows the host the results of work that it has just seen `finished`, and of any other work:
    /// it may know more than the auditor does.
    pub fn refresh(&mut self, finished: &[Work], sink: &mut dyn Sink) {
        let everything = finished.is_empty() || self.blind;
        let mut finished = SmallVec::<[Work; 8]>::from_slice(finished);
        finished.sort_unstable();
        let has_finished = |work| finished.binary_search(&work).is_ok();
        // Slow memory is not read for work that is probably still running.
        self.fetch(|memory, work| everything || memory.cached || has_finished(work));
        let touched = finished.iter().filter_map(|work| self.touched.remove(work)).flatten();
        let mut touched = SmallVec::<[Id; 8]>::from_iter(touched);
        touched.sort_unstable();
        touched.dedup();
        for id in touched {
            let Some(allocation) = self.allocations.get_mut(&id) else { continue };
            allocation.finish(has_finished, sink);
            if !allocation.has_reads() {
                self.read.remove(&id);
            }
            if !allocation.has_writes() {
                self.written.remove(&id);
            }
        }
        self.was_asked = true;
    }

    /// Called once a period, for a program that polls mapped memory. Such a one has not asked Vulkan
    /// since the last call, or only about other work, for which slow memory was not read.
    pub fn refresh_unasked(&mut self) {
        let mut is_due = !std::mem::take(&mut self.was_asked);
        for id in self.written.iter().filter(|_| !self.blind) {
            let slow =
                self.allocations.get_mut(id).filter(|it| !it.memory.cached && it.is_shadowed());
            is_due |= slow.is_some_and(|it| it.grow_older() >= OVERDUE);
        }
        if is_due {
            self.refresh_all();
        }
    }

    /// Shows the host whatever unfinished work has written by now.
    pub fn refresh_all(&mut self) {
        self.fetch(|_, _| true);
    }

    /// Copies results to the shadow pages. The host may be polling a flag that vouches for the rest,
    /// so the smaller a range is, the earlier it is read and the later it is shown.
    fn fetch(&mut self, wanted: impl Fn(&Memory, Work) -> bool) {
        let mut results: Vec<(Id, Results)> = Vec::new();
        for (id, allocation) in
            self.written.iter().filter_map(|id| Some((*id, self.allocations.get(id)?)))
        {
            allocation
                .results(|work| wanted(&allocation.memory, work), |it| results.push((id, it)));
        }
        results.sort_by_key(|(_, it)| it.bytes.len());
        let mut held = Vec::new();
        for (id, results) in results {
            if let Some(allocation) = self.allocations.get_mut(&id) {
                allocation.fetch(results, |run| held.push((id, run)));
            }
        }
        for (id, run) in held.into_iter().rev() {
            self.allocations[&id].show(run);
        }
    }

    /// Whether work that is still running may write to shadowed memory.
    pub fn has_pending_results(&self) -> bool {
        self.written
            .iter()
            .filter_map(|id| self.allocations.get(id))
            .any(Allocation::has_pending_results)
    }

    /// Notes that a resource whose writes nobody reports, such as an optimal image, lives in these bytes.
    pub fn bind_opaque(
        &mut self,
        resource: Id,
        memory: Id,
        bytes: Range<u64>,
        sink: &mut dyn Sink,
    ) {
        if let Some(allocation) = self.allocations.get_mut(&memory) {
            allocation.bind_opaque(resource, narrow(&bytes), self.watcher.as_ref(), sink);
            self.opaque.entry(resource).or_default().push(memory);
        }
    }

    pub fn unbind_opaque(&mut self, resource: Id) {
        for memory in self.opaque.remove(&resource).unwrap_or_default() {
            if let Some(allocation) = self.allocations.get_mut(&memory) {
                allocation.unbind_opaque(resource);
            }
        }
    }

    /// The driver is about to write these bytes on the host, as [`Self::DRIVER_WORK`].
    pub fn expect_driver_writes(&mut self, memory: Id, bytes: Range<u64>, sink: &mut dyn Sink) {
        let access =
            DeviceAccess { work: Self::DRIVER_WORK, memory, bytes, kind: DeviceUse::MayWrite };
        self.start(std::iter::once(access), sink);
    }

    /// From now on nobody says what work writes, so every shadowed byte is refreshed every time.
    pub fn go_blind(&mut self, sink: &mut dyn Sink) {
        if !std::mem::replace(&mut self.blind, true) {
            let ids: Vec<Id> = self.allocations.keys().copied().collect();
            ids.into_iter().for_each(|id| self.assume_written(id, sink));
        }
    }

    fn assume_written(&mut self, memory: Id, sink: &mut dyn Sink) {
        let Some(allocation) = self.allocations.get_mut(&memory).filter(|it| it.is_shadowed())
        else {
            return;
        };
        allocation.scan(0..usize::MAX, self.watcher.as_ref(), sink);
        allocation.finish_reads();
        self.read.remove(&memory);
        let access = DeviceAccess {
            work: UNKNOWN_WORK,
            memory,
            bytes: 0..u64::MAX,
            kind: DeviceUse::MayWrite,
        };
        self.start(std::iter::once(access), sink);
    }
}
