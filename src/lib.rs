//! vkwitness: a Vulkan layer that captures and audits in one run, and the tools that read its files.

pub mod finding;
