//! Index and vertex buffers, and the bytes of them that a draw fetches.

use super::bindings::pipeline_at;
use super::writer::{Located, Writer};
use crate::lower::draw::{Draw, Work};
use crate::lower::pipeline::{MAX_VERTEX_BINDINGS, VertexBinding, VertexInput};
use crate::lower::scope::Usage;
use crate::lower::{Bytes, Certainty};
use crate::range::{self, Span};
use crate::state::fault::Unchecked;
use crate::state::hazard::Traits;
use crate::state::recording::Setting;

#[derive(Clone, Default, PartialEq)]
struct Stream {
    place: Option<Located>,
    /// Of an index, or as last set dynamically.
    stride: u64,
}

#[derive(Default)]
pub struct Vertices {
    indices: Stream,
    streams: Vec<Stream>,
    dynamic_input: VertexInput,
    /// The bindings of the current pipeline, or the dynamic ones; valid unless `is_stale`.
    input: VertexInput,
    is_stale: bool,
    /// The last draw, if repeating it would fetch nothing new.
    settled: Option<Work>,
}

impl Stream {
    /// Returns whether anything changed.
    #[inline]
    fn bind(&mut self, bytes: Bytes, stride: Option<u64>, writer: &mut Writer) -> bool {
        let place =
            if bytes.of.is_some_and(|id| id.is_null()) { None } else { writer.locate(bytes) };
        let bound = Self { place, stride: stride.unwrap_or(self.stride) };
        std::mem::replace(self, bound) != *self
    }

    #[inline]
    fn read(
        &self,
        bytes: Span,
        usage: Usage,
        certainty: Certainty,
        setting: Setting,
        writer: &mut Writer,
    ) {
        if let Some(Located { track, span }) = &self.place {
            let place = Located { track: *track, span: range::within(span, &bytes) };
            if !track.is_some_and(|track| writer.tracker.repeats_read(track, &place.span, usage)) {
                writer.access_place(&place, usage, certainty, setting);
            }
        }
    }
}

impl Vertices {
    pub fn reset(&mut self) {
        self.indices = Stream::default();
        self.streams.clear();
        self.dynamic_input.0.clear();
        self.unsettle();
    }

    #[inline]
    pub fn unsettle(&mut self) {
        (self.settled, self.is_stale) = (None, true);
    }

    #[inline]
    pub fn bind_indices(&mut self, bytes: Bytes, index_size: u64, writer: &mut Writer) {
        if self.indices.bind(bytes, Some(index_size), writer) {
            self.settled = None;
        }
    }

    #[inline]
    pub fn bind(&mut self, binding: u32, bytes: Bytes, stride: Option<u64>, writer: &mut Writer) {
        if self.stream(binding).is_some_and(|stream| stream.bind(bytes, stride, writer)) {
            self.settled = None;
        }
    }

    #[inline]
    fn stream(&mut self, binding: u32) -> Option<&mut Stream> {
        if (self.streams.len() as u32..MAX_VERTEX_BINDINGS).contains(&binding) {
            self.streams.resize(binding as usize + 1, Stream::default());
        }
        self.streams.get_mut(binding as usize)
    }

    /// A later bind may replace the strides, so they are kept with the streams.
    pub fn set_input(&mut self, mut input: VertexInput) {
        for binding in &mut input.0 {
            if let (Some(stream), Some(stride)) =
                (self.stream(binding.binding), binding.stride.take())
            {
                stream.stride = stride;
            }
        }
        self.dynamic_input = input;
        self.unsettle();
    }

    /// `pipeline` is a position in the recording's programs.
    #[inline]
    pub fn fetch(&mut self, work: Work, pipeline: u32, setting: Setting, writer: &mut Writer) {
        if self.settled != Some(work) {
            self.settle(work, pipeline, setting, writer);
        }
        let is_ranged = match work {
            Work::Draw(draw) => draw.vertex_offset.is_none(),
            Work::IndirectDraw { .. } => false,
            _ => true,
        };
        if !is_ranged && !self.streams.is_empty() {
            writer.recording().unchecked.add(Unchecked::VertexRange, 1);
        }
    }

    fn settle(&mut self, work: Work, pipeline: u32, setting: Setting, writer: &mut Writer) {
        self.settled = Some(work);
        if std::mem::take(&mut self.is_stale) {
            let fixed = pipeline_at(&writer.recording().programs, pipeline)
                .and_then(|it| it.vertex_input.as_ref());
            self.input.0.clear();
            self.input.0.extend(fixed.unwrap_or(&self.dynamic_input).0.iter().cloned());
        }
        match work {
            Work::Draw(draw) => self.fetch_direct(draw, setting, writer),
            Work::IndirectDraw { is_indexed } => self.fetch_indirect(is_indexed, setting, writer),
            _ => {}
        }
    }

    /// The first index and vertex that are bound stand for those that the device picks.
    fn fetch_indirect(&self, is_indexed: bool, setting: Setting, writer: &mut Writer) {
        let setting = Setting { traits: setting.traits | Traits::ROAMING, ..setting };
        let mut read = |stream: &Stream, bytes, usage| {
            stream.read(bytes, usage, Certainty::Likely, setting, writer)
        };
        if is_indexed {
            read(&self.indices, 0..self.indices.stride, Usage::INDEX_READ);
        }
        for binding in &self.input.0 {
            if let Some(stream) = self.streams.get(binding.binding as usize) {
                read(stream, binding.attributes.clone(), Usage::VERTEX_READ);
            }
        }
    }

    fn fetch_direct(&self, draw: Draw, setting: Setting, writer: &mut Writer) {
        let [first, count] = [draw.first, draw.count].map(u64::from);
        if draw.vertex_offset.is_some() {
            let size = self.indices.stride;
            self.indices.read(
                first * size..(first + count) * size,
                Usage::INDEX_READ,
                Certainty::Must,
                setting,
                writer,
            );
        }
        for binding in &self.input.0 {
            let Some(stream) = self.streams.get(binding.binding as usize) else { continue };
            let Some((elements, certainty)) = fetched(&draw, binding) else { continue };
            let stride = binding.stride.unwrap_or(stream.stride);
            let at = |element: u64, offset| element.saturating_mul(stride).saturating_add(offset);
            let bytes = at(elements.start, binding.attributes.start)
                ..at(elements.end - 1, binding.attributes.end);
            stream.read(bytes, Usage::VERTEX_READ, certainty, setting, writer);
        }
    }
}

/// The elements of a binding that a draw fetches. Indices hide that, but a mesh that starts at its own
/// offset nearly always uses its first vertex, which then stands for the rest.
#[inline]
fn fetched(draw: &Draw, binding: &VertexBinding) -> Option<(Span, Certainty)> {
    let (first, count, certainty) = match (binding.divisor, draw.vertex_offset) {
        (Some(0), _) => (draw.first_instance, 1, Certainty::Must),
        (Some(divisor), _) => {
            (draw.first_instance, draw.instances.div_ceil(divisor), Certainty::Must)
        }
        (None, None) => (draw.first, draw.count, Certainty::Must),
        (None, Some(offset)) if offset > 0 || offset == 0 && draw.first == 0 => {
            (offset as u32, 1, Certainty::Likely)
        }
        (None, Some(_)) => return None,
    };
    Some((range::span(first.into(), count.into()), certainty))
}
