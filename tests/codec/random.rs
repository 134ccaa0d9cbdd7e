//! Seeded values of any struct or command, whose counts and selectors agree with their data.

use fastrand::Rng;
use std::collections::HashMap;
use std::sync::LazyLock;
use vkwitness::codec::{Value, walk};
use vkwitness::schema::{self, *};

type Random = Value<'static>;
/// Members whose number is decided. `a.b` is the member `b` of each struct in `a`.
type Pins = HashMap<String, u64>;

/// Below this depth, chains end.
const MAX_CHAIN_DEPTH: u32 = 4;

static LETTERS: LazyLock<Vec<u8>> = LazyLock::new(|| (b' '..=b'~').cycle().take(4096).collect());

/// The structs that mean the same wherever they are chained.
static LINKS: LazyLock<Vec<&Struct>> = LazyLock::new(|| {
    let needs_context = |field: &Field| {
        matches!(field.guard, Guard::Pipeline(_))
            || matches!(
                field.shape,
                Shape::TemplateData(_) | Shape::TensorData | Shape::Array(Len::HostCopyRegion)
            )
    };
    let chainable =
        STRUCTS.iter().filter(|item| item.s_type.is_some() && item.scope == Scope::None);
    chainable.filter(|item| !item.fields.iter().any(needs_context)).collect()
});

/// Whether Vulkan ignores a pointer because of what its siblings hold.
pub fn is_ignored(field: &Field, sibling: impl Fn(Sibling) -> u64) -> bool {
    match field.guard {
        Guard::Never => true,
        Guard::OneOf(at, mask) => sibling(at) >= 32 || mask >> sibling(at) & 1 == 0,
        Guard::ImageDescriptor(at) => !schema::is_image_descriptor(sibling(at) as u32),
        Guard::FlagsClear(at, mask) => sibling(at) & u64::from(mask) != 0,
        _ => false,
    }
}

pub struct Generator {
    rng: Rng,
    depth: u32,
    /// Inside a host copy, whose image has four bytes a texel.
    has_image: bool,
    is_tame: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), depth: 0, has_image: false, is_tame: false }
    }

    /// Keeps to what other tools can be expected to read: no chains, no values that Vulkan lacks,
    /// and no null where there is data to point to.
    pub fn tame(seed: u64) -> Self {
        Self { is_tame: true, ..Self::new(seed) }
    }

    /// A successful call. Pointers that Vulkan ignores are `NoData`.
    pub fn call(&mut self, command: &'static Command) -> Random {
        let mut members = self.members(command.parameters, Pins::new());
        let result = |ty| if command.returns_vk_result() { 0 } else { self.number(ty) };
        members.extend(command.result.map(result).map(|bits| ("result", Value::Scalar(bits))));
        Value::Struct(command.name, members)
    }

    pub fn structure(&mut self, definition: &'static Struct) -> Random {
        self.pinned_structure(definition, Pins::new())
    }

    fn pinned_structure(&mut self, definition: &'static Struct, mut pins: Pins) -> Random {
        pins.extend(definition.s_type.map(|s_type| ("sType".into(), s_type.into())));
        pins.extend(special_pins(definition).iter().map(|pin| (pin.0.into(), pin.1.into())));
        let had_image = self.has_image;
        self.has_image |= matches!(definition.scope, Scope::HostCopy(_));
        self.depth += 1;
        let members = self.members(definition.fields, pins);
        self.depth -= 1;
        self.has_image = had_image;
        Value::Struct(definition.name, members)
    }

    fn members(&mut self, fields: &'static [Field], mut pins: Pins) -> Vec<(&'static str, Random)> {
        let live: Vec<_> = fields.iter().map(|field| self.pin(fields, field, &mut pins)).collect();
        let value = |(field, live): (&'static Field, Option<&'static Field>)| {
            (field.name, live.map_or(Value::Null, |live| self.field(fields, live, &pins)))
        };
        fields.iter().zip(live).map(value).collect()
    }

    /// Decides the siblings that a field depends on, and returns it or its union's live case.
    fn pin(
        &mut self,
        all: &[Field],
        field: &'static Field,
        pins: &mut Pins,
    ) -> Option<&'static Field> {
        let name = |sibling: Sibling| all[usize::from(sibling)].name.to_owned();
        let mut decide = |name, value| *pins.entry(name).or_insert(value);
        match field.guard {
            Guard::OneOf(at, mask) => decide(name(at), self.rng.u64(0..=mask.ilog2().into())),
            Guard::ImageDescriptor(at) => decide(name(at), self.rng.u64(0..=10)),
            Guard::FlagsClear(at, mask) => decide(name(at), self.rng.u64(0..2) * u64::from(mask)),
            _ => 0,
        };
        if let Type::AnyHandle(at) = field.ty {
            decide(name(at), vk::OBJECT_TYPE_IMAGE.into());
        }
        match field.shape {
            Shape::Select(at) => {
                let values = field.cases.iter().flat_map(|case| case.values);
                let choices: Vec<u32> =
                    values.copied().chain((!self.is_tame).then_some(77)).collect();
                let selector = decide(name(at), self.rng.choice(choices).unwrap().into());
                return self.pin(all, field.case(selector as u32)?, pins);
            }
            Shape::Nested(_, InnerLen::PerElement(at, member)) => {
                decide(member_path(all, at, member), self.rng.u64(0..3));
            }
            _ => {}
        }
        if let Some((key, unit)) = length_key(all, field) {
            decide(key, self.rng.u64(0..3) * unit);
        }
        Some(field)
    }

    fn field(&mut self, all: &[Field], field: &'static Field, pins: &Pins) -> Random {
        if is_ignored(field, |sibling| pins[all[usize::from(sibling)].name]) {
            return Value::NoData(0);
        }
        let prefix = format!("{}.", field.name);
        let below =
            pins.iter().filter_map(|pin| Some((pin.0.strip_prefix(&prefix)?.into(), *pin.1)));
        let below: Pins = below.collect();
        let count = match (length_key(all, field), field.shape) {
            (Some((key, unit)), _) => pins[&key].div_ceil(unit) as usize,
            (_, Shape::Fixed(count, _) | Shape::Array(Len::Constant(count))) => count as usize,
            (_, Shape::Array(Len::HostCopyRegion)) => usize::from(self.has_image) * 2 * 3 * 4,
            _ => self.rng.usize(0..3),
        };
        let may_be_null = !self.is_tame && below.is_empty() && self.rng.u8(0..8) == 0;
        match (field.shape, pins.get(field.name)) {
            (Shape::Value | Shape::Pointer, Some(bits)) if !matches!(field.ty, Type::Struct(_)) => {
                Value::Scalar(*bits)
            }
            (_, Some(0)) => Value::Null,
            (Shape::Value, _) => self.element(field.ty, &below),
            (Shape::BitField { width, .. }, _) => Value::Scalar(self.rng.u64(0..1 << width)),
            (Shape::PackedStride(stride), _) => Value::Scalar(stride.into()),
            (Shape::Fixed(..), _) => self.array(field.ty, count, &below),
            (Shape::FixedText(capacity), _) => {
                Value::Text(self.letters(count.min(capacity as usize)))
            }
            (Shape::TensorData, _) => Value::Null,
            _ if may_be_null => Value::Null,
            (Shape::Pointer, _) => self.element(field.ty, &below),
            (Shape::Text, _) => Value::Text(self.letters(count * 5)),
            (Shape::WideText, _) => Value::Array(vec![Value::Scalar(b'w'.into()); count]),
            (Shape::TextArray(_), _) => {
                Value::Array((0..count).map(|size| Value::Text(self.letters(size + 3))).collect())
            }
            (Shape::Nested(_, inner), _) => {
                let size = match inner {
                    InnerLen::One => 1,
                    InnerLen::PerElement(at, member) => pins[&member_path(all, at, member)],
                };
                Value::Array(
                    (0..count).map(|_| self.array(field.ty, size as usize, &below)).collect(),
                )
            }
            (Shape::Chain, _)
                if !self.is_tame && self.depth < MAX_CHAIN_DEPTH && self.rng.bool() =>
            {
                let link = self.rng.choice(&*LINKS).unwrap();
                self.structure(link)
            }
            (Shape::Chain, _) => Value::Null,
            (Shape::TemplateData(_), _) => {
                let groups = walk::TEMPLATE_DATA.fields.iter().map(|group| {
                    let count = self.rng.usize(0..3);
                    (group.name, self.array(group.ty, count, &below))
                });
                Value::Struct(walk::TEMPLATE_DATA.name, groups.collect())
            }
            _ => self.array(field.ty, count, &below),
        }
    }

    fn array(&mut self, ty: Type, count: usize, pins: &Pins) -> Random {
        match ty {
            Type::Byte => Value::Bytes(self.letters(count)),
            _ => Value::Array((0..count).map(|_| self.element(ty, pins)).collect()),
        }
    }

    fn element(&mut self, ty: Type, pins: &Pins) -> Random {
        match ty {
            Type::Struct(id) => self.pinned_structure(id.get(), pins.clone()),
            _ => Value::Scalar(self.number(ty)),
        }
    }

    fn number(&mut self, ty: Type) -> u64 {
        let any = self.rng.u64(..) >> (64 - 8 * ty.wire_size().unwrap());
        match ty {
            Type::Bool32 => any & 1,
            Type::Enum(id) if self.is_tame || !any.is_multiple_of(8) => {
                self.rng.choice(id.get().values).map_or(any, |value| value.0)
            }
            _ => any,
        }
    }

    fn letters(&mut self, count: usize) -> &'static [u8] {
        &LETTERS[self.rng.usize(0..95)..][..count]
    }
}

fn member_path(all: &[Field], sibling: Sibling, member: Sibling) -> String {
    let owner = &all[usize::from(sibling)];
    let Type::Struct(id) = owner.ty else { panic!("{} has no members", owner.name) };
    format!("{}.{}", owner.name, id.get().fields[usize::from(member)].name)
}

/// The pin that gives a field's length, and how much of it makes one element.
fn length_key(all: &[Field], field: &Field) -> Option<(String, u64)> {
    let name = |sibling: Sibling| all[usize::from(sibling)].name.to_owned();
    let len = match field.shape {
        Shape::Fixed(_, Some(live)) => Len::Count(live),
        Shape::Array(len) | Shape::Strided(len, _) | Shape::Nested(len, _) => len,
        Shape::TextArray(len) => len,
        _ => return None,
    };
    match len {
        Len::Count(at) | Len::PointedCount(at) => Some((name(at), 1)),
        Len::Member(at, member) => Some((member_path(all, at, member), 1)),
        Len::Words(at) => Some((name(at), 4)),
        Len::SampleWords(at) => Some((name(at), 32)),
        Len::Constant(_) | Len::HostCopyRegion => None,
    }
}

/// For structs whose encoding depends on more than their table says. A pointer pinned to 0 is null.
fn special_pins(definition: &Struct) -> &'static [(&'static str, u32)] {
    match definition.name {
        // A pipeline that uses every part.
        "VkGraphicsPipelineCreateInfo" => &[
            ("pNext", 0),
            ("flags", 0),
            ("stageCount", 2),
            ("pStages.stage", vk::SHADER_STAGE_TESSELLATION_CONTROL_BIT),
            ("pRasterizationState.rasterizerDiscardEnable", 0),
            ("pDynamicState", 0),
        ],
        "VkMemoryToImageCopy" | "VkImageToMemoryCopy" => &[
            ("memoryRowLength", 0),
            ("memoryImageHeight", 0),
            ("imageSubresource.aspectMask", vk::IMAGE_ASPECT_COLOR_BIT),
            ("imageSubresource.layerCount", 1),
            ("imageExtent.width", 2),
            ("imageExtent.height", 3),
            ("imageExtent.depth", 1),
        ],
        "VkDataGraphPipelineConstantARM" => &[("pNext", 0)],
        _ => &[],
    }
}
