//! Replies that fit an agent's context: whole items a page, and a note of whatever was left out.

use super::requests::Word;
use crate::query::json::{MAX_EXACT_INTEGER, for_each_value};
use anyhow::Context;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::ops::ControlFlow;

/// Bytes of JSON in a reply, short of its envelope.
pub const BUDGET: usize = 15_000;
/// How many items past a full page are counted before the total is given up.
const LOOKAHEAD: u64 = 200;
const MAX_CUTS: usize = 8;

#[derive(Default, Serialize, JsonSchema)]
pub struct Reply {
    #[serde(flatten)]
    pub content: Map<String, Value>,
    /// How many items match in all; absent where counting them would take long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<u64>,
    /// Pass this as `cursor` for the next page; null on the last.
    pub next_cursor: Option<String>,
    /// Values that were too large and were shortened.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cut: Vec<Cut>,
    /// Why the answer may not cover the whole run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Cut {
    /// A JSON pointer into this reply.
    pub at: String,
    /// Elements or members that are shown, and that exist; for text, bytes.
    pub shown: usize,
    pub total: usize,
}

impl Reply {
    /// Adds a member, shortened to about `budget` bytes.
    pub fn put(&mut self, key: &str, value: impl Serialize, budget: usize) {
        let value = self.fit(json!(value), &format!("/{key}"), budget);
        self.content.insert(key.into(), value);
    }

    /// Adds each member of an object, shortening the longest lists first.
    pub fn put_all(&mut self, object: Value) {
        if let Value::Object(members) = self.fit(object, "", BUDGET) {
            self.content.extend(members);
        }
    }

    /// Starts the list that fills the rest of the reply.
    pub fn page(
        self,
        key: &'static str,
        limit: Option<usize>,
        cursor: Option<Word>,
    ) -> anyhow::Result<Page> {
        let start = cursor.map(|cursor| String::from(cursor).parse()).transpose();
        let start = start.context("cursor must be the next_cursor of an earlier reply")?;
        let room = BUDGET.saturating_sub(size_of_json(&self));
        let limit = limit.unwrap_or(usize::MAX).max(1);
        Ok(Page { reply: self, key, items: Vec::new(), start, limit, room, beyond: 0 })
    }

    fn fit(&mut self, mut value: Value, at: &str, budget: usize) -> Value {
        make_exact(&mut value);
        let mut cuts = Vec::new();
        for width in [usize::MAX, 256, 128, 96, 64, 48, 32, 24, 16, 12, 8, 4, 2, 1, 0] {
            let mut shorter = value.clone();
            cuts.clear();
            shorten(&mut shorter, at, width, width.saturating_add(2), &mut cuts);
            if size_of_json(&shorter) <= budget || width == 0 {
                value = shorter;
                break;
            }
        }
        cuts.sort_by_key(|cut| cut.at.len());
        self.cut.extend(cuts.into_iter().take(MAX_CUTS));
        value
    }
}

pub struct Page {
    reply: Reply,
    key: &'static str,
    items: Vec<Value>,
    /// The cursor that was given.
    pub start: Option<u64>,
    limit: usize,
    room: usize,
    /// How many items came after the page was full.
    beyond: u64,
}

impl Page {
    /// Offers the item that `cursor` leads to.
    pub fn push<T: Serialize>(&mut self, cursor: u64, item: impl FnOnce() -> T) -> ControlFlow<()> {
        if self.beyond == 0 && self.items.len() < self.limit {
            let mut item = json!(item());
            make_exact(&mut item);
            if self.items.is_empty() {
                item = self.reply.fit(item, &format!("/{}/0", self.key), self.room);
            }
            let size = size_of_json(&item) + 1;
            if size <= self.room || self.items.is_empty() {
                self.room = self.room.saturating_sub(size);
                self.items.push(item);
                return ControlFlow::Continue(());
            }
        }
        self.reply.next_cursor.get_or_insert(cursor.to_string());
        self.beyond += 1;
        if self.beyond < LOOKAHEAD { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    /// Fills the page from a list whose cursor is a position.
    pub fn fill<T: Serialize>(mut self, list: &[T]) -> Reply {
        let mut rest = (0..).zip(list).skip(self.start.unwrap_or(0) as usize);
        let _ = rest.try_for_each(|(position, item)| self.push(position, || item));
        Reply { total: Some(list.len() as u64), ..self.finish() }
    }

    pub fn finish(mut self) -> Reply {
        let saw_all = self.start.is_none() && self.beyond < LOOKAHEAD;
        self.reply.total = saw_all.then_some(self.items.len() as u64 + self.beyond);
        self.reply.content.insert(self.key.into(), self.items.into());
        self.reply
    }
}

fn size_of_json(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

fn make_exact(value: &mut Value) {
    for_each_value(value, &mut |value| {
        if let Some(large) = value.as_u64().filter(|number| *number > MAX_EXACT_INTEGER) {
            *value = format!("{large:#x}").into();
        }
    });
}

/// Keeps `width` elements of each list and `depth` levels. What is kept is whole.
fn shorten(value: &mut Value, at: &str, width: usize, depth: usize, cuts: &mut Vec<Cut>) {
    /// An object with more members is a table, and not a struct.
    const STRUCT_WIDTH: usize = 32;
    let mut note = |shown: usize, total| {
        cuts.extend((shown < total).then(|| Cut { at: at.into(), shown, total }))
    };
    match value {
        Value::String(text) if text.len() > width.saturating_mul(64).max(256) => {
            note(0, text.len());
            *text = format!("[{} bytes of text]", text.len());
        }
        Value::Array(elements) => {
            let kept = if depth == 0 { 0 } else { width };
            note(kept, elements.len());
            elements.truncate(kept);
            for (position, element) in elements.iter_mut().enumerate() {
                shorten(element, &format!("{at}/{position}"), width, depth - 1, cuts);
            }
        }
        Value::Object(members) => {
            let kept = if depth == 0 { 0 } else { width.max(STRUCT_WIDTH) };
            note(kept, members.len());
            *members = std::mem::take(members).into_iter().take(kept).collect();
            for (key, member) in members {
                shorten(member, &format!("{at}/{key}"), width, depth - 1, cuts);
            }
        }
        _ => {}
    }
}
