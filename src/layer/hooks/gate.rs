//! Holds back a shared signal until the work's results are in the shadow pages.
//!
//! Another API may be waiting for it already, and the work may wait for something that the program
//! does only later. So the submit cannot wait, and a thread of ours stands between the two:
//!
//! ```text
//! queue:   the batch, then our 1                                 wait for our 2, the shared signal
//! keeper:                              wait for 1, copy, signal 2
//! ```

use super::amended::{Amended, chained};
use crate::codec::Id;
use crate::codec::encode::{c_array, links};
use crate::layer::arguments::Invocation;
use crate::layer::lookup::Lookup;
use crate::layer::route::Route;
use crate::layer::session::{Session, contain};
use crate::platform::spawn_quietly;
use crate::schema::{HandleType, Op, vk};
use ash::vk::{self as c, Handle};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::any::Any;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

/// How often the keeper looks whether the submit that it waits for was refused.
const WAIT_NS: u64 = 100_000_000;
/// How long a call waits for a binary semaphore to pass.
const PASSING_NS: u64 = 2_000_000_000;

type Signal = c::SemaphoreSubmitInfo<'static>;
/// The value at which the queue arrives, and whether the driver refused its submit.
type Arrival = (u64, Arc<AtomicBool>);

struct Gate {
    semaphore: c::Semaphore,
    wait: c::PFN_vkWaitSemaphores,
    last: u64,
    /// The last value that the keeper has signalled.
    passed: Arc<AtomicU64>,
    /// The shared signals that it may still hold, each with the value that lets it pass.
    held: FxHashMap<Id, u64>,
    arrivals: mpsc::Sender<Arrival>,
    keeper: JoinHandle<()>,
}

pub struct Gates {
    /// By queue, since a timeline's values must be signalled in order.
    gates: Mutex<FxHashMap<u64, Gate>>,
    /// Without timelines there is no gate, but neither can work wait for a later signal.
    has_timelines: bool,
    /// A wait for a binary semaphore to pass has timed out.
    is_impatient: AtomicBool,
}

impl Gates {
    pub unsafe fn of(info: &c::DeviceCreateInfo) -> Self {
        // SAFETY: the module's contract.
        let (core, own) = unsafe {
            (
                chained::<c::PhysicalDeviceVulkan12Features>(info.p_next),
                chained::<c::PhysicalDeviceTimelineSemaphoreFeatures>(info.p_next),
            )
        };
        let enabled = core.map(|it| it.timeline_semaphore).or(own.map(|it| it.timeline_semaphore));
        Self {
            gates: Mutex::default(),
            has_timelines: enabled == Some(c::TRUE),
            is_impatient: AtomicBool::new(false),
        }
    }

    /// The device is about to be destroyed, so all of its work has passed.
    pub unsafe fn destroy(&self, route: &Route) {
        let Some(kept) = route.device() else { return };
        for (_, Gate { semaphore, arrivals, keeper, .. }) in self.gates.lock().drain() {
            drop(arrivals);
            let _ = keeper.join();
            // SAFETY: the semaphore is ours.
            unsafe { kept.functions(route).destroy_semaphore(semaphore, None) };
        }
    }
}

/// # Safety
/// `wait` is the device's function, and `point` a timeline of that device.
unsafe fn times_out(
    wait: c::PFN_vkWaitSemaphores,
    device: c::Device,
    point: Signal,
    ns: u64,
) -> bool {
    let (semaphores, values) = ([point.semaphore], [point.value]);
    let info = c::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
    // SAFETY: the caller's promise.
    unsafe { wait(device, &info, ns) == c::Result::TIMEOUT }
}

impl Gate {
    unsafe fn new(call: Invocation, session: Arc<Session>) -> Option<Self> {
        let (route, device) = (call.route, call.route.device_handle());
        // SAFETY: the module's contract; the device has timelines.
        unsafe {
            let wait: c::PFN_vkWaitSemaphores =
                route.first_function(["vkWaitSemaphoresKHR", "vkWaitSemaphores"])?;
            let signal: c::PFN_vkSignalSemaphore =
                route.first_function(["vkSignalSemaphoreKHR", "vkSignalSemaphore"])?;
            let (arrivals, expected) = mpsc::channel::<Arrival>();
            let mut kind =
                c::SemaphoreTypeCreateInfo::default().semaphore_type(c::SemaphoreType::TIMELINE);
            let info = c::SemaphoreCreateInfo::default().push_next(&mut kind);
            let functions = route.device()?.functions(route);
            let semaphore = functions.create_semaphore(&info, None).ok()?;
            let passed = Arc::new(AtomicU64::new(0));
            let progress = passed.clone();
            let keep = move || {
                for (value, is_refused) in expected {
                    while times_out(wait, device, point(semaphore, value), WAIT_NS)
                        && !is_refused.load(Relaxed)
                    {}
                    if !is_refused.load(Relaxed) {
                        session.guard(|| session.sequence.lock().memory.refresh_all());
                        let info = c::SemaphoreSignalInfo::default().semaphore(semaphore);
                        let _ = signal(device, &info.value(value + 1));
                        progress.store(value + 1, Relaxed);
                    }
                }
            };
            let keeper = spawn_quietly("vkwitness-gate", keep);
            let keeper =
                keeper.inspect_err(|_| functions.destroy_semaphore(semaphore, None)).ok()?;
            Some(Self {
                semaphore,
                wait,
                last: 0,
                passed,
                held: FxHashMap::default(),
                arrivals,
                keeper,
            })
        }
    }
}

/// A submit as the driver gets it.
struct Gated {
    amended: Amended,
    /// What its pointers lead to.
    kept: Vec<Box<dyn Any>>,
    /// Each with the semaphores that pass after it.
    arrivals: Vec<(u64, Vec<Signal>)>,
}

impl Gated {
    fn keep<T: 'static>(&mut self, items: impl IntoIterator<Item = T>) -> (u32, *const T) {
        let items = Vec::from_iter(items);
        let array = (items.len() as u32, items.as_ptr());
        self.kept.push(Box::new(items));
        array
    }
}

/// The two spellings of a batch.
trait Batch: Copy + Default + 'static {
    unsafe fn signals(&self) -> Vec<Signal>;
    /// `None` if its chain does not let them be replaced.
    unsafe fn set_signals(&mut self, signals: &[Signal], gated: &mut Gated) -> Option<()>;
    /// An empty batch that is ready for signals.
    fn waiting(waits: &[Signal], gated: &mut Gated) -> Self;
}

impl Batch for c::SubmitInfo2<'static> {
    unsafe fn signals(&self) -> Vec<Signal> {
        // SAFETY: the module's contract.
        unsafe { c_array(self.p_signal_semaphore_infos, self.signal_semaphore_info_count) }.to_vec()
    }

    unsafe fn set_signals(&mut self, signals: &[Signal], gated: &mut Gated) -> Option<()> {
        (self.signal_semaphore_info_count, self.p_signal_semaphore_infos) =
            gated.keep(signals.to_vec());
        Some(())
    }

    fn waiting(waits: &[Signal], gated: &mut Gated) -> Self {
        let (wait_semaphore_info_count, p_wait_semaphore_infos) = gated.keep(waits.to_vec());
        Self { wait_semaphore_info_count, p_wait_semaphore_infos, ..Self::default() }
    }
}

impl Batch for c::SubmitInfo<'static> {
    unsafe fn signals(&self) -> Vec<Signal> {
        // SAFETY: the module's contract.
        unsafe {
            let link = chained::<c::TimelineSemaphoreSubmitInfo>(self.p_next);
            let values = link.map_or(&[][..], |it| {
                c_array(it.p_signal_semaphore_values, it.signal_semaphore_value_count)
            });
            let semaphores = c_array(self.p_signal_semaphores, self.signal_semaphore_count);
            semaphores
                .iter()
                .zip(values.iter().chain(std::iter::repeat(&0)))
                .map(|(semaphore, value)| point(*semaphore, *value))
                .collect()
        }
    }

    unsafe fn set_signals(&mut self, signals: &[Signal], gated: &mut Gated) -> Option<()> {
        /// These have an entry of their own for each signal.
        const PARALLEL: [u32; 2] = [
            vk::STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO,
            vk::STRUCTURE_TYPE_D3D12_FENCE_SUBMIT_INFO_KHR,
        ];
        type Values = c::TimelineSemaphoreSubmitInfo<'static>;
        // SAFETY: the module's contract.
        unsafe {
            links(self.p_next.cast()).all(|link| !PARALLEL.contains(&link.0)).then_some(())?;
            if chained::<Values>(self.p_next).is_some() {
                let link = gated.amended.link::<Values>(&mut self.p_next)?;
                (link.signal_semaphore_value_count, link.p_signal_semaphore_values) =
                    gated.keep(signals.iter().map(|it| it.value));
            }
        }
        (self.signal_semaphore_count, self.p_signal_semaphores) =
            gated.keep(signals.iter().map(|it| it.semaphore));
        Some(())
    }

    fn waiting(waits: &[Signal], gated: &mut Gated) -> Self {
        let (wait_semaphore_value_count, p_wait_semaphore_values) =
            gated.keep(waits.iter().map(|it| it.value));
        let link = c::TimelineSemaphoreSubmitInfo {
            wait_semaphore_value_count,
            p_wait_semaphore_values,
            ..Default::default()
        };
        Self {
            p_next: gated.keep([link]).1.cast(),
            wait_semaphore_count: wait_semaphore_value_count,
            p_wait_semaphores: gated.keep(waits.iter().map(|it| it.semaphore)).1,
            p_wait_dst_stage_mask: gated
                .keep(waits.iter().map(|_| c::PipelineStageFlags::ALL_COMMANDS))
                .1,
            ..Self::default()
        }
    }
}

fn point(semaphore: c::Semaphore, value: u64) -> Signal {
    Signal::default()
        .semaphore(semaphore)
        .value(value)
        .stage_mask(c::PipelineStageFlags2::ALL_COMMANDS)
}

/// Puts the gate before each of the late semaphores, and with `holds_fence` before the fence.
unsafe fn split<B: Batch>(
    call: Invocation,
    gate: &Gate,
    is_late: impl Fn(&Signal) -> bool,
    holds_fence: bool,
) -> Option<Gated> {
    let mut gated = Gated { amended: Amended::of(call), kept: Vec::new(), arrivals: Vec::new() };
    let passing = |late: Vec<Signal>, gated: &mut Gated| {
        let value = gate.last + 1 + 2 * gated.arrivals.len() as u64;
        let mut arrival = B::waiting(&[], gated);
        let mut release = B::waiting(&[point(gate.semaphore, value + 1)], gated);
        let whole = |it: &Signal| point(it.semaphore, it.value).device_index(it.device_index);
        // SAFETY: both are ours.
        unsafe {
            arrival.set_signals(&[point(gate.semaphore, value)], gated)?;
            release.set_signals(&Vec::from_iter(late.iter().map(whole)), gated)?;
        }
        gated.arrivals.push((value, late));
        Some([arrival, release])
    };
    let (mut batches, mut ends_in_gate) = (Vec::new(), false);
    // SAFETY: the module's contract.
    unsafe {
        for mut batch in call.array::<B>(1).iter().copied() {
            let (late, others): (Vec<_>, _) = batch.signals().into_iter().partition(&is_late);
            ends_in_gate = !late.is_empty();
            if ends_in_gate {
                batch.set_signals(&others, &mut gated)?;
                batches.push(batch);
                batches.extend(passing(late, &mut gated)?);
            } else {
                batches.push(batch);
            }
        }
    }
    if holds_fence && !ends_in_gate {
        batches.extend(passing(Vec::new(), &mut gated)?);
    }
    let (count, first) = gated.keep(batches);
    gated.amended.slots[1..3].copy_from_slice(&[count.into(), first as usize as u64]);
    Some(gated)
}

/// Takes a submit to the driver, through `down`, with a gate before the `late` ones of its signals.
pub unsafe fn submit(call: Invocation, late: &[Id], down: impl Fn(Invocation) -> u64) -> u64 {
    let is_refused = Arc::new(AtomicBool::new(false));
    // SAFETY: the module's contract; the application's call has the queue to itself.
    let gated = contain(|| unsafe {
        let (session, kept) = (call.route.live_session()?, &call.route.device()?.gates);
        let mut gates = kept.has_timelines.then(|| kept.gates.lock())?;
        let gate = match gates.entry(call.slots[0]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => free.insert(Gate::new(call, session.clone())?),
        };
        let lookup = Lookup::new(session, call.route, 0);
        let id = |it: &Signal| lookup.find(HandleType::SEMAPHORE, it.semaphore.as_raw());
        let is_late = |it: &Signal| late.contains(&id(it));
        let holds_fence = late.contains(&lookup.find(HandleType::FENCE, call.slots[3]));
        let gated = match call.op() {
            Op::QueueSubmit => split::<c::SubmitInfo>(call, gate, is_late, holds_fence),
            _ => split::<c::SubmitInfo2>(call, gate, is_late, holds_fence),
        }?;
        let passed = gate.passed.load(Relaxed);
        gate.held.retain(|_, value| *value > passed);
        // The keeper hears first, since a driver may not return from the submit until it has acted.
        for (arrival, semaphores) in &gated.arrivals {
            gate.last = arrival + 1;
            gate.held.extend(semaphores.iter().map(|it| (id(it), arrival + 1)));
            gate.arrivals.send((*arrival, is_refused.clone())).ok()?;
        }
        Some(gated)
    });
    let Some(gated) = gated.flatten() else { return down(call) };
    let result = down(Invocation { slots: &gated.amended.slots, ..call });
    is_refused.store(call.failed(result), Relaxed);
    result
}

/// Vulkan allows a wait for a binary semaphore only when all that its signal depends on has been
/// submitted, and that includes the keeper's signal. The work may need this very thread to go on, so
/// a device is given up on after one time-out. Its gates hold all the same.
pub unsafe fn await_passing(route: &Route, semaphores: &[Id]) {
    let Some(kept) = route.device().map(|device| &device.gates) else { return };
    for id in semaphores.iter().take_while(|_| !kept.is_impatient.load(Relaxed)) {
        let holder =
            |gate: &mut Gate| Some((gate.wait, point(gate.semaphore, gate.held.remove(id)?)));
        let Some((wait, passing)) = kept.gates.lock().values_mut().find_map(holder) else {
            continue;
        };
        // SAFETY: the gate lasts as long as the device.
        if unsafe { times_out(wait, route.device_handle(), passing, PASSING_NS) } {
            kept.is_impatient.store(true, Relaxed);
        }
    }
}
