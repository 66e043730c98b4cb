/* `mtsched launch` starts mpirun itself. It passes on every option that `run` takes, also those
 * that came from variables, since mpirun may not bring a variable to another host. */
#include "cli/commands.h"
#include "comm/launcher.h"
#include "formats/input.h"
#include "launch/restart.h"
#include "launch/stdin_copy.h"
#include "os/signals.h"
#include "site/batch.h"

#include <signal.h>

static bool prepare(struct mt_launch_order *order, struct mt_settings *settings,
                    struct mt_stdin_copy *copy) {
    struct mt_error *error = &settings->error;
    if (mt_launcher_detect().is_present)
        return mt_fail(error,
                       "`mtsched launch` starts mpirun itself; run it without mpirun or srun");
    if (settings->hosts &&
        !mt_host_list_parse(&order->hosts, settings->hosts, settings->ranks, error))
        return mt_fail_in(error, "--hosts: ");
    order->ranks = settings->ranks > 0 ? settings->ranks : MT_MAX(mt_batch_host_count(), 1) + 1;
    mt_pass_on_options(settings, &order->options, &order->first_start_options);
    if (!mt_mpirun_find(&order->mpirun, error))
        return false;
    if (!order->file || !mt_is_stdin(order->file))
        return true;
    if (!mt_stdin_copy_make(copy, order->run_dir, error))
        return false;
    MT_PUSH(order->options, mt_format("--stdin-copy=%s", copy->path));
    return true;
}

int mt_command_launch(struct mt_settings *settings) {
    if (settings->run.is_dry)
        return mt_dry_run(settings);
    struct mt_launch_order order = {.file = settings->run.file,
                                    .run_dir = settings->run.run_dir,
                                    .began_us = mt_now_us(),
                                    .walltime_us = settings->run.walltime_us,
                                    .heartbeat_timeout_us = settings->world.heartbeat_timeout_us};
    struct mt_stdin_copy copy = {0};
    int status;
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, no child's exit status can be had */
    if (prepare(&order, settings, &copy)) {
        int signals = mt_stop_signals_open(SIGCHLD);
        status = mt_finish_printing(mt_launch_until_done(&order, signals), signals);
    } else {
        status = mt_usage_error(settings->error.text);
    }
    mt_stdin_copy_remove(&copy);
    mt_host_list_release(&order.hosts);
    mt_strings_release(&order.options);
    mt_strings_release(&order.first_start_options);
    return status;
}
