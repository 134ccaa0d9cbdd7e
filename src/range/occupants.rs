//! Numbered spans that may overlap, in their hundreds of thousands.
//!
//! They are sorted by the order of their length, then by their start. So those of one order that
//! reach a point all start within that length before it.

use super::Span;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Occupants {
    /// Order, start and number, to the end.
    spans: BTreeMap<(u32, u64, u32), u64>,
    /// A bit for each order that was ever used.
    orders: u64,
}

fn each_bit(mut bits: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros())?;
        bits &= bits - 1;
        Some(lowest)
    })
}

impl Occupants {
    pub fn insert(&mut self, span: &Span, number: u32) {
        if !span.is_empty() {
            let order = (span.end - span.start).ilog2();
            self.orders |= 1 << order;
            self.spans.insert((order, span.start, number), span.end);
        }
    }

    pub fn remove(&mut self, start: u64, number: u32) {
        each_bit(self.orders).find_map(|order| self.spans.remove(&(order, start, number)));
    }

    /// Calls `found` with those that share a point with `span`, in no particular order.
    #[inline]
    pub fn overlapping(&self, span: &Span, mut found: impl FnMut(Span, u32)) {
        for order in each_bit(if span.is_empty() { 0 } else { self.orders }) {
            let earliest = span.start.saturating_sub(u64::MAX >> (63 - order));
            // With one bound, the tree is descended once.
            for (&(own, start, number), &end) in self.spans.range((order, earliest, 0)..) {
                if own != order || start >= span.end {
                    break;
                }
                if end > span.start {
                    found(start..end, number);
                }
            }
        }
    }
}

/// The most of `spans` that share one point.
pub fn depth(spans: impl Iterator<Item = Span>) -> usize {
    let mut edges: Vec<_> = spans.flat_map(|span| [(span.start, 1), (span.end, -1)]).collect();
    edges.sort_unstable();
    let depths = edges.iter().scan(0, |depth: &mut usize, edge| {
        *depth = depth.saturating_add_signed(edge.1);
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::range::overlap;

    #[test]
    fn agrees_with_a_list() {
        let (mut random, mut occupants) = (fastrand::Rng::with_seed(1), Occupants::default());
        let mut list: Vec<(Span, u32)> = Vec::new();
        for number in 0..2000 {
            let (start, longest) = (random.u64(..200), 1 << random.u32(..8));
            let span = start..start + random.u64(1..=longest);
            let mut found = Vec::new();
            occupants.overlapping(&span, |span, number| found.push((span, number)));
            found.sort_by_key(|it| it.1);
            assert!(found.iter().eq(list.iter().filter(|it| overlap(&it.0, &span))));
            let at = |point| found.iter().filter(|it| it.0.contains(&point)).count();
            assert_eq!(Some(depth(found.iter().map(|it| it.0.clone()))), (0..400).map(at).max());
            if list.len() > 30 {
                let (gone, number) = list.remove(random.usize(..list.len()));
                occupants.remove(gone.start, number);
            }
            occupants.insert(&span, number);
            list.push((span, number));
        }
    }
}
