//! Every command and struct that the wire format carries, as constant tables made from vk.xml.
//!
//! One encoder and one decoder interpret these tables, so neither knows any command by name.

mod format;
mod known;
mod shape;

pub use format::{Format, Plane};
pub use known::{ANY, Fields, Members, Parameters, each_field};
pub(crate) use known::{known_command, known_struct};
pub use shape::*;
pub use tables::*;

use once_cell::sync::Lazy;
use rustc_hash::FxHashMap;

/// Vulkan's enumerants and constants, without their `VK_` prefix and without aliases.
pub mod vk {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

#[allow(clippy::upper_case_acronyms)]
mod tables {
    use super::{InnerLen::*, Len::*, PipelinePart::*, *};
    include!(concat!(env!("OUT_DIR"), "/tables.rs"));
}

/// A struct's member or a command's parameter.
#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    /// Bytes from the start of the C struct, or of the packed arguments.
    pub offset: u32,
    pub ty: Type,
    pub shape: Shape,
    pub guard: Guard,
    /// The driver writes through this pointer.
    pub output: bool,
    /// Vulkan does not always look at it, so a handle here may be stale or junk.
    pub may_be_ignored: bool,
    /// The alternatives of a [`Shape::Select`].
    pub cases: &'static [Case],
}

/// One member of a union; without values, the member for every other selector.
#[derive(Debug)]
pub struct Case {
    pub values: &'static [u32],
    pub field: Field,
}

#[derive(Debug)]
pub struct Struct {
    pub name: &'static str,
    pub s_type: Option<u32>,
    pub size: u32,
    pub align: u32,
    /// Set when every value takes the same number of bytes on the wire.
    pub wire_size: Option<u32>,
    /// Its bytes in memory are its bytes on the wire.
    pub plain: bool,
    /// A handle may appear somewhere below it.
    pub holds_handles: bool,
    pub scope: Scope,
    /// The device extensions that bring it; none if a core version or an instance extension does.
    pub extensions: &'static [&'static str],
    pub fields: &'static [Field],
}

#[derive(Debug)]
pub struct Command {
    pub name: &'static str,
    pub op: Op,
    /// Its place in [`COMMANDS`].
    pub position: u16,
    pub wire_id: u32,
    pub result: Option<Type>,
    pub level: Level,
    pub timing: Timing,
    pub lifecycle: Lifecycle,
    /// A handle may appear after the first parameter.
    pub names_other_objects: bool,
    /// How many parameters precede the first output.
    pub inputs: usize,
    pub parameters: &'static [Field],
}

#[derive(Debug)]
pub struct HandleInfo {
    pub name: &'static str,
    pub dispatchable: bool,
    /// Its `VkObjectType`.
    pub object_type: u32,
}

#[derive(Debug)]
pub struct Enumeration {
    pub name: &'static str,
    pub is_bitmask: bool,
    /// Sorted by their value on the wire, zero-extended.
    pub values: &'static [(u64, &'static str)],
}

impl Field {
    /// The member of this union that `selector` makes live.
    pub fn case(&self, selector: u32) -> Option<&'static Field> {
        let matches = |case: &&Case| case.values.is_empty() || case.values.contains(&selector);
        self.cases.iter().find(matches).map(|case| &case.field)
    }
}

impl Struct {
    pub fn field(&self, name: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl Command {
    /// Whether it ends a frame, whatever its arguments. A submit may end one too.
    #[inline]
    pub fn ends_frame(&self) -> bool {
        matches!(self.op, Op::QueuePresentKHR | Op::FrameBoundaryANDROID)
    }

    #[inline]
    pub fn returns_vk_result(&self) -> bool {
        self.result == Some(Type::Enum(EnumId::RESULT))
    }
}

impl StructId {
    #[inline]
    pub fn get(self) -> &'static Struct {
        &STRUCTS[usize::from(self.0)]
    }
}

impl EnumId {
    pub fn get(self) -> &'static Enumeration {
        &ENUMERATIONS[usize::from(self.0)]
    }

    /// The name of one value or bit, given as its bits on the wire.
    pub fn name_of(self, value: impl Into<u64>) -> Option<&'static str> {
        let values = self.get().values;
        values.binary_search_by_key(&value.into(), |row| row.0).ok().map(|found| values[found].1)
    }
}

impl HandleType {
    #[inline]
    pub fn get(self) -> &'static HandleInfo {
        &HANDLES[usize::from(self.0)]
    }

    pub fn from_object_type(object_type: u32) -> Option<Self> {
        let position = HANDLES.iter().position(|handle| handle.object_type == object_type)?;
        Some(Self(position as u8))
    }

    /// From a `VkDebugReportObjectTypeEXT`, which mostly shares its values with `VkObjectType`.
    pub fn from_debug_report_type(report_type: u32) -> Option<Self> {
        match report_type {
            vk::DEBUG_REPORT_OBJECT_TYPE_SURFACE_KHR_EXT => Some(Self::SURFACE_KHR),
            vk::DEBUG_REPORT_OBJECT_TYPE_SWAPCHAIN_KHR_EXT => Some(Self::SWAPCHAIN_KHR),
            vk::DEBUG_REPORT_OBJECT_TYPE_DEBUG_REPORT_CALLBACK_EXT_EXT => {
                Some(Self::DEBUG_REPORT_CALLBACK_EXT)
            }
            vk::DEBUG_REPORT_OBJECT_TYPE_DISPLAY_KHR_EXT => Some(Self::DISPLAY_KHR),
            vk::DEBUG_REPORT_OBJECT_TYPE_DISPLAY_MODE_KHR_EXT => Some(Self::DISPLAY_MODE_KHR),
            vk::DEBUG_REPORT_OBJECT_TYPE_VALIDATION_CACHE_EXT_EXT => {
                Some(Self::VALIDATION_CACHE_EXT)
            }
            other => Self::from_object_type(other),
        }
    }
}

pub fn command_by_name(name: &str) -> Option<&'static Command> {
    static BY_NAME: Lazy<FxHashMap<&str, &Command>> =
        Lazy::new(|| COMMANDS.iter().map(|command| (command.name, command)).collect());
    BY_NAME.get(name).copied()
}

pub fn struct_by_name(name: &str) -> Option<StructId> {
    static BY_NAME: Lazy<FxHashMap<&str, StructId>> =
        Lazy::new(|| STRUCTS.iter().zip(0..).map(|(item, id)| (item.name, StructId(id))).collect());
    BY_NAME.get(name).copied()
}

/// Whether descriptors of this type are described by a `VkDescriptorImageInfo`.
pub fn is_image_descriptor(descriptor_type: u32) -> bool {
    matches!(
        descriptor_type,
        vk::DESCRIPTOR_TYPE_SAMPLER
            | vk::DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER
            | vk::DESCRIPTOR_TYPE_SAMPLED_IMAGE
            | vk::DESCRIPTOR_TYPE_STORAGE_IMAGE
            | vk::DESCRIPTOR_TYPE_INPUT_ATTACHMENT
    )
}
