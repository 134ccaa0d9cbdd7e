//! Captures written without a driver, through the real encoder.

use crate::memory::Memory;
use crate::source::CALL_SITE;
use ash::vk::{self, Handle, ImageLayout};
use vkwitness::codec::encode::{Encoder, Outputs};
use vkwitness::format::annotation::{Annotation, StackId};
use vkwitness::format::{Codec, MetaKind, write};
use vkwitness::schema;

pub const IMAGE: &str = "GBuffer_Diffuse";
pub const BUFFER: &str = "Readback";

pub fn at<T>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}

pub struct Script {
    pub bytes: Vec<u8>,
    pub thread: u64,
    pub gpu: u64,
    pub device: u64,
    pub queue: u64,
    last_id: u64,
}

impl Script {
    /// Ids follow `last_id`.
    pub fn new(last_id: u64, device_info: &vk::DeviceCreateInfo) -> Self {
        let mut script =
            Self { bytes: Vec::new(), thread: 1, gpu: 0, device: 0, queue: 0, last_id };
        write::file_header(&mut script.bytes, Codec::None);
        let [instance, gpu, device, queue] = [(); 4].map(|()| script.id());
        let application = vk::ApplicationInfo::default().application_name(c"script");
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        script.call("vkCreateInstance", &[at(&info), 0, at(&instance)]);
        script.call("vkEnumeratePhysicalDevices", &[instance, at(&1u32), at(&gpu)]);
        let numbers = [vk::API_VERSION_1_3, 7, 0x10de, 1, 2, 0, 0, 0, 0, 8].map(u32::to_le_bytes);
        let properties = [&gpu.to_le_bytes(), numbers.as_flattened(), b"Test GPU"].concat();
        write::meta(&mut script.bytes, MetaKind::DEVICE_PROPERTIES, 1, &properties);
        script.call("vkCreateDevice", &[gpu, at(device_info), 0, at(&device)]);
        script.call("vkGetDeviceQueue", &[device, 0, 0, at(&queue)]);
        Self { gpu, device, queue, ..script }
    }

    pub fn id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn call(&mut self, name: &str, arguments: &[u64]) {
        self.call_giving(vk::Result::SUCCESS, name, arguments);
    }

    pub fn call_giving(&mut self, result: vk::Result, name: &str, arguments: &[u64]) {
        let (command, objects) = (schema::command_by_name(name).unwrap(), Memory::default());
        assert_eq!(arguments.len(), command.parameters.len(), "{name}");
        let mut payload = Vec::new();
        let mut encoder = Encoder::new(&mut payload, &objects);
        // SAFETY: callers pass each parameter's own type, or the address of one.
        unsafe { encoder.call(command, arguments.as_ptr(), Outputs::Filled) };
        encoder.result(command.result, result.as_raw() as u64);
        self.bytes.extend(write::call_header(command.wire_id, self.thread, payload.len()));
        self.bytes.extend(payload);
    }

    pub fn create<T>(&mut self, name: &str, info: &T) -> u64 {
        let id = self.id();
        self.call(name, &[self.device, at(info), 0, at(&id)]);
        id
    }

    pub fn name(&mut self, object: impl Handle, name: impl Into<Vec<u8>>) {
        let name = std::ffi::CString::new(name).unwrap();
        let info =
            vk::DebugUtilsObjectNameInfoEXT::default().object_handle(object).object_name(&name);
        self.call("vkSetDebugUtilsObjectNameEXT", &[self.device, at(&info)]);
    }

    pub fn bind(&mut self, call: &str, resource: u64) {
        let memory = self.create(
            "vkAllocateMemory",
            &vk::MemoryAllocateInfo::default().allocation_size(1 << 20),
        );
        self.call(call, &[self.device, resource, memory, 0]);
    }

    pub fn command_buffer(&mut self) -> u64 {
        let pool = Handle::from_raw(
            self.create("vkCreateCommandPool", &vk::CommandPoolCreateInfo::default()),
        );
        let (info, id) = (
            vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1),
            self.id(),
        );
        self.call("vkAllocateCommandBuffers", &[self.device, at(&info), at(&id)]);
        id
    }

    pub fn record(&mut self, commands: u64, body: impl FnOnce(&mut Self)) {
        self.call("vkBeginCommandBuffer", &[commands, at(&vk::CommandBufferBeginInfo::default())]);
        body(self);
        self.call("vkEndCommandBuffer", &[commands]);
    }

    pub fn submit(&mut self, commands: &[u64]) {
        let handles = Vec::from_iter(commands.iter().map(|id| Handle::from_raw(*id)));
        self.call(
            "vkQueueSubmit",
            &[self.queue, 1, at(&vk::SubmitInfo::default().command_buffers(&handles)), 0],
        );
        self.call("vkQueueWaitIdle", &[self.queue]);
    }

    fn barrier(&mut self, commands: u64, image: u64, old: ImageLayout, new: ImageLayout) {
        let access = vk::AccessFlags::TRANSFER_READ | vk::AccessFlags::TRANSFER_WRITE;
        let barrier = vk::ImageMemoryBarrier::default()
            .src_access_mask(access)
            .dst_access_mask(access)
            .old_layout(old)
            .new_layout(new)
            .image(Handle::from_raw(image))
            .subresource_range(vk::ImageSubresourceRange { aspect_mask: COLOR, ..ONE_LEVEL });
        let stage = vk::PipelineStageFlags::TRANSFER.as_raw().into();
        self.call(
            "vkCmdPipelineBarrier",
            &[commands, stage, stage, 0, 0, 0, 0, 0, 1, at(&barrier)],
        );
    }
}

const COLOR: vk::ImageAspectFlags = vk::ImageAspectFlags::COLOR;
const ONE_LEVEL: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

pub fn image_info() -> vk::ImageCreateInfo<'static> {
    vk::ImageCreateInfo::default()
        .image_type(vk::ImageType::TYPE_2D)
        .format(vk::Format::R8G8B8A8_UNORM)
        .extent(vk::Extent3D { width: 64, height: 64, depth: 1 })
        .mip_levels(1)
        .array_layers(1)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST)
}

/// A program that clears an image and copies it to a buffer in each frame.
#[derive(Clone)]
pub struct Program {
    pub frames: u64,
    /// The frames in which the barrier between the clear and the copy starts from UNDEFINED.
    pub discards_in: Vec<u64>,
    /// The buffer is destroyed between the last frame's recording and its submit.
    pub destroys_early: bool,
    pub presents: bool,
    /// Harmless commands in each frame, inside the label `Filler`.
    pub filler: u64,
    pub image_name: Vec<u8>,
    pub last_id: u64,
}

impl Default for Program {
    fn default() -> Self {
        let image_name = IMAGE.into();
        Self {
            frames: 4,
            discards_in: Vec::new(),
            destroys_early: false,
            presents: true,
            filler: 0,
            image_name,
            last_id: 0,
        }
    }
}

impl Program {
    pub fn script(&self) -> Script {
        let mut script = Script::new(self.last_id, &vk::DeviceCreateInfo::default());
        Annotation::Stack { id: StackId(1), frames: vec![CALL_SITE.clone()] }
            .write(&mut script.bytes);
        let image = script.create("vkCreateImage", &image_info());
        script.name(vk::Image::from_raw(image), &*self.image_name);
        script.bind("vkBindImageMemory", image);
        let info =
            vk::BufferCreateInfo::default().size(1 << 16).usage(vk::BufferUsageFlags::TRANSFER_DST);
        let buffer = script.create("vkCreateBuffer", &info);
        script.name(vk::Buffer::from_raw(buffer), BUFFER);
        script.bind("vkBindBufferMemory", buffer);
        let commands = script.command_buffer();
        for frame in 1..=self.frames {
            script.record(commands, |script| self.record(script, frame, [commands, image, buffer]));
            if self.destroys_early && frame == self.frames {
                script.call("vkDestroyBuffer", &[script.device, buffer, 0]);
            }
            script.submit(&[commands]);
            if self.presents {
                script
                    .call("vkQueuePresentKHR", &[script.queue, at(&vk::PresentInfoKHR::default())]);
            }
        }
        script.call("vkDestroyImage", &[script.device, image, 0]);
        script
    }

    fn record(&self, script: &mut Script, frame: u64, [commands, image, buffer]: [u64; 3]) {
        let (target, source) =
            (ImageLayout::TRANSFER_DST_OPTIMAL, ImageLayout::TRANSFER_SRC_OPTIMAL);
        let label = vk::DebugUtilsLabelEXT::default().label_name(c"Filler");
        script.call("vkCmdBeginDebugUtilsLabelEXT", &[commands, at(&label)]);
        (0..self.filler)
            .for_each(|value| script.call("vkCmdSetStencilReference", &[commands, 1, value]));
        script.call("vkCmdEndDebugUtilsLabelEXT", &[commands]);
        script.barrier(
            commands,
            image,
            if frame == 1 { ImageLayout::UNDEFINED } else { source },
            target,
        );
        let color = vk::ClearColorValue::default();
        script.call(
            "vkCmdClearColorImage",
            &[commands, image, target.as_raw() as u64, at(&color), 1, at(&ONE_LEVEL)],
        );
        Annotation::Calls(vec![StackId(1)]).write(&mut script.bytes);
        let old = if self.discards_in.contains(&frame) { ImageLayout::UNDEFINED } else { target };
        script.barrier(commands, image, old, source);
        let part = vk::ImageSubresourceLayers::default().aspect_mask(COLOR).layer_count(1);
        let region = vk::BufferImageCopy::default()
            .image_subresource(part)
            .image_extent(image_info().extent);
        script.call(
            "vkCmdCopyImageToBuffer",
            &[commands, image, source.as_raw() as u64, buffer, 1, at(&region)],
        );
    }
}
