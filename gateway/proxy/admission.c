#include "gateway/proxy/admission.h"

#include "gateway/auth/origin.h"
#include "gateway/proxy/cors.h"
#include "gateway/proxy/page.h"

static enum admission_step answer(struct admission *admission, struct http_head *head)
{
    admission->answer = head;
    return ADMISSION_ANSWER;
}

/* A preflight has neither credentials nor the header that names the key, so it comes before both. */
static enum admission_step step_for_preflight(const struct admission_view *view, struct admission *admission)
{
    if (cors_allowed_origin(&view->pool->gateway.web, view->request).length)
        return answer(admission, cors_answer_preflight(view->request));
    refusal_set(&admission->refusal, REFUSAL_FORBIDDEN, "the request's origin is not in spec.gateway.cors.origins");
    return ADMISSION_REFUSE;
}

static enum admission_step step_when_unauthorized(const struct admission_view *view, bool page,
                                                  const struct authentication *auth, struct admission *admission)
{
    static const enum refusal_reason reasons[] = {
        [AUTH_BAD] = REFUSAL_UNAUTHORIZED,       [AUTH_MISPLACED] = REFUSAL_FORBIDDEN,
        [AUTH_CROSS_ORIGIN] = REFUSAL_FORBIDDEN, [AUTH_NO_KEYS] = REFUSAL_ISSUER_UNAVAILABLE,
        [AUTH_INVALID] = REFUSAL_INVALID,
    };
    const char *login_url = view->pool->gateway.web.login_url;
    admission->fetching = auth->fetching;
    if (auth->fetching && !view->has_waited)
        return ADMISSION_WAIT;
    /* A login that has just given a token for another key would only give it again. */
    bool login_helps =
        auth->verdict == AUTH_BAD || (auth->verdict == AUTH_MISPLACED && !credential_is_in_query(view->request->query));
    if (page && login_url && login_helps)
        return answer(admission, page_redirect_to_login(view->request, view->match, login_url));
    refusal_set(&admission->refusal, reasons[auth->verdict], "%s", auth->error.message);
    return ADMISSION_REFUSE;
}

/* The token in the address need not be the good one: a bookmark's may have expired while the cookie has not. */
static enum admission_step step_for_page_with_token(const struct admission_view *view,
                                                    const struct authentication *auth, struct admission *admission)
{
    struct slice token = auth->credential.token;
    if (auth->credential.place != CREDENTIAL_IN_QUERY)
        return answer(admission, page_redirect_to_clean(view->request, view->match));
    if (token.length <= PAGE_MAX_TOKEN_LENGTH)
        return answer(admission, page_redirect_with_cookie(view->request, view->match, token, auth->lifetime));
    refusal_set(&admission->refusal, REFUSAL_BAD_REQUEST, "the token has %zu bytes, and a cookie holds at most %d",
                token.length, PAGE_MAX_TOKEN_LENGTH);
    return ADMISSION_REFUSE;
}

static enum admission_step decide(const struct admission_view *view, struct admission *admission)
{
    const struct pool_gateway *gateway = &view->pool->gateway;
    const struct http_head *request = view->request;
    if (gateway->web.cors_origins && cors_is_preflight(request))
        return step_for_preflight(view, admission);
    if (!route_match_key(view->match, request, view->pool, &admission->refusal))
        return ADMISSION_REFUSE;
    bool page = gateway->web.browser && origin_is_page_load(request);
    bool brings_token = page && gateway->token_auth && credential_is_in_query(request->query);
    /* Before the token is checked, because the cookie's path has that slash. */
    if (page && !brings_token && page_lacks_slash(view->match))
        return answer(admission, page_redirect_to_clean(request, view->match));
    if (!gateway->token_auth)
        return ADMISSION_FORWARD;
    struct authentication auth;
    authenticator_check(view->authenticator, view->pool, request, view->match->key, &auth);
    if (auth.verdict != AUTH_GOOD)
        return step_when_unauthorized(view, page, &auth, admission);
    admission->subject = auth.subject;
    admission->app_bearer = auth.app_bearer;
    return brings_token ? step_for_page_with_token(view, &auth, admission) : ADMISSION_FORWARD;
}

void admission_decide(const struct admission_view *view, struct admission *admission)
{
    admission->subject = NULL;
    admission->app_bearer = NULL;
    admission->step = decide(view, admission);
}
