//! C struct layout for the target being compiled, which need not be the host.

use crate::{declaration::Declaration, registry::Registry, registry::TypeDefinition, variable};
use crate::{model::Type, quirks};

#[derive(Clone, Copy)]
pub struct Target {
    pub pointer: u32,
    /// 32-bit x86 Unix aligns 8-byte members to 4.
    wide_align: u32,
}

#[derive(Clone, Copy)]
pub struct Extent {
    pub size: u32,
    pub align: u32,
}

pub struct Place {
    pub offset: u32,
    /// For a bit field, where it starts in the 32-bit word at `offset`.
    pub shift: u32,
}

impl Target {
    pub fn from_cargo() -> Self {
        assert_eq!(variable("CARGO_CFG_TARGET_ENDIAN"), "little", "the format is little-endian");
        let bits: u32 = variable("CARGO_CFG_TARGET_POINTER_WIDTH").parse().expect("a number");
        let narrow = variable("CARGO_CFG_TARGET_ARCH") == "x86"
            && variable("CARGO_CFG_TARGET_FAMILY") == "unix";
        Self { pointer: bits / 8, wide_align: if narrow { 4 } else { 8 } }
    }

    fn scalar(self, size: u32) -> Extent {
        Extent { size, align: size.min(self.wide_align) }
    }

    fn of_type(self, registry: &Registry, name: &str) -> Extent {
        let name = registry.type_name(name);
        match (quirks::types::scalar(name), registry.types.get(name)) {
            (Some(Type::Size | Type::Address), _)
            | (_, Some(TypeDefinition::FunctionPointer))
            | (_, Some(TypeDefinition::Handle { dispatchable: true, .. })) => {
                self.scalar(self.pointer)
            }
            (Some(ty), _) => self.scalar(ty.wire_size().expect("a scalar") as u32),
            (_, Some(TypeDefinition::Handle { .. } | TypeDefinition::Flags { wide: true, .. })) => {
                self.scalar(8)
            }
            (_, Some(TypeDefinition::Enum)) if registry.enumerations[name].wide => self.scalar(8),
            (_, Some(TypeDefinition::Enum | TypeDefinition::Flags { .. })) => self.scalar(4),
            (_, Some(TypeDefinition::Struct(members))) => self.place(registry, members, false).0,
            (_, Some(TypeDefinition::Union(members))) => self.place(registry, members, true).0,
            _ => panic!("{name} needs a row in quirks::types::scalar"),
        }
    }

    /// The extent of a struct or union, and where each member lies.
    pub fn place(
        self,
        registry: &Registry,
        members: &[Declaration],
        is_union: bool,
    ) -> (Extent, Vec<Place>) {
        let mut whole = Extent { size: 0, align: 1 };
        let mut places: Vec<Place> = Vec::new();
        let mut free_bits = 0;
        for member in members {
            if let (Some(width), Some(word)) = (member.bit_width, places.last())
                && width <= free_bits
            {
                places.push(Place { offset: word.offset, shift: 32 - free_bits });
                free_bits -= width;
                continue;
            }
            free_bits = member.bit_width.map_or(0, |width| 32 - width);
            let element = match member.pointers {
                0 => self.of_type(registry, &member.type_name),
                _ => self.scalar(self.pointer),
            };
            let offset = if is_union { 0 } else { whole.size.next_multiple_of(element.align) };
            whole.size = whole.size.max(offset + element.size * element_count(registry, member));
            whole.align = whole.align.max(element.align);
            places.push(Place { offset, shift: 0 });
        }
        whole.size = whole.size.next_multiple_of(whole.align);
        (whole, places)
    }
}

/// The product of a declaration's array sizes.
pub fn element_count(registry: &Registry, member: &Declaration) -> u32 {
    member.dimensions.iter().map(|size| registry.value(size) as u32).product()
}
