#include "site/batch_system.h"

#include <string.h>

uint32_t mt_batch_number(const char *text) {
    int64_t value = text ? strtoll(text, NULL, 10) : 0;
    return value > 0 && value <= INT32_MAX ? (uint32_t)value : 0;
}

int64_t mt_env_number(const char *name) {
    return mt_batch_number(getenv(name));
}

bool mt_batch_is_host(const char *name, const char *host) {
    size_t length = strcspn(host, ".");
    return strcspn(name, ". \n/[:") == length && strncmp(name, host, length) == 0;
}
