/* `mtsched run` makes this process the scheduler, an agent or both, on one event loop. Whatever
 * must not inherit MPI's threads and descriptors is set up before MPI starts. */
#include "rank0/run.h"
#include "base/text.h"
#include "cli/commands.h"
#include "comm/launcher.h"
#include "comm/lone_transport.h"
#include "comm/mpi_transport.h"
#include "exec/affinity.h"
#include "os/printer.h"
#include "os/signals.h"
#include "os/worker.h"
#include "rank0/relay.h"
#include "site/batch.h"
#include "site/survey.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* An MPI library that runs out of memory as it starts may crash or hang, and names no cause. */
enum { START_BYTES = 128 << 20 };

struct roles {
    struct mt_run *run;
    struct mt_relay *relay; /* in place of the run, with --join */
    struct mt_node_agent *agent;
};

static void on_signal(void *context, int fd) {
    const struct roles *roles = context;
    for (int signal; (signal = mt_signals_next(fd)) != 0;) {
        if (roles->run)
            mt_run_signal(roles->run, signal);
        else if (roles->relay)
            mt_relay_signal(roles->relay, signal);
        else if (signal != SIGUSR1)
            mt_agent_interrupt(roles->agent);
    }
}

static const char *group_name(const struct mt_settings *settings, const struct mt_world *world) {
    if (settings->agent.hello.group)
        return settings->agent.hello.group;
    if (world->settings.groups_by_host)
        return world->host_name;
    if (mt_batch_job_id())
        return mt_batch_job_id();
    /* A rank that was started over ssh has none of the job's variables. */
    return world->settings.batch_job[0] ? world->settings.batch_job : "default";
}

/* Adds what this rank finds out about its host to what its options say. */
static void survey_host(const struct mt_world *world, struct mt_settings *settings,
                        mt_buf *survey) {
    struct mt_hello *hello = &settings->agent.hello;
    mt_survey_rank(survey, world->settings.batch_job[0] != '\0');
    if (world->surveys_host && !hello->error &&
        !mt_survey_machine(survey, world->host_name, &settings->error))
        hello->error = settings->error.text;
    *(world->is_agent ? &hello->survey : &settings->run.own_survey) =
        mt_reader_of(survey->at, survey->count);
    hello->host = world->host_name;
    hello->host_id = world->host_id;
}

static struct mt_dismissal play_roles(struct mt_world *world, const struct mt_settings *settings,
                                      struct mt_keeper *keeper, int signals) {
    struct mt_loop *loop = mt_loop_create();
    struct mt_memory_network *own = world->mpi ? NULL : mt_memory_network_create();
    struct mt_transport *transport =
        own ? mt_lone_transport_create(own, loop) : mt_mpi_transport_create(world, loop);
    struct roles roles = {0};
    if (world->is_agent)
        roles.agent = mt_agent_create(world, loop, transport, keeper, &settings->agent);
    else
        mt_keeper_dismiss(keeper);
    if (world->rank == 0 && settings->run.joins && !settings->run.error)
        roles.relay = mt_relay_create(world, loop, transport, &settings->run);
    else if (world->rank == 0)
        roles.run = mt_run_create(world, loop, transport, &settings->run);
    mt_loop_watch(loop, signals, on_signal, &roles);
    while ((roles.run && !mt_run_is_over(roles.run)) ||
           (roles.relay && !mt_relay_is_over(roles.relay)) ||
           (roles.agent && !mt_agent_is_done(roles.agent)))
        mt_loop_turn(loop);
    if (!own)
        mt_mpi_transport_drain(transport);
    struct mt_dismissal exit = {0};
    if (roles.agent)
        exit = mt_agent_destroy(roles.agent);
    if (roles.run)
        exit =
            (struct mt_dismissal){mt_run_all_ranks_live(roles.run), (int)mt_run_status(roles.run)};
    if (roles.relay)
        exit = mt_relay_exit(roles.relay);
    if (!exit.all_ranks_live)
        return exit;
    if (roles.run)
        mt_run_destroy(roles.run);
    else if (roles.relay)
        mt_relay_destroy(roles.relay);
    else
        exit.status = MT_EXIT_OK; /* or a launcher would report the failure once per rank */
    if (own)
        mt_memory_network_destroy(own);
    else
        mt_mpi_transport_destroy(transport);
    mt_loop_destroy(loop);
    return exit;
}

void *mt_discard_stdin(void *unused) {
    char data[1 << 14];
    while (read(STDIN_FILENO, data, sizeof data) > 0)
        continue;
    return unused;
}

static void start_discarding_stdin(void) {
    sigset_t all, before; /* the thread must take none of the run's signals */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_detach(mt_thread_start(mt_discard_stdin, NULL, MT_SMALL_STACK_BYTES));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int mt_command_run(struct mt_settings *settings) {
    if (settings->run.is_dry)
        return mt_dry_run(settings);
    struct mt_launcher launcher = mt_launcher_detect();
    const struct mt_run_author *author = settings->run.author;
    int64_t start_us = mt_now_us();
    /* Under a launcher even a rank with bad options joins in, or the others would wait for it. */
    if (settings->run.error && !launcher.is_present)
        return mt_usage_error(settings->run.error);
    if (launcher.is_present && !launcher.offers_mpi && mt_mpi_is_open_mpi())
        return mt_refuse_separate_worlds(launcher.size);
    if (!mt_has_room_for(START_BYTES))
        return mt_usage_error("out of memory: MPI needs 128 MiB to start; raise `ulimit -v`");
    /* Before any thread exists, so that all inherit the mask. */
    int signals = mt_stop_signals_open(0);
    signal(SIGCHLD, SIG_DFL);
    /* A launcher's binding suits ranks that compute. These mostly sleep, and should wake on
     * whichever core of the job is free. */
    mt_affinity_apply(mt_origin_affinity());
    struct mt_keeper *keeper = mt_keeper_start();
    if (!keeper) {
        mt_say("cannot start a process: %s", strerror(errno));
        return MT_EXIT_USAGE;
    }
    /* Threads start only now, or the keeper could inherit a lock that one of them held. */
    if (settings->discards_stdin)
        start_discarding_stdin();
    mt_printer_start();
    mt_buf shared_env = {0}, host_env = {0}, survey = {0};
    mt_env_add_shared(&shared_env);
    mt_env_add_host_specific(&host_env);
    settings->run.has_named_group = settings->agent.hello.group != NULL;
    settings->run.process_start_us = start_us;
    settings->agent.host_env = mt_words_of(&host_env);
    snprintf(settings->world.batch_job, sizeof settings->world.batch_job, "%s",
             mt_batch_job_id() ? mt_batch_job_id() : "");
    struct mt_world *world = mt_launcher_may_be_present() ? mt_world_start(settings->world)
                                                          : mt_world_alone(settings->world);
    mt_world_share(world, &shared_env);
    settings->run.env = settings->agent.job_env = mt_words_of(&shared_env);
    struct mt_dismissal exit = {true, MT_EXIT_USAGE};
    if (world->size == 1 && launcher.size > 1) {
        mt_refuse_separate_worlds(launcher.size);
    } else {
        settings->agent.hello.has_named_group = settings->agent.hello.group != NULL;
        settings->agent.hello.group = group_name(settings, world);
        mt_world_join_group(world, settings->agent.hello.group);
        survey_host(world, settings, &survey);
        exit = play_roles(world, settings, keeper, signals);
        if (author && world->rank == 0)
            exit.status = author->conclude(author->context, exit.status);
    }
    if (!exit.all_ranks_live) {
        fflush(NULL);
        _Exit(mt_finish_printing(exit.status, signals));
    }
    mt_world_finish(world, exit.status);
    MT_RELEASE(shared_env);
    MT_RELEASE(host_env);
    MT_RELEASE(survey);
    return mt_finish_printing(exit.status, signals);
}
