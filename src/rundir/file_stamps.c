#include "rundir/file_stamps.h"

#include "base/hash.h"
#include "base/units.h"
#include "os/loop.h"

#include <unistd.h>

struct mt_viewpoint mt_viewpoint_here(const char *start_dir) {
    char name[256] = {0};
    gethostname(name, sizeof name - 1);
    struct mt_viewpoint viewpoint = {.host = (uint32_t)mt_hash_text(name)};
    mt_map_put(&viewpoint.is_local, mt_file_look(start_dir, 0).device, false);
    return viewpoint;
}

void mt_viewpoint_release(struct mt_viewpoint *viewpoint) {
    mt_map_release(&viewpoint->is_local);
}

struct mt_file_stamp mt_stamp_of(struct mt_viewpoint *viewpoint, const char *path,
                                 const struct mt_file_state *state) {
    uint32_t is_local = mt_map_get(&viewpoint->is_local, state->device);
    if (is_local == MT_NONE)
        mt_map_put(&viewpoint->is_local, state->device, is_local = mt_file_is_local(path));
    return (struct mt_file_stamp){.quick = state->quick & MT_STAMP_MASK,
                                  .content = state->content & MT_STAMP_MASK,
                                  .size = state->size,
                                  .host = viewpoint->host,
                                  .flags = (uint8_t)(MT_STAMP_SEEN |
                                                     (state->content ? MT_STAMP_HAS_CONTENT : 0) |
                                                     (is_local ? MT_STAMP_IS_LOCAL : 0))};
}

struct mt_file_stamp mt_stamp_of_output(const struct mt_file_state *state) {
    return (struct mt_file_stamp){
        .quick = state->quick & MT_STAMP_MASK,
        .content = state->content & MT_STAMP_MASK,
        .flags = (uint8_t)(MT_STAMP_MADE | (state->content ? MT_STAMP_HAS_CONTENT : 0))};
}

bool mt_stamp_matches(const struct mt_viewpoint *viewpoint, const struct mt_file_stamp *stamp,
                      const struct mt_file_state *state) {
    bool is_elsewhere = (stamp->flags & MT_STAMP_IS_LOCAL) && stamp->host != viewpoint->host;
    if (mt_stamp_kind(stamp) == MT_STAMP_ABSENT || state->kind == MT_FILE_ABSENT)
        return state->kind == MT_FILE_ABSENT &&
               (mt_stamp_kind(stamp) == MT_STAMP_ABSENT || is_elsewhere);
    if (stamp->quick == (state->quick & MT_STAMP_MASK))
        return true;
    if (stamp->flags & MT_STAMP_HAS_CONTENT)
        return state->content != 0 && stamp->content == (state->content & MT_STAMP_MASK);
    return is_elsewhere && stamp->size == state->size;
}

uint64_t mt_last_change_hash(const char *path, const struct mt_file_state *state,
                             int64_t recent_us) {
    if (state->kind != MT_FILE_REGULAR)
        return 0;
    int64_t changed_ns = MT_MAX(state->changed_ns, mt_file_look(path, MT_LOOK_AT_LINK).changed_ns);
    /* Some file systems count whole seconds, so a second change may not show. */
    if (recent_us > 0 && changed_ns % (MT_SECOND_US * 1000) == 0)
        recent_us += 2 * MT_SECOND_US;
    if (recent_us > 0 && changed_ns / 1000 > mt_wall_clock_us() - recent_us)
        return 0;
    return (mt_hash_pair(state->quick, (uint64_t)changed_ns) & MT_STAMP_MASK) | 1;
}
