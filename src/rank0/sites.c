#include "rank0/sites.h"

static struct mt_site unknown_site(uint32_t id) {
    return (struct mt_site){id, 0, MT_OUTPUT_TO_END};
}

static struct mt_reader encode_all(struct mt_sites *sites, const struct mt_grant *grant,
                                   const struct mt_site *known) {
    struct mt_peer *const *peers = sites->roster->by_agent.at;
    sites->encoded.count = 0;
    for (size_t i = 0; i < grant->members.count; i++)
        mt_put_site(&sites->encoded,
                    known ? known[i] : unknown_site(peers[grant->members.at[i].agent]->id));
    size_t next = 0;
    MT_EACH (claim, grant->claims) {
        const struct mt_counter *counter = &sites->run->pool->counters.at[claim->counter];
        if (counter->kind != MT_COUNTER_SLOTS)
            continue;
        if (next < grant->members.count && counter->owner == grant->members.at[next].agent)
            next++;
        else
            mt_put_site(&sites->encoded, (struct mt_site){.rank = peers[counter->owner]->id});
    }
    return mt_reader_of(sites->encoded.at, sites->encoded.count);
}

void mt_sites_note_booking(struct mt_sites *sites, uint32_t booking) {
    const struct mt_grant *grant = mt_grant_of(sites->run, booking);
    struct mt_reader all = encode_all(sites, grant, NULL);
    struct mt_booking_sites noted = {.first = mt_get_site(&all).rank};
    noted.second = all.left > 0 ? mt_get_site(&all).rank : MT_NONE;
    noted.has_more = all.left > 0 || grant->members.count > 1;
    while (sites->bookings.count <= booking)
        MT_PUSH(sites->bookings, noted);
    sites->bookings.at[booking] = noted;
}

struct mt_reader mt_sites_encode(struct mt_sites *sites, uint32_t booking,
                                 const struct mt_site *known) {
    struct mt_booking_sites noted = sites->bookings.at[booking];
    if (noted.has_more)
        return encode_all(sites, mt_grant_of(sites->run, booking), known);
    sites->encoded.count = 0;
    mt_put_site(&sites->encoded, known ? *known : unknown_site(noted.first));
    if (noted.second != MT_NONE)
        mt_put_site(&sites->encoded, (struct mt_site){.rank = noted.second});
    return mt_reader_of(sites->encoded.at, sites->encoded.count);
}

void mt_sites_release(struct mt_sites *sites) {
    MT_RELEASE(sites->bookings);
    MT_RELEASE(sites->encoded);
}
