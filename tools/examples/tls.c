/* An HTTPS server on OpenSSL, with a task for each connection:  tls 127.0.0.1:8443 certificate.pem key.pem
 * OpenSSL keeps its errors for each thread, and a task may change threads when it waits. So OpenSSL gets the
 * non-blocking fd itself, and the task waits between OpenSSL's calls, never inside one. */
#include <cede.h>
#include <err.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <string.h>

static SSL_CTX *context;

static const char *openssl_error(void)
{
    unsigned long code = ERR_peek_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return reason ? reason : "the connection has ended";
}

/* Takes the result of an SSL call that did not succeed. Waits until it is worth repeating, or says why it is not. */
static bool wait_to_retry(SSL *ssl, int result, int64_t deadline)
{
    int need = SSL_get_error(ssl, result); /* reads this thread's errors, so it comes before the wait */
    if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE) {
        fprintf(stderr, "dropped a client: %s\n", openssl_error());
        return false;
    }
    OPENSSL_thread_stop(); /* leaves no state of OpenSSL's on this thread, so cede's checker has none to report */
    int ready = cede_wait_fd(SSL_get_fd(ssl), need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline);
    ERR_clear_error(); /* other users of OpenSSL may have left errors on this thread */
    if (ready < 0) fprintf(stderr, "dropped a client: %s\n", cede_strerror(ready));
    return ready > 0;
}

static void answer(SSL *ssl, int64_t deadline)
{
    static const char response[] = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\nhello\n";
    char request[8192];
    int n;
    ERR_clear_error();
    while ((n = SSL_accept(ssl)) <= 0)
        if (!wait_to_retry(ssl, n, deadline)) return;
    for (int held = 0; !memmem(request, (size_t)held, "\r\n\r\n", 4); held += n) {
        if (held == sizeof request) return;
        while ((n = SSL_read(ssl, request + held, (int)sizeof request - held)) <= 0)
            if (!wait_to_retry(ssl, n, deadline)) return;
    }
    while ((n = SSL_write(ssl, response, sizeof response - 1)) <= 0)
        if (!wait_to_retry(ssl, n, deadline)) return;
    while ((n = SSL_shutdown(ssl)) < 0)
        if (!wait_to_retry(ssl, n, deadline)) return;
}

static void serve(void *connection)
{
    int fd = (int)(intptr_t)connection;
    SSL *ssl = SSL_new(context);
    if (ssl && SSL_set_fd(ssl, fd)) answer(ssl, cede_after(120 * CEDE_SEC));
    SSL_free(ssl);
    OPENSSL_thread_stop();
    cede_close(fd);
}

int main(int argc, char **argv)
{
    if (argc != 4) errx(2, "usage: tls ADDRESS CERTIFICATE-FILE KEY-FILE");
    signal(SIGPIPE, SIG_IGN); /* OpenSSL writes with plain write */
    context = SSL_CTX_new(TLS_server_method());
    if (!context || !SSL_CTX_use_certificate_chain_file(context, argv[2]) ||
        !SSL_CTX_use_PrivateKey_file(context, argv[3], SSL_FILETYPE_PEM))
        errx(1, "cannot use %s with %s: %s", argv[2], argv[3], openssl_error());

    int listener = cede_listen("tcp", argv[1]);
    if (listener < 0) errx(1, "cannot listen on %s: %s", argv[1], cede_strerror(listener));
    char bound[CEDE_ADDRESS_MAX];
    cede_local_address(listener, bound);
    printf("listening on %s\n", bound);
    fflush(stdout);
    for (;;) {
        int fd = cede_accept(listener, CEDE_FOREVER);
        if (fd < 0)
            cede_sleep(10 * CEDE_MS); /* at the fd limit, until a connection ends */
        else if (cede_go(serve, (void *)(intptr_t)fd) < 0)
            cede_close(fd);
    }
}
