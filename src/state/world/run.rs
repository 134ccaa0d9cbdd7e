//! Takes a command buffer in at its submit: checks that what it uses still lives, marks that busy, and
//! looks up the descriptors and addresses that it left open.

use super::World;
use super::queue::Point;
use crate::codec::Id;
use crate::lower::{Bytes, Certainty};
use crate::range::{self, Span};
use crate::schema::HandleType;
use crate::state::Env;
use crate::state::effects::{Happening, Moment};
use crate::state::fault::{Dead, Fault, Kind, Unchecked};
use crate::state::object::{Body, Object};
use crate::state::order::Time;
use crate::state::record::{Tracker, Writer};
use crate::state::recording::{Late, Lookup, Recording, Wild};
use crate::state::site::{Origin, Site};
use std::sync::Arc;

/// One execution of a recording.
pub struct Run {
    pub recording: Arc<Recording>,
    /// What is added to its times; set for a primary when it executes.
    pub base: Time,
    pub late: Option<Box<Resolution>>,
    /// One for each of its secondaries.
    pub children: Vec<Run>,
}

/// The accesses that a recording's late lookups came to, at their original times.
pub struct Resolution {
    pub recording: Recording,
    /// Where the steps of each lookup end.
    pub ends: Vec<usize>,
}

impl Run {
    pub fn of(recording: Recording) -> Self {
        Self { recording: Arc::new(recording), base: 0, late: None, children: Vec::new() }
    }

    /// Calls `visit` with its recording, those of its lookups and secondaries, until one returns something.
    pub fn find_map<'a, T>(
        &'a self,
        visit: &mut impl FnMut(&'a Recording) -> Option<T>,
    ) -> Option<T> {
        visit(&self.recording)
            .or_else(|| visit(&self.late.as_ref()?.recording))
            .or_else(|| self.children.iter().find_map(|child| child.find_map(visit)))
    }

    pub fn for_each<'a>(&'a self, mut visit: impl FnMut(&'a Recording)) {
        self.find_map(&mut |recording| {
            visit(recording);
            None::<()>
        });
    }

    /// The first command that uses an object, and the objects through which it does.
    pub fn find_use(&self, id: Id) -> Option<(Option<Site>, Vec<Arc<Object>>)> {
        self.find_map(&mut |recording| {
            recording.find(id).map(|used| (recording.site(used.at), recording.route(used)))
        })
    }
}

impl World {
    /// `at` is the submit, and `buffer` the command buffer that it names.
    pub(super) fn admit(
        &mut self,
        recording: Arc<Recording>,
        buffer: &Arc<Object>,
        point: Point,
        at: &Origin,
        env: &mut Env,
    ) -> Run {
        self.unchecked.add_all(&recording.unchecked);
        self.has_lost_descriptors |= recording.wild.contains(Wild::DESCRIPTORS);
        let late = (!recording.lates.is_empty()).then(|| Box::new(self.resolve(&recording, env)));
        for recording in
            std::iter::once(&*recording).chain(late.as_ref().map(|late| &late.recording))
        {
            self.occupy(recording, buffer, point, at, env);
        }
        let secondaries = recording.secondaries.iter();
        let children = secondaries
            .map(|it| self.admit(it.recording.clone(), buffer, point, at, env))
            .collect();
        Run { recording, base: 0, late, children }
    }

    fn occupy(
        &mut self,
        recording: &Recording,
        buffer: &Arc<Object>,
        point: Point,
        at: &Origin,
        env: &mut Env,
    ) {
        if !env.settings.rules {
            return;
        }
        for used in recording.uses() {
            let object = &used.object;
            if env.settings.keeps_history && object.resource().is_none() {
                let moment =
                    |at| Moment { object: object.id, what: Happening::Use, at, part: None };
                self.output.history.extend(recording.origin(used.at).map(moment));
            }
            if !object.is_dead() {
                self.mark_busy(object, point);
            } else if !used.is_reported {
                let mut others = recording.route(used);
                // Memory that followed its buffer or image is the same mistake.
                if object.ty != HandleType::DEVICE_MEMORY
                    || !others.first().is_some_and(|it| it.is_dead())
                {
                    others.push(buffer.clone());
                    let kind = Kind::Dead(Dead { recorded: recording.site(used.at) });
                    env.faults.push(Fault { others, ..Fault::new(at.clone(), object, kind) });
                }
            }
        }
    }

    fn resolve(&mut self, recording: &Recording, env: &mut Env) -> Resolution {
        let (mut tracker, mut ends) = (Tracker::verbatim(), Vec::new());
        for late in &recording.lates {
            if let Some(Origin { site, labels }) = recording.origin(late.at) {
                let mut writer = Writer::new(&mut tracker, Env { site, ..env.reborrow() });
                writer.resume_at(late.at, labels);
                self.look_up(late, recording, &mut writer);
            }
            ends.push(tracker.recording.steps.len());
        }
        Resolution { recording: tracker.finish(), ends }
    }

    fn look_up(&mut self, late: &Late, recording: &Recording, writer: &mut Writer) {
        match late.what {
            Lookup::Set { set, pipeline, number } => {
                let [set, pipeline] =
                    [set, pipeline].map(|position| &recording.programs[position].object);
                if let (Body::Set { descriptors, .. }, Body::Pipeline(pipeline)) =
                    (&set.body, &pipeline.body)
                    && let Some(uses) = pipeline.shaders.sets.iter().find(|uses| uses.set == number)
                    && writer.keep_through(set, Id::NULL).is_some()
                {
                    writer.use_late_descriptors(
                        set.id,
                        &descriptors.lock(),
                        &uses.uses,
                        late.setting,
                    );
                }
            }
            Lookup::Address(ref span, usage, certainty) => {
                let Some((buffer, addresses)) = self.buffer_at(span.start) else {
                    self.unchecked.add(Unchecked::UnknownAddress, 1);
                    writer.recording().wild |=
                        if usage.is_write() { Wild::ADDRESSED } else { Wild::empty() };
                    return;
                };
                let inside: Span = range::common(span, &addresses);
                let bytes =
                    Bytes::new(buffer, inside.start - addresses.start, inside.end - inside.start);
                // Another buffer over the same memory may be the one that holds all of it.
                if usage.is_write() && certainty != Certainty::May && inside != *span {
                    writer.recording().wild |= Wild::ADDRESSED;
                }
                if let Some(place) = writer.locate(bytes) {
                    writer.access_place(&place, usage, certainty, late.setting);
                }
            }
        }
    }
}
