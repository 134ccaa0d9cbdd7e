//! Copies resources into host memory for a snapshot, and leaves them as they were.

use crate::capture::memory::Tracker;
use crate::codec::Id;
use crate::layer::own;
use crate::layer::route::Route;
use crate::log::log;
use crate::trim::{Gpu, Image, Queue, Reading, Run, Staging};
use ash::prelude::VkResult;
use ash::vk::{self as c, Handle, ImageLayout as Layout, MemoryPropertyFlags as Property};
use rustc_hash::FxHashMap;

/// Resources are read in batches of about this size.
const BATCH_SIZE: u64 = 64 << 20;
/// A multiple of every format's block size, and of 4.
const PLACEMENT: u64 = 96;

pub struct Readback<'a> {
    device: ash::Device,
    /// `None` before Vulkan 1.2, which first resolved depth and stencil.
    create_render_pass2: Option<c::PFN_vkCreateRenderPass2>,
    memory_types: c::PhysicalDeviceMemoryProperties,
    families: Vec<c::QueueFamilyProperties>,
    handles: &'a FxHashMap<Id, u64>,
    tracker: &'a Tracker,
    /// What has been made for the work in hand, oldest first.
    temporaries: Vec<Temporary>,
}

enum Temporary {
    Buffer(c::Buffer),
    CommandPool(c::CommandPool),
    Framebuffer(c::Framebuffer),
    Image(c::Image),
    ImageView(c::ImageView),
    Memory(c::DeviceMemory),
    RenderPass(c::RenderPass),
}

/// A mapped buffer for resources to be copied to.
struct Landing {
    buffer: c::Buffer,
    memory: c::DeviceMemory,
    address: *const u8,
    size: u64,
    staging: Staging,
}

fn range(run: &Run) -> c::ImageSubresourceRange {
    c::ImageSubresourceRange {
        aspect_mask: c::ImageAspectFlags::from_raw(run.aspects),
        base_mip_level: run.mips.0,
        level_count: run.mips.1,
        base_array_layer: run.layers.0,
        layer_count: run.layers.1,
    }
}

fn layout(run: &Run) -> Layout {
    Layout::from_raw(run.layout as i32)
}

/// The layout that a run is copied in.
fn source_layout(run: &Run) -> Layout {
    match layout(run) {
        Layout::GENERAL | Layout::SHARED_PRESENT_KHR => layout(run),
        _ => Layout::TRANSFER_SRC_OPTIMAL,
    }
}

fn extent([width, height, depth]: [u32; 3]) -> c::Extent3D {
    c::Extent3D { width, height, depth }
}

impl<'a> Readback<'a> {
    /// # Safety
    /// While this lives, the device is idle, nobody else uses its queues, and the objects that it is
    /// asked about exist. Every method relies on that.
    pub unsafe fn new(
        route: &Route,
        handles: &'a FxHashMap<Id, u64>,
        tracker: &'a Tracker,
    ) -> Option<Self> {
        let (kept, mut count) = (route.device()?, 0);
        // SAFETY: each function has its own type, and the list is as long as its count.
        unsafe {
            let get: c::PFN_vkGetPhysicalDeviceQueueFamilyProperties =
                route.instance().function("vkGetPhysicalDeviceQueueFamilyProperties")?;
            get(kept.physical, &mut count, std::ptr::null_mut());
            let mut families = vec![c::QueueFamilyProperties::default(); count as usize];
            get(kept.physical, &mut count, families.as_mut_ptr());
            Some(Self {
                device: own::device(route),
                create_render_pass2: route.function("vkCreateRenderPass2"),
                memory_types: kept.memory_types,
                families,
                handles,
                tracker,
                temporaries: Vec::new(),
            })
        }
    }

    fn handle<H: Handle>(&self, id: Id) -> Option<H> {
        self.handles.get(&id).map(|raw| H::from_raw(*raw))
    }

    fn can(&self, queue: Queue, flags: c::QueueFlags) -> bool {
        self.families.get(queue.family as usize).is_some_and(|it| it.queue_flags.intersects(flags))
    }

    fn keep<H: Copy>(&mut self, kind: fn(H) -> Temporary, made: VkResult<H>) -> VkResult<H> {
        made.inspect(|handle| self.temporaries.push(kind(*handle)))
    }

    fn destroy_all_but(&mut self, older: usize) {
        for temporary in self.temporaries.drain(older..).rev() {
            // SAFETY: it is ours, and its work has ended.
            unsafe {
                match temporary {
                    Temporary::Buffer(it) => self.device.destroy_buffer(it, None),
                    Temporary::CommandPool(it) => self.device.destroy_command_pool(it, None),
                    Temporary::Framebuffer(it) => self.device.destroy_framebuffer(it, None),
                    Temporary::Image(it) => self.device.destroy_image(it, None),
                    Temporary::ImageView(it) => self.device.destroy_image_view(it, None),
                    Temporary::Memory(it) => self.device.free_memory(it, None),
                    Temporary::RenderPass(it) => self.device.destroy_render_pass(it, None),
                }
            }
        }
    }

    /// Memory of the first type that has the most wanted of `choices`, with that type.
    fn allocate(
        &mut self,
        needs: c::MemoryRequirements,
        choices: &[Property],
    ) -> VkResult<(c::DeviceMemory, u32)> {
        let types = self.memory_types.memory_types_as_slice();
        let index = choices.iter().find_map(|wanted| {
            let suits = |index: &u32| types[*index as usize].property_flags.contains(*wanted);
            (0..types.len() as u32)
                .filter(|index| needs.memory_type_bits >> index & 1 != 0)
                .find(suits)
        });
        let index = index.ok_or(c::Result::ERROR_FEATURE_NOT_PRESENT)?;
        let info =
            c::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
        // SAFETY: see `new`.
        let memory = unsafe { self.device.allocate_memory(&info, None) };
        Ok((self.keep(Temporary::Memory, memory)?, index))
    }

    fn landing(&mut self, size: u64) -> VkResult<Landing> {
        let usage = c::BufferUsageFlags::TRANSFER_DST | c::BufferUsageFlags::TRANSFER_SRC;
        let info = c::BufferCreateInfo::default().size(size).usage(usage);
        // SAFETY: see `new`.
        unsafe {
            let buffer = self.keep(Temporary::Buffer, self.device.create_buffer(&info, None))?;
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let choices = [Property::HOST_VISIBLE | Property::HOST_CACHED, Property::HOST_VISIBLE];
            let (memory, memory_type) = self.allocate(needs, &choices)?;
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            let address = self.device.map_memory(memory, 0, c::WHOLE_SIZE, Default::default())?;
            let staging = Staging { memory_type, alignment: needs.alignment };
            Ok(Landing { buffer, memory, address: address.cast(), size, staging })
        }
    }

    /// Orders all earlier work before all later work and the host, and moves runs between layouts.
    fn barrier(
        &self,
        commands: c::CommandBuffer,
        image: c::Image,
        runs: &[Run],
        layouts: impl Fn(&Run) -> (Layout, Layout),
    ) {
        let (written, used) = (
            c::AccessFlags::MEMORY_WRITE,
            c::AccessFlags::MEMORY_READ | c::AccessFlags::MEMORY_WRITE,
        );
        let memory = c::MemoryBarrier::default()
            .src_access_mask(written)
            .dst_access_mask(used | c::AccessFlags::HOST_READ);
        let moved = runs.iter().filter(|run| layouts(run).0 != layouts(run).1);
        let images = Vec::from_iter(moved.map(|run| c::ImageMemoryBarrier {
            src_access_mask: written,
            dst_access_mask: used,
            old_layout: layouts(run).0,
            new_layout: layouts(run).1,
            src_queue_family_index: c::QUEUE_FAMILY_IGNORED,
            dst_queue_family_index: c::QUEUE_FAMILY_IGNORED,
            image,
            subresource_range: range(run),
            ..Default::default()
        }));
        let all = c::PipelineStageFlags::ALL_COMMANDS;
        let later = all | c::PipelineStageFlags::HOST;
        // SAFETY: see `new`.
        unsafe {
            self.device.cmd_pipeline_barrier(
                commands,
                all,
                later,
                Default::default(),
                &[memory],
                &[],
                &images,
            )
        };
    }

    /// Records the copy of a resource to `offset`. After a failure, the resource is as it was.
    fn copy(
        &mut self,
        commands: c::CommandBuffer,
        reading: &Reading,
        landing: &Landing,
        offset: u64,
    ) -> VkResult<()> {
        let raw = *self.handles.get(&reading.id).ok_or(c::Result::ERROR_UNKNOWN)?;
        let Some(shape) = reading.image else {
            let region = c::BufferCopy { src_offset: 0, dst_offset: offset, size: reading.size };
            // SAFETY: see `new`.
            unsafe {
                self.device.cmd_copy_buffer(
                    commands,
                    c::Buffer::from_raw(raw),
                    landing.buffer,
                    &[region],
                )
            };
            return Ok(());
        };
        let (mut image, mut runs) = (c::Image::from_raw(raw), reading.runs.clone());
        let is_depth = shape.all_aspects() != c::ImageAspectFlags::COLOR.as_raw();
        let general = c::QueueFlags::GRAPHICS | c::QueueFlags::COMPUTE | c::QueueFlags::TRANSFER;
        let needed = if is_depth || shape.samples > 1 { c::QueueFlags::GRAPHICS } else { general };
        if !self.can(reading.queue, needed) || shape.samples > 1 && shape.uniform_layout().is_none()
        {
            return Err(c::Result::ERROR_FEATURE_NOT_PRESENT);
        }
        if shape.samples > 1 {
            (image, runs[0]) = self.resolve(commands, image, shape, runs[0], is_depth)?;
        }
        self.barrier(commands, image, &runs, |run| (layout(run), source_layout(run)));
        for region in &reading.regions {
            let copy = c::BufferImageCopy::default()
                .buffer_offset(offset + region.offset)
                .image_extent(extent(region.extent))
                .image_subresource(c::ImageSubresourceLayers {
                    aspect_mask: c::ImageAspectFlags::from_raw(region.aspect),
                    mip_level: region.mip,
                    base_array_layer: region.layers.0,
                    layer_count: region.layers.1,
                });
            let from = source_layout(&runs[region.run]);
            // SAFETY: see `new`.
            unsafe {
                self.device.cmd_copy_image_to_buffer(commands, image, from, landing.buffer, &[copy])
            };
        }
        self.barrier(commands, image, &runs, |run| (source_layout(run), layout(run)));
        Ok(())
    }

    /// An image with one sample for each pixel of `image`, which cannot be copied to a buffer.
    fn resolve(
        &mut self,
        commands: c::CommandBuffer,
        image: c::Image,
        shape: &Image,
        run: Run,
        is_depth: bool,
    ) -> VkResult<(c::Image, Run)> {
        let (usage, from, to) = match is_depth {
            true => {
                let attached = Layout::DEPTH_STENCIL_ATTACHMENT_OPTIMAL;
                (c::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT, attached, attached)
            }
            false => (
                c::ImageUsageFlags::TRANSFER_DST,
                source_layout(&run),
                Layout::TRANSFER_DST_OPTIMAL,
            ),
        };
        let info = c::ImageCreateInfo::default()
            .image_type(c::ImageType::TYPE_2D)
            .format(c::Format::from_raw(shape.format as i32))
            .extent(extent(shape.extent))
            .mip_levels(1)
            .array_layers(shape.layers)
            .samples(c::SampleCountFlags::TYPE_1)
            .usage(usage | c::ImageUsageFlags::TRANSFER_SRC);
        // SAFETY: see `new`.
        unsafe {
            let single = self.keep(Temporary::Image, self.device.create_image(&info, None))?;
            let needs = self.device.get_image_memory_requirements(single);
            let (memory, _) = self.allocate(needs, &[Property::DEVICE_LOCAL, Property::empty()])?;
            self.device.bind_image_memory(single, memory, 0)?;
            let pass =
                is_depth.then(|| self.resolving_pass([image, single], shape, &run)).transpose()?;
            self.barrier(commands, image, &[run], |run| (layout(run), from));
            self.barrier(commands, single, &[run], |_| (Layout::UNDEFINED, to));
            if let Some(begin) = pass {
                self.device.cmd_begin_render_pass(commands, &begin, c::SubpassContents::INLINE);
                self.device.cmd_end_render_pass(commands);
            } else {
                let layers = c::ImageSubresourceLayers::default()
                    .aspect_mask(c::ImageAspectFlags::COLOR)
                    .layer_count(shape.layers);
                let region =
                    c::ImageResolve::default().src_subresource(layers).dst_subresource(layers);
                self.device.cmd_resolve_image(
                    commands,
                    image,
                    from,
                    single,
                    to,
                    &[region.extent(info.extent)],
                );
            }
            self.barrier(commands, image, &[run], |run| (from, layout(run)));
            Ok((single, Run { layout: to.as_raw() as u32, ..run }))
        }
    }

    /// A render pass that only resolves the first image's depth and stencil into the second.
    fn resolving_pass(
        &mut self,
        images: [c::Image; 2],
        shape: &Image,
        run: &Run,
    ) -> VkResult<c::RenderPassBeginInfo<'static>> {
        let create = self.create_render_pass2.ok_or(c::Result::ERROR_FEATURE_NOT_PRESENT)?;
        let (format, layout) =
            (c::Format::from_raw(shape.format as i32), Layout::DEPTH_STENCIL_ATTACHMENT_OPTIMAL);
        // The default is to load and store.
        let attachments = [shape.samples, 1].map(|samples| {
            let samples = c::SampleCountFlags::from_raw(samples);
            c::AttachmentDescription2::default()
                .format(format)
                .samples(samples)
                .initial_layout(layout)
                .final_layout(layout)
        });
        let [source, target] =
            [0, 1].map(|at| c::AttachmentReference2::default().attachment(at).layout(layout));
        let mut resolve = c::SubpassDescriptionDepthStencilResolve::default()
            .depth_resolve_mode(c::ResolveModeFlags::SAMPLE_ZERO)
            .stencil_resolve_mode(c::ResolveModeFlags::SAMPLE_ZERO)
            .depth_stencil_resolve_attachment(&target);
        let subpasses = [c::SubpassDescription2::default()
            .depth_stencil_attachment(&source)
            .push_next(&mut resolve)];
        let info =
            c::RenderPassCreateInfo2::default().attachments(&attachments).subpasses(&subpasses);
        // SAFETY: see `new`.
        unsafe {
            let mut pass = c::RenderPass::null();
            let result = create(self.device.handle(), &info, std::ptr::null(), &mut pass);
            self.keep(Temporary::RenderPass, result.result_with_success(pass))?;
            let mut views = Vec::new();
            for image in images {
                let info = c::ImageViewCreateInfo::default().image(image).format(format);
                let info =
                    info.view_type(c::ImageViewType::TYPE_2D_ARRAY).subresource_range(range(run));
                views.push(
                    self.keep(Temporary::ImageView, self.device.create_image_view(&info, None))?,
                );
            }
            let [width, height, _] = shape.extent;
            let info = c::FramebufferCreateInfo::default().render_pass(pass).attachments(&views);
            let info = info.width(width).height(height).layers(shape.layers);
            let framebuffer =
                self.keep(Temporary::Framebuffer, self.device.create_framebuffer(&info, None))?;
            let area = c::Extent2D { width, height }.into();
            Ok(c::RenderPassBeginInfo::default()
                .render_pass(pass)
                .framebuffer(framebuffer)
                .render_area(area))
        }
    }

    /// Reads as many of `readings` as fit and share a queue, and says how many that was.
    fn read_batch(
        &mut self,
        readings: &[Reading],
        landing: &Landing,
        deliver: &mut dyn FnMut(&Reading, &[u8], Staging),
    ) -> VkResult<usize> {
        let queue = readings[0].queue;
        let info = c::CommandPoolCreateInfo::default().queue_family_index(queue.family);
        let (mut placed, mut taken, mut offset) = (Vec::new(), 0, 0);
        // SAFETY: see `new`; the bytes are read after the copies to them have ended.
        unsafe {
            let pool =
                self.keep(Temporary::CommandPool, self.device.create_command_pool(&info, None))?;
            let commands = own::command_buffer(&self.device, pool)?;
            self.device.begin_command_buffer(commands, &Default::default())?;
            self.barrier(commands, c::Image::null(), &[], |_| Default::default());
            for reading in readings.iter().take_while(|reading| reading.queue == queue) {
                if offset + reading.size > landing.size {
                    break;
                }
                taken += 1;
                if self.copy(commands, reading, landing, offset).is_ok() {
                    placed.push((reading, offset as usize));
                    offset = (offset + reading.size).next_multiple_of(PLACEMENT);
                }
            }
            self.barrier(commands, c::Image::null(), &[], |_| Default::default());
            self.device.end_command_buffer(commands)?;
            let (queue, commands) =
                (self.handle(queue.id).ok_or(c::Result::ERROR_UNKNOWN)?, [commands]);
            self.device.queue_submit(
                queue,
                &[c::SubmitInfo::default().command_buffers(&commands)],
                c::Fence::null(),
            )?;
            self.device.queue_wait_idle(queue)?;
            let whole = c::MappedMemoryRange::default().memory(landing.memory).size(c::WHOLE_SIZE);
            self.device.invalidate_mapped_memory_ranges(&[whole])?;
            for (reading, offset) in placed {
                let bytes =
                    std::slice::from_raw_parts(landing.address.add(offset), reading.size as usize);
                deliver(reading, bytes, landing.staging);
            }
        }
        Ok(taken)
    }
}

impl Gpu for Readback<'_> {
    fn rank(&self, queue: Queue) -> i64 {
        let kinds = [c::QueueFlags::TRANSFER, c::QueueFlags::COMPUTE, c::QueueFlags::GRAPHICS];
        let best = kinds.iter().rposition(|kind| self.can(queue, *kind)).map_or(0, |at| at + 1);
        ((best as i64) << 32) - i64::from(queue.family)
    }

    fn read_mapped(&mut self, memory: Id, deliver: &mut dyn FnMut(u64, &[u8])) {
        self.tracker.contents(memory).inspect(|(offset, bytes)| deliver(*offset as u64, bytes));
    }

    fn read(
        &mut self,
        mut readings: &[Reading],
        deliver: &mut dyn FnMut(&Reading, &[u8], Staging),
    ) {
        let sizes = readings.iter().map(|reading| reading.size.next_multiple_of(PLACEMENT));
        // Without a queue, the device has never written anything.
        let Some(largest) = sizes.clone().max().filter(|_| !readings[0].queue.id.is_null()) else {
            return;
        };
        let outcome =
            self.landing(sizes.sum::<u64>().min(BATCH_SIZE).max(largest)).and_then(|landing| {
                let lasting = self.temporaries.len();
                while !readings.is_empty() {
                    readings = &readings[self.read_batch(readings, &landing, deliver)?..];
                    self.destroy_all_but(lasting);
                }
                Ok(())
            });
        self.destroy_all_but(0);
        if let Err(error) = outcome {
            log!(Warning, "cannot read resources back for the snapshot: {error:?}");
        }
    }

    fn event_is_set(&mut self, event: Id) -> bool {
        // SAFETY: see `new`.
        self.handle(event)
            .is_some_and(|event| unsafe { self.device.get_event_status(event) } == Ok(true))
    }

    fn query_is_available(&mut self, pool: Id, query: u32) -> bool {
        // Room for every pipeline statistic.
        let mut result = [[0u64; 32]];
        let flags = c::QueryResultFlags::TYPE_64;
        // SAFETY: see `new`; the query has been reset, and its type has no larger result.
        let ask =
            |pool| unsafe { self.device.get_query_pool_results(pool, query, &mut result, flags) };
        self.handle(pool).map(ask) == Some(Ok(()))
    }
}
