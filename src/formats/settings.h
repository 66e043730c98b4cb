/* Turns each --set KEY=VALUE into a default for the tasks of a file in any format. */
#ifndef MT_FORMATS_SETTINGS_H
#define MT_FORMATS_SETTINGS_H

#include "base/json.h"
#include "model/command.h"

/* The settings as the object that "defaults" would be, for cJSON_Delete. It checks the keys, but
 * of the values only their syntax. NULL on failure. */
cJSON *mt_settings_parse(struct mt_words settings, struct mt_error *error);
/* Each setting replaces the default of the same key, and removes the defaults that it excludes.
 * Settings for `env` and `resources` are merged into the defaults instead. */
void mt_settings_apply(cJSON *defaults, const cJSON *settings);

#endif
