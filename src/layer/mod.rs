//! The Vulkan layer: the only code that the application calls.
//!
//! | Module | Job |
//! |---|---|
//! | `loader` | negotiation, proc addresses, and the chain of layers |
//! | `route` | for each instance and device, the next layer's functions |
//! | `intercept` | the path of every call: record, call down, record |
//! | `recorder`, `lookup` | encoding a call, and its handles |
//! | `pen` | handing an encoded call to the auditor and the capture |
//! | `frames` | which calls end a frame |
//! | `hooks` | what particular commands need besides |
//! | `own` | Vulkan calls of the layer's own |
//! | `session`, `reporter` | one recording, from the first instance to the last |
//!
//! # Safety
//! An `unsafe fn` here needs the arguments of a call that is valid by Vulkan's rules, unless it says
//! otherwise.

#[cfg(target_os = "android")]
mod android;
mod arguments;
mod frames;
mod hooks;
mod intercept;
mod loader;
mod lookup;
pub mod manifest;
mod own;
mod pen;
mod recorder;
mod reporter;
mod route;
mod session;
mod thread;

pub const NAME: &str = "VK_LAYER_VKWITNESS_capture";
/// That of `registry/vk.xml`.
const API_VERSION: [u32; 3] = [1, 4, 357];
const DESCRIPTION: &str =
    "Records a GFXReconstruct-compatible capture and audits barriers and lifetimes";

#[allow(non_snake_case, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entry_points {
    use super::intercept::{intercept, intercept_recorded};
    use crate::schema::{ANY, COMMANDS, Command};
    include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
}
