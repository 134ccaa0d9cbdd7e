//! Ray tracing and acceleration structures.
//!
//! Their inputs come as device addresses, mostly without a size. The first byte there stands for the
//! whole: it finds a missing barrier, and cannot reach into a neighbour's data.

use super::draw::{Work, index_size};
use super::scope::Usage;
use super::{Bytes, Certainty, Lowering, Sink, by, keep_all};
use crate::codec::Id;
use crate::codec::view::{self, StridedDeviceAddressRegionKHR};
use crate::schema::{Op, vk};

macro_rules! trace {
    ($sink:ident, $call:ident) => {
        trace(
            $sink,
            [
                $call.raygen_shader_binding_table,
                $call.miss_shader_binding_table,
                $call.hit_shader_binding_table,
            ],
        )
    };
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn lowering<S: Sink>(op: Op) -> Option<Lowering<S>> {
    Some(match op {
        Op::CmdTraceRaysKHR => by!(|sink, call: CmdTraceRaysKHR| trace!(sink, call)),
        Op::CmdTraceRaysIndirectKHR => by!(|sink, call: CmdTraceRaysIndirectKHR| {
            trace!(sink, call);
            probe(sink, call.indirect_device_address, 0, Usage::INDIRECT_READ)
        }),
        Op::CmdTraceRaysIndirect2KHR => by!(|sink, call: CmdTraceRaysIndirect2KHR| {
            sink.work(Work::TraceRays);
            probe(sink, call.indirect_device_address, 0, Usage::INDIRECT_READ)
        }),
        Op::CmdTraceRaysNV => Lowering::By(|sink, command, payload| {
            sink.work(Work::TraceRays);
            keep_all(sink, command, payload)
        }),
        Op::CmdBuildAccelerationStructuresKHR => {
            by!(|sink, call: CmdBuildAccelerationStructuresKHR| {
                for (info, ranges) in call.infos.zip(call.pp_build_range_infos) {
                    let geometries = info.geometries.chain(info.pp_geometries.flatten());
                    geometries
                        .zip(ranges)
                        .for_each(|(geometry, range)| input(sink, &geometry, &range));
                    build(sink, &info);
                }
            })
        }
        Op::CmdBuildAccelerationStructuresIndirectKHR => {
            by!(|sink, call: CmdBuildAccelerationStructuresIndirectKHR| {
                for (info, address) in call.infos.zip(call.indirect_device_addresses) {
                    probe(sink, address, 0, Usage::BUILD_INDIRECT_READ);
                    build(sink, &info);
                }
            })
        }
        Op::CmdCopyAccelerationStructureKHR => {
            by!(|sink, info in CmdCopyAccelerationStructureKHR.info| {
                structure(sink, info.src, Usage::STRUCTURE_COPY_READ);
                structure(sink, info.dst, Usage::STRUCTURE_COPY_WRITE)
            })
        }
        Op::CmdCopyAccelerationStructureToMemoryKHR => {
            by!(|sink, info in CmdCopyAccelerationStructureToMemoryKHR.info| {
                structure(sink, info.src, Usage::STRUCTURE_COPY_READ);
                write_from(sink, info.dst.device_address, Usage::SERIALIZED_WRITE)
            })
        }
        Op::CmdCopyMemoryToAccelerationStructureKHR => {
            by!(|sink, info in CmdCopyMemoryToAccelerationStructureKHR.info| {
                probe(sink, info.src.device_address, 0, Usage::SERIALIZED_READ);
                structure(sink, info.dst, Usage::STRUCTURE_COPY_WRITE)
            })
        }
        Op::CmdWriteAccelerationStructuresPropertiesKHR => {
            by!(|sink, call: CmdWriteAccelerationStructuresPropertiesKHR| {
                sink.keep(call.query_pool);
                call.acceleration_structures
                    .for_each(|it| structure(sink, it, Usage::STRUCTURE_COPY_READ))
            })
        }
        _ => return None,
    })
}

fn probe(sink: &mut impl Sink, address: u64, offset: u64, usage: Usage) {
    if address != 0 {
        sink.bytes(Bytes::at(address.saturating_add(offset), 1), usage, Certainty::Likely);
    }
}

fn write_from(sink: &mut impl Sink, address: u64, usage: Usage) {
    sink.bytes(Bytes::at(address, vk::WHOLE_SIZE), usage, Certainty::May);
    probe(sink, address, 0, usage);
}

/// Vulkan counts any access to a structure as one to all of it.
fn structure(sink: &mut impl Sink, structure: Id, usage: Usage) {
    sink.bytes(Bytes::new(structure, 0, vk::WHOLE_SIZE), usage, Certainty::Must);
}

fn trace(sink: &mut impl Sink, tables: [Option<StridedDeviceAddressRegionKHR>; 3]) {
    sink.work(Work::TraceRays);
    for table in tables.into_iter().flatten().filter(|table| table.size != 0) {
        probe(sink, table.device_address, 0, Usage::BINDING_TABLE_READ);
    }
}

fn build(sink: &mut impl Sink, info: &view::AccelerationStructureBuildGeometryInfoKHR) {
    if info.mode == vk::BUILD_ACCELERATION_STRUCTURE_MODE_UPDATE_KHR {
        structure(sink, info.src_acceleration_structure, Usage::BUILD_READ);
    }
    structure(sink, info.dst_acceleration_structure, Usage::BUILD_WRITE);
    write_from(sink, info.scratch_data.device_address, Usage::BUILD_WRITE);
}

fn input(
    sink: &mut impl Sink,
    geometry: &view::AccelerationStructureGeometryKHR,
    range: &view::AccelerationStructureBuildRangeInfoKHR,
) {
    if range.primitive_count == 0 {
        return;
    }
    let mut read = |data: view::DeviceOrHostAddressConstKHR, offset| {
        probe(sink, data.device_address, offset, Usage::BUILD_INPUT_READ);
    };
    let offset = u64::from(range.primitive_offset);
    if let Some(triangles) = geometry.triangles {
        let first_vertex = triangles.vertex_stride.saturating_mul(range.first_vertex.into());
        if index_size(triangles.index_type) == 0 {
            read(triangles.vertex_data, first_vertex.saturating_add(offset));
        } else {
            read(triangles.vertex_data, first_vertex);
            read(triangles.index_data, offset);
        }
        read(triangles.transform_data, range.transform_offset.into());
    }
    geometry.aabbs.iter().for_each(|boxes| read(boxes.data, offset));
    geometry.instances.iter().for_each(|instances| read(instances.data, offset));
}
