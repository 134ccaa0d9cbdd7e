/* Three frames through mapped memory, with one mistake in each. On Windows they go to a window;
 * elsewhere it plays an Android app, with frame boundaries and a hardware buffer.
 * With the argument "abrupt" it ends without cleaning up. */
#ifdef _WIN32
#define VK_USE_PLATFORM_WIN32_KHR
#else
#define VK_USE_PLATFORM_ANDROID_KHR
#include <dlfcn.h>
#endif
#define VK_NO_PROTOTYPES
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

enum { SIDE = 128, BYTES = SIDE * SIDE * 4 };

static PFN_vkGetInstanceProcAddr instance_proc;
static PFN_vkGetDeviceProcAddr device_proc;
static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queue;
static VkCommandBuffer commands;
static struct {
    VkBuffer handle;
    VkDeviceMemory memory;
    unsigned char *bytes;
} buffers[3], *const upload = buffers, *const download = buffers + 1, *const scratch = buffers + 2;

#define INSTANCE(name) ((PFN_##name)instance_proc(instance, #name))
#define DEVICE(name) ((PFN_##name)device_proc(device, #name))
#define CHECK(call) assert((call) >= VK_SUCCESS)
#define INFO(type, name, ...) &(Vk##type){.sType = VK_STRUCTURE_TYPE_##name, __VA_ARGS__}

static void submit_and_wait(void) {
    CHECK(DEVICE(vkEndCommandBuffer)(commands));
    VkSubmitInfo *submit =
        INFO(SubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands);
    CHECK(DEVICE(vkQueueSubmit)(queue, 1, submit, VK_NULL_HANDLE));
    CHECK(DEVICE(vkQueueWaitIdle)(queue));
}

#ifdef _WIN32
static const char *instance_extensions[] = {"VK_KHR_surface", "VK_KHR_win32_surface"};
static const char *device_extension = "VK_KHR_swapchain";
enum { INSTANCE_EXTENSIONS = 2 };
static VkSurfaceKHR surface;
static VkSwapchainKHR swapchain;
static VkFence acquired;
static VkImage images[16];

static void *load_vulkan(void) {
    return GetProcAddress(LoadLibraryA("vulkan-1.dll"), "vkGetInstanceProcAddr");
}

static void open_screen(void) {
    HWND window = CreateWindowA("STATIC", "app", WS_POPUP | WS_VISIBLE, 0, 0, SIDE, SIDE, 0, 0, 0, 0);
    CHECK(INSTANCE(vkCreateWin32SurfaceKHR)(
        instance, INFO(Win32SurfaceCreateInfoKHR, WIN32_SURFACE_CREATE_INFO_KHR, .hwnd = window),
        NULL, &surface));
    VkSwapchainCreateInfoKHR *info = INFO(
        SwapchainCreateInfoKHR, SWAPCHAIN_CREATE_INFO_KHR, .surface = surface, .minImageCount = 3,
        .imageFormat = VK_FORMAT_B8G8R8A8_UNORM, .imageExtent = {SIDE, SIDE}, .imageArrayLayers = 1,
        .imageUsage = VK_IMAGE_USAGE_TRANSFER_DST_BIT, .presentMode = VK_PRESENT_MODE_FIFO_KHR,
        .preTransform = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR,
        .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR);
    CHECK(DEVICE(vkCreateSwapchainKHR)(device, info, NULL, &swapchain));
    uint32_t count;
    CHECK(DEVICE(vkGetSwapchainImagesKHR)(device, swapchain, &count, NULL));
    CHECK(DEVICE(vkGetSwapchainImagesKHR)(device, swapchain, &count, images));
    CHECK(DEVICE(vkCreateFence)(device, INFO(FenceCreateInfo, FENCE_CREATE_INFO), NULL, &acquired));
}

static void transition(VkImage image, VkImageLayout from, VkImageLayout to) {
    VkImageMemoryBarrier *barrier = INFO(
        ImageMemoryBarrier, IMAGE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_MEMORY_WRITE_BIT, .oldLayout = from, .newLayout = to,
        .image = image, .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1});
    VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    DEVICE(vkCmdPipelineBarrier)(commands, all, all, 0, 0, NULL, 0, NULL, 1, barrier);
}

static void end_frame(void) {
    uint32_t index;
    CHECK(DEVICE(vkAcquireNextImageKHR)(device, swapchain, -1, VK_NULL_HANDLE, acquired, &index));
    CHECK(DEVICE(vkWaitForFences)(device, 1, &acquired, VK_TRUE, -1));
    CHECK(DEVICE(vkResetFences)(device, 1, &acquired));
    VkImageLayout target = VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL;
    VkBufferImageCopy whole = {.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                               .imageExtent = {SIDE, SIDE, 1}};
    transition(images[index], VK_IMAGE_LAYOUT_UNDEFINED, target);
    DEVICE(vkCmdCopyBufferToImage)(commands, upload->handle, images[index], target, 1, &whole);
    transition(images[index], target, VK_IMAGE_LAYOUT_PRESENT_SRC_KHR);
    submit_and_wait();
    CHECK(DEVICE(vkQueuePresentKHR)(queue, INFO(PresentInfoKHR, PRESENT_INFO_KHR, .swapchainCount = 1,
                                                .pSwapchains = &swapchain, .pImageIndices = &index)));
}

static void close_screen(void) {
    CHECK(DEVICE(vkDeviceWaitIdle)(device));
    DEVICE(vkDestroyFence)(device, acquired, NULL);
    DEVICE(vkDestroySwapchainKHR)(device, swapchain, NULL);
    INSTANCE(vkDestroySurfaceKHR)(instance, surface, NULL);
}
#else
typedef void (*PFN_vkFrameBoundaryANDROID)(VkDevice, VkSemaphore, VkImage);
static const char **instance_extensions;
static const char *device_extension = "VK_ANDROID_frame_boundary";
enum { INSTANCE_EXTENSIONS = 0 };
static VkDeviceMemory imported;

static void *load_vulkan(void) {
    return dlsym(dlopen("libvulkan.so", RTLD_NOW), "vkGetInstanceProcAddr");
}

/* As bionic.c has it: 4 x 2 RGBA pixels that the processor reads and writes. */
static struct AHardwareBuffer {
    uint32_t width, height, layers, format, usage[2], stride, reserved[3];
    char pixels[32];
} buffer = {4, 2, 1, 1, {0x33}, 4, {0}, "pixels of a hardware buffer"};

static void open_screen(void) {
    CHECK(DEVICE(vkGetAndroidHardwareBufferPropertiesANDROID)(
        device, &buffer,
        INFO(AndroidHardwareBufferPropertiesANDROID, ANDROID_HARDWARE_BUFFER_PROPERTIES_ANDROID)));
    void *import = INFO(ImportAndroidHardwareBufferInfoANDROID,
                        IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID, .buffer = &buffer);
    VkMemoryAllocateInfo *info =
        INFO(MemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .pNext = import, .allocationSize = 32);
    CHECK(DEVICE(vkAllocateMemory)(device, info, NULL, &imported));
    DEVICE(vkFreeMemory)(device, imported, NULL);
}

static void end_frame(void) {
    submit_and_wait();
    DEVICE(vkFrameBoundaryANDROID)(device, VK_NULL_HANDLE, VK_NULL_HANDLE);
}

static void close_screen(void) {}
#endif

static void create_device(void) {
    instance_proc = load_vulkan();
    CHECK(INSTANCE(vkCreateInstance)(
        INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO, .enabledExtensionCount = INSTANCE_EXTENSIONS,
             .ppEnabledExtensionNames = instance_extensions),
        NULL, &instance));
    uint32_t count;
    CHECK(INSTANCE(vkEnumeratePhysicalDevices)(instance, &count, NULL));
    CHECK(INSTANCE(vkEnumeratePhysicalDevices)(instance, &(uint32_t){1}, &physical));
    VkDeviceQueueCreateInfo *queues = INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO,
                                           .queueCount = 1, .pQueuePriorities = &(float){1});
    VkDeviceCreateInfo *info = INFO(
        DeviceCreateInfo, DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = queues,
        .enabledExtensionCount = 1, .ppEnabledExtensionNames = &device_extension);
    CHECK(INSTANCE(vkCreateDevice)(physical, info, NULL, &device));
    device_proc = INSTANCE(vkGetDeviceProcAddr);
    DEVICE(vkGetDeviceQueue)(device, 0, 0, &queue);
}

/* lavapipe's first memory type is host-visible and coherent. */
static void create_buffers(void) {
    VkBufferCreateInfo *info =
        INFO(BufferCreateInfo, BUFFER_CREATE_INFO, .size = BYTES,
             .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    VkMemoryAllocateInfo *size = INFO(MemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = BYTES);
    for (int i = 0; i < 3; i++) {
        CHECK(DEVICE(vkCreateBuffer)(device, info, NULL, &buffers[i].handle));
        CHECK(DEVICE(vkAllocateMemory)(device, size, NULL, &buffers[i].memory));
        CHECK(DEVICE(vkBindBufferMemory)(device, buffers[i].handle, buffers[i].memory, 0));
        CHECK(DEVICE(vkMapMemory)(device, buffers[i].memory, 0, BYTES, 0, (void **)&buffers[i].bytes));
    }
}

static void record_frame(void) {
    CHECK(DEVICE(vkBeginCommandBuffer)(commands, INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO)));
    DEVICE(vkCmdCopyBuffer)(commands, upload->handle, download->handle, 1, &(VkBufferCopy){0, 0, BYTES});
    DEVICE(vkCmdFillBuffer)(commands, scratch->handle, 0, BYTES, 1);
    DEVICE(vkCmdFillBuffer)(commands, scratch->handle, 0, BYTES, 2); /* the mistake */
}

int main(int count, char **arguments) {
    create_device();
    create_buffers();
    open_screen();
    VkCommandPool pool;
    CHECK(DEVICE(vkCreateCommandPool)(device, INFO(CommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO),
                                      NULL, &pool));
    VkCommandBufferAllocateInfo *one = INFO(CommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = pool, .commandBufferCount = 1);
    for (int grey = 40; grey <= 120; grey += 40) {
        CHECK(DEVICE(vkAllocateCommandBuffers)(device, one, &commands));
        memset(upload->bytes, grey, BYTES);
        record_frame();
        end_frame();
        assert(download->bytes[0] == grey && download->bytes[BYTES - 1] == grey);
    }
    puts("done");
    fflush(stdout);
    if (count > 1 && strcmp(arguments[1], "abrupt") == 0) _Exit(0);

    close_screen();
    DEVICE(vkDestroyCommandPool)(device, pool, NULL);
    for (int i = 0; i < 3; i++) {
        DEVICE(vkDestroyBuffer)(device, buffers[i].handle, NULL);
        DEVICE(vkFreeMemory)(device, buffers[i].memory, NULL);
    }
    DEVICE(vkDestroyDevice)(device, NULL);
    INSTANCE(vkDestroyInstance)(instance, NULL);
}
