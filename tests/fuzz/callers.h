/* Rank 0's service for calls, on a session without files or processes. */
#ifndef MT_TESTS_FUZZ_CALLERS_H
#define MT_TESTS_FUZZ_CALLERS_H

#include "base/buf.h"

/* Serves the frames as requests of two clients. A frame of the kind 0 changes the client, and one
 * of any other foreign kind lets a task end. The journal must then show what the core has. */
void fuzz_callers(struct mt_reader stream);

#endif
