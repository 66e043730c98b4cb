/* The commands and options of the program, and the settings that they fill in. The parser, the
 * help, the man page and the completion all read these two tables. The order of their rows is only
 * the order in which they are shown. */
#ifndef MT_CLI_OPTIONS_H
#define MT_CLI_OPTIONS_H

#include "agents/agent.h"
#include "comm/world.h"
#include "learn/trainer.h"
#include "policies/learned.h"
#include "rank0/options.h"
#include "sim/simulator.h"
#include "site/queue.h"

/* Each command is a bit, so that an option can name all the commands that take it. */
enum mt_subcommand_id {
    MT_FOR_RUN = 1 << 0,
    MT_FOR_LAUNCH = 1 << 1,
    MT_FOR_CHECK = 1 << 2,
    MT_FOR_CONVERT = 1 << 3,
    MT_FOR_SIMULATE = 1 << 4,
    MT_FOR_TRAIN = 1 << 5,
    MT_FOR_STATUS = 1 << 6,
    MT_FOR_REPORT = 1 << 7,
    MT_FOR_OUTPUT = 1 << 8,
    MT_FOR_EXPLAIN = 1 << 9,
    MT_FOR_SUBMIT = 1 << 10,
    MT_FOR_CANCEL = 1 << 11,
    MT_FOR_DOCTOR = 1 << 12,
    MT_FOR_EXEC = 1 << 14,
    MT_FOR_WAIT = 1 << 15,
    MT_FOR_MAP = 1 << 20,
    MT_FOR_BATCH = 1 << 24,
};

struct mt_subcommand {
    const char *name;
    enum mt_subcommand_id id;
    const char *operands; /* such as "RUN [TASK...]", where the brackets mean any number */
    const char *summary, *details;
};

struct mt_given_option {
    const struct mt_option *option;
    const char *value; /* "" for a flag on the command line */
    bool is_from_variable;
};

/* Everything that a command line can say. A command reads only the parts that concern it. */
struct mt_settings {
    bool discards_stdin; /* it is meant for rank 0, and this is another */
    const struct mt_subcommand *command;
    MT_VEC(const char *) operands;
    char **program; /* for `exec` and `submit`: the words after --, up to a NULL; or NULL */
    MT_VEC(struct mt_given_option) given;
    struct mt_error error;

    struct mt_run_options run;
    struct mt_agent_options agent;
    struct mt_world_settings world;
    struct mt_sim_options simulation;
    struct mt_training training;
    struct mt_learned_options learned;
    MT_VEC(const struct mt_policy *) policies; /* empty if none was named */
    mt_strings resources;
    mt_buf resource_words, task_defaults; /* `agent` and `run.reading` point into these */
    const char *model, *hosts, *cluster_file, *html_file, *trace_file;
    bool splits_at_nul, must_fit;
    uint32_t ranks, attempt;
    uint32_t max_jobs, max_total;
    enum mt_queue_kind queue;
    MT_VEC(const char *) batch_arguments; /* the words after -- */
    bool wants_json, wants_csv, wants_steps, wants_stderr, wants_tags, watches;
};

/* How an option's value is read, and the field of the settings that it goes to. */
struct mt_option_reader {
    enum {
        MT_READ_FLAG,     /* into a bool */
        MT_READ_INTEGER,  /* into an integer of 32 or 64 bits */
        MT_READ_CHOICE,   /* into an enum, an integer or a bool */
        MT_READ_DURATION, /* into microseconds */
        MT_READ_NUMBER,   /* into a double */
        MT_READ_TEXT,     /* into a string */
        MT_READ_NAME,     /* the same, but it must be printable and not empty */
        MT_READ_BY_FUNCTION,
    } kind;
    size_t offset, size;
    double least, most;
    int choices[4]; /* what each of the words in the option's `value` stands for */
    bool (*function)(struct mt_settings *settings, const char *text);
};

enum mt_option_trait {
    MT_HAS_VARIABLE = 1 << 0,     /* MTSCHED_<NAME> stands in for it */
    MT_PER_RANK = 1 << 1,         /* every rank has its own; of other options, rank 0's count */
    MT_FIRST_START_ONLY = 1 << 2, /* `launch` leaves it out when it starts the run again */
    MT_IMPLIES_LEARNED = 1 << 3,  /* typing it selects --policy learned */
};

struct mt_option {
    const char *name;  /* with its dashes */
    const char *value; /* such as "DIR" or "on|off"; NULL for a flag */
    unsigned commands, traits;
    struct mt_option_reader reader;
    const char *preset; /* the default, as a user would type it; NULL leaves the field as it is */
    const char *help;   /* NULL for an option that only mtsched itself passes */
};

/* Each ends with a row that has no name. Options may share a name if they share no command. */
extern const struct mt_subcommand mt_subcommands[];
extern const struct mt_option mt_options[];

const struct mt_subcommand *mt_subcommand_named(const char *name); /* or NULL */
bool mt_option_is_shown_for(const struct mt_option *option, unsigned commands);
char *mt_option_variable(const struct mt_option *option);              /* the caller frees it */
void mt_option_describe(const struct mt_option *option, mt_buf *text); /* appends its help */

#endif
