//! One offline HTML page about a crash dump. It has no script: each view is its text, escaped.

use crate::finding::text::Escaped;
use crate::query::crash::{Crash, Extent, Section, Status, View};
use clap::ValueEnum;

/// Of each view.
const MAX_LINES: usize = 3000;

fn escape(text: &str) -> String {
    Escaped(text).to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn card(view: View, Section { title, lines }: Section) -> String {
    let in_flight = Status::InFlight.to_string();
    let row = |line: &String| {
        let indent = line.len() - line.trim_start_matches(' ').len();
        let class = match view {
            View::Events if line.starts_with(&in_flight) => "here",
            View::Disassembly if line.contains("; <- ") => "here",
            View::Events => "faint",
            View::Disassembly | View::Objects | View::Details => "",
            _ if indent == 0 => "heading",
            _ => "",
        };
        format!("<span class=\"{class}\" style=\"--indent:{indent}ch\">{} </span>", escape(line))
    };
    let rows = String::from_iter(lines.iter().take(MAX_LINES).map(row));
    let note = match lines.len().checked_sub(MAX_LINES + 1) {
        Some(_) => {
            format!("<p class=\"faint\"><code>vkwitness crash --view {view}</code> has more.</p>")
        }
        None => String::new(),
    };
    let is_long = matches!(view, View::Disassembly | View::Resources | View::Objects);
    let open = if is_long { "" } else { " open" };
    format!(
        "<details class=\"card\"{open}><summary>{title}</summary><pre>{rows}</pre>{note}</details>\n"
    )
}

pub fn html(crash: &Crash) -> String {
    let summary = crash.summary();
    let file = crash.details().file;
    let title = escape(&file.file_name().unwrap_or_default().to_string_lossy());
    let sections = View::value_variants().iter().map(|&view| match view {
        View::Summary => (view, crash.grounds(&summary)),
        _ => (view, crash.section(view, Extent::Brief, None)),
    });
    let cards =
        sections.filter(|it| !it.1.lines.is_empty()).map(|(view, section)| card(view, section));
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · vkwitness</title>
<style>{style}</style>
</head>
<body>
<header><h1>{title}</h1><span class="badge error">{kind}</span><span class="badge">{confidence} confidence</span></header>
<main class="dump">
<p class="faint">{headline}</p>
<div class="card error"><p><b>Likely cause:</b> {message}</p><p class="fix"><b>Fix:</b> {fix}</p></div>
{cards}</main>
</body>
</html>
"#,
        style = include_str!("page.css"),
        kind = summary.cause.kind,
        confidence = summary.cause.confidence,
        headline = escape(&summary.headline),
        message = escape(&summary.cause.message),
        fix = escape(&summary.cause.fix),
        cards = String::from_iter(cards),
    )
}
