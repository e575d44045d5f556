#include "kube/config/config.h"

#include "base/text.h"

bool kube_fits_header(const char *text)
{
    while (*text == '\t' || ((unsigned char)*text >= ' ' && *text != 0x7f))
        text++;
    return !*text;
}

bool kube_user_set_token(struct kube_user *user, const char *token, struct error *error)
{
    if (!kube_fits_header(token))
        return error_set(error, "the token holds a line break or another control character");
    free(user->authorization);
    user->authorization = text_format("Bearer %s", token);
    return true;
}

void kube_config_free(struct kube_config *config)
{
    struct kube_user *user = &config->user;
    kube_server_free(&config->server);
    free(user->authorization);
    buffer_free(&user->certificate);
    buffer_free(&user->key);
    free(user->token_file);
    free(user->certificate_file);
    free(user->key_file);
    cJSON_Delete(user->impersonation);
    cJSON_Delete(user->plugin.command);
    cJSON_Delete(user->plugin.environment);
    free(user->plugin.api_version);
    free(user->plugin.install_hint);
    free(config->context_namespace);
    free(config->own_namespace);
}
