/*
 * Describes a file as the protocol's EntryInfo.
 *
 * A symbolic link has the type and the mode of what it leads to, and that file's real path as its target. Only one that
 * leads nowhere has the type of a link. Devices, pipes and sockets count as files, since clients hide any other type.
 */
#pragma once

#include "agent/files/failure.h"
#include "base/buffer.h"

#define ENTRY_KEPT_OWNERS 16

/* The names of owners that were last looked up. A zeroed one is empty. */
struct entry_owners {
    struct entry_owner {
        unsigned id;
        char *name;
    } users[ENTRY_KEPT_OWNERS], groups[ENTRY_KEPT_OWNERS];
};

void entry_owners_free(struct entry_owners *owners);
/* Appends `lead` and the JSON, or on failure nothing. */
bool entry_describe(struct buffer *out, const char *lead, const char *path, struct entry_owners *owners,
                    struct failure *failure);
