/* Runs one kernel through jvec's runtime. It reads blocks of bytes, each after its size: a %Launch,
 * and then the call's buffers. It writes the buffers as the kernel left them. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void run(void), populate(void);
bool jvec_run(void *entry, void *launch, void **buffers, void *scratch, int64_t worlds);

int main(void) {
  static void *blocks[512];
  static int64_t sizes[512];
  int count = 0;
  for (; fread(&sizes[count], 8, 1, stdin); count++)
    fread(blocks[count] = malloc(sizes[count]), 1, sizes[count], stdin);

  void *entry[] = {NULL, NULL, NULL, run, populate};
  int64_t *launch = blocks[0];
  bool was_stopped = jvec_run(entry, launch, blocks + 1, malloc(launch[6]), launch[1]);
  for (int i = 1; i < count; i++) fwrite(blocks[i], 1, sizes[i], stdout);
  return was_stopped;
}
