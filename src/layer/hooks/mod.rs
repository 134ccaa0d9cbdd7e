//! What particular commands need besides being recorded. A call meets these in order:
//!
//! | Hook | When |
//! |---|---|
//! | [`before`] | under the lock, before the driver |
//! | [`call_down`] | in place of the driver |
//! | [`birth`] | before the handles that it returned are encoded |
//! | [`before_block`], [`after_block`] | under the lock, around the block of a call that succeeded |
//! | [`after_return`] | when everything is recorded |

mod addresses;
mod amended;
mod completion;
pub mod crash;
mod extensions;
mod gate;
#[cfg(target_os = "android")]
mod hardware_buffer;
mod holdback;
mod imports;
mod memory;
mod messengers;
mod metadata;
mod objects;
pub mod poison;
mod readable;
mod readback;
mod rest;
mod shared;
mod trimming;

pub use completion::{completion, is_news};
pub use extensions::{chained_settings, enumerate_device_extensions};
pub use messengers::{Messengers, send_to_messengers};
pub use objects::birth;
pub use trimming::queue_turn;
#[cfg(target_os = "android")]
pub use {extensions::hand_out, hardware_buffer::HardwareBuffers};

use super::arguments::{Forward, Invocation};
use super::lookup::Lookup;
use super::pen::Ordered;
use super::route::Route;
use super::{loader, own, session};
use crate::audit::SharedSignals;
use crate::schema::{Lifecycle, Op, vk};
use ash::vk as c;
use once_cell::sync::OnceCell;

/// What the hooks keep for each device.
pub struct Device {
    physical: c::PhysicalDevice,
    replayable: addresses::Replayable,
    late_fences: rest::LateFences,
    gates: gate::Gates,
    functions: OnceCell<ash::Device>,
    imports: Option<imports::Imports>,
    memory_types: c::PhysicalDeviceMemoryProperties,
    held: holdback::Held,
    poison: OnceCell<poison::Poison>,
    crash: OnceCell<crash::Watch>,
}

impl Device {
    pub unsafe fn of(
        instance: &Route,
        physical: c::PhysicalDevice,
        info: &c::DeviceCreateInfo,
    ) -> Self {
        // SAFETY: the module's contract.
        let (properties, memory_types) = unsafe { metadata::properties(instance, physical) };
        Self {
            physical,
            poison: Default::default(),
            // SAFETY: the module's contract.
            replayable: unsafe { addresses::Replayable::of(instance, physical, info) },
            late_fences: Default::default(),
            // SAFETY: the module's contract.
            gates: unsafe { gate::Gates::of(info) },
            functions: OnceCell::new(),
            // SAFETY: the module's contract.
            imports: unsafe { imports::Imports::of(instance, info) },
            memory_types,
            crash: OnceCell::new(),
            held: holdback::Held::new(properties.limits.max_sampler_allocation_count),
        }
    }

    fn functions(&self, route: &Route) -> &ash::Device {
        self.functions.get_or_init(|| own::device(route))
    }
}

/// Whether a call that is numbered after the driver needs [`before`] all the same.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn acts_before(op: Op) -> bool {
    matches!(
        op,
        Op::FlushMappedMemoryRanges
            | Op::CopyMemoryToImage
            | Op::CopyImageToMemory
            | Op::CopyImageToImage
    )
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn before(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    // SAFETY: the module's contract.
    unsafe {
        trimming::before(call, lookup, ordered);
        imports::before(call, lookup);
        memory::before(call, lookup, ordered);
        objects::before(call, lookup);
    }
    #[cfg(target_os = "android")]
    hardware_buffer::before(call, lookup, ordered);
}

/// The arguments that the driver is to get, if they are not the application's.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn amend(call: Invocation) -> Option<Box<amended::Amended>> {
    let session = call.route.live_session()?;
    let (trims, poisons) = (session.trimmer.is_some(), session.settings.poison);
    // SAFETY: the module's contract.
    let reads = trims && readable::amends(call.op()) || unsafe { imports::may_read_buffer(call) };
    let for_replay = addresses::amends(call);
    if !(for_replay || poisons || reads) {
        return None;
    }
    // SAFETY: the module's contract.
    unsafe { amended(call, session, [reads, poisons, for_replay]) }
}

#[inline(never)]
unsafe fn amended(
    call: Invocation,
    session: &session::Session,
    [reads, poisons, for_replay]: [bool; 3],
) -> Option<Box<amended::Amended>> {
    // SAFETY: the module's contract.
    session.insist(|_| unsafe {
        let mut amended = Box::new(amended::Amended::of(call));
        if reads {
            readable::amend(call, readable::SOURCE, &mut amended);
        }
        if poisons {
            readable::amend(call, readable::TARGET, &mut amended);
            poison::amend(call, &mut amended);
        }
        if for_replay {
            addresses::amend(call, &mut amended);
        }
        amended
    })
}

/// What recording a call has shown about its way to the driver.
#[derive(Default)]
pub struct Passage {
    /// It destroys an object whose destruction may be held back.
    pub may_hold: bool,
    /// Present if it has any, and results for shadow pages are pending.
    pub shared: Option<Box<SharedSignals>>,
}

#[inline(always)]
pub unsafe fn call_down<const N: usize>(
    call: Invocation,
    forward: Forward,
    passage: &Passage,
) -> u64 {
    // SAFETY: the module's contract; replaced arguments are as valid as the application's.
    unsafe {
        let (asked, amended) = (call, amend(call));
        let call = amended.as_ref().map_or(call, |it| Invocation { slots: &it.slots, ..call });
        let next = call.route.next(call.command);
        let down = || crash::call_down(call.known::<N>(), forward);
        let held = call
            .route
            .device()
            .filter(|_| call.route.live_session().is_some())
            .map(|device| &device.held);
        if held.is_some_and(|held| held.takes(call, passage.may_hold)) {
            return 0;
        }
        let result = match call.op() {
            Op::CreateDevice => return loader::create_device(call).as_raw() as u32 as u64,
            Op::DestroyDevice | Op::DestroyInstance => {
                if let Some(device) = call.route.device() {
                    device.late_fences.destroy(call.route);
                    if call.route.live_session().is_some() {
                        device.gates.destroy(call.route);
                    }
                }
                call.route.unregister();
                return down();
            }
            Op::QueueSubmit | Op::QueueSubmit2 | Op::QueueBindSparse | Op::SignalSemaphore => {
                passage.shared.as_ref().map_or_else(down, |signals| {
                    shared::call_down(call, signals, |call| crash::call_down(call, forward))
                })
            }
            Op::MapMemory | Op::MapMemory2 => return memory::map(call, forward),
            Op::UnmapMemory | Op::UnmapMemory2 if memory::stays_mapped(call) => return 0,
            // Deferred pipelines would get their handles when no call is there to see them.
            Op::CreateRayTracingPipelinesKHR if call.slots[1] != 0 => {
                let mut slots = call.slots.to_vec();
                slots[1] = 0;
                let result = forward(next, slots.as_ptr());
                return if result == 0 { vk::OPERATION_NOT_DEFERRED_KHR as u64 } else { result };
            }
            _ => down(),
        };
        if amended.is_some() && !call.failed(result) {
            poison::note(asked, call);
        }
        let is_short = matches!(
            result as i32,
            vk::ERROR_OUT_OF_HOST_MEMORY
                | vk::ERROR_OUT_OF_DEVICE_MEMORY
                | vk::ERROR_TOO_MANY_OBJECTS
        );
        // Of the calls that fail, only those that create one object leave nothing behind.
        let may_retry = call.command.lifecycle == Lifecycle::Creates
            && is_short
            && !call.command.name.contains("Pipelines");
        if may_retry && held.is_some_and(|held| held.drain(call.route)) { down() } else { result }
    }
}

/// With `reveals`, the call has shown the application that work may be complete.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn before_block(
    call: Invocation,
    lookup: &Lookup,
    reveals: bool,
    ordered: &mut Ordered,
) {
    if reveals && ordered.session.settings.audit {
        ordered.memory(|memory, sink| memory.scan_pending_reads(sink));
    }
    // SAFETY: the module's contract.
    unsafe {
        metadata::before_block(call, lookup, ordered);
        #[cfg(target_os = "android")]
        hardware_buffer::before_block(call, lookup, ordered);
        addresses::before_block(call, lookup, ordered);
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after_block(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    // SAFETY: the module's contract.
    unsafe {
        objects::after(call, lookup);
        memory::after(call, lookup, ordered);
        imports::after_block(call, lookup, ordered);
        metadata::after_block(call, lookup, ordered);
        completion::after_block(call, lookup, ordered);
        extensions::after_block(call, ordered);
        messengers::after(call);
        readable::after(call, lookup);
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after_return(call: Invocation) {
    // SAFETY: the module's contract.
    unsafe {
        imports::after_return(call);
        trimming::after_return(call);
    }
    match call.op() {
        Op::DestroyInstance => {
            _ = session::contain(|| call.route.live_session().map(|session| session.leave()))
        }
        Op::DestroyDebugUtilsMessengerEXT => messengers::remove(call),
        Op::QueueSubmit | Op::QueueSubmit2 if call.route.live_session().is_some() => {
            objects::watch_for_unloads()
        }
        _ => {}
    }
}
