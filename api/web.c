#include "api/web.h"

#include "api/handler.h"
#include "base/text.h"
#include "base/url.h"

/* One that can stand in a header or a request line as it is, and take further parameters. */
static bool is_plain_url(const char *text, struct url *url)
{
    for (const char *at = text; at && *at; at++) {
        if ((unsigned char)*at <= ' ' || (unsigned char)*at >= 0x7f || *at == '#')
            return false;
    }
    return url_parse(slice_of(text), url);
}

static bool decode_ports(struct pool_web *web, const cJSON *ports, struct error *error)
{
    if (!json_first(ports))
        return true;
    web->ports = memory_new_array(struct port_range, (size_t)cJSON_GetArraySize(ports));
    json_for_each(item, ports) {
        int from = json_int(json_at(item, "from"), 0);
        int to = json_int(json_at(item, "to"), from);
        if (from < 1 || to < from || to > 65535)
            return error_set(error, "spec.gateway.ports[%zu] is not a range within 1 to 65535", web->port_count);
        web->ports[web->port_count++] = (struct port_range){from, to};
    }
    return true;
}

static bool decode_cors(struct pool_web *web, const cJSON *cors, struct error *error)
{
    if (!cors)
        return true;
    web->cors_origins = json_copy_strings(json_at(cors, "origins"));
    for (size_t i = 0; web->cors_origins[i]; i++) {
        struct url url;
        const char *origin = web->cors_origins[i];
        if (!text_equal(origin, "*") &&
            (!is_plain_url(origin, &url) || (url.rest.length && !slice_equal(url.rest, SLICE("/")))))
            return error_set(error, "spec.gateway.cors.origins[%zu] is neither * nor an origin such as %s", i,
                             "https://ui.example.com");
    }
    return true;
}

static bool decode_browser(struct pool_web *web, const cJSON *browser, struct error *error)
{
    web->browser = browser != NULL;
    web->login_url = json_copy_string(json_at(browser, "loginURL"));
    return !web->login_url || is_plain_url(web->login_url, &(struct url){0}) ||
           error_set(error, "spec.gateway.browser.loginURL is not an http or https URL without a user or a fragment");
}

static bool decode_issuers(struct pool_web *web, const cJSON *issuers, struct error *error)
{
    if (!json_first(issuers))
        return true;
    web->issuers = memory_new_array(struct issuer, (size_t)cJSON_GetArraySize(issuers));
    json_for_each(item, issuers) {
        size_t index = web->issuer_count++;
        struct issuer *issuer = &web->issuers[index];
        *issuer = (struct issuer){
            .name = json_copy_string(json_at(item, "issuer")),
            .jwks_url = json_copy_string(json_at(item, "jwksURL")),
            .audience = json_copy_string(json_at(item, "audience")),
            .key_claim = text_copy(json_string(json_at(item, "keyClaim"), "key")),
        };
        if (!issuer->name)
            return error_set(error, "spec.gateway.auth.issuers[%zu].issuer is missing", index);
        if (!is_plain_url(issuer->jwks_url, &(struct url){0}))
            return error_set(error, "spec.gateway.auth.issuers[%zu].jwksURL is not %s", index,
                             "an http or https URL without a user or a fragment");
    }
    return true;
}

bool pool_web_decode(struct pool_web *web, const cJSON *gateway, struct error *error)
{
    return decode_ports(web, json_at(gateway, "ports"), error) && decode_cors(web, json_at(gateway, "cors"), error) &&
           decode_browser(web, json_at(gateway, "browser"), error) &&
           decode_issuers(web, json_at(gateway, "auth", "issuers"), error);
}

void pool_web_destroy(struct pool_web *web)
{
    free(web->ports);
    strings_free(web->cors_origins);
    free(web->login_url);
    for (size_t i = 0; i < web->issuer_count; i++) {
        struct issuer *issuer = &web->issuers[i];
        free(issuer->name);
        free(issuer->jwks_url);
        free(issuer->audience);
        free(issuer->key_claim);
    }
    free(web->issuers);
}

bool pool_web_lists_port(const struct pool_web *web, int port)
{
    for (size_t i = 0; i < web->port_count; i++) {
        if (port >= web->ports[i].from && port <= web->ports[i].to)
            return true;
    }
    return false;
}
