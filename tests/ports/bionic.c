/* What the Android library needs to run on glibc: functions that only Android has, and those whose
 * types or constants differ. Properties and the log are files in $FAKE_DEVICE. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static FILE *device_file(const char *folder, const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s/%s", getenv("FAKE_DEVICE"), folder, name);
    return fopen(path, mode);
}

int __system_property_get(const char *name, char *value) {
    FILE *file = device_file("properties", name, "r");
    value[0] = 0;
    if (file) {
        fscanf(file, "%91[^\n]", value);
        fclose(file);
    }
    return strlen(value);
}

int __android_log_write(int priority, const char *tag, const char *text) {
    if (priority < 3 || priority > 7 || strcmp(tag, "vkwitness") != 0) abort();
    FILE *file = device_file(".", "logcat", "a");
    fprintf(file, "%s\n", text);
    return fclose(file);
}

/* A hardware buffer is an AHardwareBuffer_Desc, followed by its pixels. */
enum { DESCRIPTION_SIZE = 40 };

void AHardwareBuffer_describe(const char *buffer, void *description) {
    memcpy(description, buffer, DESCRIPTION_SIZE);
}

int AHardwareBuffer_lock(char *buffer, uint64_t usage, int fence, const void *area, void **pixels) {
    *pixels = buffer + DESCRIPTION_SIZE;
    return 0;
}

int AHardwareBuffer_unlock(char *buffer, int *fence) { return 0; }

int *__errno(void) { return &errno; }

int bionic_strerror(int error, char *text, size_t size) __asm__("strerror_r");
int bionic_strerror(int error, char *text, size_t size) {
    return snprintf(text, size, "%s", strerror(error)) < 0;
}

/* The layer asks only for the page size and the number of processors. */
long sysconf(int name) { return name == 0x27 || name == 0x28 ? getpagesize() : 1; }

/* Android's signal sets are the kernel's 8 bytes. */
int sigfillset(sigset_t *set) {
    memset(set, 0xff, 8);
    return 0;
}

int pthread_sigmask(int how, const sigset_t *set, sigset_t *previous) {
    return syscall(SYS_rt_sigprocmask, how, set, previous, 8);
}

int pthread_atfork(void (*before)(void), void (*parent)(void), void (*child)(void)) {
    int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);
    return __register_atfork(before, parent, child, NULL);
}
