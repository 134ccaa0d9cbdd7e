//! Layouts computed from vk.xml, against those that the compiler gives ash's types.

use ash::vk;
use std::mem::offset_of;
use vkwitness::schema::{self, Struct};

/// `StructKHR` is found under the name that it was promoted to, too.
fn ours(name: &str) -> &'static Struct {
    let promoted = name.trim_end_matches("KHR").trim_end_matches("EXT");
    let found = [name, promoted].iter().find_map(|it| schema::struct_by_name(&format!("Vk{it}")));
    found.expect(name).get()
}

/// Compares size, alignment and the offsets of the members named.
macro_rules! compare {
    ($($name:ident { $($member:ident)* })*) => {$(
        let definition = ours(stringify!($name));
        assert_eq!(
            (definition.size as usize, definition.align as usize),
            (size_of::<vk::$name>(), align_of::<vk::$name>()),
            "{}", definition.name,
        );
        $(
            let wanted = stringify!($member).replace('_', "");
            let field = definition.fields.iter().find(|it| it.name.eq_ignore_ascii_case(&wanted));
            let offset = field.map(|field| field.offset as usize);
            assert_eq!(offset, Some(offset_of!(vk::$name, $member)), "{} {wanted}", definition.name);
        )*
    )*};
}

#[test]
fn core_structs_have_ashs_layout() {
    compare! {
        ApplicationInfo { p_application_name engine_version api_version }
        AllocationCallbacks { pfn_allocation pfn_internal_free }
        BufferCreateInfo { flags size usage p_queue_family_indices }
        BufferImageCopy { buffer_row_length image_subresource image_extent }
        ClearAttachment { clear_value }
        ComputePipelineCreateInfo { stage layout base_pipeline_index }
        DependencyInfo { p_memory_barriers p_image_memory_barriers }
        DescriptorUpdateTemplateEntry { descriptor_type offset stride }
        DeviceCreateInfo { p_queue_create_infos pp_enabled_extension_names p_enabled_features }
        GraphicsPipelineCreateInfo { p_stages p_dynamic_state subpass base_pipeline_handle }
        ImageBlit { src_offsets dst_subresource dst_offsets }
        ImageCreateInfo { extent tiling p_queue_family_indices initial_layout }
        ImageMemoryBarrier { old_layout image subresource_range }
        ImageMemoryBarrier2 { src_stage_mask old_layout image subresource_range }
        PhysicalDeviceGroupProperties { physical_devices subset_allocation }
        PhysicalDeviceIDProperties { driver_uuid device_luid device_node_mask }
        PhysicalDeviceLimits {
            buffer_image_granularity max_viewport_dimensions min_memory_map_alignment
            min_texel_offset point_size_range non_coherent_atom_size
        }
        PhysicalDeviceMemoryProperties { memory_types memory_heap_count memory_heaps }
        PhysicalDeviceProperties { device_name pipeline_cache_uuid limits sparse_properties }
        PhysicalDeviceVulkan12Properties { conformance_version max_timeline_semaphore_value_difference }
        PipelineColorBlendStateCreateInfo { p_attachments blend_constants }
        RenderingAttachmentInfo { image_view resolve_image_view load_op clear_value }
        SparseImageMemoryBind { extent memory flags }
        SpecializationMapEntry { offset size }
        SubmitInfo2 { flags p_command_buffer_infos p_signal_semaphore_infos }
        SubpassDescription2 { view_mask p_resolve_attachments p_preserve_attachments }
        WriteDescriptorSet { dst_set descriptor_type p_texel_buffer_view }
    }
}

#[test]
fn unions_and_platform_types_have_ashs_layout() {
    compare! {
        AccelerationStructureBuildGeometryInfoKHR { pp_geometries scratch_data }
        AccelerationStructureGeometryKHR { geometry flags }
        AccelerationStructureGeometryTrianglesDataKHR { vertex_data index_data transform_data }
        AndroidHardwareBufferFormatPropertiesANDROID { external_format suggested_y_chroma_offset }
        DebugUtilsLabelEXT { p_label_name color }
        DebugUtilsMessengerCreateInfoEXT { pfn_user_callback p_user_data }
        DescriptorGetInfoEXT { data }
        ExportMemoryWin32HandleInfoKHR { p_attributes dw_access name }
        LayerSettingEXT { value_count p_values }
        MemoryToImageCopyEXT { p_host_pointer image_extent }
        PerformanceValueINTEL { data }
        PipelineExecutableStatisticKHR { description format value }
        PipelineRasterizationLineStateCreateInfoKHR { line_stipple_factor line_stipple_pattern }
        SwapchainCreateInfoKHR { surface p_queue_family_indices old_swapchain }
        XcbSurfaceCreateInfoKHR { connection window }
        XlibSurfaceCreateInfoKHR { dpy window }
    }
}
