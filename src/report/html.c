/* Puts the page together from the files in page/, which are compiled in, and the run's data. */
#include "report/html_data.h"
#include "report/report.h"

#include <string.h>

extern const unsigned char mt_page_page_html[], mt_page_style_css[], mt_page_format_js[],
    mt_page_families_js[], mt_page_skips_js[], mt_page_search_js[], mt_page_run_js[],
    mt_page_view_js[], mt_page_summary_js[], mt_page_details_js[], mt_page_bars_js[],
    mt_page_gantt_js[], mt_page_gestures_js[], mt_page_utilization_js[], mt_page_path_js[],
    mt_page_requests_js[], mt_page_jobs_js[], mt_page_tasks_js[], mt_page_main_js[];

/* Copies the template up to `marker`, and returns what follows that. */
static const char *copy_up_to(mt_buf *out, const char *template, const char *marker) {
    const char *found = strstr(template, marker);
    MT_ASSERT(found);
    mt_buf_add(out, template, (size_t)(found - template));
    return found + strlen(marker);
}

void mt_report_html(const struct mt_history *history, const char *run_dir, struct mt_sink *sink) {
    static const unsigned char *const scripts[] = {
        mt_page_format_js, mt_page_families_js, mt_page_run_js,      mt_page_skips_js,
        mt_page_search_js, mt_page_view_js,     mt_page_summary_js,  mt_page_details_js,
        mt_page_bars_js,   mt_page_gantt_js,    mt_page_gestures_js, mt_page_utilization_js,
        mt_page_path_js,   mt_page_requests_js, mt_page_jobs_js,     mt_page_tasks_js,
        mt_page_main_js};
    mt_buf *out = &sink->pending;
    const char *rest = copy_up_to(out, (const char *)mt_page_page_html, "/* STYLE */");
    mt_buf_add_text(out, (const char *)mt_page_style_css);
    rest = copy_up_to(out, rest, "/* DATA */");
    mt_html_write_data(history, run_dir, sink);
    rest = copy_up_to(out, rest, "/* SCRIPTS */");
    for (size_t i = 0; i < MT_COUNT_OF(scripts); i++)
        mt_buf_printf(out, "\n%s", (const char *)scripts[i]);
    mt_buf_add_text(out, rest);
}
