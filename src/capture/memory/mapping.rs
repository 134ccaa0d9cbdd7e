//! The pages of one mapped allocation: what the host sees, what the device sees, and their twins.
//!
//! Offsets count from the start of the allocation. The application and the GPU write these pages
//! while we read them, so bytes are copied to the stack before they are compared.

use super::bytes::{self, differing};
use crate::platform::{self, Pages, Watcher};
use fixedbitset::FixedBitSet;
use memmap2::MmapMut;
use std::ops::Range;

/// Bytes compared at a time.
const STRIDE: usize = 4096;

pub struct Mapping {
    size: usize,
    page: usize,
    /// The driver's address of offset 0.
    device: usize,
    cached: bool,
    /// Without these, the host writes `device` itself.
    shadow: Option<Pages>,
    /// The kernel says which shadow pages were written.
    watched: bool,
    /// Zero pages until they are used.
    twin: MmapMut,
    has_twin: FixedBitSet,
    /// Pages whose bytes the device and the capture have had whole.
    synced: FixedBitSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PageState {
    pub has_twin: bool,
    pub synced: bool,
}

#[derive(Clone, Copy)]
pub enum Side {
    Host,
    Twin,
}

/// Appends a run to a sorted list, joining it to the last one if they touch.
pub fn append(runs: &mut Vec<Range<usize>>, run: Range<usize>) {
    match runs.last_mut() {
        Some(last) if last.end == run.start => last.end = run.end,
        _ => runs.push(run),
    }
}

impl Mapping {
    /// # Safety
    /// Every offset that is later passed to a method is readable and writable at `device`, which
    /// [`Self::rebase`] may change.
    pub unsafe fn direct(device: usize, size: usize, cached: bool) -> Option<Self> {
        let page = platform::page_size();
        let pages = FixedBitSet::with_capacity(size.div_ceil(page));
        let twin = platform::zeroed_pages(size.next_multiple_of(page))?;
        Some(Self {
            size,
            page,
            device,
            cached,
            shadow: None,
            watched: false,
            twin,
            has_twin: pages.clone(),
            synced: pages,
        })
    }

    /// # Safety
    /// `map` returns the address of all `size` bytes, and they stay mapped.
    pub unsafe fn shadowed(
        map: impl FnOnce() -> Option<usize>,
        size: usize,
        cached: bool,
        watcher: &mut Watcher,
    ) -> Option<Self> {
        // SAFETY: the caller's promise, once `device` is set below.
        let mut mapping = unsafe { Self::direct(0, size, cached)? };
        let shadow = watcher.pages(mapping.twin.len())?;
        mapping.watched = watcher.watch(&shadow);
        mapping.shadow = Some(shadow);
        mapping.device = map()?;
        Some(mapping)
    }

    /// # Safety
    /// As for [`Self::direct`].
    pub unsafe fn rebase(&mut self, device: usize) {
        self.device = device;
    }

    pub fn is_shadowed(&self) -> bool {
        self.shadow.is_some()
    }

    pub fn is_watched(&self) -> bool {
        self.watched
    }

    /// Its addresses, if [`Watcher::survey`] reports their writes.
    pub fn surveyed(&self) -> Option<Range<usize>> {
        self.shadow.as_ref().filter(|it| self.watched && it.are_surveyed()).map(Pages::addresses)
    }

    /// The application's address of offset 0.
    pub fn host(&self) -> usize {
        self.shadow.as_ref().map_or(self.device, |shadow| shadow.addresses().start)
    }

    fn pages(&self, bytes: &Range<usize>) -> Range<usize> {
        bytes.start / self.page..bytes.end.div_ceil(self.page)
    }

    /// The whole pages that `bytes` touches.
    pub fn widen(&self, bytes: &Range<usize>) -> Range<usize> {
        let pages = self.pages(bytes);
        pages.start * self.page..(pages.end * self.page).min(self.size)
    }

    /// Splits `bytes` where the state of its pages changes.
    pub fn split(&self, bytes: Range<usize>) -> Vec<(Range<usize>, PageState)> {
        let mut parts: Vec<(Range<usize>, PageState)> = Vec::new();
        for page in self.pages(&bytes) {
            let state = PageState { has_twin: self.has_twin[page], synced: self.synced[page] };
            let part = (page * self.page).max(bytes.start)..((page + 1) * self.page).min(bytes.end);
            match parts.last_mut() {
                Some(last) if last.1 == state => last.0.end = part.end,
                _ => parts.push((part, state)),
            }
        }
        parts
    }

    pub fn all_twinned_and_synced(&self, bytes: &Range<usize>) -> bool {
        [&self.has_twin, &self.synced]
            .iter()
            .all(|set| set.contains_all_in_range(self.pages(bytes)))
    }

    pub fn mark_twinned(&mut self, bytes: &Range<usize>) {
        self.has_twin.insert_range(self.pages(bytes));
    }

    pub fn set_synced(&mut self, bytes: &Range<usize>, synced: bool) {
        self.synced.set_range(self.pages(bytes), synced);
    }

    /// The runs that the host may have written since they were last asked for. For shadow pages
    /// these are whole pages, and may reach past `bytes`.
    pub fn take_suspects(
        &mut self,
        bytes: Range<usize>,
        watcher: Option<&Watcher>,
    ) -> Vec<Range<usize>> {
        let Some((watcher, shadow)) = watcher.zip(self.shadow.as_ref()) else { return vec![bytes] };
        let (host, size, pages) = (self.host(), self.size, self.pages(&bytes));
        let addresses = host + pages.start * self.page..host + pages.end * self.page;
        let mut runs = Vec::new();
        let mut found =
            |run: Range<usize>| append(&mut runs, run.start - host..(run.end - host).min(size));
        let asked = match self.watched {
            true => watcher.take_written(shadow, addresses, &mut found),
            false => watcher.touched(addresses, &mut found),
        };
        if asked.is_ok() { runs } else { vec![self.widen(&bytes)] }
    }

    /// The device's bytes; the host's where those are slow to read.
    pub fn settled_bytes(&self, bytes: Range<usize>) -> &[u8] {
        let host = self.bytes(Side::Host, bytes.clone());
        let device = self.device.wrapping_add(bytes.start) as *const u8;
        // SAFETY: within the allocation, and the slice is only ever copied from.
        if self.cached { unsafe { std::slice::from_raw_parts(device, host.len()) } } else { host }
    }

    /// The bytes of one side. The host's may change while they are read; a later scan then sends
    /// them again.
    pub fn bytes(&self, side: Side, bytes: Range<usize>) -> &[u8] {
        assert!(bytes.start <= bytes.end && bytes.end <= self.size);
        match side {
            Side::Twin => &self.twin[bytes],
            // SAFETY: within the allocation, and the slice is only ever copied from.
            Side::Host => unsafe {
                std::slice::from_raw_parts(
                    self.host().wrapping_add(bytes.start) as *const u8,
                    bytes.len(),
                )
            },
        }
    }

    pub fn write_device(&self, side: Side, bytes: Range<usize>) {
        if self.is_shadowed() {
            let source = self.bytes(side, bytes.clone());
            // SAFETY: the driver has all of a shadowed allocation mapped, and `bytes` was checked.
            unsafe {
                source
                    .as_ptr()
                    .copy_to_nonoverlapping((self.device + bytes.start) as *mut u8, source.len())
            };
        }
    }

    /// Calls `visit` with each piece of `bytes` and a copy of what is at `base` there.
    fn each_piece(
        base: usize,
        cached: bool,
        bytes: Range<usize>,
        mut visit: impl FnMut(Range<usize>, &[u8]),
    ) {
        let mut copy = [0; STRIDE];
        for start in bytes.clone().step_by(STRIDE) {
            let piece = start..(start + STRIDE).min(bytes.end);
            let copy = &mut copy[..piece.len()];
            // SAFETY: callers pass one of this mapping's bases, with offsets that are mapped there.
            unsafe { bytes::read(base.wrapping_add(start) as *const u8, copy, cached) };
            visit(piece, copy);
        }
    }

    fn host_is_cached(&self) -> bool {
        self.cached || self.is_shadowed()
    }

    pub fn copy_host_to_twin(&mut self, bytes: Range<usize>) {
        Self::each_piece(self.host(), self.host_is_cached(), bytes, |piece, host| {
            self.twin[piece].copy_from_slice(host);
        });
    }

    pub fn copy_device_to_twin(&mut self, bytes: Range<usize>) {
        Self::each_piece(self.device, self.cached, bytes, |piece, device| {
            self.twin[piece].copy_from_slice(device);
        });
    }

    /// Brings the twin up to date with the host, and appends the runs that changed.
    pub fn take_host_changes(
        &mut self,
        bytes: Range<usize>,
        bridge: usize,
        runs: &mut Vec<Range<usize>>,
    ) {
        Self::each_piece(self.host(), self.host_is_cached(), bytes, |piece, host| {
            let (start, twin, before) = (piece.start, &mut self.twin[piece], runs.last().cloned());
            differing(host, twin, bridge, |run| append(runs, start + run.start..start + run.end));
            if runs.last() != before.as_ref() {
                twin.copy_from_slice(host);
            }
        });
    }

    /// Brings the twin up to date with the device, and calls `changed` with each run that differed.
    pub fn take_device_changes(
        &mut self,
        bytes: Range<usize>,
        bridge: usize,
        mut changed: impl FnMut(&Self, Range<usize>),
    ) {
        let mut runs = Vec::new();
        Self::each_piece(self.device, self.cached, bytes, |piece, device| {
            let (start, twin) = (piece.start, &mut self.twin[piece]);
            differing(device, twin, bridge, |run| runs.push(start + run.start..start + run.end));
            if !runs.is_empty() {
                twin.copy_from_slice(device);
            }
            runs.drain(..).for_each(|run| changed(self, run));
        });
    }

    /// Copies bytes of the twin to the shadow.
    pub fn show(&self, bytes: Range<usize>) {
        if let Some(shadow) = &self.shadow {
            let twin = &self.twin[bytes.clone()];
            // SAFETY: the twin has these offsets, and the shadow is as large.
            unsafe {
                twin.as_ptr().copy_to_nonoverlapping(
                    (shadow.addresses().start + bytes.start) as *mut u8,
                    twin.len(),
                )
            };
        }
    }

    /// From the first to the last byte of a shadow's `bytes` that the host has changed since the
    /// last scan. All of its pages are in the given state.
    pub fn host_changed(&self, bytes: Range<usize>, state: PageState) -> Option<Range<usize>> {
        // A synced page without a twin is on the device just as the host had it.
        let prior = if state.synced && !state.has_twin {
            (self.device, self.cached)
        } else {
            (self.twin.as_ptr() as usize, true)
        };
        let mut changed: Option<Range<usize>> = None;
        Self::each_piece(prior.0, prior.1, bytes, |piece, prior| {
            Self::each_piece(self.host(), true, piece.clone(), |_, host| {
                differing(host, prior, STRIDE, |run| {
                    changed.get_or_insert(piece.start + run.start..0).end = piece.start + run.end;
                });
            });
        });
        changed
    }
}
