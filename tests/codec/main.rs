//! The codec and the container: what is written is read back, and bad bytes are refused.

mod container;
#[cfg(feature = "tools")]
mod convert;
mod files;
mod ignored;
mod layouts;
mod memory;
#[path = "../support/peer.rs"]
mod peer;
mod random;
mod round_trip;
mod views;
