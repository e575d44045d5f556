/* The text of /etc/passwd and /etc/group. The image's name services are libraries that the agent cannot load. */
#pragma once

#include "base/slice.h"

#include <sys/types.h>

/* Borrows from the text. */
struct account {
    struct slice name, home;
    uid_t uid;
    gid_t gid;
};

/* Both take the first line that fits, and skip malformed ones. */
bool accounts_find_name(struct slice passwd, struct slice name, struct account *account);
bool accounts_find_uid(struct slice passwd, uid_t uid, struct account *account);
/* Lists the account's own group and those that name it as a member, up to `room`. Returns their number. */
size_t accounts_list_groups(struct slice group, const struct account *account, gid_t *groups, size_t room);
/* A user's or a group's number. */
bool accounts_parse_id(struct slice text, uint32_t *id);
/* Empty if there is no such group. */
struct slice accounts_group_name(struct slice group, gid_t gid);
