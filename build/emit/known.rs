//! The macros that turn the position of a hot command or struct into a constant.

use crate::model::Model;
use crate::quirks::hot;

pub fn emit(model: &Model) -> String {
    let commands = (0..).zip(&model.commands).filter(|it| hot::is_hot(it.1)).map(|it| it.0);
    let structs = hot::structs(model).into_iter();
    dispatcher("known_command", commands) + &dispatcher("known_struct", structs)
}

fn dispatcher(name: &str, positions: impl Iterator<Item = u16>) -> String {
    let mut out = String::new();
    line!(out, "macro_rules! {name} {{ ($position:expr, $n:ident => $body:expr) => {{");
    line!(out, "match $position {{");
    for position in positions {
        line!(out, "{position} => {{ const $n: usize = {position}; $body }}");
    }
    line!(out, "_ => {{ const $n: usize = $crate::schema::ANY; $body }} }} }} }}");
    out
}
