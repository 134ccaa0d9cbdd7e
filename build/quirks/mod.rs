//! Facts that vk.xml lacks, as rows in typed tables.

pub mod commands;
pub mod extensions;
pub mod guards;
pub mod hot;
pub mod types;
pub mod views;
