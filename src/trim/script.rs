//! Writes a snapshot's blocks: kept calls as they were, and calls of our own that restore state.

use super::{Call, compose};
use crate::capture::{Kind, Order, Producer};
use crate::codec::Id;
use crate::format::annotation::{Annotation, StackId};
use crate::format::{MetaKind, write};
use crate::schema::{self, vk};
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

/// What a buffer for uploads needs on this device.
#[derive(Clone, Copy)]
pub struct Staging {
    pub memory_type: u32,
    pub alignment: u64,
}

/// A buffer of the snapshot's own.
pub struct Upload {
    device: u64,
    pub buffer: u64,
    memory: u64,
}

pub struct Script<'a> {
    producer: Producer,
    order: &'a mut Order,
    ids: u64,
}

/// The fields of a metadata block: 64-bit numbers, then 32-bit ones.
pub fn fields(wide: &[u64], narrow: &[u32]) -> Vec<u8> {
    let wide = wide.iter().flat_map(|number| number.to_le_bytes());
    wide.chain(narrow.iter().flat_map(|number| number.to_le_bytes())).collect()
}

impl<'a> Script<'a> {
    pub fn new(producer: Producer, order: &'a mut Order) -> Self {
        Self { producer, order, ids: FIRST_OWN_ID }
    }

    /// An id for an object that lives only inside the snapshot.
    pub fn new_id(&mut self) -> u64 {
        self.ids += 1;
        self.ids
    }

    pub fn block(&mut self, build: impl FnOnce(&mut Vec<u8>)) {
        let mut block = Vec::new();
        build(&mut block);
        self.producer.number(self.order, Kind::Other, 0, &[], &block);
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
        self.producer.number(self.order, Kind::Call, stack.0, &header, payload);
    }

    /// A call of our own, with its arguments as [`compose`] takes them.
    pub fn call(&mut self, name: &str, arguments: Value) {
        let command = schema::command_by_name(name).expect("a command of the registry");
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

    pub fn upload(&mut self, device: Id, bytes: &[u8], usage: u32, staging: Staging) -> Upload {
        let (device, buffer, memory) = (device.0, self.new_id(), self.new_id());
        let info = json!({"size": bytes.len(), "usage": usage});
        self.call(
            "vkCreateBuffer",
            json!({"device": device, "pCreateInfo": info, "pBuffer": buffer}),
        );
        let Staging { memory_type, alignment } = staging;
        let size = (bytes.len() as u64).next_multiple_of(alignment);
        let needs =
            json!({"size": size, "alignment": alignment, "memoryTypeBits": 1u32 << memory_type});
        self.call(
            "vkGetBufferMemoryRequirements",
            json!({"device": device, "buffer": buffer, "pMemoryRequirements": needs}),
        );
        let flags = (usage & vk::BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT != 0).then(|| {
            let s_type = vk::STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO;
            json!({"sType": s_type, "flags": vk::MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT})
        });
        let info = json!({"pNext": flags, "allocationSize": size, "memoryTypeIndex": memory_type});
        self.call(
            "vkAllocateMemory",
            json!({"device": device, "pAllocateInfo": info, "pMemory": memory}),
        );
        self.call(
            "vkBindBufferMemory",
            json!({"device": device, "buffer": buffer, "memory": memory}),
        );
        self.fill(Id(device), memory, 0, bytes);
        Upload { device, buffer, memory }
    }

    pub fn release(&mut self, Upload { device, buffer, memory }: Upload) {
        self.call("vkDestroyBuffer", json!({"device": device, "buffer": buffer}));
        self.call("vkFreeMemory", json!({"device": device, "memory": memory}));
    }

    /// Submits one batch and waits for it.
    pub fn submit(&mut self, queue: Queue, batch: Value, fence: Id) {
        let arguments = json!({"queue": queue.id.0, "pSubmits": [batch], "fence": fence.0});
        self.call("vkQueueSubmit", arguments);
        self.call("vkQueueWaitIdle", json!({"queue": queue.id.0}));
    }

    /// Runs the commands that `record` writes for the command buffer that it is given.
    pub fn run(&mut self, queue: Queue, record: impl FnOnce(&mut Self, u64)) {
        let (device, pool, buffer) = (queue.device.0, self.new_id(), self.new_id());
        let info = json!({"queueFamilyIndex": queue.family});
        let create = json!({"device": device, "pCreateInfo": info, "pCommandPool": pool});
        self.call("vkCreateCommandPool", create);
        self.allocate_command_buffer(queue.device, Id(pool), 0, Id(buffer));
        self.call("vkBeginCommandBuffer", json!({"commandBuffer": buffer, "pBeginInfo": {}}));
        record(self, buffer);
        self.call("vkEndCommandBuffer", json!({"commandBuffer": buffer}));
        self.submit(queue, json!({"pCommandBuffers": [buffer]}), Id::NULL);
        self.call("vkDestroyCommandPool", json!({"device": device, "commandPool": pool}));
    }

    pub fn allocate_command_buffer(&mut self, device: Id, pool: Id, level: u32, buffer: Id) {
        let info = json!({"commandPool": pool.0, "level": level, "commandBufferCount": 1});
        self.call(
            "vkAllocateCommandBuffers",
            json!({"device": device.0, "pAllocateInfo": info, "pCommandBuffers": [buffer.0]}),
        );
    }
}
