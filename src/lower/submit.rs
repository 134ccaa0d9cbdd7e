//! Queue submissions in all three spellings.

use super::scope::{ALL_COMMANDS, Stages};
use crate::codec::view::{self, Chain, List, decode};
use crate::codec::{Id, Result};
use crate::schema::{Op, vk};
use smallvec::SmallVec;

/// A wait on a semaphore, or a signal.
#[derive(Clone, Copy, Debug)]
pub struct SemaphoreUse {
    pub semaphore: Id,
    /// Junk for a binary semaphore.
    pub value: u64,
    /// As the application gave them.
    pub stages: Stages,
}

#[derive(Debug, Default)]
pub struct Batch {
    pub waits: SmallVec<[SemaphoreUse; 2]>,
    pub command_buffers: SmallVec<[Id; 4]>,
    pub signals: SmallVec<[SemaphoreUse; 2]>,
    /// By VK_EXT_frame_boundary.
    pub ends_frame: bool,
}

fn ends_frame(next: Chain) -> bool {
    let boundary = next.find::<view::FrameBoundaryEXT>();
    boundary.is_some_and(|it| it.flags & vk::FRAME_BOUNDARY_FRAME_END_BIT_EXT != 0)
}

impl Batch {
    /// A batch of the first spelling. Without `wait_stages`, its waits hold back everything.
    fn first_spelling(
        next: Chain,
        waits: List<Id>,
        wait_stages: List<u32>,
        signals: List<Id>,
    ) -> Self {
        let values = next.find::<view::TimelineSemaphoreSubmitInfo>();
        let values = values.map(|it| [it.wait_semaphore_values, it.signal_semaphore_values]);
        let [wait_values, signal_values] = values.unwrap_or_default();
        let uses = |semaphores: List<Id>, mut values: List<u64>, mut stages: List<u32>| {
            SmallVec::from_iter(semaphores.map(|semaphore| SemaphoreUse {
                semaphore,
                value: values.next().unwrap_or_default(),
                stages: stages.next().map_or(ALL_COMMANDS, u64::from),
            }))
        };
        Self {
            waits: uses(waits, wait_values, wait_stages),
            command_buffers: SmallVec::new(),
            signals: uses(signals, signal_values, List::default()),
            ends_frame: ends_frame(next),
        }
    }
}

/// Calls `found` with each batch of a submission or sparse binding, and returns the fence.
pub fn batches(op: Op, payload: &[u8], mut found: impl FnMut(Batch)) -> Result<Id> {
    Ok(match op {
        Op::QueueSubmit2 => {
            let call: view::QueueSubmit2 = decode(payload)?;
            let uses = |infos: List<view::SemaphoreSubmitInfo>| {
                SmallVec::from_iter(infos.map(|it| SemaphoreUse {
                    semaphore: it.semaphore,
                    value: it.value,
                    stages: it.stage_mask,
                }))
            };
            for it in call.submits {
                found(Batch {
                    waits: uses(it.wait_semaphore_infos),
                    command_buffers: it.command_buffer_infos.map(|it| it.command_buffer).collect(),
                    signals: uses(it.signal_semaphore_infos),
                    ends_frame: ends_frame(it.next),
                });
            }
            call.fence
        }
        Op::QueueBindSparse => {
            let call: view::QueueBindSparse = decode(payload)?;
            for it in call.bind_info {
                found(Batch::first_spelling(
                    it.next,
                    it.wait_semaphores,
                    List::default(),
                    it.signal_semaphores,
                ));
            }
            call.fence
        }
        _ => {
            let call: view::QueueSubmit = decode(payload)?;
            for it in call.submits {
                let batch = Batch::first_spelling(
                    it.next,
                    it.wait_semaphores,
                    it.wait_dst_stage_mask,
                    it.signal_semaphores,
                );
                found(Batch { command_buffers: it.command_buffers.collect(), ..batch });
            }
            call.fence
        }
    })
}
