/* Preloaded into slurmstepd, this makes the plugin panic with no switch in the plugin: Rust's standard library
 * panics if the clock fails, and here it fails for the plugin alone while /run/break-the-clock exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
	Dl_info caller;

	if (access("/run/break-the-clock", F_OK) == 0 && dladdr(__builtin_return_address(0), &caller) &&
	    strstr(caller.dli_fname, "spank_rightsize")) {
		errno = EINVAL;
		return -1;
	}
	return syscall(SYS_clock_gettime, clock, time);
}
