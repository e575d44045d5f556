/* The newer digest interface would pull all of OpenSSL into a static program. */
#define OPENSSL_API_COMPAT 10101

#include "websocket.h"

#include "base/text.h"

#include <openssl/sha.h>
#include <sys/socket.h>
#include <sys/time.h>

#define MESSAGE_LIMIT ((size_t)1024 * 1024)

bool websocket_accept(const struct request *request)
{
    AUTO_FREE char *challenge =
        text_format("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", request_header(request, "Sec-WebSocket-Key"));
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA_CTX hash;
    SHA1_Init(&hash);
    SHA1_Update(&hash, challenge, strlen(challenge));
    SHA1_Final(digest, &hash);

    AUTO_BUFFER struct buffer head = {0};
    buffer_append_text(&head, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                              "Sec-WebSocket-Accept: ");
    base64_encode(&head, (struct slice){(const char *)digest, sizeof digest});
    buffer_append_text(&head, "\r\n\r\n");
    setsockopt(request->socket, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 2}, sizeof(struct timeval));
    return send_all(request->socket, buffer_slice(&head));
}

static bool receive(int socket, void *place, size_t count)
{
    return !count || recv(socket, place, count, MSG_WAITALL) == (ssize_t)count;
}

enum frame_type websocket_receive(int socket, struct buffer *data)
{
    unsigned char head[2];
    unsigned char long_length[8];
    char mask[4];
    if (!receive(socket, head, sizeof head) || !(head[0] & 0x80) || !(head[1] & 0x80))
        return FRAME_CLOSE;
    size_t length = head[1] & 0x7f;
    size_t extra = length == 127 ? 8 : length == 126 ? 2 : 0;
    if (!receive(socket, long_length, extra) || !receive(socket, mask, sizeof mask))
        return FRAME_CLOSE;
    for (size_t i = 0; i < extra; i++)
        length = (i ? length << 8 : 0) | long_length[i];
    if (length > MESSAGE_LIMIT || !receive(socket, buffer_reserve(data, length), length))
        return FRAME_CLOSE;
    buffer_commit(data, length);
    for (size_t i = 0; i < length; i++)
        data->data[i] = (char)(data->data[i] ^ mask[i % 4]);
    return (enum frame_type)(head[0] & 0x0f);
}

void websocket_send(int socket, enum frame_type type, struct slice data)
{
    size_t extra = data.length > 0xffff ? 8 : data.length >= 126 ? 2 : 0;
    unsigned char head[10] = {(unsigned char)(0x80 | type), extra == 8 ? 127
                                                            : extra    ? 126
                                                                       : (unsigned char)data.length};
    for (size_t i = 0; i < extra; i++)
        head[2 + i] = (unsigned char)(data.length >> (8 * (extra - 1 - i)));
    AUTO_BUFFER struct buffer frame = {0};
    buffer_append(&frame, head, 2 + extra);
    buffer_append(&frame, data.data, data.length);
    if (!send_all(socket, buffer_slice(&frame)))
        shutdown(socket, SHUT_RDWR);
}
