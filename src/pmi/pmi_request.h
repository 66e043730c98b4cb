/* Parses the requests of PMI clients out of a stream of bytes, one whole request at a time.
 *
 *   PMI-1   a line such as "cmd=put key=k value=v\n", or lines from "mcmd=spawn" to "endcmd"
 *   PMI-2   a length in six characters, then "cmd=kvs-put;key=k;value=v;". ";;" stands for ";". */
#ifndef MT_PMI_PMI_REQUEST_H
#define MT_PMI_PMI_REQUEST_H

#include "base/buf.h"

enum { MT_PMI2_LENGTH_BYTES = 6 };
enum mt_pmi_parsed { MT_PMI_INCOMPLETE, MT_PMI_COMPLETE, MT_PMI_MALFORMED };

/* If the stream starts with a whole request, this moves past it, and `fields` then holds each name
 * and its value as words. The first name is "cmd". */
enum mt_pmi_parsed mt_pmi_parse(int version, struct mt_reader *stream, mt_buf *fields);
/* The value of that name, or "". */
const char *mt_pmi_field(const mt_buf *fields, const char *name);

#endif
