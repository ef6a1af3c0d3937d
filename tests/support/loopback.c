/* Preloaded into every process of the tests. It refuses to reach any other machine, and notes
   each attempt in the file that REFUSED_CONNECTIONS names. Without that variable it does nothing.

   It stands before the C library, and not before Python's `socket`, since obstore, libpq, uvloop
   and Chromium open their own sockets. */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
#define LOG getenv("REFUSED_CONNECTIONS")

static void note(const char *target) {
    FILE *file = fopen(LOG, "a");
    if (file) {
        fprintf(file, "%s tried to reach %s\n", program_invocation_short_name, target);
        fclose(file);
    }
}

/* Only 127.0.x.x, so that another loopback address can stand for a foreign one in a test. */
static int is_local(const unsigned char *ip) {
    return (ip[0] == 127 && ip[1] == 0) || !memcmp(ip, "\0\0\0\0", 4);
}

static int refuses(const struct sockaddr *address, int is_noted) {
    if (!LOG || !address) return 0;
    const struct in_addr *v4 = &((const struct sockaddr_in *)address)->sin_addr;
    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    char text[INET6_ADDRSTRLEN];
    if (address->sa_family == AF_INET) {
        if (is_local((const unsigned char *)v4)) return 0;
        inet_ntop(AF_INET, v4, text, sizeof text);
    } else if (address->sa_family == AF_INET6) {
        if (IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_UNSPECIFIED(v6)) return 0;
        if (IN6_IS_ADDR_V4MAPPED(v6) && is_local(v6->s6_addr + 12)) return 0;
        inet_ntop(AF_INET6, v6, text, sizeof text);
    } else {
        return 0;
    }
    if (is_noted) note(text);
    errno = ENETUNREACH;
    return 1;
}

int connect(int socket, const struct sockaddr *address, socklen_t size) {
    /* Programs connect a datagram socket, which sends nothing, to ask for a route. */
    int type = SOCK_STREAM;
    socklen_t length = sizeof type;
    getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &length);
    return refuses(address, type != SOCK_DGRAM) ? -1 : REAL(connect)(socket, address, size);
}

ssize_t sendto(int socket, const void *data, size_t count, int flags,
               const struct sockaddr *address, socklen_t size) {
    static __typeof__(&sendto) real;
    if (!real) real = REAL(sendto);
    return refuses(address, 1) ? -1 : real(socket, data, count, flags, address, size);
}

/* A look-up would reach a name server. Names in .invalid and .test are known not to exist. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    char own[256] = "";
    gethostname(own, sizeof own - 1);
    if (!LOG || !name || !strcmp(name, "localhost") || !strcmp(name, own))
        return REAL(getaddrinfo)(name, service, hints, found);
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    int failure = REAL(getaddrinfo)(name, service, &numeric, found);
    const char *domain = strrchr(name, '.');
    int is_reserved = domain && (!strcmp(domain, ".invalid") || !strcmp(domain, ".test"));
    if (failure == EAI_NONAME && !is_reserved && !(hints && hints->ai_flags & AI_NUMERICHOST))
        note(name);
    return failure;
}
