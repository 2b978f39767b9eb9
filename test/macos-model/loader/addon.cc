// The Linux addon that stands in for a Mach-O one. `load(path, exports)` registers that one with
// this one's napi_env, of which Node makes a new one at each process.dlopen.
#include <node_api.h>

#include <climits>

#include "../model.h"
#include "image.h"

namespace model {
namespace {

napi_value load(napi_env env, napi_callback_info call) {
  napi_value arguments[2];
  size_t count = 2;
  char path[PATH_MAX];
  napi_get_cb_info(env, call, &count, arguments, nullptr, nullptr);
  napi_get_value_string_utf8(env, arguments[0], path, sizeof path, nullptr);

  const Image& image = loadImage(path);
  auto exported = [&](const char* name) {
    if (!image.exports.count(name)) unmodelled("an addon without %s", name);
    return image.exports.at(name);
  };
  int version = reinterpret_cast<int (*)()>(exported("_node_api_module_get_api_version_v1"))();
  if (version != NAPI_VERSION) unmodelled("Node-API version %d", version);
  return reinterpret_cast<napi_addon_register_func>(exported("_napi_register_module_v1"))(
      env, arguments[1]);
}

}  // namespace
}  // namespace model

NAPI_MODULE_INIT() {
  napi_value load;
  napi_create_function(env, "load", NAPI_AUTO_LENGTH, model::load, nullptr, &load);
  napi_set_named_property(env, exports, "load", load);
  return exports;
}
