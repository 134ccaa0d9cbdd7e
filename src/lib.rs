//! vkwitness: a Vulkan layer that captures and audits in one run, and the tools that read its files.

pub mod audit;
pub mod capture;
#[cfg(feature = "tools")]
pub mod cli;
pub mod codec;
pub mod crash;
pub mod finding;
pub mod format;
pub mod layer;
mod log;
pub mod lower;
#[cfg(feature = "tools")]
mod mcp;
pub mod number_list;
pub mod platform;
pub mod prefetch;
#[cfg(feature = "tools")]
pub mod query;
pub mod range;
#[cfg(feature = "tools")]
pub mod report;
pub mod schema;
pub mod settings;
pub mod spirv;
pub mod state;
pub mod trim;
