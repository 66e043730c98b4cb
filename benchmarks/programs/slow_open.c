/* When preloaded, makes opening a file whose name ends in ".slow" take 20 ms, as it can on a busy
 * file server. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

enum { DELAY_US = 20000 };

typedef int open_fn(const char *path, int flags, ...);

int slow_open(const char *path, int flags, ...) __asm__("open");
int slow_open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    const char *suffix = strrchr(path, '.');
    if (suffix && strcmp(suffix, ".slow") == 0)
        usleep(DELAY_US);
    void *symbol = dlsym(RTLD_NEXT, "open");
    open_fn *real_open;
    memcpy((void *)&real_open, (const void *)&symbol, sizeof symbol);
    return real_open(path, flags, mode);
}
