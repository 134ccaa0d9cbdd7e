//! The submitted work as a tree of queues, submits, labels, passes and commands.

use super::work::{Block, Row, Status, StepKind, timeline_value};
use super::{Crash, Site};
use crate::codec::Id;
use crate::crash::commands::{self, Role};
use crate::finding::ObjectRef;
use crate::query::json::{Dialect, JsonWriter};
use crate::schema::{Command, HandleType, Op};
use serde::Serialize;
use serde_json::Value;
use std::ops::Range;

/// How many like commands in a row a brief tree shows before it counts the rest.
const BRIEF_RUN: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Only what is in flight is opened, and long runs of commands are counted.
    Brief,
    Whole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Queue,
    Submit,
    /// Where one starts. Labels may span command buffers, so they are no level of the tree.
    CommandBuffer,
    Label,
    Pass,
    Command,
    Wait,
    Signal,
    /// Stands for several events that a brief tree leaves out.
    More,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    pub kind: EventKind,
    pub name: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Event>,
}

/// One recorded command.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Action {
    #[serde(flatten)]
    pub site: Site,
    pub queue: ObjectRef,
    /// Outermost first.
    pub labels: Vec<String>,
    pub arguments: Value,
}

/// A wait that nothing submitted will meet.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Wait {
    /// A semaphore or an event.
    pub object: ObjectRef,
    /// For a timeline semaphore, as decimal text.
    pub wanted: Option<String>,
    pub reached: Option<String>,
    /// Work that is itself blocked would meet it.
    pub is_deadlock: bool,
    /// Another process or API may signal it.
    pub is_shared: bool,
    pub at: Action,
}

/// A call's arguments, without its first handle.
pub(super) fn arguments(command: &'static Command, payload: &[u8]) -> Value {
    let mut writer = JsonWriter::new(Dialect::Readable);
    let decoded = writer.arguments(command, payload);
    let mut value = decoded.map_or(Value::Null, |()| writer.take_value());
    value
        .as_object_mut()
        .zip(command.parameters.first())
        .map(|(all, first)| all.remove(first.name));
    value
}

fn status_of(children: &[Event]) -> Status {
    let first = children.first().map_or(Status::Finished, |child| child.status);
    if children.iter().all(|child| child.status == first) { first } else { Status::InFlight }
}

fn group(kind: EventKind, name: String, mut children: Vec<Event>, extent: Extent) -> Event {
    let status = status_of(&children);
    if extent == Extent::Brief {
        let mut kept = Vec::new();
        for run in
            children.chunk_by(|a, b| a.status == b.status).filter(|_| status == Status::InFlight)
        {
            // What finished last, and what comes next, tell the most.
            let (left_out, status) = (run.len().saturating_sub(BRIEF_RUN), run[0].status);
            let shown = if status == Status::Finished {
                &run[left_out..]
            } else {
                &run[..run.len() - left_out]
            };
            let more = Event {
                kind: EventKind::More,
                name: format!("{left_out} more"),
                status,
                children: Vec::new(),
            };
            let at = if status == Status::Finished { kept.len() } else { kept.len() + shown.len() };
            kept.extend_from_slice(shown);
            if left_out > 0 {
                kept.insert(at, more);
            }
        }
        children = kept;
    }
    Event { kind, name, status, children }
}

/// Splits steps where `key` changes.
fn runs<K: PartialEq>(steps: Range<usize>, key: impl Fn(usize) -> K) -> Vec<Range<usize>> {
    let all = Vec::from_iter(steps);
    all.chunk_by(|a, b| key(*a) == key(*b)).map(|run| run[0]..run[0] + run.len()).collect()
}

impl Crash {
    /// A tree for each queue that was given work.
    pub fn events(&self, extent: Extent) -> Vec<Event> {
        let queue = |(id, row): (&Id, &Row)| {
            let submits =
                runs(0..row.steps.len(), |at| row.steps[at].submit).into_iter().map(|steps| {
                    let moment = row.steps[steps.start].moment;
                    let name = format!("{} in frame {}", moment.command.name, moment.frame);
                    group(EventKind::Submit, name, self.events_at(row, steps, 0, extent), extent)
                });
            group(EventKind::Queue, self.lives.object(*id).to_string(), submits.collect(), extent)
        };
        self.work.rows.iter().map(queue).collect()
    }

    fn events_at(
        &self,
        row: &Row,
        steps: Range<usize>,
        depth: usize,
        extent: Extent,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        for run in runs(steps, |at| row.steps[at].scopes.get(depth)) {
            let Some(scope) = row.steps[run.start].scopes.get(depth).map(|at| &row.scopes[*at])
            else {
                events.extend(run.flat_map(|at| self.leaves(row, at)));
                continue;
            };
            let kind = if scope.is_pass { EventKind::Pass } else { EventKind::Label };
            let (last, children) =
                (row.status(run.end - 1), self.events_at(row, run, depth + 1, extent));
            let is_empty = children.is_empty();
            let event = group(kind, scope.name.clone(), children, extent);
            events.push(if is_empty { Event { status: last, ..event } } else { event });
        }
        events
    }

    fn leaves(&self, row: &Row, at: usize) -> Vec<Event> {
        let (step, status) = (&row.steps[at], row.status(at));
        let (command, payload) = (step.moment.command, step.payload(&self.dump));
        let leaf = |kind, name| Event { kind, name, status, children: Vec::new() };
        let unmet = |id| match row.block.is_some_and(|block| (block.step, block.object) == (at, id))
        {
            true => " (unmet)",
            false => "",
        };
        let point = |(id, value): (Id, u64)| {
            let value = timeline_value(&self.dump, &self.lives, id).map(|_| format!(" = {value}"));
            format!("{}{}{}", self.lives.object(id), value.unwrap_or_default(), unmet(id))
        };
        match (&step.kind, step.role()) {
            (StepKind::Waits(waits), _) => waits
                .iter()
                .map(|it| leaf(EventKind::Wait, format!("wait for {}", point(*it))))
                .collect(),
            (StepKind::Signals(signals), _) => signals
                .iter()
                .map(|it| leaf(EventKind::Signal, format!("signal {}", point(*it))))
                .collect(),
            (_, Some(Role::WaitEvents | Role::SetEvent | Role::ResetEvent)) => {
                let events = commands::handles_of(command, payload, HandleType::EVENT).into_iter();
                let names = Vec::from_iter(
                    events.map(|id| format!("{}{}", self.lives.object(id), unmet(id))),
                );
                vec![leaf(EventKind::Command, format!("{}({})", command.name, names.join(", ")))]
            }
            (_, Some(Role::Action)) => {
                vec![leaf(EventKind::Command, self.call_text(command, payload))]
            }
            (_, Some(_)) if command.op == Op::BeginCommandBuffer => {
                vec![leaf(
                    EventKind::CommandBuffer,
                    self.lives.object(commands::leading_id(payload, 0)).to_string(),
                )]
            }
            _ => Vec::new(),
        }
    }

    /// Such as `vkCmdDispatch(64, 1, 1)`, with the parameters that are numbers or named objects.
    fn call_text(&self, command: &'static Command, payload: &[u8]) -> String {
        let call =
            crate::codec::Value::of_call(command, payload).unwrap_or(crate::codec::Value::Null);
        let shown = command.parameters.iter().skip(1).filter_map(|field| {
            let bits = call.get(field.name).scalar()?;
            match field.ty {
                crate::schema::Type::Handle(_) => Some(self.lives.object(Id(bits)).to_string()),
                crate::schema::Type::Enum(_) => None,
                ty => Some(
                    crate::query::registry::signed(ty, bits)
                        .map_or(bits.to_string(), |it| it.to_string()),
                ),
            }
        });
        format!("{}({})", command.name, Vec::from_iter(shown).join(", "))
    }

    pub(super) fn action(&self, queue: Id, at: usize) -> Action {
        let row = &self.work.rows[&queue];
        let step = &row.steps[at];
        let labels =
            step.scopes.iter().map(|scope| &row.scopes[*scope]).filter(|scope| !scope.is_pass);
        Action {
            site: self.site(step.moment),
            queue: self.lives.object(queue),
            labels: labels.map(|label| label.name.clone()).collect(),
            arguments: arguments(step.moment.command, step.payload(&self.dump)),
        }
    }

    pub(super) fn wait(&self, queue: Id, block: Block) -> Wait {
        Wait {
            object: self.lives.object(block.object),
            wanted: block.values.map(|values| values.0.to_string()),
            reached: block.values.map(|values| values.1.to_string()),
            is_deadlock: block.is_deadlock,
            is_shared: self.lives.all.get(&block.object).is_some_and(|life| life.is_shared),
            at: self.action(queue, block.step),
        }
    }

    /// The first of each queue.
    pub fn unmet_waits(&self) -> Vec<Wait> {
        self.work
            .rows
            .iter()
            .filter_map(|(queue, row)| Some(self.wait(*queue, row.block?)))
            .collect()
    }
}
