//! Reads a capture block by block in constant memory, numbering blocks and frames.

use super::block::{take_u32, take_u64};
use super::{
    BLOCK_HEADER_SIZE, Block, CODEC_OPTION, Cause, Codec, Error, MAGIC, MAX_BLOCK_SIZE, MetaKind,
};
use crate::schema::{self, Command};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

const READ_AHEAD: usize = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub version: (u32, u32),
    pub codec: Codec,
}

/// A place between two blocks, from which reading can resume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Cursor {
    pub offset: u64,
    /// Of the next block.
    pub index: u64,
    /// Of the next block, counted from 1.
    pub frame: u64,
    /// Frames end at markers, not at presents.
    pub has_markers: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The block's position among all blocks, as `gfxrecon-convert` prints it.
    pub index: u64,
    pub offset: u64,
    /// A frame's closing call and marker belong to it.
    pub frame: u64,
    /// True for one block of each frame that has ended.
    pub ends_frame: bool,
    pub block: Block<'a>,
    /// For a call whose id is Vulkan's.
    pub command: Option<&'static Command>,
}

pub struct CaptureReader {
    path: PathBuf,
    file: File,
    header: Header,
    cursor: Cursor,
    buffer: Vec<u8>,
    /// `buffer[start..]` is the file from `cursor.offset` on.
    start: usize,
    skips_bulk_data: bool,
}

impl CaptureReader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let fail = |cause| Error { path: path.into(), offset: None, cause };
        let mut reader = Self {
            path: path.into(),
            file: File::open(path).map_err(|error| fail(error.into()))?,
            header: Header { version: (0, 0), codec: Codec::None },
            cursor: Cursor { offset: 0, index: 0, frame: 1, has_markers: false },
            buffer: Vec::new(),
            start: 0,
            skips_bulk_data: false,
        };
        reader.read_header().map_err(fail)?;
        Ok(reader)
    }

    /// Cuts large uploads and resource contents short instead of reading them. Their fields remain.
    pub fn without_bulk_data(self) -> Self {
        Self { skips_bulk_data: true, ..self }
    }

    pub fn header(&self) -> Header {
        self.header
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub fn seek(&mut self, cursor: Cursor) -> Result<(), Error> {
        let sought = self.file.seek(SeekFrom::Start(cursor.offset));
        sought.map_err(|error| self.error_at(cursor.offset, error.into()))?;
        self.buffer.clear();
        (self.start, self.cursor) = (0, cursor);
        Ok(())
    }

    /// An error in the block that starts at `offset`.
    pub fn error_at(&self, offset: u64, cause: Cause) -> Error {
        Error { path: self.path.clone(), offset: Some(offset), cause }
    }

    /// The next block, or `None` at the end of the file.
    pub fn next_block(&mut self) -> Result<Option<Entry<'_>>, Error> {
        let Cursor { offset, index, .. } = self.cursor;
        let buffered = self.buffer_block().map_err(|cause| self.error_at(offset, cause))?;
        let Some((block_type, size)) = buffered else { return Ok(None) };
        let end = self.buffer.len().min(self.start + size);
        let body = &self.buffer[self.start + BLOCK_HEADER_SIZE..end];
        let block = Block::parse(block_type, body, self.header.codec)
            .map_err(|cause| self.error_at(offset, cause))?;
        self.start = end;
        let cursor = &mut self.cursor;
        (cursor.offset, cursor.index) = (offset + size as u64, index + 1);
        let frame = cursor.frame;
        let mut entry = Entry { index, offset, frame, ends_frame: false, block, command: None };
        match block {
            Block::Call { wire_id, .. } => {
                entry.command = schema::command_by_wire_id(wire_id);
                if !cursor.has_markers && entry.command.is_some_and(Command::ends_frame) {
                    (entry.ends_frame, cursor.frame) = (true, frame.saturating_add(1));
                }
            }
            Block::Frame(marker) if marker.is_end => {
                // The first marker may follow a present that was counted.
                (entry.frame, entry.ends_frame) = (marker.frame, marker.frame >= frame);
                (cursor.frame, cursor.has_markers) = (marker.frame.saturating_add(1), true);
            }
            Block::State(marker) => (entry.frame, cursor.frame) = (marker.frame, marker.frame),
            _ => {}
        }
        Ok(Some(entry))
    }

    /// Makes sure that the next block is in the buffer, and returns its type and whole size.
    #[inline]
    fn buffer_block(&mut self) -> Result<Option<(u32, usize)>, Cause> {
        let mut header = self.peek(BLOCK_HEADER_SIZE)?;
        match header.len() {
            0 => return Ok(None),
            BLOCK_HEADER_SIZE => {}
            _ => return Err(Cause::Truncated),
        }
        let (body_size, block_type) = (take_u64(&mut header)?, take_u32(&mut header)?);
        if body_size > MAX_BLOCK_SIZE {
            return Err(Cause::TooLarge(body_size));
        }
        let size = BLOCK_HEADER_SIZE + body_size as usize;
        let is_whole = if size > 2 * READ_AHEAD && self.is_unwanted_bulk(block_type)? {
            let end = self.file.seek(SeekFrom::Start(self.cursor.offset + size as u64))?;
            self.buffer.truncate(self.start + size);
            end <= self.file.metadata()?.len()
        } else {
            self.peek(size)?.len() == size
        };
        if is_whole { Ok(Some((block_type, size))) } else { Err(Cause::Truncated) }
    }

    #[cold]
    fn is_unwanted_bulk(&mut self, block_type: u32) -> Result<bool, Cause> {
        const BULK: [MetaKind; 3] =
            [MetaKind::FILL_MEMORY, MetaKind::INIT_BUFFER, MetaKind::INIT_IMAGE];
        let (skips, codec) = (self.skips_bulk_data, self.header.codec);
        let head = Block::parse(block_type, &self.peek(READ_AHEAD)?[BLOCK_HEADER_SIZE..], codec);
        Ok(skips && matches!(head, Ok(Block::Meta(meta)) if BULK.contains(&meta.kind)))
    }

    /// The next `size` bytes, or fewer at the end of the file.
    #[inline]
    fn peek(&mut self, size: usize) -> io::Result<&[u8]> {
        if self.buffer.len() - self.start < size {
            self.buffer.drain(..self.start);
            self.start = 0;
            let wanted = size.max(READ_AHEAD) - self.buffer.len();
            self.buffer.reserve(READ_AHEAD);
            (&self.file).take(wanted as u64).read_to_end(&mut self.buffer)?;
        }
        let rest = &self.buffer[self.start..];
        Ok(&rest[..size.min(rest.len())])
    }

    fn header_word(&mut self) -> Result<u32, Cause> {
        let word = take_u32(&mut self.peek(4)?).map_err(|_| Cause::NotACapture)?;
        self.start += 4;
        self.cursor.offset += 4;
        Ok(word)
    }

    fn read_header(&mut self) -> Result<(), Cause> {
        if self.header_word()?.to_le_bytes() != MAGIC {
            return Err(Cause::NotACapture);
        }
        let version = (self.header_word()?, self.header_word()?);
        if version > (0, 1) {
            return Err(Cause::NewerVersion(version.0, version.1));
        }
        self.header.version = version;
        self.cursor.has_markers = version == (0, 1);
        for _ in 0..self.header_word()? {
            if let (CODEC_OPTION, number) = (self.header_word()?, self.header_word()?) {
                self.header.codec = Codec::from_number(number)?;
            }
        }
        Ok(())
    }
}
