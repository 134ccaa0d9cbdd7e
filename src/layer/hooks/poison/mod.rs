//! Overwrites image contents wherever the program discards them, as a tile-based GPU would.
//!
//! | The program | The driver gets |
//! |---|---|
//! | A barrier from `UNDEFINED` | The barrier, then a clear |
//! | A load that keeps nothing | `LOAD_OP_CLEAR` |
//! | `STORE_OP_DONT_CARE` | The end of the pass, then a clear |
//!
//! This sits between the recorder and the driver, so the capture and the audit see none of it.

mod clear;
mod objects;
mod passes;

use super::amended::Amended;
use crate::codec::encode::c_array;
use crate::layer::arguments::{Forward, Invocation};
use crate::layer::route::Route;
use crate::schema::Op;
use ash::vk::{self as c, Handle};
use clear::Discard;
pub use objects::Poison;

fn of(route: &Route) -> Option<&Poison> {
    route.live_session().filter(|session| session.settings.poison)?;
    Some(route.device()?.poison.get_or_init(|| Poison::new(route)))
}

/// Changes the arguments of a call that is not a `vkCmd*`.
pub unsafe fn amend(call: Invocation, amended: &mut Amended) {
    // SAFETY: the module's contract.
    unsafe {
        of(call.route).inspect(|poison| poison.forget(call));
        passes::clear_at_load(call, amended);
    }
}

/// Takes note of a call that is not a `vkCmd*` and has succeeded; `amended` is what the driver got.
pub unsafe fn note(call: Invocation, amended: Invocation) {
    if let Some((poison, session)) = of(call.route).zip(call.route.live_session()) {
        // SAFETY: the module's contract.
        session.guard(|| unsafe { poison.note(call, amended) });
    }
}

/// Takes the place of the driver for a `vkCmd*` call.
pub unsafe fn record(call: Invocation, forward: Forward) -> u64 {
    let mut amended = Amended::of(call);
    let poisoning = of(call.route).zip(call.route.live_session());
    // SAFETY: the module's contract; the amended arguments are as valid as the application's.
    unsafe {
        let discards = poisoning
            .and_then(|(poison, session)| session.guard(|| discards(poison, call, &mut amended)));
        let result = forward(call.route.next(call.command), amended.slots.as_ptr());
        if let Some(((poison, session), discards)) = poisoning.zip(discards) {
            session.guard(|| poison.clear(c::CommandBuffer::from_raw(call.slots[0]), &discards));
        }
        result
    }
}

/// What is to be cleared once the driver has had the call.
unsafe fn discards(poison: &Poison, call: Invocation, amended: &mut Amended) -> Vec<Discard> {
    /// Both spellings of an image barrier have these members.
    macro_rules! from_undefined {
        ($barriers:expr) => {{
            let discarding = $barriers.filter(|it| {
                it.old_layout == c::ImageLayout::UNDEFINED
                    && it.new_layout != c::ImageLayout::UNDEFINED
                    && it.src_queue_family_index == it.dst_queue_family_index
            });
            let discard = discarding.map(|it| Discard {
                image: it.image,
                range: it.subresource_range,
                lost: it.subresource_range.aspect_mask,
                layout: it.new_layout,
            });
            discard.collect()
        }};
    }
    // SAFETY: the module's contract.
    unsafe {
        let in_dependencies =
            |position, count| {
                let infos = c_array::<c::DependencyInfo>(call.pointer(position), count).iter();
                from_undefined!(infos.flat_map(|it| c_array(
                    it.p_image_memory_barriers,
                    it.image_memory_barrier_count
                )))
            };
        match call.op() {
            Op::CmdPipelineBarrier | Op::CmdWaitEvents => {
                from_undefined!(call.array::<c::ImageMemoryBarrier>(call.slots.len() - 2).iter())
            }
            Op::CmdPipelineBarrier2 => in_dependencies(1, 1),
            Op::CmdWaitEvents2 => in_dependencies(3, call.slots[1] as u32),
            Op::CmdBeginRenderPass | Op::CmdBeginRenderPass2 => {
                poison.at_end_of_pass(call.slots[0], passes::begin_pass(poison, amended))
            }
            Op::CmdBeginRendering => {
                poison.at_end_of_pass(call.slots[0], passes::begin_rendering(poison, amended))
            }
            Op::CmdEndRenderPass
            | Op::CmdEndRenderPass2
            | Op::CmdEndRendering
            | Op::CmdEndRendering2KHR => poison.at_end_of_pass(call.slots[0], Vec::new()),
            _ => Vec::new(),
        }
    }
}
