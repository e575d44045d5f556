#include "http/h2/workspace.h"

/* Jobs that are queued meanwhile wait for the timer, so that busy streams cannot keep the loop from polling. */
static void run_jobs(struct list *queue)
{
    for (size_t left = queue->length; left && queue->length; left--) {
        struct h2_job *job = list_first(queue, struct h2_job, node);
        list_remove(&job->node);
        job->run(job);
    }
}

void h2_workspace_notify(struct h2_workspace *workspace)
{
    run_jobs(&workspace->notices);
}

static void on_timer(struct timer *timer)
{
    struct h2_workspace *workspace = container_of(timer, struct h2_workspace, timer);
    run_jobs(&workspace->flushes);
    run_jobs(&workspace->notices);
}

void h2_workspace_queue(struct h2_workspace *workspace, struct list *queue, struct h2_job *job)
{
    if (!job->node.list)
        list_append(queue, &job->node);
    if (!timer_active(&workspace->timer))
        timer_start(&workspace->timer, 0);
}

void h2_workspace_drop_read(struct h2_workspace *workspace)
{
    free(workspace->read_head);
    free(workspace->read_trailers);
    workspace->read_head = workspace->read_trailers = NULL;
    buffer_free(&workspace->read_data);
}

void h2_workspace_init(struct h2_workspace *workspace, struct network *network)
{
    *workspace = (struct h2_workspace){network_process(network), network_budget(network)};
    timer_init(&workspace->timer, workspace->process, on_timer);
}

void h2_workspace_destroy(struct h2_workspace *workspace)
{
    timer_stop(&workspace->timer);
    h2_workspace_drop_read(workspace);
    h2_header_list_free(&workspace->headers);
    buffer_free(&workspace->output);
}
