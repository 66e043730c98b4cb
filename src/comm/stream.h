/* A stream carries frames, in order, between the ranks of one communicator, and never blocks.
 *
 * Frames are cut into messages small enough for MPI to send eagerly, so a transfer needs no answer
 * from its receiver and a dead peer holds nothing up. */
#ifndef MT_COMM_STREAM_H
#define MT_COMM_STREAM_H

#include "base/buf.h"

#include <mpi.h>

/* Open MPI's smallest eager limit is 4 KiB, with its header. */
enum { MT_STREAM_MESSAGE_BYTES = 3968 };

typedef void mt_stream_frame_fn(void *context, uint32_t from, uint8_t type, struct mt_reader body);
typedef void mt_stream_sent_fn(void *context, uint32_t to, size_t messages);

struct mt_stream;

struct mt_stream *mt_stream_create(MPI_Comm comm, mt_stream_frame_fn *on_frame, void *context);
/* This is collective: it first receives and drops the messages that are still on their way. */
void mt_stream_close(struct mt_stream *stream);

/* Write the body into the returned buffer. The frame ends at the next begin or flush. */
mt_buf *mt_stream_begin(struct mt_stream *stream, uint32_t to, uint8_t type);
/* Sends what has been written; frames to this rank itself go straight to the handler.
 * `on_sent` may write further frames. Returns whether there was anything. */
bool mt_stream_flush(struct mt_stream *stream, mt_stream_sent_fn *on_sent);
/* Handles one message, if one has come, and returns its sender; else MT_NONE. */
uint32_t mt_stream_receive(struct mt_stream *stream);
/* Whether sends are under way that need further calls of this function to complete. */
bool mt_stream_progress(struct mt_stream *stream);
/* Sends nothing more to a dead peer, and waits for nothing sent to it. */
void mt_stream_abandon(struct mt_stream *stream, uint32_t peer);
/* Waits no longer for the sends that were begun before that time. */
void mt_stream_give_up_before(struct mt_stream *stream, int64_t time_us);

/* Returns when to poll next. The pause is a small part of the time since the last activity. */
int64_t mt_next_poll_us(int64_t now_us, int64_t last_activity_us);

#endif
