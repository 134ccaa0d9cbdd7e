//! Runs a pass's script: dependencies, transitions, loads, draws, resolves and stores.
//!
//! Within a subpass, rasterisation order takes care of the attachments, so only the first draw that
//! reads or writes each one counts. `LOAD_OP_LOAD` reads memory at once, but the contents matter only
//! when a draw meets them or an empty pass stores them again: a `vkCmdClearAttachments` may come first.

use super::bindings::pipeline_at;
use super::writer::{TrackId, Writer};
use crate::codec::Id;
use crate::codec::view::{self, Rect2D};
use crate::lower::draw::DynamicState;
use crate::lower::image::{self, COLOR, Subresources};
use crate::lower::pass::{self, Outputs, Reference, RenderPass, Role, Subpass, Transition};
use crate::lower::pipeline::{Pipeline, Tests, compares};
use crate::lower::scope::{Masks, Usage};
use crate::range::{self, Area};
use crate::schema::vk;
use crate::state::contents::{Discarder, Effect, NO_LAYOUT, Operation, Reader};
use crate::state::effects::DeviceUse;
use crate::state::fault::Unchecked;
use crate::state::hazard::{Barrier, Traits};
use crate::state::object::{Body, Window};
use crate::state::order::Time;
use crate::state::recording::Setting;
use std::ops::Range;
use std::sync::Arc;

/// What draws do to a subpass's outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Draws {
    reads: Outputs,
    /// Those of `reads` whose old value is sure to matter.
    depends: Outputs,
    writes: Outputs,
    /// Written in some part that is not known, without the old contents mattering.
    covers: Outputs,
    /// Those of `reads` and `writes` that nothing covered before.
    uncovered: Outputs,
    is_any: bool,
}

impl Draws {
    const UNKNOWN: Self = Self {
        reads: Outputs::NONE,
        depends: Outputs::NONE,
        writes: Outputs::NONE,
        covers: Outputs::ALL,
        uncovered: Outputs::NONE,
        is_any: true,
    };

    fn with_fragments(pipeline: Option<&Pipeline>, dynamic: &Tests) -> Self {
        let (fixed, blending) = pipeline.map(|it| (it.tests, it.blending)).unwrap_or_default();
        let [depth, depth_write, stencil] = [
            fixed.depth.or(dynamic.depth),
            fixed.depth_write.or(dynamic.depth_write),
            fixed.stencil.or(dynamic.stencil),
        ];
        let compares_depth = fixed.depth_compare.or(dynamic.depth_compare).is_some_and(compares);
        let tests = Outputs::DEPTH.when(depth == Some(true) && compares_depth)
            | Outputs::STENCIL.when(stencil == Some(true) && fixed.stencil_compares == Some(true));
        let writes = Outputs::COLORS & !blending.masked
            | Outputs::DEPTH.when(depth == Some(true) && depth_write == Some(true));
        Self {
            reads: blending.reads | tests,
            depends: blending.accumulates | tests,
            writes,
            uncovered: blending.reads | tests | writes,
            covers: Outputs::DEPTH.when(depth != Some(false) && depth_write != Some(false))
                | Outputs::STENCIL.when(stencil != Some(false)),
            is_any: true,
        }
    }

    /// Adds later draws, and returns what is new in them.
    #[inline]
    fn add(&mut self, later: Self) -> Self {
        let unread = !(self.reads | self.writes | self.covers);
        let new = Self {
            reads: later.reads & unread,
            depends: later.depends & unread,
            writes: later.writes & !self.writes,
            covers: later.covers & !(self.writes | self.covers),
            uncovered: later.uncovered & unread,
            is_any: later.is_any,
        };
        self.reads |= new.reads;
        self.depends |= new.depends;
        self.writes |= new.writes;
        self.covers |= new.covers;
        self.uncovered |= new.uncovered;
        self.is_any |= new.is_any;
        new
    }
}

#[derive(Clone)]
struct Attachment {
    track: TrackId,
    /// Its layers are slices of a 3D image.
    is_sliced: bool,
    part: Subresources,
    /// The aspects that were loaded and have yet to be met by a draw.
    loaded: u32,
    /// The `vkCmdBegin…` that loaded them.
    loaded_at: Time,
}

/// Where in an attachment something happens.
#[derive(Clone)]
struct Extent {
    /// `None` for all of it.
    rect: Option<Rect2D>,
    /// The layers of these views; without any, `layers`.
    views: u32,
    layers: Range<u32>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Outside,
    Inside,
    /// A secondary that continues its primary's pass.
    Inherited,
}

#[derive(Default)]
pub struct Pass {
    mode: Mode,
    object: Option<Arc<RenderPass>>,
    attachments: Vec<Option<Attachment>>,
    /// Of the current subpass.
    references: Vec<Reference>,
    view_mask: u32,
    rect: Option<Rect2D>,
    layers: u32,
    began: Time,
    subpass_began: Time,
    /// When each finished subpass ended.
    ends: Vec<Time>,
    traits: Traits,
    drawn: Draws,
    dynamic_tests: Tests,
    /// Whether the latest draw did.
    discards_primitives: bool,
    /// A draw with the current state would add nothing to `drawn`.
    is_settled: bool,
}

impl Pass {
    pub fn reset(&mut self) {
        (self.mode, self.object, self.dynamic_tests, self.is_settled) = Default::default();
    }

    pub fn inherit(&mut self) {
        (self.mode, self.subpass_began, self.traits) = (Mode::Inherited, 0, Traits::empty());
    }

    #[inline]
    pub fn setting(&self) -> Setting {
        match self.mode {
            Mode::Outside => Setting::ALONE,
            _ => Setting {
                since: Some(self.subpass_began),
                traits: self.traits,
                discards_primitives: self.discards_primitives,
            },
        }
    }

    #[inline]
    pub fn unsettle(&mut self) {
        self.is_settled = false;
    }

    #[inline]
    pub fn set_test(&mut self, state: &DynamicState) {
        let tests = &mut self.dynamic_tests;
        match *state {
            DynamicState::DepthTest(on) => tests.depth = Some(on),
            DynamicState::DepthWrite(on) => tests.depth_write = Some(on),
            DynamicState::DepthCompare(op) => tests.depth_compare = Some(op),
            DynamicState::StencilTest(on) => tests.stencil = Some(on),
            DynamicState::Discard(on) => tests.discards_primitives = Some(on),
            DynamicState::VertexInput(_) => {}
        }
        self.unsettle();
    }

    fn start(&mut self, rect: Rect2D, layers: u32, writer: &mut Writer) {
        self.attachments.clear();
        self.references.clear();
        self.ends.clear();
        (self.mode, self.object, self.rect, self.layers) = (Mode::Inside, None, Some(rect), layers);
        (self.traits, self.began) = (Traits::empty(), writer.now());
    }

    fn attach(&mut self, position: Option<u32>, writer: &Writer) {
        self.attachments.push(position.and_then(|it| writer.window(it)).and_then(
            |(track, window)| {
                let (is_sliced, part) = match window {
                    Window::Image(part) => (false, part),
                    Window::Slices(part) => (true, part),
                    Window::Bytes(_) => return None,
                };
                Some(Attachment { track, is_sliced, part, loaded: 0, loaded_at: 0 })
            },
        ));
    }

    pub fn begin_object(&mut self, info: &view::RenderPassBeginInfo, writer: &mut Writer) {
        let mut object = |id| {
            writer.keep(id).map(|position| writer.recording().objects[position].object.clone())
        };
        let (pass, framebuffer) = (object(info.render_pass), object(info.framebuffer));
        let (views, layers) = match framebuffer.as_ref().map(|it| &it.body) {
            Some(Body::Framebuffer { views, layers }) => (&views[..], *layers),
            _ => (&[][..], 1),
        };
        self.start(info.render_area, layers, writer);
        for view in views {
            self.attach(
                view.as_ref().and_then(|view| writer.keep_through(view, info.framebuffer)),
                writer,
            );
        }
        let imageless =
            info.next.find::<view::RenderPassAttachmentBeginInfo>().filter(|_| views.is_empty());
        for view in imageless.into_iter().flat_map(|it| it.attachments) {
            self.attach(writer.keep(view), writer);
        }
        match pass.as_ref().map(|it| &it.body) {
            Some(Body::RenderPass(pass)) => self.object = Some(pass.clone()),
            _ => self.give_up(writer),
        }
        self.begin_subpass(writer);
    }

    /// Without the pass's script, anything may happen to its attachments.
    fn give_up(&mut self, writer: &mut Writer) {
        writer.recording().unchecked.add(Unchecked::OpaqueCommand, 1);
        let now = writer.now();
        writer.log_global(&Masks::EVERYTHING, now);
        for Attachment { track, .. } in self.attachments.drain(..).flatten() {
            writer.may_write(track, &range::EVERYTHING);
            let forget = Operation::new(NO_LAYOUT, Effect::ForgetAll, Area::WHOLE);
            writer.access_image(track, &Subresources::ALL, None, Some(&forget));
        }
    }

    pub fn begin_dynamic(&mut self, info: &view::RenderingInfo, writer: &mut Writer) {
        self.start(info.render_area, info.layer_count, writer);
        self.view_mask = info.view_mask;
        self.traits.set(Traits::RESUMED, info.flags & vk::RENDERING_RESUMING_BIT != 0);
        pass::rendering_references(info, |view: Id, reference| {
            self.references
                .push(Reference { attachment: self.attachments.len() as u32, ..reference });
            self.attach(writer.keep(view), writer);
        });
        for it in &self.references {
            let operation = Operation::new(it.layout, Effect::None, Area::WHOLE);
            self.each_part(
                it.attachment,
                it.aspect,
                &self.extent(it.views),
                writer,
                |writer, track, part, _| {
                    writer.access_image(track, part, None, Some(&operation));
                },
            );
        }
        self.begin_subpass(writer);
    }

    pub fn next(&mut self, writer: &mut Writer) {
        if self.mode == Mode::Inside {
            self.end_subpass(writer);
            self.begin_subpass(writer);
        }
    }

    pub fn end(&mut self, writer: &mut Writer) {
        if self.mode == Mode::Inside {
            self.end_subpass(writer);
            if let Some(object) = self.object.take() {
                self.enter(&object, &object.exit, writer);
            }
            self.mode = Mode::Outside;
        }
    }

    fn extent(&self, views: u32) -> Extent {
        Extent { rect: self.rect, views, layers: 0..self.layers }
    }

    /// Calls `found` with each run of layers of an attachment's aspect.
    fn each_part(
        &self,
        attachment: u32,
        aspect: u32,
        extent: &Extent,
        writer: &mut Writer,
        mut found: impl FnMut(&mut Writer, TrackId, &Subresources, Area),
    ) {
        let Some(Some(Attachment { track, is_sliced, part, .. })) =
            self.attachments.get(attachment as usize)
        else {
            return;
        };
        let Some(image) = writer.image_of(*track) else { return };
        let mut run = |layers: Range<u32>| {
            let at = |layer: u32| part.layers.start.saturating_add(layer).min(part.layers.end);
            let layers = at(layers.start)..at(layers.end);
            // A view's own aspect matters only where it picks a plane.
            let aspects = if aspect == COLOR {
                part.aspects & !(image::DEPTH | image::STENCIL)
            } else {
                aspect
            };
            let (slices, layers) = if *is_sliced { (layers, 0..1) } else { (0..u32::MAX, layers) };
            let part = Subresources {
                aspects,
                mips: part.mips.start..part.mips.start.saturating_add(1),
                layers,
            };
            let area = extent.rect.map_or(Area::WHOLE, |Rect2D { offset, extent }| {
                image.area(
                    &part,
                    [offset.x, offset.y, slices.start as i32],
                    [extent.width, extent.height, slices.len() as u32],
                )
            });
            found(writer, *track, &part, area);
        };
        if extent.views == 0 {
            return run(extent.layers.clone());
        }
        let mut rest = u64::from(extent.views);
        while rest != 0 {
            let first = rest.trailing_zeros();
            let end = first + (rest >> first).trailing_ones();
            run(first..end);
            rest &= !0 << end;
        }
    }

    /// An access to an attachment, an effect on its contents, or both.
    fn affect(
        &self,
        it: &Reference,
        extent: &Extent,
        access: Option<(Usage, Traits, Time)>,
        effect: Effect,
        writer: &mut Writer,
    ) {
        self.each_part(it.attachment, it.aspect, extent, writer, |writer, track, part, area| {
            let access = access.map(|(usage, traits, since)| {
                writer.access_now(
                    usage,
                    traits,
                    area,
                    Setting { since: Some(since), traits: self.traits, ..Setting::ALONE },
                )
            });
            if access.is_none() && !matches!(effect, Effect::Read(_)) {
                writer.expose(track, &range::EVERYTHING, DeviceUse::MayWrite);
            }
            let operation =
                (effect != Effect::None).then_some(Operation::new(NO_LAYOUT, effect, area));
            writer.access_image(track, part, access.as_ref(), operation.as_ref());
        });
    }

    /// Executes the dependencies into a subpass, or out of the pass, with their transitions.
    fn enter(&self, object: &RenderPass, subpass: &Subpass, writer: &mut Writer) {
        let now = writer.next_phase();
        for (from, masks) in &subpass.dependencies {
            writer.log_global(
                masks,
                self.ends.get(*from as usize).map_or(self.began + 1, |end| end + 1),
            );
        }
        let is_exit = std::ptr::eq(subpass, &object.exit);
        let extent = Extent { rect: None, ..self.extent(object.view_mask) };
        for &Transition { attachment, aspect, layouts, dependency, is_initial } in
            &subpass.transitions
        {
            let is_unwanted = subpass.references.iter().any(|it| {
                (it.attachment, it.aspect) == (attachment, aspect)
                    && it.load.is_some_and(overwrites)
            });
            let discarder = if is_unwanted {
                Discarder::UnwantedInitialLayout
            } else {
                Discarder::InitialLayout
            };
            let mut operation = Operation::transition(layouts, discarder);
            if !is_initial {
                operation.expects = NO_LAYOUT;
            }
            // The last transition follows the store unasked, and a barrier that covers the store is
            // taken to cover it too.
            let (usage, traits) = match is_exit {
                true => (write_usage(aspect), Traits::UNCHECKED),
                false => (Usage::TRANSITION, Traits::empty()),
            };
            self.each_part(attachment, aspect, &extent, writer, |writer, track, part, _| {
                if layouts[0] == layouts[1] {
                    let stated = Operation::new(operation.expects, Effect::None, Area::WHOLE);
                    return writer.access_image(
                        track,
                        part,
                        None,
                        Some(&stated).filter(|_| is_initial),
                    );
                }
                writer.expose(track, &range::EVERYTHING, DeviceUse::MayWrite);
                if let Some(image) = writer.image_of(track).filter(|_| writer.env.settings.rules) {
                    let barrier = Barrier { dependency, before: now };
                    image.spans(part, |span| {
                        writer.transition(track, &span, &operation, &barrier, usage, traits)
                    });
                }
            });
        }
    }

    fn begin_subpass(&mut self, writer: &mut Writer) {
        if let Some(object) = self.object.clone() {
            self.references.clear();
            if let Some(subpass) = object.subpasses.get(self.ends.len()) {
                self.enter(&object, subpass, writer);
                self.references.extend(&subpass.references);
                self.view_mask = subpass.view_mask;
            }
        }
        let now = writer.next_phase();
        (self.subpass_began, self.drawn, self.is_settled) = (now, Draws::default(), false);
        for position in 0..self.references.len() {
            let it = self.references[position];
            let extent = self.extent(it.views);
            let load = |usage| Some((usage, Traits::LOAD, now)).filter(|_| is_tracked(&it));
            let written =
                if it.aspect == COLOR { Usage::COLOR_WRITE } else { Usage::DEPTH_EARLY_WRITE };
            if let (Role::Output(_), Some(Some(attachment))) =
                (it.role, self.attachments.get(it.attachment as usize))
                && !image::is_read_only(it.layout, it.aspect)
            {
                writer.make_target(attachment.track);
            }
            match (it.role, it.load) {
                (Role::ShadingRate, _) => {
                    let whole = Extent { rect: None, ..extent };
                    self.affect(
                        &it,
                        &whole,
                        Some((Usage::RATE_READ, Traits::LIKELY, now)),
                        Effect::None,
                        writer,
                    );
                }
                (_, Some(vk::ATTACHMENT_LOAD_OP_CLEAR)) => {
                    self.affect(
                        &it,
                        &extent,
                        load(written),
                        Effect::Overwrite { is_rendered: true },
                        writer,
                    );
                }
                (_, Some(vk::ATTACHMENT_LOAD_OP_DONT_CARE)) => {
                    self.affect(
                        &it,
                        &extent,
                        load(written),
                        Effect::Discard(Discarder::LoadOp),
                        writer,
                    );
                }
                (Role::Output(_), Some(vk::ATTACHMENT_LOAD_OP_LOAD)) => {
                    self.affect(&it, &extent, load(read_usage(it.aspect)), Effect::None, writer);
                    if let Some(Some(attachment)) = self.attachments.get_mut(it.attachment as usize)
                    {
                        (attachment.loaded, attachment.loaded_at) =
                            (attachment.loaded | it.aspect, now);
                    }
                }
                _ => {}
            }
        }
    }

    /// Lets the contents that were loaded count as read, by the call that loaded them.
    fn read_loaded(&mut self, it: &Reference, reader: Option<Reader>, writer: &mut Writer) {
        let Some(Some(attachment)) = self.attachments.get_mut(it.attachment as usize) else {
            return;
        };
        let (was_loaded, at) = (attachment.loaded & it.aspect != 0, attachment.loaded_at);
        attachment.loaded &= !it.aspect;
        if let Some(reader) = reader.filter(|_| was_loaded) {
            writer.on_behalf_of(at, |writer| {
                self.affect(it, &self.extent(self.view_mask), None, Effect::Read(reader), writer)
            });
        }
    }

    fn end_subpass(&mut self, writer: &mut Writer) {
        let (since, extent) = (self.subpass_began, self.extent(self.view_mask));
        writer.next_phase();
        for it in &self.references {
            let Role::Resolve(output) = it.role else { continue };
            if let Some(source) =
                self.references.iter().find(|source| source.role == Role::Output(output))
            {
                self.affect(source, &extent, None, Effect::Read(Reader::Resolve), writer);
            }
            let access =
                Some((Usage::COLOR_WRITE, Traits::STORE, since)).filter(|_| is_tracked(it));
            self.affect(it, &extent, access, Effect::Overwrite { is_rendered: true }, writer);
        }
        for position in 0..self.references.len() {
            let it = self.references[position];
            let is_read_only = it.role == Role::Input || image::is_read_only(it.layout, it.aspect);
            let traits =
                if is_read_only { Traits::UNCHECKED | Traits::LIKELY } else { Traits::empty() };
            let access = Some((write_usage(it.aspect), traits | Traits::STORE, self.began + 1))
                .filter(|_| is_tracked(&it));
            let extent = self.extent(it.views);
            match it.store {
                _ if it.role == Role::ShadingRate => {}
                Some(vk::ATTACHMENT_STORE_OP_STORE) => {
                    self.read_loaded(
                        &it,
                        (!self.drawn.is_any).then_some(Reader::Load { is_drawn_to: false }),
                        writer,
                    );
                    // Storing a read-only attachment writes back what is there, which nothing can tell.
                    if !is_read_only {
                        self.affect(&it, &extent, access, Effect::None, writer);
                    }
                }
                Some(vk::ATTACHMENT_STORE_OP_DONT_CARE) => {
                    // The finding belongs at the call that names the operation.
                    self.affect(&it, &extent, access, Effect::None, writer);
                    let discard = Effect::Discard(Discarder::StoreOp);
                    writer.on_behalf_of(self.began, |writer| {
                        self.affect(&it, &extent, None, discard, writer)
                    });
                }
                _ => {}
            }
        }
        self.ends.push(writer.now());
    }

    /// Comes before each draw. Says whether fragments have been switched on or off since the last.
    #[inline]
    pub fn follow_discard(&mut self, pipeline: u32, writer: &mut Writer) -> bool {
        if self.is_settled {
            return false;
        }
        let pipeline = pipeline_at(&writer.recording().programs, pipeline);
        let fixed = pipeline.and_then(|it| it.tests.discards_primitives);
        let discards = fixed.or(self.dynamic_tests.discards_primitives) == Some(true);
        std::mem::replace(&mut self.discards_primitives, discards) != discards
    }

    /// `pipeline` is a position in the recording's programs.
    #[inline]
    pub fn draw(&mut self, pipeline: u32, writer: &mut Writer) {
        if !std::mem::replace(&mut self.is_settled, true) {
            let pipeline = pipeline_at(&writer.recording().programs, pipeline);
            let draws = match self.discards_primitives {
                true => Draws { is_any: true, ..Draws::default() },
                false => Draws::with_fragments(pipeline, &self.dynamic_tests),
            };
            self.absorb(draws, writer);
        }
    }

    pub fn draw_unknown(&mut self, writer: &mut Writer) {
        self.absorb(Draws::UNKNOWN, writer);
    }

    /// Applies draws, which may be a whole secondary's.
    pub fn absorb(&mut self, draws: Draws, writer: &mut Writer) {
        let new = match self.mode {
            Mode::Outside => return,
            Mode::Inherited => {
                writer.recording().draws.add(draws);
                return;
            }
            Mode::Inside => self.drawn.add(draws),
        };
        let touched = new.reads | new.writes | new.covers;
        if touched == Outputs::NONE {
            return;
        }
        let (since, extent) = (self.subpass_began, self.extent(self.view_mask));
        for position in 0..self.references.len() {
            let it = self.references[position];
            let Role::Output(output) = it.role else { continue };
            if !touched.meets(output) {
                continue;
            }
            let is_met = new.uncovered.meets(output);
            self.read_loaded(&it, is_met.then_some(Reader::Load { is_drawn_to: true }), writer);
            if new.reads.meets(output) {
                let effect = Effect::Read(Reader::Blend { is_sure: new.depends.meets(output) });
                self.affect(
                    &it,
                    &extent,
                    Some((read_usage(it.aspect), Traits::LIKELY, since)),
                    effect,
                    writer,
                );
            }
            if (new.writes | new.covers).meets(output) && !image::is_read_only(it.layout, it.aspect)
            {
                let access = new.writes.meets(output).then_some((
                    write_usage(it.aspect),
                    Traits::empty(),
                    since,
                ));
                self.affect(&it, &extent, access, Effect::Draw, writer);
            }
        }
    }

    pub fn clear(&mut self, outputs: Outputs, rect: &view::ClearRect, writer: &mut Writer) {
        if self.mode != Mode::Inside {
            return self.absorb(Draws { covers: outputs, ..Draws::default() }, writer);
        }
        let layers = rect.base_array_layer..rect.base_array_layer.saturating_add(rect.layer_count);
        let extent = Extent { rect: Some(rect.rect), views: self.view_mask, layers };
        self.drawn.is_any = true;
        for it in self
            .references
            .iter()
            .filter(|it| matches!(it.role, Role::Output(own) if own.meets(outputs)))
        {
            let access = (write_usage(it.aspect), Traits::empty(), self.subpass_began);
            self.affect(it, &extent, Some(access), Effect::Overwrite { is_rendered: true }, writer);
        }
    }
}

fn overwrites(load_op: u32) -> bool {
    matches!(load_op, vk::ATTACHMENT_LOAD_OP_CLEAR | vk::ATTACHMENT_LOAD_OP_DONT_CARE)
}

/// A depth or stencil resolve is in one stage by the spec and its load and store in others. Programs
/// name either, so neither is held against them.
fn is_tracked(reference: &Reference) -> bool {
    reference.aspect == COLOR || !matches!(reference.role, Role::Resolve(_))
}

fn read_usage(aspect: u32) -> Usage {
    if aspect == COLOR { Usage::COLOR_READ } else { Usage::DEPTH_READ }
}

fn write_usage(aspect: u32) -> Usage {
    if aspect == COLOR { Usage::COLOR_WRITE } else { Usage::DEPTH_LATE_WRITE }
}
