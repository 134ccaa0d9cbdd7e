//! Command lines, kept as data so that one program can be run in several ways.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use super::{Checked, Folder, Skip, machine};

#[derive(Clone)]
pub struct Program {
    pub arguments: Vec<OsString>,
    variables: Vec<(String, OsString)>,
}

impl Program {
    pub fn new(path: impl AsRef<OsStr>) -> Self {
        Self { arguments: vec![path.as_ref().into()], variables: Vec::new() }
    }

    pub fn args<S: AsRef<OsStr>>(mut self, arguments: impl IntoIterator<Item = S>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|it| it.as_ref().into()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// This program as the last arguments of another.
    pub fn under(&self, launcher: Program) -> Self {
        let mut whole = launcher.args(&self.arguments);
        whole.variables.extend(self.variables.clone());
        whole
    }

    /// Adds an explicit layer, above those that were added before.
    pub fn with_layer(self, name: &str, manifests: &Path) -> Self {
        self.prepend("VK_INSTANCE_LAYERS", name.into()).prepend("VK_LAYER_PATH", manifests.into())
    }

    fn prepend(self, name: &str, mut list: OsString) -> Self {
        if let Some((_, rest)) = self.variables.iter().rfind(|variable| variable.0 == name) {
            list.extend([":".as_ref(), rest.as_os_str()]);
        }
        self.env(name, list)
    }

    /// Adds non-coherent memory and a second queue family beneath vkwitness.
    pub fn with_hardware_layer(self, folder: &Folder) -> Self {
        self.with_test_layer(folder, "hardware", &[])
    }

    /// Adds these of the vendors' crash extensions beneath vkwitness.
    pub fn with_fault_layer(self, folder: &Folder, extensions: &[&str]) -> Self {
        self.env("FAULT_LAYER_EXTENSIONS", extensions.join(","))
            .with_test_layer(folder, "fault", extensions)
    }

    fn with_test_layer(self, folder: &Folder, kind: &str, extensions: &[&str]) -> Self {
        let (name, source) =
            (format!("VK_LAYER_VKWITNESS_test_{kind}"), format!("{kind}_layer.rs"));
        let extensions =
            extensions.iter().map(|name| serde_json::json!({"name": name, "spec_version": "1"}));
        let manifest = serde_json::json!({
            "file_format_version": "1.2.0",
            "layer": {
                "name": name,
                "type": "GLOBAL",
                "library_path": built(&format!("lib{kind}_layer.so"), &[&source, "test_layer"]),
                "api_version": "1.4.0",
                "implementation_version": "1",
                "description": source,
                "device_extensions": Vec::from_iter(extensions),
            },
        });
        self.with_layer(&name, &folder.write(&format!("{kind}_layer.json"), manifest.to_string()))
    }

    /// Adds Khronos validation beneath vkwitness. It reports on standard output.
    pub fn with_validation(self) -> Checked<Self> {
        let manifest =
            machine::stack().join("share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json");
        match manifest.exists() {
            true => Ok(self.with_layer("VK_LAYER_KHRONOS_validation", &manifest)),
            false => Err(Skip::lacks("the Khronos validation layer")),
        }
    }
}

pub(super) fn command(program: &Program) -> Command {
    let mut command = Command::new(&program.arguments[0]);
    machine::isolate(&mut command);
    command.args(&program.arguments[1..]).envs(program.variables.clone());
    command
}

pub fn vkwitness(arguments: &[&str]) -> Program {
    Program::new(env!("CARGO_BIN_EXE_vkwitness")).args(arguments)
}

pub fn example(name: &str) -> Program {
    Program::new(built(name, &[name, "support"]))
}

pub fn scenario(name: &str) -> Program {
    example("scenarios").args([name])
}

/// Cargo leaves examples alone when asked for a single test target.
fn built(file: &str, sources: &[&str]) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_vkwitness")).with_file_name("examples").join(file);
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let edited = sources.iter().filter_map(|source| last_change(&examples.join(source))).max();
    assert!(last_change(&path) >= edited, "{file} is out of date: run `cargo build --examples`");
    path
}

fn last_change(path: &Path) -> Option<SystemTime> {
    match path.read_dir() {
        Ok(entries) => entries.flatten().filter_map(|entry| last_change(&entry.path())).max(),
        Err(_) => path.metadata().and_then(|file| file.modified()).ok(),
    }
}
