//! The calls on objects that the journal keeps, and which of them keep which others.
//!
//! A call stays while anything holds it: an object that it made, the line of the lately destroyed,
//! or another call. A creating call holds the later calls on what it made, and those that made what
//! it depends on: a pipeline outlives its shader modules, and a buffer may outlive its memory.

use super::arena::{Kept, Pocket};
use super::journal::Entry;
use super::record;
use crate::codec::Id;
use crate::prefetch;
use crate::schema::Op;
use smallvec::SmallVec;
use std::sync::atomic::AtomicU64;

/// Names a kept call. Numbers are reused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Call(u32);

/// What a later call is about: an object of the family, by the end of its id, and the command.
type Topic = (u32, Op);

#[derive(Default)]
struct Node {
    log: Option<Kept>,
    holders: u32,
    holds: SmallVec<[(Call, Option<Topic>); 3]>,
}

pub(super) struct Calls {
    pocket: Pocket,
    nodes: Vec<Node>,
    free: Vec<Call>,
    /// Scratch for [`Self::release`].
    released: Vec<Call>,
}

impl Calls {
    pub fn new(pocket: Pocket) -> Self {
        let (nodes, free, released) = Default::default();
        Self { pocket, nodes, free, released }
    }

    #[inline]
    fn node(&mut self, call: Call) -> &mut Node {
        &mut self.nodes[call.0 as usize]
    }

    /// The caller holds the new call. `None` if there is no room.
    #[inline]
    pub fn keep(&mut self, entry: &Entry, word: u64) -> Option<Call> {
        let header = record::call_header(entry.command, entry.payload, entry.stack);
        let log = self.pocket.keep(entry.device, entry.frame, word, &header, entry.payload)?;
        let call = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            Call(self.nodes.len() as u32 - 1)
        });
        self.free
            .iter()
            .nth_back(1)
            .inspect(|later| prefetch::whole(&self.nodes[later.0 as usize]));
        let node = self.node(call);
        (node.log, node.holders) = (Some(log), 1);
        Some(call)
    }

    #[inline]
    pub fn retain(&mut self, call: Call) -> Call {
        self.node(call).holders += 1;
        call
    }

    #[inline]
    pub fn release(&mut self, call: Call) {
        let mut next = Some(call);
        while let Some(call) = next {
            let node = &mut self.nodes[call.0 as usize];
            node.holders -= 1;
            if node.holders == 0 {
                node.log.take().into_iter().for_each(|log| self.pocket.release(log));
                node.holds.iter().for_each(|held| self.released.push(held.0));
                node.holds.clear();
                self.free.push(call);
            }
            next = self.released.pop();
        }
    }

    /// Keeps `parent` for as long as `call`.
    #[inline]
    pub fn depend(&mut self, call: Call, parent: Call) {
        self.retain(parent);
        self.node(call).holds.push((parent, None));
    }

    /// Keeps `later` with the call that made `id`, in place of the last one of its command.
    #[inline]
    pub fn attach(&mut self, created: Call, id: Id, op: Op, later: Call) {
        self.retain(later);
        let (topic, holds) = (Some((id.0 as u32, op)), &mut self.node(created).holds);
        match holds.iter_mut().find(|held| held.1 == topic) {
            Some(held) => {
                let replaced = std::mem::replace(&mut held.0, later);
                self.release(replaced);
            }
            None => holds.push((later, topic)),
        }
    }

    pub fn has_attached(&self, created: Call, id: Id, op: Op) -> bool {
        self.nodes[created.0 as usize].holds.iter().any(|held| held.1 == Some((id.0 as u32, op)))
    }

    pub fn word(&self, call: Call) -> Option<&AtomicU64> {
        self.nodes[call.0 as usize].log.as_ref().map(Kept::word)
    }

    /// `soon`, `sooner` and `next` are about to be released in the opposite order, long after they
    /// were last touched. Each step fetches what the one before led to.
    #[inline]
    pub fn expect_release(&self, [soon, sooner, next]: [Call; 3]) {
        let node = |call: Call| &self.nodes[call.0 as usize];
        prefetch::whole(node(soon));
        node(sooner).holds.iter().for_each(|held| prefetch::whole(node(held.0)));
        let family = node(next).holds.iter().map(|held| held.0).chain([next]);
        family.filter_map(|call| node(call).log.as_ref()).for_each(Kept::prefetch);
    }
}
