//! A cursor over a payload, and the prefix that every pointer has on the wire.

use super::view::Wire;

/// How deeply structs may nest, counting each `pNext` link. `vulkaninfo` chains about 250.
pub const MAX_DEPTH: u16 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the parameters end early")]
    EndsEarly,
    #[error("bytes follow the last parameter")]
    TrailingBytes,
    #[error("a pNext chain has the unknown sType {0}")]
    UnknownStruct(u32),
    #[error("template data has the unknown descriptor type {0}")]
    UnknownTemplateGroup(u32),
    #[error("structs nest more than {MAX_DEPTH} deep")]
    TooDeep,
}

pub type Result<T> = std::result::Result<T, Error>;

/// The bits of a pointer's attribute word.
pub struct Attribute;

impl Attribute {
    pub const NULL: u32 = 0x01;
    pub const SINGLE: u32 = 0x02;
    pub const ARRAY: u32 = 0x04;
    pub const STRING: u32 = 0x08;
    pub const WIDE_STRING: u32 = 0x10;
    pub const STRUCT: u32 = 0x20;
    pub const HAS_ADDRESS: u32 = 0x40;
    pub const HAS_DATA: u32 = 0x80;
    pub const NESTED: u32 = 0x100;
}

/// What precedes a pointer's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    Null,
    /// The pointer was valid, but its elements were not recorded.
    NoData {
        count: u64,
    },
    Data {
        count: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// The bytes read since the reader was `earlier`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn since(&self, earlier: Self) -> &'a [u8] {
        &earlier.rest[..earlier.rest.len() - self.rest.len()]
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or(Error::EndsEarly)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take_elements(&mut self, count: usize, size: usize) -> Result<&'a [u8]> {
        self.take(count.checked_mul(size).ok_or(Error::EndsEarly)?)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(Error::EndsEarly)?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn read<T: Wire<'a>>(&mut self) -> Result<T> {
        T::read(self)
    }

    /// An unsigned integer of 1, 2, 4 or 8 bytes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn unsigned(&mut self, size: usize) -> Result<u64> {
        Ok(match size {
            1 => self.read::<u8>()?.into(),
            2 => self.read::<u16>()?.into(),
            4 => self.read::<u32>()?.into(),
            _ => self.read()?,
        })
    }

    /// A count of elements that follow. Each takes a byte at least, which bounds every loop.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn count(&mut self) -> Result<usize> {
        let count: u64 = self.read()?;
        if count > self.rest.len() as u64 { Err(Error::EndsEarly) } else { Ok(count as usize) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefix(&mut self) -> Result<Prefix> {
        let word: u32 = self.read()?;
        if word & Attribute::NULL != 0 {
            return Ok(Prefix::Null);
        }
        if word & Attribute::HAS_ADDRESS != 0 {
            self.take(8)?;
        }
        let counted = word & (Attribute::ARRAY | Attribute::STRING | Attribute::WIDE_STRING) != 0;
        Ok(match word & Attribute::HAS_DATA {
            0 => Prefix::NoData { count: if counted { self.read()? } else { 1 } },
            _ => Prefix::Data { count: if counted { self.count()? } else { 1 } },
        })
    }

    /// The elements that follow a pointer's prefix; none when it is null or has no data.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn pointed_count(&mut self) -> Result<Option<usize>> {
        Ok(match self.prefix()? {
            Prefix::Data { count } => Some(count),
            _ => None,
        })
    }
}
