//! Turns return addresses into files, lines and functions.

use super::pdb::ProgramDatabase;
use crate::finding::{Finding, Frame, Source};
use crate::platform::code_view_id;
use addr2line::Loader;
use object::{Object, ReadCache};
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Fills in the sources of findings from the binaries and debug files on this machine.
pub fn symbolize(findings: &mut [Finding]) {
    Symbolizer::default().resolve(findings);
}

/// Keeps each module's debug information open between look-ups.
pub struct Symbolizer {
    debug_folders: Vec<PathBuf>,
    /// By path and build id.
    modules: FxHashMap<(String, Option<String>), Option<Symbols>>,
}

enum Symbols {
    Dwarf(Box<Loader>),
    Pdb(Box<ProgramDatabase>),
}

impl Default for Symbolizer {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Symbolizer {
    /// Debug files are sought beside their module, in `debug_folders` and in the system's.
    pub fn new(debug_folders: &[PathBuf]) -> Self {
        let debug_folders = [debug_folders, &[SYSTEM_DEBUG_FOLDER.into()]].concat();
        Self { debug_folders, modules: FxHashMap::default() }
    }

    /// Another that looks in the same folders.
    pub fn fresh(&self) -> Self {
        Self { debug_folders: self.debug_folders.clone(), modules: FxHashMap::default() }
    }

    pub fn resolve(&mut self, findings: &mut [Finding]) {
        for call in findings.iter_mut().flat_map(Finding::calls_mut) {
            if let Some(source) = &mut call.source {
                self.resolve_source(source);
            }
        }
    }

    /// Expands inlined calls and leaves the program's own frames, unless it has none.
    pub fn resolve_source(&mut self, source: &mut Source) {
        let stack = std::iter::once(&source.frame).chain(&source.callers);
        // The C library's debug information alone takes longer to load than a short program to run.
        let has_own = !stack.clone().all(is_plumbing);
        let wanted = stack.filter(|frame| !has_own || !is_plumbing(frame));
        let mut frames: Vec<Frame> = wanted.flat_map(|frame| self.frames_at(frame)).collect();
        let has_lines = frames.iter().any(|frame| frame.file.is_some() && !is_plumbing(frame));
        // Rust generates a `main` without lines, which only starts its runtime.
        let is_stub = |frame: &Frame| {
            has_lines && frame.file.is_none() && frame.function.as_deref() == Some("main")
        };
        if !frames.iter().all(is_plumbing) {
            frames.retain(|frame| !is_plumbing(frame) && !is_stub(frame));
        }
        *source = Source { frame: frames.remove(0), callers: frames };
    }

    /// The frames at one address, innermost first; at least one.
    fn frames_at(&mut self, frame: &Frame) -> Vec<Frame> {
        if frame.file.is_some() || frame.function.is_some() {
            return vec![frame.clone()];
        }
        let module = self.modules.entry((frame.module.clone(), frame.build_id.clone()));
        let loader = match module.or_insert_with(|| load(frame, &self.debug_folders)) {
            Some(Symbols::Dwarf(loader)) => loader,
            Some(Symbols::Pdb(pdb)) => return pdb.frames_at(frame).unwrap_or(vec![frame.clone()]),
            None => return vec![frame.clone()],
        };
        // A return address lies after its call, perhaps in the next line or function.
        let address = loader.relative_address_base().saturating_add(frame.offset.saturating_sub(1));
        let mut frames = Vec::new();
        if let Ok(mut inlined) = loader.find_frames(address) {
            while let Ok(Some(found)) = inlined.next() {
                let place = found.location.as_ref();
                frames.push(Frame {
                    file: place.and_then(|place| place.file).map(String::from),
                    line: place.and_then(|place| place.line),
                    function: found.function.and_then(|name| Some(name.demangle().ok()?.into())),
                    ..frame.clone()
                });
            }
        }
        let mut outermost = frames.pop().unwrap_or_else(|| frame.clone());
        outermost.function = outermost.function.or_else(|| {
            Some(addr2line::demangle_auto(loader.find_symbol(address)?.into(), None).into())
        });
        frames.push(outermost);
        frames
    }
}

/// What an ELF or PE file says about itself.
struct Binary {
    path: PathBuf,
    build_id: Option<String>,
    has_lines: bool,
    /// The name and CRC-32 of its separate debug file.
    debug_link: Option<(PathBuf, u32)>,
    /// Where its PDB was when it was linked.
    pdb: Option<String>,
}

impl Binary {
    fn read(path: PathBuf) -> Option<Self> {
        // A capture may name anything, and opening a pipe would block.
        let cache = ReadCache::new(path.is_file().then(|| File::open(&path))?.ok()?);
        let file = object::File::parse(&cache).ok()?;
        let link = file.gnu_debuglink().ok().flatten();
        let code_view = file.pdb_info().ok().flatten();
        let pe_id = code_view.map(|record| code_view_id(&record.guid(), record.age()));
        Some(Self {
            build_id: file.build_id().ok()?.map(hex::encode).or(pe_id),
            pdb: code_view.map(|record| String::from_utf8_lossy(record.path()).into()),
            has_lines: file.has_debug_symbols(),
            debug_link: link
                .map(|(name, crc)| (String::from_utf8_lossy(name).as_ref().into(), crc)),
            path,
        })
    }

    fn has_checksum(&self, expected: u32) -> bool {
        fs::read(&self.path).is_ok_and(|bytes| {
            let mut crc = flate2::Crc::new();
            crc.update(&bytes);
            crc.sum() == expected
        })
    }
}

/// The debug information of the very build that ran, or failing that its symbol table.
fn load(frame: &Frame, debug_folders: &[PathBuf]) -> Option<Symbols> {
    let same_build = |path| Binary::read(path).filter(|file| file.build_id == frame.build_id);
    let module_path = Path::new(&frame.module);
    let home = module_path.parent()?;
    let name = file_name(&frame.module);
    let moved = debug_folders.iter().map(|folder| folder.join(name));
    // A stripped library and its original have one build id.
    let copies = std::iter::once(module_path.into()).chain(moved).filter_map(same_build);
    let module = copies.min_by_key(|copy| !copy.has_lines);
    if let Some(build_id) = &frame.build_id {
        let linked = module.as_ref().and_then(|module| module.pdb.as_deref());
        let name = linked.map_or(Path::new(name).with_extension("pdb"), |it| file_name(it).into());
        let folders = [home].into_iter().chain(debug_folders.iter().map(PathBuf::as_path));
        let mut places = folders.map(|folder| folder.join(&name)).chain(linked.map(PathBuf::from));
        if let Some(pdb) = places.find_map(|path| ProgramDatabase::open(&path, build_id)) {
            return Some(Symbols::Pdb(pdb.into()));
        }
    }

    let by_build_id = || {
        let (prefix, rest) = frame.build_id.as_ref()?.split_at_checked(2)?;
        let name = format!(".build-id/{prefix}/{rest}.debug");
        debug_folders.iter().find_map(|folder| same_build(folder.join(&name)))
    };
    let by_debug_link = || {
        let (name, checksum) = module.as_ref()?.debug_link.as_ref()?;
        let mirrored = home.strip_prefix("/").unwrap_or(home);
        let elsewhere = debug_folders.iter().flat_map(|root| [root.clone(), root.join(mirrored)]);
        let folders = [home.into(), home.join(".debug")].into_iter().chain(elsewhere);
        let mut candidates = folders.filter_map(|folder| same_build(folder.join(name)));
        candidates.find(|file| file.build_id.is_some() || file.has_checksum(*checksum))
    };
    let separate = match &module {
        Some(module) if module.has_lines => None,
        _ => by_build_id().or_else(by_debug_link),
    };
    Some(Symbols::Dwarf(Loader::new(separate.or(module)?.path).ok()?.into()))
}

/// The path may come from another system than this one.
fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Whether the frame is in a language runtime or in a wrapper around Vulkan.
fn is_plumbing(frame: &Frame) -> bool {
    const MODULES: [&str; 12] = [
        "libc.so",
        "libpthread.so",
        "ld-linux",
        "libstdc++.so",
        "libc++.so",
        "libffi.so",
        "libvulkan.so",
        "libVkLayer_",
        "kernel32.dll",
        "ntdll.dll",
        "vulkan-1.dll",
        "VkLayer_",
    ];
    const FUNCTIONS: [&str; 6] = ["ash::", "std::", "core::", "alloc::", "__rust_", "__libc_"];
    const FOLDERS: [&str; 5] =
        ["/rustc/", "/rustlib/src/", "/include/c++/", "/ash-0.", "/include/vulkan/"];
    const FILES: [&str; 6] = [
        "volk.c",
        "vulkan.hpp",
        "vulkan_funcs.hpp",
        "vulkan_handles.hpp",
        "vulkan_raii.hpp",
        "vulkan_shared.hpp",
    ];
    let module = file_name(&frame.module).to_lowercase();
    let function = frame.function.as_deref().unwrap_or_default().trim_start_matches('<');
    MODULES.iter().any(|prefix| module.starts_with(&prefix.to_lowercase()))
        || match &frame.file {
            Some(file) => {
                let file = file.replace('\\', "/");
                FILES.contains(&file_name(&file)) || FOLDERS.iter().any(|part| file.contains(part))
            }
            None => function == "_start" || FUNCTIONS.iter().any(|it| function.starts_with(it)),
        }
}
