/* HMAC-SHA-256 derivations and AES-GCM, on OpenSSL. */
#include "api/sandbox_secret.h"

#include "base/random.h"

#include <assert.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdio.h>

#define IV_SIZE 12
#define TAG_SIZE 16

struct derived_key {
    unsigned char bytes[32];
};

/* Only the last part can hold a newline, so different parts never give the same text. */
static struct derived_key derive(const struct sandbox_secret *secret, const char *use, const char *pool_key,
                                 const char *id, const char *owner)
{
    struct derived_key key;
    AUTO_FREE char *text = text_format("%s\n%s\n%s\n%s", use, pool_key, id, owner);
    const unsigned char *done = HMAC(EVP_sha256(), secret->key.data, (int)secret->key.length,
                                     (const unsigned char *)text, strlen(text), key.bytes, NULL);
    assert(done);
    return key;
}

static void write_hex(char *out, struct derived_key key)
{
    hex_write(out, key.bytes, sizeof key.bytes);
}

static bool decode(struct object *object, const cJSON *json, struct error *error)
{
    struct sandbox_secret *secret = (struct sandbox_secret *)object;
    if (!base64_decode(&secret->key, slice_of(json_string(json_at(json, "data", "key"), ""))) ||
        secret->key.length < SANDBOX_SECRET_SIZE)
        return error_set(error, "its entry \"key\" must have at least %d bytes", SANDBOX_SECRET_SIZE);
    struct access_token id;
    write_hex(id.text, derive(secret, "id", "", "", ""));
    memcpy(secret->id, id.text, sizeof secret->id - 1);
    return true;
}

static void destroy(struct object *object)
{
    buffer_free(&((struct sandbox_secret *)object)->key);
}

const struct object_type sandbox_secret_type = {
    "v1", "Secret", "secrets", sizeof(struct sandbox_secret), decode, destroy,
};

cJSON *sandbox_secret_new_json(const struct process *process, const char *namespace)
{
    unsigned char key[SANDBOX_SECRET_SIZE];
    random_bytes(process, key, sizeof key);
    AUTO_BUFFER struct buffer encoded = {0};
    base64_encode(&encoded, (struct slice){(const char *)key, sizeof key});
    cJSON *json = object_new_json(&sandbox_secret_type, namespace, SANDBOX_SECRET_NAME);
    json_set_string(json_member(json_member(json, "metadata"), "labels"), "app.kubernetes.io/name", "berth");
    json_set_string(json_member(json, "data"), "key", encoded.data);
    return json;
}

struct agent_credential sandbox_secret_new_credential(const struct sandbox_secret *secret, const char *pool_key,
                                                      const char *nonce)
{
    struct agent_credential credential;
    write_hex(credential.text, derive(secret, "agent", pool_key, "", nonce));
    return credential;
}

bool sandbox_secret_credential(const struct sandbox_secret *secret, const struct pod *pod, struct agent_credential *out)
{
    if (!secret || !pod->agent || !text_equal(pod->agent->secret_id, secret->id))
        return false;
    *out = sandbox_secret_new_credential(secret, pod->pool_key, pod->agent->nonce);
    return true;
}

struct access_token sandbox_secret_token(const struct sandbox_secret *secret, const struct resource *resource)
{
    struct access_token token;
    write_hex(token.text, derive(secret, "access", resource->pool_key, resource->key, resource->sandbox->owner));
    return token;
}

static void free_cipher(EVP_CIPHER_CTX **cipher)
{
    EVP_CIPHER_CTX_free(*cipher);
}

/* `out` has room for as many bytes as `in`. `tag` is written when sealing, and checked when not. */
static bool run_cipher(struct derived_key key, const unsigned char *iv, struct slice in, unsigned char *out,
                       unsigned char *tag, bool sealing)
{
    CLEANUP(free_cipher) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int length;
    return EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key.bytes, iv, sealing) &&
           EVP_CipherUpdate(cipher, out, &length, (const unsigned char *)in.data, (int)in.length) &&
           (sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag)) &&
           EVP_CipherFinal_ex(cipher, out + length, &length) &&
           (!sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));
}

/* The IV, the tag, and then the text. */
char *sandbox_secret_seal(const struct process *process, const struct sandbox_secret *secret, const char *pool_key,
                          const char *id, const char *owner, struct slice variables)
{
    size_t size = IV_SIZE + TAG_SIZE + variables.length;
    AUTO_FREE unsigned char *sealed = memory_zeroed(size);
    random_bytes(process, sealed, IV_SIZE);
    bool done = run_cipher(derive(secret, "variables", pool_key, id, owner), sealed, variables,
                           sealed + IV_SIZE + TAG_SIZE, sealed + IV_SIZE, true);
    assert(done);
    struct buffer encoded = {0};
    base64_encode(&encoded, (struct slice){(const char *)sealed, size});
    return buffer_take(&encoded);
}

bool sandbox_secret_unseal(const struct sandbox_secret *secret, const struct resource *resource, struct buffer *out)
{
    AUTO_BUFFER struct buffer sealed = {0};
    if (!base64_decode(&sealed, slice_of(resource->sandbox->variables)) || sealed.length < IV_SIZE + TAG_SIZE)
        return false;
    struct slice text = slice_after(buffer_slice(&sealed), IV_SIZE + TAG_SIZE);
    unsigned char *iv = (unsigned char *)sealed.data;
    bool opened = run_cipher(derive(secret, "variables", resource->pool_key, resource->key, resource->sandbox->owner),
                             iv, text, (unsigned char *)buffer_reserve(out, text.length), iv + IV_SIZE, false);
    buffer_commit(out, opened ? text.length : 0);
    return opened;
}
