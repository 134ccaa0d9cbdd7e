//! Runs one workload once under one tool.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Options;
use crate::workloads::{FRAME_PREFIX, SNAPSHOT, Workload};

const MIB: f64 = (1 << 20) as f64;
const CAPTURE: &str = "capture.gfxr";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Bare,
    GfxReconstruct,
    Vkwitness,
    SyncValidation,
    AuditAlone,
}

impl Tool {
    /// In the order of their discriminants.
    pub const ALL: [Self; 5] =
        [Self::Bare, Self::GfxReconstruct, Self::Vkwitness, Self::SyncValidation, Self::AuditAlone];
}

/// CPU time covers all processes from start to exit, so it includes the work of
/// `vkwitness run` itself. Peak memory is that of the largest process.
#[derive(Clone, Copy)]
pub struct Sample {
    pub frames: f64,
    pub frame_ms: f64,
    /// The slowest frame in a hundred.
    pub slow_ms: f64,
    pub cpu_ms: f64,
    pub peak_mib: f64,
    pub file_mib: f64,
}

impl Sample {
    pub fn median(runs: &[Self]) -> Self {
        let of =
            |field: fn(&Self) -> f64| percentile(&mut Vec::from_iter(runs.iter().map(field)), 50);
        Self {
            frames: of(|it| it.frames),
            frame_ms: of(|it| it.frame_ms),
            cpu_ms: of(|it| it.cpu_ms),
            slow_ms: of(|it| it.slow_ms),
            peak_mib: of(|it| it.peak_mib),
            file_mib: of(|it| it.file_mib),
        }
    }
}

fn percentile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() * percent / 100).copied().unwrap_or(0.0)
}

fn command(options: &Options, tool: Tool) -> Command {
    let this_program = std::env::current_exe().unwrap();
    let with_layer = |name: &str, folder: &Option<PathBuf>| {
        let mut command = Command::new(&this_program);
        command.env("VK_INSTANCE_LAYERS", name);
        if let Some(folder) = folder {
            // Manifests often name their library without a path.
            let inherited = std::env::var_os("LD_LIBRARY_PATH");
            let libraries = [folder.clone()]
                .into_iter()
                .chain(inherited.iter().flat_map(std::env::split_paths));
            command
                .env("VK_LAYER_PATH", folder)
                .env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
        }
        command
    };
    let witnessed = |flags: &[&str]| {
        let mut command = Command::new(&options.vkwitness);
        command.args(["run", "-o", CAPTURE]).args(flags).arg("--").arg(&this_program);
        command
    };
    match tool {
        Tool::Bare => Command::new(&this_program),
        Tool::Vkwitness => witnessed(&[]),
        Tool::AuditAlone => witnessed(&["--no-capture"]),
        Tool::GfxReconstruct => {
            let mut command = with_layer("VK_LAYER_LUNARG_gfxreconstruct", &options.peer);
            command
                .env("GFXRECON_CAPTURE_FILE", CAPTURE)
                .env("GFXRECON_CAPTURE_FILE_TIMESTAMP", "false");
            command
        }
        Tool::SyncValidation => {
            let mut command = with_layer("VK_LAYER_KHRONOS_validation", &options.validation);
            for check in ["VALIDATE_SYNC", "SYNCVAL_SHADER_ACCESSES_HEURISTIC", "OBJECT_LIFETIME"] {
                command.env(format!("VK_LAYER_{check}"), "1");
            }
            for check in ["VALIDATE_CORE", "STATELESS_PARAM", "THREAD_SAFETY"] {
                command.env(format!("VK_LAYER_{check}"), "0");
            }
            // The loader drops a layer that it cannot load; this file shows that it did load.
            command.env("VK_LAYER_LOG_FILENAME", "validation.log");
            command
        }
    }
}

/// The file that a tool leaves behind when it really ran.
fn evidence(tool: Tool) -> Option<&'static str> {
    match tool {
        Tool::Bare => None,
        Tool::GfxReconstruct | Tool::Vkwitness => Some(CAPTURE),
        Tool::SyncValidation => Some("validation.log"),
        Tool::AuditAlone => Some("capture.findings.jsonl"),
    }
}

/// Returns the device's name. A driver loaded into this process would count towards the peak
/// memory of every later child.
pub fn warm_in_child() -> Result<String, String> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.arg("--warm").stderr(Stdio::inherit()).output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        false => Err("the workloads cannot run here".into()),
    }
}

pub fn sample(options: &Options, tool: Tool, workload: &Workload) -> Result<Sample, String> {
    let folder = tempfile::tempdir().unwrap();
    let log_path = folder.path().join("output");
    let log = File::create(&log_path).unwrap();
    let mut command = command(options, tool);
    command
        .args(["--child", workload.name, &options.frames.to_string(), &options.scale.to_string()])
        .current_dir(&folder);
    if options.trimmed {
        // Both tools read this variable.
        let range = if workload.name == SNAPSHOT.name { "2-9" } else { "1000000-1000001" };
        command.env("GFXRECON_CAPTURE_QUEUE_SUBMITS", range);
    }
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);

    let (status, usage) = run_to_end(&mut command)?;

    let output = String::from_utf8_lossy(&fs::read(log_path).unwrap()).into_owned();
    if status != 0 {
        return Err(format!("wait status {status:#x}\n{output}"));
    }
    // GFXReconstruct names a trimmed file after its range, and makes none before that.
    let files = folder.path().read_dir().unwrap().flatten().map(|entry| entry.path());
    let captures: Vec<_> =
        files.filter(|it| it.extension().is_some_and(|it| it == "gfxr")).collect();
    let has_run = |file: &&str| match (tool, options.trimmed) {
        (Tool::GfxReconstruct, true) => output.contains("[gfxrecon]"),
        _ => folder.path().join(file).exists(),
    };
    if let Some(file) = evidence(tool).filter(|file| !has_run(file)) {
        return Err(format!("the layer wrote no {file}, so it cannot have loaded\n{output}"));
    }
    let mut frames: Vec<f64> =
        output.lines().filter_map(|line| line.strip_prefix(FRAME_PREFIX)?.parse().ok()).collect();
    let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    Ok(Sample {
        frames: frames.len() as f64,
        frame_ms: percentile(&mut frames, 50),
        slow_ms: percentile(&mut frames, 99),
        cpu_ms: ms(usage.ru_utime) + ms(usage.ru_stime),
        peak_mib: usage.ru_maxrss as f64 / 1024.0,
        file_mib: captures.iter().map(|it| size_of_file(it)).sum::<f64>() / MIB,
    })
}

fn size_of_file(path: &Path) -> f64 {
    fs::metadata(path).map_or(0.0, |file| file.len() as f64)
}

/// Returns the wait status, and what the process and its children used.
fn run_to_end(command: &mut Command) -> Result<(i32, libc::rusage), String> {
    let child =
        command.spawn().map_err(|error| format!("{}: {error}", command.get_program().display()))?;
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed() });
    match unsafe { libc::wait4(child.id() as i32, &mut status, 0, &mut usage) } {
        -1 => Err(format!("wait4: {}", std::io::Error::last_os_error())),
        _ => Ok((status, usage)),
    }
}
