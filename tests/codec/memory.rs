//! Lays a decoded value out in C memory again, and runs the real encoder over it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use vkwitness::codec::encode::{
    Attachments, Encoder, ImageShape, Objects, Outputs, TemplateEntry, native_size,
};
use vkwitness::codec::{Id, Value, walk};
use vkwitness::schema::{self, Command, Field, HandleType, Shape, Struct, Type, vk};

/// An address in the first page, which is never mapped.
pub const GARBAGE: usize = 0xbad;
/// What strided arrays leave between their elements.
const STRIDE_GAP: usize = 8;

/// Stands in for the layer's tables. A handle is its own id.
#[derive(Default)]
pub struct Memory {
    allocations: Vec<Vec<u64>>,
    template: Vec<TemplateEntry>,
    pub images: HashMap<u64, ImageShape>,
    /// Of every render pass; unknown by default.
    pub attachments: Option<Attachments>,
    pub is_primary: bool,
    pub unrecorded: RefCell<Vec<u32>>,
}

impl Objects for Memory {
    fn id(&self, _: HandleType, raw: u64) -> Id {
        Id(raw)
    }

    fn returned_id(&self, _: HandleType, raw: u64) -> Id {
        Id(raw)
    }

    fn template(&self, _: Id) -> Option<Arc<[TemplateEntry]>> {
        Some(self.template.as_slice().into())
    }

    fn subpass(&self, _: Id, _: u32) -> Option<Attachments> {
        self.attachments
    }

    fn image(&self, image: Id) -> Option<ImageShape> {
        let plain = ImageShape { format: vk::FORMAT_R8G8B8A8_UNORM, layers: 1 };
        Some(self.images.get(&image.0).copied().unwrap_or(plain))
    }

    fn is_secondary(&self) -> bool {
        !self.is_primary
    }

    fn is_readable(&self, address: *const u8, _: usize) -> bool {
        address.addr() != GARBAGE
    }

    fn unrecorded(&self, s_type: u32) {
        self.unrecorded.borrow_mut().push(s_type);
    }
}

/// Part of an allocation, which checks every write against its end.
#[derive(Clone, Copy)]
struct Place {
    allocation: usize,
    offset: usize,
}

impl Place {
    fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

impl Memory {
    /// The payload of a call. An input that is `NoData` becomes a pointer that must not be followed.
    pub fn encode_call(
        &mut self,
        command: &'static Command,
        call: &Value,
        outputs: Outputs,
    ) -> Vec<u8> {
        let parameters = command.parameters;
        let slots = self.allocate(parameters.len() * 8);
        self.fields(parameters, call, slots);
        let mut payload = Vec::new();
        let mut encoder = Encoder::new(&mut payload, self);
        let arguments = self.address(slots).cast();
        // SAFETY: the arguments were just built from the same table.
        unsafe { encoder.call(command, arguments, outputs) };
        encoder.result(command.result, call.get("result").scalar().unwrap_or(0));
        self.allocations.clear();
        payload
    }

    pub fn encode_struct(&mut self, definition: &'static Struct, value: &Value) -> Vec<u8> {
        let place = self.allocate(definition.size as usize);
        self.fields(definition.fields, value, place);
        let mut bytes = Vec::new();
        // SAFETY: the struct was just built from the same table.
        unsafe { Encoder::new(&mut bytes, self).structure(definition, self.address(place)) };
        self.allocations.clear();
        bytes
    }

    /// Zeroed, with room for a terminator.
    fn allocate(&mut self, size: usize) -> Place {
        self.allocations.push(vec![0; size / 8 + 2]);
        Place { allocation: self.allocations.len() - 1, offset: 0 }
    }

    fn address(&self, place: Place) -> *const u8 {
        self.allocations[place.allocation].as_ptr().cast::<u8>().wrapping_add(place.offset)
    }

    /// Sets bits and clears none, as bit fields share their word.
    fn write(&mut self, place: Place, bytes: &[u8]) {
        for (at, byte) in (place.offset..).zip(bytes) {
            self.allocations[place.allocation][at / 8] |= u64::from(*byte) << (at % 8 * 8);
        }
    }

    /// Makes `pointer` lead to a fresh allocation.
    fn point(&mut self, pointer: Place, size: usize) -> Place {
        let target = self.allocate(size);
        self.write(pointer, &self.address(target).expose_provenance().to_le_bytes());
        target
    }

    fn fields(&mut self, fields: &'static [Field], owner: &Value, base: Place) {
        for field in fields {
            let live = live_case(fields, field, owner);
            self.field(live, owner.get(field.name), base.plus(live.offset as usize));
        }
    }

    fn field(&mut self, field: &'static Field, value: &Value, at: Place) {
        let (ty, size) = (field.ty, native_size(field.ty));
        match (field.shape, value) {
            (_, Value::Null) => {}
            (_, Value::NoData(count)) if field.output => {
                self.point(at, *count as usize * size);
            }
            (_, Value::NoData(_)) => self.write(at, &GARBAGE.to_le_bytes()),
            (Shape::BitField { shift, .. }, Value::Scalar(bits)) => {
                self.write(at, &((bits << shift) as u32).to_le_bytes());
            }
            (Shape::PackedStride(packed), _) => {
                self.write(at, &(packed + STRIDE_GAP as u32).to_le_bytes());
            }
            (Shape::Value | Shape::Fixed(..) | Shape::FixedText(_), _) => {
                self.store(ty, value, at, size);
            }
            (Shape::Strided(..), _) => self.store_behind(ty, value, at, size + STRIDE_GAP),
            (Shape::Chain, Value::Struct(name, _)) => {
                let ty = Type::Struct(schema::struct_by_name(name).unwrap());
                self.store_behind(ty, value, at, native_size(ty));
            }
            (Shape::TextArray(_) | Shape::Nested(..), Value::Array(rows)) => {
                let pointers = self.point(at, rows.len() * size_of::<usize>());
                for (index, row) in rows.iter().enumerate().filter(|row| *row.1 != Value::Null) {
                    self.store_behind(ty, row, pointers.plus(index * size_of::<usize>()), size);
                }
            }
            (Shape::TemplateData(_), _) => self.template_data(value, at),
            _ => self.store_behind(ty, value, at, size),
        }
    }

    fn store_behind(&mut self, ty: Type, value: &Value, pointer: Place, stride: usize) {
        let target = self.point(pointer, length(value) * stride);
        self.store(ty, value, target, stride);
    }

    fn store(&mut self, ty: Type, value: &Value, at: Place, stride: usize) {
        match (ty, value) {
            (_, Value::Text(bytes) | Value::Bytes(bytes)) => self.write(at, bytes),
            (_, Value::Array(elements)) => {
                for (index, element) in elements.iter().enumerate() {
                    self.store(ty, element, at.plus(index * stride), stride);
                }
            }
            (Type::Struct(id), _) => self.fields(id.get().fields, value, at),
            _ => self.write(at, &value.scalar().unwrap().to_le_bytes()[..native_size(ty)]),
        }
    }

    /// Makes up a template that fits the data, with its entries in the reverse of wire order.
    fn template_data(&mut self, value: &Value, pointer: Place) {
        const TYPES: [u32; 5] = [
            vk::DESCRIPTOR_TYPE_SAMPLED_IMAGE,
            vk::DESCRIPTOR_TYPE_STORAGE_BUFFER,
            vk::DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
            vk::DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR,
            vk::DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK,
        ];
        const STRIDE: usize = 40;
        let groups = walk::TEMPLATE_DATA.fields;
        let total: usize = groups.iter().map(|group| length(value.get(group.name))).sum();
        let data = self.point(pointer, total * STRIDE);
        let mut offset = 0;
        self.template.clear();
        for (group, descriptor_type) in groups.iter().zip(TYPES).rev() {
            let items = value.get(group.name);
            self.store(group.ty, items, data.plus(offset), STRIDE);
            let count = length(items) as u32;
            self.template.push(TemplateEntry { descriptor_type, count, offset, stride: STRIDE });
            offset += count as usize * STRIDE;
        }
    }
}

/// The case that `owner` selects of a union, or any other field as it is.
pub fn live_case(fields: &[Field], field: &'static Field, owner: &Value) -> &'static Field {
    let Shape::Select(selector) = field.shape else { return field };
    let selector = owner.get(fields[usize::from(selector)].name);
    field.case(selector.scalar().unwrap() as u32).unwrap_or(field)
}

/// How many elements a pointer's value has.
pub fn length(value: &Value) -> usize {
    match value {
        Value::Array(elements) => elements.len(),
        Value::Text(bytes) | Value::Bytes(bytes) => bytes.len(),
        _ => 1,
    }
}
