// What the prebuilds use in place of a C++ runtime library. node-gyp builds link the real one.
#include <cstdlib>
#include <new>
#include <string>

// The members that the compiler chose not to inline.
template class std::basic_string<char>;

void* operator new(std::size_t size) {
  void* memory = std::malloc(size ? size : 1);
  if (!memory) std::abort();
  return memory;
}

void* operator new[](std::size_t size) { return operator new(size); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

extern "C" void __cxa_pure_virtual() { std::abort(); }

#ifdef __GLIBC__

#include <gnu/libc-version.h>

// musl would load a glibc build and hope for the best. It lacks this symbol, so it refuses instead,
// and lib/system/load.ts goes on to the musl build.
[[gnu::used, gnu::retain]] static const auto needsGlibc = gnu_get_libc_version;

#endif

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

extern "C" {

extern IMAGE_DOS_HEADER __ImageBase;

BOOL WINAPI DllMainCRTStartup(HINSTANCE, DWORD, void*) { return TRUE; }

// Binds an import from "node.exe" on its first call. The host may have any name, as Electron does.
FARPROC WINAPI __delayLoadHelper2(const IMAGE_DELAYLOAD_DESCRIPTOR* imports, FARPROC* slot) {
  char* base = reinterpret_cast<char*>(&__ImageBase);
  auto* slots = reinterpret_cast<FARPROC*>(base + imports->ImportAddressTableRVA);
  auto* names = reinterpret_cast<IMAGE_THUNK_DATA*>(base + imports->ImportNameTableRVA);
  auto* entry =
      reinterpret_cast<IMAGE_IMPORT_BY_NAME*>(base + names[slot - slots].u1.AddressOfData);
  HMODULE host = GetModuleHandleW(L"libnode.dll");
  if (!host) host = GetModuleHandleW(nullptr);
  FARPROC function = GetProcAddress(host, reinterpret_cast<const char*>(entry->Name));
  if (!function) std::abort();
  return *slot = function;
}
}

#endif
