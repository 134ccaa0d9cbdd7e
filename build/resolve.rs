//! Turns declarations into fields: types, shapes, lengths, guards and offsets.

use crate::declaration::Declaration;
use crate::layout::{Place, Target, element_count};
use crate::model::*;
use crate::quirks::{commands, guards, guards::When, types, types::Irregular};
use crate::registry::{Registry, TypeDefinition};
use std::collections::{BTreeMap, BTreeSet};

pub fn resolve(registry: &Registry, target: Target) -> Model {
    let mut resolver = Resolver {
        registry,
        target,
        model: Model::default(),
        types: BTreeMap::new(),
        used_rows: BTreeSet::new(),
    };
    let wire_ids: BTreeMap<_, _> = commands::wire_ids().collect();
    for name in registry.recordable_providers().flat_map(|provider| &provider.commands) {
        assert!(
            wire_ids.contains_key(name.as_str()),
            "{name} needs a wire id, or its extension a row in quirks::extensions"
        );
    }
    for (name, wire_id) in commands::wire_ids() {
        let command = resolver.command(name, wire_id);
        resolver.model.commands.push(command);
    }
    for name in registry.recordable_types() {
        if let Some(TypeDefinition::Struct(members)) = registry.types.get(name)
            && members[0].value.is_some()
        {
            resolver.named_type(name);
        }
    }
    let irregular = types::IRREGULAR.iter().map(|row| (row.0, row.1));
    for row in irregular.chain(guards::GUARDS.iter().map(|row| (row.0, row.1))) {
        assert!(resolver.used_rows.contains(&row), "the quirk for {row:?} matches nothing");
    }
    resolver.model
}

struct Resolver<'a> {
    registry: &'a Registry,
    target: Target,
    model: Model,
    types: BTreeMap<&'a str, Type>,
    used_rows: BTreeSet<(&'static str, &'static str)>,
}

/// The struct or command that a declaration belongs to.
#[derive(Clone, Copy)]
struct Owner<'a> {
    name: &'a str,
    members: &'a [Declaration],
    is_command: bool,
}

impl Owner<'_> {
    fn sibling(&self, name: &str) -> Sibling {
        let position = self.members.iter().position(|member| member.name == name);
        position.unwrap_or_else(|| panic!("{} has no {name}", self.name)) as Sibling
    }
}

fn lookup<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|row| row.0 == name).map(|row| row.1)
}

impl<'a> Resolver<'a> {
    fn command(&mut self, name: &'a str, wire_id: u32) -> Command {
        let canonical = self.registry.command_name(name);
        let prototype = &self.registry.commands[canonical];
        let owner = Owner { name: canonical, members: &prototype.parameters, is_command: true };
        let mut parameters: Vec<Field> = (owner.members.iter().zip((0..).step_by(8)))
            .map(|(member, offset)| self.field(owner, member, &Place { offset, shift: 0 }))
            .collect();
        for position in 0..parameters.len() {
            if let Field { shape: Shape::Strided(_, stride), ty: Type::Struct(id), .. } =
                parameters[position]
            {
                parameters[usize::from(stride)].shape =
                    Shape::PackedStride(self.model.structure(id).size);
            }
        }
        let result = (prototype.result != "void").then(|| self.named_type(&prototype.result));
        let has_prefix = |list: &[&str]| list.iter().any(|prefix| name.starts_with(prefix));
        let yields = result.is_some() || parameters.iter().any(|field| field.output);
        let timing = if commands::NEVER_WRITTEN.contains(&canonical) {
            Timing::Never
        } else if yields && !commands::NUMBERED_BEFORE.contains(&canonical) {
            Timing::After
        } else if name.starts_with("vkCmd") {
            Timing::Recorded
        } else {
            Timing::Before
        };
        let lifecycle = if has_prefix(commands::CREATING_PREFIXES) {
            Lifecycle::Creates
        } else if has_prefix(commands::DESTROYING_PREFIXES) {
            let last = parameters.iter().rposition(|field| matches!(field.ty, Type::Handle(_)));
            Lifecycle::Destroys(last.expect("a handle to destroy") as Sibling)
        } else {
            Lifecycle::None
        };
        let level = match owner.members[0].type_name.as_str() {
            "VkInstance" => Level::Instance,
            "VkPhysicalDevice" => Level::PhysicalDevice,
            "VkDevice" | "VkQueue" | "VkCommandBuffer" => Level::Device,
            _ => Level::Global,
        };
        let (name, canonical) = (name.into(), canonical.into());
        Command { name, canonical, wire_id, parameters, result, level, timing, lifecycle }
    }

    fn named_type(&mut self, name: &'a str) -> Type {
        let name = self.registry.type_name(name);
        if let Some(ty) = types::scalar(name).or(self.types.get(name).copied()) {
            return ty;
        }
        let definition = self.registry.types.get(name);
        let ty = match definition.unwrap_or_else(|| panic!("{name} needs a row in quirks::types")) {
            TypeDefinition::Alias(_) => unreachable!("aliases were followed"),
            TypeDefinition::FunctionPointer => Type::Address,
            TypeDefinition::Handle { dispatchable, object_type } => {
                let object_type = self.registry.value(object_type) as u32;
                let handle = Handle { name: name.into(), dispatchable: *dispatchable, object_type };
                self.model.handles.push(handle);
                Type::Handle(HandleType((self.model.handles.len() - 1) as u8))
            }
            TypeDefinition::Enum if self.registry.enumerations[name].wide => {
                Type::Flags64(Some(self.enumeration(name)))
            }
            TypeDefinition::Enum => Type::Enum(self.enumeration(name)),
            TypeDefinition::Flags { bits, wide } => {
                let bits =
                    bits.as_ref().map(|bits| self.enumeration(self.registry.type_name(bits)));
                if *wide { Type::Flags64(bits) } else { Type::Flags32(bits) }
            }
            TypeDefinition::Struct(members) => self.structure(name, members, None),
            TypeDefinition::Union(members) => {
                let member = lookup(types::UNION_MEMBER, name);
                assert!(member.is_some(), "the union {name} needs a row in quirks::types");
                self.structure(name, members, member)
            }
        };
        self.types.insert(name, ty);
        ty
    }

    fn enumeration(&mut self, name: &str) -> EnumId {
        let known = &mut self.model.enumerations;
        let position = known.iter().position(|known| known == name).unwrap_or_else(|| {
            known.push(name.into());
            known.len() - 1
        });
        EnumId(position as u16)
    }

    /// A struct, or a union as its one recorded member.
    fn structure(&mut self, name: &'a str, members: &'a [Declaration], only: Option<&str>) -> Type {
        let owner = Owner { name, members, is_command: false };
        let (extent, places) = self.target.place(self.registry, members, only.is_some());
        let fields: Vec<Field> = (members.iter().zip(&places))
            .filter(|(member, _)| only.is_none_or(|only| only == member.name))
            .map(|(member, place)| self.field(owner, member, place))
            .collect();
        let wire_size = fields.iter().map(|field| self.wire_size(field)).sum::<Option<u32>>();
        let plain =
            wire_size == Some(extent.size) && fields.iter().all(|field| self.is_plain(field));
        let scope = match lookup(types::HOST_COPY_IMAGE, name) {
            Some(image) => Scope::HostCopy(owner.sibling(image)),
            None if name == "VkGraphicsPipelineCreateInfo" => Scope::GraphicsPipeline,
            None => Scope::None,
        };
        self.model.structs.push(Struct {
            name: name.into(),
            s_type: members[0].value.as_ref().map(|value| self.registry.value(value) as u32),
            size: extent.size,
            align: extent.align,
            fields,
            scope,
            wire_size,
            plain,
        });
        Type::Struct(StructId((self.model.structs.len() - 1) as u16))
    }

    fn wire_size(&self, field: &Field) -> Option<u32> {
        match (field.shape, field.ty) {
            (Shape::Value, Type::Struct(id)) => self.model.structure(id).wire_size,
            (Shape::Value | Shape::BitField { .. }, ty) => ty.wire_size().map(|size| size as u32),
            _ => None,
        }
    }

    fn is_plain(&self, field: &Field) -> bool {
        field.shape == Shape::Value
            && match field.ty {
                Type::Struct(id) => self.model.structure(id).plain,
                Type::Handle(_) | Type::AnyHandle(_) | Type::Size | Type::Address => false,
                _ => true,
            }
    }

    fn row<T>(
        &mut self,
        table: &'static [(&'static str, &'static str, T)],
        owner: Owner,
        member: &Declaration,
    ) -> Option<&'static T> {
        let row = table.iter().find(|row| row.0 == owner.name && row.1 == member.name)?;
        self.used_rows.insert((row.0, row.1));
        Some(&row.2)
    }

    fn field(&mut self, owner: Owner<'a>, member: &'a Declaration, place: &Place) -> Field {
        let mut cases = Vec::new();
        let union_cases = lookup(types::UNION_CASES, self.registry.type_name(&member.type_name));
        let (ty, shape) = match (self.row(types::IRREGULAR, owner, member), union_cases) {
            (Some(Irregular::Typed(selector, rows)), _) => {
                cases = self.cases(owner, place, rows, |code| {
                    let len = member.len.clone();
                    Box::leak(Box::new(Declaration { len, ..Declaration::parse(code) }))
                });
                (Type::Byte, Shape::Select(owner.sibling(selector)))
            }
            (Some(row), _) => self.irregular(owner, member, row),
            (None, Some(rows)) => {
                let alternatives = self.members_of(&member.type_name);
                cases = self.cases(owner, place, rows, |name| {
                    &alternatives.members[usize::from(alternatives.sibling(name))]
                });
                let selector = member.selector.as_ref().expect("a union with cases has a selector");
                (Type::Byte, Shape::Select(owner.sibling(selector)))
            }
            (None, None) => self.regular(owner, member, place),
        };
        let is_followed = !matches!(shape, Shape::Value) && member.name != "pNext";
        Field {
            name: member.name.clone(),
            offset: place.offset,
            ty,
            shape,
            guard: self.guard(owner, member),
            output: member.pointers > 0 && !member.is_const && is_followed,
            may_be_ignored: member.no_auto_validity,
            cases,
        }
    }

    fn cases(
        &mut self,
        owner: Owner<'a>,
        place: &Place,
        rows: &[types::Case],
        declaration: impl Fn(&str) -> &'a Declaration,
    ) -> Vec<Case> {
        let case = |(member, values): &types::Case| Case {
            values: values.iter().map(|name| self.registry.value(name) as u32).collect(),
            field: self.field(owner, declaration(member), place),
        };
        rows.iter().map(case).collect()
    }

    fn members_of(&self, type_name: &'a str) -> Owner<'a> {
        let name = self.registry.type_name(type_name);
        match &self.registry.types[name] {
            TypeDefinition::Struct(members) | TypeDefinition::Union(members) => {
                Owner { name, members, is_command: false }
            }
            _ => panic!("{name} has no members"),
        }
    }

    /// The sibling, and the position of a member in the struct that it points to.
    fn member_through(&self, owner: Owner<'a>, sibling: &str, member: &str) -> (Sibling, Sibling) {
        let sibling = owner.sibling(sibling);
        (sibling, self.members_of(&owner.members[usize::from(sibling)].type_name).sibling(member))
    }

    fn irregular(
        &mut self,
        owner: Owner<'a>,
        member: &'a Declaration,
        row: &Irregular,
    ) -> (Type, Shape) {
        let len = || member.len.as_deref().expect("a length");
        match row {
            Irregular::CutToCount => {
                let capacity = element_count(self.registry, member);
                let shape = Shape::Fixed(capacity, Some(owner.sibling(len())));
                (self.named_type(&member.type_name), shape)
            }
            Irregular::InnerCounts(sibling, count) => {
                let (sibling, count) = self.member_through(owner, sibling, count);
                let shape =
                    Shape::Nested(self.len(owner, len()), InnerLen::PerElement(sibling, count));
                (self.named_type(&member.type_name), shape)
            }
            Irregular::TemplateData(name) => (Type::Byte, Shape::TemplateData(owner.sibling(name))),
            Irregular::HostCopyRegion => (Type::Byte, Shape::Array(Len::HostCopyRegion)),
            Irregular::SelfSizedBytes => (Type::Byte, Shape::Array(Len::Constant(0))),
            Irregular::TensorData => (Type::Byte, Shape::TensorData),
            Irregular::Typed(..) => unreachable!("it has cases"),
        }
    }

    fn regular(
        &mut self,
        owner: Owner<'a>,
        member: &'a Declaration,
        place: &Place,
    ) -> (Type, Shape) {
        let name = member.type_name.as_str();
        let count = element_count(self.registry, member);
        let is_inline_array = !member.dimensions.is_empty();
        let len =
            member.len.as_deref().filter(|_| !is_inline_array).map(|len| self.len(owner, len));
        if member.name == "pNext" || types::CHAIN_BASES.contains(&name) {
            return (Type::Byte, Shape::Chain);
        }
        if let Some(object_type) = &member.object_type {
            return (Type::AnyHandle(owner.sibling(object_type)), Shape::Value);
        }
        match (name, member.pointers, len) {
            ("LPCWSTR", 0, _) => return (Type::U16, Shape::WideText),
            ("char", 0, _) if is_inline_array => return (Type::U8, Shape::FixedText(count)),
            ("char", 1, None) => return (Type::U8, Shape::Text),
            ("char", 2, Some(len)) => return (Type::U8, Shape::TextArray(len)),
            ("void", 1, Some(len)) => return (Type::Byte, Shape::Array(len)),
            (_, 1, None) if types::OPAQUE.contains(&name) => return (Type::Address, Shape::Value),
            (_, 2, None) if types::OPAQUE.contains(&name) => {
                return (Type::Address, Shape::Pointer);
            }
            _ => {}
        }
        let shape = match (member.pointers, len, member.bit_width, &member.stride) {
            (0, _, Some(width), _) => {
                Shape::BitField { shift: place.shift as u8, width: width as u8 }
            }
            // C passes an array parameter as a pointer.
            (0, ..) if is_inline_array && owner.is_command => Shape::Array(Len::Constant(count)),
            (0, ..) if is_inline_array => Shape::Fixed(count, None),
            (0, ..) => Shape::Value,
            (1, None, ..) => Shape::Pointer,
            (1, Some(len), _, None) => Shape::Array(len),
            (1, Some(len), _, Some(stride)) => Shape::Strided(len, owner.sibling(stride)),
            (2, Some(len), ..) => Shape::Nested(len, InnerLen::One),
            _ => panic!("{}::{} needs a row in quirks::types", owner.name, member.name),
        };
        (self.named_type(name), shape)
    }

    fn len(&self, owner: Owner<'a>, text: &str) -> Len {
        if let Some((sibling, member)) = text.split_once("->") {
            let (sibling, member) = self.member_through(owner, sibling, member);
            Len::Member(sibling, member)
        } else if let Some(bytes) = text.strip_suffix(" / 4") {
            Len::Words(owner.sibling(bytes))
        } else if let Some(samples) = text.strip_suffix(" + 31) / 32") {
            Len::SampleWords(owner.sibling(samples.trim_start_matches('(')))
        } else if text.contains('*') {
            Len::Constant(
                text.split('*').map(|factor| self.registry.value(factor) as u32).product(),
            )
        } else {
            let sibling = owner.sibling(text);
            match owner.members[usize::from(sibling)].pointers {
                0 => Len::Count(sibling),
                _ => Len::PointedCount(sibling),
            }
        }
    }

    fn guard(&mut self, owner: Owner, member: &Declaration) -> Guard {
        let registry = self.registry;
        let value = |name: &str| registry.value(name) as u32;
        match self.row(guards::GUARDS, owner, member) {
            None => Guard::Always,
            Some(When::Never) => Guard::Never,
            Some(When::OneOf(sibling, names)) => Guard::OneOf(
                owner.sibling(sibling),
                names.iter().map(|name| 1 << value(name)).sum(),
            ),
            Some(When::ImageDescriptor(sibling)) => Guard::ImageDescriptor(owner.sibling(sibling)),
            Some(When::FlagClear(sibling, bit)) => {
                Guard::FlagsClear(owner.sibling(sibling), value(bit))
            }
            Some(When::Pipeline(part)) => Guard::Pipeline(*part),
            Some(When::Static(first, second)) => Guard::Static(value(first), value(second)),
            Some(When::Secondary) => Guard::Secondary,
            Some(When::Readable) => Guard::Readable,
        }
    }
}
