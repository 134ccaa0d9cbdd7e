//! Where a call was made.

use crate::finding::Position;
use crate::format::annotation::StackId;
use crate::schema::{COMMANDS, Command};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Deeper labels are left out.
const MAX_LABEL_DEPTH: u32 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub command: &'static Command,
    ordinal: u64,
    pub frame: u64,
    /// `u64::MAX` when there is no file.
    index: u64,
    thread: u32,
    pub stack: StackId,
}

impl Site {
    #[inline]
    pub fn new(
        command: &'static Command,
        position: Position,
        frame: u64,
        index: Option<u64>,
        stack: StackId,
    ) -> Self {
        let Position { thread, ordinal } = position;
        Self { command, ordinal, frame, index: index.unwrap_or(u64::MAX), thread, stack }
    }

    pub fn position(&self) -> Position {
        Position { thread: self.thread, ordinal: self.ordinal }
    }

    pub fn index(&self) -> Option<u64> {
        (self.index != u64::MAX).then_some(self.index)
    }
}

/// A site that one thread sets and others read afterwards, at no more cost than a copy.
#[derive(Default)]
pub struct SharedSite([AtomicU64; 5]);

impl SharedSite {
    #[inline]
    pub fn set(&self, Site { command, ordinal, frame, index, thread, stack }: Site) {
        let words = [
            command.position.into(),
            ordinal,
            frame,
            index,
            u64::from(thread) << 32 | u64::from(stack.0),
        ];
        self.0.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
    }

    pub fn get(&self) -> Site {
        let [position, ordinal, frame, index, both] =
            self.0.each_ref().map(|cell| cell.load(Relaxed));
        let (thread, stack) = ((both >> 32) as u32, StackId(both as u32));
        Site { command: &COMMANDS[position as usize], ordinal, frame, index, thread, stack }
    }
}

impl PartialEq for Site {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.position() == other.position()
    }
}

#[derive(Debug, PartialEq)]
struct Label {
    name: Box<str>,
    depth: u32,
    outer: Labels,
}

/// A stack of debug labels that is cheap to copy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Option<Arc<Label>>);

impl Labels {
    pub fn with(&self, name: &str) -> Self {
        let depth = self.0.as_ref().map_or(0, |label| label.depth) + 1;
        match depth > MAX_LABEL_DEPTH {
            true => self.clone(),
            false => Self(Some(Arc::new(Label { name: name.into(), depth, outer: self.clone() }))),
        }
    }

    /// Whether it is what `outer.with(name)` would be.
    pub fn is(&self, outer: &Self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|label| *label.name == *name && label.outer == *outer)
    }

    /// Without the innermost label.
    pub fn outer(&self) -> Self {
        self.0.as_ref().map(|label| label.outer.clone()).unwrap_or_default()
    }

    /// These labels inside `outer`.
    #[inline]
    pub fn under(&self, outer: &Self) -> Self {
        match (&self.0, &outer.0) {
            (_, None) => self.clone(),
            (None, _) => outer.clone(),
            (Some(label), _) => label.outer.under(outer).with(&label.name),
        }
    }

    /// Innermost first.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(self.0.as_deref(), |label| label.outer.0.as_deref())
            .map(|it| &*it.name)
    }
}

/// A call that a finding may point at.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub site: Site,
    pub labels: Labels,
}

impl Origin {
    pub fn bare(site: Site) -> Self {
        Self { site, labels: Labels::default() }
    }
}
