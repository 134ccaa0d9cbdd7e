//! Every enumerant and integer constant, without its `VK_` prefix.

use crate::registry::Registry;

pub fn emit(registry: &Registry) -> String {
    let mut out = String::new();
    let mut constant = |name: &str, ty: &str, value: i128| {
        if let Some(name) = name.strip_prefix("VK_") {
            let value = if ty == "u32" { i128::from(value as u32) } else { value };
            line!(out, "pub const {}: {ty} = {value};", name.to_uppercase());
        }
    };
    for (group, enumeration) in &registry.enumerations {
        let ty = match group.as_str() {
            "VkResult" => "i32",
            _ if enumeration.wide => "u64",
            _ => "u32",
        };
        enumeration.values.iter().for_each(|(value, name)| constant(name, ty, *value));
    }
    for (name, value) in registry.constants.iter().filter(|row| !row.0.ends_with("_SPEC_VERSION")) {
        constant(name, if *value > u32::MAX.into() { "u64" } else { "u32" }, *value);
    }
    out
}
