/* Preloaded everywhere, this sets the clock of our own helpers off by the seconds in the node's /run/clock-skew.
 * The nodes share one kernel, which has no namespace for the time of day. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long skew;

__attribute__((constructor)) static void read_skew(void)
{
	FILE *file = strstr(program_invocation_short_name, "rightsize-") ? fopen("/run/clock-skew", "re") : NULL;

	if (!file)
		return;
	if (fscanf(file, "%ld", &skew) != 1)
		skew = 0;
	fclose(file);
}

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
	int status = syscall(SYS_clock_gettime, clock, time);

	if (status == 0 && clock == CLOCK_REALTIME)
		time->tv_sec += skew;
	return status;
}
