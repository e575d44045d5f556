/* A kubeconfig is either usable or refused with its name and a line. */
#include "base/text.h"
#include "kube/config/context.h"

#include <assert.h>

/* Selecting a context opens the files that it names, which must not be the fuzzer's to choose. */
static void drop_paths(cJSON *node)
{
    static const char *const paths[] = {"certificate-authority", "client-certificate", "client-key", "tokenFile"};
    for (cJSON *child = node->child; child; child = child->next) {
        for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
            if (text_equal(child->string, paths[i]) && cJSON_IsString(child))
                *child->valuestring = '\0';
        }
        drop_paths(child);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kubeconfig file;
    struct kube_config config = {0};
    struct error error = {""};
    bool usable = kubeconfig_parse(&file, "config", (struct slice){(const char *)data, size}, &error);
    if (usable) {
        drop_paths(file.root);
        usable = kube_config_select(&config, &file, 1, NULL, &error);
    }
    if (usable)
        assert(text_has_prefix(config.server.origin, "http") &&
               !strpbrk(slice_of(config.user.authorization).data, "\r\n"));
    else
        assert(text_has_prefix(error.message, "config:") && error.message[7] >= '1' && error.message[7] <= '9');
    kube_config_free(&config);
    kubeconfig_free(&file);
    return 0;
}
