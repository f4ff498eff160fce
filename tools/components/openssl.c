#include <openssl/evp.h>

#include "jobs.h"

enum { SIZE = 64 * 1024, KEY_SIZE = 32, NONCE_SIZE = 12, TAG_SIZE = 16, SIGNATURE_SIZE = 64 };

/* Encrypts in place. The nonce follows the key. */
static void seal(const unsigned char *key, unsigned char *text, FILE *out)
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    unsigned char tag[TAG_SIZE];
    int length;
    REQUIRE(cipher && EVP_EncryptInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, key + KEY_SIZE) == 1);
    REQUIRE(EVP_EncryptUpdate(cipher, text, &length, text, SIZE) == 1);
    REQUIRE(EVP_EncryptFinal_ex(cipher, text + length, &length) == 1);
    REQUIRE(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) == 1);
    EVP_CIPHER_CTX_free(cipher);
    fwrite(tag, 1, TAG_SIZE, out);
}

/* Ed25519, whose signatures take no random number. */
static void sign(const unsigned char *key, const unsigned char *text, FILE *out)
{
    EVP_PKEY *signer = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, key, KEY_SIZE);
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    unsigned char signature[SIGNATURE_SIZE];
    size_t length = SIGNATURE_SIZE;
    REQUIRE(signer && digest && EVP_DigestSignInit(digest, NULL, NULL, NULL, signer) == 1);
    REQUIRE(EVP_DigestSign(digest, signature, &length, text, SIZE) == 1);
    REQUIRE(EVP_MD_CTX_reset(digest) == 1 && EVP_DigestVerifyInit(digest, NULL, NULL, NULL, signer) == 1);
    REQUIRE(EVP_DigestVerify(digest, signature, length, text, SIZE) == 1);
    EVP_MD_CTX_free(digest);
    EVP_PKEY_free(signer);
    fwrite(signature, 1, length, out);
}

void openssl_job(unsigned seed, FILE *out)
{
    enum { ITERATIONS = 500 };
    unsigned char text[SIZE], key[KEY_SIZE + NONCE_SIZE];
    make_text(seed, text, SIZE);
    REQUIRE(PKCS5_PBKDF2_HMAC("password", -1, text, SIZE, ITERATIONS, EVP_sha256(), sizeof key, key) == 1);
    seal(key, text, out);
    sign(key, text, out);
}
