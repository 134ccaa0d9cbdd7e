//! How each acceleration structure was last built.
//!
//! A structure's bytes are restored with its buffer, which is enough where replay has the same
//! addresses. Where it has others (`-m rebind`), it builds structures again from these blocks.
//! That is a must for top-level ones, which hold addresses, so their instances are saved from mapped
//! memory before the buffer that has them goes.

use super::Call;
use super::memory::Memory;
use super::objects::{Made, Objects};
use super::script::{Needs, Script};
use crate::codec::view::{self, List, decode};
use crate::codec::{Attribute, Id, Reader, Result};
use crate::format::{MetaKind, write};
use crate::schema::{Op, vk};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

#[derive(Clone)]
struct Build {
    number: u64,
    /// A `VkAccelerationStructureBuildGeometryInfoKHR` and its ranges, as they were encoded.
    info: Vec<u8>,
    ranges: Vec<u8>,
    /// Where `mode` lies in `info`; the source and destination structures follow it.
    mode_at: usize,
    is_top_level: bool,
    inputs: Vec<Option<Id>>,
    /// The address of a top-level structure's instances, and how many bytes from there are read.
    instances: Option<(u64, usize)>,
    /// Those bytes, and the memory type that held them.
    saved: Option<(Vec<u8>, u32)>,
}

const INSTANCE_SIZE: usize = 64;
/// Stands in for the address of saved instances, which another buffer may have by now.
const UNUSED_ADDRESS: u64 = 0x7e00 << 48;

#[derive(Default)]
pub struct Structures {
    builds: FxHashMap<Id, Build>,
    /// The structures whose instances may have to be saved.
    unsaved: FxHashSet<Id>,
    count: u64,
}

fn addresses(geometry: view::AccelerationStructureGeometryKHR) -> Vec<u64> {
    let triangles = geometry.triangles.into_iter().flat_map(|it| {
        let indices =
            if it.index_type == vk::INDEX_TYPE_NONE_KHR { 0 } else { it.index_data.device_address };
        [it.vertex_data.device_address, indices, it.transform_data.device_address]
    });
    let others = [geometry.aabbs.map(|it| it.data), geometry.instances.map(|it| it.data)];
    let others = others.into_iter().flatten().map(|data| data.device_address);
    triangles.chain(others).filter(|address| *address != 0).collect()
}

impl Structures {
    pub fn execute(&mut self, call: Call, memory: &Memory) -> Result<()> {
        match call.command.op {
            Op::CmdBuildAccelerationStructuresKHR => {
                let call: view::CmdBuildAccelerationStructuresKHR = decode(call.payload)?;
                let mut infos = Reader::new(call.infos.as_bytes());
                let mut ranges = Reader::new(call.pp_build_range_infos.as_bytes());
                for _ in 0..call.infos.len() {
                    self.build(&mut infos, &mut ranges, memory)?;
                }
            }
            Op::CmdCopyAccelerationStructureKHR => {
                let call: view::CmdCopyAccelerationStructureKHR = decode(call.payload)?;
                let Some(info) = call.info else { return Ok(()) };
                // A compacted copy is too small to be built into.
                let is_clone = info.mode == vk::COPY_ACCELERATION_STRUCTURE_MODE_CLONE_KHR;
                match self.builds.get(&info.src).filter(|_| is_clone).cloned() {
                    Some(build) => self.add(info.dst, build),
                    None => self.forget(info.dst),
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn build(&mut self, infos: &mut Reader, ranges: &mut Reader, memory: &Memory) -> Result<()> {
        let (info_start, ranges_start, mut members) = (*infos, *ranges, *infos);
        let info: view::AccelerationStructureBuildGeometryInfoKHR = infos.read()?;
        let range = ranges.read::<List<view::AccelerationStructureBuildRangeInfoKHR>>()?.next();
        members.read::<u32>()?;
        members.read::<view::Chain>()?;
        // `type` and `flags`
        members.take(8)?;
        let geometries = info.geometries.chain(info.pp_geometries.flatten());
        let instances =
            geometries.clone().find_map(|it| it.instances.filter(|it| !it.array_of_pointers));
        let size = range
            .map(|it| it.primitive_offset as usize + it.primitive_count as usize * INSTANCE_SIZE);
        self.count += 1;
        let build = Build {
            number: self.count,
            info: infos.since(info_start).into(),
            ranges: ranges.since(ranges_start).into(),
            mode_at: members.since(info_start).len(),
            is_top_level: info.ty == vk::ACCELERATION_STRUCTURE_TYPE_TOP_LEVEL_KHR,
            inputs: geometries.flat_map(addresses).map(|it| memory.buffer_at(it)).collect(),
            instances: instances
                .map(|it| it.data.device_address)
                .zip(size.filter(|size| *size > 0)),
            saved: None,
        };
        self.add(info.dst_acceleration_structure, build);
        Ok(())
    }

    fn add(&mut self, id: Id, build: Build) {
        self.unsaved.extend(build.instances.map(|_| id));
        self.builds.insert(id, build);
    }

    /// A buffer or an allocation is about to go. `mapped` gives an allocation's mapped bytes and
    /// their offset.
    pub fn save_instances<'a>(
        &mut self,
        going: Id,
        memory: &Memory,
        mapped: impl Fn(Id) -> Option<(usize, &'a [u8])>,
    ) {
        let save = |build: &Build| {
            let (id, (address, size)) = (*build.inputs.first()?).zip(build.instances)?;
            let buffer = memory.buffers.get(&id)?;
            let (allocation, offset) =
                buffer.place.filter(|place| going == id || going == place.0)?;
            let (first, bytes) = mapped(allocation)?;
            let start = ((offset + address - buffer.address?) as usize).checked_sub(first)?;
            Some((bytes.get(start..start + size)?.to_vec(), *memory.types.get(&allocation)?))
        };
        self.unsaved.retain(|id| {
            self.builds.get_mut(id).is_some_and(|build| {
                build.saved = build.saved.take().or_else(|| save(build));
                build.saved.is_none()
            })
        });
    }

    pub fn forget(&mut self, id: Id) {
        self.builds.remove(&id);
        self.unsaved.remove(&id);
    }

    pub fn write(&self, objects: &Objects, memory: &Memory, made: &Made, script: &mut Script) {
        let has_inputs = |build: &Build| {
            build.saved.is_some() || build.inputs.iter().all(|it| it.is_some_and(|id| made.has(id)))
        };
        let mut builds: Vec<_> =
            self.builds.iter().filter(|it| made.has(*it.0) && has_inputs(it.1)).collect();
        builds.sort_unstable_by_key(|(_, build)| (build.is_top_level, build.number));
        for (&id, build) in builds {
            script.scope(|script| build.write(id, objects.device_of(id), memory, script));
        }
    }
}

impl Build {
    fn write(&self, id: Id, device: Id, memory: &Memory, script: &mut Script) {
        let mut info = self.info.clone();
        // An update is written as a whole build, since what it started from is gone.
        info[self.mode_at..][..12].fill(0);
        info[self.mode_at + 12..][..8].copy_from_slice(&id.0.to_le_bytes());
        if let (Some((bytes, memory_type)), Some((address, _)), Some(ask)) =
            (&self.saved, self.instances, memory.address_command)
        {
            let usage = vk::BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
                | vk::BUFFER_USAGE_ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_BIT_KHR;
            let like = Needs { size: 0, alignment: 256, memory_type: *memory_type };
            let asked = json!({"buffer": script.upload(device, bytes, usage, like)});
            script.call(ask, json!({"device": device.0, "pInfo": asked, "result": UNUSED_ADDRESS}));
            if let Some(at) = info.windows(8).position(|bytes| bytes == address.to_le_bytes()) {
                info[at..][..8].copy_from_slice(&UNUSED_ADDRESS.to_le_bytes());
            }
        }
        let array_of_one = |kind: u32| {
            let word = kind | Attribute::ARRAY | Attribute::STRUCT | Attribute::HAS_DATA;
            [&word.to_le_bytes()[..], &1u64.to_le_bytes()].concat()
        };
        let fields =
            [array_of_one(0), info, array_of_one(Attribute::NESTED), self.ranges.clone()].concat();
        // This block has the device where others have the thread.
        script.block(|block| write::meta(block, MetaKind::BUILD_STRUCTURES, device.0, &fields));
    }
}
