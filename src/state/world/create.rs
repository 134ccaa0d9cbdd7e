//! Makes objects from the calls that create or retrieve them.

use super::completion::{Fence, Semaphore};
use super::memory::Allocation;
use super::present::Swapchain;
use super::{State, Subresource, Tracked, World};
use crate::codec::view::{self, Chain, List, decode};
use crate::codec::{Id, Result, walk};
use crate::lower;
use crate::lower::descriptor::{SetLayout, Template};
use crate::lower::image::{Image, Subresources};
use crate::lower::pass::RenderPass;
use crate::lower::pipeline::{Inputs, MAX_SETS, Pipeline};
use crate::range::{self, Span};
use crate::schema::{self, Command, HandleType, Op, Type, vk};
use crate::spirv::Module;
use crate::state::Env;
use crate::state::contents::{Contents, Layout};
use crate::state::descriptors::Descriptors;
use crate::state::fault::Unchecked;
use crate::state::object::{Body, Device, Latch, Memory, Object, Resource, Shape, View, Window};
use crate::state::record::CommandBuffer;
use std::cell::LazyCell;
use std::sync::{Arc, OnceLock};

/// A dead set of up to so many descriptors keeps them, which spares its death a lock.
const SMALL_SET: u64 = 8;

/// Extensions without wire ids whose commands touch no buffer, image or descriptor.
const HARMLESS_EXTENSIONS: &[&str] = &[
    "VK_ARM_shader_instrumentation",
    "VK_EXT_pipeline_properties",
    "VK_EXT_shader_module_identifier",
    "VK_NV_low_latency",
];

/// Chained to an allocation whose bytes come from elsewhere, or start as zeros.
const IMPORTS: &[u32] = &[
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR,
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_WIN32_HANDLE_INFO_KHR,
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_METAL_HANDLE_INFO_EXT,
    vk::STRUCTURE_TYPE_IMPORT_MEMORY_ZIRCON_HANDLE_INFO_FUCHSIA,
    vk::STRUCTURE_TYPE_IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID,
];

impl Inputs for Env<'_> {
    fn with_module(&mut self, module: Id, found: impl FnOnce(Option<&Module>)) {
        found(
            self.peek(module)
                .and_then(|it| if let Body::Module(it) = &it.body { Some(it) } else { None }),
        );
    }

    fn with_library(&mut self, library: Id, found: impl FnOnce(Option<&Pipeline>)) {
        found(
            self.peek(library)
                .and_then(|it| if let Body::Pipeline(it) = &it.body { Some(&**it) } else { None }),
        );
    }
}

pub(super) fn device_of(object: Option<&Arc<Object>>) -> Device {
    match object.map(|it| &it.body) {
        Some(Body::Device(device)) => *device,
        _ => Device::default(),
    }
}

impl Resource {
    pub(super) fn new(shape: Shape, usage: u64, sharing_mode: u32, device: Device) -> Self {
        const STORAGE_BUFFER: u32 =
            vk::BUFFER_USAGE_STORAGE_BUFFER_BIT | vk::BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT;
        let storage =
            if let Shape::Image(_) = shape { vk::IMAGE_USAGE_STORAGE_BIT } else { STORAGE_BUFFER };
        Self {
            shape,
            usage,
            device,
            is_exclusive: sharing_mode == vk::SHARING_MODE_EXCLUSIVE,
            is_storage: usage & u64::from(storage) != 0,
            binding: OnceLock::new(),
            address: OnceLock::new(),
            is_exposed: Latch::default(),
            is_aliased: Latch::default(),
            is_opaque: Latch::new(device.is_blind),
            is_foreign: Latch::default(),
        }
    }

    pub(super) fn estrange(&self) {
        self.is_opaque.set();
        self.is_foreign.set();
    }
}

impl Tracked {
    pub(super) fn forget_subresources(&mut self) {
        self.subresources.set(
            &range::EVERYTHING,
            Subresource { layout: Layout::UNKNOWN, contents: Contents::UNKNOWN },
        );
    }
}

fn set_layout(id: Id, env: &mut Env) -> Option<Arc<SetLayout>> {
    if let Body::SetLayout(layout) = &env.peek(id)?.body { Some(layout.clone()) } else { None }
}

fn buffer_view(buffer: Id, bytes: Span, env: &mut Env) -> Option<Body> {
    let resource = env.peek(buffer)?.clone();
    let Shape::Buffer { size } = resource.resource()?.shape else { return None };
    Some(Body::View(View { resource, window: Window::Bytes(range::within(&(0..size), &bytes)) }))
}

fn image_view(info: &view::ImageViewCreateInfo, env: &mut Env) -> Option<Body> {
    let resource = env.peek(info.image)?.clone();
    let (image, part) = (resource.resource()?.image()?, Subresources::from(info.subresource_range));
    let window = match image.is_3d && info.view_type != vk::IMAGE_VIEW_TYPE_3D {
        true => Window::Slices(Subresources { layers: part.layers.clone(), ..image.clip(&part) }),
        false => Window::Image(image.clip(&part)),
    };
    Some(Body::View(View { resource, window }))
}

fn framebuffer(info: &view::FramebufferCreateInfo, env: &mut Env) -> Body {
    let is_imageless = info.flags & vk::FRAMEBUFFER_CREATE_IMAGELESS_BIT != 0;
    let attachments = if is_imageless { List::default() } else { info.attachments };
    let views =
        attachments.map(|id| env.live(id).filter(|it| matches!(it.body, Body::View(_))).cloned());
    Body::Framebuffer { views: views.collect(), layers: info.layers }
}

fn render_pass(pass: Option<RenderPass>) -> Body {
    pass.map_or(Body::Plain, |pass| Body::RenderPass(Arc::new(pass)))
}

fn pipeline(pipeline: Pipeline) -> Body {
    Body::Pipeline(Box::new(pipeline))
}

fn memory(info: &view::MemoryAllocateInfo, hidden_types: u32) -> (Body, State) {
    let is_external = IMPORTS.iter().any(|s_type| info.next.has(*s_type))
        || info
            .next
            .find::<view::ExportMemoryAllocateInfo>()
            .is_some_and(|it| it.handle_types != 0);
    let flags = info.next.find::<view::MemoryAllocateFlagsInfo>().map_or(0, |it| it.flags);
    let is_host_visible = hidden_types.checked_shr(info.memory_type_index).unwrap_or(0) & 1 == 0;
    let is_written = is_external || flags & vk::MEMORY_ALLOCATE_ZERO_INITIALIZE_BIT_EXT != 0;
    (
        Body::Memory(Memory { size: info.allocation_size, is_host_visible, is_external }),
        State::Memory(Box::new(Allocation::new(is_written))),
    )
}

fn hidden_types(properties: view::PhysicalDeviceMemoryProperties) -> u32 {
    let types = properties.memory_types.zip(0..u32::BITS);
    types
        .filter(|it| it.0.property_flags & vk::MEMORY_PROPERTY_HOST_VISIBLE_BIT == 0)
        .map(|it| 1 << it.1)
        .sum()
}

fn semaphore(next: Chain) -> State {
    let kind = next
        .find::<view::SemaphoreTypeCreateInfo>()
        .filter(|it| it.semaphore_type == vk::SEMAPHORE_TYPE_TIMELINE);
    let is_external =
        next.find::<view::ExportSemaphoreCreateInfo>().is_some_and(|it| it.handle_types != 0);
    State::Semaphore(Box::new(Semaphore::new(kind.map(|it| it.initial_value), is_external)))
}

impl World {
    pub(super) fn create(
        &mut self,
        command: &'static Command,
        payload: &[u8],
        env: &mut Env,
    ) -> Result<()> {
        let dispatcher = match command.op {
            Op::CreateInstance => None,
            _ => env.peek(lower::first_handle(payload)?),
        };
        let (device, parent) =
            (device_of(dispatcher), dispatcher.filter(|it| !it.is_dead()).map(|it| it.slot));
        // Makes the object of a call with one create info, or the objects of a call with several.
        macro_rules! make {
            ($view:ident.$ids:ident: $ty:ident, |$info:ident| $made:expr) => {
                make!($view.create_info -> $ids: $ty, |$info| ($made, State::None))
            };
            ($view:ident.$infos:ident -> $ids:ident: $ty:ident, |$info:ident| $made:expr) => {{
                let call: view::$view = decode(payload)?;
                for (id, $info) in call.$ids.into_iter().zip(call.$infos) {
                    let (body, state) = $made;
                    self.add(id, HandleType::$ty, parent, body, state, env);
                }
            }};
        }
        match command.op {
            Op::CreateBuffer => {
                make!(CreateBuffer.create_info -> buffer: BUFFER, |info| self.buffer(&info, device))
            }
            Op::CreateImage => {
                make!(CreateImage.create_info -> image: IMAGE, |info| self.image(&info, device))
            }
            Op::AllocateMemory => {
                // Programs often ask for the memory types only once they have a device.
                let hidden = match self.slots.named(device.physical, env) {
                    Some(State::PhysicalDevice(types)) => *types,
                    _ => 0,
                };
                make!(AllocateMemory.allocate_info -> memory: DEVICE_MEMORY, |info| memory(&info, hidden))
            }
            Op::CreateBufferView => make!(CreateBufferView.view: BUFFER_VIEW, |info| {
                buffer_view(info.buffer, range::span(info.offset, info.range), env).unwrap_or(Body::Plain)
            }),
            Op::CreateAccelerationStructureKHR => {
                make!(CreateAccelerationStructureKHR.acceleration_structure: ACCELERATION_STRUCTURE_KHR, |info| {
                    buffer_view(info.buffer, range::span(info.offset, info.size), env).unwrap_or(Body::Plain)
                })
            }
            Op::CreateImageView => {
                make!(CreateImageView.view: IMAGE_VIEW, |info| image_view(&info, env).unwrap_or(Body::Plain))
            }
            Op::CreateFramebuffer => {
                make!(CreateFramebuffer.framebuffer: FRAMEBUFFER, |info| framebuffer(&info, env))
            }
            Op::CreateRenderPass => {
                make!(CreateRenderPass.render_pass: RENDER_PASS, |info| render_pass(RenderPass::new(&info)))
            }
            Op::CreateRenderPass2 => {
                make!(CreateRenderPass2.render_pass: RENDER_PASS, |info| render_pass(RenderPass::new2(&info)))
            }
            Op::CreateShaderModule => {
                make!(CreateShaderModule.shader_module: SHADER_MODULE, |info| Body::Module(Module::analyse(info.code.as_bytes())))
            }
            Op::CreateGraphicsPipelines => {
                make!(CreateGraphicsPipelines.create_infos -> pipelines: PIPELINE, |info| {
                    (pipeline(Pipeline::graphics(&info, env)), State::None)
                })
            }
            Op::CreateComputePipelines => {
                make!(CreateComputePipelines.create_infos -> pipelines: PIPELINE, |info| {
                    (pipeline(Pipeline::compute(&info, env)), State::None)
                })
            }
            Op::CreateRayTracingPipelinesKHR => {
                make!(CreateRayTracingPipelinesKHR.create_infos -> pipelines: PIPELINE, |info| {
                    (pipeline(Pipeline::rays(&info, env)), State::None)
                })
            }
            Op::CreateShadersEXT => {
                make!(CreateShadersEXT.create_infos -> shaders: SHADER_EXT, |info| {
                    (pipeline(Pipeline::shader_object(&info)), State::None)
                })
            }
            Op::CreateDescriptorSetLayout => {
                make!(CreateDescriptorSetLayout.set_layout: DESCRIPTOR_SET_LAYOUT, |info| {
                    Body::SetLayout(Arc::new(SetLayout::new(&info)))
                })
            }
            Op::CreatePipelineLayout => {
                make!(CreatePipelineLayout.pipeline_layout: PIPELINE_LAYOUT, |info| {
                    Body::PipelineLayout(info.set_layouts.take(MAX_SETS as usize).map(|id| set_layout(id, env)).collect())
                })
            }
            Op::CreateDescriptorUpdateTemplate => {
                make!(CreateDescriptorUpdateTemplate.descriptor_update_template: DESCRIPTOR_UPDATE_TEMPLATE, |info| {
                    Body::Template(Template::new(&info))
                })
            }
            Op::CreateCommandPool => {
                make!(CreateCommandPool.command_pool: COMMAND_POOL, |info| Body::CommandPool { family: info.queue_family_index })
            }
            Op::CreateFence => make!(CreateFence.create_info -> fence: FENCE, |info| {
                let is_external = info.next.find::<view::ExportFenceCreateInfo>().is_some_and(|it| it.handle_types != 0);
                (Body::Plain, State::Fence(Fence::new(is_external)))
            }),
            Op::CreateSemaphore => {
                make!(CreateSemaphore.create_info -> semaphore: SEMAPHORE, |info| (Body::Plain, semaphore(info.next)))
            }
            Op::CreateSwapchainKHR => {
                make!(CreateSwapchainKHR.create_info -> swapchain: SWAPCHAIN_KHR, |info| Swapchain::parts(&info, device))
            }
            Op::CreateSharedSwapchainsKHR => {
                make!(CreateSharedSwapchainsKHR.create_infos -> swapchains: SWAPCHAIN_KHR, |info| Swapchain::parts(&info, device))
            }
            Op::CreateDevice => self.create_device(&decode(payload)?, parent, env),
            Op::AllocateDescriptorSets => self.allocate_sets(&decode(payload)?, env),
            Op::AllocateCommandBuffers => {
                self.allocate_command_buffers(&decode(payload)?, device, env)
            }
            _ => walk::handles(command, payload, |field, id| {
                if let (true, Type::Handle(ty)) = (field.output, field.ty) {
                    let state = if ty == HandleType::EVENT {
                        State::Event(false, None)
                    } else {
                        State::None
                    };
                    self.add(id, ty, parent, Body::Plain, state, env);
                }
            })?,
        }
        Ok(())
    }

    fn buffer(&mut self, info: &view::BufferCreateInfo, device: Device) -> (Body, State) {
        let usage = info
            .next
            .find::<view::BufferUsageFlags2CreateInfo>()
            .map_or(info.usage.into(), |it| it.usage);
        let resource =
            Resource::new(Shape::Buffer { size: info.size }, usage, info.sharing_mode, device);
        if info.flags & vk::BUFFER_CREATE_SPARSE_BINDING_BIT != 0 {
            self.unchecked.add(Unchecked::ForeignMemory, 1);
            resource.estrange();
            resource.is_exposed.set();
        }
        self.resource(resource, false)
    }

    fn image(&mut self, info: &view::ImageCreateInfo, device: Device) -> (Body, State) {
        let resource = Resource::new(
            Shape::Image(Image::new(info)),
            info.usage.into(),
            info.sharing_mode,
            device,
        );
        let has = |flag| info.flags & flag != 0;
        if has(vk::IMAGE_CREATE_SPARSE_BINDING_BIT)
            || has(vk::IMAGE_CREATE_2D_ARRAY_COMPATIBLE_BIT) && device.has_maintenance9
            || info.next.has(vk::STRUCTURE_TYPE_IMAGE_SWAPCHAIN_CREATE_INFO_KHR)
        {
            self.unchecked.add(Unchecked::ForeignMemory, 1);
            resource.estrange();
        }
        // It can take over the layout and contents that a twin left in the memory.
        self.resource(resource, has(vk::IMAGE_CREATE_ALIAS_BIT))
    }

    pub(super) fn resource(&mut self, resource: Resource, has_a_past: bool) -> (Body, State) {
        let mut tracked: super::LazyTracked = LazyCell::new(Box::default);
        self.unchecked.add(Unchecked::Snapshot, self.is_in_snapshot.into());
        if (has_a_past || self.is_in_snapshot) && resource.image().is_some() {
            tracked.forget_subresources();
        }
        (Body::Resource(resource), State::Resource(tracked))
    }

    fn create_device(&mut self, call: &view::CreateDevice, physical: Option<u32>, env: &mut Env) {
        let (Some(id), Some(info)) = (call.device, call.create_info) else { return };
        let mut device = Device { physical: call.physical_device, ..Device::default() };
        let instance = physical.and_then(|number| self.slots.at(number)?.parent);
        let families = info.queue_create_infos.map(|it| it.queue_family_index);
        device.has_several_families = families.clone().min() != families.max();
        for name in info.pp_enabled_extension_names.map(view::Text::lossy) {
            device.has_maintenance9 |= name == "VK_KHR_maintenance9";
            if schema::UNRECORDABLE_EXTENSIONS.contains(&&*name)
                && !HARMLESS_EXTENSIONS.contains(&&*name)
            {
                self.unchecked.add(Unchecked::UnrecordableExtension, 1);
                device.is_blind = true;
            }
        }
        self.add(id, HandleType::DEVICE, instance, Body::Device(device), State::None, env);
    }

    fn allocate_sets(&mut self, call: &view::AllocateDescriptorSets, env: &mut Env) {
        let Some(info) = call.allocate_info else { return };
        let pool = env.peek(info.descriptor_pool).filter(|it| !it.is_dead()).map(|it| it.slot);
        for (id, layout) in call.descriptor_sets.zip(info.set_layouts) {
            let layout = set_layout(layout, env);
            let dynamic_offsets = layout.as_ref().map_or(0, |it| it.dynamic_offsets);
            let is_large = layout.as_ref().is_some_and(|it| it.size() > SMALL_SET);
            let body = Body::Set {
                descriptors: Descriptors::new(layout).into(),
                dynamic_offsets,
                is_large,
            };
            self.add(id, HandleType::DESCRIPTOR_SET, pool, body, State::None, env);
        }
    }

    fn allocate_command_buffers(
        &mut self,
        call: &view::AllocateCommandBuffers,
        device: Device,
        env: &mut Env,
    ) {
        let pool =
            call.allocate_info.and_then(|it| env.peek(it.command_pool)).filter(|it| !it.is_dead());
        let family = match pool.map(|it| &it.body) {
            Some(Body::CommandPool { family }) => *family,
            _ => vk::QUEUE_FAMILY_IGNORED,
        };
        let pool = pool.map(|it| it.slot);
        for id in call.command_buffers {
            self.add(
                id,
                HandleType::COMMAND_BUFFER,
                pool,
                Body::CommandBuffer(CommandBuffer::new(family, device)),
                State::None,
                env,
            );
        }
    }

    /// Takes in the calls that hand out objects which exist already, or describe a physical device.
    pub(super) fn retrieve(&mut self, op: Op, payload: &[u8], env: &mut Env) -> Result<()> {
        let mut describe = |physical, properties: Option<_>| {
            if let (Some(State::PhysicalDevice(types)), Some(properties)) =
                (self.slots.named(physical, env), properties)
            {
                *types = hidden_types(properties);
            }
        };
        match op {
            Op::GetPhysicalDeviceMemoryProperties => {
                let call: view::GetPhysicalDeviceMemoryProperties = decode(payload)?;
                describe(call.physical_device, call.memory_properties);
            }
            Op::GetPhysicalDeviceMemoryProperties2 => {
                let call: view::GetPhysicalDeviceMemoryProperties2 = decode(payload)?;
                describe(
                    call.physical_device,
                    call.memory_properties.map(|it| it.memory_properties),
                );
            }
            Op::EnumeratePhysicalDevices => {
                let call: view::EnumeratePhysicalDevices = decode(payload)?;
                self.add_physical_devices(call.instance, call.physical_devices, env);
            }
            Op::EnumeratePhysicalDeviceGroups => {
                let call: view::EnumeratePhysicalDeviceGroups = decode(payload)?;
                for group in call.physical_device_group_properties {
                    self.add_physical_devices(call.instance, group.physical_devices, env);
                }
            }
            Op::GetDeviceQueue => {
                let call: view::GetDeviceQueue = decode(payload)?;
                self.retrieve_queue(call.device, call.queue, Some(call.queue_family_index), env);
            }
            Op::GetDeviceQueue2 => {
                let call: view::GetDeviceQueue2 = decode(payload)?;
                self.retrieve_queue(
                    call.device,
                    call.queue,
                    call.queue_info.map(|it| it.queue_family_index),
                    env,
                );
            }
            Op::GetSwapchainImagesKHR => self.retrieve_images(&decode(payload)?, env),
            _ => {}
        }
        Ok(())
    }

    /// The slot of `parent`, if it lives and `child` is news.
    pub(super) fn adopter(parent: Id, child: Id, env: &mut Env) -> Option<u32> {
        let is_known = child.is_null() || env.peek(child).is_some_and(|it| !it.is_dead());
        env.peek(parent).filter(|it| !it.is_dead() && !is_known).map(|it| it.slot)
    }

    fn add_physical_devices(&mut self, instance: Id, devices: List<Id>, env: &mut Env) {
        for id in devices {
            if let Some(parent) = Self::adopter(instance, id, env) {
                self.add(
                    id,
                    HandleType::PHYSICAL_DEVICE,
                    Some(parent),
                    Body::Plain,
                    State::PhysicalDevice(0),
                    env,
                );
            }
        }
    }

    fn retrieve_queue(
        &mut self,
        device: Id,
        queue: Option<Id>,
        family: Option<u32>,
        env: &mut Env,
    ) {
        if let Some((id, family)) = queue.zip(family)
            && let Some(parent) = Self::adopter(device, id, env)
        {
            let state = self.add_queue(device, family).map_or(State::None, State::Queue);
            self.add(id, HandleType::QUEUE, Some(parent), Body::Plain, state, env);
        }
    }
}
