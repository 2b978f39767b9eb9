// Bun for musl needs a libstdc++, and Debian has only glibc's. These are the calls of that one
// which musl lacks. The addon uses none of them: scripts/prebuilds checks its imports.
char __libc_single_threaded = 0;

unsigned long getauxval(unsigned long type);
unsigned long __getauxval(unsigned long type) { return getauxval(type); }

// Destructors of thread-local objects are left unrun, and no C++ exception finds a handler.
int __cxa_thread_atexit_impl(void) { return 0; }
int _dl_find_object(void) { return -1; }

void arc4random(void) { __builtin_trap(); }
void __strftime_l(void) { __builtin_trap(); }
