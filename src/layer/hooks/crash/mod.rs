//! Watches each device for its death, and writes the dump.
//!
//! | Module | Job |
//! |---|---|
//! | `setup` | the extensions that are enabled behind the application's back |
//! | `marks` | how far the GPU came in each command buffer |
//! | `watchdog` | our own fences, and the thread that notices a hang |
//! | `faults`, `bindings`, `executables` | what the driver can tell |
//! | `interface` | the functions of `include/vkwitness.h` |
//! | `report` | gathering all that, and the callbacks around it |
//!
//! Our own calls go straight to the next layer, so neither the capture nor the audit sees them.

mod bindings;
mod executables;
mod faults;
mod interface;
mod marks;
mod report;
mod setup;
mod watchdog;

pub use interface::function as interface_function;
pub use setup::{DeviceRequest, Instance};

use crate::codec::Id;
use crate::crash::commands::is_submit;
use crate::crash::dump::{Means, Trigger};
use crate::crash::{Entry, Journal, Mark};
use crate::format::annotation::StackId;
use crate::layer::arguments::{Forward, Invocation};
use crate::layer::lookup::Lookup;
use crate::layer::route::Route;
use crate::layer::session::{self, Session};
use crate::log::log;
use crate::schema::{HandleType, Op, vk};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// What is kept for one device.
pub struct Watch {
    functions: ash::Device,
    means: Means,
    marks: Option<marks::Marks>,
    watchdog: watchdog::Watchdog,
    faults: faults::Faults,
    messenger: Option<bindings::Messenger>,
    executables: executables::Executables,
    reports: report::Reports,
    is_lost: AtomicBool,
}

/// A device that is being watched.
#[derive(Clone, Copy)]
struct Watched<'a> {
    route: &'a Route,
    session: &'a Session,
    journal: &'a Journal,
    watch: &'a Watch,
}

impl<'a> Watched<'a> {
    #[inline]
    fn of(route: &'a Route) -> Option<Self> {
        let (watch, session) = (route.device()?.crash.get()?, route.live_session()?);
        Some(Self { route, session, journal: session.journal.as_ref()?, watch })
    }

    fn frame(self) -> u64 {
        self.session.frame.load(Relaxed)
    }

    fn id(self, ty: HandleType, handle: u64) -> Id {
        Lookup::new(self.session, self.route, 0).find(ty, handle)
    }

    fn entry<'p>(self, call: Invocation, payload: &'p [u8], stack: StackId) -> Entry<'p> {
        let (frame, device) = (self.frame(), self.route.scope);
        Entry { command: call.command, payload, stack, frame, device }
    }

    /// Gives back all that is ours, before the device goes.
    unsafe fn end(self) {
        let (marked, bindings) =
            (self.watch.marks.as_ref().map(marks::Marks::census), self.journal.binding_count());
        log!(
            Debug,
            "crash dumps had {bindings} binding reports; marks: {}",
            marked.as_deref().unwrap_or("none")
        );
        // SAFETY: the application has finished with the device.
        unsafe {
            watchdog::stop(self);
            self.watch.marks.iter().for_each(|marks| marks.destroy(&self.watch.functions));
            self.watch.messenger.iter().for_each(|it| it.destroy(self.route.instance()));
        }
        self.journal.end_device(self.route.scope);
    }
}

/// Records a mark into the call's command buffer.
#[inline(never)]
pub unsafe fn write_mark(call: Invocation, mark: Mark) {
    if let Some(Watch { marks: Some(marks), functions, .. }) =
        Watched::of(call.route).map(|device| device.watch)
    {
        // SAFETY: the command buffer is being recorded, and the journal chose a legal place.
        unsafe { marks.write(functions, call.slots[0], mark) };
    }
}

/// A call that is numbered before the driver is about to go there.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn entered(call: Invocation, payload: &[u8], stack: StackId) {
    let Some(device) = Watched::of(call.route) else { return };
    let entry = device.entry(call, payload, stack);
    if is_submit(call.op()) {
        // SAFETY: the module's contract.
        unsafe { watchdog::collect(device) };
        let stale = device.journal.submit(entry);
        return device.watch.marks.iter().for_each(|marks| marks.clear(&stale));
    }
    if call.op() == Op::DestroyPipeline {
        device.watch.executables.forget(call.slots[1]);
    }
    if let Some(mark) = device.journal.before(entry) {
        // SAFETY: the module's contract.
        unsafe { write_mark(call, mark) };
    }
}

/// A call that is numbered after the driver has come back.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn left(call: Invocation, payload: &[u8], stack: StackId, result: u64) {
    // After a loss, waits succeed whatever became of the work.
    let device = Watched::of(call.route).filter(|device| !device.watch.is_lost.load(Relaxed));
    let Some(device) = device.filter(|_| !call.failed(result)) else { return };
    let handle = match call.op() {
        // SAFETY: the module's contract.
        Op::CreateBuffer | Op::CreateImage | Op::AllocateMemory => unsafe { *call.get(3) },
        _ => 0,
    };
    // We encoded the payload ourselves.
    let _ = device.journal.after(device.entry(call, payload, stack), result, handle);
}

/// Takes a call to the next layer.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn call_down(call: Invocation, forward: Forward) -> u64 {
    // SAFETY: the module's contract; replaced arguments are as valid as the application's.
    unsafe {
        let down = |slots: &[u64]| forward(call.route.next(call.command), slots.as_ptr());
        let Some(device) = Watched::of(call.route) else { return down(call.slots) };
        match call.op() {
            op if is_submit(op) => watchdog::submit(device, call, down),
            Op::GetDeviceFaultReportsKHR => faults::serve_reports(device, call, down),
            Op::CreateComputePipelines | Op::CreateGraphicsPipelines
                if device.watch.means.driver_code =>
            {
                device.watch.executables.create(call, down)
            }
            Op::DestroyDevice => {
                session::contain(|| device.end());
                down(call.slots)
            }
            _ => down(call.slots),
        }
    }
}

/// Returns only once the loss that `result` reports, if any, has its dump.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn check_result(call: Invocation, result: u64) {
    if result as i32 == vk::ERROR_DEVICE_LOST
        && call.command.returns_vk_result()
        && let Some(device) = Watched::of(call.route)
    {
        session::contain(|| {
            report::write(device, Trigger::DeviceLost { call: call.command.name.into() })
        });
    }
}
