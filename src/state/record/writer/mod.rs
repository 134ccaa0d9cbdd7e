//! Turns accesses to resources into checks and steps.
//!
//! A range starts *open*: its state comes from outside the command buffer, so each access to it becomes
//! a step for the submit to check. A write that covers it *closes* it. From then on the recording
//! knows all there is to know, checks accesses itself, and leaves only the final state as a step.
//! Layouts and contents close in the same way, by a transition and by a full overwrite.
//!
//! Most resources are only read. Their reads are never put in a map here: equal ones share a step, and
//! the steps are folded in only if a write follows.
//!
//! A *checkpoint* hands over all closed state and opens everything again. It precedes whatever the
//! recording cannot see into: a secondary, or descriptors and addresses that are resolved at submit.

mod access;
mod drafts;
mod hazards;
mod objects;
mod tracker;

pub use objects::Located;
pub use tracker::{TrackId, Tracker};

use crate::range::Span;
use crate::state::Env;
use crate::state::order::Time;
use crate::state::recording::{Action, Late, Lookup, NONE, Recording, Setting, Step};
use crate::state::site::{Labels, Origin};

/// A tracker, during one call.
pub struct Writer<'a> {
    pub(super) tracker: &'a mut Tracker,
    pub env: Env<'a>,
    /// The call has been given a time.
    is_marked: bool,
    /// The time of an earlier call that operations are put down to.
    behalf: Option<Time>,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(tracker: &'a mut Tracker, env: Env<'a>) -> Self {
        Self { tracker, env, is_marked: false, behalf: None }
    }

    #[inline]
    pub fn recording(&mut self) -> &mut Recording {
        &mut self.tracker.recording
    }

    /// The time of the call.
    #[inline]
    pub fn now(&mut self) -> Time {
        let Tracker { recording, open_labels, .. } = self.tracker;
        if !std::mem::replace(&mut self.is_marked, true) {
            recording.end += 1;
            recording.marks.push((
                recording.end,
                self.env.site,
                open_labels.last().copied().unwrap_or(NONE),
            ));
        }
        recording.end
    }

    /// Starts the next phase of a call that has several, and returns its time.
    #[inline]
    pub fn next_phase(&mut self) -> Time {
        self.tracker.recording.end += Time::from(self.is_marked);
        self.now()
    }

    /// Has the call at the time `at` answer for the operations of `body`.
    pub fn on_behalf_of(&mut self, at: Time, body: impl FnOnce(&mut Self)) {
        self.behalf = Some(at);
        body(self);
        self.behalf = None;
    }

    /// Leaves room for a secondary's times.
    pub fn skip(&mut self, length: Time) {
        self.tracker.recording.end += length;
        self.is_marked = false;
        self.checkpoint();
    }

    /// Takes on the time and labels of a call of another recording, whose site is in `env`.
    pub fn resume_at(&mut self, time: Time, labels: Labels) {
        self.tracker.open_labels = vec![self.tracker.recording.labels.len() as u32];
        self.tracker.recording.labels.push(labels);
        self.tracker.label_count += 1;
        (self.tracker.recording.end, self.is_marked) = (time - 1, false);
        self.now();
    }

    pub fn labels(&self) -> Labels {
        let innermost = self.tracker.open_labels.last();
        innermost
            .map(|position| self.tracker.recording.labels[*position as usize].clone())
            .unwrap_or_default()
    }

    #[inline]
    fn origin(&self) -> Origin {
        Origin { site: self.env.site, labels: self.labels() }
    }

    /// A command buffer mostly repeats its last recording's labels, which are then reused.
    pub fn begin_label(&mut self, name: &str) {
        let (outer, position) = (self.labels(), self.tracker.label_count);
        let labels = &mut self.tracker.recording.labels;
        match labels.get_mut(position) {
            Some(earlier) if earlier.is(&outer, name) => {}
            Some(earlier) => *earlier = outer.with(name),
            None => labels.push(outer.with(name)),
        }
        self.tracker.open_labels.push(position as u32);
        self.tracker.label_count += 1;
    }

    pub fn end_label(&mut self) {
        self.tracker.open_labels.pop();
    }

    #[inline]
    pub fn step(&mut self, resource: u32, span: Span, action: Action) {
        self.tracker.recording.steps.push(Step { resource, span, action });
    }

    pub(super) fn step_on(&mut self, id: TrackId, span: Span, action: Action) {
        let resource = self.tracker.track(id).used;
        self.step(resource, span, action);
    }

    pub fn checkpoint(&mut self) {
        self.tracker.export();
        self.tracker.floor = self.next_phase();
        self.step(NONE, 0..0, Action::Checkpoint(self.tracker.floor));
    }

    /// Leaves accesses to be resolved at the submit.
    pub fn defer(&mut self, what: Lookup, setting: Setting) {
        let setting = Setting { since: setting.since.or(Some(self.call_start())), ..setting };
        self.tracker.export();
        let (at, position) = (self.now(), self.tracker.recording.lates.len() as u32);
        self.tracker.floor = at + 1;
        self.recording().lates.push(Late { at, setting, what });
        self.step(NONE, 0..0, Action::Checkpoint(at + 1));
        self.step(NONE, 0..0, Action::Lates(position));
    }

    fn call_start(&mut self) -> Time {
        self.now();
        self.tracker.recording.marks.last().map_or(0, |mark| mark.0)
    }
}
