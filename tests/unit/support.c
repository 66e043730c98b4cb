#include "support.h"

#include "base/hash.h"
#include "formats/formats.h"
#include "os/files.h"

#include <unistd.h>

void give_up(const char *file, int line, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vprint_error(format, args);
    va_end(args);
    print_error("\n");
    _fail(file, line);
    abort();
}

char *with_double_quotes(const char *original) {
    char *text = mt_strdup(original);
    for (char *c = text; *c; c++)
        if (*c == '\'')
            *c = '"';
    return text;
}

struct mt_workload *parse_jobs(const char *jobs, struct mt_error *error) {
    char *text = with_double_quotes(jobs);
    struct mt_workload *workload =
        mt_workload_parse("jobs.json", text, &(struct mt_read_options){0}, error);
    free(text);
    return workload;
}

struct mt_workload *linked_jobs(const char *jobs) {
    struct mt_error error;
    struct mt_workload *workload = parse_jobs(jobs, &error);
    expect(workload && mt_workload_resolve(workload, &error), "%s", error.text);
    return workload;
}

uint32_t task_named(const struct mt_workload *workload, const char *id) {
    struct mt_span span;
    struct mt_error error;
    expect(mt_workload_find(workload, id, &span, &error), "%s", error.text);
    return span.first_task;
}

static void build_host(struct mt_pool *pool, char *words, struct mt_names *resources) {
    struct mt_need needs[MT_MAX_NEEDS];
    struct mt_error error;
    char name[32];
    snprintf(name, sizeof name, "h%zu", pool->hosts.count);
    struct mt_host_spec host = {.name = name, .memory_bytes = MT_UNLIMITED, .resources = needs};
    struct mt_agent_spec agent = {.host = MT_NONE, .group = "default", .speed = 1};
    for (char *value; (value = strtok_r(words, " ", &words));) {
        const char *key = strchr(value, '=') ? strsep(&value, "=") : "";
        char *rest;
        uint32_t number = (uint32_t)strtoul(value, &rest, 10);
        if (strcmp(key, "gpus") == 0) {
            host.gpus = number;
        } else if (strcmp(key, "memory") == 0) {
            assert_true(mt_parse_size(value, &host.memory_bytes, &error));
        } else if (strcmp(key, "group") == 0) {
            agent.group = value;
        } else if (strcmp(key, "speed") == 0) {
            agent.speed = number;
        } else if (*key == '+') {
            mt_pool_add_shared(pool, (struct mt_need){mt_names_intern(resources, key + 1), number});
        } else if (*key) {
            needs[host.resource_count++] =
                (struct mt_need){mt_names_intern(resources, key), number};
        } else {
            if (agent.host == MT_NONE)
                agent.host = mt_pool_add_host(pool, &host);
            agent.slots = *rest == '*' ? (uint32_t)strtoul(rest + 1, NULL, 10) : number;
            for (uint32_t i = 0; i < (*rest == '*' ? number : 1); i++)
                mt_pool_add_agent(pool, &agent);
        }
    }
}

struct mt_pool *build_pool(const char *cluster, enum mt_slot_policy policy,
                           struct mt_names *resources) {
    struct mt_pool *pool = mt_pool_create(policy);
    char *text = mt_strdup(cluster);
    for (char *rest = text; rest;)
        build_host(pool, strsep(&rest, ";"), resources);
    free(text);
    return pool;
}

uint32_t random_below(uint64_t *seed, uint64_t limit) {
    *seed = mt_hash_pair(*seed, 1);
    return (uint32_t)(*seed % limit);
}

static char scratch_folder[] = "scratch-XXXXXX";

int enter_scratch_folder(void **state) {
    (void)state;
    return mkdtemp(scratch_folder) ? chdir(scratch_folder) : -1;
}

int leave_scratch_folder(void **state) {
    (void)state;
    return chdir("..") == 0 && mt_remove_tree(scratch_folder) ? 0 : -1;
}

void write_text(const char *path, const char *text) {
    assert_true(mt_make_parent_folders(path, MT_OWN_FOLDER_MODE) &&
                mt_write_file(path, text, strlen(text)));
}
