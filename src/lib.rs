//! vkwitness: a Vulkan layer that captures and audits in one run, and the tools that read its files.

pub mod audit;
pub mod codec;
pub mod finding;
pub mod format;
pub mod schema;
