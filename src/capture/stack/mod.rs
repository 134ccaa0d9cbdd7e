//! The exact call stack of every call, at a few nanoseconds a frame.
//!
//! Each thread keeps a tree of the stacks that it has seen, innermost frame at the root. A node
//! remembers how to step out of its frame, so walking a known stack is a load and a comparison per
//! frame, and the node where the walk ends identifies the whole stack.

mod recent;
mod table;

use crate::finding::Frame;
use crate::format::annotation::StackId;
use crate::platform::{self, Place, Step, stack_bounds};
use recent::{Recent, Walk};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;

pub use platform::unload_count;
pub use table::Stacks;

/// Frames of the application that are kept: enough to get out of an engine's helpers.
const DEPTH: u8 = 10;
/// Bounds the tree of a program whose stacks never repeat. It then starts again.
const MAX_NODES: usize = 1 << 17;
/// Leaves out the signature that Arm processors put into a saved return address.
const ADDRESS_BITS: usize =
    if cfg!(target_arch = "aarch64") { usize::MAX >> 16 } else { usize::MAX };

/// Where a function is, and what is needed to find its caller.
#[derive(Clone, Copy)]
pub struct Registers {
    pc: usize,
    sp: usize,
    fp: usize,
}

impl Registers {
    /// Those of the function that this is inlined into, which must still be running when they are used.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp);
        // SAFETY: it only copies registers. Without `nostack`, it runs after the function's prologue.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("mov {}, rbp", "mov {}, rsp", "lea {}, [rip]", out(reg) fp, out(reg) sp, out(reg) pc);
        }
        // SAFETY: as above.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            std::arch::asm!("mov {}, x29", "mov {}, sp", "adr {}, .", out(reg) fp, out(reg) sp, out(reg) pc, out("lr") _);
        }
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            (pc, sp, fp) = (0, 0, 0);
        }
        Self { pc, sp, fp }
    }
}

struct Node {
    address: usize,
    /// `None` where the walk ends.
    step: Option<Step>,
    /// The caller that was met last, as its address and node.
    last_caller: (usize, u32),
    callee: u32,
    /// Frames of the application up to here.
    depth: u8,
    id: Option<StackId>,
}

/// What the modules say about a return address, which takes microseconds to ask.
struct Code {
    step: Option<Step>,
    /// It belongs to a layer or the loader.
    is_plumbing: bool,
    frame: Option<Arc<Frame>>,
}

impl Code {
    fn at(address: usize) -> Self {
        let (step, is_plumbing) = platform::step_out_of(address);
        let frame = platform::place_of(address).map(|Place { module, build_id, offset }| {
            let module = module.to_string_lossy().into();
            Arc::new(Frame { module, build_id, offset, ..Frame::default() })
        });
        Self { step, is_plumbing, frame }
    }
}

/// A stack that the thread has seen.
#[derive(Clone, Copy)]
pub struct Stack(u32);

pub struct Unwinder {
    /// The first is a root that stands for no frame.
    nodes: Vec<Node>,
    callers: FxHashMap<(u32, usize), u32>,
    /// For the address of each node, and of earlier trees.
    code: FxHashMap<usize, Code>,
    /// The thread's own stack. Nothing else is read, whatever the unwind tables say.
    bounds: Range<usize>,
    recent: Recent,
}

impl Unwinder {
    /// For the calling thread only.
    pub fn for_this_thread() -> Self {
        let mut unwinder = Self {
            nodes: Vec::new(),
            callers: FxHashMap::default(),
            code: FxHashMap::default(),
            bounds: stack_bounds(),
            recent: Recent::default(),
        };
        unwinder.forget();
        unwinder
    }

    /// Drops everything known, as is needed when a library was unloaded.
    pub fn forget(&mut self) {
        self.code.clear();
        self.start_tree();
    }

    fn start_tree(&mut self) {
        if !self.nodes.is_empty() {
            self.recent = Recent::default();
        }
        self.callers.clear();
        self.nodes.clear();
        let last_caller = (usize::MAX, 0);
        self.nodes.push(Node {
            address: 0,
            step: None,
            last_caller,
            callee: 0,
            depth: 0,
            id: None,
        });
    }

    /// `hint` is any number that tends to differ between call sites.
    #[inline(always)]
    pub fn walk(&mut self, start: Registers, hint: usize) -> Stack {
        self.recent.find(start, hint).unwrap_or_else(|| self.walk_tree(start, hint))
    }

    #[inline(never)]
    fn walk_tree(&mut self, start: Registers, hint: usize) -> Stack {
        let Registers { pc, mut sp, mut fp } = start;
        let (mut walk, mut fp_slot) = (Walk::starting_at(start), None);
        if self.code.len() >= MAX_NODES {
            self.forget();
        } else if self.nodes.len() >= MAX_NODES {
            self.start_tree();
        }
        let is_own_stack = self.bounds.contains(&sp);
        let mut at = self.caller(0, pc);
        while let Some(step) = self.nodes[at as usize].step {
            match fp_slot {
                _ if !step.from_fp => {}
                Some(slot) => walk.depends_on(slot),
                None => walk.depends_on_fp(fp),
            }
            let frame = if step.from_fp { fp } else { sp }.wrapping_add(step.size as usize);
            // A fiber's stack has no known end, so there the walk stops at the application's first
            // frame: the tables of the layers and the loader can be trusted.
            let is_sound = match is_own_stack {
                true => frame <= self.bounds.end,
                false => self.nodes[at as usize].depth == 0,
            };
            if !is_sound || frame < sp.wrapping_add(step.reach as usize) {
                break;
            }
            let slot = |below: i32| {
                let address = frame.wrapping_sub(below as usize);
                // SAFETY: the slots lie above `sp`, in this thread's live stack.
                (address, unsafe { (address as *const usize).read_volatile() })
            };
            if step.saved_fp != 0 {
                fp = fp_slot.insert(slot(step.saved_fp)).1;
            }
            let return_address = slot(step.return_address);
            walk.depends_on(return_address);
            sp = frame;
            at = self.caller(at, return_address.1 & ADDRESS_BITS);
        }
        self.recent.keep(&walk, hint, Stack(at));
        Stack(at)
    }

    #[inline(always)]
    fn caller(&mut self, callee: u32, address: usize) -> u32 {
        let last = self.nodes[callee as usize].last_caller;
        if last.0 == address {
            return last.1;
        }
        let caller = match self.callers.get(&(callee, address)) {
            Some(known) => *known,
            None => self.add(callee, address),
        };
        self.nodes[callee as usize].last_caller = (address, caller);
        caller
    }

    #[cold]
    fn add(&mut self, callee: u32, address: usize) -> u32 {
        let Code { step, is_plumbing, .. } =
            *self.code.entry(address).or_insert_with(|| Code::at(address));
        let inner = self.nodes[callee as usize].depth;
        let depth = inner + u8::from(inner > 0 || !is_plumbing);
        let step = step.filter(|_| depth < DEPTH);
        self.nodes.push(Node {
            address,
            step,
            last_caller: (usize::MAX, 0),
            callee,
            depth,
            id: None,
        });
        let node = self.nodes.len() as u32 - 1;
        self.callers.insert((callee, address), node);
        node
    }

    #[inline]
    pub fn id(&self, stack: Stack) -> Option<StackId> {
        self.nodes[stack.0 as usize].id
    }

    pub fn set_id(&mut self, stack: Stack, id: StackId) {
        self.nodes[stack.0 as usize].id = Some(id);
    }

    /// The application's frames, innermost first.
    pub fn frames(&self, stack: Stack) -> SmallVec<[Arc<Frame>; DEPTH as usize]> {
        let node = |at: u32| Some(&self.nodes[at as usize]).filter(|node| node.depth > 0);
        let outermost_first = std::iter::successors(node(stack.0), |outer| node(outer.callee));
        let mut frames: SmallVec<_> =
            outermost_first.filter_map(|node| self.code[&node.address].frame.clone()).collect();
        frames.reverse();
        frames
    }
}

#[cfg(all(test, target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;
    use std::hint::black_box;

    /// Frames of one size, whose order only their return addresses tell apart.
    #[inline(never)]
    fn descend(unwinder: &mut Unwinder, path: &[bool]) -> u32 {
        match path {
            [] => unwinder.walk(Registers::here(), 0).0,
            [true, rest @ ..] => black_box(descend(unwinder, rest) + 1) - 1,
            [false, rest @ ..] => black_box(descend(unwinder, rest) + 2) - 2,
        }
    }

    #[test]
    fn stacks_are_equal_exactly_when_their_paths_are() {
        // A thread's own stack is shallow enough for its walks to be kept.
        let check = || {
            let (mut unwinder, mut random) =
                (Unwinder::for_this_thread(), fastrand::Rng::with_seed(1));
            let mut stacks = FxHashMap::default();
            for _ in 0..2000 {
                let path = Vec::from_iter((0..random.usize(..4)).map(|_| random.bool()));
                let stack = descend(&mut unwinder, &path);
                assert_eq!(*stacks.entry(path).or_insert(stack), stack);
            }
            assert_eq!(rustc_hash::FxHashSet::from_iter(stacks.values()).len(), 15);
        };
        std::thread::spawn(check).join().unwrap();
    }
}
