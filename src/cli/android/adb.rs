//! One device, reached through adb. adb hands a command to the device's shell as a single text, so
//! every word is quoted here.

use crate::platform;
use anyhow::{Context, bail, ensure};
use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub struct Adb {
    program: PathBuf,
    serial: String,
}

/// The text that a shell splits into exactly these words.
pub fn quoted(words: &[&str]) -> anyhow::Result<String> {
    Ok(shlex::try_join(words.iter().copied())?)
}

/// Ctrl-C is for us alone: it must not cut short a restore or a pull.
fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    platform::shield_from_interrupts(command.stdin(Stdio::null()));
    command
}

fn finish(command: &mut Command, what: &str) -> anyhow::Result<String> {
    let output = command.output().context(
        "cannot run adb; install Android's platform tools, and put them on PATH or set ANDROID_HOME",
    )?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "`{what}` failed: {}", format!("{stdout}{stderr}").trim());
    Ok(stdout.trim_end_matches(['\r', '\n']).into())
}

impl Adb {
    /// The device with this serial number, or else the only one that is ready.
    pub fn connect(serial: Option<String>) -> anyhow::Result<Self> {
        let tools = env::var_os("ANDROID_HOME").map(|sdk| Path::new(&sdk).join("platform-tools"));
        let program = tools.filter(|tools| tools.is_dir()).unwrap_or_default().join("adb");
        let listing = finish(command(&program).arg("devices"), "adb devices")?;
        let mut devices: Vec<_> = listing.lines().filter_map(|it| it.split_once('\t')).collect();
        devices.retain(|device| serial.as_ref().is_none_or(|serial| serial == device.0));
        if devices.iter().any(|device| device.1 == "device") {
            devices.retain(|device| device.1 == "device");
        }
        match (&devices[..], &serial) {
            ([(serial, "device")], _) => Ok(Self { serial: serial.to_string(), program }),
            ([], Some(serial)) => bail!("the device {serial} is not connected"),
            ([], None) => bail!("no device is connected; turn on USB debugging and plug one in"),
            ([(serial, state), ..], _) if *state != "device" => {
                bail!("the device {serial} is {state}; unlock it and allow USB debugging")
            }
            _ => {
                let serials: Vec<_> = devices.iter().map(|device| device.0).collect();
                bail!("several devices are connected; choose with --serial: {}", serials.join(", "))
            }
        }
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = command(&self.program);
        command.args(["-s", &self.serial, verb]);
        command
    }

    /// Runs text that is already quoted, and returns its output.
    pub fn script(&self, script: &str) -> anyhow::Result<String> {
        finish(self.command("shell").arg(script), script)
    }

    pub fn shell(&self, words: &[&str]) -> anyhow::Result<String> {
        self.script(&quoted(words)?)
    }

    /// Starts a command whose output is read while it runs.
    pub fn follow(&self, words: &[&str]) -> anyhow::Result<Child> {
        Ok(self.command("shell").arg(quoted(words)?).stdout(Stdio::piped()).spawn()?)
    }

    pub fn push(&self, file: &Path, target: &str) -> anyhow::Result<()> {
        let file = std::path::absolute(file)?;
        finish(self.command("push").arg(file).arg(target), "adb push").map(drop)
    }

    /// Stores a command's output byte for byte. adb does not say if such a command fails.
    pub fn save(&self, words: &[&str], file: File) -> anyhow::Result<()> {
        let script = quoted(words)?;
        finish(self.command("exec-out").arg(&script).stdout(file), &script).map(drop)
    }
}
