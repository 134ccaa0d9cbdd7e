//! The driver, display and environment that every program under test gets.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, mpsc};

use super::{Checked, Skip, peer};

static DISPLAY: LazyLock<Option<String>> = LazyLock::new(start_xvfb);

static LAVAPIPE: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let names = [format!("lvp_icd.{}.json", std::env::consts::ARCH), "lvp_icd.json".into()];
    names
        .map(|name| stack().join("share/vulkan/icd.d").join(name))
        .into_iter()
        .find(|it| it.exists())
});

/// The folder that one of the `VKWITNESS_TEST_` variables names.
pub fn optional_prefix(name: &str) -> Option<PathBuf> {
    let variable = format!("VKWITNESS_TEST_{name}");
    let path = PathBuf::from(std::env::var_os(&variable)?);
    Some(path.canonicalize().unwrap_or_else(|error| panic!("{variable}: {error}")))
}

pub fn stack() -> PathBuf {
    optional_prefix("STACK").unwrap_or("/usr".into())
}

pub fn installed(program: &str) -> Checked<PathBuf> {
    peer::tool(program).ok_or(Skip)
}

pub fn ready() -> Checked {
    LAVAPIPE.as_ref().ok_or_else(|| Skip::lacks("lavapipe"))?;
    DISPLAY.as_ref().ok_or_else(|| Skip::lacks("Xvfb"))?;
    Ok(())
}

/// Keeps the user's own layers and settings out, and faulty programs off a real GPU.
pub fn isolate(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        let prefixes = ["VK_", "VKWITNESS", "GFXRECON_", "WAYLAND_DISPLAY", "LD_LIBRARY_PATH"];
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    command.env("XDG_DATA_HOME", scratch.join("data")).env("XDG_CACHE_HOME", scratch.join("cache"));
    command.env("VK_DRIVER_FILES", LAVAPIPE.as_deref().unwrap_or(Path::new("/no/driver")));
    command.env("DISPLAY", DISPLAY.as_deref().unwrap_or_default());
    if let Some(prefix) = optional_prefix("STACK") {
        command.env("LD_LIBRARY_PATH", prefix.join("lib"));
    }
}

/// Starts a server that ends with this process, and returns its display's name.
fn start_xvfb() -> Option<String> {
    let (sender, receiver) = mpsc::channel();
    // The death signal follows the thread that spawned the child, so that thread has to stay.
    std::thread::spawn(move || {
        let mut command = Command::new("Xvfb");
        command.args([
            "-displayfd",
            "1",
            "-noreset",
            "-nolisten",
            "tcp",
            "-screen",
            "0",
            "1280x1024x24",
        ]);
        // SAFETY: prctl is async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                Ok(())
            });
        }
        let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let mut lines = BufReader::new(server.stdout.take()?).lines();
        sender.send(format!(":{}", lines.next()?.ok()?)).ok()?;
        server.wait().ok()
    });
    receiver.recv().ok()
}
