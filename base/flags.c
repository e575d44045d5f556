#include "base/flags.h"

#include "base/text.h"

#include <limits.h>

static void append_value_hint(struct buffer *out, const struct flag *flag)
{
    if (!flag->choice) {
        buffer_append_text(out, flag->on ? "true|false" : flag->count ? "NUMBER" : flag->length ? "DURATION" : "TEXT");
        return;
    }
    for (int i = 0; flag->choices[i]; i++)
        buffer_printf(out, "%s%s", i ? "|" : "", flag->choices[i]);
}

static bool assign(const struct flag *flag, const char *value)
{
    if (flag->text) {
        *flag->text = value;
        return true;
    }
    if (flag->on) {
        *flag->on = text_equal(value, "true");
        return *flag->on || text_equal(value, "false");
    }
    if (flag->length)
        return duration_parse(value, flag->length);
    if (flag->count) {
        int64_t number;
        if (!text_to_integer(value, &number) || number < 1 || number > INT_MAX)
            return false;
        *flag->count = (int)number;
        return true;
    }
    for (int i = 0; flag->choices[i]; i++) {
        if (text_equal(value, flag->choices[i])) {
            *flag->choice = i;
            return true;
        }
    }
    return false;
}

static const struct flag *find(const struct flag *flags, size_t flag_count, struct slice name)
{
    for (size_t i = 0; i < flag_count; i++) {
        if (slice_equal(name, slice_of(flags[i].name)))
            return &flags[i];
    }
    return NULL;
}

bool flags_parse(const struct flag *flags, size_t flag_count, char *const *arguments, struct error *error)
{
    for (const char *argument; (argument = *arguments++);) {
        if (!text_has_prefix(argument, "--"))
            return error_set(error, "unexpected argument \"%s\"", argument);
        struct slice name = {argument + 2, strcspn(argument + 2, "=")};
        const struct flag *flag = find(flags, flag_count, name);
        if (!flag)
            return error_set(error, "unknown flag --%.*s", (int)name.length, name.data);
        const char *value = name.data[name.length] ? name.data + name.length + 1 : flag->on ? "true" : *arguments++;
        if (!value)
            return error_set(error, "--%s needs a value", flag->name);
        if (!assign(flag, value)) {
            AUTO_BUFFER struct buffer hint = {0};
            append_value_hint(&hint, flag);
            return error_set(error, "--%s takes %s%s, not \"%s\"", flag->name, hint.data,
                             flag->count    ? " from 1"
                             : flag->length ? " such as 1m30s"
                                            : "",
                             value);
        }
    }
    return true;
}

static void print_default(const struct flag *flag, FILE *out)
{
    if (flag->text && *flag->text)
        fprintf(out, " (default %s)", *flag->text);
    else if (flag->on)
        fprintf(out, " (default %s)", *flag->on ? "true" : "false");
    else if (flag->count)
        fprintf(out, " (default %d)", *flag->count);
    else if (flag->length)
        fprintf(out, " (default %s)", duration_format(*flag->length).text);
    else if (flag->choice)
        fprintf(out, " (default %s)", flag->choices[*flag->choice]);
}

void flags_print_help(const struct flag *flags, size_t flag_count, FILE *out)
{
    for (size_t i = 0; i < flag_count; i++) {
        AUTO_BUFFER struct buffer hint = {0};
        append_value_hint(&hint, &flags[i]);
        fprintf(out, "  --%s=%s\n        %s", flags[i].name, hint.data, flags[i].help);
        print_default(&flags[i], out);
        fputc('\n', out);
    }
}
