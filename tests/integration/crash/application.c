/* Uses all of vkwitness.h, then loses its device to a semaphore that nothing signals.
 * With "discard" it keeps no dump; with "abort" it enables VK_KHR_shader_abort. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkwitness.h>

#define TYPED(name) .sType = VK_STRUCTURE_TYPE_##name

static void VKAPI_CALL on_begin(VkwitnessErrorCode code, void *crash) {
    printf("begin %d\n", code);
    vkwitnessSetBlob(*(VkwitnessCrash *)crash, "late", NULL, "\0\1", 2);
}

static void VKAPI_CALL on_end(VkwitnessErrorCode code, const char *path, void *crash) {
    (void)crash;
    printf("end %d, %s, %s\n", code, fopen(path, "rb") ? "readable" : "missing", path);
}

/* VkDeviceFaultInfoKHR and its query, which older headers lack. */
static void print_reports(VkDevice device) {
    struct {
        VkBaseOutStructure base;
        uint64_t flags, group;
        char description[256], rest[512];
    } report = {.base.sType = (VkStructureType)1000573002};
    typedef VkResult(VKAPI_PTR * Get)(VkDevice, uint64_t, uint32_t *, void *);
    uint32_t count = 1;
    ((Get)vkGetDeviceProcAddr(device, "vkGetDeviceFaultReportsKHR"))(device, 0, &count, &report);
    printf("reports %u: %s\n", count, report.description);
}

static VkDevice create_device(int aborts) {
    VkApplicationInfo about = {TYPED(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo instance_info = {TYPED(INSTANCE_CREATE_INFO), .pApplicationInfo = &about};
    VkwitnessTierRequest request;
    vkwitnessRequestTier(&instance_info, &request, VKWITNESS_TIER_MEDIUM, VK_TRUE);
    VkInstance instance;
    VkPhysicalDevice physical;
    uint32_t one = 1;
    if (vkCreateInstance(&instance_info, NULL, &instance)) exit(1);
    vkEnumeratePhysicalDevices(instance, &one, &physical);

    float priority = 1;
    const char *extensions[] = {"VK_KHR_device_fault", "VK_KHR_shader_abort"};
    VkPhysicalDeviceVulkan12Features features = {TYPED(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES),
                                                 .timelineSemaphore = VK_TRUE};
    VkDeviceQueueCreateInfo queue = {TYPED(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo info = {TYPED(DEVICE_CREATE_INFO),
                               .pNext = &features,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = aborts ? 2 : 0,
                               .ppEnabledExtensionNames = extensions};
    VkDevice device;
    if (vkCreateDevice(physical, &info, NULL, &device)) exit(1);
    return device;
}

static VkResult starve(VkDevice device) {
    VkSemaphoreTypeCreateInfo kind = {TYPED(SEMAPHORE_TYPE_CREATE_INFO),
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo semaphore_info = {TYPED(SEMAPHORE_CREATE_INFO), .pNext = &kind};
    VkFenceCreateInfo fence_info = {TYPED(FENCE_CREATE_INFO)};
    VkSemaphore semaphore;
    VkFence fence;
    VkQueue queue;
    vkCreateSemaphore(device, &semaphore_info, NULL, &semaphore);
    vkCreateFence(device, &fence_info, NULL, &fence);
    vkGetDeviceQueue(device, 0, 0, &queue);

    uint64_t value = 1;
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkTimelineSemaphoreSubmitInfo values = {TYPED(TIMELINE_SEMAPHORE_SUBMIT_INFO),
                                            .waitSemaphoreValueCount = 1,
                                            .pWaitSemaphoreValues = &value};
    VkSubmitInfo submit = {TYPED(SUBMIT_INFO), .pNext = &values, .waitSemaphoreCount = 1,
                           .pWaitSemaphores = &semaphore, .pWaitDstStageMask = &stage};
    vkQueueSubmit(queue, 1, &submit, fence);
    return vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX);
}

int main(int count, char **arguments) {
    static char large[VKWITNESS_BLOB_LIMIT - 8];
    const char *mode = count > 1 ? arguments[1] : "", *level = "</pre><script>\033[2J";
    int aborts = strcmp(mode, "abort") == 0;
    VkDevice device = create_device(aborts);
    VkwitnessCrash crash = vkwitnessConnect(vkGetDeviceProcAddr, device);

    VkwitnessCrashSupport support = vkwitnessGetSupport(crash);
    printf("tier %d, features %x\n", support.tier, support.features);
    vkwitnessSetCallbacks(crash, on_begin, on_end, &crash);
    vkwitnessKeepDumps(crash, strcmp(mode, "discard") != 0);
    vkwitnessSetBlob(crash, "removed", NULL, "x", 1);
    vkwitnessSetBlob(crash, "removed", NULL, NULL, 0);
    vkwitnessSetBlob(crash, "../level", NULL, "replaced", 8);
    printf("blob %d, ", vkwitnessSetBlob(crash, "../level", "text/plain", level, strlen(level)));
    printf("too large %d\n", vkwitnessSetBlob(crash, "large", NULL, large, sizeof large));

    VkResult result = starve(device);
    printf("wait %d, code %d\n", result, vkwitnessGetErrorCode(crash));
    for (int time = 0; aborts && time < 2; time++) print_reports(device);
    /* The driver's queue is stuck, so nothing can be torn down. */
    fflush(stdout);
    _Exit(0);
}
