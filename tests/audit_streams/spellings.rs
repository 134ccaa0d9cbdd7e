//! Every other spelling of a read or write of a buffer, each with the one barrier that it needs.

use crate::stream::{EXTENT, Shader, Slot, Stream, call};
use crate::work::{
    ANYTHING, COPIED, FIRST, INDIRECT, NOTHING, Side, WRITTEN, newer, pick, word_and_pointer,
};
use ash::vk::{self, AccessFlags2 as Access, Handle, PipelineStageFlags2 as Stage};
use vkwitness::schema::vk as raw;

/// What a command is recorded with.
#[derive(Clone, Copy)]
struct At {
    commands: u64,
    buffer: u64,
    address: u64,
    /// A buffer with its address, and an image in `GENERAL`, that are ready for anything.
    other: (u64, u64),
    image: u64,
}

const GENERAL: vk::ImageLayout = ANYTHING.2;
const INDICES: Side = Side::buffer(Stage::INDEX_INPUT, Access::INDEX_READ);
const VERTICES: Side = Side::buffer(Stage::VERTEX_ATTRIBUTE_INPUT, Access::VERTEX_ATTRIBUTE_READ);
const CONDITION: Side =
    Side::buffer(Stage::CONDITIONAL_RENDERING_EXT, Access::CONDITIONAL_RENDERING_READ_EXT);
const COUNTER: Access = Access::TRANSFORM_FEEDBACK_COUNTER_READ_EXT;
const LOADED: Side = Side::buffer(Stage::COMPUTE_SHADER, Access::SHADER_STORAGE_READ);

fn race(s: &mut Stream, is_faulty: bool, side: Side, command: fn(&mut Stream, At)) {
    let ((buffer, address), other, image) =
        (s.addressed_buffer(), s.addressed_buffer(), s.image(1));
    s.run(0, |s, commands| {
        s.transition(commands, image, NOTHING, WRITTEN);
        s.clear(commands, image);
        s.transition(commands, image, WRITTEN, ANYTHING);
        let at = At { commands, buffer, address, other, image };
        if side.1.intersects(Access::TRANSFER_WRITE | Access::TRANSFORM_FEEDBACK_COUNTER_WRITE_EXT)
        {
            command(s, at);
            s.barrier(commands, pick(is_faulty, NOTHING, side), COPIED);
            s.read(commands, buffer);
        } else {
            s.fill(commands, buffer);
            s.barrier(commands, WRITTEN, pick(is_faulty, NOTHING, side));
            command(s, at);
        }
    });
}

macro_rules! spellings {
    ($($name:ident: $side:expr, $command:expr;)*) => {
        $(fn $name(s: &mut Stream, is_faulty: bool) {
            race(s, is_faulty, $side, $command);
        })*
        crate::work::twins! { $($name: "read-after-write",)* }
    };
}

spellings! {
    copy_buffer: COPIED, |s, at| {
        let regions = [vk::BufferCopy2::default().size(16)];
        let [from, to] = [at.buffer, at.other.0].map(Handle::from_raw);
        let info = vk::CopyBufferInfo2::default().src_buffer(from).dst_buffer(to).regions(&regions);
        call!(s, vkCmdCopyBuffer2(at.commands, &info));
    };
    upload: COPIED, |s, at| call!(s, vkCmdCopyBufferToImage2(at.commands, &upload_info(at, &[rows()])));
    download_with_gaps: WRITTEN, |s, at| {
        let regions = [rows().buffer_row_length(8)];
        let info = vk::CopyImageToBufferInfo2::default()
            .src_image(Handle::from_raw(at.image))
            .src_image_layout(GENERAL)
            .dst_buffer(Handle::from_raw(at.buffer));
        call!(s, vkCmdCopyImageToBuffer2(at.commands, &info.regions(&regions)));
    };
    upload_by_address: COPIED, |s, at| copy_rows(s, at, "vkCmdCopyMemoryToImageKHR");
    download_by_address: WRITTEN, |s, at| copy_rows(s, at, "vkCmdCopyImageToMemoryKHR");
    update_by_address: WRITTEN, |s, at| {
        call!(s, vkCmdUpdateMemoryKHR(at.commands, &[at.address, 4], 0, 4, &0u32));
    };
    query_results_by_address: WRITTEN, |s, at| {
        call!(s, vkCmdCopyQueryPoolResultsToMemoryKHR(at.commands, 0, 0, 1, &[at.address, 4, 4], 0, 0));
    };
    sized_indices: INDICES, |s, at| {
        call!(s, vkCmdBindIndexBuffer2(at.commands, at.buffer, 0, 64, 0));
        call!(s, vkCmdDrawIndexed(at.commands, 3, 1, 0, 0, 0));
    };
    multi_draw_indices: INDICES, |s, at| {
        call!(s, vkCmdBindIndexBuffer(at.commands, at.buffer, 0, 0));
        call!(s, vkCmdDrawMultiIndexedEXT(at.commands, 1, &[0u32, 3, 0], 1, 0, 12, 0));
    };
    vertices_with_a_stride: VERTICES, |s, at| draw_vertices(s, at, |s| {
        call!(s, vkCmdBindVertexBuffers2(at.commands, 0, 1, &at.buffer, &0u64, &64u64, &16u64));
    });
    vertices_by_address: VERTICES, |s, at| draw_vertices(s, at, |s| {
        let info = newer(raw::STRUCTURE_TYPE_BIND_VERTEX_BUFFER_3_INFO_KHR, &[1, at.address, 64, 16, 0]);
        call!(s, vkCmdBindVertexBuffers3KHR(at.commands, 0, 1, &info[..]));
    });
    draw_count: INDIRECT, |s, at| {
        call!(s, vkCmdDrawIndexedIndirectCount(at.commands, at.other.0, 0, at.buffer, 0, 4, 20));
    };
    counted_draws: INDIRECT, |s, at| {
        call!(s, vkCmdDrawIndirectCount(at.commands, at.buffer, 0, at.other.0, 0, 4, 16));
    };
    mesh_tasks: INDIRECT, |s, at| call!(s, vkCmdDrawMeshTasksIndirectEXT(at.commands, at.buffer, 0, 1, 12));
    draws_by_address: INDIRECT, |s, at| {
        let info = newer(raw::STRUCTURE_TYPE_DRAW_INDIRECT_2_INFO_KHR, &[at.address, 16, 16, 1 << 32]);
        call!(s, vkCmdDrawIndirect2KHR(at.commands, &info[..]));
    };
    rays_by_address: INDIRECT, |s, at| call!(s, vkCmdTraceRaysIndirect2KHR(at.commands, at.address));
    condition: CONDITION, |s, at| {
        let info = vk::ConditionalRenderingBeginInfoEXT::default().buffer(Handle::from_raw(at.buffer));
        call!(s, vkCmdBeginConditionalRenderingEXT(at.commands, &info));
    };
    feedback_resumes: Side::buffer(Stage::TRANSFORM_FEEDBACK_EXT, COUNTER), |s, at| {
        call!(s, vkCmdBeginTransformFeedbackEXT(at.commands, 0, 1, &at.buffer, &0u64));
    };
    feedback_ends: Side::buffer(Stage::TRANSFORM_FEEDBACK_EXT, Access::TRANSFORM_FEEDBACK_COUNTER_WRITE_EXT), |s, at| {
        call!(s, vkCmdEndTransformFeedbackEXT(at.commands, 0, 1, &at.buffer, &0u64));
    };
    feedback_drawn_by_address: Side::buffer(Stage::DRAW_INDIRECT, COUNTER), |s, at| {
        let s_type = raw::STRUCTURE_TYPE_BIND_TRANSFORM_FEEDBACK_BUFFER_2_INFO_EXT;
        call!(s, vkCmdDrawIndirectByteCount2EXT(at.commands, 1, 0, &newer(s_type, &[at.address, 4, 0])[..], 0, 4));
    };
    deserialise: Side::buffer(Stage::ACCELERATION_STRUCTURE_COPY_KHR, Access::TRANSFER_READ), |s, at| {
        let source = vk::DeviceOrHostAddressConstKHR { device_address: at.address };
        let info = vk::CopyMemoryToAccelerationStructureInfoKHR::default().src(source);
        call!(s, vkCmdCopyMemoryToAccelerationStructureKHR(at.commands, &info));
    };
    serialise: Side::buffer(Stage::ACCELERATION_STRUCTURE_COPY_KHR, Access::TRANSFER_WRITE), |s, at| {
        let target = vk::DeviceOrHostAddressKHR { device_address: at.address };
        let info = vk::CopyAccelerationStructureToMemoryInfoKHR::default().dst(target);
        call!(s, vkCmdCopyAccelerationStructureToMemoryKHR(at.commands, &info));
    };
    sets_by_stage: LOADED, |s, at| dispatch(s, at, |s| {
        let sets = [Handle::from_raw(s.set_with(at.buffer))];
        let info = vk::BindDescriptorSetsInfoKHR::default().stage_flags(vk::ShaderStageFlags::ALL);
        call!(s, vkCmdBindDescriptorSets2(at.commands, &info.descriptor_sets(&sets)));
    });
    push_by_stage: LOADED, |s, at| dispatch(s, at, |s| {
        let ty = vk::DescriptorType::STORAGE_BUFFER;
        let sets = [Handle::from_raw(s.set_layout(ty, 1))];
        let layout = s.create("vkCreatePipelineLayout", &vk::PipelineLayoutCreateInfo::default().set_layouts(&sets));
        let buffers = [vk::DescriptorBufferInfo::default().buffer(Handle::from_raw(at.buffer)).range(4)];
        let writes = [vk::WriteDescriptorSet::default().descriptor_type(ty).buffer_info(&buffers)];
        let info = vk::PushDescriptorSetInfoKHR::default().stage_flags(vk::ShaderStageFlags::COMPUTE);
        call!(s, vkCmdPushDescriptorSet2(at.commands, &info.layout(Handle::from_raw(layout)).descriptor_writes(&writes)));
    });
}

fn rows() -> vk::BufferImageCopy2<'static> {
    vk::BufferImageCopy2::default().image_subresource(FIRST).image_extent(EXTENT)
}

fn upload_info<'a>(at: At, regions: &'a [vk::BufferImageCopy2]) -> vk::CopyBufferToImageInfo2<'a> {
    vk::CopyBufferToImageInfo2::default()
        .src_buffer(Handle::from_raw(at.buffer))
        .dst_image(Handle::from_raw(at.image))
        .dst_image_layout(GENERAL)
        .regions(regions)
}

fn copy_rows(s: &mut Stream, at: At, command: &str) {
    #[repr(C)]
    struct Region(
        vk::BaseInStructure<'static>,
        [u64; 2],
        [u32; 3],
        vk::ImageSubresourceLayers,
        vk::ImageLayout,
        [i32; 3],
        vk::Extent3D,
    );
    let s_type =
        vk::StructureType::from_raw(raw::STRUCTURE_TYPE_DEVICE_MEMORY_IMAGE_COPY_KHR as i32);
    let start = vk::BaseInStructure { s_type, ..Default::default() };
    let region = Region(start, [at.address, 64], [0; 3], FIRST, GENERAL, [0; 3], EXTENT);
    let info = newer(
        raw::STRUCTURE_TYPE_COPY_DEVICE_MEMORY_IMAGE_INFO_KHR,
        &[vec![at.image], word_and_pointer(1, (&region).slot())].concat(),
    );
    s.call(command, &[at.commands, info[..].slot()], 0);
}

fn draw_vertices(s: &mut Stream, at: At, bind: impl FnOnce(&mut Stream)) {
    let binding = vk::VertexInputBindingDescription2EXT::default().divisor(1);
    let attribute =
        vk::VertexInputAttributeDescription2EXT::default().format(vk::Format::R32_SFLOAT);
    call!(s, vkCmdSetVertexInputEXT(at.commands, 1, &binding, 1, &attribute));
    bind(s);
    call!(s, vkCmdDraw(at.commands, 3, 1, 0, 0));
}

fn dispatch(s: &mut Stream, at: At, bind: impl FnOnce(&mut Stream)) {
    let pipeline = s.compute(Shader::Reads);
    s.bind(at.commands, vk::PipelineBindPoint::COMPUTE, pipeline, 0);
    bind(s);
    call!(s, vkCmdDispatchBase(at.commands, 1, 0, 0, 1, 1, 1));
}

/// How much of the buffer these write is not known, so it has contents and no hazards.
#[test]
fn writes_that_may_happen_give_contents() {
    let commands: [fn(&mut Stream, u64, u64); 3] = [
        |s, commands, buffer| {
            call!(s, vkCmdBindTransformFeedbackBuffersEXT(commands, 0, 1, &buffer, &0u64, 0))
        },
        |s, commands, buffer| call!(s, vkCmdWriteBufferMarker2AMD(commands, 0, buffer, 0, 0)),
        |s, commands, _| {
            let pipeline = s.compute(Shader::Writes);
            s.bind(commands, vk::PipelineBindPoint::COMPUTE, pipeline, 0);
            call!(s, vkCmdSetDescriptorBufferOffsetsEXT(commands, 1, 0, 0, 1, &0u32, &0u64));
            call!(s, vkCmdDispatch(commands, 1, 1, 1));
        },
    ];
    for command in commands {
        let mut s = Stream::default();
        let [buffer, target] = [(); 2].map(|()| s.buffer(4));
        s.run(0, |s, commands| {
            command(s, commands, buffer);
            s.copy(commands, (buffer, 0), (target, 0), 4);
        });
        assert_eq!(s.rules(), [""; 0]);
    }
}
