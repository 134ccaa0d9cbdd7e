//! The JSON files through which the loader and vkconfig find the layer.

use super::{API_VERSION, DESCRIPTION, NAME};
use crate::capture::output;
use crate::settings::describe;
use serde_json::{Value, json};
use std::io;
use std::path::{Path, PathBuf};

pub const FILE_NAME: &str = "VkLayer_vkwitness_capture.json";
pub const ENABLE_VARIABLE: &str = "VKWITNESS";
pub const DISABLE_VARIABLE: &str = "VKWITNESS_DISABLE";

/// Older loaders let `VK_INSTANCE_LAYERS` select only explicit layers, so we register as both. With
/// one name, the two are chained once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Implicit,
    Explicit,
}

impl Flavor {
    pub const BOTH: [Self; 2] = [Self::Implicit, Self::Explicit];

    pub fn folder_name(self) -> &'static str {
        match self {
            Self::Implicit => "implicit_layer.d",
            Self::Explicit => "explicit_layer.d",
        }
    }

    /// The variable that replaces the loader's search, and the one that adds to it.
    pub fn search_variables(self) -> [&'static str; 2] {
        match self {
            Self::Implicit => ["VK_IMPLICIT_LAYER_PATH", "VK_ADD_IMPLICIT_LAYER_PATH"],
            Self::Explicit => ["VK_LAYER_PATH", "VK_ADD_LAYER_PATH"],
        }
    }

    /// Where the loader looks, under a data folder.
    pub fn folder(self, data_folder: &Path) -> PathBuf {
        data_folder.join("vulkan").join(self.folder_name())
    }

    pub fn path(self, data_folder: &Path) -> PathBuf {
        self.folder(data_folder).join(FILE_NAME)
    }
}

/// A relative `library` with a folder in it counts from the manifest. A recent loader is one that
/// knows VK_EXT_layer_settings.
pub fn text(flavor: Flavor, library: &Path, is_loader_recent: bool) -> io::Result<String> {
    let mut layer = json!({
        "name": NAME,
        "type": "GLOBAL",
        "library_path": serde_json::to_value(library)?,
        "api_version": API_VERSION.map(|part| part.to_string()).join("."),
        "implementation_version": "1",
        "description": DESCRIPTION,
        "platforms": ["LINUX", "WINDOWS", "ANDROID"],
        "functions": {
            "vkNegotiateLoaderLayerInterfaceVersion":
                "vkwitnessNegotiateLoaderLayerInterfaceVersion",
        },
        "features": describe::vkconfig_features(),
    });
    if flavor == Flavor::Implicit {
        layer["enable_environment"] = json!({ENABLE_VARIABLE: "1"});
        layer["disable_environment"] = json!({DISABLE_VARIABLE: "1"});
    }
    // Older loaders would offer an implicit layer's extension to every program, then refuse it.
    if flavor == Flavor::Explicit || is_loader_recent {
        layer["instance_extensions"] =
            json!([{"name": "VK_EXT_layer_settings", "spec_version": "2"}]);
    }
    let manifest: Value = json!({"file_format_version": "1.2.0", "layer": layer});
    Ok(format!("{manifest:#}\n"))
}

/// Writes both manifests under a data folder.
pub fn write(data_folder: &Path, library: &Path) -> io::Result<()> {
    for flavor in Flavor::BOTH {
        std::fs::create_dir_all(flavor.folder(data_folder))?;
        output::replace(&flavor.path(data_folder), text(flavor, library, false)?.as_bytes())?;
    }
    Ok(())
}
