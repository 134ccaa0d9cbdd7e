//! Everything between an encoded call and a finished file.
//!
//! ```text
//! thread -> Producer -> ring -+
//! thread -> Producer -> ring -+-> Writer -> X.gfxr
//! mapped memory -> fills  ----+
//! ```
//!
//! The rings are files in `X.gfxr.spool`, so what a killed process had recorded is still there, and
//! [`recover`] runs the same writer over them.

pub mod findings_file;
pub mod handles;
#[cfg(test)]
mod handles_tests;
pub mod memory;
pub mod output;
pub mod receipt;
mod ring;
mod ring_file;
mod spool;
pub mod stack;
mod stream;
mod sync;
mod writer;

pub use ring::Kind;
pub use spool::{Liveness, create_reserved, discard_spool, liveness, spool_folder};
pub use stream::{Order, Producer, Stream};
pub use writer::{Recovery, recover};
