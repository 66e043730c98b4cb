/* The messages between rank 0 and the agents, and their encoding. All ranks run one build, so there
 * are no versions. Decoded texts point into the message. A gang is the agents that run one
 * multi-node task; each is a member, and the first is the root. */
#ifndef MT_COMM_MESSAGES_H
#define MT_COMM_MESSAGES_H

#include "model/expansion.h"
#include "model/state.h"
#include "site/gpus.h"

/* The comment beside each type lists what its body holds. */
enum mt_message {
    MT_MSG_HELLO = 1,    /* mt_hello */
    MT_MSG_READY,        /* why it cannot work, or no text */
    MT_MSG_ALIVE,        /* the addresses of other agents that have answered a shared ping */
    MT_MSG_RESULT,       /* the sender's clock, mt_result */
    MT_MSG_SAVED,        /* mt_ticket; why its output could not be saved, or no text */
    MT_MSG_RETURNED,     /* mt_ticket of a queued task that was not started */
    MT_MSG_LEAVING,      /* the cause, or no text if it was told to terminate */
    MT_MSG_WARNED,       /* the batch system has sent SIGUSR1 to the processes of its host */
    MT_MSG_GANG_READY,   /* mt_ticket, the port; why it cannot start, or no text */
    MT_MSG_GANG_NEWS,    /* mt_gang_news, the mt_result of the process concerned */
    MT_MSG_SHELL_WANTED, /* mt_ticket, a member, a command: from a task's own mpirun */
    MT_MSG_FOR_MEMBER,   /* an agent of another job, and an MT_MSG_GANG_WIRING for it */
    MT_MSG_FROM_CLIENT,  /* mt_link_event: see api/link.h */
    MT_MSG_OUTPUT,       /* mt_output_note, the stream, the data: of a task that a client follows */

    MT_MSG_FIRST_TO_AGENT,
    MT_MSG_WELCOME = MT_MSG_FIRST_TO_AGENT, /* mt_welcome; each new leader sends it again */
    MT_MSG_PING,                            /* the addresses of other agents to pass it on to */
    MT_MSG_PING_ANSWERED,                   /* to the agent that passed it on */
    MT_MSG_RUN,                             /* mt_order; waits its turn if the booking is busy */
    MT_MSG_RUN_ALIKE,    /* mt_put_own_part: the rest is as in the last MT_MSG_RUN */
    MT_MSG_RECALL,       /* a booking */
    MT_MSG_STOP,         /* mt_stop */
    MT_MSG_PAUSE,        /* mt_ticket, whether to pause or go on */
    MT_MSG_GANG_PREPARE, /* mt_order, mt_gang_layout, then one mt_placement per process here */
    MT_MSG_GANG_GO,      /* mt_ticket, the port: every member is ready */
    MT_MSG_GANG_END,     /* mt_ticket, whether it succeeded; for the root, mt_site... to append */
    MT_MSG_GANG_WIRING,  /* mt_ticket, a frame that one member sends to another */
    MT_MSG_SHELL,        /* mt_ticket, a command */
    MT_MSG_TO_CLIENT,    /* mt_link_event */
    MT_MSG_OUTPUT_TAKEN, /* mt_output_note: the process may write that much more */
    MT_MSG_INPUT,        /* mt_output_note, and a piece for its stdin; an empty one ends that */
    MT_MSG_END_WORKERS,  /* a family of warm workers */
    MT_MSG_EXIT,         /* mt_dismissal */
};

/* MT_MSG_OUTPUT with this stream asks for MT_MSG_INPUT. Its one byte says if that is the first. */
enum { MT_WANTS_INPUT = 255, MT_INPUT_PIECE_BYTES = 64 << 10 };

enum mt_gang_news {
    MT_NEWS_FAILED, /* a process failed or aborted */
    MT_NEWS_JOINED, /* a process began MPI_Init */
    MT_NEWS_FINALIZED,
    MT_NEWS_EXITED, /* a process that was offered an MPI world ended well */
};

struct mt_hello {
    const char *error; /* a bad option of this rank, or NULL */
    const char *host, *group;
    bool has_named_group;
    uint32_t host_id; /* tells the hosts of its job apart */
    uint32_t slots;   /* 0: a share of the host's cores */
    double speed;
    int64_t memory_bytes;      /* -1: as detected */
    struct mt_words resources; /* NAME=N */
    struct mt_reader survey;   /* see site/survey.h; from a relay, the host's capacity */
};

struct mt_dismissal {
    bool all_ranks_live; /* and so can go through MPI_Finalize */
    int status;
};

struct mt_welcome {
    uint32_t id; /* the agent's, unique in the run */
    const char *run_dir, *start_dir;
    uint32_t session;
    int64_t kill_grace_us, lease_us;
    struct mt_words env;     /* only from an agent to its helpers: see mt_world_share */
    const char *socket_name; /* see api/address.h */
};

/* Names one attempt. The attempt's number lets a receiver recognise a late result. */
struct mt_ticket {
    uint32_t booking, task, attempt;
};

struct mt_placement {
    uint32_t cpus;
    struct mt_reader processors; /* integers, as the system numbers them; none: not pinned */
    const char *gpus;            /* "0,1" */
    enum mt_gpu_kind gpu_kind;
};

/* What a client's call brings along for a warm worker: see exec/warm.h. */
struct mt_order_call {
    struct mt_reader payload; /* empty for any other task */
    uint64_t family;          /* the workers of one client, and of the clients in its calls */
    uint64_t kind;            /* a worker serves calls of one family and kind */
};

struct mt_order {
    struct mt_ticket ticket;
    struct mt_instance instance;
    int64_t time_limit_us, memory_bytes; /* 0: none */
    int64_t hold_us;                     /* see mt_sched_hold_us */
    struct mt_placement placement;
    enum mt_background background;
    bool is_awaited;  /* other tasks wait for it, so its output is saved without delay */
    bool is_followed; /* a client gets its output as it comes */
    bool checkpoints; /* a later attempt may continue this one */
    /* It rises whenever a task may have made files for another, so that agents look again. */
    uint32_t file_epoch;
    bool is_continued; /* it adds to the output files of earlier attempts */
    /* For stdout and stderr: capture it although the command names a file. Rank 0, or the gang's
     * root, appends it to that file. */
    bool captures_file[2];
    struct mt_order_call call;
    /* Only between an agent and its own helpers, for the processes of a multi-node task: */
    uint32_t process; /* MT_NONE for an ordinary task */
    struct mt_words extra_env;
    bool is_auxiliary; /* it runs something else than the task's command */
    bool has_socket;   /* it comes with a descriptor, which the process gets as number 3 */
};

struct mt_result {
    struct mt_ticket ticket;
    uint32_t process;
    enum mt_outcome outcome;
    enum mt_cause cause; /* if mtsched itself failed the task: see mt_result_cause */
    int exit_code;       /* -1: none */
    int signal;
    int64_t ended_us, run_us;      /* by the sender's clock */
    int64_t cpu_us, max_rss_bytes; /* or -1 */
    uint64_t output_offset, output_bytes;
    const char *reason;
    struct mt_reader stamps; /* of its files: see model/task_files.h */
    struct mt_reader reply;  /* from a warm worker, for its client */
    bool is_unsaved;         /* its output is not on disk yet; MT_MSG_SAVED follows */
    bool left_background;    /* its only fault is that other processes outlived the main one */
};

struct mt_output_note {
    struct mt_ticket ticket;
    uint32_t process, bytes;
};

struct mt_stop {
    struct mt_ticket ticket; /* booking MT_NONE: every task, and any that comes later */
    enum mt_outcome outcome; /* what to report, however the task then exits */
    int signal;
    int64_t grace_us; /* until SIGKILL */
    const char *reason;
};

struct mt_gang_member {
    uint32_t id;
    uint32_t host_id;
    const char *host;
    uint32_t processes;
    uint32_t slots; /* how many processes the task's own mpirun may start there */
};

enum { MT_PORT_HINTS = 4000 }; /* hints that differ modulo this give different ports */

struct mt_gang_layout {
    uint32_t serial;    /* unique in the session */
    uint32_t port_hint; /* differs among tasks that run at once */
    uint64_t secret[4]; /* random: the name of its MPI world, and the key of its fabric */
    uint32_t own_index;
    bool is_crowded;          /* processes outnumber cores, so they should not spin */
    struct mt_reader members; /* mt_gang_member..., the root first, a host's members together */
};

static inline bool mt_ticket_equal(struct mt_ticket a, struct mt_ticket b) {
    return a.booking == b.booking && a.task == b.task && a.attempt == b.attempt;
}

void mt_put_hello(mt_buf *out, const struct mt_hello *hello);
void mt_put_welcome(mt_buf *out, const struct mt_welcome *welcome);
void mt_put_dismissal(mt_buf *out, struct mt_dismissal dismissal);
void mt_put_ticket(mt_buf *out, struct mt_ticket ticket);
void mt_put_placement(mt_buf *out, const struct mt_placement *placement);
void mt_put_order(mt_buf *out, const struct mt_order *order);
/* The part of an order that differs between the elements of an array. */
void mt_put_own_part(mt_buf *out, const struct mt_order *order);
void mt_put_result(mt_buf *out, const struct mt_result *result);
void mt_put_output_note(mt_buf *out, struct mt_output_note note);
void mt_put_stop_request(mt_buf *out, const struct mt_stop *stop);
void mt_put_gang_member(mt_buf *out, const struct mt_gang_member *member);
void mt_put_gang_layout(mt_buf *out, const struct mt_gang_layout *layout);

struct mt_hello mt_get_hello(struct mt_reader *in);
struct mt_welcome mt_get_welcome(struct mt_reader *in);
struct mt_dismissal mt_get_dismissal(struct mt_reader *in);
struct mt_ticket mt_get_ticket(struct mt_reader *in);
struct mt_placement mt_get_placement(struct mt_reader *in);
struct mt_order mt_get_order(struct mt_reader *in);
void mt_get_own_part(struct mt_reader *in, struct mt_order *order);
struct mt_result mt_get_result(struct mt_reader *in);
struct mt_output_note mt_get_output_note(struct mt_reader *in);
struct mt_stop mt_get_stop_request(struct mt_reader *in);
struct mt_gang_member mt_get_gang_member(struct mt_reader *in);
struct mt_gang_layout mt_get_gang_layout(struct mt_reader *in);

/* Whether they differ only in their own parts. Texts count as equal only at one address. */
bool mt_orders_are_alike(const struct mt_order *a, const struct mt_order *b);
/* What follows the own part in an encoded order. */
struct mt_reader mt_order_common_part(struct mt_reader encoded);

/* A result with nothing measured. */
struct mt_result mt_result_of(struct mt_ticket ticket, enum mt_outcome outcome, const char *reason);

enum mt_cause mt_result_cause(const struct mt_result *result);

/* Adds the CPU time and the peak memory of one part of a task. */
void mt_result_add_usage(struct mt_result *sum, const struct mt_result *part);

#endif
