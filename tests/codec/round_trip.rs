//! Value -> C memory -> encoder -> decoder gives the value back.

use crate::memory::{Memory, length, live_case};
use crate::random::{Generator, is_ignored};
use vkwitness::codec::encode::{ImageShape, Outputs, native_size};
use vkwitness::codec::{Reader, Value, view};
use vkwitness::schema::{self, COMMANDS, Field, Guard, Op, STRUCTS, StructId, Type};

const SEEDS: u64 = 12;

/// Cuts sizes, addresses and dispatchable handles to what this machine's pointers hold.
fn narrow(value: &mut Value, ty: Option<Type>) {
    match value {
        Value::Scalar(bits) if ty.is_some_and(|ty| Some(native_size(ty)) < ty.wire_size()) => {
            *bits = *bits as usize as u64
        }
        Value::Array(elements) => elements.iter_mut().for_each(|it| narrow(it, ty)),
        Value::Struct(name, members) => {
            let parameters = schema::command_by_name(name).map(|command| command.parameters);
            let fields = parameters.or(schema::struct_by_name(name).map(|id| id.get().fields));
            let owner = Value::Struct(name, members.clone());
            let fields = fields.unwrap_or_default();
            for (field, member) in fields.iter().zip(members) {
                narrow(&mut member.1, Some(live_case(fields, field, &owner).ty));
            }
        }
        _ => {}
    }
}

/// Makes null each pointer that Vulkan ignores, as the encoder should.
fn drop_ignored(value: &mut Value, dynamic_states: &[Value]) {
    let owner = value.clone();
    let dynamic = [dynamic_states, owner.get("pDynamicState").get("pDynamicStates").elements()];
    let dynamic = &dynamic.concat();
    let is_dynamic = |state: u32| dynamic.contains(&Value::Scalar(state.into()));
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(|it| drop_ignored(it, dynamic)),
        Value::Struct(name, members) => {
            let fields: &[Field] = schema::struct_by_name(name).map_or(&[], |id| id.get().fields);
            let sibling = |at| owner.get(fields[usize::from(at)].name).scalar().unwrap();
            for (field, member) in fields.iter().zip(members.iter_mut()) {
                if is_ignored(field, sibling)
                    || matches!(field.guard, Guard::Static(a, b) if is_dynamic(a) || is_dynamic(b))
                {
                    member.1 = Value::Null;
                }
            }
            members.iter_mut().for_each(|member| drop_ignored(&mut member.1, dynamic));
        }
        _ => {}
    }
}

#[test]
fn every_struct_survives() {
    let mut memory = Memory::default();
    for (definition, id) in STRUCTS.iter().zip(0..) {
        for seed in 0..SEEDS {
            let mut value = Generator::new(u64::from(id) * SEEDS + seed).structure(definition);
            narrow(&mut value, None);
            let bytes = memory.encode_struct(definition, &value);
            let mut reader = Reader::new(&bytes);
            drop_ignored(&mut value, &[]);
            assert_eq!(Value::of_struct(StructId(id), &mut reader), Ok(value), "seed {seed}");
            assert!(reader.rest().is_empty(), "{}", definition.name);
            let size = definition.wire_size.unwrap_or(bytes.len() as u32);
            assert_eq!(size as usize, bytes.len(), "{}", definition.name);
        }
    }
}

#[test]
fn every_command_survives() {
    let mut memory = Memory::default();
    for command in &COMMANDS {
        for seed in 0..SEEDS {
            let mut call = Generator::new(u64::from(command.position) * SEEDS + seed).call(command);
            narrow(&mut call, None);
            let payload = memory.encode_call(command, &call, Outputs::Filled);
            drop_ignored(&mut call, &[]);
            assert_eq!(Value::of_call(command, &payload), Ok(call), "seed {seed}");
        }
    }
}

#[test]
fn unfilled_outputs_keep_only_their_length() {
    let mut memory = Memory::default();
    for command in &COMMANDS {
        let call = Generator::new(command.position.into()).call(command);
        let payload = memory.encode_call(command, &call, Outputs::Unfilled);
        let decoded = Value::of_call(command, &payload).unwrap();
        for output in command.parameters.iter().filter(|parameter| parameter.output) {
            let expected = match call.get(output.name) {
                Value::Null => Value::Null,
                value => Value::NoData(length(value) as u64),
            };
            assert_eq!(*decoded.get(output.name), expected, "{} {}", command.name, output.name);
        }
    }
}

#[test]
fn sample_captures_encode_to_the_values_that_they_decode_to() {
    for path in crate::files::samples() {
        let mut memory = Memory::default();
        for (command, payload) in crate::files::calls(&path) {
            let context = format!("{} in {}", command.name, path.display());
            let mut call = Value::of_call(command, &payload).expect(&context);
            narrow(&mut call, None);
            if command.op == Op::CreateImage {
                let created: view::CreateImage = view::decode(&payload).unwrap();
                let info = created.create_info.unwrap();
                let shape = ImageShape { format: info.format, layers: info.array_layers };
                memory.images.insert(created.image.unwrap_or_default().0, shape);
            }
            let result = call.get("result").scalar().filter(|_| command.returns_vk_result());
            let has_failed = result.is_some_and(|bits| (bits as i32) < 0);
            let outputs = if has_failed { Outputs::Unfilled } else { Outputs::Filled };
            let ours = memory.encode_call(command, &call, outputs);
            drop_ignored(&mut call, &[]);
            assert_eq!(Value::of_call(command, &ours), Ok(call), "{context}");
        }
    }
}
