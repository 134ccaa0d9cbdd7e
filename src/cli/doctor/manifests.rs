//! The JSON files that the loader reads, found as it finds them.

use crate::layer::NAME;
use crate::layer::manifest::{FILE_NAME, Flavor};
use crate::platform::discovery;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

pub fn read_json(path: &Path) -> anyhow::Result<Value> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

/// The files, and the JSON files in the folders, that a variable lists.
fn listed_in(variable: &str) -> Option<Vec<PathBuf>> {
    let list = env::var_os(variable).filter(|list| !list.is_empty())?;
    let expand = |path: PathBuf| match fs::read_dir(&path) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path],
    };
    let files = env::split_paths(&list).flat_map(expand);
    Some(files.filter(|path| path.extension().is_some_and(|it| it == "json")).collect())
}

/// The first of `replacing` that is set takes the place of the whole search.
fn search(folder: &str, replacing: &[&str], adding: &str) -> Vec<PathBuf> {
    let usual = || [listed_in(adding).unwrap_or_default(), discovery::registered(folder)].concat();
    replacing.iter().copied().find_map(listed_in).unwrap_or_else(usual)
}

pub fn drivers() -> Vec<PathBuf> {
    search("icd.d", &["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], "VK_ADD_DRIVER_FILES")
}

pub struct LayerManifest {
    pub path: PathBuf,
    pub flavor: Flavor,
    /// The `layer` object, or why the file cannot be read.
    pub layer: Result<Value, String>,
}

pub fn layers() -> Vec<LayerManifest> {
    let of_flavor = |flavor: Flavor| {
        let [replacing, adding] = flavor.search_variables();
        search(flavor.folder_name(), &[replacing], adding).into_iter().map(move |path| {
            let layer = read_json(&path).map(|mut file| match file.get_mut("layer") {
                Some(layer) => layer.take(),
                None => file["layers"][0].clone(),
            });
            LayerManifest { path, flavor, layer: layer.map_err(|error| error.to_string()) }
        })
    };
    Flavor::BOTH.into_iter().flat_map(of_flavor).collect()
}

impl LayerManifest {
    pub fn field(&self, name: &str) -> &Value {
        self.layer.as_ref().map_or(&Value::Null, |layer| &layer[name])
    }

    pub fn is_ours(&self) -> bool {
        self.field("name") == NAME || self.path.ends_with(FILE_NAME)
    }

    /// `None` for a bare name, which the system's library search resolves.
    pub fn library(&self) -> Option<PathBuf> {
        let library = Path::new(self.field("library_path").as_str()?);
        (library.components().count() > 1).then(|| self.path.with_file_name("").join(library))
    }
}

impl fmt::Display for LayerManifest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.field("name").as_str().unwrap_or("unreadable");
        let flavor = if self.flavor == Flavor::Implicit { "implicit" } else { "explicit" };
        write!(out, "{name}, {flavor}: {}", self.path.display())
    }
}
