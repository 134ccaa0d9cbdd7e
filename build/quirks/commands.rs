//! Wire ids, and what a command's prototype does not say.

/// GFXReconstruct's id for each command name.
pub fn wire_ids() -> impl Iterator<Item = (&'static str, u32)> {
    include_str!("wire_ids.tsv").lines().map(|line| {
        let (name, id) = line.split_once("\t0x").expect("a name and an id");
        (name, u32::from_str_radix(id, 16).expect("a hexadecimal id"))
    })
}

/// Extension, name and parameters of void commands that have an id but are not in vk.xml.
pub const UNREGISTERED: &[(&str, &str, &[&str])] = &[(
    "VK_ANDROID_frame_boundary",
    "vkFrameBoundaryANDROID",
    &["VkDevice device", "VkSemaphore semaphore", "VkImage image"],
)];

/// Commands with an id that no writer uses and no reader expects.
pub const NEVER_WRITTEN: &[&str] = &[
    "vkBuildAccelerationStructuresKHR",
    "vkCopyAccelerationStructureKHR",
    "vkEnumerateDeviceExtensionProperties",
    "vkEnumerateDeviceLayerProperties",
    "vkEnumerateInstanceExtensionProperties",
    "vkEnumerateInstanceLayerProperties",
    "vkEnumerateInstanceVersion",
    "vkGetAccelerationStructureOpaqueCaptureDescriptorDataEXT",
    "vkGetBufferOpaqueCaptureDescriptorDataEXT",
    "vkGetDeviceProcAddr",
    "vkGetImageOpaqueCaptureDescriptorDataEXT",
    "vkGetImageViewOpaqueCaptureDescriptorDataEXT",
    "vkGetInstanceProcAddr",
    "vkGetPipelinePropertiesEXT",
    "vkGetSamplerOpaqueCaptureDescriptorDataEXT",
    "vkGetTensorOpaqueCaptureDescriptorDataARM",
    "vkGetTensorViewOpaqueCaptureDescriptorDataARM",
];

/// Commands with a result that are numbered before the driver call, as void commands are: they
/// release work, or end something that another thread may reuse at once.
pub const NUMBERED_BEFORE: &[&str] = &[
    "vkBeginCommandBuffer",
    "vkEndCommandBuffer",
    "vkFreeDescriptorSets",
    "vkQueueBindSparse",
    "vkQueuePresentKHR",
    "vkQueueSubmit",
    "vkQueueSubmit2",
    "vkReleasePerformanceConfigurationINTEL",
    "vkReleaseSwapchainImagesKHR",
    "vkResetCommandBuffer",
    "vkResetCommandPool",
    "vkResetDescriptorPool",
    "vkResetEvent",
    "vkResetFences",
    "vkSetEvent",
    "vkSignalSemaphore",
    "vkUnmapMemory2",
];

/// Commands that make objects. Any other handle that a command returns is retrieved.
pub const CREATING_PREFIXES: &[&str] =
    &["vkCreate", "vkAllocate", "vkRegister", "vkAcquirePerformanceConfiguration"];

/// Commands that end the objects in their last handle parameter.
pub const DESTROYING_PREFIXES: &[&str] =
    &["vkDestroy", "vkFree", "vkReleasePerformanceConfiguration"];
