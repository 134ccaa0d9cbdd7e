//! Sets of frames or submits, as users write them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// Numbers written as `100-110,200`. They are kept sorted, and no two ranges touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<RangeInclusive<u64>>);

impl Ranges {
    pub fn contains(&self, number: u64) -> bool {
        self.overlaps(number..=number)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &RangeInclusive<u64>> {
        self.0.iter()
    }

    pub fn overlaps(&self, other: RangeInclusive<u64>) -> bool {
        self.iter().any(|range| range.start() <= other.end() && other.start() <= range.end())
    }
}

impl From<RangeInclusive<u64>> for Ranges {
    fn from(range: RangeInclusive<u64>) -> Self {
        Self(vec![range])
    }
}

impl FromIterator<RangeInclusive<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u64>>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|later, earlier| {
            let touches = *later.start() <= earlier.end().saturating_add(1);
            if touches {
                *earlier = *earlier.start()..=*earlier.end().max(later.end());
            }
            touches
        });
        Self(ranges)
    }
}

impl FromStr for Ranges {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| {
            text.trim()
                .parse::<u64>()
                .map_err(|_| format!("{text:?} is not a number; write ranges such as 100-110,200"))
        };
        let mut ranges = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = number(first)?..=number(last)?;
            if range.is_empty() {
                return Err(format!("the range {part} ends before it starts"));
            }
            ranges.push(range);
        }
        Ok(Self::from_iter(ranges))
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let parts = self.0.iter().map(|range| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        out.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_sorted_and_merged() {
        let ranges: Ranges = "200, 100-110,105-120,121".parse().unwrap();
        assert_eq!(ranges.to_string(), "100-121,200");
        assert!(ranges.contains(121) && !ranges.contains(122));
    }

    #[test]
    fn bad_ranges_name_the_cause() {
        assert!("5-2".parse::<Ranges>().unwrap_err().contains("ends before it starts"));
        assert!("1-x".parse::<Ranges>().unwrap_err().contains("\"x\" is not a number"));
        assert!("".parse::<Ranges>().is_err());
    }
}
