//! Hands a thread's encoded calls to the auditor and to the capture, so that both see one stream.

use super::route::Route;
use super::session::{Sequence, Session};
use crate::audit::{self, SharedSignals, Work};
use crate::capture::memory::{Sink, Tracker};
use crate::capture::{Kind, Order, Producer};
use crate::codec::Id;
use crate::codec::encode::{Encoder, IdsAsHandles, Outputs};
use crate::finding::{Finding, Frame, Position};
use crate::format::annotation::{Annotation, StackId};
use crate::format::{MetaKind, write};
use crate::log::log;
use crate::schema::{self, Command, EnumId, HandleType, Timing, vk};
use crate::trim::{self, Tap};
use parking_lot::MutexGuard;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct Pen {
    /// The capture's number for this thread.
    pub thread: u32,
    /// How many calls it has recorded.
    ordinal: u64,
    producer: Option<Producer>,
    /// Present when only parts of the run are captured. It then decides what `producer` is.
    tap: Option<Tap>,
    context: audit::Context,
    /// Findings that the application's messengers have yet to get.
    pub news: Vec<Finding>,
    /// The call that this thread is in has ended a frame.
    pub has_ended_frame: bool,
}

impl Pen {
    pub fn new(session: &Session) -> Self {
        let whole_run = session.stream.as_ref().filter(|_| session.trimmer.is_none());
        Self {
            thread: session.threads.fetch_add(1, Relaxed) + 1,
            ordinal: 0,
            producer: whole_run.map(|stream| stream.producer()),
            tap: session.trimmer.clone().map(Tap::new),
            context: audit::Context::default(),
            news: Vec::new(),
            has_ended_frame: false,
        }
    }

    /// The call that this thread records next.
    #[inline(always)]
    fn next_call<'a>(
        &self,
        session: &Session,
        command: &'static Command,
        payload: &'a [u8],
        stack: StackId,
    ) -> audit::Call<'a> {
        let position = Position { thread: self.thread, ordinal: self.ordinal };
        audit::Call {
            command,
            payload,
            position,
            frame: session.frame.load(Relaxed),
            index: None,
            stack,
        }
    }

    #[inline(always)]
    fn audit(
        &mut self,
        session: &Session,
        work: impl FnOnce(&audit::Auditor, &mut audit::Context) -> crate::codec::Result<()>,
    ) {
        session.while_auditing(|auditor| work(auditor, &mut self.context));
        if !self.context.effects.findings.is_empty() {
            self.report(session);
        }
    }

    #[cold]
    fn report(&mut self, session: &Session) {
        for finding in self.context.effects.findings.drain(..) {
            if let Some(producer) = &mut self.producer {
                let mut block = Vec::new();
                Annotation::Finding(Box::new(finding.clone())).write(&mut block);
                producer.follow(Kind::Other, 0, [], &block);
            }
            if session.reporter.report(&finding) {
                session.trimmer.iter().for_each(|trimmer| trimmer.note_finding(finding.severity));
                self.news.push(finding);
            }
        }
    }

    #[inline(always)]
    pub fn audit_enter<const N: usize>(
        &mut self,
        session: &Session,
        command: &'static Command,
        payload: &[u8],
        stack: StackId,
    ) {
        let call = self.next_call(session, command, payload, stack);
        self.audit(session, |auditor, context| auditor.enter_known::<N>(context, &call));
    }

    /// Comes before each call is written.
    #[inline(always)]
    fn count_call(&mut self, command: &'static Command, payload: &[u8], stack: StackId) {
        if let Some(tap) = &mut self.tap {
            let next = Position { thread: self.thread, ordinal: self.ordinal };
            tap.call(trim::Call { command, payload, stack }, next, &mut self.producer);
        }
        self.ordinal += 1;
    }

    /// Records a call behind everything numbered so far.
    #[inline(always)]
    pub fn follow(&mut self, command: &'static Command, payload: &[u8], stack: StackId) {
        self.count_call(command, payload, stack);
        if let Some(producer) = &mut self.producer {
            let header = write::call_header(command.wire_id, self.thread.into(), payload.len());
            producer.follow(Kind::Call, stack.0, header, payload);
        }
    }

    /// Replaces the end of the payload of this thread's latest call with a result.
    pub fn amend(&mut self, end: &[u8]) {
        self.producer.iter_mut().for_each(|producer| producer.follow(Kind::Amendment, 0, [], end));
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn enter_driver(&mut self, command: &Command, payload: &[u8]) {
        let header = write::call_header(command.wire_id, self.thread.into(), payload.len());
        self.producer.iter_mut().for_each(|producer| producer.enter_driver(&header, payload));
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn leave_driver(&mut self) {
        self.producer.iter_mut().for_each(Producer::leave_driver);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn write_call(
        &mut self,
        order: &mut Order,
        kind: Kind,
        command: &'static Command,
        payload: &[u8],
        stack: StackId,
    ) {
        self.count_call(command, payload, stack);
        let header = write::call_header(command.wire_id, self.thread.into(), payload.len());
        if let Some(producer) = &mut self.producer {
            producer.number(order, kind, stack.0, header, payload);
        }
    }

    fn write_block(&mut self, order: &mut Order, build: impl FnOnce(&mut Vec<u8>)) {
        if let Some(tap) = &mut self.tap {
            tap.block(Position { thread: self.thread, ordinal: self.ordinal }, &mut self.producer);
        }
        if let Some(producer) = &mut self.producer {
            let mut block = Vec::new();
            build(&mut block);
            producer.number(order, Kind::Other, 0, [], &block);
        }
    }

    fn annotate(&mut self, session: &Session, order: &mut Order, annotation: &Annotation) {
        self.write_block(order, |block| annotation.write(block));
        self.audit(session, |auditor, context| {
            auditor.annotate(context, annotation);
            Ok(())
        });
    }

    /// Records a call that the application did not make. Its handles are given as ids.
    ///
    /// # Safety
    /// `slots` holds arguments for `name` that the encoder can read.
    unsafe fn add_call(&mut self, session: &Session, order: &mut Order, name: &str, slots: &[u64]) {
        let Some(command) = schema::command_by_name(name) else { return };
        let mut payload = Vec::new();
        let mut encoder = Encoder::new(&mut payload, &IdsAsHandles);
        // SAFETY: the caller's promise.
        unsafe { encoder.call(command, slots.as_ptr(), Outputs::Filled) };
        encoder.result(command.result, 0);
        self.annotate(session, order, &Annotation::Added { thread: self.thread });
        let call = self.next_call(session, command, &payload, StackId::default());
        self.audit(session, |auditor, context| {
            auditor.enter(context, &call)?;
            if command.timing == Timing::After { auditor.leave(context, &call) } else { Ok(()) }
        });
        self.write_call(order, Kind::Call, command, &payload, StackId::default());
    }

    /// The id of a stack, which is defined in the stream if no thread has met it before.
    #[cold]
    pub fn define_stack(&mut self, session: &Session, frames: &[Arc<Frame>]) -> StackId {
        if frames.is_empty() {
            return StackId::default();
        }
        let Sequence { order, stacks, .. } = &mut *session.sequence.lock();
        let (id, definition) = stacks.id_of(frames);
        if let Some(definition) = definition {
            session.journal.iter().for_each(|journal| journal.define_stack(&definition));
            self.annotate(session, order, &definition);
        }
        id
    }

    #[cold]
    pub fn note_unrecorded_struct(&mut self, session: &Session, s_type: u32) {
        let name =
            EnumId::STRUCTURE_TYPE.name_of(s_type).map_or(format!("sType {s_type}"), Into::into);
        let Sequence { order, unrecorded, .. } = &mut *session.sequence.lock();
        self.note_unrecorded(session, order, unrecorded, format!("a chained struct, {name}"));
    }

    fn note_unrecorded(
        &mut self,
        session: &Session,
        order: &mut Order,
        noted: &mut Vec<String>,
        what: String,
    ) {
        if !noted.contains(&what) {
            log!(Info, "passed to the driver, but neither recorded nor audited: {what}");
            noted.push(what.clone());
            self.annotate(session, order, &Annotation::Unrecorded { what });
        }
    }
}

/// A pen whose thread holds the session's lock, and so decides what comes next in the stream.
pub struct Ordered<'a> {
    pub session: &'a Session,
    pen: &'a mut Pen,
    route: &'a Route,
    pub sequence: MutexGuard<'a, Sequence>,
}

impl<'a> Ordered<'a> {
    #[inline]
    pub fn lock(session: &'a Session, pen: &'a mut Pen, route: &'a Route) -> Self {
        Self { session, pen, route, sequence: session.sequence.lock() }
    }

    pub fn audit_enter<const N: usize>(
        &mut self,
        command: &'static Command,
        payload: &[u8],
        stack: StackId,
    ) {
        self.pen.audit_enter::<N>(self.session, command, payload, stack);
        self.start_work();
    }

    pub fn audit_leave<const N: usize>(
        &mut self,
        command: &'static Command,
        payload: &[u8],
        stack: StackId,
    ) {
        let call = self.pen.next_call(self.session, command, payload, stack);
        self.pen.audit(self.session, |auditor, context| auditor.leave_known::<N>(context, &call));
        self.start_work();
    }

    /// Tells the auditor that the call which this thread recorded last has failed.
    pub fn audit_failure(&mut self, command: &'static Command, payload: &[u8], stack: StackId) {
        let mut call = self.pen.next_call(self.session, command, payload, stack);
        call.position.ordinal -= 1;
        self.pen.audit(self.session, |auditor, context| auditor.leave(context, &call));
        self.show_results(false);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn write(&mut self, kind: Kind, command: &'static Command, payload: &[u8], stack: StackId) {
        self.pen.write_call(&mut self.sequence.order, kind, command, payload, stack);
        let ended = self.sequence.frame_ends.count(command, payload, &self.session.handles);
        (0..ended.unwrap_or(0)).for_each(|_| self.end_frame());
    }

    fn end_frame(&mut self) {
        let frame = self.session.frame.fetch_add(1, Relaxed);
        if self.sequence.frame_ends.are_marked {
            self.pen.write_block(&mut self.sequence.order, |it| write::frame_marker(it, frame));
        }
        self.session.trimmer.iter().for_each(|trimmer| trimmer.end_frame());
        self.pen.has_ended_frame = true;
    }

    /// `fields` are those after the thread.
    pub fn write_meta(&mut self, kind: MetaKind, fields: &[u8]) {
        self.pen.tap.iter().for_each(|tap| tap.meta(kind, fields));
        let thread = self.pen.thread.into();
        self.pen.write_block(&mut self.sequence.order, |block| {
            write::meta(block, kind, thread, fields)
        });
    }

    /// # Safety
    /// `slots` holds arguments for `name` that the encoder can read, with ids for handles.
    pub unsafe fn add_call(&mut self, name: &str, slots: &[u64]) {
        // SAFETY: the caller's promise.
        unsafe { self.pen.add_call(self.session, &mut self.sequence.order, name, slots) };
    }

    pub fn note_unrecorded(&mut self, what: String) {
        let Sequence { order, unrecorded, .. } = &mut *self.sequence;
        self.pen.note_unrecorded(self.session, order, unrecorded, what);
    }

    /// Those of the latest call, if results for shadow pages are pending.
    #[inline]
    pub fn take_shared_signals(&mut self) -> Option<Box<SharedSignals>> {
        let shared = &mut self.pen.context.effects.shared;
        let shared = (!shared.is_empty()).then(|| Box::new(std::mem::take(shared)));
        shared.filter(|_| self.sequence.memory.has_pending_results())
    }

    /// Whether the latest call showed the application that some work is complete.
    pub fn saw_work_finish(&self) -> bool {
        !self.pen.context.effects.finished.is_empty()
    }

    /// Counts `work`, which the auditor does not know, as complete.
    pub fn finish_work(&mut self, work: Work) {
        self.pen.context.effects.finished.push(work);
    }

    /// Gives `work` the memory tracker, and a place for what it finds.
    pub fn memory<T>(&mut self, work: impl FnOnce(&mut Tracker, &mut dyn Sink) -> T) -> T {
        let Sequence { order, memory, fills, .. } = &mut *self.sequence;
        let sink =
            &mut Fills { session: self.session, pen: self.pen, route: self.route, order, fills };
        if !self.session.is_auditing() {
            memory.go_blind(sink);
        }
        work(memory, sink)
    }

    #[inline]
    fn start_work(&mut self) {
        if !self.pen.context.effects.started.is_empty() || !self.session.is_auditing() {
            self.start_listed_work();
        }
    }

    #[inline(never)]
    fn start_listed_work(&mut self) {
        let mut started = std::mem::take(&mut self.pen.context.effects.started);
        self.memory(|memory, sink| memory.start(started.drain(..), sink));
        self.pen.context.effects.started = started;
    }

    /// Lets the host see the results of finished work; with `revealed`, of whatever may have finished.
    #[inline]
    pub fn show_results(&mut self, revealed: bool) {
        if revealed || self.saw_work_finish() {
            self.refresh();
        }
    }

    #[inline(never)]
    fn refresh(&mut self) {
        let mut finished = std::mem::take(&mut self.pen.context.effects.finished);
        self.memory(|memory, sink| memory.refresh(&finished, sink));
        finished.clear();
        self.pen.context.effects.finished = finished;
    }
}

struct Fills<'a> {
    session: &'a Session,
    pen: &'a mut Pen,
    route: &'a Route,
    order: &'a mut Order,
    fills: &'a mut Option<Producer>,
}

impl Sink for Fills<'_> {
    fn fill(&mut self, memory: Id, mapped_at: Option<usize>, offset: usize, bytes: &[u8]) {
        let Some(stream) = &self.session.stream else { return };
        // Each range brings its own producer.
        if self.session.trimmer.is_some() && self.fills.is_none() {
            return;
        }
        let Some(mapped_at) = mapped_at else {
            // Imported memory is written without being mapped, but replay fills only mapped memory.
            let lookup = super::lookup::Lookup::new(self.session, self.route, 0);
            let device = lookup.find(HandleType::DEVICE, self.route.handle as u64).0;
            let address = bytes.as_ptr().wrapping_sub(offset);
            let map =
                [device, memory.0, 0, vk::WHOLE_SIZE, 0, (&raw const address) as usize as u64];
            // SAFETY: the one pointer leads to a pointer.
            unsafe { self.pen.add_call(self.session, self.order, "vkMapMemory", &map) };
            self.fill(memory, Some(0), offset, bytes);
            // SAFETY: there is no pointer.
            return unsafe {
                self.pen.add_call(self.session, self.order, "vkUnmapMemory", &map[..2])
            };
        };
        let header = write::fill_header(
            self.pen.thread.into(),
            memory.0,
            (offset - mapped_at) as u64,
            bytes.len(),
        );
        let producer = self.fills.get_or_insert_with(|| stream.bulk_producer());
        producer.number(self.order, Kind::Other, 0, header, bytes);
    }

    fn annotate(&mut self, annotation: Annotation) {
        self.pen.annotate(self.session, self.order, &annotation);
    }
}
