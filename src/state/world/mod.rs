//! The state that changes in stream order, under one lock.
//!
//! Each living object has a `Slot`, found by a small number that is reused when it dies. Work is
//! *submitted*, then *executed* on the model once every signal that it waits for has been, and at last
//! *seen* complete when the application learns so. Nothing here depends on what the device really did.

mod completion;
mod create;
mod lifetime;
mod memory;
mod ownership;
mod present;
mod queue;
mod replay;
mod run;
mod sharing;
mod timeline;

use super::Env;
use super::contents::{Contents, Layout};
use super::effects::{DeviceAccess, Happening, Moment, SharedSignals, Work};
use super::fault::{Tally, Unchecked};
use super::hazard::Hazards;
use super::object::{Binding, Body, Object};
use super::order::{Order, QueueIndex, Time};
use super::record::Stamp;
use super::site::Origin;
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::lower::{self, descriptor};
use crate::range::{EVERYTHING, RangeMap};
use crate::schema::{Command, Lifecycle, Op, vk};
use queue::{Point, Queue};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

/// What ordered calls report besides faults.
#[derive(Default)]
pub struct Output {
    pub started: Vec<DeviceAccess>,
    pub finished: Vec<Work>,
    pub history: Vec<Moment>,
    pub shared: SharedSignals,
}

impl Output {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.started.len() | self.finished.len() | self.history.len() == 0 && self.shared.is_empty()
    }
}

#[derive(Clone, PartialEq)]
struct Subresource {
    layout: Layout,
    contents: Contents,
}

/// The real state of a buffer or image.
#[derive(Default)]
struct Tracked {
    hazards: Hazards,
    /// Completed accesses are dropped when `hazards` has grown to this many pieces.
    tidy_at: usize,
    /// Where there is nothing, the image is as it was created.
    subresources: RangeMap<Subresource>,
    owners: RangeMap<ownership::Owner>,
    /// Further planes, and sparse ranges that the host can see.
    more_bindings: Vec<Binding>,
    /// Of an image, once the application has asked.
    required_size: Option<u64>,
    /// A buffer in the same memory was written after this image was.
    is_overlaid: bool,
}

/// Many buffers die before any work uses them.
type LazyTracked = std::cell::LazyCell<Box<Tracked>>;

/// Large ones are boxed, since short-lived objects should touch few cache lines.
enum State {
    None,
    /// One bit for each memory type that is not host-visible.
    PhysicalDevice(u32),
    Queue(QueueIndex),
    Memory(Box<memory::Allocation>),
    Resource(LazyTracked),
    Fence(completion::Fence),
    Semaphore(Box<completion::Semaphore>),
    /// Whether the host has set it, and the last work that does.
    Event(bool, Option<Point>),
    Swapchain(Box<present::Swapchain>),
}

struct Slot {
    object: Arc<Object>,
    /// The last work that uses it, on each queue.
    busy: SmallVec<[Point; 1]>,
    /// The slot of the pool, swapchain, device or instance that it dies with.
    parent: Option<u32>,
    /// Its position among its parent's children.
    place: u32,
    children: Vec<u32>,
    state: State,
}

#[derive(Default)]
struct Slots {
    list: Vec<Option<Slot>>,
    free: Vec<u32>,
}

impl Slots {
    #[inline]
    fn at(&mut self, number: u32) -> Option<&mut Slot> {
        self.list.get_mut(number as usize)?.as_mut()
    }

    #[inline]
    fn of(&mut self, object: &Object) -> Option<&mut Slot> {
        if object.is_dead() { None } else { self.at(object.slot) }
    }

    #[inline]
    fn state(&mut self, object: &Object) -> Option<&mut State> {
        self.of(object).map(|slot| &mut slot.state)
    }

    /// The state of an object that a call names. Whether it is dead has been checked before.
    fn named(&mut self, id: Id, env: &mut Env) -> Option<&mut State> {
        self.state(env.peek(id)?)
    }

    #[inline]
    fn tracked(&mut self, object: &Object) -> Option<&mut Tracked> {
        if let State::Resource(tracked) = self.state(object)? { Some(tracked) } else { None }
    }
}

pub struct World {
    slots: Slots,
    /// Objects that die with their pool come and go so fast that they have a line of their own.
    tombstones: [VecDeque<Arc<Object>>; 2],
    queues: Vec<Queue>,
    order: Order<timeline::Runs>,
    now: Time,
    /// Events that submitted work waits for the host to set, with that work.
    gates: Vec<(Id, Point)>,
    lingering: completion::Lingering,
    sharing: sharing::Sharing,
    /// Presents up to this one no longer wait on their semaphores.
    released_presents: u64,
    /// The slots of exposed resources that can be written without being named.
    reachable: BTreeSet<u32>,
    /// Buffers by their device address.
    addresses: BTreeMap<(u64, Id), Arc<Object>>,
    /// The slots of allocations with unflushed bytes.
    unflushed: BTreeSet<u32>,
    /// Some work has used storage descriptors that could not be followed.
    has_lost_descriptors: bool,
    /// The calls are those that rebuild the state at the start of a trimmed capture.
    is_in_snapshot: bool,
    /// How many submits came before a trimmed capture.
    pub first_submit: u64,
    pub stamp: Stamp,
    pub unchecked: Tally,
    pub output: Output,
}

impl Default for World {
    fn default() -> Self {
        let mut world = Self {
            slots: Slots::default(),
            tombstones: Default::default(),
            queues: Vec::new(),
            order: Order::default(),
            now: 0,
            gates: Vec::new(),
            lingering: Default::default(),
            sharing: Default::default(),
            released_presents: 0,
            reachable: BTreeSet::new(),
            addresses: BTreeMap::new(),
            unflushed: BTreeSet::new(),
            has_lost_descriptors: false,
            is_in_snapshot: false,
            first_submit: 0,
            stamp: Stamp::default(),
            unchecked: Tally::default(),
            output: Output::default(),
        };
        for _ in 0..queue::FIRST_REAL {
            world.add_queue(Id::NULL, vk::QUEUE_FAMILY_IGNORED);
        }
        world
    }
}

impl World {
    /// Whether [`Self::apply`] checks the command's handles itself, after the first. It must where
    /// Vulkan ignores some of them.
    pub fn checks_handles(op: Op) -> bool {
        matches!(op, Op::UpdateDescriptorSets | Op::UpdateDescriptorSetWithTemplate)
    }

    /// Takes in a call that succeeded, or is taken to.
    pub fn apply(
        &mut self,
        command: &'static Command,
        payload: &[u8],
        env: &mut Env,
    ) -> Result<()> {
        self.stamp.sequence += 1;
        let named = |env: &mut Env| Ok(env.peek(lower::second_parameter(payload)?).cloned());
        let dispatcher = |env: &mut Env| Ok(env.peek(lower::first_handle(payload)?).cloned());
        match command.op {
            _ if command.lifecycle == Lifecycle::Creates => self.create(command, payload, env)?,
            _ if command.lifecycle != Lifecycle::None => {
                self.destroy_named(command, payload, env)?
            }
            Op::UpdateDescriptorSets => update_sets(&decode(payload)?, env),
            Op::UpdateDescriptorSetWithTemplate => update_set_by_template(&decode(payload)?, env),
            Op::BeginCommandBuffer => self.begin(&decode(payload)?, env),
            Op::EndCommandBuffer => {
                if let Some(Body::CommandBuffer(buffer)) =
                    dispatcher(env)?.as_ref().map(|it| &it.body)
                {
                    buffer.end();
                }
            }
            Op::ResetCommandBuffer => {
                dispatcher(env)?.iter().for_each(|buffer| self.reset_command_buffer(buffer, env))
            }
            Op::ResetCommandPool | Op::ResetDescriptorPool => {
                named(env)?.iter().for_each(|pool| self.reset_pool(pool, env))
            }
            Op::QueueSubmit | Op::QueueSubmit2 | Op::QueueBindSparse => {
                self.submit(command.op, payload, env)?
            }
            Op::QueuePresentKHR => self.present(&decode(payload)?, env),
            Op::AcquireNextImageKHR | Op::AcquireNextImage2KHR => {
                self.acquire(command.op, payload, env)?
            }
            Op::CopyMemoryToImage
            | Op::CopyImageToMemory
            | Op::CopyImageToImage
            | Op::TransitionImageLayout => {
                self.run_on_host(command.op, payload, env)?;
            }
            Op::QueueBeginDebugUtilsLabelEXT | Op::QueueEndDebugUtilsLabelEXT => {
                self.label_queue(command.op, payload, env)?
            }
            Op::SetDebugUtilsObjectNameEXT => {
                let info = decode::<view::SetDebugUtilsObjectNameEXT>(payload)?.name_info;
                info.iter().for_each(|it| rename(it.object_handle, it.object_name, env));
            }
            Op::DebugMarkerSetObjectNameEXT => {
                let info = decode::<view::DebugMarkerSetObjectNameEXT>(payload)?.name_info;
                info.iter().for_each(|it| rename(it.object, it.object_name, env));
            }
            op => {
                self.retrieve(op, payload, env)?;
                self.manage_memory(op, payload, env)?;
                self.synchronise(op, payload, env)?;
            }
        }
        Ok(())
    }

    fn begin(&mut self, call: &view::BeginCommandBuffer, env: &mut Env) {
        let Some(object) = env.peek(call.command_buffer).filter(|it| !it.is_dead()).cloned() else {
            return;
        };
        self.check_idle(&object, &object, true, env);
        if let Body::CommandBuffer(buffer) = &object.body {
            let flags =
                call.begin_info.filter(|it| it.inheritance_info.is_some()).map_or(0, |it| it.flags);
            buffer
                .begin(self.stamp, flags & vk::COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT != 0);
        }
    }

    /// Adds to an object's history.
    #[inline]
    fn remember(&mut self, object: &Object, what: Happening, env: &Env) {
        if env.settings.keeps_history {
            self.output.history.push(Moment {
                object: object.id,
                what,
                at: Origin::bare(env.site),
                part: None,
            });
        }
    }

    fn images(&mut self) -> impl Iterator<Item = (Id, &mut Tracked)> {
        self.slots.list.iter_mut().flatten().filter_map(|Slot { object, state, .. }| {
            let State::Resource(tracked) = state else { return None };
            object.resource()?.image().map(|_| (object.id, &mut ***tracked))
        })
    }

    pub fn set_snapshot(&mut self, is_inside: bool) {
        self.is_in_snapshot = is_inside;
        // Its uploads are not the program's writes, and may hold what the program had discarded.
        for (_, image) in self.images() {
            image.subresources.change(&EVERYTHING, |_, it| it.contents = Contents::UNKNOWN);
        }
    }

    pub fn overlaid_images(&mut self) -> Vec<Id> {
        self.images().filter(|image| image.1.is_overlaid).map(|image| image.0).collect()
    }

    pub fn object_count(&self) -> usize {
        self.slots.list.len() - self.slots.free.len()
    }

    pub fn note_unrecorded(&mut self) {
        self.unchecked.add(Unchecked::Unrecorded, 1);
    }
}

fn rename(object: Id, name: view::Text, env: &mut Env) {
    if let Some(object) = env.peek(object).filter(|it| !it.is_dead()) {
        *object.name.lock() = Some(name.lossy()).filter(|name| !name.is_empty()).map(Box::from);
    }
}

/// Runs `change` on a living set's descriptors.
#[inline]
fn with_set<T>(
    set: Id,
    env: &mut Env,
    change: impl FnOnce(&mut super::descriptors::Descriptors, &mut Env) -> T,
) -> Option<T> {
    let set = env.live(set)?.clone();
    let Body::Set { descriptors, .. } = &set.body else { return None };
    Some(change(&mut descriptors.lock(), env))
}

fn update_sets(call: &view::UpdateDescriptorSets, env: &mut Env) {
    for write in call.descriptor_writes {
        with_set(write.dst_set, env, |set, env| {
            descriptor::written(&write, |it| set.write(it, env))
        });
    }
    for copy in call.descriptor_copies {
        let copied = with_set(copy.src_set, env, |set, _| set.copied(&copy));
        with_set(copy.dst_set, env, |set, _| set.paste(&copy, copied.unwrap_or_default()));
    }
}

fn update_set_by_template(call: &view::UpdateDescriptorSetWithTemplate, env: &mut Env) {
    let template = env.live(call.descriptor_update_template).cloned();
    with_set(call.descriptor_set, env, |set, env| match template.as_ref().map(|it| &it.body) {
        Some(Body::Template(template)) => template.written(&call.data, |it| set.write(it, env)),
        _ => set.reset(set.layout.clone()),
    });
}
