/* Names the states of a task, the ends of an attempt and the reasons for which a run stops.
 * Journals store these values, so a new one goes at the end of its enum. */
#ifndef MT_MODEL_STATE_H
#define MT_MODEL_STATE_H

#include <stdbool.h>
#include <stdint.h>

enum mt_state {
    MT_WAITING,
    MT_RUNNING,
    MT_SUCCEEDED,
    MT_FAILED,
    MT_SKIPPED,
    MT_CANCELLED,
    MT_STATE_COUNT
};

/* How one attempt ended. Only MT_OUTCOME_FAILED uses a retry. */
enum mt_outcome {
    MT_OUTCOME_SUCCEEDED,
    MT_OUTCOME_FAILED,
    MT_OUTCOME_INTERRUPTED, /* the run or the allocation ended */
    MT_OUTCOME_LOST,        /* with its agent */
    MT_OUTCOME_PREEMPTED,
    MT_OUTCOME_CANCELLED,
    MT_OUTCOME_COUNT
};

/* The reason of an attempt starts so if it was interrupted after it was told to save itself. */
#define MT_CHECKPOINT_REASON "interrupted: told to checkpoint"

/* Why an attempt failed. The attempt's reason says the same in words. */
enum mt_cause {
    MT_CAUSE_NONE,  /* it did not fail */
    MT_CAUSE_OTHER, /* such as a folder that could not be entered */
    MT_CAUSE_EXIT_CODE,
    MT_CAUSE_SIGNAL,
    MT_CAUSE_TIME_LIMIT,
    MT_CAUSE_MEMORY_LIMIT,
    MT_CAUSE_BACKGROUND,    /* nothing was wrong but that processes outlived its main one */
    MT_CAUSE_OUTPUT,        /* its output could not be saved */
    MT_CAUSE_MISSING_INPUT, /* so it was not started */
    MT_CAUSE_MISSING_OUTPUT,
    MT_CAUSE_MISSING_PROGRAM,
    MT_CAUSE_BAD_PROGRAM, /* it is there, and cannot be run */
    MT_CAUSE_COUNT
};

enum mt_stop_reason {
    MT_STOP_NONE,
    MT_STOP_DONE,
    MT_STOP_WALLTIME,
    MT_STOP_SIGNAL,
    MT_STOP_MAX_FAILURES,
    MT_STOP_CANCELLED,
    MT_STOP_UNPLACEABLE,
    MT_STOP_AGENTS_LOST,
    MT_STOP_IO_ERROR,
    MT_STOP_COUNT
};

enum mt_exit { MT_EXIT_OK = 0, MT_EXIT_FAILED = 1, MT_EXIT_USAGE = 2, MT_EXIT_UNFINISHED = 75 };

static inline bool mt_state_is_final(enum mt_state state) {
    return state >= MT_SUCCEEDED;
}

const char *mt_state_name(enum mt_state state);
const char *mt_cause_name(enum mt_cause cause);              /* NULL for MT_CAUSE_NONE */
const char *mt_stop_reason_name(enum mt_stop_reason reason); /* NULL for MT_STOP_NONE */
/* The cause of an attempt's end. `stated` is the cause that mtsched itself gave it, if any. */
enum mt_cause mt_cause_of(enum mt_outcome outcome, enum mt_cause stated, int exit_code, int signal);
enum mt_exit mt_exit_for(const uint32_t counts[MT_STATE_COUNT], uint32_t stale);

#endif
