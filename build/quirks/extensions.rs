//! Extensions that a capture cannot hold. They are hidden from the application while capturing.

/// GFXReconstruct's format has no ids for their commands, and its readers do not know their structs.
pub const NOT_IN_WIRE_FORMAT: &[&str] = &[
    "VK_AMDX_dense_geometry_format",
    "VK_AMDX_shader_enqueue",
    "VK_ARM_data_graph_instruction_set_tosa",
    "VK_ARM_shader_instrumentation",
    "VK_EXT_descriptor_heap",
    "VK_EXT_metal_objects",
    "VK_EXT_pipeline_properties",
    "VK_FUCHSIA_buffer_collection",
    "VK_HUAWEI_subpass_shading",
    "VK_KHR_video_decode_h265",
    "VK_KHR_video_encode_h265",
    "VK_KHR_video_maintenance2",
    "VK_NVX_binary_import",
    "VK_NV_cluster_acceleration_structure",
    "VK_NV_copy_memory_indirect",
    "VK_NV_cuda_kernel_launch",
    "VK_NV_external_compute_queue",
    "VK_NV_low_latency",
    "VK_NV_memory_decompression",
    "VK_OHOS_external_memory",
    "VK_OHOS_surface",
    "VK_QNX_external_memory_screen_buffer",
    "VK_SEC_ubm_surface",
];

/// Their calls can be recorded, but they hand the driver data that no call shows: shader code by
/// identifier, or descriptors through a raw pointer.
pub const BYPASS_THE_API: &[&str] =
    &["VK_EXT_shader_module_identifier", "VK_VALVE_descriptor_set_host_mapping"];
