//! Reads each sample of a multisampled image, through a twin of it and a compute shader.

use super::{Landing, Readback, extent, layout, range, source_layout, subresource};
use crate::layer::hooks::readable;
use crate::trim::{Image, Needs, Reading, Region, Run, Twin, shaders};
use ash::prelude::VkResult;
use ash::vk::{self as c, DescriptorType, ImageLayout as Layout, MemoryPropertyFlags as Property};

const COMPUTE: c::ShaderStageFlags = c::ShaderStageFlags::COMPUTE;
const BINDINGS: [DescriptorType; 2] =
    [DescriptorType::STORAGE_BUFFER_DYNAMIC, DescriptorType::SAMPLED_IMAGE];
/// The side of the shader's work group.
const GROUP: u32 = 8;

/// What fetches one aspect of a twin.
struct Fetcher {
    aspect: u32,
    layout: c::PipelineLayout,
    pipeline: c::Pipeline,
    set: c::DescriptorSet,
}

impl Readback<'_> {
    /// Records the reading of `image` to `offset`, and says what memory its twin needs.
    pub(super) fn copy_samples(
        &mut self,
        commands: c::CommandBuffer,
        (image, shape): (c::Image, &Image),
        reading: &Reading,
        (landing, offset): (&Landing, u64),
    ) -> VkResult<Needs> {
        let size = reading.regions[0].size;
        let fits = size <= self.largest_binding && offset + reading.size <= u32::MAX.into();
        let described =
            Twin::of(shape).filter(|_| fits).ok_or(c::Result::ERROR_TOO_MANY_OBJECTS)?;
        let (twin, needs) = self.twin(shape, &described)?;
        let planes = c::DescriptorBufferInfo { buffer: landing.buffer, offset: 0, range: size };
        let fetchers = (shape.aspects.iter())
            .map(|aspect| self.fetcher(twin, described.format, *aspect, planes))
            .collect::<VkResult<Vec<_>>>()?;
        let whole = [Run::first_layer(shape.all_aspects(), Layout::GENERAL.as_raw() as u32)];
        self.barrier(commands, twin, &whole, |run| (Layout::UNDEFINED, layout(run)));
        self.with_source(commands, image, reading, || {
            for samples in reading.regions.chunks(shape.samples as usize) {
                let (first, from) = (&samples[0], source_layout(&reading.runs[samples[0].run]));
                let copy = c::ImageCopy::default()
                    .src_subresource(subresource(first))
                    .dst_subresource(subresource(first).base_array_layer(0))
                    .extent(extent(first.extent));
                // SAFETY: see `new`.
                unsafe {
                    self.device.cmd_copy_image(
                        commands,
                        image,
                        from,
                        twin,
                        Layout::GENERAL,
                        &[copy],
                    )
                };
                self.memory_barrier(commands);
                for fetcher in fetchers.iter().filter(|it| it.aspect == first.aspect) {
                    for region in samples {
                        self.fetch(commands, fetcher, region, offset, described.stride);
                    }
                }
                self.memory_barrier(commands);
            }
        });
        Ok(needs)
    }

    fn twin(&mut self, shape: &Image, twin: &Twin) -> VkResult<(c::Image, Needs)> {
        let info = c::ImageCreateInfo::default()
            .image_type(c::ImageType::TYPE_2D)
            .format(c::Format::from_raw(twin.format as i32))
            .extent(extent(shape.extent))
            .mip_levels(1)
            .array_layers(1)
            .samples(c::SampleCountFlags::from_raw(shape.samples))
            .usage(c::ImageUsageFlags::from_raw(twin.usage));
        // SAFETY: see `new`.
        unsafe {
            if !readable::is_offered(self.route, &info) {
                return Err(c::Result::ERROR_FORMAT_NOT_SUPPORTED);
            }
            let image =
                self.keep(ash::Device::destroy_image, self.device.create_image(&info, None))?;
            let asked = self.device.get_image_memory_requirements(image);
            let (memory, needs) =
                self.allocate(asked, &[Property::DEVICE_LOCAL, Property::empty()])?;
            self.device.bind_image_memory(image, memory, 0)?;
            Ok((image, needs))
        }
    }

    fn fetcher(
        &mut self,
        twin: c::Image,
        format: u32,
        aspect: u32,
        planes: c::DescriptorBufferInfo,
    ) -> VkResult<Fetcher> {
        let bindings = [0, 1].map(|at| {
            let binding = c::DescriptorSetLayoutBinding::default().binding(at).descriptor_count(1);
            binding.descriptor_type(BINDINGS[at as usize]).stage_flags(COMPUTE)
        });
        let sizes = BINDINGS.map(|ty| c::DescriptorPoolSize { ty, descriptor_count: 1 });
        let constants = [c::PushConstantRange { stage_flags: COMPUTE, offset: 0, size: 16 }];
        let is_depth = aspect == c::ImageAspectFlags::DEPTH.as_raw();
        let code = if is_depth { shaders::FETCH_DEPTH } else { shaders::FETCH };
        // SAFETY: see `new`.
        unsafe {
            let info = c::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let made = self.device.create_descriptor_set_layout(&info, None);
            let set_layouts = [self.keep(ash::Device::destroy_descriptor_set_layout, made)?];
            let info = c::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
            let made =
                self.device.create_pipeline_layout(&info.push_constant_ranges(&constants), None);
            let layout = self.keep(ash::Device::destroy_pipeline_layout, made)?;
            let info = c::ShaderModuleCreateInfo::default().code(code);
            let made = self.device.create_shader_module(&info, None);
            let module = self.keep(ash::Device::destroy_shader_module, made)?;
            let stage = c::PipelineShaderStageCreateInfo::default().stage(COMPUTE).name(c"main");
            let info = c::ComputePipelineCreateInfo::default().stage(stage.module(module));
            let made = (self.device)
                .create_compute_pipelines(Default::default(), &[info.layout(layout)], None)
                .map(|pipelines| pipelines[0])
                .map_err(|failure| failure.1);
            let pipeline = self.keep(ash::Device::destroy_pipeline, made)?;

            let info = c::ImageViewCreateInfo::default()
                .image(twin)
                .view_type(c::ImageViewType::TYPE_2D)
                .format(c::Format::from_raw(format as i32))
                .subresource_range(range(&Run::first_layer(aspect, 0)));
            let made = self.device.create_image_view(&info, None);
            let view = self.keep(ash::Device::destroy_image_view, made)?;
            let info = c::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let made = self.device.create_descriptor_pool(&info, None);
            let pool = self.keep(ash::Device::destroy_descriptor_pool, made)?;
            let info = c::DescriptorSetAllocateInfo::default().descriptor_pool(pool);
            let set = self.device.allocate_descriptor_sets(&info.set_layouts(&set_layouts))?[0];
            let source = c::DescriptorImageInfo::default().image_view(view);
            let (planes, source) = ([planes], [source.image_layout(Layout::GENERAL)]);
            let write = c::WriteDescriptorSet::default().dst_set(set);
            let writes = [
                write.descriptor_type(BINDINGS[0]).buffer_info(&planes),
                write.dst_binding(1).descriptor_type(BINDINGS[1]).image_info(&source),
            ];
            self.device.update_descriptor_sets(&writes, &[]);
            Ok(Fetcher { aspect, layout, pipeline, set })
        }
    }

    fn fetch(
        &self,
        commands: c::CommandBuffer,
        &Fetcher { layout, pipeline, set, .. }: &Fetcher,
        region: &Region,
        offset: u64,
        stride: u32,
    ) {
        let (point, [width, height, _]) = (c::PipelineBindPoint::COMPUTE, region.extent);
        let constants = [width, height, stride, region.sample].map(u32::to_ne_bytes);
        let (device, offsets) = (&self.device, [(offset + region.offset) as u32]);
        // SAFETY: see `new`.
        unsafe {
            device.cmd_bind_pipeline(commands, point, pipeline);
            device.cmd_bind_descriptor_sets(commands, point, layout, 0, &[set], &offsets);
            device.cmd_push_constants(commands, layout, COMPUTE, 0, constants.as_flattened());
            device.cmd_dispatch(commands, width.div_ceil(GROUP), height.div_ceil(GROUP), 1);
        }
    }
}
