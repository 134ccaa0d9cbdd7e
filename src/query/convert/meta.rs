//! Metadata blocks under the names that `gfxrecon-convert` gives them.

use crate::codec::{self, Reader};
use crate::format::{Meta, MetaKind};
use serde_json::{Map, Value, json};
use std::borrow::Cow;

/// How one field is stored and shown.
#[derive(Clone, Copy)]
enum Part {
    U32,
    U64,
    I64,
    Address,
    Uuid,
    /// A `char[256]`.
    Name,
    Version,
    /// The rest of the block, after this many bytes that give its length.
    Text(usize),
    /// Takes no bytes, and stands for what is not shown.
    Note(&'static str),
}

use Part::*;

const DATA: (&str, Part) = ("data", Note("[Binary data]"));
const NOT_AVAILABLE: Part = Note("not available");
const DEVICE: (&str, Part) = ("device_id", U64);
const SURFACE: (&str, Part) = ("surface_id", U64);
const SIZE: (&str, Part) = ("data_size", U64);
const WIDTH: (&str, Part) = ("width", U32);
const HEIGHT: (&str, Part) = ("height", U32);

type Layout = (u16, &'static str, &'static [(&'static str, Part)]);

/// Each kind's number, name, and fields after the thread.
#[rustfmt::skip]
const LAYOUTS: &[Layout] = &[
    (1, "DisplayMessageCommand", &[("message", Text(0))]),
    (2, "FillMemoryCommand", &[("memory_id", U64), ("offset", U64), ("size", U64), DATA]),
    (3, "ResizeWindowCommand", &[SURFACE, WIDTH, HEIGHT]),
    (4, "SetSwapchainImageStateCommand",
        &[DEVICE, ("swapchain_id", U64), ("last_presented_image", U32), ("image_state", NOT_AVAILABLE)]),
    (5, "BeginResourceInitCommand", &[DEVICE, ("max_resource_size", U64), ("max_copy_size", U64)]),
    (6, "EndResourceInitCommand", &[DEVICE]),
    (7, "InitBufferCommand", &[DEVICE, ("buffer_id", U64), SIZE, DATA]),
    (8, "InitImageCommand",
        &[DEVICE, ("image_id", U64), SIZE, ("aspect", U32), ("layout", U32), ("level_sizes", NOT_AVAILABLE), DATA]),
    (10, "DestroyHardwareBufferCommand", &[("buffer_id", U64)]),
    (11, "SetDevicePropertiesCommand",
        &[("physical_device_id", U64), ("api_version", U32), ("driver_version", U32), ("vendor_id", U32),
          ("device_id", U32), ("device_type", U32), ("pipeline_cache_uuid", Uuid), ("device_name", Text(4))]),
    (13, "ResizeWindowCommand2", &[SURFACE, WIDTH, HEIGHT, ("pre_transform", U32)]),
    (14, "SetOpaqueAddressCommand", &[DEVICE, ("object_id", U64), ("address", Address)]),
    (15, "SetRayTracingShaderGroupHandlesCommand", &[DEVICE, ("pipeline_id", U64), SIZE, DATA]),
    (18, "ExeFileInfo",
        &[("product_version", Name), ("file_version", Name), ("app_version", Version), ("app_name", Name),
          ("company_name", Name), ("file_description", Name), ("internal_name", Name),
          ("original_filename", Name), ("product_name", Name)]),
    (34, "ExecuteBlocksFromFile", &[("n_blocks", U32), ("offset", I64), ("filename", Text(4))]),
    (35, "CreateHardwareBufferCommand",
        &[DEVICE, ("memory_id", U64), ("buffer_id", U64), ("format", U32), WIDTH, HEIGHT, ("stride", U32),
          ("usage", U64), ("layers", U32)]),
    (37, "SetOpaqueDescriptorDataCommand", &[DEVICE, ("object_id", U64), ("data_size", U32), DATA]),
    (39, "InitTensorCommand", &[DEVICE, ("tensor_id", U64), SIZE, DATA]),
];

/// The text before the first NUL.
pub fn c_string(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default())
}

/// `None` for a kind that has no line, and for a block that is too short.
pub fn describe(meta: Meta) -> Option<Value> {
    let mut reader = Reader::new(meta.body);
    let _thread: u64 = reader.read().ok()?;
    let (name, args) = match meta.kind {
        MetaKind::MEMORY_PROPERTIES => ("SetDeviceMemoryPropertiesCommand", memory(reader).ok()?),
        MetaKind::ENVIRONMENT => {
            ("SetEnvironmentVariablesCommand", environment(reader.rest().get(8..)?))
        }
        kind => {
            // The high half names an API, and some kinds have been written under several.
            let (_, name, fields) = LAYOUTS.iter().find(|layout| layout.0 == kind.0 as u16)?;
            let field = |(key, part): &(&str, Part)| {
                Some((String::from(*key), read(*part, &mut reader).ok()?))
            };
            (*name, fields.iter().map(field).collect::<Option<Map<_, _>>>()?.into())
        }
    };
    Some(json!({"name": name, "args": args}))
}

fn read(part: Part, reader: &mut Reader) -> codec::Result<Value> {
    Ok(match part {
        U32 => reader.read::<u32>()?.into(),
        U64 => reader.read::<u64>()?.into(),
        I64 => reader.read::<i64>()?.into(),
        Address => format!("{:#x}", reader.read::<u64>()?).into(),
        Uuid => crate::query::json::peer_uuid(reader.take(16)?.iter().copied()).into(),
        Name => c_string(reader.take(256)?).into(),
        Version => (0..4).map(|_| read(U32, reader)).collect::<codec::Result<_>>()?,
        Text(skipped) => reader.take(skipped).map(|_| c_string(reader.rest()))?.into(),
        Note(text) => text.into(),
    })
}

fn memory(mut reader: Reader) -> codec::Result<Value> {
    let flags = |reader: &mut Reader| reader.read::<u32>().map(|bits| format!("{bits:#010x}"));
    let (gpu, types, heaps): (u64, u32, u32) = (reader.read()?, reader.read()?, reader.read()?);
    let types = (0..types).map(|_| {
        Ok(json!({"property_flags": flags(&mut reader)?, "heap_index": reader.read::<u32>()?}))
    });
    let types = types.collect::<codec::Result<Value>>()?;
    let heaps = (0..heaps)
        .map(|_| Ok(json!({"size": reader.read::<u64>()?, "flags": flags(&mut reader)?})));
    let heaps = heaps.collect::<codec::Result<Value>>()?;
    Ok(json!({"physical_device_id": gpu, "memory_types": types, "memory_heaps": heaps}))
}

fn environment(variables: &[u8]) -> Value {
    let variable = |bytes| {
        c_string(bytes).split_once('=').map(|(name, value)| (name.to_owned(), value.into()))
    };
    variables.split(|byte| *byte == 0xff).filter_map(variable).collect::<Map<_, _>>().into()
}
