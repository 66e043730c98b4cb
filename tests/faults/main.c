/*   fault_simulation [--seeds N] [--first-seed S]
 *
 * With one seed, it shows what the run prints. */
#include "base/random.h"
#include "os/files.h"
#include "simulation.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Seeds run in child processes, which bounds the memory that killed sessions leave, and lets the
 * parent name the failing seed however it dies. */
enum { SEEDS_PER_CHILD = 20, SEEDS_THAT_MEET_EVERYTHING = 200 };

struct shared {
    struct tally tally;
    int64_t seed;
};

struct tally *tally;
struct scenario scenario;
static struct mt_random choices;

uint32_t below(uint64_t limit) {
    return mt_random_below(&choices, (uint32_t)limit);
}

void give_up(const char *format, ...) {
    fflush(NULL);
    va_list args;
    va_start(args, format);
    vdprintf(STDERR_FILENO, format, args);
    va_end(args);
    dprintf(STDERR_FILENO, ", at %" PRId64 " us\n", mt_now_us());
    _exit(1);
}

static void run_seed(int64_t seed) {
    choices = (struct mt_random){.seed = (uint64_t)seed};
    scenario = (struct scenario){.may_cancel = seed % 3 == 0, .has_submitters = seed % 6 == 5};
    mt_remove_tree(RUN_DIR);
    reset_clock();
    truth_reset();
    if (scenario.has_submitters)
        submitters_invent_jobs();
    else
        invent_jobs();
    for (uint32_t sessions = 2 + below(4); sessions > 0; sessions--) {
        scenario.is_calm = sessions == 1;
        run_session();
    }
    if (truth_put_off_a_failure())
        run_session();
}

static bool run_child(struct shared *shared, int64_t first, int64_t end, bool is_quiet) {
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (is_quiet)
            stdout = stderr = fopencookie(NULL, "w", (cookie_io_functions_t){0});
        for (shared->seed = first; shared->seed < end; shared->seed++)
            run_seed(shared->seed);
        fflush(NULL);
        _exit(0);
    }
    int status = 1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool print_tally(bool must_meet_everything) {
    bool has_met_everything = true;
#define PRINT_TALLY(name)                                                                          \
    printf("%12" PRIu64 " %s\n", tally->name, #name);                                              \
    has_met_everything &= tally->name > 0;
    TALLIES(PRINT_TALLY)
    return has_met_everything || !must_meet_everything;
}

int main(int argc, char **argv) {
    int64_t seeds = 400, first_seed = 1;
    struct mt_error error = {"usage: fault_simulation [--seeds N] [--first-seed S]"};
    for (int i = 1; i < argc; i += 2) {
        int64_t *value = strcmp(argv[i], "--seeds") == 0        ? &seeds
                         : strcmp(argv[i], "--first-seed") == 0 ? &first_seed
                                                                : NULL;
        if (!value || i + 1 == argc ||
            !mt_parse_integer(argv[i + 1], 1, INT64_C(1) << 52, value, &error)) {
            fprintf(stderr, "%s\n", error.text);
            return 2;
        }
    }
    /* A batch job around the test must not become the simulated run's. */
    environ[0] = NULL;
    char folder[] = "/dev/shm/mtsched-faults.XXXXXX";
    struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect(shared != MAP_FAILED && mkdtemp(folder) && chdir(folder) == 0, "cannot use %s", folder);
    tally = &shared->tally;
    bool passes = true;
    for (int64_t seed = first_seed, end = first_seed + seeds; passes && seed < end;
         seed += SEEDS_PER_CHILD)
        passes = run_child(shared, seed, MT_MIN(seed + SEEDS_PER_CHILD, end), seeds > 1);
    mt_remove_tree(folder);
    if (!passes)
        fprintf(stderr, "To replay: %s --seeds 1 --first-seed %" PRId64 "\n", argv[0],
                shared->seed);
    return !passes || !print_tally(seeds >= SEEDS_THAT_MEET_EVERYTHING);
}
