//! A capture as a series of steps that can be compared with another run's.
//!
//! A step is one call, or one whole recording of a command buffer, so it does not matter how threads
//! were interleaved. Ids are replaced by *identities*: a hash of how the object was made and named.

use crate::audit::Call;
use crate::codec::{self, Id};
use crate::format::annotation::Annotation;
use crate::query::index::{hash_of, outline};
use crate::query::json::{Dialect, JsonWriter};
use crate::query::stream::{self, Item, Moment, Stream};
use crate::query::{Capture, Flaw, Result, recordings};
use crate::schema::{Lifecycle, Op, Timing, vk};
use rustc_hash::{FxHashMap, FxHashSet};

/// Two hashes of a call or recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// Of everything but which objects it uses.
    pub shape: u64,
    pub whole: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Of a recording, its end.
    pub at: Moment,
    pub signature: Signature,
    /// The command buffer, and the index of its begin.
    pub recording: Option<(Id, u64)>,
    /// How many steps came before it.
    pub number: u64,
}

/// Hashes calls.
pub struct Signer {
    pub writer: JsonWriter,
    identities: FxHashMap<Id, u64>,
}

impl Signer {
    pub fn identity(&self, id: Id) -> u64 {
        self.identities.get(&id).copied().unwrap_or(0)
    }

    /// The call's own command buffer is left out: it is known by what it holds.
    pub fn sign(&mut self, call: &Call) -> codec::Result<Signature> {
        self.writer.out.clear();
        self.writer.arguments(call.command, call.payload)?;
        if is_recording(call) {
            self.writer.handles.drain(..self.writer.handles.len().min(1));
        }
        let shape = hash_of((call.command.op, &self.writer.out, stream::result_of(call)));
        let identities = self.writer.handles.iter().map(|(_, id)| self.identity(*id));
        Ok(Signature { shape, whole: identities.fold(shape, |hash, next| hash_of((hash, next))) })
    }
}

pub fn is_recording(call: &Call) -> bool {
    call.command.timing == Timing::Recorded
        || matches!(call.command.op, Op::BeginCommandBuffer | Op::EndCommandBuffer)
}

pub struct Steps<'a> {
    capture: &'a Capture,
    stream: Stream,
    state: State,
    has_ended: bool,
}

struct State {
    signer: Signer,
    /// Recordings in progress, with the index of their begin.
    open: FxHashMap<u64, (u64, Signature)>,
    /// Threads whose next call is the layer's own.
    added: FxHashSet<u32>,
    /// How many images and buffers were made with each signature. Only on one thread is the order
    /// in which such twins are made a part of their identity.
    twins: Option<FxHashMap<u64, u64>>,
    count: u64,
}

impl<'a> Steps<'a> {
    pub fn new(capture: &'a Capture, stream: Stream, is_ordered: bool) -> Self {
        let signer = Signer {
            writer: JsonWriter::new(Dialect::Comparable),
            identities: FxHashMap::default(),
        };
        let (open, added) = Default::default();
        let state =
            State { signer, open, added, twins: is_ordered.then(FxHashMap::default), count: 0 };
        Self { capture, stream, state, has_ended: false }
    }

    pub fn next_step(&mut self) -> Result<Option<Step>> {
        while !self.has_ended {
            let mut step = None;
            let read = self.stream.next(|item| {
                if let Some(Annotation::Added { thread }) = item.annotation {
                    self.state.added.insert(thread);
                }
                let Some(call) = &item.call else { return Ok(()) };
                stream::is_decoded(call, self.state.call(item, call).map(|it| step = it)).map(drop)
            });
            self.has_ended = !matches!(read, Ok(Some(())));
            self.capture.note_flaw(read.err().map(Flaw::from_error).transpose()?);
            if step.is_some() {
                return Ok(step);
            }
        }
        Ok(None)
    }

    pub fn into_signer(self) -> Signer {
        self.state.signer
    }
}

impl State {
    fn call(&mut self, item: &Item, call: &Call) -> codec::Result<Option<Step>> {
        if self.added.remove(&call.position.thread) || is_incidental(call) {
            return Ok(None);
        }
        let mut signature = self.signer.sign(call)?;
        let mut recording = None;
        if let Some(target) = recordings::target(call).filter(|_| is_recording(call)) {
            if call.command.op == Op::BeginCommandBuffer {
                self.open.remove(&target);
            }
            let (begin, so_far) =
                self.open.entry(target).or_insert((item.entry.index, Signature::default()));
            so_far.shape = hash_of((so_far.shape, signature.shape));
            so_far.whole = hash_of((so_far.whole, signature.whole));
            if call.command.op != Op::EndCommandBuffer {
                return Ok(None);
            }
            (signature, recording) = (*so_far, Some((Id(target), *begin)));
            self.signer.identities.insert(Id(target), signature.whole);
            self.open.remove(&target);
        } else {
            self.identify(call, signature.whole)?;
        }
        self.count += 1;
        Ok(Some(Step { at: item.moment(call), signature, recording, number: self.count - 1 }))
    }

    fn identify(&mut self, call: &Call, mut identity: u64) -> codec::Result<()> {
        let Signer { writer, identities } = &mut self.signer;
        match call.command.op {
            Op::SetDebugUtilsObjectNameEXT | Op::DebugMarkerSetObjectNameEXT => {
                // A pooled object may be named by its place in the pool, which threads decide.
                let named = writer.handles.last().and_then(|(_, id)| identities.get_mut(id));
                named.into_iter().for_each(|old| *old = identity);
            }
            // These are handed out from pools, in no fixed order.
            Op::AllocateCommandBuffers
            | Op::AllocateDescriptorSets
            | Op::CreateFence
            | Op::CreateSemaphore => {}
            op if call.command.lifecycle == Lifecycle::Creates => {
                if let Some(twins) =
                    self.twins.as_mut().filter(|_| matches!(op, Op::CreateImage | Op::CreateBuffer))
                {
                    identity = hash_of((
                        identity,
                        *twins.entry(identity).and_modify(|it| *it += 1).or_default(),
                    ));
                }
                outline::returned_objects(call, |_, id| {
                    identities.insert(id, identity);
                    identity = hash_of(identity);
                })?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether a sound program makes this call more or less often, or otherwise, on another driver.
fn is_incidental(call: &Call) -> bool {
    let result = stream::result_of(call).unwrap_or(0);
    let is_query =
        ["vkGet", "vkEnumerate"].iter().any(|prefix| call.command.name.starts_with(prefix));
    let adapts_to_driver = matches!(
        call.command.op,
        Op::CreateInstance
            | Op::CreateDevice
            | Op::AllocateMemory
            | Op::FreeMemory
            | Op::MapMemory
            | Op::MapMemory2
            | Op::UnmapMemory
            | Op::UnmapMemory2
            | Op::FlushMappedMemoryRanges
            | Op::InvalidateMappedMemoryRanges
            | Op::BindBufferMemory
            | Op::BindBufferMemory2
            | Op::BindImageMemory
            | Op::BindImageMemory2
            | Op::FreeCommandBuffers
            | Op::ResetCommandBuffer
    );
    is_query && result != vk::ERROR_DEVICE_LOST
        || adapts_to_driver && result >= 0
        || matches!(result, vk::TIMEOUT | vk::NOT_READY)
}
