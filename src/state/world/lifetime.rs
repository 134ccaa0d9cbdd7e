//! Births, deaths and resets, and whether the device is done with an object by then.

use super::queue::{Batch, Point, Queue};
use super::{Slot, State, World};
use crate::codec::view::List;
use crate::codec::{Id, Reader, Result};
use crate::prefetch;
use crate::schema::{Command, HandleType, Lifecycle, Shape, Type};
use crate::state::Env;
use crate::state::effects::Happening;
use crate::state::fault::{Fault, InFlight, Kind, Leak};
use crate::state::object::{Body, Object};
use crate::state::site::Origin;
use smallvec::SmallVec;
use std::sync::Arc;

/// How many dead objects of each line are sure to keep their name and story. Older ones give their
/// memory to new objects, or go when there are `MOST_TOMBSTONES`.
const TOMBSTONES: usize = 1 << 12;
const MOST_TOMBSTONES: usize = 4 * TOMBSTONES;
/// How many objects ahead a pass over cold ones fetches.
const AHEAD: usize = 4;

/// Whether objects of this type end with their parent without that being a leak.
fn is_owned(ty: HandleType) -> bool {
    matches!(
        ty,
        HandleType::PHYSICAL_DEVICE
            | HandleType::QUEUE
            | HandleType::COMMAND_BUFFER
            | HandleType::DESCRIPTOR_SET
    )
}

/// Work that uses an object, and has not been seen to complete.
#[inline]
fn pending_use<'a>(queues: &'a [Queue], slot: &Slot) -> Option<&'a Batch> {
    slot.busy.iter().find_map(|point| queues[usize::from(point.queue)].batch(point.serial))
}

impl World {
    #[inline]
    pub(super) fn add(
        &mut self,
        id: Id,
        ty: HandleType,
        parent: Option<u32>,
        body: Body,
        state: State,
        env: &mut Env,
    ) {
        if id.is_null() {
            return;
        }
        let number = self.slots.free.pop().unwrap_or_else(|| {
            self.slots.list.push(None);
            self.slots.list.len() as u32 - 1
        });
        let mut spare = self.forget_oldest(ty, TOMBSTONES, env);
        let object = match spare.as_mut().and_then(Arc::get_mut) {
            Some(unshared) => {
                *unshared = Object::new(id, ty, number, env.site, body);
                spare.expect("it was just borrowed")
            }
            None => Arc::new(Object::new(id, ty, number, env.site, body)),
        };
        let place = parent.and_then(|parent| self.slots.at(parent)).map(|parent| {
            parent.children.push(number);
            parent.children.len() as u32 - 1
        });
        env.cache.put(&object);
        let replaced = env.objects.insert(object.clone());
        self.slots.list[number as usize] = Some(Slot {
            object,
            busy: SmallVec::new(),
            parent: parent.filter(|_| place.is_some()),
            place: place.unwrap_or_default(),
            children: Vec::new(),
            state,
        });
        if let Some(replaced) = replaced.filter(|it| !it.is_dead()) {
            self.remove(replaced.slot, env);
        }
    }

    /// Gives up the oldest tombstone in the line of `ty`, if that has more than `kept`.
    #[inline]
    fn forget_oldest(&mut self, ty: HandleType, kept: usize, env: &Env) -> Option<Arc<Object>> {
        let line = &mut self.tombstones[usize::from(is_owned(ty))];
        if line.len() <= kept {
            return None;
        }
        prefetch::whole(&*line[AHEAD]);
        line.pop_front().inspect(|oldest| env.objects.forget(oldest))
    }

    pub(super) fn destroy_named(
        &mut self,
        command: &'static Command,
        payload: &[u8],
        env: &mut Env,
    ) -> Result<()> {
        let Lifecycle::Destroys(position) = command.lifecycle else { return Ok(()) };
        let (earlier, rest) = command.parameters.split_at(position.into());
        let mut reader = Reader::new(payload);
        reader.take(earlier.iter().filter_map(|field| field.ty.wire_size()).sum())?;
        let (one, many): (Option<Id>, List<Id>) = match rest[0].shape {
            Shape::Value => (Some(reader.read()?), List::default()),
            _ => (None, reader.read()?),
        };
        for id in one.into_iter().chain(many) {
            let object = if rest[0].may_be_ignored { env.live(id) } else { env.peek(id) };
            if let Some(object) =
                object.filter(|it| !it.is_dead() && Type::Handle(it.ty) == rest[0].ty).cloned()
            {
                self.destroy(&object, env);
            }
        }
        Ok(())
    }

    #[inline]
    fn destroy(&mut self, object: &Arc<Object>, env: &mut Env) {
        let is_root = matches!(object.ty, HandleType::DEVICE | HandleType::INSTANCE);
        if is_root {
            let mut children = self.children(object);
            children.sort_by_key(|child| child.id);
            for child in children.iter().filter(|child| !is_owned(child.ty)) {
                let fault = Fault::new(Origin::bare(env.site), child, Kind::Leak(Leak));
                env.faults.push(Fault { others: vec![object.clone()], ..fault });
            }
            self.retire_device(object.id, env);
        } else if self.check_idle(object, object, false, env) {
            self.check_children_idle(object, false, env);
        }
        self.remove(object.slot, env);
    }

    fn children(&mut self, object: &Object) -> Vec<Arc<Object>> {
        let numbers = self.slots.of(object).map(|slot| slot.children.clone()).unwrap_or_default();
        numbers
            .into_iter()
            .filter_map(|number| Some(self.slots.at(number)?.object.clone()))
            .collect()
    }

    #[inline]
    fn check_children_idle(&mut self, parent: &Arc<Object>, is_reset: bool, env: &mut Env) {
        let slot = |number: &u32| self.slots.list.get(*number as usize)?.as_ref();
        let mut children =
            slot(&parent.slot).into_iter().flat_map(|it| &it.children).filter_map(slot);
        if let Some(busy) = children.find(|child| pending_use(&self.queues, child).is_some()) {
            self.check_idle(parent, &busy.object.clone(), is_reset, env);
        }
    }

    /// Ends an object and all below it, without a check.
    fn remove(&mut self, number: u32, env: &mut Env) {
        if let Some(&mut Slot { parent: Some(parent), place, .. }) = self.slots.at(number)
            && let Some(parent) = self.slots.at(parent)
        {
            parent.children.swap_remove(place as usize);
            let moved = parent.children.get(place as usize).copied();
            moved
                .and_then(|moved| self.slots.at(moved))
                .into_iter()
                .for_each(|moved| moved.place = place);
        }
        self.bury(number, Vec::new(), env);
    }

    /// The same for `first` and then `rest`, from its end, once their parent no longer lists them.
    #[inline]
    fn bury(&mut self, first: u32, mut rest: Vec<u32>, env: &mut Env) {
        let mut next = Some(first);
        while let Some(number) = next {
            if let Some(later) = rest.iter().nth_back(AHEAD).and_then(|it| self.slots.at(*it)) {
                prefetch::whole(&*later.object);
            }
            if let Some(Slot { object, children, .. }) = self.slots.list[number as usize].take() {
                rest.extend(children);
                self.slots.free.push(number);
                self.unbind(&object);
                self.remember(&object, Happening::Destroy, env);
                object.kill(env.site);
                self.forget_oldest(object.ty, MOST_TOMBSTONES, env);
                self.tombstones[usize::from(is_owned(object.ty))].push_back(object);
            }
            next = rest.pop();
        }
    }

    pub(super) fn reset_command_buffer(&mut self, object: &Arc<Object>, env: &mut Env) {
        self.check_idle(object, object, true, env);
        if let Body::CommandBuffer(buffer) = &object.body {
            buffer.reset();
        }
    }

    pub(super) fn reset_pool(&mut self, pool: &Arc<Object>, env: &mut Env) {
        if pool.is_dead() {
            return;
        }
        self.check_children_idle(pool, true, env);
        if pool.ty == HandleType::DESCRIPTOR_POOL {
            let mut sets =
                self.slots.of(pool).map(|it| std::mem::take(&mut it.children)).unwrap_or_default();
            if let Some(last) = sets.pop() {
                self.bury(last, sets, env);
            }
            return;
        }
        for child in self.children(pool) {
            if let Body::CommandBuffer(buffer) = &child.body {
                buffer.reset();
            }
        }
    }

    #[inline]
    pub(super) fn mark_busy(&mut self, object: &Object, point: Point) {
        let Some(slot) = self.slots.of(object) else { return };
        match slot.busy.iter_mut().find(|known| known.queue == point.queue) {
            Some(known) => *known = point,
            None => slot.busy.push(point),
        }
    }

    /// Reports `subject` if work that uses `object`, which is it or its child, has not been seen to
    /// complete. Returns whether all is well.
    #[inline]
    pub(super) fn check_idle(
        &mut self,
        subject: &Arc<Object>,
        object: &Arc<Object>,
        is_reset: bool,
        env: &mut Env,
    ) -> bool {
        let Some(batch) = self.slots.of(object).and_then(|slot| pending_use(&self.queues, slot))
        else {
            return true;
        };
        let found = batch.runs.iter().find_map(|run| run.find_use(object.id));
        let (recorded, route) = found.unwrap_or_default();
        // Memory that follows its buffer or image is the same mistake.
        if object.ty != HandleType::DEVICE_MEMORY
            || !route.first().is_some_and(|resource| resource.is_dead())
        {
            let kind = Kind::InFlight(InFlight { is_reset, submit: batch.at.site, recorded });
            let child = (subject.id != object.id).then(|| object.clone());
            let others = child.into_iter().chain(route).collect();
            env.faults.push(Fault { others, ..Fault::new(Origin::bare(env.site), subject, kind) });
        }
        false
    }
}
