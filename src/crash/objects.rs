//! The living objects, and which dead ones are still remembered.

use super::arena::{Log, Pocket};
use super::calls::{Call, Calls};
use super::dump::Binding;
use super::journal::Entry;
use super::recording::Recording;
use crate::codec::{Id, IdMap, walk};
use crate::schema::{Field, HandleType as Ty, Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How many ended objects are remembered: of those that have addresses, and of all others.
const REMEMBERED: [usize; 2] = [4096, 1024];
/// How many of a descriptor set's latest updates are kept.
const UPDATES: usize = 256;

pub(super) struct Object {
    created: Call,
    ty: Ty,
    device: u32,
    /// A pool or a swapchain, which takes it along.
    owner: Id,
    pub traits: Traits,
    pub recording: Option<Arc<Recording>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    /// A command pool or buffer whose queues can take marks.
    pub takes_marks: bool,
    pub is_secondary: bool,
    pub is_timeline: bool,
}

pub(super) struct Objects {
    calls: Calls,
    live: IdMap<Object>,
    children: FxHashMap<Id, FxHashSet<Id>>,
    updates: FxHashMap<Id, VecDeque<Call>>,
    ended: [VecDeque<Call>; 2],
    bound: FxHashMap<(u64, u64, u64), Log>,
    unbound: VecDeque<(Option<Log>, Log)>,
}

/// A handle of a call, with the field that holds it.
type Named = (&'static Field, Id);

/// Returns the item that had to make room.
#[inline]
fn remember<T>(queue: &mut VecDeque<T>, item: T, limit: usize) -> Option<T> {
    let oldest = if queue.len() >= limit { queue.pop_front() } else { None };
    queue.push_back(item);
    oldest
}

fn is_owner(ty: Ty) -> bool {
    matches!(ty, Ty::COMMAND_POOL | Ty::DESCRIPTOR_POOL | Ty::SWAPCHAIN_KHR)
}

impl Objects {
    pub fn new(pocket: Pocket) -> Self {
        let (live, children, updates, ended, bound, unbound) = Default::default();
        Self { calls: Calls::new(pocket), live, children, updates, ended, bound, unbound }
    }

    pub fn get(&self, id: Id) -> Option<&Object> {
        self.live.get(&id)
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut Object> {
        self.live.get_mut(&id)
    }

    /// Keeps a call for as long as `visit`, which gets each of its handles, has something hold it.
    #[inline]
    fn with_call(
        &mut self,
        entry: &Entry,
        word: u64,
        mut visit: impl FnMut(&mut Self, Call, Named),
    ) {
        let Some(call) = self.calls.keep(entry, word) else { return };
        // We encoded the payload ourselves.
        let _ = walk::handles(entry.command, entry.payload, |field, id| match field.ty {
            // No dump outlives its device, so nothing needs to hold that.
            Type::Handle(Ty::DEVICE) if field.name == "device" => {}
            _ => visit(self, call, (field, id)),
        });
        self.calls.release(call);
    }

    /// Enters what a call returned, unless it is known already.
    pub fn create(&mut self, entry: &Entry, mut traits: Traits, word: u64) {
        let mut owner = Id::NULL;
        self.with_call(entry, word, |objects, call, (field, id)| {
            let Type::Handle(ty) = field.ty else { return };
            match (field.output, objects.live.get(&id)) {
                (true, None) => {
                    let (created, device) = (objects.calls.retain(call), entry.device);
                    objects
                        .live
                        .insert(id, Object { created, ty, device, owner, traits, recording: None });
                    if !owner.is_null() {
                        objects.children.entry(owner).or_default().insert(id);
                    }
                }
                // These two would chain every object to all of its forerunners.
                (false, Some(_)) if matches!(field.name, "oldSwapchain" | "basePipelineHandle") => {
                }
                // A resource holds its dedicated memory, which must not hold it in turn.
                (false, Some(_)) if entry.command.op == Op::AllocateMemory => {}
                (false, Some(parent)) => {
                    if is_owner(ty) {
                        owner = id;
                        traits.takes_marks |= parent.traits.takes_marks;
                    }
                    objects.calls.depend(call, parent.created);
                }
                _ => {}
            }
        });
    }

    /// Keeps a call with each object that it is about. Memory is what the object before it lies in.
    pub fn attach(&mut self, entry: &Entry) {
        let (op, mut subject) = (entry.command.op, None);
        // Some programs ask for an address before every draw.
        let keeps_first = entry.command.result == Some(Type::U64);
        self.with_call(entry, 0, |Self { calls, live, .. }, call, (field, id)| {
            let created = live.get(&id).map(|object| object.created);
            match (field.ty, created, subject) {
                (Type::Handle(Ty::DEVICE_MEMORY), Some(memory), Some(resource)) => {
                    calls.depend(resource, memory)
                }
                (Type::Handle(Ty::DEVICE_MEMORY | Ty::SWAPCHAIN_KHR), ..) => {}
                (_, Some(created), _) if keeps_first && calls.has_attached(created, id, op) => {}
                _ => {
                    subject = created;
                    created.inspect(|created| calls.attach(*created, id, op, call));
                }
            }
        });
    }

    /// Keeps an update with each descriptor set that it writes.
    pub fn update_sets(&mut self, entry: &Entry) {
        self.with_call(entry, 0, |Self { calls, live, updates, .. }, call, (field, set)| {
            if matches!(field.name, "dstSet" | "descriptorSet") && live.contains_key(&set) {
                let updates = updates.entry(set).or_default();
                if updates.back() != Some(&call) {
                    remember(updates, calls.retain(call), UPDATES).inspect(|it| calls.release(*it));
                }
            }
        });
    }

    /// Ends the objects of type `ty` that a call names.
    pub fn destroy(&mut self, entry: &Entry, ty: Ty) {
        let call = self.calls.keep(entry, 0);
        let _ = walk::handles(entry.command, entry.payload, |field, id| {
            if field.ty == Type::Handle(ty)
                && let Some(object) = self.remove(id)
            {
                call.inspect(|call| self.calls.attach(object.created, id, entry.command.op, *call));
                if is_owner(ty) {
                    self.end_children(id);
                }
                if !object.owner.is_null() {
                    self.children.get_mut(&object.owner).map(|siblings| siblings.remove(&id));
                }
                self.mourn(&object);
            }
        });
        call.inspect(|call| self.calls.release(*call));
    }

    /// Moves an ended object's hold on its calls to the line of those remembered.
    #[inline]
    fn mourn(&mut self, object: &Object) {
        let has_addresses = matches!(
            object.ty,
            Ty::BUFFER | Ty::IMAGE | Ty::DEVICE_MEMORY | Ty::ACCELERATION_STRUCTURE_KHR
        );
        let line = usize::from(!has_addresses);
        let ended = &mut self.ended[line];
        if let Some(oldest) = remember(ended, object.created, REMEMBERED[line]) {
            self.calls.expect_release([ended[3], ended[2], ended[1]]);
            self.calls.release(oldest);
        }
    }

    pub fn end_children(&mut self, owner: Id) {
        for id in self.children.remove(&owner).into_iter().flatten() {
            match self.remove(id) {
                // A submit may still name it.
                Some(object) if object.ty == Ty::COMMAND_BUFFER => self.mourn(&object),
                Some(object) => self.calls.release(object.created),
                None => {}
            }
        }
    }

    /// The object still holds the call that created it.
    #[inline]
    fn remove(&mut self, id: Id) -> Option<Object> {
        let object = self.live.remove(&id)?;
        object.recording.iter().for_each(|recording| recording.is_open.store(false, Relaxed));
        if object.ty == Ty::DESCRIPTOR_SET {
            self.updates.remove(&id).into_iter().flatten().for_each(|it| self.calls.release(it));
        }
        Some(object)
    }

    pub fn end_device(&mut self, device: u32) {
        let own = self.live.iter().filter(|it| it.1.device == device).map(|it| *it.0);
        for id in own.collect::<Vec<_>>() {
            self.children.remove(&id);
            self.remove(id).inspect(|object| self.calls.release(object.created));
        }
    }

    /// Takes in the driver's report that addresses were given to an object or taken from it.
    pub fn report_binding(&mut self, binding: &Binding, log: Log) {
        let key = (binding.handle, binding.address, binding.size);
        match binding.is_bound {
            true => drop(self.bound.insert(key, log)),
            false => {
                drop(remember(&mut self.unbound, (self.bound.remove(&key), log), REMEMBERED[0]))
            }
        }
    }

    pub fn binding_count(&self) -> usize {
        self.bound.len() + self.unbound.len()
    }

    /// Sets what is known of a timeline semaphore's or an event's value.
    pub fn set_value(&self, id: Id, value: u64) {
        let Some(object) = self.live.get(&id) else { return };
        let Some(word) = self.calls.word(object.created) else { return };
        match object.ty {
            Ty::EVENT => word.store(value, Relaxed),
            _ => _ = word.fetch_max(value, Relaxed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::arena::Arena;
    use super::*;
    use crate::codec::encode::{Encoder, IdsAsHandles, Outputs};
    use crate::schema::command_by_name;
    use ash::vk::{self as c, Handle};

    fn at<T>(value: &T) -> u64 {
        std::ptr::from_ref(value) as u64
    }

    /// # Safety
    /// `slots` holds the arguments of `name`.
    unsafe fn call(name: &str, slots: &[u64], take: impl FnOnce(&Entry)) {
        let (command, mut payload) = (command_by_name(name).unwrap(), Vec::new());
        let mut encoder = Encoder::new(&mut payload, &IdsAsHandles);
        // SAFETY: the caller's promise.
        unsafe { encoder.call(command, slots.as_ptr(), Outputs::Filled) };
        encoder.result(command.result, 0);
        take(&Entry { command, payload: &payload, stack: Default::default(), frame: 1, device: 1 });
    }

    fn come_and_go(objects: &mut Objects, buffer: u64, memory: u64) {
        let mut only_for =
            c::MemoryDedicatedAllocateInfo::default().buffer(c::Buffer::from_raw(buffer));
        let dedicated = c::MemoryAllocateInfo::default().push_next(&mut only_for);
        let info = c::BufferCreateInfo::default();
        // SAFETY: these are the calls' arguments.
        unsafe {
            let mut create = |entry: &Entry| objects.create(entry, Traits::default(), 0);
            call("vkCreateBuffer", &[1, at(&info), 0, at(&buffer)], &mut create);
            call("vkAllocateMemory", &[1, at(&dedicated), 0, at(&memory)], create);
            call("vkBindBufferMemory", &[1, buffer, memory, 0], |it| objects.attach(it));
            call("vkDestroyBuffer", &[1, buffer, 0], |it| objects.destroy(it, Ty::BUFFER));
            call("vkFreeMemory", &[1, memory, 0], |it| objects.destroy(it, Ty::DEVICE_MEMORY));
        }
    }

    #[test]
    fn a_resource_and_its_dedicated_memory_are_forgotten_in_time() {
        let (arena, pairs) = (Arena::new(None, 64 << 20), REMEMBERED[0] as u64 / 2);
        let mut objects = Objects::new(Pocket::new(&arena));
        (1..=2 * pairs).for_each(|pair| come_and_go(&mut objects, 2 * pair, 2 * pair + 1));
        assert_eq!(arena.copy().len() as u64, 5 * pairs);
    }
}
