//! The latest walks, kept as the stack slots that decided them.
//!
//! A walk depends on nothing but its registers and those slots, so if they are unchanged it would end
//! where it did before. Comparing them needs no load that waits for another, unlike walking.

use super::{Registers, Stack};

const SETS: usize = 64;
/// Call sites of one command in one function differ only in their slots.
const WAYS: usize = 4;
const MOST_SLOTS: usize = 16;
/// Slots are compared so many at a time. A kept walk repeats its last one to fill a group.
const GROUP: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Walk {
    pc: usize,
    sp: usize,
    /// Only if the walk used it: it is often just another register.
    fp: Option<usize>,
    count: usize,
    /// Addresses and values, in the order of reading.
    slots: [(usize, usize); MOST_SLOTS],
    end: u32,
}

impl Walk {
    pub fn starting_at(Registers { pc, sp, .. }: Registers) -> Self {
        Self { pc, sp, ..Self::default() }
    }

    pub fn depends_on_fp(&mut self, fp: usize) {
        self.fp = Some(fp);
    }

    pub fn depends_on(&mut self, slot: (usize, usize)) {
        self.slots.get_mut(self.count).into_iter().for_each(|free| *free = slot);
        self.count += 1;
    }

    #[inline(always)]
    fn repeats(&self, now: Registers) -> bool {
        if (self.sp, self.pc) != (now.sp, now.pc) || self.fp.is_some_and(|fp| fp != now.fp) {
            return false;
        }
        // Plain loops, which become a load, a compare and a branch for each slot.
        for (group, first) in self.slots.as_chunks::<GROUP>().0.iter().zip((0..).step_by(GROUP)) {
            if first >= self.count {
                break;
            }
            for &(address, value) in group {
                // SAFETY: each slot is read only after all before it have matched, so a walk from
                // these registers would read it too.
                if unsafe { (address as *const usize).read_volatile() } != value {
                    return false;
                }
            }
        }
        true
    }
}

pub struct Recent {
    sets: Box<[[Walk; WAYS]; SETS]>,
    turn: usize,
}

impl Default for Recent {
    fn default() -> Self {
        // As an array it would pass through the application's stack.
        let sets = vec![Default::default(); SETS].try_into().ok().expect("it has that length");
        Self { sets, turn: 0 }
    }
}

#[inline(always)]
fn set_of(sp: usize, hint: usize) -> usize {
    ((sp >> 4) ^ (sp >> 10) ^ hint) % SETS
}

impl Recent {
    #[inline(always)]
    pub fn find(&self, now: Registers, hint: usize) -> Option<Stack> {
        for walk in &self.sets[set_of(now.sp, hint)] {
            if walk.repeats(now) {
                return Some(Stack(walk.end));
            }
        }
        None
    }

    pub fn keep(&mut self, walk: &Walk, hint: usize, end: Stack) {
        if walk.count <= MOST_SLOTS {
            self.turn += 1;
            let set = &mut self.sets[set_of(walk.sp, hint)];
            let way = set.iter().position(|way| way.sp == 0).unwrap_or(self.turn % WAYS);
            set[way] = Walk { end: end.0, ..*walk };
            let (used, rest) = set[way].slots.split_at_mut(walk.count);
            rest.fill(used.last().copied().unwrap_or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first Vulkan call of a thread may come from a fiber.
    #[test]
    fn is_made_on_a_small_stack() {
        let small = std::thread::Builder::new().stack_size(32 << 10);
        let made = small.spawn(Recent::default).unwrap().join().unwrap();
        assert!(made.find(Registers::here(), 0).is_none());
    }
}
