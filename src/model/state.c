#include "model/state.h"

#include <stddef.h>

const char *mt_state_name(enum mt_state state) {
    static const char *const names[MT_STATE_COUNT] = {"waiting", "running", "succeeded",
                                                      "failed",  "skipped", "cancelled"};
    return names[state];
}

const char *mt_stop_reason_name(enum mt_stop_reason reason) {
    static const char *const names[MT_STOP_COUNT] = {[MT_STOP_DONE] = "done",
                                                     [MT_STOP_WALLTIME] = "walltime",
                                                     [MT_STOP_SIGNAL] = "signal",
                                                     [MT_STOP_MAX_FAILURES] = "max_failures",
                                                     [MT_STOP_CANCELLED] = "cancelled",
                                                     [MT_STOP_UNPLACEABLE] = "unplaceable",
                                                     [MT_STOP_AGENTS_LOST] = "agents_lost",
                                                     [MT_STOP_IO_ERROR] = "io_error"};
    return names[reason];
}

const char *mt_cause_name(enum mt_cause cause) {
    switch (cause) {
    case MT_CAUSE_OTHER:
        return "other";
    case MT_CAUSE_EXIT_CODE:
        return "exit_code";
    case MT_CAUSE_SIGNAL:
        return "signal";
    case MT_CAUSE_TIME_LIMIT:
        return "time_limit";
    case MT_CAUSE_MEMORY_LIMIT:
        return "memory";
    case MT_CAUSE_BACKGROUND:
        return "background";
    case MT_CAUSE_MISSING_INPUT:
        return "missing_input";
    case MT_CAUSE_MISSING_OUTPUT:
        return "missing_output";
    case MT_CAUSE_MISSING_PROGRAM:
        return "missing_program";
    case MT_CAUSE_BAD_PROGRAM:
        return "bad_program";
    case MT_CAUSE_OUTPUT:
        return "unsaved_output";
    case MT_CAUSE_NONE:
    case MT_CAUSE_COUNT:
        break;
    }
    return NULL;
}

enum mt_cause mt_cause_of(enum mt_outcome outcome, enum mt_cause stated, int exit_code,
                          int signal) {
    if (outcome != MT_OUTCOME_FAILED)
        return MT_CAUSE_NONE;
    if (stated != MT_CAUSE_NONE)
        return stated;
    return signal > 0 ? MT_CAUSE_SIGNAL : exit_code > 0 ? MT_CAUSE_EXIT_CODE : MT_CAUSE_OTHER;
}

enum mt_exit mt_exit_for(const uint32_t counts[MT_STATE_COUNT], uint32_t stale) {
    if (counts[MT_WAITING] > 0 || counts[MT_RUNNING] > 0)
        return MT_EXIT_UNFINISHED;
    bool all_succeeded = counts[MT_FAILED] + counts[MT_SKIPPED] + counts[MT_CANCELLED] == 0;
    return all_succeeded && stale == 0 ? MT_EXIT_OK : MT_EXIT_FAILED;
}
