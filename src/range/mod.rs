//! Containers for parts of things: values over ranges of integers, and boxes of texels.

mod area;
mod map;
mod occupants;

pub use area::Area;
pub use map::RangeMap;
pub use occupants::{Occupants, depth};

/// Bytes of a buffer or allocation, or subresources of an image in their linear numbering.
pub type Span = std::ops::Range<u64>;

/// Every byte or subresource.
pub const EVERYTHING: Span = 0..u64::MAX;

/// `size` elements from `start` on, cut off at the end of the number range.
#[inline]
pub fn span(start: u64, size: u64) -> Span {
    start..start.saturating_add(size)
}

/// What both hold, which may be empty.
#[inline]
pub fn common(a: &Span, b: &Span) -> Span {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The smallest span that holds both.
#[inline]
pub fn hull(a: &Span, b: &Span) -> Span {
    a.start.min(b.start)..a.end.max(b.end)
}

#[inline]
pub fn overlap(a: &Span, b: &Span) -> bool {
    !common(a, b).is_empty()
}

/// The part of `outer` that `inner` names by offsets from its start.
#[inline]
pub fn within(outer: &Span, inner: &Span) -> Span {
    let at = |offset| outer.start.saturating_add(offset).min(outer.end);
    at(inner.start)..at(inner.end)
}

/// Sorts keyed spans and joins those of one key that touch.
pub fn coalesce<K: Ord + Copy>(spans: &mut Vec<(K, Span)>) {
    spans.sort_unstable_by_key(|(key, span)| (*key, span.start));
    spans.dedup_by(|next, kept| {
        let joins = next.0 == kept.0 && next.1.start <= kept.1.end;
        if joins {
            kept.1.end = kept.1.end.max(next.1.end);
        }
        joins
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coalescing_joins_touching_spans_of_one_key() {
        let mut spans = vec![(1, 4..8), (0, 8..9), (1, 0..4), (1, 9..10), (1, 1..2)];
        coalesce(&mut spans);
        assert_eq!(spans, [(0, 8..9), (1, 0..8), (1, 9..10)]);
    }

    #[test]
    fn an_inner_span_is_clipped() {
        assert_eq!(within(&(10..20), &(4..u64::MAX)), 14..20);
        assert!(within(&(10..20), &(30..40)).is_empty());
    }
}
