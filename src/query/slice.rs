//! Choosing part of a capture by frames or by queue submissions.

use crate::number_list::Ranges;

/// A part of a capture.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Slice {
    #[default]
    All,
    /// Frames count from 1, and keep the application's numbers in a trimmed capture.
    Frames(Ranges),
    /// Submissions count from 0. Each comes with the calls since the one before it.
    Submits(Ranges),
}

impl Slice {
    /// Whether a call in this frame, with this many submissions before it, is inside.
    pub fn contains(&self, frame: u64, submit: u64) -> bool {
        self.overlaps((frame, submit), (frame, submit))
    }

    /// Whether any of it lies from one frame and submit to another, both included.
    pub(super) fn overlaps(&self, from: (u64, u64), to: (u64, u64)) -> bool {
        match self {
            Self::All => true,
            Self::Frames(ranges) => ranges.overlaps(from.0..=to.0),
            Self::Submits(ranges) => ranges.overlaps(from.1..=to.1),
        }
    }
}
