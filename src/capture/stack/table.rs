//! The ids of a session's call stacks, whichever threads have met them.

use crate::finding::Frame;
use crate::format::annotation::{Annotation, StackId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Recursion makes stacks without end. Once there are `WHOLE` ones, new ones keep so many frames.
const SHORT: usize = 3;

#[derive(Default)]
pub struct Table<const WHOLE: usize>(FxHashMap<Box<[Arc<Frame>]>, StackId>);

pub type Stacks = Table<{ 1 << 17 }>;

fn definition(id: StackId, frames: &[Arc<Frame>]) -> Annotation {
    Annotation::Stack { id, frames: frames.iter().map(|frame| Frame::clone(frame)).collect() }
}

impl<const WHOLE: usize> Table<WHOLE> {
    /// Takes frames from the innermost on. A new id comes with its definition.
    pub fn id_of(&mut self, frames: &[Arc<Frame>]) -> (StackId, Option<Annotation>) {
        if let Some(known) = self.0.get(frames) {
            return (*known, None);
        }
        if self.0.len() >= WHOLE && frames.len() > SHORT {
            return self.id_of(&frames[..SHORT]);
        }
        let id = StackId(self.0.len() as u32 + 1);
        self.0.insert(frames.into(), id);
        (id, Some(definition(id, frames)))
    }

    /// In the order of their ids.
    pub fn definitions(&self) -> impl Iterator<Item = Annotation> {
        let mut all = Vec::from_iter(&self.0);
        all.sort_unstable_by_key(|(_, id)| id.0);
        all.into_iter().map(|(frames, id)| definition(*id, frames))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(offsets: &[u64]) -> Vec<Arc<Frame>> {
        offsets.iter().map(|&offset| Arc::new(Frame { offset, ..Frame::default() })).collect()
    }

    #[test]
    fn a_full_table_shortens_new_stacks_and_keeps_the_known_ones_whole() {
        let mut table = Table::<2>::default();
        let met = [4, 5, 6, 7, 5].map(|outermost| table.id_of(&stack(&[1, 2, 3, outermost])));
        assert_eq!(met.each_ref().map(|(id, _)| id.0), [1, 2, 3, 3, 2]);
        let defined = Vec::from_iter(met.into_iter().filter_map(|(_, definition)| definition));
        assert_eq!(defined[1], definition(StackId(2), &stack(&[1, 2, 3, 5])));
        assert_eq!(defined[2..], [definition(StackId(3), &stack(&[1, 2, 3]))]);
        assert_eq!(Vec::from_iter(table.definitions()), defined);
    }
}
