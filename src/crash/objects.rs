//! Which calls on objects are still worth keeping.
//!
//! A [`Family`] is one creating call with the later calls on what it made. It lives while one of its
//! objects does, while it is among the latest destroyed, or while another family depends on it: a
//! pipeline outlives its shader modules, and a buffer may outlive its memory.

use super::arena::Log;
use super::commands;
use super::dump::Binding;
use super::recording::Recording;
use crate::codec::Id;
use crate::schema::{Command, HandleType, Op, Type};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How many ended objects are remembered: of those that have addresses, and of all others.
const REMEMBERED: [usize; 2] = [4096, 1024];
/// How many of a descriptor set's latest updates are kept.
const UPDATES: usize = 256;

pub(super) struct Family {
    pub created: Log,
    later: Mutex<Later>,
}

#[derive(Default)]
struct Later {
    /// The latest call of each command on each object. One call may serve several families.
    calls: SmallVec<[(Id, Op, Arc<Log>); 3]>,
    parents: SmallVec<[Arc<Family>; 2]>,
}

pub(super) struct Object {
    pub family: Arc<Family>,
    ty: HandleType,
    device: u32,
    /// A pool or a swapchain, which takes it along.
    owner: Id,
    pub traits: Traits,
    pub recording: Option<Arc<Recording>>,
    updates: VecDeque<Arc<Log>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    /// A command pool or buffer whose queues can take marks.
    pub takes_marks: bool,
    pub is_secondary: bool,
    pub is_timeline: bool,
}

#[derive(Default)]
pub(super) struct Objects {
    live: FxHashMap<Id, Object>,
    children: FxHashMap<Id, FxHashSet<Id>>,
    ended: [VecDeque<Arc<Family>>; 2],
    bound: FxHashMap<(u64, u64, u64), Log>,
    unbound: VecDeque<(Option<Log>, Log)>,
}

fn remember<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() >= limit {
        queue.pop_front();
    }
    queue.push_back(item);
}

impl Objects {
    pub fn get(&self, id: Id) -> Option<&Object> {
        self.live.get(&id)
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut Object> {
        self.live.get_mut(&id)
    }

    /// Enters what a call returned, unless it is known already.
    pub fn create(
        &mut self,
        device: u32,
        (command, payload): (&'static Command, &[u8]),
        traits: Traits,
        keep: impl FnOnce() -> Option<Log>,
    ) {
        let typed = commands::handles(command, payload).into_iter().filter_map(|(field, id)| {
            let Type::Handle(ty) = field.ty else { return None };
            Some((field, ty, id))
        });
        let (mut made, mut later, mut owner) =
            (SmallVec::<[_; 2]>::new(), Later::default(), Id::NULL);
        for (field, ty, id) in typed {
            match (field.output, self.live.get(&id)) {
                (true, None) => made.push((ty, id)),
                // These two would chain every object to all of its forerunners.
                (false, Some(_)) if matches!(field.name, "oldSwapchain" | "basePipelineHandle") => {
                }
                (false, Some(parent)) => {
                    use HandleType as Ty;
                    if matches!(ty, Ty::COMMAND_POOL | Ty::DESCRIPTOR_POOL | Ty::SWAPCHAIN_KHR) {
                        owner = id;
                    }
                    later.parents.push(parent.family.clone());
                }
                _ => {}
            }
        }
        let Some(created) = (!made.is_empty()).then(keep).flatten() else { return };
        let family = Arc::new(Family { created, later: Mutex::new(later) });
        let inherited = self.live.get(&owner).is_some_and(|pool| pool.traits.takes_marks);
        let traits = Traits { takes_marks: traits.takes_marks || inherited, ..traits };
        for (ty, id) in made {
            let (family, recording, updates) = (family.clone(), None, VecDeque::new());
            self.live.insert(id, Object { family, ty, device, owner, traits, recording, updates });
            if !owner.is_null() {
                self.children.entry(owner).or_default().insert(id);
            }
        }
    }

    pub fn has_call(&self, id: Id, op: Op) -> bool {
        let has =
            |it: &Object| it.family.later.lock().calls.iter().any(|it| (it.0, it.1) == (id, op));
        self.live.get(&id).is_some_and(has)
    }

    /// Keeps a call on an object in place of the last one of its command.
    pub fn attach(&self, id: Id, op: Op, log: &Arc<Log>) {
        let Some(object) = self.live.get(&id) else { return };
        let calls = &mut object.family.later.lock().calls;
        match calls.iter_mut().find(|call| (call.0, call.1) == (id, op)) {
            Some(call) => call.2 = log.clone(),
            None => calls.push((id, op, log.clone())),
        }
    }

    /// Keeps the story of `memory` for as long as that of the resource.
    pub fn bind(&self, resource: Id, memory: Id) {
        let memory = self.live.get(&memory).filter(|it| it.ty == HandleType::DEVICE_MEMORY);
        if let Some((resource, memory)) = self.live.get(&resource).zip(memory) {
            resource.family.later.lock().parents.push(memory.family.clone());
        }
    }

    pub fn update_set(&mut self, set: Id, log: &Arc<Log>) {
        let updates = self.live.get_mut(&set).map(|set| &mut set.updates);
        if let Some(updates) =
            updates.filter(|it| !it.back().is_some_and(|it| Arc::ptr_eq(it, log)))
        {
            remember(updates, log.clone(), UPDATES);
        }
    }

    pub fn end(&mut self, id: Id) {
        self.end_children(id);
        let Some(object) = self.remove(id) else { return };
        self.children.get_mut(&object.owner).map(|siblings| siblings.remove(&id));
        use HandleType as Ty;
        let queue = match object.ty {
            Ty::BUFFER | Ty::IMAGE | Ty::DEVICE_MEMORY | Ty::ACCELERATION_STRUCTURE_KHR => 0,
            _ => 1,
        };
        remember(&mut self.ended[queue], object.family, REMEMBERED[queue]);
    }

    pub fn end_children(&mut self, owner: Id) {
        self.children.remove(&owner).into_iter().flatten().for_each(|id| drop(self.remove(id)));
    }

    fn remove(&mut self, id: Id) -> Option<Object> {
        let object = self.live.remove(&id)?;
        object.recording.iter().for_each(|recording| recording.is_open.store(false, Relaxed));
        Some(object)
    }

    pub fn end_device(&mut self, device: u32) {
        self.live.retain(|_, object| object.device != device);
        self.children.retain(|owner, _| self.live.contains_key(owner));
    }

    /// Takes in the driver's report that addresses were given to an object or taken from it.
    pub fn report_binding(&mut self, binding: &Binding, log: Log) {
        let key = (binding.handle, binding.address, binding.size);
        match binding.is_bound {
            true => drop(self.bound.insert(key, log)),
            false => remember(&mut self.unbound, (self.bound.remove(&key), log), REMEMBERED[0]),
        }
    }

    pub fn binding_count(&self) -> usize {
        self.bound.len() + self.unbound.len()
    }

    /// Sets what is known of a timeline semaphore's or an event's value.
    pub fn set_value(&self, id: Id, value: u64) {
        let Some(object) = self.live.get(&id) else { return };
        match object.ty {
            HandleType::EVENT => object.family.created.word().store(value, Relaxed),
            _ => _ = object.family.created.word().fetch_max(value, Relaxed),
        }
    }
}
