//! What each action in flight had bound: pipelines and their shaders, descriptors and constants.

use super::lives::{chain, id_of};
use super::work::{Row, StepKind};
use super::{Crash, stable_hash};
use crate::codec::view::{self, List, Text, decode};
use crate::codec::{Id, Value};
use crate::crash::commands::{self, Role};
use crate::lower::descriptor::{self, BindPoint, Place, SetLayout, Source, Template, Written};
use crate::lower::{
    self, Bytes, Certainty, Lowering, Sink, Texels, Transfers, barrier, draw, image, pass,
    scope::Usage,
};
use crate::schema::{HandleType, Op, vk};
use crate::spirv::{self, EntryPoint};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Far above any device's limit.
const PUSH_CONSTANT_LIMIT: usize = 64 << 10;
const LIBRARY_DEPTH_LIMIT: u32 = 4;

/// One shader of a pipeline, or a shader object.
pub struct Stage {
    /// A `VkShaderStageFlagBits`.
    pub stage: u32,
    pub entry_name: String,
    pub module: Id,
    /// Empty if the dump lacks the SPIR-V.
    pub code: Vec<u8>,
    pub hash: String,
    pub entry: Option<EntryPoint>,
}

/// By binding and array element.
pub type Contents = BTreeMap<(u32, u64), Written>;

#[derive(Default)]
pub struct ShaderCache {
    stages: RefCell<FxHashMap<Id, Vec<Rc<Stage>>>>,
    sets: std::cell::OnceCell<FxHashMap<Id, Rc<Contents>>>,
}

#[derive(Clone, Default)]
struct Point {
    pipeline: Id,
    shaders: BTreeMap<u32, Id>,
    sets: BTreeMap<u32, Rc<Contents>>,
}

/// A command buffer's state at one command.
#[derive(Clone)]
pub struct Bound<'a> {
    crash: &'a Crash,
    points: [Point; 3],
    vertices: BTreeMap<u32, Id>,
    indices: Id,
    pub push_constants: Vec<u8>,
    /// Set if the command runs shaders.
    work: Option<draw::Work>,
    /// The device addresses among the command's own parameters.
    pub addresses: Vec<u64>,
}

impl Crash {
    /// Calls `visit` with each action and each start of a pass that is in flight in a row.
    pub(super) fn visit_in_flight(&self, row: &Row, mut visit: impl FnMut(usize, &Bound)) {
        let (mut bound, mut outer) = (Bound::new(self), Vec::new());
        for (at, step) in row.steps[..row.in_flight.end].iter().enumerate() {
            let (command, payload) = (step.moment.command, step.payload(&self.dump));
            (bound.work, bound.addresses) = Default::default();
            match (&step.kind, command.op) {
                (StepKind::Command(_), Op::BeginCommandBuffer) => {
                    outer.push(std::mem::replace(&mut bound, Bound::new(self)))
                }
                (StepKind::Command(_), Op::CmdPushConstants | Op::CmdPushConstants2) => {
                    Value::of_call(command, payload).ok().and_then(|call| bound.push(&call));
                }
                (StepKind::Command(_), _) => {
                    if let Lowering::By(lower) = lower::lowering(command) {
                        // A damaged command binds less.
                        let _ = lower(&mut bound, command, payload);
                    }
                }
                (StepKind::Return, _) => bound = outer.pop().unwrap_or(bound),
                _ => outer.clear(),
            }
            if at >= row.in_flight.start
                && matches!(step.role(), Some(Role::Action | Role::BeginPass))
            {
                visit(at, &bound);
            }
        }
    }

    /// The shaders of a pipeline or a shader object.
    pub(super) fn stages(&self, id: Id) -> Vec<Rc<Stage>> {
        let mut known = self.shaders.stages.borrow_mut();
        known.entry(id).or_insert_with(|| self.read_stages(id, 0)).clone()
    }

    fn read_stages(&self, id: Id, depth: u32) -> Vec<Rc<Stage>> {
        let Some((call, position)) = self.lives.creation(&self.dump, id) else { return Vec::new() };
        let info = call.get("pCreateInfos").elements().get(position).unwrap_or(&Value::Null);
        let own = match info.get("stage") {
            Value::Scalar(_) => std::slice::from_ref(info),
            Value::Null => info.get("pStages").elements(),
            compute => std::slice::from_ref(compute),
        };
        let lists = chain(info).map(|link| link.1).chain([info.get("pLibraryInfo")]);
        let libraries = lists.flat_map(|list| list.get("pLibraries").elements());
        let linked = (libraries.filter(|_| depth < LIBRARY_DEPTH_LIMIT).take(256))
            .flat_map(|library| self.read_stages(id_of(library), depth + 1));
        own.iter().map(|stage| Rc::new(self.read_stage(stage))).chain(linked).collect()
    }

    fn read_stage(&self, info: &Value) -> Stage {
        let module = id_of(info.get("module"));
        let created = self.lives.creation(&self.dump, module).map(|it| it.0).unwrap_or(Value::Null);
        let holders =
            [info, created.get("pCreateInfo")].into_iter().chain(chain(info).map(|it| it.1));
        let code: Vec<u8> = match holders.map(|it| it.get("pCode")).find(|it| **it != Value::Null) {
            Some(Value::Bytes(bytes)) => bytes.to_vec(),
            Some(words) => (words.elements().iter())
                .flat_map(|word| (word.scalar().unwrap_or(0) as u32).to_le_bytes())
                .collect(),
            None => Vec::new(),
        };
        let name = if let Value::Text(name) = info.get("pName") { *name } else { b"" };
        let stage = info.get("stage").scalar().unwrap_or(0) as u32;
        let entry = spirv::Module::analyse_whole(&code).entry_point(name, stage).cloned();
        let entry_name = String::from_utf8_lossy(name).into();
        Stage { stage, entry_name, module, hash: stable_hash(&code), code, entry }
    }

    fn payload_of(&self, id: Id) -> Option<&[u8]> {
        Some(self.dump.logs[self.lives.all.get(&id)?.log].call()?.1)
    }

    fn template(&self, id: Id) -> Option<Template> {
        let call = decode::<view::CreateDescriptorUpdateTemplate>(self.payload_of(id)?).ok()?;
        Some(Template::new(&call.create_info?))
    }

    fn layout_of(&self, set: Id) -> Option<SetLayout> {
        let call = decode::<view::AllocateDescriptorSets>(self.payload_of(set)?).ok()?;
        let (_, layout) =
            call.descriptor_sets.zip(call.allocate_info?.set_layouts).find(|it| it.0 == set)?;
        let call = decode::<view::CreateDescriptorSetLayout>(self.payload_of(layout)?).ok()?;
        Some(SetLayout::new(&call.create_info?))
    }

    /// What the updates in the dump left in each set.
    fn read_sets(&self) -> FxHashMap<Id, Rc<Contents>> {
        let mut sets = FxHashMap::<Id, Contents>::default();
        let mut layouts = FxHashMap::default();
        // An update runs on into the following bindings.
        let mut key = |set: Id, binding: u32, element: u64| {
            let layout = layouts.entry(set).or_insert_with(|| self.layout_of(set)).as_ref();
            let spilled = || {
                let position = layout?.binding(binding)?.first.checked_add(element)?;
                let found =
                    layout?.bindings.iter().find(|it| it.positions().contains(&position))?;
                Some((found.number, position - found.first))
            };
            spilled().unwrap_or((binding, element))
        };
        for (command, payload, _) in self.dump.logs.iter().filter_map(|log| log.call()) {
            let mut written = Vec::new();
            if command.op == Op::UpdateDescriptorSetWithTemplate
                && let Ok(call) = decode::<view::UpdateDescriptorSetWithTemplate>(payload)
                && let Some(template) = self.template(call.descriptor_update_template)
            {
                template.written(&call.data, |it| written.push((call.descriptor_set, it)));
            }
            let is_plain = command.op == Op::UpdateDescriptorSets;
            let plain = decode::<view::UpdateDescriptorSets>(payload).ok().filter(|_| is_plain);
            for write in plain.iter().flat_map(|call| call.descriptor_writes) {
                descriptor::written(&write, |it| written.push((write.dst_set, it)));
            }
            for (set, it) in written {
                sets.entry(set).or_default().insert(key(set, it.binding, it.element), it);
            }
            for copy in plain.iter().flat_map(|call| call.descriptor_copies) {
                let known = sets.get(&copy.src_set).map_or(0, Contents::len) as u64;
                for at in 0..u64::from(copy.descriptor_count).min(known) {
                    let from =
                        key(copy.src_set, copy.src_binding, u64::from(copy.src_array_element) + at);
                    let to =
                        key(copy.dst_set, copy.dst_binding, u64::from(copy.dst_array_element) + at);
                    let copied = sets[&copy.src_set].get(&from).cloned();
                    sets.entry(copy.dst_set).or_default().extend(copied.map(|it| (to, it)));
                }
            }
        }
        sets.into_iter().map(|(id, contents)| (id, Rc::new(contents))).collect()
    }

    /// The objects that a command names, other than its command buffer.
    pub(super) fn named_by(&self, row: &Row, step: usize) -> Vec<Id> {
        let step = &row.steps[step];
        let handles = commands::handles(step.moment.command, step.payload(&self.dump));
        handles.iter().skip(1).filter(|it| !it.0.may_be_ignored).map(|it| it.1).collect()
    }
}

impl<'a> Bound<'a> {
    fn new(crash: &'a Crash) -> Self {
        let (points, vertices, indices, push_constants, work, addresses) = Default::default();
        Self { crash, points, vertices, indices, push_constants, work, addresses }
    }

    fn push(&mut self, call: &Value) -> Option<()> {
        let info =
            Some(call.get("pPushConstantsInfo")).filter(|it| **it != Value::Null).unwrap_or(call);
        let Value::Bytes(bytes) = info.get("pValues") else { return None };
        let start = info.get("offset").scalar()? as usize;
        let end = start.checked_add(bytes.len()).filter(|end| *end <= PUSH_CONSTANT_LIMIT)?;
        self.push_constants.resize(end.max(self.push_constants.len()), 0);
        self.push_constants[start..end].copy_from_slice(bytes);
        Some(())
    }

    fn point(&self) -> Option<&Point> {
        let point = match self.work? {
            draw::Work::Dispatch { .. } => BindPoint::Compute,
            draw::Work::TraceRays => BindPoint::Rays,
            _ => BindPoint::Graphics,
        };
        Some(&self.points[point as usize])
    }

    /// The pipeline or the shader objects that the command runs.
    pub fn programs(&self) -> Vec<Id> {
        let of =
            |point: &Point| Vec::from_iter(point.shaders.values().copied().chain([point.pipeline]));
        self.point().into_iter().flat_map(of).filter(|id| !id.is_null()).collect()
    }

    pub fn stages(&self) -> Vec<Rc<Stage>> {
        self.programs().into_iter().flat_map(|id| self.crash.stages(id)).collect()
    }

    /// The vertex and index buffers of a draw.
    pub fn inputs(&self) -> Vec<Id> {
        let is_indexed = match self.work {
            Some(draw::Work::Draw(draw)) => draw.vertex_offset.is_some(),
            Some(draw::Work::IndirectDraw { is_indexed }) => is_indexed,
            _ => return Vec::new(),
        };
        let all = self.vertices.values().copied().chain(is_indexed.then_some(self.indices));
        all.filter(|id| self.crash.lives.all.get(id).is_some_and(|it| it.ty == HandleType::BUFFER))
            .collect()
    }

    /// The known descriptors that a shader's use can mean, each with its array element.
    pub fn descriptors(&self, used: &spirv::Use) -> impl Iterator<Item = (u64, &Written)> {
        let elements = match used.element {
            spirv::Element::At(element) => {
                (used.binding, element.into())..=(used.binding, element.into())
            }
            spirv::Element::Any => (used.binding, 0)..=(used.binding, u64::MAX),
        };
        let contents = self.point().and_then(|point| point.sets.get(&used.set));
        contents.map(|it| it.range(elements)).into_iter().flatten().map(|(key, it)| (key.1, it))
    }

    /// The push constants that may be pointers, each with its offset.
    pub fn pointers(&self) -> Vec<(usize, u64)> {
        let follows = |stage: &Rc<Stage>| {
            stage.entry.as_ref().is_some_and(|it| it.reads_by_address || it.writes_by_address)
        };
        let words = self.push_constants.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let is_followed = self.stages().iter().any(follows);
        (0..).step_by(8).zip(words).filter(|word| is_followed && word.1 != 0).collect()
    }
}

impl Transfers for Bound<'_> {
    fn bytes(&mut self, bytes: Bytes, _: Usage, _: Certainty) {
        self.addresses.extend(bytes.of.is_none().then_some(bytes.span.start));
    }

    fn image(&mut self, _: Id) -> Option<image::Image> {
        None
    }
    fn texels(&mut self, _: Texels, _: Usage) {}
    fn barrier(&mut self, _: barrier::Barrier) {}
    fn end_barriers(&mut self, _: impl Iterator<Item = Id>) {}
}

impl Sink for Bound<'_> {
    fn bind_pipeline(&mut self, bind_point: u32, pipeline: Id) {
        if let Some(point) =
            BindPoint::new(bind_point).map(|point| &mut self.points[point as usize])
        {
            point.pipeline = pipeline;
            point.shaders.clear();
        }
    }

    fn bind_shader(&mut self, stage: u32, shader: Id) {
        let point = if stage == vk::SHADER_STAGE_COMPUTE_BIT {
            BindPoint::Compute
        } else {
            BindPoint::Graphics
        };
        self.points[point as usize].pipeline = Id::NULL;
        self.points[point as usize].shaders.insert(stage, shader);
    }

    fn bind_sets(&mut self, place: Place, sets: List<Id>, _: List<u32>) {
        let known = self.crash.shaders.sets.get_or_init(|| self.crash.read_sets());
        let Some(point) = place.point else { return };
        let contents = sets.map(|set| known.get(&set).cloned().unwrap_or_default());
        self.points[point as usize].sets.extend((place.set..=u32::MAX).zip(contents));
    }

    fn push_descriptors(&mut self, mut place: Place, source: Source) {
        let mut pushed = Vec::new();
        match source {
            Source::Writes(writes) => {
                writes.for_each(|it| descriptor::written(&it, |it| pushed.push(it)))
            }
            Source::Template(id, data) => {
                if let Some(template) = self.crash.template(id) {
                    template.written(&data, |it| pushed.push(it));
                    place.point = template.point;
                }
            }
        }
        let Some(point) = place.point else { return };
        let contents = Rc::make_mut(self.points[point as usize].sets.entry(place.set).or_default());
        contents.extend(pushed.into_iter().map(|it| ((it.binding, it.element), it)));
    }

    fn bind_descriptor_buffers(&mut self, place: Place, _: u32) {
        place
            .point
            .inspect(|point| self.points[*point as usize].sets.retain(|set, _| *set < place.set));
    }

    fn bind_indices(&mut self, bytes: Bytes, _: u64) {
        self.indices = bytes.of.unwrap_or_default();
    }

    fn bind_vertices(&mut self, binding: u32, bytes: Bytes, _: Option<u64>) {
        self.vertices.insert(binding, bytes.of.unwrap_or_default());
    }

    fn work(&mut self, work: draw::Work) {
        self.work = Some(work);
    }

    fn keep(&mut self, _: Id) {}
    fn mention(&mut self, _: Id) {}
    fn may_write(&mut self, _: Id) {}
    fn may_write_anywhere(&mut self) {}
    fn set_event(&mut self, _: Id, _: u64) {}
    fn set_state(&mut self, _: draw::DynamicState) {}
    fn begin_render_pass(&mut self, _: &view::RenderPassBeginInfo) {}
    fn begin_rendering(&mut self, _: &view::RenderingInfo) {}
    fn next_subpass(&mut self) {}
    fn end_pass(&mut self) {}
    fn clear_attachments(&mut self, _: pass::Outputs, _: &view::ClearRect) {}
    fn execute(&mut self, _: Id) {}
    fn begin_label(&mut self, _: Text) {}
    fn end_label(&mut self) {}
}
