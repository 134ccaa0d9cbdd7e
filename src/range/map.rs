//! Values over disjoint spans.
//!
//! Most maps hold one piece, and most changes hit exactly one piece or append one. The values are
//! large, so they stay where they are, and only a sorted list of small pieces is searched and shifted.
//! Touching pieces with equal values are joined, so a map shrinks again when it can.

use super::{Span, common};
use slab::Slab;
use smallvec::SmallVec;
use std::cell::Cell;
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
struct Piece {
    start: u64,
    end: u64,
    /// Its key among the values.
    value: usize,
}

impl Piece {
    #[inline]
    fn span(&self) -> Span {
        self.start..self.end
    }
}

#[derive(Clone, Debug)]
pub struct RangeMap<T> {
    pieces: SmallVec<[Piece; 1]>,
    values: Slab<T>,
    /// Where the last search ended. An access looks for its span several times in a row.
    finger: Cell<usize>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { pieces: SmallVec::new(), values: Slab::new(), finger: Cell::new(0) }
    }
}

impl<T: Clone + PartialEq> RangeMap<T> {
    /// The number of pieces.
    #[inline]
    pub fn len(&self) -> usize {
        self.pieces.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Keeps the allocations.
    #[inline]
    pub fn clear(&mut self) {
        self.pieces.clear();
        self.values.clear();
    }

    /// Empties the map and keeps the allocations.
    pub fn drain(&mut self, mut take: impl FnMut(Span, T)) {
        self.pieces.iter().for_each(|piece| take(piece.span(), self.values.remove(piece.value)));
        self.clear();
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.pieces.retain(|piece| {
            let stays = keep(&self.values[piece.value]);
            if !stays {
                self.values.remove(piece.value);
            }
            stays
        });
    }

    /// The pieces that reach into `span`, clipped to it.
    #[inline]
    pub fn get(&self, span: &Span) -> impl Iterator<Item = (Span, &T)> {
        let pieces = self.pieces[self.positions(span)].iter();
        pieces.map(|piece| (common(&piece.span(), span), &self.values[piece.value]))
    }

    /// Whether more than `count` pieces reach into `span`.
    #[inline]
    pub fn has_more_than(&self, count: usize, span: &Span) -> bool {
        self.len() > count && self.positions(span).len() > count
    }

    /// As [`Self::get`]. A change affects the whole piece, also outside `span`.
    #[inline]
    pub fn visit(&mut self, span: &Span, mut visit: impl FnMut(Span, &mut T)) {
        for piece in &self.pieces[self.positions(span)] {
            visit(common(&piece.span(), span), &mut self.values[piece.value]);
        }
    }

    /// Calls `found` with each longest part of `span` where there is no value that `counts`.
    #[inline]
    pub fn gaps(&self, span: &Span, counts: impl Fn(&T) -> bool, mut found: impl FnMut(Span)) {
        let mut next = span.start;
        for (piece, _) in self.get(span).filter(|(_, value)| counts(value)) {
            if next < piece.start {
                found(next..piece.start);
            }
            next = piece.end;
        }
        if next < span.end {
            found(next..span.end);
        }
    }

    #[inline]
    pub fn set(&mut self, span: &Span, value: T) {
        if span.is_empty() {
            return;
        }
        if let Some(only) = self.only(span) {
            return *only = value;
        }
        let positions = self.isolate(span);
        let first = positions.start;
        if positions.is_empty() {
            self.insert(first, span.clone(), value);
        } else {
            self.discard(first + 1..positions.end);
            let piece = &mut self.pieces[first];
            (piece.start, piece.end, self.values[piece.value]) = (span.start, span.end, value);
        }
        self.join(first..first + 1);
    }

    #[inline]
    pub fn remove(&mut self, span: &Span) {
        if !self.pieces.is_empty() {
            let positions = self.isolate(span);
            self.discard(positions);
        }
    }

    /// Changes the values inside `span` and leaves its gaps.
    #[inline]
    pub fn change(&mut self, span: &Span, mut change: impl FnMut(&Span, &mut T)) {
        if let Some(only) = self.only(span) {
            return change(span, only);
        }
        let positions = self.isolate(span);
        for piece in &self.pieces[positions.clone()] {
            change(&piece.span(), &mut self.values[piece.value]);
        }
        self.join(positions);
    }

    /// Changes the values inside `span`, after filling its gaps with `fresh` ones.
    #[inline]
    pub fn update(
        &mut self,
        span: &Span,
        fresh: impl Fn() -> T,
        mut change: impl FnMut(&Span, &mut T),
    ) {
        if let Some(only) = self.only(span) {
            return change(span, only);
        }
        let first = self.isolate(span).start;
        let (mut position, mut next) = (first, span.start);
        while next < span.end {
            let gap_end = self.pieces.get(position).map_or(span.end, |piece| piece.start);
            if next < gap_end {
                self.insert(position, next..gap_end.min(span.end), fresh());
            }
            let piece = self.pieces[position];
            change(&piece.span(), &mut self.values[piece.value]);
            (position, next) = (position + 1, piece.end);
        }
        self.join(first..position);
    }

    /// The value of a map that is exactly `span` in one piece.
    #[inline]
    pub fn only(&mut self, span: &Span) -> Option<&mut T> {
        match self.pieces[..] {
            [piece] if piece.span() == *span => Some(&mut self.values[piece.value]),
            _ => None,
        }
    }

    #[inline]
    fn positions(&self, span: &Span) -> Range<usize> {
        let pieces = &self.pieces[..];
        let is_before = |piece: &Piece| piece.end <= span.start;
        if span.is_empty() || pieces.last().is_none_or(is_before) {
            return pieces.len()..pieces.len();
        }
        let mut first = self.finger.get();
        if pieces.get(first).is_none_or(is_before) || first > 0 && !is_before(&pieces[first - 1]) {
            first = pieces.partition_point(is_before);
            self.finger.set(first);
        }
        let starts_inside = |piece: &Piece| piece.start < span.end;
        match pieces.get(first + 1).is_some_and(starts_inside) {
            true => first..first + pieces[first..].partition_point(starts_inside),
            false => first..first + usize::from(starts_inside(&pieces[first])),
        }
    }

    #[inline]
    fn insert(&mut self, position: usize, Span { start, end }: Span, value: T) {
        self.pieces.insert(position, Piece { start, end, value: self.values.insert(value) });
    }

    #[inline]
    fn discard(&mut self, positions: Range<usize>) {
        if !positions.is_empty() {
            self.pieces.drain(positions).for_each(|piece| drop(self.values.remove(piece.value)));
        }
    }

    /// Cuts the pieces that cross an end of `span`, and returns those inside.
    #[inline]
    fn isolate(&mut self, span: &Span) -> Range<usize> {
        let mut positions = self.positions(span);
        if positions.is_empty() {
            return positions;
        }
        if self.pieces[positions.end - 1].end > span.end {
            self.cut(positions.end - 1, span.end);
        }
        if self.pieces[positions.start].start < span.start {
            self.cut(positions.start, span.start);
            positions = positions.start + 1..positions.end + 1;
        }
        positions
    }

    fn cut(&mut self, position: usize, at: u64) {
        let Piece { end, value, .. } = self.pieces[position];
        self.pieces[position].end = at;
        self.insert(position + 1, at..end, self.values[value].clone());
    }

    /// Joins equal neighbours among the changed pieces and the two beside them.
    #[inline]
    fn join(&mut self, changed: Range<usize>) {
        let pieces = &mut self.pieces[..];
        let end = (changed.end + 1).min(pieces.len());
        let mut kept = changed.start.saturating_sub(1);
        for position in kept + 1..end {
            let (before, next) = (pieces[kept], pieces[position]);
            if before.end == next.start && self.values[before.value] == self.values[next.value] {
                pieces[kept].end = next.end;
            } else {
                kept += 1;
                pieces.swap(kept, position);
            }
        }
        self.discard(kept + 1..end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::range::EVERYTHING;

    #[test]
    fn agrees_with_an_array() {
        const SIZE: u64 = 24;
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut model) = (RangeMap::default(), [None; SIZE as usize]);
        for _ in 0..20_000 {
            let (span, value) = (random.u64(..SIZE)..random.u64(..=SIZE), random.u8(..3));
            let mut gaps = Vec::new();
            map.gaps(&span, |held| *held != value, |gap| gaps.extend(gap));
            let is_gap = |at: &u64| model[*at as usize].is_none_or(|held| held == value);
            assert_eq!(gaps, Vec::from_iter(span.clone().filter(is_gap)));

            let operation = random.u8(..4);
            match operation {
                0 => map.set(&span, value),
                1 => map.remove(&span),
                2 => map.change(&span, |_, held| *held = value.max(*held)),
                _ => map.update(&span, || 1, |_, held| *held = (*held + value) % 3),
            }
            for at in span {
                let cell = &mut model[at as usize];
                *cell = match operation {
                    0 => Some(value),
                    1 => None,
                    2 => cell.map(|held| value.max(held)),
                    _ => Some((cell.unwrap_or(1) + value) % 3),
                };
            }
            let mut expanded = [None; SIZE as usize];
            for (piece, held) in map.get(&EVERYTHING) {
                piece.for_each(|at| expanded[at as usize] = Some(*held));
            }
            assert_eq!(expanded, model);
            let runs = model.chunk_by(|a, b| a == b).filter(|run| run[0].is_some());
            assert_eq!(map.len(), runs.count());
        }
    }
}
