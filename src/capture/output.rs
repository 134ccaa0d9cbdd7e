//! Names and creates the files of a recording. They hold the application's data, so only the user
//! may read them.

use super::{Stream, discard_spool};
use crate::format::Codec;
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

fn private() -> OpenOptions {
    let mut options = crate::platform::private_file();
    options.read(true).write(true);
    options
}

/// Fails if the file exists.
pub fn create_private(path: &Path) -> io::Result<File> {
    private().create_new(true).open(path)
}

/// Creates the file if need be, and keeps what it holds.
pub fn open_private(path: &Path) -> io::Result<File> {
    private().create(true).open(path)
}

/// Readers see the old contents or the new, never a part. Returns the file, positioned at its end.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<File> {
    let path = std::path::absolute(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(contents)?;
    Ok(file.persist(path)?)
}

/// `X.findings.jsonl` for `X.gfxr`.
pub fn findings_path(capture: &Path) -> PathBuf {
    beside(capture, "findings.jsonl")
}

/// The capture's path with another ending.
pub fn beside(capture: &Path, ending: &str) -> PathBuf {
    match capture.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("gfxr") => capture.with_extension(ending),
        _ => capture.with_added_extension(ending),
    }
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(suffix);
    let path_with_stem = path.with_file_name(name);
    path_with_stem.with_added_extension(path.extension().unwrap_or_default())
}

/// `X_20270102T134500.gfxr` for `X.gfxr`.
pub fn with_timestamp(path: &Path) -> PathBuf {
    with_suffix(path, &jiff::ZonedDateTime::now().strftime("_%Y%m%dT%H%M%S").to_string())
}

/// `PROGRAM_TIMESTAMP.gfxr`
pub fn default_path(program: &Path) -> PathBuf {
    let name = program.file_name().map_or(OsString::from("capture"), Into::into);
    with_timestamp(&PathBuf::from(name).with_added_extension("gfxr"))
}

/// `X.2.gfxr` for `X.gfxr` and 2.
pub fn numbered(path: &Path, number: u32) -> PathBuf {
    if number == 1 { path.into() } else { with_suffix(path, &format!(".{number}")) }
}

fn is_taken(capture: &Path) -> bool {
    capture.exists() || findings_path(capture).exists()
}

/// `X.gfxr`, or the first of `X.2.gfxr`, `X.3.gfxr` and so on that no recording has.
pub fn first_free(capture: &Path) -> PathBuf {
    (1..).map(|number| numbered(capture, number)).find(|path| !is_taken(path)).unwrap_or_default()
}

/// A further capture of a recording, at `capture` or the first free number after it.
pub fn start_beside(capture: &Path, codec: Codec) -> io::Result<Stream> {
    let path = first_free(capture);
    Stream::start(&path, codec, || create_private(&path))
}

/// Where a recording would like to go.
pub struct Request {
    pub capture: PathBuf,
    /// 1 is `X.gfxr` itself, 2 is `X.2.gfxr`, and so on. The first free one from here on is taken.
    pub first_number: u32,
    /// The user asked for exactly this path, so what is at number 1 may go.
    pub replace: bool,
    /// `None` for findings without a capture.
    pub codec: Option<Codec>,
}

pub struct Claimed {
    pub stream: Option<Stream>,
    pub findings: PathBuf,
}

impl Request {
    /// Creates the files. Whoever creates the findings file or the spool first owns a number.
    pub fn claim(&self) -> io::Result<Claimed> {
        let wanted = std::path::absolute(&self.capture)?;
        for number in self.first_number.. {
            match self.claim_one(&numbered(&wanted, number), self.replace && number == 1) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                claimed => return claimed,
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }

    fn claim_one(&self, capture: &Path, may_replace: bool) -> io::Result<Claimed> {
        let findings = findings_path(capture);
        if !may_replace && is_taken(capture) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        if may_replace && self.codec.is_some() {
            discard_spool(capture);
        }
        let open =
            |path: &Path| if may_replace { open_private(path) } else { create_private(path) };
        let open_findings = || open(&findings)?.set_len(0);
        let stream = match self.codec {
            // The capture comes last: if descriptors run out, it must not be left without a header.
            Some(codec) => Some(Stream::start(capture, codec, || {
                open_findings().and_then(|()| open(capture))
            })?),
            None => open_findings().map(|()| None)?,
        };
        Ok(Claimed { stream, findings })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_path_is_ever_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        ["x.gfxr", "x.2.gfxr"].iter().for_each(|name| std::fs::write(path(name), "old").unwrap());
        let claim = |first_number, replace| {
            let request = Request {
                capture: path("x.gfxr"),
                first_number,
                replace,
                codec: Some(Codec::Zstd),
            };
            let claimed = request.claim().unwrap();
            claimed.stream.unwrap().finish();
            claimed.findings
        };
        assert_eq!(claim(1, false), path("x.3.findings.jsonl"));
        assert_eq!(claim(2, true), path("x.4.findings.jsonl"));
        assert_eq!(std::fs::read(path("x.gfxr")).unwrap(), b"old");
        assert_eq!(claim(1, true), path("x.findings.jsonl"));
        assert!(std::fs::read(path("x.gfxr")).unwrap().starts_with(b"GFXR"));
        assert_eq!(std::fs::read(path("x.2.gfxr")).unwrap(), b"old");
    }
}
