/* What a relay keeps of the attempts on its job's agents, so that they outlive the leader.
 *
 * Each has its warrant, and all that its agents have said about it, until the leader has its end on
 * disk. When the leader goes, queued orders are recalled. The other attempts are offered to the
 * next leader, which hears their messages again if it adopts them. The agents notice none of this:
 * their tickets stay as they were, and are translated here.
 *
 * An attempt that spans jobs is not offered, since messages between its members may be lost. */
#ifndef MT_RANK0_RELAY_ATTEMPTS_H
#define MT_RANK0_RELAY_ATTEMPTS_H

#include "comm/job_frames.h"
#include "os/channel.h"

struct mt_relay_attempts;

struct mt_relay_attempts *mt_relay_attempts_create(struct mt_transport *agents, int64_t grace_us);
void mt_relay_attempts_destroy(struct mt_relay_attempts *attempts);

/* A leader has admitted the job, and is gone again. */
void mt_relay_attempts_follow(struct mt_relay_attempts *attempts, struct mt_channel *leader,
                              uint32_t ticket_offset);
void mt_relay_attempts_lose_leader(struct mt_relay_attempts *attempts);
void mt_relay_attempts_lose_agent(struct mt_relay_attempts *attempts, uint32_t rank);

/* These pass a message on. The first drops or keeps it while there is no leader. */
void mt_relay_attempts_from_agent(struct mt_relay_attempts *attempts, uint32_t rank,
                                  enum mt_message type, struct mt_reader body);
void mt_relay_attempts_to_agent(struct mt_relay_attempts *attempts, uint32_t rank,
                                enum mt_message type, struct mt_reader body);
/* Handles the leader's warrants and verdicts, and its word that an end is recorded. */
void mt_relay_attempts_take(struct mt_relay_attempts *attempts, enum mt_job_frame type,
                            struct mt_reader body);
/* Makes the offers once the recalled orders are back, and then gives the all-clear. */
void mt_relay_attempts_report(struct mt_relay_attempts *attempts);

bool mt_relay_attempts_are_running(const struct mt_relay_attempts *attempts);
bool mt_relay_attempts_are_recorded(const struct mt_relay_attempts *attempts);

#endif
