//! vkwitness: a Vulkan layer that captures and audits in one run, and the tools that read its files.

pub mod audit;
#[cfg(feature = "tools")]
pub mod cli;
pub mod codec;
pub mod finding;
pub mod format;
#[cfg(feature = "tools")]
pub mod query;
pub mod schema;
