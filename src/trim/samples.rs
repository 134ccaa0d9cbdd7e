//! Every sample of a multisampled image, which no command copies to or from a buffer.
//!
//! Each layer goes through a *twin*: an image of ours with the usages that shaders need, and for colour
//! an integer format, so that no bit changes. The layer copies to the twin and fetches its samples;
//! replay draws them into a twin, one sample at a time, and copies from that.

use super::contents::{Reading, Readout, transition};
use super::drawing::{self, Canvas, Target};
use super::layouts::{Image, Run};
use super::regions::Region;
use super::script::{Needs, Script};
use super::shaders;
use crate::schema::{Format, vk};
use serde_json::{Value, json};

/// The largest alignment that a device may ask of a storage buffer's offset.
const PLANE_ALIGNMENT: u64 = 256;

pub struct Twin {
    pub format: u32,
    pub usage: u32,
    /// The words that a sample takes in a buffer.
    pub stride: u32,
}

impl Twin {
    pub fn of(image: &Image) -> Option<Self> {
        let (format, stride) = match Format::of(image.format)?.block_size {
            // One word masks the samples.
            _ if image.samples > 32 => return None,
            _ if !image.is_color() => (image.format, 1),
            1 => (vk::FORMAT_R8_UINT, 1),
            2 => (vk::FORMAT_R16_UINT, 1),
            4 => (vk::FORMAT_R32_UINT, 1),
            8 => (vk::FORMAT_R32G32_UINT, 2),
            16 => (vk::FORMAT_R32G32B32A32_UINT, 4),
            _ => return None,
        };
        let attachment = match image.is_color() {
            true => vk::IMAGE_USAGE_COLOR_ATTACHMENT_BIT,
            false => vk::IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT,
        };
        let copies = vk::IMAGE_USAGE_TRANSFER_SRC_BIT | vk::IMAGE_USAGE_TRANSFER_DST_BIT;
        Some(Self { format, usage: attachment | copies | vk::IMAGE_USAGE_SAMPLED_BIT, stride })
    }
}

/// One for each sample of each aspect of each layer, in that order from the inside out.
pub fn regions(image: &Image, runs: &[Run]) -> Option<Vec<Region>> {
    let (extent, mut regions) = (image.extent, Vec::new());
    let size = u64::from(extent[0]) * u64::from(extent[1]) * u64::from(Twin::of(image)?.stride) * 4;
    for layer in 0..image.layers {
        for &aspect in &image.aspects {
            let holds = |run: &Run| {
                run.aspects & aspect != 0 && layer.wrapping_sub(run.layers.0) < run.layers.1
            };
            let Some(run) = runs.iter().position(holds) else { continue };
            for sample in 0..image.samples {
                let offset = regions.len() as u64 * size.next_multiple_of(PLANE_ALIGNMENT);
                let layers = (layer, 1);
                regions.push(Region {
                    offset,
                    size,
                    run,
                    aspect,
                    layers,
                    extent,
                    sample,
                    ..Region::default()
                });
            }
        }
    }
    Some(regions)
}

/// A set whose one descriptor shows `range` bytes of the buffer at any offset, with its layout.
fn bind_planes(script: &mut Script, device: u64, buffer: u64, range: u64) -> (u64, u64) {
    let (ty, stage) = (vk::DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC, vk::SHADER_STAGE_FRAGMENT_BIT);
    let binding = json!({"descriptorType": ty, "descriptorCount": 1, "stageFlags": stage});
    let layout = script.create(device, "DescriptorSetLayout", json!({"pBindings": [binding]}));
    let info = json!({"maxSets": 1, "pPoolSizes": [{"type": ty, "descriptorCount": 1}]});
    let (pool, set) = (script.create(device, "DescriptorPool", info), script.new_id());
    let info = json!({"descriptorPool": pool, "pSetLayouts": [layout]});
    script.call(
        "vkAllocateDescriptorSets",
        json!({"device": device, "pAllocateInfo": info, "pDescriptorSets": [set]}),
    );
    let write = json!({
        "dstSet": set,
        "descriptorCount": 1,
        "descriptorType": ty,
        "pBufferInfo": [{"buffer": buffer, "range": range}],
    });
    script.call("vkUpdateDescriptorSets", json!({"device": device, "pDescriptorWrites": [write]}));
    (set, layout)
}

/// The depth and stencil state of a pipeline that writes just this aspect.
fn tests_for(aspect: u32) -> Value {
    let always = vk::COMPARE_OP_ALWAYS;
    let replace = json!({"passOp": vk::STENCIL_OP_REPLACE, "compareOp": always});
    match aspect {
        vk::IMAGE_ASPECT_DEPTH_BIT => {
            json!({"depthTestEnable": 1, "depthWriteEnable": 1, "depthCompareOp": always})
        }
        vk::IMAGE_ASPECT_STENCIL_BIT => {
            json!({"stencilTestEnable": 1, "front": replace, "back": replace})
        }
        _ => json!({}),
    }
}

/// What replay draws one image's samples with.
struct Painter<'a> {
    image: &'a Image,
    twin: u64,
    stride: u32,
    canvas: Canvas,
    set: u64,
    /// One for each aspect.
    pipelines: Vec<u64>,
}

impl<'a> Painter<'a> {
    fn new(script: &mut Script, reading: &Reading<'a>, planes: u64, needs: Needs) -> Option<Self> {
        let (image, device) = (reading.image?, reading.queue.device.0);
        let (Twin { format, usage, stride }, [width, height, _]) = (Twin::of(image)?, image.extent);
        let (flat, samples) = (vk::IMAGE_TYPE_2D, image.samples);
        let info = json!({
            "imageType": flat,
            "format": format,
            "extent": {"width": width, "height": height, "depth": 1},
            "mipLevels": 1,
            "arrayLayers": 1,
            "samples": samples,
            "usage": usage,
        });
        let twin = script.resource(device, "Image", info, needs, Value::Null).0;
        let info = json!({
            "image": twin,
            "viewType": vk::IMAGE_VIEW_TYPE_2D,
            "format": format,
            "subresourceRange": {"aspectMask": image.all_aspects(), "levelCount": 1, "layerCount": 1},
        });
        let view = script.create(device, "ImageView", info);
        let (set, set_layout) = bind_planes(script, device, planes, reading.regions[0].size);
        let constants = json!({"stageFlags": vk::SHADER_STAGE_FRAGMENT_BIT, "size": 16});
        let layout = json!({"pSetLayouts": [set_layout], "pPushConstantRanges": [constants]});
        let target = Target { view, format, samples, is_color: image.is_color() };
        let canvas = Canvas::new(script, device, [width, height], Some(target), layout);
        let pipelines = Vec::from_iter(image.aspects.iter().map(|aspect| {
            let shader = if image.is_color() { shaders::STORE } else { shaders::STORE_DEPTH };
            canvas.pipeline(script, Some(shader), tests_for(*aspect))
        }));
        Some(Self { image, twin, stride, canvas, set, pipelines })
    }

    fn draw(&self, script: &mut Script, region: &Region) {
        let (layout, [width, height, _]) = (self.canvas.layout, region.extent);
        let at = self.image.aspects.iter().position(|it| *it == region.aspect).unwrap_or_default();
        script.record(
            "vkCmdBindDescriptorSets",
            json!({"layout": layout, "pDescriptorSets": [self.set], "pDynamicOffsets": [region.offset]}),
        );
        // A shader cannot write the stencil, so it is zeroed and then set bit by bit.
        let is_stencil = region.aspect == vk::IMAGE_ASPECT_STENCIL_BIT;
        for bit in [0].into_iter().chain((0..8).map(|it| 1 << it).filter(|_| is_stencil)) {
            let constants = [width, self.stride, 1 << region.sample, bit].map(u32::to_le_bytes);
            let (stage, bytes) = (vk::SHADER_STAGE_FRAGMENT_BIT, constants.as_flattened());
            script.record(
                "vkCmdPushConstants",
                json!({"layout": layout, "stageFlags": stage, "pValues": bytes}),
            );
            drawing::stencil(script, if bit == 0 { 0xff } else { bit }, bit);
            drawing::cover(script, self.pipelines[at], [width, height], 1);
        }
    }

    /// Fills one layer of the image, which is ready to be copied to.
    fn fill(&self, script: &mut Script, id: u64, regions: &[Region]) {
        const GENERAL: u32 = vk::IMAGE_LAYOUT_GENERAL;
        let whole = [Run::first_layer(self.image.all_aspects(), GENERAL)];
        transition(script, self.twin, &whole, |_| (GENERAL, GENERAL));
        self.canvas.render(script, |script| regions.iter().for_each(|it| self.draw(script, it)));
        transition(script, self.twin, &whole, |_| (GENERAL, GENERAL));
        let aspects = regions.iter().fold(0, |all, region| all | region.aspect);
        let layer = |at| json!({"aspectMask": aspects, "baseArrayLayer": at, "layerCount": 1});
        let copy = json!({
            "srcSubresource": layer(0),
            "dstSubresource": layer(regions[0].layers.0),
            "extent": regions[0].extent_members(),
        });
        script.record(
            "vkCmdCopyImage",
            json!({
                "srcImage": self.twin,
                "srcImageLayout": GENERAL,
                "dstImage": id,
                "dstImageLayout": vk::IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL,
                "pRegions": [copy],
            }),
        );
    }
}

pub fn write(reading: &Reading, readout: Readout, twin: Needs, script: &mut Script) {
    let usage = vk::BUFFER_USAGE_STORAGE_BUFFER_BIT;
    let planes = script.upload(reading.queue.device, readout.bytes, usage, readout.landing);
    let Some(painter) = Painter::new(script, reading, planes, twin) else { return };
    reading.copy_in(script, |script| {
        let whole = [Run::first_layer(painter.image.all_aspects(), vk::IMAGE_LAYOUT_GENERAL)];
        transition(script, painter.twin, &whole, |run| (vk::IMAGE_LAYOUT_UNDEFINED, run.layout));
        for layer in reading.regions.chunk_by(|a, b| a.layers == b.layers) {
            painter.fill(script, reading.id.0, layer);
        }
    });
}
