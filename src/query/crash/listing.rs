//! A shader's instructions, with the source lines that they came from.
//!
//! Lines come from `OpLine` or from NonSemantic.Shader.DebugInfo.100. A module without either is
//! looked for among the user's `.spv` files: a twin has the same instructions in its functions, and
//! at least the same constants, whatever its ids and debug information.

use crate::finding::Frame;
use crate::finding::excerpt::SourceFolders;
use crate::spirv;
use rspirv2::core::inst_set::CoreInstSet;
use rspirv2::dis::{DisContext, DisOptions};
use rspirv2::inst::InstEncoding;
use rspirv2::slice::RawInstSlice;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::path::{Path, PathBuf};

const PHYSICAL_STORAGE_BUFFER: u32 = 5349;
/// Bounds on the search for a twin.
const FOLDER_DEPTH_LIMIT: usize = 8;
const FILE_SIZE_LIMIT: u64 = 64 << 20;

mod op {
    pub const SOURCE_CONTINUED: u16 = 2;
    pub const SOURCE: u16 = 3;
    pub const STRING: u16 = 7;
    pub const LINE: u16 = 8;
    pub const EXT_INST_IMPORT: u16 = 11;
    pub const EXT_INST: u16 = 12;
    pub const TYPE_POINTER: u16 = 32;
    pub const CONSTANT: u16 = 43;
    pub const FUNCTION: u16 = 54;
    pub const FUNCTION_END: u16 = 56;
    pub const LOAD: u16 = 61;
    pub const STORE: u16 = 62;
    pub const ATOMIC_LOAD: u16 = 227;
    pub const ATOMIC_XOR: u16 = 242;
    pub const LOOP_MERGE: u16 = 246;
    pub const NO_LINE: u16 = 317;
    pub const ABORT: u16 = 5121;
}

/// Instructions of NonSemantic.Shader.DebugInfo.100.
mod debug {
    pub const SOURCE: u32 = 35;
    pub const SOURCE_CONTINUED: u32 = 102;
    pub const LINE: u32 = 103;
    pub const NO_LINE: u32 = 104;
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub text: Option<String>,
}

/// An instruction that can fault, never end or abort.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Candidate {
    /// `read` or `write` through a pointer, `loop` or `abort`.
    pub kind: &'static str,
    /// Its position among the module's instructions.
    pub instruction: usize,
    pub source: Option<SourceLine>,
}

struct Instruction {
    words: std::ops::Range<usize>,
    /// The id of a file's name, and a line.
    place: Option<(u32, u32)>,
    is_debug: bool,
    candidate: Option<&'static str>,
}

#[derive(Default)]
pub struct Module {
    words: Vec<u32>,
    instructions: Vec<Instruction>,
    strings: FxHashMap<u32, String>,
    /// By the id of the file's name.
    texts: FxHashMap<u32, String>,
    constants: FxHashMap<u32, u32>,
    /// The file whose debug information stands in for the dump's own SPIR-V.
    pub twin: Option<PathBuf>,
}

fn string(words: &[u32]) -> String {
    String::from_utf8_lossy(&spirv::literal(words)).into()
}

/// What is needed of earlier instructions to understand later ones.
#[derive(Default)]
struct Context {
    debug_sets: FxHashSet<u32>,
    /// The id of the file's name, by the id of a `DebugSource`.
    files: FxHashMap<u32, u32>,
    last_file: u32,
    place: Option<(u32, u32)>,
    physical_types: FxHashSet<u32>,
    physical_pointers: FxHashSet<u32>,
}

impl Context {
    fn candidate(&mut self, opcode: u16, operands: &[u32]) -> Option<&'static str> {
        if let [ty, id, ..] = operands
            && self.physical_types.contains(ty)
        {
            self.physical_pointers.insert(*id);
        }
        let through =
            |pointer: u32, kind| self.physical_pointers.contains(&pointer).then_some(kind);
        match (opcode, operands) {
            (op::TYPE_POINTER, &[id, PHYSICAL_STORAGE_BUFFER, _]) => {
                self.physical_types.insert(id);
                None
            }
            (op::LOAD | op::ATOMIC_LOAD, &[_, _, from, ..]) => through(from, "read"),
            (op::STORE, &[to, ..]) | (op::ATOMIC_LOAD..=op::ATOMIC_XOR, &[_, _, to, ..]) => {
                through(to, "write")
            }
            (op::LOOP_MERGE, _) => Some("loop"),
            (op::ABORT, _) => Some("abort"),
            _ => None,
        }
    }
}

impl Module {
    /// Reads what precedes any damage. Something that is not SPIR-V has no instructions.
    pub fn read(code: &[u8]) -> Self {
        let words = spirv::words(code);
        let (mut module, mut context) = (Self::default(), Context::default());
        for spirv::Instruction { opcode, operands, words } in spirv::Instructions::new(&words) {
            let is_debug = module.take_in(&mut context, opcode, operands);
            let candidate = (!is_debug).then(|| context.candidate(opcode, operands)).flatten();
            module.instructions.push(Instruction {
                words,
                place: context.place,
                is_debug,
                candidate,
            });
        }
        Self { words, ..module }
    }

    /// Says whether the instruction is debug information.
    fn take_in(&mut self, context: &mut Context, opcode: u16, operands: &[u32]) -> bool {
        let mut append = |file: u32, text: &str| self.texts.entry(file).or_default().push_str(text);
        match (opcode, operands) {
            (op::STRING, [id, text @ ..]) => _ = self.strings.insert(*id, string(text)),
            (op::SOURCE, [_, _, file, text @ ..]) => {
                context.last_file = *file;
                append(*file, &string(text));
            }
            (op::SOURCE_CONTINUED, text) => append(context.last_file, &string(text)),
            (op::LINE, &[file, line, _]) => context.place = Some((file, line)),
            (op::NO_LINE, _) => context.place = None,
            (op::EXT_INST, [_, id, set, number, rest @ ..]) if context.debug_sets.contains(set) => {
                let text =
                    |id: Option<&u32>| id.and_then(|id| self.strings.get(id)).map_or("", |it| it);
                match (*number, rest) {
                    (debug::SOURCE, [file, rest @ ..]) => {
                        context.files.insert(*id, *file);
                        context.last_file = *file;
                        append(*file, text(rest.first()));
                    }
                    (debug::SOURCE_CONTINUED, rest) => {
                        append(context.last_file, text(rest.first()))
                    }
                    (debug::LINE, [source, line, ..]) => {
                        context.place = context
                            .files
                            .get(source)
                            .copied()
                            .zip(self.constants.get(line).copied())
                    }
                    (debug::NO_LINE, _) => context.place = None,
                    _ => {}
                }
            }
            (op::EXT_INST_IMPORT, [id, name @ ..])
                if string(name).starts_with("NonSemantic.Shader.Debug") =>
            {
                context.debug_sets.insert(*id);
            }
            _ => {
                match (opcode, operands) {
                    (op::CONSTANT, &[_, id, value, ..]) => _ = self.constants.insert(id, value),
                    (op::FUNCTION_END, _) => context.place = None,
                    _ => {}
                }
                return false;
            }
        }
        true
    }

    fn has_lines(&self) -> bool {
        self.instructions.iter().any(|instruction| instruction.place.is_some())
    }

    /// The opcode and length of each instruction in the functions.
    fn shape(&self) -> impl Iterator<Item = u32> {
        let firsts =
            self.instructions.iter().filter(|it| !it.is_debug).map(|it| self.words[it.words.start]);
        firsts.skip_while(|first| *first as u16 != op::FUNCTION)
    }

    /// Itself if it has lines, or else a twin that does.
    pub fn with_lines(self, folders: &[PathBuf]) -> Self {
        if self.has_lines() || self.instructions.is_empty() {
            return self;
        }
        let files = folders.iter().flat_map(|it| {
            walkdir::WalkDir::new(it).max_depth(FOLDER_DEPTH_LIMIT).sort_by_file_name()
        });
        let read = |path: &Path| {
            let is_small =
                path.metadata().is_ok_and(|it| it.is_file() && it.len() <= FILE_SIZE_LIMIT);
            (is_small && path.extension()? == "spv").then_some(())?;
            Some(Self { twin: Some(path.into()), ..Self::read(&std::fs::read(path).ok()?) })
        };
        let twin = files.flatten().filter_map(|entry| read(entry.path())).find(|other| {
            let values: FxHashSet<_> = other.constants.values().collect();
            other.has_lines()
                && other.shape().eq(self.shape())
                && self.constants.values().all(|it| values.contains(it))
        });
        twin.unwrap_or(self)
    }

    fn line(&self, (file, line): (u32, u32), sources: &SourceFolders) -> SourceLine {
        let embedded = self.texts.get(&file).and_then(|text| {
            // For old versions of SPIR-V, glslang puts its options above the source.
            let own =
                text.split_once("#line 1\n").filter(|_| text.starts_with("// OpModuleProcessed"));
            own.map_or(text.as_str(), |own| own.1).lines().nth((line as usize).checked_sub(1)?)
        });
        let file = self.strings.get(&file).cloned().unwrap_or_default();
        let frame = Frame { file: Some(file.clone()), line: Some(line), ..Frame::default() };
        let text =
            embedded.map(String::from).or_else(|| Some(sources.excerpt(&frame, 0).pop()?.text));
        SourceLine { file, line, text: text.map(|text| text.trim().into()) }
    }

    /// One for each kind and source line.
    pub fn candidates(&self, sources: &SourceFolders) -> Vec<Candidate> {
        let mut seen = FxHashSet::default();
        let all = self
            .instructions
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((at, it.candidate?, it.place)));
        all.filter(|(_, kind, place)| place.is_none() || seen.insert((*kind, *place)))
            .map(|(instruction, kind, place)| Candidate {
                kind,
                instruction,
                source: place.map(|it| self.line(it, sources)),
            })
            .collect()
    }

    /// Numbered instructions, with source lines as comments in place of the debug information.
    pub fn disassemble(&self, sources: &SourceFolders) -> Vec<String> {
        let words = Vec::from_iter(self.words.iter().copied().map(rspirv2::Word));
        let slice = |range: std::ops::Range<usize>| RawInstSlice::from_words(&words[range]);
        let mut context = DisContext::no_context(DisOptions::simple());
        if let Some((first, last)) = self.instructions.first().zip(self.instructions.last()) {
            context.add_context_raw::<CoreInstSet>(slice(first.words.start..last.words.end));
        }
        let (mut lines, mut place) = (Vec::new(), None);
        for (at, instruction) in self.instructions.iter().enumerate().filter(|it| !it.1.is_debug) {
            if let Some(new) = instruction.place.filter(|new| place.replace(*new) != Some(*new)) {
                lines.push(format!("      ; {}", self.line(new, sources)));
            }
            let Some(reader) = slice(instruction.words.clone()).iter().next() else { continue };
            let text = match reader.and_then(CoreInstSet::decode) {
                Ok(decoded) => decoded.dis(&context).to_string(),
                Err(error) => format!("; {error}"),
            };
            let note =
                instruction.candidate.map(|kind| format!("  ; <- {kind}")).unwrap_or_default();
            lines.push(format!("{at:5} {}{note}", text.trim()));
        }
        lines
    }
}

impl std::fmt::Display for SourceLine {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}:{}", self.file, self.line)?;
        self.text.iter().try_for_each(|text| write!(out, ": {text}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_that_lacks_its_parameter_is_listed() {
        const DEPENDENCY_LENGTH: u32 = 8;
        let merge = [4 << 16 | u32::from(op::LOOP_MERGE), 1, 2, DEPENDENCY_LENGTH];
        let words = [0x0723_0203, 0x1_0000, 0, 3, 0].into_iter().chain(merge);
        let module = Module::read(&Vec::from_iter(words.flat_map(u32::to_le_bytes)));
        let lines = module.disassemble(&SourceFolders::default());
        assert!(lines.len() == 1 && lines[0].ends_with("<- loop"), "{lines:?}");
    }
}
