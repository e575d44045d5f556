#include "kube/auth/credentials.h"

#include "base/random.h"
#include "base/text.h"
#include "kube/auth/plugin.h"
#include "kube/config/file.h"
#include "kube/config/pem.h"

#define FILE_LIFETIME MINUTE
/* Room for the request's way to the server, and for a clock that is a little off. */
#define EXPIRY_MARGIN (10 * SECOND)

struct credentials {
    struct kube_user *user;
    struct loop *loop;
    unsigned generation, certificate_generation;
    instant obtained_at, good_until; /* wall, because a plugin's expiry is */
    struct plugin_run *run;
    struct list waiters;
    unsigned failures;
    instant next_run; /* monotonic */
    struct timer timer;
    struct error failure;
};

static void use_certificate(struct credentials *credentials, struct slice certificate, struct slice key)
{
    struct kube_user *user = credentials->user;
    if (slice_equal(certificate, buffer_slice(&user->certificate)))
        return;
    buffer_free(&user->certificate);
    buffer_free(&user->key);
    buffer_append(&user->certificate, certificate.data, certificate.length);
    buffer_append(&user->key, key.data, key.length);
    credentials->generation++;
    credentials->certificate_generation++;
}

/* A file that is missing or half replaced leaves the credentials as they were. */
static void reread_files(struct credentials *credentials)
{
    struct kube_user *user = credentials->user;
    struct error ignored;
    AUTO_FREE char *before = text_copy(user->authorization);
    AUTO_FREE char *token = user->token_file ? file_read_trimmed(user->token_file, &ignored) : NULL;
    if (token && kube_user_set_token(user, token, &ignored) && !text_equal(before, user->authorization))
        credentials->generation++;

    AUTO_BUFFER struct buffer certificate = {0};
    AUTO_BUFFER struct buffer key = {0};
    if (user->certificate_file && user->key_file && file_read(user->certificate_file, &certificate, &ignored) &&
        !slice_equal(buffer_slice(&certificate), buffer_slice(&user->certificate)) &&
        file_read(user->key_file, &key, &ignored) &&
        pem_check_pair(buffer_slice(&certificate), buffer_slice(&key), &ignored))
        use_certificate(credentials, buffer_slice(&certificate), buffer_slice(&key));
    credentials->good_until = clock_wall(credentials->timer.process) + FILE_LIFETIME;
}

static bool use_answer(struct credentials *credentials, const cJSON *status, struct error *error)
{
    const char *token = json_string(json_at(status, "token"), "");
    struct slice certificate = slice_of(json_string(json_at(status, "clientCertificateData"), ""));
    struct slice key = slice_of(json_string(json_at(status, "clientKeyData"), ""));
    const cJSON *stated_expiry = json_at(status, "expirationTimestamp");
    instant expiry = NEVER;
    if (!*token && !certificate.length)
        return error_set(error, "it holds neither a token nor a certificate");
    if (stated_expiry && !time_parse(json_string(stated_expiry, ""), &expiry))
        return error_set(error, "expirationTimestamp is not an RFC 3339 time");
    if ((certificate.length || key.length) && !pem_check_pair(certificate, key, error))
        return false;
    if (!*token)
        text_replace(&credentials->user->authorization, NULL);
    else if (!kube_user_set_token(credentials->user, token, error))
        return false;
    use_certificate(credentials, certificate, key);
    credentials->generation++;
    instant now = credentials->obtained_at = clock_wall(credentials->timer.process);
    credentials->good_until = MAX(expiry - MIN(EXPIRY_MARGIN, (expiry - now) / 2), now + SECOND);
    return true;
}

static void tell_waiters(struct timer *timer)
{
    struct credentials *credentials = container_of(timer, struct credentials, timer);
    struct list told = {0};
    while (credentials->waiters.first)
        list_append(&told, credentials->waiters.first);
    for (struct credentials_waiter *waiter; (waiter = list_first(&told, struct credentials_waiter, node));) {
        list_remove(&waiter->node);
        waiter->ready(waiter, credentials->failures ? credentials->failure.message : NULL);
    }
}

static void on_plugin_done(void *context, const cJSON *status, const char *failure)
{
    struct credentials *credentials = context;
    struct error cause;
    credentials->run = NULL;
    if (status && use_answer(credentials, status, &cause)) {
        credentials->failures = 0;
    } else {
        error_set(&credentials->failure, "%s%s",
                  failure ? "" : "the credential plugin's answer is unusable: ", failure ? failure : cause.message);
        credentials->next_run =
            clock_monotonic(credentials->timer.process) +
            random_backoff(credentials->timer.process, ++credentials->failures, SECOND, 30 * SECOND);
    }
    tell_waiters(&credentials->timer);
}

struct credentials *credentials_new(struct process *process, struct loop *loop, struct kube_user *user)
{
    struct credentials *credentials = memory_new(struct credentials);
    *credentials = (struct credentials){.user = user, .loop = loop, .generation = 1};
    timer_init(&credentials->timer, process, tell_waiters);
    return credentials;
}

void credentials_free(struct credentials *credentials)
{
    plugin_cancel(credentials->run);
    timer_stop(&credentials->timer);
    free(credentials);
}

unsigned credentials_generation(const struct credentials *credentials)
{
    return credentials->generation;
}

unsigned credentials_certificate_generation(const struct credentials *credentials)
{
    return credentials->certificate_generation;
}

bool credentials_obtain(struct credentials *credentials, struct credentials_waiter *waiter)
{
    if (clock_wall(credentials->timer.process) < credentials->good_until)
        return true;
    if (!credentials->user->plugin.command) {
        reread_files(credentials);
        return true;
    }
    list_append(&credentials->waiters, &waiter->node);
    if (clock_monotonic(credentials->timer.process) < credentials->next_run) {
        timer_start(&credentials->timer, 0);
    } else if (!credentials->run) {
        timer_stop(&credentials->timer);
        credentials->run = plugin_start(credentials->loop, &credentials->user->plugin, on_plugin_done, credentials);
    }
    return false;
}

bool credentials_rejected(struct credentials *credentials, unsigned generation)
{
    if (generation != credentials->generation)
        return true;
    if (!credentials->user->plugin.command) {
        reread_files(credentials);
        return generation != credentials->generation;
    }
    /* A server that takes none of the plugin's answers must not cost a process for each request. */
    credentials->good_until = MIN(credentials->good_until, credentials->obtained_at + SECOND);
    return clock_wall(credentials->timer.process) >= credentials->good_until;
}
