/* The interface to a live run, as docs/interface.md describes it. Both directions are streams of
 * frames: a 32-bit size, a kind, a 32-bit number that the client has chosen for its request, and a
 * body. Integers are little-endian, and a text ends with a NUL.
 *
 * Clients outside this project rely on every value here. A new kind takes a free number, and a new
 * member goes at the end of its frame. Only a change to what exists needs a new version. */
#ifndef MT_API_PROTOCOL_H
#define MT_API_PROTOCOL_H

#include "base/buf.h"
#include "model/state.h"

enum { MT_API_VERSION = 1, MT_LONGEST_FRAME_BYTES = 1 << 30 };

/* The comment beside each kind lists what its body holds. */
enum mt_request_kind {
    MT_REQUEST_HELLO = 1, /* u16 version; u32 attempt and text id of the client's task, if any */
    MT_REQUEST_SUBMIT,    /* u8 flags, u64 token, the tasks */
    MT_REQUEST_CANCEL,    /* u8 flags, names of tasks */
    MT_REQUEST_STOP,
    MT_REQUEST_EXPLAIN, /* an id */
    MT_REQUEST_WAIT,    /* u8 flags, names of tasks */
    MT_REQUEST_LEND,    /* u8: whether the client's task waits from now on */

    /* For a client that makes calls: see rank0/callers.h. These change with the Python package. */
    MT_REQUEST_CALLER = 32, /* u64 family of its workers, u8 whether they end with this client */
    MT_REQUEST_PATTERN,     /* numbered from 0: u64 kind of worker, a job file of one task */
    MT_REQUEST_CALLS,       /* with a pattern's number; for each: u32 tag, u32 size, a payload */
    MT_REQUEST_TASK,        /* with a tag: u8 mt_call_flag, u64 kind, a job file, any payload */
    MT_REQUEST_DROP,        /* with the tag of a call to cancel; it has no reply */
    MT_REQUEST_LEAVE,       /* does what closing the connection does */
    MT_REQUEST_RECALL,      /* u32 tags of calls, to cancel those that no agent has yet */

    /* From `exec`, with its submission's number. */
    MT_REQUEST_INPUT = 64, /* u32 serial of the wish; a piece of stdin, or nothing at its end */
};

enum mt_call_flag {
    MT_CALL_RUNS_ANEW = 1,   /* even if the run has its success */
    MT_CALL_JOINS = 2,       /* it needs no client to run, so an unfinished like of it will do */
    MT_CALL_IS_RECORDED = 4, /* its end is told once that is on disk */
};

enum mt_request_flag {
    MT_NO_SYNC = 1,       /* answers do not wait for the journal to reach the disk */
    MT_WANTS_RESULTS = 2, /* MT_REPLY_RESULT for each task; for a submission, it implies a wait */
    MT_WANTS_OUTPUT = 4,  /* MT_REPLY_OUTPUT for what is submitted; it implies a wait too */
    MT_ATTACHED = 8,      /* the tasks live no longer than the connection; likewise */
    MT_LENDS = 16,        /* the client's task lends its slots until the wait has ended */
    MT_ENCODED = 128,     /* the tasks are as model/encoding.h has them, and not JSON */
};

enum mt_reply_kind {
    MT_REPLY_REFUSED = 128, /* u8 mt_refusal, a text with details */
    MT_REPLY_WELCOME,       /* u16 version, u32 session */
    MT_REPLY_ADDED,         /* mt_added; then for each definition: u32 first task, u32 count, id */
    MT_REPLY_CANCELLED,     /* u32 count */
    MT_REPLY_STOPPING,
    MT_REPLY_EXPLANATION, /* text */
    MT_REPLY_ENDED,       /* u32 each: succeeded, failed, skipped, cancelled */
    MT_REPLY_RESULT,      /* mt_task_result */
    MT_REPLY_OUTPUT,      /* u32 task, u8 stream, the data */
    MT_REPLY_WARNING,     /* u8 mt_warning, the id that it concerns, a text with details */

    MT_REPLY_SLOTS = 160, /* u32; the answer to MT_REQUEST_CALLER */
    MT_REPLY_CALL_ENDED,  /* with its tag: u8 state or 255 if refused, id, reason, the reply */
    MT_REPLY_LEFT,
    MT_REPLY_RUNNING, /* u32 tags of all its running calls; it answers MT_REQUEST_RECALL */

    MT_REPLY_INPUT_WANTED = 192, /* to `exec`: u32 serial, u8 whether it is an attempt's first */
};

enum mt_refusal {
    MT_REFUSED_MALFORMED = 1, /* the connection ends */
    MT_REFUSED_VERSION,       /* likewise */
    MT_REFUSED_UNKNOWN_KIND,
    MT_REFUSED_TASKS, /* they make no sense, or do not fit in memory */
    MT_REFUSED_NAME,
    MT_REFUSED_REPLAY,
    MT_REFUSED_OLD_ATTEMPT,
    MT_REFUSED_OWN_TASK, /* the client's task would wait for itself */
    MT_REFUSED_RUN_ENDED,
    MT_REFUSED_JOURNAL,
    MT_REFUSED_FILE,     /* a request file cannot be used, and the connection ends */
    MT_REFUSED_DEADLOCK, /* ends a wait: the run can do nothing until that is over */
};

enum mt_warning { MT_WARNING_MISFIT = 1, MT_WARNING_STOPPING, MT_WARNING_AMBIGUOUS_NAME };

struct mt_frame {
    uint8_t kind;
    uint32_t request;
    struct mt_reader body;
};

struct mt_added {
    uint32_t tasks;                      /* in the definitions that were added */
    uint32_t added, replaced, unchanged; /* definitions */
};

struct mt_task_result {
    uint32_t task; /* its number in this session */
    enum mt_state state;
    enum mt_cause cause;
    int signal, exit_code; /* 0 and -1 if there is none, or the task had ended before the wait */
    const char *id, *reason;
};

enum mt_framing { MT_FRAME_WHOLE, MT_FRAME_INCOMPLETE, MT_FRAME_IMPOSSIBLE };

/* Consumes the next frame if it is whole. */
enum mt_framing mt_api_next(struct mt_reader *stream, struct mt_frame *frame);
/* Returns what mt_frame_end takes. */
size_t mt_api_begin(mt_buf *out, uint8_t kind, uint32_t request);

void mt_api_put_text(mt_buf *out, const char *text); /* NULL counts as empty */
const char *mt_api_get_text(struct mt_reader *in);   /* never NULL */
void mt_api_put_added(mt_buf *out, struct mt_added added);
struct mt_added mt_api_get_added(struct mt_reader *in);
void mt_api_put_result(mt_buf *out, const struct mt_task_result *result);
struct mt_task_result mt_api_get_result(struct mt_reader *in);
/* Appends a whole frame. */
void mt_api_put_refusal(mt_buf *out, uint32_t request, enum mt_refusal cause, const char *details);

/* Differs between processes and between calls. */
uint64_t mt_unique_token(void);

#endif
