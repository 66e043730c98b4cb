/* The files through which a job joins a live run, in RUN/join, which only the owner can open.
 *
 *   TOKEN.request   the job asks to join
 *   TOKEN.answer    the leader's invitation: where it listens, and a key for one connection
 *   TOKEN.member    a lock that the job holds while it belongs to the run
 *
 * Each end of the connection then sends a proof that it has read the key. A proof names the address
 * that was dialled, so a stranger who answers at another address cannot pass it on. */
#ifndef MT_RUNDIR_INVITATIONS_H
#define MT_RUNDIR_INVITATIONS_H

#include "base/buf.h"
#include "base/error.h"

enum { MT_MOST_ADDRESSES = 16, MT_PROOF_BYTES = 16 };

struct mt_join_request {
    char version[64];
    char network[160]; /* processes with the same one reach each other on loopback */
    uint64_t serial;   /* differs each time that the job asks */
};

struct mt_invitation {
    char version[64]; /* the leader's; if it is another, nothing else is set */
    uint64_t serial;
    uint32_t failure; /* the errno for which the leader cannot listen, or 0 */
    uint64_t key[2];
    uint16_t port;
    uint32_t addresses[MT_MOST_ADDRESSES], address_count; /* IPv4, in network order */
};

void mt_put_join_request(mt_buf *out, const struct mt_join_request *request);
void mt_put_invitation(mt_buf *out, const struct mt_invitation *invitation);
/* These two accept any bytes. Of another version's file they read only the version and serial. */
bool mt_get_join_request(struct mt_reader in, const char *own_version,
                         struct mt_join_request *request);
bool mt_get_invitation(struct mt_reader in, const char *own_version,
                       struct mt_invitation *invitation);

enum mt_prover { MT_PROVER_JOB, MT_PROVER_LEADER };

void mt_proof_make(const struct mt_invitation *invitation, enum mt_prover prover, uint32_t address,
                   uint8_t proof[MT_PROOF_BYTES]);
bool mt_proof_holds(const struct mt_invitation *invitation, enum mt_prover prover, uint32_t address,
                    const uint8_t proof[MT_PROOF_BYTES]);
void mt_own_network(char network[160]);

/* The rest waits for the disk. `kind` is "request", "answer" or "member". */
typedef MT_VEC(uint64_t) mt_tokens;

char *mt_join_file_name(uint64_t token, const char *kind); /* within the run directory */
bool mt_join_folder_make(const char *run_dir, struct mt_error *error);
bool mt_join_folder_exists(const char *run_dir);
void mt_join_files_list(const char *run_dir, const char *kind, mt_tokens *tokens);
bool mt_join_file_write(const char *run_dir, uint64_t token, const char *kind, const mt_buf *data);
/* Fails for a file that is not this user's own, or that others can write. */
bool mt_join_file_read(const char *run_dir, uint64_t token, const char *kind, mt_buf *data);
void mt_join_file_remove(const char *run_dir, uint64_t token, const char *kind);

#endif
