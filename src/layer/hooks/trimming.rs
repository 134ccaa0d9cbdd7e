//! Stops the application between two frames or submits, so that a snapshot can be taken.

use super::readback::Readback;
use super::rest::rests;
use crate::codec::Id;
use crate::format::annotation::Annotation;
use crate::layer::arguments::Invocation;
use crate::layer::intercept;
use crate::layer::lookup::Lookup;
use crate::layer::pen::Ordered;
use crate::layer::recorder::Recorder;
use crate::layer::route::{self, Route};
use crate::layer::session::{self, Sequence, Session};
use crate::log::log;
use crate::schema::{HandleType, Op, Type};
use crate::trim::{Gpu, Next, Opening, Trimmer, Unit};
use ash::vk::{self as c, Handle};
use parking_lot::{ArcRwLockReadGuard, RawRwLock, RwLock};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a snapshot waits for other threads' queue calls, and then for the GPU. Work may be
/// waiting for the very thread that takes the snapshot.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// Keeps the layer from using the queues. Vulkan lets one thread at a time use each.
pub type QueueTurn = ArcRwLockReadGuard<RawRwLock, ()>;

/// Comes before a call is recorded, and lasts until it has left the driver.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn queue_turn(call: Invocation) -> Option<QueueTurn> {
    let uses_queues = call.command.parameters[0].ty == Type::Handle(HandleType::QUEUE)
        || matches!(call.op(), Op::DeviceWaitIdle | Op::DestroyDevice);
    uses_queues.then(|| Some(queue_lock(call.route)?.read_arc()))?
}

/// Shared by every call that uses a queue, and exclusive while the layer reads something back.
pub fn queue_lock(route: &Route) -> Option<&Arc<RwLock<()>>> {
    match &route.live_session()?.trimmer {
        Some(trimmer) => Some(&trimmer.queues),
        None => Some(&route.device()?.imports.as_ref()?.queues),
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn before(call: Invocation, lookup: &Lookup, ordered: &Ordered) {
    if let (Op::DestroyBuffer | Op::FreeMemory, Some(trimmer), Some(going)) =
        (call.op(), &ordered.session.trimmer, lookup.subject.get())
    {
        trimmer.before_release(going.id, |memory| ordered.sequence.memory.contents(memory));
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after_return(call: Invocation) {
    let Some(session) = call.route.live_session() else { return };
    let Some(trimmer) = &session.trimmer else { return };
    let pass = |ended| match trimmer.pass(ended) {
        Next::Nothing => {}
        // SAFETY: the module's contract.
        Next::Snapshot => unsafe { snapshot(call.route, session, trimmer, ended) },
        Next::Quit => {
            log!(Info, "ending the program, as quit_after_capture_frames asks");
            session::end_process();
        }
    };
    if matches!(call.op(), Op::QueueSubmit | Op::QueueSubmit2) {
        session.while_recording(|| pass(Unit::Submits));
    }
    if intercept::with_recorder(call.route, Recorder::take_frame_end) == Some(true) {
        session.while_recording(|| pass(Unit::Frames));
    }
}

unsafe fn route_of(device: Id, handles: &FxHashMap<Id, u64>) -> Option<Arc<Route>> {
    // SAFETY: the ledger forgets a device before the driver does, which then needs a queue turn.
    route::find(unsafe { route::key_of(*handles.get(&device)?) })
}

unsafe fn snapshot(route: &Route, session: &Session, trimmer: &Trimmer, ended: Unit) {
    let started = Instant::now();
    let Some(_queues) = trimmer.queues.try_write_for(PATIENCE) else {
        return trimmer.postpone(ended);
    };
    let (devices, handles) = (trimmer.devices(), session.handles.values());
    // SAFETY: the module's contract; no other thread uses a queue or destroys a device.
    unsafe {
        let is_at_rest = devices.iter().all(|(device, queues)| {
            let mut queues = queues.iter().filter_map(|queue| handles.get(&queue.id));
            route_of(*device, &handles).is_none_or(|route| {
                queues.all(|queue| rests(&route, c::Queue::from_raw(*queue), PATIENCE))
            })
        });
        if !is_at_rest {
            return trimmer.postpone(ended);
        }
        intercept::with_recorder(route, |recorder| open(&mut recorder.lock(route), trimmer, ended));
    }
    log!(Debug, "the snapshot held the program up for {:.1?}", started.elapsed());
}

unsafe fn open(ordered: &mut Ordered, trimmer: &Trimmer, ended: Unit) {
    let session = ordered.session;
    let (devices, handles) = (trimmer.devices(), session.handles.values());
    // SAFETY: as in `snapshot`.
    let route = |device| unsafe { route_of(device, &handles) };
    let routes = FxHashMap::from_iter(devices.iter().filter_map(|it| Some((it.0, route(it.0)?))));
    ordered.memory(|memory, sink| {
        routes.values().for_each(|route| memory.scan(route.scope, sink));
        memory.refresh(&[], sink);
    });
    let (findings, overlaid) = (session.findings(), session.overlaid_images());
    let Sequence { order, memory, fills, stacks, unrecorded, .. } = &mut *ordered.sequence;
    let unrecorded = unrecorded.iter().map(|what| Annotation::Unrecorded { what: what.clone() });
    let annotations = &mut stacks.definitions().chain(unrecorded);
    let opening =
        Opening { ended, order, heading: session::heading(), annotations, findings, overlaid };
    let gpu_of = |device| -> Option<Box<dyn Gpu>> {
        let route = routes.get(&device)?;
        // SAFETY: the device is idle, and under the lock nothing that the ledger has can be destroyed.
        Some(Box::new(unsafe { Readback::new(route, &handles, Some(memory)) }?))
    };
    if let Some(stream) = trimmer.open(opening, gpu_of) {
        *fills = Some(stream.bulk_producer());
        session.reporter.note_later_captures(trimmer.later_files());
    }
}
