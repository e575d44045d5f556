#include "kube/config/load.h"

#include "base/text.h"
#include "kube/config/context.h"
#include "kube/config/file.h"

#include <errno.h>
#include <unistd.h>

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"

struct kubeconfig_files {
    struct kubeconfig *items;
    size_t count;
};

static void files_free(struct kubeconfig_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        kubeconfig_free(&files->items[i]);
    free(files->items);
}

static bool add_file(struct kubeconfig_files *files, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(path, &text, error))
        return false;
    files->items = memory_resize(files->items, (files->count + 1) * sizeof(*files->items));
    return kubeconfig_parse(&files->items[files->count++], path, buffer_slice(&text), error);
}

static bool add_file_if_present(struct kubeconfig_files *files, const char *path, struct error *error)
{
    return (access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) || add_file(files, path, error);
}

static bool add_default_files(struct kubeconfig_files *files, struct error *error)
{
    AUTO_FREE char *listed = text_copy(getenv("KUBECONFIG"));
    if (!listed || !*listed) {
        const char *home = getenv("HOME");
        AUTO_FREE char *path = text_format("%s/.kube/config", home ? home : ".");
        /* A container's user often may not look into HOME. That is no error, so the service account is still tried. */
        return access(path, F_OK) != 0 || add_file(files, path, error);
    }
    char *rest = listed;
    for (const char *path; (path = strsep(&rest, ":"));) {
        if (!add_file_if_present(files, path, error))
            return false;
    }
    return true;
}

static bool names_a_cluster(const struct kubeconfig_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        if (json_first(json_at(files->items[i].root, "clusters")))
            return true;
    }
    return false;
}

static bool load_service_account(struct kube_config *config, const char *host, const char *port, struct error *error)
{
    struct error cause;
    AUTO_FREE char *url = text_format(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    config->user.token_file = text_copy(SERVICE_ACCOUNT "token");
    AUTO_FREE char *token = file_read_trimmed(config->user.token_file, &cause);
    if (!token)
        return error_set(error, "%s; the pod needs automountServiceAccountToken: true", cause.message);
    return kube_user_set_token(&config->user, token, error) && kube_server_set_url(&config->server, url, "", error) &&
           file_read(SERVICE_ACCOUNT "ca.crt", &config->server.authorities, error);
}

bool kube_config_load(struct kube_config *config, const char *path, const char *context, struct error *error)
{
    CLEANUP(files_free) struct kubeconfig_files files = {0};
    bool explicit = path && *path;
    if (!(explicit ? add_file(&files, path, error) : add_default_files(&files, error)))
        return false;
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    bool in_cluster = host && *host && port && *port;
    if (in_cluster && !explicit && !(context && *context) && !names_a_cluster(&files)) {
        struct error ignored;
        config->own_namespace = file_read_trimmed(SERVICE_ACCOUNT "namespace", &ignored);
        return load_service_account(config, host, port, error);
    }
    if (!files.count)
        return error_set(error, "no kubeconfig found: pass --kubeconfig, set KUBECONFIG or create ~/.kube/config");
    return kube_config_select(config, files.items, files.count, context, error);
}
