//! What each entry point of a SPIR-V module does to its descriptors.
//!
//! One pass follows every pointer and image handle back to its variable or function parameter
//! (`code`), narrowing it by constant indices through the block's layout (`types`). Each function
//! so gets a list of touches. A call gives its arguments the touches of the callee's parameters, and
//! an entry point has the touches of every function that it reaches. A pointer that goes where the
//! pass cannot follow has *escaped*, and may be written unless its declaration forbids that. Code that
//! constants switch off (`specialise`) only mentions what it names.

mod code;
mod instructions;
mod specialise;
mod types;

pub use instructions::{Instruction, Instructions, literal, words};

use crate::range::{self, Span};
use code::{Code, Kinds, Root};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use specialise::Constants;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Which descriptor of a binding is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Element {
    /// 0 for a binding that is no array.
    At(u32),
    /// The shader computes the index.
    Any,
}

/// What an entry point does through one descriptor. Bytes count from the descriptor's offset; an
/// image or texel buffer has [`range::EVERYTHING`] or nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    pub set: u32,
    pub binding: u32,
    pub element: Element,
    /// From the first to the last byte that a load can reach.
    pub reads: Span,
    pub writes: Span,
    /// The bytes that are loaded through constant indices alone.
    pub known_reads: Vec<Span>,
    /// It computes the place of some load or store.
    pub is_indexed: bool,
    /// It may be written in ways that `writes` does not show.
    pub escapes: bool,
    /// Every write is an atomic operation.
    pub is_atomic: bool,
    /// Every invocation reads it, before any branch.
    pub always_reads: bool,
}

#[derive(Clone, Debug, Default)]
pub struct EntryPoint {
    pub name: Vec<u8>,
    /// Its `VkShaderStageFlagBits`.
    pub stage: u32,
    pub uses: Vec<Use>,
    /// It may store through a physical pointer.
    pub writes_by_address: bool,
    pub reads_by_address: bool,
    /// It reads push constants or a uniform block, so two runs may well touch different parts.
    pub is_steered: bool,
}

/// As it is with the default values of its specialisation constants.
#[derive(Debug, Default)]
pub struct Module {
    entry_points: Vec<EntryPoint>,
    /// Kept if other values could make a difference.
    words: Mutex<Option<Arc<[u32]>>>,
}

/// Each entry point costs a walk of the module, so a wild number of them is not analysed.
const MAX_ENTRY_POINTS: usize = 256;

impl Module {
    /// A module that is malformed, or beyond this analysis, has no entry points.
    pub fn analyse(bytes: &[u8]) -> Self {
        Self::with_constants(&words(bytes), &|_| None)
    }

    /// With all that any values of its constants could make it do.
    pub fn analyse_whole(bytes: &[u8]) -> Self {
        Self::without(None, &words(bytes))
    }

    fn with_constants(words: &[u32], constants: Constants) -> Self {
        Self::without(specialise::dead_blocks(words, constants), words)
    }

    fn without(dead: Option<FxHashSet<u32>>, words: &[u32]) -> Self {
        let kept = dead.is_some().then(|| words.into());
        let Some(code) = Code::read(words, &dead.unwrap_or_default()) else {
            return Self::default();
        };
        let declared = code.entry_points.iter().take(MAX_ENTRY_POINTS);
        let entry_points = declared.map(|(function, entry)| summarise(&code, *function, entry));
        Self { entry_points: entry_points.collect(), words: Mutex::new(kept) }
    }

    /// `None` if no constant decided a branch, so that nothing was left out.
    pub fn specialised(&self, constants: Constants) -> Option<Self> {
        let words = self.words.lock().clone()?;
        Some(Self::with_constants(&words, constants))
    }

    /// No more pipelines will be made from it.
    pub fn release(&self) {
        *self.words.lock() = None;
    }

    pub fn entry_point(&self, name: &[u8], stage: u32) -> Option<&EntryPoint> {
        self.entry_points.iter().find(|entry| entry.name == name && entry.stage == stage)
    }
}

fn summarise(code: &Code, function: u32, declared: &EntryPoint) -> EntryPoint {
    let mut entry = declared.clone();
    let mut uses = BTreeMap::new();
    for (function, always_runs) in code.reachable(function) {
        entry.writes_by_address |= function.by_address.writes || function.by_address.escapes;
        entry.reads_by_address |= function.by_address.reads;
        for touch in &function.touches {
            let Root::Variable(variable) = touch.pointer.root else { continue };
            let variable = &code.variables[variable as usize];
            entry.is_steered |= variable.steers;
            let Some((set, binding)) = variable.descriptor else { continue };
            let element = touch.pointer.element.unwrap_or(Element::Any);
            let (item, known) = uses
                .entry((set, binding, element))
                .or_insert_with(|| (Use::mention(set, binding, element), Vec::new()));
            let Kinds { reads, writes, plain_writes, escapes } = touch.kinds;
            let bytes = &touch.pointer.bytes;
            let widen = |span: &mut Span| {
                *span = if span.is_empty() { bytes.clone() } else { range::hull(span, bytes) };
            };
            if reads {
                widen(&mut item.reads);
                known.extend(touch.pointer.is_exact.then(|| ((), bytes.clone())));
                item.always_reads |= always_runs && touch.is_unconditional;
            }
            if writes && variable.is_writable {
                widen(&mut item.writes);
                item.is_atomic &= !plain_writes;
            }
            item.is_indexed |= (reads || writes) && !touch.pointer.is_exact;
            item.escapes |= escapes && variable.is_writable;
        }
    }
    entry.uses = Vec::from_iter(uses.into_values().map(|(item, mut known)| {
        range::coalesce(&mut known);
        Use { known_reads: known.into_iter().map(|((), bytes)| bytes).collect(), ..item }
    }));
    entry
}

impl Use {
    /// A descriptor that is statically used, and neither read nor written.
    fn mention(set: u32, binding: u32, element: Element) -> Self {
        Self {
            set,
            binding,
            element,
            reads: 0..0,
            writes: 0..0,
            known_reads: Vec::new(),
            is_indexed: false,
            escapes: false,
            is_atomic: true,
            always_reads: false,
        }
    }
}
