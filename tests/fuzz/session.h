/* A session on a job file, without files or processes. */
#ifndef MT_TESTS_FUZZ_SESSION_H
#define MT_TESTS_FUZZ_SESSION_H

#include "journal/history.h"
#include "sched/pool.h"

/* Two hosts of two agents each. */
struct mt_pool *fuzz_pool(void);

/* Resumes `jobs` from `history`, runs up to `most_ends` tasks with every third failing, and
 * returns the new journal. That is empty if the job file is refused or too large to run. */
mt_buf fuzz_session(struct mt_reader jobs, const struct mt_history *history, bool is_restart,
                    uint32_t most_ends);

/* Aborts unless the journal reads back without damage. */
void fuzz_require_intact(const mt_buf *journal);

/* The job file that the journal seeds come from. It has every kind of definition. */
struct mt_reader fuzz_journal_jobs(void);

/* The bytes as a reader gets them from a file. False if they are not text. */
bool fuzz_decode(struct mt_reader bytes, mt_buf *text);

#endif
