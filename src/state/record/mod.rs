//! Follows one command buffer as it is recorded.
//!
//! [`Writer`] turns accesses into checks and steps. `Bindings` turns draws and dispatches into
//! accesses, and `Pass` does so for attachments. All three keep their allocations from one recording
//! to the next.

mod barriers;
mod bindings;
mod pass;
mod shader;
mod vertices;
mod writer;

pub use pass::Draws;
pub use writer::{Tracker, Writer};

use super::Env;
use super::fault::Unchecked;
use super::hazard::Traits;
use super::lock::Lock;
use super::object::{Body, Device};
use super::order::Occurrence;
use super::recording::{Action, NONE, Recording, Secondary, Wild};
use crate::codec::view::{self, List, Text};
use crate::codec::{self, Id};
use crate::lower::barrier::Barrier;
use crate::lower::descriptor::{BindPoint, Place, Source};
use crate::lower::draw::{DynamicState, Work};
use crate::lower::image::Image;
use crate::lower::pass::Outputs;
use crate::lower::scope::{self, Stages, Usage};
use crate::lower::{self, Bytes, Certainty, Lowering, Sink, Texels, Transfers};
use crate::schema;
use bindings::Bindings;
use parking_lot::Mutex;
use pass::Pass;
use std::sync::Arc;
use vertices::Vertices;

/// Bounds on secondaries, whose nesting could otherwise multiply a submit's cost without end.
const MAX_DESCENDANTS: u32 = 1 << 16;
const MAX_DEPTH: u32 = 8;

#[derive(Default)]
struct Recorder {
    /// Set while it records.
    stamp: Option<Stamp>,
    tracker: Tracker,
    bindings: Bindings,
    vertices: Vertices,
    pass: Pass,
}

/// Where a recording stands in the stream's order: at its `vkBeginCommandBuffer`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    /// How many ordered calls came before.
    pub sequence: u64,
    pub submits: u64,
}

#[derive(Default)]
pub struct CommandBuffer {
    family: u32,
    device: Device,
    recorder: Lock<Option<Box<Recorder>>>,
    /// Set while it is executable. A primary reads this while it holds its own recorder.
    finished: Mutex<Option<Arc<Recording>>>,
}

impl CommandBuffer {
    pub fn new(family: u32, device: Device) -> Self {
        Self { family, device, ..Self::default() }
    }

    pub fn finished(&self) -> Option<Arc<Recording>> {
        self.finished.lock().clone()
    }

    pub fn release(&self) {
        let dropped = (self.recorder.lock().take(), self.finished.lock().take());
        drop(dropped);
    }

    pub fn reset(&self) {
        let finished = self.finished.lock().take();
        let Some(recorder) = &mut *self.recorder.lock() else { return };
        if let Some(unshared) = finished.and_then(Arc::into_inner) {
            recorder.tracker.recording = unshared;
        }
        recorder.stamp = None;
        recorder.tracker.reset(self.family);
        recorder.bindings.reset();
        recorder.vertices.reset();
        recorder.pass.reset();
    }

    pub fn begin(&self, stamp: Stamp, continues_pass: bool) {
        self.reset();
        let mut recorder = self.recorder.lock();
        let recorder = recorder.get_or_insert_with(|| {
            Box::new(Recorder { tracker: Tracker::new(self.family), ..Recorder::default() })
        });
        recorder.stamp = Some(stamp);
        if continues_pass {
            recorder.pass.inherit();
        }
    }

    pub fn end(&self) {
        if let Some(recorder) = &mut *self.recorder.lock()
            && recorder.stamp.take().is_some()
        {
            let mut recording = recorder.tracker.finish();
            if self.device.is_blind {
                recording.wild = Wild::all();
            }
            *self.finished.lock() = Some(Arc::new(recording));
        }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.recorder.lock().as_ref()?.stamp
    }

    /// Takes in one command, unless none may be recorded.
    // A finished `Env` would be copied here, and wait for the stores that made it.
    #[inline(always)]
    pub fn record<'e>(
        &self,
        env: impl FnOnce() -> Env<'e>,
        command: &'static schema::Command,
        payload: &[u8],
    ) -> Option<codec::Result<()>> {
        let mut recorder = self.recorder.lock();
        let Recorder { tracker, bindings, vertices, pass, .. } =
            recorder.as_deref_mut().filter(|it| it.stamp.is_some())?;
        let Lowering::By(lower) = lower::lowering(command) else { return None };
        let mut sink = Command {
            writer: Writer::new(tracker, env()),
            bindings,
            vertices,
            pass,
            is_blind: self.device.is_blind,
            is_opaque: false,
        };
        Some(lower(&mut sink, command, payload))
    }
}

/// One command on its way into a recording.
pub struct Command<'a> {
    writer: Writer<'a>,
    bindings: &'a mut Bindings,
    vertices: &'a mut Vertices,
    pass: &'a mut Pass,
    is_blind: bool,
    /// It has been counted as unchecked.
    is_opaque: bool,
}

impl Command<'_> {
    fn count_as_opaque(&mut self) {
        let is_new = !std::mem::replace(&mut self.is_opaque, true);
        self.writer.recording().unchecked.add(Unchecked::OpaqueCommand, is_new.into());
    }

    /// Makes the next draw look at all of its state again.
    #[inline]
    fn begin_interval(&mut self) {
        self.writer.tracker.interval += 1;
        self.bindings.begin_interval();
        self.vertices.unsettle();
    }

    #[inline]
    fn draw(&mut self, work: Work) {
        let pipeline = self.bindings.graphics_pipeline();
        if self.pass.follow_discard(pipeline, &mut self.writer) {
            self.bindings.begin_interval();
        }
        let setting = self.pass.setting();
        if !self.is_blind {
            self.bindings.run(BindPoint::Graphics, setting, &mut self.writer);
        }
        self.vertices.fetch(work, pipeline, setting, &mut self.writer);
        self.pass.draw(pipeline, &mut self.writer);
    }

    fn dispatch(&mut self, point: BindPoint, is_steered: bool) {
        self.begin_interval();
        let mut setting = self.pass.setting();
        setting.traits.set(Traits::STEERED, is_steered);
        if !self.is_blind {
            self.bindings.run(point, setting, &mut self.writer);
        }
    }
}

impl Transfers for Command<'_> {
    #[inline]
    fn image(&mut self, image: Id) -> Option<Image> {
        self.writer.image(image)
    }

    #[inline]
    fn bytes(&mut self, bytes: Bytes, usage: Usage, certainty: Certainty) {
        if let Some(place) = self.writer.locate(bytes) {
            self.writer.access_place(&place, usage, certainty, self.pass.setting());
        }
    }

    #[inline]
    fn texels(&mut self, texels: Texels, usage: Usage) {
        self.writer.texels(texels, usage);
    }

    #[inline]
    fn barrier(&mut self, barrier: Barrier) {
        self.writer.barrier(barrier);
    }

    #[inline]
    fn end_barriers(&mut self, events: impl Iterator<Item = Id>) {
        self.writer.end_barriers(events);
        self.begin_interval();
    }
}

impl Sink for Command<'_> {
    fn keep(&mut self, object: Id) {
        self.writer.keep(object);
    }

    fn mention(&mut self, object: Id) {
        self.writer.env.live(object);
    }

    fn may_write(&mut self, object: Id) {
        let shown = self
            .writer
            .env
            .peek(object)
            .filter(|it| !it.is_dead())
            .and_then(|it| Some(it.shown()?.0.id));
        if let Some(track) = shown.and_then(|resource| self.writer.track(resource)) {
            self.count_as_opaque();
            self.writer.may_write(track, &crate::range::EVERYTHING);
        }
    }

    fn may_write_anywhere(&mut self) {
        self.count_as_opaque();
        self.writer.recording().wild = Wild::all();
    }

    fn set_event(&mut self, event: Id, stages: Stages) {
        self.writer.keep(event);
        let now = self.writer.now();
        self.writer
            .recording()
            .events
            .insert(event, (now, scope::first_scope(stages) != scope::TOP));
    }

    #[inline]
    fn bind_pipeline(&mut self, bind_point: u32, pipeline: Id) {
        let point = BindPoint::new(bind_point);
        if self.bindings.bind_pipeline(point, pipeline, &mut self.writer)
            && point == Some(BindPoint::Graphics)
        {
            self.vertices.unsettle();
            self.pass.unsettle();
        }
    }

    fn bind_shader(&mut self, stage: u32, shader: Id) {
        self.bindings.bind_shader(stage, shader, &mut self.writer);
        self.vertices.unsettle();
        self.pass.unsettle();
    }

    #[inline]
    fn bind_sets(&mut self, place: Place, sets: List<Id>, offsets: List<u32>) {
        self.writer.env.live(place.layout);
        self.bindings.bind_sets(place, sets, offsets, &mut self.writer);
    }

    fn push_descriptors(&mut self, place: Place, source: Source) {
        self.bindings.push(place, source, &mut self.writer.env);
    }

    fn bind_descriptor_buffers(&mut self, place: Place, count: u32) {
        self.writer.env.live(place.layout);
        self.bindings.bind_buffers(place, count);
    }

    #[inline]
    fn bind_indices(&mut self, bytes: Bytes, index_size: u64) {
        self.vertices.bind_indices(bytes, index_size, &mut self.writer);
    }

    #[inline]
    fn bind_vertices(&mut self, binding: u32, bytes: Bytes, stride: Option<u64>) {
        self.vertices.bind(binding, bytes, stride, &mut self.writer);
    }

    #[inline]
    fn set_state(&mut self, state: DynamicState) {
        match state {
            DynamicState::VertexInput(input) => self.vertices.set_input(input),
            test => self.pass.set_test(&test),
        }
    }

    #[inline]
    fn work(&mut self, work: Work) {
        match work {
            Work::Dispatch { has_base } => self.dispatch(BindPoint::Compute, has_base),
            Work::TraceRays => self.dispatch(BindPoint::Rays, false),
            Work::Generated => {
                self.may_write_anywhere();
                self.bindings.run_unknown(&mut self.writer);
                self.pass.draw_unknown(&mut self.writer);
            }
            _ => self.draw(work),
        }
    }

    fn begin_render_pass(&mut self, info: &view::RenderPassBeginInfo) {
        self.begin_interval();
        self.pass.begin_object(info, &mut self.writer);
    }

    fn begin_rendering(&mut self, info: &view::RenderingInfo) {
        self.begin_interval();
        self.pass.begin_dynamic(info, &mut self.writer);
    }

    fn next_subpass(&mut self) {
        self.begin_interval();
        self.pass.next(&mut self.writer);
    }

    fn end_pass(&mut self) {
        self.begin_interval();
        self.pass.end(&mut self.writer);
    }

    fn clear_attachments(&mut self, outputs: Outputs, rect: &view::ClearRect) {
        self.pass.clear(outputs, rect, &mut self.writer);
    }

    fn execute(&mut self, secondary: Id) {
        self.begin_interval();
        let writer = &mut self.writer;
        let Some(position) = writer.keep(secondary) else { return };
        let object = writer.recording().objects[position].object.clone();
        let Body::CommandBuffer(buffer) = &object.body else { return };
        let Some(recording) = buffer.finished() else { return };
        let own = writer.recording();
        if own.descendants + recording.descendants >= MAX_DESCENDANTS
            || recording.depth >= MAX_DEPTH
        {
            return self.may_write_anywhere();
        }
        own.descendants += recording.descendants + 1;
        own.depth = own.depth.max(recording.depth + 1);
        self.pass.absorb(recording.draws, writer);
        writer.checkpoint();
        let (base, labels) = (writer.now(), writer.labels());
        let own = writer.recording();
        for (link, occurrences) in recording.order.links().iter().filter(|it| !it.1.is_empty()) {
            let moved = occurrences
                .iter()
                .map(|it| Occurrence { at: it.at + base, before: it.before + base });
            own.order.occurrences(*link).extend(moved);
        }
        own.events.extend(recording.events.iter().map(|(event, it)| (*event, (it.0 + base, it.1))));
        let (position, length) = (own.secondaries.len() as u32, recording.end);
        own.secondaries.push(Secondary { recording, base, setting: self.pass.setting(), labels });
        writer.step(NONE, 0..0, Action::Secondaries(position));
        writer.skip(length);
    }

    fn begin_label(&mut self, name: Text) {
        self.writer.begin_label(&name.lossy());
    }

    fn end_label(&mut self) {
        self.writer.end_label();
    }
}
