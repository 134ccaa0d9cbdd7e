//! Draws and dispatches, and the state that decides what they touch.

use super::pipeline::VertexInput;
use super::scope::Usage;
use super::{Bytes, Certainty, Lowering, Sink, by, second_parameter};
use crate::codec::Id;
use crate::codec::view::{self, List};
use crate::schema::{Op, vk};

/// Which vertices a draw fetches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Draw {
    /// Of vertices, or of indices.
    pub first: u32,
    pub count: u32,
    pub first_instance: u32,
    pub instances: u32,
    /// Set for an indexed draw.
    pub vertex_offset: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Draw(Draw),
    /// Which vertices it fetches, if any, is decided on the device.
    IndirectDraw {
        is_indexed: bool,
    },
    MeshDraw,
    /// With a base, it is probably one tile of a larger job.
    Dispatch {
        has_base: bool,
    },
    TraceRays,
    /// Device-generated commands, which may run any pipeline.
    Generated,
}

#[derive(Clone, Debug)]
pub enum DynamicState {
    DepthTest(bool),
    DepthWrite(bool),
    DepthCompare(u32),
    StencilTest(bool),
    Discard(bool),
    VertexInput(VertexInput),
}

/// Lowers a command with one parameter to the state of that name.
macro_rules! state {
    ($name:ident) => {
        Lowering::By(|sink: &mut S, _, payload| {
            second_parameter(payload).map(|value| sink.set_state(DynamicState::$name(value)))
        })
    };
}

/// The kind of work and the bytes of one of its indirect commands.
type Indirect = (Work, u64);

const DRAWS: Indirect = (Work::IndirectDraw { is_indexed: false }, 16);
const INDEXED: Indirect = (Work::IndirectDraw { is_indexed: true }, 20);
const MESHES: Indirect = (Work::MeshDraw, 12);
const MESHES_NV: Indirect = (Work::MeshDraw, 8);
const DISPATCHES: Indirect = (Work::Dispatch { has_base: false }, 12);

macro_rules! indirect {
    ($kind:expr) => {
        by!(|sink, call: CmdDrawIndirect| {
            let commands = Bytes::new(call.buffer, call.offset, vk::WHOLE_SIZE);
            indirect(sink, $kind, commands, call.draw_count, call.stride.into())
        })
    };
    (counted $kind:expr) => {
        by!(|sink, call: CmdDrawIndirectCount| {
            let count = Bytes::new(call.count_buffer, call.count_buffer_offset, 4);
            counted(sink, $kind, Bytes::new(call.buffer, call.offset, vk::WHOLE_SIZE), count)
        })
    };
    (addressed $kind:expr) => {
        by!(|sink, info in CmdDrawIndirect2KHR.info| {
            let range = info.address_range;
            indirect(sink, $kind, Bytes::at(range.address, range.size), info.draw_count, range.stride)
        })
    };
    (addressed counted $kind:expr) => {
        by!(|sink, info in CmdDrawIndirectCount2KHR.info| {
            let commands = Bytes::at(info.address_range.address, info.address_range.size);
            counted(sink, $kind, commands, Bytes::at(info.count_address_range.address, 4))
        })
    };
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn lowering<S: Sink>(op: Op) -> Option<Lowering<S>> {
    Some(match op {
        Op::CmdDraw => by!(|sink, call: CmdDraw| {
            let instances = [call.first_instance, call.instance_count];
            draw(sink, [call.first_vertex, call.vertex_count], instances, None)
        }),
        Op::CmdDrawIndexed => by!(|sink, call: CmdDrawIndexed| {
            let instances = [call.first_instance, call.instance_count];
            draw(sink, [call.first_index, call.index_count], instances, Some(call.vertex_offset))
        }),
        Op::CmdDrawMultiEXT => by!(|sink, call: CmdDrawMultiEXT| for it in call.vertex_info {
            let instances = [call.first_instance, call.instance_count];
            draw(sink, [it.first_vertex, it.vertex_count], instances, None);
        }),
        Op::CmdDrawMultiIndexedEXT => {
            by!(|sink, call: CmdDrawMultiIndexedEXT| for it in call.index_info {
                let instances = [call.first_instance, call.instance_count];
                let offset = call.vertex_offset.or(Some(it.vertex_offset));
                draw(sink, [it.first_index, it.index_count], instances, offset);
            })
        }
        Op::CmdDrawIndirect => indirect!(DRAWS),
        Op::CmdDrawIndexedIndirect => indirect!(INDEXED),
        Op::CmdDrawMeshTasksIndirectEXT => indirect!(MESHES),
        Op::CmdDrawMeshTasksIndirectNV => indirect!(MESHES_NV),
        Op::CmdDrawIndirectCount => indirect!(counted DRAWS),
        Op::CmdDrawIndexedIndirectCount => indirect!(counted INDEXED),
        Op::CmdDrawMeshTasksIndirectCountEXT => indirect!(counted MESHES),
        Op::CmdDrawMeshTasksIndirectCountNV => indirect!(counted MESHES_NV),
        Op::CmdDrawIndirect2KHR => indirect!(addressed DRAWS),
        Op::CmdDrawIndexedIndirect2KHR => indirect!(addressed INDEXED),
        Op::CmdDrawMeshTasksIndirect2EXT => indirect!(addressed MESHES),
        Op::CmdDrawIndirectCount2KHR => indirect!(addressed counted DRAWS),
        Op::CmdDrawIndexedIndirectCount2KHR => indirect!(addressed counted INDEXED),
        Op::CmdDrawMeshTasksIndirectCount2EXT => indirect!(addressed counted MESHES),
        Op::CmdDrawIndirectByteCountEXT => by!(|sink, call: CmdDrawIndirectByteCountEXT| {
            sink.work(DRAWS.0);
            let counter = Bytes::new(call.counter_buffer, call.counter_buffer_offset, 4);
            sink.bytes(counter, Usage::COUNTER_DRAW_READ, Certainty::Must)
        }),
        Op::CmdDrawIndirectByteCount2EXT => {
            by!(|sink, info in CmdDrawIndirectByteCount2EXT.counter_info| {
                sink.work(DRAWS.0);
                sink.bytes(Bytes::from(info.address_range).first(4), Usage::COUNTER_DRAW_READ, Certainty::Must)
            })
        }
        Op::CmdDrawMeshTasksEXT | Op::CmdDrawMeshTasksNV | Op::CmdDrawClusterHUAWEI => {
            by!(|sink| sink.work(Work::MeshDraw))
        }
        Op::CmdDrawClusterIndirectHUAWEI => by!(|sink, call: CmdDispatchIndirect| {
            indirect(sink, MESHES, Bytes::new(call.buffer, call.offset, vk::WHOLE_SIZE), 1, 0)
        }),
        Op::CmdDispatch => by!(|sink, call: CmdDispatch| {
            dispatch(sink, [call.group_count_x, call.group_count_y, call.group_count_z], false)
        }),
        Op::CmdDispatchBase => by!(|sink, call: CmdDispatchBase| {
            let has_base = call.base_group_x | call.base_group_y | call.base_group_z != 0;
            dispatch(sink, [call.group_count_x, call.group_count_y, call.group_count_z], has_base)
        }),
        Op::CmdDispatchTileQCOM => by!(|sink| sink.work(Work::Dispatch { has_base: false })),
        Op::CmdDispatchIndirect => by!(|sink, call: CmdDispatchIndirect| {
            indirect(sink, DISPATCHES, Bytes::new(call.buffer, call.offset, vk::WHOLE_SIZE), 1, 0)
        }),
        Op::CmdDispatchIndirect2KHR => by!(|sink, info in CmdDispatchIndirect2KHR.info| {
            indirect(sink, DISPATCHES, info.address_range.into(), 1, 0)
        }),
        _ => return binding(op).or_else(|| feedback(op)),
    })
}

#[inline]
fn binding<S: Sink>(op: Op) -> Option<Lowering<S>> {
    Some(match op {
        Op::CmdBindPipeline => {
            by!(|sink, call: CmdBindPipeline| sink
                .bind_pipeline(call.pipeline_bind_point, call.pipeline))
        }
        Op::CmdBindShadersEXT => by!(|sink, call: CmdBindShadersEXT| {
            for (position, stage) in call.stages.enumerate() {
                sink.bind_shader(stage, call.shaders.get(position).unwrap_or_default());
            }
        }),
        Op::CmdBindIndexBuffer => by!(|sink, call: CmdBindIndexBuffer| {
            let bytes = Bytes::new(call.buffer, call.offset, vk::WHOLE_SIZE);
            sink.bind_indices(bytes, index_size(call.index_type))
        }),
        Op::CmdBindIndexBuffer2 => by!(|sink, call: CmdBindIndexBuffer2| {
            let bytes = Bytes::new(call.buffer, call.offset, call.size);
            sink.bind_indices(bytes, index_size(call.index_type))
        }),
        Op::CmdBindIndexBuffer3KHR => by!(|sink, info in CmdBindIndexBuffer3KHR.info| {
            sink.bind_indices(info.address_range.into(), index_size(info.index_type))
        }),
        Op::CmdBindVertexBuffers => by!(|sink, call: CmdBindVertexBuffers| {
            let none = List::default();
            bind_vertices(sink, call.first_binding, call.buffers, [call.offsets, none, none])
        }),
        Op::CmdBindVertexBuffers2 => by!(|sink, call: CmdBindVertexBuffers2| {
            let lists = [call.offsets, call.sizes, call.strides];
            bind_vertices(sink, call.first_binding, call.buffers, lists)
        }),
        Op::CmdBindVertexBuffers3KHR => by!(|sink, call: CmdBindVertexBuffers3KHR| {
            for (binding, info) in (call.first_binding..=u32::MAX).zip(call.binding_infos) {
                let range = info.address_range;
                let stride = info.set_stride.then_some(range.stride);
                sink.bind_vertices(binding, Bytes::at(range.address, range.size), stride);
            }
        }),
        Op::CmdSetVertexInputEXT => by!(|sink, call: CmdSetVertexInputEXT| {
            sink.set_state(DynamicState::VertexInput(VertexInput::dynamic(&call)))
        }),
        Op::CmdSetDepthTestEnable => state!(DepthTest),
        Op::CmdSetDepthWriteEnable => state!(DepthWrite),
        Op::CmdSetDepthCompareOp => state!(DepthCompare),
        Op::CmdSetStencilTestEnable => state!(StencilTest),
        Op::CmdSetRasterizerDiscardEnable => state!(Discard),
        Op::CmdBeginConditionalRenderingEXT => {
            by!(|sink, info in CmdBeginConditionalRenderingEXT.conditional_rendering_begin| {
                sink.bytes(Bytes::new(info.buffer, info.offset, 4), Usage::CONDITION_READ, Certainty::Must)
            })
        }
        Op::CmdBeginConditionalRendering2EXT => {
            by!(|sink, info in CmdBeginConditionalRendering2EXT.conditional_rendering_begin| {
                let bytes = Bytes::at(info.address_range.address, 4);
                sink.bytes(bytes, Usage::CONDITION_READ, Certainty::Must)
            })
        }
        _ => return None,
    })
}

/// How much transform feedback writes is decided on the device, so it is taken at the bind.
#[inline]
fn feedback<S: Sink>(op: Op) -> Option<Lowering<S>> {
    macro_rules! counters {
        ($usage:expr) => {
            by!(|sink, call: CmdBeginTransformFeedbackEXT| counters(sink, &call, $usage))
        };
        (addressed $usage:expr) => {
            by!(|sink, call: CmdBeginTransformFeedback2EXT| for info in call.counter_infos {
                sink.bytes(Bytes::from(info.address_range).first(4), $usage, Certainty::Must);
            })
        };
    }
    Some(match op {
        Op::CmdBindTransformFeedbackBuffersEXT => {
            by!(|sink, call: CmdBindTransformFeedbackBuffersEXT| {
                for (position, (buffer, offset)) in call.buffers.zip(call.offsets).enumerate() {
                    let size = call.sizes.get(position).unwrap_or(vk::WHOLE_SIZE);
                    sink.bytes(
                        Bytes::new(buffer, offset, size),
                        Usage::FEEDBACK_WRITE,
                        Certainty::May,
                    );
                }
            })
        }
        Op::CmdBindTransformFeedbackBuffers2EXT => {
            by!(|sink, call: CmdBindTransformFeedbackBuffers2EXT| {
                for info in call.binding_infos {
                    sink.bytes(info.address_range.into(), Usage::FEEDBACK_WRITE, Certainty::May);
                }
            })
        }
        Op::CmdBeginTransformFeedbackEXT => counters!(Usage::COUNTER_READ),
        Op::CmdEndTransformFeedbackEXT => counters!(Usage::COUNTER_WRITE),
        Op::CmdBeginTransformFeedback2EXT => counters!(addressed Usage::COUNTER_READ),
        Op::CmdEndTransformFeedback2EXT => counters!(addressed Usage::COUNTER_WRITE),
        _ => return None,
    })
}

fn counters(sink: &mut impl Sink, call: &view::CmdBeginTransformFeedbackEXT, usage: Usage) {
    for (position, buffer) in call.counter_buffers.enumerate().filter(|it| !it.1.is_null()) {
        let offset = call.counter_buffer_offsets.get(position).unwrap_or_default();
        sink.bytes(Bytes::new(buffer, offset, 4), usage, Certainty::Must);
    }
}

pub(super) fn index_size(index_type: u32) -> u64 {
    match index_type {
        vk::INDEX_TYPE_UINT32 => 4,
        vk::INDEX_TYPE_UINT16 => 2,
        vk::INDEX_TYPE_UINT8 => 1,
        _ => 0,
    }
}

#[inline]
fn bind_vertices(sink: &mut impl Sink, first: u32, buffers: List<Id>, lists: [List<u64>; 3]) {
    let [mut offsets, mut sizes, mut strides] = lists;
    for (buffer, binding) in buffers.zip(first..=u32::MAX) {
        let (offset, size) = (offsets.next().unwrap_or(0), sizes.next().unwrap_or(vk::WHOLE_SIZE));
        sink.bind_vertices(binding, Bytes::new(buffer, offset, size), strides.next());
    }
}

#[inline]
fn draw(
    sink: &mut impl Sink,
    [first, count]: [u32; 2],
    [first_instance, instances]: [u32; 2],
    vertex_offset: Option<i32>,
) {
    if count != 0 && instances != 0 {
        sink.work(Work::Draw(Draw { first, count, first_instance, instances, vertex_offset }));
    }
}

fn dispatch(sink: &mut impl Sink, groups: [u32; 3], has_base: bool) {
    if !groups.contains(&0) {
        sink.work(Work::Dispatch { has_base });
    }
}

/// Of commands with gaps between them, where other data may live, only the first is certain.
fn indirect(
    sink: &mut impl Sink,
    (work, size): Indirect,
    commands: Bytes,
    count: u32,
    stride: u64,
) {
    if count != 0 {
        sink.work(work);
    }
    let certain = if stride == size { count } else { count.min(1) };
    sink.bytes(commands.first(size * u64::from(certain)), Usage::INDIRECT_READ, Certainty::Must);
}

fn counted(sink: &mut impl Sink, (work, size): Indirect, commands: Bytes, count: Bytes) {
    sink.work(work);
    sink.bytes(count, Usage::INDIRECT_READ, Certainty::Must);
    sink.bytes(commands.first(size), Usage::INDIRECT_READ, Certainty::Likely);
}
