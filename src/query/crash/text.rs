//! The views as lines of text, for a terminal or a page.

use super::*;
use crate::codec::Id;
use crate::finding::text::{Escaped, Renderer, counted};
use std::fmt::{self, Display};

/// How many callers of a call are shown.
const CALLERS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum View {
    /// The likely cause, its evidence, the signature, and what the dump lacks
    Summary,
    /// Labels and commands, each finished, in flight or not started
    Events,
    /// The driver's reports, and who owned each faulting address
    Faults,
    /// The shaders in flight, with their constants, descriptors and candidate accesses
    Shaders,
    /// Their SPIR-V with source lines, and the driver's machine code
    Disassembly,
    /// Buffers, images and memory, with their timelines
    Resources,
    /// Every API object
    Objects,
    /// What the audit had found
    Findings,
    /// The data that the application attached
    Blobs,
    /// The file, the program, the device and its driver
    Details,
}

/// A view as text. Characters that could steer a terminal are spelled out.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub title: String,
    pub lines: Vec<String>,
}

/// Displays an enum as its name in JSON, with spaces for underscores.
macro_rules! display_as_json {
    ($($type:ty),+) => {$(
        impl Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.pad(&json_name(self))
            }
        }
    )+};
}

display_as_json!(CauseKind, Confidence, Status, View);

fn json_name(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or("none").replace('_', " ")
}

fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

struct Page {
    renderer: Renderer,
    lines: Vec<String>,
}

impl Page {
    fn line(&mut self, depth: usize, text: impl Display) {
        self.lines.push(format!("{:1$}{2}", "", depth * 2, Escaped(&text.to_string())));
    }

    fn list<T: Display>(&mut self, heading: &str, items: impl IntoIterator<Item = T>) {
        for (at, item) in items.into_iter().enumerate() {
            if at == 0 {
                self.line(0, format_args!("{heading}:"));
            }
            self.line(1, format_args!("- {item}"));
        }
    }

    fn site(&mut self, depth: usize, heading: impl Display, site: &Site) {
        self.line(depth, format_args!("{heading}{}, frame {}", site.call, site.frame));
        if let Some(source) = &site.source {
            self.line(depth + 1, format_args!("at {}", self.renderer.place(&source.frame)));
            for caller in source.callers.iter().take(CALLERS) {
                self.line(depth + 1, format_args!("from {}", self.renderer.place(caller)));
            }
        }
    }

    fn action(&mut self, depth: usize, heading: &str, action: &Action) {
        let labels = joined(action.labels.iter().map(|label| format!("{label} > ")), "");
        self.site(depth, format_args!("{heading}{labels}"), &action.site);
        if action.arguments.is_object() {
            self.line(depth + 1, format_args!("with {}", action.arguments));
        }
    }

    fn summary(&mut self, summary: &Summary) {
        let cause = &summary.cause;
        self.line(0, &summary.headline);
        self.line(
            0,
            format_args!(
                "likely cause ({}, {} confidence): {}",
                cause.kind, cause.confidence, cause.message
            ),
        );
        self.line(0, format_args!("fix: {}", cause.fix));
        self.evidence(summary);
    }

    fn evidence(&mut self, summary: &Summary) {
        let cause = &summary.cause;
        self.list("evidence", &cause.evidence);
        cause.action.iter().for_each(|action| self.action(0, "command: ", action));
        cause.freed_at.iter().for_each(|site| self.site(0, "freed by: ", site));
        self.line(0, format_args!("signature: {}", summary.signature));
        self.list(
            "unmet waits",
            summary.unmet_waits.iter().map(|wait| {
                let values = wait.wanted.as_ref().zip(wait.reached.as_ref());
                let values =
                    values.map(|(wanted, reached)| format!(" to reach {wanted}, from {reached}"));
                format!("{} waits for {}{}", wait.at.queue, wait.object, values.unwrap_or_default())
            }),
        );
        self.list("not in this dump", &summary.gaps);
    }

    fn event(&mut self, depth: usize, event: &Event) {
        let start = if event.kind == EventKind::CommandBuffer { "start of " } else { "" };
        self.line(0, format_args!("{:13}{:2$}{start}{3}", event.status, "", depth * 2, event.name));
        event.children.iter().for_each(|child| self.event(depth + 1, child));
    }

    fn owner(&mut self, depth: usize, heading: impl Display, owner: &Owner) {
        let until = owner.until_frame.map_or("on".into(), |frame| format!("to frame {frame}"));
        let internal = if owner.is_internal { " (the driver's memory for it)" } else { "" };
        let (object, size) = (&owner.object, counted(owner.size, "byte"));
        self.line(
            depth,
            format_args!(
                "{heading}{object}{internal}: {size} at {}, from frame {} {until}",
                owner.address, owner.from_frame
            ),
        );
        owner.ended_by.iter().for_each(|site| self.site(depth + 1, "ended by ", site));
    }

    fn faults(&mut self, faults: &Faults) {
        self.list("the driver says", &faults.reports);
        self.list("shader abort messages", &faults.abort_messages);
        for fault in &faults.page_faults {
            self.line(0, format_args!("{} between {} and {}", fault.kind, fault.first, fault.last));
            fault.owners.iter().for_each(|owner| self.owner(1, "owner ", owner));
            fault.neighbours.iter().for_each(|owner| self.owner(1, "neighbour ", owner));
        }
        if faults.vendor_binary_size > 0 {
            self.line(
                0,
                format_args!(
                    "vendor binary: {}",
                    counted(faults.vendor_binary_size as u64, "byte")
                ),
            );
        }
    }

    fn shader(&mut self, depth: usize, shader: &Shader) {
        let hash = shader.hash.as_deref().unwrap_or("whose SPIR-V is not in the dump");
        self.line(
            depth,
            format_args!("{} shader {hash}, entry point {}", shader.stage, shader.entry_point),
        );
        if let Some(file) = &shader.debug_file {
            self.line(depth + 1, format_args!("debug information from {}", file.display()));
        }
        for Candidate { kind, instruction, source } in &shader.candidates {
            let source = source.as_ref().map(|line| format!(", {line}")).unwrap_or_default();
            self.line(
                depth + 1,
                format_args!("candidate {kind} at instruction {instruction}{source}"),
            );
        }
    }

    fn shaders(&mut self, group: &ShadersInFlight) {
        let count = counted(group.action_count as u64, "action");
        self.line(0, format_args!("{}, in {count}", joined(&group.objects, " and ")));
        group.shaders.iter().for_each(|shader| self.shader(1, shader));
        for Invocation { action, push_constants, pointers, descriptors } in &group.actions {
            self.action(1, "", action);
            if !push_constants.is_empty() {
                self.line(2, format_args!("push constants {}", joined(push_constants, " ")));
            }
            for Pointer { offset, address, owner } in pointers {
                self.owner(2, format_args!("at offset {offset}, {address} points into "), owner);
            }
            for it in descriptors {
                let access = if it.is_written { "written" } else { "read" };
                let contents =
                    it.kind.as_ref().map(|kind| format!("{kind}, {}", joined(&it.objects, " in ")));
                let (contents, state) = (
                    contents.unwrap_or("unknown".into()),
                    if it.is_destroyed { " (destroyed)" } else { "" },
                );
                self.line(
                    2,
                    format_args!(
                        "set {}, binding {}[{}], {access}: {contents}{state}",
                        it.set, it.binding, it.element
                    ),
                );
            }
        }
    }

    fn listing(&mut self, listing: &Listing) {
        self.shader(0, &listing.shader);
        listing.disassembly.iter().for_each(|line| self.line(0, line));
        for code in &listing.driver_code {
            self.line(
                0,
                format_args!(
                    "{} of pipeline {}: {}",
                    code.name, code.pipeline, code.representation
                ),
            );
            code.text.lines().for_each(|line| self.line(1, line.replace('\t', "    ")));
        }
    }

    fn story(&mut self, story: &ObjectStory, has_timeline: bool) {
        let size =
            story.size.map(|size| format!(", {}", counted(size, "byte"))).unwrap_or_default();
        let value = story.value.as_ref().map(|value| format!(", at {value}")).unwrap_or_default();
        let state = if story.is_destroyed { ", destroyed" } else { "" };
        self.line(0, format_args!("{}{size}{value}{state}", story.object));
        if has_timeline {
            story.addresses.iter().for_each(|it| {
                self.line(1, format_args!("{} at {}", counted(it.size, "byte"), it.address))
            });
            story
                .timeline
                .iter()
                .for_each(|step| self.site(1, format_args!("{}: ", step.what), &step.site));
        }
    }

    fn details(
        &mut self,
        Details { file, format_version, writer, time, program, device, .. }: &Details,
    ) {
        self.line(
            0,
            format_args!(
                "file: {}, version {format_version}, by {writer} at {time}",
                file.display()
            ),
        );
        self.line(
            0,
            format_args!(
                "program: {}, process {}, on {}",
                program.name, program.process, program.system
            ),
        );
        self.line(
            0,
            format_args!("application: '{}', engine '{}'", device.application, device.engine),
        );
        self.line(
            0,
            format_args!(
                "device: {} ({:04x}:{:04x}), Vulkan {}",
                device.name, device.vendor_id, device.device_id, device.api_version
            ),
        );
        self.line(0, format_args!("driver: {} ({:#x})", device.driver, device.driver_version));
        self.line(0, format_args!("extensions: {}", device.extensions.join(", ")));
        self.line(0, format_args!("tier: {}", json_name(&program.tier)));
        self.line(0, format_args!("marks: {}", json_name(&device.means.marks)));
        let means = serde_json::json!(device.means);
        let others = means.as_object().into_iter().flatten().filter(|it| *it.1 == true);
        self.list("other means", others.map(|it| it.0.replace('_', " ")));
    }
}

impl Crash {
    fn stories(&self, view: View, only: Option<&str>) -> Vec<ObjectStory> {
        self.find(only, view == View::Resources)
            .into_iter()
            .filter_map(|id: Id| self.story(id))
            .collect()
    }

    /// A view as JSON. `only` picks objects as for [`Self::find`], or a shader by its hash.
    pub fn json(&self, view: View, extent: Extent, only: Option<&str>) -> serde_json::Value {
        use serde_json::json;
        match view {
            View::Summary => json!(self.summary()),
            View::Events => json!(self.events(extent)),
            View::Faults => json!(self.faults()),
            View::Shaders => json!(self.shaders()),
            View::Disassembly => json!(self.listings(only.unwrap_or_default())),
            View::Resources | View::Objects => json!(self.stories(view, only)),
            View::Findings => json!(self.findings()),
            View::Blobs => json!(self.blobs()),
            View::Details => json!(self.details()),
        }
    }

    fn page(&self) -> Page {
        Page { renderer: Renderer { color: false, sources: self.sources.clone() }, lines: vec![] }
    }

    /// The summary as text, without its headline, cause and fix.
    pub(crate) fn grounds(&self, summary: &Summary) -> Section {
        let mut page = self.page();
        page.evidence(summary);
        Section { title: "Summary".into(), lines: page.lines }
    }

    /// A view as text, with no lines if the dump has nothing for it.
    pub fn section(&self, view: View, extent: Extent, only: Option<&str>) -> Section {
        let mut page = self.page();
        match view {
            View::Summary => page.summary(&self.summary()),
            View::Events => self.events(extent).iter().for_each(|event| page.event(0, event)),
            View::Faults => page.faults(&self.faults()),
            View::Shaders => self.shaders().iter().for_each(|group| page.shaders(group)),
            View::Disassembly => {
                self.listings(only.unwrap_or_default()).iter().for_each(|it| page.listing(it))
            }
            View::Resources | View::Objects => {
                let has_timelines =
                    view == View::Resources || only.is_some() || extent == Extent::Whole;
                self.stories(view, only).iter().for_each(|story| page.story(story, has_timelines))
            }
            View::Findings => {
                let text = joined(self.findings().iter().map(|it| page.renderer.finding(it)), "\n");
                page.lines.extend(text.lines().map(String::from));
            }
            View::Blobs => {
                for BlobInfo { name, metadata, size, preview, .. } in self.blobs() {
                    page.line(
                        0,
                        format_args!("'{name}' ({metadata}), {}", counted(size as u64, "byte")),
                    );
                    preview.lines().for_each(|line| page.line(1, line));
                }
            }
            View::Details => page.details(&self.details()),
        }
        let name = view.to_string();
        Section { title: name[..1].to_uppercase() + &name[1..], lines: page.lines }
    }
}
