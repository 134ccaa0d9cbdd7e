//! What a descriptor set holds.
//!
//! Descriptors are numbered through all bindings, as updates run on from one binding into the next.
//! The first few lie in a vector and the rest in a tree, so a bindless set costs by what is written.

use super::Env;
use super::object::{Body, Object, Resource, View, Window};
use crate::codec::Id;
use crate::codec::view::CopyDescriptorSet;
use crate::lower::descriptor::{Binding, SetLayout, Written};
use crate::range::{self, Span};
use crate::schema::{HandleType, vk};
use smallvec::SmallVec;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

const DENSE: u64 = 128;

#[derive(Clone)]
pub struct Descriptor {
    /// A buffer or a view.
    pub object: Option<Arc<Object>>,
    pub sampler: Option<Arc<Object>>,
    pub ty: u32,
    pub layout: u32,
    pub bytes: Span,
}

pub fn is_storage(descriptor_type: u32) -> bool {
    matches!(
        descriptor_type,
        vk::DESCRIPTOR_TYPE_STORAGE_IMAGE
            | vk::DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER
            | vk::DESCRIPTOR_TYPE_STORAGE_BUFFER
            | vk::DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC
    )
}

impl Descriptor {
    /// The bytes of its resource that it can reach, whatever the dynamic offset.
    pub fn reach(&self) -> Span {
        match self.object.as_ref().map(|object| &object.body) {
            Some(Body::View(View { window: Window::Bytes(bytes), .. })) => bytes.clone(),
            _ if self.ty == vk::DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC => {
                self.bytes.start..u64::MAX
            }
            _ => self.bytes.clone(),
        }
    }

    /// The resource that a shader could write through it.
    fn writable(&self) -> Option<&Resource> {
        Some(self.object.as_ref().filter(|_| is_storage(self.ty))?.shown()?.1)
    }
}

#[derive(Default)]
pub struct Descriptors {
    pub layout: Option<Arc<SetLayout>>,
    dense: SmallVec<[Option<Descriptor>; 1]>,
    sparse: Option<Box<Sparse>>,
}

#[derive(Default)]
struct Sparse {
    /// Each with whether `exposed` counts it.
    all: BTreeMap<u64, (Descriptor, bool)>,
    /// Those through which a shader could write bytes that the host can see. Every submit lists
    /// them, so the ones of one object in a block of positions are merged, and counted.
    exposed: BTreeMap<(u64, Id), (Descriptor, u32)>,
}

impl Sparse {
    const BLOCK: u64 = 4096;

    fn key(position: u64, descriptor: &Descriptor) -> (u64, Id) {
        (position / Self::BLOCK, descriptor.object.as_ref().map_or(Id::NULL, |it| it.id))
    }

    fn insert(&mut self, position: u64, descriptor: Descriptor, is_exposed: bool) {
        if is_exposed {
            let merged = self.exposed.entry(Self::key(position, &descriptor));
            let (merged, count) = merged.or_insert_with(|| (descriptor.clone(), 0));
            merged.bytes = range::hull(&merged.reach(), &descriptor.reach());
            *count += 1;
        }
        let replaced = self.all.insert(position, (descriptor, is_exposed));
        self.uncount(position, replaced);
    }

    fn uncount(&mut self, position: u64, gone: Option<(Descriptor, bool)>) {
        if let Some((descriptor, true)) = gone
            && let Entry::Occupied(mut merged) =
                self.exposed.entry(Self::key(position, &descriptor))
        {
            merged.get_mut().1 -= 1;
            if merged.get().1 == 0 {
                merged.remove();
            }
        }
    }
}

impl Descriptors {
    pub fn new(layout: Option<Arc<SetLayout>>) -> Self {
        Self { layout, ..Self::default() }
    }

    pub fn release(&mut self) {
        *self = Self::default();
    }

    /// Empties it for another layout, keeping its allocation.
    pub fn reset(&mut self, layout: Option<Arc<SetLayout>>) {
        self.layout = layout;
        self.dense.clear();
        self.sparse = None;
    }

    #[inline]
    pub fn binding(&self, number: u32) -> Option<&Binding> {
        self.layout.as_ref()?.binding(number)
    }

    #[inline]
    pub fn get(&self, position: u64) -> Option<&Descriptor> {
        match position < DENSE {
            true => self.dense.get(position as usize)?.as_ref(),
            false => self.sparse.as_ref()?.all.get(&position).map(|it| &it.0),
        }
    }

    /// Descriptors that cover those among `positions` through which a shader could write what the host can see.
    pub fn exposed(&self, positions: &Span) -> impl Iterator<Item = &Descriptor> {
        let dense = range::common(positions, &(0..self.dense.len() as u64));
        let blocks = (positions.start / Sparse::BLOCK, Id::NULL)
            ..(positions.end.max(positions.start).div_ceil(Sparse::BLOCK), Id::NULL);
        let sparse = self.sparse.iter().flat_map(move |it| it.exposed.range(blocks.clone()));
        let held = dense.filter_map(|position| self.get(position)).chain(sparse.map(|it| &it.1.0));
        held.filter(|it| it.writable().is_some_and(|resource| resource.is_exposed.get()))
    }

    /// Takes one descriptor of an update. Dead objects in it are reported.
    #[inline]
    pub fn write(&mut self, written: Written, env: &mut Env) {
        let Some(binding) = self.binding(written.binding).copied() else { return };
        let is_usable = |it: &&Arc<Object>| matches!(it.body, Body::Resource(_) | Body::View(_));
        let object = env.live(written.object).filter(is_usable).cloned();
        let sampler = match binding.has_immutable_samplers {
            true => None,
            false => env.live(written.sampler).filter(|it| it.ty == HandleType::SAMPLER).cloned(),
        };
        let Written { ty, layout, bytes, element, .. } = written;
        self.set(
            &binding,
            binding.first + element,
            Descriptor { object, sampler, ty, layout, bytes },
        );
    }

    /// What a copy takes from this set, by distance from its first descriptor.
    pub fn copied(&self, copy: &CopyDescriptorSet) -> Vec<(u64, Descriptor)> {
        let positions =
            self.positions(copy.src_binding, copy.src_array_element, copy.descriptor_count);
        let dense =
            range::common(&positions, &(0..DENSE)).filter_map(|at| Some((at, self.get(at)?)));
        let sparse = self
            .sparse
            .iter()
            .flat_map(|it| it.all.range(positions.clone()))
            .map(|(at, it)| (*at, &it.0));
        dense.chain(sparse).map(|(at, it)| (at - positions.start, it.clone())).collect()
    }

    pub fn paste(&mut self, copy: &CopyDescriptorSet, copied: Vec<(u64, Descriptor)>) {
        let Some(binding) = self.binding(copy.dst_binding).copied() else { return };
        let positions =
            self.positions(copy.dst_binding, copy.dst_array_element, copy.descriptor_count);
        for position in range::common(&positions, &(0..self.dense.len() as u64)) {
            self.dense[position as usize] = None;
        }
        while let Some(sparse) = &mut self.sparse
            && let Some((&position, _)) = sparse.all.range(positions.clone()).next()
        {
            let gone = sparse.all.remove(&position);
            sparse.uncount(position, gone);
        }
        for (distance, descriptor) in copied {
            self.set(&binding, positions.start + distance, descriptor);
        }
    }

    /// Nothing for an inline uniform block, whose elements are bytes.
    fn positions(&self, binding: u32, element: u32, count: u32) -> Span {
        let binding = self.binding(binding).filter(|it| it.count > 0);
        binding.map_or(0..0, |it| range::span(it.first + u64::from(element), count.into()))
    }

    #[inline]
    fn set(&mut self, binding: &Binding, position: u64, descriptor: Descriptor) {
        let size = self.layout.as_ref().map_or(0, |layout| layout.size());
        if position >= size {
            return;
        }
        let writable = descriptor.writable();
        if binding.count > 1 || binding.is_partially_bound {
            // Which of these a shader writes is not followed.
            writable.iter().for_each(|resource| resource.is_opaque.set());
        }
        if position < DENSE {
            // Sets are mostly written in order.
            if self.dense.len() as u64 != position {
                self.dense.resize(self.dense.len().max(position as usize + 1), None);
                return self.dense[position as usize] = Some(descriptor);
            }
            self.dense.reserve_exact((size.min(DENSE) - position) as usize);
            return self.dense.push(Some(descriptor));
        }
        let is_exposed = writable.is_some_and(|resource| resource.is_exposed.get());
        self.sparse.get_or_insert_default().insert(position, descriptor, is_exposed);
    }
}
