#include "kube/config/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

/* Without this, OpenSSL asks for a pass phrase on the terminal. */
static int no_pass_phrase(UNUSED char *out, UNUSED int size, UNUSED int writing, UNUSED void *context)
{
    return -1;
}

static X509 *read_certificate(struct slice pem)
{
    BIO *source = BIO_new_mem_buf(pem.data, (int)pem.length);
    X509 *certificate = PEM_read_bio_X509(source, NULL, no_pass_phrase, NULL);
    BIO_free(source);
    ERR_clear_error();
    return certificate;
}

bool pem_has_certificate(struct slice pem)
{
    X509 *certificate = read_certificate(pem);
    bool found = certificate != NULL;
    X509_free(certificate);
    return found;
}

bool pem_check_pair(struct slice certificate, struct slice key, struct error *error)
{
    X509 *public_part = read_certificate(certificate);
    BIO *source = BIO_new_mem_buf(key.data, (int)key.length);
    EVP_PKEY *private_part = PEM_read_bio_PrivateKey(source, NULL, no_pass_phrase, NULL);
    const char *cause = NULL;
    if (!public_part)
        cause = "the client certificate is not a PEM certificate";
    else if (!private_part)
        cause = "the client key is not an unencrypted PEM key";
    else if (X509_check_private_key(public_part, private_part) != 1)
        cause = "the client key does not belong to the client certificate";
    BIO_free(source);
    EVP_PKEY_free(private_part);
    X509_free(public_part);
    ERR_clear_error();
    return !cause || error_set(error, "%s", cause);
}
