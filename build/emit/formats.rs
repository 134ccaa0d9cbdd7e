//! Texel block sizes and planes of every image format.

use super::join;
use crate::registry::Registry;
use vk_parse::FormatChild;

pub fn emit(registry: &Registry) -> String {
    let mut formats: Vec<_> = registry.formats.iter().collect();
    formats.sort_by_key(|format| registry.value(&format.name));
    let mut out = String::new();
    line!(out, "static FORMATS: &[Format] = &[");
    for format in formats {
        let bits = |wanted: &str| {
            let bits = format.children.iter().find_map(|child| match child {
                FormatChild::Component { name, bits, .. } if name == wanted => Some(bits.as_str()),
                _ => None,
            });
            bits.unwrap_or("0")
        };
        let planes = join(format.children.iter().filter_map(|child| match child {
            FormatChild::Plane { widthDivisor, heightDivisor, compatible, .. } => Some(format!(
                "Plane {{ format: {}, width_divisor: {widthDivisor}, height_divisor: {heightDivisor} }}",
                registry.value(compatible)
            )),
            _ => None,
        }));
        line!(
            out,
            "Format {{ value: {}, block_size: {}, block_extent: [{}], depth_bits: {}, stencil_bits: {}, planes: &[{planes}] }},",
            registry.value(&format.name),
            format.blockSize,
            format.blockExtent.as_deref().unwrap_or("1,1,1"),
            bits("D"),
            bits("S"),
        );
    }
    line!(out, "];");
    out
}
