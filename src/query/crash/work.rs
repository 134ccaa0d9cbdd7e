//! The submitted commands as one row of steps for each queue, and how far the GPU came in each.
//!
//! Secondary command buffers are spliced in where they run, so marks have positions in the row too.
//!
//! ```text
//!  finished            | in flight             | not started
//!                      ^                       ^
//!   the last mark with all before it finished, the first mark that was not reached,
//!   or the end of the last finished batch      or a wait that nothing will meet
//! ```
//!
//! To find such waits, the unfinished steps of all queues are played through until none can move.

use super::lives::{Lives, Moment};
use crate::codec::Id;
use crate::crash::Dump;
use crate::crash::commands::{self, Point, Role, Submit};
use crate::crash::dump::{MarkMethod, Reached, Trigger};
use crate::crash::record::{Note, Record};
use crate::schema::{HandleType, Op};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::Range;

/// Bounds on what a dump can unfold into.
const STEP_LIMIT: usize = 2 << 20;
const NESTING_LIMIT: usize = 8;
const SCOPE_DEPTH_LIMIT: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Finished,
    /// Not known to have finished, and not known to be waiting its turn.
    InFlight,
    NotStarted,
}

/// A label or a render pass that encloses steps.
pub struct Scope {
    pub name: String,
    pub is_pass: bool,
}

pub enum StepKind {
    /// The start of a batch, where its semaphores are waited for.
    Waits(Vec<Point>),
    /// Where the payload lies in the log.
    Command(Range<usize>),
    /// A secondary command buffer has ended.
    Return,
    Signals(Vec<Point>),
}

pub struct Step {
    pub kind: StepKind,
    pub moment: Moment,
    /// The positions of its own log and of its submit's.
    pub log: usize,
    pub submit: usize,
    /// Positions in [`Row::scopes`], outermost first.
    pub scopes: std::rc::Rc<[usize]>,
}

/// A wait that no submitted work and no call so far will meet.
#[derive(Clone, Copy)]
pub struct Block {
    pub step: usize,
    pub object: Id,
    /// For a timeline semaphore: the value wanted, and the most that it will have.
    pub values: Option<(u64, u64)>,
    /// Work that is itself blocked would meet it.
    pub is_deadlock: bool,
}

#[derive(Default)]
pub struct Row {
    pub steps: Vec<Step>,
    pub scopes: Vec<Scope>,
    pub in_flight: Range<usize>,
    /// Marks say that the steps in flight were reached.
    pub is_marked: bool,
    pub block: Option<Block>,
    open: std::rc::Rc<[usize]>,
    /// Labels past the depth limit, which are not among the open scopes.
    ignored_labels: usize,
    marks: Vec<PlacedMark>,
    /// Where the last batch that is known to have finished ends.
    retired: usize,
}

struct PlacedMark {
    /// The step that it precedes.
    position: usize,
    number: u32,
    reached: Reached,
}

#[derive(Default)]
pub struct Work {
    pub rows: BTreeMap<Id, Row>,
    pub gaps: Vec<String>,
}

impl Step {
    pub fn payload<'a>(&self, dump: &'a Dump) -> &'a [u8] {
        match &self.kind {
            StepKind::Command(range) => &dump.logs[self.log].bytes[range.clone()],
            _ => &[],
        }
    }

    pub fn role(&self) -> Option<Role> {
        matches!(self.kind, StepKind::Command(_)).then(|| commands::role(self.moment.command))
    }
}

impl Row {
    pub fn status(&self, step: usize) -> Status {
        match step {
            _ if step < self.in_flight.start => Status::Finished,
            _ if step < self.in_flight.end => Status::InFlight,
            _ => Status::NotStarted,
        }
    }

    pub fn actions_in_flight(&self) -> impl Iterator<Item = usize> {
        self.in_flight.clone().filter(|at| self.steps[*at].role() == Some(Role::Action))
    }

    fn open(&mut self, name: String, is_pass: bool) {
        if self.open.len() >= SCOPE_DEPTH_LIMIT {
            self.ignored_labels += usize::from(!is_pass);
            return;
        }
        self.open = self.open.iter().copied().chain([self.scopes.len()]).collect();
        self.scopes.push(Scope { name, is_pass });
    }

    /// Labels and passes need not nest in each other.
    fn close(&mut self, is_pass: bool) {
        if !is_pass && self.ignored_labels > 0 {
            self.ignored_labels -= 1;
            return;
        }
        let last = self.open.iter().rev().find(|scope| self.scopes[**scope].is_pass == is_pass);
        self.open = self.open.iter().filter(|scope| Some(*scope) != last).copied().collect();
    }

    /// Sets the steps in flight from the marks and the batches that were seen to finish.
    fn place(&mut self, distrusts_waits: bool) {
        let last = |passed: fn(&PlacedMark) -> bool| {
            self.marks.iter().filter(|mark| passed(mark)).map(|mark| mark.position).max()
        };
        let started = last(|mark| mark.number <= mark.reached.started);
        let finished = last(|mark| mark.number <= mark.reached.finished).unwrap_or(0);
        let stopped_inside = |mark: &PlacedMark| {
            mark.reached.started > 0
                && mark.number > mark.reached.finished
                && mark.position > finished
        };
        let start = match distrusts_waits && self.marks.iter().any(stopped_inside) {
            true => finished.max(
                self.marks
                    .iter()
                    .find(|it| stopped_inside(it))
                    .map_or(0, |it| self.batch_start(it.position)),
            ),
            false => finished.max(self.retired),
        };
        let mut later = self.marks.iter().map(|mark| mark.position);
        let end = later.find(|position| *position >= start && Some(*position) > started);
        self.in_flight = start..end.unwrap_or(self.steps.len());
        self.is_marked = started.is_some_and(|started| started >= start);
    }

    fn batch_start(&self, step: usize) -> usize {
        self.steps[..step].iter().rposition(|it| matches!(it.kind, StepKind::Waits(_))).unwrap_or(0)
    }
}

/// Unfolds submits into rows.
struct Builder<'a> {
    dump: &'a Dump,
    /// The positions of each command buffer's logs.
    recordings: FxHashMap<Id, Vec<usize>>,
    /// Logs whose marks are taken. They belong to one run of a command buffer alone.
    marked: FxHashSet<usize>,
    budget: usize,
    gaps: Vec<String>,
}

impl Builder<'_> {
    fn gap(&mut self, text: &str) {
        if !self.gaps.iter().any(|known| known == text) {
            self.gaps.push(text.into());
        }
    }

    fn recording(&self, id: Id, submit: usize) -> Option<usize> {
        self.recordings.get(&id)?.iter().rfind(|log| **log < submit).copied()
    }

    fn marks_of(&mut self, log: usize) -> Option<Reached> {
        let slot = self.dump.logs[log].word.checked_sub(1)? as u32;
        let reached = *self.dump.marks.as_ref()?.get(&slot)?;
        if !self.marked.insert(log) {
            return None;
        }
        let count = self.dump.logs[log].records().filter(|it| matches!(it, Record::Mark)).count();
        if reached.started.max(reached.finished) as usize > count {
            self.gap("The marks of a command buffer make no sense, and are ignored.");
            return None;
        }
        Some(Reached { started: reached.started.max(reached.finished), ..reached })
    }

    fn unfold(&mut self, row: &mut Row, id: Id, submit: usize, may_mark: bool, depth: usize) {
        let Some(position) = self.recording(id, submit).filter(|_| depth < NESTING_LIMIT) else {
            return self.gap("The contents of a submitted command buffer are missing.");
        };
        let (log, mut number) = (&self.dump.logs[position], 0);
        let reached = may_mark.then(|| self.marks_of(position)).flatten();
        for record in log.records() {
            let Some(budget) = self.budget.checked_sub(1) else {
                return self.gap("Too much work was in flight to list all of it.");
            };
            self.budget = budget;
            if let Record::Mark = record {
                number += 1;
                let position = row.steps.len();
                row.marks.extend(reached.map(|reached| PlacedMark { position, number, reached }));
            }
            let Some((command, payload, stack)) = record.call() else { continue };
            match commands::role(command) {
                Role::BeginLabel => {
                    row.open(String::from_utf8_lossy(commands::label(payload)).into(), false)
                }
                Role::EndLabel => row.close(false),
                Role::BeginPass => row.open("render pass".into(), true),
                _ => {}
            }
            let start = payload.as_ptr().addr() - log.bytes.as_ptr().addr();
            let moment = Moment { serial: log.serial, frame: log.frame, command, stack };
            let step = |kind, row: &Row| Step {
                kind,
                moment,
                log: position,
                submit,
                scopes: row.open.clone(),
            };
            row.steps.push(step(StepKind::Command(start..start + payload.len()), row));
            match commands::role(command) {
                Role::EndPass => row.close(true),
                Role::Execute => {
                    for id in commands::handles_of(command, payload, HandleType::COMMAND_BUFFER)
                        .iter()
                        .skip(1)
                    {
                        self.unfold(row, *id, submit, may_mark, depth + 1);
                    }
                }
                _ => {}
            }
        }
        if let Some(last) = row.steps.last().filter(|_| depth > 0) {
            let (moment, scopes) = (last.moment, row.open.clone());
            row.steps.push(Step { kind: StepKind::Return, moment, log: position, submit, scopes });
        }
    }
}

/// What the layer knew of a timeline semaphore's value; `None` for a binary one.
pub fn timeline_value(dump: &Dump, lives: &Lives, semaphore: Id) -> Option<u64> {
    let log = &dump.logs[lives.all.get(&semaphore)?.log];
    commands::timeline_start(log.call()?.1).map(|_| log.word)
}

impl Work {
    pub fn new(dump: &Dump, lives: &Lives) -> Self {
        let (recordings, marked, gaps) = Default::default();
        let mut builder = Builder { dump, recordings, marked, budget: STEP_LIMIT, gaps };
        let mut submits = Vec::new();
        for (position, log) in dump.logs.iter().enumerate() {
            let Some((command, payload, stack)) = log.call() else { continue };
            if command.op == Op::BeginCommandBuffer {
                builder
                    .recordings
                    .entry(commands::leading_id(payload, 0))
                    .or_default()
                    .push(position);
            } else if commands::is_submit(command.op) {
                let moment = Moment { serial: log.serial, frame: log.frame, command, stack };
                submits
                    .extend(Submit::decode(command.op, payload).map(|it| (position, moment, it)));
            }
        }
        let buffers_of = |submit: &Submit| {
            Vec::from_iter(submit.batches.iter().flat_map(|batch| batch.command_buffers.clone()))
        };
        // A command buffer's marks are cleared when it is submitted again.
        let last_run: FxHashMap<usize, usize> = (submits.iter())
            .flat_map(|(at, _, submit)| buffers_of(submit).into_iter().map(|id| (id, *at)))
            .filter_map(|(id, at)| Some((builder.recording(id, at)?, at)))
            .collect();
        let mut rows = BTreeMap::<Id, Row>::new();
        for (position, moment, submit) in submits {
            let (log, row) = (&dump.logs[position], rows.entry(submit.queue).or_default());
            (row.open, row.ignored_labels) = Default::default();
            for record in log.records() {
                if let Record::Note(note) = record
                    && let Note::Labels(labels) = *note
                {
                    labels.into_iter().for_each(|label| row.open(label, false));
                }
            }
            let edge = |kind, row: &Row| Step {
                kind,
                moment,
                log: position,
                submit: position,
                scopes: row.open.clone(),
            };
            for batch in &submit.batches {
                row.steps.push(edge(StepKind::Waits(batch.waits.to_vec()), row));
                for id in &batch.command_buffers {
                    let is_last_run =
                        builder.recording(*id, position).and_then(|it| last_run.get(&it))
                            == Some(&position);
                    builder.unfold(row, *id, position, log.word == 0 || is_last_run, 0);
                }
                row.steps.push(edge(StepKind::Signals(batch.signals.to_vec()), row));
                let was_signalled = |(id, value): &Point| {
                    timeline_value(dump, lives, *id).is_some_and(|known| known >= *value)
                };
                if log.word != 0 || batch.signals.iter().any(was_signalled) {
                    row.retired = row.steps.len();
                }
            }
        }
        // Checkpoints give only the latest mark of a queue, and so cannot contradict a wait.
        let distrusts_waits = matches!(dump.trigger, Trigger::DeviceLost { .. })
            && dump.device.means.marks != Some(MarkMethod::Checkpoints);
        rows.values_mut().for_each(|row| row.place(distrusts_waits));
        let mut work = Self { rows, gaps: builder.gaps };
        work.find_blocks(dump, lives);
        work
    }

    fn find_blocks(&mut self, dump: &Dump, lives: &Lives) {
        let mut play = Play { dump, lives, values: FxHashMap::default(), promised: Vec::new() };
        for row in self.rows.values() {
            let unretired = row.steps.iter().skip(row.retired);
            play.promised.extend(unretired.flat_map(|step| {
                Play::effects(dump, step).into_iter().map(|it| (it, step.moment.serial))
            }));
        }
        let mut cursors: Vec<usize> = self.rows.values().map(|row| row.retired).collect();
        loop {
            let before = cursors.clone();
            for (row, cursor) in self.rows.values_mut().zip(&mut cursors) {
                row.block = None;
                while let Some(step) = row.steps.get(*cursor) {
                    // The first mark of a batch may be written before its semaphores are met.
                    let is_passed = match step.kind {
                        StepKind::Waits(_) => row.steps[*cursor..row.in_flight.start.max(*cursor)]
                            .iter()
                            .any(|it| it.role() == Some(Role::Action)),
                        _ => *cursor < row.in_flight.start,
                    };
                    row.block = play.unmet(step, *cursor).filter(|_| !is_passed);
                    if row.block.is_some() {
                        break;
                    }
                    play.run(step);
                    *cursor += 1;
                }
            }
            if cursors == before {
                break;
            }
        }
        for row in self.rows.values_mut() {
            if let Some(Block { step, .. }) = row.block.filter(|it| it.step <= row.in_flight.end) {
                row.in_flight = row.in_flight.start.min(step)..step + 1;
            }
        }
    }
}

/// Semaphores and events as they will be, once the steps played so far have run.
struct Play<'a> {
    dump: &'a Dump,
    lives: &'a Lives,
    values: FxHashMap<Id, u64>,
    /// The signals and sets that have yet to be played, each with its serial.
    promised: Vec<(Point, u64)>,
}

impl Play<'_> {
    fn effects(dump: &Dump, step: &Step) -> Vec<Point> {
        match (&step.kind, step.role()) {
            (StepKind::Signals(signals), _) => signals.clone(),
            (_, Some(role @ (Role::SetEvent | Role::ResetEvent))) => {
                vec![(commands::leading_id(step.payload(dump), 1), (role == Role::SetEvent).into())]
            }
            _ => Vec::new(),
        }
    }

    fn run(&mut self, step: &Step) {
        for point in Self::effects(self.dump, step) {
            self.values.insert(point.0, point.1);
            let promise = self.promised.iter().position(|it| *it == (point, step.moment.serial));
            promise.map(|at| self.promised.remove(at));
        }
    }

    fn unmet(&self, step: &Step, position: usize) -> Option<Block> {
        let block = |object: Id, wanted: u64, values| {
            let is_deadlock = self.promised.iter().any(|(it, _)| it.0 == object && it.1 >= wanted);
            Block { step: position, object, values, is_deadlock }
        };
        if let StepKind::Waits(waits) = &step.kind {
            return waits.iter().find_map(|&(id, wanted)| {
                match timeline_value(self.dump, self.lives, id) {
                    Some(known) => {
                        let most = known.max(self.values.get(&id).copied().unwrap_or(0));
                        (most < wanted).then(|| block(id, wanted, Some((wanted, most))))
                    }
                    // A binary semaphore's signal is submitted before its wait, if it is ours to see.
                    None => {
                        let is_to_come =
                            |it: &(Point, u64)| it.0.0 == id && it.1 < step.moment.serial;
                        self.promised.iter().any(is_to_come).then(|| block(id, 0, None))
                    }
                }
            });
        }
        (step.role() == Some(Role::WaitEvents)).then_some(())?;
        let events =
            commands::handles_of(step.moment.command, step.payload(self.dump), HandleType::EVENT);
        let known = |id: &Id| Some(self.dump.logs[self.lives.all.get(id)?.log].word);
        let unset =
            events.iter().find(|id| self.values.get(id).copied().or(known(id)) == Some(0))?;
        // A later set cannot meet an event's wait, so it is no deadlock.
        Some(Block { is_deadlock: false, ..block(*unset, 1, None) })
    }
}
