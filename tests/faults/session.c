/* One start of the run: its processes, the jobs that join, and the faults that strike. */
#include "os/files.h"
#include "simulation.h"
#include "site/survey.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HEARTBEAT_TIMEOUT_US (16 * MT_SECOND_US)
enum { MOST_EVENTS = 400000, CORES = 8, MOST_DESCRIPTORS = 64 };

static struct session {
    processes all;
    struct mt_run_options options;
    uint32_t hosts;
    uint64_t attempts_on_joined_before;
    int status; /* -1 until a leader exits */
} session;

static void add_machine_survey(mt_buf *survey) {
    mt_buf cores = {0};
    for (uint32_t core = 0; core < CORES; core++) {
        mt_put_uint(&cores, core / (CORES / 2));
        mt_put_bytes(&cores, &(uint8_t){(uint8_t)core}, 1);
    }
    mt_put_machine_survey(
        survey, &(struct mt_machine_survey){.all_cores = CORES,
                                            .memory_bytes = MT_MIB,
                                            .cores = mt_reader_of(cores.at, cores.count)});
    MT_RELEASE(cores);
}

static struct mt_loop *add_process(struct job *job) {
    struct mt_loop *process = mt_alloc(1, sizeof *process);
    process->job = job;
    process->world = (struct mt_world){.rank = (uint32_t)job->ranks.count,
                                       .has_threads = true,
                                       .settings.heartbeat_timeout_us = HEARTBEAT_TIMEOUT_US};
    process->end_us = job->has_joined && job->options.walltime_us > 0
                          ? mt_now_us() + job->options.walltime_us
                          : MT_NEVER;
    MT_PUSH(session.all, process);
    MT_PUSH(job->ranks, process);
    return process;
}

static void start_agent(struct mt_loop *process, struct mt_transport *transport) {
    process->keeper = keeper_create(process);
    process->agent =
        mt_agent_create(&process->world, process, transport, process->keeper, &process->options);
}

/* Returns the transport of its first agent. */
static struct mt_transport *add_host(struct job *job, const struct host_kind *kind) {
    static mt_buf rank_survey;
    if (rank_survey.count == 0)
        mt_survey_rank(&rank_survey, false);
    uint32_t agents = 0, host = session.hosts++;
    uint32_t host_id =
        job->ranks.count == 1 && !job->ranks.at[0]->agent ? 0 : (uint32_t)job->ranks.count;
    while (kind->slots[agents])
        agents++;
    bool fails_everything = !scenario.is_calm && below(6) == 0;
    struct mt_transport *first = NULL;
    for (uint32_t i = 0; i < agents; i++) {
        struct mt_loop *process = add_process(job);
        snprintf(process->world.host_name, sizeof process->world.host_name, "h%u", host);
        process->world.is_agent = true;
        process->fails_everything = fails_everything;
        for (const char *const *resource = kind->resources; *resource; resource++)
            mt_words_add(&process->resources, *resource);
        mt_buf_add(&process->survey, rank_survey.at, rank_survey.count);
        if (i == 0)
            add_machine_survey(&process->survey);
        process->options.hello =
            (struct mt_hello){.host = process->world.host_name,
                              .group = kind->group,
                              .has_named_group = true,
                              .host_id = host_id,
                              .slots = kind->slots[i],
                              .speed = 1 + (kind->group[0] == 'b'),
                              .memory_bytes = kind->memory_gib * 1024 * MT_MIB,
                              .resources = mt_words_of(&process->resources),
                              .survey = mt_reader_of(process->survey.at, process->survey.count)};
        struct mt_transport *transport = mt_memory_network_attach(job->network);
        start_agent(process, transport);
        first = first ? first : transport;
    }
    return first;
}

static void write_job_file(void) {
    mt_buf text = {0};
    bool is_whole = scenario.is_calm || scenario.unsubmitted_at == 0;
    mt_buf_add(&text, scenario.jobs.at, is_whole ? scenario.jobs.count : scenario.unsubmitted_at);
    mt_buf_add_text(&text, is_whole ? "" : "]");
    expect(mt_write_file(JOB_FILE, text.at, text.count), "cannot write the job file");
    MT_RELEASE(text);
}

static void start_job(struct mt_run_options options, uint32_t hosts) {
    struct job *job = mt_alloc(1, sizeof *job);
    *job = (struct job){.network = mt_memory_network_create(),
                        .options = options,
                        .has_joined = session.all.count > 0};
    /* Rank 0 is an agent too if it is alone on its host. */
    const struct host_kind *first = invent_host(job->has_joined ? MT_NONE : 0);
    struct mt_transport *transport = NULL;
    if (first->slots[1] > 0 || below(2)) {
        add_process(job);
        transport = mt_memory_network_attach(job->network);
    }
    struct mt_transport *first_agent = add_host(job, first);
    while (--hosts > 0)
        add_host(job, invent_host(job->has_joined ? MT_NONE : session.hosts));
    MT_EACH (process, job->ranks)
        (*process)->world.size = (uint32_t)job->ranks.count;
    MT_ASSERT(job->ranks.at);
    struct mt_loop *rank0 = job->ranks.at[0];
    transport = transport ? transport : first_agent;
    if (!job->has_joined)
        links_reset(rank0);
    if (options.joins)
        rank0->relay = mt_relay_create(&rank0->world, rank0, transport, &job->options);
    else
        rank0->run = mt_run_create(&rank0->world, rank0, transport, &job->options);
}

/* In a calm session the first job stays to the end, since only it fits every task. */
static void start_first_job(void) {
    write_job_file();
    session = (struct session){.attempts_on_joined_before = tally->attempts_on_agents_that_joined,
                               .status = -1};
    invent_options(&session.options);
    session.options.joins = below(2);
    session.options.idle_timeout_us = scenario.is_calm || below(2) ? MT_NEVER : below(MT_SECOND_US);
    start_job(session.options, scenario.is_calm ? 2 : 1 + below(3));
}

static void start_further_job(void) {
    struct mt_run_options options = session.options;
    options.joins = true;
    options.process_start_us = mt_now_us();
    options.walltime_us = below(2) ? 0 : MT_SECOND_US + below(4 * MT_SECOND_US);
    options.idle_timeout_us = below(3) ? MT_NEVER : below(MT_SECOND_US);
    start_job(options, 1 + below(2));
}

static size_t kill_process(struct mt_loop *process, bool leaves_notice) {
    bool has_keeper = process->keeper && !process->is_dead;
    process->is_killed |= !process->is_dead;
    process->is_dead = true;
    return has_keeper ? keeper_kill(process->keeper, leaves_notice) : 0;
}

static void harm(struct mt_loop *process) {
    uint32_t kind = below(8);
    bool is_rank0 = process->world.rank == 0;
    if (process->is_dead)
        return;
    if (kind < 4 && (!is_rank0 || kind == 0)) {
        tally->agents_killed += !is_rank0;
        kill_process(process, below(2));
    } else if (kind < 6) {
        tally->agents_cut_off += !is_rank0;
        process->is_cut_off = true;
    } else if (process->run) {
        tally->signals++;
        mt_run_signal(process->run, kind == 6 ? SIGTERM : SIGUSR1);
    } else if (process->relay) {
        tally->signals++;
        mt_relay_signal(process->relay, kind == 6 ? SIGTERM : SIGUSR1);
    } else if (kind == 6) {
        tally->signals++;
        mt_agent_interrupt(process->agent);
    } else {
        keeper_starve(process->keeper);
    }
    process->turn_at_us = 0;
}

static void harm_job(struct job *job) {
    struct mt_loop *rank0 = job->ranks.at[0];
    uint32_t kind = below(8);
    if (kind < 3) {
        bool leaves_notices = below(2);
        tally->jobs_killed++;
        MT_EACH (process, job->ranks)
            kill_process(*process, leaves_notices);
    } else if (kind == 3) {
        tally->jobs_cut_off++;
        job->is_cut_off = true;
    } else if (kind < 6 && !rank0->agent) {
        /* The memory transport cannot hold messages back, so its agents never hear it again. */
        tally->leaders_frozen += rank0 == links_leader();
        rank0->is_cut_off = true;
        rank0->frozen_until_us = mt_now_us() + below(6 * HEARTBEAT_TIMEOUT_US);
    } else if (!rank0->is_dead) {
        int signal = below(2) ? SIGTERM : SIGUSR1;
        rank0->run ? mt_run_signal(rank0->run, signal) : mt_relay_signal(rank0->relay, signal);
        wake(rank0);
    }
}

/* An agent whose deadline passes meanwhile dies with its tasks, which is not calm. */
static void suspend(void) {
    MT_EACH (process, session.all)
        if (scenario.is_calm && (*process)->end_us != MT_NEVER)
            return;
    tally->suspensions++;
    suspend_all(below(10 * HEARTBEAT_TIMEOUT_US));
}

/* A calm session has only the events that must cost it nothing. */
static void strike(void) {
    uint32_t kind = below(scenario.is_calm ? 4 : 16);
    bool has_several_jobs = MT_LAST(session.all)->job->has_joined;
    /* Most of these wait until another job works, and so could take over. */
    bool has_heir = tally->attempts_on_agents_that_joined > session.attempts_on_joined_before;
    if (!scenario.is_calm && has_several_jobs && below(6) < (has_heir ? 4U : 1U)) {
        harm_job((below(3) ? links_leader() : session.all.at[below(session.all.count)])->job);
    } else if (kind < 3) {
        start_further_job();
    } else if (kind == 3) {
        suspend();
    } else if (kind < 9) {
        request_something();
    } else if (kind < 14) {
        harm(session.all.at[below(session.all.count)]);
    } else {
        MT_EACH (process, session.all)
            kill_process(*process, false);
    }
}

/* Ends the processes whose time has come. Returns whether any is left, and lowers `*next_end_us`.
 */
static bool end_processes(int64_t *next_end_us) {
    bool any_lives = false;
    MT_EACH (each, session.all) {
        struct mt_loop *process = *each;
        if (process->is_dead)
            continue;
        if (mt_now_us() >= process->end_us) {
            tally->agents_at_their_deadline++;
            size_t killed = kill_process(process, below(2));
            expect(killed == 0 || !scenario.is_calm,
                   "tasks still ran at the deadline of the agent at %u", process->world.rank);
        } else if ((!process->run || mt_run_is_over(process->run)) &&
                   (!process->relay || mt_relay_is_over(process->relay)) &&
                   (!process->agent || mt_agent_is_done(process->agent))) {
            if (process->agent)
                mt_agent_destroy(process->agent);
            if (process == links_leader())
                session.status = process->run ? (int)mt_run_status(process->run)
                                              : mt_relay_exit(process->relay).status;
            process->is_dead = true;
        } else {
            any_lives = true;
            *next_end_us = MT_MIN(*next_end_us, process->end_us);
        }
    }
    return any_lives;
}

/* The memory of a session is left behind, as by a process that ends. Its files are closed. */
void run_session(void) {
    tally->sessions++;
    truth_begin_session();
    requests_reset();
    start_first_job();
    for (uint32_t jobs = below(2) ? 0 : 1 + below(2); jobs > 0; jobs--)
        start_further_job();
    uint32_t strikes = below(scenario.is_calm ? 3 : 12), rarity = 20U << below(5);
    int64_t next_end_us = MT_NEVER;
    for (uint32_t events = 0; end_processes(&next_end_us); events++, next_end_us = MT_NEVER) {
        expect(events < MOST_EVENTS, "the run does not end");
        /* Most faults wait for the run to begin, or few sessions would get that far. */
        if (strikes > 0 && below(truth_workload() ? rarity : 500) == 0) {
            strikes--;
            strike();
        } else {
            run_next_event(&session.all, next_end_us);
        }
    }
    for (int fd = STDERR_FILENO + 1; fd < MOST_DESCRIPTORS; fd++)
        close(fd);
    if (links_leader()->is_killed)
        session.status = -1;
    if (session.status < 0)
        truth_cut_journal();
    truth_end_session(session.status);
    suspend_all(MT_SECOND_US);
}
