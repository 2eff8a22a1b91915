/* Lets git in a sandbox write its settings, which are a private copy mounted over the user's file.
 *
 * Git writes settings to a new file, and renames that over the old one. The kernel refuses to rename
 * over a mount, so this `rename` writes the contents into the mounted file. It protects nothing, and
 * is only loaded into git and what git starts. RINGWALL_GIT_SETTINGS lists the copies. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is_listed(const char *path) {
    const char *list = getenv("RINGWALL_GIT_SETTINGS");
    char real[PATH_MAX], wanted[PATH_MAX + 2];
    if (!list || !strstr(path, "config") || !realpath(path, real)) return 0;
    snprintf(wanted, sizeof wanted, ":%s:", real);
    return strstr(list, wanted) != NULL;
}

/* The mount ends when a program outside replaces the user's file. No hard link can cross a mount. */
static int is_mounted(const char *path) {
    char probe[PATH_MAX + 8];
    snprintf(probe, sizeof probe, "%s.probe", path);
    if (link(path, probe) != 0) return errno == EXDEV;
    unlink(probe);
    return 0;
}

static int copy(const char *from, const char *to) {
    char block[4096];
    ssize_t length = -1;
    off_t size = 0;
    int source = open(from, O_RDONLY | O_CLOEXEC), target = open(to, O_WRONLY | O_CLOEXEC);
    while (source >= 0 && target >= 0 && (length = read(source, block, sizeof block)) > 0 &&
           write(target, block, length) == length)
        size += length;
    int result = length == 0 ? ftruncate(target, size) : -1, cause = errno;
    close(source);
    close(target);
    errno = cause;
    return result;
}

int rename(const char *from, const char *to) {
    if (!is_listed(to)) return renameat(AT_FDCWD, from, AT_FDCWD, to);
    if (is_mounted(to)) return copy(from, to) == 0 ? unlink(from) : -1;
    fprintf(stderr, "ringwall: %s was replaced outside, so this sandbox has lost its own copy. "
                    "Start a new sandbox to change git's settings.\n", to);
    errno = EBUSY;
    return -1;
}
