//! Typed, borrowed readers for the commands and structs that `quirks::views` lists.

use super::{join, short_name};
use crate::model::{Field, Model, Shape, StructId, Type};
use crate::quirks;
use heck::ToSnakeCase;
use std::collections::{BTreeMap, BTreeSet};

pub fn emit(model: &Model) -> String {
    let mut views = Views {
        model,
        out: String::new(),
        emitted: BTreeMap::new(),
        hot: quirks::hot::structs(model),
    };
    for name in quirks::views::names().collect::<BTreeSet<_>>() {
        if let Some(command) = model.commands.iter().find(|command| command.canonical == name) {
            let mut members = views.members(&command.parameters);
            members.extend(command.result.map(|ty| Member::read("result", views.element(ty))));
            views.define(short_name(name), &members, None, quirks::hot::is_hot(command));
        } else {
            let position = model.structs.iter().position(|item| item.name == name);
            let position = position.unwrap_or_else(|| panic!("{name} is unknown or an alias"));
            views.structure(StructId(position as u16));
        }
    }
    views.out
}

struct Views<'a> {
    model: &'a Model,
    out: String,
    /// The Rust type of each struct that is done.
    emitted: BTreeMap<u16, String>,
    hot: BTreeSet<u16>,
}

struct Member {
    name: String,
    ty: String,
    /// An expression that reads it from `reader`, and may use earlier members.
    value: String,
}

impl Member {
    fn read(name: &str, ty: String) -> Self {
        Self { name: name.into(), ty, value: "reader.read()?".into() }
    }
}

/// `pImageMemoryBarriers` becomes `image_memory_barriers`.
fn member_name(field: &Field) -> String {
    let name = field.name.to_snake_case();
    match name.strip_prefix("p_").unwrap_or(&name) {
        "type" => "ty".into(),
        name => name.into(),
    }
}

impl Views<'_> {
    fn element(&mut self, ty: Type) -> String {
        let name = match ty {
            Type::Struct(id) => return self.structure(id),
            Type::Enum(id) if self.model.enumerations[usize::from(id.0)] == "VkResult" => "i32",
            Type::U8 | Type::Byte => "u8",
            Type::I8 => "i8",
            Type::U16 => "u16",
            Type::I16 => "i16",
            Type::U32 | Type::Enum(_) | Type::Flags32(_) => "u32",
            Type::I32 => "i32",
            Type::U64 | Type::Size | Type::Address | Type::Flags64(_) => "u64",
            Type::I64 => "i64",
            Type::F32 => "f32",
            Type::F64 => "f64",
            Type::Bool32 => "bool",
            Type::Handle(_) | Type::AnyHandle(_) => "Id",
        };
        name.into()
    }

    fn member_type(&mut self, field: &Field) -> String {
        let element = self.element(field.ty);
        match field.shape {
            Shape::Value | Shape::BitField { .. } | Shape::PackedStride(_) => element,
            Shape::Pointer => format!("Option<{element}>"),
            Shape::Fixed(..) | Shape::Array(_) | Shape::Strided(..) | Shape::WideText => {
                format!("List<'a, {element}>")
            }
            Shape::Nested(..) => format!("List<'a, List<'a, {element}>>"),
            Shape::Text | Shape::FixedText(_) => "Text<'a>".into(),
            Shape::TextArray(_) => "List<'a, Text<'a>>".into(),
            Shape::Chain => "Chain<'a>".into(),
            Shape::TemplateData(_) => "TemplateData<'a>".into(),
            Shape::Select(_) | Shape::TensorData => panic!("{} has no single type", field.name),
        }
    }

    /// A union becomes one `Option` for each of its cases.
    fn members(&mut self, fields: &[Field]) -> Vec<Member> {
        let mut members = Vec::new();
        for field in fields {
            let Shape::Select(selector) = field.shape else {
                members.push(Member::read(&member_name(field), self.member_type(field)));
                continue;
            };
            let selector = member_name(&fields[usize::from(selector)]);
            let named: Vec<u32> = field.cases.iter().flat_map(|case| case.values.clone()).collect();
            for case in &field.cases {
                let is_live = match &case.values[..] {
                    [] => format!("!{named:?}.contains(&{selector})"),
                    values => format!("{values:?}.contains(&{selector})"),
                };
                members.push(Member {
                    name: member_name(&case.field),
                    ty: format!("Option<{}>", self.member_type(&case.field)),
                    value: format!("if {is_live} {{ Some(reader.read()?) }} else {{ None }}"),
                });
            }
        }
        members
    }

    fn structure(&mut self, id: StructId) -> String {
        if let Some(ty) = self.emitted.get(&id.0) {
            return ty.clone();
        }
        let item = self.model.structure(id);
        let members = self.members(&item.fields);
        let ty =
            self.define(short_name(&item.name), &members, item.wire_size, self.hot.contains(&id.0));
        if let Some(s_type) = item.s_type {
            line!(self.out, "impl<'a> Link<'a> for {ty} {{ const S_TYPE: u32 = {s_type}; }}");
        }
        self.emitted.insert(id.0, ty.clone());
        ty
    }

    fn define(
        &mut self,
        name: &str,
        members: &[Member],
        wire_size: Option<u32>,
        is_hot: bool,
    ) -> String {
        let borrows = members.iter().any(|member| member.ty.contains("'a"));
        let ty = if borrows { format!("{name}<'a>") } else { name.into() };
        let declared = join(members.iter().map(|item| format!("pub {}: {}", item.name, item.ty)));
        let out = &mut self.out;
        line!(out, "#[derive(Clone, Copy)] pub struct {ty} {{ {declared} }}");
        line!(out, "impl<'a> Wire<'a> for {ty} {{");
        line!(out, "const SIZE: Option<usize> = {wire_size:?};");
        let inline =
            if is_hot { "cfg_attr(not(debug_assertions), inline(always))" } else { "inline" };
        line!(out, "#[{inline}] fn read(reader: &mut Reader<'a>) -> Result<Self> {{");
        if let Some(size) = wire_size {
            // One bounds check then serves every member.
            line!(out, "let reader = &mut Reader::new(reader.take({size})?);");
        }
        for Member { name, ty, value } in members {
            line!(out, "let {name}: {ty} = {value};");
        }
        line!(out, "Ok(Self {{ {} }}) }} }}", join(members.iter().map(|item| item.name.clone())));
        ty
    }
}
