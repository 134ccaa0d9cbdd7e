//! Commands that few drivers have: by address, ray tracing, host copies, video, generated and sparse.

use crate::stream::{DEVICE, EXTENT, Memory, QUEUES, Shader, Slot, Stream, at, call, image_info};
use crate::work::{
    ALL, COPIED, FIRST, INDIRECT, NOTHING, RENDERED, Side, WRITTEN, newer, pick, rendering, twins,
    word_and_pointer,
};
use ash::vk::{
    self, AccessFlags2 as Access, Handle, ImageLayout as Layout, PipelineStageFlags2 as Stage,
};
use vkwitness::schema::vk as raw;

twins! {
    copy_by_address: "read-after-write",
    fills_by_address: "write-after-write",
    barrier_by_address: "read-after-write",
    dispatch_by_address: "read-after-write",
    indices_by_address: "read-after-write",
    buffer_behind_an_address: "destroy-in-flight",
    trace_after_build: "read-after-write",
    rebuild_after_trace: "write-after-read",
    binding_table_upload: "read-after-write",
    builds_share_scratch: "write-after-write",
    compaction: "read-after-write",
    host_copy_into_a_pending_source: "write-after-read",
    host_copy_of_pending_results: "read-after-write",
    host_transition: "undefined-discard",
    decoded_picture_is_written: "uninitialized-read",
    decoded_picture_keeps_its_layout: "layout-mismatch",
    bitstream_outlives_its_decode: "destroy-in-flight",
    generated_draws_fill_their_pass: "undefined-discard",
    generated_dispatches_write_their_sets: "uninitialized-read",
    generated_commands_keep_their_layout: "destroy-in-flight",
    sparse_buffer_has_hazards: "read-after-write",
    sparse_binding_carries_a_dependency: "read-after-write",
    sparse_binding_keeps_its_fence: "reset-in-flight",
}

const BUILT: Side =
    Side::buffer(Stage::ACCELERATION_STRUCTURE_BUILD_KHR, Access::ACCELERATION_STRUCTURE_WRITE_KHR);
const TRACED: Side =
    Side::buffer(Stage::RAY_TRACING_SHADER_KHR, Access::ACCELERATION_STRUCTURE_READ_KHR);
const DECODED: Side =
    Side(Stage::VIDEO_DECODE_KHR, Access::VIDEO_DECODE_WRITE_KHR, Layout::VIDEO_DECODE_DST_KHR);

/// Fills a buffer, and has `read` use its address, with a barrier unless it is faulty.
fn fill_then(
    s: &mut Stream,
    is_faulty: bool,
    side: Side,
    read: impl FnOnce(&mut Stream, u64, u64),
) {
    let (buffer, address) = s.addressed_buffer();
    s.run(0, |s, commands| {
        s.fill(commands, buffer);
        s.barrier(commands, WRITTEN, pick(is_faulty, NOTHING, side));
        read(s, commands, address);
    });
}

fn copy_from(s: &mut Stream, commands: u64, address: u64) {
    let target = s.addressed_buffer().1;
    let region =
        newer(raw::STRUCTURE_TYPE_DEVICE_MEMORY_COPY_KHR, &[address, 16, 0, target, 16, 0]);
    let info = newer(
        raw::STRUCTURE_TYPE_COPY_DEVICE_MEMORY_INFO_KHR,
        &word_and_pointer(1, region[..].slot()),
    );
    call!(s, vkCmdCopyMemoryKHR(commands, &info[..]));
}

fn copy_by_address(s: &mut Stream, is_faulty: bool) {
    fill_then(s, is_faulty, COPIED, copy_from);
}

fn fills_by_address(s: &mut Stream, is_faulty: bool) {
    let address = s.addressed_buffer().1;
    s.run(0, |s, commands| {
        for offset in [0, pick(is_faulty, 12, 16)] {
            call!(s, vkCmdFillMemoryKHR(commands, &[address + offset, 16], 0, 0));
        }
    });
}

fn barrier_by_address(s: &mut Stream, is_faulty: bool) {
    fill_then(s, true, COPIED, |s, commands, address| {
        let [from, to] =
            [WRITTEN, pick(is_faulty, INDIRECT, COPIED)].map(|it| [it.0.as_raw(), it.1.as_raw()]);
        let barrier = newer(
            raw::STRUCTURE_TYPE_MEMORY_RANGE_BARRIER_KHR,
            &[&from[..], &to, &[0, address, 16, 0]].concat(),
        );
        let ranges = newer(
            raw::STRUCTURE_TYPE_MEMORY_RANGE_BARRIERS_INFO_KHR,
            &word_and_pointer(1, barrier[..].slot()),
        );
        let info = vk::DependencyInfo { p_next: ranges.as_ptr().cast(), ..Default::default() };
        call!(s, vkCmdPipelineBarrier2(commands, &info));
        copy_from(s, commands, address);
    });
}

fn dispatch_by_address(s: &mut Stream, is_faulty: bool) {
    fill_then(s, is_faulty, INDIRECT, |s, commands, address| {
        let info = newer(raw::STRUCTURE_TYPE_DISPATCH_INDIRECT_2_INFO_KHR, &[address, 12, 0]);
        call!(s, vkCmdDispatchIndirect2KHR(commands, &info[..]));
    });
}

fn indices_by_address(s: &mut Stream, is_faulty: bool) {
    fill_then(
        s,
        is_faulty,
        Side::buffer(Stage::INDEX_INPUT, Access::INDEX_READ),
        |s, commands, address| {
            let info = newer(raw::STRUCTURE_TYPE_BIND_INDEX_BUFFER_3_INFO_KHR, &[address, 64, 0]);
            call!(s, vkCmdBindIndexBuffer3KHR(commands, &info[..]));
            call!(s, vkCmdDrawIndexed(commands, 3, 1, 0, 0, 0));
        },
    );
}

/// Destroys an object that the first queue uses, in time unless it is faulty.
fn destroy(s: &mut Stream, is_faulty: bool, command: &str, object: u64) {
    s.wait_idle(is_faulty.into());
    s.call(command, &[DEVICE, object, 0], 0);
}

fn buffer_behind_an_address(s: &mut Stream, is_faulty: bool) {
    let (buffer, address) = s.addressed_buffer();
    s.run(0, |s, commands| copy_from(s, commands, address));
    destroy(s, is_faulty, "vkDestroyBuffer", buffer);
}

fn structure(s: &mut Stream) -> vk::AccelerationStructureKHR {
    let info = vk::AccelerationStructureCreateInfoKHR::default()
        .buffer(Handle::from_raw(s.addressed_buffer().0))
        .size(256);
    Handle::from_raw(s.create("vkCreateAccelerationStructureKHR", &info))
}

/// Builds a structure without geometry, with new scratch memory unless some is given.
fn build(
    s: &mut Stream,
    commands: u64,
    structure: vk::AccelerationStructureKHR,
    scratch: Option<u64>,
) {
    let device_address = scratch.unwrap_or_else(|| s.addressed_buffer().1);
    let info = vk::AccelerationStructureBuildGeometryInfoKHR::default()
        .dst_acceleration_structure(structure)
        .scratch_data(vk::DeviceOrHostAddressKHR { device_address });
    call!(s, vkCmdBuildAccelerationStructuresKHR(commands, 1, &info, &0usize));
}

fn trace(s: &mut Stream, commands: u64, structure: vk::AccelerationStructureKHR, table: u64) {
    let ty = vk::DescriptorType::ACCELERATION_STRUCTURE_KHR;
    let (layout, structures) = (s.set_layout(ty, 1), [structure]);
    let (set, pipeline) = (s.set(layout), s.id());
    let mut listed = vk::WriteDescriptorSetAccelerationStructureKHR::default()
        .acceleration_structures(&structures);
    let write = vk::WriteDescriptorSet::default()
        .dst_set(Handle::from_raw(set))
        .descriptor_type(ty)
        .descriptor_count(1);
    call!(s, vkUpdateDescriptorSets(DEVICE, 1, &write.push_next(&mut listed), 0, 0));
    let stages = [s.stage(vk::ShaderStageFlags::RAYGEN_KHR, Shader::Traces)];
    let info = vk::RayTracingPipelineCreateInfoKHR::default().stages(&stages);
    call!(s, vkCreateRayTracingPipelinesKHR(DEVICE, 0, 0, 1, &info, 0, &pipeline));
    s.bind(commands, vk::PipelineBindPoint::RAY_TRACING_KHR, pipeline, set);
    let (table, none) = ([table, 32, 32], [0u64; 3]);
    call!(s, vkCmdTraceRaysKHR(commands, &table, &none, &none, &none, 1, 1, 1));
}

/// Builds a structure, and hands it to `next` after a barrier to `side`.
fn build_then(
    s: &mut Stream,
    side: Side,
    next: impl FnOnce(&mut Stream, u64, vk::AccelerationStructureKHR),
) {
    let scene = structure(s);
    s.run(0, |s, commands| {
        build(s, commands, scene, None);
        s.barrier(commands, BUILT, side);
        next(s, commands, scene);
    });
}

fn trace_after_build(s: &mut Stream, is_faulty: bool) {
    let side = pick(is_faulty, Side::buffer(TRACED.0, Access::SHADER_READ), TRACED);
    build_then(s, side, |s, commands, scene| trace(s, commands, scene, 0));
}

fn rebuild_after_trace(s: &mut Stream, is_faulty: bool) {
    build_then(s, TRACED, |s, commands, scene| {
        trace(s, commands, scene, 0);
        s.barrier(commands, pick(is_faulty, BUILT, TRACED), BUILT);
        build(s, commands, scene, None);
    });
}

fn binding_table_upload(s: &mut Stream, is_faulty: bool) {
    let side = Side::buffer(TRACED.0, Access::SHADER_BINDING_TABLE_READ_KHR);
    fill_then(s, is_faulty, side, |s, commands, table| {
        let scene = structure(s);
        trace(s, commands, scene, table);
    });
}

fn builds_share_scratch(s: &mut Stream, is_faulty: bool) {
    let scratch = s.addressed_buffer().1;
    s.run(0, |s, commands| {
        for _ in 0..2 {
            let mesh = structure(s);
            build(s, commands, mesh, Some(scratch));
            s.barrier(commands, BUILT, pick(is_faulty, TRACED, BUILT));
        }
    });
}

fn compaction(s: &mut Stream, is_faulty: bool) {
    let side =
        pick(is_faulty, TRACED, Side::buffer(Stage::ACCELERATION_STRUCTURE_COPY_KHR, TRACED.1));
    build_then(s, side, |s, commands, mesh| {
        let info = vk::CopyAccelerationStructureInfoKHR::default().src(mesh).dst(structure(s));
        call!(s, vkCmdCopyAccelerationStructureKHR(commands, &info));
    });
}

fn transition_on_host(s: &mut Stream, image: u64, from: Layout, to: Layout) {
    let info = vk::HostImageLayoutTransitionInfoEXT::default()
        .image(Handle::from_raw(image))
        .old_layout(from)
        .new_layout(to)
        .subresource_range(ALL);
    call!(s, vkTransitionImageLayoutEXT(DEVICE, 1, &info));
}

fn upload_on_host(s: &mut Stream, image: u64) {
    let texels = [0u32; 16];
    let regions = [vk::MemoryToImageCopyEXT::default()
        .host_pointer(texels.as_ptr().cast())
        .image_subresource(FIRST)
        .image_extent(EXTENT)];
    let info = vk::CopyMemoryToImageInfoEXT::default()
        .dst_image(Handle::from_raw(image))
        .dst_image_layout(COPIED.2)
        .regions(&regions);
    call!(s, vkCopyMemoryToImageEXT(DEVICE, &info));
}

fn uploaded_on_host(s: &mut Stream) -> u64 {
    let image = s.image(1);
    transition_on_host(s, image, Layout::UNDEFINED, COPIED.2);
    upload_on_host(s, image);
    image
}

fn host_copy_into_a_pending_source(s: &mut Stream, is_faulty: bool) {
    let image = uploaded_on_host(s);
    s.run(0, |s, commands| s.download(commands, image));
    s.wait_idle(is_faulty.into());
    upload_on_host(s, image);
}

fn host_copy_of_pending_results(s: &mut Stream, is_faulty: bool) {
    let (image, mut texels) = (s.image(1), [0u32; 16]);
    s.run(0, |s, commands| {
        s.transition(commands, image, NOTHING, WRITTEN);
        s.clear(commands, image);
        s.barrier(commands, WRITTEN, Side::buffer(Stage::HOST, Access::HOST_READ));
    });
    s.wait_idle(is_faulty.into());
    let regions = [vk::ImageToMemoryCopyEXT::default()
        .host_pointer(texels.as_mut_ptr().cast())
        .image_subresource(FIRST)
        .image_extent(EXTENT)];
    let info = vk::CopyImageToMemoryInfoEXT::default()
        .src_image(Handle::from_raw(image))
        .src_image_layout(WRITTEN.2)
        .regions(&regions);
    call!(s, vkCopyImageToMemoryEXT(DEVICE, &info));
}

fn host_transition(s: &mut Stream, is_faulty: bool) {
    let image = uploaded_on_host(s);
    transition_on_host(s, image, pick(is_faulty, Layout::UNDEFINED, COPIED.2), Layout::GENERAL);
    transition_on_host(s, image, Layout::GENERAL, COPIED.2);
    s.run(0, |s, commands| s.download(commands, image));
}

/// Decodes into `decoded`, then copies `shown` out, which it says is in `side`. Returns the bitstream.
fn decode(s: &mut Stream, [decoded, shown]: [u64; 2], side: Side) -> u64 {
    let (bitstream, picture) = (
        s.mapped_buffer(64).0,
        vk::VideoPictureResourceInfoKHR::default().image_view_binding(s.view(decoded)),
    );
    let info = vk::VideoDecodeInfoKHR::default()
        .src_buffer(Handle::from_raw(bitstream))
        .dst_picture_resource(picture);
    s.run(0, |s, commands| {
        s.transition(commands, shown, NOTHING, DECODED);
        call!(s, vkCmdDecodeVideoKHR(commands, &info));
        s.transition(commands, shown, side, COPIED);
        s.download(commands, shown);
    });
    assert_eq!(s.unchecked("not modelled"), 1);
    bitstream
}

fn decoded_picture_is_written(s: &mut Stream, is_faulty: bool) {
    let [picture, other] = [(); 2].map(|()| s.image(1));
    decode(s, [picture, pick(is_faulty, other, picture)], DECODED);
}

fn decoded_picture_keeps_its_layout(s: &mut Stream, is_faulty: bool) {
    let picture = s.image(1);
    decode(s, [picture; 2], pick(is_faulty, Side(DECODED.0, DECODED.1, Layout::GENERAL), DECODED));
}

fn bitstream_outlives_its_decode(s: &mut Stream, is_faulty: bool) {
    let picture = s.image(1);
    let bitstream = decode(s, [picture; 2], DECODED);
    destroy(s, is_faulty, "vkDestroyBuffer", bitstream);
}

/// Returns the layout of the commands.
fn execute_generated(s: &mut Stream, commands: u64) -> u64 {
    let layout = s.create(
        "vkCreateIndirectCommandsLayoutEXT",
        &newer(raw::STRUCTURE_TYPE_INDIRECT_COMMANDS_LAYOUT_CREATE_INFO_EXT, &[0; 5])[..],
    );
    let info = newer(
        raw::STRUCTURE_TYPE_GENERATED_COMMANDS_INFO_EXT,
        &[0, 0, layout, s.addressed_buffer().1, 16, 0, 0, 1, 0, 1],
    );
    call!(s, vkCmdExecuteGeneratedCommandsEXT(commands, 0, &info[..]));
    layout
}

fn generated_draws_fill_their_pass(s: &mut Stream, is_faulty: bool) {
    let image = s.image(1);
    s.run(0, |s, commands| {
        s.transition(commands, image, NOTHING, RENDERED);
        s.paint(commands, image);
        s.barrier(commands, RENDERED, RENDERED);
        s.render(commands, image, vk::AttachmentLoadOp::DONT_CARE, rendering(), |s| {
            if !is_faulty {
                execute_generated(s, commands);
            }
        });
        s.transition(commands, image, RENDERED, COPIED);
        s.download(commands, image);
    });
}

fn generated_dispatches_write_their_sets(s: &mut Stream, is_faulty: bool) {
    let (buffer, pipeline) = (s.buffer(16), s.compute(Shader::Reads));
    let set = s.set_with(buffer);
    s.run(0, |s, commands| {
        s.bind(commands, vk::PipelineBindPoint::COMPUTE, pipeline, set);
        if !is_faulty {
            execute_generated(s, commands);
        }
        s.barrier(commands, Side::buffer(Stage::COMPUTE_SHADER, Access::SHADER_WRITE), COPIED);
        s.read(commands, buffer);
    });
    assert_eq!(s.unchecked("not modelled"), u64::from(!is_faulty));
}

fn generated_commands_keep_their_layout(s: &mut Stream, is_faulty: bool) {
    let mut layout = 0;
    s.run(0, |s, commands| layout = execute_generated(s, commands));
    destroy(s, is_faulty, "vkDestroyIndirectCommandsLayoutEXT", layout);
}

fn sparse_buffer(s: &mut Stream) -> u64 {
    s.create(
        "vkCreateBuffer",
        &vk::BufferCreateInfo::default().flags(vk::BufferCreateFlags::SPARSE_BINDING).size(256),
    )
}

/// Binds `memory` on the second queue, between the values 1 and 2 of a timeline.
fn bind_sparse(s: &mut Stream, [buffer, memory, timeline, fence]: [u64; 4], waits: bool) {
    let pages = [vk::SparseMemoryBind::default().size(256).memory(Handle::from_raw(memory))];
    let binds =
        [vk::SparseBufferMemoryBindInfo::default().buffer(Handle::from_raw(buffer)).binds(&pages)];
    let (semaphores, awaited) = ([Handle::from_raw(timeline)], [waits.into()]);
    let mut values = vk::TimelineSemaphoreSubmitInfo::default()
        .wait_semaphore_values(&awaited)
        .signal_semaphore_values(&[2]);
    let info = vk::BindSparseInfo::default()
        .buffer_binds(&binds)
        .wait_semaphores(&semaphores)
        .signal_semaphores(&semaphores);
    call!(s, vkQueueBindSparse(QUEUES[1], 1, &info.push_next(&mut values), fence));
}

fn sparse_buffer_has_hazards(s: &mut Stream, is_faulty: bool) {
    let buffer = sparse_buffer(s);
    s.run(0, |s, commands| {
        s.fill(commands, buffer);
        s.barrier(commands, WRITTEN, pick(is_faulty, NOTHING, COPIED));
        s.read(commands, buffer);
    });
}

fn sparse_binding_carries_a_dependency(s: &mut Stream, is_faulty: bool) {
    let (buffer, memory, timeline) =
        (sparse_buffer(s), s.memory(Memory::Device, 256), s.timeline());
    let fill = s.record(0, |s, commands| s.fill(commands, buffer));
    s.submit(0, &[fill], &[], &[at(timeline, 1)]);
    bind_sparse(s, [buffer, memory, timeline, 0], !is_faulty);
    let read = s.record(0, |s, commands| s.read(commands, buffer));
    s.submit(0, &[read], &[at(timeline, 2)], &[]);
}

fn sparse_binding_keeps_its_fence(s: &mut Stream, is_faulty: bool) {
    let objects = [sparse_buffer(s), s.memory(Memory::Device, 256), s.timeline(), s.fence()];
    bind_sparse(s, objects, false);
    s.wait_idle((!is_faulty).into());
    call!(s, vkResetFences(DEVICE, 1, &objects[3]));
}

/// Its pages may come from another resource, with what that left in them.
#[test]
fn nothing_is_said_of_sparse_contents() {
    let mut s = Stream::default();
    let buffer = sparse_buffer(&mut s);
    let image =
        s.create("vkCreateImage", &image_info().flags(vk::ImageCreateFlags::SPARSE_BINDING));
    s.run(0, |s, commands| {
        s.read(commands, buffer);
        s.download(commands, image);
    });
    assert_eq!((s.rules(), s.unchecked("sparse")), (vec![], 2));
}

#[test]
fn an_address_of_no_buffer_is_counted() {
    let mut s = Stream::default();
    s.run(0, |s, commands| copy_from(s, commands, 8));
    assert_eq!((s.rules(), s.unchecked("no known buffer")), (vec![], 1));
}
