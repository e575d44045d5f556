/* Gives each spare a fresh volume, makes that the volume of the spare's key, and deletes it if no key comes. */
#pragma once

#include "controller/volume/parts.h"

struct spare_volumes;

struct spare_volumes *spare_volumes_start(const struct volume_parts *parts);
void spare_volumes_free(struct spare_volumes *spares);
/* After the volume of this `namespace/name` has come, changed or gone. */
void spare_volumes_enqueue(struct spare_volumes *spares, const char *volume_key);
/* After the catalog's access has changed. */
void spare_volumes_review(struct spare_volumes *spares);
