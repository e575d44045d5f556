#include "gateway/sandbox/access.h"

#include "api/agent.h"
#include "base/form.h"
#include "base/url.h"
#include "gateway/proxy/forward.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

/* The only fields that reach an agent. Authorization must stay last: a signed call omits it, as its query has the user.
 */
static const char *const passed_fields[] = {"Content-Type",
                                            "Content-Encoding",
                                            "Connect-Protocol-Version",
                                            "Connect-Content-Encoding",
                                            "Connect-Timeout-Ms",
                                            "Keepalive-Ping-Interval",
                                            "Authorization"};

static bool is_same_secret(struct slice given, struct slice right)
{
    return given.length == right.length && CRYPTO_memcmp(given.data, right.data, right.length) == 0;
}

static bool append_parameter(struct buffer *out, const struct data_call *call, const char *name)
{
    struct slice value = form_find(call->request->query, name);
    return !value.length || form_decode(out, value);
}

static bool is_signed_by(const struct data_call *call, struct access_token token)
{
    AUTO_BUFFER struct buffer text = {0};
    bool decodes = append_parameter(&text, call, "path");
    buffer_append_text(&text, slice_equal(call->request->method, SLICE("GET")) ? ":read:" : ":write:");
    size_t user_at = text.length;
    /* With a colon there, the same text could be read as another path, operation and user. */
    decodes &= append_parameter(&text, call, "username") && !memchr(text.data + user_at, ':', text.length - user_at);
    buffer_printf(&text, ":%s", token.text);
    if (form_find(call->request->query, "signature_expiration").length)
        buffer_append_text(&text, ":");
    decodes &= append_parameter(&text, call, "signature_expiration");

    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)text.data, text.length, digest);
    AUTO_BUFFER struct buffer right = {0};
    AUTO_BUFFER struct buffer given = {0};
    buffer_append_text(&right, "v1_");
    base64_encode(&right, (struct slice){(const char *)digest, sizeof digest});
    return decodes && append_parameter(&given, call, "signature") &&
           is_same_secret(buffer_slice(&given), (struct slice){right.data, strcspn(right.data, "=")});
}

static bool check_signature(const struct data_call *call, struct access_token token, struct refusal *refusal)
{
    if (!is_signed_by(call, token))
        return refusal_set(refusal, REFUSAL_UNAUTHORIZED, "the signature is not one for this sandbox, file and method");
    struct slice given = form_find(call->request->query, "signature_expiration");
    AUTO_FREE char *expiry = given.length ? text_from_slice(given) : NULL;
    int64_t seconds;
    return !expiry || (text_to_integer(expiry, &seconds) && seconds >= call->now / SECOND) ||
           refusal_set(refusal, REFUSAL_UNAUTHORIZED, "the signature has expired");
}

/* Written anew, so that the agent cannot read a path or a user from it that was not signed. */
static struct slice query_for_agent(const struct data_call *call, struct buffer *out)
{
    static const char *const names[] = {"path", "username"};
    for (size_t i = 0; call->route->operation == SANDBOX_FILES && i < ARRAY_LENGTH(names); i++) {
        struct slice value = form_find(call->request->query, names[i]);
        if (value.length)
            buffer_printf(out, "%c%s=%.*s", out->length ? '&' : '?', names[i], (int)value.length, value.data);
    }
    return buffer_slice(out);
}

static bool add_variables(struct http_head *head, const struct data_call *call, struct buffer *encoded)
{
    AUTO_BUFFER struct buffer variables = {0};
    if (!call->resource->sandbox->variables || !slice_equal(head->path, SLICE("/process.Process/Start")))
        return true;
    if (!sandbox_secret_unseal(call->secret, call->resource, &variables))
        return false;
    base64_encode(encoded, buffer_slice(&variables));
    http_head_add(head, SLICE(AGENT_FIELD_VARIABLES), buffer_slice(encoded));
    return true;
}

static struct http_head *head_for_agent(const struct data_call *call, bool is_signed, struct refusal *refusal)
{
    const struct http_head *request = call->request;
    AUTO_BUFFER struct buffer query = {0};
    AUTO_BUFFER struct buffer variables = {0};
    struct http_field fields[ARRAY_LENGTH(passed_fields) + 1];
    struct http_head head = *request;
    head.authority = SLICE("sandbox");
    head.path = slice_after(request->path, call->route->path_at);
    head.query = query_for_agent(call, &query);
    head.websocket = head.accepts_trailers = false;
    head.fields = fields;
    head.field_count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(passed_fields) - is_signed; i++) {
        struct slice value = http_head_find(request, slice_of(passed_fields[i]));
        /* A bearer's token is for a proxy in front, and not for the sandbox's code to see. */
        if (value.length && (i + 1 < ARRAY_LENGTH(passed_fields) || slice_begins_nocase(value, SLICE("Basic "))))
            http_head_add(&head, slice_of(passed_fields[i]), value);
    }
    if (add_variables(&head, call, &variables))
        return http_head_copy(&head, FORWARD_STAMP_FIELDS);
    refusal_set(refusal, REFUSAL_CONFLICT,
                "the sandbox's variables were encrypted under an earlier Secret " SANDBOX_SECRET_NAME);
    return NULL;
}

struct http_head *data_call_admit(const struct data_call *call, struct refusal *refusal)
{
    struct access_token token = sandbox_secret_token(call->secret, call->resource);
    struct slice given = http_head_find(call->request, SLICE("X-Access-Token"));
    struct slice port = http_head_find(call->request, SLICE("E2b-Sandbox-Port"));
    bool is_signed =
        !given.length && call->route->operation == SANDBOX_FILES && form_find(call->request->query, "signature").length;
    if (is_signed && !check_signature(call, token, refusal))
        return NULL;
    if (!is_signed && !is_same_secret(given, slice_of(token.text)))
        refusal_set(refusal, REFUSAL_UNAUTHORIZED, "X-Access-Token is %s",
                    given.length ? "not this sandbox's" : "missing");
    else if (port.length && url_parse_port(port) != AGENT_PORT)
        refusal_set(refusal, REFUSAL_BAD_REQUEST, "E2b-Sandbox-Port must be %d: other ports have hosts of their own",
                    AGENT_PORT);
    else
        return head_for_agent(call, is_signed, refusal);
    return NULL;
}
