#include "kube/reachability.h"

void reachability_note_answer(struct reachability *reachability, int status)
{
    const char *server = reachability->server_name;
    bool rejected = status == 401;
    if (rejected && !reachability->reported_rejected)
        log_error(reachability->process, "the API server rejects the credentials; retrying", "server", server, "fix",
                  "renew the token or certificate in the kubeconfig");
    else if (!rejected && (reachability->reported_unreachable || reachability->reported_rejected))
        log_info(reachability->process, "the API server answers again", "server", server);
    reachability->reported_rejected = rejected;
    reachability->reported_unreachable = false;
    reachability->failing_since = 0;
    reachability->answered_at = clock_monotonic(reachability->process);
}

void reachability_note_failure(struct reachability *reachability, const char *cause, bool connected)
{
    instant now = clock_monotonic(reachability->process);
    if (!reachability->failing_since)
        reachability->failing_since = now;
    /* Losing a connection is routine as long as the next one works. */
    if (reachability->reported_unreachable || (connected && now - reachability->failing_since < SECOND))
        return;
    reachability->reported_unreachable = true;
    log_error(reachability->process, "cannot reach the API server; retrying", "server", reachability->server_name,
              "error", cause, "fix", "check the kubeconfig and the network");
}
