/* Says which tasks an edge of the kind MT_AFTER_EACH joins.
 *
 * Without a join, an element has one partner, by position. With one, each task on either side is in
 * a group or in none, and a task waits for all source tasks of its group. So the memory that an
 * edge takes grows with its tasks, and not with their pairs. A single task has the position 0. */
#ifndef MT_MODEL_JOIN_H
#define MT_MODEL_JOIN_H

#include "model/command.h"

struct mt_join_side {
    uint32_t count;
    uint32_t *group_of; /* by position; MT_NONE for a task that the edge leaves alone */
    uint32_t *members;  /* positions, by group and then ascending */
    uint32_t *first;    /* by group, and one more: where its members begin */
};

struct mt_join {
    struct mt_words on; /* the columns that are compared; none for whole items */
    uint32_t group_count;
    struct mt_join_side from, to;
};

/* Some tasks of one definition. */
struct mt_partners {
    uint32_t first_task, count;
    const uint32_t *positions; /* NULL if the tasks follow one another */
};

static inline uint32_t mt_partner_at(struct mt_partners partners, uint32_t index) {
    return partners.first_task + (partners.positions ? partners.positions[index] : index);
}

/* Takes over `group_of`, which has `count` groups that are below `group_count`, or MT_NONE. */
void mt_join_side_fill(struct mt_join_side *side, uint32_t *group_of, uint32_t count,
                       uint32_t group_count);
/* Frees the sides. `join` may be NULL. */
void mt_join_release(struct mt_join *join);
/* The members of a group, or none for MT_NONE. */
struct mt_partners mt_join_members(const struct mt_join_side *side, uint32_t group,
                                   uint32_t first_task);

/* Gives the edge that was added last a join on these columns, or on whole items if none. */
void mt_workload_join_last_edge(struct mt_workload *workload, struct mt_words on);
/* Checks that every element of `def` has a partner in `source`, and fills in the edge's join. */
bool mt_edge_pair_up(const struct mt_edge *edge, const struct mt_def *def,
                     const struct mt_def *source, struct mt_error *error);

/* The task of the array `other` that stands where `task` does in `def`, or MT_NONE. An element
 * of a range goes by its number, and an item by the place where it stands in its list, from 1. */
uint32_t mt_def_partner(const struct mt_def *def, uint32_t task, const struct mt_def *other);
/* The tasks that `task` waits for through a resolved edge of any kind. */
struct mt_partners mt_edge_awaited(const struct mt_workload *workload, const struct mt_edge *edge,
                                   uint32_t task);

#endif
