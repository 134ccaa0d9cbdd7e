//! Text files that users hand in.

use std::path::Path;
use std::{fs, io};

/// UTF-8, or what the byte order mark says, since PowerShell's `>` writes UTF-16. Every kind of line
/// ending becomes `\n`. Damaged text comes with the name of its encoding.
pub fn decode_text(bytes: &[u8]) -> (String, Option<&'static str>) {
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    (text.replace("\r\n", "\n").replace('\r', "\n"), is_damaged.then(|| encoding.name()))
}

pub fn read_text(path: &Path) -> io::Result<String> {
    match decode_text(&fs::read(path)?) {
        (text, None) => Ok(text),
        (_, Some(encoding)) => Err(io::Error::other(format!("it is not {encoding}"))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_line_ending_reads_alike() {
        assert_eq!(super::decode_text(b"a\rb\r\n\r\nc\n"), ("a\nb\n\nc\n".into(), None));
    }
}
