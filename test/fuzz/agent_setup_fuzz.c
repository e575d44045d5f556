/* What the agent reads from its pod. The input is /etc/passwd, /etc/group and the template's hook at once. */
#include "agent/hook/hook.h"
#include "agent/system/accounts.h"

#include <assert.h>

static void read_accounts(struct slice text)
{
    struct account by_uid, by_name;
    gid_t groups[4];
    if (!accounts_find_uid(text, 0, &by_uid))
        return;
    assert(accounts_find_name(text, by_uid.name, &by_name) && by_name.name.data <= by_uid.name.data);
    size_t count = accounts_list_groups(text, &by_name, groups, ARRAY_LENGTH(groups));
    assert(count && groups[0] == by_name.gid);
    for (size_t i = 1; i < count; i++)
        assert(accounts_group_name(text, groups[i]).length);
}

static void read_hook(struct slice text)
{
    AUTO_HOOK struct hook hook = {0};
    if (!hook_parse(text, &hook, &(struct error){0}) || hook.kind != HOOK_HTTP)
        return;
    /* No text of the hook may end the request's line or its head early. */
    const char *request = hook.request.data;
    assert(strstr(request, "\r\n\r\n") == request + hook.request.length - strlen("\r\n\r\n"));
    assert(strpbrk(request + strlen("GET "), " \r\n") == strstr(request, " HTTP/1.1\r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_accounts((struct slice){(const char *)data, size});
    read_hook((struct slice){(const char *)data, size});
    return 0;
}
