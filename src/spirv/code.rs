//! The pass over a module's functions.

use super::types::{Declarations, Shape, storage};
use super::{Element, EntryPoint, Instruction, Instructions, literal};
use crate::range::{self, Span};
use crate::schema::vk;
use rustc_hash::{FxHashMap, FxHashSet};

/// How many calls deep a pointer is followed.
const MAX_CALL_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds {
    pub reads: bool,
    pub writes: bool,
    /// Writes that are not atomic.
    pub plain_writes: bool,
    pub escapes: bool,
}

impl Kinds {
    const MENTION: Self = Self { reads: false, writes: false, plain_writes: false, escapes: false };
    const READ: Self = Self { reads: true, ..Self::MENTION };
    const WRITE: Self = Self { writes: true, plain_writes: true, ..Self::MENTION };
    const ATOMIC: Self = Self { writes: true, ..Self::MENTION };
    const ESCAPE: Self = Self { escapes: true, ..Self::MENTION };

    fn add(&mut self, other: Self) {
        self.reads |= other.reads;
        self.writes |= other.writes;
        self.plain_writes |= other.plain_writes;
        self.escapes |= other.escapes;
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Root {
    /// A position in [`Code::variables`].
    Variable(u32),
    /// A position among the current function's parameters.
    Parameter(u32),
}

/// Where a pointer or image handle leads.
#[derive(Clone, Debug)]
pub struct Pointer {
    pub root: Root,
    /// `None` while it points to a whole array of descriptors.
    pub element: Option<Element>,
    pub bytes: Span,
    /// It points to all of `bytes`, not to somewhere among them.
    pub is_exact: bool,
    /// The type of `bytes`, while further indices can narrow them.
    ty: Option<u32>,
    /// Loading it yields a handle, and reads no memory yet.
    is_handle: bool,
}

pub struct Touch {
    pub pointer: Pointer,
    pub kinds: Kinds,
    pub is_unconditional: bool,
}

struct Call {
    callee: u32,
    arguments: Vec<(usize, Pointer)>,
    is_unconditional: bool,
}

#[derive(Default)]
pub struct Function {
    pub touches: Vec<Touch>,
    pub by_address: Kinds,
    parameters: Vec<Kinds>,
    calls: Vec<Call>,
}

pub struct Variable {
    pub descriptor: Option<(u32, u32)>,
    pub is_writable: bool,
    pub steers: bool,
}

#[derive(Default)]
pub struct Code {
    pub variables: Vec<Variable>,
    /// With the id of their function.
    pub entry_points: Vec<(u32, EntryPoint)>,
    functions: Vec<Function>,
    function_positions: FxHashMap<u32, usize>,
    declarations: Declarations,
    pointers: FxHashMap<u32, Pointer>,
    physical_types: FxHashSet<u32>,
    physical_pointers: FxHashSet<u32>,
    /// The current function has branched.
    has_branched: bool,
    /// The current block never runs.
    is_dead: bool,
}

fn stage_of(execution_model: u32) -> u32 {
    match execution_model {
        0..=5 => 1 << execution_model,
        5267 | 5364 => vk::SHADER_STAGE_TASK_BIT_EXT,
        5268 | 5365 => vk::SHADER_STAGE_MESH_BIT_EXT,
        5313 => vk::SHADER_STAGE_RAYGEN_BIT_KHR,
        5314 => vk::SHADER_STAGE_INTERSECTION_BIT_KHR,
        5315 => vk::SHADER_STAGE_ANY_HIT_BIT_KHR,
        5316 => vk::SHADER_STAGE_CLOSEST_HIT_BIT_KHR,
        5317 => vk::SHADER_STAGE_MISS_BIT_KHR,
        5318 => vk::SHADER_STAGE_CALLABLE_BIT_KHR,
        _ => 0,
    }
}

impl Code {
    pub fn read(words: &[u32], dead_blocks: &FxHashSet<u32>) -> Option<Self> {
        let (mut code, mut instructions) = (Self::default(), Instructions::new(words));
        for Instruction { opcode, operands, .. } in &mut instructions {
            match opcode {
                // OpFunction
                54 => {
                    code.function_positions.insert(*operands.get(1)?, code.functions.len());
                    code.functions.push(Function::default());
                    code.has_branched = false;
                }
                // OpLabel
                248 => code.is_dead = dead_blocks.contains(operands.first()?),
                opcode if code.functions.is_empty() => code.declare(opcode, operands)?,
                opcode => code.execute(opcode, operands)?,
            }
        }
        code.pass_arguments()?;
        instructions.is_finished().then_some(code)
    }

    fn declare(&mut self, opcode: u16, operands: &[u32]) -> Option<()> {
        match (opcode, operands) {
            // OpEntryPoint
            (15, &[model, function, ref rest @ ..]) => {
                let name = literal(rest);
                let entry = EntryPoint { name, stage: stage_of(model), ..EntryPoint::default() };
                self.entry_points.push((function, entry));
            }
            // OpTypePointer
            (32, &[id, storage::PHYSICAL_STORAGE_BUFFER, _]) => _ = self.physical_types.insert(id),
            // OpVariable
            (59, &[ty, id, ..]) => self.variable(ty, id)?,
            // OpGroupDecorate, OpGroupMemberDecorate and OpTypeUntypedPointerKHR are not followed.
            (74 | 75 | 4417, _) => return None,
            _ => {}
        }
        self.declarations.declare(opcode, operands)
    }

    fn variable(&mut self, pointer_type: u32, id: u32) -> Option<()> {
        let declared = &self.declarations;
        let &Shape::Pointer { storage: class, pointee } = declared.shape(pointer_type)? else {
            return None;
        };
        let descriptor = declared.descriptor(id);
        if descriptor.is_none() && class != storage::PUSH_CONSTANT {
            return Some(());
        }
        let (ty, element) = match declared.shape(pointee) {
            Some(Shape::Array { element }) => (*element, None),
            _ => (pointee, Some(Element::At(0))),
        };
        let is_handle = class == storage::UNIFORM_CONSTANT;
        let steers =
            !is_handle && class != storage::STORAGE_BUFFER && !declared.is_buffer_block(ty);
        let pointer = Pointer {
            root: Root::Variable(self.variables.len() as u32),
            element,
            bytes: if is_handle { range::EVERYTHING } else { 0..declared.size(ty) },
            is_exact: !is_handle,
            ty: Some(ty),
            is_handle,
        };
        let is_writable = !steers && !declared.is_read_only(id, ty);
        self.variables.push(Variable { descriptor, is_writable, steers });
        self.pointers.insert(id, pointer);
        Some(())
    }

    fn execute(&mut self, opcode: u16, operands: &[u32]) -> Option<()> {
        if let [ty, id, ..] = operands
            && self.physical_types.contains(ty)
        {
            self.physical_pointers.insert(*id);
        }
        match (opcode, operands) {
            // OpFunctionParameter
            (55, &[ty, id]) => self.parameter(ty, id)?,
            // OpFunctionCall
            (57, &[_, _, callee, ref arguments @ ..]) if !self.is_dead => {
                let pointers = arguments.iter().map(|id| self.pointers.get(id).cloned());
                let arguments =
                    pointers.enumerate().filter_map(|(at, it)| Some((at, it?))).collect();
                let call = Call { callee, arguments, is_unconditional: !self.has_branched };
                self.functions.last_mut()?.calls.push(call);
            }
            // OpLoad
            (61, &[_, id, from, ..]) => match self.pointers.get(&from) {
                Some(pointer) if pointer.is_handle => {
                    self.touch(from, Kinds::MENTION);
                    self.derive(id, from, |_, _| {});
                }
                _ => self.touch(from, Kinds::READ),
            },
            // OpStore
            (62, &[to, value, ..]) => {
                self.touch(to, Kinds::WRITE);
                self.lose(&[value]);
            }
            // OpCopyMemory, OpCopyMemorySized
            (63 | 64, &[to, from, ..]) => {
                self.touch(to, Kinds::WRITE);
                self.touch(from, Kinds::READ);
            }
            // OpAccessChain, OpInBoundsAccessChain
            (65 | 66, &[_, id, base, ref indices @ ..]) => self.derive(id, base, |declared, it| {
                indices.iter().for_each(|index| it.narrow(declared, declared.constant(*index)));
            }),
            // OpPtrAccessChain, OpInBoundsPtrAccessChain
            (67 | 70, &[_, id, base, ..]) => self.derive(id, base, |_, pointer| {
                (pointer.bytes, pointer.is_exact, pointer.ty) = (range::EVERYTHING, false, None);
            }),
            // OpImageTexelPointer
            (60, &[_, id, image, ..]) => self.derive(id, image, |_, it| it.is_handle = false),
            // OpCopyObject, OpSampledImage, OpImage, OpCopyLogical
            (83 | 86 | 100 | 400, &[_, id, from, ..]) => self.derive(id, from, |_, _| {}),
            // OpArrayLength
            (68, &[_, _, block, ..]) => self.touch(block, Kinds::MENTION),
            // Sampling, fetching, gathering and reading images, sparse or not; OpAtomicLoad;
            // cooperative matrix loads.
            (87..=98 | 227 | 305..=315 | 320 | 4457 | 5359, &[_, _, from, ..]) => {
                self.touch(from, Kinds::READ);
            }
            // OpImageWrite, cooperative matrix stores
            (99 | 4458 | 5360, &[to, ..]) => self.touch(to, Kinds::WRITE),
            // OpAtomicStore, OpAtomicFlagClear
            (228 | 319, &[to, ..]) => self.touch(to, Kinds::ATOMIC),
            // The other atomics
            (229..=242 | 318 | 5614 | 5615 | 6035, &[_, _, at, ..]) => {
                self.touch(at, Kinds { reads: true, ..Kinds::ATOMIC });
            }
            // OpTraceRayKHR and its kin, OpRayQueryInitializeKHR
            (4445 | 5337..=5339, &[from, ..]) | (4473, &[_, from, ..]) => {
                self.touch(from, Kinds::READ);
            }
            // OpBranchConditional, OpSwitch
            (250 | 251, _) => self.has_branched = true,
            // OpReturnValue
            (254, values) => self.lose(values),
            // OpCompositeExtract, OpConvertPtrToU, OpBitcast
            (81 | 117 | 124, &[_, _, value, ..]) => self.lose(&[value]),
            // OpCompositeInsert
            (82, &[_, _, value, into, ..]) => self.lose(&[value, into]),
            // OpCompositeConstruct, OpSelect, OpPhi
            (80 | 169 | 245, &[_, _, ref values @ ..]) => self.lose(values),
            // OpExtInst: GLSL's Modf and Frexp store through their last operand.
            (12, &[_, _, _, 35 | 51, _, to]) => self.touch(to, Kinds::ESCAPE),
            // What an extension's instruction does to a pointer is unknown.
            (4096.., operands) => {
                operands.iter().for_each(|operand| self.touch(*operand, Kinds::ESCAPE));
            }
            _ => {}
        }
        Some(())
    }

    fn parameter(&mut self, ty: u32, id: u32) -> Option<()> {
        let parameters = &mut self.functions.last_mut()?.parameters;
        let root = Root::Parameter(parameters.len() as u32);
        parameters.push(Kinds::MENTION);
        let is_handle = matches!(
            self.declarations.shape(ty),
            Some(Shape::Pointer { storage: storage::UNIFORM_CONSTANT, .. })
        );
        let (element, bytes) = (Some(Element::Any), range::EVERYTHING);
        let pointer = Pointer { root, element, bytes, is_exact: false, ty: None, is_handle };
        self.pointers.insert(id, pointer);
        Some(())
    }

    fn derive(&mut self, id: u32, from: u32, change: impl FnOnce(&Declarations, &mut Pointer)) {
        if let Some(mut pointer) = self.pointers.get(&from).cloned() {
            change(&self.declarations, &mut pointer);
            self.pointers.insert(id, pointer);
        }
    }

    /// Notes values that can no longer be followed. A physical pointer is known by its type wherever
    /// it goes.
    fn lose(&mut self, values: &[u32]) {
        for value in values {
            if !self.physical_pointers.contains(value) {
                self.touch(*value, Kinds::ESCAPE);
            }
        }
    }

    fn touch(&mut self, id: u32, kinds: Kinds) {
        let Some(function) = self.functions.last_mut() else { return };
        let kinds = if self.is_dead { Kinds::MENTION } else { kinds };
        if self.physical_pointers.contains(&id) {
            function.by_address.add(kinds);
        } else if let Some(pointer) = self.pointers.get(&id) {
            function.touch(pointer, kinds, !self.has_branched);
        }
    }

    /// Gives each argument what the callee does to its parameter.
    fn pass_arguments(&mut self) -> Option<()> {
        for _ in 0..MAX_CALL_DEPTH {
            if !self.each_argument(|root| matches!(root, Root::Parameter(_))) {
                self.each_argument(|root| matches!(root, Root::Variable(_)));
                return Some(());
            }
        }
        None
    }

    /// Returns whether any function's parameters changed.
    fn each_argument(&mut self, wanted: impl Fn(Root) -> bool) -> bool {
        let mut changed = false;
        for caller in 0..self.functions.len() {
            let calls = std::mem::take(&mut self.functions[caller].calls);
            for call in &calls {
                let Some(&callee) = self.function_positions.get(&call.callee) else { continue };
                for (position, pointer) in call.arguments.iter().filter(|it| wanted(it.1.root)) {
                    let kinds = self.functions[callee].parameters.get(*position).copied();
                    let pointer = Pointer { is_exact: false, ..pointer.clone() };
                    changed |=
                        self.functions[caller].touch(&pointer, kinds.unwrap_or_default(), false);
                }
            }
            self.functions[caller].calls = calls;
        }
        changed
    }

    /// The functions that `entry` can reach, and whether each invocation does.
    pub fn reachable(&self, entry: u32) -> impl Iterator<Item = (&Function, bool)> {
        let mut reached: Vec<Option<bool>> = vec![None; self.functions.len()];
        let mut waiting = vec![(entry, true)];
        while let Some((id, always)) = waiting.pop() {
            let Some(&position) = self.function_positions.get(&id) else { continue };
            if reached[position] < Some(always) {
                reached[position] = Some(always);
                let calls = self.functions[position].calls.iter();
                waiting.extend(calls.map(|call| (call.callee, always && call.is_unconditional)));
            }
        }
        self.functions
            .iter()
            .zip(reached)
            .filter_map(|(function, always)| Some((function, always?)))
    }
}

impl Function {
    /// Returns whether that is news about a parameter.
    fn touch(&mut self, pointer: &Pointer, kinds: Kinds, is_unconditional: bool) -> bool {
        match pointer.root {
            Root::Parameter(position) => {
                self.parameters.get_mut(position as usize).is_some_and(|known| {
                    let before = *known;
                    known.add(kinds);
                    *known != before
                })
            }
            Root::Variable(_) => {
                self.touches.push(Touch { pointer: pointer.clone(), kinds, is_unconditional });
                false
            }
        }
    }
}

impl Pointer {
    fn narrow(&mut self, declared: &Declarations, index: Option<u32>) {
        if self.element.is_none() {
            self.element = Some(index.map_or(Element::Any, Element::At));
        } else if self.is_handle {
            // An array of arrays of descriptors.
            self.element = Some(Element::Any);
        } else if let Some(index) = index {
            // A matrix's column is taken for the whole matrix.
            let part = self.ty.and_then(|ty| declared.part(ty, index));
            self.ty = part.as_ref().map(|part| part.0);
            if let Some((_, bytes)) = part {
                self.bytes = range::within(&self.bytes, &bytes);
            }
        } else {
            (self.ty, self.is_exact) = (None, false);
        }
    }
}
