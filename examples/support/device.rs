use std::ffi::{CStr, CString};
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use ash::vk::{self, Handle};
use ash::{ext, khr};

use super::{Instance, skip};

/// Something beyond core Vulkan 1.3 that a program cannot run without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    AccelerationStructure,
    DescriptorBuffer,
    DescriptorIndexing,
    DeviceAddress,
    DynamicVertexInput,
    FileImport,
    FrameBoundary,
    HostImageCopy,
    HostImport,
    MeshShader,
    MultiDraw,
    MultiPlane,
    NestedCommands,
    PipelineLibrary,
    PreciseOcclusion,
    PushDescriptor,
    RayPipeline,
    RayQuery,
    /// A queue of another family, good for transfers at least.
    SecondQueue,
    ShaderObject,
    Sparse,
}

impl Need {
    fn extensions(self) -> &'static [&'static CStr] {
        match self {
            Self::AccelerationStructure => {
                &[khr::acceleration_structure::NAME, khr::deferred_host_operations::NAME]
            }
            Self::DynamicVertexInput => &[ext::vertex_input_dynamic_state::NAME],
            Self::DescriptorBuffer => &[ext::descriptor_buffer::NAME],
            Self::FileImport => &[khr::external_memory_fd::NAME],
            Self::FrameBoundary => &[ext::frame_boundary::NAME],
            Self::RayPipeline => &[khr::ray_tracing_pipeline::NAME],
            Self::RayQuery => &[khr::ray_query::NAME],
            Self::HostImageCopy => &[ext::host_image_copy::NAME],
            Self::HostImport => &[ext::external_memory_host::NAME],
            Self::MeshShader => &[ext::mesh_shader::NAME],
            Self::MultiDraw => &[ext::multi_draw::NAME],
            Self::NestedCommands => &[ext::nested_command_buffer::NAME],
            Self::PipelineLibrary => {
                &[khr::pipeline_library::NAME, ext::graphics_pipeline_library::NAME]
            }
            Self::PushDescriptor => &[khr::push_descriptor::NAME],
            Self::ShaderObject => &[ext::shader_object::NAME],
            Self::DescriptorIndexing
            | Self::DeviceAddress
            | Self::MultiPlane
            | Self::PreciseOcclusion
            | Self::SecondQueue
            | Self::Sparse => &[],
        }
    }
}

/// A device with one graphics queue. It dereferences to [`ash::Device`] for everything not wrapped.
pub struct Gpu {
    pub instance: Arc<Instance>,
    pub physical: vk::PhysicalDevice,
    pub properties: vk::PhysicalDeviceProperties,
    pub memory_types: Vec<vk::MemoryType>,
    /// The memory type for mapped allocations; `None` takes the first coherent one.
    pub host_type: Option<u32>,
    pub family: u32,
    pub queue: Mutex<vk::Queue>,
    /// The family that [`Need::SecondQueue`] asks for.
    pub second_family: Option<u32>,
    pub debug: ext::debug_utils::Device,
    pub needs: Vec<Need>,
    pub has_swapchains: bool,
    device: ash::Device,
    /// In order of creation.
    owned: Mutex<Vec<(vk::ObjectType, u64)>>,
}

impl Gpu {
    pub fn new(needs: &[Need]) -> Self {
        Self::on(Instance::new(), needs)
    }

    pub fn on(instance: Arc<Instance>, needs: &[Need]) -> Self {
        let physical = instance.best_device();
        let raw = &instance.raw;
        let families = unsafe { raw.get_physical_device_queue_family_properties(physical) };
        let find_family = |flags, except| {
            let able = (0..).zip(&families).filter(|(_, it)| it.queue_flags.contains(flags));
            let found = able.map(|(index, _)| index).find(|&index| Some(index) != except);
            found.unwrap_or_else(|| skip(&format!("no queue family is left for {flags:?}")))
        };
        let family = find_family(vk::QueueFlags::GRAPHICS, None);
        let second_family = needs
            .contains(&Need::SecondQueue)
            .then(|| find_family(vk::QueueFlags::TRANSFER, Some(family)));
        let used_families: Vec<_> = [family].into_iter().chain(second_family).collect();
        let has_swapchains = instance.has_surfaces()
            && unsafe { raw.enumerate_device_extension_properties(physical) }
                .unwrap()
                .iter()
                .any(|it| it.extension_name_as_c_str() == Ok(khr::swapchain::NAME));
        let device = create_device(raw, physical, &used_families, needs, has_swapchains);
        let memory = unsafe { raw.get_physical_device_memory_properties(physical) };
        Self {
            physical,
            properties: unsafe { raw.get_physical_device_properties(physical) },
            memory_types: memory.memory_types_as_slice().to_vec(),
            host_type: None,
            family,
            queue: Mutex::new(unsafe { device.get_device_queue(family, 0) }),
            second_family,
            debug: ext::debug_utils::Device::new(raw, &device),
            needs: needs.to_vec(),
            has_swapchains,
            device,
            owned: Mutex::default(),
            instance,
        }
    }

    /// Loads an extension's functions, as in `gpu.extension(ext::multi_draw::Device::new)`.
    pub fn extension<T>(&self, load: fn(&ash::Instance, &ash::Device) -> T) -> T {
        load(&self.instance.raw, &self.device)
    }

    pub fn name(&self, object: impl Handle, name: &str) {
        let name = CString::new(name).unwrap();
        let info =
            vk::DebugUtilsObjectNameInfoEXT::default().object_handle(object).object_name(&name);
        unsafe { self.debug.set_debug_utils_object_name(&info) }.unwrap();
    }

    /// Names a new object and takes care of destroying it.
    pub fn own<H: Handle + Copy>(&self, name: &str, created: ash::prelude::VkResult<H>) -> H {
        let object = created.unwrap_or_else(|error| panic!("creating {name}: {error:?}"));
        self.name(object, name);
        self.owned.lock().unwrap().push((H::TYPE, object.as_raw()));
        object
    }

    /// Forgets an object without destroying it.
    pub fn disown<H: Handle>(&self, object: H) {
        let entry = (H::TYPE, object.as_raw());
        let mut owned = self.owned.lock().unwrap();
        let position = owned.iter().rposition(|&it| it == entry).expect("an owned object");
        owned.remove(position);
    }

    /// Destroys an object now, whether or not the GPU is done with it.
    pub fn destroy<H: Handle + Copy>(&self, object: H) {
        self.disown(object);
        self.destroy_raw(H::TYPE, object.as_raw());
    }

    /// Runs `body`, waits for the device, and destroys the objects that `body` made.
    pub fn scope(&self, body: impl FnOnce()) {
        let older = self.owned.lock().unwrap().len();
        body();
        self.destroy_all_but(older);
    }

    fn destroy_all_but(&self, older: usize) {
        unsafe { self.device_wait_idle() }.unwrap();
        let newer = self.owned.lock().unwrap().split_off(older);
        for (kind, raw) in newer.into_iter().rev() {
            self.destroy_raw(kind, raw);
        }
    }

    fn destroy_raw(&self, kind: vk::ObjectType, raw: u64) {
        macro_rules! by_type {
            ($($kind:ident => $destroy:ident,)*) => {
                match kind {
                    $(vk::ObjectType::$kind => unsafe { self.$destroy(Handle::from_raw(raw), None) },)*
                    _ => panic!("no way to destroy a {kind:?}"),
                }
            };
        }
        by_type! {
            BUFFER => destroy_buffer,
            BUFFER_VIEW => destroy_buffer_view,
            COMMAND_POOL => destroy_command_pool,
            DESCRIPTOR_POOL => destroy_descriptor_pool,
            DESCRIPTOR_SET_LAYOUT => destroy_descriptor_set_layout,
            DESCRIPTOR_UPDATE_TEMPLATE => destroy_descriptor_update_template,
            DEVICE_MEMORY => free_memory,
            EVENT => destroy_event,
            FENCE => destroy_fence,
            FRAMEBUFFER => destroy_framebuffer,
            IMAGE => destroy_image,
            IMAGE_VIEW => destroy_image_view,
            PIPELINE => destroy_pipeline,
            PIPELINE_LAYOUT => destroy_pipeline_layout,
            QUERY_POOL => destroy_query_pool,
            RENDER_PASS => destroy_render_pass,
            SAMPLER => destroy_sampler,
            SEMAPHORE => destroy_semaphore,
            SHADER_MODULE => destroy_shader_module,
        }
    }
}

impl Deref for Gpu {
    type Target = ash::Device;

    fn deref(&self) -> &ash::Device {
        &self.device
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // After a failed check, queued work may be waiting for a signal that will never come.
        if std::thread::panicking() {
            std::process::exit(101);
        }
        self.destroy_all_but(0);
        unsafe { self.destroy_device(None) };
    }
}

fn create_device(
    instance: &ash::Instance,
    physical: vk::PhysicalDevice,
    families: &[u32],
    needs: &[Need],
    swapchains: bool,
) -> ash::Device {
    let indexing = needs.contains(&Need::DescriptorIndexing);
    let sparse = needs.contains(&Need::Sparse);
    let core = vk::PhysicalDeviceFeatures::default()
        .occlusion_query_precise(needs.contains(&Need::PreciseOcclusion))
        .sparse_binding(sparse)
        .sparse_residency_buffer(sparse)
        .sparse_residency_image2_d(sparse)
        .fragment_stores_and_atomics(true)
        .shader_storage_buffer_array_dynamic_indexing(true);
    let mut core11 = vk::PhysicalDeviceVulkan11Features::default()
        .multiview(true)
        .sampler_ycbcr_conversion(needs.contains(&Need::MultiPlane));
    let mut core12 = vk::PhysicalDeviceVulkan12Features::default()
        .timeline_semaphore(true)
        .host_query_reset(true)
        .imageless_framebuffer(true)
        .separate_depth_stencil_layouts(true)
        .buffer_device_address(needs.contains(&Need::DeviceAddress))
        .descriptor_binding_partially_bound(indexing)
        .descriptor_binding_storage_buffer_update_after_bind(indexing);
    let mut core13 = vk::PhysicalDeviceVulkan13Features::default()
        .inline_uniform_block(true)
        .synchronization2(true)
        .dynamic_rendering(true);
    let mut structures =
        vk::PhysicalDeviceAccelerationStructureFeaturesKHR::default().acceleration_structure(true);
    let mut vertex_input = vk::PhysicalDeviceVertexInputDynamicStateFeaturesEXT::default()
        .vertex_input_dynamic_state(true);
    let mut host_copy = vk::PhysicalDeviceHostImageCopyFeaturesEXT::default().host_image_copy(true);
    let mut mesh = vk::PhysicalDeviceMeshShaderFeaturesEXT::default().mesh_shader(true);
    let mut multi_draw = vk::PhysicalDeviceMultiDrawFeaturesEXT::default().multi_draw(true);
    let mut nested =
        vk::PhysicalDeviceNestedCommandBufferFeaturesEXT::default().nested_command_buffer(true);
    let mut library = vk::PhysicalDeviceGraphicsPipelineLibraryFeaturesEXT::default()
        .graphics_pipeline_library(true);
    let mut shader_object =
        vk::PhysicalDeviceShaderObjectFeaturesEXT::default().shader_object(true);
    let mut descriptor_buffer =
        vk::PhysicalDeviceDescriptorBufferFeaturesEXT::default().descriptor_buffer(true);
    let mut ray_pipeline =
        vk::PhysicalDeviceRayTracingPipelineFeaturesKHR::default().ray_tracing_pipeline(true);
    let mut ray_query = vk::PhysicalDeviceRayQueryFeaturesKHR::default().ray_query(true);

    let extensions: Vec<_> = (needs.iter().flat_map(|need| need.extensions()))
        .chain(swapchains.then_some(&khr::swapchain::NAME))
        .map(|name| name.as_ptr())
        .collect();
    let queue = |&family| {
        vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])
    };
    let queues: Vec<_> = families.iter().map(queue).collect();
    let mut info = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_extension_names(&extensions)
        .enabled_features(&core)
        .push_next(&mut core11)
        .push_next(&mut core12)
        .push_next(&mut core13);
    let optional: [(Need, &mut dyn vk::ExtendsDeviceCreateInfo); _] = [
        (Need::DescriptorBuffer, &mut descriptor_buffer),
        (Need::RayPipeline, &mut ray_pipeline),
        (Need::RayQuery, &mut ray_query),
        (Need::AccelerationStructure, &mut structures),
        (Need::DynamicVertexInput, &mut vertex_input),
        (Need::HostImageCopy, &mut host_copy),
        (Need::MeshShader, &mut mesh),
        (Need::MultiDraw, &mut multi_draw),
        (Need::NestedCommands, &mut nested),
        (Need::PipelineLibrary, &mut library),
        (Need::ShaderObject, &mut shader_object),
    ];
    for (need, features) in optional {
        if needs.contains(&need) {
            info = info.push_next(features);
        }
    }
    match unsafe { instance.create_device(physical, &info, None) } {
        Err(vk::Result::ERROR_EXTENSION_NOT_PRESENT | vk::Result::ERROR_FEATURE_NOT_PRESENT) => {
            skip(&format!("the device lacks one of {needs:?}"))
        }
        created => created.expect("vkCreateDevice"),
    }
}
