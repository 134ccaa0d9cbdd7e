//! A folder with its own cache, in which `vkwitness` is run.

use crate::script::Program;
use crate::source::{SOURCE_FILE, source_text};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const VKWITNESS: &str = env!("CARGO_BIN_EXE_vkwitness");

pub struct Desk(tempfile::TempDir);

pub struct Ran {
    pub out: String,
    pub err: String,
}

impl Desk {
    /// Holds the program's capture as `a.gfxr`, and its source file.
    pub fn with(program: &Program) -> Self {
        let desk = Self::empty();
        desk.write("a.gfxr", program.script().bytes);
        desk.write(SOURCE_FILE, source_text());
        desk
    }

    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.0)
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn shell(&self, script: &str) -> String {
        let ran = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(ran.status.success(), "{ran:?}");
        String::from_utf8(ran.stdout).unwrap()
    }

    /// The arguments are split at spaces.
    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> Ran {
        let output = self.command(VKWITNESS).args(arguments.split(' ')).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(status), "vkwitness {arguments}\n{out}{err}");
        Ran { out, err }
    }
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One member of each line that has it.
    pub fn column(&self, pointer: &str) -> Vec<Value> {
        self.lines().iter().filter_map(|line| line.pointer(pointer).cloned()).collect()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}
