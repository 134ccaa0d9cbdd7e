//! Writes a snapshot's blocks: kept calls as they were, and calls of our own that restore state.

use super::{Call, compose};
use crate::capture::{Kind, Order, Producer};
use crate::codec::Id;
use crate::format::annotation::{Annotation, StackId};
use crate::format::{MetaKind, write};
use crate::schema::{self, Command, vk};
use serde_json::{Value, json};

/// The thread of every block of a snapshot. The application's threads count from 1.
const THREAD: u64 = 0;
/// Far above the application's ids, which so stay what they are in a full capture.
const FIRST_OWN_ID: u64 = 1 << 48;
/// Larger than a ring takes, so that the application does not wait for these to be compressed.
const FILL_SIZE: usize = 8 << 20;

/// A queue of the application's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queue {
    pub id: Id,
    pub device: Id,
    pub family: u32,
}

/// The memory that a resource of ours needs on this device.
#[derive(Clone, Copy)]
pub struct Needs {
    pub size: u64,
    pub alignment: u64,
    pub memory_type: u32,
}

pub struct Script<'a> {
    producer: Producer,
    order: &'a mut Order,
    ids: u64,
    /// The command, device and id that will destroy each of our own objects, oldest first.
    temporaries: Vec<(&'static Command, u64, u64)>,
    /// The command buffer of ours that is being recorded.
    commands: u64,
}

fn command(name: &str) -> &'static Command {
    schema::command_by_name(name).expect("a command of the registry")
}

/// The fields of a metadata block: 64-bit numbers, then 32-bit ones.
pub fn fields(wide: &[u64], narrow: &[u32]) -> Vec<u8> {
    let wide = wide.iter().flat_map(|number| number.to_le_bytes());
    wide.chain(narrow.iter().flat_map(|number| number.to_le_bytes())).collect()
}

impl<'a> Script<'a> {
    pub fn new(producer: Producer, order: &'a mut Order) -> Self {
        Self { producer, order, ids: FIRST_OWN_ID, temporaries: Vec::new(), commands: 0 }
    }

    /// An id for an object that lives only inside the snapshot.
    pub fn new_id(&mut self) -> u64 {
        self.ids += 1;
        self.ids
    }

    pub fn block(&mut self, build: impl FnOnce(&mut Vec<u8>)) {
        let mut block = Vec::new();
        build(&mut block);
        self.producer.number(self.order, Kind::Other, 0, [], &block);
    }

    pub fn annotate(&mut self, annotation: &Annotation) {
        self.block(|block| annotation.write(block));
    }

    /// `fields` are those after the thread, and `data` is the part that may be compressed.
    pub fn meta(&mut self, kind: MetaKind, fields: &[u8], data: &[u8]) {
        let mut header = Vec::new();
        write::meta_before(&mut header, kind, THREAD, fields, data.len());
        self.producer.number(self.order, Kind::Other, 0, &header, data);
    }

    pub fn copy(&mut self, Call { command, payload, stack }: Call) {
        let header = write::call_header(command.wire_id, THREAD, payload.len());
        self.producer.number(self.order, Kind::Call, stack.0, header, payload);
    }

    /// A call of our own, with its arguments as [`compose`] takes them.
    pub fn call(&mut self, name: &str, arguments: Value) {
        let command = command(name);
        let payload = &compose::payload(command, &arguments);
        self.copy(Call { command, payload, stack: StackId::default() });
    }

    /// Writes bytes into memory that is not mapped.
    pub fn fill(&mut self, device: Id, memory: u64, offset: u64, bytes: &[u8]) {
        let device = device.0;
        // Replay only needs the address to be unique among its mappings.
        let map = json!({"device": device, "memory": memory, "size": vk::WHOLE_SIZE, "ppData": 1});
        self.call("vkMapMemory", map);
        for (piece, offset) in bytes.chunks(FILL_SIZE).zip((offset..).step_by(FILL_SIZE)) {
            self.meta(
                MetaKind::FILL_MEMORY,
                &fields(&[memory, offset, piece.len() as u64], &[]),
                piece,
            );
        }
        let whole = json!([{"memory": memory, "size": vk::WHOLE_SIZE}]);
        self.call("vkFlushMappedMemoryRanges", json!({"device": device, "pMemoryRanges": whole}));
        self.call("vkUnmapMemory", json!({"device": device, "memory": memory}));
    }

    /// Destroys the objects that `work` makes once it is done.
    pub fn scope(&mut self, work: impl FnOnce(&mut Self)) {
        let older = self.temporaries.len();
        work(self);
        for (command, device, id) in self.temporaries.split_off(older).into_iter().rev() {
            self.destroy(command, device, id);
        }
    }

    pub fn destroy(&mut self, command: &Command, device: u64, id: u64) {
        self.call(command.name, json!({"device": device, command.parameters[1].name: id}));
    }

    /// An id for an object that this command destroys at the end of the scope.
    pub fn temporary(&mut self, device: u64, destroyer: &str) -> u64 {
        let id = self.new_id();
        self.temporaries.push((command(destroyer), device, id));
        id
    }

    /// Makes an object for this scope, of a kind such as `ImageView`.
    pub fn create(&mut self, device: u64, kind: &str, info: Value) -> u64 {
        let id = self.temporary(device, &format!("vkDestroy{kind}"));
        let Command { name, parameters, .. } = command(&format!("vkCreate{kind}"));
        self.call(name, json!({"device": device, "pCreateInfo": info, parameters[3].name: id}));
        id
    }

    /// A `Buffer` or an `Image` for this scope, and its memory, whose allocation chains `link`.
    pub fn resource(
        &mut self,
        device: u64,
        kind: &str,
        info: Value,
        Needs { size, alignment, memory_type }: Needs,
        link: Value,
    ) -> (u64, u64) {
        let memory = self.temporary(device, "vkFreeMemory");
        let (id, subject) = (self.create(device, kind, info), &kind.to_lowercase());
        let needs =
            json!({"size": size, "alignment": alignment, "memoryTypeBits": 1u32 << memory_type});
        self.call(
            &format!("vkGet{kind}MemoryRequirements"),
            json!({"device": device, subject: id, "pMemoryRequirements": needs}),
        );
        let info = json!({"pNext": link, "allocationSize": size, "memoryTypeIndex": memory_type});
        self.call(
            "vkAllocateMemory",
            json!({"device": device, "pAllocateInfo": info, "pMemory": memory}),
        );
        let binding = json!({"device": device, subject: id, "memory": memory});
        self.call(&format!("vkBind{kind}Memory"), binding);
        (id, memory)
    }

    /// A buffer for this scope with these bytes, in the kind of memory that a `like` one has.
    pub fn upload(&mut self, device: Id, bytes: &[u8], usage: u32, like: Needs) -> u64 {
        let flags = (usage & vk::BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT != 0).then(|| {
            let s_type = vk::STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO;
            json!({"sType": s_type, "flags": vk::MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT})
        });
        let needs = Needs { size: (bytes.len() as u64).next_multiple_of(like.alignment), ..like };
        let info = json!({"size": bytes.len(), "usage": usage});
        let (buffer, memory) = self.resource(device.0, "Buffer", info, needs, flags.into());
        self.fill(device, memory, 0, bytes);
        buffer
    }

    /// Submits one batch and waits for it.
    pub fn submit(&mut self, queue: Queue, batch: Value, fence: Id) {
        let arguments = json!({"queue": queue.id.0, "pSubmits": [batch], "fence": fence.0});
        self.call("vkQueueSubmit", arguments);
        self.call("vkQueueWaitIdle", json!({"queue": queue.id.0}));
    }

    /// Runs the commands that `work` records.
    pub fn run(&mut self, queue: Queue, work: impl FnOnce(&mut Self)) {
        self.scope(|script| {
            let info = json!({"queueFamilyIndex": queue.family});
            let pool = script.create(queue.device.0, "CommandPool", info);
            script.commands = script.new_id();
            script.allocate_command_buffer(queue.device, Id(pool), 0, Id(script.commands));
            script.record("vkBeginCommandBuffer", json!({"pBeginInfo": {}}));
            work(script);
            script.record("vkEndCommandBuffer", json!({}));
            script.submit(queue, json!({"pCommandBuffers": [script.commands]}), Id::NULL);
        });
    }

    /// A command inside [`Self::run`], with its arguments but for the command buffer.
    pub fn record(&mut self, name: &str, mut arguments: Value) {
        arguments["commandBuffer"] = self.commands.into();
        self.call(name, arguments);
    }

    /// The same for a command that the application recorded into a command buffer of its own.
    pub fn record_again(&mut self, call: Call) {
        let payload = &[&self.commands.to_le_bytes(), &call.payload[size_of::<Id>()..]].concat();
        self.copy(Call { payload, ..call });
    }

    pub fn allocate_command_buffer(&mut self, device: Id, pool: Id, level: u32, buffer: Id) {
        let info = json!({"commandPool": pool.0, "level": level, "commandBufferCount": 1});
        self.call(
            "vkAllocateCommandBuffers",
            json!({"device": device.0, "pAllocateInfo": info, "pCommandBuffers": [buffer.0]}),
        );
    }
}
