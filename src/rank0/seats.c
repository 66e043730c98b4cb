/* Turns a booking's grant into cores and GPU ids for each of its processes. */
#include "rank0/run_state.h"

struct unit {
    uint32_t slots;
    mt_ids cores;
    mt_ids gpus;
    mt_ids gpus_on_host; /* the whole task's, if its processes are to see them all */
    struct mt_core_wish wish;
};

uint32_t mt_member_processes(const struct mt_run *run, const struct mt_def *def,
                             const struct mt_member *member) {
    return member->units * (mt_shape_takes_whole_agents(mt_def_shape(run->workload, def))
                                ? def->terms->procs_per_node
                                : 1);
}

/* Takes the next GPU claims from `*claim` on. Returns the first device's NUMA node, or MT_NONE. */
static uint32_t take_gpus(const struct mt_run *run, const struct mt_host_devices *host,
                          uint32_t gpu_milli, const struct mt_claim **claim, mt_ids *gpus) {
    uint32_t node = 0;
    for (uint32_t missing = (gpu_milli + MT_GPU_MILLI - 1) / MT_GPU_MILLI; missing > 0; ++*claim) {
        const struct mt_counter *counter = &run->pool->counters.at[(*claim)->counter];
        if (counter->kind != MT_COUNTER_GPU)
            continue;
        /* Fractions can share a device, and CUDA refuses a list that names one twice. */
        bool is_listed = false;
        MT_EACH (gpu, *gpus)
            is_listed |= *gpu == counter->owner;
        if (!is_listed)
            MT_PUSH(*gpus, counter->owner);
        node = node ? node : host->grant.gpu_nodes.at[counter->owner];
        missing--;
    }
    return node - 1;
}

static void put_placement(mt_buf *out, const struct mt_host_devices *host, struct unit *unit,
                          uint32_t first_slot, uint32_t slots) {
    mt_buf processors = {0}, ids = {0};
    for (size_t i = first_slot; i < MT_MIN(unit->cores.count, (size_t)first_slot + slots); i++) {
        struct mt_reader own = host->cores.at[unit->cores.at[i]].processors;
        mt_buf_add(&processors, own.at, own.left);
    }
    /* An unpinned process would inherit its agent's mask, which may be a single core. */
    if (processors.count == 0 && host->grant.masks_differ)
        MT_EACH (core, host->cores)
            mt_buf_add(&processors, core->processors.at, core->processors.left);
    MT_EACH (gpu, *(unit->gpus_on_host.count > 0 ? &unit->gpus_on_host : &unit->gpus))
        mt_buf_printf(&ids, "%s%s", ids.count > 0 ? "," : "", host->grant.gpu_ids.at[*gpu]);
    mt_put_placement(
        out, &(struct mt_placement){MT_MAX(slots, 1), mt_reader_of(processors.at, processors.count),
                                    ids.count > 0 ? mt_buf_text(&ids) : "", host->grant.gpu_kind});
    MT_RELEASE(processors);
    MT_RELEASE(ids);
}

/* Processes that outnumber the slots get a share of none, and so run unpinned. */
static void put_processes(mt_buf *out, const struct mt_host_devices *host, struct unit *unit,
                          uint32_t processes) {
    uint32_t share = unit->slots / processes;
    for (uint32_t process = 0; process < processes; process++)
        put_placement(out, host, unit, process * share, share);
}

static void add_unit(struct mt_run *run, struct mt_seat *seat, uint32_t host_id, uint32_t slots,
                     uint32_t gpu_milli, const struct mt_claim **claim, struct unit *unit) {
    struct mt_host_devices *host = &run->roster.hosts.at[host_id];
    unit->wish.gpu_node = take_gpus(run, host, gpu_milli, claim, &unit->gpus);
    size_t first = unit->cores.count;
    unit->slots += slots;
    if (host->pins)
        mt_cores_take(&host->cores, slots, &unit->wish, &unit->cores);
    else
        unit->wish.cores -= slots;
    for (size_t i = first; i < unit->cores.count; i++)
        MT_PUSH(seat->cores, (struct mt_seat_core){host_id, unit->cores.at[i]});
}

/* `member` is the first on its host. */
static struct mt_core_wish wish_on_host(const struct mt_run *run, const struct mt_grant *grant,
                                        const struct mt_member *member) {
    struct mt_core_wish wish = {0, MT_NONE, MT_NONE};
    for (uint32_t host = run->pool->agents.at[member->agent].host;
         member <= &MT_LAST(grant->members) && run->pool->agents.at[member->agent].host == host;
         member++)
        wish.cores += member->slots;
    return wish;
}

/* `member` is the first on its host, and `claim` its first claim. */
static void list_gpus_on_host(const struct mt_run *run, const struct mt_grant *grant,
                              const struct mt_member *member, uint32_t gpu_milli,
                              const struct mt_claim *claim, mt_ids *gpus) {
    gpus->count = 0;
    for (uint32_t host = run->pool->agents.at[member->agent].host;
         member <= &MT_LAST(grant->members) && run->pool->agents.at[member->agent].host == host;
         member++)
        for (uint32_t i = 0; i < member->units; i++)
            take_gpus(run, &run->roster.hosts.at[host], gpu_milli, &claim, gpus);
}

void mt_seat_take(struct mt_run *run, uint32_t id) {
    const struct mt_booking *booking = mt_sched_booking(run->sched, id);
    const struct mt_def *def = mt_sched_def_of(run->sched, booking->task);
    const struct mt_shape *shape = mt_def_shape(run->workload, def);
    /* Its own mpirun starts all that runs on a host below one process, which so needs it all. */
    bool is_one_per_host =
        shape->layout != MT_LAYOUT_SINGLE &&
        mt_command_decode(mt_reader_of(def->command, def->command_size)).launch == MT_LAUNCH_ROOT;
    while (run->seats.count <= id)
        MT_PUSH(run->seats, (struct mt_seat){0});
    struct mt_seat *seat = &run->seats.at[id];
    const struct mt_claim *claim = booking->grant.claims.at;
    struct unit unit = {0};
    uint32_t members_on_host = 0;
    seat->placements.count = 0;
    MT_EACH (member, booking->grant.members) {
        uint32_t host = run->pool->agents.at[member->agent].host;
        run->scratch.count = 0;
        if (unit.wish.cores == 0 && def->terms->visible_gpus == MT_VISIBLE_GPUS_TASK)
            list_gpus_on_host(run, &booking->grant, member, shape->gpu_milli, claim,
                              &unit.gpus_on_host);
        if (unit.wish.cores == 0)
            unit.wish = wish_on_host(run, &booking->grant, member);
        for (uint32_t i = 0; i < member->units; i++) {
            add_unit(run, seat, host, member->slots / member->units, shape->gpu_milli, &claim,
                     &unit);
            if (is_one_per_host)
                continue;
            put_processes(&run->scratch, &run->roster.hosts.at[host], &unit,
                          mt_member_processes(run, def, member) / member->units);
            unit.cores.count = unit.gpus.count = unit.slots = 0;
        }
        members_on_host++;
        if (is_one_per_host && member != &MT_LAST(booking->grant.members) &&
            run->pool->agents.at[member[1].agent].host == host)
            continue;
        if (is_one_per_host)
            put_processes(&run->scratch, &run->roster.hosts.at[host], &unit, 1);
        for (; members_on_host > 0; members_on_host--)
            mt_put_bytes(&seat->placements, run->scratch.at, run->scratch.count);
        unit.cores.count = unit.gpus.count = unit.slots = 0;
    }
    MT_RELEASE(unit.cores);
    MT_RELEASE(unit.gpus);
    MT_RELEASE(unit.gpus_on_host);
}

void mt_seat_set_paused(struct mt_run *run, uint32_t booking, bool is_paused) {
    struct mt_seat *seat = &run->seats.at[booking];
    MT_EACH (core, seat->cores)
        run->roster.hosts.at[core->host].cores.at[core->core].users +=
            (uint32_t)(seat->is_paused - is_paused);
    seat->is_paused = is_paused;
}

void mt_seat_give_back(struct mt_run *run, uint32_t booking) {
    mt_seat_set_paused(run, booking, true);
    run->seats.at[booking].cores.count = 0;
    run->seats.at[booking].is_paused = false;
}
