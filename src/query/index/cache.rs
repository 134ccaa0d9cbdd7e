//! Where tables are kept between runs, and when they are trusted.

use super::table::{Table, Writer};
use crate::query::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Beyond either, the tables that were used least recently are removed.
const MAX_CACHE_SIZE: u64 = 8 << 30;
const MAX_CACHE_FILES: usize = 400;
/// How much of each end of a capture goes into its stamp.
const SAMPLE_SIZE: u64 = 64 << 10;

pub fn hash_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// One capture's place in the cache.
pub struct Cache {
    folder: Option<PathBuf>,
    name: u64,
    /// Changes with the capture, and with the program that reads it.
    stamp: String,
}

impl Cache {
    pub fn new(folder: Option<PathBuf>, capture: &Path) -> io::Result<Self> {
        let mut file = File::open(capture)?;
        let (metadata, mut ends) = (file.metadata()?, Vec::new());
        for start in [0, metadata.len().saturating_sub(SAMPLE_SIZE)] {
            file.seek(SeekFrom::Start(start))?;
            (&file).take(SAMPLE_SIZE).read_to_end(&mut ends)?;
        }
        let program = std::env::current_exe().and_then(fs::metadata).ok();
        let stamp = hash_of((identity(&metadata), ends, program.as_ref().map(identity)));
        let stamp = format!("{} {stamp:x}", env!("CARGO_PKG_VERSION"));
        Ok(Self { folder, name: hash_of(fs::canonicalize(capture)?), stamp })
    }

    pub fn load<S: DeserializeOwned>(&self, part: &str) -> Option<Table<S>> {
        let file = File::open(self.path(self.folder.as_ref()?, part)).ok()?;
        // Only the order of eviction depends on it.
        let _ = file.set_modified(SystemTime::now());
        Table::open(&file, &self.stamp)
    }

    /// Makes a table, and keeps it if the cache can be written to.
    pub fn build<S: Serialize + DeserializeOwned>(
        &self,
        part: &str,
        fill: impl FnOnce(&mut Writer) -> Result<S>,
    ) -> Result<Table<S>> {
        let in_cache = self.folder.as_ref().and_then(|folder| {
            fs::create_dir_all(folder).ok()?;
            evict(folder).ok()?;
            Some((tempfile::NamedTempFile::new_in(folder).ok()?, self.path(folder, part)))
        });
        let file = match &in_cache {
            Some((temporary, _)) => temporary.as_file().try_clone(),
            None => tempfile::tempfile(),
        };
        let file = file.map_err(Error::Index)?;
        let mut writer = Writer::new(&file);
        let summary = fill(&mut writer)?;
        writer.finish(&self.stamp, summary).map_err(Error::Index)?;
        if let Some((temporary, path)) = in_cache {
            // After a power cut, a table must be whole or absent.
            file.sync_data().map_err(Error::Index)?;
            temporary.persist(path).map_err(|failure| Error::Index(failure.error))?;
        }
        Table::open(&file, &self.stamp)
            .ok_or_else(|| Error::Index(io::ErrorKind::InvalidData.into()))
    }

    fn path(&self, folder: &Path, part: &str) -> PathBuf {
        folder.join(format!("{:016x}.{part}", self.name))
    }
}

fn identity(file: &Metadata) -> impl Hash + use<> {
    // Unlike the modification time, the change time cannot be put back.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (file.ino(), file.ctime(), file.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = file.created().ok();
    (file.len(), file.modified().ok(), changed)
}

fn evict(folder: &Path) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut files: Vec<_> =
        entries.filter_map(|it| Some((it.metadata().ok()?, it.path()))).collect();
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut size = 0;
    for (newer, (metadata, path)) in files.iter().enumerate() {
        if size > MAX_CACHE_SIZE || newer >= MAX_CACHE_FILES {
            // Another process may have been faster.
            let _ = fs::remove_file(path);
        }
        size += metadata.len();
    }
    Ok(())
}
