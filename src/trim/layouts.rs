//! The layout of every subresource once all submitted work has run, and the queue family that has it.

use super::Call;
use crate::codec::view::{self, Chain, List, decode};
use crate::codec::{Id, Result};
use crate::schema::{Format, HandleType, Op, vk};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

type Range = view::ImageSubresourceRange;

pub struct Image {
    pub format: u32,
    pub extent: [u32; 3],
    pub mips: u32,
    pub layers: u32,
    pub samples: u32,
    pub is_linear: bool,
    pub is_sparse: bool,
    pub is_transient: bool,
    /// A 3D image whose slices have layouts of their own. They stand in for its layers.
    pub is_sliced: bool,
    /// The swapchain that it belongs to, or null.
    pub swapchain: Id,
    /// The layer can copy from it.
    pub is_readable: bool,
    /// The queue family that last changed its layout or took it over.
    pub family: Option<u32>,
    /// Rises with every barrier and render pass, of any image.
    pub last_use: u64,
    /// One bit each.
    pub aspects: SmallVec<[u32; 3]>,
    /// By aspect, then mip level, then layer.
    layouts: Vec<u32>,
}

/// Subresources that are in one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// As a barrier names them.
    pub aspects: u32,
    pub mips: (u32, u32),
    pub layers: (u32, u32),
    pub layout: u32,
}

fn is_outside(family: u32) -> bool {
    matches!(family, vk::QUEUE_FAMILY_EXTERNAL | vk::QUEUE_FAMILY_FOREIGN_EXT)
}

impl Run {
    pub fn first_layer(aspects: u32, layout: u32) -> Self {
        Self { aspects, mips: (0, 1), layers: (0, 1), layout }
    }
}

impl Image {
    pub fn new(format: u32, extent: [u32; 3], mips: u32, layers: u32, layout: u32) -> Self {
        let planes = [
            vk::IMAGE_ASPECT_PLANE_0_BIT,
            vk::IMAGE_ASPECT_PLANE_1_BIT,
            vk::IMAGE_ASPECT_PLANE_2_BIT,
        ];
        let aspects: SmallVec<_> = match Format::of(format) {
            Some(it) if !it.planes.is_empty() => planes.into_iter().take(it.planes.len()).collect(),
            Some(it) if it.depth_bits + it.stencil_bits > 0 => {
                let depth = (it.depth_bits > 0).then_some(vk::IMAGE_ASPECT_DEPTH_BIT);
                depth
                    .into_iter()
                    .chain((it.stencil_bits > 0).then_some(vk::IMAGE_ASPECT_STENCIL_BIT))
                    .collect()
            }
            _ => smallvec![vk::IMAGE_ASPECT_COLOR_BIT],
        };
        Self {
            format,
            extent,
            mips,
            layers,
            samples: 1,
            is_linear: false,
            is_sparse: false,
            is_transient: false,
            is_sliced: false,
            swapchain: Id::NULL,
            is_readable: Format::of(format).is_some(),
            family: None,
            last_use: 0,
            layouts: vec![layout; aspects.len() * mips as usize * layers as usize],
            aspects,
        }
    }

    /// Its memory has contents from elsewhere. Their layout is unknown until a barrier states it.
    pub fn import(&mut self) {
        self.layouts.fill(vk::IMAGE_LAYOUT_GENERAL);
        self.family = Some(vk::QUEUE_FAMILY_EXTERNAL);
    }

    /// The queue family that stands for its owner, if that is outside this instance.
    pub fn outside_owner(&self) -> Option<u32> {
        self.family.filter(|it| is_outside(*it))
    }

    pub fn is_color(&self) -> bool {
        self.all_aspects() == vk::IMAGE_ASPECT_COLOR_BIT
    }

    pub fn has_planes(&self) -> bool {
        self.aspects[0] == vk::IMAGE_ASPECT_PLANE_0_BIT
    }

    /// The aspect mask of a barrier on all of it.
    pub fn all_aspects(&self) -> u32 {
        if self.has_planes() { vk::IMAGE_ASPECT_COLOR_BIT } else { self.aspects.iter().sum() }
    }

    /// Whether an aspect mask includes this aspect.
    pub fn names(&self, mask: u32, aspect: u32) -> bool {
        mask & aspect != 0 || self.has_planes() && mask & vk::IMAGE_ASPECT_COLOR_BIT != 0
    }

    fn row(&self, aspect: usize, mip: u32) -> std::ops::Range<usize> {
        let start = (aspect * self.mips as usize + mip as usize) * self.layers as usize;
        start..start + self.layers as usize
    }

    fn layers_at(&self, mip: u32) -> u32 {
        if self.is_sliced { (self.layers >> mip).max(1) } else { self.layers }
    }

    fn set(&mut self, range: Range, layout: u32) {
        let mips = range.base_mip_level
            ..range.base_mip_level.saturating_add(range.level_count).min(self.mips);
        // The layers of a view of a 3D image are slices, which mostly share one layout.
        let first = range.base_array_layer.min(self.layers - 1);
        let end = first.saturating_add(range.layer_count);
        for aspect in 0..self.aspects.len() {
            if self.names(range.aspect_mask, self.aspects[aspect]) {
                for mip in mips.clone() {
                    let row = self.row(aspect, mip);
                    // Slices that a small level lacks follow its last.
                    let end = if end < self.layers_at(mip) { end } else { self.layers };
                    self.layouts[row][first as usize..end as usize].fill(layout);
                }
            }
        }
    }

    /// The layout that all of it is in, if there is one.
    pub fn uniform_layout(&self) -> Option<u32> {
        self.layouts.first().copied().filter(|first| self.layouts.iter().all(|it| it == first))
    }

    /// The subresources that have left their initial layout.
    pub fn runs(&self) -> Vec<Run> {
        let (all, mut runs) = (self.all_aspects(), Vec::new());
        if let Some(layout) = self.uniform_layout() {
            let layers = (0, if self.is_sliced { vk::REMAINING_ARRAY_LAYERS } else { self.layers });
            runs.push(Run { aspects: all, mips: (0, self.mips), layers, layout });
        } else {
            let mut by_aspect = self.layouts.chunks(self.layouts.len() / self.aspects.len());
            let first = by_aspect.next();
            // Few devices let a barrier name depth or stencil alone.
            let masks = if by_aspect.all(|other| Some(other) == first) {
                &[all][..]
            } else {
                &self.aspects
            };
            for (aspect, &aspects) in masks.iter().enumerate() {
                for mip in 0..self.mips {
                    let mut layer = 0;
                    let row = &self.layouts[self.row(aspect, mip)][..self.layers_at(mip) as usize];
                    for same in row.chunk_by(u32::eq) {
                        let layers = (layer, same.len() as u32);
                        runs.push(Run { aspects, mips: (mip, 1), layers, layout: same[0] });
                        layer += layers.1;
                    }
                }
            }
        }
        let initial = [
            vk::IMAGE_LAYOUT_UNDEFINED,
            vk::IMAGE_LAYOUT_PREINITIALIZED,
            vk::IMAGE_LAYOUT_ZERO_INITIALIZED_EXT,
        ];
        runs.retain(|run| !initial.contains(&run.layout));
        runs
    }
}

#[derive(Default)]
pub struct Layouts {
    pub images: FxHashMap<Id, Image>,
    views: FxHashMap<Id, (Id, Range)>,
    framebuffers: FxHashMap<Id, Vec<Id>>,
    /// Each attachment's final layout, and that of its stencil aspect.
    passes: FxHashMap<Id, Vec<(u32, u32)>>,
    uses: u64,
    /// Those with `maintenance9`.
    slicing_devices: FxHashSet<Id>,
}

/// Applies image barriers of either generation, which name their members alike.
macro_rules! apply_barriers {
    ($layouts:expr, $barriers:expr, $family:expr) => {
        for barrier in $barriers {
            let families = (barrier.src_queue_family_index, barrier.dst_queue_family_index);
            if let Some(image) = $layouts.images.get_mut(&barrier.image) {
                let states_layout =
                    is_outside(families.0) && barrier.new_layout != vk::IMAGE_LAYOUT_UNDEFINED;
                if barrier.old_layout != barrier.new_layout || states_layout {
                    image.set(barrier.subresource_range, barrier.new_layout);
                }
                image.family = Some(if families.0 == families.1 { $family } else { families.1 });
                $layouts.uses += 1;
                image.last_use = $layouts.uses;
            }
        }
    };
}

impl Layouts {
    pub fn observe(&mut self, call: Call) -> Result<()> {
        let payload = call.payload;
        match call.command.op {
            Op::CreateDevice => {
                let call: view::CreateDevice = decode(payload)?;
                let features = call
                    .create_info
                    .and_then(|it| it.next.find::<view::PhysicalDeviceMaintenance9FeaturesKHR>());
                self.slicing_devices
                    .extend(call.device.filter(|_| features.is_some_and(|it| it.maintenance9)));
            }
            Op::CreateImage => {
                let call: view::CreateImage = decode(payload)?;
                let slices = self.slicing_devices.contains(&call.device);
                self.images
                    .extend(call.image.zip(call.create_info.and_then(|it| describe(it, slices))));
            }
            Op::CreateImageView => {
                let call: view::CreateImageView = decode(payload)?;
                let viewed = call.create_info.map(|info| (info.image, info.subresource_range));
                self.views.extend(call.view.zip(viewed));
            }
            Op::CreateFramebuffer => {
                let call: view::CreateFramebuffer = decode(payload)?;
                let views = call.create_info.map(|info| info.attachments.collect());
                self.framebuffers.extend(call.framebuffer.zip(views));
            }
            Op::CreateRenderPass => {
                let call: view::CreateRenderPass = decode(payload)?;
                let attachments = call.create_info.into_iter().flat_map(|info| info.attachments);
                let finals = attachments.map(|it| (it.final_layout, it.final_layout)).collect();
                self.passes.extend(call.render_pass.map(|pass| (pass, finals)));
            }
            Op::CreateRenderPass2 => {
                let call: view::CreateRenderPass2 = decode(payload)?;
                let attachments = call.create_info.into_iter().flat_map(|info| info.attachments);
                let finals = Iterator::collect(attachments.map(|it| {
                    let stencil = it.next.find::<view::AttachmentDescriptionStencilLayout>();
                    (it.final_layout, stencil.map_or(it.final_layout, |it| it.stencil_final_layout))
                }));
                self.passes.extend(call.render_pass.map(|pass| (pass, finals)));
            }
            Op::TransitionImageLayout => {
                for change in decode::<view::TransitionImageLayout>(payload)?.transitions {
                    let image = self.images.entry(change.image);
                    image
                        .and_modify(|image| image.set(change.subresource_range, change.new_layout));
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn forget(&mut self, id: Id, ty: HandleType) {
        match ty {
            HandleType::DEVICE => _ = self.slicing_devices.remove(&id),
            HandleType::IMAGE => drop(self.images.remove(&id)),
            HandleType::IMAGE_VIEW => _ = self.views.remove(&id),
            HandleType::FRAMEBUFFER => drop(self.framebuffers.remove(&id)),
            HandleType::RENDER_PASS => drop(self.passes.remove(&id)),
            _ => {}
        }
    }

    /// Takes in a command that runs on a queue of this family.
    pub fn execute(&mut self, call: Call, family: u32) -> Result<()> {
        let payload = call.payload;
        match call.command.op {
            Op::CmdPipelineBarrier => {
                let call: view::CmdPipelineBarrier = decode(payload)?;
                apply_barriers!(self, call.image_memory_barriers, family);
            }
            Op::CmdWaitEvents => {
                let call: view::CmdWaitEvents = decode(payload)?;
                apply_barriers!(self, call.image_memory_barriers, family);
            }
            Op::CmdPipelineBarrier2 => {
                let info = decode::<view::CmdPipelineBarrier2>(payload)?.dependency_info;
                info.into_iter().for_each(|info| self.depend(info, family));
            }
            Op::CmdWaitEvents2 => {
                let infos = decode::<view::CmdWaitEvents2>(payload)?.dependency_infos;
                infos.for_each(|info| self.depend(info, family));
            }
            Op::CmdBeginRenderPass | Op::CmdBeginRenderPass2 => {
                // Both start with the command buffer and the begin info.
                if let Some(begin) = decode::<view::CmdBeginRenderPass>(payload)?.render_pass_begin
                {
                    self.run_pass(begin.render_pass, begin.framebuffer, begin.next, family);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn depend(&mut self, info: view::DependencyInfo, family: u32) {
        apply_barriers!(self, info.image_memory_barriers, family);
    }

    /// No barrier inside a pass changes a layout, so its end can be applied at its start.
    fn run_pass(&mut self, pass: Id, framebuffer: Id, chain: Chain, family: u32) {
        let imageless = chain.find::<view::RenderPassAttachmentBeginInfo>();
        let given: List<Id> = imageless.map(|info| info.attachments).unwrap_or_default();
        let views = self.framebuffers.get(&framebuffer).into_iter().flatten().copied().chain(given);
        for (view, &(layout, stencil_layout)) in
            views.zip(self.passes.get(&pass).into_iter().flatten())
        {
            let Some(&(image, range)) = self.views.get(&view) else { continue };
            let Some(image) = self.images.get_mut(&image) else { continue };
            let aspect_mask = if image.has_planes() { range.aspect_mask } else { u32::MAX };
            image.set(Range { aspect_mask, ..range }, layout);
            image.set(Range { aspect_mask: vk::IMAGE_ASPECT_STENCIL_BIT, ..range }, stencil_layout);
            self.uses += 1;
            (image.family, image.last_use) = (Some(family), self.uses);
        }
    }
}

fn describe(info: view::ImageCreateInfo, device_slices: bool) -> Option<Image> {
    let extent = [info.extent.width, info.extent.height, info.extent.depth];
    let is_sliced = device_slices && info.flags & vk::IMAGE_CREATE_2D_ARRAY_COMPATIBLE_BIT != 0;
    let (mips, layers) = (info.mip_levels, if is_sliced { extent[2] } else { info.array_layers });
    (mips > 0 && layers > 0).then(|| Image {
        is_sliced,
        samples: info.samples,
        is_linear: info.tiling != vk::IMAGE_TILING_OPTIMAL,
        is_sparse: info.flags & vk::IMAGE_CREATE_SPARSE_BINDING_BIT != 0,
        is_transient: info.usage & vk::IMAGE_USAGE_TRANSIENT_ATTACHMENT_BIT != 0,
        ..Image::new(info.format, extent, mips, layers, info.initial_layout)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const GENERAL: u32 = vk::IMAGE_LAYOUT_GENERAL;

    fn range(aspect_mask: u32, mip: u32, layer: u32) -> Range {
        let (level_count, layer_count) = (1, vk::REMAINING_ARRAY_LAYERS);
        Range {
            aspect_mask,
            base_mip_level: mip,
            level_count,
            base_array_layer: layer,
            layer_count,
        }
    }

    #[test]
    fn only_subresources_that_were_moved_form_runs() {
        let mut image =
            Image::new(vk::FORMAT_R8_UNORM, [4, 4, 1], 2, 3, vk::IMAGE_LAYOUT_UNDEFINED);
        assert_eq!(image.runs(), []);
        image.set(range(vk::IMAGE_ASPECT_COLOR_BIT, 1, 1), GENERAL);
        let aspects = vk::IMAGE_ASPECT_COLOR_BIT;
        assert_eq!(image.runs(), [Run { aspects, mips: (1, 1), layers: (1, 2), layout: GENERAL }]);
    }

    #[test]
    fn slices_are_moved_apart_and_copied_as_boxes() {
        let (color, format) =
            (vk::IMAGE_ASPECT_COLOR_BIT, Format::of(vk::FORMAT_R8_UNORM).unwrap());
        let mut image =
            Image { is_sliced: true, ..Image::new(format.value, [4; 3], 2, 4, GENERAL) };
        let boxes = |image: &Image| {
            let levels = super::super::regions::levels(image, format, &image.runs());
            Vec::from_iter(levels.iter().map(|it| (it.mip, it.layers, it.corner[2], it.extent[2])))
        };
        assert_eq!(image.runs()[0].layers, (0, vk::REMAINING_ARRAY_LAYERS));
        assert_eq!(boxes(&image), [(0, (0, 1), 0, 4), (1, (0, 1), 0, 2)]);
        let last = Range { layer_count: 1, ..range(color, 1, 1) };
        image.set(last, vk::IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL);
        assert_eq!(
            Vec::from_iter(image.runs().iter().map(|it| it.layers)),
            [(0, 4), (0, 1), (1, 1)]
        );
        assert_eq!(boxes(&image), [(0, (0, 1), 0, 4), (1, (0, 1), 0, 1), (1, (0, 1), 1, 1)]);
        image.set(last, GENERAL);
        assert_eq!(image.uniform_layout(), Some(GENERAL));
    }

    #[test]
    fn depth_and_stencil_are_named_apart_only_when_they_differ() {
        let (depth, stencil) = (vk::IMAGE_ASPECT_DEPTH_BIT, vk::IMAGE_ASPECT_STENCIL_BIT);
        let mut image = Image::new(vk::FORMAT_D24_UNORM_S8_UINT, [4, 4, 1], 2, 1, 0);
        let masks = |image: &Image| Vec::from_iter(image.runs().iter().map(|run| run.aspects));
        image.set(range(depth, 0, 0), GENERAL);
        assert_eq!(masks(&image), [depth]);
        image.set(range(stencil, 0, 0), GENERAL);
        assert_eq!(masks(&image), [depth | stencil]);
    }
}
