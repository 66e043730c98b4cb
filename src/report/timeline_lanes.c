/* Gives each stretch lanes on its agents, in one sweep through time. */
#include "base/heap.h"
#include "report/timeline.h"

#include <string.h>

struct gap {
    uint32_t first, count;
};

/* An agent's free lanes. */
struct room {
    MT_VEC(struct gap) gaps; /* ascending, and never touching */
    uint32_t free;
};

struct layout {
    struct mt_timeline *timeline;
    MT_VEC(struct room) rooms;
    struct mt_heap ends;        /* of blocks that hold lanes */
    uint32_t *last_first_block; /* by task, plus one: where its latest stretch's blocks begin */
};

static void insert_gap(struct room *room, size_t index, struct gap gap) {
    MT_PUSH(room->gaps, gap);
    memmove(room->gaps.at + index + 1, room->gaps.at + index,
            (room->gaps.count - index - 1) * sizeof gap);
    room->gaps.at[index] = gap;
}

static void remove_gap(struct room *room, size_t index) {
    memmove(room->gaps.at + index, room->gaps.at + index + 1,
            (--room->gaps.count - index) * sizeof *room->gaps.at);
}

static void free_lanes(struct room *room, struct gap gap) {
    size_t index = 0;
    while (index < room->gaps.count && room->gaps.at[index].first < gap.first)
        index++;
    insert_gap(room, index, gap);
    room->free += gap.count;
    for (size_t later = index + 1; later > 0 && later >= index; later--) {
        struct gap *before = &room->gaps.at[later - 1];
        if (later < room->gaps.count && before->first + before->count == before[1].first) {
            before->count += before[1].count;
            remove_gap(room, later);
        }
    }
}

static struct room *room_of(struct layout *layout, uint32_t agent) {
    while (layout->rooms.count <= agent) {
        uint32_t lanes = layout->timeline->agents.at[layout->rooms.count].lanes;
        MT_PUSH(layout->rooms, (struct room){0});
        if (lanes > 0)
            free_lanes(&MT_LAST(layout->rooms), (struct gap){0, lanes});
    }
    return &layout->rooms.at[agent];
}

/* `block` lies within the gap at `index`. */
static void occupy(struct layout *layout, size_t index, struct mt_block block) {
    struct mt_timeline *timeline = layout->timeline;
    struct room *room = room_of(layout, block.agent);
    struct gap gap = room->gaps.at[index];
    uint32_t past = block.first_lane + block.lanes;
    remove_gap(room, index);
    if (past < gap.first + gap.count)
        insert_gap(room, index, (struct gap){past, gap.first + gap.count - past});
    if (gap.first < block.first_lane)
        insert_gap(room, index, (struct gap){gap.first, block.first_lane - gap.first});
    room->free -= block.lanes;
    mt_heap_push(&layout->ends,
                 (struct mt_heap_entry){.key.first = timeline->stretches.at[block.stretch].end_us,
                                        .id = (uint32_t)timeline->blocks.count});
    MT_PUSH(timeline->blocks, block);
}

/* Takes the lanes in one piece if a gap is wide enough, and otherwise in several. */
static void take_lanes(struct layout *layout, uint32_t stretch, uint32_t agent, uint32_t wanted) {
    struct room *room = room_of(layout, agent);
    if (room->free < wanted) {
        uint32_t *lanes = &layout->timeline->agents.at[agent].lanes, more = wanted - room->free;
        free_lanes(room, (struct gap){*lanes, more});
        *lanes += more;
    }
    while (wanted > 0) {
        size_t index = 0;
        while (index < room->gaps.count && room->gaps.at[index].count < wanted)
            index++;
        index = index < room->gaps.count ? index : 0;
        MT_ASSERT(room->gaps.at);
        struct gap gap = room->gaps.at[index];
        occupy(layout, index,
               (struct mt_block){stretch, agent, gap.first, MT_MIN(gap.count, wanted)});
        wanted -= MT_MIN(gap.count, wanted);
    }
}

/* Spreads a stretch's slots over its agents, filling them in turn as the scheduler does. Each later
 * agent is left at least one slot, and no more than it has. */
static void place_anew(struct layout *layout, uint32_t id) {
    struct mt_timeline *timeline = layout->timeline;
    const struct mt_stretch *stretch = &timeline->stretches.at[id];
    int64_t slots_left = stretch->slots, later_sites = 0, later_slots = 0;
    for (struct mt_reader sites = stretch->sites; sites.left > 0 && !sites.bad; later_sites++) {
        uint32_t agent = mt_timeline_agent(timeline, stretch->session, mt_get_site(&sites).rank);
        later_slots += timeline->agents.at[agent].slots;
    }
    /* With more agents than slots, the first only started the task, on the slots of the others. */
    bool skips_first = slots_left > 0 && later_sites > slots_left;
    for (struct mt_reader sites = stretch->sites; later_sites-- > 0; skips_first = false) {
        uint32_t agent = mt_timeline_agent(timeline, stretch->session, mt_get_site(&sites).rank);
        int64_t slots = timeline->agents.at[agent].slots,
                busy = timeline->agents.at[agent].lanes - room_of(layout, agent)->free;
        later_slots -= slots;
        if (skips_first)
            continue;
        int64_t share = MT_MAX(slots - busy, slots_left - later_slots);
        share = MT_MAX(MT_MIN(share, slots_left - later_sites), 1);
        take_lanes(layout, id, agent, (uint32_t)share);
        slots_left -= share;
    }
}

/* A suspension, and the work after it, stay in the attempt's lanes if they can. */
static void place_again(struct layout *layout, uint32_t id, struct mt_block block) {
    block.stretch = id;
    if (layout->timeline->stretches.at[id].kind == MT_STRETCH_SUSPENDED) {
        MT_PUSH(layout->timeline->blocks, block);
        return;
    }
    const struct room *room = room_of(layout, block.agent);
    MT_EACH (gap, room->gaps) {
        if (gap->first <= block.first_lane &&
            block.first_lane + block.lanes <= gap->first + gap->count) {
            occupy(layout, (size_t)(gap - room->gaps.at), block);
            return;
        }
    }
    take_lanes(layout, id, block.agent, block.lanes);
}

static void place(struct layout *layout, uint32_t id) {
    const struct mt_timeline *timeline = layout->timeline;
    const struct mt_stretch *stretch = &timeline->stretches.at[id];
    size_t earlier = layout->last_first_block[stretch->task], first = timeline->blocks.count;
    uint32_t before = earlier > 0 ? timeline->blocks.at[earlier - 1].stretch : MT_NONE;
    if (before != MT_NONE && timeline->stretches.at[before].sites.at == stretch->sites.at)
        for (size_t i = earlier - 1; i < first && timeline->blocks.at[i].stretch == before; i++)
            place_again(layout, id, timeline->blocks.at[i]);
    else
        place_anew(layout, id);
    if (timeline->blocks.count > first)
        layout->last_first_block[stretch->task] = (uint32_t)first + 1;
}

void mt_timeline_lay_out(struct mt_timeline *timeline) {
    size_t tasks = 0;
    MT_EACH (stretch, timeline->stretches)
        tasks = MT_MAX(tasks, (size_t)stretch->task + 1);
    struct layout layout = {.timeline = timeline,
                            .last_first_block = mt_alloc(tasks, sizeof(uint32_t))};
    for (uint32_t id = 0; id < timeline->stretches.count; id++) {
        while (layout.ends.count > 0 &&
               layout.ends.at[0].key.first <= timeline->stretches.at[id].start_us) {
            const struct mt_block *block = &timeline->blocks.at[mt_heap_pop(&layout.ends).id];
            free_lanes(room_of(&layout, block->agent),
                       (struct gap){block->first_lane, block->lanes});
        }
        place(&layout, id);
    }
    MT_EACH (room, layout.rooms)
        MT_RELEASE(room->gaps);
    MT_RELEASE(layout.rooms);
    MT_RELEASE(layout.ends);
    free(layout.last_first_block);
}
