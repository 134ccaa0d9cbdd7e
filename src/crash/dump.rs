//! A `.vkdump` file: a header, then one JSON document, compressed with a checksum.
//!
//! The header is a frame that zstd skips, so `zstd -dc X.vkdump` prints the document. Calls are in
//! the capture's wire format, as hexadecimal.

use super::record::Copied;
use crate::capture::output;
use crate::finding::{Finding, Frame};
use crate::schema::vk;
use crate::settings::CrashTier;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

/// Changes when older readers would misread a dump. Added members do not change it.
pub const VERSION: u32 = 1;
/// A skippable frame's magic number and size, then our name. The version follows.
const MAGIC: &[u8; 16] = b"\x50\x2a\x4d\x18\x0c\0\0\0VKWDUMP\0";
/// Above what a full journal comes to.
const DOCUMENT_LIMIT: u64 = 2 << 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dump {
    pub writer: String,
    /// In UTC.
    pub time: String,
    pub trigger: Trigger,
    pub program: Program,
    pub device: Device,
    /// The journal, by serial. [`Copied::records`] reads a log.
    pub logs: Vec<Copied>,
    /// The call stacks that the logs name, innermost frame first.
    pub stacks: BTreeMap<u32, Vec<Frame>>,
    /// By slot. `None` if there were none, or they could not be read.
    pub marks: Option<BTreeMap<u32, Reached>>,
    pub bindings: Vec<Binding>,
    pub faults: Vec<Fault>,
    #[serde(with = "hex")]
    pub vendor_binary: Vec<u8>,
    pub abort_messages: Vec<Bytes>,
    pub executables: Vec<Executable>,
    pub findings: Vec<Finding>,
    pub blobs: Vec<Blob>,
    /// What could not be collected at the time of the crash, as sentences.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Trigger {
    /// This call was the first to return `VK_ERROR_DEVICE_LOST`.
    DeviceLost { call: String },
    /// A queue, given by its id, had work and made no progress.
    Hang { queue: u64, seconds: u32 },
    /// The process was killed by a signal with work in flight.
    ProcessDied { signal: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub process: u32,
    pub system: String,
    pub tier: CrashTier,
    pub captured: bool,
    pub audited: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub vendor_id: u32,
    pub device_id: u32,
    pub api_version: String,
    pub driver_version: u32,
    /// The driver's name and its own words for its version.
    pub driver: String,
    /// From the instance's `VkApplicationInfo`.
    pub application: String,
    pub engine: String,
    /// Those that the application enabled.
    pub extensions: Vec<String>,
    pub means: Means,
}

/// How the layer could watch a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Means {
    pub marks: Option<MarkMethod>,
    pub fault_reports: bool,
    pub binding_reports: bool,
    pub shader_abort: bool,
    pub driver_code: bool,
    /// The layer had fences of its own, so it knew which submits had finished.
    pub watchdog: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkMethod {
    /// VK_AMD_buffer_marker
    BufferMarkers,
    /// VK_NV_device_diagnostic_checkpoints
    Checkpoints,
    /// `vkCmdFillBuffer` between barriers, outside passes.
    Fills,
}

/// How far the GPU came in a command buffer, as numbers of marks; 0 is before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reached {
    pub started: u32,
    /// Everything before this mark has finished.
    pub finished: u32,
}

/// The driver's report that an object gained or lost a range of addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    /// Its place among the logs.
    pub serial: u64,
    pub frame: u32,
    /// A `VkObjectType`.
    pub object_type: u32,
    pub handle: u64,
    pub address: u64,
    pub size: u64,
    pub is_bound: bool,
    /// The driver's own memory for the object.
    pub is_internal: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub description: String,
    /// `VkDeviceFaultFlagsKHR`; 0 from VK_EXT_device_fault.
    pub flags: u32,
    pub addresses: Vec<FaultAddress>,
    pub vendor: Vec<VendorFault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultAddress {
    /// A `VkDeviceFaultAddressTypeKHR`.
    pub kind: u32,
    pub address: u64,
    /// A power of two: the fault lies in the aligned block of this size.
    pub precision: u64,
}

impl FaultAddress {
    /// Whether it is memory that was accessed, and not where a shader stood.
    pub fn is_access(&self) -> bool {
        matches!(
            self.kind,
            vk::DEVICE_FAULT_ADDRESS_TYPE_READ_INVALID_KHR
                | vk::DEVICE_FAULT_ADDRESS_TYPE_WRITE_INVALID_KHR
                | vk::DEVICE_FAULT_ADDRESS_TYPE_EXECUTE_INVALID_KHR
        )
    }

    pub fn range(&self) -> RangeInclusive<u64> {
        let low_bits = self.precision.saturating_sub(1);
        self.address & !low_bits..=self.address | low_bits
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VendorFault {
    pub description: String,
    pub code: u64,
    pub data: u64,
}

/// One of the driver's own texts for a pipeline, such as its ISA.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Executable {
    pub pipeline: u64,
    pub name: String,
    pub representation: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bytes(#[serde(with = "hex")] pub Vec<u8>);

/// Data that the application attached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub name: String,
    pub metadata: String,
    #[serde(with = "hex")]
    pub data: Vec<u8>,
}

impl Blob {
    /// For all blobs of a device, with their names and metadata.
    pub const TOTAL_LIMIT: usize = 2 << 20;

    pub fn size(&self) -> usize {
        self.name.len() + self.metadata.len() + self.data.len()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("it is not a vkwitness crash dump")]
    NotADump,
    #[error("it is a dump of version {0}, and this release reads version {VERSION}")]
    Version(u32),
    #[error("the dump is damaged or cut short: {0}")]
    Damaged(serde_json::Error),
}

/// `X.vkdump` for `X.gfxr`.
pub fn path_beside(capture: &Path) -> PathBuf {
    output::beside(capture, "vkdump")
}

/// Reads the header, and returns the version.
fn read_version(file: &mut File) -> Option<u32> {
    let mut header = [0; MAGIC.len() + 4];
    file.read_exact(&mut header).ok()?;
    Some(u32::from_le_bytes(*header.strip_prefix(MAGIC)?.first_chunk()?))
}

/// Measures the document first, since the parser would use up time and memory before the limit.
fn unpack(packed: &[u8]) -> io::Result<impl Read> {
    let mut measured = zstd::Decoder::new(packed)?.take(DOCUMENT_LIMIT + 1);
    // The parser meets any damage again, and says where.
    let _ = io::copy(&mut measured, &mut io::sink());
    if measured.limit() == 0 {
        let cause = format!("the dump unpacks to more than the limit of {DOCUMENT_LIMIT} bytes");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    zstd::Decoder::new(packed)
}

/// Whether a file starts like a dump of any version.
pub fn is_dump(path: &Path) -> bool {
    File::open(path).is_ok_and(|mut file| read_version(&mut file).is_some())
}

impl Dump {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let read = || {
            let mut file = File::open(path).map_err(Problem::Unreadable)?;
            match read_version(&mut file).ok_or(Problem::NotADump)? {
                VERSION => {}
                other => return Err(Problem::Version(other)),
            }
            let mut packed = Vec::new();
            file.read_to_end(&mut packed).map_err(Problem::Unreadable)?;
            let document = unpack(&packed).map_err(Problem::Unreadable)?;
            serde_json::from_reader(BufReader::new(document)).map_err(Problem::Damaged)
        };
        read().map_err(|problem| Error { path: path.into(), problem })
    }

    /// Writes `X.vkdump`, or the first of `X.2.vkdump` and so on that is free, and returns its path.
    /// The file appears whole or not at all, and only the user can read it.
    pub fn write(&self, wanted: &Path) -> io::Result<PathBuf> {
        let wanted = std::path::absolute(wanted)?;
        let mut file = tempfile::NamedTempFile::new_in(wanted.parent().unwrap_or(&wanted))?;
        file.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let mut compressor = zstd::Encoder::new(&mut file, 1)?;
        compressor.include_checksum(true)?;
        let mut document = BufWriter::new(compressor);
        serde_json::to_writer(&mut document, self)?;
        document.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        // A dead GPU may take the whole machine with it.
        file.as_file().sync_all()?;
        for path in (1..).map(|number| output::numbered(&wanted, number)) {
            match file.persist_noclobber(&path) {
                Ok(_) => return Ok(path),
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                    file = taken.file
                }
                Err(failed) => return Err(failed.error),
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_past_the_limit_is_refused_unparsed() {
        const PIECE: usize = 16 << 20;
        let piece = zstd::bulk::compress(&vec![b'x'; PIECE], 1).unwrap();
        let pieces = piece.repeat((DOCUMENT_LIMIT / PIECE as u64) as usize + 1);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, [&MAGIC[..], &VERSION.to_le_bytes(), &pieces].concat()).unwrap();
        let problem = Dump::read(file.path()).err().unwrap().problem.to_string();
        assert_eq!(problem, "the dump unpacks to more than the limit of 2147483648 bytes");
    }
}
