//! The calls that would make every living object again.
//!
//! Each is kept as it was encoded and numbered as it came, so the original order is always a valid
//! one. What a call needs is of two sorts. An *input*, such as a shader module, may be destroyed once
//! the call returns: the call's record keeps the input's, and a snapshot makes and destroys it again.
//! A *foundation*, such as a view's image, takes the object's use with it: that object is left out.

use super::Call;
use super::script::Script;
use crate::codec::{Id, IdMap, Reader, Result, walk};
use crate::format::MetaKind;
use crate::format::annotation::StackId;
use crate::schema::{self, Command, HandleType, Lifecycle, Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Bounds the notes of an object that is asked something new in every frame.
const NOTE_LIMIT: usize = 4096;

/// Gives the payload to write in place of a kept call's, if that differs.
pub type Amend<'a> = &'a dyn Fn(Call, &Made) -> Option<Vec<u8>>;

#[derive(Default)]
pub struct Record {
    number: u64,
    /// Metadata blocks that precede the call.
    metas: Vec<(MetaKind, Vec<u8>)>,
    call: Option<(&'static Command, StackId)>,
    /// Most are short enough to need no allocation of their own.
    payload: SmallVec<[u8; 96]>,
    uses: SmallVec<[Id; 2]>,
    inputs: Vec<Arc<Record>>,
    makes: SmallVec<[(HandleType, Id); 1]>,
}

pub struct Object {
    pub ty: HandleType,
    /// Null for what belongs to an instance.
    pub device: Id,
    /// What takes it along when it ends.
    pub parent: Id,
    /// `None` for descriptor sets and command buffers, which are allocated again one by one.
    pub record: Option<Arc<Record>>,
    /// Later calls that are part of making it: bindings, names, and queries that replay learns from.
    notes: SmallVec<[Arc<Record>; 2]>,
}

/// Which of several calls of one command about one object are kept.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    Latest,
    Distinct,
    /// Asking for a count and asking for the elements differ in size; a changed answer does not.
    OnePerSize,
}

fn keeping(op: Op) -> Option<Keep> {
    use Op::*;
    Some(match op {
        SetDebugUtilsObjectNameEXT | DebugMarkerSetObjectNameEXT | SetDeviceMemoryPriorityEXT => {
            Keep::Latest
        }
        BindBufferMemory | BindBufferMemory2 | BindImageMemory | BindImageMemory2 => Keep::Distinct,
        GetDeviceQueue | GetDeviceQueue2 | GetPhysicalDeviceSurfaceSupportKHR => Keep::Distinct,
        GetBufferMemoryRequirements | GetBufferMemoryRequirements2 => Keep::Distinct,
        GetImageMemoryRequirements | GetImageMemoryRequirements2 => Keep::Distinct,
        GetImageSubresourceLayout | GetImageSubresourceLayout2 => Keep::Distinct,
        GetBufferDeviceAddress | GetAccelerationStructureDeviceAddressKHR => Keep::Distinct,
        GetRayTracingShaderGroupHandlesKHR | GetDisplayPlaneSupportedDisplaysKHR => Keep::Distinct,
        EnumeratePhysicalDevices
        | EnumeratePhysicalDeviceGroups
        | GetDisplayModeProperties2KHR
        | GetDisplayModePropertiesKHR
        | GetImageSparseMemoryRequirements
        | GetImageSparseMemoryRequirements2
        | GetPhysicalDeviceDisplayProperties2KHR
        | GetPhysicalDeviceDisplayPropertiesKHR
        | GetPhysicalDeviceFeatures
        | GetPhysicalDeviceFeatures2
        | GetPhysicalDeviceMemoryProperties
        | GetPhysicalDeviceMemoryProperties2
        | GetPhysicalDeviceProperties
        | GetPhysicalDeviceProperties2
        | GetPhysicalDeviceQueueFamilyProperties
        | GetPhysicalDeviceQueueFamilyProperties2
        | GetPhysicalDeviceSurfaceCapabilities2KHR
        | GetPhysicalDeviceSurfaceCapabilitiesKHR
        | GetPhysicalDeviceSurfaceFormats2KHR
        | GetPhysicalDeviceSurfaceFormatsKHR
        | GetPhysicalDeviceSurfacePresentModesKHR
        | GetSwapchainImagesKHR => Keep::OnePerSize,
        _ => return None,
    })
}

#[inline]
pub fn is_binding(op: Op) -> bool {
    matches!(
        op,
        Op::BindBufferMemory | Op::BindBufferMemory2 | Op::BindImageMemory | Op::BindImageMemory2
    )
}

fn is_input(ty: HandleType) -> bool {
    use HandleType as T;
    [
        T::DEFERRED_OPERATION_KHR,
        T::DESCRIPTOR_SET_LAYOUT,
        T::DESCRIPTOR_UPDATE_TEMPLATE,
        T::PIPELINE,
        T::PIPELINE_BINARY_KHR,
        T::PIPELINE_CACHE,
        T::PIPELINE_LAYOUT,
        T::RENDER_PASS,
        T::SAMPLER,
        T::SAMPLER_YCBCR_CONVERSION,
        T::SHADER_EXT,
        T::SHADER_MODULE,
        T::VALIDATION_CACHE_EXT,
    ]
    .contains(&ty)
}

#[derive(Default)]
pub struct Objects {
    living: IdMap<Object>,
    /// A device's are not listed: they are most objects, and are looked for when it ends.
    children: FxHashMap<Id, FxHashSet<Id>>,
    records: u64,
    /// Metadata that belongs to the next call.
    metas: Vec<(MetaKind, Vec<u8>)>,
}

/// What a snapshot has made so far.
#[derive(Default)]
pub struct Made {
    usable: FxHashSet<Id>,
    /// Inputs that the application has destroyed, with the call that made them.
    temporary: Vec<(HandleType, Id, Arc<Record>)>,
}

impl Made {
    pub fn has(&self, id: Id) -> bool {
        self.usable.contains(&id)
    }

    /// Whether the snapshot has every object that a command needs, but for its command buffer.
    pub fn has_all_of(&self, call: Call) -> bool {
        let mut has_all = true;
        let walked = walk::handles(call.command, call.payload, |field, id| {
            has_all &= field.may_be_ignored
                || self.has(id)
                || std::ptr::eq(field, &call.command.parameters[0]);
        });
        walked.is_ok() && has_all
    }

    pub fn add(&mut self, id: Id) {
        self.usable.insert(id);
    }

    pub fn destroy_temporaries(&self, script: &mut Script) {
        for (ty, id, record) in self.temporary.iter().rev() {
            let name = ty.get().name.replacen("Vk", "vkDestroy", 1);
            // A device that has only the extension lacks the core name.
            let is_alias = record.call.is_some_and(|call| call.0.name.ends_with("KHR"));
            let alias = is_alias.then(|| schema::command_by_name(&format!("{name}KHR"))).flatten();
            if let Some(command) = alias.or_else(|| schema::command_by_name(&name)) {
                script.destroy(command, record.uses[0].0, id.0);
            }
        }
    }
}

impl Objects {
    pub fn get(&self, id: Id) -> Option<&Object> {
        self.living.get(&id)
    }

    pub fn device_of(&self, id: Id) -> Id {
        self.get(id).map_or(Id::NULL, |object| object.device)
    }

    /// In order of creation.
    pub fn of_type(&self, ty: HandleType) -> Vec<Id> {
        let found = self.living.iter().filter(|entry| entry.1.ty == ty);
        let mut ids: Vec<Id> = found.map(|entry| *entry.0).collect();
        ids.sort_unstable();
        ids
    }

    pub fn of_device(&self, device: Id, ty: HandleType) -> impl Iterator<Item = Id> {
        self.of_type(ty).into_iter().filter(move |id| self.device_of(*id) == device)
    }

    pub fn children(&self, parent: Id) -> impl Iterator<Item = Id> {
        self.children.get(&parent).into_iter().flatten().copied()
    }

    pub fn add(&mut self, id: Id, ty: HandleType, device: Id, parent: Id) {
        self.insert(id, ty, device, parent, None);
    }

    fn insert(
        &mut self,
        id: Id,
        ty: HandleType,
        device: Id,
        parent: Id,
        record: Option<Arc<Record>>,
    ) {
        self.living.insert(id, Object { ty, device, parent, record, notes: SmallVec::new() });
        if parent != device {
            self.children.entry(parent).or_default().insert(id);
        }
    }

    /// Ends an object and all that goes with it.
    pub fn end(&mut self, id: Id, ended: &mut dyn FnMut(Id, Object)) {
        self.end_children(id, ended);
        let Some(object) = self.living.remove(&id) else { return };
        if object.ty == HandleType::DEVICE {
            let own = self.living.iter().filter(|entry| entry.1.parent == id).map(|entry| *entry.0);
            Vec::from_iter(own).into_iter().for_each(|child| self.end(child, ended));
        }
        self.children.get_mut(&object.parent).map(|siblings| siblings.remove(&id));
        ended(id, object);
    }

    pub fn end_children(&mut self, parent: Id, ended: &mut dyn FnMut(Id, Object)) {
        self.children.remove(&parent).into_iter().flatten().for_each(|id| self.end(id, ended));
    }

    pub fn meta(&mut self, kind: MetaKind, fields: &[u8]) {
        match kind {
            MetaKind::DEVICE_PROPERTIES | MetaKind::MEMORY_PROPERTIES => {}
            // A snapshot reads contents afresh.
            MetaKind::BEGIN_INIT | MetaKind::END_INIT => return,
            MetaKind::INIT_BUFFER | MetaKind::INIT_IMAGE => return,
            _ => return self.metas.push((kind, fields.into())),
        }
        let id = Reader::new(fields).read().unwrap_or_default();
        let describes = |note: &Arc<Record>| note.metas.iter().any(|meta| meta.0 == kind);
        if let Some(physical) = self.living.get_mut(&id)
            && !physical.notes.iter().any(describes)
        {
            self.records += 1;
            let metas = vec![(kind, fields.into())];
            physical.notes.push(Record { number: self.records, metas, ..Record::default() }.into());
        }
    }

    /// Keeps a successful call if it is part of making an object.
    pub fn observe(&mut self, call: Call) -> Result<()> {
        let keep = keeping(call.command.op);
        if keep.is_none() && call.command.lifecycle != Lifecycle::Creates {
            return Ok(());
        }
        self.records += 1;
        let mut record = Record {
            number: self.records,
            metas: std::mem::take(&mut self.metas),
            call: Some((call.command, call.stack)),
            payload: SmallVec::from_slice(call.payload),
            ..Record::default()
        };
        walk::handles(call.command, call.payload, |field, id| match self.living.get(&id) {
            Some(_) if field.output || field.name == "oldSwapchain" => {}
            Some(used) if field.may_be_ignored && !is_input(used.ty) && keep.is_none() => {
                record.uses.extend((used.ty == HandleType::IMAGE_VIEW).then_some(id));
            }
            Some(used) if !record.uses.contains(&id) => {
                record.uses.push(id);
                record.inputs.extend(used.record.as_ref().filter(|_| is_input(used.ty)).cloned());
            }
            Some(_) => {}
            None => {
                let is_retrieved = keep.is_some() && is_retrieved(field.ty);
                if let (Type::Handle(ty), true) = (field.ty, field.output || is_retrieved) {
                    record.makes.push((ty, id));
                }
            }
        })?;
        let first = record.uses.first().copied().unwrap_or_default();
        let subject = record.uses.get(1).copied().unwrap_or(first);
        if keep.is_some() {
            // A note that kept its subject's record would make a dead object again.
            record.inputs.clear();
        }
        let is_device = self.get(first).is_some_and(|first| first.ty == HandleType::DEVICE);
        let (device, record) = (if is_device { first } else { Id::NULL }, Arc::new(record));
        for &(ty, id) in &record.makes {
            let parent = if keep.is_some() { subject } else { first };
            self.insert(id, ty, device, parent, Some(record.clone()));
        }
        if let Some((keep, subject)) = keep.zip(self.living.get_mut(&subject)) {
            subject.note(keep, record);
        }
        Ok(())
    }

    /// Makes every object that has a record, and what they and `inputs` need.
    pub fn write(&self, inputs: Vec<Arc<Record>>, amend: Amend, script: &mut Script) -> Made {
        let recorded = self.living.values().filter(|object| object.record.is_some());
        let mut open = inputs;
        open.extend(recorded.flat_map(|object| object.record.iter().chain(&object.notes)).cloned());
        let mut records = BTreeMap::new();
        while let Some(record) = open.pop() {
            if records.insert(record.number, record.clone()).is_none() {
                open.extend(record.inputs.iter().cloned());
            }
        }
        let mut made = Made::default();
        for record in records.into_values() {
            if record.write(&made, amend, script) {
                for &(ty, id) in &record.makes {
                    made.add(id);
                    if !self.living.contains_key(&id) && is_input(ty) {
                        made.temporary.push((ty, id, record.clone()));
                    }
                }
            } else if record.call.is_some_and(|call| is_binding(call.0.op)) {
                made.usable.remove(&record.uses[1]);
            }
        }
        made
    }

    /// Writes the notes of an object that has no record.
    pub fn write_notes(&self, id: Id, made: &Made, script: &mut Script) {
        let notes = self.get(id).into_iter().flat_map(|object| &object.notes);
        notes.for_each(|note| _ = note.write(made, &|_, _| None, script));
    }
}

fn is_retrieved(ty: Type) -> bool {
    use HandleType as T;
    [T::PHYSICAL_DEVICE, T::DISPLAY_KHR, T::DISPLAY_MODE_KHR].map(Type::Handle).contains(&ty)
}

impl Object {
    fn note(&mut self, keep: Keep, record: Arc<Record>) {
        let op = |record: &Record| record.call.map(|call| call.0.op);
        let earlier = self.notes.iter().position(|note| {
            op(note) == op(&record)
                && match keep {
                    Keep::Latest => true,
                    Keep::Distinct => note.payload == record.payload,
                    Keep::OnePerSize => note.payload.len() == record.payload.len(),
                }
        });
        match earlier {
            Some(at) if keep == Keep::Latest => self.notes[at] = record,
            None if self.notes.len() < NOTE_LIMIT => self.notes.push(record),
            _ => {}
        }
    }

    /// Whether a recorded command buffer may still name it now that it has been destroyed.
    pub fn outlives_destruction(&self) -> bool {
        use HandleType as T;
        [T::PIPELINE_LAYOUT, T::DESCRIPTOR_UPDATE_TEMPLATE, T::RENDER_PASS].contains(&self.ty)
    }
}

impl Record {
    /// Says whether all that it uses was there.
    fn write(&self, made: &Made, amend: Amend, script: &mut Script) -> bool {
        if !self.uses.iter().all(|id| made.has(*id)) {
            return false;
        }
        self.metas.iter().for_each(|(kind, fields)| script.meta(*kind, fields, &[]));
        if let Some((command, stack)) = self.call {
            let call = Call { command, payload: &self.payload, stack };
            let amended = amend(call, made);
            script.copy(Call { payload: amended.as_deref().unwrap_or(call.payload), ..call });
        }
        true
    }
}
