#include "agent/files/tree_calls.h"

#include "agent/files/entry.h"
#include "agent/files/listing.h"
#include "agent/files/name.h"
#include "agent/files/protocol.h"
#include "agent/files/removal.h"
#include "base/text.h"

#include <limits.h>

#define PIECE_SIZE ((size_t)32 * 1024)

struct tree_call {
    struct files_context *context;
    struct rpc_call *call;
    struct user user;
    struct removal *removal; /* one of these two */
    struct listing *listing;
    struct timer next_turn;
    bool walked, answering, has_entries;
    struct entry_owners owners;
};

static void destroy(void *context)
{
    struct tree_call *tree = context;
    tree->context->walking--;
    timer_stop(&tree->next_turn);
    if (tree->removal)
        removal_free(tree->removal);
    else
        listing_free(tree->listing);
    entry_owners_free(&tree->owners);
    user_free(&tree->user);
    free(tree);
}

static void walk(struct tree_call *tree, struct failure *failure)
{
    instant end = files_end_of_turn(tree->context);
    while (!tree->walked && files_turn_lasts(tree->context, end))
        tree->walked = !(tree->removal ? removal_step(tree->removal, failure) : listing_step(tree->listing, failure));
}

/* Returns whether it is the last piece. An entry that has gone since the walk, or is hidden from the user, is left out.
 */
static bool describe_piece(struct tree_call *tree, struct buffer *piece)
{
    instant end = files_end_of_turn(tree->context);
    buffer_append_text(piece, tree->answering ? "" : "{\"entries\":[");
    tree->answering = true;
    while (piece->length < PIECE_SIZE && files_turn_lasts(tree->context, end)) {
        AUTO_FREE char *path = listing_take(tree->listing);
        if (!path) {
            buffer_append_text(piece, "]}");
            return true;
        }
        tree->has_entries |=
            entry_describe(piece, tree->has_entries ? "," : "", path, &tree->owners, &(struct failure){0});
    }
    return false;
}

static void take_turn(void *context)
{
    struct tree_call *tree = context;
    if (!rpc_writable(tree->call))
        return;
    struct failure failure = {0};
    AUTO_BUFFER struct buffer piece = {0};
    user_enter(&tree->user);
    walk(tree, &failure);
    bool done = tree->walked && (failure.number || tree->removal || describe_piece(tree, &piece));
    user_leave(&tree->user);
    if (failure.number)
        protocol_fail_call(tree->call, &failure);
    else if (tree->walked)
        rpc_answer_text(tree->call, tree->removal ? SLICE("{}") : buffer_slice(&piece), done);
    if (done)
        destroy(tree);
    else
        timer_start(&tree->next_turn, 0);
}

static void on_next_turn(struct timer *timer)
{
    take_turn(container_of(timer, struct tree_call, next_turn));
}

/* Takes over the user. NULL if it has failed the call. */
static struct tree_call *tree_call_new(struct files_context *context, struct rpc_call *call, struct user *user)
{
    if (context->walking == TREE_MAX_CALLS) {
        rpc_fail(call, RPC_RESOURCE_EXHAUSTED, "%d long listings and removals are under way", TREE_MAX_CALLS);
        return NULL;
    }
    context->walking++;
    struct tree_call *tree = memory_new(struct tree_call);
    *tree = (struct tree_call){context, call, *user};
    *user = (struct user){0};
    timer_init(&tree->next_turn, context->process, on_next_turn);
    rpc_set_owner(call, (struct rpc_owner){destroy, take_turn, tree});
    return tree;
}

static void on_list(void *context, struct rpc_call *call, const cJSON *request)
{
    uint32_t depth;
    if (!rpc_read_uint32(json_at(request, "depth"), &depth)) {
        rpc_fail(call, RPC_INVALID_ARGUMENT, "depth must be a whole number that is not negative");
        return;
    }
    AUTO_USER struct user user = {0};
    AUTO_FREE char *path = protocol_begin(context, call, request, "path", false, &user);
    struct tree_call *tree = path ? tree_call_new(context, call, &user) : NULL;
    if (!tree)
        return;
    tree->listing = listing_new(path, (int)MIN(depth, INT_MAX), &tree->context->names);
    take_turn(tree);
}

static void on_remove(void *context, struct rpc_call *call, const cJSON *request)
{
    AUTO_USER struct user user = {0};
    AUTO_FREE char *path = protocol_begin(context, call, request, "path", true, &user);
    if (path && (text_equal(path, "/") || text_equal(name_of_path(path), ".."))) {
        rpc_fail(call, RPC_INVALID_ARGUMENT, "cannot remove \"/\", or a path that ends with \"..\"");
        return;
    }
    struct tree_call *tree = path ? tree_call_new(context, call, &user) : NULL;
    if (!tree)
        return;
    tree->removal = removal_new(path);
    take_turn(tree);
}

void tree_calls_add(struct rpc_server *rpc, struct files_context *context)
{
    static const struct rpc_method methods[] = {
        {"/filesystem.Filesystem/ListDir", RPC_UNARY, on_list},
        {"/filesystem.Filesystem/Remove", RPC_UNARY, on_remove},
    };
    rpc_server_add(rpc, methods, ARRAY_LENGTH(methods), context);
}
