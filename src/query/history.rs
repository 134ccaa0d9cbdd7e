//! An object's life: every call that makes, binds, changes, uses or destroys it.

use super::index::Writer;
use super::index::keys::{self, Chunk};
use super::registry::{enum_name, flag_names};
use super::stream::{self, Item, Moment};
use super::{Capture, FindingFilter, Names, Object, Result, Site, Slice};
use crate::audit::{self, Happening, Part};
use crate::codec::{Id, walk};
use crate::finding::{ByteRange, Finding, Subresource};
use crate::format::{Block, Cause};
use crate::schema::{Command, EnumId, Field, HandleType, Lifecycle, Op, Timing, Type, vk};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::ControlFlow;

/// Of objects that share a name, how many get their create info looked up.
const MAX_DESCRIBED: usize = 16;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Create,
    Name,
    /// To memory.
    Bind,
    /// Any other call outside a command buffer that has it as an argument.
    Call,
    /// By a submitted command buffer, of an object that is no buffer or image.
    Use,
    /// To another layout. As a filter, it also finds the discards that change the layout.
    Transition,
    Write,
    Read,
    /// A transition from UNDEFINED, or a DONT_CARE load or store.
    Discard,
    Destroy,
}

/// What part of an image holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Contents {
    Defined,
    Discarded,
    Unknown,
}

/// An event as the index keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// A recorded command has the frame and submit in which it ran.
    at: Moment,
    what: What,
    count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct What {
    kind: EventKind,
    part: Option<Part>,
    layouts: Option<(u32, u32)>,
    /// Stages and accesses. A write without them only may have happened.
    usage: Option<(u64, u64)>,
}

impl What {
    fn plain(kind: EventKind) -> Self {
        Self { kind, part: None, layouts: None, usage: None }
    }

    fn is_among(&self, kinds: &[EventKind]) -> bool {
        kinds.is_empty()
            || kinds.contains(&self.kind)
            || self.layouts.is_some() && kinds.contains(&EventKind::Transition)
    }
}

impl Entry {
    fn is_repeat_of(&self, earlier: &Self) -> bool {
        Moment { index: earlier.at.index, ..self.at } == earlier.at && self.what == earlier.what
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    pub object: u64,
    pub kind: EventKind,
    #[serde(flatten)]
    pub site: Site,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<Subresource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<ByteRange>,
    /// The layout that a transition says it starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_layout: Option<String>,
    /// The layout afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stages: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<String>,
    /// What the subresources hold afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<Contents>,
    /// How many such events came in a row. The site is the first one's.
    pub count: u32,
}

impl fmt::Display for EventKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Event {
    /// The part of the object, its layouts and the repeats, in words.
    pub fn detail(&self) -> String {
        let layouts = [&self.old_layout, &self.layout].into_iter().flatten();
        let layouts =
            Vec::from_iter(layouts.map(|name| name.trim_start_matches("VK_IMAGE_LAYOUT_")));
        let parts = [
            self.subresource.as_ref().map(ToString::to_string),
            self.bytes.as_ref().map(ToString::to_string),
            (!layouts.is_empty()).then(|| layouts.join(" -> ")),
            self.access
                .as_ref()
                .map(|access| access.replace("VK_ACCESS_2_", "").replace("_BIT", "")),
            (self.kind == EventKind::Write && self.access.is_none()).then(|| "perhaps".into()),
            (self.count > 1).then(|| format!("{} times", self.count)),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join("; ")
    }
}

/// Which events to list. An empty part lets everything through.
#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    pub slice: Slice,
    pub kinds: Vec<EventKind>,
    /// The least position.
    pub from: u64,
}

/// What there is to say about an object besides its events.
#[derive(Clone, Debug, Serialize)]
pub struct Life {
    /// More than one if they share a name.
    pub objects: Vec<Described>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Described {
    #[serde(flatten)]
    pub object: Object,
    /// The create info, such as an image's format and extent.
    pub created_with: Option<serde_json::Value>,
}

impl Capture {
    /// The objects with an id or debug name, and the findings about them in a slice.
    pub fn life(&self, object: &str, slice: &Slice, names: &mut Names) -> Result<Life> {
        let filter = FindingFilter {
            slice: slice.clone(),
            object: Some(object.into()),
            ..FindingFilter::default()
        };
        let findings = self.findings(&filter, names.symbolizer.fresh())?.findings;
        let described =
            self.find(object)?.into_iter().enumerate().map(|(position, id)| match position {
                ..MAX_DESCRIBED => self.describe(id, names),
                _ => Ok(Described { object: names.object(id), created_with: None }),
            });
        Ok(Life { objects: described.collect::<Result<_>>()?, findings })
    }

    pub fn describe(&self, id: Id, names: &mut Names) -> Result<Described> {
        let object = names.object(id);
        let arguments =
            object.created.as_ref().map(|site| self.arguments_at(site.index)).transpose()?;
        let info =
            |it: serde_json::Value| it.get("pCreateInfo").or(it.get("pAllocateInfo")).cloned();
        Ok(Described { object, created_with: arguments.flatten().and_then(info) })
    }

    /// Hands `visit` the position and content of each event, one object after the other, until it
    /// breaks.
    pub fn history(
        &self,
        objects: &[Id],
        filter: &EventFilter,
        names: &mut Names,
        mut visit: impl FnMut(u64, Event) -> ControlFlow<()>,
    ) -> Result<()> {
        self.check(&filter.slice)?;
        let (table, mut base) = (self.history_table()?, 0);
        for id in objects {
            let slice = &filter.slice;
            let is_before = |position, it: &Entry| {
                base + position < filter.from
                    || !slice.overlaps((0, 0), (it.at.frame, it.at.submit))
            };
            let entries = table.list_from(keys::events(*id), is_before);
            let entries = entries.take_while(|(_, it)| {
                slice.overlaps((it.at.frame, it.at.submit), (u64::MAX, u64::MAX))
            });
            for (position, entry) in entries {
                if slice.contains(entry.at.frame, entry.at.submit)
                    && entry.what.is_among(&filter.kinds)
                    && visit(base + position, event(*id, entry, names)).is_break()
                {
                    return Ok(());
                }
            }
            base += table.count(keys::events(*id));
        }
        Ok(())
    }

    /// How many events an object has in all.
    pub fn history_length(&self, object: Id) -> Result<u64> {
        Ok(self.history_table()?.count(keys::events(object)))
    }
}

fn event(object: Id, Entry { at, what, count }: Entry, names: &mut Names) -> Event {
    let (subresource, bytes) = what.part.as_ref().map(Part::described).unwrap_or_default();
    let layout = |value| enum_name(EnumId::IMAGE_LAYOUT, value);
    let contents = match what.kind {
        EventKind::Write if what.usage.is_some() => Some(Contents::Defined),
        EventKind::Write => Some(Contents::Unknown),
        EventKind::Discard => Some(Contents::Discarded),
        _ => None,
    };
    Event {
        object: object.0,
        kind: what.kind,
        site: names.site(at),
        contents: contents.filter(|_| subresource.is_some()),
        subresource,
        bytes,
        old_layout: what.layouts.map(|it| layout(it.0)),
        layout: what.layouts.map(|it| layout(it.1)),
        stages: what.usage.map(|it| flag_names(Some(EnumId::PIPELINE_STAGE_FLAG_BITS2), it.0)),
        access: what.usage.map(|it| flag_names(Some(EnumId::ACCESS_FLAG_BITS2), it.1)),
        count,
    }
}

/// Writes down what happens to each object.
pub(super) struct Historian<'a> {
    capture: &'a Capture,
    chunk: Chunk,
    named_in_chunk: FxHashSet<Id>,
    /// Each object's last event in this chunk, which repeats may still join.
    latest: FxHashMap<Id, Entry>,
}

impl<'a> Historian<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        Self {
            capture,
            chunk: 0,
            named_in_chunk: FxHashSet::default(),
            latest: FxHashMap::default(),
        }
    }

    /// `happenings` are what the auditor made of the block.
    pub fn block(
        &mut self,
        item: &Item,
        happenings: &[audit::Moment],
        writer: &mut Writer,
    ) -> std::result::Result<(), Cause> {
        let next = self.capture.marks().get(self.chunk as usize + 1);
        if next.is_some_and(|mark| mark.cursor.index <= item.entry.index) {
            self.chunk += 1;
            self.named_in_chunk.clear();
            self.flush(writer);
        }
        let (Some(call), Block::Call { .. }) = (&item.call, item.entry.block) else {
            return Ok(());
        };
        let at = item.moment(call);
        let walked = walk::handles(call.command, call.payload, |field, id| {
            if self.named_in_chunk.insert(id) {
                writer.push(keys::chunks_naming(id), &self.chunk);
            }
            if let Some(kind) = kind_of_mention(call.command, field) {
                self.add(id, Entry { at, what: What::plain(kind), count: 1 }, writer);
            }
        });
        happenings.iter().for_each(|happening| self.happen(happening, at, writer));
        stream::is_decoded(call, walked).map(drop)
    }

    fn happen(&mut self, happening: &audit::Moment, now: Moment, writer: &mut Writer) {
        let site = &happening.at.site;
        let index = site.index().unwrap_or(now.index);
        let at = Moment { index, command: site.command.position, stack: site.stack, ..now };
        let (kind, layouts, usage) = match happening.what {
            Happening::Use => (EventKind::Use, None, None),
            Happening::Read { stages, access } => (EventKind::Read, None, Some((stages, access))),
            Happening::Write { stages, access } => (EventKind::Write, None, Some((stages, access))),
            Happening::MayWrite => (EventKind::Write, None, None),
            Happening::Transition { from, to } => (EventKind::Transition, Some((from, to)), None),
            Happening::Discard => (EventKind::Discard, None, None),
            Happening::Destroy => (EventKind::Destroy, None, None),
        };
        let what = What { kind, part: happening.part.clone(), layouts, usage };
        let latest = self
            .latest
            .get_mut(&happening.object)
            .filter(|it| it.at == at && it.what.part == what.part);
        match (latest.map(|it| &mut it.what), kind) {
            // A transition from UNDEFINED is one event.
            (Some(earlier), EventKind::Discard)
                if earlier.layouts.is_some_and(|it| it.0 == vk::IMAGE_LAYOUT_UNDEFINED) =>
            {
                earlier.kind = kind
            }
            // The auditor also knows of objects that go with their pool, which no argument names.
            (Some(_), EventKind::Destroy) => {}
            _ => self.add(happening.object, Entry { at, what, count: 1 }, writer),
        }
    }

    pub fn flush(&mut self, writer: &mut Writer) {
        self.latest.drain().for_each(|(id, entry)| writer.push(keys::events(id), &entry));
    }

    fn add(&mut self, id: Id, entry: Entry, writer: &mut Writer) {
        match self.latest.get_mut(&id) {
            Some(latest) if entry.is_repeat_of(latest) => latest.count += 1,
            Some(latest) => writer.push(keys::events(id), &std::mem::replace(latest, entry)),
            None => drop(self.latest.insert(id, entry)),
        }
    }
}

/// What a recorded command does is told by the auditor, when it is submitted.
fn kind_of_mention(command: &Command, field: &Field) -> Option<EventKind> {
    let is_parameter =
        |position: u8| std::ptr::eq(field, &command.parameters[usize::from(position)]);
    Some(match (command.op, command.lifecycle) {
        _ if command.timing == Timing::Recorded => return None,
        (_, Lifecycle::Destroys(position)) if is_parameter(position) => EventKind::Destroy,
        (_, Lifecycle::Creates) if field.output => EventKind::Create,
        _ if field.ty == Type::Handle(HandleType::DEVICE) => return None,
        (Op::SetDebugUtilsObjectNameEXT | Op::DebugMarkerSetObjectNameEXT, _) => EventKind::Name,
        (
            Op::BindBufferMemory
            | Op::BindBufferMemory2
            | Op::BindImageMemory
            | Op::BindImageMemory2,
            _,
        ) => EventKind::Bind,
        _ => EventKind::Call,
    })
}
