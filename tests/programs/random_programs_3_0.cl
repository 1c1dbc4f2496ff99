// The optional parts of OpenCL C 3.0, with the arguments of random_programs.cl. The last group of a
// launch may be smaller than the others.
#define KERNEL(name) kernel void name(global uint *out, global const uint *in, uint n, uint k)
#define AT uint at = get_global_id(0), word = at < n ? in[at] : 0

KERNEL(scanned) { AT; word = sub_group_scan_inclusive_add(word); if (at < n) out[at] = word + k; }

KERNEL(reduced) { AT; word = work_group_reduce_max(word); if (at < n) out[at] = word ^ k; }

KERNEL(ragged) { AT; if (at < n) out[at] = word + get_local_size(0) + 100 * get_num_groups(0); }

void add_to(uint *anywhere, uint amount) { *anywhere += amount; }

KERNEL(anywhere) { AT; if (at < n) add_to(word & 1 ? (uint *)(out + at) : &word, k); }
