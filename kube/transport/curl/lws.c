#include "kube/transport/curl/lws.h"

#include <sys/resource.h>

#define ORDINARY_FILE_LIMIT ((rlim_t)1 << 20)

/*
 * libwebsockets takes a file limit above ten million for a mistake, and then refuses every descriptor above 2,560. It
 * reads the limit only here.
 */
static struct lws_context *create_under_ordinary_limit(const struct lws_context_creation_info *info)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){MIN(limit.rlim_cur, ORDINARY_FILE_LIMIT), limit.rlim_max});
    struct lws_context *context = lws_create_context(info);
    setrlimit(RLIMIT_NOFILE, &limit);
    return context;
}

void loop_create_lws(struct loop *loop, struct lws_context_creation_info info, struct lws_context **context)
{
    void *loops[] = {loop_uv(loop)};
    info.options = LWS_SERVER_OPTION_LIBUV | LWS_SERVER_OPTION_UV_NO_SIGSEGV_SIGFPE_SPIN;
    info.foreign_loops = loops;
    info.pcontext = context;
    info.http_proxy_address = ""; /* or it takes one from the environment */
    /* Keep the user and group. The fields' type differs between versions. */
    info.gid = (__typeof__(info.gid))-1;
    info.uid = (__typeof__(info.uid))-1;
    lws_set_log_level(0, NULL);
    *context = create_under_ordinary_limit(&info);
}

void loop_destroy_lws(struct loop *loop, struct lws_context **context)
{
    /* On a foreign loop, the first round closes handles and the second frees the context. */
    for (int i = 0; i < 2 && *context; i++) {
        lws_context_destroy(*context);
        loop_flush(loop);
    }
}
