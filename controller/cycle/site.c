#include "base/text.h"
#include "controller/cycle/job.h"

static void set_need(struct job *job, bool needs_instance)
{
    job->site->demand += needs_instance - job->needs_instance;
    job->needs_instance = needs_instance;
    struct group *group = fleet_group(job->cycles->fleet, job->site->pool_key);
    if (group)
        group_set_demand(group, DEMAND_CYCLES, job->site->demand);
}

static void on_hold_changed(void *context)
{
    job_enqueue(context);
}

/* NULL for the pool holds no key. */
static void set_hold(struct job *job, const struct pool *pool)
{
    AUTO_FREE char *held = pool ? text_format("%s/%s", pool->object.uid, job->spec->order.key) : NULL;
    if (text_equal(held, job->held))
        return;
    key_hold_release(job->hold);
    job->hold =
        pool ? key_hold_acquire(job->cycles->resources, pool, job->spec->order.key, on_hold_changed, job) : NULL;
    text_replace(&job->held, held);
}

void job_leave_site(struct job *job)
{
    struct site *site = job->site;
    if (!site)
        return;
    set_hold(job, NULL);
    set_need(job, false);
    list_remove(&job->site_node);
    job->site = NULL;
    if (site->jobs.length)
        return;
    map_remove(&job->cycles->sites, &site->node);
    free(site->pool_key);
    free(site);
}

static void join(struct job *job, const struct group *group)
{
    struct map *sites = &job->cycles->sites;
    struct site *site = map_get(sites, job->spec->pool_key, struct site, node);
    if (!site) {
        site = memory_new(struct site);
        site->pool_key = text_copy(job->spec->pool_key);
        site->had_workers = group && group->serving.length;
        map_insert(sites, &site->node, site->pool_key);
    }
    job->site = site;
    list_append(&site->jobs, &job->site_node);
}

void job_update_site(struct job *job, struct group *group, bool wanted)
{
    const struct cycle_job *spec = job->spec;
    if (job->site && !text_equal(job->site->pool_key, spec->pool_key))
        job_leave_site(job);
    if (!job->site)
        join(job, group);
    set_hold(job, wanted && spec->order.key ? group->pool : NULL);
    set_need(job, wanted && !spec->order.key && spec->mode != CYCLE_BROADCAST);
}

static void enqueue_jobs(const struct site *site)
{
    list_for_each(job, &site->jobs, struct job, site_node)
        job_enqueue(job);
}

static void on_group_changed(void *context, struct group *group)
{
    struct cycles *cycles = context;
    struct site *site = map_get(&cycles->sites, group->key, struct site, node);
    if (!site)
        return;
    site->had_workers = !group->deleted && group->serving.length;
    enqueue_jobs(site);
}

static void on_group_stirred(void *context, struct group *group)
{
    struct cycles *cycles = context;
    struct site *site = map_get(&cycles->sites, group->key, struct site, node);
    if (!site || group->deleted || site->had_workers == (group->serving.length > 0))
        return;
    site->had_workers = !site->had_workers;
    enqueue_jobs(site);
}

static void tell_runs(struct cycles *cycles, const struct instance *instance, bool gone)
{
    if (!instance->pins)
        return;
    list_for_each(job, &cycles->active, struct job, active_node)
        run_on_instance(job->run, instance, gone);
}

static void on_instance_changed(void *context, struct instance *instance)
{
    tell_runs(context, instance, false);
}

static void on_instance_gone(void *context, struct instance *instance)
{
    tell_runs(context, instance, true);
}

void cycles_listen(struct cycles *cycles)
{
    cycles->listener = (struct fleet_listener){.context = cycles,
                                               .instance_changed = on_instance_changed,
                                               .instance_gone = on_instance_gone,
                                               .group_changed = on_group_changed,
                                               .group_stirred = on_group_stirred,
                                               .obstacle_changed = on_group_changed};
    fleet_listen(cycles->fleet, &cycles->listener);
}
