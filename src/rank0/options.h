/* Declares the settings of a live run. The command line fills them in, and rank 0 only reads. */
#ifndef MT_RANK0_OPTIONS_H
#define MT_RANK0_OPTIONS_H

#include "formats/formats.h"
#include "sched/sched.h"

enum mt_pin { MT_PIN_AUTO, MT_PIN_ON, MT_PIN_OFF };

struct mt_loop;
struct mt_roster;
struct mt_hosts;
struct mt_deadlines;

/* Hooks for a command that generates its own workload and prints its own summary. */
struct mt_run_author {
    /* Called off the loop, before the job file is read. */
    void (*write_job)(void *context, uint32_t hosts);
    /* Optional: called off the loop, in place of reading the job file. */
    struct mt_workload *(*read_job)(void *context, const struct mt_read_options *options,
                                    struct mt_error *error);
    /* Optional: called once the hosts are known, even if the run then cannot begin. */
    void (*see_hosts)(void *context, const struct mt_roster *roster, const struct mt_hosts *hosts,
                      const struct mt_pool *pool, const struct mt_deadlines *deadlines);
    /* Optional: called as the run begins. With it, the user sees the run's warnings. */
    void (*begin)(void *context, struct mt_loop *loop, const char *run_dir);
    /* Optional: called on every turn once the journal is complete. The ranks stay until it returns
     * true. `is_hurried` says that the run was told to terminate. */
    bool (*finish)(void *context, bool is_hurried, int64_t *wake_us);
    /* Returns the exit status that replaces the run's. */
    int (*conclude)(void *context, int status);
    void *context;
};

struct mt_run_options {
    const struct mt_run_author *author; /* NULL for a user's workload */
    const char *error;                  /* what was wrong with the command line, or NULL */
    const char *file;
    const char *run_dir; /* NULL: named after the file */
    struct mt_read_options reading;
    double replay_scale; /* 0: run the commands */
    bool is_fresh, is_dry, reruns_changed, keeps_done;
    mt_strings rerun;
    mt_strings shared_resources; /* NAME=N */
    struct mt_sched_options sched;
    enum mt_slot_policy slot_policy;
    enum mt_pin pin;
    int64_t walltime_us; /* 0: the allocation's */
    int64_t drain_us;    /* -1: the default */
    int64_t kill_grace_us;
    bool joins;
    int64_t idle_timeout_us;

    /* These are set by `mtsched launch`. */
    const char *launch_token;
    uint32_t launch_columns;
    bool is_restart;

    /* These are set in the jobs of `mtsched batch`. */
    uint32_t batch_jobs; /* its --max-jobs; else 0 */
    bool is_continued;   /* an earlier job began the work, so failed tasks stay failed */
    bool has_named_group;

    /* These were taken before MPI_Init. */
    struct mt_words env;
    int64_t process_start_us;

    /* If rank 0 is not an agent, its cores and GPUs still count for its host; see site/survey.h. */
    struct mt_reader own_survey;
};

#endif
