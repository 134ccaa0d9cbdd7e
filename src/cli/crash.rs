use super::options::{SourceArgs, TextOrJson};
use super::output;
use super::recording::{is_running, shown};
use crate::capture::findings_file;
use crate::capture::output::replace;
use crate::capture::receipt::Receipt;
use crate::finding::excerpt::SourceFolders;
use crate::finding::text::Escaped;
use crate::query::crash::{Crash, Extent, Search, Summary, View};
use crate::settings::Settings;
use crate::{crash, platform};
use anyhow::Context;
use clap::ValueEnum;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Explains a crash dump: why the GPU was lost or hung, and what it was doing
#[derive(clap::Args)]
pub struct Args {
    /// A .vkdump file
    dump: PathBuf,
    #[arg(long, value_enum, default_value_t = TextOrJson::Text)]
    format: TextOrJson,
    /// The views to show [default: as text, all but disassembly, resources and objects; as JSON, all]
    #[arg(long, value_enum, value_delimiter = ',')]
    view: Vec<View>,
    /// Also open finished and unstarted labels, and show every command
    #[arg(long)]
    whole: bool,
    /// Show the timelines of these objects: an id, or a debug name or type with * and ?
    #[arg(long, conflicts_with = "shader")]
    object: Option<String>,
    /// Disassemble the shader whose hash starts with this
    #[arg(long, value_name = "HASH")]
    shader: Option<String>,
    /// Write the vendor's binary, the blobs and the SPIR-V in flight into this folder
    #[arg(long, value_name = "FOLDER")]
    export: Option<PathBuf>,
    #[command(flatten)]
    search: SearchArgs,
}

#[derive(clap::Args)]
pub struct SearchArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    /// For stripped shaders, look here for .spv files with debug information and for their sources
    #[arg(long, value_name = "FOLDER", help_heading = "Source code")]
    pub shader_dir: Vec<PathBuf>,
}

impl SearchArgs {
    /// Those whose source files may be quoted.
    pub fn folders(&self) -> anyhow::Result<SourceFolders> {
        let mut folders = self.source.folders()?;
        for folder in &self.shader_dir {
            folders.add(folder).with_context(|| folder.display().to_string())?;
        }
        Ok(folders)
    }

    pub fn open(&self, dump: &Path) -> anyhow::Result<Crash> {
        let (symbolizer, shader_folders) = (self.source.symbolizer(), self.shader_dir.clone());
        Ok(Crash::open(dump, Search { symbolizer, sources: self.folders()?, shader_folders })?)
    }
}

impl Args {
    fn views(&self) -> Vec<View> {
        let is_long =
            |view: &View| matches!(view, View::Disassembly | View::Resources | View::Objects);
        let all = View::value_variants().iter().copied();
        match (&self.object, &self.shader) {
            _ if !self.view.is_empty() => self.view.clone(),
            (Some(_), _) => vec![View::Objects],
            (_, Some(_)) => vec![View::Disassembly],
            _ => all.filter(|view| self.format == TextOrJson::Json || !is_long(view)).collect(),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (crash, shown) = (args.search.open(&args.dump)?, args.dump.display());
    if let Some(object) = args.object.as_deref().filter(|it| crash.find(Some(it), false).is_empty())
    {
        anyhow::bail!("{shown}: no object is '{object}'; --view objects lists them");
    }
    if let Some(hash) = args.shader.as_deref().filter(|it| crash.listings(it).is_empty()) {
        anyhow::bail!(
            "{shown}: no shader in flight has the hash {hash}; --view shaders lists them"
        );
    }
    if let Some(folder) = &args.export {
        export(&crash, folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    }
    let extent = if args.whole { Extent::Whole } else { Extent::Brief };
    let only =
        |view| if view == View::Disassembly { &args.shader } else { &args.object }.as_deref();
    output::to_stdout(|out| {
        let views = args.views().into_iter();
        if args.format == TextOrJson::Json {
            let members =
                views.map(|view| (view.to_string(), crash.json(view, extent, only(view))));
            return Ok(output::json(out, &serde_json::Map::from_iter(members))?);
        }
        let sections = views.map(|view| crash.section(view, extent, only(view)));
        let wanted = sections.filter(|section| !section.lines.is_empty() || !args.view.is_empty());
        for (at, section) in wanted.enumerate() {
            writeln!(out, "{}{}", if at == 0 { "" } else { "\n" }, section.title)?;
            let none = section.lines.is_empty().then_some("none");
            let mut lines = section.lines.iter().map(String::as_str).chain(none);
            lines.try_for_each(|line| writeln!(out, "  {line}"))?;
        }
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Blobs are numbered, since their names are the application's and may be paths.
fn export(crash: &Crash, folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let (dump, shaders) = (crash.dump(), crash.shader_code());
    let blobs =
        (1..).zip(&dump.blobs).map(|(number, blob)| (format!("blob-{number}.bin"), &blob.data));
    let shaders = shaders.iter().map(|(hash, code)| (format!("{hash}.spv"), code));
    let files =
        [("vendor.bin".into(), &dump.vendor_binary)].into_iter().chain(blobs).chain(shaders);
    for (name, bytes) in files.filter(|file| !file.1.is_empty()) {
        replace(&folder.join(&name), bytes)?;
        output::note(format_args!("wrote {}", folder.join(name).display()));
    }
    Ok(())
}

/// Where `run` has dumps written. One beside a capture that is being replaced goes with it.
pub fn choose_path(settings: &Settings, capture: &Path) -> std::io::Result<PathBuf> {
    if let Some(path) = &settings.crash_dump_file {
        return std::path::absolute(path);
    }
    let path = crash::dump::path_beside(capture);
    if crash::dump::is_dump(&path) {
        // If it stays, the new one gets a number.
        let _ = std::fs::remove_file(&path);
    }
    Ok(path)
}

/// Ends a `run`: writes the dumps of processes that died with work in flight, and sums up each dump.
pub fn conclude(
    run_folder: &Path,
    receipts: &[Receipt],
    status: u8,
    path: &Path,
    source: &SourceArgs,
) {
    let mut dumps = crash::written_during_run(run_folder);
    let dead = receipts.iter().filter(|receipt| !receipt.finished && !is_running(receipt));
    for (receipt, signal) in dead.filter_map(|it| Some((it, platform::fatal_signal(status)?))) {
        let finish = |dump: crash::Dump| {
            let findings = receipt.findings.as_ref().and_then(|it| findings_file::read(it).ok());
            let dump = crash::Dump { findings: findings.unwrap_or_default(), ..dump };
            dump.write(path).map(|written| dumps.push(written))
        };
        let left = crash::left_behind(run_folder, receipt.process, signal);
        if let Err(error) = left.and_then(|left| left.into_iter().try_for_each(finish)) {
            output::error(format_args!("cannot write {}: {error}", path.display()));
        }
    }
    let text = String::from_iter(dumps.iter().filter_map(|dump| announcement(dump, source)));
    let _ = std::io::stderr().write_all(text.as_bytes());
}

fn announcement(dump: &Path, source: &SourceArgs) -> Option<String> {
    let (symbolizer, sources) = (source.symbolizer(), source.folders().ok()?);
    let search = Search { symbolizer, sources, shader_folders: Vec::new() };
    let Summary { headline, cause, .. } = Crash::open(dump, search).ok()?.summary();
    Some(format!(
        "vkwitness: {}\n  likely cause ({} confidence): {}\n  more: vkwitness crash {}\n",
        Escaped(&headline),
        cause.confidence,
        Escaped(&cause.message),
        shown(dump)
    ))
}
