//! The one interpreter that reads any call or struct, telling a visitor what it meets.

use super::view::{Chain, TemplateData};
use super::{Error, Id, MAX_DEPTH, Prefix, Reader, Result};
use crate::schema::{
    self, ANY, Command, Field, Fields, Guard, HandleType, Members, Parameters, Shape, Struct,
    StructId, Type, each_field, known_command, known_struct, vk,
};
use once_cell::sync::Lazy;

/// Receives a payload depth first. Between `begin_field` and `end_field` comes exactly one value: a
/// scalar, `null`, `no_data`, `text`, `bytes`, an array, a struct, or for a union the field of its
/// live case. A union without a live case is `null`.
#[allow(unused_variables)]
pub trait Visitor<'a> {
    /// Whether it gets a walk of its own for each hot command. Only `begin_field` is then sure to
    /// get the table's own field, and not a copy.
    const IS_HOT: bool = false;

    /// Whether elements of this type matter. If not, those of a fixed size are stepped over unseen.
    #[inline]
    fn wants(&self, ty: Type) -> bool {
        true
    }
    fn begin_field(&mut self, field: &'static Field) {}
    fn end_field(&mut self, field: &'static Field) {}
    fn begin_struct(&mut self, definition: &'static Struct) {}
    fn end_struct(&mut self, definition: &'static Struct) {}
    fn begin_array(&mut self, count: usize) {}
    fn end_array(&mut self) {}
    /// `bits` is the value on the wire, zero-extended; `field.ty` says what it means.
    fn scalar(&mut self, field: &'static Field, bits: u64) {}
    /// Follows `scalar`: how many bytes of the payload come after it.
    fn bytes_left(&mut self, count: usize) {}
    fn null(&mut self) {}
    /// A valid pointer whose `count` elements were not recorded.
    fn no_data(&mut self, count: u64) {}
    fn text(&mut self, bytes: &'a [u8]) {}
    /// An array of [`Type::Byte`].
    fn bytes(&mut self, bytes: &'a [u8]) {}
}

/// Visits a call's parameters and returns the bits of its result. The payload must end there.
pub fn call<'a, V: Visitor<'a>>(
    command: &'static Command,
    payload: &'a [u8],
    visitor: &mut V,
) -> Result<Option<u64>> {
    let mut walker = Walker { reader: Reader::new(payload), visitor, depth: 0 };
    if const { V::IS_HOT } {
        known_command!(command.position, N => walker.fields::<Parameters<N>>(command.parameters))?;
    } else {
        walker.fields::<Members<ANY>>(command.parameters)?;
    }
    let size = command.result.and_then(Type::wire_size);
    let result = size.map(|size| walker.reader.unsigned(size)).transpose()?;
    if walker.reader.rest().is_empty() { Ok(result) } else { Err(Error::TrailingBytes) }
}

/// Visits one struct and leaves `reader` after it.
pub fn structure<'a>(
    id: StructId,
    reader: &mut Reader<'a>,
    visitor: &mut impl Visitor<'a>,
) -> Result<()> {
    let mut walker = Walker { reader: *reader, visitor, depth: 0 };
    walker.structure::<ANY>(id.get())?;
    *reader = walker.reader;
    Ok(())
}

/// Calls `found` with every handle of a call that is not null, and the field that holds it.
pub fn handles(
    command: &'static Command,
    payload: &[u8],
    mut found: impl FnMut(&'static Field, Id),
) -> Result<()> {
    call(command, payload, &mut Handles { field: None, found: &mut found }).map(drop)
}

struct Handles<'f> {
    field: Option<&'static Field>,
    found: &'f mut dyn FnMut(&'static Field, Id),
}

impl Visitor<'_> for Handles<'_> {
    const IS_HOT: bool = true;

    #[inline(always)]
    fn wants(&self, ty: Type) -> bool {
        match ty {
            Type::Struct(id) => id.get().holds_handles,
            _ => matches!(ty, Type::Handle(_) | Type::AnyHandle(_)),
        }
    }

    #[inline(always)]
    fn begin_field(&mut self, field: &'static Field) {
        self.field = Some(field);
    }

    #[inline(always)]
    fn scalar(&mut self, _: &'static Field, bits: u64) {
        if let Some(field) = self.field.filter(|_| bits != 0) {
            (self.found)(field, Id(bits));
        }
    }
}

/// A call's payload with each number or handle replaced for which `change` gives another.
pub fn rewrite(
    command: &'static Command,
    payload: &[u8],
    change: impl Fn(&Field, u64) -> Option<u64>,
) -> Result<Vec<u8>> {
    struct Rewriter<F> {
        change: F,
        bytes: Vec<u8>,
        /// The replacement for the latest scalar, and its size.
        pending: Option<(u64, usize)>,
    }

    impl<F: Fn(&Field, u64) -> Option<u64>> Visitor<'_> for Rewriter<F> {
        fn scalar(&mut self, field: &'static Field, bits: u64) {
            self.pending = (self.change)(field, bits).zip(field.ty.wire_size());
        }

        fn bytes_left(&mut self, count: usize) {
            if let Some((bits, size)) = self.pending {
                let end = self.bytes.len() - count;
                self.bytes[end - size..end].copy_from_slice(&bits.to_le_bytes()[..size]);
            }
        }
    }

    let mut rewriter = Rewriter { change, bytes: payload.into(), pending: None };
    call(command, payload, &mut rewriter).map(|_| rewriter.bytes)
}

pub(super) fn skip_link(reader: &mut Reader) -> Result<()> {
    struct Nothing;

    impl Visitor<'_> for Nothing {
        fn wants(&self, _: Type) -> bool {
            false
        }
    }

    structure(link_type(*reader)?, reader, &mut Nothing)
}

fn link_type(mut link: Reader) -> Result<StructId> {
    let s_type = link.read()?;
    schema::struct_by_s_type(s_type).ok_or(Error::UnknownStruct(s_type))
}

/// Template data is shown to visitors as this struct of arrays.
pub static TEMPLATE_DATA: Lazy<Struct> = Lazy::new(|| {
    let info = |name| Type::Struct(schema::struct_by_name(name).expect("a core struct"));
    let groups = [
        ("imageInfos", info("VkDescriptorImageInfo")),
        ("bufferInfos", info("VkDescriptorBufferInfo")),
        ("bufferViews", Type::Handle(HandleType::BUFFER_VIEW)),
        ("accelerationStructures", Type::Handle(HandleType::ACCELERATION_STRUCTURE_KHR)),
        ("inlineUniformBlock", Type::Byte),
    ];
    let fields = groups.map(|(name, ty)| Field {
        name,
        offset: 0,
        ty,
        shape: Shape::Array(schema::Len::Constant(0)),
        guard: Guard::Always,
        output: false,
        may_be_ignored: false,
        cases: &[],
    });
    Struct {
        name: "TemplateData",
        s_type: None,
        size: 0,
        align: 1,
        wire_size: None,
        plain: false,
        holds_handles: true,
        scope: schema::Scope::None,
        extensions: &[],
        fields: Box::leak(Box::new(fields)),
    }
});

struct Walker<'a, 'v, V> {
    reader: Reader<'a>,
    visitor: &'v mut V,
    depth: u16,
}

impl<'a, V: Visitor<'a>> Walker<'a, '_, V> {
    fn structure<const N: usize>(&mut self, definition: &'static Struct) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        self.depth += 1;
        self.visitor.begin_struct(definition);
        self.fields::<Members<N>>(definition.fields)?;
        self.visitor.end_struct(definition);
        self.depth -= 1;
        Ok(())
    }

    fn fields<F: Fields>(&mut self, fields: &'static [Field]) -> Result<()> {
        let start = self.reader;
        each_field::<F, Error>(
            fields,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |position, field| {
                self.visitor.begin_field(&fields[position]);
                match field.shape {
                    Shape::Value => self.elements(field, 1)?,
                    Shape::Pointer | Shape::Array(_) | Shape::Chain => {
                        if let Some(count) = self.follow()? {
                            match field.shape {
                                Shape::Pointer => self.elements(field, 1)?,
                                Shape::Chain => {
                                    self.structure::<ANY>(link_type(self.reader)?.get())?
                                }
                                _ => self.array(field, count)?,
                            }
                        }
                    }
                    _ => self.shaped(field, start, fields)?,
                }
                self.visitor.end_field(field);
                Ok(())
            },
        )
    }

    /// A reader at an earlier member. Only scalars and a chain ever precede the ones asked for.
    #[cold]
    fn sibling(mut reader: Reader<'a>, fields: &[Field], position: u8) -> Result<Reader<'a>> {
        for field in &fields[..usize::from(position)] {
            match field.shape {
                Shape::Chain => reader.read::<Chain>().map(drop)?,
                Shape::Text => reader.read::<super::view::Text>().map(drop)?,
                _ => reader.take(field.ty.wire_size().unwrap_or_default()).map(drop)?,
            }
        }
        Ok(reader)
    }

    /// The rarer shapes. `start` is where the first of `fields` is.
    #[inline(never)]
    fn shaped(&mut self, field: &'static Field, start: Reader<'a>, fields: &[Field]) -> Result<()> {
        match field.shape {
            Shape::Fixed(..) | Shape::Strided(..) | Shape::WideText => {
                self.pointer(field, Self::array)
            }
            Shape::Text | Shape::FixedText(_) => self.pointer(field, Self::text),
            Shape::TextArray(_) => self.pointers(field, Self::text),
            Shape::Nested(..) => self.pointers(field, Self::array),
            Shape::TemplateData(_) => self.template_data(),
            Shape::Select(selector) => {
                match field.case(Self::sibling(start, fields, selector)?.read()?) {
                    Some(case) => self.fields::<Members<ANY>>(std::slice::from_ref(case))?,
                    None => self.visitor.null(),
                }
                Ok(())
            }
            Shape::TensorData => {
                let chain: Chain = Self::sibling(start, fields, 1)?.read()?;
                if chain.has(vk::STRUCTURE_TYPE_TENSOR_DESCRIPTION_ARM) {
                    return self.pointer(field, Self::array);
                }
                self.visitor.null();
                Ok(())
            }
            _ => self.elements(field, 1),
        }
    }

    /// Reads a pointer's prefix, and returns the count of the elements that follow, if any do.
    #[inline(always)]
    fn follow(&mut self) -> Result<Option<usize>> {
        match self.reader.prefix()? {
            Prefix::Null => self.visitor.null(),
            Prefix::NoData { count } => self.visitor.no_data(count),
            Prefix::Data { count } => return Ok(Some(count)),
        }
        Ok(None)
    }

    #[inline]
    fn pointer(
        &mut self,
        field: &'static Field,
        data: impl FnOnce(&mut Self, &'static Field, usize) -> Result<()>,
    ) -> Result<()> {
        self.follow()?.map_or(Ok(()), |count| data(self, field, count))
    }

    /// An array of pointers.
    fn pointers(
        &mut self,
        field: &'static Field,
        data: fn(&mut Self, &'static Field, usize) -> Result<()>,
    ) -> Result<()> {
        self.pointer(field, |walker, field, count| {
            walker.visitor.begin_array(count);
            (0..count).try_for_each(|_| walker.pointer(field, data))?;
            walker.visitor.end_array();
            Ok(())
        })
    }

    fn text(&mut self, _: &'static Field, count: usize) -> Result<()> {
        self.reader.take(count).map(|bytes| self.visitor.text(bytes))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn array(&mut self, field: &'static Field, count: usize) -> Result<()> {
        if field.ty == Type::Byte {
            return self.reader.take(count).map(|bytes| self.visitor.bytes(bytes));
        }
        self.visitor.begin_array(count);
        self.elements(field, count)?;
        self.visitor.end_array();
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn elements(&mut self, field: &'static Field, count: usize) -> Result<()> {
        let size = match field.ty {
            Type::Struct(id) => id.get().wire_size.map(|size| size as usize),
            ty => ty.wire_size(),
        };
        if let Some(size) = size.filter(|_| !self.visitor.wants(field.ty)) {
            return self.reader.take_elements(count, size).map(drop);
        }
        for _ in 0..count {
            match field.ty {
                Type::Struct(id) if const { V::IS_HOT } => {
                    known_struct!(id.0, N => self.structure::<N>(id.get()))?
                }
                Type::Struct(id) => self.structure::<ANY>(id.get())?,
                _ => {
                    let bits = self.reader.unsigned(size.unwrap_or_default())?;
                    self.visitor.scalar(field, bits);
                    self.visitor.bytes_left(self.reader.rest().len());
                }
            }
        }
        Ok(())
    }

    fn template_data(&mut self) -> Result<()> {
        let data: TemplateData = self.reader.read()?;
        if data.is_null {
            self.visitor.null();
            return Ok(());
        }
        let groups = [
            (data.images.len(), data.images.as_bytes()),
            (data.buffers.len(), data.buffers.as_bytes()),
            (data.texel_views.len(), data.texel_views.as_bytes()),
            (data.acceleration_structures.len(), data.acceleration_structures.as_bytes()),
            (data.inline_bytes.len(), data.inline_bytes.as_bytes()),
        ];
        let end = self.reader;
        self.visitor.begin_struct(&TEMPLATE_DATA);
        for (field, (count, bytes)) in TEMPLATE_DATA.fields.iter().zip(groups) {
            self.reader = Reader::new(bytes);
            self.visitor.begin_field(field);
            self.array(field, count)?;
            self.visitor.end_field(field);
        }
        self.visitor.end_struct(&TEMPLATE_DATA);
        self.reader = end;
        Ok(())
    }
}
