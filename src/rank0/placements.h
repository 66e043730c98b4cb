/* The core grants a booking numbers of slots and GPUs. This chooses which cores those are, and says
 * which cores and devices each of its processes gets. */
#ifndef MT_RANK0_PLACEMENTS_H
#define MT_RANK0_PLACEMENTS_H

#include "rank0/hosts.h"

struct mt_placements;

struct mt_placements *mt_placements_create(const struct mt_run_context *run, mt_hosts *hosts);
void mt_placements_destroy(struct mt_placements *placements);

void mt_placements_take(struct mt_placements *placements, uint32_t booking);
/* A paused task keeps its cores, and others may use them meanwhile. */
void mt_placements_set_paused(struct mt_placements *placements, uint32_t booking, bool is_paused);
void mt_placements_give_back(struct mt_placements *placements, uint32_t booking);

/* How many processes the member of a booking starts, counting from its grant's first member. */
size_t mt_placements_count(const struct mt_placements *placements, uint32_t booking, size_t member);
/* Valid until the booking is given back. */
struct mt_placement mt_placement_of(const struct mt_placements *placements, uint32_t booking,
                                    size_t member, size_t process);

/* The member's share of the task's processes. Under "launch": "root" its own mpirun starts them. */
uint32_t mt_member_processes(const struct mt_workload *workload, const struct mt_def *def,
                             const struct mt_member *member);

#endif
