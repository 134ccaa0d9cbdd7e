//! The four ways that a block's data may be stored.

use super::{Cause, MAX_BLOCK_SIZE};
use memmap2::MmapMut;
use std::io::Read;

/// In the order of their numbers in a file's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Lz4,
    Zlib,
    Zstd,
}

impl Codec {
    pub fn from_number(number: u32) -> Result<Self, Cause> {
        let all = [Self::None, Self::Lz4, Self::Zlib, Self::Zstd];
        all.get(number as usize).copied().ok_or(Cause::UnknownCodec(number))
    }
}

/// A block's data as it is stored. Nothing is decompressed until someone asks.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    pub stored: &'a [u8],
    /// Bytes when decompressed.
    pub size: u64,
    pub codec: Codec,
}

/// Decompresses payloads into one reused buffer.
#[derive(Default)]
pub struct Inflater {
    buffer: Option<MmapMut>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Inflater {
    #[inline]
    pub fn bytes<'a>(&'a mut self, payload: Payload<'a>) -> Result<&'a [u8], Cause> {
        match payload.codec {
            Codec::None => Ok(payload.stored),
            _ => self.decompress(payload),
        }
    }

    fn decompress(&mut self, Payload { stored, size, codec }: Payload) -> Result<&[u8], Cause> {
        if size > MAX_BLOCK_SIZE {
            return Err(Cause::TooLarge(size));
        }
        let size = size as usize;
        let buffer = match self.buffer.take().filter(|buffer| buffer.len() >= size) {
            Some(buffer) => buffer,
            // Fresh pages cost nothing until written, so a false size is cheap, or at worst an error.
            None => MmapMut::map_anon(size.next_power_of_two())?,
        };
        let plain = &mut self.buffer.insert(buffer)[..size];
        let written = match codec {
            Codec::Lz4 => lz4_flex::block::decompress_into(stored, plain).ok(),
            Codec::Zlib => {
                flate2::read::ZlibDecoder::new(stored).read_exact(plain).ok().map(|()| size)
            }
            _ => self.zstd.get_or_insert_default().decompress_to_buffer(stored, plain).ok(),
        };
        if written == Some(size) { Ok(plain) } else { Err(Cause::Decompression) }
    }
}

/// Compresses payloads into one reused buffer.
pub struct Deflater {
    codec: Codec,
    buffer: Vec<u8>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Deflater {
    /// Negative levels skip entropy coding, and hurry over data that does not compress.
    const ZSTD_LEVEL: i32 = -4;

    pub fn new(codec: Codec) -> Self {
        let zstd = zstd::bulk::Compressor::new(Self::ZSTD_LEVEL).ok();
        Self { codec, buffer: Vec::new(), zstd }
    }

    /// `None` when the data is to be stored as it is.
    pub fn compress(&mut self, plain: &[u8]) -> Option<&[u8]> {
        self.buffer.clear();
        match self.codec {
            Codec::None => return None,
            Codec::Lz4 => self.buffer = lz4_flex::block::compress(plain),
            Codec::Zlib => {
                let mut encoder =
                    flate2::bufread::ZlibEncoder::new(plain, flate2::Compression::fast());
                encoder.read_to_end(&mut self.buffer).ok()?;
            }
            Codec::Zstd => {
                self.buffer.reserve(zstd::zstd_safe::compress_bound(plain.len()));
                self.zstd.as_mut()?.compress_to_buffer(plain, &mut self.buffer).ok()?;
            }
        }
        Some(&self.buffer)
    }
}
