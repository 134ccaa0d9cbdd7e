//! Typed, borrowed views of calls and structs, for those that `build/quirks/views.txt` lists.
//!
//! A view is named like its C type or command without `Vk` or `vk`, and serves every alias. Members
//! are in snake case without the `p` prefix, and a command's return value is `result`. Enums and
//! flags are plain integers, to compare with [`crate::schema::vk`]. Nothing here allocates.

use super::{Error, Id, Reader, Result, walk};
use crate::schema::vk;
use std::{borrow::Cow, marker::PhantomData};

pub use generated::*;

#[allow(clippy::all)]
mod generated {
    use super::*;
    include!(concat!(env!("OUT_DIR"), "/views.rs"));
}

/// Something that can be read from a payload.
pub trait Wire<'a>: Sized {
    /// Set when every value takes the same number of bytes.
    const SIZE: Option<usize> = None;

    fn read(reader: &mut Reader<'a>) -> Result<Self>;
}

/// A struct that can be found in a [`Chain`].
pub trait Link<'a>: Wire<'a> {
    const S_TYPE: u32;
}

/// Reads a call's payload as its view.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn decode<'a, T: Wire<'a>>(payload: &'a [u8]) -> Result<T> {
    Reader::new(payload).read()
}

macro_rules! wire_numbers {
    ($($number:ty)*) => {$(
        impl Wire<'_> for $number {
            const SIZE: Option<usize> = Some(size_of::<Self>());

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn read(reader: &mut Reader) -> Result<Self> {
                reader.array().map(Self::from_le_bytes)
            }
        }
    )*};
}

wire_numbers!(u8 i8 u16 i16 u32 i32 u64 i64 f32 f64);

impl Wire<'_> for bool {
    const SIZE: Option<usize> = Some(4);

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn read(reader: &mut Reader) -> Result<Self> {
        Ok(reader.read::<u32>()? != 0)
    }
}

impl Wire<'_> for Id {
    const SIZE: Option<usize> = Some(8);

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn read(reader: &mut Reader) -> Result<Self> {
        reader.read().map(Id)
    }
}

/// A pointer to one value: `None` when null, or an output that the call did not fill.
impl<'a, T: Wire<'a>> Wire<'a> for Option<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        Ok(if reader.pointed_count()?.is_some() { Some(reader.read()?) } else { None })
    }
}

/// An array, and an iterator over it. It is empty when null or not recorded.
pub struct List<'a, T> {
    count: usize,
    bytes: &'a [u8],
    element: PhantomData<fn() -> T>,
}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<'_, T> {}

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        Self { count: 0, bytes: &[], element: PhantomData }
    }
}

impl<'a, T: Wire<'a>> List<'a, T> {
    /// Reads `count` elements that have no prefix.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn bare(reader: &mut Reader<'a>, count: usize) -> Result<Self> {
        let start = *reader;
        match T::SIZE {
            Some(size) => reader.take_elements(count, size).map(drop)?,
            None => {
                for _ in 0..count {
                    T::read(reader)?;
                }
            }
        }
        Ok(Self { count, bytes: reader.since(start), element: PhantomData })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The elements as they lie on the wire, such as SPIR-V or an upload's bytes.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<T> {
        match T::SIZE {
            Some(size) => decode(self.bytes.get(index.checked_mul(size)?..)?).ok(),
            None => { *self }.nth(index),
        }
    }
}

impl<'a, T: Wire<'a>> Wire<'a> for List<'a, T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let count = reader.pointed_count()?.unwrap_or(0);
        Self::bare(reader, count)
    }
}

impl<'a, T: Wire<'a>> Iterator for List<'a, T> {
    type Item = T;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<T> {
        self.count = self.count.checked_sub(1)?;
        let mut reader = Reader::new(self.bytes);
        // It was read once already, to find where the list ends.
        let element = reader.read().ok();
        self.bytes = reader.rest();
        element
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl<'a, T: Wire<'a>> ExactSizeIterator for List<'a, T> {}

/// A string as the application gave it, which need not be UTF-8; `None` when null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text<'a>(pub Option<&'a [u8]>);

impl<'a> Text<'a> {
    /// Empty when null.
    pub fn lossy(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.0.unwrap_or_default())
    }
}

impl<'a> Wire<'a> for Text<'a> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        reader.pointed_count()?.map(|count| reader.take(count)).transpose().map(Text)
    }
}

/// A `pNext` chain.
#[derive(Clone, Copy)]
pub struct Chain<'a>(pub(super) &'a [u8]);

impl<'a> Chain<'a> {
    /// Each link's `sType`, with a reader at the link's start. A link's own `pNext` follows its
    /// `sType` directly, so no link has to be skipped.
    #[inline]
    pub fn links(self) -> impl Iterator<Item = (u32, Reader<'a>)> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || {
            reader.pointed_count().ok()??;
            let link = reader;
            Some((reader.read().ok()?, link))
        })
    }

    #[inline]
    pub fn has(self, s_type: u32) -> bool {
        self.links().any(|link| link.0 == s_type)
    }

    #[inline]
    pub fn find<T: Link<'a>>(self) -> Option<T> {
        self.links().find(|link| link.0 == T::S_TYPE)?.1.read().ok()
    }
}

impl<'a> Wire<'a> for Chain<'a> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let start = *reader;
        if reader.pointed_count()?.is_some() {
            walk::skip_link(reader)?;
        }
        Ok(Self(reader.since(start)))
    }
}

/// The descriptors of an update template, grouped by kind. Each group is in the template's order.
#[derive(Clone, Copy, Default)]
pub struct TemplateData<'a> {
    pub is_null: bool,
    pub images: List<'a, DescriptorImageInfo>,
    pub buffers: List<'a, DescriptorBufferInfo>,
    pub texel_views: List<'a, Id>,
    pub acceleration_structures: List<'a, Id>,
    pub inline_bytes: List<'a, u8>,
}

impl<'a> Wire<'a> for TemplateData<'a> {
    /// Takes the rest of the payload: this is always a call's last parameter.
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        // Without a template, GFXReconstruct writes an empty array.
        if reader.pointed_count()?.is_none_or(|count| count == 0) {
            return Ok(Self { is_null: true, ..Self::default() });
        }
        let [images, buffers, views] = [reader.count()?, reader.count()?, reader.count()?];
        let mut data = Self {
            images: List::bare(reader, images)?,
            buffers: List::bare(reader, buffers)?,
            texel_views: List::bare(reader, views)?,
            ..Self::default()
        };
        while !reader.rest().is_empty() {
            let count = reader.count()?;
            match reader.read()? {
                vk::DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR => {
                    data.acceleration_structures = List::bare(reader, count)?;
                }
                vk::DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK => {
                    data.inline_bytes = List::bare(reader, count)?;
                }
                other => return Err(Error::UnknownTemplateGroup(other)),
            }
        }
        Ok(data)
    }
}
