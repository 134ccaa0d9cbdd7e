//! Turns unmatched steps into the calls and arguments that differ.

use super::Difference;
use super::align::{Alignment, cancel};
use super::steps::{self, Signature, Signer, Step};
use crate::codec::Id;
use crate::finding::ObjectRef;
use crate::query::registry::enum_name;
use crate::query::stream::{self, Moment};
use crate::query::{Capture, Names, Result, Site, Symbolizer, recordings};
use crate::schema::{EnumId, Field};
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeSet;
use std::ops::ControlFlow;

const MAX_DIVERGENCES: usize = 5;
/// How many unmatched steps are looked into to find them.
const MAX_ATTEMPTS: usize = 40;
const MAX_ARGUMENTS: usize = 12;
/// How far ahead in a recording a command is sought, before it counts as changed.
const LOOKAHEAD: usize = 32;
const SIDES: [&str; 2] = ["A", "B"];

/// A place where two captures part.
#[derive(Clone, Debug, Serialize)]
pub struct Divergence {
    pub summary: String,
    /// `None` if only the other capture has the call.
    pub a: Option<Side>,
    pub b: Option<Side>,
    pub arguments: Vec<Difference>,
}

/// One capture's call at a divergence.
#[derive(Clone, Debug, Serialize)]
pub struct Side {
    #[serde(flatten)]
    pub site: Site,
    pub labels: Vec<String>,
    /// Those of its arguments that have debug names.
    pub objects: Vec<ObjectRef>,
}

/// A call, read again.
struct Examined {
    at: Moment,
    signature: Signature,
    labels: Vec<String>,
    handles: Vec<(&'static Field, Id)>,
    /// With the result under `return`. Left null while a recording is searched.
    arguments: Value,
}

struct Examiner<'a> {
    names: Names<'a>,
    signer: Signer,
}

impl Examiner<'_> {
    /// The calls of a step.
    fn calls(&mut self, at: Moment, recording: Option<(Id, u64)>) -> Result<Vec<Examined>> {
        let (capture, first) = (self.names.capture(), recording.map_or(at.index, |it| it.1));
        let mut calls = Vec::new();
        capture.read(
            "comparing",
            capture.chunk_of(first)..=capture.chunk_of(at.index),
            |item, state| {
                let is_part = |call: &_| {
                    recording.is_none_or(|it| {
                        steps::is_recording(call) && recordings::target(call) == Some(it.0.0)
                    })
                };
                if let Some(call) = item
                    .call
                    .filter(|it| (first..=at.index).contains(&item.entry.index) && is_part(it))
                    && let Ok(signature) = self.signer.sign(&call)
                {
                    let mut examined = Examined {
                        at: item.moment(&call),
                        signature,
                        labels: Vec::new(),
                        handles: Vec::new(),
                        arguments: Value::Null,
                    };
                    if recording.is_none() {
                        let result = stream::result_of(&call)
                            .map(|code| enum_name(EnumId::RESULT, code as u32));
                        examined.labels =
                            state.map(|state| state.labels.clone()).unwrap_or_default();
                        examined.handles = self.signer.writer.handles.clone();
                        examined.arguments = self.signer.writer.take_value();
                        examined
                            .arguments
                            .as_object_mut()
                            .map(|it| it.insert("return".into(), result.into()));
                    }
                    calls.push(examined);
                }
                Ok(ControlFlow::<()>::Continue(()))
            },
        )?;
        Ok(calls)
    }

    fn call(&mut self, at: Option<Moment>) -> Result<Option<Examined>> {
        Ok(at.map(|at| self.calls(at, None)).transpose()?.and_then(|mut calls| calls.pop()))
    }

    fn side(&mut self, call: Examined) -> Side {
        let ids = BTreeSet::from_iter(call.handles.iter().map(|handle| handle.1));
        let objects = ids.into_iter().map(|id| self.names.at(id, u64::MAX));
        let objects = objects.filter(|object| object.name.is_some()).take(MAX_ARGUMENTS).collect();
        Side { site: self.names.site(call.at), labels: call.labels, objects }
    }
}

pub fn divergences(
    captures: [&Capture; 2],
    alignment: Alignment,
    symbolizer: &Symbolizer,
) -> Result<Vec<Divergence>> {
    let Alignment { mut unmatched, first_mismatch, signers: [a, b] } = alignment;
    let examiner =
        |side: usize, signer| Examiner { names: captures[side].names(symbolizer.fresh()), signer };
    let mut examiners = [examiner(0, a), examiner(1, b)];
    let mut found: Vec<Divergence> = Vec::new();
    let is_unmatched =
        |side: usize, step: Step| unmatched[side].iter().any(|it| it.number == step.number);
    if let Some([a, b]) =
        first_mismatch.filter(|[a, b]| !is_unmatched(0, *a) && !is_unmatched(1, *b))
    {
        let mut reordered = describe(&mut examiners, [Some(a.at), Some(b.at)])?;
        reordered.summary = "both make the same calls here, in another order".into();
        found.push(reordered);
    }
    for attempt in 0..MAX_ATTEMPTS {
        let Some(steps) = take_earliest(&mut unmatched).filter(|_| found.len() < MAX_DIVERGENCES)
        else {
            break;
        };
        let calls = match steps {
            [Some(a), Some(b)] if a.recording.is_some() => {
                let [left, right] = &mut examiners;
                first_difference(
                    [left.calls(a.at, a.recording)?, right.calls(b.at, b.recording)?],
                    attempt == 0,
                )
            }
            _ => None,
        };
        let divergence =
            describe(&mut examiners, calls.unwrap_or(steps.map(|step| step.map(|it| it.at))))?;
        let gist = |it: &Divergence| {
            (it.summary.clone(), Vec::from_iter(it.arguments.iter().map(|it| it.what.clone())))
        };
        if !found.iter().any(|earlier| gist(earlier) == gist(&divergence)) {
            found.push(divergence);
        }
        // From here on, a call that differs only in its objects may owe that to the first divergence.
        if attempt == 0 {
            unmatched = cancel(unmatched, |step| step.signature.shape);
        }
    }
    Ok(found)
}

/// Removes the earliest unmatched step and its counterpart, each with its repeats.
fn take_earliest(unmatched: &mut [Vec<Step>; 2]) -> Option<[Option<Step>; 2]> {
    let firsts = (0..2).filter_map(|side| Some((side, *unmatched[side].first()?)));
    let (side, step) = firsts.min_by_key(|(_, step)| step.number)?;
    let alike = unmatched[1 - side].iter().filter(|it| it.at.command().op == step.at.command().op);
    let counterpart = alike.min_by_key(|it| {
        let time = (it.at.frame.abs_diff(step.at.frame), it.at.submit.abs_diff(step.at.submit));
        (time, it.signature.shape != step.signature.shape, it.number)
    });
    let mut steps = [Some(step); 2];
    steps[1 - side] = counterpart.copied();
    for (waiting, step) in unmatched.iter_mut().zip(steps) {
        waiting.retain(|it| step.is_none_or(|step| it.signature != step.signature));
    }
    Some(steps)
}

/// The first commands in which two recordings differ; only one, if the other lacks it.
fn first_difference(
    recordings: [Vec<Examined>; 2],
    heeds_objects: bool,
) -> Option<[Option<Moment>; 2]> {
    let [a, b] = &recordings;
    let key =
        |call: &Examined| if heeds_objects { call.signature.whole } else { call.signature.shape };
    let at = a.iter().zip(b).position(|(a, b)| key(a) != key(b))?;
    let has_extra = |longer: &[Examined], shorter: &[Examined]| {
        let mut ahead = longer[at + 1..].iter().take(LOOKAHEAD);
        longer.len() > shorter.len()
            && ahead.any(|call| call.signature.shape == shorter[at].signature.shape)
    };
    Some([(!has_extra(b, a)).then_some(a[at].at), (!has_extra(a, b)).then_some(b[at].at)])
}

fn describe(examiners: &mut [Examiner; 2], calls: [Option<Moment>; 2]) -> Result<Divergence> {
    let examined = [examiners[0].call(calls[0])?, examiners[1].call(calls[1])?];
    let mut arguments = Vec::new();
    let summary = match &examined {
        [Some(a), Some(b)] if a.at.command().op == b.at.command().op => {
            compare_values("", &a.arguments, &b.arguments, &mut arguments);
            if arguments.is_empty() {
                arguments = compare_objects(examiners, [a, b]);
            }
            arguments.truncate(MAX_ARGUMENTS);
            match a.arguments["return"] == b.arguments["return"] {
                true => format!("{} has other arguments", a.at.command().name),
                false => format!("{} has another result", a.at.command().name),
            }
        }
        [Some(a), Some(b)] => {
            format!("A calls {} where B calls {}", a.at.command().name, b.at.command().name)
        }
        _ => {
            let side = usize::from(calls[0].is_none());
            let has_failed = |call: &Examined| {
                call.arguments["return"].as_str().is_some_and(|it| it.contains("ERROR"))
            };
            match calls[side].map(|at| at.command().name).unwrap_or_default() {
                "vkEndCommandBuffer" => format!("only {} records this command buffer", SIDES[side]),
                name if examined[side].iter().any(has_failed) => {
                    format!("{name} fails only in {}", SIDES[side])
                }
                name => format!("only {} has this {name}", SIDES[side]),
            }
        }
    };
    let [a, b] = examined;
    Ok(Divergence {
        summary,
        a: a.map(|it| examiners[0].side(it)),
        b: b.map(|it| examiners[1].side(it)),
        arguments,
    })
}

fn compare_values(path: &str, a: &Value, b: &Value, found: &mut Vec<Difference>) {
    const MAX_SHOWN: usize = 200;
    match (a, b) {
        _ if a == b || found.len() > MAX_ARGUMENTS => {}
        (Value::Object(left), Value::Object(right)) if a["sType"] == b["sType"] => {
            for key in BTreeSet::from_iter(left.keys().chain(right.keys())) {
                compare_values(
                    format!("{path}.{key}").trim_start_matches('.'),
                    &a[key],
                    &b[key],
                    found,
                );
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (position, (a, b)) in left.iter().zip(right).enumerate() {
                compare_values(&format!("{path}[{position}]"), a, b, found);
            }
        }
        _ => {
            let [a, b] = [a, b].map(|value| match value {
                Value::String(text) if text.len() <= MAX_SHOWN => text.clone(),
                Value::Array(elements) => format!("[{} elements]", elements.len()),
                Value::Object(members) => {
                    members.get("sType").and_then(Value::as_str).unwrap_or("{…}").into()
                }
                Value::String(text) => format!("[{} characters]", text.len()),
                other => other.to_string(),
            });
            found.push(Difference { what: path.into(), a, b });
        }
    }
}

/// The arguments whose objects were made or named differently.
fn compare_objects(examiners: &mut [Examiner; 2], calls: [&Examined; 2]) -> Vec<Difference> {
    let mut found = Vec::new();
    for ((field, a), (_, b)) in calls[0].handles.iter().zip(&calls[1].handles) {
        if examiners[0].signer.identity(*a) != examiners[1].signer.identity(*b) {
            let [a, b] = [(0, a), (1, b)]
                .map(|(side, id)| examiners[side].names.at(*id, u64::MAX).to_string());
            found.push(Difference { what: field.name.into(), a, b });
        }
    }
    found
}
