#include "sources/http_auth.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/base64.h"
#include "protocol/message.h"
#include "sources/secret.h"

const char *http_header(struct MHD_Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

bool http_is_loopback(const char *address)
{
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, address, &four) == 1)
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return inet_pton(AF_INET6, address, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

/* What follows this scheme, which ends in a space, or NULL if the request names another. */
static const char *credentials(struct MHD_Connection *connection, const char *scheme)
{
    const char *given = http_header(connection, "Authorization");
    if (strncasecmp(given, scheme, strlen(scheme)) != 0)
        return NULL;
    return given + strlen(scheme) + strspn(given + strlen(scheme), " ");
}

static bool has_token(struct MHD_Connection *connection, const char *token)
{
    const char *given = credentials(connection, "Token ");
    if (!given)
        given = credentials(connection, "Bearer ");
    return given && secret_equal(given, token);
}

/* With any user's name. */
static bool has_password(struct MHD_Connection *connection, const char *token)
{
    json_t *encoded = json_string(credentials(connection, "Basic "));
    size_t size;
    char *pair = base64_from_json(encoded, &size);
    const char *colon = pair ? memchr(pair, ':', size) : NULL;
    if (colon)
        pair[size] = '\0';
    const bool is_right = colon && secret_equal(colon + 1, token);
    free(pair);
    json_decref(encoded);
    return is_right;
}

/* InfluxDB 1's clients give the token as a password. But a browser would add a saved password to
 * what any site posts, so it does not count with an Origin, which browsers add to every POST. */
int http_auth_check_write(const struct http_auth *auth, struct MHD_Connection *connection,
                          struct error *err)
{
    if (!auth->is_tcp)
        return 0;
    if (!auth->token)
        return error_set(err, ERROR_FORBIDDEN,
                         "writing over TCP needs a token, and [http] has no readable token_file");
    if (has_token(connection, auth->token))
        return 0;
    if (MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Origin"))
        return error_set(err, ERROR_FORBIDDEN,
                         "a request with an Origin, as from a web page, cannot write with a "
                         "password; send the token as \"Authorization: Token ...\"");
    const char *password = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "p");
    if (has_password(connection, auth->token) || (password && secret_equal(password, auth->token)))
        return 0;
    return error_set(err, ERROR_FORBIDDEN,
                     "the token is wrong or missing; send \"Authorization: Token ...\", or give it "
                     "as the password, with any user name");
}

/* DNS rebinding: another site can point its own name at 127.0.0.1, and so have a browser here read
 * for it. Such a request bears that name. One that a proxy has passed on is not local either. */
static bool is_local(struct MHD_Connection *connection)
{
    const char *host = http_header(connection, "Host");
    const bool is_bracketed = *host == '[';
    char name[INET6_ADDRSTRLEN + 1];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host + is_bracketed, is_bracketed ? "]" : ":"),
             host + is_bracketed);
    return (strcasecmp(name, "localhost") == 0 || http_is_loopback(name)) &&
           !*http_header(connection, "Forwarded") && !*http_header(connection, "X-Forwarded-For");
}

int http_auth_check_read(const struct http_auth *auth, struct MHD_Connection *connection,
                         struct error *err)
{
    if (!auth->is_tcp || (auth->is_loopback && is_local(connection)))
        return 0;
    if (!auth->token)
        return error_set(err, ERROR_FORBIDDEN,
                         "except as localhost on a loopback listener, this needs a token, and "
                         "[http] has no readable token_file");
    if (has_token(connection, auth->token) || has_password(connection, auth->token))
        return 0;
    return error_set(err, ERROR_FORBIDDEN,
                     "the token is wrong or missing; give it as the password, with any user name, "
                     "or send \"Authorization: Bearer ...\"");
}
