/* `mtsched simulate` predicts what a workload would do on a cluster, under one policy or several.
 * Its figures come from the simulated journal, by the same code as those of a live run. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "formats/input.h"
#include "journal/unstarted.h"
#include "model/extras.h"
#include "policies/policies.h"
#include "report/report.h"
#include "report/summary.h"
#include "rundir/run_dir.h"
#include "sim/step.h"

#include <unistd.h>

#define PROGRESS_INTERVAL_US (2 * MT_SECOND_US)

struct study {
    struct mt_settings *settings;
    struct mt_cluster cluster;
    struct mt_workload *workload;
    struct mt_identities *identities;
    struct mt_stepper stepper;
    int status;
};

static void show_progress(uint32_t ended, uint32_t total) {
    static int64_t next_us;
    if (next_us > 0 && mt_now_us() >= next_us)
        mt_say("simulated %u of %u tasks", ended, total);
    if (mt_now_us() >= next_us)
        next_us = mt_now_us() + PROGRESS_INTERVAL_US;
}

static bool load(struct study *study, struct mt_error *error) {
    struct mt_settings *settings = study->settings;
    if (!settings->cluster_file)
        return mt_fail(error, "missing --cluster CLUSTER.json; the smallest is {\"hosts\": "
                              "[{\"count\": 4, \"slots\": 16}]}");
    if (settings->policies.count > 1 && settings->run.run_dir)
        return mt_fail(error, "--run-dir holds one run, so it takes one --policy");
    if (mt_is_stdin(settings->run.file) + mt_is_stdin(settings->cluster_file) +
            settings->wants_steps >
        1)
        return mt_fail(error, "only one of FILE, --cluster and --step can read standard input");
    if (!mt_cluster_read(&study->cluster, settings->cluster_file, error))
        return false;
    MT_EACH (kind, study->cluster.kinds)
        settings->run.reading.host_gpus = MT_MAX(settings->run.reading.host_gpus, kind->gpus);
    if (!(study->workload = mt_workload_read(settings->run.file, &settings->run.reading, error)))
        return false;
    study->identities = mt_identities_create(study->workload, 1);
    if (!mt_identities_extend(study->identities, 1, error))
        return false;
    mt_workload_warn_of_lists(study->workload);
    return true;
}

static struct mt_pool *make_pool(const struct study *study) {
    struct mt_pool *pool = mt_sim_pool(&study->cluster, study->settings->run.slot_policy,
                                       study->settings->world.groups_by_host);
    MT_EACH (assignment, study->settings->run.shared_resources)
        mt_pool_add_shared(pool, mt_need_of(&study->workload->resources, *assignment));
    return pool;
}

static void introduce(const struct study *study, const struct mt_pool *pool) {
    const struct mt_workload *workload = study->workload;
    mt_strings misfits = mt_find_misfits(workload, pool);
    struct mt_misfit misfit = {0};
    uint32_t untimed = 0;
    MT_EACH (warning, workload->warnings)
        mt_say("warning: %s", *warning);
    MT_EACH (def, workload->defs) {
        untimed += def->estimate_us == MT_UNKNOWN_US && def->duration_us == MT_UNKNOWN_US
                       ? def->task_count
                       : 0;
        if (!misfit.why && misfits.at[def->terms->shape])
            misfit = mt_first_misfit(workload, pool, NULL, def);
    }
    if (misfit.why)
        mt_say("warning: task \"%s\" cannot run on this cluster: %s", misfit.id, misfit.why);
    mt_misfit_release(&misfit);
    if (untimed > 0)
        mt_say("warning: assuming %s for %u task%s with neither \"estimate\" nor \"duration\"",
               mt_show_duration(mt_typical_estimate_us(workload)).text, untimed,
               mt_plural(untimed));
    mt_strings_release(&misfits);
    if (study->settings->wants_json)
        return;
    mt_print_line(stdout, "%s: %u task%s on %zu host%s, %lld slot%s; lower bound %.3f s",
                  workload->source, workload->task_count, mt_plural(workload->task_count),
                  pool->hosts.count, mt_plural(pool->hosts.count), (long long)pool->tally.slots,
                  mt_plural((uint64_t)pool->tally.slots),
                  (double)mt_sim_lower_bound_us(workload, pool) / 1e6);
    printf("\n%-7s %14s %8s %12s %14s %16s %11s %12s  %s\n", "POLICY", "MAKESPAN s", "x BOUND",
           "UTILIZATION", "MEAN WAIT s", "MEAN COMPLETION s", "PREEMPTIONS", "OVERHEAD s", "TASKS");
}

static void print_row(const char *policy, const struct mt_history *history, double bound_s) {
    struct mt_summary summary = mt_summarize(history);
    mt_buf counts = {0};
    mt_summary_add_counts(&counts, summary.counts);
    char ratio[32] = "-"; /* the bound is for all the work */
    if (summary.counts[MT_SUCCEEDED] == history->task_count)
        snprintf(ratio, sizeof ratio, "%.3f", bound_s > 0 ? summary.makespan_s / bound_s : 1);
    printf("%-7s %14.3f %8s %11.1f%% %14.3f %17.3f %11u %12.1f  %s\n", policy, summary.makespan_s,
           ratio, summary.utilization * 100, summary.mean_wait_s, summary.mean_completion_s,
           history->preemptions, (double)history->overhead_us / 1e6, mt_buf_text(&counts));
    MT_RELEASE(counts);
}

/* Replaces an earlier simulation, but never a real run. */
static bool save(const char *run_dir, const mt_buf *journal, struct mt_error *error) {
    int lock = mt_run_dir_lock(run_dir, error);
    struct mt_history *earlier = lock < 0 ? NULL : mt_history_open(run_dir, true, error);
    bool saved =
        earlier && (earlier->file.left == 0 || earlier->run.is_simulated ||
                    mt_fail(error, "%s holds a real run; choose another --run-dir", run_dir));
    if (saved) {
        struct mt_new_journal file = mt_new_journal_begin(run_dir);
        file.pending.count = 0;
        mt_buf_add(&file.pending, journal->at, journal->count);
        int fd = mt_new_journal_commit(&file, run_dir, error);
        saved = fd >= 0 && close(fd) == 0;
    }
    mt_history_destroy(earlier);
    mt_run_dir_unlock(&lock);
    return saved;
}

static void present(struct study *study, const struct mt_policy *policy, const mt_buf *journal,
                    double bound_s) {
    struct mt_error unused;
    struct mt_history *history =
        mt_history_parse(mt_reader_of(journal->at, journal->count), &unused);
    char *extra = mt_format(", \"policy\": \"%s\", \"lower_bound_s\": %.6f", policy->name, bound_s);
    if (study->settings->wants_json)
        mt_report_json(history, extra);
    else
        print_row(policy->name, history, bound_s);
    uint32_t counts[MT_STATE_COUNT];
    mt_history_count(history, counts);
    study->status = MT_MAX(study->status, (int)mt_exit_for(counts, 0));
    free(extra);
    mt_history_destroy(history);
}

static bool simulate_all(struct study *study, struct mt_error *error) {
    struct mt_settings *settings = study->settings;
    struct mt_sched_options scheduling = settings->run.sched;
    bool is_list = settings->wants_json && settings->policies.count > 1, valid = true;
    scheduling.dispatch = MT_DISPATCH_PUSH;
    scheduling.watches_hosts = false;
    scheduling.bytes_per_us = study->cluster.bytes_per_us;
    scheduling.deadline_us = settings->run.walltime_us > 0 ? settings->run.walltime_us : MT_NEVER;
    settings->simulation.on_progress = show_progress;
    settings->learned.player = settings->wants_steps ? mt_play_by_asking : NULL;
    settings->learned.player_context = &study->stepper;
    for (size_t i = 0; valid && i < MT_MAX(settings->policies.count, 1); i++) {
        struct mt_pool *pool = make_pool(study);
        if (i == 0)
            introduce(study, pool);
        scheduling.policy =
            i < settings->policies.count ? settings->policies.at[i] : scheduling.policy;
        if (scheduling.policy->plan && !mt_sched_can_plan(study->workload, pool))
            mt_say("warning: " MT_TOO_LARGE_TO_PLAN);
        study->stepper = (struct mt_stepper){.workload = study->workload, .pool = pool};
        mt_buf journal = mt_simulate(study->identities, pool, &scheduling, &settings->simulation);
        valid = !settings->run.run_dir || save(settings->run.run_dir, &journal, error);
        fputs(!is_list ? "" : i == 0 ? "[" : ",", stdout);
        if (valid)
            present(study, scheduling.policy, &journal,
                    (double)mt_sim_lower_bound_us(study->workload, pool) / 1e6);
        MT_RELEASE(journal);
        mt_pool_destroy(pool);
    }
    fputs(is_list ? "]\n" : "", stdout);
    return valid;
}

int mt_command_simulate(struct mt_settings *settings) {
    struct study study = {.settings = settings};
    struct mt_error *error = &settings->error;
    if (!load(&study, error) || !simulate_all(&study, error))
        study.status = mt_usage_error(error->text);
    mt_identities_destroy(study.identities);
    mt_workload_destroy(study.workload);
    mt_cluster_release(&study.cluster);
    return study.status;
}
