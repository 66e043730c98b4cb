/* Prints the table of a run's jobs, for `report` and `status`. */
#include "base/text.h"
#include "base/units.h"
#include "journal/job_uses.h"
#include "report/report.h"
#include "report/summary.h"

#include <time.h>

static struct mt_shown show_date(int64_t wall_clock_us) {
    struct mt_shown shown = {"-"};
    time_t seconds = wall_clock_us / MT_SECOND_US;
    struct tm local;
    if (seconds > 0 && localtime_r(&seconds, &local))
        strftime(shown.text, sizeof shown.text, "%Y-%m-%d %H:%M", &local);
    return shown;
}

static void print_job(const struct mt_job_use *job) {
    mt_print_line(stdout, "%-5u %5u %6u  %-16s %8s %10.2f %4.0f%% %9u  %-9s  %s", job->number,
                  job->hosts, job->slots, show_date(job->came_wall_clock_us).text,
                  mt_show_duration(job->left_us - job->came_us).text,
                  (double)job->slots * (double)(job->left_us - job->came_us) / 3.6e9,
                  mt_job_utilization(job) * 100, job->finished,
                  job->end == MT_NOT_LEFT ? "running" : mt_departure_name(job->end),
                  job->batch_id ? job->batch_id : "-");
}

bool mt_report_jobs(const struct mt_history *history, const char *lead, size_t most_rows) {
    mt_job_uses jobs = mt_job_uses_of(history);
    bool is_shown = jobs.count > 1 || (jobs.count == 1 && jobs.at[0].batch_id);
    size_t running = 0, left_out = 0;
    MT_EACH (job, jobs)
        running += job->end == MT_NOT_LEFT;
    if (is_shown)
        printf("%s%-5s %5s %6s  %-16s %8s %10s %5s %9s  %-9s  %s\n", lead, "JOB", "HOSTS", "SLOTS",
               "BEGAN", "LASTED", "CORE-HOURS", "USE", "FINISHED", "END", "BATCH ID");
    /* The oldest jobs that have ended are left out first. */
    size_t surplus = jobs.count - MT_MIN(jobs.count, most_rows), ended = jobs.count - running;
    for (size_t i = 0; is_shown && i < jobs.count; i++) {
        if (left_out < surplus && (jobs.at[i].end != MT_NOT_LEFT || surplus > ended))
            left_out++;
        else
            print_job(&jobs.at[i]);
    }
    if (left_out > 0)
        printf("and %zu more job%s, which `mtsched report` shows\n", left_out, mt_plural(left_out));
    MT_RELEASE(jobs);
    return is_shown;
}
