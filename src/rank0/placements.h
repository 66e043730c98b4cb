/* Chooses the cores and GPUs of each process. The scheduler grants a booking only a number of slots
 * and its GPUs. A booking keeps the cores chosen here until it is given back. */
#ifndef MT_RANK0_PLACEMENTS_H
#define MT_RANK0_PLACEMENTS_H

#include "rank0/hosts.h"

struct mt_placements;

struct mt_placements *mt_placements_create(const struct mt_run_context *run, mt_hosts *hosts);
void mt_placements_destroy(struct mt_placements *placements);

void mt_placements_take(struct mt_placements *placements, uint32_t booking);
/* These two carry a booking's cores over to the run's next leader. */
void mt_placements_put_cores(const struct mt_placements *placements, uint32_t booking, mt_buf *out);
void mt_placements_adopt(struct mt_placements *placements, uint32_t booking, const mt_ids *cores);
/* A paused task keeps its cores, and others may use them meanwhile. */
void mt_placements_set_paused(struct mt_placements *placements, uint32_t booking, bool is_paused);
void mt_placements_give_back(struct mt_placements *placements, uint32_t booking);

/* For mt_placement_of, a little later. */
void mt_placements_prefetch(const struct mt_placements *placements, uint32_t booking);
/* How many processes the member of a booking starts, counting from its grant's first member. */
size_t mt_placements_count(const struct mt_placements *placements, uint32_t booking, size_t member);
/* Valid until the booking is given back. */
struct mt_placement mt_placement_of(const struct mt_placements *placements, uint32_t booking,
                                    size_t member, size_t process);

/* Returns the member's share of the task's processes, whether mtsched or an mpirun starts them. */
uint32_t mt_member_processes(const struct mt_workload *workload, const struct mt_def *def,
                             const struct mt_member *member);

#endif
