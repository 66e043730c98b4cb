/* One start of the run: its processes, the hosts that join, and the faults that strike. */
#include "os/files.h"
#include "simulation.h"
#include "site/survey.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HEARTBEAT_TIMEOUT_US (16 * MT_SECOND_US)
enum { MOST_EVENTS = 200000, CORES = 8, MOST_DESCRIPTORS = 16 };

static struct session {
    struct mt_memory_network *network;
    processes all;
    struct mt_run_options options;
    uint32_t hosts, jobs;
    int status; /* -1 until rank 0 exits */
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

static struct mt_loop *add_process(void) {
    struct mt_loop *process = mt_alloc(1, sizeof *process);
    process->world = (struct mt_world){.rank = (uint32_t)session.all.count,
                                       .has_threads = true,
                                       .settings.heartbeat_timeout_us = HEARTBEAT_TIMEOUT_US};
    process->end_us = MT_NEVER;
    MT_PUSH(session.all, process);
    return process;
}

static void start_agent(struct mt_loop *process, struct mt_transport *transport) {
    process->keeper = keeper_create(process);
    process->agent =
        mt_agent_create(&process->world, process, transport, process->keeper, &process->options);
}

/* Returns the transport of its first agent. */
static struct mt_transport *add_host(const struct host_kind *kind, uint32_t job,
                                     int64_t time_left_us) {
    static mt_buf rank_survey;
    if (rank_survey.count == 0)
        mt_survey_rank(&rank_survey, false);
    uint32_t agents = 0, host = session.hosts++;
    while (kind->slots[agents])
        agents++;
    bool fails_everything = !scenario.is_calm && below(6) == 0;
    struct mt_transport *first = NULL;
    for (uint32_t i = 0; i < agents; i++) {
        struct mt_loop *process = add_process();
        snprintf(process->world.host_name, sizeof process->world.host_name, "h%u", host);
        process->world.is_agent = true;
        process->fails_everything = fails_everything;
        process->end_us = time_left_us == MT_NEVER ? MT_NEVER : mt_now_us() + time_left_us;
        for (const char *const *resource = kind->resources; *resource; resource++)
            mt_words_add(&process->resources, *resource);
        mt_buf_add(&process->survey, rank_survey.at, rank_survey.count);
        if (i == 0)
            add_machine_survey(&process->survey);
        process->options.hello =
            (struct mt_hello){.host = process->world.host_name,
                              .group = kind->group,
                              .job = job,
                              .host_id = job > 0 ? 0 : host,
                              .agents_on_host = agents,
                              .time_left_us = time_left_us,
                              .slots = kind->slots[i],
                              .speed = 1 + (kind->group[0] == 'b'),
                              .memory_bytes = kind->memory_gib * 1024 * MT_MIB,
                              .resources = mt_words_of(&process->resources),
                              .survey = mt_reader_of(process->survey.at, process->survey.count)};
        struct mt_transport *transport = mt_memory_network_attach(session.network);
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

static void start_job(void) {
    write_job_file();
    session = (struct session){.network = mt_memory_network_create(), .status = -1};
    invent_options(&session.options);
    /* Rank 0 is an agent too if it is alone on its host. */
    const struct host_kind *first = invent_host(0);
    struct mt_transport *transport = NULL;
    if (first->slots[1] > 0 || below(2)) {
        add_process();
        transport = mt_memory_network_attach(session.network);
    }
    struct mt_transport *first_agent = add_host(first, 0, MT_NEVER);
    for (uint32_t hosts = scenario.is_calm ? 2 : 1 + below(3); session.hosts < hosts;)
        add_host(invent_host(session.hosts), 0, MT_NEVER);
    struct mt_loop *rank0 = session.all.at[0];
    rank0->world.size = (uint32_t)session.all.count;
    rank0->run =
        mt_run_create(&rank0->world, rank0, transport ? transport : first_agent, &session.options);
}

static size_t kill_process(struct mt_loop *process, bool leaves_notice) {
    bool has_keeper = process->keeper && !process->is_dead;
    process->is_dead = true;
    return has_keeper ? keeper_kill(process->keeper, leaves_notice) : 0;
}

static void harm(struct mt_loop *process) {
    uint32_t kind = below(8);
    if (process->is_dead)
        return;
    if (kind < 4 && (!process->run || kind == 0)) {
        tally->agents_killed += !process->run;
        kill_process(process, below(2));
    } else if (kind < 6) {
        tally->agents_cut_off += !process->run;
        process->is_cut_off = true;
    } else if (process->run) {
        tally->signals++;
        mt_run_signal(process->run, kind == 6 ? SIGTERM : SIGUSR1);
    } else if (kind == 6) {
        tally->signals++;
        mt_agent_interrupt(process->agent);
    } else {
        keeper_starve(process->keeper);
    }
    process->turn_at_us = 0;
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
    if (kind < 3) {
        const struct host_kind *host = invent_host(MT_NONE);
        add_host(host, ++session.jobs,
                 below(2) ? MT_NEVER : MT_SECOND_US + below(4 * MT_SECOND_US));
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
                   (!process->agent || mt_agent_is_done(process->agent))) {
            if (process->agent)
                mt_agent_destroy(process->agent);
            if (process->run)
                session.status = (int)mt_run_status(process->run);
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
    start_job();
    uint32_t strikes = below(scenario.is_calm ? 3 : 12), rarity = 20U << below(5);
    int64_t next_end_us = MT_NEVER;
    for (uint32_t events = 0; end_processes(&next_end_us); events++, next_end_us = MT_NEVER) {
        expect(events < MOST_EVENTS, "the run does not end");
        /* Most faults wait for the run to begin, or few sessions would get that far. */
        if (strikes > 0 && !session.all.at[0]->is_dead &&
            below(truth_workload() ? rarity : 500) == 0) {
            strikes--;
            strike();
        } else {
            run_next_event(&session.all, session.network, next_end_us);
        }
    }
    for (int fd = STDERR_FILENO + 1; fd < MOST_DESCRIPTORS; fd++)
        close(fd);
    if (session.status < 0)
        truth_cut_journal();
    truth_end_session(session.status);
    suspend_all(MT_SECOND_US);
}
