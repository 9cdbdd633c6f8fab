// Appends all that it inherited to the file "seen". A shell would change some of that first.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

extern char **environ;
static char text[1 << 16], *end = text;

static void copy_lines(const char *path, const char *prefix) {
    char line[512];
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, prefix, strlen(prefix))) end += sprintf(end, "%s", line);
    fclose(file);
}

int main(void) {
    for (int fd = 0; fd < 256; fd++) {
        char link[64], target[512] = "";
        sprintf(link, "/proc/self/fd/%d", fd);
        if (readlink(link, target, sizeof target - 1) > 0)
            end += sprintf(end, "fd %d %s %o\n", fd, target, fcntl(fd, F_GETFL));
    }
    for (char **variable = environ; *variable; variable++) end += sprintf(end, "%s\n", *variable);
    copy_lines("/proc/self/status", "SigIgn");
    copy_lines("/proc/self/status", "SigBlk");
    copy_lines("/proc/self/status", "Umask");
    copy_lines("/proc/self/limits", "Max");
    FILE *seen = fopen("seen", "a");
    fputs(text, seen);
    return fclose(seen);
}
