//! Copies resources into host memory for a capture, and leaves them as they were.

mod samples;

use super::metadata;
use crate::capture::memory::Tracker;
use crate::codec::Id;
use crate::layer::own;
use crate::layer::route::Route;
use crate::log::log;
use crate::schema::vk;
use crate::trim::{Gpu, Image, Needs, Queue, Reading, Readout, Region, Run};
use ash::prelude::VkResult;
use ash::vk::{self as c, Handle, ImageLayout as Layout, MemoryPropertyFlags as Property};
use rustc_hash::FxHashMap;

/// Resources are read in batches of about this size.
const BATCH_SIZE: u64 = 64 << 20;
/// A multiple of every format's block size, and of every alignment of storage buffers.
const PLACEMENT: u64 = 768;
const ANY_ACCESS: c::AccessFlags =
    c::AccessFlags::from_raw(vk::ACCESS_MEMORY_READ_BIT | vk::ACCESS_MEMORY_WRITE_BIT);

pub struct Readback<'a> {
    route: &'a Route,
    device: ash::Device,
    memory_types: c::PhysicalDeviceMemoryProperties,
    /// How much of a storage buffer a shader can see at once.
    largest_binding: u64,
    families: Vec<c::QueueFamilyProperties>,
    handles: &'a FxHashMap<Id, u64>,
    /// Has the mapped memory, if any is to be read.
    tracker: Option<&'a Tracker>,
    /// What destroys each object that was made for the work in hand, oldest first.
    temporaries: Vec<Destructor>,
}

type Destructor = Box<dyn FnOnce(&ash::Device)>;

/// A mapped buffer for resources to be copied to.
struct Landing {
    buffer: c::Buffer,
    memory: c::DeviceMemory,
    address: *const u8,
    size: u64,
    needs: Needs,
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

fn subresource(region: &Region) -> c::ImageSubresourceLayers {
    c::ImageSubresourceLayers {
        aspect_mask: c::ImageAspectFlags::from_raw(region.aspect),
        mip_level: region.mip,
        base_array_layer: region.layers.0,
        layer_count: region.layers.1,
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

fn image_barrier(
    image: c::Image,
    run: &Run,
    (old_layout, new_layout): (Layout, Layout),
    (src_queue_family_index, dst_queue_family_index): (u32, u32),
) -> c::ImageMemoryBarrier<'static> {
    c::ImageMemoryBarrier {
        src_access_mask: c::AccessFlags::MEMORY_WRITE,
        dst_access_mask: ANY_ACCESS,
        old_layout,
        new_layout,
        src_queue_family_index,
        dst_queue_family_index,
        image,
        subresource_range: range(run),
        ..Default::default()
    }
}

fn extent([width, height, depth]: [u32; 3]) -> c::Extent3D {
    c::Extent3D { width, height, depth }
}

impl<'a> Readback<'a> {
    /// # Safety
    /// While this lives, nobody else uses the queues, and the objects that it is asked about exist
    /// and are idle. Every method relies on that.
    pub unsafe fn new(
        route: &'a Route,
        handles: &'a FxHashMap<Id, u64>,
        tracker: Option<&'a Tracker>,
    ) -> Option<Self> {
        let (kept, mut count) = (route.device()?, 0);
        // SAFETY: each function has its own type, and the list is as long as its count.
        unsafe {
            let get: c::PFN_vkGetPhysicalDeviceQueueFamilyProperties =
                route.instance().function("vkGetPhysicalDeviceQueueFamilyProperties")?;
            get(kept.physical, &mut count, std::ptr::null_mut());
            let mut families = vec![c::QueueFamilyProperties::default(); count as usize];
            get(kept.physical, &mut count, families.as_mut_ptr());
            let limits = metadata::properties(route.instance(), kept.physical).0.limits;
            Some(Self {
                route,
                device: kept.functions(route).clone(),
                largest_binding: limits.max_storage_buffer_range.into(),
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

    fn keep<H: Copy + 'static>(
        &mut self,
        destroy: unsafe fn(&ash::Device, H, Option<&c::AllocationCallbacks>),
        made: VkResult<H>,
    ) -> VkResult<H> {
        let handle = made?;
        // SAFETY: it is ours, and is destroyed once its work has ended.
        self.temporaries.push(Box::new(move |device| unsafe { destroy(device, handle, None) }));
        made
    }

    fn destroy_all_but(&mut self, older: usize) {
        self.temporaries.drain(older..).rev().for_each(|destroy| destroy(&self.device));
    }

    /// Memory of the first type that has the most wanted of `choices`.
    fn allocate(
        &mut self,
        needs: c::MemoryRequirements,
        choices: &[Property],
    ) -> VkResult<(c::DeviceMemory, Needs)> {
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
        let needs = Needs { size: needs.size, alignment: needs.alignment, memory_type: index };
        Ok((self.keep(ash::Device::free_memory, memory)?, needs))
    }

    fn landing(&mut self, size: u64) -> VkResult<Landing> {
        let usage = c::BufferUsageFlags::TRANSFER_DST
            | c::BufferUsageFlags::TRANSFER_SRC
            | c::BufferUsageFlags::STORAGE_BUFFER;
        let info = c::BufferCreateInfo::default().size(size).usage(usage);
        // SAFETY: see `new`.
        unsafe {
            let buffer =
                self.keep(ash::Device::destroy_buffer, self.device.create_buffer(&info, None))?;
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let choices = [Property::HOST_VISIBLE | Property::HOST_CACHED, Property::HOST_VISIBLE];
            let (memory, needs) = self.allocate(needs, &choices)?;
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            let address = self.device.map_memory(memory, 0, c::WHOLE_SIZE, Default::default())?;
            Ok(Landing { buffer, memory, address: address.cast(), size, needs })
        }
    }

    /// Orders all earlier work before all later work and the host.
    fn memory_barrier(&self, commands: c::CommandBuffer) {
        self.barriers(commands, []);
    }

    /// The same, and moves runs between layouts.
    fn barrier(
        &self,
        commands: c::CommandBuffer,
        image: c::Image,
        runs: &[Run],
        layouts: impl Fn(&Run) -> (Layout, Layout),
    ) {
        let moved = runs.iter().filter(|run| layouts(run).0 != layouts(run).1);
        let kept = (c::QUEUE_FAMILY_IGNORED, c::QUEUE_FAMILY_IGNORED);
        self.barriers(commands, moved.map(|run| image_barrier(image, run, layouts(run), kept)));
    }

    fn barriers<'b>(
        &self,
        commands: c::CommandBuffer,
        images: impl IntoIterator<Item = c::ImageMemoryBarrier<'b>>,
    ) {
        let memory = c::MemoryBarrier::default()
            .src_access_mask(c::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(ANY_ACCESS | c::AccessFlags::HOST_READ);
        let (all, images) = (c::PipelineStageFlags::ALL_COMMANDS, Vec::from_iter(images));
        let (later, flags) = (all | c::PipelineStageFlags::HOST, Default::default());
        // SAFETY: see `new`.
        unsafe {
            self.device.cmd_pipeline_barrier(commands, all, later, flags, &[memory], &[], &images)
        };
    }

    /// Has the image in its [`source_layout`] while `copies` are recorded.
    fn with_source(
        &self,
        commands: c::CommandBuffer,
        image: c::Image,
        reading: &Reading,
        copies: impl FnOnce(),
    ) {
        let (runs, ours) = (&reading.runs, reading.queue.family);
        // A hand-over may rewrite an image that its owner is still drawing to. A copy only reads.
        let moves = runs.iter().any(|run| layout(run) != source_layout(run));
        let owner = reading.image.and_then(Image::outside_owner).filter(|_| moves);
        let hand_over = |families| {
            let barrier = |run| image_barrier(image, run, (layout(run), layout(run)), families);
            self.barriers(commands, runs.iter().map(barrier));
        };
        owner.inspect(|&owner| hand_over((owner, ours)));
        self.barrier(commands, image, runs, |run| (layout(run), source_layout(run)));
        copies();
        self.barrier(commands, image, runs, |run| (source_layout(run), layout(run)));
        owner.inspect(|&owner| hand_over((ours, owner)));
    }

    /// Records the copy of a resource to `offset`, and says what a twin of it needs, if it has one.
    /// After a failure, the resource is as it was.
    fn copy(
        &mut self,
        commands: c::CommandBuffer,
        reading: &Reading,
        landing: &Landing,
        offset: u64,
    ) -> VkResult<Option<Needs>> {
        let raw = *self.handles.get(&reading.id).ok_or(c::Result::ERROR_UNKNOWN)?;
        let Some(shape) = reading.image else {
            let src_offset = reading.piece.unwrap_or_default();
            let region = c::BufferCopy { src_offset, dst_offset: offset, size: reading.size };
            let buffer = c::Buffer::from_raw(raw);
            // SAFETY: see `new`.
            unsafe { self.device.cmd_copy_buffer(commands, buffer, landing.buffer, &[region]) };
            return Ok(None);
        };
        let (image, can) = (c::Image::from_raw(raw), |flags| self.can(reading.queue, flags));
        let (draws, computes) = (can(c::QueueFlags::GRAPHICS), can(c::QueueFlags::COMPUTE));
        let is_able = match (shape.samples, shape.is_color()) {
            (1, true) => draws || computes || can(c::QueueFlags::TRANSFER),
            (1, false) => draws,
            _ => draws && computes,
        };
        if !is_able {
            return Err(c::Result::ERROR_FEATURE_NOT_PRESENT);
        }
        if shape.samples > 1 {
            return self
                .copy_samples(commands, (image, shape), reading, (landing, offset))
                .map(Some);
        }
        self.with_source(commands, image, reading, || {
            for region in &reading.regions {
                let [x, y, z] = region.corner.map(|at| at as i32);
                let copy = c::BufferImageCopy::default()
                    .image_offset(c::Offset3D { x, y, z })
                    .buffer_offset(offset + region.offset)
                    .image_extent(extent(region.extent))
                    .image_subresource(subresource(region));
                let (from, to) = (source_layout(&reading.runs[region.run]), landing.buffer);
                // SAFETY: see `new`.
                unsafe { self.device.cmd_copy_image_to_buffer(commands, image, from, to, &[copy]) };
            }
        });
        Ok(None)
    }

    /// Reads as many of `readings` as fit and share a queue, and says how many that was.
    fn read_batch(
        &mut self,
        readings: &[Reading],
        landing: &Landing,
        deliver: &mut dyn FnMut(&Reading, Readout),
    ) -> VkResult<usize> {
        let queue = readings[0].queue;
        if !self
            .can(queue, c::QueueFlags::TRANSFER | c::QueueFlags::COMPUTE | c::QueueFlags::GRAPHICS)
        {
            return Err(c::Result::ERROR_FEATURE_NOT_PRESENT);
        }
        let info = c::CommandPoolCreateInfo::default().queue_family_index(queue.family);
        let (mut placed, mut taken, mut offset) = (Vec::new(), 0, 0);
        // SAFETY: see `new`; the bytes are read after the copies to them have ended.
        unsafe {
            let pool = self.keep(
                ash::Device::destroy_command_pool,
                self.device.create_command_pool(&info, None),
            )?;
            let commands = own::command_buffer(&self.device, pool)?;
            self.device.begin_command_buffer(commands, &Default::default())?;
            self.memory_barrier(commands);
            for reading in readings.iter().take_while(|reading| reading.queue == queue) {
                if offset + reading.size > landing.size {
                    break;
                }
                taken += 1;
                if let Ok(twin) = self.copy(commands, reading, landing, offset) {
                    placed.push((reading, offset as usize, twin));
                    offset = (offset + reading.size).next_multiple_of(PLACEMENT);
                }
            }
            self.memory_barrier(commands);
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
            for (reading, offset, twin) in placed {
                let bytes =
                    std::slice::from_raw_parts(landing.address.add(offset), reading.size as usize);
                deliver(reading, Readout { bytes, landing: landing.needs, twin });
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
        self.tracker
            .and_then(|tracker| tracker.contents(memory))
            .inspect(|(offset, bytes)| deliver(*offset as u64, bytes));
    }

    fn read(&mut self, mut readings: &[Reading], deliver: &mut dyn FnMut(&Reading, Readout)) {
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
            log!(Warning, "cannot read resources back for the capture: {error:?}");
        }
    }

    fn event_is_set(&mut self, event: Id) -> bool {
        // SAFETY: see `new`.
        self.handle(event)
            .is_some_and(|event| unsafe { self.device.get_event_status(event) } == Ok(true))
    }

    fn query_result(&mut self, pool: Id, query: u32) -> Option<u64> {
        // Room for every pipeline statistic.
        let mut result = [[0u64; 32]];
        let flags = c::QueryResultFlags::TYPE_64;
        // SAFETY: see `new`; the query has been reset, and its type has no larger result.
        unsafe {
            self.device.get_query_pool_results(self.handle(pool)?, query, &mut result, flags)
        }
        .ok()?;
        Some(result[0][0])
    }
}
