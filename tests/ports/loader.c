/* A Vulkan loader for one layer, on top of the machine's own Vulkan. On Linux it finds the layer in
 * the working directory by Android's rules; on Windows it negotiates with vkwitness.dll. */
#define _GNU_SOURCE
#define VK_NO_PROTOTYPES
#include <assert.h>
#include <string.h>
#include <vulkan/vk_layer.h>

static PFN_vkGetInstanceProcAddr layer_instance_proc, system_instance_proc;
static PFN_vkGetDeviceProcAddr layer_device_proc, system_device_proc;
static VkInstance the_instance;

#define BELOW(name) ((PFN_##name)system_instance_proc(the_instance, #name))
#define OFFER(wanted, function) \
    if (strcmp(name, wanted) == 0) return (PFN_vkVoidFunction)function

#ifdef _WIN32
#include <windows.h>
#define EXPORT __declspec(dllexport)

/* Layers tell objects apart by their first word, which a driver leaves to the loader. */
#define SET_KEY(object, key) (*(void **)(object) = (key))

static void discover(void) {
    HMODULE layer = LoadLibraryA("vkwitness.dll"), driver = LoadLibraryA("winevulkan.dll");
    PFN_vkNegotiateLoaderLayerInterfaceVersion negotiate =
        (void *)GetProcAddress(layer, "vkwitnessNegotiateLoaderLayerInterfaceVersion");
    VkNegotiateLayerInterface terms = {LAYER_NEGOTIATE_INTERFACE_STRUCT, NULL, 2};
    assert(negotiate(&terms) == VK_SUCCESS);
    layer_instance_proc = terms.pfnGetInstanceProcAddr;
    layer_device_proc = terms.pfnGetDeviceProcAddr;
    system_instance_proc = (void *)GetProcAddress(driver, "vkGetInstanceProcAddr");
}
#else
#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#define EXPORT

/* The real loader beneath has set the keys. */
#define SET_KEY(object, key) ((void)(key))
#define EXPORTED(name) ((PFN_##name)dlsym(library, #name))

static void *open_layer(const char *path) {
    /* Deep binding lets the stand-ins for bionic win over glibc. */
    void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
    if (!library) puts(dlerror()), exit(1);
    return library;
}

static void discover(void) {
    glob_t found;
    assert(glob("./libVkLayer*.so", 0, NULL, &found) == 0);
    void *library = open_layer(found.gl_pathv[0]);
    VkLayerProperties records[2];
    memset(&records[0], 1, sizeof records[0]);
    memset(&records[1], 2, sizeof records[1]);
    uint32_t count = 0;
    assert(!EXPORTED(vkEnumerateInstanceLayerProperties)(&count, NULL) && count == 1);
    assert(!EXPORTED(vkEnumerateInstanceLayerProperties)(&count, &records[0]));
    assert(!EXPORTED(vkEnumerateDeviceLayerProperties)(NULL, &count, NULL) && count == 1);
    assert(!EXPORTED(vkEnumerateDeviceLayerProperties)(NULL, &count, &records[1]));
    assert(memcmp(&records[0], &records[1], sizeof records[0]) == 0);

    const char *name = records[0].layerName;
    VkExtensionProperties extension;
    assert(strcmp(name, "VK_LAYER_VKWITNESS_capture") == 0);
    assert(!EXPORTED(vkEnumerateInstanceExtensionProperties)(name, &count, &extension));
    assert(strcmp(extension.extensionName, "VK_EXT_layer_settings") == 0);
    assert(!EXPORTED(vkEnumerateDeviceExtensionProperties)(NULL, name, &count, &extension));
    assert(strcmp(extension.extensionName, "VK_ANDROID_frame_boundary") == 0);

    /* Android closes a library after discovery, and opens it again to use it. */
    dlclose(library);
    library = open_layer(found.gl_pathv[0]);
    layer_instance_proc = EXPORTED(vkGetInstanceProcAddr);
    layer_device_proc = EXPORTED(vkGetDeviceProcAddr);
    system_instance_proc = dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "vkGetInstanceProcAddr");
}
#endif

/* Beneath the layer. */

static VkResult end_create_instance(const VkInstanceCreateInfo *info, void *heap, VkInstance *made) {
    VkInstanceCreateInfo plain = *info;
    plain.pNext = NULL;
    VkResult result = BELOW(vkCreateInstance)(&plain, heap, made);
    assert(result == VK_SUCCESS);
    the_instance = *made;
    SET_KEY(*made, &the_instance);
    system_device_proc = BELOW(vkGetDeviceProcAddr);
    return result;
}

static VkResult end_enumerate(VkInstance instance, uint32_t *count, VkPhysicalDevice *found) {
    VkResult result = BELOW(vkEnumeratePhysicalDevices)(instance, count, found);
    for (uint32_t i = 0; found && i < *count; i++) SET_KEY(found[i], &the_instance);
    return result;
}

static VkResult end_create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                                  void *heap, VkDevice *made) {
    VkDeviceCreateInfo plain = *info;
    plain.pNext = NULL;
    /* Android keeps a layer's extension from the driver. */
    if (strstr(info->ppEnabledExtensionNames[0], "ANDROID")) plain.enabledExtensionCount = 0;
    VkResult result = BELOW(vkCreateDevice)(physical, &plain, heap, made);
    assert(result == VK_SUCCESS);
    SET_KEY(*made, *made);
    return result;
}

static void end_get_queue(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue) {
    BELOW(vkGetDeviceQueue)(device, family, index, queue);
    SET_KEY(*queue, device);
}

static VkResult end_allocate(VkDevice device, const VkCommandBufferAllocateInfo *info,
                             VkCommandBuffer *made) {
    VkResult result = BELOW(vkAllocateCommandBuffers)(device, info, made);
    for (uint32_t i = 0; i < info->commandBufferCount; i++) SET_KEY(made[i], device);
    return result;
}

static VkResult end_query_hardware_buffer(void) { return VK_SUCCESS; }

static PFN_vkVoidFunction end_device_proc(VkDevice device, const char *name) {
    OFFER("vkGetDeviceQueue", end_get_queue);
    OFFER("vkAllocateCommandBuffers", end_allocate);
    OFFER("vkGetAndroidHardwareBufferPropertiesANDROID", end_query_hardware_buffer);
    return system_device_proc(device, name);
}

static PFN_vkVoidFunction end_instance_proc(VkInstance instance, const char *name) {
    OFFER("vkCreateInstance", end_create_instance);
    OFFER("vkEnumeratePhysicalDevices", end_enumerate);
    OFFER("vkCreateDevice", end_create_device);
    return system_instance_proc(instance, name);
}

/* Above the layer. */

static VkResult create_instance(const VkInstanceCreateInfo *info, void *heap, VkInstance *made) {
    VkLayerInstanceLink link = {NULL, end_instance_proc};
    VkLayerInstanceCreateInfo chain = {VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO, info->pNext,
                                       VK_LAYER_LINK_INFO, {&link}};
    VkInstanceCreateInfo chained = *info;
    chained.pNext = &chain;
    discover();
    return ((PFN_vkCreateInstance)layer_instance_proc(NULL, "vkCreateInstance"))(&chained, heap, made);
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, void *heap,
                              VkDevice *made) {
    VkLayerDeviceLink link = {NULL, end_instance_proc, end_device_proc};
    VkLayerDeviceCreateInfo chain = {VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO, info->pNext,
                                     VK_LAYER_LINK_INFO, {&link}};
    VkDeviceCreateInfo chained = *info;
    chained.pNext = &chain;
    PFN_vkCreateDevice create = (void *)layer_instance_proc(the_instance, "vkCreateDevice");
    return create(physical, &chained, heap, made);
}

EXPORT PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    OFFER("vkCreateInstance", create_instance);
    OFFER("vkCreateDevice", create_device);
    OFFER("vkGetDeviceProcAddr", layer_device_proc);
    return layer_instance_proc(instance, name);
}
