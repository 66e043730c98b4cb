#include "formats/key_rules.h"

#include "base/text.h"
#include "formats/json_values.h"

#include <string.h>

#define FORWARD_KEYS (MT_BIT_OF(PIPE_FORWARD) | MT_BIT_OF(FILE_FORWARD))
#define IF_FOR_PROCESS(key, tag, name, type, flags, ...)                                           \
    | ((flags)&MT_NEEDS_PROCESS ? UINT64_C(1) << (tag) : 0)
#define PROCESS_KEYS (0 MT_JOB_KEYS(IF_FOR_PROCESS))

_Static_assert(MT_KEY_COUNT <= 64, "a set of keys is a 64-bit word");

/* A task cannot have a key from `one` together with a different key from `other`. */
static const struct {
    uint64_t one, other;
    const char *why;
} conflicts[] = {
    {MT_BIT_OF(CALL), MT_BIT_OF(COMMAND), "a task runs one or the other"},
    {MT_ELEMENT_KEYS, MT_ELEMENT_KEYS, "a task has one source of elements"},
    {MT_WIDTH_KEYS, MT_WIDTH_KEYS, "a task's size is given in one way"},
    {MT_WHOLE_NODE_KEYS, MT_BIT_OF(CPUS), "the task gets all slots of its nodes"},
    {MT_WIDTH_KEYS, FORWARD_KEYS, "data is forwarded from a single process"},
    {MT_BIT_OF(CALL), PROCESS_KEYS, "a call runs inside the agent, not as a process"},
    {MT_BIT_OF(CALL), MT_BIT_OF(PROCS), "a call runs once per agent; use \"nodes\" or \"hosts\""},
};

bool mt_task_key_exists(const char *key) {
    struct mt_error unused;
    int index;
    return strcmp(key, "tasks") != 0 && strcmp(key, "name") != 0 &&
           mt_json_find_key(key, mt_job_key_names, &index, &unused);
}

/* What other tools call our keys: too far off for a spelling suggestion. */
static const char *usual_name_for(const char *key) {
    static const char *const synonyms[][2] = {{"name", "id"},
                                              {"cmd", "command"},
                                              {"args", "command"},
                                              {"depends_on", "after"},
                                              {"depends", "after"},
                                              {"dependencies", "after"},
                                              {"deps", "after"},
                                              {"needs", "after"},
                                              {"cores", "cpus"},
                                              {"threads", "cpus"},
                                              {"mem", "memory"},
                                              {"timeout", "time_limit"},
                                              {"walltime", "time_limit"},
                                              {"ntasks", "procs"},
                                              {"np", "procs"},
                                              {"ranks", "procs"},
                                              {"environment", "env"},
                                              {"workdir", "cwd"},
                                              {"matrix", "product"},
                                              {"sweep", "product"},
                                              {"output", "stdout"}};
    for (size_t i = 0; i < MT_COUNT_OF(synonyms); i++)
        if (strcmp(key, synonyms[i][0]) == 0)
            return synonyms[i][1];
    return NULL;
}

bool mt_task_key_find(const char *name, enum mt_job_key *key, struct mt_error *error) {
    int index;
    bool is_known = mt_json_find_key(name, mt_job_key_names, &index, error);
    struct mt_suggestion usual = {.typed = name, .best = is_known ? NULL : usual_name_for(name)};
    if (usual.best)
        mt_error_set_unknown(error, "key", &usual);
    *key = (enum mt_job_key)index;
    return is_known;
}

uint64_t mt_keys_excluded_by(uint64_t keys) {
    uint64_t excluded = 0;
    for (size_t i = 0; i < MT_COUNT_OF(conflicts); i++) {
        excluded |= keys & conflicts[i].one ? conflicts[i].other : 0;
        excluded |= keys & conflicts[i].other ? conflicts[i].one : 0;
    }
    return excluded & ~keys;
}

static const char *first_name(uint64_t keys) {
    return mt_job_key_names[__builtin_ctzll(keys)];
}

const char *mt_keys_find_conflict(uint64_t keys, struct mt_error *error) {
    for (size_t i = 0; i < MT_COUNT_OF(conflicts); i++) {
        uint64_t one = keys & conflicts[i].one, first_of_one = one & -one;
        uint64_t other = one ? keys & conflicts[i].other & ~first_of_one : 0;
        if (other) {
            mt_error_set(error, "\"%s\" cannot be used with \"%s\": %s", first_name(other),
                         first_name(one), conflicts[i].why);
            return first_name(other);
        }
    }
    return NULL;
}
