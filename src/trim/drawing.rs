//! Draws of the snapshot's own, for the state that no copy can restore.

use super::script::Script;
use super::shaders;
use crate::schema::vk;
use serde_json::{Value, json};

/// A render pass of one subpass with its framebuffer, and a layout for its pipelines.
pub struct Canvas {
    device: u64,
    size: [u32; 2],
    samples: u32,
    colors: usize,
    pass: u64,
    framebuffer: u64,
    pub layout: u64,
}

/// An attachment, which is in the general layout throughout.
#[derive(Clone, Copy)]
pub struct Target {
    pub view: u64,
    pub format: u32,
    pub samples: u32,
    pub is_color: bool,
}

fn area([width, height]: [u32; 2]) -> Value {
    json!({"extent": {"width": width, "height": height}})
}

impl Canvas {
    /// `layout` is a `VkPipelineLayoutCreateInfo`.
    pub fn new(
        script: &mut Script,
        device: u64,
        size: [u32; 2],
        target: Option<Target>,
        layout: Value,
    ) -> Self {
        const GENERAL: u32 = vk::IMAGE_LAYOUT_GENERAL;
        // The default is to load and store.
        let attachments = target.map(|it| {
            [json!({"format": it.format, "samples": it.samples, "initialLayout": GENERAL, "finalLayout": GENERAL})]
        });
        let subpass = match target {
            Some(it) if it.is_color => json!({"pColorAttachments": [{"layout": GENERAL}]}),
            Some(_) => json!({"pDepthStencilAttachment": {"layout": GENERAL}}),
            None => json!({}),
        };
        let info = json!({"pAttachments": attachments, "pSubpasses": [subpass]});
        let pass = script.create(device, "RenderPass", info);
        let info = json!({
            "renderPass": pass,
            "pAttachments": target.map(|it| [it.view]),
            "width": size[0],
            "height": size[1],
            "layers": 1,
        });
        Self {
            device,
            size,
            samples: target.map_or(1, |it| it.samples),
            colors: target.is_some_and(|it| it.is_color).into(),
            pass,
            framebuffer: script.create(device, "Framebuffer", info),
            layout: script.create(device, "PipelineLayout", layout),
        }
    }

    /// A pipeline that covers the canvas. The scissor, and the stencil's mask and reference, are dynamic.
    pub fn pipeline(&self, script: &mut Script, fragment: Option<&[u32]>, tests: Value) -> u64 {
        let stages = [(vk::SHADER_STAGE_VERTEX_BIT, shaders::COVER)].into_iter();
        let stages = stages.chain(fragment.map(|it| (vk::SHADER_STAGE_FRAGMENT_BIT, it)));
        let stages = Value::from_iter(stages.map(|(stage, shader)| {
            let info = json!({"codeSize": size_of_val(shader), "pCode": shader});
            let module = script.create(self.device, "ShaderModule", info);
            json!({"stage": stage, "module": module, "pName": "main"})
        }));
        let info = json!({
            "pStages": stages,
            "pVertexInputState": {},
            "pInputAssemblyState": {"topology": vk::PRIMITIVE_TOPOLOGY_TRIANGLE_LIST},
            "pViewportState": {
                "pViewports": [{"width": self.size[0], "height": self.size[1], "maxDepth": 1}],
                "scissorCount": 1,
            },
            "pRasterizationState": {"lineWidth": 1},
            "pMultisampleState": {"rasterizationSamples": self.samples},
            "pDepthStencilState": tests,
            "pColorBlendState": {
                "pAttachments": vec![json!({"colorWriteMask": 0xf}); self.colors],
                "blendConstants": [0, 0, 0, 0],
            },
            "pDynamicState": {"pDynamicStates": [
                vk::DYNAMIC_STATE_SCISSOR,
                vk::DYNAMIC_STATE_STENCIL_WRITE_MASK,
                vk::DYNAMIC_STATE_STENCIL_REFERENCE,
            ]},
            "layout": self.layout,
            "renderPass": self.pass,
        });
        let pipeline = script.temporary(self.device, "vkDestroyPipeline");
        script.call(
            "vkCreateGraphicsPipelines",
            json!({"device": self.device, "pCreateInfos": [info], "pPipelines": [pipeline]}),
        );
        pipeline
    }

    pub fn render(&self, script: &mut Script, draws: impl FnOnce(&mut Script)) {
        let begin = json!({"renderPass": self.pass, "framebuffer": self.framebuffer, "renderArea": area(self.size)});
        script.record("vkCmdBeginRenderPass", json!({"pRenderPassBegin": begin}));
        stencil(script, 0, 0);
        draws(script);
        script.record("vkCmdEndRenderPass", json!({}));
    }
}

/// Lets the draws that follow change these bits of the stencil.
pub fn stencil(script: &mut Script, bits: u32, value: u32) {
    let faces = vk::STENCIL_FACE_FRONT_AND_BACK;
    script.record("vkCmdSetStencilWriteMask", json!({"faceMask": faces, "writeMask": bits}));
    script.record("vkCmdSetStencilReference", json!({"faceMask": faces, "reference": value}));
}

/// Covers a rectangle at the origin so many times.
pub fn cover(script: &mut Script, pipeline: u64, size: [u32; 2], times: u32) {
    script.record("vkCmdBindPipeline", json!({"pipeline": pipeline}));
    script.record("vkCmdSetScissor", json!({"pScissors": [area(size)]}));
    script.record("vkCmdDraw", json!({"vertexCount": 3, "instanceCount": times}));
}
