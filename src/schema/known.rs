//! Lets the compiler specialise an interpreter for one command or struct.
//!
//! A function that is generic over a position in the tables sees that entry as a constant, so its
//! loop over the fields unrolls and its matches fold. The same source, with [`ANY`] for the position,
//! serves all that `build/quirks/hot.rs` does not list.

use super::{COMMANDS, Command, Field, STRUCTS};

/// The position of a command or struct that is known only at run time.
pub const ANY: usize = usize::MAX;

// `known_command!(position, N => body)` and `known_struct!(id, N => body)` evaluate `body` with the
// constant `N` set to that position if it is a hot one, and to `ANY` if not.
include!(concat!(env!("OUT_DIR"), "/known.rs"));
pub(crate) use {known_command, known_struct};

/// A list of fields that may be known at compile time.
pub trait Fields {
    /// Empty if it is not.
    const LIST: &'static [Field];
}

pub struct Parameters<const N: usize>;
pub struct Members<const N: usize>;

impl<const N: usize> Fields for Parameters<N> {
    const LIST: &'static [Field] = if N == ANY { &[] } else { COMMANDS[N].parameters };
}

impl<const N: usize> Fields for Members<N> {
    const LIST: &'static [Field] = if N == ANY { &[] } else { STRUCTS[N].fields };
}

impl Command {
    /// The same command, which is the one at `N`, as a constant. Its address is not the table's.
    #[inline(always)]
    pub fn known<const N: usize>(&'static self) -> &'static Self {
        const { &if N == ANY { None } else { Some(Self { ..COMMANDS[N] }) } }
            .as_ref()
            .unwrap_or(self)
    }
}

const fn copy_of(fields: &[Field], position: usize) -> Option<Field> {
    if position < fields.len() { Some(Field { ..fields[position] }) } else { None }
}

/// Visits each of `fields`, which `F` describes, with its position. Known ones come as constants.
#[inline(always)]
pub fn each_field<F: Fields, E>(
    fields: &'static [Field],
    mut visit: impl FnMut(usize, &'static Field) -> Result<(), E>,
) -> Result<(), E> {
    macro_rules! unrolled {
        ($($position:literal)*) => {
            const { assert!(F::LIST.len() <= [$($position),*].len()) };
            $(if const { $position < F::LIST.len() }
                && let Some(field) = const { &copy_of(F::LIST, $position) }
            {
                visit($position, field)?;
            })*
        };
    }
    if const { F::LIST.is_empty() } {
        for (position, field) in fields.iter().enumerate() {
            visit(position, field)?;
        }
    }
    unrolled!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    Ok(())
}
