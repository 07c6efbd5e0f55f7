/*
 * Preloaded into every program of a container host with a kernel, so that uname, kmod and Python all agree.
 * It declares what it needs, since a host has no libc headers.
 */
long syscall(long number, ...);

enum { READ = 0, CLOSE = 3, UNAME = 63, OPENAT = 257, READ_ONLY_CLOEXEC = 02000000, FIELD = 65 };

int uname(char names[][FIELD])
{
	char *release = names[2];

	if (syscall(UNAME, names))
		return -1;
	long file = syscall(OPENAT, 0L, "/run/gfxlab/proc/sys/kernel/osrelease", (long)READ_ONLY_CLOEXEC);
	if (file >= 0) {
		long length = syscall(READ, file, release, (long)FIELD);
		if (length > 0)
			release[length - 1] = '\0'; /* in place of the newline */
		syscall(CLOSE, file);
	}
	return 0;
}
