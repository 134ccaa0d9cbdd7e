//! The shaders in flight, and what each action gave them.

use super::bound::{Bound, Stage};
use super::events::Action;
use super::listing::{Candidate, Module};
use super::memory::Owner;
use super::{Crash, Hex};
use crate::codec::Id;
use crate::crash::dump::Executable;
use crate::finding::{ByteRange, ObjectRef};
use crate::query::registry::enum_name;
use crate::schema::EnumId;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

/// How many actions are shown for one pipeline, and descriptors for one array.
const SHOWN: usize = 8;

/// A pipeline, or a set of shader objects, that actions in flight run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ShadersInFlight {
    pub objects: Vec<ObjectRef>,
    pub shaders: Vec<Shader>,
    pub action_count: usize,
    /// The first few.
    pub actions: Vec<Invocation>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Shader {
    /// A hash of its SPIR-V, by which its listing is asked for. `None` if the dump lacks that.
    pub hash: Option<String>,
    pub stage: String,
    pub entry_point: String,
    pub module: Option<ObjectRef>,
    /// The file that supplied debug information.
    pub debug_file: Option<PathBuf>,
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Invocation {
    /// Its arguments hold the size of a dispatch or a draw.
    #[serde(flatten)]
    pub action: Action,
    /// As 32-bit words.
    pub push_constants: Vec<Hex>,
    pub pointers: Vec<Pointer>,
    pub descriptors: Vec<Descriptor>,
}

/// Push constants that hold an address which is or was some object's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pointer {
    pub offset: usize,
    pub address: Hex,
    pub owner: Owner,
}

/// A descriptor that a shader uses, as the application wrote it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Descriptor {
    pub set: u32,
    pub binding: u32,
    pub element: u64,
    pub is_written: bool,
    /// `None` when the contents are not in the dump.
    pub kind: Option<String>,
    /// What it holds, then what that rests on: a view, its image, its memory.
    pub objects: Vec<ObjectRef>,
    pub is_destroyed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Listing {
    pub shader: Shader,
    pub disassembly: Vec<String>,
    /// The driver's own texts for the pipelines in flight that have this shader.
    pub driver_code: Vec<Executable>,
}

impl Crash {
    pub fn shaders(&self) -> Vec<ShadersInFlight> {
        let mut found = BTreeMap::<Vec<Id>, ShadersInFlight>::new();
        self.visit_programs(|queue, at, bound, programs| {
            let entry = found.entry(programs).or_insert_with_key(|programs| ShadersInFlight {
                objects: programs.iter().map(|id| self.lives.object(*id)).collect(),
                shaders: bound.stages().iter().map(|stage| self.shader(stage).0).collect(),
                action_count: 0,
                actions: Vec::new(),
            });
            entry.action_count += 1;
            if entry.actions.len() < SHOWN {
                entry.actions.push(self.invocation(queue, at, bound));
            }
        });
        found.into_values().collect()
    }

    fn visit_programs(&self, mut visit: impl FnMut(Id, usize, &Bound, Vec<Id>)) {
        for (queue, row) in &self.work.rows {
            self.visit_in_flight(row, |at, bound| {
                let programs = bound.programs();
                if !programs.is_empty() {
                    visit(*queue, at, bound, programs);
                }
            });
        }
    }

    /// By hash: each shader in flight, with the pipelines that have it.
    fn stages_in_flight(&self) -> BTreeMap<String, (Rc<Stage>, Vec<Id>)> {
        let (mut programs, mut found) = (std::collections::BTreeSet::new(), BTreeMap::new());
        self.visit_programs(|_, _, _, more| programs.extend(more));
        for id in programs {
            for stage in self.stages(id).into_iter().filter(|stage| !stage.code.is_empty()) {
                found.entry(stage.hash.clone()).or_insert((stage, Vec::new())).1.push(id);
            }
        }
        found
    }

    /// The hash and SPIR-V of each shader in flight.
    pub fn shader_code(&self) -> Vec<(String, Vec<u8>)> {
        self.stages_in_flight()
            .into_iter()
            .map(|(hash, (stage, _))| (hash, stage.code.clone()))
            .collect()
    }

    /// The shaders in flight whose hash starts with `hash`, disassembled.
    pub fn listings(&self, hash: &str) -> Vec<Listing> {
        let wanted = self.stages_in_flight().into_values().filter(|it| it.0.hash.starts_with(hash));
        let listing = |(stage, pipelines): (Rc<Stage>, Vec<Id>)| {
            let (shader, module) = self.shader(&stage);
            let executables =
                self.dump.executables.iter().filter(|it| pipelines.contains(&Id(it.pipeline)));
            Listing {
                shader,
                disassembly: module.disassemble(&self.sources),
                driver_code: executables.cloned().collect(),
            }
        };
        wanted.map(listing).collect()
    }

    pub(super) fn shader(&self, stage: &Stage) -> (Shader, Module) {
        let module = Module::read(&stage.code).with_lines(&self.shader_folders);
        let name = enum_name(EnumId::SHADER_STAGE_FLAG_BITS, stage.stage);
        let name =
            name.trim_start_matches("VK_SHADER_STAGE_").split("_BIT").next().unwrap_or_default();
        let shader = Shader {
            hash: (!stage.code.is_empty()).then(|| stage.hash.clone()),
            stage: name.to_lowercase().replace('_', " "),
            entry_point: stage.entry_name.clone(),
            module: (!stage.module.is_null()).then(|| self.lives.object(stage.module)),
            debug_file: module.twin.clone(),
            candidates: module.candidates(&self.sources),
        };
        (shader, module)
    }

    fn invocation(&self, queue: Id, at: usize, bound: &Bound) -> Invocation {
        let words = bound.push_constants.as_chunks().0.iter();
        let pointer = |(offset, address)| {
            Some(Pointer {
                offset,
                address: Hex(address),
                owner: self.owner(self.lives.tenant_of(address)?),
            })
        };
        Invocation {
            action: self.action(queue, at),
            push_constants: words.map(|word| Hex(u32::from_le_bytes(*word).into())).collect(),
            pointers: bound.pointers().into_iter().filter_map(pointer).collect(),
            descriptors: self.descriptors(bound),
        }
    }

    fn descriptors(&self, bound: &Bound) -> Vec<Descriptor> {
        let (stages, mut found) = (bound.stages(), Vec::new());
        for used in stages.iter().flat_map(|stage| &stage.entry).flat_map(|entry| &entry.uses) {
            let unknown = Descriptor {
                set: used.set,
                binding: used.binding,
                element: if let crate::spirv::Element::At(element) = used.element {
                    element.into()
                } else {
                    0
                },
                is_written: !used.writes.is_empty(),
                kind: None,
                objects: Vec::new(),
                is_destroyed: false,
            };
            let mut known = Vec::from_iter(bound.descriptors(used));
            known.sort_by_key(|(_, it)| self.lives.end_of(it.object).is_none());
            found.extend(known.is_empty().then(|| unknown.clone()));
            found.extend(known.into_iter().take(SHOWN).map(|(element, written)| {
                let held =
                    self.lives.footing(written.object).chain(self.lives.footing(written.sampler));
                let mut objects = Vec::from_iter(held.map(|(id, _)| self.lives.object(id)));
                if let Some((buffer, size)) = objects
                    .first_mut()
                    .zip(self.lives.all.get(&written.object).and_then(|it| it.size))
                {
                    let (offset, end) = (written.bytes.start, written.bytes.end.min(size));
                    buffer.bytes = Some(ByteRange { offset, size: end.saturating_sub(offset) });
                }
                Descriptor {
                    element,
                    kind: Some(enum_name(EnumId::DESCRIPTOR_TYPE, written.ty)),
                    objects,
                    is_destroyed: self.lives.end_of(written.object).is_some(),
                    ..unknown.clone()
                }
            }));
        }
        found.sort_by_key(|it| (it.set, it.binding, it.element));
        found.dedup();
        found
    }
}
