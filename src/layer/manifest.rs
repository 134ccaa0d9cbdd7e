//! The JSON files through which the loader finds the layer.

use crate::capture::output;
use serde_json::Value;
use std::io;
use std::path::Path;

pub const IMPLICIT_FOLDER: &str = "vulkan/implicit_layer.d";
const EXPLICIT_FOLDER: &str = "vulkan/explicit_layer.d";
const FILE_NAME: &str = "VkLayer_vkwitness_capture.json";
const IMPLICIT: &str = include_str!("../../layer_manifest/VkLayer_vkwitness_capture.json");

/// Writes an implicit and an explicit manifest under a data folder. Older loaders let
/// `VK_INSTANCE_LAYERS` select only explicit layers; with one name, the two are chained once.
pub fn write(data_folder: &Path, library: &Path) -> io::Result<()> {
    let mut manifest: Value = serde_json::from_str(IMPLICIT)?;
    manifest["layer"]["library_path"] = serde_json::to_value(library)?;
    for folder in [IMPLICIT_FOLDER, EXPLICIT_FOLDER] {
        let folder = data_folder.join(folder);
        std::fs::create_dir_all(&folder)?;
        output::replace(&folder.join(FILE_NAME), &serde_json::to_vec_pretty(&manifest)?)?;
        if let Some(layer) = manifest["layer"].as_object_mut() {
            layer.retain(|key, _| !key.ends_with("_environment"));
        }
    }
    Ok(())
}
