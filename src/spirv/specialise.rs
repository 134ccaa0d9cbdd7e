//! Finds the blocks that specialisation constants switch off.

use super::{Instruction, Instructions};
use rustc_hash::{FxHashMap, FxHashSet};

/// The value that a pipeline gives to a constant id.
pub type Constants<'a> = &'a dyn Fn(u32) -> Option<u32>;

/// The values of the booleans and 32-bit integers that are the same in every invocation.
#[derive(Default)]
struct Known {
    scalar_types: FxHashSet<u32>,
    values: FxHashMap<u32, u32>,
}

impl Known {
    fn define(&mut self, ty: u32, id: u32, value: Option<u32>) {
        self.values.extend(value.filter(|_| self.scalar_types.contains(&ty)).map(|it| (id, it)));
    }

    fn compute(&self, opcode: u32, operands: &[u32]) -> Option<u32> {
        let operand = |at: usize| self.values.get(operands.get(at)?).copied();
        let (a, b) = match (opcode, operand(0), operand(1)) {
            // OpLogicalOr and OpLogicalAnd, which one side can decide
            (166, Some(1), _) | (166, _, Some(1)) => return Some(1),
            (167, Some(0), _) | (167, _, Some(0)) => return Some(0),
            // OpLogicalNot, OpSelect
            (168, a, _) => return Some(a? ^ 1),
            (169, a, _) => return operand(if a? != 0 { 1 } else { 2 }),
            (_, a, b) => (a?, b?),
        };
        let (unsigned, signed) = (a.cmp(&b), a.cast_signed().cmp(&b.cast_signed()));
        // Of the four comparisons that have two opcodes, the signed one is odd.
        let order = if opcode % 2 == 1 { signed } else { unsigned };
        Some(match opcode {
            128 => a.wrapping_add(b),
            130 => a.wrapping_sub(b),
            132 => a.wrapping_mul(b),
            164 | 170 => (a == b).into(),
            165 | 171 => (a != b).into(),
            172 | 173 => order.is_gt().into(),
            174 | 175 => order.is_ge().into(),
            176 | 177 => order.is_lt().into(),
            178 | 179 => order.is_le().into(),
            194 => a.checked_shr(b)?,
            196 => a.checked_shl(b)?,
            166 | 197 => a | b,
            198 => a ^ b,
            167 | 199 => a & b,
            _ => return None,
        })
    }
}

/// The labels of the blocks that never run; `None` if constants decide no branch.
pub fn dead_blocks(words: &[u32], constants: Constants) -> Option<FxHashSet<u32>> {
    // The value of `a && b` is known only once the block that computes `b` is known to be dead.
    let first = search(words, constants, &FxHashSet::default())?;
    if first.is_empty() { Some(first) } else { search(words, constants, &first) }
}

fn search(words: &[u32], constants: Constants, dead: &FxHashSet<u32>) -> Option<FxHashSet<u32>> {
    let (mut known, mut given) = (Known::default(), FxHashMap::default());
    let (mut successors, mut entries) = (FxHashMap::<u32, Vec<u32>>::default(), Vec::new());
    let (mut block, mut is_entry, mut has_decided) = (0, false, false);
    for Instruction { opcode, operands, .. } in Instructions::new(words) {
        let chosen = |id, default| Some(given.get(&id).copied().flatten().unwrap_or(default));
        let mut targets = Vec::new();
        match (opcode, operands) {
            // OpDecorate with SpecId
            (71, &[id, 1, constant]) => _ = given.insert(id, constants(constant)),
            // OpTypeBool, OpTypeInt
            (20, &[ty]) | (21, &[ty, 32, _]) => _ = known.scalar_types.insert(ty),
            // OpConstantTrue, OpConstantFalse, OpConstant, and then their OpSpec kin
            (41 | 42, &[ty, id]) => known.define(ty, id, Some((opcode == 41).into())),
            (43, &[ty, id, value]) => known.define(ty, id, Some(value)),
            (48 | 49, &[ty, id]) => {
                known.define(ty, id, chosen(id, (opcode == 48).into()).map(|it| it.min(1)))
            }
            (50, &[ty, id, value]) => known.define(ty, id, chosen(id, value)),
            (52, &[ty, id, opcode, ref operands @ ..]) => {
                known.define(ty, id, known.compute(opcode, operands))
            }
            (128..=199, &[ty, id, ref operands @ ..]) => {
                known.define(ty, id, known.compute(opcode.into(), operands))
            }
            // OpPhi
            (245, &[ty, id, ref sources @ ..]) => {
                let live = sources.as_chunks().0.iter().filter(|[_, from]| !dead.contains(from));
                let values = live.map(|[value, _]| known.values.get(value).copied());
                known.define(ty, id, values.reduce(|a, b| a.filter(|_| a == b)).flatten());
            }
            // OpFunction
            (54, _) if given.is_empty() => return None,
            (54, _) => is_entry = true,
            // OpLabel
            (248, &[label]) => {
                block = label;
                entries.extend(std::mem::take(&mut is_entry).then_some(label));
                successors.insert(label, Vec::new());
            }
            // OpBranch, OpBranchConditional
            (249, &[target]) => targets.push(target),
            (250, &[condition, yes, no, ..]) => {
                let value = known.values.get(&condition);
                has_decided |= value.is_some();
                targets = value.map_or(vec![yes, no], |it| vec![if *it != 0 { yes } else { no }]);
            }
            // OpSwitch. An unknown selector may have wider literals, so every word counts as a label.
            (251, &[selector, default, ref cases @ ..]) => match known.values.get(&selector) {
                Some(value) => {
                    let case = cases.as_chunks().0.iter().find(|[literal, _]| literal == value);
                    (has_decided, targets) = (true, vec![case.map_or(default, |it| it[1])]);
                }
                None => targets = operands[1..].into(),
            },
            _ => {}
        }
        if !targets.is_empty() {
            successors.insert(block, targets);
        }
    }
    while let Some(label) = entries.pop() {
        entries.extend(successors.remove(&label).into_iter().flatten());
    }
    has_decided.then(|| successors.into_keys().collect())
}
