//! Records what lets replay get the same device addresses, shader group handles and descriptor bytes.
//!
//! The application stores all three in memory, where no tool can find them again. Where the driver
//! has the *capture replay* features, objects are made with them, and each one's opaque data goes
//! into the capture just before the call that made it. Replay asks for the same features by itself.

use super::amended::{Amended, chained};
use crate::codec::encode::c_array;
use crate::format::MetaKind;
use crate::layer::arguments::Invocation;
use crate::layer::lookup::Lookup;
use crate::layer::pen::Ordered;
use crate::layer::route::Route;
use crate::log::log;
use crate::schema::{HandleType, Op};
use crate::trim::fields;
use ash::vk::{self as c, Handle};

/// What a device was made to give away.
#[derive(Default)]
pub struct Replayable {
    addresses: bool,
    structures: bool,
    /// The size of a shader group's handle.
    groups: Option<usize>,
    descriptors: Option<DescriptorSizes>,
}

#[derive(Clone, Copy)]
struct DescriptorSizes {
    buffer: usize,
    image: usize,
    image_view: usize,
    sampler: usize,
    structure: usize,
}

/// Asks the driver to fill in one struct of features or of properties.
unsafe fn ask<Outer: Default, T: Default>(
    instance: &Route,
    physical: c::PhysicalDevice,
    name: &str,
) -> T {
    let (mut outer, mut asked) = (Outer::default(), T::default());
    // SAFETY: the module's contract; `Outer` is that command's struct, which `T` may extend.
    unsafe {
        (*(&raw mut outer).cast::<c::BaseOutStructure>()).p_next = (&raw mut asked).cast();
        // An instance of Vulkan 1.0 that has any of these features has the extension.
        let get: Option<unsafe extern "system" fn(c::PhysicalDevice, *mut Outer)> =
            instance.first_function([&format!("{name}KHR"), name]);
        get.inspect(|get| get(physical, &mut outer));
    }
    asked
}

unsafe fn offered<T: Default>(instance: &Route, physical: c::PhysicalDevice) -> T {
    // SAFETY: the module's contract.
    unsafe {
        ask::<c::PhysicalDeviceFeatures2, T>(instance, physical, "vkGetPhysicalDeviceFeatures2")
    }
}

unsafe fn limits<T: Default>(instance: &Route, physical: c::PhysicalDevice) -> T {
    // SAFETY: the module's contract.
    unsafe {
        ask::<c::PhysicalDeviceProperties2, T>(instance, physical, "vkGetPhysicalDeviceProperties2")
    }
}

type Core = c::PhysicalDeviceVulkan12Features<'static>;
type Addresses = c::PhysicalDeviceBufferDeviceAddressFeatures<'static>;
type Structures = c::PhysicalDeviceAccelerationStructureFeaturesKHR<'static>;
type Tracing = c::PhysicalDeviceRayTracingPipelineFeaturesKHR<'static>;
type Descriptors = c::PhysicalDeviceDescriptorBufferFeaturesEXT<'static>;

impl Replayable {
    /// `info` is what the driver was given.
    pub unsafe fn of(
        instance: &Route,
        physical: c::PhysicalDevice,
        info: &c::DeviceCreateInfo,
    ) -> Self {
        // SAFETY: the module's contract.
        unsafe {
            let chain = info.p_next;
            let core = chained::<Core>(chain).map(|it| it.buffer_device_address_capture_replay);
            let alone =
                chained::<Addresses>(chain).map(|it| it.buffer_device_address_capture_replay);
            if core.or(alone) != Some(c::TRUE) || !is_wanted(instance) {
                return Self::default();
            }
            let tracing = chained::<Tracing>(chain)
                .filter(|it| it.ray_tracing_pipeline_shader_group_handle_capture_replay != 0)
                .map(|_| {
                    limits::<c::PhysicalDeviceRayTracingPipelinePropertiesKHR>(instance, physical)
                });
            let descriptors = chained::<Descriptors>(chain)
                .filter(|it| it.descriptor_buffer_capture_replay != 0)
                .map(|_| {
                    limits::<c::PhysicalDeviceDescriptorBufferPropertiesEXT>(instance, physical)
                });
            Self {
                addresses: true,
                structures: chained::<Structures>(chain)
                    .is_some_and(|it| it.acceleration_structure_capture_replay != 0),
                groups: tracing.map(|it| it.shader_group_handle_capture_replay_size as usize),
                descriptors: descriptors.map(|it| DescriptorSizes {
                    buffer: it.buffer_capture_replay_descriptor_data_size,
                    image: it.image_capture_replay_descriptor_data_size,
                    image_view: it.image_view_capture_replay_descriptor_data_size,
                    sampler: it.sampler_capture_replay_descriptor_data_size,
                    structure: it.acceleration_structure_capture_replay_descriptor_data_size,
                }),
            }
        }
    }
}

fn is_wanted(route: &Route) -> bool {
    route
        .live_session()
        .is_some_and(|it| it.stream.is_some() && it.settings.capture_opaque_addresses)
}

fn replayable(route: &Route) -> Option<&Replayable> {
    route.device().map(|device| &device.replayable).filter(|it| it.addresses)
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn amends(call: Invocation) -> bool {
    match call.op() {
        Op::CreateDevice => is_wanted(call.route),
        Op::AllocateMemory
        | Op::CreateAccelerationStructureKHR
        | Op::CreateBuffer
        | Op::CreateImage
        | Op::CreateImageView
        | Op::CreateRayTracingPipelinesKHR
        | Op::CreateSampler
        | Op::GetDeviceBufferMemoryRequirements => replayable(call.route).is_some(),
        _ => false,
    }
}

pub unsafe fn amend(call: Invocation, amended: &mut Amended) {
    // SAFETY: the module's contract.
    unsafe {
        let Some(device) = replayable(call.route) else { return enable_features(call, amended) };
        match (call.op(), device.descriptors.is_some()) {
            (Op::CreateBuffer, _) => device.mark_buffer(&mut amended.parameter(1, 1)[0]),
            (Op::GetDeviceBufferMemoryRequirements, _) => {
                let asked = &mut amended.parameter::<c::DeviceBufferMemoryRequirements>(1, 1)[0];
                device.mark_buffer(amended.pointee(&mut asked.p_create_info));
            }
            (Op::AllocateMemory, _) if device.has_address(call.get(1)) => {
                let chain = &mut amended.parameter::<c::MemoryAllocateInfo>(1, 1)[0].p_next;
                if chained::<c::MemoryAllocateFlagsInfo>(*chain).is_none() {
                    let mut added: *const _ =
                        &c::MemoryAllocateFlagsInfo { p_next: *chain, ..Default::default() };
                    *chain = std::ptr::from_mut(amended.pointee(&mut added)).cast();
                }
                if let Some(info) = amended.link::<c::MemoryAllocateFlagsInfo>(chain) {
                    info.flags |= c::MemoryAllocateFlags::DEVICE_ADDRESS
                        | c::MemoryAllocateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY;
                }
            }
            (Op::CreateAccelerationStructureKHR, has_descriptors) => {
                type Flags = c::AccelerationStructureCreateFlagsKHR;
                let info = &mut amended.parameter::<c::AccelerationStructureCreateInfoKHR>(1, 1)[0];
                info.create_flags |= if device.structures {
                    Flags::DEVICE_ADDRESS_CAPTURE_REPLAY
                } else {
                    Flags::empty()
                };
                info.create_flags |= if has_descriptors {
                    Flags::DESCRIPTOR_BUFFER_CAPTURE_REPLAY_EXT
                } else {
                    Flags::empty()
                };
            }
            (Op::CreateRayTracingPipelinesKHR, _) if device.groups.is_some() => {
                let flag =
                    c::PipelineCreateFlags::RAY_TRACING_SHADER_GROUP_HANDLE_CAPTURE_REPLAY_KHR;
                for info in amended
                    .parameter::<c::RayTracingPipelineCreateInfoKHR>(4, call.slots[3] as usize)
                {
                    let wide = chained::<c::PipelineCreateFlags2CreateInfoKHR>(info.p_next);
                    if wide.map_or(info.flags.as_raw(), |it| it.flags.as_raw() as u32)
                        & flag.as_raw()
                        != 0
                    {
                        continue;
                    }
                    match amended.link::<c::PipelineCreateFlags2CreateInfoKHR>(&mut info.p_next) {
                        Some(wide) => {
                            wide.flags |= c::PipelineCreateFlags2KHR::from_raw(flag.as_raw().into())
                        }
                        None => info.flags |= flag,
                    }
                    // Until now, the driver ignored what these point to.
                    for group in amended.array(&mut info.p_groups, info.group_count) {
                        group.p_shader_group_capture_replay_handle = std::ptr::null();
                    }
                }
            }
            (Op::CreateImage, true) => {
                let info = &mut amended.parameter::<c::ImageCreateInfo>(1, 1)[0];
                info.flags |= c::ImageCreateFlags::DESCRIPTOR_BUFFER_CAPTURE_REPLAY_EXT;
            }
            (Op::CreateImageView, true) => {
                let info = &mut amended.parameter::<c::ImageViewCreateInfo>(1, 1)[0];
                info.flags |= c::ImageViewCreateFlags::DESCRIPTOR_BUFFER_CAPTURE_REPLAY_EXT;
            }
            (Op::CreateSampler, true) => {
                let info = &mut amended.parameter::<c::SamplerCreateInfo>(1, 1)[0];
                info.flags |= c::SamplerCreateFlags::DESCRIPTOR_BUFFER_CAPTURE_REPLAY_EXT;
            }
            _ => {}
        }
    }
}

/// Adds its capture replay feature to each feature that the application asks of a new device.
unsafe fn enable_features(call: Invocation, amended: &mut Amended) {
    let physical = c::PhysicalDevice::from_raw(call.slots[0]);
    // SAFETY: the module's contract.
    unsafe {
        let chain = &mut amended.parameter::<c::DeviceCreateInfo>(1, 1)[0].p_next;
        /// `None` if the application does not use the feature, else whether it can be replayed.
        macro_rules! enable {
            ($features:ty, $used:ident, $replay:ident) => {
                amended.link::<$features>(chain).filter(|it| it.$used != 0).map(|it| {
                    it.$replay = offered::<$features>(call.route, physical).$replay;
                    it.$replay != 0
                })
            };
        }
        let addresses = enable!(Core, buffer_device_address, buffer_device_address_capture_replay)
            .or_else(|| {
                enable!(Addresses, buffer_device_address, buffer_device_address_capture_replay)
            });
        match addresses {
            None => return,
            Some(true) => {}
            Some(false) => {
                return log!(
                    Info,
                    "this driver cannot repeat device addresses; if the program uses them, replay with `-m rebind`"
                );
            }
        }
        enable!(Structures, acceleration_structure, acceleration_structure_capture_replay);
        enable!(
            Tracing,
            ray_tracing_pipeline,
            ray_tracing_pipeline_shader_group_handle_capture_replay
        );
        enable!(Descriptors, descriptor_buffer, descriptor_buffer_capture_replay);
    }
}

unsafe fn is_addressable(info: &c::BufferCreateInfo) -> bool {
    // SAFETY: the module's contract.
    match unsafe { chained::<c::BufferUsageFlags2CreateInfoKHR>(info.p_next) } {
        Some(wide) => wide.usage.contains(c::BufferUsageFlags2KHR::SHADER_DEVICE_ADDRESS),
        None => info.usage.contains(c::BufferUsageFlags::SHADER_DEVICE_ADDRESS),
    }
}

impl Replayable {
    unsafe fn mark_buffer(&self, info: &mut c::BufferCreateInfo) {
        // SAFETY: the module's contract.
        if unsafe { is_addressable(info) } {
            info.flags |= c::BufferCreateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY;
        }
        if self.descriptors.is_some() {
            info.flags |= c::BufferCreateFlags::DESCRIPTOR_BUFFER_CAPTURE_REPLAY_EXT;
        }
    }

    /// A descriptor's bytes hold the address of whatever memory its resource has.
    unsafe fn has_address(&self, info: &c::MemoryAllocateInfo) -> bool {
        // SAFETY: the module's contract.
        let flags = unsafe { chained::<c::MemoryAllocateFlagsInfo>(info.p_next) };
        self.descriptors.is_some()
            || flags.is_some_and(|it| it.flags.contains(c::MemoryAllocateFlags::DEVICE_ADDRESS))
    }
}

/// Writes the blocks of one new object.
struct Notes<'a, 'b> {
    route: &'a Route,
    ordered: &'a mut Ordered<'b>,
    /// The device's and the object's.
    ids: [u64; 2],
}

impl Notes<'_, '_> {
    /// `name` takes a device and an `Info`, and returns an address.
    unsafe fn address<Info>(&mut self, name: &str, info: Info) {
        // SAFETY: the caller's promise.
        unsafe {
            let get: Option<unsafe extern "system" fn(c::Device, *const Info) -> u64> =
                self.route.first_function([name, &format!("{name}KHR")]);
            if let Some(address) = get.map(|get| get(self.route.device_handle(), &info)) {
                self.ordered.write_meta(
                    MetaKind::OPAQUE_ADDRESS,
                    &fields(&[self.ids[0], self.ids[1], address], &[]),
                );
            }
        }
    }

    /// `name` takes a device and an `Info`, and writes `size` bytes.
    unsafe fn descriptor<Info>(&mut self, name: &str, info: Info, size: Option<usize>) {
        let Some(mut data) = size.map(|size| vec![0u8; size]) else { return };
        // SAFETY: the caller's promise.
        let result = unsafe {
            let get: Option<
                unsafe extern "system" fn(c::Device, *const Info, *mut u8) -> c::Result,
            > = self.route.function(name);
            get.map(|get| get(self.route.device_handle(), &info, data.as_mut_ptr()))
        };
        if result == Some(c::Result::SUCCESS) {
            let head = fields(&self.ids, &[data.len() as u32]);
            self.ordered.write_meta(MetaKind::DESCRIPTOR_DATA, &[head, data].concat());
        }
    }

    unsafe fn groups(&mut self, pipeline: c::Pipeline, count: u32, size: usize) {
        let mut data = vec![0u8; count as usize * size];
        // SAFETY: the pipeline has that many groups of its own.
        let result = unsafe {
            let get: Option<c::PFN_vkGetRayTracingShaderGroupHandlesKHR> =
                self.route.function("vkGetRayTracingCaptureReplayShaderGroupHandlesKHR");
            get.map(|get| {
                get(
                    self.route.device_handle(),
                    pipeline,
                    0,
                    count,
                    data.len(),
                    data.as_mut_ptr().cast(),
                )
            })
        };
        if result == Some(c::Result::SUCCESS) {
            let head = fields(&[self.ids[0], self.ids[1], data.len() as u64], &[]);
            self.ordered.write_meta(MetaKind::GROUP_HANDLES, &[head, data].concat());
        }
    }
}

pub unsafe fn before_block(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    let Some((device, made)) = replayable(call.route).zip(lookup.subject.get()) else { return };
    let ids = [lookup.find(HandleType::DEVICE, call.slots[0]).0, made.id.0];
    let (mut notes, sizes) = (Notes { route: call.route, ordered, ids }, device.descriptors);
    // SAFETY: the module's contract; each object was made with the flag that its query needs.
    unsafe {
        match call.op() {
            Op::AllocateMemory if device.has_address(call.get(1)) => {
                let info = c::DeviceMemoryOpaqueCaptureAddressInfo::default().memory(*call.get(3));
                notes.address("vkGetDeviceMemoryOpaqueCaptureAddress", info);
            }
            Op::CreateBuffer => {
                if is_addressable(call.get(1)) {
                    let info = c::BufferDeviceAddressInfo::default().buffer(*call.get(3));
                    notes.address("vkGetBufferOpaqueCaptureAddress", info);
                }
                let info = c::BufferCaptureDescriptorDataInfoEXT::default().buffer(*call.get(3));
                notes.descriptor(
                    "vkGetBufferOpaqueCaptureDescriptorDataEXT",
                    info,
                    sizes.map(|it| it.buffer),
                );
            }
            Op::CreateImage => {
                let info = c::ImageCaptureDescriptorDataInfoEXT::default().image(*call.get(3));
                notes.descriptor(
                    "vkGetImageOpaqueCaptureDescriptorDataEXT",
                    info,
                    sizes.map(|it| it.image),
                );
            }
            Op::CreateImageView => {
                let info =
                    c::ImageViewCaptureDescriptorDataInfoEXT::default().image_view(*call.get(3));
                notes.descriptor(
                    "vkGetImageViewOpaqueCaptureDescriptorDataEXT",
                    info,
                    sizes.map(|it| it.image_view),
                );
            }
            Op::CreateSampler => {
                let info = c::SamplerCaptureDescriptorDataInfoEXT::default().sampler(*call.get(3));
                notes.descriptor(
                    "vkGetSamplerOpaqueCaptureDescriptorDataEXT",
                    info,
                    sizes.map(|it| it.sampler),
                );
            }
            Op::CreateAccelerationStructureKHR => {
                let structure = *call.get(3);
                if device.structures {
                    let info = c::AccelerationStructureDeviceAddressInfoKHR::default()
                        .acceleration_structure(structure);
                    notes.address("vkGetAccelerationStructureDeviceAddress", info);
                }
                let info = c::AccelerationStructureCaptureDescriptorDataInfoEXT::default()
                    .acceleration_structure(structure);
                let name = "vkGetAccelerationStructureOpaqueCaptureDescriptorDataEXT";
                notes.descriptor(name, info, sizes.map(|it| it.structure));
            }
            Op::CreateRayTracingPipelinesKHR => {
                let infos = call.array::<c::RayTracingPipelineCreateInfoKHR>(3);
                for (info, &pipeline) in
                    infos.iter().zip(c_array::<c::Pipeline>(call.pointer(6), infos.len() as u32))
                {
                    // A library's groups have no handles of their own.
                    let has_handles = !pipeline.is_null()
                        && info.group_count > 0
                        && !info.flags.contains(c::PipelineCreateFlags::LIBRARY_KHR);
                    if let Some(size) = device.groups.filter(|_| has_handles) {
                        notes.ids[1] = lookup.find(HandleType::PIPELINE, pipeline.as_raw()).0;
                        notes.groups(pipeline, info.group_count, size);
                    }
                }
            }
            _ => {}
        }
    }
}
