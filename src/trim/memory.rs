//! Where buffers lie in memory, and what is mapped.

use super::Call;
use super::layouts::{Image, Layouts};
use super::objects::Made;
use super::script::Script;
use crate::codec::view::{self, decode};
use crate::codec::{Id, IdMap, Reader, Result};
use crate::schema::{Command, HandleType, Op, vk};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

pub struct Buffer {
    pub size: u64,
    pub is_sparse: bool,
    pub is_readable: bool,
    /// Its memory, and its offset there.
    pub place: Option<(Id, u64)>,
    pub address: Option<u64>,
}

#[derive(Default)]
pub struct Memory {
    pub buffers: IdMap<Buffer>,
    /// The memory of each image that is bound as a whole.
    pub image_memory: FxHashMap<Id, Id>,
    /// The memory type of each allocation.
    pub types: FxHashMap<Id, u32>,
    /// The allocations that were imported from a file.
    imported: FxHashSet<Id>,
    /// The name by which the application asks for addresses.
    pub address_command: Option<&'static str>,
    by_address: BTreeMap<u64, Id>,
    mappings: BTreeMap<Id, (&'static Command, Vec<u8>)>,
}

/// The payloads that make the bindings of a `vkBind*Memory2` one resource at a time. Vulkan wants an
/// image's planes bound together.
pub fn split_bindings(call: Call) -> Result<Vec<Vec<u8>>> {
    let mut reader = Reader::new(call.payload);
    let (device, count, attribute) = (reader.take(8)?, reader.read::<u32>()?, reader.take(4)?);
    reader.count()?;
    let mut infos = BTreeMap::<Id, Vec<&[u8]>>::new();
    for _ in 0..count {
        let start = reader;
        let resource = match call.command.op {
            Op::BindBufferMemory2 => reader.read::<view::BindBufferMemoryInfo>()?.buffer,
            _ => reader.read::<view::BindImageMemoryInfo>()?.image,
        };
        infos.entry(resource).or_default().push(reader.since(start));
    }
    let payload = |infos: Vec<&[u8]>| {
        let (count, success) = ((infos.len() as u64).to_le_bytes(), &[0; 4]);
        [device, &count[..4], attribute, &count, &infos.concat(), success].concat()
    };
    Ok(infos.into_values().map(payload).collect())
}

impl Memory {
    pub fn observe(&mut self, call: Call, layouts: &mut Layouts) -> Result<()> {
        let payload = call.payload;
        match call.command.op {
            Op::CreateBuffer => {
                let call: view::CreateBuffer = decode(payload)?;
                self.buffers.extend(call.buffer.zip(call.create_info.map(|info| Buffer {
                    size: info.size,
                    is_sparse: info.flags & vk::BUFFER_CREATE_SPARSE_BINDING_BIT != 0,
                    is_readable: true,
                    place: None,
                    address: None,
                })));
            }
            Op::BindBufferMemory => {
                let call: view::BindBufferMemory = decode(payload)?;
                self.bind(call.buffer, call.memory, call.memory_offset);
            }
            Op::BindBufferMemory2 => {
                let infos = decode::<view::BindBufferMemory2>(payload)?.bind_infos;
                infos.for_each(|info| self.bind(info.buffer, info.memory, info.memory_offset));
            }
            Op::BindImageMemory => {
                let call: view::BindImageMemory = decode(payload)?;
                self.bind_image(call.image, call.memory, layouts);
            }
            Op::BindImageMemory2 => {
                let infos = decode::<view::BindImageMemory2>(payload)?.bind_infos;
                infos.for_each(|info| self.bind_image(info.image, info.memory, layouts));
            }
            Op::AllocateMemory => {
                let call: view::AllocateMemory = decode(payload)?;
                let Some((id, info)) = call.memory.zip(call.allocate_info) else { return Ok(()) };
                self.types.insert(id, info.memory_type_index);
                let import = info.next.find::<view::ImportMemoryFdInfoKHR>();
                self.imported.extend(import.filter(|it| it.handle_type != 0).map(|_| id));
            }
            Op::GetBufferDeviceAddress => {
                self.address_command = Some(call.command.name);
                let call: view::GetBufferDeviceAddress = decode(payload)?;
                let id = call.info.map_or(Id::NULL, |info| info.buffer);
                if let Some(buffer) = self.buffers.get_mut(&id) {
                    buffer.address = Some(call.result);
                    self.by_address.insert(call.result, id);
                }
            }
            Op::MapMemory | Op::MapMemory2 => {
                drop(self.mappings.insert(mapped(call)?, (call.command, payload.into())))
            }
            Op::UnmapMemory | Op::UnmapMemory2 => drop(self.mappings.remove(&mapped(call)?)),
            _ => {}
        }
        Ok(())
    }

    fn bind(&mut self, buffer: Id, memory: Id, offset: u64) {
        self.buffers.entry(buffer).and_modify(|buffer| buffer.place = Some((memory, offset)));
    }

    fn bind_image(&mut self, image: Id, memory: Id, layouts: &mut Layouts) {
        self.image_memory.insert(image, memory);
        if self.imported.contains(&memory) {
            layouts.images.entry(image).and_modify(Image::import);
        }
    }

    pub fn forget(&mut self, id: Id, ty: HandleType) {
        match ty {
            HandleType::BUFFER => {
                let address = self.buffers.remove(&id).and_then(|buffer| buffer.address);
                if let Some(address) = address.filter(|it| self.by_address.get(it) == Some(&id)) {
                    self.by_address.remove(&address);
                }
            }
            HandleType::IMAGE => _ = self.image_memory.remove(&id),
            HandleType::DEVICE_MEMORY => {
                _ = (self.mappings.remove(&id), self.types.remove(&id), self.imported.remove(&id))
            }
            _ => {}
        }
    }

    /// The buffer that a device address lies in.
    pub fn buffer_at(&self, address: u64) -> Option<Id> {
        let (start, id) = self.by_address.range(..=address).next_back()?;
        (address - start < self.buffers.get(id)?.size).then_some(*id)
    }

    pub fn write_mappings(&self, made: &Made, script: &mut Script) {
        for (_, (command, payload)) in self.mappings.iter().filter(|it| made.has(*it.0)) {
            script.copy(Call { command, payload, stack: Default::default() });
        }
    }
}

/// The memory that a call maps or unmaps.
fn mapped(call: Call) -> Result<Id> {
    let mut memory = Id::NULL;
    crate::codec::walk::handles(call.command, call.payload, |_, id| memory = id)?;
    Ok(memory)
}
