/* Lets an application take part in vkwitness's GPU crash dumps. C99 or C++; nothing to link.
 *
 * Without the layer, or with crash dumps off, every function here does nothing and says so.
 * All of them may be called from any thread, and from the callbacks.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef VKWITNESS_H
#define VKWITNESS_H

#include <stddef.h>
#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VKWITNESS_LAYER_NAME "VK_LAYER_VKWITNESS_capture"
/* For all blobs of a device, with their names and metadata. */
#define VKWITNESS_BLOB_LIMIT (2u << 20)

typedef enum VkwitnessTier {
    VKWITNESS_TIER_OFF = 0,
    VKWITNESS_TIER_FREE = 1,
    VKWITNESS_TIER_MEDIUM = 2,
    VKWITNESS_TIER_HIGH = 3,
    VKWITNESS_TIER_MAX_ENUM = 0x7fffffff
} VkwitnessTier;

typedef enum VkwitnessErrorCode {
    VKWITNESS_ERROR_NONE = 0,
    /* The device was lost, and the driver does not say why. */
    VKWITNESS_ERROR_DEVICE_LOST = 1,
    /* A queue made no progress for the hang timeout. The device is not lost, and may recover. */
    VKWITNESS_ERROR_HANG = 2,
    VKWITNESS_ERROR_PAGE_FAULT = 3,
    VKWITNESS_ERROR_SHADER_ABORT = 4,
    /* The device was lost to the driver's own timeout. */
    VKWITNESS_ERROR_TIMEOUT = 5,
    VKWITNESS_ERROR_MAX_ENUM = 0x7fffffff
} VkwitnessErrorCode;

/* Bits of VkwitnessCrashSupport::features. */
#define VKWITNESS_FEATURE_MARKS 0x01u
#define VKWITNESS_FEATURE_FAULT_REPORTS 0x02u
#define VKWITNESS_FEATURE_BINDING_REPORTS 0x04u
#define VKWITNESS_FEATURE_DRIVER_CODE 0x08u
#define VKWITNESS_FEATURE_WATCHDOG 0x10u

typedef struct VkwitnessCrashSupport {
    VkwitnessTier tier;
    uint32_t features;
} VkwitnessCrashSupport;

/* Both run inside the call that met the loss, or on the layer's thread for a hang. They must not
 * wait for a thread that is calling Vulkan. Blobs set in the first are part of the dump. The second
 * gets the file's path, valid until it returns, or NULL if the file could not be written. */
typedef void(VKAPI_PTR *VkwitnessDumpBegin)(VkwitnessErrorCode code, void *user_data);
typedef void(VKAPI_PTR *VkwitnessDumpEnd)(VkwitnessErrorCode code, const char *path,
                                          void *user_data);

/* The layer's side. Use the functions below instead. */
typedef struct VkwitnessCrashFunctions {
    size_t size;
    void(VKAPI_PTR *get_support)(VkDevice, VkwitnessCrashSupport *);
    void(VKAPI_PTR *set_callbacks)(VkDevice, VkwitnessDumpBegin, VkwitnessDumpEnd, void *);
    VkResult(VKAPI_PTR *set_blob)(VkDevice, const char *, const char *, const void *, size_t);
    void(VKAPI_PTR *keep_dumps)(VkDevice, VkBool32);
    VkwitnessErrorCode(VKAPI_PTR *get_error_code)(VkDevice);
} VkwitnessCrashFunctions;

/* Valid for as long as its device. */
typedef struct VkwitnessCrash {
    VkDevice device;
    const VkwitnessCrashFunctions *functions;
} VkwitnessCrash;

static inline VkwitnessCrash vkwitnessConnect(PFN_vkGetDeviceProcAddr get_proc_addr,
                                              VkDevice device) {
    typedef const VkwitnessCrashFunctions *(VKAPI_PTR * Get)(void);
    Get get = (Get)get_proc_addr(device, "vkwitnessGetCrashFunctions");
    VkwitnessCrash crash = {device, get ? get() : NULL};
    return crash;
}

static inline VkwitnessCrashSupport vkwitnessGetSupport(VkwitnessCrash crash) {
    VkwitnessCrashSupport support = {VKWITNESS_TIER_OFF, 0};
    if (crash.functions) crash.functions->get_support(crash.device, &support);
    return support;
}

/* Either may be NULL. */
static inline void vkwitnessSetCallbacks(VkwitnessCrash crash, VkwitnessDumpBegin begin,
                                         VkwitnessDumpEnd end, void *user_data) {
    if (crash.functions) crash.functions->set_callbacks(crash.device, begin, end, user_data);
}

/* Copies data into every later dump, in place of an earlier blob of that name. A size of 0 removes
 * the blob. `metadata` is any text, or NULL. Returns VK_ERROR_OUT_OF_HOST_MEMORY past
 * VKWITNESS_BLOB_LIMIT, and VK_ERROR_FEATURE_NOT_PRESENT without the layer. */
static inline VkResult vkwitnessSetBlob(VkwitnessCrash crash, const char *name,
                                        const char *metadata, const void *data, size_t size) {
    if (!crash.functions) return VK_ERROR_FEATURE_NOT_PRESENT;
    return crash.functions->set_blob(crash.device, name, metadata, data, size);
}

/* With VK_FALSE, a dump is deleted when the end callback has returned. Dumps are kept by default. */
static inline void vkwitnessKeepDumps(VkwitnessCrash crash, VkBool32 keep) {
    if (crash.functions) crash.functions->keep_dumps(crash.device, keep);
}

/* That of the latest dump. */
static inline VkwitnessErrorCode vkwitnessGetErrorCode(VkwitnessCrash crash) {
    return crash.functions ? crash.functions->get_error_code(crash.device) : VKWITNESS_ERROR_NONE;
}

/* VK_EXT_layer_settings's structs, spelled out for older Vulkan headers. */
typedef struct VkwitnessTierRequest {
    VkStructureType type;
    const void *next;
    uint32_t count;
    const void *list;
    struct {
        const char *layer, *key;
        uint32_t type, count;
        const void *values;
    } settings[3];
} VkwitnessTierRequest;

/* Chains `request` to `info`; it must live until vkCreateInstance has returned. With `dumps_only`,
 * as for a shipping build, the layer neither captures nor audits. The user's settings win. */
static inline void vkwitnessRequestTier(VkInstanceCreateInfo *info, VkwitnessTierRequest *request,
                                        VkwitnessTier tier, VkBool32 dumps_only) {
    static const char *const keys[] = {"crash_dump", "capture", "audit"};
    static const char *const values[] = {"off", "free", "medium", "high", "false"};
    const uint32_t create_info_type = 1000496000, string_type = 7;
    for (int at = 0; at < 3; at++) {
        request->settings[at].layer = VKWITNESS_LAYER_NAME;
        request->settings[at].key = keys[at];
        request->settings[at].type = string_type;
        request->settings[at].count = 1;
        request->settings[at].values = &values[at == 0 ? (int)tier & 3 : 4];
    }
    request->type = (VkStructureType)create_info_type;
    request->next = info->pNext;
    request->count = dumps_only ? 3 : 1;
    request->list = request->settings;
    info->pNext = request;
}

#ifdef __cplusplus
}
#endif

#endif
