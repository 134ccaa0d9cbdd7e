//! One program for each modern feature. Each sets it up in frame 1 and uses it in frame 2, so that
//! it tests both a full capture and a snapshot.

use ash::vk::{self, DescriptorType as Type, ShaderStageFlags as Stage};
use ash::{ext, khr};

use crate::scene::{COPY_WORD, IMAGE_BYTES, MESH_TRIANGLE, PIXELS, Scene, pattern};
use crate::support::{
    Binding, Buffer, Cmd, Graphics, ImageDesc, Pipeline, Place, Use, bytes_of, spirv,
};

scenarios! { Correct:
    feature_device_address needs DeviceAddress,
    feature_descriptor_buffer needs DeviceAddress & DescriptorBuffer,
    feature_ray_query needs DeviceAddress & AccelerationStructure & RayQuery,
    feature_ray_pipeline needs DeviceAddress & AccelerationStructure & RayPipeline,
    feature_compaction needs DeviceAddress & AccelerationStructure,
    feature_mesh_shader needs MeshShader,
    feature_pipeline_library needs PipelineLibrary,
    feature_shader_object needs ShaderObject,
    feature_host_image_copy needs HostImageCopy,
    feature_sparse needs Sparse,
}

fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

/// The shader finds the address in memory, where no tool can know it for one.
fn feature_device_address(s: &Scene) {
    let source = "
        #extension GL_EXT_buffer_reference : require
        layout(buffer_reference) readonly buffer Words { uint words[]; };
        layout(binding = 0) readonly buffer Table { Words source; };
        layout(binding = 1) writeonly buffer Output { uint words[]; };
        void main() { words[gl_WorkGroupID.x] = source.words[gl_WorkGroupID.x]; }";
    let (words, pipeline) =
        (pattern(1, 64), s.compute("follow", source, &[Type::STORAGE_BUFFER; 2]));
    // A fresh process would give the next buffer this one's address.
    s.buffer("earlier", 1 << 20);
    let hole = s.buffer("hole", 4 << 20);
    let table = s.buffer_with("table", &halves(s.address(s.device_buffer_with("source", &words))));
    s.destroy(hole.handle);
    s.destroy(hole.memory);
    s.cut();
    s.expect_written(&words, |cmd, output| {
        cmd.compute(pipeline, s.set(pipeline, &[table, output].map(Binding::storage)), 64);
    });
}

fn properties<T: vk::ExtendsPhysicalDeviceProperties2 + Default>(s: &Scene) -> T {
    let mut wanted = T::default();
    let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut wanted);
    unsafe { s.instance.raw.get_physical_device_properties2(s.physical, &mut all) };
    wanted
}

/// A mapped buffer with one more usage.
fn host_buffer_for(s: &Scene, name: &str, usage: vk::BufferUsageFlags) -> Buffer {
    let info = s.buffer_info(IMAGE_BYTES);
    s.map(s.back(name, s.buffer_from(name, &info.usage(info.usage | usage)), Place::Host))
}

fn mapped_bytes<'a>(buffer: Buffer, offset: u64, size: usize) -> &'a mut [u8] {
    unsafe { std::slice::from_raw_parts_mut(buffer.slice(offset, size as u64).mapped.cast(), size) }
}

fn feature_descriptor_buffer(s: &Scene) {
    let (functions, usage) = (
        s.extension(ext::descriptor_buffer::Device::new),
        vk::BufferUsageFlags::RESOURCE_DESCRIPTOR_BUFFER_EXT,
    );
    let size = properties::<vk::PhysicalDeviceDescriptorBufferPropertiesEXT>(s)
        .storage_buffer_descriptor_size;
    let bindings = Binding::layout(&[Type::STORAGE_BUFFER; 2]);
    let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
    let set_layout =
        s.set_layout_from(&info.flags(vk::DescriptorSetLayoutCreateFlags::DESCRIPTOR_BUFFER_EXT));
    let layouts = s.layouts(vk::PipelineBindPoint::COMPUTE, set_layout);
    let info =
        vk::ComputePipelineCreateInfo::default().stage(s.shader_stage(Stage::COMPUTE, COPY_WORD));
    let info = info.layout(layouts.layout).flags(vk::PipelineCreateFlags::DESCRIPTOR_BUFFER_EXT);
    let created = unsafe { s.create_compute_pipelines(Default::default(), &[info], None) };
    let pipeline = Pipeline { handle: s.own("copy word", Ok(created.unwrap()[0])), ..layouts };
    let (table, output) = (host_buffer_for(s, "descriptors", usage), s.buffer("output", 4));
    for (binding, buffer) in (0..).zip([s.device_buffer_with("input", &[11]), output]) {
        let range = vk::DescriptorAddressInfoEXT::default().address(s.address(buffer)).range(4);
        let info = vk::DescriptorGetInfoEXT::default().ty(Type::STORAGE_BUFFER);
        unsafe {
            let offset = functions.get_descriptor_set_layout_binding_offset(set_layout, binding);
            functions.get_descriptor(
                &info.data(vk::DescriptorDataEXT { p_storage_buffer: &range }),
                mapped_bytes(table, offset, size),
            );
        }
    }
    s.flush(table);
    s.cut();
    s.run(|cmd| unsafe {
        let binding =
            vk::DescriptorBufferBindingInfoEXT::default().address(s.address(table)).usage(usage);
        cmd.bind(pipeline);
        functions.cmd_bind_descriptor_buffers(cmd.handle, &[binding]);
        functions.cmd_set_descriptor_buffer_offsets(
            cmd.handle,
            pipeline.bind_point,
            pipeline.layout,
            0,
            &[0],
            &[0],
        );
        cmd.dispatch(1);
    });
    s.show(output, &[11]);
}

/// A structure of one primitive, whose input and scratch buffers are gone once it is built.
fn build(s: &Scene, top: bool, input: &[u32]) -> vk::AccelerationStructureKHR {
    use vk::{AccelerationStructureGeometryDataKHR as Data, AccelerationStructureTypeKHR as Level};
    let functions = s.extension(khr::acceleration_structure::Device::new);
    let (level, storage) =
        (if top { Level::TOP_LEVEL } else { Level::BOTTOM_LEVEL }, s.buffer("structure", 1 << 16));
    let info =
        vk::AccelerationStructureCreateInfoKHR::default().buffer(storage.handle).size(storage.size);
    let structure =
        unsafe { functions.create_acceleration_structure(&info.ty(level), None) }.unwrap();
    s.with_staged(input, |cmd, staged| {
        let data = vk::DeviceOrHostAddressConstKHR { device_address: s.address(staged) };
        let instances = vk::AccelerationStructureGeometryInstancesDataKHR::default().data(data);
        let triangles = vk::AccelerationStructureGeometryTrianglesDataKHR::default()
            .vertex_format(vk::Format::R32G32B32_SFLOAT)
            .vertex_data(data)
            .vertex_stride(12)
            .max_vertex(2)
            .index_type(vk::IndexType::NONE_KHR);
        let geometry =
            vk::AccelerationStructureGeometryKHR::default().flags(vk::GeometryFlagsKHR::OPAQUE);
        let geometries = [match top {
            true => {
                geometry.geometry_type(vk::GeometryTypeKHR::INSTANCES).geometry(Data { instances })
            }
            false => geometry.geometry(Data { triangles }),
        }];
        let device_address = s.address(s.buffer("build scratch", 1 << 20)).next_multiple_of(256);
        let info = vk::AccelerationStructureBuildGeometryInfoKHR::default()
            .ty(level)
            .flags(vk::BuildAccelerationStructureFlagsKHR::ALLOW_COMPACTION)
            .geometries(&geometries);
        let info = info
            .dst_acceleration_structure(structure)
            .scratch_data(vk::DeviceOrHostAddressKHR { device_address });
        let range = vk::AccelerationStructureBuildRangeInfoKHR::default().primitive_count(1);
        unsafe { functions.cmd_build_acceleration_structures(cmd.handle, &[info], &[&[range]]) };
    });
    structure
}

const TRIANGLE: [f32; 9] = [-1., -9., 1., 20.5, -9., 1., 20.5, 999., 1.];

/// Lets `trace` send 64 rays along z from x = 0 to 63, at a triangle that stops the first 21.
fn trace_rays(s: &Scene, pipeline: Pipeline, trace: impl FnOnce(Cmd)) {
    let functions = s.extension(khr::acceleration_structure::Device::new);
    let bottom = build(s, false, &TRIANGLE.map(f32::to_bits));
    let info =
        vk::AccelerationStructureDeviceAddressInfoKHR::default().acceleration_structure(bottom);
    let address = halves(unsafe { functions.get_acceleration_structure_device_address(&info) });
    let identity = [1., 0., 0., 0., 0., 1., 0., 0., 0., 0., 1., 0.].map(f32::to_bits);
    let tops = [build(s, true, &[&identity[..], &[0xff00_0000, 0], &address].concat())];

    let sizes = [Type::STORAGE_BUFFER, Type::ACCELERATION_STRUCTURE_KHR]
        .map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 1 });
    let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
    let set =
        s.allocate_set(s.own("pool", unsafe { s.create_descriptor_pool(&info, None) }), pipeline);
    let mut world =
        vk::WriteDescriptorSetAccelerationStructureKHR::default().acceleration_structures(&tops);
    let write = vk::WriteDescriptorSet::default().dst_set(set).dst_binding(1).descriptor_count(1);
    unsafe {
        s.update_descriptor_sets(&[write.descriptor_type(sizes[1].ty).push_next(&mut world)], &[])
    };
    s.cut();
    s.expect_written(
        &Vec::from_iter((0..64).map(|x| if x <= 20 { 2 } else { 1 })),
        |cmd, output| {
            s.update_set(set, &[Binding::storage(output)]);
            cmd.bind(pipeline);
            cmd.bind_set(pipeline, set, &[]);
            trace(cmd);
        },
    );
    [tops[0], bottom]
        .into_iter()
        .for_each(|it| unsafe { functions.destroy_acceleration_structure(it, None) });
}

/// A structure's compacted size is asked for before the cut, and waited for after it.
fn feature_compaction(s: &Scene) {
    let functions = s.extension(khr::acceleration_structure::Device::new);
    let ty = vk::QueryType::ACCELERATION_STRUCTURE_COMPACTED_SIZE_KHR;
    let info = vk::QueryPoolCreateInfo::default().query_type(ty).query_count(1);
    let pool = s.own("size", unsafe { s.create_query_pool(&info, None) });
    let structure = build(s, false, &TRIANGLE.map(f32::to_bits));
    s.run(|cmd| unsafe {
        s.cmd_reset_query_pool(cmd.handle, pool, 0, 1);
        functions.cmd_write_acceleration_structures_properties(
            cmd.handle,
            &[structure],
            ty,
            pool,
            0,
        );
    });
    s.cut();
    let (mut size, wait) = ([0u32], vk::QueryResultFlags::WAIT);
    unsafe { s.get_query_pool_results(pool, 0, &mut size, wait) }.unwrap();
    s.expect_written(&size, |cmd, output| unsafe {
        s.cmd_copy_query_pool_results(cmd.handle, pool, 0, 1, output.handle, 0, 4, wait);
    });
    unsafe { functions.destroy_acceleration_structure(structure, None) };
}

const RAY_BINDINGS: [Type; 2] = [Type::STORAGE_BUFFER, Type::ACCELERATION_STRUCTURE_KHR];

fn feature_ray_query(s: &Scene) {
    let source = "
        #extension GL_EXT_ray_query : require
        layout(binding = 0) writeonly buffer Output { uint hits[]; };
        layout(binding = 1) uniform accelerationStructureEXT world;
        void main() {
            rayQueryEXT query;
            rayQueryInitializeEXT(query, world, 0, 0xff, vec3(gl_WorkGroupID.x, 0, 0), 0, vec3(0, 0, 1), 9);
            while (rayQueryProceedEXT(query)) {}
            hits[gl_WorkGroupID.x] = 1 + rayQueryGetIntersectionTypeEXT(query, true);
        }";
    trace_rays(s, s.compute("rays", source, &RAY_BINDINGS), |cmd| cmd.dispatch(64));
}

fn feature_ray_pipeline(s: &Scene) {
    let generate = "
        layout(binding = 0) writeonly buffer Output { uint hits[]; };
        layout(binding = 1) uniform accelerationStructureEXT world;
        layout(location = 0) rayPayloadEXT uint found;
        void main() {
            traceRayEXT(world, 0, 0xff, 0, 0, 0, vec3(gl_LaunchIDEXT.x, 0, 0), 0, vec3(0, 0, 1), 9, 0);
            hits[gl_LaunchIDEXT.x] = found;
        }";
    let answer = |word| {
        format!(
            "layout(location = 0) rayPayloadInEXT uint found; void main() {{ found = {word}; }}"
        )
    };
    let stages = [
        (Stage::RAYGEN_KHR, generate.into()),
        (Stage::MISS_KHR, answer(1)),
        (Stage::CLOSEST_HIT_KHR, answer(2)),
    ]
    .map(|(stage, source)| {
        s.shader_stage(stage, &format!("#extension GL_EXT_ray_tracing : require\n{source}"))
    });
    let unused = vk::SHADER_UNUSED_KHR;
    let group = vk::RayTracingShaderGroupCreateInfoKHR::default()
        .general_shader(unused)
        .closest_hit_shader(unused);
    let group = group.any_hit_shader(unused).intersection_shader(unused);
    let hit = group.ty(vk::RayTracingShaderGroupTypeKHR::TRIANGLES_HIT_GROUP).closest_hit_shader(2);
    let groups = [group.general_shader(0), group.general_shader(1), hit];
    let layouts = s.layouts(vk::PipelineBindPoint::RAY_TRACING_KHR, s.set_layout(&RAY_BINDINGS));
    let info = vk::RayTracingPipelineCreateInfoKHR::default().stages(&stages).groups(&groups);
    let infos = [info.max_pipeline_ray_recursion_depth(1).layout(layouts.layout)];
    let functions = s.extension(khr::ray_tracing_pipeline::Device::new);
    let created = unsafe {
        functions.create_ray_tracing_pipelines(Default::default(), Default::default(), &infos, None)
    };
    let pipeline = Pipeline { handle: s.own("rays", Ok(created.unwrap()[0])), ..layouts };

    let size = properties::<vk::PhysicalDeviceRayTracingPipelinePropertiesKHR>(s)
        .shader_group_handle_size as usize;
    let handles =
        unsafe { functions.get_ray_tracing_shader_group_handles(pipeline.handle, 0, 3, 3 * size) }
            .unwrap();
    let table = host_buffer_for(s, "binding table", vk::BufferUsageFlags::SHADER_BINDING_TABLE_KHR);
    let first = s.address(table).next_multiple_of(256);
    let [generate, miss, hit] = [0, 1, 2].map(|group| {
        let device_address = first + 256 * group as u64;
        mapped_bytes(table, device_address - s.address(table), size)
            .copy_from_slice(&handles[group * size..][..size]);
        vk::StridedDeviceAddressRegionKHR { device_address, stride: size as u64, size: size as u64 }
    });
    s.flush(table);
    trace_rays(s, pipeline, |cmd| unsafe {
        functions.cmd_trace_rays(cmd.handle, &generate, &miss, &hit, &Default::default(), 64, 1, 1);
    });
}

fn expect_white(s: &Scene, pipeline: Pipeline, draw: impl FnOnce(Cmd)) {
    s.cut();
    let render = |cmd: Cmd, canvas| {
        cmd.bind(pipeline);
        cmd.render(s.attachment(canvas), || draw(cmd));
    };
    s.expect_drawing(render, |_, _| !0);
}

fn feature_mesh_shader(s: &Scene) {
    let graphics = Graphics { geometry: (Stage::MESH_EXT, MESH_TRIANGLE), ..Graphics::default() };
    expect_white(s, s.graphics("mesh", graphics), |cmd| unsafe {
        s.extension(ext::mesh_shader::Device::new).cmd_draw_mesh_tasks(cmd.handle, 1, 1, 1);
    });
}

fn feature_pipeline_library(s: &Scene) {
    expect_white(s, s.graphics_from_libraries(Graphics::default(), |_, _| {}), |cmd| cmd.draw(3));
}

fn feature_shader_object(s: &Scene) {
    let functions = s.extension(ext::shader_object::Device::new);
    let layouts =
        s.layouts(vk::PipelineBindPoint::COMPUTE, s.set_layout(&[Type::STORAGE_BUFFER; 2]));
    let (code, set_layouts) = (spirv("comp", COPY_WORD), [layouts.set_layout]);
    let info = vk::ShaderCreateInfoEXT::default()
        .stage(Stage::COMPUTE)
        .name(c"main")
        .set_layouts(&set_layouts);
    let info = info.code_type(vk::ShaderCodeTypeEXT::SPIRV).code(bytes_of(&code));
    let shaders = unsafe {
        functions.create_shaders(&[info.push_constant_ranges(&Pipeline::PUSH_CONSTANTS); 2], None)
    }
    .unwrap();
    unsafe { functions.destroy_shader(shaders[0], None) };
    let input = s.device_buffer_with("input", &[12]);
    s.cut();
    s.expect_written(&[12], |cmd, output| {
        unsafe { functions.cmd_bind_shaders(cmd.handle, &[Stage::COMPUTE], &shaders[1..]) };
        cmd.bind_set(layouts, s.set(layouts, &[input, output].map(Binding::storage)), &[]);
        cmd.dispatch(1);
    });
    unsafe { functions.destroy_shader(shaders[1], None) };
}

fn feature_host_image_copy(s: &Scene) {
    let functions = s.extension(ext::host_image_copy::Device::new);
    let usage = ImageDesc::TRANSFERS | vk::ImageUsageFlags::HOST_TRANSFER_EXT;
    let image = s.image("copied by the host", ImageDesc { usage, ..ImageDesc::COLOR }.layers(2));
    let general = vk::HostImageLayoutTransitionInfoEXT::default()
        .image(image.handle)
        .subresource_range(image.range);
    unsafe { functions.transition_image_layout(&[general.new_layout(Use::ANYTHING.layout)]) }
        .unwrap();
    let words = pattern(3, 2 * PIXELS);
    let copy_layer = |layer: u32| {
        let region = vk::MemoryToImageCopyEXT::default()
            .host_pointer(words[layer as usize * PIXELS..].as_ptr().cast());
        let regions = [region
            .image_subresource(image.layer(layer).subresource())
            .image_extent(image.extent().into())];
        let info =
            vk::CopyMemoryToImageInfoEXT::default().dst_image(image.handle).regions(&regions);
        unsafe { functions.copy_memory_to_image(&info.dst_image_layout(Use::ANYTHING.layout)) }
            .unwrap();
    };
    copy_layer(0);
    s.cut();
    copy_layer(1);
    s.expect_written(&words, |cmd, output| {
        cmd.transition(image, Use::ANYTHING, Use::COPY_SRC);
        cmd.download(image, output);
    });
}

/// A buffer and an image that end up with one page each. Two were bound at once before, and are freed.
fn feature_sparse(s: &Scene) {
    const PAGE: u64 = 1 << 16;
    let flags = vk::BufferCreateFlags::SPARSE_BINDING | vk::BufferCreateFlags::SPARSE_RESIDENCY;
    let buffer = s.buffer_from("sparse buffer", &s.buffer_info(4 * PAGE).flags(flags));
    let flags = vk::ImageCreateFlags::SPARSE_BINDING | vk::ImageCreateFlags::SPARSE_RESIDENCY;
    let desc = ImageDesc {
        side: 256,
        usage: ImageDesc::TRANSFERS,
        format: vk::Format::R8G8B8A8_UNORM,
        ..ImageDesc::COLOR
    };
    let image = desc.describe(
        "sparse image",
        s.own("sparse image", unsafe { s.create_image(&desc.create_info().flags(flags), None) }),
    );
    let pages = |needs: vk::MemoryRequirements, count| {
        s.allocate("pages", needs.size(count * PAGE), Place::Device)
    };
    let bind = |info: vk::BindSparseInfo| {
        let fence = s.fence("bound");
        unsafe { s.queue_bind_sparse(*s.queue.lock().unwrap(), &[info], fence) }.unwrap();
        s.wait(fence);
    };
    let buffer_needs = unsafe { s.get_buffer_memory_requirements(buffer.handle) };
    let (early, none) = (pages(buffer_needs, 2), vk::DeviceMemory::null());
    for (first, count, memory) in [(1, 2, early), (1, 1, pages(buffer_needs, 1)), (2, 1, none)] {
        let part = vk::SparseMemoryBind::default().resource_offset(first * PAGE).size(count * PAGE);
        bind(
            vk::BindSparseInfo::default()
                .buffer_binds(&[vk::SparseBufferMemoryBindInfo::default()
                    .buffer(buffer.handle)
                    .binds(&[part.memory(memory)])]),
        );
    }
    s.destroy(early);
    let image_needs = unsafe { s.get_image_memory_requirements(image.handle) };
    let tile = unsafe { s.get_image_sparse_memory_requirements(image.handle) }[0]
        .format_properties
        .image_granularity;
    let early = pages(image_needs, 2);
    for (first, count, memory) in [(0, 2, early), (0, 1, pages(image_needs, 1)), (1, 1, none)] {
        let tiles = vk::SparseImageMemoryBind::default()
            .subresource(vk::ImageSubresource::default().aspect_mask(vk::ImageAspectFlags::COLOR))
            .offset(vk::Offset3D::default().x(first * tile.width as i32))
            .extent(tile.width(count * tile.width))
            .memory(memory);
        bind(vk::BindSparseInfo::default().image_binds(&[
            vk::SparseImageMemoryBindInfo::default().image(image.handle).binds(&[tiles]),
        ]));
    }
    s.destroy(early);
    let (words, bound, corner) = (
        pattern(5, 2 * PIXELS),
        buffer.slice(PAGE, IMAGE_BYTES),
        vk::Extent2D { width: 32, height: 32 },
    );
    s.with_staged(&words, |cmd, staged| {
        cmd.copy(staged.slice(0, IMAGE_BYTES), bound);
        cmd.transition(image, Use::NOTHING, Use::COPY_DST);
        cmd.upload_area(staged.slice(IMAGE_BYTES, IMAGE_BYTES), image, corner.into());
        cmd.transition(image, Use::COPY_DST, Use::COPY_SRC);
    });
    s.cut();
    s.expect_written(&words, |cmd, output| {
        cmd.copy(bound, output);
        cmd.download_area(image, output.slice(IMAGE_BYTES, IMAGE_BYTES), corner.into());
    });
}
