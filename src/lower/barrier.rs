//! Pipeline barriers and events, in both spellings.

use super::image::Subresources;
use super::scope::Masks;
use super::{Bytes, Lowering, Sink, Transfers, by};
use crate::codec::Id;
use crate::codec::view::{self, List};
use crate::schema::{Op, vk};
use std::iter;

/// The queue families of a barrier, source first.
pub type Families = [u32; 2];

#[derive(Clone, Debug)]
pub enum Target {
    Memory,
    Buffer(Bytes, Families),
    /// `layouts` is the old one, then the new one.
    Image {
        image: Id,
        part: Subresources,
        layouts: [u32; 2],
        families: Families,
    },
}

#[derive(Clone, Debug)]
pub struct Barrier {
    pub masks: Masks,
    pub target: Target,
}

/// The masks of any struct of the second spelling.
macro_rules! masks {
    ($barrier:expr) => {
        $crate::lower::scope::Masks {
            src_stages: $barrier.src_stage_mask.into(),
            src_access: $barrier.src_access_mask.into(),
            dst_stages: $barrier.dst_stage_mask.into(),
            dst_access: $barrier.dst_access_mask.into(),
        }
    };
}
pub(super) use masks;

macro_rules! families {
    ($barrier:expr) => {
        [$barrier.src_queue_family_index, $barrier.dst_queue_family_index]
    };
}

macro_rules! buffer_target {
    ($it:expr) => {
        Target::Buffer(Bytes::new($it.buffer, $it.offset, $it.size), families!($it))
    };
}

macro_rules! image_target {
    ($it:expr) => {
        Target::Image {
            image: $it.image,
            part: $it.subresource_range.into(),
            layouts: [$it.old_layout, $it.new_layout],
            families: families!($it),
        }
    };
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn lowering<S: Sink>(op: Op) -> Option<Lowering<S>> {
    macro_rules! first_spelling {
        ($sink:ident, $call:ident, $events:expr) => {{
            let stages = [$call.src_stage_mask, $call.dst_stage_mask];
            let (buffers, images) = ($call.buffer_memory_barriers, $call.image_memory_barriers);
            one_dependency($sink, stages, $call.memory_barriers, buffers, images);
            $sink.end_barriers($events);
        }};
    }
    Some(match op {
        Op::CmdPipelineBarrier => {
            by!(|sink, call: CmdPipelineBarrier| first_spelling!(sink, call, iter::empty()))
        }
        Op::CmdWaitEvents => {
            by!(|sink, call: CmdWaitEvents| first_spelling!(sink, call, call.events))
        }
        Op::CmdPipelineBarrier2 => {
            by!(|sink, info in CmdPipelineBarrier2.dependency_info| dependencies(sink, &info, None))
        }
        Op::CmdWaitEvents2 => by!(|sink, call: CmdWaitEvents2| {
            for (event, info) in call.events.zip(call.dependency_infos) {
                dependencies(sink, &info, Some(event));
            }
        }),
        Op::CmdSetEvent => {
            by!(|sink, call: CmdSetEvent| sink.set_event(call.event, call.stage_mask.into()))
        }
        Op::CmdSetEvent2 => by!(|sink, call: CmdSetEvent2| {
            sink.set_event(call.event, call.dependency_info.as_ref().map_or(0, source_stages))
        }),
        _ => return None,
    })
}

/// The first spelling is a single dependency, so its global barriers serve its transitions too.
#[inline]
fn one_dependency(
    sink: &mut impl Sink,
    [src_stages, dst_stages]: [u32; 2],
    memory: List<view::MemoryBarrier>,
    buffers: List<view::BufferMemoryBarrier>,
    images: List<view::ImageMemoryBarrier>,
) {
    let with = |masks: Masks, src: u32, dst: u32| Masks {
        src_access: masks.src_access | u64::from(src),
        dst_access: masks.dst_access | u64::from(dst),
        ..masks
    };
    let stages =
        Masks { src_stages: src_stages.into(), dst_stages: dst_stages.into(), ..Masks::default() };
    let global = memory.fold(stages, |all, it| with(all, it.src_access_mask, it.dst_access_mask));
    if !memory.is_empty() || buffers.is_empty() && images.is_empty() {
        sink.barrier(Barrier { masks: global, target: Target::Memory });
    }
    for it in buffers {
        let masks = with(global, it.src_access_mask, it.dst_access_mask);
        sink.barrier(Barrier { masks, target: buffer_target!(it) });
    }
    for it in images {
        let masks = with(global, it.src_access_mask, it.dst_access_mask);
        sink.barrier(Barrier { masks, target: image_target!(it) });
    }
}

#[inline]
fn dependencies(sink: &mut impl Sink, info: &view::DependencyInfo, event: Option<Id>) {
    for it in info.memory_barriers {
        sink.barrier(Barrier { masks: masks!(it), target: Target::Memory });
    }
    for it in info.buffer_memory_barriers {
        sink.barrier(Barrier { masks: masks!(it), target: buffer_target!(it) });
    }
    for it in info.image_memory_barriers {
        sink.barrier(Barrier { masks: masks!(it), target: image_target!(it) });
    }
    if let Some(ranges) = info.next.find::<view::MemoryRangeBarriersInfoKHR>() {
        for it in ranges.memory_range_barriers {
            let target = Target::Buffer(it.address_range.into(), families!(it));
            sink.barrier(Barrier { masks: masks!(it), target });
        }
    }
    sink.end_barriers(event.into_iter());
}

fn source_stages(info: &view::DependencyInfo) -> u64 {
    let buffers = info.buffer_memory_barriers.map(|it| it.src_stage_mask);
    let images = info.image_memory_barriers.map(|it| it.src_stage_mask);
    info.memory_barriers
        .map(|it| it.src_stage_mask)
        .chain(buffers)
        .chain(images)
        .fold(0, |all, it| all | it)
}

/// `vkTransitionImageLayout`, which happens at once.
pub fn host_transitions(sink: &mut impl Transfers, call: &view::TransitionImageLayout) {
    for it in call.transitions {
        let target = Target::Image {
            image: it.image,
            part: it.subresource_range.into(),
            layouts: [it.old_layout, it.new_layout],
            families: [vk::QUEUE_FAMILY_IGNORED; 2],
        };
        sink.barrier(Barrier { masks: Masks::EVERYTHING, target });
        sink.end_barriers(iter::empty());
    }
}
