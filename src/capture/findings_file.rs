//! The findings file of a recording: appended to as findings appear, rewritten once they are settled.

use super::output;
use crate::finding::{Finding, Position};
use crate::format::annotation::Annotation;
use crate::format::{self, Block, CaptureReader};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub struct FindingsFile {
    path: PathBuf,
    file: Option<File>,
    /// A rewrite may hold a finding that its thread has yet to append.
    written: FxHashSet<(Position, String)>,
}

fn lines(findings: &[Finding]) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    for finding in findings {
        serde_json::to_writer(&mut text, finding)?;
        text.push(b'\n');
    }
    Ok(text)
}

impl FindingsFile {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        Ok(Self { file: Some(output::open_private(&path)?), path, written: FxHashSet::default() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn is_new(&mut self, finding: &Finding) -> bool {
        self.written.insert((finding.at.position, finding.fingerprint.clone()))
    }

    /// When this returns, the finding outlives the process.
    pub fn append(&mut self, finding: &Finding) -> io::Result<()> {
        if self.is_new(finding) {
            let file = self.file.as_mut().ok_or(io::ErrorKind::NotFound)?;
            file.write_all(&lines(std::slice::from_ref(finding))?)
        } else {
            Ok(())
        }
    }

    pub fn rewrite(&mut self, findings: &[Finding]) -> io::Result<()> {
        // Windows does not replace a file that is open.
        self.file = None;
        self.file = Some(write(&self.path, findings)?);
        findings.iter().for_each(|finding| _ = self.is_new(finding));
        Ok(())
    }
}

/// Replaces a file's findings in one step.
pub fn write(path: &Path, findings: &[Finding]) -> io::Result<File> {
    output::replace(path, &lines(findings)?)
}

/// The findings in a file. A last line that was cut short is left out.
pub fn read(path: &Path) -> io::Result<Vec<Finding>> {
    let bytes = std::fs::read(path)?;
    let findings = serde_json::Deserializer::from_slice(&bytes).into_iter();
    let whole =
        findings.take_while(|finding| !finding.as_ref().is_err_and(serde_json::Error::is_eof));
    Ok(whole.collect::<Result<_, _>>()?)
}

/// Gives each call its index and frame, which are known only once the threads have been merged.
pub fn settle(findings: &mut [Finding], capture: &Path) -> Result<(), format::Error> {
    let calls = findings.iter_mut().flat_map(Finding::calls_mut);
    let mut wanted: FxHashMap<Position, Vec<_>> = FxHashMap::default();
    calls.for_each(|call| wanted.entry(call.position).or_default().push(call));
    let mut reader = CaptureReader::open(capture)?;
    let mut counts: FxHashMap<u32, u64> = FxHashMap::default();
    while !wanted.is_empty()
        && let Some(entry) = reader.next_block()?
    {
        if let Block::Annotation { label, data, .. } = entry.block
            && data.starts_with(br#"{"resumed""#)
            && let Some(Annotation::Resumed(next)) = Annotation::parse(label, data)
        {
            counts.insert(next.thread, next.ordinal);
        }
        let Block::Call { thread, .. } = entry.block else { continue };
        let count = counts.entry(thread as u32).or_default();
        for call in
            wanted.remove(&Position { thread: thread as u32, ordinal: *count }).unwrap_or_default()
        {
            (call.index, call.frame) = (Some(entry.index), entry.frame);
        }
        *count += 1;
    }
    Ok(())
}
