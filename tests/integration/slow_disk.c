/* Preloaded, it keeps each write into the middle of a file waiting while the file `stall` exists. */

#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    while (offset > 4096 && access("stall", F_OK) == 0) usleep(1000);
    return syscall(SYS_pwrite64, file, bytes, size, offset);
}
