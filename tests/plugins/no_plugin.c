/* A shared object without psctl_plugin_v1. */
__attribute__((visibility("default"))) int Unrelated(void) { return 0; }
