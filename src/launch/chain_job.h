/* What runs in each job of a chain. It starts the run through `mtsched launch`, and tends the chain
 * beside it. Being outside the MPI job, it queues the next job before anything there can fail. */
#ifndef MT_LAUNCH_CHAIN_JOB_H
#define MT_LAUNCH_CHAIN_JOB_H

/* `token` is in hexadecimal, as in the job's script. Returns the job's exit status. */
int mt_chain_job_run(const char *run_dir, const char *token);

#endif
