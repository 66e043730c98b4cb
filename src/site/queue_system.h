/* Declares what queue_slurm.c and queue_pbs.c each implement for queue.c, and what they share. */
#ifndef MT_SITE_QUEUE_SYSTEM_H
#define MT_SITE_QUEUE_SYSTEM_H

#include "os/capture.h"
#include "site/queue.h"

#define MT_QUEUE_JOB_NAME "mtsched"

enum mt_argument_role {
    MT_ARGUMENT_PLAIN,
    MT_ARGUMENT_REFUSED,
    MT_ARGUMENT_FIRST_ONLY,
    MT_ARGUMENT_DESTINATION, /* it may name another cluster, which listing must then ask */
};

/* An option of the user's that needs care. */
struct mt_argument_rule {
    enum mt_argument_role role;
    char letter; /* or 0 */
    bool has_value;
    const char *name;        /* its long name, or NULL */
    const char *value_start; /* the rule holds only for values that start so; or NULL */
};

struct mt_queue_system {
    const char *submitter;
    const struct mt_argument_rule *rules; /* up to one whose role is MT_ARGUMENT_PLAIN */
    const char *const *presets; /* stand before the user's arguments, which overrule them */
    /* Adds the options that stand after the user's. */
    void (*add_conditions)(mt_strings *words, const struct mt_queue_request *request);
    /* `words` have the submitter and its options. */
    bool (*try_out)(const struct mt_queue_access *access, mt_strings *words,
                    struct mt_error *error);
    bool (*ask_for_list)(const struct mt_queue_access *access, mt_buf *text,
                         struct mt_error *error);
    void (*parse_list)(char *text, mt_queue_entries *entries);
    bool (*cancel)(const struct mt_queue_access *access, const char *id, struct mt_error *error);
};

extern const struct mt_queue_system mt_slurm_queue, mt_pbs_queue;

struct mt_argument {
    enum mt_argument_role role;
    const char *value; /* or NULL */
    size_t words;      /* 1 or 2 */
};

struct mt_argument mt_argument_at(const struct mt_argument_rule *rules, const mt_strings *arguments,
                                  size_t place);
/* The value of the last argument that is a MT_ARGUMENT_DESTINATION, or NULL. */
const char *mt_argument_destination(const struct mt_argument_rule *rules,
                                    const mt_strings *arguments);

/* Runs a program of the system, and releases `words`. */
enum mt_capture_end mt_queue_run(const struct mt_queue_access *access, mt_strings *words,
                                 mt_buf *output, struct mt_error *error);
/* Finds the id in what a submitter has printed. Returns NULL, or a text for free(). */
char *mt_queue_id_in(mt_buf *output);

#endif
