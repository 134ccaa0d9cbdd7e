//! A module's declarations: decorations, constants, and the layout of its types.

use crate::range::{self, Span};
use rustc_hash::FxHashMap;

pub mod storage {
    pub const UNIFORM_CONSTANT: u32 = 0;
    pub const PUSH_CONSTANT: u32 = 9;
    pub const STORAGE_BUFFER: u32 = 12;
    pub const PHYSICAL_STORAGE_BUFFER: u32 = 5349;
}

mod decoration {
    pub const BUFFER_BLOCK: u32 = 3;
    pub const ROW_MAJOR: u32 = 4;
    pub const ARRAY_STRIDE: u32 = 6;
    pub const MATRIX_STRIDE: u32 = 7;
    pub const NON_WRITABLE: u32 = 24;
    pub const BINDING: u32 = 33;
    pub const DESCRIPTOR_SET: u32 = 34;
    pub const OFFSET: u32 = 35;
}

/// Stands for the member in a decoration of the id itself.
const NO_MEMBER: u32 = u32::MAX;
const UNBOUNDED: u64 = u64::MAX;

pub enum Shape {
    Scalar,
    Vector {
        component: u32,
    },
    Matrix {
        columns: u64,
        rows: u64,
    },
    Array {
        element: u32,
    },
    Struct {
        members: Vec<(u32, Span)>,
    },
    Pointer {
        storage: u32,
        pointee: u32,
    },
    /// An image that is only sampled, a sampler or an acceleration structure.
    ReadOnlyHandle,
}

#[derive(Default)]
pub struct Declarations {
    /// By id, member and decoration: its first operand.
    decorations: FxHashMap<(u32, u32, u32), u32>,
    /// With their size in bytes.
    types: FxHashMap<u32, (Shape, u64)>,
    constants: FxHashMap<u32, u32>,
}

impl Declarations {
    /// Takes in an instruction from before the first function. `None` if it is malformed.
    pub fn declare(&mut self, opcode: u16, operands: &[u32]) -> Option<()> {
        let word = |position: usize| operands.get(position).copied();
        let declared = match opcode {
            // OpDecorate, OpMemberDecorate
            71 => return self.decorate((word(0)?, NO_MEMBER, word(1)?), word(2)),
            72 => return self.decorate((word(0)?, word(1)?, word(2)?), word(3)),
            // OpConstant
            43 => {
                self.constants.insert(word(1)?, word(2)?);
                return Some(());
            }
            // OpTypeInt, OpTypeFloat
            21 | 22 => (Shape::Scalar, u64::from(word(1)? / 8)),
            // OpTypeVector
            23 => (Shape::Vector { component: word(1)? }, self.repeat(word(1)?, word(2)?.into())),
            // OpTypeMatrix
            24 => {
                let (column, columns) = (word(1)?, word(2)?.into());
                let Shape::Vector { component } = self.shape(column)? else { return None };
                let rows = self.size(column).checked_div(self.size(*component))?;
                (Shape::Matrix { columns, rows }, self.repeat(column, columns))
            }
            // OpTypeImage with Sampled = 1
            25 if word(6)? == 1 => (Shape::ReadOnlyHandle, UNBOUNDED),
            // OpTypeSampler, OpTypeSampledImage, OpTypeAccelerationStructureKHR
            26 | 27 | 5341 => (Shape::ReadOnlyHandle, UNBOUNDED),
            // OpTypeArray, OpTypeRuntimeArray
            28 | 29 => {
                let length = word(2).and_then(|id| self.constant(id));
                let size = self.stride(word(0)?).zip(length).map(|(step, n)| step * u64::from(n));
                (Shape::Array { element: word(1)? }, size.unwrap_or(UNBOUNDED))
            }
            // OpTypeStruct
            30 => self.structure(word(0)?, &operands[1..]),
            // OpTypePointer
            32 => (Shape::Pointer { storage: word(1)?, pointee: word(2)? }, 8),
            _ => return Some(()),
        };
        self.types.insert(word(0)?, declared);
        Some(())
    }

    fn decorate(&mut self, key: (u32, u32, u32), operand: Option<u32>) -> Option<()> {
        self.decorations.insert(key, operand.unwrap_or_default());
        Some(())
    }

    fn structure(&self, id: u32, member_types: &[u32]) -> (Shape, u64) {
        let members = Vec::from_iter(member_types.iter().zip(0..).map(|(&ty, member)| {
            let decorated = |which| self.decorations.get(&(id, member, which)).copied();
            let size = match (self.shape(ty), decorated(decoration::MATRIX_STRIDE)) {
                (Some(&Shape::Matrix { columns, rows }), Some(stride)) => {
                    let is_row_major = decorated(decoration::ROW_MAJOR).is_some();
                    u64::from(stride).saturating_mul(if is_row_major { rows } else { columns })
                }
                _ => self.size(ty),
            };
            let bytes = decorated(decoration::OFFSET).map(|at| range::span(at.into(), size));
            (ty, bytes.unwrap_or(range::EVERYTHING))
        }));
        let size = members.iter().map(|member| member.1.end).max().unwrap_or_default();
        (Shape::Struct { members }, size)
    }

    fn repeat(&self, ty: u32, count: u64) -> u64 {
        self.size(ty).saturating_mul(count)
    }

    fn decoration(&self, id: u32, which: u32) -> Option<u32> {
        self.decorations.get(&(id, NO_MEMBER, which)).copied()
    }

    fn stride(&self, array: u32) -> Option<u64> {
        self.decoration(array, decoration::ARRAY_STRIDE).map(u64::from)
    }

    pub fn shape(&self, ty: u32) -> Option<&Shape> {
        self.types.get(&ty).map(|declared| &declared.0)
    }

    pub fn size(&self, ty: u32) -> u64 {
        self.types.get(&ty).map_or(UNBOUNDED, |declared| declared.1)
    }

    /// Specialisation constants have no value here.
    pub fn constant(&self, id: u32) -> Option<u32> {
        self.constants.get(&id).copied()
    }

    /// A variable's set and binding.
    pub fn descriptor(&self, variable: u32) -> Option<(u32, u32)> {
        let set = self.decoration(variable, decoration::DESCRIPTOR_SET).unwrap_or_default();
        Some((set, self.decoration(variable, decoration::BINDING)?))
    }

    /// Whether a block in the `Uniform` class is a storage buffer, as they were before SPIR-V 1.3.
    pub fn is_buffer_block(&self, ty: u32) -> bool {
        self.decoration(ty, decoration::BUFFER_BLOCK).is_some()
    }

    /// Whether a variable, or each member of its block, is declared read-only.
    pub fn is_read_only(&self, variable: u32, ty: u32) -> bool {
        let is_marked =
            |id, member| self.decorations.contains_key(&(id, member, decoration::NON_WRITABLE));
        is_marked(variable, NO_MEMBER)
            || match self.shape(ty) {
                Some(Shape::Struct { members }) => {
                    (0..members.len()).all(|at| is_marked(ty, at as u32))
                }
                shape => matches!(shape, Some(Shape::ReadOnlyHandle)),
            }
    }

    /// The type and bytes of the part of `ty` at a constant index.
    pub fn part(&self, ty: u32, index: u32) -> Option<(u32, Span)> {
        let nth =
            |part, stride: u64| (part, range::span(stride.saturating_mul(index.into()), stride));
        match self.shape(ty)? {
            Shape::Struct { members } => members.get(index as usize).cloned(),
            Shape::Array { element } => Some(nth(*element, self.stride(ty)?)),
            Shape::Vector { component } => Some(nth(*component, self.size(*component))),
            _ => None,
        }
    }
}
