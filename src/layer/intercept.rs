//! The path of every call. No lock is held, and nothing is borrowed, while it is in the driver.
//!
//! `N` is the position of a hot command, for which the whole path is specialised, or else `ANY`.

use super::arguments::{Forward, Invocation};
use super::hooks;
use super::recorder::{Entered, Recorder};
use super::route::{self, Route};
use super::{session, thread};
use crate::capture::stack::Registers;
use crate::schema::{ANY, Command, Op, vk};
use std::sync::Arc;

/// What a call returns when its handle belongs to no instance or device that we know.
const NO_ROUTE: u64 = vk::ERROR_INITIALIZATION_FAILED as u32 as u64;

/// A `vkCmd*` call.
pub unsafe fn intercept_recorded<const N: usize>(
    command: &'static Command,
    slots: &mut [u64],
    forward: Forward,
) -> u64 {
    let here = Registers::here();
    // SAFETY: the module's contract; the first argument is always dispatchable.
    unsafe {
        let key = route::key_of(slots[0]);
        let recorded = thread::with(|thread| {
            let (route, recorder) = thread.enter(key)?;
            let call = Invocation { command, slots, route };
            let has_news =
                recorder.is_some_and(|recorder| recorder.record_command::<N>(call, here));
            let poisons = route.session.as_ref().is_some_and(|session| session.settings.poison);
            (!has_news && !poisons).then(|| route.next(command.known::<N>()))
        });
        session::hold_if_exiting();
        if let Some(next) = recorded.flatten() {
            return forward(next, slots.as_ptr());
        }
        forward_slowly(command, slots, forward)
    }
}

/// For a `vkCmd*` call that has findings to tell, or may need poison.
#[inline(never)]
unsafe fn forward_slowly(command: &'static Command, slots: &[u64], forward: Forward) -> u64 {
    // SAFETY: the module's contract.
    unsafe {
        let Some(route) = route::find(route::key_of(slots[0])) else { return NO_ROUTE };
        tell_application(&route);
        hooks::poison::record(Invocation { command, slots, route: &route }, forward)
    }
}

/// Any other call.
pub unsafe fn intercept<const N: usize>(
    command: &'static Command,
    slots: &mut [u64],
    forward: Forward,
) -> u64 {
    let here = Registers::here();
    // The loader's own functions accept a null instance or device to destroy; so must we.
    if slots[0] == 0 {
        return NO_ROUTE;
    }
    // SAFETY: the module's contract; the first argument is always dispatchable.
    unsafe {
        let key = route::key_of(slots[0]);
        let (mut queue_turn, mut entered) = (None, None);
        let known = thread::with(|thread| {
            let (route, recorder) = thread.enter(key)?;
            let call = Invocation { command, slots, route }.known::<N>();
            queue_turn = hooks::queue_turn(call);
            entered = recorder.map(|recorder| recorder.enter::<N>(call, here));
            Some(Arc::as_ptr(route))
        });
        // A route stays registered, and so alive, until the call that destroys its handle, which
        // may overlap no other. Counting references would make threads share a cache line.
        let counted;
        let command = command.known::<N>();
        let route = match known.flatten() {
            Some(route) if !matches!(command.op, Op::DestroyDevice | Op::DestroyInstance) => {
                &*route
            }
            _ => {
                let Some(found) = route::find(key) else { return NO_ROUTE };
                counted = found;
                &*counted
            }
        };
        let call = Invocation { command, slots, route };
        if entered.as_ref().is_some_and(|entered| entered.has_news) {
            tell_application(route);
        }
        let passage =
            entered.as_mut().map(|it| std::mem::take(&mut it.passage)).unwrap_or_default();
        let result = hooks::call_down::<N>(call, forward, &passage);
        if let Some(entered) = entered {
            leave::<N>(call, entered, result);
        }
        drop(queue_turn);
        hooks::crash::check_result(call, result);
        hooks::after_return(call);
        session::hold_if_exiting();
        result
    }
}

/// Records a call that has succeeded before there was anything to record it with.
#[inline(never)]
pub unsafe fn record_returned(call: Invocation) {
    let here = Registers::here();
    // SAFETY: the module's contract.
    unsafe {
        if let Some(entered) =
            with_recorder(call.route, |recorder| recorder.enter::<ANY>(call, here))
        {
            leave::<ANY>(call, entered, 0);
        }
    }
}

#[inline(always)]
unsafe fn leave<const N: usize>(call: Invocation, entered: Entered, result: u64) {
    // SAFETY: the module's contract.
    if with_recorder(call.route, |recorder| unsafe { recorder.leave::<N>(call, entered, result) })
        == Some(true)
    {
        tell_application(call.route);
    }
}

#[inline(always)]
pub fn with_recorder<T>(route: &Route, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    let session: &Arc<_> = route.live_session()?;
    thread::with(|thread| thread.recorder(session).map(work)).flatten()
}

/// Hands new findings to the application's messengers, which may call Vulkan themselves.
#[cold]
fn tell_application(route: &Route) {
    for finding in with_recorder(route, Recorder::take_news).unwrap_or_default() {
        hooks::send_to_messengers(route, &finding);
    }
}
