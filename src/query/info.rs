//! What a capture is: its program, GPUs, extent and calls.

use super::registry::{enum_name, flag_names, version_text};
use super::stream::{self, Item, Moment};
use super::target::{Capabilities, enabled_features};
use crate::audit::Call;
use crate::codec::{self, Id, Reader, Value, view};
use crate::format::annotation::Annotation;
use crate::format::{Block, Header, Meta, MetaKind};
use crate::schema::{COMMANDS, EnumId, HandleType, Level, Op};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Info {
    /// The tool that wrote the capture.
    pub writer: Option<String>,
    pub compression: String,
    pub executable: Option<String>,
    /// As each instance was told, without repeats.
    pub applications: Vec<Application>,
    /// Those on which a device was created; without one, all that were listed.
    pub gpus: Vec<Gpu>,
    /// Above 1 in a trimmed capture.
    pub first_frame: u64,
    /// The last that holds any call. Calls after the final present are in a frame of their own.
    pub last_frame: u64,
    /// How many frames ended in a present.
    pub frames: u64,
    /// Queue submissions count from 0. Only our own trimmed captures say how many they left out.
    pub first_submit: u64,
    pub submits: u64,
    pub threads: u64,
    pub calls: u64,
    /// Calls that only rebuild the state at the start of a trimmed capture.
    pub snapshot_calls: u64,
    /// Calls with a command or struct that this release does not know.
    pub undecoded_calls: u64,
    pub instance_extensions: BTreeSet<String>,
    pub device_extensions: BTreeSet<String>,
    /// Those that a device was created with.
    pub features: BTreeSet<String>,
    pub memory: MemoryUse,
    /// How many were created, by type.
    pub objects: BTreeMap<String, u64>,
    pub call_counts: BTreeMap<String, u64>,
    /// Results other than VK_SUCCESS.
    pub results: Vec<CallResult>,
    /// What the program did and the capture lacks, such as a call that never returned.
    pub gaps: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Application {
    pub name: String,
    pub version: u32,
    pub engine: String,
    pub api_version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gpu {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub api_version: String,
    /// Packed as the vendor sees fit.
    pub driver_version: u32,
    pub vendor_id: u32,
    pub device_id: u32,
    pub heap_sizes: Vec<u64>,
    /// Each type's heap and property flags.
    pub memory_types: Vec<(u32, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryUse {
    pub allocations: u64,
    pub allocated_bytes: u64,
    /// The most that was allocated at one time.
    pub peak_bytes: u64,
    /// What the host wrote to mapped memory.
    pub uploaded_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub call: String,
    pub result: String,
    pub count: u64,
    pub first_index: u64,
    pub first_frame: u64,
}

/// Gathers an [`Info`] from the blocks of a capture.
#[derive(Default)]
pub(super) struct Survey {
    pub info: Info,
    call_counts: Vec<u64>,
    object_counts: BTreeMap<HandleType, u64>,
    results: BTreeMap<(&'static str, i32), CallResult>,
    threads: FxHashSet<u32>,
    allocations: FxHashMap<Id, u64>,
    live_bytes: u64,
    gpus: BTreeMap<Id, (Gpu, Capabilities)>,
    /// Those that devices were created on, in that order.
    used_gpus: Vec<Id>,
    last_ended_frame: u64,
}

impl Info {
    /// The numbers of its submits, and of the one that its last calls would have led up to.
    pub fn submit_numbers(&self) -> RangeInclusive<u64> {
        self.first_submit..=self.first_submit.saturating_add(self.submits)
    }
}

impl Survey {
    pub fn new(header: Header) -> Self {
        let compression = format!("{:?}", header.codec).to_lowercase();
        let info = Info { compression, first_frame: 1, last_frame: 1, ..Info::default() };
        Self { info, call_counts: vec![0; COMMANDS.len()], ..Self::default() }
    }

    #[inline]
    pub fn block(&mut self, item: &Item) {
        if item.ends_frame() {
            self.last_ended_frame = item.entry.frame;
        }
        let info = &mut self.info;
        match item.entry.block {
            Block::Call { thread, .. } => {
                info.calls += 1;
                info.last_frame = item.entry.frame;
                info.snapshot_calls += u64::from(item.counts.in_snapshot);
                let Some(call) = &item.call else { return info.undecoded_calls += 1 };
                if !item.counts.in_snapshot {
                    self.threads.insert(thread as u32);
                    info.submits += u64::from(stream::is_submit(call.command));
                }
            }
            Block::State(marker) => {
                (info.first_frame, info.last_frame) = (marker.frame, marker.frame)
            }
            // These blocks only describe, so a short one costs no more than its description.
            Block::Meta(meta) => drop(self.meta(meta)),
            Block::Annotation { label, data, .. } => self.annotation(item, label, data),
            _ => {}
        }
    }

    pub fn count_object(&mut self, ty: HandleType) {
        *self.object_counts.entry(ty).or_default() += 1;
    }

    #[inline]
    pub fn call(&mut self, moment: Moment, call: &Call) -> codec::Result<()> {
        let command = call.command;
        self.call_counts[usize::from(command.position)] += 1;
        let result = stream::result_of(call).unwrap_or(0);
        if result != 0 {
            let first = || CallResult {
                call: command.name.into(),
                result: enum_name(EnumId::RESULT, result as u32),
                count: 0,
                first_index: moment.index,
                first_frame: moment.frame,
            };
            self.results.entry((command.name, result)).or_insert_with(first).count += 1;
        }
        match command.op {
            Op::CreateInstance => self.instance(view::decode(call.payload)?),
            Op::CreateDevice => self.device(call)?,
            Op::AllocateMemory if result == 0 => self.allocate(view::decode(call.payload)?),
            Op::FreeMemory => {
                let free: view::FreeMemory = view::decode(call.payload)?;
                let size = self.allocations.remove(&free.memory).unwrap_or(0);
                self.live_bytes = self.live_bytes.saturating_sub(size);
            }
            _ if command.level == Level::PhysicalDevice => {
                let gpu = self.gpus.entry(view::decode(call.payload)?).or_default();
                gpu.1.learn_from_query(call)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Also gives what is known about the GPU that was used last.
    pub fn finish(mut self) -> (Info, Capabilities) {
        let mut info = self.info;
        if self.used_gpus.is_empty() {
            self.used_gpus = self.gpus.keys().copied().collect();
        }
        let mut capabilities = Capabilities::default();
        for (gpu, known) in self.used_gpus.iter().filter_map(|id| self.gpus.get(id)) {
            // Each instance has its own id for a GPU, and may have asked other questions.
            if capabilities.name != gpu.name {
                capabilities = Capabilities::of_gpu(gpu);
            }
            capabilities.merge(known.clone());
            info.gpus.extend((!info.gpus.contains(gpu)).then(|| gpu.clone()));
        }
        let counts = COMMANDS.iter().zip(self.call_counts).filter(|(_, count)| *count > 0);
        info.call_counts = counts.map(|(command, count)| (command.name.into(), count)).collect();
        info.objects =
            self.object_counts.iter().map(|it| (it.0.get().name.into(), *it.1)).collect();
        info.results = self.results.into_values().collect();
        info.threads = self.threads.len() as u64;
        info.frames = self.last_ended_frame.saturating_sub(info.first_frame.saturating_sub(1));
        (info, capabilities)
    }

    fn instance(&mut self, call: view::CreateInstance) {
        let Some(create) = call.create_info else { return };
        let extensions = create.pp_enabled_extension_names.map(|name| name.lossy().into_owned());
        self.info.instance_extensions.extend(extensions);
        let application = create.application_info.map(|it| Application {
            name: it.application_name.lossy().into(),
            version: it.application_version,
            engine: it.engine_name.lossy().into(),
            api_version: version_text(it.api_version.max(ash::vk::API_VERSION_1_0)),
        });
        self.info
            .applications
            .extend(application.filter(|it| !self.info.applications.contains(it)));
    }

    fn device(&mut self, call: &Call) -> codec::Result<()> {
        let created: view::CreateDevice = view::decode(call.payload)?;
        let names = created.create_info.iter().flat_map(|it| it.pp_enabled_extension_names);
        let extensions: Vec<String> = names.map(|name| name.lossy().into()).collect();
        let features = enabled_features(&Value::of_call(call.command, call.payload)?);
        self.info.device_extensions.extend(extensions.iter().cloned());
        self.info.features.extend(features.iter().map(|feature| feature.member.clone()));
        self.used_gpus.retain(|id| *id != created.physical_device);
        self.used_gpus.push(created.physical_device);
        if created.result == 0 {
            let known = &mut self.gpus.entry(created.physical_device).or_default().1;
            known.extensions.extend(extensions);
            features.into_iter().for_each(|feature| known.set_feature(feature, true));
        }
        Ok(())
    }

    fn allocate(&mut self, call: view::AllocateMemory) {
        let size = call.allocate_info.map_or(0, |info| info.allocation_size);
        self.allocations.insert(call.memory.unwrap_or_default(), size);
        self.live_bytes = self.live_bytes.saturating_add(size);
        let memory = &mut self.info.memory;
        memory.allocations += 1;
        memory.allocated_bytes = memory.allocated_bytes.saturating_add(size);
        memory.peak_bytes = memory.peak_bytes.max(self.live_bytes);
    }

    fn annotation(&mut self, item: &Item, label: &[u8], data: &[u8]) {
        /// A program that lacks much must not fill the summary.
        const MAX_GAPS: usize = 100;
        let info = &mut self.info;
        match &item.annotation {
            Some(Annotation::Capture { writer, program, .. }) => {
                (info.writer, info.executable) = (Some(writer.clone()), Some(program.clone()));
            }
            Some(Annotation::Trimmed { submit, .. }) => info.first_submit = *submit,
            Some(annotation @ Annotation::Unfinished { .. }) if info.gaps.len() < MAX_GAPS => {
                info.gaps.extend(super::unfinished_call(annotation));
            }
            Some(Annotation::Unrecorded { what }) if info.gaps.len() < MAX_GAPS => {
                info.gaps.insert(format!("not recorded: {what}"));
            }
            None if label == b"operation" && info.writer.is_none() => {
                let operation: serde_json::Value = serde_json::from_slice(data).unwrap_or_default();
                let version = operation["gfxrecon-version"].as_str();
                info.writer = version.map(|version| format!("GFXReconstruct {version}"));
            }
            _ => {}
        }
    }

    fn meta(&mut self, meta: Meta) -> codec::Result<()> {
        let mut reader = Reader::new(meta.body);
        let _thread: u64 = reader.read()?;
        match meta.kind {
            MetaKind::FILL_MEMORY => {
                let (size, memory) =
                    (meta.fill_memory().map_or(0, |it| it.data.size), &mut self.info.memory);
                memory.uploaded_bytes = memory.uploaded_bytes.saturating_add(size);
            }
            MetaKind::EXECUTABLE => {
                // Two version strings and four numbers precede the name.
                let name = reader.take(528).and_then(|_| reader.take(256))?;
                self.info.executable = Some(super::convert::c_string(name).into());
            }
            MetaKind::DEVICE_PROPERTIES => {
                let gpu = &mut self.gpus.entry(reader.read()?).or_default().0;
                gpu.api_version = version_text(reader.read()?);
                (gpu.driver_version, gpu.vendor_id) = (reader.read()?, reader.read()?);
                gpu.device_id = reader.read()?;
                gpu.kind = enum_name(EnumId::PHYSICAL_DEVICE_TYPE, reader.read::<u32>()?);
                let (_uuid, _name_size): (_, u32) = (reader.take(16)?, reader.read()?);
                gpu.name = super::convert::c_string(reader.rest()).into();
            }
            MetaKind::MEMORY_PROPERTIES => {
                let gpu = &mut self.gpus.entry(reader.read()?).or_default().0;
                let (types, heaps): (u32, u32) = (reader.read()?, reader.read()?);
                let memory_type = |_| {
                    let flags = reader.unsigned(4)?;
                    Ok((reader.read()?, flag_names(Some(EnumId::MEMORY_PROPERTY_FLAG_BITS), flags)))
                };
                gpu.memory_types = (0..types).map(memory_type).collect::<codec::Result<_>>()?;
                let heap = |_| view::decode(reader.take(12)?);
                gpu.heap_sizes = (0..heaps).map(heap).collect::<codec::Result<_>>()?;
            }
            _ => {}
        }
        Ok(())
    }
}
