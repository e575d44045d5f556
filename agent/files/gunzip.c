#include "agent/files/gunzip.h"

#define ZLIB_CONST
#include <zlib.h>

/* zlib's way to say: gzip's wrapper, and no other. */
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

struct gunzip {
    z_stream stream;
    bool complete;
};

struct gunzip *gunzip_new(void)
{
    struct gunzip *gunzip = memory_new(struct gunzip);
    if (inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) != Z_OK)
        abort();
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip)
        inflateEnd(&gunzip->stream);
    free(gunzip);
}

bool gunzip_next(struct gunzip *gunzip, struct slice *input, char *room, size_t size, struct slice *output,
                 struct error *error)
{
    z_stream *stream = &gunzip->stream;
    stream->next_in = (const Bytef *)input->data;
    stream->avail_in = (uInt)input->length;
    stream->next_out = (Bytef *)room;
    stream->avail_out = (uInt)size;
    while (stream->avail_out && (stream->avail_in || !gunzip->complete)) {
        if (gunzip->complete)
            inflateReset(stream);
        int result = inflate(stream, Z_NO_FLUSH);
        gunzip->complete = result == Z_STREAM_END;
        if (result == Z_BUF_ERROR)
            break;
        if (result != Z_OK && result != Z_STREAM_END)
            return error_set(error, "the body is not valid gzip: %s", stream->msg ? stream->msg : zError(result));
    }
    *input = slice_after(*input, input->length - stream->avail_in);
    *output = (struct slice){room, size - stream->avail_out};
    return true;
}

bool gunzip_complete(const struct gunzip *gunzip)
{
    return gunzip->complete;
}
