//! Everything that the wire format carries, with names resolved and quirks applied.

#[path = "../src/schema/shape.rs"]
mod shape;
pub use shape::*;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub offset: u32,
    pub ty: Type,
    pub shape: Shape,
    pub guard: Guard,
    pub output: bool,
    pub may_be_ignored: bool,
    pub cases: Vec<Case>,
}

/// One member of a union; without values, the member for every other selector.
#[derive(Clone)]
pub struct Case {
    pub values: Vec<u32>,
    pub field: Field,
}

#[derive(Clone)]
pub struct Struct {
    pub name: String,
    pub s_type: Option<u32>,
    pub size: u32,
    pub align: u32,
    pub fields: Vec<Field>,
    pub scope: Scope,
    /// Set when every value takes the same number of bytes on the wire.
    pub wire_size: Option<u32>,
    /// Its bytes in memory are its bytes on the wire.
    pub plain: bool,
}

pub struct Handle {
    pub name: String,
    pub dispatchable: bool,
    pub object_type: u32,
}

pub struct Command {
    pub name: String,
    /// The name that this is an alias of, or its own.
    pub canonical: String,
    pub wire_id: u32,
    /// Each at eight times its position, as the entry points pack them.
    pub parameters: Vec<Field>,
    pub result: Option<Type>,
    pub level: Level,
    pub timing: Timing,
    pub lifecycle: Lifecycle,
}

#[derive(Default)]
pub struct Model {
    /// A struct comes after those that it contains or points to.
    pub structs: Vec<Struct>,
    pub enumerations: Vec<String>,
    pub handles: Vec<Handle>,
    pub commands: Vec<Command>,
}

impl Model {
    pub fn structure(&self, id: StructId) -> &Struct {
        &self.structs[usize::from(id.0)]
    }

    pub fn handle(&self, id: HandleType) -> &Handle {
        &self.handles[usize::from(id.0)]
    }
}
