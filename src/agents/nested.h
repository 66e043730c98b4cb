/* The stand-in for ssh that a task's own mpirun is given: mtsched itself, under another name. It
 * hands the command to the task's root agent, and rank 0 passes it to the member on that host. */
#ifndef MT_AGENTS_NESTED_H
#define MT_AGENTS_NESTED_H

#define MT_REMOTE_SHELL_NAME "mtsched-rsh"

int mt_remote_shell(int argc, char **argv); /* returns the exit status */

#endif
