//! What each descriptor set holds.
//!
//! A set is one flat array: its bindings in the order of their numbers, each with its elements. An
//! update that runs past a binding's end so continues in the next, as Vulkan says it does.
//!
//! Programs allocate thousands of sets in a frame, so one is among the [`Objects`] only once it has a name.

use super::Call;
use super::objects::{Made, Objects, Record};
use super::script::Script;
use crate::codec::view::{self, decode};
use crate::codec::{Id, IdMap, Result};
use crate::schema::{self, HandleType, Op, vk};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::sync::Arc;

/// A larger array is not kept for another set, which may need little of it.
const SPARE_SIZE: usize = 32;

#[derive(Clone, Copy, Default)]
enum Descriptor {
    #[default]
    Unwritten,
    Image {
        ty: u32,
        layout: u32,
        sampler: Id,
        view: Id,
    },
    Buffer {
        ty: u32,
        buffer: Id,
        offset: u64,
        range: u64,
    },
    /// A buffer view or an acceleration structure.
    Handle {
        ty: u32,
        id: Id,
    },
    /// One byte of an inline uniform block.
    Byte(u8),
}

struct Binding {
    number: u32,
    /// The place of its first element.
    first: usize,
    ty: u32,
    immutable_samplers: Vec<Id>,
}

struct Layout {
    id: Id,
    record: Option<Arc<Record>>,
    bindings: Vec<Binding>,
    size: usize,
}

struct Set {
    pool: Id,
    /// Its place in the pool's list.
    slot: usize,
    layout: Arc<Layout>,
    variable_count: Option<u32>,
    /// As far as the last one that was written.
    descriptors: Vec<Descriptor>,
}

#[derive(Default)]
pub struct Descriptors {
    layouts: FxHashMap<Id, Arc<Layout>>,
    templates: FxHashMap<Id, Vec<view::DescriptorUpdateTemplateEntry>>,
    sets: IdMap<Set>,
    pools: FxHashMap<Id, Vec<Id>>,
    /// The emptied arrays of sets that have gone, for new ones.
    spare: Vec<Vec<Descriptor>>,
}

impl Descriptor {
    fn image(ty: u32, info: view::DescriptorImageInfo) -> Self {
        let has_sampler = ty <= vk::DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
        let sampler = if has_sampler { info.sampler } else { Id::NULL };
        let view = if ty == vk::DESCRIPTOR_TYPE_SAMPLER { Id::NULL } else { info.image_view };
        Self::Image { ty, layout: info.image_layout, sampler, view }
    }

    fn buffer(ty: u32, info: view::DescriptorBufferInfo) -> Self {
        Self::Buffer { ty, buffer: info.buffer, offset: info.offset, range: info.range }
    }

    /// Its type, if it can be written again.
    fn restorable_type(self, binding: &Binding, made: &Made) -> Option<u32> {
        let exists = |id: Id| id.is_null() || made.has(id);
        match self {
            Self::Unwritten => None,
            Self::Image { ty, view, .. } if !binding.immutable_samplers.is_empty() => {
                (ty != vk::DESCRIPTOR_TYPE_SAMPLER && exists(view)).then_some(ty)
            }
            Self::Image { ty, sampler, view, .. } => {
                (exists(sampler) && exists(view)).then_some(ty)
            }
            Self::Buffer { ty, buffer: id, .. } | Self::Handle { ty, id } => {
                exists(id).then_some(ty)
            }
            Self::Byte(_) => Some(vk::DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK),
        }
    }

    fn argument(self, binding: &Binding) -> Value {
        match self {
            Self::Unwritten => Value::Null,
            Self::Image { layout, sampler, view, .. } => {
                let sampler = if binding.immutable_samplers.is_empty() { sampler.0 } else { 0 };
                json!({"sampler": sampler, "imageView": view.0, "imageLayout": layout})
            }
            Self::Buffer { buffer, offset, range, .. } => {
                json!({"buffer": buffer.0, "offset": offset, "range": range})
            }
            Self::Handle { id, .. } => id.0.into(),
            Self::Byte(byte) => byte.into(),
        }
    }
}

impl Set {
    fn place(&self, binding: u32, element: u32) -> usize {
        let bindings = &self.layout.bindings;
        let at = bindings.binary_search_by_key(&binding, |binding| binding.number);
        at.map_or(self.layout.size, |at| bindings[at].first + element as usize)
    }

    /// With its immutable sampler, which a copy takes along.
    fn get(&self, place: usize) -> Descriptor {
        let (held, bindings) =
            (self.descriptors.get(place).copied().unwrap_or_default(), &self.layout.bindings);
        let binding = &bindings[bindings.partition_point(|it| it.first <= place) - 1];
        match (binding.immutable_samplers.get(place - binding.first), held) {
            (Some(&sampler), Descriptor::Image { ty, layout, view, .. }) => {
                Descriptor::Image { ty, layout, sampler, view }
            }
            (Some(&sampler), _) if binding.ty == vk::DESCRIPTOR_TYPE_SAMPLER => {
                Descriptor::Image { ty: binding.ty, layout: 0, sampler, view: Id::NULL }
            }
            _ => held,
        }
    }

    fn put(&mut self, first: usize, new: impl Iterator<Item = Descriptor>) {
        for (descriptor, place) in new.zip(first..self.layout.size) {
            if place >= self.descriptors.len() {
                self.descriptors.resize(place + 1, Descriptor::Unwritten);
            }
            self.descriptors[place] = descriptor;
        }
    }

    fn update(&mut self, write: view::WriteDescriptorSet) {
        let (ty, first) =
            (write.descriptor_type, self.place(write.dst_binding, write.dst_array_element));
        match ty {
            vk::DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK => {
                let block = write.next.find::<view::WriteDescriptorSetInlineUniformBlock>();
                self.put(first, block.into_iter().flat_map(|it| it.data).map(Descriptor::Byte));
            }
            vk::DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR => {
                let link = write.next.find::<view::WriteDescriptorSetAccelerationStructureKHR>();
                let structures = link.into_iter().flat_map(|it| it.acceleration_structures);
                self.put(first, structures.map(|id| Descriptor::Handle { ty, id }));
            }
            // The encoder has left out the arrays that this type does not use.
            _ => {
                self.put(first, write.image_info.map(|info| Descriptor::image(ty, info)));
                self.put(first, write.buffer_info.map(|info| Descriptor::buffer(ty, info)));
                self.put(first, write.texel_buffer_view.map(|id| Descriptor::Handle { ty, id }));
            }
        }
    }

    fn apply(
        &mut self,
        entry: &view::DescriptorUpdateTemplateEntry,
        data: &mut view::TemplateData,
    ) {
        let ty = entry.descriptor_type;
        let next = || match ty {
            vk::DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK => {
                data.inline_bytes.next().map(Descriptor::Byte)
            }
            vk::DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR => {
                data.acceleration_structures.next().map(|id| Descriptor::Handle { ty, id })
            }
            vk::DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER | vk::DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER => {
                data.texel_views.next().map(|id| Descriptor::Handle { ty, id })
            }
            _ if schema::is_image_descriptor(ty) => {
                data.images.next().map(|info| Descriptor::image(ty, info))
            }
            _ => data.buffers.next().map(|info| Descriptor::buffer(ty, info)),
        };
        let new = std::iter::from_fn(next).take(entry.descriptor_count as usize);
        self.put(self.place(entry.dst_binding, entry.dst_array_element), new);
    }

    /// One `VkWriteDescriptorSet` for each run of restorable descriptors.
    fn writes(&self, id: Id, made: &Made) -> Vec<Value> {
        let (bindings, mut writes) = (&self.layout.bindings, Vec::new());
        for (at, binding) in bindings.iter().enumerate() {
            let end = bindings.get(at + 1).map_or(usize::MAX, |next| next.first);
            let own = self.descriptors.get(binding.first..end.min(self.descriptors.len()));
            let type_of = |descriptor: &Descriptor| descriptor.restorable_type(binding, made);
            let mut element = 0;
            for run in own.unwrap_or_default().chunk_by(|a, b| type_of(a) == type_of(b)) {
                if let Some(ty) = type_of(&run[0]) {
                    let mut write = json!({
                        "dstSet": id.0,
                        "dstBinding": binding.number,
                        "dstArrayElement": element,
                        "descriptorCount": run.len(),
                        "descriptorType": ty,
                    });
                    let (member, value) = array_of(run, ty, binding);
                    write[member] = value;
                    writes.push(write);
                }
                element += run.len();
            }
        }
        writes
    }
}

/// The member of a `VkWriteDescriptorSet` that carries these descriptors, and its value.
fn array_of(run: &[Descriptor], ty: u32, binding: &Binding) -> (&'static str, Value) {
    let array: Value = run.iter().map(|descriptor| descriptor.argument(binding)).collect();
    match run[0] {
        Descriptor::Image { .. } => ("pImageInfo", array),
        Descriptor::Buffer { .. } => ("pBufferInfo", array),
        Descriptor::Byte(_) => {
            let s_type = vk::STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET_INLINE_UNIFORM_BLOCK;
            ("pNext", json!({"sType": s_type, "pData": array}))
        }
        _ if ty == vk::DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR => {
            let s_type = vk::STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET_ACCELERATION_STRUCTURE_KHR;
            ("pNext", json!({"sType": s_type, "pAccelerationStructures": array}))
        }
        _ => ("pTexelBufferView", array),
    }
}

impl Descriptors {
    pub fn observe(&mut self, call: Call, objects: &Objects) -> Result<()> {
        match call.command.op {
            Op::CreateDescriptorSetLayout => self.add_layout(decode(call.payload)?, objects),
            Op::CreateDescriptorUpdateTemplate => {
                let call: view::CreateDescriptorUpdateTemplate = decode(call.payload)?;
                let entries = call.create_info.map(|info| info.descriptor_update_entries.collect());
                self.templates.extend(call.descriptor_update_template.zip(entries));
            }
            Op::AllocateDescriptorSets => self.allocate(decode(call.payload)?),
            Op::ResetDescriptorPool => {
                self.empty(decode::<view::ResetDescriptorPool>(call.payload)?.descriptor_pool);
            }
            Op::UpdateDescriptorSets => {
                let call: view::UpdateDescriptorSets = decode(call.payload)?;
                for write in call.descriptor_writes {
                    self.sets.entry(write.dst_set).and_modify(|set| set.update(write));
                }
                call.descriptor_copies.for_each(|copy| self.copy(copy));
            }
            Op::UpdateDescriptorSetWithTemplate => {
                let mut call: view::UpdateDescriptorSetWithTemplate = decode(call.payload)?;
                let entries = self.templates.get(&call.descriptor_update_template);
                if let Some((set, entries)) = self.sets.get_mut(&call.descriptor_set).zip(entries) {
                    entries.iter().for_each(|entry| set.apply(entry, &mut call.data));
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn forget(&mut self, id: Id, ty: HandleType) {
        match ty {
            HandleType::DESCRIPTOR_POOL => {
                self.empty(id);
                self.pools.remove(&id);
            }
            HandleType::DESCRIPTOR_SET_LAYOUT => drop(self.layouts.remove(&id)),
            HandleType::DESCRIPTOR_UPDATE_TEMPLATE => drop(self.templates.remove(&id)),
            _ => {}
        }
    }

    pub fn pool_of(&self, set: Id) -> Option<Id> {
        self.sets.get(&set).map(|set| set.pool)
    }

    pub fn free(&mut self, id: Id) {
        let Some(Set { pool, slot, .. }) = self.sets.remove(&id) else { return };
        let Some(listed) = self.pools.get_mut(&pool) else { return };
        listed.swap_remove(slot);
        if let Some(moved) = listed.get(slot).and_then(|moved| self.sets.get_mut(moved)) {
            moved.slot = slot;
        }
    }

    fn empty(&mut self, pool: Id) {
        let listed = self.pools.get_mut(&pool).into_iter().flat_map(|listed| listed.drain(..));
        for Set { mut descriptors, .. } in listed.filter_map(|id| self.sets.remove(&id)) {
            descriptors.clear();
            self.spare.extend((descriptors.capacity() <= SPARE_SIZE).then_some(descriptors));
        }
    }

    fn add_layout(&mut self, call: view::CreateDescriptorSetLayout, objects: &Objects) {
        let Some((info, id)) = call.create_info.zip(call.set_layout) else { return };
        let mut declared: Vec<_> = info.bindings.collect();
        declared.sort_unstable_by_key(|binding| binding.binding);
        let record = objects.get(id).and_then(|layout| layout.record.clone());
        let mut layout = Layout { id, record, bindings: Vec::new(), size: 0 };
        for binding in declared {
            layout.bindings.push(Binding {
                number: binding.binding,
                first: layout.size,
                ty: binding.descriptor_type,
                immutable_samplers: binding.immutable_samplers.collect(),
            });
            layout.size = layout.size.saturating_add(binding.descriptor_count as usize);
        }
        self.layouts.insert(id, layout.into());
    }

    fn allocate(&mut self, call: view::AllocateDescriptorSets) {
        let Some(info) = call.allocate_info else { return };
        let counts = info.next.find::<view::DescriptorSetVariableDescriptorCountAllocateInfo>();
        let mut counts = counts.map(|counts| counts.descriptor_counts).unwrap_or_default();
        let (pool, listed) =
            (info.descriptor_pool, self.pools.entry(info.descriptor_pool).or_default());
        for (id, layout) in call.descriptor_sets.zip(info.set_layouts) {
            let variable_count = counts.next();
            if let Some(layout) = self.layouts.get(&layout).cloned() {
                let (slot, descriptors) = (listed.len(), self.spare.pop().unwrap_or_default());
                self.sets.insert(id, Set { pool, slot, layout, variable_count, descriptors });
                listed.push(id);
            }
        }
    }

    fn copy(&mut self, copy: view::CopyDescriptorSet) {
        let Some(source) = self.sets.get(&copy.src_set) else { return };
        let first = source.place(copy.src_binding, copy.src_array_element);
        let places = (first..source.layout.size).take(copy.descriptor_count as usize);
        let copied: Vec<_> = places.map(|place| source.get(place)).collect();
        if let Some(set) = self.sets.get_mut(&copy.dst_set) {
            set.put(set.place(copy.dst_binding, copy.dst_array_element), copied.into_iter());
        }
    }

    /// The records of the layouts of living sets.
    pub fn inputs(&self) -> impl Iterator<Item = Arc<Record>> {
        self.sets.values().filter_map(|set| set.layout.record.clone())
    }

    pub fn write(&self, objects: &Objects, made: &mut Made, script: &mut Script) {
        let mut sets = Vec::from_iter(&self.sets);
        sets.sort_unstable_by_key(|(id, _)| **id);
        for (&id, set) in sets {
            let s_type = vk::STRUCTURE_TYPE_DESCRIPTOR_SET_VARIABLE_DESCRIPTOR_COUNT_ALLOCATE_INFO;
            let counts =
                set.variable_count.map(|it| json!({"sType": s_type, "pDescriptorCounts": [it]}));
            let (device, pool, layout) =
                (objects.device_of(set.pool).0, set.pool.0, set.layout.id.0);
            let info = json!({"pNext": counts, "descriptorPool": pool, "pSetLayouts": [layout]});
            script.call(
                "vkAllocateDescriptorSets",
                json!({"device": device, "pAllocateInfo": info, "pDescriptorSets": [id.0]}),
            );
            made.add(id);
            objects.write_notes(id, made, script);
            let writes = set.writes(id, made);
            if !writes.is_empty() {
                let mut update = json!({"device": device});
                update["pDescriptorWrites"] = writes.into();
                script.call("vkUpdateDescriptorSets", update);
            }
        }
    }
}
