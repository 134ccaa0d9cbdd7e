//! Text files that users hand in.

use std::path::Path;
use std::{fs, io};

/// The file's text: UTF-8, or what its byte order mark says. PowerShell's `>` writes UTF-16.
pub fn read_text(path: &Path) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&fs::read(path)?) {
        (text, _, false) => Ok(text.into()),
        (_, encoding, true) => Err(io::Error::other(format!("it is not {}", encoding.name()))),
    }
}
