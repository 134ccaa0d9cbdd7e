//! Feeds an auditor calls that no driver sees. Handles are their own ids.

use ash::vk::{self, Handle};
use vkwitness::audit::{Auditor, Call, Context, Options};
use vkwitness::codec::encode::{Encoder, IdsAsHandles, Outputs};
use vkwitness::finding::{Finding, Position};
use vkwitness::schema::{Command, command_by_name};

pub const DEVICE: u64 = 3;
/// Of the families 0 and 1.
pub const QUEUES: [u64; 2] = [4, 5];
pub const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
pub const EXTENT: vk::Extent3D = vk::Extent3D { width: 4, height: 4, depth: 1 };

/// An argument, as the layer packs it.
pub trait Slot {
    fn slot(self) -> u64;
}

impl Slot for u64 {
    fn slot(self) -> u64 {
        self
    }
}

impl<T: ?Sized> Slot for &T {
    fn slot(self) -> u64 {
        std::ptr::from_ref(self).cast::<u8>() as u64
    }
}

/// Makes a call that succeeds.
macro_rules! call {
    ($stream:expr, $name:ident($($argument:expr),*)) => {
        $stream.call(stringify!($name), &[$($crate::stream::Slot::slot($argument)),*], 0)
    };
}
pub(crate) use call;

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Device,
    Host,
}

/// What a shader does to the first word of binding 0.
#[derive(Clone, Copy, PartialEq)]
pub enum Shader {
    Reads,
    Writes,
    /// Through an element of a descriptor array that it computes.
    WritesArray,
    /// It reads whichever word it computes.
    ReadsSome,
    WritesSome,
    /// Binding 0 is an acceleration structure.
    Traces,
    /// Its code is not SPIR-V.
    Unknown,
}

pub struct Stream {
    pub auditor: Auditor,
    pub context: Context,
    /// Every call so far, if it is set.
    pub tape: Option<Vec<(&'static Command, Vec<u8>)>>,
    pub calls: u64,
    last_id: u64,
    pools: [u64; 2],
}

impl Default for Stream {
    fn default() -> Self {
        Self::new(Options { rules: true, memory_effects: true })
    }
}

pub fn play(
    auditor: &Auditor,
    context: &mut Context,
    command: &'static Command,
    payload: &[u8],
    ordinal: u64,
) {
    let position = Position { thread: 1, ordinal };
    let call =
        Call { command, payload, position, frame: 1, index: None, stack: Default::default() };
    _ = auditor.enter(context, &call).and_then(|()| auditor.leave(context, &call));
}

impl Stream {
    pub fn new(options: Options) -> Self {
        Self::taping(options, None)
    }

    pub fn taping(options: Options, tape: Option<Vec<(&'static Command, Vec<u8>)>>) -> Self {
        let (auditor, context) = (Auditor::new(options), Context::default());
        let mut s = Self { auditor, context, tape, calls: 0, last_id: 5, pools: [0; 2] };
        call!(s, vkCreateInstance(&vk::InstanceCreateInfo::default(), 0, &1u64));
        call!(s, vkEnumeratePhysicalDevices(1, &1u32, &2u64));
        let mut memory =
            vk::PhysicalDeviceMemoryProperties { memory_type_count: 2, ..Default::default() };
        memory.memory_types[Memory::Host as usize].property_flags =
            vk::MemoryPropertyFlags::HOST_VISIBLE;
        call!(s, vkGetPhysicalDeviceMemoryProperties(2, &memory));
        let families =
            [0, 1].map(|family| vk::DeviceQueueCreateInfo::default().queue_family_index(family));
        call!(
            s,
            vkCreateDevice(
                2,
                &vk::DeviceCreateInfo::default().queue_create_infos(&families),
                0,
                &DEVICE
            )
        );
        for (family, queue) in QUEUES.iter().enumerate() {
            call!(s, vkGetDeviceQueue(DEVICE, family as u64, 0, queue));
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(family as u32);
            s.pools[family] = s.create("vkCreateCommandPool", &info);
        }
        s
    }

    pub fn call(&mut self, name: &str, arguments: &[u64], result: u64) {
        let (command, mut payload) = (command_by_name(name).expect("a command"), Vec::new());
        assert_eq!(arguments.len(), command.parameters.len(), "{name}");
        let mut encoder = Encoder::new(&mut payload, &IdsAsHandles);
        // SAFETY: the tests pass each command what it takes.
        unsafe { encoder.call(command, arguments.as_ptr(), Outputs::Filled) };
        encoder.result(command.result, result);
        play(&self.auditor, &mut self.context, command, &payload, self.calls);
        self.calls += 1;
        self.tape.iter_mut().for_each(|tape| tape.push((command, payload.clone())));
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.auditor.findings()
    }

    pub fn rules(&self) -> Vec<String> {
        self.findings().into_iter().map(|finding| finding.rule).collect()
    }

    pub fn id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn create<T: ?Sized>(&mut self, name: &str, info: &T) -> u64 {
        let id = self.id();
        self.call(name, &[DEVICE, info.slot(), 0, (&id).slot()], 0);
        id
    }

    pub fn memory(&mut self, place: Memory, size: u64) -> u64 {
        let info =
            vk::MemoryAllocateInfo::default().allocation_size(size).memory_type_index(place as u32);
        self.create("vkAllocateMemory", &info)
    }

    pub fn buffer_in(
        &mut self,
        memory: u64,
        offset: u64,
        size: u64,
        sharing: vk::SharingMode,
    ) -> u64 {
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::TRANSFER_DST;
        let buffer = self.create(
            "vkCreateBuffer",
            &vk::BufferCreateInfo::default().size(size).usage(usage).sharing_mode(sharing),
        );
        call!(self, vkBindBufferMemory(DEVICE, buffer, memory, offset));
        buffer
    }

    /// A concurrent buffer at the start of mapped memory, and that memory.
    pub fn mapped_buffer(&mut self, size: u64) -> (u64, u64) {
        let memory = self.memory(Memory::Host, size);
        call!(self, vkMapMemory(DEVICE, memory, 0, vk::WHOLE_SIZE, 0, &0usize));
        (self.buffer_in(memory, 0, size, vk::SharingMode::CONCURRENT), memory)
    }

    /// A concurrent image in memory of its own.
    pub fn image(&mut self, layers: u32) -> u64 {
        let memory = self.memory(Memory::Device, 4096);
        self.image_in(memory, &image_info().array_layers(layers))
    }

    pub fn image_in(&mut self, memory: u64, info: &vk::ImageCreateInfo) -> u64 {
        let image = self.create("vkCreateImage", info);
        call!(self, vkBindImageMemory(DEVICE, image, memory, 0));
        image
    }

    pub fn timeline(&mut self) -> u64 {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        self.create("vkCreateSemaphore", &vk::SemaphoreCreateInfo::default().push_next(&mut kind))
    }

    pub fn set_layout(&mut self, ty: vk::DescriptorType, count: u32) -> u64 {
        let bindings =
            [vk::DescriptorSetLayoutBinding::default().descriptor_type(ty).descriptor_count(count)];
        self.create(
            "vkCreateDescriptorSetLayout",
            &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
        )
    }

    pub fn set(&mut self, layout: u64) -> u64 {
        let (layouts, set) = ([Handle::from_raw(layout)], self.id());
        call!(
            self,
            vkAllocateDescriptorSets(
                DEVICE,
                &vk::DescriptorSetAllocateInfo::default().set_layouts(&layouts),
                &set
            )
        );
        set
    }

    pub fn describe(&mut self, set: u64, element: u32, buffer: u64, offset: u64, range: u64) {
        let infos = [vk::DescriptorBufferInfo { buffer: Handle::from_raw(buffer), offset, range }];
        let write = vk::WriteDescriptorSet::default()
            .dst_set(Handle::from_raw(set))
            .dst_array_element(element)
            .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
            .buffer_info(&infos);
        call!(self, vkUpdateDescriptorSets(DEVICE, 1, &write, 0, 0));
    }

    pub fn stage(
        &mut self,
        stage: vk::ShaderStageFlags,
        shader: Shader,
    ) -> vk::PipelineShaderStageCreateInfo<'static> {
        let code = spirv(stage, shader);
        let module =
            self.create("vkCreateShaderModule", &vk::ShaderModuleCreateInfo::default().code(&code));
        vk::PipelineShaderStageCreateInfo::default()
            .stage(stage)
            .module(Handle::from_raw(module))
            .name(c"main")
    }

    pub fn compute(&mut self, shader: Shader) -> u64 {
        let info = vk::ComputePipelineCreateInfo::default()
            .stage(self.stage(vk::ShaderStageFlags::COMPUTE, shader));
        let pipeline = self.id();
        call!(self, vkCreateComputePipelines(DEVICE, 0, 1, &info, 0, &pipeline));
        pipeline
    }

    pub fn command_buffer(&mut self, family: usize) -> u64 {
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(Handle::from_raw(self.pools[family]))
            .command_buffer_count(1);
        let buffer = self.id();
        call!(self, vkAllocateCommandBuffers(DEVICE, &info, &buffer));
        buffer
    }

    pub fn rerecord(&mut self, commands: u64, body: impl FnOnce(&mut Self, u64)) -> u64 {
        call!(self, vkBeginCommandBuffer(commands, &vk::CommandBufferBeginInfo::default()));
        body(self, commands);
        call!(self, vkEndCommandBuffer(commands));
        commands
    }

    pub fn record(&mut self, family: usize, body: impl FnOnce(&mut Self, u64)) -> u64 {
        let commands = self.command_buffer(family);
        self.rerecord(commands, body)
    }

    pub fn copy(
        &mut self,
        commands: u64,
        (from, src_offset): (u64, u64),
        (to, dst_offset): (u64, u64),
        size: u64,
    ) {
        call!(
            self,
            vkCmdCopyBuffer(
                commands,
                from,
                to,
                1,
                &vk::BufferCopy { src_offset, dst_offset, size }
            )
        );
    }

    pub fn bind(&mut self, commands: u64, point: vk::PipelineBindPoint, pipeline: u64, set: u64) {
        let point = point.as_raw() as u64;
        call!(self, vkCmdBindPipeline(commands, point, pipeline));
        call!(self, vkCmdBindDescriptorSets(commands, point, 0, 0, 1, &set, 0, 0));
    }

    pub fn dispatch(&mut self, commands: u64, pipeline: u64, set: u64) {
        self.bind(commands, COMPUTE, pipeline, set);
        call!(self, vkCmdDispatch(commands, 1, 1, 1));
    }

    pub fn submit(
        &mut self,
        family: usize,
        commands: &[u64],
        waits: &[vk::SemaphoreSubmitInfo],
        signals: &[vk::SemaphoreSubmitInfo],
    ) {
        with_submit_info(commands, waits, signals, |info| {
            call!(self, vkQueueSubmit2(QUEUES[family], 1, info, 0))
        });
    }

    pub fn wait(&mut self, timeline: u64, value: u64) {
        let (semaphores, values) = ([Handle::from_raw(timeline)], [value]);
        call!(
            self,
            vkWaitSemaphores(
                DEVICE,
                &vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values),
                0
            )
        );
    }

    pub fn signal(&mut self, timeline: u64, value: u64) {
        call!(
            self,
            vkSignalSemaphore(
                DEVICE,
                &vk::SemaphoreSignalInfo::default()
                    .semaphore(Handle::from_raw(timeline))
                    .value(value)
            )
        );
    }
}

/// A concurrent image of 4 by 4 texels.
pub fn image_info() -> vk::ImageCreateInfo<'static> {
    vk::ImageCreateInfo::default()
        .image_type(vk::ImageType::TYPE_2D)
        .format(vk::Format::R8G8B8A8_UNORM)
        .extent(EXTENT)
        .mip_levels(1)
        .array_layers(1)
        .sharing_mode(vk::SharingMode::CONCURRENT)
}

pub fn with_submit_info(
    commands: &[u64],
    waits: &[vk::SemaphoreSubmitInfo],
    signals: &[vk::SemaphoreSubmitInfo],
    submit: impl FnOnce(&vk::SubmitInfo2),
) {
    let commands =
        Vec::from_iter(commands.iter().map(|it| {
            vk::CommandBufferSubmitInfo::default().command_buffer(Handle::from_raw(*it))
        }));
    let info = vk::SubmitInfo2::default()
        .wait_semaphore_infos(waits)
        .command_buffer_infos(&commands)
        .signal_semaphore_infos(signals);
    submit(&info);
}

/// A timeline's value, at all stages.
pub fn at(timeline: u64, value: u64) -> vk::SemaphoreSubmitInfo<'static> {
    let info = vk::SemaphoreSubmitInfo::default().semaphore(Handle::from_raw(timeline));
    info.value(value).stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
}

/// As much of a module as says what it does to `buffer { uint word; }`.
pub fn spirv(stage: vk::ShaderStageFlags, shader: Shader) -> Vec<u32> {
    let [main, uint, zero, block, array, pointer, variable, word, computed] =
        [1, 2, 3, 4, 5, 6, 7, 8, 9];
    let (model, ty) = match stage {
        vk::ShaderStageFlags::RAYGEN_KHR => (5313, [pointer, 0, block]),
        _ => (
            stage.as_raw().trailing_zeros(),
            [pointer, 12, if shader == Shader::WritesArray { array } else { block }],
        ),
    };
    let is_indexed = matches!(shader, Shader::ReadsSome | Shader::WritesSome);
    let chain = match shader {
        Shader::WritesArray => &[pointer, word, variable, computed, zero][..],
        _ if is_indexed => &[pointer, word, variable, zero, computed],
        _ => &[pointer, word, variable, zero],
    };
    let instructions: [(u32, &[u32]); 13] = [
        (15, &[model, main, u32::from_le_bytes(*b"main"), 0]),
        (71, &[variable, 33, 0]),
        (72, &[block, 0, 35, 0]),
        (21, &[uint, 32, 0]),
        (43, &[uint, zero, 0]),
        match shader {
            Shader::Traces => (5341, &[block]),
            _ if is_indexed => (29, &[10, uint]),
            _ => (30, &[block, uint]),
        },
        if is_indexed { (30, &[block, 10]) } else { (29, &[array, block]) },
        (32, &ty),
        (59, &[pointer, variable, ty[1]]),
        (54, &[0, main, 0, 0]),
        if shader == Shader::Traces { (61, &[block, word, variable]) } else { (65, chain) },
        match shader {
            Shader::Reads | Shader::ReadsSome => (61, &[uint, 11, word]),
            Shader::Traces => (4445, &[word]),
            _ => (62, &[word, zero]),
        },
        (56, &[]),
    ];
    let mut words =
        vec![if shader == Shader::Unknown { 0 } else { 0x0723_0203 }, 0x1_0300, 0, 12, 0];
    for (opcode, operands) in instructions {
        words.push((operands.len() as u32 + 1) << 16 | opcode);
        words.extend(operands);
    }
    words
}
