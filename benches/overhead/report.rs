//! The Markdown tables.

use crate::measure::{Sample, Tool};
use crate::workloads::Workload;

pub struct Row {
    pub workload: &'static Workload,
    /// Indexed by [`Tool`].
    pub samples: Vec<Option<Sample>>,
}

impl Row {
    /// NaN, which prints as a dash, where the tool failed.
    fn of(&self, tool: Tool, field: fn(&Sample) -> f64) -> f64 {
        self.samples[tool as usize].as_ref().map_or(f64::NAN, field)
    }

    fn added(&self, tool: Tool, field: fn(&Sample) -> f64) -> f64 {
        self.of(tool, field) - self.of(Tool::Bare, field)
    }

    fn ratio(&self, tools: [Tool; 2]) -> String {
        let [theirs, ours] = tools.map(|tool| self.added(tool, |it| it.frame_ms));
        rounded(if theirs > 0.0 { ours / theirs } else { f64::NAN })
    }

    /// What the frames took of a total, once start-up has had its share.
    fn per_frame(&self, startup: &Row, tool: Tool, total: fn(&Sample) -> f64) -> f64 {
        (self.of(tool, total) - startup.of(tool, total)) / self.of(tool, |it| it.frames)
    }
}

pub fn print(startup: &Row, rows: &[Row]) {
    println!(
        "\nCapture and audit, against GFXReconstruct's capture. Pairs read peer / vkwitness.\n"
    );
    table(startup, rows, [Tool::GfxReconstruct, Tool::Vkwitness]);
    chart(rows);
    if startup.samples.len() == Tool::ALL.len() {
        println!("\nAudit alone, against synchronisation and lifetime validation.\n");
        table(startup, rows, [Tool::SyncValidation, Tool::AuditAlone]);
    }
}

/// In Mermaid's notation, with a line at the goal.
fn chart(rows: &[Row]) {
    let list = |item: fn(&Row) -> String| Vec::from_iter(rows.iter().map(item)).join(", ");
    println!("\n```mermaid\nxychart-beta");
    println!("  x-axis [{}]", list(|row| format!("{:?}", row.workload.name)));
    println!("  y-axis \"Time added, over GFXReconstruct's\"");
    println!("  bar [{}]", list(|row| row.ratio([Tool::GfxReconstruct, Tool::Vkwitness])));
    println!("  line [{}]\n```", list(|_| "0.25".into()));
}

fn table(startup: &Row, rows: &[Row], tools: [Tool; 2]) {
    let pair = |figure: &dyn Fn(Tool) -> f64| tools.map(|tool| rounded(figure(tool))).join(" / ");
    println!(
        "| One frame | Bare, ms | Time added, ms | Ratio | Slowest in 100, ms | CPU added, ms | Peak memory added, MiB | File, MiB |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for row in rows {
        let time_added = |tool| row.added(tool, |it| it.frame_ms);
        let cpu = |tool| row.per_frame(startup, tool, |it| it.cpu_ms);
        let cells = [
            row.workload.title.into(),
            rounded(row.of(Tool::Bare, |it| it.frame_ms)),
            pair(&time_added),
            row.ratio(tools),
            pair(&|tool| row.added(tool, |it| it.slow_ms)),
            pair(&|tool| cpu(tool) - cpu(Tool::Bare)),
            pair(&|tool| row.added(tool, |it| it.peak_mib)),
            pair(&|tool| row.per_frame(startup, tool, |it| it.file_mib)),
        ];
        println!("| {} |", cells.join(" | "));
    }
    println!(
        "\n{} takes {} ms bare; the tools add {} ms.",
        startup.workload.title,
        rounded(startup.of(Tool::Bare, |it| it.frame_ms)),
        pair(&|tool| startup.added(tool, |it| it.frame_ms)),
    );
}

fn rounded(value: f64) -> String {
    match value.abs() {
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        0.0.. => format!("{value:.2}"),
        _ => "-".into(),
    }
}
