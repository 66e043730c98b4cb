/* The journal's format, version 2.
 *
 * A line of text is followed by records. Each is the byte 0xFF, a type byte, a length, the body,
 * and a CRC-32C of all that. A reader that meets damage looks for the next 0xFF that starts an
 * intact record.
 *
 * A body starts with the values that every record of its type has, in a fixed order. All that
 * follows them is tagged fields (base/fields.h). A reader skips the types and the tags that it does
 * not know, so both can be added without a new version.
 *
 * Task and definition ids are those of the definitions in the same file. */
#ifndef MT_JOURNAL_RECORDS_H
#define MT_JOURNAL_RECORDS_H

#include "base/buf.h"
#include "model/requests.h"
#include "model/state.h"
#include "model/workload.h"

#define MT_JOURNAL_MAGIC "mtsched journal "
enum { MT_JOURNAL_VERSION = 2, MT_LONGEST_REASON = 1000, MT_ENTRIES_PER_RECORD = 256 };

/* No type number is ever reused, so a record can be read even if the first line is lost. */
enum mt_record_type {
    MT_RECORD_EXTENTS = 17, /* this and the next appear only in the ledger */
    MT_RECORD_WRITTEN,
    MT_RECORD_RUN = 32,
    MT_RECORD_DEF,
    MT_RECORD_RANGES, /* a list of (first, step, count) */
    MT_RECORD_ITEMS,  /* a list of (number, key, text) */
    MT_RECORD_EDGES,  /* a list of (kind, from, from_task + 1) */
    MT_RECORD_AGENT,
    MT_RECORD_START,
    MT_RECORD_END,
    MT_RECORD_RETIRED, /* the END of a success that does not count now, but may again */
    MT_RECORD_MARK,
    MT_RECORD_NOTE, /* time, text: a lost agent, a host set aside */
    MT_RECORD_STOP,
    MT_RECORD_PREEMPTION,
    MT_RECORD_PAUSE,
    MT_RECORD_SUBMISSION, /* see submissions.h; the definitions that it adds follow it */
    MT_RECORD_EARLIER,    /* the END of an attempt before the task's last, kept for reports */
    MT_RECORD_USAGE,
    MT_RECORD_DELIVERED,    /* fingerprint, attempt: the output that its END owed is in its files */
    MT_RECORD_COLUMNS = 56, /* a piece of a table's header, or of a product: see sweeps.c */
    MT_RECORD_JOIN,         /* a piece of the groups of an edge */
    MT_RECORD_DRIFT = 60,   /* see drift.h */
    MT_RECORD_OWN_CHANGES,  /* likewise */
    MT_RECORD_CALLS_OUTPUT, /* a map with the fingerprints of calls whose shared output stays */
    MT_RECORD_WITHDRAWN = 64, /* this and the next two: see withdrawals.h */
    MT_RECORD_MOVED,
    MT_RECORD_REVISED,
    MT_RECORD_SERIES = 70,      /* a list of the bytes of a definition's series: model/requests.h */
    MT_RECORD_CLOCK = 74,       /* time: the tasks that were running still are */
    MT_RECORD_JOB = 90,         /* see jobs.h */
    MT_RECORD_GROWN = 85,       /* an array of calls has more tasks: see resume/calls.h */
    MT_RECORD_CHAIN_EVENT = 95, /* appears only in RUN/batch: see rundir/chain.h */
    MT_RECORD_JOB_USE,          /* see job_uses.h */
};

/* A session is one start of mtsched on the run directory. Time goes on from one to the next. */
struct mt_run_record {
    uint32_t session;
    uint32_t task_count, def_count;
    uint32_t last_anonymous; /* the highest number ever given to a task without an id */
    int64_t began_us, began_wall_clock_us;
    int64_t earlier_busy_ms, earlier_offered_ms; /* slot time of the sessions before */
    int64_t earlier_cpu_ms;
    const char *source, *name;
    const char *start_dir, *run_dir; /* NULL if they were not recorded */
    bool is_simulated, is_replay;
};

/* model/identity.h explains keys, contents and generations. */
struct mt_def_record {
    uint32_t def, first_task, task_count;
    uint32_t last_number; /* the highest ever given to one of its items */
    uint32_t generation;
    enum mt_elements elements;
    uint64_t key, content;
    uint64_t own_content; /* what `content` would be if it were not inherited; else 0 */
    bool is_submitted;
    /* A reader takes the rest from the definition's outline. */
    const char *id, *category; /* the category may be NULL */
    struct mt_reader command;  /* encoded and without `env`; check it with mt_command_is_valid */
    int64_t submit_at_us, estimate_us, time_limit_us, memory_bytes;
    uint32_t width; /* `memory_bytes` is for all of these units together */
    uint32_t max_parallel;
    uint32_t cpus, processes; /* 0 processes: it has no `procs`, `nodes` or `hosts` */
};

/* A part of a definition's ranges, items or edges. */
struct mt_list_record {
    uint32_t def, position;
    struct mt_reader entries;
};

struct mt_agent_record {
    uint32_t session, rank, slots;
    const char *host, *group;
    uint32_t job; /* its number: see jobs.h */
};

/* One agent of an attempt, and the stretch of its output file that holds the attempt's chunks. */
struct mt_site {
    uint32_t rank;
    uint64_t output_offset, output_bytes;
};

#define MT_OUTPUT_TO_END UINT64_MAX /* no result told where, or whether, it wrote */

#define MT_NO_TIME INT64_C(-1)

/* In place of a dependency stamp, for a result that was recorded without one. */
#define MT_NO_STAMP UINT64_C(1)

/* What one attempt was given. Its definition may ask for something else by now. */
struct mt_attempt_shape {
    uint32_t layout, width, cpus, gpu_milli; /* as in mt_shape; a width of 0 means not known */
    int64_t memory_bytes, time_limit_us;     /* 0: none */
};

struct mt_attempt_record {
    uint32_t task, generation;
    uint64_t fingerprint, dependency_stamp;
    struct mt_attempt_shape shape;
    struct mt_exceeded exceeded; /* by the task's earlier attempts */
    int64_t estimate_us; /* for its hosts and the work that was left; 0: that of its definition */
    uint32_t attempt, session;
    uint32_t output_key; /* the task's number in its agents' tickets */
    uint32_t slots, failures, crashes;
    bool is_suspect;
    int64_t start_us, first_start_us; /* or MT_NO_TIME */
    struct mt_reader sites;           /* mt_site... */
    enum mt_state state;              /* the task's; a START record has none of the fields below */
    enum mt_outcome outcome;
    int64_t end_us;
    int exit_code; /* -1: none */
    int signal;
    int64_t cpu_us, max_rss_bytes; /* or -1 */
    const char *reason;            /* or NULL */
    enum mt_cause cause;
    uint32_t first_part;     /* the first of the attempts whose output this one continues, or 0 */
    struct mt_reader stamps; /* of its files: see model/task_files.h */
    bool owes_output;        /* some of it is not yet in a file that tasks share */
    bool has_waited;         /* for other tasks, or may have; and succeeded */
};

/* Identifies the task of a retired result, since the journal may no longer define that task. */
struct mt_origin {
    uint32_t retired_in;   /* the first session in which it did not count */
    uint64_t key, content; /* of its definition; 0 if damage took that */
    uint32_t anonymous_id; /* 0 if the user gave it an id */
    uint32_t item_number;  /* 0 if it is no item */
    uint64_t item_key;
    uint64_t rival;   /* which tasks may overwrite what it made, or 0: see resume/matching.h */
    bool names_files; /* its output may have gone to files that tasks share */
};

struct mt_usage {
    double slot_us, cpu_us;
};

/* What a task's attempts have used beyond what their records in this file show. */
struct mt_usage_record {
    uint32_t task;
    struct mt_usage usage;
};

/* A mark says why tasks were skipped, cancelled, left waiting, or failed without starting. It
 * overrides their attempts. */
struct mt_mark_record {
    uint32_t first_task, count;
    enum mt_state state;
    const char *reason;
};

struct mt_stop_record {
    enum mt_stop_reason reason;
    int64_t time_us;
    uint32_t finished; /* tasks that succeeded or failed in this session */
};

/* The session's totals that no END record shows. */
struct mt_preemption_record {
    uint32_t suspensions;
    int64_t overhead_us;
};

/* A running task is suspended, or goes on. */
struct mt_pause_record {
    uint32_t task;
    int64_t time_us;
    bool is_paused;
};

void mt_journal_put_header(mt_buf *out);
size_t mt_record_begin(mt_buf *out, enum mt_record_type type);
void mt_record_end(mt_buf *out, size_t begun_at);
/* The size of the intact record that `data` starts with, or 0. */
size_t mt_record_parse(struct mt_reader data, enum mt_record_type *type, struct mt_reader *body);
/* Moves `*offset` to the next intact record, and returns its size, or 0 if there is none. */
size_t mt_record_find(struct mt_reader file, size_t *offset, enum mt_record_type *type,
                      struct mt_reader *body);
/* The body of a record that is known to be intact. */
struct mt_reader mt_record_at(const uint8_t *record, enum mt_record_type *type);

struct mt_open_list {
    size_t record_at, entries_at;
};

/* The caller appends the list's entries between these two calls. */
struct mt_open_list mt_list_begin(mt_buf *out, enum mt_record_type type, uint32_t def,
                                  uint32_t position);
void mt_list_end(mt_buf *out, struct mt_open_list list);

void mt_put_run(mt_buf *out, const struct mt_run_record *run);
void mt_put_def(mt_buf *out, const struct mt_def_record *def, const struct mt_draft *outline);
void mt_put_agent(mt_buf *out, const struct mt_agent_record *agent);
void mt_put_site(mt_buf *out, struct mt_site site);
void mt_put_attempt(mt_buf *out, enum mt_record_type type, const struct mt_attempt_record *attempt);
void mt_put_retired(mt_buf *out, const struct mt_attempt_record *attempt,
                    const struct mt_origin *origin);
void mt_put_mark(mt_buf *out, const struct mt_mark_record *mark);
void mt_put_note(mt_buf *out, int64_t time_us, const char *text);
void mt_put_clock(mt_buf *out, int64_t time_us);
/* `spare` ids follow the array's tasks. They are no tasks yet, and withdrawals.h hides them. */
struct mt_grown_record {
    uint32_t def, task_count;
    uint32_t first_spare, spare;
};

void mt_put_grown(mt_buf *out, struct mt_grown_record grown);
struct mt_grown_record mt_get_grown(struct mt_reader *in);

void mt_put_stop(mt_buf *out, const struct mt_stop_record *stop);
void mt_put_pause(mt_buf *out, struct mt_pause_record pause);
void mt_put_delivered(mt_buf *out, uint64_t fingerprint, uint32_t attempt);
void mt_put_usage(mt_buf *out, struct mt_usage_record record);
void mt_put_preemption(mt_buf *out, const struct mt_preemption_record *preemption);

/* Returns `first_part` for the next attempt of a task that checkpoints. It is the number of the
 * first attempt that began and was cut short, whose output later ones continue, or 0 if none
 * was. */
uint32_t mt_attempt_next_first_part(const struct mt_attempt_record *attempt);
/* The limits that the attempt, or one before it, has exceeded. */
struct mt_exceeded mt_attempt_exceeded(const struct mt_attempt_record *attempt);
/* Steps through a buffer that holds only whole records of attempts. */
bool mt_next_attempt(struct mt_reader *records, struct mt_attempt_record *attempt);

/* These read a body, and set `in->bad` if it makes no sense. */
struct mt_run_record mt_get_run(struct mt_reader *in);
struct mt_def_record mt_get_def(struct mt_reader *in);
struct mt_agent_record mt_get_agent(struct mt_reader *in);
/* A number that counts something, and so must fit an int. */
static inline uint32_t mt_get_counter(struct mt_reader *in) {
    return (uint32_t)mt_get_at_most(in, INT32_MAX);
}

struct mt_site mt_get_site(struct mt_reader *in);
struct mt_attempt_record mt_get_attempt(struct mt_reader *in, enum mt_record_type type);
/* Stops before the attempt's tagged fields, and leaves those at their defaults. */
struct mt_attempt_record mt_get_attempt_head(struct mt_reader *in, enum mt_record_type type);
struct mt_origin mt_get_origin(struct mt_reader *in); /* from the body of a RETIRED record */
struct mt_list_record mt_get_list(struct mt_reader *in);
struct mt_usage_record mt_get_usage(struct mt_reader *in);
struct mt_mark_record mt_get_mark(struct mt_reader *in);
struct mt_stop_record mt_get_stop(struct mt_reader *in);
struct mt_pause_record mt_get_pause(struct mt_reader *in);
struct mt_preemption_record mt_get_preemption(struct mt_reader *in);

#endif
