//! Holds back the signal of a shared timeline until the work's results are in the shadow pages.
//!
//! Another API may be waiting for it already, and the work may wait for something that the program
//! does only later. So the submit cannot wait, and a thread of ours stands between the two:
//!
//! ```text
//! queue:   the batch, signalling our 1                           wait for our 2, the shared signal
//! keeper:                              wait for 1, copy, signal 2
//! ```

use super::amended::Amended;
use crate::codec::Id;
use crate::codec::encode::{c_array, find_link, links};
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
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

/// How often the keeper looks whether the submit that it waits for was refused.
const WAIT_NS: u64 = 100_000_000;

type Signal = c::SemaphoreSubmitInfo<'static>;
/// The value at which the queue arrives, and whether the driver refused its submit.
type Arrival = (u64, Arc<AtomicBool>);

struct Gate {
    semaphore: c::Semaphore,
    last: u64,
    arrivals: mpsc::Sender<Arrival>,
    keeper: JoinHandle<()>,
}

/// By queue, since a timeline's values must be signalled in order.
#[derive(Default)]
pub struct Gates(Mutex<FxHashMap<u64, Gate>>);

impl Gates {
    /// The device is about to be destroyed, so all of its work has passed.
    pub unsafe fn destroy(&self, route: &Route) {
        let Some(kept) = route.device() else { return };
        for (_, Gate { semaphore, arrivals, keeper, .. }) in self.0.lock().drain() {
            drop(arrivals);
            let _ = keeper.join();
            // SAFETY: the semaphore is ours.
            unsafe { kept.functions(route).destroy_semaphore(semaphore, None) };
        }
    }
}

impl Gate {
    unsafe fn new(call: Invocation, session: Arc<Session>) -> Option<Self> {
        let (route, device) = (call.route, call.route.device_handle());
        // SAFETY: the module's contract; the program signals a timeline, so the device has them.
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
            let keep = move || {
                for (value, is_refused) in expected {
                    let (semaphores, values) = ([semaphore], [value]);
                    let info =
                        c::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
                    while wait(device, &info, WAIT_NS) == c::Result::TIMEOUT
                        && !is_refused.load(Relaxed)
                    {}
                    if !is_refused.load(Relaxed) {
                        session.guard(|| session.sequence.lock().memory.refresh_all());
                        let info = c::SemaphoreSignalInfo::default().semaphore(semaphore);
                        let _ = signal(device, &info.value(value + 1));
                    }
                }
            };
            let keeper = spawn_quietly("vkwitness-gate", keep);
            let keeper =
                keeper.inspect_err(|_| functions.destroy_semaphore(semaphore, None)).ok()?;
            Some(Self { semaphore, last: 0, arrivals, keeper })
        }
    }
}

/// A submit as the driver gets it.
struct Gated {
    amended: Amended,
    /// What its pointers lead to.
    kept: Vec<Box<dyn Any>>,
    arrivals: Vec<u64>,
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
    /// An empty batch that waits, and is ready for signals.
    fn waiting(wait: Signal, gated: &mut Gated) -> Self;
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

    fn waiting(wait: Signal, gated: &mut Gated) -> Self {
        let (wait_semaphore_info_count, p_wait_semaphore_infos) = gated.keep([wait]);
        Self { wait_semaphore_info_count, p_wait_semaphore_infos, ..Self::default() }
    }
}

impl Batch for c::SubmitInfo<'static> {
    unsafe fn signals(&self) -> Vec<Signal> {
        // SAFETY: the module's contract.
        unsafe {
            let s_type = vk::STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO;
            let link = find_link::<c::TimelineSemaphoreSubmitInfo>(self.p_next, s_type);
            let values = link.map_or(&[][..], |it| {
                c_array(it.p_signal_semaphore_values, it.signal_semaphore_value_count)
            });
            let semaphores = c_array(self.p_signal_semaphores, self.signal_semaphore_count);
            semaphores
                .iter()
                .zip(values)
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
        // SAFETY: the module's contract.
        let link = unsafe {
            links(self.p_next.cast()).all(|link| !PARALLEL.contains(&link.0)).then_some(())?;
            gated.amended.link::<c::TimelineSemaphoreSubmitInfo>(&mut self.p_next)?
        };
        (link.signal_semaphore_value_count, link.p_signal_semaphore_values) =
            gated.keep(signals.iter().map(|it| it.value));
        (self.signal_semaphore_count, self.p_signal_semaphores) =
            gated.keep(signals.iter().map(|it| it.semaphore));
        Some(())
    }

    fn waiting(wait: Signal, gated: &mut Gated) -> Self {
        let (wait_semaphore_value_count, p_wait_semaphore_values) = gated.keep([wait.value]);
        let link = c::TimelineSemaphoreSubmitInfo {
            wait_semaphore_value_count,
            p_wait_semaphore_values,
            ..Default::default()
        };
        Self {
            p_next: gated.keep([link]).1.cast(),
            wait_semaphore_count: 1,
            p_wait_semaphores: gated.keep([wait.semaphore]).1,
            p_wait_dst_stage_mask: gated.keep([c::PipelineStageFlags::ALL_COMMANDS]).1,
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

unsafe fn split<B: Batch>(
    call: Invocation,
    gate: &Gate,
    is_shared: impl Fn(&Signal) -> bool,
) -> Option<Gated> {
    let mut gated = Gated { amended: Amended::of(call), kept: Vec::new(), arrivals: Vec::new() };
    let mut batches = Vec::new();
    // SAFETY: the module's contract.
    unsafe {
        for mut batch in call.array::<B>(1).iter().copied() {
            let (shared, mut others): (Vec<_>, _) =
                batch.signals().into_iter().partition(&is_shared);
            if shared.is_empty() {
                batches.push(batch);
                continue;
            }
            let arrival = gated.arrivals.last().map_or(gate.last + 1, |last| last + 2);
            gated.arrivals.push(arrival);
            others.push(point(gate.semaphore, arrival));
            let mut release = B::waiting(point(gate.semaphore, arrival + 1), &mut gated);
            batch.set_signals(&others, &mut gated)?;
            let shared = Vec::from_iter(
                shared.iter().map(|it| point(it.semaphore, it.value).device_index(it.device_index)),
            );
            release.set_signals(&shared, &mut gated)?;
            batches.extend([batch, release]);
        }
    }
    let (count, first) = gated.keep(batches);
    gated.amended.slots[1..3].copy_from_slice(&[count.into(), first as usize as u64]);
    Some(gated)
}

/// Takes a submit that signals these shared timelines to the driver, through `down`.
#[inline(never)]
pub unsafe fn submit(call: Invocation, timelines: &[Id], down: impl Fn(Invocation) -> u64) -> u64 {
    let is_refused = Arc::new(AtomicBool::new(false));
    // SAFETY: the module's contract; the application's call has the queue to itself.
    let gated = contain(|| unsafe {
        let (session, mut gates) =
            (call.route.live_session()?, call.route.device()?.gates.0.lock());
        let gate = match gates.entry(call.slots[0]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => free.insert(Gate::new(call, session.clone())?),
        };
        let lookup = Lookup::new(session, call.route, 0);
        let is_shared = |it: &Signal| {
            timelines.contains(&lookup.find(HandleType::SEMAPHORE, it.semaphore.as_raw()))
        };
        let gated = match call.op() {
            Op::QueueSubmit => split::<c::SubmitInfo>(call, gate, is_shared),
            _ => split::<c::SubmitInfo2>(call, gate, is_shared),
        }?;
        // The keeper hears first, since a driver may not return from the submit until it has acted.
        for &arrival in &gated.arrivals {
            gate.last = arrival + 1;
            gate.arrivals.send((arrival, is_refused.clone())).ok()?;
        }
        Some(gated)
    });
    let Some(gated) = gated.flatten() else { return down(call) };
    let result = down(Invocation { slots: &gated.amended.slots, ..call });
    is_refused.store(call.failed(result), Relaxed);
    result
}
