//! How each acceleration structure was last built.
//!
//! A structure's bytes are restored with its buffer, which is enough where replay has the same
//! addresses. Where it has others (`-m rebind`), it builds structures again from these blocks.

use super::Call;
use super::memory::Memory;
use super::objects::{Made, Objects};
use super::script::Script;
use crate::codec::view::{self, List, decode};
use crate::codec::{Attribute, Id, Reader, Result};
use crate::format::{MetaKind, write};
use crate::schema::{Op, vk};
use rustc_hash::FxHashMap;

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
}

#[derive(Default)]
pub struct Structures {
    builds: FxHashMap<Id, Build>,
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
                    Some(build) => drop(self.builds.insert(info.dst, build)),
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
        ranges.read::<List<view::AccelerationStructureBuildRangeInfoKHR>>()?;
        members.read::<u32>()?;
        members.read::<view::Chain>()?;
        // `type` and `flags`
        members.take(8)?;
        let geometries = info.geometries.chain(info.pp_geometries.flatten());
        self.count += 1;
        let build = Build {
            number: self.count,
            info: infos.since(info_start).into(),
            ranges: ranges.since(ranges_start).into(),
            mode_at: members.since(info_start).len(),
            is_top_level: info.ty == vk::ACCELERATION_STRUCTURE_TYPE_TOP_LEVEL_KHR,
            inputs: geometries.flat_map(addresses).map(|it| memory.buffer_at(it)).collect(),
        };
        self.builds.insert(info.dst_acceleration_structure, build);
        Ok(())
    }

    pub fn forget(&mut self, id: Id) {
        self.builds.remove(&id);
    }

    pub fn write(&self, objects: &Objects, made: &Made, script: &mut Script) {
        let has_inputs =
            |build: &Build| build.inputs.iter().all(|it| it.is_some_and(|id| made.has(id)));
        let mut builds: Vec<_> =
            self.builds.iter().filter(|it| made.has(*it.0) && has_inputs(it.1)).collect();
        builds.sort_unstable_by_key(|(_, build)| (build.is_top_level, build.number));
        for (id, build) in builds {
            // An update is written as a whole build, since what it started from is gone.
            let mut info = build.info.clone();
            info[build.mode_at..][..12].fill(0);
            info[build.mode_at + 12..][..8].copy_from_slice(&id.0.to_le_bytes());
            let array_of_one = |kind: u32| {
                let word = kind | Attribute::ARRAY | Attribute::STRUCT | Attribute::HAS_DATA;
                [&word.to_le_bytes()[..], &1u64.to_le_bytes()].concat()
            };
            let fields =
                [array_of_one(0), info, array_of_one(Attribute::NESTED), build.ranges.clone()];
            // This block has the device where others have the thread.
            let device = objects.device_of(*id).0;
            script.block(|block| {
                write::meta(block, MetaKind::BUILD_STRUCTURES, device, &fields.concat())
            });
        }
    }
}
