//! Data whose size or layout comes from another object: template data, host copies, tensors.

use super::{Encoder, Objects, Place, TemplateEntry, c_array, links, load};
use crate::codec::Attribute;
use crate::schema::{self, Format, HandleType, Type, vk};

/// The groups of template data, in wire order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Image,
    Buffer,
    TexelView,
    AccelerationStructure,
    InlineBytes,
}

fn group_of(entry: &TemplateEntry) -> Option<Group> {
    Some(match entry.descriptor_type {
        ty if schema::is_image_descriptor(ty) => Group::Image,
        vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER..=vk::DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC => {
            Group::Buffer
        }
        vk::DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER | vk::DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER => {
            Group::TexelView
        }
        vk::DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR => Group::AccelerationStructure,
        vk::DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK => Group::InlineBytes,
        _ => return None,
    })
}

impl<O: Objects> Encoder<'_, O> {
    pub(super) unsafe fn template_data(&mut self, template: u64, data: *const u8) {
        let template = self.id(HandleType::DESCRIPTOR_UPDATE_TEMPLATE, template);
        let entries = self.objects.template(template);
        let data = if entries.is_some() { data } else { std::ptr::null() };
        if !self.prefix(Attribute::SINGLE | Attribute::STRUCT, data) {
            return;
        }
        let entries = entries.as_deref().unwrap_or_default();
        let of = |group| entries.iter().filter(move |entry| group_of(entry) == Some(group));
        let total = |group| of(group).map(|entry| u64::from(entry.count)).sum::<u64>();
        for group in [Group::Image, Group::Buffer, Group::TexelView] {
            self.u64(total(group));
        }
        for (group, heading) in [
            (Group::Image, None),
            (Group::Buffer, None),
            (Group::TexelView, None),
            (Group::AccelerationStructure, Some(vk::DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR)),
            (Group::InlineBytes, Some(vk::DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK)),
        ] {
            if let Some(descriptor_type) = heading.filter(|_| total(group) > 0) {
                self.u64(total(group));
                self.u32(descriptor_type);
            }
            let ty = crate::codec::walk::TEMPLATE_DATA.fields[group as usize].ty;
            let place = Place { base: data, fields: &[] };
            for entry in of(group) {
                let stride = if group == Group::InlineBytes { 1 } else { entry.stride };
                for index in 0..entry.count as usize {
                    // SAFETY: the template says that a descriptor of this kind lies there.
                    unsafe { self.element(place, ty, data.add(entry.offset + index * stride)) };
                }
            }
        }
    }

    /// The bytes behind a `VkMemoryToImageCopy` or a `VkImageToMemoryCopy`, which have one layout.
    #[cold]
    pub(super) unsafe fn host_copy_size(&self, region: *const u8) -> u64 {
        // SAFETY: the module's contract.
        let region = unsafe { region.cast::<ash::vk::MemoryToImageCopyEXT>().read_unaligned() };
        let (part, extent) = (region.image_subresource, region.image_extent);
        let layers = match part.layer_count {
            vk::REMAINING_ARRAY_LAYERS => self.image.layers.saturating_sub(part.base_array_layer),
            count => count,
        };
        Format::of(self.image.format).map_or(0, |format| {
            format.copy_span(
                part.aspect_mask.as_raw(),
                [extent.width, extent.height, extent.depth],
                layers,
                region.memory_row_length,
                region.memory_image_height,
            )
        })
    }

    pub(super) unsafe fn tensor_data(&mut self, constant: Place, data: *const u8) {
        const S_TYPE: u32 = vk::STRUCTURE_TYPE_TENSOR_DESCRIPTION_ARM;
        let definition = schema::struct_by_s_type(S_TYPE).expect("it is in the registry").get();
        let member = |name| definition.field(name).expect("it is in the registry");
        // SAFETY: the module's contract.
        unsafe {
            let mut chain = links(constant.pointer(constant.field(1)));
            let Some((_, base)) = chain.find(|link| link.0 == S_TYPE) else { return };
            let tensor = Place { base, fields: definition.fields };
            let number = |name| load(Type::U32, tensor.at(member(name))) as u32;
            let first = tensor.pointer(member("pDimensions")).cast::<i64>();
            let elements: i64 = c_array(first, number("dimensionCount")).iter().product();
            let element_size = Format::of(number("format")).map_or(1, |format| format.block_size);
            self.counted(Attribute::ARRAY, data, elements as usize * element_size as usize, 1);
        }
    }
}
