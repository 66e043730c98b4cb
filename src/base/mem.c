#include "base/mem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ARENA_CHUNK_BYTES = 1 << 16, ARENA_ALIGNMENT = 8, HUGE_PAGE_BYTES = 2 << 20 };

static int out_of_memory_status = 2;

void mt_broken(const char *condition, const char *file, int line) {
    fprintf(stderr, "mtsched: internal error at %s:%d: %s\n", file, line, condition);
    abort();
}

void mt_set_out_of_memory_status(int status) {
    out_of_memory_status = status;
}

void mt_exhausted(const char *what, int cause) {
    fprintf(stderr, "mtsched: cannot %s: %s; see the limits that `ulimit -a` shows\n", what,
            cause == EAGAIN ? "out of memory or of processes" : strerror(cause));
    _Exit(out_of_memory_status);
}

/* Nothing is touched, so this costs no memory. The kernel applies `ulimit -v` and `ulimit -d`, and
 * refuses more than the host has. */
bool mt_has_room_for(size_t bytes) {
    void *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return block != MAP_FAILED && munmap(block, bytes) == 0;
}

static void *checked(void *block, size_t count, size_t size) {
    if (!block) {
        fprintf(stderr, "mtsched: out of memory (asked for %.1f MiB more)\n",
                (double)count * (double)size / (1 << 20));
        _Exit(out_of_memory_status);
    }
    return block;
}

void *mt_alloc(size_t count, size_t size) {
    return checked(calloc(MT_MAX(count, 1), size), count, size);
}

void *mt_realloc(void *block, size_t count, size_t size) {
    size_t bytes;
    bool overflows = __builtin_mul_overflow(count, size, &bytes);
    return checked(overflows ? NULL : realloc(block, MT_MAX(bytes, 1)), count, size);
}

char *mt_strndup(const char *text, size_t length) {
    return memcpy(mt_alloc(length + 1, 1), text, length);
}

char *mt_strdup(const char *text) {
    return mt_strndup(text, strlen(text));
}

char *mt_format(const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text;
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text, 1, 1);
}

void mt_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count > 1)
        qsort(items, count, size, compare);
}

void *mt_grow(void *items, size_t *capacity, size_t wanted, size_t size) {
    *capacity = MT_MAX(wanted, *capacity + *capacity / 2 + 2);
    items = mt_realloc(items, *capacity, size);
    /* Large tables are read at random, where missing the TLB costs as much as missing the cache. */
    if (*capacity * size >= HUGE_PAGE_BYTES) {
        size_t offset = (uintptr_t)items % (size_t)sysconf(_SC_PAGESIZE);
        madvise((char *)items - offset, *capacity * size + offset, MADV_HUGEPAGE);
    }
    return items;
}

void mt_strings_release(mt_strings *strings) {
    MT_EACH (text, *strings)
        free(*text);
    MT_RELEASE(*strings);
}

void mt_ids_remove(mt_ids *ids, uint32_t id) {
    size_t at = 0;
    while (at < ids->count && ids->at[at] != id)
        at++;
    MT_ASSERT(at < ids->count);
    ids->at[at] = ids->at[--ids->count];
}

static char *arena_take(struct mt_arena *arena, size_t size, size_t alignment) {
    size_t padding = -(uintptr_t)arena->next & (alignment - 1);
    if (!arena->next || padding + size > arena->left) {
        arena->left = MT_MAX(size, ARENA_CHUNK_BYTES);
        arena->next = mt_alloc(arena->left, 1);
        MT_PUSH(arena->chunks, arena->next);
        padding = 0;
    }
    char *block = arena->next + padding;
    arena->next = block + size;
    arena->left -= padding + size;
    return block;
}

void *mt_arena_copy(struct mt_arena *arena, const void *data, size_t size) {
    return memcpy(arena_take(arena, size, ARENA_ALIGNMENT), data, size);
}

char *mt_arena_text(struct mt_arena *arena, const char *text, size_t length) {
    return memcpy(arena_take(arena, length + 1, 1), text, length);
}

void mt_arena_release(struct mt_arena *arena) {
    MT_EACH (chunk, arena->chunks)
        free(*chunk);
    MT_RELEASE(arena->chunks);
    *arena = (struct mt_arena){0};
}
