#include "test/sim/cluster/shell.h"

#include "base/text.h"
#include "test/sim/core/host.h"

#include <strings.h>

/* The places of the wrapper's arguments. */
enum { WORD_MODE = 4, WORD_UID, WORD_ID, WORD_KEEP, WORD_OLD, WORD_GRACE, WORD_SECONDS, WORD_VARIABLES = 14 };

struct shell {
    struct world *world;
    struct app *app;
    struct table runs;
};

struct run {
    struct map_node node;
    struct world *world;
    bool claimed;
    struct app_job *job; /* while it runs */
    const char *verdict; /* with the output; NULL if there is none to be had */
    struct list sessions;
};

struct shell *shell_new(struct world *world, struct app *app)
{
    struct shell *shell = world_new(world, struct shell);
    *shell = (struct shell){world, app};
    table_init(&shell->runs, world, sizeof(struct run));
    return shell;
}

static void conclude(struct shell_session *session, const char *text)
{
    session->output(session, text);
    session->exit(session, 0);
}

static void remove_record(struct run *run)
{
    run->claimed = false;
    run->verdict = NULL;
}

static void report(struct run *run, struct shell_session *session)
{
    conclude(session, run->verdict ? run->verdict : "lost the container has no result of the run\n");
    if (!*session->words[WORD_KEEP])
        remove_record(run);
}

static void end_run(struct run *run, const char *verdict)
{
    run->job = NULL;
    run->verdict = verdict;
    list_for_each(session, &run->sessions, struct shell_session, node) {
        list_remove(&session->node);
        if (!verdict)
            session->exit(session, KILLED);
        else if (text_equal(verdict, "stopped\n") && text_equal(session->words[WORD_MODE], "start"))
            session->exit(session, 0);
        else
            report(run, session);
    }
}

static void on_job_done(void *context, enum app_outcome outcome, const char *result)
{
    struct run *run = context;
    end_run(run, outcome == APP_JOB_KILLED
                     ? NULL
                     : world_format(run->world, "exit %d\n%s", outcome == APP_JOB_FAILED, result));
}

static void expire(void *context)
{
    struct run *run = context;
    if (!run->job)
        return;
    app_job_abort(run->job);
    end_run(run, "expired\n");
}

static const char *read_variable(const void *source, const char *name)
{
    size_t length = strlen(name);
    for (const char *const *word = (const char *const *)source + WORD_VARIABLES; !text_equal(*word, "--"); word++) {
        const char *own = *word + strlen("BERTH_");
        if (!strncasecmp(own, name, length) && own[length] == '=')
            return own + length + 1;
    }
    return NULL;
}

static void start(struct shell *shell, struct run *run, struct shell_session *session, bool claimed)
{
    if (claimed) {
        tally(shell->world, BARRED_STARTS);
        conclude(session, "lost the run was given up before it began\n");
        return;
    }
    session->output(session, "\n");
    list_append(&run->sessions, &session->node);
    struct work work = app_describe(shell->app, read_variable, session->words, session->input);
    work.by_exec = true;
    work.sender = session->sender;
    work.sent_at = session->sent_at;
    run->job = app_run(shell->app, work, read_variable(session->words, "Step"), on_job_done, run);
    later(shell->world->host, strtoll(session->words[WORD_SECONDS], NULL, 10) * SECOND, expire, run);
}

static void attach(struct run *run, struct shell_session *session, bool claimed)
{
    session->output(session, "\n");
    if (claimed)
        tally(run->world, ATTACHES);
    if (run->job)
        list_append(&run->sessions, &session->node);
    else
        report(run, session);
}

static void stop(struct run *run, struct shell_session *session, bool claimed)
{
    if (!claimed) {
        conclude(session, "stopped\n");
    } else if (run->job) {
        session->output(session, "\n");
        list_append(&run->sessions, &session->node);
        app_job_abort(run->job);
        end_run(run, "stopped\n");
    } else {
        report(run, session);
    }
}

void shell_execute(struct shell *shell, struct shell_session *session)
{
    const char *const *words = session->words;
    if (!text_equal(words[WORD_UID], app_pod(shell->app)->node.key)) {
        conclude(session, "refused another pod has taken the name of the instance\n");
        return;
    }
    for (struct slice old = slice_of(words[WORD_OLD]); old.length;) {
        struct slice id = slice_take(&old, ' ');
        remove_record(table_at(&shell->runs, "%.*s", (int)id.length, id.data));
    }
    struct run *run = table_at(&shell->runs, "%s", words[WORD_ID]);
    bool claimed = run->claimed;
    run->world = shell->world;
    run->claimed = true;
    if (text_equal(words[WORD_MODE], "start"))
        start(shell, run, session, claimed);
    else if (text_equal(words[WORD_MODE], "attach"))
        attach(run, session, claimed);
    else if (text_equal(words[WORD_MODE], "stop"))
        stop(run, session, claimed);
    else
        session->exit(session, 0);
}
