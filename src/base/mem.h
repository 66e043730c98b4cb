/* Provides allocation, growable vectors and assertions. Allocation never returns NULL: it ends the
 * process instead. Assertions stay on in every build. */
#ifndef MT_BASE_MEM_H
#define MT_BASE_MEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define MT_NONE UINT32_MAX /* no id */
#define MT_NEVER INT64_MAX /* a time that does not come */

#define MT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define MT_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define MT_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define MT_ASSERT(condition) ((condition) ? (void)0 : mt_broken(#condition, __FILE__, __LINE__))

_Noreturn void mt_broken(const char *condition, const char *file, int line);

/* Sets the exit status for running out of memory. The default is 2. */
void mt_set_out_of_memory_status(int status);

/* Ends the process with that status when something else runs out, such as threads. */
_Noreturn void mt_exhausted(const char *what, int cause);
/* Whether the process could allocate this much more, for refusing work before it is begun. */
bool mt_has_room_for(size_t bytes);

void *mt_alloc(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *mt_realloc(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *mt_strdup(const char *text);
char *mt_strndup(const char *text, size_t length);
char *mt_format(const char *format, ...) MT_PRINTF(1, 2);

/* qsort that accepts the NULL of an empty vector. */
void mt_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* A zeroed vector is empty. Growing moves the items; `item` must not point into the vector. */
#define MT_VEC(type)                                                                               \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t count, capacity;                                                                    \
    }
#define MT_RESERVE(vec, wanted)                                                                    \
    ((wanted) > (vec).capacity || !(vec).at                                                        \
         ? (void)((vec).at = mt_grow((vec).at, &(vec).capacity, (wanted), sizeof(*(vec).at)))      \
         : (void)0)
/* The count rises last, since the value may be worked out from the vector. */
#define MT_PUSH(vec, ...)                                                                          \
    (MT_RESERVE(vec, (vec).count + 1), (vec).at[(vec).count] = (__VA_ARGS__), (void)(vec).count++)
#define MT_LAST(vec) ((vec).at[(vec).count - 1])
#define MT_RELEASE(vec)                                                                            \
    (free((void *)(vec).at), (vec).at = NULL, (void)((vec).count = (vec).capacity = 0))
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name being declared */
#define MT_EACH(item, vec)                                                                         \
    for (__typeof__(*(vec).at) *item = (vec).at; (item) && (item) < (vec).at + (vec).count;        \
         (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

void *mt_grow(void *items, size_t *capacity, size_t wanted, size_t size)
    __attribute__((returns_nonnull));

typedef MT_VEC(uint32_t) mt_ids;
typedef MT_VEC(char *) mt_strings; /* owns its strings */

void mt_strings_release(mt_strings *strings);
/* Removes one occurrence of `id`, which must be there, without keeping the order. */
void mt_ids_remove(mt_ids *ids, uint32_t id);

/* Many small blocks that never move and are freed together. A zeroed arena is empty. */
struct mt_arena {
    MT_VEC(char *) chunks;
    char *next;
    size_t left;
};

void *mt_arena_copy(struct mt_arena *arena, const void *data, size_t size); /* 8-byte aligned */
char *mt_arena_text(struct mt_arena *arena, const char *text, size_t length);
void mt_arena_release(struct mt_arena *arena);

#endif
