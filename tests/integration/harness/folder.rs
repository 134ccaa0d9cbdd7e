//! A working directory for one test, and the processes that run in it.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{Checked, Program, Skip, program};

/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Folder(TempDir);

pub struct Running {
    child: Child,
    outputs: [File; 2],
    command: String,
}

#[derive(Debug)]
pub struct Outcome {
    /// As a shell gives it: 128 + N for signal N.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Folder {
    pub fn new() -> Self {
        let test = std::thread::current().name().unwrap_or("test").replace("::", "-");
        Self(TempDir::with_prefix_in(test + ".", env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// The names that end in `suffix`, sorted.
    pub fn files(&self, suffix: &str) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.retain(|name| name.ends_with(suffix));
        names.sort();
        names
    }

    pub fn start(&self, program: &Program, stdin: Stdio) -> Running {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut command = program::command(program);
        command.current_dir(&self.0).process_group(0).stdin(stdin);
        command.stdout(outputs[0].try_clone().unwrap()).stderr(outputs[1].try_clone().unwrap());
        // SAFETY: `signal` is async-signal-safe. A suite run in the background inherits these as ignored.
        unsafe {
            command.pre_exec(|| {
                [libc::SIGINT, libc::SIGHUP, libc::SIGQUIT]
                    .into_iter()
                    .for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
                Ok(())
            });
        }
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Running { child, outputs, command: format!("{command:?}") }
    }

    pub fn run(&self, program: &Program) -> Outcome {
        self.start(program, Stdio::null()).finish()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("kept {}", self.0.path().display());
        }
    }
}

/// Returns whether `done` came true in time.
pub fn eventually(mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(3));
    }
    true
}

impl Running {
    pub fn signal(&self, signal: i32) {
        kill(self.child.id() as i32, signal);
    }

    pub fn finish(mut self) -> Outcome {
        let finished = eventually(|| self.child.try_wait().unwrap().is_some());
        if !finished {
            kill(-(self.child.id() as i32), libc::SIGKILL);
        }
        let status = self.child.wait().unwrap();
        let [stdout, stderr] = self.outputs.map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        let outcome = Outcome { status, stdout, stderr, command: self.command };
        assert!(finished, "this hung: {outcome}");
        outcome
    }
}

fn kill(target: i32, signal: i32) {
    // SAFETY: the target is a child that has not been reaped, or its group.
    unsafe { libc::kill(target, signal) };
}

impl Outcome {
    #[track_caller]
    pub fn exits_with(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status} of {self}");
        self
    }

    /// Turns an example's own skip into the test's.
    pub fn unless_skipped(self) -> Checked<Self> {
        match self.stderr.lines().find_map(|line| line.strip_prefix("skipped: ")) {
            Some(reason) if reason.starts_with("the device lacks") => Err(Skip::optional(reason)),
            Some(reason) => Err(Skip::lacks(&format!("what the example needs ({reason})"))),
            None => Ok(self),
        }
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(out, "{command}\nstatus: {status}\nstdout:\n{stdout:.4000}\nstderr:\n{stderr:.6000}")
    }
}
