//! Births, deaths and resets, and whether the device is done with an object by then.

use super::queue::Point;
use super::{Slot, State, World};
use crate::codec::view::List;
use crate::codec::{Id, Reader, Result};
use crate::schema::{Command, HandleType, Lifecycle, Shape, Type};
use crate::state::Env;
use crate::state::effects::Happening;
use crate::state::fault::{Fault, InFlight, Kind, Leak};
use crate::state::object::{Body, Object};
use crate::state::site::Origin;
use smallvec::SmallVec;
use std::sync::Arc;

/// How many dead objects of each line keep their name and story.
const TOMBSTONES: usize = 1 << 12;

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
    ) -> Option<Arc<Object>> {
        if id.is_null() {
            return None;
        }
        let number = self.slots.free.pop().unwrap_or_else(|| {
            self.slots.list.push(None);
            self.slots.list.len() as u32 - 1
        });
        let object = Arc::new(Object::new(id, ty, number, env.site, body));
        let place = parent.and_then(|parent| self.slots.at(parent)).map(|parent| {
            parent.children.push(number);
            parent.children.len() as u32 - 1
        });
        self.slots.list[number as usize] = Some(Slot {
            object: object.clone(),
            busy: SmallVec::new(),
            parent: parent.filter(|_| place.is_some()),
            place: place.unwrap_or_default(),
            children: Vec::new(),
            state,
        });
        env.cache.put(&object);
        if let Some(replaced) = env.objects.insert(object.clone()).filter(|it| !it.is_dead()) {
            self.remove(replaced.slot, env);
        }
        Some(object)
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
        let mut children = self.children(object);
        if is_root {
            children.sort_by_key(|child| child.id);
            for child in children.iter().filter(|child| !is_owned(child.ty)) {
                let fault = Fault::new(Origin::bare(env.site), child, Kind::Leak(Leak));
                env.faults.push(Fault { others: vec![object.clone()], ..fault });
            }
            self.retire_device(object.id, env);
        } else if self.check_idle(object, object, false, env) {
            _ = children.iter().all(|child| self.check_idle(object, child, false, env));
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
        let (mut next, mut doomed) = (Some(number), Vec::new());
        while let Some(number) = next {
            if let Some(Slot { object, mut children, .. }) = self.slots.list[number as usize].take()
            {
                doomed.append(&mut children);
                self.slots.free.push(number);
                self.unbind(&object);
                self.remember(&object, Happening::Destroy, env);
                object.kill(env.site);
                let line = &mut self.tombstones[usize::from(is_owned(object.ty))];
                if line.len() == TOMBSTONES {
                    line.pop_front().iter().for_each(|oldest| env.objects.forget(oldest));
                }
                line.push_back(object);
            }
            next = doomed.pop();
        }
    }

    pub(super) fn reset_command_buffer(&mut self, object: &Arc<Object>, env: &mut Env) {
        self.check_idle(object, object, true, env);
        if let Body::CommandBuffer(buffer) = &object.body {
            buffer.reset();
        }
    }

    pub(super) fn reset_pool(&mut self, pool: &Arc<Object>, env: &mut Env) {
        let children = self.children(pool);
        _ = children.iter().all(|child| self.check_idle(pool, child, true, env));
        for child in children.iter().rev() {
            match &child.body {
                Body::CommandBuffer(buffer) => buffer.reset(),
                Body::Set { .. } => self.remove(child.slot, env),
                _ => {}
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
        let queues = &self.queues;
        let busy = self.slots.of(object).map_or(&[][..], |slot| &slot.busy);
        let Some(batch) =
            busy.iter().find_map(|point| queues[usize::from(point.queue)].batch(point.serial))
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
