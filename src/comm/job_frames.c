#include "comm/job_frames.h"

void mt_put_job_hello(mt_buf *out, const struct mt_job_hello *hello) {
    mt_put_uint(out, hello->token);
    mt_put_uint(out, hello->is_member);
    mt_put_uint(out, hello->ranks);
    mt_put_int(out, hello->lease_us);
    mt_put_int(out, hello->idle_timeout_us);
    mt_put_text(out, hello->batch_id);
    mt_put_text(out, hello->host);
    mt_put_text(out, hello->source);
}

struct mt_job_hello mt_get_job_hello(struct mt_reader *in) {
    struct mt_job_hello hello;
    hello.token = mt_get_uint(in);
    hello.is_member = mt_get_uint(in);
    hello.ranks = mt_get_u32(in);
    hello.lease_us = mt_get_int(in);
    hello.idle_timeout_us = mt_get_int(in);
    hello.batch_id = mt_get_optional_text(in);
    hello.host = mt_get_text(in);
    hello.source = mt_get_optional_text(in);
    return hello;
}

/* Hosts' clocks differ, so a time travels as what is left until then. */
static int64_t shifted(int64_t time_us, int64_t by_us) {
    return time_us == MT_NEVER ? MT_NEVER : time_us + by_us;
}

void mt_put_job_news(mt_buf *out, const struct mt_job_news *news, int64_t now_us) {
    mt_put_uint(out, news->course);
    mt_put_uint(out, news->cause);
    mt_put_int(out, shifted(news->terminate_us, -now_us));
    mt_put_int(out, shifted(news->end_us, -now_us));
}

struct mt_job_news mt_get_job_news(struct mt_reader *in, int64_t now_us) {
    struct mt_job_news news;
    news.course = (enum mt_job_course)mt_get_at_most(in, MT_JOB_STOPS);
    news.cause = (enum mt_departure)mt_get_at_most(in, MT_DEPARTURE_COUNT - 1);
    news.terminate_us = shifted(mt_get_int(in), now_us);
    news.end_us = shifted(mt_get_int(in), now_us);
    return news;
}

void mt_put_offer(mt_buf *out, const struct mt_offer *offer) {
    mt_put_uint(out, offer->number);
    mt_put_uint(out, offer->key);
    mt_put_uint(out, offer->attempt);
    mt_put_int(out, offer->age_us);
    mt_put_uint(out, offer->is_over);
    mt_put_bytes(out, offer->warrant.at, offer->warrant.left);
}

struct mt_offer mt_get_offer(struct mt_reader *in) {
    struct mt_offer offer;
    offer.number = mt_get_u32(in);
    offer.key = mt_get_u32(in);
    offer.attempt = mt_get_u32(in);
    offer.age_us = mt_get_int(in);
    offer.is_over = mt_get_uint(in);
    offer.warrant = mt_get_bytes(in);
    return offer;
}
