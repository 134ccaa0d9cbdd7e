//! Names the likely cause. The first of these that has evidence wins:
//!
//! 1. a shader's abort message, or the driver's fault address;
//! 2. a wait that nothing will meet, unless the marks show that the GPU stopped before it;
//! 3. work in flight that uses something destroyed;
//! 4. a lifetime error that the audit found;
//! 5. the work in flight itself.
//!
//! Confidence is high only when the driver or the marks confirm what the calls suggest.

use super::bound::{Bound, Stage};
use super::events::{Action, Wait};
use super::listing::SourceLine;
use super::lives::Tenancy;
use super::{Crash, Hex, Site, stable_hash};
use crate::codec::Id;
use crate::crash::commands::Role;
use crate::crash::dump::{FaultAddress, Trigger};
use crate::finding::text::{Renderer, counted};
use crate::finding::{ObjectRef, Severity};
use crate::schema::{HandleType, vk};
use crate::spirv::Element;
use serde::Serialize;
use std::rc::Rc;

/// How many of the actions in flight a summary lists.
const LISTED_ACTIONS: usize = 5;
const VERTEX_INPUT: &str = "its vertex input";
const LIFETIME_RULES: [&str; 3] = ["use-after-destroy", "destroy-in-flight", "reset-in-flight"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Low,
    Medium,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CauseKind {
    ShaderAbort,
    UseAfterFree,
    /// A fault at an address that no destroyed object explains.
    InvalidAddress,
    UnmetWait,
    AuditFinding,
    EndlessWork,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    pub kind: CauseKind,
    pub confidence: Confidence,
    pub message: String,
    pub evidence: Vec<String>,
    pub fix: String,
    /// The command to blame, or the first of those that may be.
    pub action: Option<Action>,
    /// The object that was freed or waited for, or the pipeline that ran.
    pub object: Option<ObjectRef>,
    /// The call that freed it.
    pub freed_at: Option<Site>,
    /// The lines of shader source to look at.
    pub shader_lines: Vec<SourceLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// What happened, in a sentence.
    pub headline: String,
    pub trigger: Trigger,
    pub cause: Cause,
    /// Equal for dumps with one cause, across runs, builds and machines.
    pub signature: String,
    pub actions_in_flight: usize,
    /// The first few of them.
    pub in_flight: Vec<Action>,
    pub unmet_waits: Vec<Wait>,
    pub finding_count: usize,
    pub gaps: Vec<String>,
}

/// An action in flight.
#[derive(Clone)]
struct Suspect {
    queue: Id,
    step: usize,
    programs: Vec<Id>,
    stages: Vec<Rc<Stage>>,
}

/// An action's use of something that was destroyed.
struct StaleUse {
    suspect: Suspect,
    object: Id,
    /// Such as "set 0, binding 1".
    through: String,
    address: Option<u64>,
}

#[derive(Default)]
struct Suspects {
    count: usize,
    first: Vec<Suspect>,
    stale: Vec<StaleUse>,
}

impl Cause {
    fn new(kind: CauseKind, confidence: Confidence, message: String, fix: &str) -> Self {
        let (evidence, action, object, freed_at, shader_lines) = Default::default();
        Self {
            kind,
            confidence,
            message,
            evidence,
            fix: fix.into(),
            action,
            object,
            freed_at,
            shader_lines,
        }
    }

    /// Numbers in names are left out, since they are mostly frames and indices.
    fn signature(&self) -> String {
        let action = self
            .action
            .iter()
            .flat_map(|it| it.labels.iter().map(String::as_str).chain([it.site.call]));
        let object = self
            .object
            .iter()
            .flat_map(|it| [it.kind.as_str(), it.name.as_deref().unwrap_or_default()]);
        // Which action happens to come first in flight says nothing about a crash.
        let is_telling = self.confidence > Confidence::Low || self.kind == CauseKind::AuditFinding;
        let parts = Vec::from_iter(action.chain(object).filter(|_| is_telling));
        let text = parts.join("\0").replace(|character: char| character.is_ascii_digit(), "");
        format!("{}-{}", self.kind, stable_hash(text.as_bytes()))
    }
}

/// Such as "the dispatch in Frame/Simulate".
fn phrase(action: &Action) -> String {
    let call = action.site.call;
    let noun = [("vkCmdDispatch", "dispatch"), ("vkCmdDraw", "draw"), ("vkQueue", "submit")];
    let noun = noun.iter().find(|it| call.starts_with(it.0)).map_or(call, |it| it.1);
    match action.labels.is_empty() {
        true => format!("the {noun} of frame {}", action.site.frame),
        false => format!("the {noun} in {}", action.labels.join("/")),
    }
}

/// Such as "buffer 'Particles'".
fn named(object: &ObjectRef) -> String {
    let kind = object.kind.trim_start_matches("Vk").trim_end_matches(char::is_uppercase);
    let words = kind
        .chars()
        .flat_map(|it| it.is_uppercase().then_some(' ').into_iter().chain(it.to_lowercase()));
    let kind = String::from_iter(words);
    match &object.name {
        Some(name) => format!("{} '{name}'", kind.trim()),
        None => format!("{} {}", kind.trim(), object.id),
    }
}

impl Crash {
    pub fn summary(&self) -> Summary {
        let suspects = self.suspects();
        let mut cause = (self.abort(&suspects))
            .or_else(|| self.fault(&suspects))
            .or_else(|| self.blocked())
            .or_else(|| self.stale(&suspects))
            .or_else(|| self.audited())
            .unwrap_or_else(|| self.unexplained(&suspects));
        let reports = self.faults().reports.into_iter();
        cause.evidence.extend(reports.map(|report| format!("The driver says: {report}")));
        let about_object = self.findings().iter().filter(|finding| {
            finding.objects.iter().any(|it| Some(it.id) == cause.object.as_ref().map(|it| it.id))
        });
        let found = about_object.map(|it| {
            format!("The audit found {} in frame {}: {}", it.rule, it.at.frame, it.message)
        });
        cause.evidence.extend(Vec::from_iter(found.take(LISTED_ACTIONS)));
        Summary {
            headline: self.headline(),
            trigger: self.dump.trigger.clone(),
            signature: cause.signature(),
            cause,
            actions_in_flight: suspects.count,
            in_flight: suspects.first.iter().map(|it| self.action(it.queue, it.step)).collect(),
            unmet_waits: self.unmet_waits(),
            finding_count: self.findings().len(),
            gaps: self.gaps(),
        }
    }

    fn headline(&self) -> String {
        let (program, frame) = (&self.dump.program.name, self.frame());
        match &self.dump.trigger {
            Trigger::DeviceLost { call } => {
                format!("{program} lost its device in frame {frame}, as {call} reported")
            }
            Trigger::Hang { queue, seconds } => {
                let (queue, time) =
                    (named(&self.lives.object(Id(*queue))), counted((*seconds).into(), "second"));
                format!("{program} hung in frame {frame}: {queue} made no progress for {time}")
            }
            Trigger::ProcessDied { signal } => {
                format!("{program} died of {signal} in frame {frame}, with GPU work in flight")
            }
        }
    }

    fn suspects(&self) -> Suspects {
        let mut suspects = Suspects::default();
        let mut rows = Vec::from_iter(&self.work.rows);
        // The queue that hung comes first, then those whose marks say where they are.
        rows.sort_by_key(|(id, row)| {
            (
                !matches!(self.dump.trigger, Trigger::Hang { queue, .. } if queue == id.0),
                !row.is_marked,
            )
        });
        for (&queue, row) in rows {
            self.visit_in_flight(row, |step, bound| {
                let suspect =
                    || Suspect { queue, step, programs: bound.programs(), stages: bound.stages() };
                if row.steps[step].role() == Some(Role::Action) {
                    suspects.count += 1;
                    suspects.first.extend((suspects.count <= LISTED_ACTIONS).then(suspect));
                }
                for (object, through, address) in self.stale_uses(self.named_by(row, step), bound) {
                    if suspects.stale.iter().all(|known| known.object != object) {
                        suspects.stale.push(StaleUse {
                            suspect: suspect(),
                            object,
                            through,
                            address,
                        });
                    }
                }
            });
        }
        suspects
    }

    fn stale_uses(&self, named: Vec<Id>, bound: &Bound) -> Vec<(Id, String, Option<u64>)> {
        let is_stale = |id: &Id| {
            // These may go while work that was recorded with them is pending.
            let may_go =
                self.lives.all.get(id).is_some_and(|it| it.ty == HandleType::PIPELINE_LAYOUT);
            !may_go && self.lives.end_of(*id).is_some()
        };
        let direct = [
            (named, "its parameters"),
            (bound.programs(), "its pipeline"),
            (bound.inputs(), VERTEX_INPUT),
        ];
        let direct = direct
            .into_iter()
            .flat_map(|(ids, through)| ids.into_iter().map(move |id| (id, through)));
        let mut found = Vec::from_iter(
            direct.filter(|it| is_stale(&it.0)).map(|(id, through)| (id, through.into(), None)),
        );
        let stages = bound.stages();
        // An array that a shader indexes may rightly hold stale descriptors.
        let uses = stages.iter().flat_map(|stage| &stage.entry).flat_map(|entry| &entry.uses);
        for used in uses.filter(|used| used.element != Element::Any) {
            let held = bound.descriptors(used).map(|(_, written)| written.object).filter(is_stale);
            found.extend(
                held.map(|id| (id, format!("set {}, binding {}", used.set, used.binding), None)),
            );
        }
        let pushed = bound
            .pointers()
            .into_iter()
            .map(|(offset, it)| (it, format!("its push constants at offset {offset}")));
        for (address, through) in
            pushed.chain(bound.addresses.iter().map(|it| (*it, "its parameters".into())))
        {
            let tenant = self
                .lives
                .tenant_of(address)
                .filter(|it| it.until.is_some() && !it.object.is_null());
            found.extend(tenant.map(|tenant| (tenant.object, through, Some(address))));
        }
        found
    }

    /// Whether marks single out one action.
    fn is_pinned(&self, suspect: &Suspect) -> bool {
        let row = &self.work.rows[&suspect.queue];
        row.is_marked && row.actions_in_flight().count() <= 1
    }

    /// Adds an action, what the marks say of it, and its shaders' lines with these kinds of candidate.
    fn blame(&self, mut cause: Cause, suspect: Option<&Suspect>, kinds: &[&str]) -> Cause {
        let Some(suspect) = suspect else { return cause };
        let row = &self.work.rows[&suspect.queue];
        let count = counted(row.actions_in_flight().count() as u64, "action");
        cause.evidence.push(match (row.is_marked, self.is_pinned(suspect)) {
            (true, true) => {
                "The marks show that it was reached, and that all before it had finished.".into()
            }
            (true, false) => format!("The marks show {count} in flight on its queue."),
            _ => {
                format!("Its queue had {count} not seen to finish; no mark says which had started.")
            }
        });
        for (shader, _) in suspect.stages.iter().map(|stage| self.shader(stage)) {
            let candidates =
                Vec::from_iter(shader.candidates.iter().filter(|it| kinds.contains(&it.kind)));
            cause.evidence.extend(candidates.iter().take(LISTED_ACTIONS).map(|it| {
                let place = it
                    .source
                    .as_ref()
                    .map_or(format!("instruction {}", it.instruction), SourceLine::to_string);
                format!("Its {} shader has a candidate {} at {place}", shader.stage, it.kind)
            }));
            cause.shader_lines.extend(candidates.iter().filter_map(|it| it.source.clone()));
        }
        cause.object = cause.object.or(suspect.programs.first().map(|id| self.lives.object(*id)));
        Cause { action: Some(self.action(suspect.queue, suspect.step)), ..cause }
    }

    /// The subject of a sentence about a suspect that nothing but the marks points to.
    fn subject(&self, suspect: Option<&Suspect>) -> String {
        let Some(suspect) = suspect else { return "the GPU".into() };
        let (row, first) =
            (&self.work.rows[&suspect.queue], self.action(suspect.queue, suspect.step));
        let (count, scopes) = (row.actions_in_flight().count(), &row.steps[suspect.step].scopes);
        let last = row.actions_in_flight().last().map_or(&scopes[..], |at| &row.steps[at].scopes);
        let shared =
            scopes.iter().zip(last).take_while(|(a, b)| a == b).map(|it| &row.scopes[*it.0]);
        let labels =
            Vec::from_iter(shared.filter(|scope| !scope.is_pass).map(|scope| scope.name.as_str()));
        match count {
            0 | 1 => phrase(&first),
            _ if labels.is_empty() => format!("one of {count} actions in flight"),
            _ => format!("one of {count} actions in {}", labels.join("/")),
        }
    }

    fn abort(&self, suspects: &Suspects) -> Option<Cause> {
        let messages = self.faults().abort_messages;
        let can_abort = |suspect: &&Suspect| {
            suspect
                .stages
                .iter()
                .any(|it| self.shader(it).0.candidates.iter().any(|it| it.kind == "abort"))
        };
        let suspect = suspects.first.iter().find(can_abort).or(suspects.first.first());
        let message =
            format!("a shader of {} aborted with \"{}\"", self.subject(suspect), messages.first()?);
        let fix = "Find the abort with this message in the shader, and correct the data that fails its check.";
        let mut cause = Cause::new(CauseKind::ShaderAbort, Confidence::High, message, fix);
        cause
            .evidence
            .extend(messages.iter().take(LISTED_ACTIONS).map(|it| format!("Abort message: {it}")));
        Some(self.blame(cause, suspect, &["abort"]))
    }

    /// "freed two frames earlier at file:line", with the call.
    fn freeing(&self, object: Id, until_frame: u32) -> (String, Option<Site>) {
        let end = self.lives.end_of(object);
        let site = end.map(|(_, end)| self.site(end));
        let what = match end.filter(|end| end.0 != object) {
            Some((part, _)) => format!("whose {} was freed", named(&self.lives.object(part))),
            None => "freed".into(),
        };
        let when = match self.frame().saturating_sub(until_frame) {
            0 => "in the same frame".into(),
            frames => format!("{} earlier", counted(frames.into(), "frame")),
        };
        let renderer = Renderer { color: false, sources: self.sources.clone() };
        let source = site.as_ref().and_then(|site| site.source.as_ref());
        let place = source.map(|source| format!(" at {}", renderer.place(&source.frame)));
        (format!("{what} {when}{}", place.unwrap_or_default()), site)
    }

    fn use_after_free(
        &self,
        message: String,
        confidence: Confidence,
        object: ObjectRef,
        until_frame: u32,
    ) -> Cause {
        let (freeing, freed_at) = self.freeing(Id(object.id), until_frame);
        let message = format!("{message} {}, {freeing}", named(&object));
        let fix = "Keep the object and its memory until all work that uses them has finished, and drop its address and descriptors when it goes.";
        Cause {
            object: Some(object),
            freed_at,
            ..Cause::new(CauseKind::UseAfterFree, confidence, message, fix)
        }
    }

    fn fault(&self, suspects: &Suspects) -> Option<Cause> {
        let fault =
            self.dump.faults.iter().flat_map(|it| &it.addresses).find(|it| it.is_access())?;
        let (verb, kinds): (_, &[_]) = match fault.kind {
            vk::DEVICE_FAULT_ADDRESS_TYPE_READ_INVALID_KHR => ("reads", &["read"]),
            vk::DEVICE_FAULT_ADDRESS_TYPE_WRITE_INVALID_KHR => ("writes", &["write"]),
            _ => ("runs code at", &[]),
        };
        let range = fault.range();
        let overlaps =
            |it: &&Tenancy| it.range.start <= *range.end() && *range.start() < it.range.end;
        let holders = || self.lives.tenancies.iter().filter(overlaps);
        let use_of = |tenant: &Tenancy| {
            suspects
                .stale
                .iter()
                .find(|it| self.lives.footing(it.object).any(|part| part.0 == tenant.object))
        };
        // An action's own stale reference says more than who came last.
        let used = holders().filter(|it| use_of(it).is_some()).max_by_key(|it| it.from);
        let tenant = used.or(self.lives.tenant_of(fault.address)).or(holders().next_back());
        let stale = tenant.and_then(use_of);
        let suspect = stale.map(|it| &it.suspect).or(suspects.first.first());
        let subject = stale.map_or(self.subject(suspect), |it| {
            phrase(&self.action(it.suspect.queue, it.suspect.step))
        });
        let address = stale
            .and_then(|it| it.address)
            .filter(|it| range.contains(it))
            .unwrap_or(fault.address);
        let access = format!("{subject} {verb} address {}", Hex(address));
        let mut cause = match tenant.and_then(|tenant| Some((tenant, tenant.until?))) {
            Some((tenant, (_, frame))) => {
                // Addresses recur, so an old owner alone may be chance.
                let confidence =
                    if stale.is_some() { Confidence::High } else { Confidence::Medium };
                self.use_after_free(
                    format!("{access} in"),
                    confidence,
                    self.owner(tenant).object,
                    frame,
                )
            }
            None => self.invalid_address(access, fault, tenant),
        };
        cause.evidence.push(format!(
            "The driver reports a fault between {} and {}.",
            Hex(*range.start()),
            Hex(*range.end())
        ));
        cause
            .evidence
            .extend(stale.map(|it| format!("The action has the object through {}.", it.through)));
        Some(self.blame(cause, suspect, kinds))
    }

    fn invalid_address(
        &self,
        access: String,
        fault: &FaultAddress,
        tenant: Option<&Tenancy>,
    ) -> Cause {
        /// Further than this from any object, an address is wild and not an overrun.
        const OVERRUN: u64 = 16 << 20;
        let live_below = self
            .lives
            .tenancies
            .iter()
            .filter(|it| it.until.is_none() && it.range.end <= fault.address);
        let overrun = live_below
            .max_by_key(|it| (it.range.end, it.from))
            .filter(|it| fault.address - it.range.end < OVERRUN);
        let object = tenant.or(overrun).map(|it| self.owner(it).object);
        let place = match (&object, overrun.filter(|_| tenant.is_none())) {
            (Some(object), Some(below)) => format!(
                "{} past the end of {}",
                counted(fault.address - below.range.end, "byte"),
                named(object)
            ),
            (Some(object), None) => format!("at or beside {}, which is alive", named(object)),
            (None, _) if fault.address < OVERRUN => "through a null pointer".into(),
            (None, _) => "which no known object ever had".into(),
        };
        let fix =
            "Check the index or pointer that the shader computes, and that sparse pages are bound.";
        Cause {
            object,
            ..Cause::new(
                CauseKind::InvalidAddress,
                Confidence::Medium,
                format!("{access}, {place}"),
                fix,
            )
        }
    }

    fn blocked(&self) -> Option<Cause> {
        // A process may die just before it would have signalled.
        if let Trigger::ProcessDied { .. } = self.dump.trigger {
            return None;
        }
        let is_reached = |row: &super::work::Row, step: usize| {
            row.in_flight.contains(&step)
                && !(row.is_marked && row.actions_in_flight().any(|at| at < step))
        };
        let blocks =
            self.work.rows.iter().filter_map(|(queue, row)| Some((*queue, row, row.block?)));
        let (queue, row, block) =
            blocks.filter(|it| is_reached(it.1, it.2.step)).min_by_key(|it| it.2.is_deadlock)?;
        let wait = self.wait(queue, block);
        let (subject, object) = (phrase(&wait.at), named(&wait.object));
        let (message, fix) = match block.values {
            _ if block.is_deadlock => (
                format!(
                    "{subject} waits for {object}, which only work that is itself blocked would signal"
                ),
                "Submit the signal before the wait, or on a queue that is not waiting.",
            ),
            Some((wanted, most)) => (
                format!(
                    "{subject} waits for {object} to reach {wanted}, but nothing submitted takes it past {most}"
                ),
                "Signal that value from a submit or with vkSignalSemaphore, or wait for the value that is signalled.",
            ),
            None => (
                format!(
                    "{subject} waits for {object}, which is not set, and which nothing submitted sets"
                ),
                "Set the event before the wait: with vkCmdSetEvent earlier on that queue, or with vkSetEvent before the submit.",
            ),
        };
        let is_sure = matches!(self.dump.trigger, Trigger::Hang { .. })
            || row.actions_in_flight().next().is_none();
        let confidence =
            if is_sure && !wait.is_shared { Confidence::High } else { Confidence::Medium };
        let mut cause = Cause::new(CauseKind::UnmetWait, confidence, message, fix);
        cause.evidence.push(
            "Playing through all submitted work and every signal from the host stops at this wait."
                .into(),
        );
        cause.evidence.extend(
            row.is_marked
                .then(|| "The marks show that the GPU came this far, and no further.".into()),
        );
        cause.evidence.extend(wait.is_shared.then(|| "The semaphore is shared, so another process or API may have been meant to signal it.".into()));
        Some(Cause { action: Some(wait.at), object: Some(wait.object), ..cause })
    }

    fn stale(&self, suspects: &Suspects) -> Option<Cause> {
        let StaleUse { suspect, object, through, address } = suspects.stale.first()?;
        let subject = phrase(&self.action(suspect.queue, suspect.step));
        let has = |test: fn(&crate::spirv::EntryPoint) -> bool| {
            suspect.stages.iter().flat_map(|it| &it.entry).any(test)
        };
        let verb = match (has(|it| it.reads_by_address), has(|it| it.writes_by_address)) {
            (true, false) => "reads",
            (false, true) => "writes",
            _ => "uses",
        };
        let access = address.map_or(format!("{subject} uses"), |it| {
            format!("{subject} {verb} address {} in", Hex(it))
        });
        // A stale reference faults sooner than it hangs, and may be left over from an earlier action.
        let is_sure = self.is_pinned(suspect)
            && !matches!(self.dump.trigger, Trigger::Hang { .. })
            && through != VERTEX_INPUT;
        let confidence = if is_sure { Confidence::High } else { Confidence::Medium };
        let frame = self.lives.end_of(*object).map_or(self.frame(), |end| end.1.frame);
        let mut cause = self.use_after_free(access, confidence, self.lives.object(*object), frame);
        cause.evidence.push(format!("The action has the object through {through}."));
        Some(self.blame(
            cause,
            Some(suspect),
            if address.is_some() { &["read", "write"] } else { &[] },
        ))
    }

    fn audited(&self) -> Option<Cause> {
        // Marks that show where a hang stands are better evidence than an error somewhere else.
        if matches!(self.dump.trigger, Trigger::Hang { .. })
            && self.work.rows.values().any(|row| row.is_marked)
        {
            return None;
        }
        let errors = self.findings().iter().filter(|it| it.severity == Severity::Error);
        let finding = errors
            .filter(|it| LIFETIME_RULES.contains(&it.rule.as_str()))
            .max_by_key(|it| it.at.frame)?;
        let is_recent = u64::from(self.frame()).saturating_sub(finding.at.frame) <= 3;
        let confidence = if is_recent { Confidence::Medium } else { Confidence::Low };
        let cause =
            Cause::new(CauseKind::AuditFinding, confidence, finding.message.clone(), &finding.fix);
        Some(Cause { object: finding.objects.first().cloned(), ..cause })
    }

    fn unexplained(&self, suspects: &Suspects) -> Cause {
        let suspect = suspects.first.first();
        let (subject, is_marked) =
            (self.subject(suspect), suspect.is_some_and(|it| self.work.rows[&it.queue].is_marked));
        let timed_out = self
            .dump
            .faults
            .iter()
            .any(|it| it.flags & vk::DEVICE_FAULT_FLAG_WATCHDOG_TIMEOUT_KHR != 0);
        let is_stall = timed_out || matches!(self.dump.trigger, Trigger::Hang { .. });
        let confidence = match suspect.is_some_and(|it| self.is_pinned(it)) {
            true if is_stall => Confidence::High,
            _ if is_marked || suspects.count == 1 => Confidence::Medium,
            _ => Confidence::Low,
        };
        let cause = match self.dump.trigger {
            _ if is_stall => Cause::new(
                CauseKind::EndlessWork,
                confidence,
                format!("{subject} does not finish"),
                "Check its size and its shaders' loop bounds, or split it into smaller parts.",
            ),
            Trigger::ProcessDied { .. } => Cause::new(
                CauseKind::Unknown,
                Confidence::Low,
                "nothing points to the GPU work that was in flight".into(),
                "Look at the process's own crash first, in a debugger or its core file.",
            ),
            _ => Cause::new(
                CauseKind::Unknown,
                confidence,
                format!(
                    "{subject} was running when the device was lost; it may have faulted or run too long"
                ),
                "Check its size, its shaders' loop bounds and the addresses that they compute.",
            ),
        };
        self.blame(cause, suspect, if is_stall { &["loop"] } else { &["loop", "read", "write"] })
    }
}
