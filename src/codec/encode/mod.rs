//! The one interpreter that reads any call or struct from C memory and writes it to the wire.
//!
//! Addresses are left out, as the format allows: they would say nothing, cost a sixth of the file,
//! and make equal runs differ.
//!
//! # Safety
//! Every `unsafe fn` here has one contract: its pointer leads to a value of the described type that
//! is valid by Vulkan's rules. So a pointer inside may dangle only where Vulkan ignores it, and the
//! field's [`Guard`] says so.

mod irregular;
mod pipeline;

use super::{Attribute, Id, MAX_DEPTH};
use crate::schema::{
    self, ANY, Command, EnumId, Field, Fields, Guard, HandleType, InnerLen, Len, Members,
    Parameters, Scope, Shape, Sibling, Struct, Type, each_field, known_command, known_struct, vk,
};
use pipeline::Pipeline;
use std::{convert::Infallible, ffi::CStr, slice, sync::Arc};

/// One entry of a descriptor update template.
#[derive(Clone, Copy, Debug)]
pub struct TemplateEntry {
    pub descriptor_type: u32,
    pub count: u32,
    pub offset: usize,
    pub stride: usize,
}

/// Which kinds of attachment a subpass has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attachments {
    pub color: bool,
    pub depth_stencil: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ImageShape {
    pub format: u32,
    pub layers: u32,
}

/// What the encoder cannot tell from a call's arguments.
pub trait Objects {
    /// The id of a handle that the application passed. `raw` is not null, but may be junk.
    fn id(&self, ty: HandleType, raw: u64) -> Id;
    /// The id of a handle that the driver returned. `raw` is not null.
    fn returned_id(&self, ty: HandleType, raw: u64) -> Id;
    fn template(&self, _template: Id) -> Option<Arc<[TemplateEntry]>> {
        None
    }
    fn subpass(&self, _render_pass: Id, _subpass: u32) -> Option<Attachments> {
        None
    }
    fn image(&self, _image: Id) -> Option<ImageShape> {
        None
    }
    /// Whether the call's command buffer is a secondary one.
    fn is_secondary(&self) -> bool {
        false
    }
    fn is_readable(&self, _address: *const u8, _size: usize) -> bool {
        true
    }
    /// Whether the physical device that is being queried has one of these extensions.
    fn offers(&self, _extensions: &[&str]) -> bool {
        true
    }
    /// Notes a chained struct that the format does not have.
    fn unrecorded(&self, _s_type: u32) {}
}

/// For calls that are made up rather than seen, whose handles are given as ids.
pub struct IdsAsHandles;

impl Objects for IdsAsHandles {
    fn id(&self, _: HandleType, raw: u64) -> Id {
        Id(raw)
    }

    fn returned_id(&self, _: HandleType, raw: u64) -> Id {
        Id(raw)
    }
}

/// Whether a call's output parameters hold anything yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outputs {
    /// The driver has not been called, or it failed.
    Unfilled,
    Filled,
}

pub struct Encoder<'a, O> {
    out: &'a mut Vec<u8>,
    objects: &'a O,
    /// Inside an output parameter.
    returning: bool,
    /// An input had a pointer that the driver writes through.
    met_inner_output: bool,
    depth: u16,
    pipeline: Option<Pipeline<'a>>,
    image: ImageShape,
}

/// A struct or a call's packed arguments in memory, with the table that describes it.
#[derive(Clone, Copy)]
struct Place {
    base: *const u8,
    fields: &'static [Field],
}

impl Place {
    #[inline(always)]
    fn each<F: Fields>(self, mut visit: impl FnMut(usize, &'static Field)) {
        let Ok(()) = each_field::<F, Infallible>(
            self.fields,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |position, field| {
                visit(position, field);
                Ok(())
            },
        );
    }

    #[inline(always)]
    fn at(self, field: &Field) -> *const u8 {
        self.base.wrapping_add(field.offset as usize)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn field(self, sibling: Sibling) -> &'static Field {
        &self.fields[usize::from(sibling)]
    }

    #[inline(always)]
    unsafe fn number(self, sibling: Sibling) -> u64 {
        let field = self.field(sibling);
        // SAFETY: the module's contract.
        unsafe { load(field.ty, self.at(field)) }
    }

    #[inline(always)]
    unsafe fn pointer(self, field: &Field) -> *const u8 {
        // SAFETY: the module's contract.
        unsafe { self.at(field).cast::<*const u8>().read_unaligned() }
    }

    /// Element `index` of the structs that a sibling points to.
    unsafe fn pointee(self, sibling: Sibling, index: usize) -> Option<Self> {
        let field = self.field(sibling);
        // SAFETY: the module's contract.
        let (first, Type::Struct(id)) = (unsafe { self.pointer(field) }, field.ty) else {
            return None;
        };
        let base = first.wrapping_add(index * id.get().size as usize);
        (!first.is_null()).then_some(Self { base, fields: id.get().fields })
    }
}

/// The bytes that one element takes in C memory.
#[inline(always)]
pub fn native_size(ty: Type) -> usize {
    match ty {
        Type::Struct(id) => id.get().size as usize,
        Type::Size | Type::Address => size_of::<usize>(),
        Type::Handle(handle) if handle.get().dispatchable => size_of::<usize>(),
        _ => ty.wire_size().unwrap_or_default(),
    }
}

/// Reads a scalar of any type, zero-extended.
///
/// # Safety
/// `at` points to a value of that type.
#[inline(always)]
pub unsafe fn load(ty: Type, at: *const u8) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match native_size(ty) {
            1 => at.read().into(),
            2 => at.cast::<u16>().read_unaligned().into(),
            4 => at.cast::<u32>().read_unaligned().into(),
            _ => at.cast::<u64>().read_unaligned(),
        }
    }
}

/// Each link of a `pNext` chain, with its `sType`.
///
/// # Safety
/// `first` is null or starts a valid chain that outlives the iterator.
pub unsafe fn links(first: *const u8) -> impl Iterator<Item = (u32, *const u8)> {
    let link =
        |pointer: *const ash::vk::BaseInStructure<'static>| (!pointer.is_null()).then_some(pointer);
    // SAFETY: every link starts with an `sType` and a `pNext`.
    std::iter::successors(link(first.cast()), move |current| link(unsafe { (**current).p_next }))
        // SAFETY: as above.
        .map(|current| (unsafe { (*current).s_type }.as_raw() as u32, current.cast()))
}

/// The link of a chain that has this `sType`.
///
/// # Safety
/// As for [`links`], and `T` is the struct with that `sType`.
pub unsafe fn find_link<'a, T>(first: *const std::ffi::c_void, s_type: u32) -> Option<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { links(first.cast()).find(|link| link.0 == s_type).map(|link| &*link.1.cast()) }
}

/// A C array, which may be null or dangle when it is empty.
///
/// # Safety
/// Otherwise `first` points to `count` elements that outlive the slice.
pub unsafe fn c_array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if first.is_null() || count == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(first, count as usize) }
}

impl<'a, O: Objects> Encoder<'a, O> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, objects: &'a O) -> Self {
        let image = ImageShape::default();
        Self {
            out,
            objects,
            returning: false,
            met_inner_output: false,
            depth: 0,
            pipeline: None,
            image,
        }
    }

    /// Whether the driver will change something that was encoded as part of an input.
    pub fn met_inner_output(&self) -> bool {
        self.met_inner_output
    }

    /// The size of the output so far.
    pub fn written(&self) -> usize {
        self.out.len()
    }

    /// Appends all of a call's parameters.
    ///
    /// # Safety
    /// `arguments` holds a valid call's arguments, one to a slot.
    pub unsafe fn call(
        &mut self,
        command: &'static Command,
        arguments: *const u64,
        outputs: Outputs,
    ) {
        let all = 0..command.parameters.len();
        // SAFETY: the caller's promise.
        unsafe {
            known_command!(command.position, N => self.parameters::<N>(command, arguments, all, outputs))
        }
    }

    /// Appends those parameters of the command at `N` that are at `positions`.
    ///
    /// # Safety
    /// As for [`Self::call`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn parameters<const N: usize>(
        &mut self,
        command: &'static Command,
        arguments: *const u64,
        positions: std::ops::Range<usize>,
        outputs: Outputs,
    ) {
        let place = Place { base: arguments.cast(), fields: command.known::<N>().parameters };
        place.each::<Parameters<N>>(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |position, field| {
                self.returning = field.output;
                // SAFETY: the caller's promise.
                unsafe {
                    match field.output && outputs == Outputs::Unfilled {
                        _ if !positions.contains(&position) => {}
                        true => self.unfilled(place, field),
                        false => self.field(place, field),
                    }
                }
            },
        );
    }

    /// Appends a call's return value.
    #[inline]
    pub fn result(&mut self, ty: Option<Type>, bits: u64) {
        if let Some(size) = ty.and_then(Type::wire_size) {
            self.out.extend_from_slice(&bits.to_le_bytes()[..size]);
        }
    }

    /// Appends one struct.
    ///
    /// # Safety
    /// See the module.
    pub unsafe fn structure(&mut self, definition: &'static Struct, base: *const u8) {
        // SAFETY: the caller's promise.
        unsafe { self.members::<ANY>(definition, base) }
    }

    unsafe fn members<const N: usize>(&mut self, definition: &'static Struct, base: *const u8) {
        let definition = schema::STRUCTS.get(N).unwrap_or(definition);
        let place = Place { base, fields: definition.fields };
        self.depth += 1;
        // SAFETY: the module's contract.
        unsafe {
            match definition.scope {
                Scope::None => {}
                Scope::GraphicsPipeline => self.pipeline = Some(Pipeline::of(base, self.objects)),
                Scope::HostCopy(image) => {
                    let image = self.id(HandleType::IMAGE, place.number(image));
                    self.image = self.objects.image(image).unwrap_or_default();
                }
            }
            place.each::<Members<N>>(
                #[cfg_attr(not(debug_assertions), inline(always))]
                |_, field| self.field(place, field),
            );
        }
        if definition.scope == Scope::GraphicsPipeline {
            self.pipeline = None;
        }
        self.depth -= 1;
    }

    #[inline(always)]
    fn u32(&mut self, value: u32) {
        self.out.extend_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn u64(&mut self, value: u64) {
        self.out.extend_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn id(&self, ty: HandleType, raw: u64) -> Id {
        match raw {
            0 => Id::NULL,
            _ if self.returning => self.objects.returned_id(ty, raw),
            _ => self.objects.id(ty, raw),
        }
    }

    #[inline(always)]
    unsafe fn field(&mut self, place: Place, field: &'static Field) {
        // SAFETY: the module's contract.
        unsafe {
            match field.shape {
                Shape::Value => self.element(place, field.ty, place.at(field)),
                Shape::Chain if place.pointer(field).is_null() => {
                    self.u32(Attribute::NULL | Attribute::SINGLE | Attribute::STRUCT);
                }
                Shape::Array(len) => {
                    self.met_inner_output |= field.output && !self.returning;
                    let first = self.followed(place, field);
                    let count = if first.is_null() { 0 } else { self.len(place, len) };
                    self.array(place, field.ty, first, count, native_size(field.ty));
                }
                Shape::Pointer => {
                    self.met_inner_output |= field.output && !self.returning;
                    let target = self.followed(place, field);
                    if self.prefix(Attribute::SINGLE | struct_bit(field.ty), target) {
                        self.element(place, field.ty, target);
                    }
                }
                _ => self.shaped(place, field),
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn element(&mut self, place: Place, ty: Type, at: *const u8) {
        // SAFETY: the module's contract.
        unsafe {
            match ty {
                Type::Struct(id) if id.get().plain => self.copy(at, id.get().size as usize),
                Type::Struct(id) => known_struct!(id.0, N => self.members::<N>(id.get(), at)),
                Type::Handle(handle) => self.u64(self.id(handle, load(ty, at)).0),
                Type::AnyHandle(sibling) => {
                    let object_type = place.number(sibling) as u32;
                    let handle = match place.field(sibling).ty {
                        Type::Enum(EnumId::OBJECT_TYPE) => {
                            HandleType::from_object_type(object_type)
                        }
                        _ => HandleType::from_debug_report_type(object_type),
                    };
                    self.u64(handle.map_or(0, |handle| self.id(handle, load(ty, at)).0));
                }
                _ => match ty.wire_size() {
                    Some(4) => self.u32(load(ty, at) as u32),
                    Some(8) => self.u64(load(ty, at)),
                    _ => self.copy(at, native_size(ty)),
                },
            }
        }
    }

    #[inline(always)]
    unsafe fn copy(&mut self, at: *const u8, size: usize) {
        if size != 0 {
            // SAFETY: the module's contract.
            self.out.extend_from_slice(unsafe { slice::from_raw_parts(at, size) });
        }
    }

    /// The rarer shapes, kept apart with their large frame.
    #[inline(never)]
    unsafe fn shaped(&mut self, place: Place, field: &'static Field) {
        let (ty, at) = (field.ty, place.at(field));
        self.met_inner_output |= field.output && !self.returning;
        // SAFETY: the module's contract. `followed` is null for a pointer that Vulkan ignores.
        unsafe {
            match field.shape {
                Shape::Value | Shape::Array(_) | Shape::Pointer => self.field(place, field),
                Shape::Chain => self.chain(place.pointer(field)),
                Shape::Fixed(capacity, live) => {
                    let count =
                        live.map_or(u64::MAX, |live| place.number(live)).min(capacity.into());
                    self.array(place, ty, at, count as usize, native_size(ty));
                }
                Shape::Strided(len, stride) => {
                    let (count, stride) = (self.len(place, len), place.number(stride) as usize);
                    self.array(place, ty, place.pointer(field), count, stride);
                }
                Shape::PackedStride(stride) => self.u32(stride),
                Shape::BitField { shift, width } => {
                    self.u32((load(Type::U32, at) >> shift & ((1 << width) - 1)) as u32);
                }
                Shape::Text => self.text(place.pointer(field)),
                Shape::FixedText(capacity) => {
                    let bytes = slice::from_raw_parts(at, capacity as usize);
                    let count = bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len());
                    self.counted(Attribute::SINGLE | Attribute::STRING, at, count, 1);
                }
                Shape::WideText => {
                    let first = place.pointer(field);
                    let units = (0..).take_while(|index| {
                        !first.is_null() && load(Type::U16, first.add(index * 2)) != 0
                    });
                    self.counted(
                        Attribute::SINGLE | Attribute::WIDE_STRING,
                        first,
                        units.count(),
                        2,
                    );
                }
                Shape::TextArray(len) => {
                    for text in self.pointers(Attribute::STRING, place, field, len) {
                        self.text(*text);
                    }
                }
                Shape::Nested(len, inner) => {
                    let rows = self.pointers(Attribute::NESTED | struct_bit(ty), place, field, len);
                    for (index, row) in rows.iter().enumerate() {
                        let count = match inner {
                            InnerLen::One => 1,
                            InnerLen::PerElement(sibling, member) => {
                                place.pointee(sibling, index).map_or(0, |item| item.number(member))
                            }
                        };
                        self.array(place, ty, *row, count as usize, native_size(ty));
                    }
                }
                Shape::Select(selector) => {
                    if let Some(case) = field.case(place.number(selector) as u32) {
                        self.shaped(place, case);
                    }
                }
                Shape::TemplateData(template) => {
                    self.template_data(place.number(template), place.pointer(field));
                }
                Shape::TensorData => self.tensor_data(place, place.pointer(field)),
            }
        }
    }

    /// An output that holds nothing: only its presence and length are recorded.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn unfilled(&mut self, place: Place, field: &'static Field) {
        // SAFETY: the module's contract; counts are inputs too.
        unsafe {
            let null = if place.pointer(field).is_null() { Attribute::NULL } else { 0 };
            match field.shape {
                Shape::Array(len) => {
                    self.u32(Attribute::ARRAY | struct_bit(field.ty) | null);
                    if null == 0 {
                        self.u64(self.len(place, len) as u64);
                    }
                }
                Shape::Chain => self.u32(Attribute::SINGLE | Attribute::STRUCT | null),
                _ => self.u32(Attribute::SINGLE | struct_bit(field.ty) | null),
            }
        }
    }

    /// Writes an attribute word, and says whether data must follow.
    #[inline(always)]
    fn prefix(&mut self, kind: u32, pointer: *const u8) -> bool {
        self.u32(kind | if pointer.is_null() { Attribute::NULL } else { Attribute::HAS_DATA });
        !pointer.is_null()
    }

    /// An array or string whose bytes in memory are its bytes on the wire.
    #[inline(always)]
    unsafe fn counted(&mut self, kind: u32, first: *const u8, count: usize, size: usize) {
        if self.prefix(kind, first) {
            self.u64(count as u64);
            // SAFETY: the module's contract.
            unsafe { self.copy(first, count * size) };
        }
    }

    unsafe fn text(&mut self, first: *const u8) {
        // SAFETY: the module's contract.
        unsafe {
            let count =
                if first.is_null() { 0 } else { CStr::from_ptr(first.cast()).count_bytes() };
            self.counted(Attribute::SINGLE | Attribute::STRING, first, count, 1);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn array(
        &mut self,
        place: Place,
        ty: Type,
        first: *const u8,
        count: usize,
        stride: usize,
    ) {
        let kind = Attribute::ARRAY | struct_bit(ty);
        let is_plain = match ty {
            Type::Struct(id) => id.get().plain,
            Type::Handle(_) => false,
            _ => ty.wire_size() == Some(stride),
        };
        // SAFETY: the module's contract.
        unsafe {
            if is_plain && stride == native_size(ty) {
                self.counted(kind, first, count, stride);
            } else if self.prefix(kind, first) {
                self.u64(count as u64);
                for index in 0..count {
                    self.element(place, ty, first.add(index * stride));
                }
            }
        }
    }

    /// Writes the prefix of an array of pointers, and returns them.
    unsafe fn pointers(
        &mut self,
        kind: u32,
        place: Place,
        field: &Field,
        len: Len,
    ) -> &'a [*const u8] {
        // SAFETY: the module's contract.
        unsafe {
            let first = self.followed(place, field);
            if !self.prefix(Attribute::ARRAY | kind, first) {
                return &[];
            }
            let count = self.len(place, len);
            self.u64(count as u64);
            c_array(first.cast(), count as u32)
        }
    }

    /// Writes the first link that the format has; its own `pNext` brings the rest.
    unsafe fn chain(&mut self, first: *const u8) {
        const LOADER_LINKS: [u32; 2] = [
            vk::STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO,
            vk::STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO,
        ];
        const KIND: u32 = Attribute::SINGLE | Attribute::STRUCT;
        // SAFETY: the module's contract.
        for (s_type, link) in unsafe { links(first) }.take(MAX_DEPTH.into()) {
            // The margin leaves readers room for the structs inside the last link.
            match schema::struct_by_s_type(s_type).filter(|_| self.depth < MAX_DEPTH - 16) {
                // The driver has left it as it was, and an older reader may not get past it.
                Some(id) if self.returning && !self.objects.offers(id.get().extensions) => {}
                Some(id) => {
                    self.prefix(KIND, link);
                    // SAFETY: the `sType` names the link's type.
                    return unsafe { self.structure(id.get(), link) };
                }
                None if LOADER_LINKS.contains(&s_type) => {}
                None => self.objects.unrecorded(s_type),
            }
        }
        self.u32(KIND | Attribute::NULL);
    }

    #[inline(always)]
    unsafe fn len(&self, place: Place, len: Len) -> usize {
        // SAFETY: the module's contract.
        let count = unsafe {
            match len {
                Len::Count(sibling) => place.number(sibling),
                Len::Constant(count) => count.into(),
                Len::PointedCount(sibling) => {
                    let count = place.pointer(place.field(sibling));
                    if count.is_null() { 0 } else { load(place.field(sibling).ty, count) }
                }
                Len::Member(sibling, member) => {
                    place.pointee(sibling, 0).map_or(0, |item| item.number(member))
                }
                Len::Words(sibling) => place.number(sibling) / 4,
                Len::SampleWords(sibling) => place.number(sibling).div_ceil(32),
                Len::HostCopyRegion => self.host_copy_size(place.base),
            }
        };
        count as usize
    }

    /// A field's pointer, or null where Vulkan would not look at it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn followed(&self, place: Place, field: &Field) -> *const u8 {
        // SAFETY: the module's contract.
        unsafe {
            let pointer = place.pointer(field);
            let is_used = !pointer.is_null() && self.guard_holds(place, field, pointer);
            if is_used { pointer } else { std::ptr::null() }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn guard_holds(&self, place: Place, field: &Field, pointer: *const u8) -> bool {
        // SAFETY: the module's contract.
        unsafe {
            match field.guard {
                Guard::Always => true,
                Guard::Never => false,
                Guard::OneOf(sibling, mask) => {
                    mask.checked_shr(place.number(sibling) as u32).is_some_and(|bits| bits & 1 != 0)
                }
                Guard::ImageDescriptor(sibling) => {
                    schema::is_image_descriptor(place.number(sibling) as u32)
                }
                Guard::FlagsClear(sibling, mask) => place.number(sibling) as u32 & mask == 0,
                Guard::Secondary => self.objects.is_secondary(),
                Guard::Static(first, second) => self.pipeline.is_none_or(|pipeline| {
                    !pipeline.is_dynamic(first) && !pipeline.is_dynamic(second)
                }),
                // Wholly dynamic state and state from a linked library are ignored too, but a
                // valid pointer may still matter there, so the last word is a probe's.
                Guard::Pipeline(part) => {
                    self.pipeline.is_none_or(|pipeline| pipeline.uses(part))
                        && self.looks_valid(place, field, pointer)
                }
                Guard::Readable => self.looks_valid(place, field, pointer),
            }
        }
    }

    /// Whether a field's elements can be read, and the first has the right `sType` if it needs one.
    unsafe fn looks_valid(&self, place: Place, field: &Field, pointer: *const u8) -> bool {
        // SAFETY: the module's contract for the count; the `sType` is read only after the probe.
        unsafe {
            let count = if let Shape::Array(len) = field.shape { self.len(place, len) } else { 1 };
            let s_type = if let Type::Struct(id) = field.ty { id.get().s_type } else { None };
            count == 0
                || self.objects.is_readable(pointer, count.saturating_mul(native_size(field.ty)))
                    && s_type.is_none_or(|s_type| load(Type::U32, pointer) == u64::from(s_type))
        }
    }
}

#[inline(always)]
fn struct_bit(ty: Type) -> u32 {
    if matches!(ty, Type::Struct(_)) { Attribute::STRUCT } else { 0 }
}
