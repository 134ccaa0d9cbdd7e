//! Encodes a call that nobody made, from its arguments by name.
//!
//! A member that is not given is zero or null, a count is its array's length, and an `sType` follows
//! from the struct, except in a `pNext`. Handles are ids.

use crate::codec::Attribute;
use crate::schema::{self, Command, Field, Len, Shape, Type};
use serde_json::Value;

/// A call's payload. Its return value is 0, which is success, unless one is given as `result`.
pub fn payload(command: &Command, arguments: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    members(&mut out, command.parameters, None, arguments);
    number(
        &mut out,
        command.result.and_then(Type::wire_size).unwrap_or_default(),
        arguments["result"].as_u64().unwrap_or_default(),
    );
    out
}

fn number(out: &mut Vec<u8>, size: usize, bits: u64) {
    out.extend_from_slice(&bits.to_le_bytes()[..size]);
}

fn members(out: &mut Vec<u8>, fields: &[Field], s_type: Option<u32>, given: &Value) {
    let mut names = given.as_object().into_iter().flat_map(|given| given.keys());
    debug_assert!(
        names.all(|name| name == "result" || fields.iter().any(|field| field.name == name)),
        "{given}"
    );
    for (position, field) in (0..).zip(fields) {
        let counted = || {
            let arrays = fields.iter().filter(|it| it.shape == Shape::Array(Len::Count(position)));
            arrays.filter_map(|it| given[it.name].as_array()).map(|list| list.len() as u64).max()
        };
        match (field.shape, &given[field.name]) {
            (Shape::Value, Value::Null) => {
                let implied = s_type.filter(|_| position == 0).map(u64::from).or_else(counted);
                element(out, field.ty, &implied.into());
            }
            (Shape::Value, value) => element(out, field.ty, value),
            (_, value) => pointer(out, field, value),
        }
    }
}

fn pointer(out: &mut Vec<u8>, field: &Field, value: &Value) {
    if let Value::String(text) = value {
        number(out, 4, (Attribute::SINGLE | Attribute::STRING | Attribute::HAS_DATA).into());
        number(out, 8, text.len() as u64);
        return out.extend_from_slice(text.as_bytes());
    }
    let is_struct = field.shape == Shape::Chain || matches!(field.ty, Type::Struct(_));
    let is_single = matches!(field.shape, Shape::Pointer | Shape::Chain);
    let kind = if is_single { Attribute::SINGLE } else { Attribute::ARRAY }
        | if is_struct { Attribute::STRUCT } else { 0 }
        | if value.is_null() { Attribute::NULL } else { Attribute::HAS_DATA };
    number(out, 4, kind.into());
    match value {
        Value::Null => {}
        Value::Array(elements) => {
            number(out, 8, elements.len() as u64);
            elements.iter().for_each(|value| element(out, field.ty, value));
        }
        _ if field.shape == Shape::Chain => {
            let link = value["sType"].as_u64().and_then(|it| schema::struct_by_s_type(it as u32));
            element(out, Type::Struct(link.expect("a link names its sType")), value);
        }
        _ => element(out, field.ty, value),
    }
}

fn element(out: &mut Vec<u8>, ty: Type, value: &Value) {
    match ty {
        Type::Struct(id) => members(out, id.get().fields, id.get().s_type, value),
        Type::F32 => out.extend((value.as_f64().unwrap_or_default() as f32).to_le_bytes()),
        _ => {
            let bits = value.as_u64().or(value.as_i64().map(i64::cast_unsigned));
            number(out, ty.wire_size().unwrap_or_default(), bits.unwrap_or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::Value as Decoded;
    use crate::schema::vk;
    use serde_json::json;

    #[test]
    fn counts_types_and_nulls_are_implied() {
        let command = schema::command_by_name("vkQueueSubmit").unwrap();
        let values = json!({
            "sType": vk::STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
            "pSignalSemaphoreValues": [3, 4],
        });
        let arguments =
            json!({"queue": 5, "pSubmits": [{"pNext": values, "pSignalSemaphores": [7, 8]}]});
        let bytes = payload(command, &arguments);
        let call = Decoded::of_call(command, &bytes).unwrap();
        let submit = &call.get("pSubmits").elements()[0];
        assert_eq!(call.get("submitCount").scalar(), Some(1));
        assert_eq!(submit.get("sType").scalar(), Some(vk::STRUCTURE_TYPE_SUBMIT_INFO.into()));
        assert_eq!(submit.get("signalSemaphoreCount").scalar(), Some(2));
        assert_eq!(submit.get("pWaitSemaphores"), &Decoded::Null);
        assert_eq!(submit.get("pNext").get("signalSemaphoreValueCount").scalar(), Some(2));
    }
}
