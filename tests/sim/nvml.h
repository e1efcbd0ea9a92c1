/* The part of NVML's ABI that the simulation implements. cross_check.py checks it against NVIDIA's own binding. */
#include "node.h"

#define API __attribute__((visibility("default"))) int

enum {
	SUCCESS = 0,
	UNINITIALIZED = 1,
	INVALID_ARGUMENT = 2,
	NOT_SUPPORTED = 3,
	NOT_FOUND = 6,
	INSUFFICIENT_SIZE = 7,
	DRIVER_NOT_LOADED = 9,
	TIMEOUT = 10,
	GPU_IS_LOST = 15,
	VERSION_MISMATCH = 25,
};

typedef unsigned long long u64;

struct device {
	unsigned index, minor;
	int instance;
};

struct model {
	const char *key, *name;
	/* No memory of its own on a unified-memory part. */
	unsigned total_mib, reserved_mib;
	unsigned idle_watts, limit_watts;
	bool has_gpm;
};

extern struct node *node;
extern const struct model *model;

/* Every call on a device starts here: it returns an error, hangs or crashes as the node is set to. */
int enter(const struct device *device);
#define ENTER(device) do { int error = enter(device); if (error) return error; } while (0)

#define EACH_LOAD(load, device) \
	for (const struct load *load = node->gpus[(device)->minor].loads, \
			       *last = load + load_count(device); load < last; load++) \
		if ((device)->instance == WHOLE_GPU || (device)->instance == load->instance)

unsigned load_count(const struct device *device);
bool is_split(const struct device *device);
bool is_device(const void *pointer);
