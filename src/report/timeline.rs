//! An image's subresources against the calls that touch it, with their layout and contents.

use crate::codec::Id;
use crate::finding::text::Renderer;
use crate::finding::{Finding, Subresource};
use crate::query::{Contents, Event, EventFilter, EventKind, Names, Ranges, Result, Slice};
use serde::Serialize;
use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};

const MAX_COLUMNS: usize = 60;
const MAX_ROWS: usize = 24;
/// How many events are read to find the columns among them.
const MAX_EVENTS: usize = 50_000;
/// In a program that never presents, how many submits either side of a finding are read.
const NEARBY_SUBMITS: u64 = 16;

#[derive(Serialize)]
pub struct Timeline {
    /// The first is empty, and stands for a layout that is not known.
    layouts: Vec<String>,
    rows: Vec<Row>,
    columns: Vec<Column>,
    note: Option<String>,
}

/// Subresources that every event treats alike, with their state after each column.
#[derive(Serialize)]
struct Row {
    label: String,
    layouts: Vec<usize>,
    contents: Vec<Contents>,
    touched: Vec<bool>,
    #[serde(skip)]
    part: Subresource,
    #[serde(skip)]
    state: (usize, Contents),
}

#[derive(Serialize)]
struct Column {
    frame: u64,
    kind: EventKind,
    call: &'static str,
    description: String,
    /// The finding names this call.
    is_named: bool,
    /// How many events before this one have no column.
    skipped: usize,
}

impl Timeline {
    /// The calls that a finding names, and their neighbours.
    pub fn around(
        image: Id,
        finding: &Finding,
        names: &mut Names,
        renderer: &Renderer,
    ) -> Result<Option<Self>> {
        let calls = Vec::from_iter(finding.related.iter().map(|it| &it.at).chain([&finding.at]));
        let (info, submit) = (names.capture().info(), finding.submit);
        let slice = match info.frames {
            0 => Slice::Submits(
                (submit.saturating_sub(NEARBY_SUBMITS)..=submit.saturating_add(NEARBY_SUBMITS))
                    .into(),
            ),
            _ => {
                // A command may run long after it was recorded.
                let ran = names.capture().periods().filter(|it| it.submit == submit).last();
                // The frame before shows how things stood.
                let frames = calls.iter().map(|call| call.frame).chain(ran.map(|it| it.frame));
                let frames =
                    frames.map(|frame| frame.min(info.last_frame).max(info.first_frame).max(1));
                Slice::Frames(Ranges::from_iter(
                    frames.map(|frame| frame.saturating_sub(1).max(1)..=frame),
                ))
            }
        };
        let events = read(image, slice, MAX_EVENTS, names)?;
        let is_named = |event: &Event| calls.iter().any(|it| it.index == Some(event.site.index));
        Ok(Self::of(&events, is_named, renderer))
    }

    /// The first events in a slice.
    pub fn at_start(
        image: Id,
        slice: &Slice,
        names: &mut Names,
        renderer: &Renderer,
    ) -> Result<Option<Self>> {
        Ok(Self::of(&read(image, slice.clone(), MAX_COLUMNS + 1, names)?, |_| false, renderer))
    }

    fn of(
        events: &[Event],
        is_named: impl Fn(&Event) -> bool,
        renderer: &Renderer,
    ) -> Option<Self> {
        let named =
            Vec::from_iter((0..events.len()).filter(|at| is_named(&events[*at])).take(MAX_COLUMNS));
        let mut nearest = Vec::from_iter(0..events.len());
        nearest.sort_by_cached_key(|at| named.iter().map(|named| named.abs_diff(*at)).min());
        let shown = BTreeSet::from_iter(nearest.into_iter().take(MAX_COLUMNS));
        let (rows, all_rows) = rows(events, &named);
        let mut timeline =
            Self { layouts: vec![String::new()], rows, columns: Vec::new(), note: None };
        let mut skipped = 0;
        for (position, event) in events[..=*shown.last()?].iter().enumerate() {
            timeline.apply(event, shown.contains(&position));
            if !shown.contains(&position) {
                skipped += 1;
                continue;
            }
            let place =
                event.site.source.iter().map(|it| format!(", at {}", renderer.place(&it.frame)));
            timeline.columns.push(Column {
                frame: event.site.frame,
                kind: event.kind,
                call: event.site.call,
                description: format!(
                    "{}: {} {}{}",
                    event.site,
                    event.kind,
                    event.detail(),
                    String::from_iter(place)
                ),
                is_named: is_named(event),
                skipped: std::mem::take(&mut skipped),
            });
        }
        let is_cut = all_rows > timeline.rows.len() || shown.len() < events.len();
        timeline.note = is_cut.then(|| {
            "This is an excerpt; `vkwitness history` has every event and subresource.".into()
        });
        Some(timeline)
    }

    fn apply(&mut self, event: &Event, is_shown: bool) {
        let layout = event.layout.as_deref().map(|name| {
            let name = name.trim_start_matches("VK_IMAGE_LAYOUT_");
            self.layouts.iter().position(|known| known == name).unwrap_or_else(|| {
                self.layouts.push(name.into());
                self.layouts.len() - 1
            })
        });
        for row in &mut self.rows {
            let is_touched = touches(event, &row.part);
            if is_touched {
                row.state = (layout.unwrap_or(row.state.0), event.contents.unwrap_or(row.state.1));
            }
            if is_shown {
                row.layouts.push(row.state.0);
                row.contents.push(row.state.1);
                row.touched.push(is_touched);
            }
        }
    }
}

fn read(image: Id, slice: Slice, limit: usize, names: &mut Names) -> Result<Vec<Event>> {
    let kinds = vec![EventKind::Transition, EventKind::Write, EventKind::Read, EventKind::Discard];
    let mut events = Vec::new();
    names.capture().history(
        &[image],
        &EventFilter { slice, kinds, from: 0 },
        names,
        |_, event| {
            events.extend(event.subresource.is_some().then_some(event));
            if events.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        },
    )?;
    Ok(events)
}

fn mips(part: &Subresource) -> Range<u32> {
    part.base_mip..part.base_mip.saturating_add(part.mip_count)
}

fn layers(part: &Subresource) -> Range<u32> {
    part.base_layer..part.base_layer.saturating_add(part.layer_count)
}

fn touches(event: &Event, row: &Subresource) -> bool {
    event.subresource.as_ref().is_some_and(|part| {
        part.aspects.contains(&row.aspects[0])
            && mips(part).contains(&row.base_mip)
            && layers(part).contains(&row.base_layer)
    })
}

/// Cuts the image wherever an event's range ends. Where that gives too many rows, those that the
/// `named` events touch most are kept. Also returns how many there were.
fn rows(events: &[Event], named: &[usize]) -> (Vec<Row>, usize) {
    let parts = || events.iter().filter_map(|event| event.subresource.as_ref());
    let spans = |axis: fn(&Subresource) -> Range<u32>| {
        let ends = Vec::from_iter(BTreeSet::from_iter(
            parts().map(axis).flat_map(|it| [it.start, it.end]),
        ));
        Vec::from_iter(ends.windows(2).map(|pair| (pair[0], pair[1] - pair[0])))
    };
    let (mip_spans, layer_spans, mut all) = (spans(mips), spans(layers), Vec::new());
    for aspect in BTreeSet::from_iter(parts().flat_map(|part| &part.aspects)) {
        for &(base_layer, layer_count) in &layer_spans {
            all.extend(mip_spans.iter().map(|&(base_mip, mip_count)| Subresource {
                aspects: vec![aspect.clone()],
                base_mip,
                mip_count,
                base_layer,
                layer_count,
            }));
        }
    }
    let mut kept = Vec::from_iter(0..all.len());
    kept.sort_by_cached_key(|row| {
        named.iter().filter(|at| !touches(&events[**at], &all[*row])).count()
    });
    let row = |position: usize| {
        let (part, (layouts, contents, touched)) = (all[position].clone(), Default::default());
        Row {
            label: part.to_string(),
            layouts,
            contents,
            touched,
            part,
            state: (0, Contents::Unknown),
        }
    };
    (BTreeSet::from_iter(kept.into_iter().take(MAX_ROWS)).into_iter().map(row).collect(), all.len())
}
