//! A file of lists, each found by its key, written in bounded memory and read without loading.
//!
//! The writer gathers values by key and, whenever it holds enough, appends them as a *run*: the
//! values, then a sorted directory. Runs are never merged. A reader searches each run's directory,
//! and so meets a key's values in the order in which they were added. A JSON trailer locates the
//! runs and holds the summary; its length ends the file.

use memmap2::Mmap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::marker::PhantomData;
use std::ops::Range;

/// Bounds the writer's memory, and how much a reader decodes to reach any one value.
const RUN_SIZE: usize = if cfg!(test) { 1 << 10 } else { 16 << 20 };

/// A kind and a big-endian number, so that bytes sort as keys do.
type KeyBytes = [u8; 9];
/// A key, then the start, size and count of its values as `u32`s.
const ENTRY_SIZE: usize = size_of::<KeyBytes>() + 12;

/// Names a list of `T`.
pub struct Key<T> {
    kind: u8,
    number: u64,
    value: PhantomData<T>,
}

impl<T> Key<T> {
    pub fn new(kind: u8, number: u64) -> Self {
        Self { kind, number, value: PhantomData }
    }

    fn bytes(&self) -> KeyBytes {
        let mut bytes = [self.kind; 9];
        bytes[1..].copy_from_slice(&self.number.to_be_bytes());
        bytes
    }
}

#[derive(Serialize, Deserialize)]
struct Run {
    values: Range<usize>,
    directory: Range<usize>,
}

#[derive(Serialize, Deserialize)]
struct Trailer<S> {
    stamp: String,
    runs: Vec<Run>,
    summary: S,
}

/// A value that the writer holds: the number of its key, and its bytes.
type Held = (u64, Range<u32>);

pub struct Writer<'a> {
    out: BufWriter<&'a File>,
    bytes: Vec<u8>,
    /// By the kind of their key, since those of one kind mostly arrive in order.
    values: Vec<Vec<Held>>,
    count: usize,
    runs: Vec<Run>,
    /// The first failure, kept for `finish` so that `push` has no error to return.
    outcome: io::Result<()>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File) -> Self {
        let (out, values) = (BufWriter::with_capacity(1 << 16, file), vec![Vec::new(); 256]);
        Self { out, bytes: Vec::new(), values, count: 0, runs: Vec::new(), outcome: Ok(()) }
    }

    pub fn push<T: Serialize>(&mut self, key: Key<T>, value: &T) {
        let start = self.bytes.len() as u32;
        postcard::to_io(value, &mut self.bytes).expect("index values have fixed shapes");
        self.values[usize::from(key.kind)].push((key.number, start..self.bytes.len() as u32));
        self.count += 1;
        if self.bytes.len() + self.count * size_of::<Held>() >= RUN_SIZE {
            let written = self.write_run();
            self.outcome = std::mem::replace(&mut self.outcome, Ok(())).and(written);
        }
    }

    /// `stamp` says what the table was made from, for [`Table::open`] to compare.
    pub fn finish(mut self, stamp: &str, summary: impl Serialize) -> io::Result<()> {
        self.write_run()?;
        self.outcome?;
        let trailer =
            serde_json::to_vec(&Trailer { stamp: stamp.into(), runs: self.runs, summary })?;
        self.out.write_all(&trailer)?;
        self.out.write_all(&(trailer.len() as u64).to_le_bytes())?;
        self.out.flush()
    }

    fn write_run(&mut self) -> io::Result<()> {
        let (mut directory, mut size) = (Vec::new(), 0);
        for (values, kind) in self.values.iter_mut().zip(0..=u8::MAX) {
            values.sort_by_key(|value| value.0);
            for list in values.chunk_by(|a, b| a.0 == b.0) {
                let start = size;
                for (_, bytes) in list {
                    self.out.write_all(&self.bytes[bytes.start as usize..bytes.end as usize])?;
                    size += bytes.len();
                }
                let words = [start, size - start, list.len()].map(|it| (it as u32).to_le_bytes());
                directory.extend(Key::<()>::new(kind, list[0].0).bytes());
                directory.extend(words.as_flattened());
            }
            *values = Vec::new();
        }
        self.bytes.clear();
        self.count = 0;
        let start = self.runs.last().map_or(0, |run| run.directory.end);
        let end = start + size;
        self.runs.push(Run { values: start..end, directory: end..end + directory.len() });
        self.out.write_all(&directory)
    }
}

pub struct Table<S> {
    map: Mmap,
    runs: Vec<Run>,
    pub summary: S,
}

/// The part of a list that lies in one run.
struct Segment<'a, T> {
    bytes: &'a [u8],
    count: u64,
    value: PhantomData<T>,
}

impl<T: DeserializeOwned> Iterator for Segment<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.count = self.count.checked_sub(1)?;
        let (value, rest) = postcard::take_from_bytes(self.bytes).ok()?;
        self.bytes = rest;
        Some(value)
    }
}

impl<S: DeserializeOwned> Table<S> {
    /// `None` unless the file is a whole table with this stamp.
    pub fn open(file: &File, stamp: &str) -> Option<Self> {
        // SAFETY: a table is written under another name and then only ever replaced or removed.
        let map = unsafe { Mmap::map(file) }.ok()?;
        let (rest, size) = map.split_last_chunk()?;
        let start = rest.len().checked_sub(u64::from_le_bytes(*size).try_into().ok()?)?;
        let trailer: Trailer<S> = serde_json::from_slice(&rest[start..]).ok()?;
        let is_whole = trailer.runs.last()?.directory.end == start;
        let Trailer { runs, summary, .. } = trailer;
        (is_whole && trailer.stamp == stamp).then_some(Self { map, runs, summary })
    }

    pub fn list<T: DeserializeOwned>(&self, key: Key<T>) -> impl Iterator<Item = T> {
        self.segments(key).flatten()
    }

    pub fn count<T>(&self, key: Key<T>) -> u64 {
        self.segments(key).map(|segment| segment.count).sum()
    }

    /// The list from its first value that is not `is_before`, with each value's position in it.
    /// `is_before` must hold for a prefix of the list, most of which is then never decoded.
    pub fn list_from<T: DeserializeOwned>(
        &self,
        key: Key<T>,
        is_before: impl Fn(u64, &T) -> bool,
    ) -> impl Iterator<Item = (u64, T)> {
        let mut segments = self.segments(key).peekable();
        let (mut first, mut position) = (segments.next(), 0);
        while let (Some(current), Some(next)) = (&first, segments.peek())
            && let Some(value) = (Segment { ..*next }).next()
            && is_before(position + current.count, &value)
        {
            position += current.count;
            first = segments.next();
        }
        let values = first.into_iter().chain(segments).flatten();
        (position..).zip(values).skip_while(move |(position, value)| is_before(*position, value))
    }

    fn segments<T>(&self, key: Key<T>) -> impl Iterator<Item = Segment<'_, T>> {
        let key = key.bytes();
        self.runs.iter().filter_map(move |run| {
            let (entries, _) = self.map.get(run.directory.clone())?.as_chunks::<ENTRY_SIZE>();
            let found = entries.binary_search_by(|entry| entry[..key.len()].cmp(&key)).ok()?;
            let (words, _) = entries[found][key.len()..].as_chunks();
            let [start, size, count] = [0, 1, 2].map(|at| u32::from_le_bytes(words[at]) as usize);
            let bytes = self.map.get(run.values.clone())?.get(start..)?.get(..size)?;
            Some(Segment { bytes, count: count as u64, value: PhantomData })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_keep_their_order_across_runs() {
        let key = |number| Key::<u64>::new(1, number);
        let file = tempfile::tempfile().unwrap();
        let (mut writer, mut model) = (Writer::new(&file), vec![Vec::new(); 9]);
        let mut rng = fastrand::Rng::with_seed(1);
        for value in 0..20_000 {
            let number = rng.u64(0..8);
            writer.push(key(number), &value);
            model[number as usize].push(value);
        }
        writer.finish("stamp", 7).unwrap();
        assert!(Table::<u8>::open(&file, "other").is_none());
        let table = Table::<u8>::open(&file, "stamp").unwrap();
        assert!(table.summary == 7 && table.runs.len() > 10);
        for (number, expected) in (0..).zip(model) {
            assert_eq!(table.count(key(number)), expected.len() as u64);
            assert_eq!(table.list(key(number)).collect::<Vec<_>>(), expected);
            let late = (0..).zip(expected).filter(|(_, value)| *value >= 12_345);
            assert!(table.list_from(key(number), |_, value| *value < 12_345).eq(late));
        }
    }
}
