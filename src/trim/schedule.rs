//! When ranges open and close.

use crate::settings::Settings;
use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// A finding's capture lasts this many frames or submits, unless a setting says otherwise.
const AFTER_A_FINDING: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Frames,
    Submits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Planned,
    Trigger,
    Finding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub cause: Cause,
    pub unit: Unit,
    pub first: u64,
    /// `None` until the trigger is pulled again.
    pub last: Option<u64>,
}

pub struct Schedule {
    /// The current frame, from 1, and the next submit, from 0.
    pub frame: u64,
    pub submit: u64,
    planned: VecDeque<RangeInclusive<u64>>,
    planned_unit: Unit,
    trigger_length: Option<u64>,
    /// What asked for a range that has not opened yet, and in which unit.
    requests: VecDeque<(Cause, Unit)>,
    open: Option<Span>,
}

impl Span {
    /// Sets the file of a later range apart from the first.
    pub fn file_suffix(&self) -> String {
        let unit = if self.unit == Unit::Frames { "frame" } else { "submit" };
        match (self.cause, self.last) {
            (Cause::Planned, Some(last)) if last != self.first => {
                format!("_{unit}s_{}_through_{last}", self.first)
            }
            _ => format!("_{unit}_{}", self.first),
        }
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let unit = if self.unit == Unit::Frames { "frame" } else { "submit" };
        match self.last {
            Some(last) if last == self.first => write!(out, "{unit} {last}"),
            Some(last) => write!(out, "{unit}s {}-{last}", self.first),
            None => write!(out, "{unit}s from {}", self.first),
        }
    }
}

impl Schedule {
    pub fn new(settings: &Settings) -> Self {
        let frames = settings.capture_frames.as_ref().map(|ranges| (ranges, Unit::Frames));
        let submits = settings.capture_queue_submits.as_ref().map(|it| (it, Unit::Submits));
        let planned = frames.or(submits);
        Self {
            frame: 1,
            submit: 0,
            planned: planned.iter().flat_map(|planned| planned.0.iter().cloned()).collect(),
            planned_unit: planned.map_or(Unit::Frames, |planned| planned.1),
            trigger_length: Some(settings.capture_trigger_frames.into()).filter(|it| *it > 0),
            requests: VecDeque::new(),
            open: None,
        }
    }

    fn position(&self, unit: Unit) -> u64 {
        if unit == Unit::Frames { self.frame } else { self.submit }
    }

    /// Pulling the trigger ends a range that it started, and otherwise asks for one.
    pub fn request(&mut self, cause: Cause, unit: Unit) {
        match &mut self.open {
            Some(open) if cause == Cause::Trigger && open.cause == cause => open.last = Some(0),
            _ if self.requests.iter().any(|request| request.0 == cause) => {}
            _ => self.requests.push_back((cause, unit)),
        }
    }

    /// Says whether a range has closed, now that a frame or submit has `ended`.
    pub fn close(&mut self, ended: Unit) -> bool {
        let position = self.position(ended);
        let is_over =
            |open: &mut Span| open.unit == ended && open.last.is_some_and(|it| position > it);
        self.open.take_if(is_over).is_some()
    }

    /// The range that should open, now that a frame or submit has `ended`.
    pub fn due(&self, ended: Unit) -> Option<Span> {
        let first = self.position(ended);
        let planned =
            self.planned.front().filter(|it| self.planned_unit == ended && *it.start() <= first);
        // A range that had to wait beyond its end still gets one frame or submit.
        let planned = planned.map(|range| (Cause::Planned, Some(first.max(*range.end()))));
        let requested = self.requests.front().filter(|request| request.1 == ended).map(|request| {
            let default = (request.0 == Cause::Finding).then_some(AFTER_A_FINDING);
            (request.0, self.trigger_length.or(default).map(|length| first + length - 1))
        });
        let (cause, last) = planned.or(requested).filter(|_| self.open.is_none())?;
        Some(Span { cause, unit: ended, first, last })
    }

    /// Takes a span that was due off the schedule.
    pub fn skip(&mut self, span: Span) {
        match span.cause {
            Cause::Planned => drop(self.planned.pop_front()),
            _ => drop(self.requests.pop_front()),
        }
    }

    pub fn open(&mut self, span: Span) {
        self.skip(span);
        self.open = Some(span);
    }

    /// The first range that is planned and has not opened.
    pub fn next_planned(&self) -> Option<Span> {
        let (range, unit) = (self.planned.front()?, self.planned_unit);
        Some(Span { cause: Cause::Planned, unit, first: *range.start(), last: Some(*range.end()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Unit::Frames;

    fn schedule(key: &str, value: &str) -> Schedule {
        let mut settings = Settings::default();
        settings.set(key, value).unwrap();
        Schedule::new(&settings)
    }

    /// The frames up to 9 that are captured, when `request` is asked before each.
    fn captured(mut schedule: Schedule, request: impl Fn(u64) -> Option<Cause>) -> Vec<u64> {
        let is_captured = |frame: &u64| {
            schedule.frame = *frame;
            request(*frame).inspect(|cause| schedule.request(*cause, Frames));
            schedule.close(Frames);
            schedule.due(Frames).inspect(|span| schedule.open(*span));
            schedule.open.is_some()
        };
        (1..=9).filter(is_captured).collect()
    }

    #[test]
    fn planned_ranges_include_both_ends() {
        assert_eq!(captured(schedule("capture_frames", "1-2,5,7-8"), |_| None), [1, 2, 5, 7, 8]);
    }

    #[test]
    fn the_trigger_starts_and_stops() {
        let pulls = |frame| [2, 4, 8].contains(&frame).then_some(Cause::Trigger);
        assert_eq!(captured(schedule("capture_trigger_frames", "0"), pulls), [2, 3, 8, 9]);
        assert_eq!(
            captured(schedule("capture_trigger_frames", "1"), |it| pulls(it).filter(|_| it != 4)),
            [2, 8]
        );
    }

    #[test]
    fn a_finding_inside_a_range_is_captured_after_it() {
        let found = |frame| (frame == 3).then_some(Cause::Finding);
        assert_eq!(captured(schedule("capture_frames", "2-3"), found), [2, 3, 4, 5, 6]);
    }
}
