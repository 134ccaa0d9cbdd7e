//! Turns the layer on for one app, and puts the device back as it was.
//!
//! Android's debug settings survive a reboot, and an app whose layer is missing cannot use Vulkan.
//! So the script that undoes everything is stored on the device before anything is changed.

use super::adb::{Adb, quoted};
use crate::cli::install::LIBRARY_FOLDER;
use crate::layer::NAME;
use crate::settings::property_for;
use anyhow::{Context, ensure};
use std::path::{Path, PathBuf};

const LIBRARY: &str = "libVkLayer_vkwitness_capture.so";
const STAGED_LIBRARY: &str = "/data/local/tmp/libVkLayer_vkwitness_capture.so";
const UNDO_SCRIPT: &str = "/data/local/tmp/vkwitness-restore.sh";
/// Android 9, the first that loads layers from an app's data folder.
const LEAST_API_LEVEL: u32 = 28;
pub const LONGEST_PROPERTY_VALUE: usize = 91;

/// The ABI of the app's process, once it is clear that a layer can be put into it.
pub fn check_app(adb: &Adb, package: &str) -> anyhow::Result<String> {
    let level = adb.shell(&["getprop", "ro.build.version.sdk"])?;
    ensure!(
        level.parse().is_ok_and(|level: u32| level >= LEAST_API_LEVEL),
        "the device has API level {level}, and layers need Android 9 ({LEAST_API_LEVEL})"
    );
    adb.shell(&["run-as", package, "true"]).with_context(|| {
        format!("{package} must be installed, and built with android:debuggable=\"true\"")
    })?;
    let about = adb.shell(&["dumpsys", "package", package])?;
    match about.lines().find_map(|line| line.trim().strip_prefix("primaryCpuAbi=")) {
        // An app without native libraries runs as the device prefers.
        None | Some("null") => adb.shell(&["getprop", "ro.product.cpu.abi"]),
        Some(abi) => Ok(abi.into()),
    }
}

/// `asked` is the library, or a folder with a folder for each ABI.
pub fn find_library(asked: Option<&Path>, abi: &str) -> anyhow::Result<PathBuf> {
    if let Some(file) = asked.filter(|path| path.is_file()) {
        return Ok(file.into());
    }
    let program = std::env::current_exe()?;
    let prefix = program.ancestors().nth(2).unwrap_or(&program);
    // Cargo's target folder, a release archive, and the user's own data folder.
    let roots = [prefix.into(), prefix.join("share").join(LIBRARY_FOLDER)].into_iter();
    let roots = roots.chain(crate::platform::data_folder().map(|it| it.join(LIBRARY_FOLDER)));
    let folders = match asked {
        Some(folder) => vec![folder.into()],
        None => roots.map(|root| root.join("android")).collect::<Vec<_>>(),
    };
    let found = folders.iter().map(|it| it.join(abi).join(LIBRARY)).find(|it| it.is_file());
    found.with_context(|| {
        let folders: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
        format!(
            "there is no {abi}/{LIBRARY} in {}; build it with scripts/build-android, or name it with --layer",
            folders.join(" or ")
        )
    })
}

pub fn enable(
    adb: &Adb,
    package: &str,
    library: &Path,
    settings: &[(&str, &str)],
) -> anyhow::Result<()> {
    let globals =
        [("gpu_debug_app", package), ("gpu_debug_layers", NAME), ("enable_gpu_debug_layers", "1")];
    let properties: Vec<_> = settings.iter().map(|it| (property_for(it.0), it.1)).collect();
    let mut undo = vec!["set -e".into()];
    for (name, _) in globals.iter().rev() {
        undo.push(match adb.shell(&["settings", "get", "global", name])?.as_str() {
            "null" => quoted(&["settings", "delete", "global", name])?,
            before => quoted(&["settings", "put", "global", name, before])?,
        });
    }
    for (name, _) in &properties {
        undo.push(quoted(&["setprop", name, &adb.shell(&["getprop", name])?])?);
    }
    // The app may have been uninstalled by then.
    undo.push(quoted(&["run-as", package, "rm", "-f", LIBRARY])? + " || true");
    undo.push(quoted(&["rm", "-f", STAGED_LIBRARY, UNDO_SCRIPT])?);
    adb.script(&format!("{} > {UNDO_SCRIPT}", quoted(&["printf", "%s", &undo.join("\n")])?))?;

    adb.push(library, STAGED_LIBRARY)?;
    adb.shell(&["chmod", "644", STAGED_LIBRARY])?;
    adb.shell(&["run-as", package, "cp", STAGED_LIBRARY, LIBRARY])?;
    for (name, value) in &properties {
        adb.shell(&["setprop", name, value])?;
    }
    for (name, value) in globals {
        adb.shell(&["settings", "put", "global", name, value])?;
    }
    Ok(())
}

/// Undoes [`enable`], also that of an earlier run. Says whether there was anything to undo.
pub fn restore(adb: &Adb) -> anyhow::Result<bool> {
    let script = format!("if [ -e {UNDO_SCRIPT} ]; then sh {UNDO_SCRIPT} && echo undone; fi");
    let output = adb.script(&script).context(
        "the device's settings are not restored; connect it and run `vkwitness android --restore`",
    )?;
    Ok(output.ends_with("undone"))
}
