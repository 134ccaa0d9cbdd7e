//! Findings that the user does not want to see again.

use super::rule::RULES;
use super::{FORMAT_VERSION, Finding, input};
use rustc_hash::FxHashSet;
use serde::Deserialize;
use std::path::Path;
use std::str::FromStr;
use wildmatch::WildMatch;

/// One pattern, written as `RULE`, `object:NAME`, `RULE:NAME` or `FINGERPRINT`. A rule and a name
/// may hold `*` and `?`.
#[derive(Clone, Debug, PartialEq)]
pub enum Suppression {
    Matching { rule: WildMatch, object: Option<WildMatch> },
    Fingerprint(String),
}

impl FromStr for Suppression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (head, name) = text.split_once(':').map_or((text, None), |it| (it.0, Some(it.1)));
        let rule = WildMatch::new(if head == "object" && name.is_some() { "*" } else { head });
        if RULES.iter().any(|known| rule.matches(known.name)) {
            Ok(Self::Matching { rule, object: name.map(WildMatch::new) })
        } else if text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(Self::Fingerprint(text.to_lowercase()))
        } else {
            let rules = Vec::from_iter(RULES.iter().map(|rule| rule.name)).join(", ");
            Err(format!(
                "'{text}' is not RULE, object:NAME, RULE:NAME or a fingerprint; the rules are {rules}"
            ))
        }
    }
}

impl Suppression {
    fn hides(&self, finding: &Finding) -> bool {
        match self {
            Self::Fingerprint(fingerprint) => *fingerprint == finding.fingerprint,
            Self::Matching { rule, object } => {
                let mut names = finding.objects.iter().filter_map(|object| object.name.as_deref());
                rule.matches(&finding.rule)
                    && object.as_ref().is_none_or(|pattern| names.any(|name| pattern.matches(name)))
            }
        }
    }
}

/// Patterns and baselines together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suppressions {
    pub patterns: Vec<Suppression>,
    baseline: FxHashSet<String>,
}

/// A comma-separated list of patterns.
impl FromStr for Suppressions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let patterns = text.split(',').filter(|part| !part.trim().is_empty()).map(str::parse);
        Ok(Self { patterns: patterns.collect::<Result<_, _>>()?, ..Self::default() })
    }
}

impl Suppressions {
    pub fn hides(&self, finding: &Finding) -> bool {
        self.baseline.contains(&finding.fingerprint)
            || self.patterns.iter().any(|it| it.hides(finding))
    }

    /// Adds a file of patterns, one a line. A line that starts with `#` is a comment.
    pub fn add_file(&mut self, path: &Path) -> Result<(), String> {
        each_line(path, |line| {
            if !line.starts_with('#') {
                self.patterns.push(line.parse()?);
            }
            Ok(())
        })
    }

    /// Adds every finding of a findings file.
    pub fn add_baseline(&mut self, path: &Path) -> Result<(), String> {
        #[derive(Deserialize)]
        struct Known {
            version: Option<u32>,
            fingerprint: String,
        }
        each_line(path, |line| {
            let known: Known = serde_json::from_str(line).map_err(|error| {
                format!("not a finding as `audit --format jsonl` writes it: {error}")
            })?;
            if let Some(version) = known.version.filter(|version| *version > FORMAT_VERSION) {
                return Err(format!(
                    "findings of version {version} are newer than this release reads"
                ));
            }
            self.baseline.insert(known.fingerprint);
            Ok(())
        })
    }
}

fn each_line(path: &Path, mut take: impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
    let text = input::read_text(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    lines.try_for_each(|(number, line)| {
        take(line).map_err(|cause| format!("{}:{number}: {cause}", path.display()))
    })
}
