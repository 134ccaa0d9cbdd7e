//! Rust source from the model, one file per consumer.

/// Appends a formatted line to a `String`.
macro_rules! line {
    ($out:expr, $($format:tt)*) => {{
        $out.push_str(&format!($($format)*));
        $out.push('\n');
    }};
}

mod constants;
mod entry_points;
mod facts;
mod formats;
mod known;
mod shaders;
mod tables;
mod views;

use crate::{model::Model, registry::Registry};

/// File names under `OUT_DIR`, with their contents.
pub fn all(registry: &Registry, model: &Model) -> Vec<(&'static str, String)> {
    vec![
        ("constants.rs", constants::emit(registry)),
        ("entry_points.rs", entry_points::emit(model)),
        ("facts.rs", facts::emit(registry, model)),
        ("shaders.rs", shaders::emit()),
        ("formats.rs", formats::emit(registry)),
        ("known.rs", known::emit(model)),
        ("tables.rs", tables::emit(registry, model)),
        ("views.rs", views::emit(model)),
    ]
}

/// `vkCmdDraw` and `VkImage` become `CmdDraw` and `Image`.
fn short_name(name: &str) -> &str {
    name.strip_prefix("vk").or(name.strip_prefix("Vk")).unwrap_or(name)
}

fn join(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
