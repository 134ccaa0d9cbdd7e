//! One thread's part in a session: it encodes each call, has it audited, and appends it to its ring.

use super::arguments::Invocation;
use super::hooks::Passage;
use super::lookup::{Lookup, Note};
use super::pen::{Ordered, Pen};
use super::route::Route;
use super::session::Session;
use super::{frames, hooks};
use crate::capture::Kind;
use crate::capture::stack::{self, Registers, Stack, Unwinder};
use crate::codec::encode::{Encoder, Outputs};
use crate::crash::Trail;
use crate::crash::commands::is_submit;
use crate::finding::Finding;
use crate::format::annotation::StackId;
use crate::schema::{ANY, Lifecycle, Op, Timing, Type};
use std::sync::Arc;

/// A payload buffer that grew past this is given back, so that one huge call costs nothing later.
const KEPT_BUFFER: usize = 1 << 20;

pub struct Recorder {
    pub session: Arc<Session>,
    pen: Pen,
    unwinder: Unwinder,
    unloads: u64,
    payload: Vec<u8>,
    spare: Option<Box<Inputs>>,
    trail: Trail,
}

/// A call that is on its way to the driver.
#[derive(Default)]
pub struct Entered {
    /// There are findings for the application's messengers.
    pub has_news: bool,
    pub passage: Passage,
    /// `None` if the session no longer records.
    inputs: Option<Box<Inputs>>,
}

/// Boxed and reused: moving it from step to step would cost more than the steps.
#[derive(Default)]
struct Inputs {
    payload: Vec<u8>,
    /// The parameters that the driver cannot change, and their bytes in `payload`.
    settled: (usize, usize),
    stack: StackId,
}

impl Recorder {
    pub fn new(session: Arc<Session>) -> Self {
        let (pen, unwinder) = (Pen::new(&session), Unwinder::for_this_thread());
        Self {
            session,
            pen,
            unwinder,
            unloads: stack::unload_count(),
            payload: Vec::new(),
            spare: None,
            trail: Trail::default(),
        }
    }

    pub fn forget_unloaded_code(&mut self) {
        if self.session.is_in_own_process()
            && std::mem::replace(&mut self.unloads, stack::unload_count()) != self.unloads
        {
            self.unwinder.forget();
        }
    }

    pub fn lock<'a>(&'a mut self, route: &'a Route) -> Ordered<'a> {
        Ordered::lock(&self.session, &mut self.pen, route)
    }

    pub fn take_news(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.pen.news)
    }

    pub fn take_frame_end(&mut self) -> bool {
        std::mem::take(&mut self.pen.has_ended_frame)
    }

    /// Records a `vkCmd*` call, and says whether it led to a finding.
    #[inline(always)]
    pub unsafe fn record_command<const N: usize>(
        &mut self,
        call: Invocation,
        here: Registers,
    ) -> bool {
        let Self { session, pen, unwinder, payload, trail, .. } = self;
        session.while_recording(|| {
            let call = call.known::<N>();
            let stack = stack_id(session, pen, unwinder, call, here);
            let mut lookup = Lookup::new(session, call.route, call.slots[0]);
            let changes_thread = lookup.take_command_buffer(pen.thread);
            payload.clear();
            let all = 0..call.command.parameters.len();
            // SAFETY: the module's contract.
            unsafe {
                Encoder::new(payload, &lookup).parameters::<N>(
                    call.command,
                    call.slots.as_ptr(),
                    all,
                    Outputs::Filled,
                )
            };
            note_unrecorded(pen, &lookup);
            // Records of two threads are in order only if one of them is numbered.
            if changes_thread
                || call.op() == Op::CmdExecuteCommands
                || frames::is_end_label(call.command, payload)
            {
                record_in_order(session, pen, call, payload, stack);
            } else {
                pen.audit_enter::<N>(session, call.command, payload, stack);
                pen.follow(call.command, payload, stack);
            }
            if let Some(journal) = &session.journal
                && let Some(mark) = trail.command(journal, call.command, payload, stack)
            {
                // SAFETY: the module's contract.
                unsafe { hooks::crash::write_mark(call, mark) };
            }
        });
        !pen.news.is_empty()
    }

    /// Everything that must happen before any other call goes to the driver.
    #[inline(always)]
    pub unsafe fn enter<const N: usize>(&mut self, call: Invocation, here: Registers) -> Entered {
        let Self { session, pen, unwinder, spare, .. } = self;
        let mut lookup = Lookup::new(session, call.route, call.slots[0]);
        let inputs = session.while_recording(|| {
            let call = call.known::<N>();
            if let Lifecycle::Destroys(position) = call.command.lifecycle
                && let Type::Handle(ty) = call.command.parameters[usize::from(position)].ty
            {
                lookup.ending = Some(ty);
            }
            let stack = stack_id(session, pen, unwinder, call, here);
            let mut inputs = spare.take().unwrap_or_default();
            // SAFETY: the module's contract.
            unsafe { encode_inputs::<N>(call, &lookup, &mut inputs, stack) };
            note_unrecorded(pen, &lookup);
            inputs
        });
        let may_hold = lookup.subject.get().is_some_and(|found| found.note & Note::MAY_HOLD != 0);
        let mut passage = Passage { may_hold, shared: None };
        session.insist(|records| {
            let call = call.known::<N>();
            let is_numbered_now = call.command.timing == Timing::Before;
            let inputs = inputs.as_deref().filter(|_| records);
            if is_numbered_now || hooks::acts_before(call.op()) {
                let mut ordered = Ordered::lock(session, pen, call.route);
                // SAFETY: the module's contract.
                unsafe { hooks::before(call, &lookup, &mut ordered) };
                if let Some(Inputs { payload, stack, .. }) = inputs.filter(|_| is_numbered_now) {
                    // The audit comes first: the fills that it leads to must precede the call.
                    ordered.audit_enter::<N>(call.command, payload, *stack);
                    let kind =
                        if call.command.result.is_some() { Kind::OpenCall } else { Kind::Call };
                    ordered.write(kind, call.command, payload, *stack);
                }
                ordered.show_results(false);
                if is_submit(call.op()) || call.op() == Op::SignalSemaphore {
                    passage.shared = ordered.take_shared_signals();
                }
            }
            if let Some(Inputs { payload, stack, .. }) = inputs {
                if is_numbered_now {
                    // SAFETY: the module's contract.
                    unsafe { hooks::crash::entered(call, payload, *stack) };
                } else {
                    pen.audit_enter::<N>(session, call.command, payload, *stack);
                }
                pen.enter_driver(call.command, payload);
            }
        });
        Entered { has_news: !pen.news.is_empty(), passage, inputs }
    }

    /// Everything that must happen before the call returns. Says whether it led to a finding.
    #[inline(always)]
    pub unsafe fn leave<const N: usize>(
        &mut self,
        call: Invocation,
        Entered { mut inputs, .. }: Entered,
        result: u64,
    ) -> bool {
        let Self { session, pen, .. } = self;
        let mut lookup = Lookup::new(session, call.route, call.slots[0]);
        session.insist(|records| {
            let call = call.known::<N>();
            inputs.take_if(|_| !records);
            // SAFETY: the module's contract.
            unsafe {
                if call.command.timing == Timing::Before {
                    if let Some(inputs) =
                        inputs.as_mut().filter(|it| result != 0 || it.settled.1 == 0)
                    {
                        amend(call, &lookup, pen, inputs, result);
                    }
                    return;
                }
                if let Some(inputs) = &mut inputs {
                    lookup.birth = Some(hooks::birth(call, &lookup));
                    encode_outputs::<N>(call, &lookup, inputs, result);
                    hooks::crash::left(call, &inputs.payload, inputs.stack, result);
                }
                let completion = hooks::completion(call, result);
                let mut ordered = Ordered::lock(session, pen, call.route);
                let reveals =
                    completion.is_some_and(|completion| hooks::is_news(completion, &mut ordered));
                if !call.failed(result) {
                    hooks::before_block(call, &lookup, reveals, &mut ordered);
                }
                if let Some(Inputs { payload, stack, .. }) = inputs.as_deref() {
                    ordered.audit_leave::<N>(call.command, payload, *stack);
                    ordered.write(Kind::Call, call.command, payload, *stack);
                }
                if !call.failed(result) {
                    hooks::after_block(call, &lookup, &mut ordered);
                }
                ordered.show_results(reveals);
            }
        });
        pen.leave_driver();
        self.spare = inputs.filter(|inputs| inputs.payload.capacity() <= KEPT_BUFFER);
        !self.pen.news.is_empty()
    }
}

#[inline(never)]
fn record_in_order(
    session: &Session,
    pen: &mut Pen,
    call: Invocation,
    payload: &[u8],
    stack: StackId,
) {
    let mut ordered = Ordered::lock(session, pen, call.route);
    ordered.audit_enter::<ANY>(call.command, payload, stack);
    ordered.write(Kind::Call, call.command, payload, stack);
}

#[inline(always)]
fn stack_id(
    session: &Session,
    pen: &mut Pen,
    unwinder: &mut Unwinder,
    call: Invocation,
    here: Registers,
) -> StackId {
    let stack = unwinder.walk(here, call.command.position.into());
    unwinder.id(stack).unwrap_or_else(|| define_stack(session, pen, unwinder, stack))
}

#[cold]
fn define_stack(
    session: &Session,
    pen: &mut Pen,
    unwinder: &mut Unwinder,
    stack: Stack,
) -> StackId {
    let id = pen.define_stack(session, &unwinder.frames(stack));
    unwinder.set_id(stack, id);
    id
}

#[inline(always)]
fn note_unrecorded(pen: &mut Pen, lookup: &Lookup) {
    if let Some(s_type) = lookup.unrecorded.take() {
        pen.note_unrecorded_struct(lookup.session, s_type);
    }
}

/// The call as it would be if it had succeeded without filling its outputs.
#[inline(always)]
unsafe fn encode_inputs<const N: usize>(
    call: Invocation,
    lookup: &Lookup,
    inputs: &mut Inputs,
    stack: StackId,
) {
    let (command, slots, count) = (call.command, call.slots.as_ptr(), call.command.inputs);
    inputs.payload.clear();
    let mut encoder = Encoder::new(&mut inputs.payload, lookup);
    // SAFETY: the module's contract.
    unsafe {
        encoder.parameters::<N>(command, slots, 0..count, Outputs::Unfilled);
        inputs.settled =
            if encoder.met_inner_output() { (0, 0) } else { (count, encoder.written()) };
        encoder.parameters::<N>(command, slots, count..command.parameters.len(), Outputs::Unfilled);
    }
    encoder.result(call.command.result, 0);
    inputs.stack = stack;
}

#[inline(always)]
unsafe fn encode_outputs<const N: usize>(
    call: Invocation,
    lookup: &Lookup,
    inputs: &mut Inputs,
    result: u64,
) {
    let (command, (first, size)) = (call.command, inputs.settled);
    let outputs = if call.failed(result) { Outputs::Unfilled } else { Outputs::Filled };
    inputs.payload.truncate(size);
    let mut encoder = Encoder::new(&mut inputs.payload, lookup);
    // SAFETY: the module's contract.
    unsafe {
        encoder.parameters::<N>(
            command,
            call.slots.as_ptr(),
            first..command.parameters.len(),
            outputs,
        )
    };
    encoder.result(call.command.result, result);
}

/// Corrects a call that was recorded before the driver answered, if it did not simply succeed.
#[inline(never)]
unsafe fn amend(
    call: Invocation,
    lookup: &Lookup,
    pen: &mut Pen,
    inputs: &mut Inputs,
    result: u64,
) {
    let (recorded_size, settled_size) = (inputs.payload.len(), inputs.settled.1);
    // SAFETY: the module's contract.
    unsafe { encode_outputs::<ANY>(call, lookup, inputs, result) };
    if inputs.payload.len() == recorded_size {
        pen.amend(&inputs.payload[settled_size..]);
    }
    if call.failed(result) {
        let mut ordered = Ordered::lock(lookup.session, pen, call.route);
        ordered.audit_failure(call.command, &inputs.payload, inputs.stack);
    }
}
