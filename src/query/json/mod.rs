//! Writes a call's arguments as JSON while walking them, with no tree in between.
//!
//! Every value is followed by a comma, which the bracket that closes its container replaces.

mod style;

use super::index::hash_of;
use super::registry;
use crate::audit::Call;
use crate::codec::walk::{self, Visitor};
use crate::codec::{self, Id};
use crate::schema::{Command, Field, Shape, Struct, Type, vk};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::value::RawValue;
use style::Style;

/// Above this, JavaScript rounds.
pub const MAX_EXACT_INTEGER: u64 = 1 << 53;
/// How many bytes of untyped data a person is shown.
const SHOWN_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The values that `gfxrecon-convert` writes.
    Peer,
    /// Flags by name, no `sType` outside chains, and no bulk data.
    Readable,
    /// Like `Readable`, but equal for equal calls of two runs: handles are all 0 or 1.
    Comparable,
}

/// A member that is being written.
#[derive(Clone, Copy)]
struct Open {
    style: Style,
    is_chain: bool,
    /// How many of its arrays are open.
    arrays: u8,
    /// Where the first struct of the innermost open array ends.
    first_end: Option<usize>,
    /// Where its key starts, and its value.
    start: usize,
    value_start: usize,
}

pub struct JsonWriter {
    pub out: Vec<u8>,
    /// The handles of the last call that were written and are not null.
    pub handles: Vec<(&'static Field, Id)>,
    dialect: Dialect,
    /// By the address of the field: its quoted key with the colon, and its style.
    plans: FxHashMap<usize, (Box<[u8]>, Style)>,
    owners: Vec<&'static str>,
    open: Vec<Open>,
    /// How many open members have contents that will be thrown away.
    muted: u32,
    selector: u32,
    /// The scalars of a member that is written once all of them are known.
    gathered: Vec<u64>,
    /// The bits of the last call's return value.
    pub result: Option<u64>,
}

impl JsonWriter {
    pub fn new(dialect: Dialect) -> Self {
        let (out, handles, plans, owners, open, gathered) = Default::default();
        Self {
            out,
            handles,
            dialect,
            plans,
            owners,
            open,
            muted: 0,
            selector: 0,
            gathered,
            result: None,
        }
    }

    /// Appends an object of a call's parameters, or nothing if they cannot be decoded.
    pub fn arguments(&mut self, command: &'static Command, payload: &[u8]) -> codec::Result<()> {
        let start = self.out.len();
        self.handles.clear();
        self.open.clear();
        self.owners.clear();
        self.owners.push(command.name);
        self.muted = 0;
        self.out.push(b'{');
        let walked = walk::call(command, payload, self);
        self.result = walked.inspect_err(|_| self.out.truncate(start))?;
        self.close(b'}');
        self.out.pop();
        Ok(())
    }

    /// Appends the return value that [`Self::arguments`] met, if it met one.
    pub fn return_value(&mut self, call: &Call) {
        if let (Some(ty), Some(bits)) = (call.command.result, self.result) {
            let is_address =
                ty == Type::U64 && registry::is_device_address(call.command.name, "return");
            self.number(if is_address { Type::Address } else { ty }, bits);
        }
    }

    /// What was written, as a tree. Chains deeper than a JSON parser takes give a note instead.
    pub fn take_value(&mut self) -> serde_json::Value {
        let value = serde_json::from_slice(&self.out);
        self.out.clear();
        value.unwrap_or_else(|_| "nested too deeply to show here; convert has it".into())
    }

    pub fn take_raw(&mut self) -> Box<RawValue> {
        let text = serde_json::from_slice(&self.out).expect("the writer's output is JSON");
        self.out.clear();
        text
    }

    #[inline]
    pub fn raw(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    #[inline]
    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.raw(itoa::Buffer::new().format(number));
    }

    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.out, value).expect("a Vec takes any plain value");
    }

    /// For text that needs no escapes.
    #[inline]
    fn quoted(&mut self, text: &str) {
        self.out.push(b'"');
        self.raw(text);
        self.out.push(b'"');
    }

    fn hex(&mut self, bits: u64, least_digits: u32) {
        self.raw("\"0x");
        let digits = (u64::BITS - bits.leading_zeros()).div_ceil(4).max(least_digits);
        let digit = |at: u32| b"0123456789abcdef"[(bits >> (at * 4)) as usize & 15];
        self.out.extend((0..digits).rev().map(digit));
        self.out.push(b'"');
    }

    #[inline]
    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.extend_from_slice(&[bracket, b',']);
    }

    #[inline]
    fn style(&self) -> Style {
        self.open.last().map_or(Style::Plain, |open| open.style)
    }

    #[inline]
    fn number(&mut self, ty: Type, bits: u64) {
        let is_peer = self.dialect == Dialect::Peer;
        match ty {
            Type::Handle(_) | Type::AnyHandle(_) if self.dialect == Dialect::Comparable => {
                self.integer(bits.min(1));
            }
            Type::Bool32 => self.raw(if bits == 0 { "false" } else { "true" }),
            Type::F32 if is_peer => self.value(&f64::from(f32::from_bits(bits as u32))),
            Type::F32 => self.value(&f32::from_bits(bits as u32)),
            Type::F64 => self.value(&f64::from_bits(bits)),
            Type::Address => self.hex(bits, 1),
            Type::Enum(id) => match id.name_of(bits) {
                Some(name) => self.quoted(name),
                None => self.hex(bits, 8),
            },
            Type::Flags32(_) if is_peer => self.hex(bits, 8),
            Type::Flags64(_) if is_peer => self.hex(bits, 16),
            Type::Flags32(_) | Type::Flags64(_) if bits == 0 => self.integer(0),
            Type::Flags32(id) | Type::Flags64(id) => self.quoted(&registry::flag_names(id, bits)),
            _ => match registry::signed(ty, bits) {
                Some(number) => self.integer(number),
                None if bits > MAX_EXACT_INTEGER && !is_peer => self.hex(bits, 1),
                None => self.integer(bits),
            },
        }
    }

    /// Finishes a member whose style changes what its contents became.
    #[inline(never)]
    fn restyle(&mut self, open: Open) {
        let is_null = self.out[open.value_start..] == *b"null,";
        match open.style {
            Style::Omitted => self.out.truncate(open.start),
            Style::OmittedIfNull if is_null => self.out.truncate(open.start),
            Style::Union => self.close(b'}'),
            Style::Binary if is_null => {}
            Style::Binary => self.replace(open.value_start, style::BINARY),
            Style::Constant(json) => self.replace(open.value_start, json),
            Style::WideText => {
                let units = Vec::from_iter(self.gathered.iter().map(|unit| *unit as u16));
                self.out.truncate(open.value_start);
                self.text(String::from_utf16_lossy(&units).as_bytes());
            }
            Style::Digest => {
                let digest = hash_of(&self.out[open.value_start..]);
                self.replace(open.value_start, &format!("\"hash {digest:016x}\""));
            }
            Style::Uuid => {
                let bytes = self.gathered.iter().map(|byte| *byte as u8);
                let text = match self.dialect {
                    Dialect::Peer => peer_uuid(bytes),
                    _ => hex::encode(Vec::from_iter(bytes)),
                };
                self.replace(open.value_start, &format!("\"{text}\""));
            }
            Style::ClearColor => self.clear_color(open),
            Style::ClearValue => {
                self.raw("\"depthStencil\":{\"depth\":");
                let [depth, stencil] = [0, 1].map(|at| self.gathered.get(at).copied().unwrap_or(0));
                self.number(Type::F32, finite(depth));
                self.raw(",\"stencil\":");
                self.integer(stencil);
                self.raw("},");
            }
            Style::Statistic | Style::PerformanceValue => self.selected_number(open),
            _ => {}
        }
    }

    fn replace(&mut self, start: usize, text: &str) {
        self.out.truncate(start);
        self.raw(text);
        self.out.push(b',');
    }

    fn clear_color(&mut self, open: Open) {
        self.out.truncate(open.start);
        let readings =
            [("\"float32\":[", Type::F32), ("\"int32\":[", Type::I32), ("\"uint32\":[", Type::U32)];
        for (key, ty) in readings {
            self.raw(key);
            for position in 0..self.gathered.len() {
                let bits = self.gathered[position];
                self.number(ty, if ty == Type::F32 { finite(bits) } else { bits });
                self.out.push(b',');
            }
            self.close(b']');
        }
    }

    fn selected_number(&mut self, open: Open) {
        let (key, ty) = match (open.style, self.selector) {
            (Style::Statistic, vk::PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR) => {
                ("b32", Type::Bool32)
            }
            (Style::Statistic, vk::PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR) => {
                ("i64", Type::I64)
            }
            (Style::Statistic, vk::PIPELINE_EXECUTABLE_STATISTIC_FORMAT_FLOAT64_KHR) => {
                ("f64", Type::F64)
            }
            (Style::Statistic, _) => ("u64", Type::U64),
            (_, vk::PERFORMANCE_VALUE_TYPE_UINT32_INTEL) => ("value32", Type::U32),
            (_, vk::PERFORMANCE_VALUE_TYPE_FLOAT_INTEL) => ("valueFloat", Type::F32),
            (_, vk::PERFORMANCE_VALUE_TYPE_BOOL_INTEL) => ("valueBool", Type::U32),
            _ => ("value64", Type::U64),
        };
        let bits = self.gathered.first().copied().unwrap_or(0);
        self.out.truncate(open.start);
        self.quoted(key);
        self.out.push(b':');
        self.number(ty, if ty.wire_size() == Some(4) { bits & u64::from(u32::MAX) } else { bits });
        self.out.push(b',');
    }
}

/// Calls `change` on each value below `value`, and on itself last.
pub fn for_each_value(
    value: &mut serde_json::Value,
    change: &mut impl FnMut(&mut serde_json::Value),
) {
    match value {
        serde_json::Value::Array(elements) => {
            elements.iter_mut().for_each(|it| for_each_value(it, change))
        }
        serde_json::Value::Object(members) => {
            members.values_mut().for_each(|it| for_each_value(it, change))
        }
        _ => {}
    }
    change(value);
}

/// As `gfxrecon-convert` writes it, which pads only the first byte.
pub fn peer_uuid(bytes: impl Iterator<Item = u8>) -> String {
    let widths = std::iter::once(2).chain(std::iter::repeat(1));
    bytes.zip(widths).map(|(byte, width)| format!("{byte:0width$x}")).collect()
}

/// The float that `gfxrecon-convert` puts where JSON has none, except in arrays.
fn finite(bits: u64) -> u64 {
    let number = match f32::from_bits(bits as u32) {
        f32::INFINITY => f32::MAX,
        f32::NEG_INFINITY => f32::MIN_POSITIVE,
        number if number.is_nan() => 0.0,
        number => number,
    };
    number.to_bits().into()
}

fn is_muting(style: Style) -> bool {
    matches!(style, Style::Omitted | Style::Constant(_) | Style::Binary)
}

fn is_gathering(style: Style) -> bool {
    matches!(
        style,
        Style::Uuid
            | Style::WideText
            | Style::ClearColor
            | Style::Statistic
            | Style::PerformanceValue
    )
}

impl<'a> Visitor<'a> for JsonWriter {
    #[inline]
    fn wants(&self, _: Type) -> bool {
        self.muted == 0
    }

    #[inline]
    fn begin_field(&mut self, field: &'static Field) {
        let (dialect, owner) = (self.dialect, self.owners.last().copied().unwrap_or_default());
        let parent = self.open.last().map(|open| (open.style, open.is_chain));
        let (key, style) =
            self.plans.entry(std::ptr::from_ref(field).addr()).or_insert_with(|| {
                let (key, style) = style::of(dialect, owner, field);
                (format!("\"{key}\":").into_bytes().into(), style)
            });
        let style = match (*style, parent) {
            (_, Some((Style::BareUnion, _))) => Style::BareCase,
            (Style::Selected(values), _) if !values.contains(&self.selector) => Style::Omitted,
            // Outside a chain, the member that holds a struct says what it is.
            (_, Some((_, false))) if dialect != Dialect::Peer && field.name == "sType" => {
                Style::Omitted
            }
            (style, _) => style,
        };
        let start = self.out.len();
        if style != Style::BareCase {
            self.out.extend_from_slice(key);
        }
        let is_chain = matches!(field.shape, Shape::Chain);
        self.open.push(Open {
            style,
            is_chain,
            arrays: 0,
            first_end: None,
            start,
            value_start: self.out.len(),
        });
        if style != Style::Plain {
            self.muted += u32::from(is_muting(style));
            if style == Style::Union {
                self.out.push(b'{');
            } else if is_gathering(style) {
                self.gathered.clear();
            }
        }
    }

    #[inline]
    fn end_field(&mut self, _: &'static Field) {
        if let Some(open) = self.open.pop().filter(|open| open.style != Style::Plain) {
            self.muted -= u32::from(is_muting(open.style));
            self.restyle(open);
        }
    }

    fn begin_struct(&mut self, definition: &'static Struct) {
        self.owners.push(definition.name);
        self.out.push(b'{');
    }

    fn end_struct(&mut self, _: &'static Struct) {
        self.owners.pop();
        self.close(b'}');
        if let Some(open) = self.open.last_mut() {
            open.first_end.get_or_insert(self.out.len());
        }
    }

    fn begin_array(&mut self, _: usize) {
        let Some(open) = self.open.last_mut() else { return };
        open.arrays += 1;
        if open.arrays == 1 || open.style != Style::Flattened {
            self.out.push(b'[');
        }
    }

    fn end_array(&mut self) {
        let Some(open) = self.open.last_mut() else { return };
        open.arrays -= 1;
        let (start, keeps_empty) =
            (open.value_start, matches!(open.style, Style::EmptyArray | Style::BareCase));
        match (open.arrays, open.style) {
            (1, Style::Flattened) => match open.first_end.take() {
                Some(end) => self.out.truncate(end),
                None => self.null(),
            },
            _ if self.out.len() == start + 1 && !keeps_empty && self.muted == 0 => {
                self.replace(start, "null")
            }
            _ => self.close(b']'),
        }
    }

    #[inline]
    fn scalar(&mut self, field: &'static Field, bits: u64) {
        if bits != 0 && matches!(field.ty, Type::Handle(_) | Type::AnyHandle(_)) {
            self.handles.push((field, Id(bits)));
        }
        match self.style() {
            Style::As(ty) => self.number(ty, bits),
            _ if field.ty == Type::F32
                && field.shape == Shape::Value
                && self.dialect == Dialect::Peer =>
            {
                self.number(Type::F32, finite(bits));
            }
            Style::BareCase if field.ty == Type::Bool32 => self.integer(bits),
            style if is_gathering(style) => return self.gathered.push(bits),
            style => {
                if style == Style::Selector {
                    self.selector = bits as u32;
                }
                self.number(field.ty, bits);
            }
        }
        self.out.push(b',');
    }

    fn null(&mut self) {
        // A union without a live member is an empty object.
        if self.style() != Style::Union {
            self.raw("null,");
        }
    }

    fn no_data(&mut self, _: u64) {
        self.null();
    }

    fn text(&mut self, bytes: &'a [u8]) {
        self.value(&String::from_utf8_lossy(bytes));
        self.out.push(b',');
    }

    fn bytes(&mut self, bytes: &'a [u8]) {
        match self.dialect {
            _ if self.muted > 0 => self.raw("0,"),
            Dialect::Peer => {
                self.begin_array(bytes.len());
                for byte in bytes {
                    self.integer(*byte);
                    self.out.push(b',');
                }
                self.end_array();
            }
            Dialect::Readable if bytes.len() > SHOWN_BYTES => {
                self.text(format!("[{} bytes]", bytes.len()).as_bytes());
            }
            _ => self.text(hex::encode(bytes).as_bytes()),
        }
    }
}
