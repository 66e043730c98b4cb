/* The table of job-file keys. Reading, --set, the encoding of a definition, the identity of a task
 * and the JSON Schema all follow from it. docs/architecture.md shows how to add a key.
 *
 * A row has the key's name in C, its tag, its name in job files, its type and its flags, and then
 * any other members of struct mt_key_row. Journals store tags, so a new key takes the next one, and
 * none is ever changed or used again.
 *
 * A key that the scheduler needs names its place in a draft with MT_IN_DRAFT. Any other key of a
 * plain type becomes a field of the task's command, and so reaches the agent that starts it. */
#ifndef MT_MODEL_KEYS_H
#define MT_MODEL_KEYS_H

#include "model/workload.h"

enum { MT_MOST_RETRIES = 1000000, MT_MOST_GPUS = 1024 /* of a task or a host */ };

#define MT_JOB_KEYS(KEY)                                                                           \
    KEY(ID, 0, "id", MT_TYPE_OWN, 0,                                                               \
        .help = "Unique text. Defaults to the task's position, from 1.")                           \
    KEY(COMMAND, 1, "command", MT_TYPE_OWN, MT_IS_WORK,                                            \
        .help = "A list is an argument vector; a string means what it means to bash -c.")          \
    KEY(CALL, 2, "call", MT_TYPE_OWN, MT_IS_WORK,                                                  \
        .help = "A library, a function in it, and its arguments. It runs inside the agent.")       \
    KEY(ARRAY, 3, "array", MT_TYPE_OWN, MT_IS_WORK,                                                \
        .help = "One task per number, such as \"1-100\", \"001-100\" or \"0-20:5,99\".")           \
    KEY(ITEMS, 4, "items", MT_TYPE_OWN, MT_IS_WORK, .help = "One task per entry.")                 \
    KEY(ITEMS_FROM, 5, "items_from", MT_TYPE_PATH, MT_IS_WORK,                                     \
        .help = "A file. One task per line, or per row of a CSV or TSV file with a header.")       \
    KEY(HEADER, 6, "header", MT_TYPE_SWITCH, MT_IS_WORK,                                           \
        .help = "Whether the first row of items_from names its columns, for {item.COLUMN}.")       \
    KEY(MAX_PARALLEL, 7, "max_parallel", MT_TYPE_INTEGER, 0,                                       \
        .help = "The most elements that run at once.", .least = 1, .most = MT_MAX_TASKS,           \
        MT_IN_DRAFT(terms.max_parallel))                                                           \
    KEY(AFTER, 8, "after", MT_TYPE_EDGES, MT_IS_WORK, .help = "Tasks that must succeed first.",    \
        .edge = MT_AFTER)                                                                          \
    KEY(AFTER_ANY, 9, "after_any", MT_TYPE_EDGES, MT_IS_WORK,                                      \
        .help = "Tasks that must have ended, in any state.", .edge = MT_AFTER_ANY)                 \
    KEY(AFTER_EACH, 10, "after_each", MT_TYPE_EDGES, MT_IS_WORK,                                   \
        .help =                                                                                    \
            "Arrays whose elements pair with this one's: by position, or \"on\" their values.",    \
        .edge = MT_AFTER_EACH)                                                                     \
    KEY(CPUS, 11, "cpus", MT_TYPE_INTEGER, 0,                                                      \
        .help = "Slots on one host; with procs, for each process. Default 1.", .least = 1,         \
        .most = MT_MAX_WIDTH, MT_IN_DRAFT(shape.cpus))                                             \
    KEY(MEMORY, 12, "memory", MT_TYPE_SIZE, 0,                                                     \
        .help = "Reserved on the host. A task that uses more is ended, or takes a list's next.",   \
        MT_IN_DRAFT(shape.memory_bytes))                                                           \
    KEY(GPUS, 13, "gpus", MT_TYPE_OWN, 0, .help = "A count, or a fraction of one device.",         \
        .most = (int64_t)MT_MOST_GPUS * MT_GPU_MILLI, MT_IN_DRAFT(shape.gpu_milli))                \
    KEY(RESOURCES, 14, "resources", MT_TYPE_OWN, 0,                                                \
        .help = "Amounts of what --resource or --shared-resource offers.")                         \
    KEY(PROCS, 15, "procs", MT_TYPE_INTEGER, 0, .help = "That many processes, as one MPI world.",  \
        MT_WIDTH_IN(MT_LAYOUT_PROCS))                                                              \
    KEY(NODES, 16, "nodes", MT_TYPE_INTEGER, 0, .help = "That many whole agents.",                 \
        MT_WIDTH_IN(MT_LAYOUT_NODES))                                                              \
    KEY(HOSTS, 17, "hosts", MT_TYPE_INTEGER, 0, .help = "That many whole hosts.",                  \
        MT_WIDTH_IN(MT_LAYOUT_HOSTS))                                                              \
    KEY(PROCS_PER_NODE, 18, "procs_per_node", MT_TYPE_INTEGER, MT_NEEDS_PROCESS,                   \
        .help = "With nodes or hosts, the processes on each. Default 1.", .least = 1,              \
        .most = 4096, MT_IN_DRAFT(terms.procs_per_node))                                           \
    KEY(LAUNCH, 19, "launch", MT_TYPE_CHOICE, MT_IS_WORK | MT_NEEDS_PROCESS,                       \
        .help = "all (default): one MPI world. root: once, on the first node. each: without MPI.", \
        MT_WORDS("all", "root", "each"))                                                           \
    KEY(PRIORITY, 20, "priority", MT_TYPE_INTEGER, 0, .help = "Higher goes first. Default 0.",     \
        .least = INT32_MIN, .most = INT32_MAX, MT_IN_DRAFT(terms.priority))                        \
    KEY(ESTIMATE, 21, "estimate", MT_TYPE_OWN, 0,                                                  \
        .help = "The expected time at speed 1, or an object from host name to time.",              \
        MT_IN_DRAFT(estimate_us))                                                                  \
    KEY(DURATION, 22, "duration", MT_TYPE_DURATION, 0,                                             \
        .help = "The true time, for simulate and --replay. Defaults to estimate.",                 \
        MT_IN_DRAFT(duration_us))                                                                  \
    KEY(TIME_LIMIT, 23, "time_limit", MT_TYPE_DURATION, 0,                                         \
        .help = "The task is ended this long after its start, or takes a list's next.",            \
        .least = 1, MT_IN_DRAFT(terms.time_limit_us))                                              \
    KEY(RETRIES, 24, "retries", MT_TYPE_INTEGER, 0,                                                \
        .help = "Further attempts after a failure. Default 0.", .most = MT_MOST_RETRIES,           \
        MT_IN_DRAFT(terms.retries))                                                                \
    KEY(CRASH_LIMIT, 25, "crash_limit", MT_TYPE_INTEGER, 0,                                        \
        .help = "The task fails once it is caught in this many agent losses. Default 5.",          \
        .least = 1, .most = UINT8_MAX, MT_IN_DRAFT(terms.crash_limit))                             \
    KEY(SUBMIT_AT, 26, "submit_at", MT_TYPE_DURATION, 0,                                           \
        .help = "Not before this long after the run began.", MT_IN_DRAFT(submit_at_us))            \
    KEY(PREEMPT, 27, "preempt", MT_TYPE_CHOICE, MT_NEEDS_PROCESS,                                  \
        .help = "How the task makes way for a more urgent one. Default never.",                    \
        MT_WORDS("never", "suspend", "checkpoint"), MT_IN_DRAFT(terms.preempt))                    \
    KEY(RESTART_OVERHEAD, 28, "restart_overhead", MT_TYPE_DURATION, 0,                             \
        .help = "What a restart costs the task.", MT_IN_DRAFT(terms.restart_overhead_us))          \
    KEY(CWD, 29, "cwd", MT_TYPE_PATH, MT_IS_WORK | MT_NEEDS_PROCESS,                               \
        .help = "The task's directory.")                                                           \
    KEY(STDIN, 30, "stdin", MT_TYPE_PATH, MT_IS_WORK | MT_NEEDS_PROCESS,                           \
        .help = "A file to read. Default /dev/null.")                                              \
    KEY(STDOUT, 31, "stdout", MT_TYPE_PATH, MT_IS_WORK | MT_NEEDS_PROCESS,                         \
        .help = "A file to write, instead of capturing the output.")                               \
    KEY(STDERR, 32, "stderr", MT_TYPE_PATH, MT_IS_WORK | MT_NEEDS_PROCESS,                         \
        .help = "A file to write, instead of capturing the errors.")                               \
    KEY(ENV, 33, "env", MT_TYPE_OWN, MT_IS_WORK | MT_NEEDS_PROCESS, .help = "Variables to add.")   \
    KEY(PIPE_FORWARD, 34, "pipe_forward", MT_TYPE_OWN, MT_IS_WORK | MT_NEEDS_PROCESS,              \
        .help =                                                                                    \
            "From a variable, which holds a descriptor, to the file that gets what is written.")   \
    KEY(FILE_FORWARD, 35, "file_forward", MT_TYPE_OWN, MT_IS_WORK | MT_NEEDS_PROCESS,              \
        .help = "From a file that the task makes to the file that it is appended to.")             \
    KEY(PMC, 36, "pmc", MT_TYPE_SWITCH, MT_IS_WORK | MT_NEEDS_PROCESS,                             \
        .help = "Whether the task gets the PMC_* variables of pegasus-mpi-cluster.")               \
    KEY(SHELL, 37, "shell", MT_TYPE_WORDS, MT_IS_WORK | MT_NEEDS_PROCESS,                          \
        .help = "The program and arguments that get a command string instead of bash -c.")         \
    KEY(BACKGROUND, 38, "background", MT_TYPE_CHOICE, MT_NEEDS_PROCESS,                            \
        .help = "What processes that outlive the main one do to the task. Default fail.",          \
        MT_WORDS("fail", "wait", "kill"), MT_IN_DRAFT(terms.background))                           \
    KEY(VISIBLE_GPUS, 39, "visible_gpus", MT_TYPE_CHOICE, MT_NEEDS_PROCESS,                        \
        .help =                                                                                    \
            "own (default): a process sees its own GPUs. task: all of the task's on its host.",    \
        MT_WORDS("own", "task"), MT_IN_DRAFT(terms.visible_gpus))                                  \
    KEY(INPUTS, 40, "inputs", MT_TYPE_PATHS, MT_IS_WORK,                                           \
        .help = "Files that the task reads. It runs again when one of them has changed.")          \
    KEY(OUTPUTS, 41, "outputs", MT_TYPE_PATHS, MT_IS_WORK,                                         \
        .help = "Files that the task must make. It runs again when one of them is missing.")       \
    KEY(PRODUCT, 42, "product", MT_TYPE_OWN, MT_IS_WORK,                                           \
        .help = "One task per combination of its entries' values, which are {item.NAME}.")         \
    KEY(CATEGORY, 43, "category", MT_TYPE_OWN, 0, .help = "Groups tasks on the report's page.")

#define MT_KEY_AS_TAG(key, tag, ...) MT_KEY_##key = (tag),
enum mt_job_key { MT_JOB_KEYS(MT_KEY_AS_TAG) MT_KEY_COUNT };

/* The fields of an encoding that are not keys. */
enum mt_other_field {
    MT_FIELD_SCRIPT = 100,  /* a command string, as a job file writes it */
    MT_FIELD_SCRIPT_TO_RUN, /* the same with variables for its placeholders, if that differs */
    MT_FIELD_COLUMNS,
    MT_FIELD_ITEM_WIDTH,
    MT_FIELD_COMMAND, /* all fields that an agent gets */
    MT_FIELD_LINE,
    MT_FIELD_HOST_ESTIMATE,
    MT_FIELD_SOURCE,
    MT_FIELD_DEFINITION,
    MT_FIELD_SERIES = 120, /* see model/requests.h */
    MT_FIELD_TABLE = 130,  /* the header of the items before it */
    MT_FIELD_ON,           /* the columns that the after_each entry before it compares */
    MT_FIELD_BY_POSITION,
    MT_FIELD_EXTRAS = 140,
    MT_FIELD_ENVIRONMENT = 150, /* in a command: see rundir/environments.h */
    MT_FIELD_MANNERS,           /* in a command: mt_manner */
    MT_FIELD_CALLER = 160,      /* in the command of a client's call: see resume/calls.h */
};

enum mt_key_type {
    MT_TYPE_SWITCH,   /* true or false, kept as 1 or 0 */
    MT_TYPE_CHOICE,   /* one of `words`, kept as its place there; the first is the default */
    MT_TYPE_INTEGER,  /* from `least` to `most` */
    MT_TYPE_DURATION, /* in microseconds; a `least` of 1 refuses zero */
    MT_TYPE_SIZE,     /* in bytes */
    MT_TYPE_TEXT,     /* it may hold placeholders */
    MT_TYPE_PATH,     /* text in which a leading ~/ is the home folder */
    MT_TYPE_PATHS,    /* a list of those, whose order means nothing */
    MT_TYPE_WORDS,    /* a program and its arguments */
    MT_TYPE_EDGES,    /* the ids of tasks to wait for */
    MT_TYPE_OWN,      /* it has a reader in formats/job_keys.c, and its own part of the schema */
};

enum mt_key_flag {
    MT_IS_WORK = 1,       /* it is part of what the task does: a change makes the task run again */
    MT_NEEDS_PROCESS = 2, /* a `call` cannot have it */
};

struct mt_key_row {
    enum mt_key_type type;
    unsigned flags;
    const char *help;
    int64_t least, most;
    const char *const *words; /* ends with NULL */
    enum mt_layout layout;    /* of a key that gives the task's width */
    enum mt_edge_kind edge;
    size_t draft_offset, draft_size;
};

#define MT_IN_DRAFT(member)                                                                        \
    .draft_offset = offsetof(struct mt_draft, member),                                             \
    .draft_size = sizeof(((struct mt_draft *)0)->member)
#define MT_WIDTH_IN(units)                                                                         \
    .least = 1, .most = MT_MAX_WIDTH, .layout = (units), MT_IN_DRAFT(shape.width)
#define MT_WORDS(...) .words = ((const char *const[]){__VA_ARGS__, NULL})

extern const struct mt_key_row mt_job_keys[MT_KEY_COUNT];
extern const char *const mt_job_key_names[MT_KEY_COUNT + 1]; /* ends with NULL */

/* These two are for keys that have a place in a draft. */
static inline int64_t mt_draft_number(const struct mt_draft *draft, const struct mt_key_row *key) {
    const void *place = (const char *)draft + key->draft_offset;
    if (key->draft_size == sizeof(uint16_t))
        return *(const uint16_t *)place;
    return key->draft_size == sizeof(int64_t) ? *(const int64_t *)place : *(const int32_t *)place;
}

void mt_draft_set_number(struct mt_draft *draft, const struct mt_key_row *key, int64_t number);
enum mt_job_key mt_key_of_edge(enum mt_edge_kind kind);
bool mt_key_is_number(const struct mt_key_row *key);
/* Whether an encoded number is one that reading the key could have given. */
bool mt_key_allows(const struct mt_key_row *key, int64_t number);

#endif
