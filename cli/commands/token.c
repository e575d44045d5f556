/* `token`: signs a token, after checking that the pool would take it. */
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/lookup.h"
#include "cli/session/console.h"
#include "cli/token/signing.h"
#include "kube/config/file.h"

#include <time.h>

static EVP_PKEY *read_key(const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (!file_read(path, &bytes, error))
        return NULL;
    EVP_PKEY *key = signing_key_parse(buffer_slice(&bytes), error);
    if (!key)
        error_set(error, "%s %s", path, error->message);
    return key;
}

static bool pool_would_take(struct session *session, const struct command_line *line, const EVP_PKEY *key,
                            struct error *error)
{
    AUTO_OBJECT const struct pool *pool = lookup_valid_pool(session, line->pool, error);
    if (!pool)
        return false;
    if (pool->keys.present != (line->key != NULL))
        return error_set(error, line->key ? "the pool %s has no keys: leave out KEY" : "the pool %s has keys: name one",
                         line->pool);
    if (!pool->gateway.token_auth)
        return error_set(error, "the pool %s takes no tokens: it lacks gateway.auth.mode: Token", line->pool);
    return signing_key_is_trusted(key, pool) ||
           error_set(error, "the public half of %s is not among the publicKeys of the pool %s", line->private_key,
                     line->pool);
}

static char *sign(struct session *session, const struct command_line *line, EVP_PKEY *key, struct error *error)
{
    if (!line->offline && !pool_would_take(session, line, key, error)) {
        error_set(error, "%s. --offline signs without this check", error->message);
        return NULL;
    }
    int64_t now = time(NULL);
    AUTO_JSON cJSON *claims = cJSON_CreateObject();
    json_set_string(claims, "aud", object_key(session ? session_namespace(session) : line->namespace, line->pool).text);
    if (line->key)
        json_set_string(claims, "key", line->key);
    if (line->subject)
        json_set_string(claims, "sub", line->subject);
    json_set_integer(claims, "exp", now + (line->lifetime + SECOND - 1) / SECOND);
    return signing_make_token(key, claims, error);
}

int command_token(struct session *session, const struct command_line *line)
{
    struct error error;
    EVP_PKEY *key = read_key(line->private_key, &error);
    AUTO_FREE char *token = key ? sign(session, line, key, &error) : NULL;
    EVP_PKEY_free(key);
    if (!token)
        return console_fail(&error);
    console_result("%s", token);
    return EXIT_SUCCESS;
}
