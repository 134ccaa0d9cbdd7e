//! Keeps signals that another API or process can see behind the results in the shadow pages.
//!
//! A submit whose work is sure to end returns only when it has. Other signals go through a [`gate`].

use super::gate;
use super::rest::rests;
use crate::audit::SharedSignals;
use crate::layer::arguments::Invocation;
use crate::schema::Op;
use ash::vk::{self as c, Handle};
use std::time::Duration;

/// Takes a submit, or a signal by the host, to the driver through `down`.
#[inline(never)]
pub unsafe fn call_down(
    call: Invocation,
    signals: &SharedSignals,
    down: impl Fn(Invocation) -> u64,
) -> u64 {
    // SAFETY: the module's contract; the application's call has the queue to itself.
    unsafe {
        let result = match call.op() {
            Op::QueueSubmit | Op::QueueSubmit2 if !signals.late.is_empty() => {
                gate::submit(call, &signals.late, down)
            }
            _ => down(call),
        };
        if let Some(session) = call.route.live_session().filter(|_| !call.failed(result)) {
            session.guard(|| {
                let queue = c::Queue::from_raw(call.slots[0]);
                if signals.are_prompt && rests(call.route, queue, Duration::MAX) {
                    session.sequence.lock().memory.refresh_all();
                }
                gate::await_passing(call.route, &signals.awaitable);
            });
        }
        result
    }
}
