/* The simulated NVML: the undocumented table through which nvidia-smi 550 finds its devices. */
#include <stddef.h>

#include "nvml.h"

#define SLOTS 512
#define HANDLE_BY_INDEX 81

API nvmlDeviceGetHandleByIndex_v2(unsigned index, struct device **device);

/* Every other call succeeds, and one on a device gives zero. */
static int nothing(const void *first, unsigned *result)
{
	if (is_device(first) && result)
		*result = 0;
	return SUCCESS;
}

API nvmlInternalGetExportTable(void ***table, __attribute__((unused)) const void *id)
{
	static void *slots[SLOTS];

	for (size_t slot = 1; slot < SLOTS; slot++)
		slots[slot] = nothing;
	slots[0] = (void *)sizeof(slots);
	slots[HANDLE_BY_INDEX] = nvmlDeviceGetHandleByIndex_v2;
	*table = slots;
	return SUCCESS;
}
