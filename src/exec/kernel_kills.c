#include "exec/kernel_kills.h"

#include "base/text.h"
#include "base/units.h"
#include "os/files.h"

#include <string.h>
#include <sys/resource.h>

#define LONGEST_DEATH_US (60 * MT_SECOND_US)
#define SMALLEST_VICTIM_BYTES (8 * MT_MIB)

/* Returns -1 if the file has no count. */
static int64_t read_count(const char *path) {
    static const char label[] = "\noom_kill ";
    mt_buf content = {0};
    const char *line =
        mt_read_file(path, MT_MIB, &content) ? strstr(mt_buf_text(&content), label) : NULL;
    int64_t count = line ? strtoll(line + strlen(label), NULL, 10) : -1;
    MT_RELEASE(content);
    return count;
}

/* Looks in the cgroup and then above it, since not each one has the memory controller. */
static char *find_in_cgroup(const char *mount, char *group, const char *name) {
    for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
        *slash = '\0';
        char *path = mt_format("%s%s/%s", mount, group, name);
        if (read_count(path) >= 0)
            return path;
        free(path);
    }
    return NULL;
}

/* The host's own count serves for the root cgroup, which has none. */
static char *find_count(void) {
    mt_buf content = {0};
    mt_read_file("/proc/self/cgroup", MT_MIB, &content);
    char *rest = mt_buf_text(&content), *path = NULL;
    for (char *line; !path && (line = mt_text_next_line(&rest));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && *controllers == '\0')
            path = find_in_cgroup("/sys/fs/cgroup", line, "memory.events");
        else if (line && strcmp(controllers, "memory") == 0)
            path = find_in_cgroup("/sys/fs/cgroup/memory", line, "memory.oom_control");
    }
    MT_RELEASE(content);
    return path || read_count("/proc/vmstat") < 0 ? path : mt_strdup("/proc/vmstat");
}

int64_t mt_kernel_kills_count(struct mt_kernel_kills *kills, int64_t now_us, int64_t max_age_us) {
    if (!kills->has_searched) {
        kills->has_searched = true;
        kills->path = find_count();
        kills->count = kills->path ? read_count(kills->path) : 0;
        kills->read_us = now_us;
    } else if (kills->path && now_us - kills->read_us >= max_age_us) {
        int64_t count = read_count(kills->path);
        kills->read_us = now_us;
        if (now_us - kills->rose_us > LONGEST_DEATH_US)
            kills->unclaimed = 0;
        if (count > kills->count) {
            kills->unclaimed += count - kills->count;
            kills->count = count;
            kills->rose_us = now_us;
        }
    }
    return kills->count;
}

/* The victim has to give back its memory, and its shell has to notice. */
static int64_t time_to_die_us(int64_t peak_bytes) {
    return MT_MIN(MT_SECOND_US + peak_bytes / 4096, LONGEST_DEATH_US);
}

/* The peak of a process includes that of the keeper from which it was forked. */
static bool is_large(int64_t peak_bytes) {
    struct rusage own;
    getrusage(RUSAGE_SELF, &own);
    return peak_bytes > MT_MAX(SMALLEST_VICTIM_BYTES, own.ru_maxrss * 1024 + MT_MIB);
}

bool mt_kernel_kills_claim(struct mt_kernel_kills *kills, int64_t now_us, int64_t count_at_start,
                           int64_t peak_bytes) {
    bool is_victim = mt_kernel_kills_count(kills, now_us, 0) > count_at_start &&
                     kills->unclaimed > 0 &&
                     now_us - kills->rose_us <= time_to_die_us(peak_bytes) && is_large(peak_bytes);
    kills->unclaimed -= is_victim;
    return is_victim;
}
