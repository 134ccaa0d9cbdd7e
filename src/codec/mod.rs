//! A call's parameters, between C memory and GFXReconstruct's wire format.
//!
//! [`encode`] reads the application's structs. There are three ways to read the bytes back, all
//! borrowing from them: [`view`] for code that knows the command, [`walk`] for code that works on
//! any command, and [`Value`] for a tree.

pub mod encode;
mod id_map;
mod reader;
mod value;
pub mod view;
pub mod walk;

pub use id_map::IdMap;
pub use reader::{Attribute, Error, MAX_DEPTH, Prefix, Reader, Result};
pub use value::Value;

/// An object's permanent number in a capture. 0 is the null handle, or one that is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub u64);

impl Id {
    pub const NULL: Self = Self(0);

    pub fn is_null(self) -> bool {
        self == Self::NULL
    }
}
