//! The words that describe one member or parameter.
//!
//! The build script includes this file too. It prints these values with `Debug`, which for enums of
//! plain numbers is Rust source, so the generator and the tables cannot drift apart.

/// A position in the table of structs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StructId(pub u16);

/// A position in the table of enumerations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EnumId(pub u16);

/// A position in the table of handle types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HandleType(pub u8);

/// A position among the members of the same struct, or the parameters of the same command.
pub type Sibling = u8;

/// What one element is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F32,
    F64,
    Bool32,
    /// Untyped data behind a `void*` with a length.
    Byte,
    /// As wide as a pointer in memory, 8 bytes on the wire.
    Size,
    /// A pointer that is recorded but never followed.
    Address,
    Enum(EnumId),
    /// With the enumeration of its bits, if it has any.
    Flags32(Option<EnumId>),
    Flags64(Option<EnumId>),
    Handle(HandleType),
    /// A 64-bit handle whose type a sibling states.
    AnyHandle(Sibling),
    Struct(StructId),
}

impl Type {
    /// Bytes on the wire; `None` for a struct.
    #[inline]
    pub const fn wire_size(self) -> Option<usize> {
        use Type::*;
        Some(match self {
            U8 | I8 | Byte => 1,
            U16 | I16 => 2,
            U32 | I32 | F32 | Bool32 | Enum(_) | Flags32(_) => 4,
            U64 | I64 | F64 | Size | Address | Flags64(_) | Handle(_) | AnyHandle(_) => 8,
            Struct(_) => return None,
        })
    }
}

/// How many elements a pointer leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Len {
    Constant(u32),
    /// The sibling's value.
    Count(Sibling),
    /// The value that the sibling points to.
    PointedCount(Sibling),
    /// A member of the struct that the sibling points to.
    Member(Sibling, Sibling),
    /// The sibling counts bytes; the elements are 32-bit words.
    Words(Sibling),
    /// The sibling counts samples, 32 to an element.
    SampleWords(Sibling),
    /// The bytes that a host image copy's region covers.
    HostCopyRegion,
}

/// How many elements each inner array of a `T**` has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InnerLen {
    One,
    /// A member of the matching element of the sibling, which is an array of structs.
    PerElement(Sibling, Sibling),
}

/// How the elements are reached and laid out on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Value,
    BitField {
        shift: u8,
        width: u8,
    },
    /// An inline array, flattened, and cut to the sibling's count if one is named.
    Fixed(u32, Option<Sibling>),
    /// An inline `char[N]`.
    FixedText(u32),
    Pointer,
    Array(Len),
    /// An array whose elements lie as far apart as the sibling says. It is recorded packed.
    Strided(Len, Sibling),
    /// The stride of a `Strided` sibling, recorded as this packed value.
    PackedStride(u32),
    Nested(Len, InnerLen),
    Text,
    WideText,
    TextArray(Len),
    /// A `pNext` chain, or a pointer to any struct that has an `sType`.
    Chain,
    /// One of the field's cases, chosen by the sibling's value.
    Select(Sibling),
    /// Descriptors laid out by the update template that the sibling names.
    TemplateData(Sibling),
    /// Bytes sized by a chained `VkTensorDescriptionARM`, and absent without one.
    TensorData,
}

/// A pointer of `VkGraphicsPipelineCreateInfo`, or one below it, that only some pipelines use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PipelinePart {
    Stages,
    VertexInput,
    InputAssembly,
    Tessellation,
    Viewport,
    Rasterization,
    Multisample,
    DepthStencil,
    ColorBlend,
}

/// When Vulkan reads a pointer. Otherwise it may dangle, and is recorded as null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Always,
    Never,
    /// The sibling is below 32 and its bit is set in the mask.
    OneOf(Sibling, u32),
    /// The sibling is a descriptor type that is described by a `VkDescriptorImageInfo`.
    ImageDescriptor(Sibling),
    /// The sibling has none of these bits.
    FlagsClear(Sibling, u32),
    Pipeline(PipelinePart),
    /// Neither of these states is dynamic in the pipeline being created.
    Static(u32, u32),
    /// The call's command buffer is a secondary one.
    Secondary,
    /// The condition is out of the layer's sight, so the memory is probed.
    Readable,
}

/// What the members below a struct need to know about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    None,
    GraphicsPipeline,
    /// A host copy to or from the image that the member names.
    HostCopy(Sibling),
}

/// When a call takes its place in the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// A `vkCmd*` call, ordered only within its command buffer.
    Recorded,
    /// Before the driver is called, because other threads may act on its effect at once.
    Before,
    /// After the driver returns, because it yields something.
    After,
    /// The format has an id for it, but it is never recorded.
    Never,
}

/// What a call does to the life of objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    None,
    /// The handles that it returns are new objects.
    Creates,
    /// The parameter's handles end here.
    Destroys(Sibling),
}

/// Which dispatch table a command goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Global,
    Instance,
    PhysicalDevice,
    Device,
}
