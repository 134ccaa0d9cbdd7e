//! `vkwitness run`, and the findings that it leaves.

use std::path::Path;

use vkwitness::finding::{CallRef, Finding, Frame, Severity};

use super::{Checked, Folder, Outcome, Program, vkwitness};

pub const CAPTURE: &str = "capture.gfxr";
const FINDINGS_SUFFIX: &str = ".findings.jsonl";

pub struct Witnessed {
    pub outcome: Outcome,
    /// Of every instance.
    pub findings: Vec<Finding>,
}

impl Program {
    pub fn witnessed(&self, options: &[&str]) -> Program {
        self.under(vkwitness(&["run", "-o", CAPTURE]).args(options).args(["--"]))
    }

    /// With the layer of [`Folder::with_layer_registered`] on, but without `run`.
    pub fn registered(self, home: &Folder) -> Program {
        (self.env("XDG_DATA_HOME", home.path("")).env("VKWITNESS", "1"))
            .env("VKWITNESS_CAPTURE_FILE", CAPTURE)
            .env("VKWITNESS_CAPTURE_FILE_TIMESTAMP", "false")
    }
}

impl Folder {
    /// A folder to use as `XDG_DATA_HOME`, in which the layer is installed.
    pub fn with_layer_registered() -> Self {
        let home = Self::new();
        home.run(&vkwitness(&["install"]).env("XDG_DATA_HOME", home.path(""))).exits_with(0);
        home
    }

    /// Captures and audits a program, which must end with `status`.
    #[track_caller]
    pub fn witness(&self, program: &Program, status: i32) -> Checked<Witnessed> {
        self.witness_with(&[], program, status)
    }

    #[track_caller]
    pub fn witness_with(
        &self,
        options: &[&str],
        program: &Program,
        status: i32,
    ) -> Checked<Witnessed> {
        let outcome = self.run(&program.witnessed(options)).unless_skipped()?.exits_with(status);
        assert!(self.path("capture.findings.jsonl").exists(), "no findings file from {outcome}");
        assert_eq!(self.path(CAPTURE).exists(), !options.contains(&"--no-capture"), "{outcome}");
        Ok(Witnessed { outcome, findings: self.findings() })
    }

    /// The findings that were made live. Each file of them must equal the audit of its capture.
    pub fn findings(&self) -> Vec<Finding> {
        self.findings_after(|_| {})
    }

    /// The same for the layer on its own, which leaves addresses for the program to resolve.
    pub fn findings_without_sources(&self) -> Vec<Finding> {
        self.findings_after(|finding| finding.calls_mut().for_each(|call| call.source = None))
    }

    fn findings_after(&self, adjust: fn(&mut Finding)) -> Vec<Finding> {
        let mut all = Vec::new();
        for name in self.files(FINDINGS_SUFFIX) {
            let mut live = self.live_findings(&name);
            live.iter_mut().for_each(adjust);
            let capture = name.replace(FINDINGS_SUFFIX, ".gfxr");
            if self.path(&capture).exists() {
                let mut offline = self.audit(&capture);
                offline.iter_mut().for_each(adjust);
                assert!(live == offline, "{capture}\nlive: {live:#?}\noffline: {offline:#?}");
            }
            all.extend(live);
        }
        all
    }

    pub fn live_findings(&self, file: &str) -> Vec<Finding> {
        parse(&std::fs::read_to_string(self.path(file)).unwrap())
    }

    pub fn audit(&self, capture: &str) -> Vec<Finding> {
        let outcome = self.run(&vkwitness(&["audit", capture, "--format", "jsonl"]));
        let findings = parse(&outcome.stdout);
        outcome.exits_with(findings.iter().any(|it| it.severity > Severity::Note).into());
        findings
    }
}

fn parse(jsonl: &str) -> Vec<Finding> {
    let finding =
        |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    jsonl.lines().map(finding).collect()
}

impl Witnessed {
    #[track_caller]
    pub fn assert_silent(&self) {
        assert!(self.findings.is_empty(), "expected no finding from {}", self.outcome);
    }

    #[track_caller]
    pub fn only_finding(&self) -> &Finding {
        assert!(self.findings.len() == 1, "expected one finding from {}", self.outcome);
        &self.findings[0]
    }
}

/// The lines of source that a call passed through in files under `folder`, innermost first.
pub fn lines_under(call: &CallRef, folder: &str) -> Vec<String> {
    let stack =
        call.source.iter().flat_map(|source| [&source.frame].into_iter().chain(&source.callers));
    let text = |frame: &Frame| {
        let file = frame
            .file
            .as_ref()
            .filter(|file| file.contains(folder) && !file.contains("/support/"))?;
        let source =
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).ok()?;
        source
            .lines()
            .nth((frame.line? as usize).checked_sub(1)?)
            .map(|line| line.trim().to_owned())
    };
    stack.filter_map(text).collect()
}
