//! Files, lines and functions from a Windows program database.

use crate::finding::Frame;
use crate::platform::code_view_id;
use pdb_addr2line::ContextPdbData;
use pdb_addr2line::pdb::PDB;
use std::fs::File;
use std::path::Path;

pub struct ProgramDatabase(ContextPdbData<'static, 'static, File>);

impl ProgramDatabase {
    /// `None` unless it was made with the build that has this id.
    pub fn open(path: &Path, build_id: &str) -> Option<Self> {
        // A capture may name anything, and opening a pipe would block.
        let mut database = PDB::open(path.is_file().then(|| File::open(path))?.ok()?).ok()?;
        let about = database.pdb_information().ok()?;
        let (guid, later_age) = (about.guid.to_bytes_le(), about.age);
        // Tools that edit the file raise its own age, but not that of its debug information.
        let age = database.debug_information().ok()?.age().unwrap_or(later_age);
        let is_same_build = code_view_id(&guid, age) == build_id;
        is_same_build.then(|| ContextPdbData::try_from_pdb(database).ok().map(Self))?
    }

    /// The frames at a return address, innermost first.
    pub fn frames_at(&self, frame: &Frame) -> Option<Vec<Frame>> {
        let context = self.0.make_context().ok()?;
        let found = context.find_frames(frame.offset.checked_sub(1)?.try_into().ok()?).ok()??;
        let frames = found.frames.into_iter().map(|inlined| Frame {
            file: inlined.file.map(String::from),
            line: inlined.line,
            function: inlined.function,
            ..frame.clone()
        });
        Some(frames.collect()).filter(|frames: &Vec<_>| !frames.is_empty())
    }
}
