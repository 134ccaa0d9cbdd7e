//! Objects as every thread may see them: what was fixed at creation, a name, and whether they live.
//!
//! What changes in stream order is kept by the world, in the object's slot. A destroyed object stays
//! in the table as its own tombstone until the world lets it go.

use super::descriptors::Descriptors;
use super::fault::Part;
use super::lock::Lock;
use super::record::CommandBuffer;
use super::site::{SharedSite, Site};
use crate::codec::Id;
use crate::lower::descriptor::{SetLayout, Template};
use crate::lower::image::{Image, Subresources};
use crate::lower::pass::RenderPass;
use crate::lower::pipeline::Pipeline;
use crate::prefetch;
use crate::range::Span;
use crate::schema::HandleType;
use crate::spirv::Module;
use dashmap::DashMap;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

/// A switch that only ever turns on.
#[derive(Debug, Default)]
pub struct Latch(AtomicBool);

impl Latch {
    pub fn new(is_set: bool) -> Self {
        Self(is_set.into())
    }

    #[inline]
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[repr(C)]
pub struct Object {
    // The fields that a submit reads of every object come first, to share a cache line.
    pub id: Id,
    /// Its place in the world, which another object takes once this one is dead.
    pub slot: u32,
    pub ty: HandleType,
    is_dead: Latch,
    /// The table no longer has it, so no cache may.
    is_forgotten: Latch,
    pub body: Body,
    pub created: Site,
    death: SharedSite,
    pub name: Mutex<Option<Box<str>>>,
}

pub enum Body {
    Plain,
    Device(Device),
    Memory(Memory),
    Resource(Resource),
    View(View),
    Framebuffer {
        views: Vec<Option<Arc<Object>>>,
        layers: u32,
    },
    RenderPass(Arc<RenderPass>),
    Module(Module),
    /// Also a shader object.
    Pipeline(Box<Pipeline>),
    SetLayout(Arc<SetLayout>),
    PipelineLayout(Vec<Option<Arc<SetLayout>>>),
    Template(Template),
    Set {
        descriptors: Lock<Descriptors>,
        dynamic_offsets: u32,
        /// Its descriptors are too many for a tombstone to hold on to.
        is_large: bool,
    },
    CommandPool {
        family: u32,
    },
    CommandBuffer(CommandBuffer),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Device {
    /// It has an extension whose commands the stream lacks.
    pub is_blind: bool,
    pub has_several_families: bool,
    /// `VK_KHR_maintenance9` makes many ownership transfers optional, and slices of 3D images
    /// subresources of their own.
    pub has_maintenance9: bool,
    pub physical: Id,
}

#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub size: u64,
    pub is_host_visible: bool,
    /// Others can write it.
    pub is_external: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Buffer { size: u64 },
    Image(Image),
}

#[derive(Clone)]
pub struct Binding {
    pub memory: Arc<Object>,
    /// From the start of the allocation.
    pub bytes: Span,
}

/// A buffer or an image.
pub struct Resource {
    pub shape: Shape,
    pub usage: u64,
    pub device: Device,
    pub is_exclusive: bool,
    /// Shaders can write it.
    pub is_storage: bool,
    /// The first plane's, for a disjoint image.
    pub binding: OnceLock<Binding>,
    /// A buffer's device address, once the application has asked.
    pub address: OnceLock<u64>,
    /// The host can, or through sparse binding could, see its bytes.
    pub is_exposed: Latch,
    /// It shares memory with another resource.
    pub is_aliased: Latch,
    /// It may be written unseen, so nothing is said of its contents.
    pub is_opaque: Latch,
    /// Nor of its layouts or owners.
    pub is_foreign: Latch,
}

/// A buffer view, an image view or an acceleration structure.
pub struct View {
    pub resource: Arc<Object>,
    pub window: Window,
}

#[derive(Clone, Debug)]
pub enum Window {
    Bytes(Span),
    Image(Subresources),
    /// Of a 3D image, whose slices stand in for the layers.
    Slices(Subresources),
}

impl Object {
    #[inline]
    pub fn new(id: Id, ty: HandleType, slot: u32, created: Site, body: Body) -> Self {
        let [is_dead, is_forgotten] = Default::default();
        Self {
            id,
            slot,
            ty,
            is_dead,
            is_forgotten,
            body,
            created,
            death: SharedSite::default(),
            name: Mutex::new(None),
        }
    }

    #[inline]
    pub fn is_dead(&self) -> bool {
        self.is_dead.0.load(Ordering::Acquire)
    }

    /// The call that ended it.
    pub fn death(&self) -> Option<Site> {
        self.is_dead().then(|| self.death.get())
    }

    /// Ends it, and frees what a tombstone does not need.
    #[inline]
    pub fn kill(&self, site: Site) {
        self.death.set(site);
        self.is_dead.0.store(true, Ordering::Release);
        match &self.body {
            Body::Set { descriptors, is_large: true, .. } => descriptors.lock().release(),
            Body::CommandBuffer(buffer) => buffer.release(),
            Body::Module(module) => module.release(),
            _ => {}
        }
    }

    #[inline]
    pub fn resource(&self) -> Option<&Resource> {
        if let Body::Resource(resource) = &self.body { Some(resource) } else { None }
    }

    /// The buffer or image that it is or shows.
    #[inline]
    pub fn shown(self: &Arc<Self>) -> Option<(&Arc<Self>, &Resource)> {
        let object = if let Body::View(view) = &self.body { &view.resource } else { self };
        Some((object, object.resource()?))
    }

    /// What a span means for this buffer or image.
    pub fn part(&self, span: &Span) -> Option<Part> {
        Some(match self.resource()?.shape {
            Shape::Buffer { size } => Part::Bytes(span.start.min(size)..span.end.min(size)),
            Shape::Image(image) => Part::Image(image.part(span)),
        })
    }
}

impl Resource {
    #[inline]
    pub fn image(&self) -> Option<&Image> {
        if let Shape::Image(image) = &self.shape { Some(image) } else { None }
    }
}

const PAGE_SIZE: u64 = 16;

type Page = [Option<Arc<Object>>; PAGE_SIZE as usize];

/// Every object by id, living or recently dead. Neighbouring ids share a page: objects tend to be
/// made, used and forgotten in the order of their ids, and then mostly stay out of cold memory.
#[derive(Default)]
pub struct Objects(DashMap<u64, Page, FxBuildHasher>);

fn place_of(id: Id) -> (u64, usize) {
    (id.0 / PAGE_SIZE, (id.0 % PAGE_SIZE) as usize)
}

impl Objects {
    #[inline]
    pub fn get(&self, id: Id) -> Option<Arc<Object>> {
        let (page, at) = place_of(id);
        let page = self.0.get(&page)?;
        page.get(at + 2).into_iter().flatten().for_each(|neighbour| prefetch::whole(&**neighbour));
        page[at].clone()
    }

    /// Returns the object that had its id, which a trimmed capture may create twice.
    pub fn insert(&self, object: Arc<Object>) -> Option<Arc<Object>> {
        let (page, at) = place_of(object.id);
        self.0.entry(page).or_default()[at]
            .replace(object)
            .inspect(|replaced| replaced.is_forgotten.set())
    }

    pub fn forget(&self, object: &Object) {
        if !object.is_forgotten.get() {
            object.is_forgotten.set();
            let (page, at) = place_of(object.id);
            self.0.remove_if_mut(&page, |_, page| {
                page[at] = None;
                page.iter().all(Option::is_none)
            });
        }
    }
}

const CACHE_SIZE: usize = 256;

/// One thread's recent look-ups, which touch nothing that another thread writes.
pub struct Cache(Box<[Option<Arc<Object>>; CACHE_SIZE]>);

impl Default for Cache {
    fn default() -> Self {
        Self(Box::new([const { None }; CACHE_SIZE]))
    }
}

impl Cache {
    #[inline]
    pub fn get(&mut self, objects: &Objects, id: Id) -> Option<&Arc<Object>> {
        if id.is_null() {
            return None;
        }
        let entry = &mut self.0[id.0 as usize % CACHE_SIZE];
        Self::refresh(entry, objects, id)
    }

    /// A new object is mostly named again at once.
    #[inline]
    pub fn put(&mut self, object: &Arc<Object>) {
        self.0[object.id.0 as usize % CACHE_SIZE] = Some(object.clone());
    }

    /// The same for a cache of one entry.
    #[inline]
    pub fn refresh<'a>(
        entry: &'a mut Option<Arc<Object>>,
        objects: &Objects,
        id: Id,
    ) -> Option<&'a Arc<Object>> {
        if entry.as_ref().is_none_or(|cached| cached.id != id || cached.is_forgotten.get()) {
            *entry = objects.get(id);
        }
        entry.as_ref()
    }
}
