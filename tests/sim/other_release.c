/* What Slurm and `rightsize doctor` see of a plugin that was built for Slurm 20.11. */
#pragma GCC visibility push(default)
const char plugin_name[] = "rightsize";
const char plugin_type[] = "spank";
const unsigned plugin_version = 20 << 16 | 11 << 8;
#pragma GCC visibility pop
