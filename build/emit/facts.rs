//! What queries need from the registry and the wire format does not.

use crate::model::Model;
use crate::registry::{Registry, TypeDefinition};
use std::collections::BTreeSet;

const DEVICE_ADDRESS: &str = "VkDeviceAddress";

pub fn emit(registry: &Registry, model: &Model) -> String {
    let mut out = String::new();
    let mut table = |comment: &str, name: &str, rows: BTreeSet<(&str, &str)>| {
        line!(out, "/// {comment} Sorted.");
        line!(out, "pub static {name}: &[(&str, &str)] = &{:?};", Vec::from_iter(rows));
    };
    table(
        "Extensions, with the core version or extension that took each over.",
        "PROMOTIONS",
        registry.promotions.iter().map(|(name, to)| (&**name, &**to)).collect(),
    );
    let versions =
        registry.providers.iter().filter_map(|it| Some((it, it.name.split_once("_VERSION_")?.1)));
    table(
        "Core commands, with their version as in `1_3`.",
        "CORE_COMMANDS",
        versions.flat_map(|(it, at)| it.commands.iter().map(move |name| (&**name, at))).collect(),
    );
    let names = registry.types.keys().filter(|name| name.contains("Features"));
    let aliases = names.map(|name| (&**name, registry.type_name(name))).filter(|it| it.0 != it.1);
    table("Other names of feature structs.", "FEATURE_ALIASES", aliases.collect());
    table(
        "Owners and members that hold a device address; a return value is `return`.",
        "DEVICE_ADDRESSES",
        device_addresses(registry, model),
    );
    out
}

fn device_addresses<'a>(registry: &'a Registry, model: &'a Model) -> BTreeSet<(&'a str, &'a str)> {
    let mut rows = BTreeSet::new();
    let mut owners = Vec::new();
    for (name, definition) in &registry.types {
        if let TypeDefinition::Struct(members) | TypeDefinition::Union(members) = definition {
            owners.push((name, members));
        }
    }
    for command in &model.commands {
        let prototype = &registry.commands[&command.canonical];
        owners.push((&command.name, &prototype.parameters));
        rows.extend((prototype.result == DEVICE_ADDRESS).then_some((&*command.name, "return")));
    }
    for (owner, members) in owners {
        let addresses = members.iter().filter(|member| member.type_name == DEVICE_ADDRESS);
        rows.extend(addresses.map(|member| (&**owner, &*member.name)));
    }
    rows
}
