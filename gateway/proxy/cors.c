#include "gateway/proxy/cors.h"

#include "base/text.h"
#include "gateway/auth/origin.h"

#define ALLOW_ORIGIN SLICE("Access-Control-Allow-Origin")
#define ALLOW_CREDENTIALS SLICE("Access-Control-Allow-Credentials")
#define REQUEST_METHOD SLICE("Access-Control-Request-Method")

bool cors_is_preflight(const struct http_head *request)
{
    return slice_equal(request->method, SLICE("OPTIONS")) && http_head_find(request, SLICE("Origin")).length &&
           http_head_find(request, REQUEST_METHOD).length;
}

struct slice cors_allowed_origin(const struct pool_web *web, const struct http_head *request)
{
    struct slice origin = http_head_find(request, SLICE("Origin"));
    if (origin_is_listed(web, origin))
        return origin;
    for (char *const *listed = web->cors_origins; *listed; listed++) {
        if (text_equal(*listed, "*"))
            return SLICE("*");
    }
    return SLICE("");
}

struct http_head *cors_answer_preflight(const struct http_head *request)
{
    struct http_field fields[4];
    struct http_head head = {.status = 204, .reason = SLICE("No Content"), .fields = fields};
    struct slice headers = http_head_find(request, SLICE("Access-Control-Request-Headers"));
    http_head_add(&head, SLICE("Access-Control-Allow-Methods"), http_head_find(request, REQUEST_METHOD));
    if (headers.length)
        http_head_add(&head, SLICE("Access-Control-Allow-Headers"), headers);
    http_head_add(&head, SLICE("Access-Control-Max-Age"), SLICE("600"));
    http_head_add(&head, SLICE("Vary"), SLICE("Access-Control-Request-Method, Access-Control-Request-Headers"));
    return http_head_copy(&head, 0);
}

bool cors_is_grant(const struct http_field *field)
{
    return slice_equal_nocase(field->name, ALLOW_ORIGIN) || slice_equal_nocase(field->name, ALLOW_CREDENTIALS);
}

void cors_add_fields(struct http_head *response, struct slice allowed_origin)
{
    http_head_add(response, SLICE("Vary"), SLICE("Origin"));
    if (!allowed_origin.length)
        return;
    http_head_add(response, ALLOW_ORIGIN, allowed_origin);
    if (!slice_equal(allowed_origin, SLICE("*")))
        http_head_add(response, ALLOW_CREDENTIALS, SLICE("true"));
    http_head_add(response, SLICE("Access-Control-Expose-Headers"),
                  SLICE("Berth-Instance, Berth-Epoch, Retry-After, WWW-Authenticate"));
}
