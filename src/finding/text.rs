//! Findings as a compiler would print them.

use super::excerpt::SourceFolders;
use super::{
    ByteRange, CallRef, Coverage, Finding, Frame, ObjectRef, Severity, Source, Subresource,
};
use anstyle::{AnsiColor, Style};
use std::fmt::{self, Display, Formatter, Write};
use std::path::Path;

/// The JSON has the rest.
const MAX_CALLERS: usize = 3;
const BOLD: Style = Style::new().bold();
const MARGIN: Style = AnsiColor::Blue.on_default().bold();
const FIX: Style = AnsiColor::Green.on_default().bold();

/// Text from an application, with every character that could steer a terminal spelled out.
#[derive(Clone, Copy)]
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || reorders {
                write!(out, "{}", character.escape_default())
            } else {
                out.write_char(character)
            }
        })
    }
}

/// A count with its noun, such as "1 frame" or "2 frames".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Display for Severity {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

impl Display for Subresource {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let span = |noun: &str, first: u32, count: u32| match count {
            0 | 1 => format!("{noun} {first}"),
            _ => format!("{noun}s {first}-{}", first.saturating_add(count - 1)),
        };
        let mips = span("mip", self.base_mip, self.mip_count);
        let layers = span("layer", self.base_layer, self.layer_count);
        write!(out, "{}, {mips}, {layers}", Escaped(&self.aspects.join("+")))
    }
}

impl Display for ByteRange {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{} at offset {}", counted(self.size, "byte"), self.offset)
    }
}

impl Display for ObjectRef {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{} {}", Escaped(&self.kind), self.id)?;
        if let Some(name) = &self.name {
            write!(out, " '{}'", Escaped(name))?;
        }
        if let Some(subresource) = &self.subresource {
            write!(out, " ({subresource})")?;
        }
        if let Some(bytes) = self.bytes {
            write!(out, " ({bytes})")?;
        }
        Ok(())
    }
}

impl Display for CallRef {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}, frame {}", Escaped(&self.call), self.frame)?;
        self.index.map_or(Ok(()), |index| write!(out, ", index {index}"))
    }
}

/// By default without colour, and quoting no source.
#[derive(Clone, Debug, Default)]
pub struct Renderer {
    pub color: bool,
    pub sources: SourceFolders,
}

impl Renderer {
    /// Whole lines. Print an empty one between findings.
    pub fn finding(&self, finding: &Finding) -> String {
        let title = format!("{}[{}]", finding.severity, Escaped(&finding.rule));
        let mut lines = vec![format!(
            "{}: {}",
            self.paint(severity_style(finding.severity), title),
            self.paint(BOLD, Escaped(&finding.message)),
        )];
        lines.push(self.row(BOLD, "at", &finding.at));
        lines.extend(finding.at.source.iter().flat_map(|source| self.source(source, 1)));
        lines.extend(finding.objects.iter().map(|object| self.row(BOLD, "object", object)));
        if !finding.labels.is_empty() {
            lines.push(self.row(BOLD, "labels", Escaped(&finding.labels.join(" > "))));
        }
        for related in &finding.related {
            lines.push(self.row(BOLD, &related.role, &related.at));
            lines.extend(related.at.source.iter().flat_map(|source| self.source(source, 0)));
        }
        lines.push(self.row(FIX, "fix", Escaped(&finding.fix)));
        let (times, fingerprint) = (counted(finding.count, "time"), Escaped(&finding.fingerprint));
        lines.push(self.row(BOLD, "seen", format_args!("{times}; fingerprint {fingerprint}")));
        lines.join("\n") + "\n"
    }

    /// Whole lines: how many findings, in how much work, and what went unchecked.
    pub fn summary(&self, findings: &[Finding], coverage: &Coverage) -> String {
        let tally = |severity: Severity| {
            let count = findings.iter().filter(|finding| finding.severity == severity).count();
            let style = if count == 0 { Style::new() } else { severity_style(severity) };
            self.paint(style, counted(count as u64, &severity.to_string()))
        };
        let mut text = format!(
            "vkwitness: {} in {} and {}\n",
            [Severity::Error, Severity::Warning, Severity::Note].map(tally).join(", "),
            counted(coverage.frames, "frame"),
            counted(coverage.submits, "submit"),
        );
        for (reason, count) in &coverage.unchecked {
            text += &format!("  unchecked: {count} {}\n", Escaped(reason));
        }
        text
    }

    /// Such as `src/shadow.rs:120 in draw_cascade`, or the module and offset without symbols.
    pub fn place(&self, frame: &Frame) -> String {
        let mut place = match (&frame.file, frame.line) {
            (Some(file), Some(line)) => format!("{}:{line}", self.sources.relative(file)),
            _ => {
                let module = Path::new(&frame.module).file_name().unwrap_or_default();
                format!("{}+{:#x}", module.display(), frame.offset)
            }
        };
        place.extend(frame.function.iter().flat_map(|function| [" in ", function]));
        Escaped(&place).to_string()
    }

    fn source(&self, source: &Source, context: u32) -> Vec<String> {
        let margin = |text: &str| self.paint(MARGIN, format_args!("{text:>11}"));
        let mut lines = vec![format!("{} {}", margin("-->"), self.place(&source.frame))];
        let excerpt = self.sources.excerpt(&source.frame, context);
        let indent_of = |text: &str| text.len() - text.trim_start_matches(' ').len();
        let filled = excerpt.iter().filter(|line| !line.text.trim().is_empty());
        let indent = filled.map(|line| indent_of(&line.text)).min().unwrap_or(0);
        for line in &excerpt {
            let text = line.text.get(indent..).unwrap_or_default().trim_end();
            let quoted = format!("{} {}", margin(&format!("{} |", line.number)), Escaped(text));
            lines.push(quoted.trim_end().into());
            if context > 0 && Some(line.number) == source.frame.line {
                let carets = self.paint(MARGIN, "^".repeat(text.trim_start().chars().count()));
                lines.push(format!("{} {}{carets}", margin("|"), " ".repeat(indent_of(text))));
            }
        }
        let callers = source.callers.iter().take(MAX_CALLERS);
        lines.extend(callers.map(|frame| format!("{} from {}", margin("="), self.place(frame))));
        lines
    }

    fn row(&self, style: Style, heading: &str, text: impl Display) -> String {
        let heading = Escaped(heading).to_string();
        format!("{} {text}", self.paint(style, format_args!("{heading:>10}:")))
    }

    fn paint(&self, style: Style, text: impl Display) -> String {
        if self.color { format!("{style}{text}{style:#}") } else { text.to_string() }
    }
}

fn severity_style(severity: Severity) -> Style {
    let color = match severity {
        Severity::Error => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Note => AnsiColor::Cyan,
    };
    color.on_default().bold()
}
