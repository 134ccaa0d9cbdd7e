//! Facts from vk.xml that only queries need, and Vulkan's values as words.

use crate::schema::{EnumId, Type};

include!(concat!(env!("OUT_DIR"), "/facts.rs"));

/// The second column of a sorted table.
pub fn look_up(table: &[(&str, &'static str)], key: &str) -> Option<&'static str> {
    table.binary_search_by_key(&key, |row| row.0).ok().map(|found| table[found].1)
}

pub fn is_device_address(owner: &str, member: &str) -> bool {
    DEVICE_ADDRESSES.binary_search(&(owner, member)).is_ok()
}

/// An enumerant's name, or its number if it has none.
pub fn enum_name(id: EnumId, value: impl Into<u64>) -> String {
    let value = value.into();
    id.name_of(value).map_or_else(|| format!("{value:#010x}"), String::from)
}

/// The names of the bits that are set, joined by `|`; `0` without any.
pub fn flag_names(bits: Option<EnumId>, mask: u64) -> String {
    let Some(id) = bits.filter(|_| mask != 0) else { return mask.to_string() };
    let set = (0..u64::BITS).map(|shift| mask & (1 << shift)).filter(|bit| *bit != 0);
    set.map(|bit| enum_name(id, bit)).collect::<Vec<_>>().join("|")
}

/// A signed number from its bits on the wire; `None` for other types.
#[inline]
pub fn signed(ty: Type, bits: u64) -> Option<i64> {
    match ty {
        Type::I8 => Some((bits as i8).into()),
        Type::I16 => Some((bits as i16).into()),
        Type::I32 => Some((bits as i32).into()),
        Type::I64 => Some(bits as i64),
        _ => None,
    }
}

/// A packed Vulkan version, as in `1.3.239`.
pub fn version_text(version: u32) -> String {
    let (major, minor) = (ash::vk::api_version_major(version), ash::vk::api_version_minor(version));
    format!("{major}.{minor}.{}", ash::vk::api_version_patch(version))
}

/// The major and minor number of `1.3.239` or `1_3`.
pub fn parse_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split(['.', '_']).map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}
