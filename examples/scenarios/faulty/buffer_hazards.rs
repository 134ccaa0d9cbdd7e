//! Hazards between commands that touch a buffer, with no barrier at all.

use ash::{khr, vk};

use crate::scene::Scene;
use crate::support::{Buffer, Cmd, Graphics, ImageDesc, Place, Use};

scenarios! { Pair:
    raw_copy,
    raw_upload,
    raw_vertices,
    raw_indices,
    raw_indirect_draw,
    raw_indices_of_indirect_draw,
    raw_vertices_of_indirect_draw,
    raw_indirect_dispatch,
    raw_structure_build needs AccelerationStructure & DeviceAddress,
    raw_after_update,
    raw_after_download,
    raw_after_query_copy,
    raw_in_secondary,
    raw_overlapping_bytes,
    waw_fills,
    waw_aliased_buffers,
    war_copy_then_fill,
}

fn raw_copy(s: &Scene) {
    s.fill_then(Use::COPY_SRC, |cmd, buffer| cmd.copy(buffer, s.scratch())); // guilty
}

fn raw_upload(s: &Scene) {
    s.fill_then(Use::COPY_SRC, |cmd, buffer| {
        cmd.upload(buffer, s.blank(cmd, "target", ImageDesc::COLOR, Use::COPY_DST)); // guilty
    });
}

fn raw_vertices(s: &Scene) {
    s.fill_then(Use::VERTICES, |cmd, buffer| {
        cmd.bind(s.vertex_pipeline());
        cmd.bind_vertices(buffer);
        s.render(cmd, || cmd.draw(3)); // guilty
    });
}

fn raw_indices(s: &Scene) {
    s.fill_then(Use::INDICES, |cmd, buffer| unsafe {
        cmd.bind(s.graphics("white", Graphics::default()));
        cmd.bind_indices(buffer);
        s.render(cmd, || s.cmd_draw_indexed(cmd.handle, 3, 1, 0, 0, 0)); // guilty
    });
}

fn raw_indirect_draw(s: &Scene) {
    s.fill_then(Use::INDIRECT, |cmd, buffer| unsafe {
        cmd.bind(s.graphics("white", Graphics::default()));
        s.render(cmd, || s.cmd_draw_indirect(cmd.handle, buffer.handle, 0, 1, 16)); // guilty
    });
}

fn raw_indices_of_indirect_draw(s: &Scene) {
    let arguments = s.buffer_with("arguments", &[3, 1, 0, 0, 0]).handle;
    s.fill_then(Use::INDICES, |cmd, buffer| unsafe {
        cmd.bind(s.graphics("white", Graphics::default()));
        cmd.bind_indices(buffer);
        s.render(cmd, || s.cmd_draw_indexed_indirect(cmd.handle, arguments, 0, 1, 20)); // guilty
    });
}

fn raw_vertices_of_indirect_draw(s: &Scene) {
    let arguments = s.buffer_with("arguments", &[3, 1, 0, 0]).handle;
    s.fill_then(Use::VERTICES, |cmd, buffer| unsafe {
        cmd.bind(s.vertex_pipeline());
        cmd.bind_vertices(buffer);
        s.render(cmd, || s.cmd_draw_indirect(cmd.handle, arguments, 0, 1, 16)); // guilty
    });
}

fn raw_indirect_dispatch(s: &Scene) {
    s.fill_then(Use::INDIRECT, |cmd, buffer| {
        cmd.bind(s.compute("nothing", "void main() {}", &[]));
        unsafe { s.cmd_dispatch_indirect(cmd.handle, buffer.handle, 0) }; // guilty
    });
}

fn raw_structure_build(s: &Scene) {
    let structures = s.extension(khr::acceleration_structure::Device::new);
    let kind = vk::AccelerationStructureTypeKHR::BOTTOM_LEVEL;
    let storage = s.buffer("structure storage", 1 << 16);
    let info = vk::AccelerationStructureCreateInfoKHR::default()
        .buffer(storage.handle)
        .size(storage.size)
        .ty(kind);
    let structure = unsafe { structures.create_acceleration_structure(&info, None) }.unwrap();
    let build_input = Use {
        stage: vk::PipelineStageFlags2::ACCELERATION_STRUCTURE_BUILD_KHR,
        ..Use::COMPUTE_READ
    };
    s.fill_then(build_input, |cmd, vertices| {
        let triangles = vk::AccelerationStructureGeometryTrianglesDataKHR::default()
            .vertex_format(vk::Format::R32G32B32_SFLOAT)
            .vertex_data(vk::DeviceOrHostAddressConstKHR { device_address: s.address(vertices) })
            .vertex_stride(12)
            .max_vertex(2)
            .index_type(vk::IndexType::NONE_KHR);
        let geometries = [vk::AccelerationStructureGeometryKHR::default()
            .geometry(vk::AccelerationStructureGeometryDataKHR { triangles })];
        let device_address = s.address(s.buffer("build scratch", 1 << 20)).next_multiple_of(256);
        let builds = [vk::AccelerationStructureBuildGeometryInfoKHR::default()
            .ty(kind)
            .dst_acceleration_structure(structure)
            .geometries(&geometries)
            .scratch_data(vk::DeviceOrHostAddressKHR { device_address })];
        let ranges = [vk::AccelerationStructureBuildRangeInfoKHR::default().primitive_count(1)];
        let (cmd, ranges) = (cmd.handle, &[&ranges[..]]);
        unsafe { structures.cmd_build_acceleration_structures(cmd, &builds, ranges) }; // guilty
    });
    unsafe { structures.destroy_acceleration_structure(structure, None) };
}

/// Has `write` store into a buffer by transfer, and copies the buffer.
fn copy_after(s: &Scene, write: impl FnOnce(Cmd, Buffer)) {
    let buffer = s.zeros("victim");
    s.run(|cmd| {
        write(cmd, buffer);
        s.order(cmd, Use::COPY_DST, Use::COPY_SRC);
        cmd.copy(buffer, s.scratch()); // guilty
    });
}

fn raw_after_update(s: &Scene) {
    copy_after(s, |cmd, buffer| cmd.update(buffer, &[1, 2, 3]));
}

fn raw_after_download(s: &Scene) {
    copy_after(s, |cmd, buffer| {
        cmd.download(s.painted(cmd, "source", ImageDesc::COLOR, Use::COPY_SRC), buffer)
    });
}

fn raw_after_query_copy(s: &Scene) {
    copy_after(s, |cmd, buffer| {
        let (query, flags) =
            (s.timestamp_query("time"), vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT);
        cmd.timestamp(query);
        unsafe {
            s.cmd_copy_query_pool_results(cmd.handle, query, 0, 1, buffer.handle, 0, 8, flags)
        };
    });
}

fn raw_in_secondary(s: &Scene) {
    s.fill_then(Use::COPY_SRC, |cmd, buffer| {
        cmd.execute(s.record_secondary(|secondary| secondary.copy(buffer, s.scratch()))); // guilty
    });
}

/// The twin has no barrier either: its ranges only touch.
fn raw_overlapping_bytes(s: &Scene) {
    let buffer = s.zeros("victim");
    s.run(|cmd| {
        cmd.fill(buffer.slice(0, 256), 1);
        cmd.copy(buffer.slice(s.pick(255, 256), 256), s.scratch()); // guilty
    });
}

fn waw_fills(s: &Scene) {
    s.fill_then(Use::COPY_DST, |cmd, buffer| cmd.fill(buffer, 1)); // guilty
}

fn waw_aliased_buffers(s: &Scene) {
    let [first, second] = ["alias", "victim"].map(|name| s.unbound_buffer(name, 4096));
    let requirements = unsafe { s.get_buffer_memory_requirements(first.handle) };
    let memory = s.allocate("shared", requirements.size(8192), Place::Device);
    let (first, second) = (s.bind(first, memory, 0), s.bind(second, memory, s.pick(2048, 4096)));
    s.run(|cmd| {
        cmd.fill(first, 1);
        cmd.fill(second, 2); // guilty
    });
}

/// An execution dependency is enough.
fn war_copy_then_fill(s: &Scene) {
    let buffer = s.zeros("victim");
    s.run(|cmd| {
        cmd.copy(buffer, s.scratch());
        s.order(cmd, Use::COPY_SRC.without_access(), Use::COPY_DST.without_access());
        cmd.fill(buffer, 1); // guilty
    });
}
