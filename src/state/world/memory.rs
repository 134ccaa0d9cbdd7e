//! Allocations: what is bound where, which bytes were ever written, and what work does to those that
//! the host can see.

use super::queue::{Batch, Point};
use super::{State, World};
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::range::{self, EVERYTHING, Occupants, RangeMap, Span};
use crate::schema::{Format, Op};
use crate::state::Env;
use crate::state::effects::{DeviceAccess, DeviceUse, Work};
use crate::state::fault::{Fault, HostWrite, Kind, Unchecked, Unflushed};
use crate::state::hazard::Traits;
use crate::state::object::{Binding, Body, Object, Resource, Shape};
use crate::state::recording::{Action, Recording, Wild};
use smallvec::SmallVec;
use std::sync::Arc;

/// Resources that share bytes with more others than this are not compared with them.
const MAX_ALIASES: usize = 16;
/// Written or unflushed bytes in more pieces than this are given up on.
const MAX_PIECES: usize = 4096;

pub struct Allocation {
    pub was_mapped: bool,
    pub written: RangeMap<()>,
    /// The slots of its resources.
    pub bound: Occupants,
    unflushed: RangeMap<()>,
}

impl Allocation {
    pub fn new(is_written: bool) -> Self {
        let mut allocation = Self {
            was_mapped: false,
            written: RangeMap::default(),
            bound: Occupants::default(),
            unflushed: RangeMap::default(),
        };
        if is_written {
            allocation.write(&EVERYTHING);
        }
        allocation
    }

    #[inline]
    pub fn write(&mut self, bytes: &Span) {
        if self.written.get(bytes).next().is_none_or(|known| known.0 != *bytes) {
            self.written.set(if self.written.len() < MAX_PIECES { bytes } else { &EVERYTHING }, ());
        }
    }
}

impl super::Slots {
    #[inline]
    pub(super) fn allocation(&mut self, memory: &Object) -> Option<&mut Allocation> {
        if let State::Memory(allocation) = self.state(memory)? { Some(allocation) } else { None }
    }
}

impl Binding {
    /// The bytes of the allocation behind a span of its resource. An image's are not told apart.
    #[inline]
    pub(super) fn bytes_of(&self, resource: &Resource, span: &Span) -> Span {
        if resource.image().is_some() {
            self.bytes.clone()
        } else {
            range::within(&self.bytes, span)
        }
    }

    fn is_host_visible(&self) -> bool {
        matches!(self.memory.body, Body::Memory(memory) if memory.is_host_visible)
            && !self.memory.is_dead()
    }
}

impl World {
    /// Takes in the calls that bind, map, flush or ask about memory.
    pub(super) fn manage_memory(&mut self, op: Op, payload: &[u8], env: &mut Env) -> Result<()> {
        match op {
            Op::BindBufferMemory | Op::BindImageMemory => {
                let call: view::BindBufferMemory = decode(payload)?;
                self.bind(call.buffer, call.memory, call.memory_offset, env);
            }
            Op::BindBufferMemory2 | Op::BindImageMemory2 => {
                for info in decode::<view::BindBufferMemory2>(payload)?.bind_infos {
                    self.bind(info.buffer, info.memory, info.memory_offset, env);
                }
            }
            Op::GetImageMemoryRequirements => {
                let call: view::GetImageMemoryRequirements = decode(payload)?;
                self.require(call.image, call.memory_requirements, env);
            }
            Op::GetImageMemoryRequirements2 => {
                let call: view::GetImageMemoryRequirements2 = decode(payload)?;
                let image = call.info.map(|it| it.image).unwrap_or_default();
                self.require(image, call.memory_requirements.map(|it| it.memory_requirements), env);
            }
            Op::MapMemory => {
                let call: view::MapMemory = decode(payload)?;
                self.map(call.memory, range::span(call.offset, call.size), env);
            }
            Op::MapMemory2 => {
                if let Some(info) = decode::<view::MapMemory2>(payload)?.memory_map_info {
                    self.map(info.memory, range::span(info.offset, info.size), env);
                }
            }
            Op::FlushMappedMemoryRanges => {
                for it in decode::<view::FlushMappedMemoryRanges>(payload)?.memory_ranges {
                    if let Some(State::Memory(allocation)) = self.slots.named(it.memory, env) {
                        allocation.unflushed.remove(&range::span(it.offset, it.size));
                    }
                }
            }
            Op::GetBufferDeviceAddress => {
                let call: view::GetBufferDeviceAddress = decode(payload)?;
                call.info.iter().for_each(|info| _ = self.publish(info.buffer, call.result, env));
            }
            _ => {}
        }
        Ok(())
    }

    fn require(
        &mut self,
        image: Id,
        requirements: Option<view::MemoryRequirements>,
        env: &mut Env,
    ) {
        if let Some(State::Resource(tracked)) = self.slots.named(image, env) {
            tracked.required_size = tracked.required_size.max(requirements.map(|it| it.size));
        }
    }

    fn map(&mut self, memory: Id, bytes: Span, env: &mut Env) {
        if let Some(State::Memory(allocation)) = self.slots.named(memory, env) {
            allocation.write(&bytes);
            allocation.was_mapped = true;
        }
    }

    fn bind(&mut self, id: Id, memory: Id, offset: u64, env: &mut Env) -> Option<()> {
        let (object, memory) = (env.peek(id)?.clone(), env.peek(memory)?.clone());
        let (resource, Body::Memory(properties)) = (object.resource()?, &memory.body) else {
            return None;
        };
        self.slots.of(&object)?;
        let required_size =
            resource.image().and_then(|_| self.slots.tracked(&object)?.required_size);
        let is_linear = resource.image().is_none_or(|image| image.is_linear);
        // Without its requirements, an image is at most the rest for the host and at least its texels.
        let [most, least] = match (resource.shape, required_size) {
            (Shape::Buffer { size }, _) | (_, Some(size)) => [size; 2],
            (Shape::Image(image), None) => {
                let texels = Format::of(image.format)
                    .map_or(1, |it| it.copy_span(image.aspects, image.extent, 1, 0, 0));
                [u64::MAX, texels]
            }
        };
        let clipped = |size| range::within(&(0..properties.size), &range::span(offset, size));
        let binding = Binding {
            memory: memory.clone(),
            bytes: clipped(if is_linear { most } else { least }),
        };
        if properties.is_host_visible && is_linear {
            resource.is_exposed.set();
            if resource.image().is_some() {
                resource.is_opaque.set();
            }
            if resource.device.is_blind || resource.image().is_some() && resource.is_storage {
                self.reachable.insert(object.slot);
            }
        }
        if properties.is_external {
            self.unchecked.add(Unchecked::ForeignMemory, 1);
            resource.estrange();
        }
        if let Err(plane) = resource.binding.set(binding) {
            self.slots.tracked(&object)?.more_bindings.push(plane);
            return None;
        }
        let allocation = self.slots.allocation(&memory)?;
        let bytes = clipped(least);
        if resource.image().is_some() || self.is_in_snapshot {
            allocation.write(&bytes);
        }
        let (mut aliases, mut depth) = (SmallVec::<[_; MAX_ALIASES]>::new(), 0);
        allocation.bound.overlapping(&bytes, |span, number| {
            depth += usize::from(span.start <= bytes.start);
            aliases.push((span, number));
        });
        // So many share its first byte. More may share a later one.
        if depth < MAX_ALIASES && aliases.len() + 1 >= MAX_ALIASES {
            depth = range::depth(aliases.iter().map(|alias| alias.0.clone()));
        }
        if depth >= MAX_ALIASES {
            self.unchecked.add(Unchecked::ForeignMemory, 1);
            allocation.write(&bytes);
            resource.estrange();
            return None;
        }
        allocation.bound.insert(&bytes, object.slot);
        // Those that come later are not listed, and may then write these unseen.
        let is_crowded = depth + 1 == MAX_ALIASES;
        let has_aliases = !aliases.is_empty();
        for number in
            aliases.into_iter().map(|alias| alias.1).chain(has_aliases.then_some(object.slot))
        {
            let resource = self.slots.at(number)?.object.resource()?;
            resource.is_aliased.set();
            if is_crowded {
                resource.estrange();
            }
        }
        Some(())
    }

    /// Takes a dying object out of everything that lists it by slot.
    #[inline]
    pub(super) fn unbind(&mut self, object: &Arc<Object>) {
        match &object.body {
            Body::Memory(_) => {
                self.unflushed.remove(&object.slot);
                self.stop_lingering(object);
            }
            Body::Resource(resource) => {
                self.reachable.remove(&object.slot);
                if let Some(address) = resource.address.get() {
                    self.addresses.remove(&(*address, object.id));
                }
                if let Some(binding) = resource.binding.get()
                    && let Some(Allocation { bound, .. }) = self.slots.allocation(&binding.memory)
                {
                    bound.remove(binding.bytes.start, object.slot);
                }
            }
            _ => {}
        }
    }

    pub(super) fn bind_sparse(&mut self, call: &view::QueueBindSparse, env: &mut Env) {
        for info in call.bind_info.flat_map(|it| it.buffer_binds) {
            for bind in info.binds {
                let Some(memory) = env.peek(bind.memory).cloned() else { continue };
                let binding = Binding { memory, bytes: range::span(bind.memory_offset, bind.size) };
                self.slots
                    .allocation(&binding.memory)
                    .into_iter()
                    .for_each(|it| it.write(&binding.bytes));
                if let Some(State::Resource(tracked)) =
                    self.slots.named(info.buffer, env).filter(|_| binding.is_host_visible())
                {
                    // Earlier work may still write through an earlier binding, so none is dropped.
                    tracked.more_bindings.retain(|known| !known.memory.is_dead());
                    match tracked
                        .more_bindings
                        .iter_mut()
                        .find(|known| known.memory.id == binding.memory.id)
                    {
                        Some(known) => known.bytes = range::hull(&known.bytes, &binding.bytes),
                        None => tracked.more_bindings.push(binding),
                    }
                }
            }
        }
    }

    /// From now on shaders can reach the buffer by its address, even those of work in flight.
    fn publish(&mut self, buffer: Id, address: u64, env: &mut Env) -> Option<()> {
        let object = env.peek(buffer).filter(|it| !it.is_dead())?.clone();
        let resource = object.resource()?;
        resource.address.set(address).ok()?;
        self.addresses.insert((address, buffer), object.clone());
        resource.is_opaque.set();
        if let Some(binding) = resource.binding.get() {
            self.slots.allocation(&binding.memory)?.write(&binding.bytes);
        }
        if resource.is_exposed.get()
            && self.reachable.insert(object.slot)
            && env.settings.memory_effects
        {
            for (queue, index) in self.queues.iter_mut().zip(0..=u8::MAX) {
                for (batch, serial) in queue
                    .pending
                    .iter_mut()
                    .zip(queue.seen + 1..)
                    .filter(|it| !wildness(it.0).is_empty())
                {
                    let (work, known) = (Point { queue: index, serial }.work(), batch.writes.len());
                    self.slots.list_bytes(
                        &object,
                        &EVERYTHING,
                        work,
                        DeviceUse::MayWrite,
                        &mut batch.writes,
                    );
                    self.output.started.extend_from_slice(&batch.writes[known..]);
                }
            }
        }
        Some(())
    }

    /// The buffer that holds a device address, with all its addresses.
    pub(super) fn buffer_at(&self, address: u64) -> Option<(Id, Span)> {
        let below = self.addresses.range(..=(address, Id(u64::MAX))).rev().take(MAX_ALIASES);
        let spans = below.filter_map(|((start, id), object)| match object.resource()?.shape {
            Shape::Buffer { size } => Some((*id, range::span(*start, size))),
            Shape::Image(_) => None,
        });
        spans.filter(|it| it.1.contains(&address)).max_by_key(|it| it.1.end)
    }

    /// Every byte that a batch may write and the host can see.
    pub(super) fn list_writes(&mut self, batch: &Batch, work: Work) -> Vec<DeviceAccess> {
        let (slots, mut writes) = (&mut self.slots, Vec::new());
        for run in &batch.runs {
            run.for_each(|recording| {
                for ((position, kind), span) in
                    recording.memory.iter().filter(|it| it.0.1 != DeviceUse::Reads)
                {
                    slots.list_bytes(
                        &recording.objects[*position].object,
                        span,
                        work,
                        *kind,
                        &mut writes,
                    );
                }
                let mut through = |descriptor: &crate::state::descriptors::Descriptor| {
                    if let Some((object, _)) = descriptor.object.as_ref().and_then(Object::shown) {
                        slots.list_bytes(
                            object,
                            &descriptor.reach(),
                            work,
                            DeviceUse::MayWrite,
                            &mut writes,
                        );
                    }
                };
                recording.pushed.iter().for_each(&mut through);
                for (set, positions) in &recording.arrays {
                    if let Body::Set { descriptors, .. } = &recording.programs[*set].object.body {
                        descriptors.lock().exposed(positions).for_each(&mut through);
                    }
                }
            });
        }
        let wild = wildness(batch);
        for number in
            self.reachable.iter().filter(|_| wild.intersects(Wild::ADDRESSED | Wild::IMAGES))
        {
            let Some(object) = slots.at(*number).map(|slot| slot.object.clone()) else { continue };
            if wild.contains(Wild::IMAGES)
                || object.resource().is_some_and(|it| it.image().is_none())
            {
                slots.list_bytes(&object, &EVERYTHING, work, DeviceUse::MayWrite, &mut writes);
            }
        }
        if writes.len() > 1 {
            let mut spans =
                Vec::from_iter(writes.drain(..).map(|it| ((it.memory, it.kind), it.bytes)));
            range::coalesce(&mut spans);
            writes.extend(spans.into_iter().map(|((memory, kind), bytes)| DeviceAccess {
                work,
                memory,
                bytes,
                kind,
            }));
        }
        writes
    }

    /// From now on a batch may read memory at any moment.
    pub(super) fn release(&mut self, point: Point, env: &mut Env) {
        let batch = self.queues[usize::from(point.queue)].batch_mut(point.serial);
        let Some(batch) = batch.filter(|it| !it.is_released && !it.is_held) else { return };
        batch.is_released = true;
        for run in batch.runs.iter().filter(|_| env.settings.memory_effects) {
            run.for_each(|recording| {
                for ((position, kind), span) in
                    recording.memory.iter().filter(|it| it.0.1 == DeviceUse::Reads)
                {
                    let object = &recording.objects[*position].object;
                    self.slots.list_bytes(
                        object,
                        span,
                        point.work(),
                        *kind,
                        &mut self.output.started,
                    );
                }
            });
        }
        self.unflushed.retain(|number| {
            let Some(super::Slot { object, state: State::Memory(allocation), .. }) =
                self.slots.at(*number)
            else {
                return false;
            };
            let changed = |bytes: &Span| allocation.unflushed.get(bytes).next().map(|it| it.0);
            if let Some((fault, bytes)) =
                find_reader(batch, object.id, changed, |it| Kind::Unflushed(Unflushed(it)))
            {
                env.faults.push(fault);
                allocation.unflushed.remove(&bytes);
            }
            !allocation.unflushed.is_empty()
        });
    }

    /// The host changed bytes without flushing them.
    pub fn note_unflushed(&mut self, memory: &Object, bytes: &Span) {
        if let Some(Allocation { unflushed, .. }) =
            self.slots.allocation(memory).filter(|it| it.unflushed.len() < MAX_PIECES)
        {
            unflushed.set(bytes, ());
            self.unflushed.insert(memory.slot);
        }
    }

    /// The host changed bytes while work that reads them was pending.
    pub fn blame_host_write(&self, memory: Id, bytes: &Span) -> Option<Fault> {
        let changed = |read: &Span| Some(range::common(read, bytes)).filter(|it| !it.is_empty());
        let mut released =
            self.queues.iter().flat_map(|queue| &queue.pending).filter(|batch| batch.is_released);
        released
            .find_map(|batch| find_reader(batch, memory, changed, Kind::HostWrite))
            .map(|found| found.0)
    }
}

impl super::Slots {
    fn list_bytes(
        &mut self,
        object: &Object,
        span: &Span,
        work: Work,
        kind: DeviceUse,
        list: &mut Vec<DeviceAccess>,
    ) {
        let Some((resource, tracked)) = object.resource().zip(self.tracked(object)) else { return };
        let own = resource.binding.get().map(|it| (it, it.bytes_of(resource, span), kind));
        let more = tracked.more_bindings.iter().filter(|_| kind != DeviceUse::Reads);
        for (binding, bytes, kind) in
            own.into_iter().chain(more.map(|it| (it, it.bytes.clone(), DeviceUse::MayWrite)))
        {
            if binding.is_host_visible() && !bytes.is_empty() {
                list.push(DeviceAccess { work, memory: binding.memory.id, bytes, kind });
            }
        }
    }
}

fn wildness(batch: &Batch) -> Wild {
    let mut wild = Wild::empty();
    batch.runs.iter().for_each(|run| run.for_each(|recording| wild |= recording.wild));
    wild
}

/// Finds where a batch reads bytes of `memory` in which `changed` finds some. Returns the fault, and
/// all the bytes of that read.
fn find_reader(
    batch: &Batch,
    memory: Id,
    changed: impl Fn(&Span) -> Option<Span>,
    kind: fn(HostWrite) -> Kind,
) -> Option<(Fault, Span)> {
    let mut search = |recording: &Recording| {
        let mut reads = recording.memory.iter().filter(|it| it.0.1 == DeviceUse::Reads);
        reads.find_map(|((position, _), span)| {
            let object = &recording.objects[*position].object;
            let binding = object.resource()?.binding.get().filter(|it| it.memory.id == memory)?;
            let read = range::within(&binding.bytes, span);
            let bytes = changed(&read)?;
            let span = bytes.start - binding.bytes.start..bytes.end - binding.bytes.start;
            let reader = recording.steps.iter().find_map(|step| match &step.action {
                Action::Read { access, .. }
                    if step.resource == *position && range::overlap(&step.span, &span) =>
                {
                    Some(access.it)
                }
                _ => None,
            });
            let is_certain = reader.is_some_and(|it| !it.traits.contains(Traits::LIKELY));
            let kind =
                kind(HostWrite { read: reader.and_then(|it| recording.site(it.born)), is_certain });
            let fault = Fault::in_part(batch.at.clone(), object, &span, kind);
            Some((Fault { others: vec![binding.memory.clone()], ..fault }, read))
        })
    };
    batch.runs.iter().find_map(|run| run.find_map(&mut search))
}
