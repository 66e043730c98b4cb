#include "rank0/placements.h"

#include <string.h>

struct held_core {
    uint32_t host, core;
};

/* An mt_placement, with offsets into the booking's bytes in place of pointers. */
struct process {
    uint32_t cpus;
    size_t processors_at, gpus_at; /* the processors end where the GPUs begin */
    enum mt_gpu_kind gpu_kind;
};

struct process_span {
    size_t first, count;
};

enum { NEAR_BYTES = 19 };

/* A copy of a booking's first placement, if that is short, which costs one cache miss to read. */
struct first_placement {
    uint32_t cpus; /* 0: there is no copy */
    enum mt_gpu_kind gpu_kind;
    uint8_t processor_bytes;
    uint8_t bytes[NEAR_BYTES];
};

struct placed_booking {
    MT_VEC(struct held_core) cores;
    MT_VEC(struct process) processes;
    MT_VEC(struct process_span) members;
    mt_buf bytes;
    bool is_paused;
};

/* The cores and GPUs that one or more processes are about to divide among them. */
struct share {
    uint32_t slots;
    mt_ids cores, gpus;
    mt_ids gpus_on_host; /* the whole task's, if its processes are to see them all */
    struct mt_core_wish wish;
};

struct mt_placements {
    const struct mt_run_context *run;
    mt_hosts *hosts;
    MT_VEC(struct placed_booking) bookings;
    MT_VEC(struct first_placement) firsts;
    struct share share; /* kept only for its buffers */
    mt_ids given;       /* the cores that an adopted attempt has, and that are yet to be taken */
};

struct mt_placements *mt_placements_create(const struct mt_run_context *run, mt_hosts *hosts) {
    struct mt_placements *placements = mt_alloc(1, sizeof *placements);
    placements->run = run;
    placements->hosts = hosts;
    return placements;
}

void mt_placements_destroy(struct mt_placements *placements) {
    MT_EACH (booking, placements->bookings) {
        MT_RELEASE(booking->cores);
        MT_RELEASE(booking->processes);
        MT_RELEASE(booking->members);
        MT_RELEASE(booking->bytes);
    }
    MT_RELEASE(placements->bookings);
    MT_RELEASE(placements->firsts);
    MT_RELEASE(placements->share.cores);
    MT_RELEASE(placements->share.gpus);
    MT_RELEASE(placements->share.gpus_on_host);
    free(placements);
}

uint32_t mt_member_processes(const struct mt_workload *workload, const struct mt_def *def,
                             const struct mt_member *member) {
    bool takes_whole_agents = mt_shape_takes_whole_agents(mt_def_shape(workload, def));
    return member->units * (takes_whole_agents ? def->terms->procs_per_node : 1);
}

/* Takes the next GPU claims from `*claim` on. Returns the first device's NUMA node, or MT_NONE. */
static uint32_t take_gpus(const struct mt_pool *pool, const struct mt_host_devices *host,
                          uint32_t gpu_milli, const struct mt_claim **claim, mt_ids *gpus) {
    uint32_t node = 0;
    for (uint32_t missing = (gpu_milli + MT_GPU_MILLI - 1) / MT_GPU_MILLI; missing > 0; ++*claim) {
        const struct mt_counter *counter = &pool->counters.at[(*claim)->counter];
        if (counter->kind != MT_COUNTER_GPU)
            continue;
        /* Fractions can share a device, and CUDA refuses a list that names one twice. */
        bool is_listed = false;
        MT_EACH (gpu, *gpus)
            is_listed |= *gpu == counter->owner;
        if (!is_listed)
            MT_PUSH(*gpus, counter->owner);
        node = node ? node : host->capacity.gpu_nodes.at[counter->owner];
        missing--;
    }
    return node - 1;
}

static void add_process(struct placed_booking *booking, const struct mt_host_devices *host,
                        const struct share *share, uint32_t first_slot, uint32_t slots) {
    mt_buf *bytes = &booking->bytes;
    struct process process = {MT_MAX(slots, 1), bytes->count, 0, host->capacity.gpu_kind};
    for (size_t i = first_slot; i < MT_MIN(share->cores.count, (size_t)first_slot + slots); i++) {
        struct mt_reader own = host->cores.at[share->cores.at[i]].processors;
        mt_buf_add(bytes, own.at, own.left);
    }
    /* An unpinned process would inherit its agent's mask, which may be a single core. */
    if (bytes->count == process.processors_at && host->capacity.masks_differ)
        MT_EACH (core, host->cores)
            mt_buf_add(bytes, core->processors.at, core->processors.left);
    process.gpus_at = bytes->count;
    MT_EACH (gpu, *(share->gpus_on_host.count > 0 ? &share->gpus_on_host : &share->gpus))
        mt_buf_printf(bytes, "%s%s", bytes->count > process.gpus_at ? "," : "",
                      host->capacity.gpu_ids.at[*gpu]);
    MT_PUSH(*bytes, 0);
    MT_PUSH(booking->processes, process);
}

/* If there are more processes than slots, each gets no core and runs unpinned. */
static void divide(struct placed_booking *booking, const struct mt_host_devices *host,
                   struct share *share, uint32_t processes) {
    uint32_t slots_each = share->slots / processes;
    for (uint32_t process = 0; process < processes; process++)
        add_process(booking, host, share, process * slots_each, slots_each);
    share->cores.count = share->gpus.count = share->slots = 0;
}

static void take_given(struct mt_placements *placements, struct mt_host_devices *host,
                       uint32_t count) {
    for (; count > 0; count--, placements->given.count--) {
        uint32_t core = *placements->given.at++ % (uint32_t)host->cores.count;
        host->cores.at[core].users++;
        MT_PUSH(placements->share.cores, core);
    }
}

static void add_unit(struct mt_placements *placements, struct placed_booking *booking,
                     uint32_t host_id, uint32_t slots, uint32_t gpu_milli,
                     const struct mt_claim **claim) {
    struct mt_host_devices *host = &placements->hosts->at[host_id];
    struct share *share = &placements->share;
    share->wish.gpu_node = take_gpus(placements->run->pool, host, gpu_milli, claim, &share->gpus);
    size_t first = share->cores.count;
    share->slots += slots;
    if (placements->given.count >= slots)
        take_given(placements, host, slots);
    else if (host->pins)
        mt_cores_take(&host->cores, slots, &share->wish, &share->cores);
    for (size_t i = first; i < share->cores.count; i++)
        MT_PUSH(booking->cores, (struct held_core){host_id, share->cores.at[i]});
}

/* Places the members from `first` up to `end`, which are all of the task's on one host. */
static void place_on_host(struct mt_placements *placements, struct placed_booking *booking,
                          uint32_t task, const struct mt_member *first, const struct mt_member *end,
                          const struct mt_claim **claim) {
    const struct mt_run_context *run = placements->run;
    const struct mt_def *def = mt_sched_def_of(run->sched, task);
    struct mt_task_request request = mt_sched_request(run->sched, task);
    const struct mt_shape *shape = &request.shape;
    uint32_t host_id = run->pool->agents.at[first->agent].host;
    const struct mt_host_devices *host = &placements->hosts->at[host_id];
    /* The task's own mpirun starts everything on a host below one process, which gets all cores. */
    bool is_one_per_host =
        shape->layout != MT_LAYOUT_SINGLE &&
        mt_command_decode(mt_reader_of(def->command, def->command_size)).launch == MT_LAUNCH_ROOT;
    struct share *share = &placements->share;
    share->wish = (struct mt_core_wish){0, MT_NONE, MT_NONE};
    share->gpus_on_host.count = 0;
    const struct mt_claim *ahead = *claim;
    for (const struct mt_member *member = first; member < end; member++) {
        share->wish.cores += member->slots;
        for (uint32_t i = 0; def->terms->visible_gpus == MT_VISIBLE_GPUS_TASK && i < member->units;
             i++)
            take_gpus(run->pool, host, shape->gpu_milli, &ahead, &share->gpus_on_host);
    }
    for (const struct mt_member *member = first; member < end; member++) {
        uint32_t processes = mt_member_processes(run->workload, def, member);
        MT_PUSH(booking->members,
                (struct process_span){booking->processes.count, is_one_per_host ? 1 : processes});
        for (uint32_t i = 0; i < member->units; i++) {
            add_unit(placements, booking, host_id, member->slots / member->units, shape->gpu_milli,
                     claim);
            if (!is_one_per_host)
                divide(booking, host, share, processes / member->units);
        }
    }
    if (is_one_per_host)
        divide(booking, host, share, 1);
}

static struct first_placement copy_first(const struct placed_booking *booking) {
    if (booking->bytes.count > NEAR_BYTES)
        return (struct first_placement){0};
    MT_ASSERT(booking->processes.at && booking->bytes.at);
    const struct process *process = &booking->processes.at[0];
    struct first_placement first = {
        process->cpus, process->gpu_kind, (uint8_t)process->gpus_at, {0}};
    memcpy(first.bytes, booking->bytes.at, booking->bytes.count);
    return first;
}

void mt_placements_take(struct mt_placements *placements, uint32_t id) {
    const struct mt_run_context *run = placements->run;
    const struct mt_grant *grant = mt_grant_of(run, id);
    uint32_t task = mt_sched_booking(run->sched, id)->task;
    while (placements->bookings.count <= id) {
        MT_PUSH(placements->bookings, (struct placed_booking){0});
        MT_PUSH(placements->firsts, (struct first_placement){0});
    }
    struct placed_booking *booking = &placements->bookings.at[id];
    booking->processes.count = booking->members.count = booking->bytes.count = 0;
    const struct mt_claim *claim = grant->claims.at;
    const struct mt_member *first = grant->members.at, *last = &MT_LAST(grant->members);
    for (const struct mt_member *member = first; member <= last; member++) {
        if (member < last &&
            run->pool->agents.at[member[1].agent].host == run->pool->agents.at[first->agent].host)
            continue;
        place_on_host(placements, booking, task, first, member + 1, &claim);
        first = member + 1;
    }
    placements->firsts.at[id] = copy_first(booking);
}

void mt_placements_adopt(struct mt_placements *placements, uint32_t booking, const mt_ids *cores) {
    placements->given = *cores;
    mt_placements_take(placements, booking);
    placements->given.count = 0;
}

void mt_placements_put_cores(const struct mt_placements *placements, uint32_t booking,
                             mt_buf *out) {
    MT_EACH (held, placements->bookings.at[booking].cores)
        mt_put_uint(out, held->core);
}

void mt_placements_set_paused(struct mt_placements *placements, uint32_t id, bool is_paused) {
    struct placed_booking *booking = &placements->bookings.at[id];
    MT_EACH (core, booking->cores)
        placements->hosts->at[core->host].cores.at[core->core].users +=
            (uint32_t)(booking->is_paused - is_paused);
    booking->is_paused = is_paused;
}

void mt_placements_give_back(struct mt_placements *placements, uint32_t id) {
    mt_placements_set_paused(placements, id, true);
    placements->bookings.at[id].cores.count = 0;
    placements->bookings.at[id].is_paused = false;
}

void mt_placements_prefetch(const struct mt_placements *placements, uint32_t booking) {
    __builtin_prefetch(&placements->firsts.at[booking]);
}

size_t mt_placements_count(const struct mt_placements *placements, uint32_t booking,
                           size_t member) {
    return placements->bookings.at[booking].members.at[member].count;
}

struct mt_placement mt_placement_of(const struct mt_placements *placements, uint32_t id,
                                    size_t member, size_t index) {
    const struct first_placement *first = &placements->firsts.at[id];
    if (member == 0 && index == 0 && first->cpus > 0)
        return (struct mt_placement){
            first->cpus, mt_reader_of(first->bytes, first->processor_bytes),
            (const char *)first->bytes + first->processor_bytes, first->gpu_kind};
    const struct placed_booking *booking = &placements->bookings.at[id];
    const struct process *process =
        &booking->processes.at[booking->members.at[member].first + index];
    return (struct mt_placement){process->cpus,
                                 mt_reader_of(booking->bytes.at + process->processors_at,
                                              process->gpus_at - process->processors_at),
                                 (const char *)booking->bytes.at + process->gpus_at,
                                 process->gpu_kind};
}
