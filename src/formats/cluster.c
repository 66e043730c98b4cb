#include "formats/cluster.h"

#include "base/units.h"
#include "formats/formats.h"
#include "formats/input.h"
#include "formats/json_values.h"
#include "model/shape.h"
#include "os/files.h"

#include <string.h>

enum { MOST_AGENTS = 1000000, MOST_GPUS_IN_ALL = 10000000 };
enum host_key { NAME, GROUP, COUNT, AGENTS, SLOTS, GPUS, SPEED, MEMORY };

static bool read_host_key(struct mt_host_kind *kind, enum host_key key, const cJSON *value,
                          struct mt_error *error) {
    struct mt_scalar text;
    switch (key) {
    case COUNT:
        return mt_json_count(value, 1, MOST_AGENTS, &kind->count, error);
    case AGENTS:
        return mt_json_count(value, 1, MOST_AGENTS, &kind->agents, error);
    case SLOTS:
        return mt_json_count(value, 1, MT_MAX_WIDTH, &kind->slots, error);
    case GPUS:
        return mt_json_count(value, 0, MT_MOST_GPUS, &kind->gpus, error);
    case SPEED:
        return mt_json_scalar(value, &text, error) &&
               mt_parse_speed(text.text, &kind->speed, error);
    case MEMORY:
        return mt_json_size(value, &kind->memory_bytes, error);
    default:
        if (!mt_json_scalar(value, &text, error))
            return false;
        if (*text.text == '\0')
            return mt_fail(error, "cannot be empty");
        *(key == NAME ? &kind->name : &kind->group) = mt_strdup(text.text);
        return true;
    }
}

static bool read_host(struct mt_host_kind *kind, const cJSON *object, struct mt_error *error) {
    static const char *const keys[] = {"name", "group", "count",  "agents", "slots",
                                       "gpus", "speed", "memory", NULL};
    if (!mt_json_object(object, error))
        return false;
    for (const cJSON *member = object->child; member; member = member->next) {
        int key;
        if (mt_json_is_ignored_key(member->string) || cJSON_IsNull(member))
            continue;
        if (!mt_json_find_key(member->string, keys, &key, error))
            return false;
        if (!read_host_key(kind, (enum host_key)key, member, error))
            return mt_fail_in(error, "%s: ", member->string);
    }
    return true;
}

static bool read_hosts(struct mt_cluster *cluster, const cJSON *list, struct mt_error *error) {
    if (!cJSON_IsArray(list) || !list->child)
        return mt_fail(error, "hosts: must be a list of at least one host");
    double agents = 0, gpus = 0;
    for (const cJSON *entry = list->child; entry; entry = entry->next) {
        MT_PUSH(cluster->kinds,
                (struct mt_host_kind){
                    .count = 1, .agents = 1, .slots = 1, .speed = 1, .memory_bytes = -1});
        struct mt_host_kind *kind = &MT_LAST(cluster->kinds);
        if (!read_host(kind, entry, error))
            return mt_fail_in(error, "hosts[%zu]: ", cluster->kinds.count - 1);
        agents += (double)kind->count * kind->agents;
        gpus += (double)kind->count * kind->gpus;
    }
    return (agents <= MOST_AGENTS && gpus <= MOST_GPUS_IN_ALL) ||
           mt_fail(error, "hosts: more than the limit of %d agents or %d GPUs", MOST_AGENTS,
                   MOST_GPUS_IN_ALL);
}

static bool read_member(struct mt_cluster *cluster, const cJSON *member, struct mt_error *error) {
    static const char *const keys[] = {"hosts", "bandwidth_mb_s", NULL};
    int key;
    if (mt_json_is_ignored_key(member->string) || cJSON_IsNull(member))
        return true;
    if (!mt_json_find_key(member->string, keys, &key, error))
        return false;
    if (key == 0)
        return read_hosts(cluster, member, error);
    /* A megabyte per second is a byte per microsecond. */
    return (mt_json_number(member, &cluster->bytes_per_us, error) &&
            (cluster->bytes_per_us >= 0.01 ||
             mt_fail(error, "must be at least 0.01; leave it out for free transfers"))) ||
           mt_fail_in(error, "bandwidth_mb_s: ");
}

/* Where the error in a top-level member is: in the host that was read last, or at the key. */
static const char *place_of_error(const struct mt_cluster *cluster, const char *top,
                                  const char *key) {
    const char *place = mt_json_locate(top, key);
    if (strcmp(key, "hosts") != 0 || cluster->kinds.count == 0)
        return place;
    struct mt_json_walk walk = {.next = place, .is_object = true};
    mt_json_step(&walk);
    walk = mt_json_enter(walk.value);
    for (size_t i = 0; i < cluster->kinds.count; i++)
        mt_json_step(&walk);
    return walk.value;
}

bool mt_cluster_parse(struct mt_cluster *cluster, char *text, struct mt_error *error) {
    const char *top = mt_json_validate(text, error), *place = top;
    if (!top)
        return false;
    cJSON *tree = mt_json_parse(top);
    bool valid = mt_json_object(tree, error);
    for (const cJSON *member = tree->child; valid && member; member = member->next)
        if (!(valid = read_member(cluster, member, error)))
            place = place_of_error(cluster, top, member->string);
    cJSON_Delete(tree);
    struct mt_json_lines lines = mt_json_lines_of(text);
    return (valid &&
            (cluster->kinds.count > 0 || mt_fail(error, "the cluster has no \"hosts\""))) ||
           mt_fail_in(error, "%u: ", mt_json_line(&lines, place));
}

bool mt_cluster_read(struct mt_cluster *cluster, const char *path, struct mt_error *error) {
    mt_buf content = {0};
    bool valid = mt_read_input(path, &content, error) &&
                 (mt_cluster_parse(cluster, mt_buf_text(&content), error) ||
                  mt_fail_in(error, "%s:", mt_input_name(path)));
    MT_RELEASE(content);
    return valid;
}

void mt_cluster_release(struct mt_cluster *cluster) {
    MT_EACH (kind, cluster->kinds) {
        free(kind->name);
        free(kind->group);
    }
    MT_RELEASE(cluster->kinds);
}
