//! A decoded call or struct as a tree, for code that is not in a hurry.

use super::walk::{self, Visitor};
use super::{Reader, Result};
use crate::schema::{Command, Field, Shape, Struct, StructId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    /// A valid pointer whose elements, this many, were not recorded.
    NoData(u64),
    /// The bits on the wire, zero-extended; the field's type says what they mean.
    Scalar(u64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Array(Vec<Value<'a>>),
    /// A struct's name and members. A union is the value of its live case.
    Struct(&'static str, Vec<(&'static str, Value<'a>)>),
}

impl<'a> Value<'a> {
    /// A call, as a struct of its parameters and then, if it has one, its `result`.
    pub fn of_call(command: &'static Command, payload: &'a [u8]) -> Result<Self> {
        let mut builder = Builder { open: vec![Value::Struct(command.name, Vec::new())] };
        let result = walk::call(command, payload, &mut builder)?;
        let mut call = builder.open.swap_remove(0);
        if let (Value::Struct(_, members), Some(bits)) = (&mut call, result) {
            members.push(("result", Value::Scalar(bits)));
        }
        Ok(call)
    }

    pub fn of_struct(id: StructId, reader: &mut Reader<'a>) -> Result<Self> {
        let mut builder = Builder { open: vec![Value::Null] };
        walk::structure(id, reader, &mut builder)?;
        Ok(builder.open.swap_remove(0))
    }

    /// A struct's member; null if there is none.
    pub fn get(&self, name: &str) -> &Self {
        match self {
            Value::Struct(_, members) => members
                .iter()
                .find(|member| member.0 == name)
                .map_or(&Value::Null, |member| &member.1),
            _ => &Value::Null,
        }
    }

    pub fn scalar(&self) -> Option<u64> {
        match self {
            Value::Scalar(bits) => Some(*bits),
            _ => None,
        }
    }

    /// An array's elements; none for anything else.
    pub fn elements(&self) -> &[Self] {
        match self {
            Value::Array(elements) => elements,
            _ => &[],
        }
    }
}

struct Builder<'a> {
    /// The containers being filled, outermost first.
    open: Vec<Value<'a>>,
}

impl<'a> Builder<'a> {
    fn put(&mut self, value: Value<'a>) {
        match self.open.last_mut() {
            Some(Value::Array(elements)) => elements.push(value),
            Some(Value::Struct(_, members)) => {
                if let Some(member) = members.last_mut() {
                    member.1 = value;
                }
            }
            Some(root) => *root = value,
            None => {}
        }
    }

    fn close(&mut self) {
        if let Some(value) = self.open.pop() {
            self.put(value);
        }
    }
}

impl<'a> Visitor<'a> for Builder<'a> {
    fn begin_field(&mut self, field: &'static Field) {
        if let Some(Value::Struct(_, members)) = self.open.last_mut() {
            members.push((field.name, Value::Null));
        }
        if matches!(field.shape, Shape::Select(_)) {
            self.open.push(Value::Null);
        }
    }

    fn end_field(&mut self, field: &'static Field) {
        if matches!(field.shape, Shape::Select(_)) {
            self.close();
        }
    }

    fn begin_struct(&mut self, definition: &'static Struct) {
        self.open.push(Value::Struct(definition.name, Vec::with_capacity(definition.fields.len())));
    }

    fn end_struct(&mut self, _: &'static Struct) {
        self.close();
    }

    fn begin_array(&mut self, _: usize) {
        self.open.push(Value::Array(Vec::new()));
    }

    fn end_array(&mut self) {
        self.close();
    }

    fn scalar(&mut self, _: &'static Field, bits: u64) {
        self.put(Value::Scalar(bits));
    }

    fn null(&mut self) {
        self.put(Value::Null);
    }

    fn no_data(&mut self, count: u64) {
        self.put(Value::NoData(count));
    }

    fn text(&mut self, bytes: &'a [u8]) {
        self.put(Value::Text(bytes));
    }

    fn bytes(&mut self, bytes: &'a [u8]) {
        self.put(Value::Bytes(bytes));
    }
}
