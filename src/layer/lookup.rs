//! Answers the encoder's questions about one call's objects, and gives new ones their ids.

use super::route::Route;
use super::session::Session;
use crate::capture::handles::{Found, Key, Owner};
use crate::codec::Id;
use crate::codec::encode::{Attachments, ImageShape, Objects, TemplateEntry};
use crate::schema::HandleType;
use ash::vk::{Handle, PhysicalDevice};
use rustc_hash::FxHashSet;
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

/// Bits of a handle's note in the table. Above them is the thread that last recorded into it.
pub struct Note;

impl Note {
    /// Its destruction may be held back.
    pub const MAY_HOLD: u32 = 1;
    pub const SECONDARY: u32 = 2;
    pub const THREAD_SHIFT: u32 = 2;
}

/// What later calls need to know of an object's creation.
#[derive(Clone)]
pub enum Fact {
    Template(Arc<[TemplateEntry]>),
    RenderPass(Arc<[Attachments]>),
    Image(ImageFact),
    /// Those of a physical device.
    Extensions(Arc<FxHashSet<String>>),
}

#[derive(Clone, Default)]
pub struct ImageFact {
    pub shape: ImageShape,
    pub is_linear: bool,
    /// What it has of the usages that the layer adds to images.
    pub amendable_usage: ash::vk::ImageUsageFlags,
    /// Where a linear image lies in host-visible memory.
    pub bound: Vec<(Id, Range<u64>)>,
}

/// How the handles that a call returns are to be entered.
#[derive(Clone, Copy)]
pub struct Birth {
    pub is_new: bool,
    pub owner: Owner,
    pub note: u32,
}

pub struct Lookup<'a> {
    pub session: &'a Session,
    route: &'a Route,
    /// The call's first argument.
    first: u64,
    /// Its id, if it is a command buffer that was looked up already.
    command_buffer: Id,
    pub birth: Option<Birth>,
    /// Looking up a handle of this type ends its object.
    pub ending: Option<HandleType>,
    /// The latest object that was returned or ended.
    pub subject: Cell<Option<Found>>,
    /// The `sType` of a struct that had to be left out.
    pub unrecorded: Cell<Option<u32>>,
}

impl<'a> Lookup<'a> {
    #[inline]
    pub fn new(session: &'a Session, route: &'a Route, first: u64) -> Self {
        Self {
            session,
            route,
            first,
            command_buffer: Id::NULL,
            birth: None,
            ending: None,
            subject: Cell::new(None),
            unrecorded: Cell::new(None),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn key(&self, ty: HandleType, raw: u64) -> Key {
        let scope = match ty {
            _ if ty.get().dispatchable => 0,
            HandleType::SURFACE_KHR
            | HandleType::DISPLAY_KHR
            | HandleType::DISPLAY_MODE_KHR
            | HandleType::DEBUG_REPORT_CALLBACK_EXT
            | HandleType::DEBUG_UTILS_MESSENGER_EXT => self.route.instance().scope,
            _ => self.route.scope,
        };
        Key::new(scope, ty, raw)
    }

    /// Notes that `thread` records into the call's command buffer, and says whether another thread,
    /// or none, was the last to.
    #[inline(always)]
    pub fn take_command_buffer(&mut self, thread: u32) -> bool {
        let (handles, key) =
            (&self.session.handles, Key::new(0, HandleType::COMMAND_BUFFER, self.first));
        let Some(found) = handles.find(key) else { return false };
        self.command_buffer = found.id;
        let note = found.note & Note::SECONDARY | thread << Note::THREAD_SHIFT;
        if note != found.note {
            handles.set_note(key, note);
        }
        note != found.note
    }

    /// The id of any handle, null included, with no effect on it.
    #[inline(always)]
    pub fn find(&self, ty: HandleType, raw: u64) -> Id {
        self.session.handles.find(self.key(ty, raw)).map_or(Id::NULL, |found| found.id)
    }

    pub fn fact(&self, id: Id) -> Option<Fact> {
        self.session.facts.get(&id).map(|fact| fact.clone())
    }
}

impl Objects for Lookup<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn id(&self, ty: HandleType, raw: u64) -> Id {
        if ty == HandleType::COMMAND_BUFFER && raw == self.first && !self.command_buffer.is_null() {
            return self.command_buffer;
        }
        if self.ending != Some(ty) {
            return self.find(ty, raw);
        }
        self.subject.set(self.session.handles.destroy(self.key(ty, raw)));
        self.subject.get().map_or(Id::NULL, |found| found.id)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn returned_id(&self, ty: HandleType, raw: u64) -> Id {
        let Some(Birth { is_new, owner, note }) = self.birth else { return self.find(ty, raw) };
        let (handles, key) = (&self.session.handles, self.key(ty, raw));
        let id =
            if is_new { handles.create(key, owner, note) } else { handles.retrieve(key, owner) };
        self.subject.set(Some(Found { id, note }));
        id
    }

    fn template(&self, template: Id) -> Option<Arc<[TemplateEntry]>> {
        let Fact::Template(entries) = self.fact(template)? else { return None };
        Some(entries)
    }

    fn subpass(&self, render_pass: Id, subpass: u32) -> Option<Attachments> {
        let Fact::RenderPass(subpasses) = self.fact(render_pass)? else { return None };
        subpasses.get(subpass as usize).copied()
    }

    fn image(&self, image: Id) -> Option<ImageShape> {
        let Fact::Image(image) = self.fact(image)? else { return None };
        Some(image.shape)
    }

    fn is_secondary(&self) -> bool {
        let found = self.session.handles.find(self.key(HandleType::COMMAND_BUFFER, self.first));
        found.is_some_and(|found| found.note & Note::SECONDARY != 0)
    }

    fn is_readable(&self, address: *const u8, size: usize) -> bool {
        /// No array that is probed is nearly as long in a real program.
        const LONGEST: usize = 1 << 16;
        size <= LONGEST && crate::platform::is_readable(address, size)
    }

    fn offers(&self, extensions: &[&str]) -> bool {
        let physical = self.find(HandleType::PHYSICAL_DEVICE, self.first);
        if extensions.is_empty() || physical.is_null() {
            return true;
        }
        let fact = self.fact(physical).unwrap_or_else(|| {
            // SAFETY: the table knows it as a physical device, and it is the call's first argument.
            let offered = unsafe {
                self.route.device_extensions(PhysicalDevice::from_raw(self.first), std::ptr::null())
            };
            let names = offered.iter().flatten().filter_map(|it| it.extension_name_as_c_str().ok());
            let fact = Fact::Extensions(Arc::new(
                names.map(|name| name.to_string_lossy().into()).collect(),
            ));
            self.session.facts.insert(physical, fact.clone());
            fact
        });
        matches!(fact, Fact::Extensions(offered) if extensions.iter().any(|name| offered.contains(*name)))
    }

    fn unrecorded(&self, s_type: u32) {
        self.unrecorded.set(Some(s_type));
    }
}
