/* cmocka, and builders that the unit tests share. */
#ifndef MT_TESTS_SUPPORT_H
#define MT_TESTS_SUPPORT_H

#include "base/units.h"
#include "model/workload.h"
#include "sched/pool.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define EACH_ROW(row, table)                                                                       \
    for (const __typeof__((table)[0]) *(row) = (table); (row) < (table) + MT_COUNT_OF(table);      \
         (row)++)

/* Like cmocka's assertions, but with a message, and known to the analyzer not to return. */
#define expect(condition, ...) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, __VA_ARGS__))
#define expect_part(text, part)                                                                    \
    expect(strstr(text, part), "\"%s\" does not contain \"%s\"", text, part)
_Noreturn void give_up(const char *file, int line, const char *format, ...) MT_PRINTF(3, 4);

/* A copy with " for every '. */
char *with_double_quotes(const char *original);
/* Reads a job file written with ' for ", as "jobs.json". The result is not linked. */
struct mt_workload *parse_jobs(const char *jobs, struct mt_error *error);
struct mt_workload *linked_jobs(const char *jobs);
uint32_t task_named(const struct mt_workload *workload, const char *id);

/* Hosts are separated by ';'. Each has settings (gpus=2, memory=4G, group=a, speed=2, NAME=3 for
 * a resource, +NAME=3 for a shared one), then its agents' slots ("4 4", or "2*4"). */
struct mt_pool *build_pool(const char *cluster, enum mt_slot_policy policy,
                           struct mt_names *resources);

uint32_t random_below(uint64_t *seed, uint64_t limit);

/* A group's set-up and tear-down: the tests run in a new, empty folder. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);
void write_text(const char *path, const char *text);

#endif
