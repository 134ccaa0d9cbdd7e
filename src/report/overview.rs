//! Calls by frame, or by submit for a program that never presents.

use crate::finding::text::counted;
use crate::finding::{Finding, Severity};
use crate::query::{Capture, Ranges};
use indicatif::HumanBytes;
use serde_json::{Value, json};

/// Beyond this many frames, a bar stands for several.
const MAX_BARS: u64 = 240;

#[derive(Clone, Default)]
struct Bar {
    calls: u64,
    draws: u64,
    dispatches: u64,
    barriers: u64,
    uploaded_bytes: u64,
    findings: u64,
    severity: Option<Severity>,
}

pub fn of(capture: &Capture, findings: &[Finding]) -> Value {
    let info = capture.info();
    let by_frame = info.frames > 0;
    let (unit, first, last) = if by_frame {
        ("frame", info.first_frame, info.last_frame)
    } else {
        ("submit", info.first_submit, *info.submit_numbers().end())
    };
    let width = (last.saturating_sub(first) / MAX_BARS) + 1;
    let position = |frame: u64, submit: u64| {
        let number = if by_frame { frame } else { submit };
        (number.min(last).saturating_sub(first) / width) as usize
    };
    let mut bars = vec![Bar::default(); position(last, last) + 1];
    for period in capture.periods() {
        let bar = &mut bars[position(period.frame, period.submit)];
        bar.calls += period.calls;
        bar.draws += period.draws;
        bar.dispatches += period.dispatches;
        bar.barriers += period.barriers;
        bar.uploaded_bytes = bar.uploaded_bytes.saturating_add(period.uploaded_bytes);
    }
    for finding in findings {
        let bar = &mut bars[position(finding.at.frame, finding.submit)];
        (bar.findings, bar.severity) = (bar.findings + 1, bar.severity.max(Some(finding.severity)));
    }
    let bars = bars.iter().zip(0..).map(|(bar, position)| {
        let start = first + position * width;
        let description = format!(
            "{unit} {}: {}; recorded {} draws, {} dispatches and {} barriers; the host wrote {}; {} first seen",
            Ranges::from(start..=last.min(start.saturating_add(width - 1))),
            counted(bar.calls, "call"),
            bar.draws,
            bar.dispatches,
            bar.barriers,
            HumanBytes(bar.uploaded_bytes),
            counted(bar.findings, "finding"),
        );
        json!({"calls": bar.calls, "description": description, "severity": bar.severity})
    });
    json!({"title": format!("Calls by {unit}"), "bars": Value::from_iter(bars)})
}
