#include "node.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

const int mig_instances[MIG_SLOTS] = { 7, WHOLE_GPU, 8, WHOLE_GPU, WHOLE_GPU, WHOLE_GPU, WHOLE_GPU };

/* As on real nodes, PCI order is not the order of the minors. */
static const unsigned minor_by_index[MAX_GPUS] = { 2, 0, 3, 1, 6, 4, 7, 5 };

struct node *open_node(bool create)
{
	const char *path = getenv("GPU_SIM") ? getenv("GPU_SIM") : "/run/gpu-sim";
	int fd = open(path, O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), 0666);
	void *node = MAP_FAILED;

	if (fd < 0)
		return NULL;
	/* Allocated now, so that the simulation survives a test that fills /run. */
	if (!create || (fchmod(fd, 0666) == 0 && posix_fallocate(fd, 0, sizeof(struct node)) == 0))
		node = mmap(NULL, sizeof(struct node), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	return node == MAP_FAILED ? NULL : node;
}

uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_REALTIME, &time);
	return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

void nap(uint64_t microseconds)
{
	struct timespec time = { microseconds / SECOND, microseconds % SECOND * 1000 };

	while (nanosleep(&time, &time) != 0 && errno == EINTR)
		;
}

static bool is_denied(const char *format, unsigned number)
{
	char path[64];

	snprintf(path, sizeof(path), format, number);
	return access(path, R_OK) != 0 && errno == EPERM;
}

unsigned visible_gpus(const struct node *node, unsigned minors[MAX_GPUS])
{
	unsigned count = 0;

	for (unsigned index = 0; index < node->gpu_count; index++)
		if (!is_denied("/dev/nvidia%u", minor_by_index[index]))
			minors[count++] = minor_by_index[index];
	return count;
}

/* The driver numbers its capability devices from 3: 135 for each GPU, 9 for each GPU instance. */
bool may_use_slice(int instance)
{
	return !is_denied("/dev/nvidia-caps/nvidia-cap%u", 3 + MIG_MINOR * 135 + instance * 9 + 1);
}

bool is_running(const struct load *load, uint64_t time)
{
	return load->start && !load->ended && time < load->beat + SECOND;
}

uint64_t overlap(const struct load *load, uint64_t from, uint64_t to)
{
	uint64_t start = load->start > from ? load->start : from;

	if (!load->start || start >= to)
		return 0;
	if (load->beat < to && !is_running(load, now()))
		to = load->beat;
	return to > start ? to - start : 0;
}
