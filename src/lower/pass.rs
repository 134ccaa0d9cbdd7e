//! Render pass objects and dynamic rendering, as one script.
//!
//! A pass is a list of subpasses. Each begins with its dependencies and automatic transitions, and
//! has [`Reference`]s: one aspect of one attachment in one role. The first reference to an aspect
//! carries its load operation and the last its store operation. Dynamic rendering is one subpass with
//! neither dependencies nor transitions.

use super::barrier::masks;
use super::image::{self, COLOR, DEPTH, STENCIL};
use super::scope::{ALL_COMMANDS, Dependency, Masks};
use super::{Lowering, Sink, by};
use crate::codec::Id;
use crate::codec::view::{self, List};
use crate::schema::{Op, vk};
use std::ops::{BitAnd, BitOr, BitOrAssign, Not};

/// Passes with more subpasses, or more of anything else than this squared, are not audited.
const MAX_SUBPASSES: usize = 64;

/// A set of a subpass's colour attachments, depth and stencil.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outputs(u32);

impl Outputs {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(!0);
    pub const DEPTH: Self = Self(1 << 30);
    pub const STENCIL: Self = Self(1 << 31);
    pub const COLORS: Self = Self(Self::DEPTH.0 - 1);

    pub fn color(position: u32) -> Self {
        Self(1u32.checked_shl(position).unwrap_or(0)) & Self::COLORS
    }

    #[inline]
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    #[inline]
    pub fn meets(self, other: Self) -> bool {
        self & other != Self::NONE
    }
}

impl BitOr for Outputs {
    type Output = Self;
    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Outputs {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Outputs {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for Outputs {
    type Output = Self;
    #[inline]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Output(Outputs),
    /// It receives the resolved samples of this output.
    Resolve(Outputs),
    Input,
    ShadingRate,
}

#[derive(Clone, Copy, Debug)]
pub struct Reference {
    pub attachment: u32,
    pub aspect: u32,
    pub role: Role,
    pub layout: u32,
    pub load: Option<u32>,
    pub store: Option<u32>,
    /// The views of all subpasses that use it; 0 without multiview.
    pub views: u32,
}

impl Reference {
    fn new(attachment: u32, aspect: u32, role: Role, layout: u32) -> Self {
        Self { attachment, aspect, role, layout, load: None, store: None, views: 0 }
    }
}

/// The layouts are equal where the pass only states which one it expects.
#[derive(Clone, Copy, Debug)]
pub struct Transition {
    pub attachment: u32,
    pub aspect: u32,
    pub layouts: [u32; 2],
    pub dependency: Dependency,
    /// Its old layout is the pass's `initialLayout`.
    pub is_initial: bool,
}

#[derive(Debug, Default)]
pub struct Subpass {
    /// Each with its source subpass, which may be `VK_SUBPASS_EXTERNAL`.
    pub dependencies: Vec<(u32, Masks)>,
    pub transitions: Vec<Transition>,
    pub references: Vec<Reference>,
    pub view_mask: u32,
}

#[derive(Debug, Default)]
pub struct RenderPass {
    pub subpasses: Vec<Subpass>,
    /// The dependencies and transitions at the end.
    pub exit: Subpass,
    /// The views of all subpasses.
    pub view_mask: u32,
}

/// One aspect of an attachment's description.
struct Described {
    attachment: u32,
    aspect: u32,
    load: u32,
    store: u32,
    layouts: [u32; 2],
}

#[derive(Default)]
struct Builder {
    formats: Vec<u32>,
    aspects: Vec<Described>,
    subpasses: Vec<Subpass>,
    /// Source subpass, destination subpass, masks.
    dependencies: Vec<(u32, u32, Masks)>,
}

/// An attachment's position, its layout, and its stencil aspect's layout.
type Used = [u32; 3];

fn used_in_first_spelling(it: view::AttachmentReference) -> Used {
    [it.attachment, it.layout, it.layout]
}

fn used_in_second_spelling(it: view::AttachmentReference2) -> Used {
    let stencil = it.next.find::<view::AttachmentReferenceStencilLayout>();
    [it.attachment, it.layout, stencil.map_or(it.layout, |it| it.stencil_layout)]
}

macro_rules! describe {
    ($builder:ident, $it:ident, $stencil_layouts:expr) => {{
        let layouts = [$it.initial_layout, $it.final_layout];
        let stencil =
            ([$it.stencil_load_op, $it.stencil_store_op], $stencil_layouts.unwrap_or(layouts));
        $builder.describe($it.format, ([$it.load_op, $it.store_op], layouts), stencil);
    }};
}

macro_rules! subpass {
    ($builder:ident, $it:ident, $view_mask:expr, $used:ident) => {{
        $builder.subpasses.push(Subpass { view_mask: $view_mask, ..Subpass::default() });
        $builder.refer_colors($it.color_attachments.map($used), Role::Output);
        $builder.refer_depth(
            $it.depth_stencil_attachment.map($used),
            Role::Output,
            DEPTH | STENCIL,
        );
        $builder.refer_colors($it.resolve_attachments.map($used), Role::Resolve);
        $it.input_attachments.for_each(|it| $builder.refer($used(it), !0, Role::Input));
    }};
}

impl RenderPass {
    pub fn new(info: &view::RenderPassCreateInfo) -> Option<Self> {
        let mut builder = Builder::default();
        info.attachments.for_each(|it| describe!(builder, it, None));
        let multiview = info.next.find::<view::RenderPassMultiviewCreateInfo>();
        let mut view_masks: List<u32> = multiview.map(|it| it.view_masks).unwrap_or_default();
        for it in info.subpasses {
            subpass!(builder, it, view_masks.next().unwrap_or(0), used_in_first_spelling);
        }
        builder
            .dependencies
            .extend(info.dependencies.map(|it| (it.src_subpass, it.dst_subpass, masks!(it))));
        builder.finish()
    }

    pub fn new2(info: &view::RenderPassCreateInfo2) -> Option<Self> {
        let mut builder = Builder::default();
        for it in info.attachments {
            let stencil = it.next.find::<view::AttachmentDescriptionStencilLayout>();
            describe!(
                builder,
                it,
                stencil.map(|it| [it.stencil_initial_layout, it.stencil_final_layout])
            );
        }
        for it in info.subpasses {
            subpass!(builder, it, it.view_mask, used_in_second_spelling);
            if let Some(resolve) = it.next.find::<view::SubpassDescriptionDepthStencilResolve>() {
                let target = resolve.depth_stencil_resolve_attachment.map(used_in_second_spelling);
                let aspects = DEPTH * resolve.depth_resolve_mode.min(1)
                    + STENCIL * resolve.stencil_resolve_mode.min(1);
                builder.refer_depth(target, Role::Resolve, aspects);
                // The other aspect still has its transitions, load and store.
                target.into_iter().for_each(|it| builder.refer(it, !aspects, Role::Input));
            }
            let rate = it.next.find::<view::FragmentShadingRateAttachmentInfoKHR>();
            if let Some(rate) = rate.and_then(|it| it.fragment_shading_rate_attachment) {
                builder.refer(used_in_second_spelling(rate), COLOR, Role::ShadingRate);
            }
        }
        for it in info.dependencies {
            let masks = it.next.find::<view::MemoryBarrier2>().map_or(masks!(it), |it| masks!(it));
            builder.dependencies.push((it.src_subpass, it.dst_subpass, masks));
        }
        builder.finish()
    }
}

const IMPLICIT_ENTRY: Masks = Masks {
    src_stages: 0,
    src_access: 0,
    dst_stages: ALL_COMMANDS,
    dst_access: vk::ACCESS_2_INPUT_ATTACHMENT_READ_BIT
        | vk::ACCESS_2_COLOR_ATTACHMENT_READ_BIT
        | vk::ACCESS_2_DEPTH_STENCIL_ATTACHMENT_READ_BIT
        | vk::ACCESS_2_FRAGMENT_SHADING_RATE_ATTACHMENT_READ_BIT_KHR,
};

impl Builder {
    /// Each aspect comes as its load and store operations, and its initial and final layouts.
    fn describe(&mut self, format: u32, main: ([u32; 2], [u32; 2]), stencil: ([u32; 2], [u32; 2])) {
        let attachment = self.formats.len() as u32;
        let aspects = image::aspects_of(format);
        self.formats.push(if aspects & (DEPTH | STENCIL) != 0 { aspects } else { COLOR });
        for aspect in image::bits(self.formats[attachment as usize]) {
            let ([load, store], layouts) = if aspect == STENCIL { stencil } else { main };
            self.aspects.push(Described { attachment, aspect, load, store, layouts });
        }
    }

    fn refer(&mut self, [attachment, layout, stencil_layout]: Used, aspects: u32, role: Role) {
        let present = self.formats.get(attachment as usize).map_or(0, |it| it & aspects);
        let Some(subpass) = self.subpasses.last_mut() else { return };
        subpass.references.extend(image::bits(present).map(|aspect| {
            let layout = if aspect == STENCIL { stencil_layout } else { layout };
            Reference::new(attachment, aspect, role, layout)
        }));
    }

    fn refer_colors(&mut self, used: impl Iterator<Item = Used>, role: fn(Outputs) -> Role) {
        used.zip(0..).for_each(|(it, at)| self.refer(it, COLOR, role(Outputs::color(at))));
    }

    fn refer_depth(&mut self, used: Option<Used>, role: fn(Outputs) -> Role, aspects: u32) {
        if let Some(used) = used {
            self.refer(used, aspects & DEPTH, role(Outputs::DEPTH));
            self.refer(used, aspects & STENCIL, role(Outputs::STENCIL));
        }
    }

    fn finish(mut self) -> Option<RenderPass> {
        let references = self.subpasses.iter().map(|it| it.references.len()).sum();
        let largest =
            [references, self.aspects.len(), self.dependencies.len()].into_iter().max()?;
        if self.subpasses.len() > MAX_SUBPASSES || largest > MAX_SUBPASSES * MAX_SUBPASSES {
            return None;
        }
        let mut exit = Subpass::default();
        for described in std::mem::take(&mut self.aspects) {
            exit.transitions.push(self.follow(&described));
        }
        for (from, to, masks) in self.dependencies.into_iter().filter(|it| it.0 != it.1) {
            let subpass = self.subpasses.get_mut(to as usize).unwrap_or(&mut exit);
            subpass.dependencies.push((from, masks));
        }
        let view_mask = self.subpasses.iter().fold(0, |all, it| all | it.view_mask);
        Some(RenderPass { subpasses: self.subpasses, exit, view_mask })
    }

    /// The union of the dependencies between subpasses that `selects` accepts.
    fn joined(&self, selects: impl Fn(u32, u32) -> bool) -> Option<Dependency> {
        let selected = self.dependencies.iter().filter(|it| it.0 != it.1 && selects(it.0, it.1));
        selected.map(|it| Dependency::new(&it.2)).reduce(|mut all, next| {
            all.add_first_scopes(&next);
            all.add_second_scopes(&next);
            all
        })
    }

    /// Gives one aspect its load, store and transitions, and returns the final transition.
    fn follow(&mut self, described: &Described) -> Transition {
        const EXTERNAL: u32 = vk::SUBPASS_EXTERNAL;
        let Described { attachment, aspect, layouts: [mut layout, final_layout], .. } = *described;
        let is_it = |it: &Reference| it.attachment == attachment && it.aspect == aspect;
        let uses = Vec::from_iter((0..).zip(&self.subpasses).filter_map(|(number, subpass)| {
            Some((number, subpass.references.iter().position(is_it)?))
        }));
        let is_user = |subpass| uses.iter().any(|it| it.0 == subpass);
        let views = uses.iter().fold(0, |all, it| all | self.subpasses[it.0 as usize].view_mask);
        let mut previous = None;
        for &(number, position) in &uses {
            let mut dependency = self.joined(|_, to| to == number).unwrap_or_default();
            let earlier = match previous {
                Some(previous) => self.joined(|from, _| from == previous),
                None => self.joined(|from, to| from == EXTERNAL && is_user(to)),
            };
            dependency.add_first_scopes(&earlier.unwrap_or_default());
            if previous.is_none()
                && self.joined(|from, to| from == EXTERNAL && to == number).is_none()
            {
                dependency.add_first_scopes(&Dependency::new(&IMPLICIT_ENTRY));
                dependency.add_second_scopes(&Dependency::new(&IMPLICIT_ENTRY));
            }
            let subpass = &mut self.subpasses[number as usize];
            let reference = &mut subpass.references[position];
            reference.views = views;
            reference.load = previous.is_none().then_some(described.load);
            reference.store = (uses.last() == Some(&(number, position))).then_some(described.store);
            let layouts = [std::mem::replace(&mut layout, reference.layout), reference.layout];
            let is_initial = previous.replace(number).is_none();
            subpass.transitions.push(Transition {
                attachment,
                aspect,
                layouts,
                dependency,
                is_initial,
            });
        }
        let leaving = |from, to| to == EXTERNAL && (is_user(from) || uses.is_empty());
        let mut dependency = self.joined(leaving).unwrap_or_default();
        dependency.add_second_scopes(&Dependency::new(&Masks::default()));
        let layouts = [layout, final_layout];
        Transition { attachment, aspect, layouts, dependency, is_initial: uses.is_empty() }
    }
}

/// Calls `found` with each view of a dynamic pass and its use, whose `attachment` is left at 0.
pub fn rendering_references(info: &view::RenderingInfo, mut found: impl FnMut(Id, Reference)) {
    let colors = info.color_attachments.zip(0..).map(|(it, at)| (it, COLOR, Outputs::color(at)));
    let depth = info.depth_attachment.map(|it| (it, DEPTH, Outputs::DEPTH));
    let stencil = info.stencil_attachment.map(|it| (it, STENCIL, Outputs::STENCIL));
    let loads = info.flags & vk::RENDERING_RESUMING_BIT == 0;
    let stores = info.flags & vk::RENDERING_SUSPENDING_BIT == 0;
    let reference = |aspect, role, layout| Reference {
        views: info.view_mask,
        ..Reference::new(0, aspect, role, layout)
    };
    for (it, aspect, output) in colors.chain(depth).chain(stencil) {
        let (load, store) = (loads.then_some(it.load_op), stores.then_some(it.store_op));
        let is_used = !it.image_view.is_null();
        if is_used {
            found(
                it.image_view,
                Reference {
                    load,
                    store,
                    ..reference(aspect, Role::Output(output), it.image_layout)
                },
            );
        }
        let resolves = match it.resolve_mode {
            vk::RESOLVE_MODE_NONE => false,
            mode => is_used || mode == vk::RESOLVE_MODE_EXTERNAL_FORMAT_DOWNSAMPLE_BIT_ANDROID,
        };
        if resolves && stores && !it.resolve_image_view.is_null() {
            found(
                it.resolve_image_view,
                reference(aspect, Role::Resolve(output), it.resolve_image_layout),
            );
        }
    }
    let rate = info.next.find::<view::RenderingFragmentShadingRateAttachmentInfoKHR>();
    if let Some(rate) = rate.filter(|it| !it.image_view.is_null()) {
        found(rate.image_view, reference(COLOR, Role::ShadingRate, rate.image_layout));
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn lowering<S: Sink>(op: Op) -> Option<Lowering<S>> {
    Some(match op {
        Op::CmdBeginRenderPass => {
            by!(|sink, info in CmdBeginRenderPass.render_pass_begin| sink.begin_render_pass(&info))
        }
        Op::CmdBeginRenderPass2 => {
            by!(|sink, info in CmdBeginRenderPass2.render_pass_begin| sink.begin_render_pass(&info))
        }
        Op::CmdBeginRendering => {
            by!(|sink, info in CmdBeginRendering.rendering_info| sink.begin_rendering(&info))
        }
        Op::CmdNextSubpass | Op::CmdNextSubpass2 => by!(|sink| sink.next_subpass()),
        Op::CmdEndRenderPass
        | Op::CmdEndRenderPass2
        | Op::CmdEndRendering
        | Op::CmdEndRendering2KHR => {
            by!(|sink| sink.end_pass())
        }
        Op::CmdClearAttachments => by!(|sink, call: CmdClearAttachments| {
            let outputs = call.attachments.fold(Outputs::NONE, |all, it| {
                all | Outputs::color(it.color_attachment).when(it.aspect_mask & COLOR != 0)
                    | Outputs::DEPTH.when(it.aspect_mask & DEPTH != 0)
                    | Outputs::STENCIL.when(it.aspect_mask & STENCIL != 0)
            });
            call.rects.for_each(|rect| sink.clear_attachments(outputs, &rect))
        }),
        _ => return None,
    })
}
