//! Looks up the objects that a command names, keeps them with the recording, and reports the dead.

use super::{TrackId, Writer};
use crate::codec::Id;
use crate::lower::Bytes;
use crate::lower::image::{Image, Subresources};
use crate::range::{self, Span};
use crate::schema::HandleType;
use crate::state::fault::{Dead, Fault, Kind, Unchecked};
use crate::state::object::{Body, Object, Shape, Window};
use crate::state::recording::{NONE, Wild};
use std::sync::Arc;

/// Bytes whose buffer has been looked up, if that is possible yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Located {
    /// `None` when `span` holds device addresses.
    pub track: Option<TrackId>,
    pub span: Span,
}

impl Writer<'_> {
    /// Reports an object of the recording if it is dead, and says whether it is.
    #[inline]
    fn report_if_dead(&mut self, is_program: bool, position: u32) -> bool {
        let recording = &self.tracker.recording;
        let used =
            if is_program { &recording.programs[position] } else { &recording.objects[position] };
        let is_dead = used.object.is_dead();
        if is_dead {
            self.report_dead(is_program, position);
        }
        is_dead
    }

    #[cold]
    fn report_dead(&mut self, is_program: bool, position: u32) {
        let at = self.origin();
        let recording = &mut self.tracker.recording;
        let uses = if is_program { &mut recording.programs } else { &mut recording.objects };
        uses[position].is_reported = true;
        let used =
            if is_program { &recording.programs[position] } else { &recording.objects[position] };
        // A call looks some of its objects up twice.
        if self.env.faults.last().is_none_or(|last| last.subject.id != used.object.id) {
            let fault = Fault::new(at, &used.object, Kind::Dead(Dead::default()));
            self.env.faults.push(Fault { others: recording.route(used), ..fault });
        }
    }

    #[inline]
    fn look_up(&mut self, id: Id) -> Option<Arc<Object>> {
        let object = self.env.peek(id).cloned();
        if object.is_none() {
            self.recording().unchecked.add(Unchecked::UnknownObject, 1);
        }
        object
    }

    /// The position in the recording's `programs` of a living pipeline, shader object or set.
    #[inline]
    pub fn keep_program(&mut self, id: Id) -> Option<u32> {
        let position = match self.tracker.recording.programs.position(id) {
            Some(position) => position,
            None => {
                let (object, now) = (self.look_up(id)?, self.now());
                self.recording().programs.add(object, now, Id::NULL)
            }
        };
        (!self.report_if_dead(true, position)).then_some(position)
    }

    /// The position in the recording's `objects` of a living object that the call names.
    #[inline]
    pub fn keep(&mut self, id: Id) -> Option<u32> {
        match self.tracker.recording.objects.position(id) {
            Some(position) => (!self.report_if_dead(false, position)).then_some(position),
            None => self.look_up(id).and_then(|object| self.keep_new(object, Id::NULL)),
        }
    }

    /// The same for an object that the call reaches through another.
    #[inline]
    pub fn keep_through(&mut self, object: &Arc<Object>, via: Id) -> Option<u32> {
        match self.tracker.recording.objects.position(object.id) {
            Some(position) => (!self.report_if_dead(false, position)).then_some(position),
            None => self.keep_new(object.clone(), via),
        }
    }

    /// Also keeps what the object stands on, and gives a buffer or image, or a view of one, its track.
    fn keep_new(&mut self, object: Arc<Object>, via: Id) -> Option<u32> {
        let (id, now) = (object.id, self.now());
        let (is_view, base) = match &object.body {
            Body::View(view) => (true, Some(&view.resource)),
            Body::Resource(resource) => (false, resource.binding.get().map(|it| &it.memory)),
            _ => (false, None),
        };
        let recording = &mut self.tracker.recording;
        let base = base.map(|it| recording.objects.position(it.id).ok_or_else(|| it.clone()));
        let position = recording.objects.add(object, now, via);
        if self.report_if_dead(false, position) {
            return None;
        }
        let base = base.and_then(|base| match base {
            Ok(known) => (!self.report_if_dead(false, known)).then_some(known),
            Err(new) => self.keep_new(new, id),
        });
        self.recording().objects[position].local = match is_view {
            true => base.map_or(NONE, |base| self.tracker.recording.objects[base].local),
            false => self
                .tracker
                .add_track(position, self.env.settings.keeps_history)
                .map_or(NONE, |track| track.0),
        };
        Some(position)
    }

    /// The resource that a kept object is or shows, and which part.
    #[inline]
    pub fn window(&self, position: u32) -> Option<(TrackId, Window)> {
        let used = &self.tracker.recording.objects[position];
        let track = self.tracker.tracks.get(used.local as usize)?;
        let window = match (&used.object.body, track.shape) {
            (Body::View(view), _) => view.window.clone(),
            (_, Shape::Buffer { size }) => Window::Bytes(0..size),
            (_, Shape::Image(_)) => Window::Image(Subresources::ALL),
        };
        Some((TrackId(used.local), window))
    }

    #[inline]
    pub fn track(&mut self, id: Id) -> Option<TrackId> {
        let position = self.keep(id)?;
        Some(self.tracker.recording.objects[position].local).filter(|it| *it != NONE).map(TrackId)
    }

    #[inline]
    pub fn shape(&self, TrackId(position): TrackId) -> Shape {
        self.tracker.tracks[position as usize].shape
    }

    /// A buffer's; 0 for an image.
    #[inline]
    pub fn size(&self, id: TrackId) -> u64 {
        if let Shape::Buffer { size } = self.shape(id) { size } else { 0 }
    }

    #[inline]
    pub fn image_of(&self, id: TrackId) -> Option<Image> {
        if let Shape::Image(image) = self.shape(id) { Some(image) } else { None }
    }

    #[inline]
    pub fn object(&self, TrackId(position): TrackId) -> &Arc<Object> {
        &self.tracker.recording.objects[self.tracker.tracks[position as usize].used].object
    }

    #[inline]
    pub fn locate(&mut self, bytes: Bytes) -> Option<Located> {
        let Some(id) = bytes.of else { return Some(Located { track: None, span: bytes.span }) };
        let position = self.keep(id)?;
        let Some((track, Window::Bytes(window))) = self.window(position) else {
            // A structure that was created from an address.
            if self.tracker.recording.objects[position].object.ty
                == HandleType::ACCELERATION_STRUCTURE_KHR
            {
                self.recording().wild |= Wild::ADDRESSED;
            }
            return None;
        };
        Some(Located { track: Some(track), span: range::within(&window, &bytes.span) })
    }
}
