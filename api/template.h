/* A pod template, as the JSON that its user wrote. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* The item of this name in a list of containers, volumes, ports or the like; or NULL. Takes NULL for both. */
const cJSON *item_named(const cJSON *array, const char *name);
/* A port that is given by its number, or by one of the container's names for it; or 0. */
int container_port(const cJSON *container, const cJSON *port);
/* A quantity such as 500m or 1Gi, in units of this size and rounded up; 0 for none. */
int quantity_in(const cJSON *quantity, double unit);

/* Whether Berth can make instances from it. */
bool template_valid(const cJSON *template, struct error *error);
/* Whether it mounts a volume of this name, and leaves it to Berth to define that. */
bool template_takes_volume(const cJSON *template, const char *name, struct error *error);
