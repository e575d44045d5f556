#include "kube/config/context.h"

#include "base/text.h"
#include "kube/config/file.h"
#include "kube/config/pem.h"

#define PLUGIN_GROUP "client.authentication.k8s.io/"

/* A cluster, user or context, with the file that its paths and errors refer to. */
struct kubeconfig_section {
    const struct kubeconfig *file;
    const cJSON *entry, *fields;
    struct error *error;
};

static const char *text_at(const cJSON *fields, const char *name)
{
    return json_string(json_at(fields, name), "");
}

static bool has(const struct kubeconfig_section *section, const char *name)
{
    return *text_at(section->fields, name);
}

/* Points at the field, or at its entry if it is missing. */
static bool refuse(const struct kubeconfig_section *section, const char *name, const char *cause)
{
    const cJSON *field = json_at(section->fields, name);
    return kubeconfig_refuse(section->file, field ? field : section->entry, section->error, "%s", cause);
}

PRINTF_LIKE(2) static void append_string(cJSON *array, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    cJSON_AddItemToArray(array, cJSON_CreateString(buffer_slice(&text).data));
}

/* From the field NAME-data or from the file at NAME, whose path goes to `*path`. */
static bool read_pem(const struct kubeconfig_section *section, const char *name, struct buffer *pem, char **path)
{
    AUTO_FREE char *data_name = text_format("%s-data", name);
    struct error cause;
    if (!has(section, name))
        return base64_decode(pem, slice_of(text_at(section->fields, data_name)));
    if (has(section, data_name)) {
        error_set(&cause, "%s and %s are both set: remove one", name, data_name);
        return refuse(section, name, cause.message);
    }
    *path = kubeconfig_resolve_path(section->file, text_at(section->fields, name));
    return file_read(*path, pem, &cause) || kubeconfig_refuse(section->file, json_at(section->fields, name),
                                                              section->error, "cannot read %s %s", name, cause.message);
}

static bool read_cluster(struct kube_server *server, const struct kubeconfig_section *cluster)
{
    struct error cause;
    if (!has(cluster, "server"))
        return refuse(cluster, "server", "the cluster has no server");
    if (!kube_server_set_url(server, text_at(cluster->fields, "server"), text_at(cluster->fields, "tls-server-name"),
                             &cause))
        return refuse(cluster, "server", cause.message);
    if (has(cluster, "proxy-url") && !kube_server_set_proxy(server, text_at(cluster->fields, "proxy-url"), &cause))
        return refuse(cluster, "proxy-url", cause.message);
    AUTO_FREE char *path = NULL;
    if (!read_pem(cluster, "certificate-authority", &server->authorities, &path))
        return false;
    server->insecure = json_is_true(json_at(cluster->fields, "insecure-skip-tls-verify"));
    if (!server->tls || !server->authorities.length)
        return true;
    if (server->insecure)
        return refuse(cluster, "insecure-skip-tls-verify",
                      "insecure-skip-tls-verify and a certificate authority are both set: remove one");
    return pem_has_certificate(buffer_slice(&server->authorities)) ||
           refuse(cluster, path ? "certificate-authority" : "certificate-authority-data",
                  "the certificate authority is not a PEM certificate");
}

static bool read_certificate(struct kube_user *user, const struct kubeconfig_section *section)
{
    const char *name = has(section, "client-certificate") ? "client-certificate" : "client-certificate-data";
    struct error cause;
    if (!has(section, name))
        return true;
    if (!has(section, "client-key") && !has(section, "client-key-data"))
        return refuse(section, name, "a client certificate needs client-key or client-key-data");
    if (!read_pem(section, "client-certificate", &user->certificate, &user->certificate_file) ||
        !read_pem(section, "client-key", &user->key, &user->key_file))
        return false;
    return pem_check_pair(buffer_slice(&user->certificate), buffer_slice(&user->key), &cause) ||
           refuse(section, name, cause.message);
}

static bool read_token(struct kube_user *user, const struct kubeconfig_section *section)
{
    struct error cause;
    if (has(section, "tokenFile")) {
        user->token_file = kubeconfig_resolve_path(section->file, text_at(section->fields, "tokenFile"));
        AUTO_FREE char *token = file_read_trimmed(user->token_file, &cause);
        if (token && kube_user_set_token(user, token, &cause))
            return true;
        if (!has(section, "token"))
            return kubeconfig_refuse(section->file, json_at(section->fields, "tokenFile"), section->error,
                                     "cannot use tokenFile: %s", cause.message);
    }
    return !has(section, "token") || kube_user_set_token(user, text_at(section->fields, "token"), &cause) ||
           refuse(section, "token", cause.message);
}

static bool read_password(struct kube_user *user, const struct kubeconfig_section *section)
{
    if (!has(section, "username") && !has(section, "password"))
        return true;
    if (user->authorization)
        return refuse(section, "username", "a token and a username or password are both set: remove one");
    if (!has(section, "username"))
        return true;
    AUTO_FREE char *pair =
        text_format("%s:%s", text_at(section->fields, "username"), text_at(section->fields, "password"));
    struct buffer header = {0};
    buffer_append_text(&header, "Basic ");
    base64_encode(&header, slice_of(pair));
    user->authorization = buffer_take(&header);
    return true;
}

static bool read_provider(struct kube_user *user, const struct kubeconfig_section *section)
{
    const cJSON *provider = json_at(section->fields, "auth-provider");
    const char *token = text_at(json_at(provider, "config"), "id-token");
    struct error cause;
    if (!provider)
        return true;
    if (json_at(section->fields, "exec"))
        return refuse(section, "auth-provider", "auth-provider and exec are both set: remove one");
    if (!text_equal(text_at(provider, "name"), "oidc"))
        return refuse(section, "auth-provider",
                      "this auth-provider is gone from Kubernetes: use an exec plugin, such as "
                      "gke-gcloud-auth-plugin or kubelogin");
    if (!*token)
        return refuse(section, "auth-provider", "the oidc auth-provider has no id-token: use an exec plugin");
    return user->authorization || kube_user_set_token(user, token, &cause) ||
           refuse(section, "auth-provider", cause.message);
}

static bool read_impersonation(struct kube_user *user, const struct kubeconfig_section *section)
{
    cJSON *headers = user->impersonation = cJSON_CreateArray();
    if (has(section, "as-uid"))
        append_string(headers, "Impersonate-Uid: %s", text_at(section->fields, "as-uid"));
    json_for_each(group, json_at(section->fields, "as-groups"))
        append_string(headers, "Impersonate-Group: %s", json_string(group, ""));
    json_for_each(extra, json_at(section->fields, "as-user-extra")) {
        AUTO_BUFFER struct buffer name = {0};
        percent_encode(&name, slice_of(extra->string));
        json_for_each(value, extra)
            append_string(headers, "Impersonate-Extra-%s: %s", buffer_slice(&name).data, json_string(value, ""));
    }
    if (!has(section, "as"))
        return !headers->child || refuse(section, "as", "as-uid, as-groups and as-user-extra need a user in as");
    append_string(headers, "Impersonate-User: %s", text_at(section->fields, "as"));
    json_for_each(header, headers) {
        if (!kube_fits_header(header->valuestring))
            return refuse(section, "as", "a name to impersonate holds a control character");
    }
    return true;
}

static void describe_cluster(cJSON *description, const struct kubeconfig_section *cluster,
                             const struct kube_server *server)
{
    static const char *const copied[] = {"server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url",
                                         "disable-compression"};
    for (size_t i = 0; i < ARRAY_LENGTH(copied); i++) {
        if (json_at(cluster->fields, copied[i]))
            json_set(description, copied[i], cJSON_Duplicate(json_at(cluster->fields, copied[i]), true));
    }
    AUTO_BUFFER struct buffer authorities = {0};
    base64_encode(&authorities, buffer_slice(&server->authorities));
    if (authorities.length)
        json_set_string(description, "certificate-authority-data", authorities.data);
    json_for_each(extension, json_at(cluster->fields, "extensions")) {
        if (text_equal(text_at(extension, "name"), PLUGIN_GROUP "exec") && json_at(extension, "extension"))
            json_set(description, "config", cJSON_Duplicate(json_at(extension, "extension"), true));
    }
}

static bool check_plugin(const struct kubeconfig_section *exec)
{
    const char *version = text_at(exec->fields, "apiVersion");
    const char *mode = text_at(exec->fields, "interactiveMode");
    bool beta = text_equal(version, PLUGIN_GROUP "v1beta1");
    if (!has(exec, "command"))
        return refuse(exec, "command", "exec needs a command");
    if (!beta && !text_equal(version, PLUGIN_GROUP "v1"))
        return refuse(exec, "apiVersion", "exec needs the apiVersion " PLUGIN_GROUP "v1 or v1beta1");
    if (!text_equal(mode, "Never") && !text_equal(mode, "IfAvailable") && (*mode || !beta))
        return refuse(exec, "interactiveMode",
                      "exec needs the interactiveMode Never or IfAvailable, since the plugin gets no terminal");
    json_for_each(variable, json_at(exec->fields, "env")) {
        if (!*text_at(variable, "name"))
            return kubeconfig_refuse(exec->file, variable, exec->error, "each item of env needs a name");
    }
    return true;
}

static bool read_plugin(struct kube_config *config, const struct kubeconfig_section *user,
                        const struct kubeconfig_section *cluster)
{
    const cJSON *fields = json_at(user->fields, "exec");
    if (!fields)
        return true;
    if (!check_plugin(&(struct kubeconfig_section){user->file, fields, fields, user->error}))
        return false;
    /* Credentials that stand in the file beat the plugin's. */
    if (config->user.authorization || config->user.certificate.length)
        return true;

    struct kube_plugin *plugin = &config->user.plugin;
    *plugin = (struct kube_plugin){cJSON_CreateArray(), cJSON_CreateArray(), text_copy(text_at(fields, "apiVersion")),
                                   text_copy(text_at(fields, "installHint"))};
    const char *command = text_at(fields, "command");
    AUTO_FREE char *program = strchr(command, '/') ? kubeconfig_resolve_path(user->file, command) : text_copy(command);
    append_string(plugin->command, "%s", program);
    json_for_each(argument, json_at(fields, "args"))
        append_string(plugin->command, "%s", json_string(argument, ""));
    json_for_each(variable, json_at(fields, "env"))
        append_string(plugin->environment, "%s=%s", text_at(variable, "name"), text_at(variable, "value"));

    AUTO_JSON cJSON *request = cJSON_CreateObject();
    json_set_string(request, "kind", "ExecCredential");
    json_set_string(request, "apiVersion", plugin->api_version);
    json_set(json_member(request, "spec"), "interactive", cJSON_CreateFalse());
    if (json_is_true(json_at(fields, "provideClusterInfo")))
        describe_cluster(json_member(json_member(request, "spec"), "cluster"), cluster, &config->server);
    AUTO_FREE char *printed = json_print(request);
    append_string(plugin->environment, "KUBERNETES_EXEC_INFO=%s", printed);
    return true;
}

static struct kubeconfig_section find_section(const struct kubeconfig *files, size_t count, const char *kind,
                                              const char *name, struct error *error)
{
    AUTO_FREE char *list = text_format("%ss", kind);
    for (size_t i = 0; i < count; i++) {
        const cJSON *entry = kubeconfig_entry(&files[i], list, name);
        if (entry)
            return (struct kubeconfig_section){&files[i], entry, json_at(entry, kind), error};
    }
    return (struct kubeconfig_section){files, NULL, NULL, error};
}

static bool find_context(const struct kubeconfig *files, size_t count, const char *asked,
                         struct kubeconfig_section *context, struct error *error)
{
    const struct kubeconfig *chooser = files;
    while (chooser < files + count - 1 && !*text_at(chooser->root, "current-context"))
        chooser++;
    const cJSON *current = json_at(chooser->root, "current-context");
    const char *name = *asked ? asked : json_string(current, "");
    *context = find_section(files, count, "context", name, error);
    if (context->entry)
        return true;
    if (*asked)
        return error_set(error, "%s: there is no context \"%s\"", files->path, name);
    if (*name)
        return kubeconfig_refuse(chooser, current, error, "there is no context \"%s\"", name);
    return kubeconfig_refuse(chooser, current, error, "current-context is not set: set it or pass --context");
}

bool kube_config_select(struct kube_config *config, const struct kubeconfig *files, size_t count, const char *context,
                        struct error *error)
{
    struct kubeconfig_section chosen;
    if (!find_context(files, count, context ? context : "", &chosen, error))
        return false;
    config->context_namespace = json_copy_string(json_at(chosen.fields, "namespace"));
    struct kubeconfig_section cluster = find_section(files, count, "cluster", text_at(chosen.fields, "cluster"), error);
    struct kubeconfig_section user = find_section(files, count, "user", text_at(chosen.fields, "user"), error);
    if (!cluster.entry)
        return kubeconfig_refuse(chosen.file, chosen.fields ? chosen.fields : chosen.entry, error,
                                 "there is no cluster \"%s\"", text_at(chosen.fields, "cluster"));
    if (!read_cluster(&config->server, &cluster) || !read_impersonation(&config->user, &user))
        return false;
    /* Like kubectl, send no credentials in the clear. */
    return !config->server.tls || (read_certificate(&config->user, &user) && read_token(&config->user, &user) &&
                                   read_password(&config->user, &user) && read_provider(&config->user, &user) &&
                                   read_plugin(config, &user, &cluster));
}
