#include "agent/system/accounts.h"

bool accounts_parse_id(struct slice text, uint32_t *id)
{
    uint64_t number = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
        number = number * 10 + (uint64_t)(text.data[i] - '0');
        /* To the kernel, the highest number means "leave it as it is". */
        if (number >= UINT32_MAX)
            return false;
    }
    *id = (uint32_t)number;
    return text.length > 0;
}

static bool take_account(struct slice *passwd, struct account *account)
{
    while (passwd->length) {
        struct slice line = slice_take(passwd, '\n');
        struct slice fields[6];
        for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
            fields[i] = slice_take(&line, ':');
        *account = (struct account){.name = fields[0], .home = fields[5]};
        if (account->name.length && account->name.data[0] != '#' && accounts_parse_id(fields[2], &account->uid) &&
            accounts_parse_id(fields[3], &account->gid))
            return true;
    }
    return false;
}

bool accounts_find_name(struct slice passwd, struct slice name, struct account *account)
{
    while (take_account(&passwd, account)) {
        if (slice_equal(account->name, name))
            return true;
    }
    return false;
}

bool accounts_find_uid(struct slice passwd, uid_t uid, struct account *account)
{
    while (take_account(&passwd, account)) {
        if (account->uid == uid)
            return true;
    }
    return false;
}

static bool has_member(struct slice members, struct slice name)
{
    while (members.length) {
        if (slice_equal(slice_take(&members, ','), name))
            return true;
    }
    return false;
}

struct group_line {
    struct slice name, members;
    gid_t gid;
};

static bool take_group(struct slice *group, struct group_line *line)
{
    while (group->length) {
        line->members = slice_take(group, '\n');
        line->name = slice_take(&line->members, ':');
        slice_take(&line->members, ':');
        if (line->name.length && line->name.data[0] != '#' &&
            accounts_parse_id(slice_take(&line->members, ':'), &line->gid))
            return true;
    }
    return false;
}

size_t accounts_list_groups(struct slice group, const struct account *account, gid_t *groups, size_t room)
{
    size_t count = 0;
    if (room)
        groups[count++] = account->gid;
    for (struct group_line line; count < room && take_group(&group, &line);) {
        if (line.gid != account->gid && has_member(line.members, account->name))
            groups[count++] = line.gid;
    }
    return count;
}

struct slice accounts_group_name(struct slice group, gid_t gid)
{
    for (struct group_line line; take_group(&group, &line);) {
        if (line.gid == gid)
            return line.name;
    }
    return SLICE("");
}
