//! Creates a real instance, in a process of its own so that a crashing driver or layer is a result.

use crate::capture::receipt;
use crate::cli::run::enable_layer;
use crate::layer::manifest::{DISABLE_VARIABLE, ENABLE_VARIABLE};
use crate::platform;
use crate::settings::variable_for;
use anyhow::Context;
use ash::vk;
use serde::{Deserialize, Serialize};
use std::process::Command;

/// What a process saw of Vulkan.
#[derive(Default, Serialize, Deserialize)]
pub struct Sight {
    pub loader: Option<String>,
    pub devices: Vec<String>,
    pub failure: Option<String>,
}

fn load() -> anyhow::Result<(ash::Entry, u32)> {
    // SAFETY: this loads the system's own loader, and asks it only for its version.
    unsafe {
        let entry = ash::Entry::load().context(
            "the Vulkan loader is missing; it comes with the GPU's driver, or as libvulkan1",
        )?;
        let version = entry.try_enumerate_instance_version()?.unwrap_or(vk::API_VERSION_1_0);
        Ok((entry, version))
    }
}

/// Earlier loaders refuse VK_EXT_layer_settings even when a layer has it.
pub fn loader_knows_layer_settings() -> bool {
    load().is_ok_and(|(_, version)| version >= vk::make_api_version(0, 1, 3, 272))
}

fn dotted(version: u32) -> String {
    let parts = [vk::api_version_major, vk::api_version_minor, vk::api_version_patch];
    parts.map(|part| part(version).to_string()).join(".")
}

pub fn here() -> Sight {
    let mut sight = Sight::default();
    sight.failure = look(&mut sight).err().map(|error| format!("{error:#}"));
    sight
}

fn look(sight: &mut Sight) -> anyhow::Result<()> {
    let (entry, version) = load()?;
    let place = platform::place_of(entry.static_fn().get_instance_proc_addr as usize);
    let path = place.map(|place| format!(", {}", place.module.display())).unwrap_or_default();
    sight.loader = Some(format!("version {}{path}", dotted(version)));
    // SAFETY: the instance is used as Vulkan asks, and destroyed last.
    unsafe {
        let instance = entry.create_instance(&Default::default(), None).map_err(|error| {
            let hint = match error {
                vk::Result::ERROR_INCOMPATIBLE_DRIVER => "; no driver is installed, or none loads",
                vk::Result::ERROR_LAYER_NOT_PRESENT => "; a layer that was asked for is missing",
                _ => "",
            };
            anyhow::anyhow!("vkCreateInstance gave {error:?}{hint}")
        })?;
        for device in instance.enumerate_physical_devices().unwrap_or_default() {
            let about = instance.get_physical_device_properties(device);
            let name = about.device_name_as_c_str().unwrap_or_default().to_string_lossy();
            sight.devices.push(format!("{name}, Vulkan {}", dotted(about.api_version)));
        }
        instance.destroy_instance(None);
    }
    anyhow::ensure!(!sight.devices.is_empty(), "no driver has found a GPU");
    Ok(())
}

/// How the layer is turned on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Without,
    Run,
    Installed,
}

pub struct Trial {
    pub sight: Sight,
    pub has_recorded: bool,
    stderr: String,
}

impl Trial {
    pub fn run(way: Way) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["doctor", "--probe"])
            .env("VK_LOADER_DEBUG", "error,warn")
            .env(receipt::FOLDER_VARIABLE, folder.path())
            .env(variable_for("capture_file"), folder.path().join("probe.gfxr"));
        match way {
            Way::Without => _ = command.env(DISABLE_VARIABLE, "1").env_remove(ENABLE_VARIABLE),
            Way::Run => enable_layer(&mut command, folder.path())?,
            Way::Installed => _ = command.env(ENABLE_VARIABLE, "1"),
        }
        let output = command.output().context("cannot start the trial")?;
        // Other layers may print too.
        let mut lines = output.stdout.split(|byte| *byte == b'\n');
        let seen = lines.find_map(|line| serde_json::from_slice(line).ok());
        let died = || Some(format!("the process that tried ended with {}", output.status));
        Ok(Self {
            sight: seen.unwrap_or_else(|| Sight { failure: died(), ..Sight::default() }),
            has_recorded: !receipt::read_all(folder.path()).is_empty(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        })
    }

    /// The loader scans several times, and repeats itself each time.
    pub fn loader_messages(&self) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        self.stderr.lines().filter(|line| seen.insert(*line)).map(|it| format!("  {it}")).collect()
    }
}
