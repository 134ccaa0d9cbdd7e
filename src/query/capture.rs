//! An opened capture, and reading parts of it.

use super::analysis::Analysis;
use super::index::keys::{self, Chunk};
use super::index::outline::{self, Period, Summary};
use super::index::{Cache, Table};
use super::recordings::{self, Recording, Recordings};
use super::stream::{self, Item, Mark, OnProgress, Stream};
use super::{Error, Flaw, Info, Ranges, Result, Slice};
use crate::format::{self, Cause};
use std::cell::{OnceCell, RefCell};
use std::ops::{ControlFlow, RangeInclusive};
use std::path::{Path, PathBuf};

/// How a capture is opened.
#[derive(Clone)]
pub struct Options {
    /// Where indexes are kept; by default, `vkwitness/index` in the user's cache. Without one, an
    /// index lasts as long as its [`Capture`].
    pub cache: Option<PathBuf>,
    pub on_progress: Option<OnProgress>,
}

impl Default for Options {
    fn default() -> Self {
        let cache = dirs::cache_dir().map(|folder| folder.join("vkwitness").join("index"));
        Self { cache, on_progress: None }
    }
}

/// A `.gfxr` file with its index. Every question is a method of this.
pub struct Capture {
    path: PathBuf,
    size: u64,
    on_progress: Option<OnProgress>,
    marks: OnceCell<Vec<Mark>>,
    /// Damage inside a call's parameters shows only when they are decoded.
    late_flaw: RefCell<Option<Flaw>>,
    pub(super) cache: Cache,
    pub(super) outline: Table<Summary>,
    pub(super) analysis: Analysis,
}

impl Capture {
    /// Reads the whole file, unless its index is in the user's cache.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, Options::default())
    }

    pub fn open_with(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let path = path.as_ref();
        let metadata = path.metadata().map_err(|error| Error::input(path, error))?;
        if !metadata.is_file() {
            return Err(Error::input(path, "not a capture: it is no regular file"));
        }
        let (size, on_progress) = (metadata.len(), options.on_progress);
        let cache = Cache::new(options.cache, path).map_err(|error| Error::input(path, error))?;
        let outline = match cache.load("outline") {
            Some(outline) => outline,
            None => {
                let stream = open_stream(path, &on_progress, "indexing", size)?;
                cache.build("outline", |writer| outline::scan(stream, writer))?
            }
        };
        let (marks, late_flaw, analysis) = Default::default();
        Ok(Self {
            path: path.into(),
            size,
            on_progress,
            marks,
            late_flaw,
            cache,
            outline,
            analysis,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn info(&self) -> &Info {
        &self.outline.summary.info
    }

    /// Why answers may not cover the whole run. Ask last: some damage shows only to a closer read.
    pub fn flaws(&self) -> Vec<Flaw> {
        let damage = self.late_flaw.borrow().clone().or(self.outline.summary.flaw.clone());
        Flaw::unfinished(&self.path).into_iter().chain(damage).collect()
    }

    /// Call counts from one submit or end of a frame to the next, in order.
    pub fn periods(&self) -> impl Iterator<Item = Period> {
        self.outline.list(keys::periods())
    }

    /// Fails if a range lies wholly outside the capture.
    pub fn check(&self, slice: &Slice) -> Result<()> {
        let info = self.info();
        let outside = |ranges: &Ranges, present: RangeInclusive<u64>| {
            let misses = |range: &&RangeInclusive<u64>| {
                present.is_empty() || range.start() > present.end() || range.end() < present.start()
            };
            ranges.iter().find(misses).cloned().map(Ranges::from)
        };
        let submits = match info.submits {
            0 => "no submits".into(),
            _ => format!(
                "submits {}",
                Ranges::from(info.first_submit..=info.submit_numbers().end() - 1)
            ),
        };
        let frames = info.first_frame..=info.last_frame;
        let explanation = match slice {
            Slice::All => None,
            Slice::Frames(ranges) if ranges.contains(0) => {
                Some(format!("frames count from 1; the capture has frames {}", Ranges::from(frames)))
            }
            Slice::Frames(ranges) => outside(ranges, frames.clone()).map(|range| match info.frames {
                0 => format!("no frame {range}: the program never presents, so all is frame {}; choose among its {submits}", info.first_frame),
                _ => format!("no frame {range}: the capture has frames {}", Ranges::from(frames)),
            }),
            Slice::Submits(ranges) => outside(ranges, info.submit_numbers())
                .map(|range| format!("no submit {range}: the capture has {submits}")),
        };
        explanation.map_or(Ok(()), |explanation| Err(self.lacks(explanation)))
    }

    pub(super) fn lacks(&self, explanation: String) -> Error {
        Error::NotInCapture { path: self.path.clone(), explanation }
    }

    pub(super) fn note_flaw(&self, flaw: Option<Flaw>) {
        if flaw.is_some() {
            self.late_flaw.replace(flaw);
        }
    }

    pub(super) fn stream(&self, task: &'static str) -> Result<Stream> {
        open_stream(&self.path, &self.on_progress, task, self.size)
    }

    pub(super) fn marks(&self) -> &[Mark] {
        self.marks.get_or_init(|| self.outline.list(keys::marks()).collect())
    }

    pub(super) fn chunk_of(&self, index: u64) -> Chunk {
        self.marks().partition_point(|mark| mark.cursor.index <= index).saturating_sub(1) as Chunk
    }

    /// The chunks that may hold blocks of a slice, in order.
    pub(super) fn chunks_of(&self, slice: &Slice) -> impl Iterator<Item = Chunk> {
        let marks = self.marks();
        (0..marks.len()).filter_map(move |chunk| {
            let place = |mark: &Mark| (mark.cursor.frame, mark.counts.submits);
            let end = marks.get(chunk + 1).map_or((u64::MAX, u64::MAX), place);
            slice.overlaps(place(&marks[chunk]), end).then_some(chunk as Chunk)
        })
    }

    /// Hands `visit` each block of these chunks, with the state of its command buffer or queue.
    pub(super) fn read<Stop>(
        &self,
        task: &'static str,
        chunks: impl IntoIterator<Item = Chunk>,
        mut visit: impl FnMut(
            &Item,
            Option<&Recording>,
        ) -> std::result::Result<ControlFlow<Stop>, Cause>,
    ) -> Result<Option<Stop>> {
        let (mut stream, marks) = (self.stream(task)?, self.marks());
        let read_all = || -> std::result::Result<_, format::Error> {
            for chunk in chunks {
                let mut recordings: Recordings =
                    self.outline.list(keys::recordings(chunk)).collect();
                let next = marks.get(chunk as usize + 1);
                let end = next.map_or(self.outline.summary.end, |mark| mark.cursor.offset);
                stream.jump(marks[chunk as usize])?;
                while stream.offset() < end {
                    let flow = stream.next(|item| {
                        let target = item.call.as_ref().and_then(recordings::target);
                        let mut recording = target.and_then(|id| recordings.get_mut(&id));
                        if let (Some(call), Some(recording)) = (&item.call, &mut recording) {
                            stream::is_decoded(call, recording.step(call))?;
                        }
                        visit(item, recording.as_deref())
                    })?;
                    match flow {
                        Some(ControlFlow::Continue(())) => {}
                        Some(ControlFlow::Break(stop)) => return Ok(Some(stop)),
                        None => return Ok(None),
                    }
                }
            }
            Ok(None)
        };
        read_all().or_else(|error| {
            self.note_flaw(Some(Flaw::from_error(error)?));
            Ok(None)
        })
    }
}

fn open_stream(
    path: &Path,
    on_progress: &Option<OnProgress>,
    task: &'static str,
    size: u64,
) -> Result<Stream> {
    let mut stream = Stream::open(path)?;
    if let Some(listener) = on_progress {
        stream.report_progress(listener.clone(), task, size);
    }
    Ok(stream)
}
