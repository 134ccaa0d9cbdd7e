//! Values over disjoint spans, in one sorted vector.
//!
//! Most maps hold one piece, and most changes hit exactly one piece or append one; those cases move
//! nothing. Touching pieces with equal values are joined, so a map shrinks again when it can.

use super::{Span, common};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RangeMap<T> {
    pieces: Vec<(Span, T)>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { pieces: Vec::new() }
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

    /// Keeps the allocation.
    #[inline]
    pub fn clear(&mut self) {
        self.pieces.clear();
    }

    /// Empties the map and keeps the allocation.
    pub fn drain(&mut self) -> impl Iterator<Item = (Span, T)> {
        self.pieces.drain(..)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.pieces.retain(|piece| keep(&piece.1));
    }

    /// The pieces that reach into `span`, clipped to it.
    #[inline]
    pub fn get(&self, span: &Span) -> impl Iterator<Item = (Span, &T)> {
        self.pieces[self.positions(span)].iter().map(|(piece, value)| (common(piece, span), value))
    }

    /// As [`Self::get`]. A change affects the whole piece, also outside `span`.
    #[inline]
    pub fn get_mut(&mut self, span: &Span) -> impl Iterator<Item = (Span, &mut T)> {
        let positions = self.positions(span);
        self.pieces[positions].iter_mut().map(|(piece, value)| (common(piece, span), value))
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
            self.pieces.insert(first, (span.clone(), value));
        } else {
            self.pieces[first] = (span.clone(), value);
            if positions.len() > 1 {
                self.pieces.drain(first + 1..positions.end);
            }
        }
        self.join(first..first + 1);
    }

    #[inline]
    pub fn remove(&mut self, span: &Span) {
        if !self.pieces.is_empty() {
            let positions = self.isolate(span);
            self.pieces.drain(positions);
        }
    }

    /// Changes the values inside `span` and leaves its gaps.
    #[inline]
    pub fn change(&mut self, span: &Span, mut change: impl FnMut(&Span, &mut T)) {
        if let Some(only) = self.only(span) {
            return change(span, only);
        }
        let positions = self.isolate(span);
        self.pieces[positions.clone()].iter_mut().for_each(|(piece, value)| change(piece, value));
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
            let gap_end = self.pieces.get(position).map_or(span.end, |piece| piece.0.start);
            if next < gap_end {
                self.pieces.insert(position, (next..gap_end.min(span.end), fresh()));
            }
            let (piece, value) = &mut self.pieces[position];
            change(piece, value);
            (position, next) = (position + 1, piece.end);
        }
        self.join(first..position);
    }

    /// The value of a map that is exactly `span` in one piece.
    #[inline]
    pub fn only(&mut self, span: &Span) -> Option<&mut T> {
        match &mut self.pieces[..] {
            [(piece, value)] if piece == span => Some(value),
            _ => None,
        }
    }

    #[inline]
    fn positions(&self, span: &Span) -> Range<usize> {
        let count = self.pieces.len();
        if span.is_empty() || self.pieces.last().is_none_or(|last| last.0.end <= span.start) {
            return count..count;
        }
        let first = self.pieces.partition_point(|piece| piece.0.end <= span.start);
        let inside = self.pieces[first..].iter().take_while(|piece| piece.0.start < span.end);
        first..first + inside.count()
    }

    /// Cuts the pieces that cross an end of `span`, and returns those inside.
    #[inline]
    fn isolate(&mut self, span: &Span) -> Range<usize> {
        let mut positions = self.positions(span);
        if positions.is_empty() {
            return positions;
        }
        if self.pieces[positions.end - 1].0.end > span.end {
            self.cut(positions.end - 1, span.end);
        }
        if self.pieces[positions.start].0.start < span.start {
            self.cut(positions.start, span.start);
            positions = positions.start + 1..positions.end + 1;
        }
        positions
    }

    fn cut(&mut self, position: usize, at: u64) {
        let mut rest = self.pieces[position].clone();
        (self.pieces[position].0.end, rest.0.start) = (at, at);
        self.pieces.insert(position + 1, rest);
    }

    /// Joins equal neighbours among the changed pieces and the two beside them.
    #[inline]
    fn join(&mut self, changed: Range<usize>) {
        let end = (changed.end + 1).min(self.pieces.len());
        let mut kept = changed.start.saturating_sub(1);
        for position in kept + 1..end {
            let (before, next) = (&self.pieces[kept], &self.pieces[position]);
            if before.0.end == next.0.start && before.1 == next.1 {
                self.pieces[kept].0.end = next.0.end;
            } else {
                kept += 1;
                if kept != position {
                    self.pieces.swap(kept, position);
                }
            }
        }
        if kept + 1 < end {
            self.pieces.drain(kept + 1..end);
        }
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
