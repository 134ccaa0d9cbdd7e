//! Objects and their names.

use super::index::keys;
use super::index::outline::Life;
use super::json::{Dialect, JsonWriter};
use super::stream::Moment;
use super::{Capture, Result, Symbolizer};
use crate::codec::Id;
use crate::finding::text::counted;
use crate::finding::{ObjectRef, Source};
use crate::format::annotation::StackId;
use crate::schema::HANDLES;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::ControlFlow;
use wildmatch::WildMatch;

/// How many names an error offers, and among how many it looks for them.
const OFFERED_NAMES: usize = 8;
const SEARCHED_NAMES: usize = 100_000;
/// When a [`Names`] starts afresh.
const MAX_REMEMBERED: usize = 1 << 16;

/// Where a call is, in the capture and in the program.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Site {
    pub index: u64,
    pub frame: u64,
    /// How many queue submissions preceded it.
    pub submit: u64,
    pub call: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Object {
    /// With the last name that it was given.
    #[serde(flatten)]
    pub identity: ObjectRef,
    pub created: Option<Site>,
    /// `None` also when it went with its pool or swapchain.
    pub destroyed: Option<Site>,
}

impl fmt::Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} in frame {} at index {}", self.call, self.frame, self.index)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.identity)?;
        self.created.iter().try_for_each(|site| write!(out, ", from {site}"))?;
        self.destroyed.iter().try_for_each(|site| write!(out, " to {site}"))
    }
}

/// Which objects to list. An empty part lets everything through.
#[derive(Clone, Debug, Default)]
pub struct ObjectFilter {
    /// A handle type, such as `VkImage` or `image`.
    pub kind: Option<String>,
    /// A debug name, with `*` and `?` as wildcards.
    pub name: Option<String>,
}

impl Capture {
    /// The object with this id, or all that ever had this debug name.
    pub fn find(&self, object: &str) -> Result<Vec<Id>> {
        let life = |id| self.outline.list(keys::life(id));
        if let Some(id) = object.parse().ok().map(Id).filter(|id| life(*id).next().is_some()) {
            return Ok(vec![id]);
        }
        let had_name =
            |id: &Id| life(*id).any(|it| matches!(it, Life::Named(_, name) if name == object));
        let candidates: BTreeSet<Id> = self.outline.list(keys::named(object)).map(Id).collect();
        let found: Vec<Id> = candidates.into_iter().filter(had_name).collect();
        if found.is_empty() { Err(self.lacks(self.offer_instead(object))) } else { Ok(found) }
    }

    fn offer_instead(&self, object: &str) -> String {
        let names = match closest(object, self.outline.list(keys::names())) {
            Some(closest) => format!("the closest names are {closest}"),
            None => "none has a debug name".into(),
        };
        let count = counted(self.outline.count(keys::objects()), "object");
        format!("no object has the id or name '{object}'; the capture has {count}, and {names}")
    }

    /// In the order of their creation.
    pub fn objects(&self, filter: &ObjectFilter) -> Result<impl Iterator<Item = Id>> {
        let plain = |name: &str| name.to_lowercase().trim_start_matches("vk").replace('_', "");
        let kind = filter.kind.as_ref().map(|kind| {
            let is_it = |name: &str| {
                [name, name.trim_end_matches(char::is_uppercase)].map(plain).contains(&plain(kind))
            };
            HANDLES.iter().position(|handle| is_it(handle.name)).ok_or_else(|| {
                let present = Vec::from_iter(self.info().objects.keys().cloned()).join(", ");
                self.lacks(format!("{kind} is no type of object; the capture has {present}"))
            })
        });
        let (kind, pattern) =
            (kind.transpose()?, filter.name.as_deref().map(WildMatch::new_case_insensitive));
        Ok(self.outline.list(keys::objects()).filter_map(move |(id, ty)| {
            let is_named = |pattern: &WildMatch| {
                let mut life = self.outline.list(keys::life(Id(id)));
                life.any(|step| matches!(step, Life::Named(_, name) if pattern.matches(&name)))
            };
            let is_wanted = kind.is_none_or(|kind| kind == usize::from(ty))
                && pattern.as_ref().is_none_or(is_named);
            is_wanted.then_some(Id(id))
        }))
    }

    /// The arguments of the call with this index, as [`Capture::calls`] shows them.
    pub fn arguments_at(&self, index: u64) -> Result<Option<serde_json::Value>> {
        let found = self.read("reading", [self.chunk_of(index)], |item, _| {
            let Some(call) = item.call.filter(|_| item.entry.index == index) else {
                return Ok(ControlFlow::Continue(()));
            };
            let mut writer = JsonWriter::new(Dialect::Readable);
            Ok(ControlFlow::Break(
                writer.arguments(call.command, call.payload).ok().map(|()| writer.take_value()),
            ))
        })?;
        Ok(found.flatten())
    }

    /// Looks up names and source lines, remembering them.
    pub fn names(&self, symbolizer: Symbolizer) -> Names<'_> {
        Names {
            capture: self,
            symbolizer,
            lives: FxHashMap::default(),
            sources: FxHashMap::default(),
        }
    }
}

/// Turns ids into objects and call stacks into source lines.
pub struct Names<'a> {
    capture: &'a Capture,
    pub(super) symbolizer: Symbolizer,
    lives: FxHashMap<Id, Vec<Life>>,
    sources: FxHashMap<StackId, Option<Source>>,
}

impl<'a> Names<'a> {
    pub fn capture(&self) -> &'a Capture {
        self.capture
    }

    /// The object with the name that it has at a block, or else with the first that it gets.
    pub fn at(&mut self, id: Id, index: u64) -> ObjectRef {
        let (mut kind, mut name) = ("object", None);
        for step in self.life(id) {
            match step {
                Life::Created(_, ty) => {
                    kind = HANDLES.get(usize::from(*ty)).map_or(kind, |it| it.name)
                }
                Life::Named(since, given) if name.is_none() || *since <= index => {
                    name = Some(given)
                }
                _ => {}
            }
        }
        ObjectRef {
            id: id.0,
            kind: kind.into(),
            name: name.cloned(),
            subresource: None,
            bytes: None,
        }
    }

    pub fn object(&mut self, id: Id) -> Object {
        let mut object = Object { identity: self.at(id, u64::MAX), created: None, destroyed: None };
        for step in self.life(id).to_vec().into_iter().rev() {
            match step {
                Life::Created(moment, _) => object.created = Some(self.site(moment)),
                Life::Destroyed(moment) => object.destroyed = Some(self.site(moment)),
                Life::Named(..) => {}
            }
        }
        object
    }

    pub(super) fn site(&mut self, moment: Moment) -> Site {
        let Moment { index, frame, submit, .. } = moment;
        Site {
            index,
            frame,
            submit,
            call: moment.command().name,
            source: self.source(moment.stack),
        }
    }

    pub(super) fn source(&mut self, stack: StackId) -> Option<Source> {
        let resolve = || {
            let mut frames = self.capture.outline.list(keys::stack(stack));
            let mut source = Source { frame: frames.next()?, callers: frames.collect() };
            self.symbolizer.resolve_source(&mut source);
            Some(source)
        };
        self.sources.entry(stack).or_insert_with(resolve).clone()
    }

    fn life(&mut self, id: Id) -> &[Life] {
        if self.lives.len() >= MAX_REMEMBERED {
            self.lives.clear();
        }
        self.lives.entry(id).or_insert_with(|| self.capture.outline.list(keys::life(id)).collect())
    }
}

/// A list of the names most like `wanted`, to offer in its place.
pub(super) fn closest(wanted: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let (wanted, names) = (wanted.to_lowercase(), BTreeSet::from_iter(names.take(SEARCHED_NAMES)));
    let likeness = |name: &str| strsim::jaro_winkler(&name.to_lowercase(), &wanted);
    let mut ranked: Vec<_> = names.iter().map(|name| (likeness(name), name)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let quoted = ranked.iter().take(OFFERED_NAMES).map(|(_, name)| format!("'{name}'"));
    (!names.is_empty()).then(|| Vec::from_iter(quoted).join(", "))
}
