/* What the three reconcilers of volumes share. volumes.c owns it, and it outlives them. */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/volume/active_keys.h"
#include "controller/volume/adoptions.h"
#include "controller/volume/catalog.h"
#include "controller/volume/writer.h"

#define REASON_VOLUME_UPDATE_REFUSED "VolumeUpdateRefused"

struct volume_parts {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct volume_catalog *catalog;
    struct active_keys *keys;
    struct adoptions *adoptions;
    struct volume_writer *writer;
    struct reconciler *resources; /* hears of each key whose volume has news */
};
