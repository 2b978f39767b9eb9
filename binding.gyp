{
  "targets": [
    {
      "target_name": "kernlock",
      "sources": [
        "native/addon.cc",
        "native/name_guard.cc",
        "native/path_lock.cc",
        "native/path_lock_open.cc",
        "native/pool.cc",
        "native/refresher.cc",
        "native/slot.cc"
      ],
      "include_dirs": ["<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": [
        "NAPI_VERSION=8",
        "NAPI_DISABLE_CPP_EXCEPTIONS",
        "NODE_ADDON_API_DISABLE_DEPRECATED",
        "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"
      ],
      "cflags_cc": ["-fvisibility=hidden"],
      "xcode_settings": { "GCC_SYMBOLS_PRIVATE_EXTERN": "YES" },
      "conditions": [
        [
          "OS=='win'",
          {
            "sources": [
              "native/windows/files.cc",
              "native/windows/locks.cc",
              "native/windows/processes.cc",
              "native/windows/threads.cc"
            ]
          },
          {
            "sources": [
              "native/posix/files.cc",
              "native/posix/locks.cc",
              "native/posix/processes.cc",
              "native/posix/threads.cc",
              "native/posix/volumes.cc"
            ]
          }
        ]
      ]
    }
  ]
}
