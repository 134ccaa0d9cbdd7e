//! Descriptor set layouts, and the four ways to write descriptors: plain, by template, and both pushed.

use super::{Lowering, Sink, by};
use crate::codec::Id;
use crate::codec::view::{self, DescriptorBufferInfo, DescriptorImageInfo, List, TemplateData};
use crate::range::{self, Span};
use crate::schema::{self, Op, vk};

/// The kinds of pipeline, each with bindings of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindPoint {
    Graphics,
    Compute,
    Rays,
}

impl BindPoint {
    pub const ALL: [Self; 3] = [Self::Graphics, Self::Compute, Self::Rays];

    #[inline]
    pub fn new(bind_point: u32) -> Option<Self> {
        match bind_point {
            vk::PIPELINE_BIND_POINT_GRAPHICS => Some(Self::Graphics),
            vk::PIPELINE_BIND_POINT_COMPUTE => Some(Self::Compute),
            vk::PIPELINE_BIND_POINT_RAY_TRACING_KHR => Some(Self::Rays),
            _ => None,
        }
    }

    /// Those that have one of these `VkShaderStageFlags`.
    pub fn of_stages(stages: u32) -> impl Iterator<Item = Self> {
        const MESH: u32 = vk::SHADER_STAGE_TASK_BIT_EXT | vk::SHADER_STAGE_MESH_BIT_EXT;
        const RAYS: u32 = 2 * vk::SHADER_STAGE_CALLABLE_BIT_KHR - vk::SHADER_STAGE_RAYGEN_BIT_KHR;
        let masks = [vk::SHADER_STAGE_ALL_GRAPHICS | MESH, vk::SHADER_STAGE_COMPUTE_BIT, RAYS];
        Self::ALL.into_iter().filter(move |point| stages & masks[*point as usize] != 0)
    }
}

/// Where sets are bound.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// `None` where the update template says.
    pub point: Option<BindPoint>,
    pub layout: Id,
    pub set: u32,
}

/// Where pushed descriptors come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Writes(List<'a, view::WriteDescriptorSet<'a>>),
    Template(Id, TemplateData<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binding {
    pub number: u32,
    /// The position of its first descriptor, counting through all bindings in order.
    pub first: u64,
    pub count: u32,
    /// For dynamic buffers, the position of its first dynamic offset.
    pub first_offset: Option<u32>,
    pub has_immutable_samplers: bool,
    pub is_updated_after_bind: bool,
    pub is_partially_bound: bool,
}

impl Binding {
    pub fn positions(&self) -> Span {
        range::span(self.first, self.count.into())
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct SetLayout {
    /// Sorted by number.
    pub bindings: Vec<Binding>,
    pub dynamic_offsets: u32,
}

impl SetLayout {
    pub fn new(info: &view::DescriptorSetLayoutCreateInfo) -> Self {
        let flags = info.next.find::<view::DescriptorSetLayoutBindingFlagsCreateInfo>();
        let flags =
            flags.map(|it| it.binding_flags).unwrap_or_default().chain(std::iter::repeat(0));
        let mut declared = Vec::from_iter(info.bindings.zip(flags));
        declared.sort_by_key(|it| it.0.binding);
        let (mut layout, mut first) = (Self::default(), 0);
        for (it, flags) in declared {
            let is_dynamic = matches!(
                it.descriptor_type,
                vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC
                    | vk::DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC
            );
            let is_inline = it.descriptor_type == vk::DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK;
            let count = if is_inline { 0 } else { it.descriptor_count };
            layout.bindings.push(Binding {
                number: it.binding,
                first,
                count,
                first_offset: is_dynamic.then_some(layout.dynamic_offsets),
                has_immutable_samplers: !it.immutable_samplers.is_empty(),
                is_updated_after_bind: flags & vk::DESCRIPTOR_BINDING_UPDATE_AFTER_BIND_BIT != 0,
                is_partially_bound: flags & vk::DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT != 0,
            });
            first += u64::from(count);
            if is_dynamic {
                layout.dynamic_offsets = layout.dynamic_offsets.saturating_add(count);
            }
        }
        layout
    }

    #[inline]
    pub fn binding(&self, number: u32) -> Option<&Binding> {
        let in_place = self.bindings.get(number as usize).filter(|it| it.number == number);
        in_place.or_else(|| {
            self.bindings.get(self.bindings.binary_search_by_key(&number, |it| it.number).ok()?)
        })
    }

    /// How many descriptors a set holds.
    #[inline]
    pub fn size(&self) -> u64 {
        self.bindings.last().map_or(0, |last| last.positions().end)
    }
}

/// One descriptor, without the handles that its type ignores.
#[derive(Clone, Debug, Default)]
pub struct Written {
    pub binding: u32,
    /// It may run on into the following bindings.
    pub element: u64,
    pub ty: u32,
    /// A buffer, a view of either kind, or an acceleration structure.
    pub object: Id,
    pub sampler: Id,
    pub layout: u32,
    pub bytes: Span,
}

/// The arrays that an update takes its descriptors from.
struct Arrays<'a> {
    images: List<'a, DescriptorImageInfo>,
    buffers: List<'a, DescriptorBufferInfo>,
    texel_views: List<'a, Id>,
    structures: List<'a, Id>,
}

impl Arrays<'_> {
    #[inline]
    fn take(&mut self, entry: &Entry, found: &mut impl FnMut(Written)) -> Option<()> {
        let Entry { binding, first, count, ty } = *entry;
        for element in range::span(first.into(), count.into()) {
            let mut it =
                Written { binding, element, ty, bytes: range::EVERYTHING, ..Written::default() };
            match ty {
                _ if schema::is_image_descriptor(ty) => {
                    let info = self.images.next()?;
                    if ty <= vk::DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER {
                        it.sampler = info.sampler;
                    }
                    if ty != vk::DESCRIPTOR_TYPE_SAMPLER {
                        (it.object, it.layout) = (info.image_view, info.image_layout);
                    }
                }
                vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER..=vk::DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC => {
                    let info = self.buffers.next()?;
                    (it.object, it.bytes) = (info.buffer, range::span(info.offset, info.range));
                }
                vk::DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER
                | vk::DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER => {
                    it.object = self.texel_views.next()?;
                }
                vk::DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR => {
                    it.object = self.structures.next()?
                }
                _ => return None,
            }
            found(it);
        }
        Some(())
    }
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    binding: u32,
    first: u32,
    count: u32,
    ty: u32,
}

macro_rules! entry {
    ($it:expr) => {
        Entry {
            binding: $it.dst_binding,
            first: $it.dst_array_element,
            count: $it.descriptor_count,
            ty: $it.descriptor_type,
        }
    };
}

/// Calls `found` with each descriptor of a write.
#[inline]
pub fn written(write: &view::WriteDescriptorSet, mut found: impl FnMut(Written)) {
    let structures = write.next.find::<view::WriteDescriptorSetAccelerationStructureKHR>();
    let mut arrays = Arrays {
        images: write.image_info,
        buffers: write.buffer_info,
        texel_views: write.texel_buffer_view,
        structures: structures.map(|it| it.acceleration_structures).unwrap_or_default(),
    };
    arrays.take(&entry!(write), &mut found);
}

#[derive(Debug)]
pub struct Template {
    entries: Vec<Entry>,
    /// Where it pushes descriptors.
    pub point: Option<BindPoint>,
}

impl Template {
    pub fn new(info: &view::DescriptorUpdateTemplateCreateInfo) -> Self {
        let entries = info.descriptor_update_entries.map(|it| entry!(it)).collect();
        Self { entries, point: BindPoint::new(info.pipeline_bind_point) }
    }

    /// Calls `found` with each descriptor of an update.
    #[inline]
    pub fn written(&self, data: &TemplateData, mut found: impl FnMut(Written)) {
        let mut arrays = Arrays {
            images: data.images,
            buffers: data.buffers,
            texel_views: data.texel_views,
            structures: data.acceleration_structures,
        };
        for entry in &self.entries {
            arrays.take(entry, &mut found);
        }
    }
}

#[inline]
fn place(bind_point: u32, layout: Id, set: u32) -> Place {
    Place { point: BindPoint::new(bind_point), layout, set }
}

fn places(stages: u32, layout: Id, set: u32) -> impl Iterator<Item = Place> {
    BindPoint::of_stages(stages).map(move |point| Place { point: Some(point), layout, set })
}

macro_rules! push_template {
    ($sink:ident, $info:ident) => {
        $sink.push_descriptors(
            Place { point: None, layout: $info.layout, set: $info.set },
            Source::Template($info.descriptor_update_template, $info.data),
        )
    };
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn lowering<S: Sink>(op: Op) -> Option<Lowering<S>> {
    Some(match op {
        Op::CmdBindDescriptorSets => by!(|sink, call: CmdBindDescriptorSets| {
            let place = place(call.pipeline_bind_point, call.layout, call.first_set);
            sink.bind_sets(place, call.descriptor_sets, call.dynamic_offsets)
        }),
        Op::CmdBindDescriptorSets2 => {
            by!(|sink, info in CmdBindDescriptorSets2.bind_descriptor_sets_info| {
                for place in places(info.stage_flags, info.layout, info.first_set) {
                    sink.bind_sets(place, info.descriptor_sets, info.dynamic_offsets);
                }
            })
        }
        Op::CmdPushDescriptorSet => by!(|sink, call: CmdPushDescriptorSet| {
            let place = place(call.pipeline_bind_point, call.layout, call.set);
            sink.push_descriptors(place, Source::Writes(call.descriptor_writes))
        }),
        Op::CmdPushDescriptorSet2 => {
            by!(|sink, info in CmdPushDescriptorSet2.push_descriptor_set_info| {
                for place in places(info.stage_flags, info.layout, info.set) {
                    sink.push_descriptors(place, Source::Writes(info.descriptor_writes));
                }
            })
        }
        Op::CmdPushDescriptorSetWithTemplate => {
            by!(|sink, call: CmdPushDescriptorSetWithTemplate| push_template!(sink, call))
        }
        Op::CmdPushDescriptorSetWithTemplate2 => {
            by!(|sink, info in CmdPushDescriptorSetWithTemplate2.push_descriptor_set_with_template_info| {
                push_template!(sink, info)
            })
        }
        Op::CmdSetDescriptorBufferOffsetsEXT => {
            by!(|sink, call: CmdSetDescriptorBufferOffsetsEXT| {
                let place = place(call.pipeline_bind_point, call.layout, call.first_set);
                sink.bind_descriptor_buffers(place, call.set_count)
            })
        }
        Op::CmdSetDescriptorBufferOffsets2EXT => {
            by!(|sink, info in CmdSetDescriptorBufferOffsets2EXT.set_descriptor_buffer_offsets_info| {
                for place in places(info.stage_flags, info.layout, info.first_set) {
                    sink.bind_descriptor_buffers(place, info.set_count);
                }
            })
        }
        Op::CmdBindDescriptorBufferEmbeddedSamplersEXT
        | Op::CmdBindDescriptorBufferEmbeddedSamplers2EXT => Lowering::By(super::keep_all),
        _ => return None,
    })
}
