//! Quoting source code. A capture can name any path, so only the user's own folders are read.

use super::Frame;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const MAX_FILE_SIZE: u64 = 16 << 20;
const MAX_LINE_CHARACTERS: usize = 200;

/// The folders whose files may be quoted; none by default.
#[derive(Clone, Debug, Default)]
pub struct SourceFolders(Vec<PathBuf>);

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Line {
    pub number: u32,
    pub text: String,
}

impl SourceFolders {
    /// The root folder does not count: a process there works in no project.
    pub fn working_directory() -> Self {
        Self(Vec::from_iter(fs::canonicalize(".").ok().filter(|path| path.parent().is_some())))
    }

    pub fn add(&mut self, folder: &Path) -> io::Result<()> {
        fs::canonicalize(folder).map(|folder| self.0.push(folder))
    }

    /// `file` without the folder that holds it.
    pub fn relative<'a>(&self, file: &'a str) -> &'a str {
        let below = |folder| Path::new(file).strip_prefix(folder).ok()?.to_str();
        self.0.first().and_then(below).unwrap_or(file)
    }

    /// The frame's line with `context` lines either side; empty if it may not or cannot be read.
    pub fn excerpt(&self, frame: &Frame, context: u32) -> Vec<Line> {
        let (Some(file), Some(line)) = (&frame.file, frame.line) else { return Vec::new() };
        let bytes = self.read(file).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines = (1u32..).zip(text.trim_start_matches('\u{feff}').lines());
        let near = lines.filter(|(number, _)| number.abs_diff(line) <= context);
        near.map(|(number, text)| Line {
            number,
            text: text.replace('\t', "    ").chars().take(MAX_LINE_CHARACTERS).collect(),
        })
        .collect()
    }

    fn read(&self, file: &str) -> Option<Vec<u8>> {
        // Links and `..` are resolved before the check.
        let mut paths = self.0.iter().filter_map(|folder| folder.join(file).canonicalize().ok());
        let path = paths.find(|path| path.is_file() && self.allows(path))?;
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(MAX_FILE_SIZE).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// Hidden files hold secrets more often than code, and a user may work in their home folder.
    fn allows(&self, path: &Path) -> bool {
        let mut below = self.0.iter().filter_map(|folder| path.strip_prefix(folder).ok());
        below.any(|rest| !rest.iter().any(|part| part.as_encoded_bytes().starts_with(b".")))
    }
}
