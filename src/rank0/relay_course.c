#include "rank0/relay_course.h"

static bool advance(struct mt_job_news *news, enum mt_job_course to, bool is_signalled) {
    if (to <= news->course)
        return false;
    news->course = to;
    news->cause = is_signalled ? MT_LEFT_ON_SIGNAL : MT_LEFT_AT_DEADLINE;
    return true;
}

bool mt_relay_course_step(struct mt_relay_course *course, int64_t now_us, int64_t *wake_us) {
    struct mt_job_news *news = &course->news;
    *wake_us = mt_allocation_step(course->allocation, now_us);
    const struct mt_deadlines *deadlines = mt_allocation_deadlines(course->allocation);
    bool has_changed = deadlines->end_us != news->end_us,
         is_sure = !mt_allocation_is_in_doubt(course->allocation, now_us);
    news->terminate_us = deadlines->terminate_us;
    news->end_us = deadlines->end_us;
    if (course->was_terminated || (is_sure && now_us >= deadlines->terminate_us))
        has_changed |= advance(news, MT_JOB_STOPS, course->was_terminated);
    else if (course->was_warned || (is_sure && now_us >= deadlines->drain_us))
        has_changed |= advance(news, MT_JOB_DRAINS, course->was_warned);
    if (is_sure && news->course != MT_JOB_STOPS)
        *wake_us = MT_MIN(*wake_us, news->course == MT_JOB_WORKS ? deadlines->drain_us
                                                                 : deadlines->terminate_us);
    return has_changed;
}
