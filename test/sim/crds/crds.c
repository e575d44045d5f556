/* Reads each manifest with the project's YAML reader, in the order of the files' names. */
#include "test/sim/crds/crds.h"

#include "base/text.h"
#include "kube/config/yaml.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>

static bool add_file(struct api_catalog *catalog, const char *path, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, "%s: %s", path, strerror(errno));
    AUTO_BUFFER struct buffer text = {0};
    for (size_t count; (count = fread(buffer_reserve(&text, BUFSIZ), 1, BUFSIZ, file));)
        buffer_commit(&text, count);
    fclose(file);
    struct error cause;
    AUTO_JSON cJSON *crd = yaml_to_json(buffer_slice(&text), &cause);
    return (crd && api_catalog_add_crd(catalog, crd, &cause)) || error_set(error, "%s: %s", path, cause.message);
}

struct api_catalog *crds_load(const char *folder, struct error *error)
{
    AUTO_FREE char *pattern = text_format("%s/*.yaml", folder);
    CLEANUP(globfree) glob_t found = {0};
    struct api_catalog *catalog = api_catalog_new();
    bool loaded = glob(pattern, 0, NULL, &found) == 0 || error_set(error, "%s has no YAML files", folder);
    for (size_t i = 0; loaded && i < found.gl_pathc; i++)
        loaded = add_file(catalog, found.gl_pathv[i], error);
    if (loaded)
        return catalog;
    api_catalog_free(catalog);
    return NULL;
}
