//! Follows layouts and contents where they are closed, and leaves the rest as steps.

use super::{TrackId, Tracker, Writer};
use crate::lower::image::Image;
use crate::range::Span;
use crate::state::contents::{Circumstances, Contents, Effect, Layout, NO_LAYOUT, Operation};
use crate::state::fault::{Fault, Kind, Unchecked};
use crate::state::object::Shape;
use crate::state::recording::{Action, Recording, Step};
use crate::state::site::{Origin, Site};

/// Further faults in one recording's contents are only counted.
const MAX_FAULTS: usize = 4096;

/// What a recording knows of some subresources.
#[derive(Clone, PartialEq)]
pub(super) struct Draft {
    pub layout: Option<Layout>,
    pub contents: Option<Contents>,
    /// The last layout that a command said they were in.
    stated: u32,
    /// The last operation that became a step.
    logged: Option<Operation>,
    /// A discard has emptied them, and nothing was written since.
    is_wiped: bool,
}

struct Outcome {
    /// What is left for the submit.
    rest: Option<Operation>,
    layout: Option<Kind>,
    contents: Option<(Origin, Kind)>,
}

impl Draft {
    const OPEN: Self =
        Self { layout: None, contents: None, stated: NO_LAYOUT, logged: None, is_wiped: false };

    /// The usual case: all is closed, the layout is as stated and nothing is lost.
    #[inline]
    fn apply_plainly(&mut self, operation: &Operation, site: &Site) -> bool {
        let (Some(layout), Some(contents)) = (&mut self.layout, &mut self.contents) else {
            return false;
        };
        let is_plain = [NO_LAYOUT, layout.value].contains(&operation.expects)
            && contents.apply_plainly(operation, site);
        if is_plain && operation.becomes != NO_LAYOUT {
            *layout = Layout { value: operation.becomes, set_by: Some(*site) };
        }
        is_plain
    }

    #[inline]
    fn apply(&mut self, operation: &Operation, image: &Image, number: u64, at: &Origin) -> Outcome {
        let mut outcome = Outcome { rest: None, layout: None, contents: None };
        let mut rest =
            Operation { was: self.layout.map_or(self.stated, |it| it.value), ..*operation };
        let around = Circumstances { at, layout: rest.was, is_all_unwritten: false };
        let is_whole = operation.area.is_whole();
        if let Some(contents) = &mut self.contents {
            outcome.contents = contents.apply(operation, &around);
            rest.effect = Effect::None;
        } else {
            let closes = match operation.effect {
                Effect::Overwrite { .. } => is_whole,
                Effect::Draw => is_whole && self.is_wiped,
                Effect::Forget | Effect::ForgetAll => true,
                _ => false,
            };
            if closes {
                self.contents.insert(Contents::UNKNOWN).apply(operation, &around);
            }
            match operation.effect {
                Effect::Discard(_) => self.is_wiped |= is_whole,
                Effect::Overwrite { .. } | Effect::Draw => self.is_wiped = false,
                _ => {}
            }
        }
        if let Some(layout) = &mut self.layout {
            outcome.layout = layout.apply(operation, image, number, &at.site);
            (rest.expects, rest.becomes) = (NO_LAYOUT, NO_LAYOUT);
        } else if operation.becomes != NO_LAYOUT || operation.effect == Effect::ForgetAll {
            self.layout.insert(Layout::UNKNOWN).apply(operation, image, number, &at.site);
        } else if !operation.is_descriptor && operation.expects != NO_LAYOUT {
            if self.stated == operation.expects {
                rest.expects = NO_LAYOUT;
            }
            self.stated = operation.expects;
        }
        let matters = rest.effect != Effect::None || rest.expects != NO_LAYOUT;
        if matters && self.logged != Some(rest) {
            (self.logged, outcome.rest) = (Some(rest), Some(rest));
        }
        outcome
    }
}

impl Writer<'_> {
    /// Applies an operation to what is closed, and leaves the rest as steps.
    #[inline]
    pub fn operate(&mut self, id: TrackId, span: &Span, operation: &Operation) {
        let is_plain = |it: &mut Draft| it.apply_plainly(operation, &self.env.site);
        if !self.tracker.track(id).drafts.only(span).is_some_and(is_plain) {
            self.operate_in_full(id, span, operation);
        }
    }

    fn operate_in_full(&mut self, id: TrackId, span: &Span, operation: &Operation) {
        let earlier =
            self.behalf.and_then(|time| Some((time, self.tracker.recording.origin(time)?)));
        let (now, at) = earlier.unwrap_or_else(|| (self.now(), self.origin()));
        let track = self.tracker.track(id);
        let (resource, Shape::Image(image)) = (track.used, track.shape) else { return };
        if track.is_foreign || operation.area.is_empty() {
            return;
        }
        if track.is_verbatim {
            return self.step(resource, span.clone(), Action::Operate(now, *operation));
        }
        self.tracker.mark_dirty(id);
        let Tracker { tracks, recording, .. } = self.tracker;
        let Recording { steps, faults, objects, unchecked, .. } = recording;
        let subject = &objects[resource].object;
        tracks[id.0 as usize].drafts.update(
            span,
            || Draft::OPEN,
            |span, draft| {
                let outcome = draft.apply(operation, &image, span.start, &at);
                if let Some(rest) = outcome.rest {
                    steps.push(Step {
                        resource,
                        span: span.clone(),
                        action: Action::Operate(now, rest),
                    });
                }
                self.env.faults.extend(
                    outcome.layout.map(|kind| Fault::in_part(at.clone(), subject, span, kind)),
                );
                let Some((at, kind)) = outcome.contents else { return };
                let is_repeat = |last: &&mut Fault| {
                    matches!((&last.kind, &kind), (Kind::Retransition(_), Kind::Retransition(_)))
                        && last.subject.id == subject.id
                        && (last.at.site.stack, &last.at.labels) == (at.site.stack, &at.labels)
                        && last.at.site != at.site
                        && last.at.site.command.position == at.site.command.position
                };
                if let Some(last) = faults.last_mut().filter(is_repeat) {
                    last.count += 1;
                } else if faults.len() < MAX_FAULTS {
                    steps.push(Step {
                        resource,
                        span: span.clone(),
                        action: Action::Faults(faults.len() as u32),
                    });
                    faults.push(Fault::in_part(at, subject, span, kind));
                } else {
                    unchecked.add(Unchecked::TooManyFindings, 1);
                }
            },
        );
    }
}
