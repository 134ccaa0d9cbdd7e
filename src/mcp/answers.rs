//! Each tool's question to the query library.

use super::reply::{BUDGET, Reply};
use super::requests::{self, slice};
use crate::finding::excerpt::SourceFolders;
use crate::finding::rule::RULES;
use crate::finding::text::Renderer;
use crate::finding::{Finding, Source};
use crate::query::json::for_each_value;
use crate::query::{
    CallFilter, Capabilities, Capture, Conversion, EventFilter, FindingFilter, ObjectFilter,
    Options, Slice, Symbolizer,
};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::path::PathBuf;

const MAX_CALLERS: usize = 4;

/// Where the server may look for source code and symbols.
pub struct Desk {
    pub sources: SourceFolders,
    pub debug_folders: Vec<PathBuf>,
    pub shader_folders: Vec<PathBuf>,
}

fn with_warnings(mut reply: Reply, captures: &[&Capture]) -> Result<Reply> {
    for capture in captures {
        let flaws = capture.flaws().into_iter();
        reply.warnings.extend(flaws.map(|flaw| format!("{}: {flaw}", capture.path().display())));
    }
    Ok(reply)
}

impl Desk {
    pub fn info(&self, request: requests::Trace) -> Result<Reply> {
        let capture = Capture::open(request.file_path)?;
        let (mut info, mut reply) = (json!(capture.info()), Reply::default());
        // As a list, so that it is the rarest that are cut.
        let mut counts = Vec::from_iter(&capture.info().call_counts);
        counts.sort_by_key(|(_, count)| Reverse(**count));
        (info["call_counts"], info["file_size"]) = (json!(counts), capture.size().into());
        reply.put_all(info);
        with_warnings(reply, &[&capture])
    }

    pub fn findings(&self, request: requests::Findings) -> Result<Reply> {
        let rules = Vec::from_iter(RULES.iter().map(|rule| rule.name));
        if let Some(rule) = request.rule.as_deref().filter(|rule| !rules.contains(rule)) {
            bail!("there is no rule '{rule}'; the rules are {}", rules.join(", "));
        }
        let filter = FindingFilter {
            slice: slice(request.frame_range, request.submit_range)?,
            rules: Vec::from_iter(request.rule),
            object: request.object.map(String::from),
            least_severity: request.min_severity,
            ..FindingFilter::default()
        };
        let capture = Capture::open(request.file_path)?;
        let audit = capture.findings(&filter, self.symbolizer())?;
        let mut reply = Reply::default();
        reply.put_all(json!(audit.coverage));
        let page = reply.page("findings", request.limit, request.cursor)?;
        with_warnings(page.fill(&self.by_severity(audit.findings)), &[&capture])
    }

    pub fn history(&self, request: requests::History) -> Result<Reply> {
        let (capture, object) = (Capture::open(request.file_path)?, String::from(request.object));
        let slice = slice(request.frame_range, request.submit_range)?;
        let (ids, mut names) = (capture.find(&object)?, capture.names(self.symbolizer()));
        let mut reply = Reply::default();
        if request.cursor.is_none() {
            let life = capture.life(&object, &slice, &mut names)?;
            reply.put("objects", self.brief(life.objects), BUDGET / 5);
            reply.put("findings", self.by_severity(life.findings), BUDGET / 2);
        }
        let mut page = reply.page("events", request.limit, request.cursor)?;
        let filter = EventFilter { slice, kinds: request.kinds, from: page.start.unwrap_or(0) };
        capture.history(&ids, &filter, &mut names, |position, event| {
            page.push(position, || self.brief_with(event, 1))
        })?;
        let mut reply = page.finish();
        if filter.slice == Slice::All && filter.kinds.is_empty() {
            reply.total =
                Some(ids.iter().map(|id| capture.history_length(*id)).sum::<Result<_, _>>()?);
        }
        with_warnings(reply, &[&capture])
    }

    pub fn calls(&self, request: requests::Calls) -> Result<Reply> {
        let capture = Capture::open(request.file_path)?;
        let mut page = Reply::default().page("calls", request.limit, request.cursor)?;
        let filter = CallFilter {
            slice: slice(request.frame_range, request.submit_range)?,
            names: request.names,
            object: request.object.map(String::from),
            label: request.label,
            from: page.start.or(request.from_index).unwrap_or(0),
        };
        capture.calls(&filter, &mut capture.names(self.symbolizer()), |call| {
            page.push(call.site.index, || self.brief_with(call, 1))
        })?;
        with_warnings(page.finish(), &[&capture])
    }

    pub fn arguments(&self, request: requests::Arguments) -> Result<Reply> {
        let (capture, index) = (Capture::open(request.file_path)?, request.index);
        let arguments = capture.arguments_at(index)?;
        let arguments = arguments
            .with_context(|| format!("no call has the index {index}; list_calls gives indices"))?;
        let Some(part) = arguments.pointer(&request.pointer) else {
            let names =
                arguments.as_object().into_iter().flat_map(|members| members.keys().cloned());
            bail!(
                "the call has nothing at '{}'; start with one of /{}",
                request.pointer,
                Vec::from_iter(names).join(", /")
            );
        };
        let mut reply = Reply::default();
        match part {
            Value::Array(elements) => {
                reply = reply.page("elements", request.limit, request.cursor)?.fill(elements)
            }
            value => reply.put("value", value, BUDGET),
        }
        with_warnings(reply, &[&capture])
    }

    pub fn objects(&self, request: requests::Objects) -> Result<Reply> {
        let capture = Capture::open(request.file_path)?;
        let mut page = Reply::default().page("objects", request.limit, request.cursor)?;
        let mut names = capture.names(self.symbolizer());
        let filter = ObjectFilter { kind: request.kind, name: request.name };
        let mut rest = (0..).zip(capture.objects(&filter)?).skip(page.start.unwrap_or(0) as usize);
        let _ = rest.try_for_each(|(position, id)| {
            page.push(position, || self.brief_with(names.object(id), 0))
        });
        with_warnings(page.finish(), &[&capture])
    }

    pub fn frames(&self, request: requests::Frames) -> Result<Reply> {
        let conversion =
            Conversion { slice: slice(request.frame_range, request.submit_range)?, names: true };
        ensure!(
            conversion.slice != Slice::All,
            "give frame_range, such as \"1-2\"; get_trace_info says which exist"
        );
        let capture = Capture::open(request.file_path)?;
        let inside = capture.periods().filter(|it| conversion.slice.contains(it.frame, it.submit));
        let mut reply = Reply::default();
        reply.put("calls_in_range", inside.map(|period| period.calls).sum::<u64>(), BUDGET);
        let mut page = reply.page("blocks", request.limit, request.cursor)?;
        capture.convert_each(&conversion, page.start.unwrap_or(0), |index, line| {
            page.push(index, || line)
        })?;
        with_warnings(page.finish(), &[&capture])
    }

    pub fn target(&self, request: requests::Target) -> Result<Reply> {
        let target = Capabilities::load(
            &request.target_path,
            request.profile.as_deref(),
            Options::default(),
        )?;
        let capture = Capture::open(request.file_path)?;
        let report = capture.check_target(&target, &mut capture.names(self.symbolizer()));
        let mut reply = Reply::default();
        reply.put_all(json!({"target": report.target, "needs_met": report.met, "unchecked": report.unchecked}));
        reply.put("promoted_to_core", report.promoted, BUDGET / 4);
        let page = reply.page("findings", request.limit, request.cursor)?;
        with_warnings(page.fill(&self.by_severity(report.findings)), &[&capture])
    }

    pub fn diff(&self, request: requests::Diff) -> Result<Reply> {
        let (a, b) = (Capture::open(request.file_path)?, Capture::open(request.other_file_path)?);
        let diff = a.diff(&b, &self.symbolizer())?;
        let (mut reply, mut sections) = (Reply::default(), self.brief(&diff));
        match request.section {
            Some(section) => {
                let names =
                    sections.as_object().into_iter().flat_map(|members| members.keys().cloned());
                let list = sections[&section].as_array();
                let list = list.with_context(|| {
                    format!("the sections are {}", Vec::from_iter(names).join(", "))
                })?;
                reply = reply.page("items", request.limit, request.cursor)?.fill(list);
            }
            None => {
                sections["alike"] = diff.is_alike().into();
                reply.put_all(sections);
            }
        }
        with_warnings(reply, &[&a, &b])
    }

    pub fn symbolizer(&self) -> Symbolizer {
        Symbolizer::new(&self.debug_folders)
    }

    fn by_severity(&self, mut findings: Vec<Finding>) -> Vec<Value> {
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings.iter().map(|finding| self.brief(finding)).collect()
    }

    pub fn brief(&self, item: impl Serialize) -> Value {
        self.brief_with(item, MAX_CALLERS)
    }

    /// An item without what only tools need, and with each call stack as a few lines of text.
    pub fn brief_with(&self, item: impl Serialize, callers: usize) -> Value {
        let renderer = Renderer { color: false, sources: SourceFolders::default() };
        let mut item = json!(item);
        for_each_value(&mut item, &mut |value| {
            let Some(members) = value.as_object_mut().filter(|it| it.contains_key("call")) else {
                return;
            };
            members.retain(|key, value| {
                !value.is_null() && !["version", "ordinal"].contains(&key.as_str())
            });
            if let Some(Ok(source)) = members.get("source").map(Source::deserialize) {
                let mut brief = json!({"at": renderer.place(&source.frame)});
                if let Some(line) =
                    self.sources.excerpt(&source.frame, 0).pop().filter(|_| callers == MAX_CALLERS)
                {
                    brief["code"] = line.text.trim().into();
                }
                if callers > 0 && !source.callers.is_empty() {
                    brief["callers"] =
                        source.callers.iter().take(callers).map(|it| renderer.place(it)).collect();
                }
                members["source"] = brief;
            }
        });
        item
    }
}
