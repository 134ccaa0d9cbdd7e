//! Text files that users hand in.

use std::path::Path;
use std::{fs, io};

/// The file's text, without a byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(fs::read_to_string(path)?.trim_start_matches('\u{feff}').into())
}
