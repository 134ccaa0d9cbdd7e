//! What the lock-free containers are built from. `tests/interleavings.rs` compiles the same
//! containers against a model checker's versions of these.

pub use parking_lot::Mutex;
pub use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};
