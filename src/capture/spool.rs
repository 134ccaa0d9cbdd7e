//! The folder beside a capture that holds its rings until the capture is complete.
//!
//! | File | Holds |
//! |---|---|
//! | `control` | The last checkpoint. The recording process keeps it locked |
//! | `ring-N` | One ring |
//! | `spill-N` | One record, or a part of one, that was too large for a ring |

use super::output::create_private;
use super::ring_file::{self, Ring, RingFile};
use crate::format::Codec;
use crate::platform::{self, check_size_limit};
use memmap2::MmapRaw;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Changes with the layout of the control file or of a ring.
const VERSION: u64 = 1;
/// Marks a spool that could not be removed, as on Windows while its files are mapped.
const FINISHED: &str = "finished";

#[repr(C)]
struct Control {
    version: AtomicU64,
    codec: AtomicU64,
    /// Its lowest bit says which of the two saved states counts, here and in every ring.
    checkpoints: AtomicU64,
    capture_size: [AtomicU64; 2],
}

pub struct Spool {
    folder: PathBuf,
    control: MmapRaw,
    files: AtomicU64,
    /// Holds the lock, which ends with the process and is not inherited by a fork.
    _lock: File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Complete,
    /// Another process is writing it.
    InUse,
    /// Its process ended without completing it.
    Abandoned,
}

pub fn spool_folder(capture: &Path) -> PathBuf {
    capture.with_added_extension("spool")
}

/// Not for a capture of this process: closing a file drops the process's lock on it.
pub fn liveness(capture: &Path) -> Liveness {
    let folder = spool_folder(capture);
    if folder.join(FINISHED).exists() {
        let _ = remove(capture);
        return Liveness::Complete;
    }
    match lock(&folder.join("control")) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Liveness::InUse,
        _ if folder.exists() => Liveness::Abandoned,
        _ => Liveness::Complete,
    }
}

/// Removes the spool that a dead process left beside a capture which is being replaced.
pub fn discard_spool(capture: &Path) {
    if liveness(capture) == Liveness::Abandoned {
        let _ = remove(capture);
    }
}

fn lock(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).write(true).open(path)?;
    platform::lock(&file)?;
    Ok(file)
}

pub fn create_reserved(path: &Path, size: u64) -> io::Result<File> {
    check_size_limit(size)?;
    let file = create_private(path)?;
    platform::reserve(&file, size)?;
    Ok(file)
}

impl Spool {
    /// Fails with `AlreadyExists` if there is one: making the folder is what claims the capture.
    pub fn create(capture: &Path, codec: Codec) -> io::Result<Self> {
        let folder = spool_folder(capture);
        platform::create_private_folder(&folder)?;
        let path = folder.join("control");
        let made = create_reserved(&path, size_of::<Control>() as u64).map(drop);
        let spool =
            made.and_then(|()| Self::lock(folder)).inspect_err(|_| drop(remove(capture)))?;
        spool.control().codec.store(codec as u64, Relaxed);
        spool.control().version.store(VERSION, Release);
        Ok(spool)
    }

    /// Takes over an abandoned spool.
    pub fn open(capture: &Path) -> io::Result<Self> {
        let spool = Self::lock(spool_folder(capture))?;
        match spool.control().version.load(Acquire) {
            0 | VERSION => Ok(spool),
            _ => Err(io::Error::other("another release of vkwitness recorded it")),
        }
    }

    fn lock(folder: PathBuf) -> io::Result<Self> {
        let file = lock(&folder.join("control"))?;
        let control = MmapRaw::map_raw(&file)?;
        if control.len() < size_of::<Control>() {
            return Err(io::Error::new(io::ErrorKind::NotFound, "the control file is empty"));
        }
        Ok(Self { folder, control, files: AtomicU64::new(0), _lock: file })
    }

    fn control(&self) -> &Control {
        // SAFETY: the mapping is page-aligned and large enough, and a `Control` is all atomics.
        unsafe { &*self.control.as_ptr().cast() }
    }

    pub fn codec(&self) -> Codec {
        Codec::from_number(self.control().codec.load(Relaxed) as u32).unwrap_or(Codec::None)
    }

    /// Which saved state counts, and the size that the capture had then.
    pub fn checkpoint(&self) -> (usize, u64) {
        let current = self.control().checkpoints.load(Acquire) as usize & 1;
        (current, self.control().capture_size[current].load(Acquire))
    }

    /// Switches to the other saved state, which every ring must hold by now.
    pub fn commit(&self, capture_size: u64) {
        self.control().capture_size[self.checkpoint().0 ^ 1].store(capture_size, Release);
        self.control().checkpoints.fetch_add(1, Release);
    }

    fn next_name(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.files.fetch_add(1, Relaxed))
    }

    pub fn add_ring(&self, capacity: usize) -> io::Result<Ring> {
        let path = self.folder.join(self.next_name("ring"));
        RingFile::map(&create_reserved(&path, (ring_file::HEADER_SIZE + capacity) as u64)?)
    }

    /// The rings on disk, oldest first. One that was still being made holds no records and is left out.
    pub fn rings(&self) -> io::Result<Vec<Ring>> {
        let mut rings = BTreeMap::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if let Some(Ok(number)) =
                name.to_string_lossy().strip_prefix("ring-").map(str::parse::<u64>)
            {
                let file = File::options().read(true).write(true).open(entry.path())?;
                rings.extend(RingFile::map(&file).map(|ring| (number, ring)));
            }
        }
        Ok(rings.into_values().collect())
    }

    /// Stores a large record, and returns the numbers of its files, which stand for it in a ring.
    /// Filling the page cache takes longer than copying, so up to `threads` share the work.
    pub fn spill(&self, first: &[u8], second: &[u8], threads: usize) -> io::Result<Vec<u8>> {
        const SMALLEST_SHARE: usize = 1 << 20;
        check_size_limit((first.len() + second.len()) as u64)?;
        let store = |first: &[u8], second: &[u8]| -> io::Result<[u8; 8]> {
            let number = self.files.fetch_add(1, Relaxed);
            let mut file = create_private(&self.spill_path(number))?;
            file.write_all(first)?;
            file.write_all(second)?;
            Ok(number.to_le_bytes())
        };
        let mut shares = second.chunks(second.len().div_ceil(threads).max(SMALLEST_SHARE));
        let own = shares.next().unwrap_or_default();
        std::thread::scope(|scope| {
            let start = |share| {
                platform::quietly(|| {
                    std::thread::Builder::new().spawn_scoped(scope, move || store(&[], share))
                })
            };
            let helpers: Vec<_> = shares.map(|share| start(share).map_err(|_| share)).collect();
            let mut numbers = store(first, own)?.to_vec();
            for helper in helpers {
                numbers.extend(match helper {
                    Ok(helper) => helper.join().map_err(|_| io::ErrorKind::Other)??,
                    Err(share) => store(&[], share)?,
                });
            }
            Ok(numbers)
        })
    }

    pub fn spill_path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("spill-{number}"))
    }
}

/// Removes a capture's spool. The control file goes first, so a spool without one is finished with.
pub fn remove(capture: &Path) -> io::Result<()> {
    let folder = spool_folder(capture);
    let _ = fs::remove_file(folder.join("control"));
    // Unlike the second way, the first needs no descriptor.
    let removed = fs::remove_dir(&folder).or_else(|_| fs::remove_dir_all(&folder));
    removed.or_else(|_| fs::write(folder.join(FINISHED), []))
}
