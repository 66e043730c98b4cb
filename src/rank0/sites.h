/* The agents of each booking, as the journal names them: first its members, and then those that
 * only lend it slots. The usual booking has one of each at most. Their ids are kept at hand, since
 * looking them up in a large pool is a series of cache misses. */
#ifndef MT_RANK0_SITES_H
#define MT_RANK0_SITES_H

#include "rank0/context.h"
#include "rank0/roster.h"

struct mt_booking_sites {
    uint32_t first, second; /* the second: a lender, or MT_NONE */
    bool has_more;
};

struct mt_sites {
    const struct mt_run_context *run;
    const struct mt_roster *roster;
    MT_VEC(struct mt_booking_sites) bookings;
    mt_buf encoded;
};

/* Comes before the other calls for a new booking. */
void mt_sites_note_booking(struct mt_sites *sites, uint32_t booking);
/* `known` has one site for each member, or is NULL. The result lasts until the next call. */
struct mt_reader mt_sites_encode(struct mt_sites *sites, uint32_t booking,
                                 const struct mt_site *known);
void mt_sites_release(struct mt_sites *sites);

static inline uint32_t mt_sites_first(const struct mt_sites *sites, uint32_t booking) {
    return sites->bookings.at[booking].first;
}

#endif
