//! Findings as SARIF 2.1.0, for code scanning services and editors.

use super::Audit;
use crate::finding::excerpt::SourceFolders;
use crate::finding::rule::RULES;
use crate::finding::{CallRef, Finding, Frame};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::path::Path;

const ESCAPED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

impl Audit {
    /// Source files under the first of `sources` get relative addresses, which is how services
    /// match them to a repository. A finding without a source line is placed in `capture`.
    pub fn to_sarif(&self, capture: &Path, sources: &SourceFolders) -> Value {
        let log = Log { capture: &capture.to_string_lossy(), sources };
        let rules =
            RULES.iter().map(|it| json!({"id": it.name, "shortDescription": message(it.meaning)}));
        let unchecked = self.coverage.unchecked.iter().map(|(reason, count)| {
            json!({"level": "note", "message": message(&format!("unchecked: {count} {reason}"))})
        });
        let flaws = self
            .flaws
            .iter()
            .map(|it| json!({"level": "warning", "message": message(&it.to_string())}));
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {
                    "name": "vkwitness",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": Value::from_iter(rules),
                }},
                "invocations": [{
                    "executionSuccessful": true,
                    "toolExecutionNotifications": Value::from_iter(flaws.chain(unchecked)),
                }],
                "results": Value::from_iter(self.findings.iter().map(|finding| log.result(finding))),
            }],
        })
    }
}

/// In SARIF, square brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    let escapes = [("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")];
    json!({"text": escapes.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))})
}

struct Log<'a> {
    capture: &'a str,
    sources: &'a SourceFolders,
}

impl Log<'_> {
    fn result(&self, finding: &Finding) -> Value {
        let related = finding.related.iter().zip(0..).map(|(related, id)| {
            let mut location = self.call(&related.at, &format!("{}: {}", related.role, related.at));
            location["id"] = json!(id);
            location
        });
        let mut result = json!({
            "ruleId": finding.rule,
            "level": finding.severity,
            "message": message(&format!("{}\nFix: {}", finding.message, finding.fix)),
            "locations": [self.call(&finding.at, &finding.at.to_string())],
            "relatedLocations": Value::from_iter(related),
            "occurrenceCount": finding.count.max(1),
            "partialFingerprints": {"vkwitness/v1": finding.fingerprint},
            "properties": {
                "frame": finding.at.frame,
                "index": finding.at.index,
                "objects": finding.objects,
                "labels": finding.labels,
            },
        });
        if let Some(source) = finding.at.source.as_ref().filter(|it| !it.callers.is_empty()) {
            let frames = std::iter::once(&source.frame).chain(&source.callers);
            let frames =
                frames.map(|it| json!({"location": self.location(Some(it)), "module": it.module}));
            result["stacks"] = json!([{"frames": Value::from_iter(frames)}]);
        }
        result
    }

    fn call(&self, call: &CallRef, text: &str) -> Value {
        let mut location = self.location(call.source.as_ref().map(|source| &source.frame));
        location["message"] = message(text);
        location
    }

    fn location(&self, frame: Option<&Frame>) -> Value {
        let line = frame
            .and_then(|frame| Some((frame.file.as_deref()?, frame.line.filter(|it| *it > 0)?)));
        let path = self.sources.relative(line.map_or(self.capture, |line| line.0));
        let scheme = if path.starts_with('/') { "file://" } else { "" };
        let uri = format!("{scheme}{}", utf8_percent_encode(path, ESCAPED_IN_PATHS));
        let mut location = json!({"physicalLocation": {"artifactLocation": {"uri": uri}}});
        if let Some((_, line)) = line {
            location["physicalLocation"]["region"] = json!({"startLine": line});
        }
        if let Some(function) = frame.and_then(|frame| frame.function.as_ref()) {
            location["logicalLocations"] =
                json!([{"fullyQualifiedName": function, "kind": "function"}]);
        }
        location
    }
}
