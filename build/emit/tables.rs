//! The constant tables that the encoder and decoder interpret.

use super::{join, short_name};
use crate::model::{Field, Model, Shape, Type};
use crate::{quirks::extensions, registry::Registry};
use heck::ToShoutySnakeCase;
use std::collections::BTreeSet;

pub fn emit(registry: &Registry, model: &Model) -> String {
    let mut out = String::new();
    structs(&mut out, registry, model);
    commands(&mut out, model);
    handles(&mut out, model);
    enumerations(&mut out, registry, model);
    let hidden = [extensions::NOT_IN_WIRE_FORMAT, extensions::BYPASS_THE_API].concat();
    line!(out, "pub static UNRECORDABLE_EXTENSIONS: &[&str] = &{hidden:?};");
    out
}

fn field(item: &Field) -> String {
    let cases = join(item.cases.iter().map(|case| {
        format!("Case {{ values: &{:?}, field: {} }}", case.values, field(&case.field))
    }));
    let Field { name, offset, ty, shape, guard, output, may_be_ignored, .. } = item;
    format!(
        "Field {{ name: {name:?}, offset: {offset}, ty: Type::{ty:?}, shape: Shape::{shape:?}, \
         guard: Guard::{guard:?}, output: {output}, may_be_ignored: {may_be_ignored}, cases: &[{cases}] }}"
    )
}

fn may_hold_handles(model: &Model, item: &Field) -> bool {
    match (item.shape, item.ty) {
        (Shape::Chain | Shape::Select(_) | Shape::TemplateData(_), _) => true,
        (_, Type::Struct(id)) => {
            model.structure(id).fields.iter().any(|member| may_hold_handles(model, member))
        }
        (_, ty) => matches!(ty, Type::Handle(_) | Type::AnyHandle(_)),
    }
}

fn structs(out: &mut String, registry: &Registry, model: &Model) {
    let extensions = registry.device_extensions_by_type();
    line!(out, "pub static STRUCTS: [Struct; {}] = [", model.structs.len());
    for item in &model.structs {
        line!(
            out,
            "Struct {{ name: {:?}, s_type: {:?}, size: {}, align: {}, wire_size: {:?}, plain: {}, \
             holds_handles: {}, scope: Scope::{:?}, extensions: &{:?}, fields: &[{}] }},",
            item.name,
            item.s_type,
            item.size,
            item.align,
            item.wire_size,
            item.plain,
            item.fields.iter().any(|member| may_hold_handles(model, member)),
            item.scope,
            Vec::from_iter(extensions.get(item.name.as_str()).into_iter().flatten()),
            join(item.fields.iter().map(field)),
        );
    }
    line!(out, "];");
    line!(
        out,
        "pub fn struct_by_s_type(s_type: u32) -> Option<StructId> {{ Some(StructId(match s_type {{"
    );
    for (position, item) in model.structs.iter().enumerate() {
        if let Some(s_type) = item.s_type {
            line!(out, "{s_type} => {position},");
        }
    }
    line!(out, "_ => return None }})) }}");
}

fn commands(out: &mut String, model: &Model) {
    let canonical: BTreeSet<_> = model.commands.iter().map(|item| &item.canonical).collect();
    line!(out, "/// A command, whichever of its aliases was called.");
    line!(out, "#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]");
    line!(out, "pub enum Op {{ {} }}", join(canonical.iter().map(|name| short_name(name).into())));
    line!(out, "pub static COMMANDS: [Command; {}] = [", model.commands.len());
    for (position, item) in model.commands.iter().enumerate() {
        line!(
            out,
            "Command {{ name: {:?}, op: Op::{}, position: {position}, wire_id: {}, result: {}, \
             level: Level::{:?}, timing: Timing::{:?}, lifecycle: Lifecycle::{:?}, \
             names_other_objects: {}, inputs: {}, parameters: &[{}] }},",
            item.name,
            short_name(&item.canonical),
            item.wire_id,
            item.result.map_or("None".into(), |ty| format!("Some(Type::{ty:?})")),
            item.level,
            item.timing,
            item.lifecycle,
            item.parameters[1..].iter().any(|member| may_hold_handles(model, member)),
            item.parameters.iter().take_while(|parameter| !parameter.output).count(),
            join(item.parameters.iter().map(field)),
        );
    }
    line!(out, "];");
    line!(
        out,
        "pub fn command_by_wire_id(id: u32) -> Option<&'static Command> {{ Some(&COMMANDS[match id {{"
    );
    for (position, item) in model.commands.iter().enumerate() {
        line!(out, "{} => {position},", item.wire_id);
    }
    line!(out, "_ => return None }}]) }}");
}

fn handles(out: &mut String, model: &Model) {
    line!(out, "pub static HANDLES: [HandleInfo; {}] = [", model.handles.len());
    for item in &model.handles {
        line!(
            out,
            "HandleInfo {{ name: {:?}, dispatchable: {}, object_type: {} }},",
            item.name,
            item.dispatchable,
            item.object_type
        );
    }
    line!(out, "];");
    line!(out, "impl HandleType {{");
    for (position, item) in model.handles.iter().enumerate() {
        let name = short_name(&item.name).to_shouty_snake_case();
        line!(out, "pub const {name}: Self = Self({position});");
    }
    line!(out, "}}");
}

fn enumerations(out: &mut String, registry: &Registry, model: &Model) {
    line!(out, "pub static ENUMERATIONS: [Enumeration; {}] = [", model.enumerations.len());
    for name in &model.enumerations {
        let item = &registry.enumerations[name];
        let on_wire = |value: i128| if item.wide { value as u64 } else { (value as u32).into() };
        let mut values: Vec<_> = item.values.iter().map(|row| (on_wire(*row.0), row.1)).collect();
        values.sort();
        let is_bitmask = item.is_bitmask;
        line!(
            out,
            "Enumeration {{ name: {name:?}, is_bitmask: {is_bitmask}, values: &{values:?} }},"
        );
    }
    line!(out, "];");
    line!(out, "impl EnumId {{");
    for (position, name) in model.enumerations.iter().enumerate() {
        line!(
            out,
            "pub const {}: Self = Self({position});",
            short_name(name).to_shouty_snake_case()
        );
    }
    line!(out, "}}");
}
