use ash::vk::{self, DescriptorType as Type, ImageLayout as Layout};

use super::{Buffer, Gpu, Image, Pipeline};

/// What one descriptor refers to.
#[derive(Clone, Copy)]
pub enum Binding {
    Buffer(Type, vk::DescriptorBufferInfo),
    Image(Type, vk::DescriptorImageInfo),
    Texels(vk::BufferView),
}

impl Binding {
    pub fn storage(buffer: Buffer) -> Self {
        Self::Buffer(Type::STORAGE_BUFFER, buffer.descriptor())
    }

    pub fn uniform(buffer: Buffer) -> Self {
        Self::Buffer(Type::UNIFORM_BUFFER, buffer.descriptor())
    }

    pub fn sampled(image_view: vk::ImageView, sampler: vk::Sampler) -> Self {
        let image_layout = Layout::SHADER_READ_ONLY_OPTIMAL;
        Self::Image(
            Type::COMBINED_IMAGE_SAMPLER,
            vk::DescriptorImageInfo { sampler, image_view, image_layout },
        )
    }

    pub fn storage_image(view: vk::ImageView) -> Self {
        Self::unsampled(Type::STORAGE_IMAGE, view, Layout::GENERAL)
    }

    pub fn input_attachment(view: vk::ImageView) -> Self {
        Self::unsampled(Type::INPUT_ATTACHMENT, view, Layout::SHADER_READ_ONLY_OPTIMAL)
    }

    fn unsampled(kind: Type, view: vk::ImageView, layout: Layout) -> Self {
        Self::Image(kind, vk::DescriptorImageInfo::default().image_view(view).image_layout(layout))
    }

    pub fn write(&self, set: vk::DescriptorSet, binding: u32) -> vk::WriteDescriptorSet<'_> {
        use std::slice::from_ref;
        let write = vk::WriteDescriptorSet::default().dst_set(set).dst_binding(binding);
        match self {
            Self::Buffer(kind, info) => write.descriptor_type(*kind).buffer_info(from_ref(info)),
            Self::Image(kind, info) => write.descriptor_type(*kind).image_info(from_ref(info)),
            Self::Texels(view) => {
                write.descriptor_type(Type::UNIFORM_TEXEL_BUFFER).texel_buffer_view(from_ref(view))
            }
        }
    }

    /// One descriptor for each binding, numbered from 0.
    pub fn layout(kinds: &[Type]) -> Vec<vk::DescriptorSetLayoutBinding<'static>> {
        let describe = |(binding, &kind)| {
            let stages = match kind {
                Type::INPUT_ATTACHMENT => vk::ShaderStageFlags::FRAGMENT,
                _ => vk::ShaderStageFlags::ALL,
            };
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding)
                .descriptor_type(kind)
                .descriptor_count(1)
                .stage_flags(stages)
        };
        (0..).zip(kinds).map(describe).collect()
    }
}

impl Gpu {
    pub fn set_layout(&self, kinds: &[Type]) -> vk::DescriptorSetLayout {
        let bindings = Binding::layout(kinds);
        self.set_layout_from(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings))
    }

    pub fn push_layout(&self, kinds: &[Type]) -> vk::DescriptorSetLayout {
        let (bindings, flags) =
            (Binding::layout(kinds), vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR);
        self.set_layout_from(
            &vk::DescriptorSetLayoutCreateInfo::default().flags(flags).bindings(&bindings),
        )
    }

    /// A layout for an update-after-bind pool, with the same flags on every binding.
    pub fn indexed_layout(
        &self,
        bindings: &[vk::DescriptorSetLayoutBinding],
        flags: vk::DescriptorBindingFlags,
    ) -> vk::DescriptorSetLayout {
        let flags = vec![flags; bindings.len()];
        let mut flags =
            vk::DescriptorSetLayoutBindingFlagsCreateInfo::default().binding_flags(&flags);
        let info = vk::DescriptorSetLayoutCreateInfo::default()
            .flags(vk::DescriptorSetLayoutCreateFlags::UPDATE_AFTER_BIND_POOL)
            .bindings(bindings);
        self.set_layout_from(&info.push_next(&mut flags))
    }

    pub fn set_layout_from(
        &self,
        info: &vk::DescriptorSetLayoutCreateInfo,
    ) -> vk::DescriptorSetLayout {
        self.own("set layout", unsafe { self.create_descriptor_set_layout(info, None) })
    }

    /// A pool with room for `count` sets, and `count` descriptors of each type used here.
    pub fn descriptor_pool(
        &self,
        count: u32,
        flags: vk::DescriptorPoolCreateFlags,
    ) -> vk::DescriptorPool {
        let sizes = [
            Type::COMBINED_IMAGE_SAMPLER,
            Type::INPUT_ATTACHMENT,
            Type::SAMPLED_IMAGE,
            Type::SAMPLER,
            Type::STORAGE_BUFFER,
            Type::STORAGE_BUFFER_DYNAMIC,
            Type::STORAGE_IMAGE,
            Type::STORAGE_TEXEL_BUFFER,
            Type::UNIFORM_BUFFER,
            Type::UNIFORM_BUFFER_DYNAMIC,
            Type::UNIFORM_TEXEL_BUFFER,
        ]
        .map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: count });
        let info =
            vk::DescriptorPoolCreateInfo::default().flags(flags).max_sets(count).pool_sizes(&sizes);
        self.own("descriptor pool", unsafe { self.create_descriptor_pool(&info, None) })
    }

    pub fn allocate_set(&self, pool: vk::DescriptorPool, pipeline: Pipeline) -> vk::DescriptorSet {
        let layouts = [pipeline.set_layout];
        let info =
            vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
        unsafe { self.allocate_descriptor_sets(&info) }.unwrap()[0]
    }

    /// A descriptor set in a pool of its own, with its first bindings written.
    pub fn set(&self, pipeline: Pipeline, bindings: &[Binding]) -> vk::DescriptorSet {
        let set = self.allocate_set(self.descriptor_pool(16, Default::default()), pipeline);
        self.name(set, "descriptor set");
        self.update_set(set, bindings);
        set
    }

    pub fn update_set(&self, set: vk::DescriptorSet, bindings: &[Binding]) {
        let writes: Vec<_> =
            (0..).zip(bindings).map(|(index, binding)| binding.write(set, index)).collect();
        unsafe { self.update_descriptor_sets(&writes, &[]) };
    }

    pub fn sampled(&self, image: Image) -> Binding {
        Binding::sampled(self.view(image), self.sampler("sampler"))
    }

    /// An update template whose entry `n` fills binding `n` from the given byte offset.
    pub fn update_template(
        &self,
        pipeline: Pipeline,
        entries: &[(Type, usize)],
    ) -> vk::DescriptorUpdateTemplate {
        let entry = |(dst_binding, &(descriptor_type, offset))| vk::DescriptorUpdateTemplateEntry {
            dst_binding,
            descriptor_count: 1,
            descriptor_type,
            offset,
            ..Default::default()
        };
        let entries: Vec<_> = (0..).zip(entries).map(entry).collect();
        let info = vk::DescriptorUpdateTemplateCreateInfo::default()
            .descriptor_update_entries(&entries)
            .descriptor_set_layout(pipeline.set_layout);
        self.own("template", unsafe { self.create_descriptor_update_template(&info, None) })
    }
}
