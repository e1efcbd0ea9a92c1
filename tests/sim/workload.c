/* usage: workload ACTION=NUMBER...
 * Uses exactly as much as it is told to, in order:
 *   hold=MIB     takes memory and keeps it         spike=MIB   takes memory for 0.3 s
 *   threads=N    sets the threads of what follows  sleep=S
 *   cpu=S        burns S CPU seconds in all        spin=S      computes for S seconds of wall time
 *   until=S      computes until it has used S CPU seconds since it started
 *   write=MIB    writes a file and leaves it       sync=S      makes small synchronous writes for S seconds
 *   evicted=MIB  prints how many of the written file's first MIB the kernel no longer caches */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "node.h"

#define MAX_THREADS 64

struct burn {
	clockid_t clock;
	double seconds;
};

static void check(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static double seconds_on(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void *burn(void *argument)
{
	const struct burn *burn = argument;
	double end = seconds_on(burn->clock) + burn->seconds;

	while (seconds_on(burn->clock) < end)
		for (volatile int i = 0; i < 20000; i++)
			;
	return NULL;
}

static void burn_on(int count, struct burn each)
{
	pthread_t threads[MAX_THREADS];

	for (int i = 0; i < count; i++)
		check(pthread_create(&threads[i], NULL, burn, &each) == 0, "thread");
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static char *take(size_t bytes)
{
	char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	check(memory != MAP_FAILED, "mmap");
	for (size_t offset = 0; offset < bytes; offset += 4096)
		memory[offset] = 1;
	return memory;
}

static int open_own_file(int flags)
{
	char name[32];
	int fd;

	snprintf(name, sizeof(name), "workload-%d.dat", getpid());
	fd = open(name, O_RDWR | O_CREAT | O_APPEND | flags, 0600);
	check(fd >= 0, name);
	return fd;
}

static void write_file(int mib)
{
	static char block[MIB];
	int fd = open_own_file(0);

	for (int i = 0; i < mib; i++)
		check(write(fd, block, sizeof(block)) == sizeof(block), "write");
	close(fd);
}

static void print_evicted(size_t bytes)
{
	size_t page = getpagesize(), pages = bytes / page, evicted = 0;
	int fd = open_own_file(0);
	void *file = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);
	unsigned char *is_cached = malloc(pages);

	check(file != MAP_FAILED && is_cached && !mincore(file, bytes, is_cached), "mincore");
	for (size_t i = 0; i < pages; i++)
		evicted += !(is_cached[i] & 1);
	printf("%llu\n", evicted * page / MIB);
	free(is_cached);
	munmap(file, bytes);
	close(fd);
}

static void write_synchronously(double seconds)
{
	int fd = open_own_file(O_SYNC);

	for (double end = seconds_on(CLOCK_MONOTONIC) + seconds; seconds_on(CLOCK_MONOTONIC) < end;)
		check(write(fd, "x", 1) == 1, "write");
	close(fd);
}

int main(int argc, char **argv)
{
	int threads = 1;

	for (int i = 1; i < argc; i++) {
		char action[16] = "";
		double number = 0;

		sscanf(argv[i], "%15[a-z]=%lf", action, &number);
		if (!strcmp(action, "hold")) {
			take(number * MIB);
		} else if (!strcmp(action, "spike")) {
			char *memory = take(number * MIB);

			nap(300000);
			munmap(memory, number * MIB);
		} else if (!strcmp(action, "threads") && number >= 1 && number <= MAX_THREADS) {
			threads = number;
		} else if (!strcmp(action, "sleep")) {
			nap(number * SECOND);
		} else if (!strcmp(action, "cpu")) {
			burn_on(threads, (struct burn){ CLOCK_THREAD_CPUTIME_ID, number / threads });
		} else if (!strcmp(action, "until")) {
			burn(&(struct burn){ CLOCK_PROCESS_CPUTIME_ID, number - seconds_on(CLOCK_PROCESS_CPUTIME_ID) });
		} else if (!strcmp(action, "spin")) {
			burn_on(threads, (struct burn){ CLOCK_MONOTONIC, number });
		} else if (!strcmp(action, "write")) {
			write_file(number);
		} else if (!strcmp(action, "evicted")) {
			print_evicted(number * MIB);
		} else if (!strcmp(action, "sync")) {
			write_synchronously(number);
		} else {
			fprintf(stderr, "workload: unknown action %s\n", argv[i]);
			return 2;
		}
	}
	return 0;
}
