//! The commands that programs call thousands of times a frame. Each gets a copy of the layer's path
//! that the compiler has specialised for it, at the price of a few kilobytes and half a second.

use crate::model::{Command, Field, Model, Type};
use std::collections::BTreeSet;

const COMMANDS: &[&str] = &[
    "vkAllocateDescriptorSets",
    "vkBeginCommandBuffer",
    "vkBindBufferMemory",
    "vkBindImageMemory",
    "vkCmdBeginDebugUtilsLabelEXT",
    "vkCmdBindDescriptorSets",
    "vkCmdBindIndexBuffer",
    "vkCmdBindPipeline",
    "vkCmdBindVertexBuffers",
    "vkCmdBindVertexBuffers2",
    "vkCmdClearColorImage",
    "vkCmdCopyBuffer",
    "vkCmdCopyBufferToImage",
    "vkCmdDispatch",
    "vkCmdDraw",
    "vkCmdDrawIndexed",
    "vkCmdDrawIndexedIndirect",
    "vkCmdDrawIndirect",
    "vkCmdEndDebugUtilsLabelEXT",
    "vkCmdExecuteCommands",
    "vkCmdFillBuffer",
    "vkCmdPipelineBarrier",
    "vkCmdPipelineBarrier2",
    "vkCmdPushConstants",
    "vkCmdPushDescriptorSet",
    "vkCmdSetScissor",
    "vkCmdSetViewport",
    "vkCreateBuffer",
    "vkCreateBufferView",
    "vkCreateImageView",
    "vkDestroyBuffer",
    "vkDestroyBufferView",
    "vkDestroyImageView",
    "vkEndCommandBuffer",
    "vkGetBufferMemoryRequirements",
    "vkQueueSubmit",
    "vkQueueSubmit2",
    "vkUpdateDescriptorSetWithTemplate",
    "vkUpdateDescriptorSets",
];

pub fn is_hot(command: &Command) -> bool {
    COMMANDS.contains(&command.canonical.as_str())
}

/// The positions of the structs that hot commands reach without a `pNext`.
pub fn structs(model: &Model) -> BTreeSet<u16> {
    let commands = model.commands.iter().filter(|command| is_hot(command));
    let mut fields: Vec<&Field> = commands.flat_map(|command| &command.parameters).collect();
    let mut found = BTreeSet::new();
    while let Some(field) = fields.pop() {
        if let Type::Struct(id) = field.ty
            && found.insert(id.0)
        {
            fields.extend(&model.structure(id).fields);
        }
    }
    found
}
