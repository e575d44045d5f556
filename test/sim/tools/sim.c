/* The simulation's command line. hack/sim builds and runs it, and docs/simulation.md describes it. */
#include "base/flags.h"
#include "base/text.h"
#include "test/sim/crds/crds.h"
#include "test/sim/run/batch.h"

#include <unistd.h>

#define MOST_JOBS 1024

int main(UNUSED int argument_count, char **arguments)
{
    const char *seeds = "1-300";
    bool trace = false, objects = false;
    struct batch_options batch = {(int)sysconf(_SC_NPROCESSORS_ONLN)};
    const struct flag flags[] = {
        {"seeds", "which seeds to run, such as 1-100,512", .text = &seeds},
        {"seed", "the same", .text = &seeds},
        {"trace", "print each run's timeline", .on = &trace},
        {"objects", "print the objects that users write, as lines of JSON", .on = &objects},
        {"jobs", "how many seeds run at once", .count = &batch.jobs},
        {"fail-fast", "start no seed after one has failed", .on = &batch.fail_fast},
        {"coverage", "fail unless each fault and each rare state is reached", .on = &batch.demand_coverage},
    };
    struct error error;
    struct api_catalog *catalog = NULL;
    if (!flags_parse(flags, ARRAY_LENGTH(flags), arguments + 1, &error) ||
        !(batch_seeds_valid(seeds) || error_set(&error, "'%s' is not a list of seeds, such as 1-100,512", seeds)) ||
        !(catalog = crds_load("manifests/crds", &error))) {
        fprintf(stderr, "sim: %s\n", error.message);
        flags_print_help(flags, ARRAY_LENGTH(flags), stderr);
        return 2;
    }
    batch.jobs = trace || objects ? 1 : MIN(batch.jobs, MOST_JOBS);
    bool passed =
        batch_run(seeds, batch, &(struct run_options){catalog, trace ? stdout : NULL, objects ? stdout : NULL});
    api_catalog_free(catalog);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
