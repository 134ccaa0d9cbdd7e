//! Everything that reads a capture and shows it, tested on captures that need no driver.

#![cfg(all(target_os = "linux", feature = "tools"))]

mod desk;
mod diff;
mod findings;
mod inputs;
mod limits;
mod mcp;
#[allow(dead_code, reason = "only its tables of objects are needed here")]
#[path = "../codec/memory.rs"]
mod memory;
#[allow(dead_code, reason = "GFXReconstruct is not needed here")]
#[path = "../support/peer.rs"]
mod peer;
mod reading;
mod report;
mod script;
mod source;
mod symbols;
mod target;
