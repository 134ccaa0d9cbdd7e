//! The functions that the application calls.
//!
//! Each packs its arguments into 64-bit slots and hands them to `intercept`, with a function that
//! unpacks them again for the next layer. Commands with one C signature share that function.

use super::join;
use crate::model::{Command, Field, Model, Shape, Timing, Type};
use crate::quirks::hot;
use std::collections::BTreeMap;

/// The Rust type that C passes like this parameter.
fn abi_type(model: &Model, ty: Type, by_value: bool) -> &'static str {
    match ty {
        _ if !by_value => "usize",
        Type::Size | Type::Address => "usize",
        Type::Handle(handle) if model.handle(handle).dispatchable => "usize",
        Type::F32 => "f32",
        _ => match ty.wire_size() {
            Some(2) => "u16",
            Some(4) => "u32",
            Some(8) => "u64",
            _ => panic!("no command takes a {ty:?} by value"),
        },
    }
}

fn signature(model: &Model, command: &Command) -> (Vec<&'static str>, Option<&'static str>) {
    let parameter = |field: &Field| {
        abi_type(model, field.ty, matches!(field.shape, Shape::Value | Shape::PackedStride(_)))
    };
    let result = command.result.map(|ty| abi_type(model, ty, true));
    (command.parameters.iter().map(parameter).collect(), result)
}

pub fn emit(model: &Model) -> String {
    let mut out = String::new();
    let mut forwarders = BTreeMap::new();
    let mut lookup = String::new();
    for (position, command) in model.commands.iter().enumerate() {
        if command.timing == Timing::Never {
            continue;
        }
        let (parameters, result) = signature(model, command);
        let next = forwarders.len();
        let forwarder = *forwarders.entry((parameters.clone(), result)).or_insert(next);
        let numbered = || parameters.iter().enumerate();
        let declared = join(numbered().map(|(slot, ty)| format!("a{slot}: {ty}")));
        let packed = join(numbered().map(|(slot, ty)| match *ty {
            "f32" => format!("a{slot}.to_bits() as u64"),
            _ => format!("a{slot} as u64"),
        }));
        let (returns, cast) = match result {
            Some(ty) => (format!("-> {ty}"), format!(" as {ty}")),
            None => (String::new(), ";".into()),
        };
        let name = &command.name;
        let path =
            if command.timing == Timing::Recorded { "intercept_recorded" } else { "intercept" };
        let known = if hot::is_hot(command) { position.to_string() } else { "ANY".into() };
        line!(
            out,
            "unsafe extern \"system\" fn {name}({declared}) {returns} {{ unsafe {{ \
             {path}::<{known}>(&COMMANDS[{position}], &mut [{packed}], forward_{forwarder}){cast} }} }}"
        );
        line!(lookup, "{position} => {name} as *const (),");
    }
    for ((parameters, result), number) in &forwarders {
        let unpacked = join(parameters.iter().enumerate().map(|(slot, ty)| match *ty {
            "f32" => format!("f32::from_bits(*slots.add({slot}) as u32)"),
            _ => format!("*slots.add({slot}) as {ty}"),
        }));
        let (returns, value) = match result {
            Some(ty) => (format!("-> {ty}"), " as u64"),
            None => (String::new(), "; 0"),
        };
        line!(
            out,
            "unsafe fn forward_{number}(next: *const (), slots: *const u64) -> u64 {{ unsafe {{ \
             let next: unsafe extern \"system\" fn({}) {returns} = std::mem::transmute(next); \
             next({unpacked}){value} }} }}",
            parameters.join(", "),
        );
    }
    line!(out, "/// Our function for a command, unless it is one that is never recorded.");
    line!(
        out,
        "pub fn entry_point(command: &Command) -> Option<*const ()> {{ \
         Some(match command.position {{ {lookup} _ => return None }}) }}"
    );
    out
}
