#include "gateway/auth/jwks_hosts.h"

#include "base/url.h"

bool jwks_hosts_check(const char *list, struct error *error)
{
    for (struct slice rest = slice_of(list); rest.length;) {
        struct slice item = slice_trim(slice_take(&rest, ','));
        if (item.length && !url_parse_authority(item, &(struct url){0}))
            return error_set(error,
                             "--jwks-hosts takes hosts such as id.example.com or dex.auth.svc:5556, not \"%.*s\"",
                             (int)item.length, item.data);
    }
    return true;
}

bool jwks_hosts_allow(const char *list, const char *url)
{
    struct url wanted;
    if (!url_parse(slice_of(url), &wanted))
        return false;
    for (struct slice rest = slice_of(list); rest.length;) {
        struct url listed;
        if (url_parse_authority(slice_trim(slice_take(&rest, ',')), &listed) &&
            slice_equal_nocase(listed.host, wanted.host) && (!listed.port || listed.port == url_port(&wanted)))
            return true;
    }
    return false;
}
